//! The status page, `/status.json` and `/metrics`.

mod http;
mod metrics;
mod modem_table;
mod page;
mod routes;

pub use http::HttpServer;
pub use routes::start_status_server;

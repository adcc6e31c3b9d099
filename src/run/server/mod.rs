//! Serves the simulated modem to other programs, on the wall clock or a virtual one.

mod control;
mod inbound_input;
mod modem_server;
mod secret_redactor;
mod submission_printer;
mod traffic_recorder;

pub use control::open_control_socket;
pub use inbound_input::InboundInput;
pub use modem_server::{ModemServer, ServerTask};
pub use secret_redactor::SecretRedactor;
pub use submission_printer::SubmissionPrinter;
pub use traffic_recorder::TrafficRecorder;

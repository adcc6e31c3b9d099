//! Maps request paths to responses. A path only selects from the status in memory, and never names a file.

use std::io;
use std::net::SocketAddr;
use std::path::Path;
use std::sync::{Arc, Mutex};

use super::http::{HttpServer, RequestHandler, Response};
use super::{metrics, page};
use crate::base::sync::lock_mutex;
use crate::daemon::Status;
use crate::daemon::status::SharedStatus;
use crate::report;

const HTML_CONTENT_TYPE: &str = "text/html; charset=utf-8";
const PENDING_REPORTS_MAX: usize = 8;

pub fn start_status_server(address: SocketAddr, status: &SharedStatus) -> io::Result<HttpServer> {
    HttpServer::start_listening(address, Arc::new(StatusRoutes { status: status.clone(), render_lock: Arc::default() }))
}

struct StatusRoutes {
    status: SharedStatus,
    /// Serializes report rendering. Its reference count tracks the pending requests.
    render_lock: Arc<Mutex<()>>,
}

impl StatusRoutes {
    fn render_report(&self, log_path: &str) -> Response {
        let render_lock = self.render_lock.clone();
        if Arc::strong_count(&render_lock) > 1 + PENDING_REPORTS_MAX {
            return Response::from_error("503 Service Unavailable", "too many reports are being rendered; try again");
        }
        let _guard = lock_mutex(&render_lock);
        match report::render_log_html(Path::new(log_path)) {
            Ok(html) => Response::from_content(HTML_CONTENT_TYPE, html),
            Err(_) => Response::from_error("404 Not Found", "this run's log can no longer be read"),
        }
    }
}

impl RequestHandler for StatusRoutes {
    fn is_host_listed(&self, host_name: &str) -> bool {
        let matches_host = |listed: &String| listed.trim().trim_end_matches('.').eq_ignore_ascii_case(host_name);
        self.status.read(|status| status.hosts.iter().any(matches_host))
    }

    fn handle_get(&self, path: &str) -> Response {
        // Rendering uses a copy, so that it never blocks the scheduler.
        let status = self.status.read(Status::clone);
        match path {
            "/" => Response::from_content(HTML_CONTENT_TYPE, page::render_status_page(&status)),
            "/status.json" => {
                Response::from_content("application/json", serde_json::to_string(&status).unwrap_or_default())
            }
            "/metrics" => Response::from_content(metrics::CONTENT_TYPE, metrics::render_metrics(&status)),
            _ => match find_report_log(&status, path) {
                Some(log_path) => self.render_report(log_path),
                None => Response::from_error(
                    "404 Not Found",
                    "valid paths are /, /status.json, /metrics and the reports of recent runs",
                ),
            },
        }
    }
}

fn find_report_log<'a>(status: &'a Status, request_path: &str) -> Option<&'a str> {
    let relative_url = request_path.strip_prefix('/')?;
    status.runs.iter().find(|run| run.report.as_deref() == Some(relative_url))?.log.as_deref()
}

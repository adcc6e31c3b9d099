//! Collects the modem's health, the bench error and the submission response from the driver's events.

use super::response::Response;
use crate::checker::recorder::EventSink;
use crate::event::{Event, Health, Record};
use crate::protocol::at::CTRL_Z;

#[derive(Default)]
pub struct DriverObserver {
    pub health: Health,
    pub bench_error: Option<String>,
    /// The output from the last `AT+CMGS` to the next command.
    pub submit_response: Response,
    is_submitting: bool,
}

impl EventSink for DriverObserver {
    fn handle_record(&mut self, record: &Record<'_>) {
        match &record.event {
            Event::Health { modem } => self.health.clone_from(modem),
            Event::BenchError { reason } if self.bench_error.is_none() => self.bench_error = Some(reason.clone()),
            Event::Tx { bytes } if bytes.0.starts_with(b"AT+CMGS=") => {
                self.submit_response = Response::new("AT+CMGS with its PDU");
                self.is_submitting = true;
            }
            Event::Tx { bytes } => self.is_submitting &= bytes.0.ends_with(&[CTRL_Z]),
            Event::Rx { bytes } if self.is_submitting => self.submit_response.append_bytes(&bytes.0),
            _ => {}
        }
    }
}

//! Updates the status and sends watchdog heartbeats while a run is in progress.

use std::io;
use std::sync::Arc;

use super::SharedStatus;
use crate::checker::Totals;
use crate::checker::recorder::EventSink;
use crate::config::run_config::RunConfig;
use crate::config::scenario::ModemName;
use crate::daemon::systemd::Heartbeat;
use crate::event::{Event, Health, Record, RecordRef, Side};

pub struct StatusSink {
    status: SharedStatus,
    heartbeat: Arc<Heartbeat>,
    modem: Option<ModemName>,
    receiver: Option<ModemName>,
    /// The totals of the real modem's events.
    pub real_totals: Totals,
}

impl StatusSink {
    pub fn new(status: SharedStatus, heartbeat: Arc<Heartbeat>, config: &RunConfig) -> StatusSink {
        let modem = config.bench.and_then(|bench| bench.name);
        let receiver = config.receiver.as_ref().map(|receiver| receiver.name);
        StatusSink { status, heartbeat, modem, receiver, real_totals: Totals::default() }
    }

    fn update_health(&self, name: Option<ModemName>, health: &Health) {
        self.status.update_status(|status| {
            if let Some(modem) = status.get_worker_mut(name).and_then(|worker| worker.modem.as_mut()) {
                modem.update_health(health);
            }
        });
    }
}

impl EventSink for StatusSink {
    fn handle_record(&mut self, record: &Record<'_>) {
        match (&record.event, record.side) {
            (Event::Health { modem: health }, Side::Real) => self.update_health(self.modem, health),
            (Event::Health { modem: health }, Side::Receiver) => self.update_health(self.receiver, health),
            (Event::Billed { .. }, _) => self.status.update_status(|status| status.count_submission(self.modem)),
            (Event::Outcome { .. }, _) => self.heartbeat.send_heartbeat(),
            (Event::Arrival { delay, .. }, Side::Real) => self.real_totals.delivery_delay.record_delay(*delay),
            (event, Side::Real) => self.real_totals.handle_event(RecordRef::new(record.time, record.side, event)),
            _ => {}
        }
    }

    // A run on the wall clock flushes before each wait, so heartbeats continue during a long submission.
    fn flush(&mut self) -> io::Result<()> {
        self.heartbeat.send_heartbeat();
        Ok(())
    }
}

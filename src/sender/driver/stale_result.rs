//! Decides whether a result may belong to an earlier command, and how long to wait for the submission's own.

use crate::base::time::{Span, Time};
use crate::event::Stage;
use crate::protocol::at::Cause;

const SHORT_DEFERRAL: Span = Span::secs(1);
/// Longer than nearly every network's latency.
const LONG_DEFERRAL: Span = Span::secs(10);

#[derive(Debug, Default)]
pub struct StaleResultFilter {
    /// An earlier submission timed out, and a modem that still responds to commands may yet return its result.
    is_result_pending: bool,
    last_reference: Option<u8>,
    /// Some modems return the same reference for every message.
    repeats_references: bool,
    /// The number of bare `OK` results since the last late result.
    bare_ok_count: u32,
}

impl StaleResultFilter {
    /// Returns the time until which `result` is deferred. A time that is not after `now` means no deferral.
    pub fn get_deferral_end(&self, result: Result<u8, Cause>, submitted_at: Time, now: Time, timeout: Span) -> Time {
        let deferral = match result {
            _ if self.is_result_pending => LONG_DEFERRAL,
            Ok(reference) if self.last_reference == Some(reference) && !self.repeats_references => SHORT_DEFERRAL,
            // A submission fails with `+CMS ERROR`. These two also end other commands.
            Err(Cause::Cme(_) | Cause::Error) => SHORT_DEFERRAL,
            _ => Span::ZERO,
        };
        // In a hybrid run the sender has the same timeout, and must get the result before it expires.
        (now + deferral).min(submitted_at + timeout.with_safety_margin())
    }

    /// With a `result_timeout`, the delay halves after each bare `OK` that no result followed.
    pub fn get_delay_after_bare_ok(&self, result_timeout: Option<Span>) -> Span {
        let delay = Span::micros(LONG_DEFERRAL.as_micros() >> self.bare_ok_count.min(8));
        result_timeout.map_or(SHORT_DEFERRAL, |timeout| delay.min(timeout).max(SHORT_DEFERRAL))
    }

    pub fn record_result(&mut self, result: Result<u8, Cause>, stage: Stage) {
        self.is_result_pending = result == Err(Cause::Timeout);
        if stage == Stage::Late {
            self.bare_ok_count = 0;
        } else if result == Err(Cause::BareOk) {
            self.bare_ok_count += 1;
        }
        if let Ok(reference) = result {
            self.repeats_references |= self.last_reference == Some(reference);
            self.last_reference = Some(reference);
        }
    }

    pub fn clear_pending_result(&mut self) {
        self.is_result_pending = false;
    }
}

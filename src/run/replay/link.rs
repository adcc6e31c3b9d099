//! The `Link` of an exact replay: it supplies the logged inputs and compares the sender's events with the log.

use super::{Divergence, LogVerifier};
use crate::base::parse::InputError;
use crate::base::time::Time;
use crate::checker::recorder::Recorder;
use crate::config::scenario::PartId;
use crate::event::log::{LogReader, to_json};
use crate::event::{Event, GuardDecision, Origin, Record, Side};
use crate::protocol::at::CTRL_Z;
use crate::sender::Input;
use crate::sender::link::{Guard, GuardRequest, Link, WakeReason};

enum ReaderState {
    Reading,
    /// The footer has been read.
    Complete,
    /// The file ended without a footer.
    Truncated,
    Failed(InputError),
}

/// Each logged event reaches the recorder exactly once: through the sender that reproduces it, or directly.
pub struct ReplayLink<'a> {
    reader: LogReader,
    reader_state: ReaderState,
    verifier: LogVerifier<'a>,
    /// The sides whose sender runs again.
    rerun_sides: Vec<Side>,
    /// Whether `arrival` events come from a receiver, and not from the sender.
    pub has_receiver: bool,
    /// The side of the input that is being delivered.
    input_side: Side,
    /// The next input or expected event of a sender.
    next_record: Option<Record<'static>>,
    divergence: Option<Divergence>,
}

impl<'a> ReplayLink<'a> {
    pub fn new(reader: LogReader, verifier: LogVerifier<'a>, rerun_sides: Vec<Side>, input_side: Side) -> Self {
        let reader_state = ReaderState::Reading;
        ReplayLink {
            reader,
            reader_state,
            verifier,
            rerun_sides,
            has_receiver: false,
            input_side,
            next_record: None,
            divergence: None,
        }
    }

    /// Returns the next record of a sender, or `None` at the end of the log or after a divergence.
    pub fn take_input(&mut self, recorder: &mut Recorder) -> Option<Record<'static>> {
        self.peek_record(recorder)?;
        let record = self.next_record.take()?;
        self.input_side = record.side;
        Some(record)
    }

    /// Reports that `record` from `take_input` is not an input, but an event that the sender did not produce.
    pub fn reject_input(&mut self, record: Record<'static>) {
        self.next_record = Some(record);
        self.set_divergence(None);
    }

    pub fn get_location(&self) -> String {
        self.reader.get_location()
    }

    /// Passes the events after a divergence to `recorder`.
    pub fn finish_replay(
        mut self,
        recorder: &mut Recorder,
    ) -> Result<(LogReader, LogVerifier<'a>, Option<Divergence>), InputError> {
        while let Some(record) = self.next_record.take().or_else(|| self.read_record()) {
            recorder.record_event(record.time, record.side, record.event);
        }
        match self.reader_state {
            ReaderState::Failed(error) => Err(error),
            _ => Ok((self.reader, self.verifier, self.divergence)),
        }
    }

    fn read_record(&mut self) -> Option<Record<'static>> {
        if !matches!(self.reader_state, ReaderState::Reading) {
            return None;
        }
        self.reader_state = match self.reader.read_record() {
            Ok(Some(record)) => {
                self.verifier.handle_record(&record);
                return Some(record);
            }
            Ok(None) if self.reader.has_footer() => ReaderState::Complete,
            Ok(None) => ReaderState::Truncated,
            Err(error) => ReaderState::Failed(error),
        };
        None
    }

    /// Advances to the next record of a sender, and passes the records before it to `recorder`.
    pub fn peek_record(&mut self, recorder: &mut Recorder) -> Option<&Record<'static>> {
        if self.divergence.is_some() {
            return None;
        }
        while self.next_record.is_none() {
            let record = self.read_record()?;
            // The daemon, not the sender, appended the events after a crash.
            if matches!(record.event, Event::Crash {}) {
                self.rerun_sides.clear();
            }
            let concerns_sender =
                record.event.get_origin() != Origin::Environment || matches!(record.event, Event::GuardHold { .. });
            let is_from_receiver = self.has_receiver && matches!(record.event, Event::Arrival { .. });
            if concerns_sender && !is_from_receiver && self.rerun_sides.contains(&record.side) {
                self.next_record = Some(record);
            } else {
                recorder.record_event(record.time, record.side, record.event);
            }
        }
        self.next_record.as_ref()
    }

    fn take_guard_decision(&mut self, recorder: &mut Recorder) -> Option<GuardDecision> {
        let Event::GuardHold { decision } = &self.peek_record(recorder)?.event else { return None };
        let decision = decision.clone();
        self.next_record = None;
        Some(decision)
    }

    /// Records that the log has `next_record` where the sender produced `replayed`.
    fn set_divergence(&mut self, replayed: Option<&Record<'_>>) {
        let format_record = |record: Option<&Record<'_>>| record.map_or("nothing".to_owned(), to_json);
        self.divergence = Some(Divergence {
            location: self.reader.get_location(),
            logged: format_record(self.next_record.as_ref()),
            replayed: format_record(replayed),
        });
    }
}

impl Guard for ReplayLink<'_> {
    fn authorize_request(&mut self, _: Time, _: GuardRequest, recorder: &mut Recorder) -> GuardDecision {
        self.take_guard_decision(recorder).unwrap_or(GuardDecision::Allow)
    }
}

impl Link for ReplayLink<'_> {
    fn write(&mut self, now: Time, bytes: &[u8], recorder: &mut Recorder) -> bool {
        let is_guarded = self.input_side == Side::Real && bytes.ends_with(&[CTRL_Z]);
        if is_guarded && let Some(decision) = self.take_guard_decision(recorder) {
            recorder.record_event(now, Side::Real, Event::GuardHold { decision });
            return false;
        }
        true
    }

    fn set_current_part(&mut self, _: PartId) {}

    fn filters_events(&self) -> bool {
        true
    }

    fn filter_event(&mut self, record: &Record<'_>, recorder: &mut Recorder) -> bool {
        if self.divergence.is_some() {
            return false;
        }
        if self.peek_record(recorder) == Some(record) {
            self.next_record = None;
            return true;
        }
        // A truncated log does not show what the sender did after its last line.
        if self.next_record.is_some() || matches!(self.reader_state, ReaderState::Complete) {
            self.set_divergence(Some(record));
        }
        false
    }

    /// Returns the next logged input immediately.
    fn wait_for_input(&mut self, _: Option<Time>, buffer: &mut Vec<u8>, recorder: &mut Recorder) -> (Time, WakeReason) {
        let stalled = (Time::START, WakeReason::Stalled);
        let Some(record) = self.take_input(recorder) else { return stalled };
        let wake_reason = match Input::from_event(&record.event) {
            Some(Input::Bytes(bytes)) => {
                bytes.clone_into(buffer);
                WakeReason::Bytes
            }
            Some(Input::Timeout) => WakeReason::Deadline,
            Some(Input::PortLost) => WakeReason::PortLost,
            Some(Input::PortOpened) => WakeReason::PortOpened,
            Some(Input::Stop) => WakeReason::Stop,
            _ => {
                self.reject_input(record);
                return stalled;
            }
        };
        (record.time, wake_reason)
    }
}

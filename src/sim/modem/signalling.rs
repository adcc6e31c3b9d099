//! Everything that the modem does at a time of its own besides SMS: calls, USSD, registration URCs and deferred
//! power inputs. These share one timer, so that a run without them checks no further deadline.

use std::collections::VecDeque;

use super::SimModem;
use super::call::Call;
use super::power::PowerInput;
use super::registration::RegistrationState;
use super::state::ModemState;
use super::ussd::UssdState;
use crate::base::limits;
use crate::base::time::{Span, Time};
use crate::checker::recorder::Recorder;
use crate::config::profile::IncomingCall;
use crate::protocol::pdu::Address;

/// How often the modem retries a URC or a power input that its state does not allow yet.
pub const RETRY_INTERVAL: Span = Span::millis(250);
/// A URC that a prompt has blocked for this long is discarded.
const URC_AGE_MAX: Span = Span::secs(60);
/// Beyond this, the oldest URC is discarded.
const PENDING_URCS_MAX: usize = 64;

#[derive(Default)]
pub struct SignallingState {
    pub(super) call: Option<Call>,
    pub(super) dialled_count: u64,
    pub(super) last_dialled_number: Option<Address>,
    pub(super) ussd: UssdState,
    pub(super) registration: RegistrationState,
    /// With the time at which it is applied. That is repeated while the port is lost or the real modem is sending.
    pub(super) deferred_power_input: Option<(Time, PowerInput)>,
    /// When the vendor's `sim_ready_urcs` are due.
    pub(super) sim_ready_deadline: Option<Time>,
    /// Sorted by start time.
    future_calls: VecDeque<(Time, IncomingCall)>,
    /// URCs that wait for command state, with the time at which each was due.
    pending_urcs: VecDeque<(Time, Vec<u8>)>,
}

impl SignallingState {
    pub fn discard_volatile_state(&mut self) {
        self.call = None;
        self.sim_ready_deadline = None;
        self.ussd = UssdState::default();
        self.pending_urcs.clear();
    }
}

impl SimModem<'_> {
    /// Schedules a call to the simulated SIM. Returns false if `limits::CALLS` are already scheduled.
    pub fn inject_call(&mut self, start: Time, call: IncomingCall) -> bool {
        let future_calls = &mut self.signalling.future_calls;
        if future_calls.len() >= limits::CALLS {
            return false;
        }
        future_calls.insert(future_calls.partition_point(|(time, _)| *time <= start), (start, call));
        self.schedule_signalling(start);
        true
    }

    /// Makes `handle_signalling_timeout` run at `time` or earlier. It then computes its next deadline itself.
    pub(super) fn schedule_signalling(&mut self, time: Time) {
        self.output.request_signalling_at(time);
    }

    /// Writes `urc` once the current command is complete. Unlike an SMS indication, it does not depend on `+CNMI`.
    pub(in crate::sim) fn queue_urc(&mut self, now: Time, urc: impl Into<Vec<u8>>) {
        if self.signalling.pending_urcs.len() == PENDING_URCS_MAX {
            self.signalling.pending_urcs.pop_front();
        }
        self.signalling.pending_urcs.push_back((now, urc.into()));
        self.schedule_signalling(now);
    }

    #[cold]
    pub(super) fn handle_signalling_timeout(&mut self, now: Time, recorder: &mut Recorder) {
        if let Some((_, input)) = self.signalling.deferred_power_input.take_if(|(due, _)| *due <= now) {
            self.apply_power_input(now, input);
        }
        self.queue_sim_ready_urcs(now);
        self.report_registration_changes(now);
        self.advance_call(now);
        while let Some((_, call)) = self.signalling.future_calls.pop_front_if(|(start, _)| *start <= now) {
            self.begin_incoming_call(now, call, recorder);
        }
        self.deliver_ussd_response(now);
        self.write_pending_urcs(now);

        let signalling = &self.signalling;
        let deadlines = [
            (!signalling.pending_urcs.is_empty()).then(|| now + RETRY_INTERVAL),
            signalling.deferred_power_input.map(|(due, _)| due),
            signalling.call.as_ref().map(Call::get_deadline),
            signalling.future_calls.front().map(|(start, _)| *start),
            signalling.ussd.get_deadline(),
            signalling.sim_ready_deadline,
            self.get_next_registration_change(now),
        ];
        self.output.set_signalling_deadline(deadlines.into_iter().flatten().min());
    }

    fn write_pending_urcs(&mut self, now: Time) {
        if !self.state.is_responsive() {
            return self.signalling.pending_urcs.clear();
        }
        self.signalling.pending_urcs.retain(|(due, _)| now - *due < URC_AGE_MAX);
        // The URCs of a call also appear while its dial command is pending.
        if matches!(self.state, ModemState::Command | ModemState::Dialling) {
            while let Some((_, urc)) = self.signalling.pending_urcs.pop_front() {
                self.write_result_code(now, &urc);
            }
        }
    }

    /// Writes the URCs that are queued, and then `result` as the final result of the pending dial command.
    pub(super) fn complete_dial_command(&mut self, now: Time, result: &str) {
        self.write_pending_urcs(now);
        self.write_result_code(now, result.as_bytes());
        self.state = ModemState::Command;
        self.flush_indications(now);
    }

    /// Writes a line. If it is a result code of V.250 5.7.1, `V` and `Q` apply to it.
    pub(in crate::sim) fn write_result_code(&mut self, now: Time, text: &[u8]) {
        let numeric_code: &[u8] = match text {
            b"OK" => b"0\r",
            b"RING" => b"2\r",
            b"NO CARRIER" => b"3\r",
            b"BUSY" => b"7\r",
            b"NO ANSWER" => b"8\r",
            _ => return self.write_line(now, &[text]),
        };
        match (self.settings.quiet, self.settings.verbose) {
            (true, _) => {}
            (false, true) => self.write_line(now, &[text]),
            (false, false) => self.output.write(now, numeric_code),
        }
    }
}

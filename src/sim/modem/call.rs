//! The signalling of voice calls (V.250 6.3, TS 27.007 6 and 7). The modem has at most one call at a time.

use super::SimModem;
use super::state::ModemState;
use crate::base::limits;
use crate::base::time::{Span, Time};
use crate::checker::recorder::Recorder;
use crate::config::profile::{CallResult, IncomingCall};
use crate::event::{Event, Side};
use crate::protocol::pdu::Address;

/// The time from dialling until the called phone rings, or is found to be busy.
const SET_UP_DURATION: Span = Span::secs(2);
const RING_INTERVAL: Span = Span::secs(3);
const CALL_RNG_KEY: u64 = 4;

/// The `<stat>` of `+CLCC`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum CallStatus {
    Active = 0,
    Dialling = 2,
    Alerting = 3,
    Incoming = 4,
    /// Only URCs report this.
    Ended = 6,
}

/// Why a call has ended.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum CallEnd {
    LocalHangUp,
    RemoteHangUp,
    Busy,
    NoAnswer,
    /// The caller stopped before the host answered.
    Missed,
    NoService,
}

#[derive(Clone, Debug)]
pub struct Call {
    /// `None` if the caller withholds it.
    pub number: Option<Address>,
    pub status: CallStatus,
    /// What the called party does. `None` for an incoming call.
    result: Option<CallResult>,
    pub connected_at: Option<Time>,
    pub end: Option<CallEnd>,
    /// When `status` changes next, unless the host acts.
    status_deadline: Time,
    started_at: Time,
    ring_count: u32,
}

impl Call {
    fn new(now: Time, number: Option<Address>, result: Option<CallResult>, duration: Span) -> Call {
        Call {
            number,
            status: if result.is_some() { CallStatus::Dialling } else { CallStatus::Incoming },
            result,
            connected_at: None,
            end: None,
            status_deadline: now + duration,
            started_at: now,
            ring_count: 0,
        }
    }

    pub fn is_incoming(&self) -> bool {
        self.result.is_none()
    }

    pub(super) fn get_deadline(&self) -> Time {
        match self.status {
            CallStatus::Incoming => self.status_deadline.min(self.get_next_ring_time()),
            _ => self.status_deadline,
        }
    }

    fn get_next_ring_time(&self) -> Time {
        self.started_at + RING_INTERVAL.times(self.ring_count.into())
    }

    /// The whole seconds since the call was connected.
    pub fn count_connected_seconds(&self, now: Time) -> u64 {
        self.connected_at.map_or(0, |connected_at| (now - connected_at).as_micros() / 1_000_000)
    }

    /// Formats `"<number>",<type>`.
    pub fn format_number(&self) -> String {
        self.number.map_or_else(|| "\"\",128".to_owned(), |number| format!("\"{number}\",{}", number.toa()))
    }

    /// Formats the line of `+CLCC`.
    pub fn format_listing(&self) -> String {
        format!("+CLCC: 1,{},{},0,0,{}", u8::from(self.is_incoming()), self.status as u8, self.format_number())
    }
}

impl SimModem<'_> {
    pub(in crate::sim) fn get_call(&self) -> Option<&Call> {
        self.signalling.call.as_ref()
    }

    pub(in crate::sim) fn get_last_dialled_number(&self) -> Option<Address> {
        self.signalling.last_dialled_number
    }

    /// Starts a call and writes the result of the dial command, or defers it until the call is answered.
    pub(in crate::sim) fn dial_number(&mut self, now: Time, number: Address, recorder: &mut Recorder) {
        self.signalling.last_dialled_number = Some(number);
        self.signalling.dialled_count += 1;
        let can_call = self.signalling.call.is_none() && self.is_registered(now);
        let result = if can_call { self.sample_call_result(number) } else { CallResult::NoCarrier };
        if self.signalling.dialled_count <= limits::CALLS_LOGGED {
            recorder.record_event(now, Side::Sim, Event::Call { number: Some(number), result: Some(result) });
        }
        if !can_call {
            return self.complete_dial_command(now, "NO CARRIER");
        }
        if let Some(journal) = &mut self.journal {
            journal.add_call(now, number, result);
        }
        let set_up_duration = SET_UP_DURATION.min(self.calls.answer_after);
        self.signalling.call = Some(Call::new(now, Some(number), Some(result), set_up_duration));
        if self.get_vendor_spec().dial_waits_for_answer || self.settings.is_enabled("+COLP") {
            self.state = ModemState::Dialling;
        } else {
            self.complete_command(now, Ok(()));
        }
        self.report_call_status(now);
    }

    fn sample_call_result(&self, number: Address) -> CallResult {
        let country_code = self.faults.profile.network.country_code;
        if let Some((_, result)) =
            self.calls.recipients.iter().find(|(key, _)| country_code.is_same_phone(key, &number))
        {
            return *result;
        }
        let mut rng = self.faults.fork_modem_rng().fork_stream(CALL_RNG_KEY).fork_stream(self.signalling.dialled_count);
        match rng.next_fraction() {
            _ if self.faults.is_disabled() => CallResult::Answered,
            fraction if fraction < self.calls.busy.get() => CallResult::Busy,
            fraction if fraction < self.calls.busy.get() + self.calls.no_answer.get() => CallResult::NoAnswer,
            _ => CallResult::Answered,
        }
    }

    /// A call is lost if the modem is off, unregistered, in another call, or set to reject calls.
    pub(super) fn begin_incoming_call(&mut self, now: Time, call: IncomingCall, recorder: &mut Recorder) {
        let is_line_free = self.signalling.call.is_none() && self.settings.get_stored_value("+GSMBUSY", 0) != Some(1);
        if is_line_free && self.state.is_responsive() && self.is_registered(now) {
            recorder.record_event(now, Side::Sim, Event::Call { number: call.from, result: None });
            self.signalling.call = Some(Call::new(now, call.from, None, call.lasts));
            self.report_call_status(now);
            self.write_ring_urc(now);
        }
    }

    /// Returns false if no call is ringing.
    pub(in crate::sim) fn answer_call(&mut self, now: Time) -> bool {
        let is_ringing = self.get_call().is_some_and(|call| call.status == CallStatus::Incoming);
        if is_ringing {
            self.set_call_status(now, CallStatus::Active, now + self.calls.duration);
        }
        is_ringing
    }

    /// Does nothing if there is no call.
    pub(in crate::sim) fn end_call(&mut self, now: Time, end: CallEnd) {
        let Some(call) = &mut self.signalling.call else { return };
        call.end = Some(end);
        self.set_call_status(now, CallStatus::Ended, now);
        self.signalling.call = None;
        let result = match end {
            CallEnd::LocalHangUp => "OK",
            CallEnd::Busy => "BUSY",
            CallEnd::NoAnswer => "NO ANSWER",
            CallEnd::RemoteHangUp | CallEnd::Missed | CallEnd::NoService => "NO CARRIER",
        };
        if matches!(self.state, ModemState::Dialling) {
            self.complete_dial_command(now, result);
        } else if end != CallEnd::LocalHangUp {
            self.queue_urc(now, result);
        }
    }

    pub(super) fn advance_call(&mut self, now: Time) {
        let Some(call) = self.signalling.call.clone() else { return };
        if !self.is_registered(now) {
            return self.end_call(now, CallEnd::NoService);
        }
        match (call.status, call.result) {
            _ if now < call.get_deadline() => {}
            (CallStatus::Incoming, _) if now < call.status_deadline => self.write_ring_urc(now),
            (CallStatus::Incoming, _) => self.end_call(now, CallEnd::Missed),
            (CallStatus::Active | CallStatus::Ended, _) | (_, None) => self.end_call(now, CallEnd::RemoteHangUp),
            (_, Some(CallResult::Busy)) => self.end_call(now, CallEnd::Busy),
            (_, Some(CallResult::NoCarrier)) => self.end_call(now, CallEnd::NoService),
            (CallStatus::Dialling, Some(CallResult::Answered)) => {
                self.set_call_status(now, CallStatus::Alerting, call.started_at + self.calls.answer_after);
            }
            (CallStatus::Dialling, Some(CallResult::NoAnswer)) => {
                self.set_call_status(now, CallStatus::Alerting, call.started_at + self.calls.ring_timeout);
            }
            (CallStatus::Alerting, Some(CallResult::NoAnswer)) => self.end_call(now, CallEnd::NoAnswer),
            (CallStatus::Alerting, Some(CallResult::Answered)) => self.connect_outgoing_call(now, &call),
        }
    }

    fn connect_outgoing_call(&mut self, now: Time, call: &Call) {
        self.set_call_status(now, CallStatus::Active, now + self.calls.duration);
        if self.settings.is_enabled("+COLP") {
            self.queue_urc(now, format!("+COLP: {},\"\",0,\"\"", call.format_number()));
        }
        if matches!(self.state, ModemState::Dialling) {
            self.complete_dial_command(now, "OK");
        }
    }

    /// Writes `RING`, and answers the call once it has rung `S0` times.
    fn write_ring_urc(&mut self, now: Time) {
        let Some(call) = &mut self.signalling.call else { return };
        call.ring_count += 1;
        let ring_count = call.ring_count;
        let caller = format!("+CLIP: {},\"\",0,\"\",{}", call.format_number(), u8::from(call.number.is_none()));
        self.queue_urc(now, if self.settings.is_enabled("+CRC") { "+CRING: VOICE" } else { "RING" });
        if self.settings.is_enabled("+CLIP") {
            self.queue_urc(now, caller);
        }
        if self.settings.get_stored_value("S0", 0).is_some_and(|limit| (1..=ring_count).contains(&limit)) {
            self.answer_call(now);
        }
    }

    fn set_call_status(&mut self, now: Time, status: CallStatus, deadline: Time) {
        let Some(call) = &mut self.signalling.call else { return };
        call.status = status;
        call.status_deadline = deadline;
        if status == CallStatus::Active {
            call.connected_at = Some(now);
        }
        self.report_call_status(now);
    }

    /// Queues the vendor's URCs for the call's current status.
    fn report_call_status(&mut self, now: Time) {
        let format_urcs = self.get_vendor_spec().format_call_urcs;
        for urc in self.get_call().map_or_default(|call| format_urcs(&self.settings, call, now)) {
            self.queue_urc(now, urc);
        }
        self.schedule_signalling(now);
    }
}

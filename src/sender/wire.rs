//! A sender's interface to its modem. Every call is recorded as an event.

use super::link::{GuardRequest, GuardedLink, PortRequest};
use crate::base::time::Time;
use crate::checker::recorder::Recorder;
use crate::config::scenario::{Message, MessageId, PartId};
use crate::event::{AttemptResult, Event, GuardDecision, Record, Side, State};
use crate::protocol::at::Cause;

/// The limit on the events that a sender may record for one input, for each message of the scenario.
const MAX_STEPS_PER_MESSAGE: usize = 1000;

/// The panic payload that ends a sender which exceeds the step limit without returning.
pub struct StepLimitExceeded;

/// A sender's access to the clock, the messages, the modem and the property checker, for the duration of one call.
pub struct Wire<'a> {
    now: Time,
    side: Side,
    messages: &'a [Message],
    link: &'a mut dyn GuardedLink,
    recorder: &'a mut Recorder,
    filters_events: bool,
    remaining_step_count: usize,
}

impl<'a> Wire<'a> {
    #[inline]
    pub(crate) fn new(
        now: Time,
        side: Side,
        messages: &'a [Message],
        link: &'a mut (impl GuardedLink + ?Sized),
        recorder: &'a mut Recorder,
    ) -> Wire<'a> {
        Wire {
            now,
            side,
            messages,
            filters_events: link.filters_events(),
            link: link.as_dyn(),
            recorder,
            remaining_step_count: (messages.len() + 10) * MAX_STEPS_PER_MESSAGE,
        }
    }

    /// The time of the current input.
    #[inline]
    pub fn now(&self) -> Time {
        self.now
    }

    /// A message that was queued.
    ///
    /// # Panics
    /// If `id` is not from this scenario.
    #[inline]
    pub fn message(&self, id: MessageId) -> &'a Message {
        &self.messages[id.index()]
    }

    /// Writes bytes to the modem.
    #[inline]
    pub fn write(&mut self, bytes: &[u8]) {
        self.try_write(bytes);
    }

    /// Reports the start of an attempt. Attempts count from 1.
    ///
    /// This and [`Wire::end_attempt`] are optional, and are used together. Without them the property checker sees only
    /// submissions, so it cannot count or order attempts that fail before Ctrl-Z.
    #[inline]
    pub fn begin_attempt(&mut self, message: MessageId, attempt: u32) {
        self.link.set_current_part(PartId { message: Some(message), text_range: None });
        self.record_with(|| Event::Begin { message, attempt });
    }

    /// Reports the result of an attempt.
    #[inline]
    pub fn end_attempt(&mut self, message: MessageId, attempt: u32, result: AttemptResult, cause: Option<Cause>) {
        self.record_with(|| Event::Attempt { message, attempt, result, cause });
    }

    /// Reports a message's final state, which the property checker compares with the network's.
    #[inline]
    pub fn settle(&mut self, message: MessageId, state: State, attempts: u32) {
        self.record_with(|| Event::Outcome { message, state, attempts });
    }

    /// Reports that a message is in non-volatile storage. After a crash it is not queued again, and must still get a
    /// final state.
    pub fn report_queued(&mut self, message: MessageId) {
        self.record_event(Event::Accepted { message });
    }

    /// Claims that a message has, or has not, reached its recipient.
    pub fn report_delivery(&mut self, message: MessageId, is_delivered: bool) {
        self.record_event(Event::DeliveryClaim { message, delivered: is_delivered });
    }

    /// Reports a complete inbound message.
    pub fn report_received(&mut self, from: &str, text: &str) {
        self.record_event(Event::Received { from: from.to_owned(), text: text.to_owned() });
    }

    /// Returns false if the guard has blocked the submission that `bytes` end.
    #[inline]
    pub(crate) fn try_write(&mut self, bytes: &[u8]) -> bool {
        self.record_with(|| Event::Tx { bytes: bytes.into() });
        self.link.write(self.now, bytes, self.recorder)
    }

    pub(crate) fn record_event(&mut self, event: Event<'_>) {
        self.record_with(|| event);
    }

    /// Constructing the event at its use lets the compiler keep only the code for that variant.
    #[inline(always)]
    fn record_with<'e>(&mut self, make_event: impl FnOnce() -> Event<'e>) {
        self.remaining_step_count = (self.remaining_step_count.checked_sub(1))
            .unwrap_or_else(|| std::panic::resume_unwind(Box::new(StepLimitExceeded)));
        if self.filters_events {
            self.record_filtered(make_event());
        } else {
            self.recorder.record_event(self.now, self.side, make_event());
        }
    }

    #[inline(never)]
    fn record_filtered(&mut self, event: Event<'_>) {
        let record = Record { time: self.now, side: self.side, event };
        if self.link.filter_event(&record, self.recorder) {
            self.recorder.record_event(record.time, record.side, record.event);
        }
    }

    #[inline]
    pub(crate) fn set_current_part(&mut self, part: PartId) {
        self.link.set_current_part(part);
    }

    #[inline]
    pub(crate) fn authorize_request(&mut self, request: GuardRequest) -> GuardDecision {
        let decision = self.link.authorize_request(self.now, request, self.recorder);
        if decision != GuardDecision::Allow {
            self.recorder.record_event(self.now, self.side, Event::GuardHold { decision: decision.clone() });
        }
        decision
    }

    pub(crate) fn send_port_request(&mut self, request: PortRequest) {
        self.link.handle_port_request(self.now, request, self.recorder);
    }
}

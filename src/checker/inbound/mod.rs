//! Tracks a scenario's inbound messages: when the modem receives them, and how the sender reports and answers them.

mod replies;
mod reports;

pub use replies::{ReplyGroup, ReplyTracker};
pub use reports::ReportTracker;

use super::Property;
use super::lasting_faults::LastingFaults;
use crate::base::text::format_excerpt;
use crate::base::time::{Span, Time};
use crate::config::run_config::RunConfig;
use crate::config::scenario::{IncomingMessage, MessageId};

/// How long a sender has to handle an inbound message before a run may end, in modem time.
pub const INBOUND_FETCH_TIME: Span = Span::secs(60);

#[derive(Debug)]
pub struct InboundTracker {
    pub messages: Vec<IncomingMessage>,
    /// When the modem had received all parts of each message.
    arrival_times: Vec<Option<Time>>,
    missing_count: usize,
    pub reports: ReportTracker,
    pub replies: ReplyTracker,
    /// Whether the sender under test can handle inbound messages at all. The built-in sender cannot.
    pub is_checked: bool,
    /// Whether a `--deadline` may end the run before the sender has had `INBOUND_FETCH_TIME`.
    has_deadline: bool,
    /// The latest time at which a message is due, arrived, or was first reported or answered.
    last_activity_time: Time,
    /// When the scenario of an external program ended.
    pub end_time: Option<Time>,
}

impl InboundTracker {
    pub fn new(config: &RunConfig, messages: &[IncomingMessage]) -> InboundTracker {
        let country_code = config.profile.network.country_code;
        let expects_reports = config.external_sender.as_ref().is_some_and(|sender| sender.reports_inbound)
            || config.rules.require.contains(&Property::ReceiveOnce);
        InboundTracker {
            messages: messages.to_vec(),
            arrival_times: vec![None; messages.len()],
            missing_count: messages.len(),
            reports: ReportTracker::new(messages.len(), expects_reports, country_code),
            replies: ReplyTracker::new(messages, country_code),
            is_checked: config.external_sender.is_some(),
            has_deadline: config.timing.is_some_and(|timing| timing.deadline.is_some()),
            last_activity_time: messages.iter().map(|message| Time::START + message.at).fold(Time::START, Time::max),
            end_time: None,
        }
    }

    pub fn handle_arrival(&mut self, now: Time, id: MessageId) {
        if let Some(arrival_time @ None) = self.arrival_times.get_mut(id.index()) {
            *arrival_time = Some(now);
            self.missing_count -= 1;
            self.record_activity(now);
        }
    }

    pub fn handle_report(&mut self, now: Time, from: &str, text: &str) {
        if self.reports.handle_report(&self.messages, from, text) {
            self.record_activity(now);
        }
    }

    pub fn record_activity(&mut self, now: Time) {
        self.last_activity_time = self.last_activity_time.max(now);
    }

    /// Returns until when the sender must be observed: for `pending_timeout` after the last activity if a report or a
    /// reply is missing, and otherwise for `idle_time`.
    pub fn get_deadline(&self, lasting_faults: &LastingFaults, idle_time: Span, pending_timeout: Span) -> Time {
        let is_pending = self.reports.is_pending() || self.replies.is_pending();
        let start = match is_pending || self.missing_count > 0 {
            true => lasting_faults.find_next_fault_free_time(self.last_activity_time),
            false => self.last_activity_time,
        };
        start + if is_pending { pending_timeout } else { idle_time }
    }

    /// Returns when the message at `index` arrived, or else when it was due.
    pub fn get_start_time(&self, index: usize) -> Time {
        self.arrival_times[index].unwrap_or(Time::START + self.messages[index].at)
    }

    /// Whether `--deadline` ended the run too early for the sender to handle the message at `index`.
    pub fn is_past_deadline(&self, index: usize, lasting_faults: &LastingFaults) -> bool {
        let start = lasting_faults.find_next_fault_free_time(self.get_start_time(index));
        self.has_deadline && self.end_time.is_some_and(|end_time| end_time < start + INBOUND_FETCH_TIME)
    }

    /// Returns a text such as `inbound message 1, "STATUS?" from +447700900456,`.
    pub fn describe_message(&self, index: usize) -> String {
        let message = &self.messages[index];
        format!("inbound message {}, {} from {},", index + 1, format_excerpt(&message.text), message.from.masked())
    }

    /// Returns a clause that says why the modem never received the message at `index`, or else an empty text.
    pub fn describe_missing_arrival(&self, index: usize) -> &'static str {
        match (self.arrival_times[index], self.end_time) {
            (Some(_), _) => "",
            (None, Some(end_time)) if end_time < self.get_start_time(index) => {
                ": the program had exited before it was due"
            }
            (None, _) => ": the service centre still holds it, because the modem's store is full or its radio is off",
        }
    }
}

//! `progress`: a message that has no fault, while no lasting fault is in effect, reaches the network.
//!
//! A sender abandons a message after its last attempt fails, so only faults during that attempt can justify it. The
//! attempt starts when the sender announces it, or else at the latest earlier verdict that AT traffic followed.

mod last_exchange;

use std::collections::HashMap;

use super::{EventEffects, FinalState, MessageResult, PropertyCheck, PropertySpec, RunState, ViolationLog};
use crate::base::time::{Span, Time};
use crate::checker::{Property, Totals};
use crate::config::profile::Outcome;
use crate::config::scenario::{MessageId, TextRange};
use crate::event::{Event, RecordRef, Side, State};
use crate::protocol::at::Cause;
use last_exchange::ExchangeTracker;

/// A fault that ends this long before the attempt still counts, because a verdict can lag behind the AT traffic.
const VERDICT_LAG_MAX: Span = Span::secs(10);
/// An attempt during which more submissions than this had faults is not examined further.
const COMPARED_FAULTS_MAX: usize = 256;

/// A message that was abandoned, or left open, with no fault of its own and no lasting one.
#[derive(Debug)]
struct AbandonedMessage {
    attempt_start: Time,
    /// The length of `Check::failed_parts` at its verdict.
    failed_part_count: usize,
    failure_description: String,
}

#[derive(Debug, Default)]
pub struct Check {
    abandoned_messages: HashMap<MessageId, AbandonedMessage>,
    /// Submissions that had a fault. They may have been attributed to another message with the same text.
    failed_parts: Vec<(Time, MessageId, TextRange)>,
    exchanges: ExchangeTracker,
    has_written: bool,
    has_reported_open_message: bool,
    last_event_time: Time,
    last_verdict_time: Time,
    /// The time of the latest verdict that AT traffic has followed.
    inferred_attempt_start: Time,
    announced_attempt_start: Time,
    last_cause: Option<Cause>,
}

impl PropertyCheck for Check {
    const SPEC: PropertySpec = PropertySpec {
        get_unchecked_reason: |config| (config.get_sender_side() == Side::Real).then_some(REAL_ROUTE_REASON),
        get_unproven_reason: |_| REAL_ROUTE_REASON,
        is_decidable_on_bench: |_| false,
        ..PropertySpec::DEFAULT
    };

    #[inline(always)]
    fn handle_event(&mut self, record: RecordRef<'_>, _: EventEffects, run: &RunState, _: &mut ViolationLog) {
        match *record.event {
            Event::Begin { .. } => self.announced_attempt_start = record.time,
            Event::Attempt { cause, .. } => self.last_cause = cause,
            Event::Outcome { message, state: State::Unreachable | State::Unknown, .. } => {
                self.handle_abandoned_message(message, record.time, run);
            }
            _ => {}
        }
        if !run.announces_attempts && record.side == Side::Sim {
            self.observe_traffic(record.assert_variant());
        }
    }

    #[inline(always)]
    fn check_message(
        &mut self,
        message: &MessageResult<'_>,
        state: &FinalState<'_>,
        log: &mut ViolationLog,
        totals: &mut Totals,
    ) {
        if message.record.is_real {
            totals.unchecked.insert(Property::Progress);
        } else if message.state != State::Sent && !message.coverage.may_be_displayed {
            self.check_missing_message(message, state, log);
        }
    }
}

const REAL_ROUTE_REASON: &str = "the faults of a real route are not known";

impl Check {
    #[inline(always)]
    fn observe_traffic(&mut self, record: RecordRef<'_>) {
        self.last_event_time = record.time;
        match *record.event {
            Event::Tx { ref bytes } => {
                self.has_written = true;
                self.inferred_attempt_start = self.last_verdict_time;
                self.exchanges.handle_tx(record.time, &bytes.0);
            }
            Event::Rx { ref bytes } => self.exchanges.handle_rx(&bytes.0),
            Event::Outcome { .. } => {
                self.last_verdict_time = record.time;
                self.exchanges.is_followed_by_verdict = true;
            }
            Event::Submission { message: Some(id), text_range: Some(range), outcome, .. } if outcome != Outcome::Ok => {
                self.failed_parts.push((record.time, id, range));
            }
            _ => {}
        }
    }

    #[cold]
    fn handle_abandoned_message(&mut self, id: MessageId, now: Time, run: &RunState) {
        if !run.has_ended_early
            && let Some(abandoned) = self.find_unexplained_failure(id, now, run)
        {
            self.abandoned_messages.insert(id, abandoned);
        }
    }

    /// Returns `None` if a fault explains why message `id` has not reached the network by `now`.
    fn find_unexplained_failure(&self, id: MessageId, now: Time, run: &RunState) -> Option<AbandonedMessage> {
        let record = run.table.get_record(id).filter(|record| !record.has_fault && run.sender_side == Side::Sim)?;
        let is_announced = run.announces_attempts && run.current_message == Some(id);
        let attempt_start = if is_announced { self.announced_attempt_start } else { self.inferred_attempt_start };
        let attempt_start = attempt_start.max(record.queue_time);
        let has_written = self.has_written || run.announces_attempts;
        if has_written && run.lasting_faults.is_active_since(attempt_start, VERDICT_LAG_MAX, now) {
            return None;
        }
        let failure_description = match self.last_cause.filter(|_| is_announced) {
            _ if !has_written => "the sender never wrote to the modem".to_owned(),
            Some(cause) => format!("its last attempt ended with {}", cause.in_words()),
            None if is_announced => "the sender named no cause".to_owned(),
            None if run.announces_attempts => "the sender was not attempting it".to_owned(),
            None => self.exchanges.describe_exchange(attempt_start),
        };
        Some(AbandonedMessage { attempt_start, failed_part_count: self.failed_parts.len(), failure_description })
    }

    #[cold]
    fn check_missing_message(&mut self, message: &MessageResult<'_>, state: &FinalState<'_>, log: &mut ViolationLog) {
        let record = message.record;
        // Such a message has reached the network, and violates `intact` or `no-false-sent`.
        if record.has_corrupted_part || record.is_garbled || record.display_failure.is_some() {
            return;
        }
        let abandoned = if !record.is_open() {
            self.abandoned_messages.remove(&message.id)
        } else if state.is_complete
            && !self.has_reported_open_message
            && !self.is_blocked_by_other_message(message.id, state)
        {
            self.find_unexplained_failure(message.id, self.last_event_time, state.run)
        } else {
            None
        };
        let Some(abandoned) = abandoned else { return };
        let is_complete_by_count =
            state.identical.get_group(message.id).is_some_and(|group| group.displayed_count == group.members.len());
        if is_complete_by_count || self.has_misattributed_fault(message.id, &abandoned, state) {
            return;
        }
        self.has_reported_open_message |= record.is_open();
        log.add_violation(Property::Progress, Some(message.id), || {
            let outcome = if record.is_open() { "never reached the network" } else { "was given up" };
            format!("{outcome}, though it met no fault: {}", abandoned.failure_description)
        });
    }

    /// Returns whether the sender stopped at another message that had a fault, which `settled` reports.
    fn is_blocked_by_other_message(&self, id: MessageId, state: &FinalState<'_>) -> bool {
        let current = state.run.current_message.filter(|&current_id| current_id != id);
        current.and_then(|id| state.run.table.get_record(id)).is_some_and(|record| record.is_open() && record.has_fault)
    }

    /// Returns whether a part that had a fault during the attempt may have been a part of message `id`.
    fn has_misattributed_fault(&self, id: MessageId, abandoned: &AbandonedMessage, state: &FinalState<'_>) -> bool {
        let earlier_parts = &self.failed_parts[..abandoned.failed_part_count];
        let first_index = earlier_parts.partition_point(|(time, ..)| *time + VERDICT_LAG_MAX < abandoned.attempt_start);
        let parts = &earlier_parts[first_index..];
        let is_shared = |&(_, owner, range): &(Time, MessageId, TextRange)| {
            let texts = state.index.get_message(id).zip(state.index.get_part_text(owner, range));
            let has_text = texts.is_none_or(|(message, part_text)| {
                let is_whole_message =
                    range.concat.is_none() && state.run.table.records[owner.index()].length as usize == part_text.len();
                if is_whole_message { message.text == part_text } else { message.text.contains(part_text) }
            });
            has_text && state.index.get_recipient(owner) == state.index.get_recipient(id)
        };
        parts.len() > COMPARED_FAULTS_MAX || parts.iter().any(is_shared)
    }
}

//! The state of a run that all properties share, derived from its events.

mod evidence;

use std::collections::{BTreeMap, HashSet};

use self::evidence::DeliveryEvidence;
use super::Totals;
use super::crashes::CrashTracker;
use super::handset::ConcatSubmission;
use super::inbound::InboundTracker;
use super::lasting_faults::LastingFaults;
use super::message_table::{MessageTable, PartRecord};
use super::unqueued::UnqueuedMessageTracker;
use crate::base::time::{Span, Time};
use crate::config::numbering::CountryCode;
use crate::config::profile::Outcome;
use crate::config::run_config::RunConfig;
use crate::config::scenario::{Message, MessageId, Promises, TextRange};
use crate::event::{AttemptResult, Event, GuardDecision, RecordRef, Side, Stage, State, UnmatchedPart};
use crate::protocol::pdu::{Address, Concat};

/// The effects that are derived from one event, in addition to its fields.
#[derive(Clone, Copy, Debug, Default)]
pub struct EventEffects {
    /// The message that joins the back of the sender's queue, as a new one or for a retry.
    pub enqueued: Option<MessageId>,
    /// The message whose attempt starts, announced or inferred. This follows `enqueued`.
    pub started: Option<MessageId>,
    pub submitted: Option<SubmittedPart>,
    /// The state that a verdict replaces.
    pub previous_state: Option<State>,
    /// The message that the network now has all of, and its send delay.
    pub completed: Option<(MessageId, Span)>,
    /// The submission is a part of a reply to an inbound message.
    pub is_reply: bool,
}

/// A submission, with the history of its part before it.
#[derive(Clone, Copy, Debug)]
pub struct SubmittedPart {
    pub message: MessageId,
    /// The byte of the text at which the part starts.
    pub start: u32,
    pub earlier_submission_count: u32,
    pub was_confirmed: bool,
    was_accepted: bool,
}

#[derive(Debug, Default)]
pub struct RunState {
    pub promises: Promises,
    /// The declared timeout, or else the profile's longest `ok` latency.
    pub result_timeout: Span,
    pub country_code: CountryCode,
    pub sender_side: Side,
    pub observes_arrivals: bool,
    pub watches_delivery: bool,
    /// `delivered` is enforced only because a real modem takes part, so simulated messages are exempt.
    pub checks_real_delivery_only: bool,
    pub table: MessageTable,
    pub concat_submissions: Vec<ConcatSubmission>,
    pub lasting_faults: LastingFaults,
    pub crashes: CrashTracker,
    /// Set if the scenario has inbound messages.
    pub inbound: Option<Box<InboundTracker>>,
    pub max_send_delay: Option<Span>,
    /// The sender has hung, exited or panicked.
    pub has_sender_failed: bool,
    /// Set if no message is queued, so that the sender chooses all texts.
    pub unqueued: Option<Box<UnqueuedMessageTracker>>,
    /// Set if the sender chooses its own messages: those that it has declared so far.
    pub declared_messages: Option<Vec<Message>>,
    /// The sender reports its attempts, so identical messages can be distinguished.
    pub announces_attempts: bool,
    pub current_message: Option<MessageId>,
    pub has_ended_early: bool,
    pub is_inbox_unobservable: bool,
    /// Some submission was no part of a queued message, and may have been an attempt at any.
    pub has_unmatched_part: bool,
    /// The former owner and start of each part that was reattributed.
    pub moved_parts: HashSet<(MessageId, u32)>,
    /// The delay of each report of delivery in a run that observes arrivals, by index in `table.parts`.
    deferred_reports: BTreeMap<usize, Span>,
    queued_count: u32,
    submission_count: u32,
    /// The owner, recipient, sequence number and text of each corrupted part that the network has accepted.
    corrupted_parts: HashSet<(Option<MessageId>, Address, Option<u8>, String)>,
    last_submission: LastSubmission,
    last_real_part: Option<usize>,
}

/// The last submission to the simulated modem.
#[derive(Debug, Default)]
struct LastSubmission {
    message: Option<MessageId>,
    /// When it was submitted, until its result is given.
    pending_since: Option<Time>,
    part_index: Option<usize>,
    outcome: Option<Outcome>,
    is_forwarded: bool,
    is_reply: bool,
    /// Its success result came after the sender's timeout.
    has_late_success: bool,
    /// The sender wrote again after its timeout, while the result was pending.
    is_abandoned: bool,
}

impl RunState {
    /// Starts a scenario, and keeps the allocations of the previous one.
    pub fn start_scenario(&mut self, config: &RunConfig, messages: &[Message]) {
        let mut table = std::mem::take(&mut self.table);
        let mut concat_submissions = std::mem::take(&mut self.concat_submissions);
        let chooses_messages = config.sender_chooses_messages();
        table.reset_records(if chooses_messages { &[] } else { messages });
        concat_submissions.clear();
        *self = RunState {
            promises: config.get_promises(),
            result_timeout: config.get_result_timeout(),
            country_code: config.profile.network.country_code,
            sender_side: config.get_sender_side(),
            observes_arrivals: config.observes_arrivals(),
            watches_delivery: config.tracks_delivery(),
            checks_real_delivery_only: config.bench.is_some()
                && !config.rules.require.contains(&super::Property::Delivered),
            max_send_delay: config.rules.max_send_delay,
            table,
            concat_submissions,
            lasting_faults: LastingFaults::new(config),
            unqueued: messages.is_empty().then(Box::default),
            declared_messages: chooses_messages.then(Vec::new),
            ..RunState::default()
        };
    }

    #[inline(always)]
    pub fn handle_event(&mut self, record: RecordRef<'_>, totals: &mut Totals) -> EventEffects {
        let mut effects = EventEffects::default();
        // A fault that this event starts has not delayed it.
        let fault_end = match record.event {
            Event::Submission { accepted: Some(true), .. } => self.lasting_faults.get_last_end(record.time),
            _ => Time::START,
        };
        self.lasting_faults.handle_event(record);
        match *record.assert_variant().event {
            Event::Queued { message } => {
                self.handle_queued(message, record.time);
                effects.enqueued = Some(message);
            }
            Event::Declared { message, ref content } => self.handle_declared(message, content),
            Event::Begin { message, .. } => {
                self.announces_attempts = true;
                self.current_message = Some(message);
                self.table.update_record(Some(message), |record| record.attempt_count += 1);
                effects.started = Some(message);
            }
            Event::Attempt { message, result, .. } if result != AttemptResult::Sent => effects.enqueued = Some(message),
            Event::Outcome { message, state, .. } => {
                self.table.update_record(Some(message), |record| effects.previous_state = record.state.replace(state));
                let pending_since = self.last_submission.pending_since.filter(|_| state != State::Sent);
                if pending_since.is_some_and(|since| !self.is_within_timeout(record.time - since)) {
                    self.mark_fault(self.last_submission.message);
                }
            }
            Event::Submission { message, text_range, outcome, accepted, .. } => {
                if !self.announces_attempts {
                    self.reattribute_preceding_parts(message, text_range);
                    effects = self.infer_attempt(message, text_range);
                }
                effects.submitted = self.handle_submission(record.time, record.event);
                effects.is_reply = self.last_submission.is_reply;
                if accepted == Some(true)
                    && let Some(range) = text_range
                    && let Some(part) = effects.submitted.filter(|part| !part.was_accepted)
                {
                    effects.completed = self.add_accepted_part(part.message, range, fault_end, record.time, totals);
                }
                if outcome != Outcome::Ok {
                    self.mark_fault(message);
                }
            }
            Event::Fault { message, .. } => self.mark_fault(message),
            Event::Answer { success, latency } => self.handle_answer(success, latency, totals),
            Event::Interrupted { elapsed } if !self.is_within_timeout(elapsed) => {
                self.last_submission.is_abandoned = true;
                self.mark_fault(self.last_submission.message);
            }
            Event::Stop {} | Event::BenchError { .. } => self.has_ended_early = true,
            Event::GuardHold { decision: GuardDecision::Drop | GuardDecision::Stop(_) } => self.has_ended_early = true,
            Event::InboxUnobservable { .. } => self.is_inbox_unobservable = true,
            Event::Arrival { message, text_range, delay, intact } if self.is_own_route(message, record.side) => {
                self.handle_delivery(message, text_range, DeliveryEvidence::Arrival { intact }, delay, totals);
            }
            Event::Report { message, text_range, delay, status } if self.is_own_route(message, record.side) => {
                self.handle_delivery(message, text_range, DeliveryEvidence::Report(status), delay, totals);
            }
            Event::Billed { message, text_range } if record.side == Side::Real => {
                effects.submitted = self.handle_billed(message.zip(text_range));
            }
            Event::Result { message, stage, cause, .. } if record.side == Side::Real => {
                let part = self.last_real_part.map(|index| self.table.parts[index]);
                if let Some(part) = part.filter(|part| cause.is_none() && stage != Stage::Unsent && !part.is_confirmed)
                {
                    effects.completed =
                        self.add_accepted_part(part.owner, part.range, Time::START, record.time, totals);
                }
                self.handle_real_result(message, stage, cause);
            }
            Event::Accepted { message } => self.table.update_record(Some(message), |record| record.is_accepted = true),
            Event::Killed {} => {
                self.crashes.handle_crash(&mut self.table);
                // A pending result is not the new process's.
                self.last_submission =
                    LastSubmission { outcome: self.last_submission.outcome, ..LastSubmission::default() };
            }
            Event::SenderFailure { .. } => self.has_sender_failed = true,
            Event::Inbound { incoming } if let Some(inbound) = &mut self.inbound => {
                inbound.handle_arrival(record.time, incoming)
            }
            Event::Reply { incoming } if let Some(inbound) = &mut self.inbound => {
                inbound.replies.announced = Some(incoming)
            }
            Event::Received { ref from, ref text } if let Some(inbound) = &mut self.inbound => {
                inbound.handle_report(record.time, from, text);
            }
            Event::Finished {} if let Some(inbound) = &mut self.inbound => inbound.end_time = Some(record.time),
            _ => {}
        }
        effects
    }

    /// Returns whether the sender must still be waiting `delay` after Ctrl-Z.
    ///
    /// An external program starts its timer when it writes and the rig when it reads, so a tenth of a declared timeout
    /// is allowed for scheduling.
    #[inline]
    pub fn is_within_timeout(&self, delay: Span) -> bool {
        let needs_allowance = !self.announces_attempts && !self.promises.timeout.is_zero();
        delay < if needs_allowance { self.result_timeout.with_safety_margin() } else { self.result_timeout }
    }

    /// Returns the index in `table.parts` of the part that was last submitted to the simulated modem.
    pub fn get_last_part_index(&self) -> Option<usize> {
        self.last_submission.part_index
    }

    /// Handles the first copy of a part that the network accepts. If that completes the message `id`, returns its
    /// send delay.
    #[inline]
    fn add_accepted_part(
        &mut self,
        id: MessageId,
        range: TextRange,
        fault_end: Time,
        now: Time,
        totals: &mut Totals,
    ) -> Option<(MessageId, Span)> {
        let record = self.table.records.get_mut(id.index()).filter(|record| record.missing_length > 0)?;
        record.missing_length = record.missing_length.saturating_sub(range.end.saturating_sub(range.start).max(1));
        if record.missing_length > 0 {
            return None;
        }
        let delay = now - record.queue_time.max(fault_end);
        totals.send_delay.record_delay(delay);
        Some((id, delay))
    }

    #[inline]
    fn handle_queued(&mut self, id: MessageId, now: Time) {
        self.table.update_record(Some(id), |record| {
            record.queue_index = self.queued_count;
            // A message that is queued again after a crash keeps its time.
            if !std::mem::replace(&mut record.is_queued, true) {
                record.queue_time = now;
            }
        });
        self.queued_count = self.queued_count.wrapping_add(1);
    }

    #[cold]
    fn handle_declared(&mut self, id: MessageId, message: &Message) {
        if let Some(messages) = self.declared_messages.as_mut().filter(|messages| messages.len() == id.index()) {
            self.table.add_records(std::iter::once(message.text.len() as u32));
            messages.push(message.clone());
        }
    }

    #[inline]
    fn mark_fault(&mut self, id: Option<MessageId>) {
        self.table.update_record(id, |record| record.has_fault = true);
    }

    #[inline(always)]
    fn handle_submission(&mut self, now: Time, event: &Event<'_>) -> Option<SubmittedPart> {
        let Event::Submission {
            message, text_range, route, outcome, accepted, ref unmatched_part, undisplayed, ..
        } = *event
        else {
            return None;
        };
        self.submission_count = self.submission_count.wrapping_add(1);
        self.last_submission = LastSubmission {
            message,
            pending_since: Some(now),
            outcome: Some(outcome),
            is_forwarded: accepted.is_none(),
            ..LastSubmission::default()
        };
        if let Some(part) = unmatched_part {
            self.handle_unmatched_part(now, message, part, route, outcome, accepted);
        }
        let (part_index, submitted) = self.count_submission(message?, text_range?, route)?;
        self.last_submission.part_index = Some(part_index);
        let part = &mut self.table.parts[part_index];
        part.accepted_count += u32::from(accepted == Some(true));
        if accepted != Some(false) && undisplayed.is_some() {
            part.undisplayed_count += 1;
            self.table.update_record(message, |record| record.display_failure = undisplayed);
        } else if accepted == Some(true) {
            self.record_concat_submission(part_index, false);
        }
        Some(submitted)
    }

    #[inline]
    fn record_concat_submission(&mut self, part_index: usize, is_real: bool) {
        if self.table.parts[part_index].range.concat.is_some() {
            let submission_index = self.submission_count;
            self.concat_submissions.push(ConcatSubmission { part_index: part_index as u32, submission_index, is_real });
        }
    }

    #[inline]
    fn count_submission(&mut self, id: MessageId, range: TextRange, route: Side) -> Option<(usize, SubmittedPart)> {
        let mut submitted = SubmittedPart {
            message: id,
            start: range.start,
            earlier_submission_count: 0,
            was_confirmed: false,
            was_accepted: false,
        };
        for part in self.table.list_parts_at(id, range.start) {
            submitted.earlier_submission_count += part.submission_count;
            submitted.was_confirmed |= part.is_confirmed;
            submitted.was_accepted |= part.accepted_count > 0;
        }
        self.table.update_record(Some(id), |record| record.is_real |= route == Side::Real);
        let part_index = self.table.find_or_add_part(id, range)?;
        self.table.parts[part_index].submission_count += 1;
        Some((part_index, submitted))
    }

    #[cold]
    fn handle_unmatched_part(
        &mut self,
        now: Time,
        id: Option<MessageId>,
        part: &UnmatchedPart,
        route: Side,
        outcome: Outcome,
        accepted: Option<bool>,
    ) {
        if let Some(inbound) = self.inbound.as_mut().filter(|inbound| inbound.replies.announced.is_some()) {
            self.last_submission.is_reply = true;
            if inbound.replies.handle_submission(now, &inbound.messages, part, outcome, accepted != Some(false)) {
                inbound.record_activity(now);
            }
            return;
        }
        self.has_unmatched_part = true;
        if let Some(unqueued) = &mut self.unqueued {
            return unqueued.handle_submission(part, route, accepted);
        }
        self.table.update_record(id, |record| record.has_corrupted_part |= accepted != Some(false));
        if accepted == Some(true) && id.is_some() {
            let key = (id, part.to, part.concat.map(|concat| concat.sequence), part.text.clone());
            let is_duplicate = !self.corrupted_parts.insert(key);
            self.table.update_record(id, |record| record.corrupted_duplicate_count += u32::from(is_duplicate));
        }
    }

    #[inline]
    fn handle_answer(&mut self, is_success: bool, latency: Span, totals: &mut Totals) {
        self.last_submission.pending_since = None;
        let last = &self.last_submission;
        // To a sender that does not report its attempts, a reference without `OK` may be no result at all.
        let is_success = is_success && (self.announces_attempts || last.outcome != Some(Outcome::ReferenceWithoutOk));
        if !last.is_forwarded {
            totals.latency.record_delay(latency);
        }
        // An undeclared timeout covers every sampled latency, also one that a wall clock has measured as longer.
        let is_sampled_latency = || !last.is_forwarded && !matches!(last.outcome, Some(Outcome::ReplyLate(_)));
        if self.is_within_timeout(latency) || self.promises.timeout.is_zero() && is_sampled_latency() {
            if last.is_reply
                && is_success
                && let Some(inbound) = &mut self.inbound
            {
                inbound.replies.confirm_last_reply();
            }
            self.confirm_part(last.part_index.filter(|_| is_success));
        } else {
            self.last_submission.has_late_success = is_success;
            self.mark_fault(self.last_submission.message);
        }
    }

    #[inline]
    fn confirm_part(&mut self, part_index: Option<usize>) {
        if let Some(part_index) = part_index {
            self.table.parts[part_index].is_confirmed = true;
        }
    }

    /// Long messages can start with the same parts. If this part continues the previous submission but belongs to
    /// another message, so did the preceding parts. The handset model verifies that by comparing the texts.
    #[cold]
    fn reattribute_preceding_parts(&mut self, id: Option<MessageId>, range: Option<TextRange>) -> Option<()> {
        let previous = self.table.parts[self.last_submission.part_index?];
        let id = id.filter(|&id| id != previous.owner)?;
        let previous_concat = previous.range.concat?;
        let next_concat = Concat { sequence: previous_concat.sequence.checked_add(1)?, ..previous_concat };
        range.filter(|range| range.concat == Some(next_concat) && range.start == previous.range.end)?;
        let moved_starts = self.table.transfer_parts(previous.owner, id, previous.get_group()?);
        self.moved_parts.extend(moved_starts.into_iter().map(|start| (previous.owner, start)));
        Some(())
    }

    /// Infers the queue order of a sender that does not announce its attempts from what it submits.
    #[cold]
    fn infer_attempt(&mut self, id: Option<MessageId>, range: Option<TextRange>) -> EventEffects {
        let previous_id = std::mem::replace(&mut self.current_message, id);
        let has_awaited_success = self.last_submission.has_late_success && !self.last_submission.is_abandoned;
        let previous_part = self.last_submission.part_index.map(|index| self.table.parts[index]);
        let is_next_part =
            |part: PartRecord| previous_id == id && range.is_some_and(|next| next.start == part.range.end);
        // A sender that waits for a late success and then submits the next part has received it, despite its timeout.
        if has_awaited_success && previous_part.is_some_and(is_next_part) {
            self.confirm_part(self.last_submission.part_index);
        }
        let has_failed = previous_part.is_some_and(|part| !part.is_confirmed) && !has_awaited_success;
        EventEffects {
            enqueued: previous_id.filter(|_| has_failed),
            started: id.filter(|_| has_failed || previous_id != id),
            ..EventEffects::default()
        }
    }
}

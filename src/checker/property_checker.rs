//! Runs all property checks over one scenario, and adds its results to the totals.

use super::handset::Handset;
use super::identical::{IdenticalGroups, MessageIndex};
use super::inbound::InboundTracker;
use super::message_table::PartRecord;
use super::properties::{AllChecks, FinalState, MessageResult, get_enforced_properties};
use super::reattribution::reattribute_parts;
use super::run_state::RunState;
use super::violation::ViolationLog;
use super::{Properties, Property, Totals, Violation};
use crate::base::rng::Seed;
use crate::base::time::{Span, Time};
use crate::config::run_config::{ExternalSenderInfo, RunConfig};
use crate::config::scenario::{IncomingMessage, Message, MessageId};
use crate::event::{RecordRef, State};

#[derive(Debug, Default)]
pub struct PropertyChecker {
    run: RunState,
    checks: AllChecks,
    log: ViolationLog,
    handset: Handset,
    part_buffer: Vec<PartRecord>,
}

impl PropertyChecker {
    /// Starts a scenario, and keeps the allocations of the previous one.
    pub fn start_scenario(&mut self, config: &RunConfig, seed: Seed, messages: &[Message]) {
        self.run.start_scenario(config, messages);
        self.checks.reset();
        self.log = ViolationLog::new(seed, get_enforced_properties(config));
    }

    /// Declares the scenario's inbound messages, after `start_scenario`.
    #[cold]
    pub fn set_inbound_messages(&mut self, config: &RunConfig, messages: &[IncomingMessage]) {
        self.run.inbound = Some(Box::new(InboundTracker::new(config, messages)));
        // The queue of a scenario with only inbound messages is empty, not unknown.
        if config.external_sender.as_ref().is_some_and(ExternalSenderInfo::takes_scenario_messages) {
            self.run.unqueued = None;
        }
    }

    /// See [`InboundTracker::get_deadline`]. It is `None` if the sender gets no inbound messages to handle.
    #[inline]
    pub fn get_inbound_deadline(&self, idle_time: Span, pending_timeout: Span) -> Option<Time> {
        let inbound = self.run.inbound.as_ref().filter(|inbound| inbound.is_checked)?;
        Some(inbound.get_deadline(&self.run.lasting_faults, idle_time, pending_timeout))
    }

    /// Whether the message `id` was queued, and the sender has neither accepted it nor given a verdict on it.
    pub fn is_unacknowledged(&self, id: MessageId) -> bool {
        self.run.table.get_record(id).is_some_and(|record| record.is_queued && record.is_open() && !record.is_accepted)
    }

    /// Adds further messages of the scenario, of which only the text lengths are known.
    pub fn add_messages(&mut self, lengths: impl Iterator<Item = u32>) {
        self.run.table.add_records(lengths);
    }

    #[inline(always)]
    pub fn handle_event(&mut self, record: RecordRef<'_>, totals: &mut Totals) {
        totals.handle_event(record.assert_variant());
        let effects = self.run.handle_event(record.assert_variant(), totals);
        self.checks.handle_event(record, effects, &self.run, &mut self.log);
    }

    /// Returns whether `property` has failed so far, or will fail unless identical messages explain it.
    pub fn is_suspected(&self, property: Property) -> bool {
        self.log.failed.contains(property) || self.log.suspected.contains(property)
    }

    /// Checks the final state of each message. If `is_truncated`, the log has no footer and verdicts may be missing.
    pub fn finish_scenario(&mut self, messages: &[Message], is_truncated: bool, totals: &mut Totals) -> Vec<Violation> {
        let declared_messages = self.run.declared_messages.take();
        let messages = declared_messages.as_deref().unwrap_or(messages);
        let index = MessageIndex::new(messages, self.run.country_code);
        let is_inferred = !self.run.announces_attempts;
        if is_inferred {
            self.run.moved_parts.extend(reattribute_parts(&mut self.run.table, &index));
        }
        self.handset.receive_parts(&self.run.concat_submissions, &mut self.run.table, &index);
        let identical =
            if is_inferred { IdenticalGroups::new(&index, &self.run.table) } else { IdenticalGroups::default() };
        if let Some(unqueued) = &mut self.run.unqueued {
            unqueued.add_to_totals(totals);
            let is_unchecked = |property: &Property| {
                !property.get_spec().is_checked_without_queue && !property.get_spec().is_conditional
            };
            totals.unchecked.extend(Properties::all().iter().filter(is_unchecked));
        }
        let is_complete = !is_truncated && !self.run.has_ended_early;
        if self.run.observes_arrivals {
            self.run.resolve_deferred_reports(is_complete, totals);
        }
        let state = FinalState {
            run: &self.run,
            index: &index,
            identical: &identical,
            garbled_messages: &self.handset.garbled_messages,
            is_complete,
        };
        self.checks.check_scenario(&state, &mut self.log, totals);
        let records = &self.run.table.records;
        let sampled_index = (self.log.seed.0 % records.len().max(1) as u64) as usize;
        for (index, record) in records.iter().enumerate() {
            let coverage = self.run.table.compute_coverage(record, &mut self.part_buffer);
            let is_started = record.attempt_count > 0 || coverage.part_count > 0 || !coverage.is_certain;
            let default_state = if is_started { State::Unknown } else { State::Skipped };
            let id = MessageId::from_index(index);
            let message = MessageResult { id, record, coverage, state: record.state.unwrap_or(default_state) };
            self.checks.check_message(&message, &state, &mut self.log, totals);
            count_message(&message, &state, index == sampled_index, totals);
        }
        totals.scenarios += 1;
        for property in self.log.failed {
            totals.broken.add(property, 1);
        }
        let violations = self.log.take_violations();
        totals.failed_scenarios += u64::from(!violations.is_empty());
        violations
    }

    /// Returns the notes of `finish_scenario` that violate no property.
    pub fn get_notes(&self) -> &[String] {
        self.run.unqueued.as_ref().map_or(&[], |unqueued| &unqueued.notes)
    }
}

#[inline]
fn count_message(message: &MessageResult<'_>, state: &FinalState<'_>, is_sampled: bool, totals: &mut Totals) {
    let record = message.record;
    let is_duplicated = message.coverage.duplicate_count > 0;
    totals.duplicates += u64::from(message.coverage.duplicate_count);
    totals.all.add(message.state, is_duplicated);
    if is_sampled {
        totals.sampled.add(message.state, is_duplicated);
    }
    if record.is_real {
        totals.real.add(message.state, is_duplicated);
        totals.real_attempts += u64::from(record.attempt_count);
        totals.possible_duplicates += u64::from(message.coverage.possible_duplicate_count);
    }
    if !state.run.announces_attempts && !state.run.has_unmatched_part && !record.was_submitted() {
        let is_abandoned = matches!(record.state, Some(State::Unreachable | State::Unknown));
        totals.untried += u64::from(is_abandoned && state.identical.get_group(message.id).is_none());
    }
}

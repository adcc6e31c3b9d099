//! `settled`: every message gets one final state once faults stop.

use super::no_loss::list_lost_messages;
use super::{EventEffects, FinalState, MessageRecord, PropertyCheck, RunState, ViolationLog};
use crate::base::text::format_count;
use crate::checker::{Property, Totals};
use crate::config::scenario::MessageId;
use crate::event::{Event, RecordRef, State};

#[derive(Debug, Default)]
pub struct Check;

impl PropertyCheck for Check {
    #[inline(always)]
    fn handle_event(&mut self, record: RecordRef<'_>, effects: EventEffects, run: &RunState, log: &mut ViolationLog) {
        match (record.event, effects.previous_state) {
            (Event::SenderFailure { reason }, _) if !is_reported_as_loss(run, log) => {
                let reason = reason.as_str();
                log.add_violation(Property::Settled, None, || reason.to_owned());
            }
            // Only `unknown` may be revised. Otherwise a false claim could be withdrawn after the user has acted on it.
            (&Event::Outcome { message, state, .. }, Some(previous @ (State::Sent | State::Unreachable)))
                if previous != state && run.announces_attempts =>
            {
                log.add_violation(Property::Settled, Some(message), || {
                    format!("was reported {previous}, and later {state}")
                });
            }
            _ => {}
        }
    }

    /// A stalled sender leaves all its messages open. That is one violation, reported for the current message.
    fn check_scenario(&mut self, state: &FinalState<'_>, log: &mut ViolationLog, _: &mut Totals) {
        let table = &state.run.table;
        if !state.is_complete || log.failed.contains(Property::Settled) || is_reported_as_loss(state.run, log) {
            return;
        }
        let Some(first_index) = table.records.iter().position(MessageRecord::is_open) else { return };
        let current_id =
            state.run.current_message.filter(|&id| table.get_record(id).is_some_and(MessageRecord::is_open));
        let other_count = table.records.iter().filter(|record| record.is_open()).count() - 1;
        log.add_violation(Property::Settled, current_id.or(Some(MessageId::from_index(first_index))), || {
            match other_count {
                0 => "never reached a state".to_owned(),
                _ => format!("never reached a state, nor did {}", format_count(other_count, "other")),
            }
        });
    }
}

/// Returns whether `no-loss` reports the open messages instead. If that is allowed to fail, only lost ones are exempt.
#[inline]
fn is_reported_as_loss(run: &RunState, log: &ViolationLog) -> bool {
    let lost_count = list_lost_messages(run).count();
    let count_open_messages = || run.table.records.iter().filter(|record| record.is_open()).count();
    lost_count > 0 && (log.enforced.contains(Property::NoLoss) || lost_count == count_open_messages())
}

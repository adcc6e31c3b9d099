//! `no-loss`: a message that the sender had accepted before a crash still gets a verdict.

use super::{EventEffects, FinalState, PropertyCheck, PropertySpec, RunState, ViolationLog};
use crate::base::text::format_count;
use crate::checker::{Property, Totals};
use crate::config::scenario::MessageId;
use crate::event::{Event, RecordRef};

#[derive(Debug, Default)]
pub struct Check {
    /// How the sender has failed while a message was lost.
    failure_description: Option<String>,
}

impl PropertyCheck for Check {
    const SPEC: PropertySpec = PropertySpec {
        get_unproven_reason: |_| "no crash occurred while a message was `queued`",
        is_decidable_on_bench: |_| false,
        is_conditional: true,
        ..PropertySpec::DEFAULT
    };

    #[inline(always)]
    fn handle_event(&mut self, record: RecordRef<'_>, _: EventEffects, run: &RunState, _: &mut ViolationLog) {
        if let Event::SenderFailure { reason } = record.event
            && list_lost_messages(run).next().is_some()
        {
            self.failure_description = Some(reason.as_str().to_owned());
        }
    }

    #[inline]
    fn check_scenario(&mut self, state: &FinalState<'_>, log: &mut ViolationLog, totals: &mut Totals) {
        if state.run.crashes.crash_count > 0 {
            self.check_recovery(state, log, totals);
        }
    }
}

impl Check {
    #[cold]
    fn check_recovery(&mut self, state: &FinalState<'_>, log: &mut ViolationLog, totals: &mut Totals) {
        if !state.run.crashes.has_recoverable_messages() || !state.is_complete {
            totals.unchecked.insert(Property::NoLoss);
            return;
        }
        totals.exercised.insert(Property::NoLoss);
        let mut lost_ids = list_lost_messages(state.run);
        let Some(id) = lost_ids.next() else { return };
        log.add_violation(Property::NoLoss, Some(id), || {
            let others = match lost_ids.count() {
                0 => String::new(),
                count => format!(", nor did {}", format_count(count, "other")),
            };
            let network_state = match state.run.table.records[id.index()].missing_length {
                0 => "the network has it",
                _ => "the network lacks it",
            };
            let failure = self.failure_description.as_ref().map_or_default(|description| format!("; {description}"));
            format!("was queued before a crash and never got a verdict{others}: {network_state}{failure}")
        });
    }
}

/// Returns the open messages that the sender had accepted before a crash.
pub fn list_lost_messages(run: &RunState) -> impl Iterator<Item = MessageId> {
    let records = if run.crashes.has_recoverable_messages() { &run.table.records[..] } else { &[] };
    let open_ids = records
        .iter()
        .enumerate()
        .filter(|(_, record)| record.is_open())
        .map(|(index, _)| MessageId::from_index(index));
    open_ids.filter(|&id| run.crashes.is_recoverable(id))
}

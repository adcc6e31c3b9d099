//! `no-resend`: a part is not submitted again after the sender has received its success result in time.

use std::collections::HashMap;

use super::{EventEffects, FinalState, PropertyCheck, RunState, ViolationLog};
use crate::checker::violation::SuspectedParts;
use crate::checker::{Property, Totals};
use crate::event::RecordRef;

#[derive(Debug, Default)]
pub struct Check {
    repeated_parts: SuspectedParts,
}

impl PropertyCheck for Check {
    #[inline(always)]
    fn handle_event(&mut self, _: RecordRef<'_>, effects: EventEffects, _: &RunState, log: &mut ViolationLog) {
        if let Some(part) = effects.submitted.filter(|part| part.was_confirmed) {
            self.repeated_parts.add_part(Property::NoResend, part, log);
        }
    }

    fn check_scenario(&mut self, state: &FinalState<'_>, log: &mut ViolationLog, _: &mut Totals) {
        // The repeat may belong to an identical message, unless the part is confirmed for all of them.
        let mut confirmed_for_all = HashMap::new();
        for (id, start) in self.repeated_parts.list_unmoved(&state.run.moved_parts) {
            let is_confirmed = |&member: &_| state.run.table.list_parts_at(member, start).any(|part| part.is_confirmed);
            let is_violation = state.identical.get_group(id).is_none_or(|group| {
                let key = (group.members[0], start);
                *confirmed_for_all.entry(key).or_insert_with(|| group.members.iter().all(is_confirmed))
            });
            if is_violation {
                log.add_violation(Property::NoResend, Some(id), || {
                    "had a part submitted again after the modem reported its success".to_owned()
                });
            }
        }
    }
}

//! `attempt-cap`: no message gets more attempts than the sender declares.

use super::{EventEffects, FinalState, PropertyCheck, PropertySpec, RunState, ViolationLog};
use crate::base::text::format_count;
use crate::checker::violation::SuspectedParts;
use crate::checker::{Property, Totals};
use crate::event::{Event, RecordRef};

#[derive(Debug, Default)]
pub struct Check {
    excess_parts: SuspectedParts,
}

impl PropertyCheck for Check {
    const SPEC: PropertySpec = PropertySpec {
        get_unchecked_reason: |config| {
            config.get_promises().max_attempts.is_none().then_some("the sender declares no --max-attempts")
        },
        ..PropertySpec::DEFAULT
    };

    #[inline(always)]
    fn handle_event(&mut self, record: RecordRef<'_>, effects: EventEffects, run: &RunState, log: &mut ViolationLog) {
        let Some(max_attempts) = run.promises.max_attempts else { return };
        let count_attempts = |id| run.table.get_record(id).map_or(0, |record| record.attempt_count);
        if let Event::Begin { message, .. } = *record.event
            && count_attempts(message) == max_attempts.saturating_add(1)
        {
            log.add_violation(Property::AttemptCap, Some(message), || {
                format!("got attempt {}, though the sender declares {max_attempts}", count_attempts(message))
            });
        }
        if let Some(part) = effects.submitted
            && part.earlier_submission_count == max_attempts
            && count_attempts(part.message) <= max_attempts
        {
            self.excess_parts.add_part(Property::AttemptCap, part, log);
        }
    }

    fn check_scenario(&mut self, state: &FinalState<'_>, log: &mut ViolationLog, _: &mut Totals) {
        let max_attempts = state.run.promises.max_attempts.unwrap_or(0);
        // The submissions of identical messages cannot be counted separately.
        for (id, _) in self.excess_parts.list_unmoved(&state.run.moved_parts) {
            if state.identical.get_group(id).is_none() {
                log.add_violation(Property::AttemptCap, Some(id), || {
                    let limit = format_count(max_attempts, "time");
                    format!("had a part submitted more than the {limit} that the sender declares")
                });
            }
        }
    }
}

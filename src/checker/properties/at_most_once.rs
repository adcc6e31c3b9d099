//! `at-most-once`: the network accepts no part twice.

use super::{FinalState, MessageResult, PropertyCheck, PropertySpec, ViolationLog};
use crate::base::text::format_count;
use crate::checker::{Property, Totals};

#[derive(Debug, Default)]
pub struct Check;

impl PropertyCheck for Check {
    /// After a lost reply a sender must risk either a duplicate or a loss, so this is not a default.
    const SPEC: PropertySpec = PropertySpec {
        is_enforced_by_default: |_| false,
        is_checked_without_queue: true,
        ..PropertySpec::NEEDS_NETWORK_TRUTH
    };

    fn check_scenario(&mut self, state: &FinalState<'_>, log: &mut ViolationLog, totals: &mut Totals) {
        let Some(unqueued) = &state.run.unqueued else { return };
        if unqueued.duplicate_count > 0 {
            log.add_violation(Property::AtMostOnce, None, || {
                format!("the network has {}", format_count(unqueued.duplicate_count, "duplicate"))
            });
        }
        if totals.real_submissions > 0 {
            totals.unchecked.insert(Property::AtMostOnce);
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
        if message.coverage.duplicate_count > 0 {
            log.add_violation(Property::AtMostOnce, Some(message.id), || {
                let duplicates = format_count(message.coverage.duplicate_count, "duplicate");
                format!("was reported {}, and the network has {duplicates} of it", message.state)
            });
        }
        if message.record.is_real && !(state.run.watches_delivery && message.coverage.is_certain) {
            totals.unchecked.insert(Property::AtMostOnce);
        }
    }
}

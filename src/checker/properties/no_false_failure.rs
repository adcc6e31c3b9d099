//! `no-false-failure`: the recipient's phone displays no message that is reported failed.

use super::{FinalState, MessageResult, PropertyCheck, PropertySpec, ViolationLog};
use crate::checker::identical::IdenticalMessages;
use crate::checker::{Property, Totals};
use crate::event::State;

#[derive(Debug, Default)]
pub struct Check;

impl PropertyCheck for Check {
    const SPEC: PropertySpec = PropertySpec::NEEDS_NETWORK_TRUTH;

    #[inline(always)]
    fn check_message(
        &mut self,
        message: &MessageResult<'_>,
        state: &FinalState<'_>,
        log: &mut ViolationLog,
        totals: &mut Totals,
    ) {
        let is_failed = message.state == State::Unreachable;
        let coverage = message.coverage;
        let allows_duplicates = !log.enforced.contains(Property::AtMostOnce);
        if is_failed
            && coverage.is_displayed
            && !state.run.crashes.was_requeued(message.id)
            && state.identical.get_group(message.id).is_none_or(|group| has_too_many_copies(group, allows_duplicates))
        {
            log.add_violation(Property::NoFalseFailure, Some(message.id), || {
                "was reported failed, but the network has all of it".to_owned()
            });
        }
        let is_unproven = is_failed && coverage.may_be_displayed && !coverage.is_displayed;
        if message.record.is_real && (!state.run.watches_delivery || is_unproven) {
            totals.unchecked.insert(Property::NoFalseFailure);
        }
    }
}

/// Returns whether some copy must belong to a failed member. An unconfirmed copy may be another member's duplicate.
fn has_too_many_copies(group: &IdenticalMessages, allows_duplicates: bool) -> bool {
    let distinct_copy_count = if allows_duplicates { group.confirmed_count.max(1) } else { group.displayed_count };
    group.failed_count + distinct_copy_count > group.members.len()
}

//! `reply-once`: an inbound message that has a `reply` pattern gets exactly one matching reply.

use super::{FinalState, PropertyCheck, PropertySpec, ViolationLog};
use crate::base::text::{format_count, format_excerpt};
use crate::base::time::{Span, Time};
use crate::checker::inbound::{InboundTracker, ReplyGroup};
use crate::checker::{Property, Totals};

#[derive(Debug, Default)]
pub struct Check;

impl PropertyCheck for Check {
    const SPEC: PropertySpec = PropertySpec {
        get_unchecked_reason: |config| {
            config.external_sender.is_none().then_some("the built-in sender sends no replies")
        },
        get_unproven_reason: |_| "no reply was due, or a fault explains why it is missing",
        is_conditional: true,
        ..PropertySpec::DEFAULT
    };

    #[inline]
    fn check_scenario(&mut self, state: &FinalState<'_>, log: &mut ViolationLog, totals: &mut Totals) {
        if let Some(inbound) = &state.run.inbound {
            for group in &inbound.replies.groups {
                check_group(group, inbound, state, log, totals);
            }
        }
    }
}

#[cold]
fn check_group(
    group: &ReplyGroup,
    inbound: &InboundTracker,
    state: &FinalState<'_>,
    log: &mut ViolationLog,
    totals: &mut Totals,
) {
    let duplicate_count = group.reply_count.saturating_sub(group.members.len());
    totals.duplicates += duplicate_count as u64;
    // After an unknown result a sender must risk a duplicate or a loss, as for any other message.
    let has_surplus = group.surplus_count > 0 || duplicate_count > 0 && log.enforced.contains(Property::AtMostOnce);
    let unanswered_index = group.members.get(group.reply_count).copied();
    if !has_surplus && unanswered_index.is_some_and(|index| is_excused(group, index, inbound, state)) {
        totals.unchecked.insert(Property::ReplyOnce);
        return;
    }
    totals.exercised.insert(Property::ReplyOnce);
    if has_surplus {
        log.add_violation(Property::ReplyOnce, None, || {
            let others = match group.members.len() - 1 {
                0 => String::new(),
                count => format!(" with {} like it,", format_count(count, "other")),
            };
            format!("{}{others} got {} replies", inbound.describe_message(group.members[0]), group.reply_count)
        });
    } else if let Some(index) = unanswered_index {
        log.add_violation(Property::ReplyOnce, None, || {
            let pattern =
                inbound.messages[index].reply.as_ref().map_or_default(|pattern| format_excerpt(&pattern.to_string()));
            let cause = match group.failure_count {
                0 => inbound.describe_missing_arrival(index).to_owned(),
                count => format!(": the sender gave up after {}", format_count(count, "temporary refusal")),
            };
            format!("{} got no reply that matches {pattern}{cause}", inbound.describe_message(index))
        });
    }
}

/// Returns whether a correct sender may have failed to answer the message at `index`.
fn is_excused(group: &ReplyGroup, index: usize, inbound: &InboundTracker, state: &FinalState<'_>) -> bool {
    let run = state.run;
    // Attempts that fail before Ctrl-Z cannot be counted. A fault that ends on arrival has only delayed the message.
    let start = inbound.get_start_time(group.members[0]) + Span::micros(1);
    let end = inbound.end_time.unwrap_or(Time::START + Span::MAX_INPUT);
    !inbound.is_checked
        || !state.has_had_time_for(inbound, index)
        || group.has_final_failure
        || group.failure_count >= run.promises.max_attempts.unwrap_or(1)
        || run.lasting_faults.is_modem_fault_active_since(start, Span::ZERO, end)
}

//! `no-false-sent`: the recipient's phone can display every message that is reported sent.

use super::{FinalState, MessageResult, PropertyCheck, PropertySpec, ViolationLog};
use crate::base::text::format_count;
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
        let is_sent = message.state == State::Sent;
        if is_sent
            && !message.coverage.may_be_displayed
            && state.identical.get_group(message.id).is_none_or(|group| group.sent_count > group.displayed_count)
        {
            log.add_violation(Property::NoFalseSent, Some(message.id), || {
                format!("was reported sent, but {}", describe_absence(message))
            });
        }
        // On a real modem an arrival proves acceptance, and its absence proves nothing.
        if message.record.is_real && (!state.run.watches_delivery || is_sent && !message.coverage.is_displayed) {
            totals.unchecked.insert(Property::NoFalseSent);
        }
    }
}

fn describe_absence(message: &MessageResult<'_>) -> String {
    let record = message.record;
    match (record.display_failure, message.coverage.part_count) {
        (Some(failure), _) => format!("the recipient's phone does not display it: {}", failure.describe_cause()),
        _ if record.is_garbled => "the recipient's phone displays another text".to_owned(),
        (None, 0) if record.has_corrupted_part => "the network has only a corrupted version of it".to_owned(),
        (None, 0) => "the network has nothing of it".to_owned(),
        (None, count) => {
            format!("the network's {} of it cannot be joined into the whole text", format_count(count, "part"))
        }
    }
}

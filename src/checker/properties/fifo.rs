//! `fifo`: messages are served in queue order, and a retry goes to the back.

use std::collections::VecDeque;

use super::{EventEffects, PropertyCheck, PropertySpec, RunState, ViolationLog};
use crate::checker::Property;
use crate::config::scenario::MessageId;
use crate::event::RecordRef;

#[derive(Debug, Default)]
pub struct Check {
    /// The order in which a FIFO sender would serve the messages.
    expected_order: VecDeque<MessageId>,
}

impl PropertyCheck for Check {
    const SPEC: PropertySpec = PropertySpec {
        is_enforced_by_default: |config| config.get_promises().fifo,
        get_unchecked_reason: |config| {
            let applies = config.get_promises().fifo || config.rules.names_property(Property::Fifo);
            (!applies).then_some("it counts for this sender only with --require")
        },
        ..PropertySpec::DEFAULT
    };

    fn reset(&mut self) {
        self.expected_order.clear();
    }

    #[inline(always)]
    fn handle_event(&mut self, _: RecordRef<'_>, effects: EventEffects, run: &RunState, log: &mut ViolationLog) {
        if let Some(id) = effects.enqueued {
            self.expected_order.push_back(id);
        }
        // The order in which a sender recovers its queue is not specified.
        if let Some(id) = effects.started.filter(|_| run.crashes.crash_count == 0) {
            self.check_order(id, run, log);
        }
    }
}

impl Check {
    #[inline]
    fn check_order(&mut self, id: MessageId, run: &RunState, log: &mut ViolationLog) {
        let is_waiting = |next_id: &MessageId| {
            *next_id == id || run.table.get_record(*next_id).is_some_and(|record| record.state.is_none())
        };
        let expected_id = std::iter::from_fn(|| self.expected_order.pop_front()).find(is_waiting);
        // After one violation the expected and the actual queue differ, so later violations are not reported.
        if let Some(expected_id) = expected_id.filter(|&next_id| next_id != id && !log.failed.contains(Property::Fifo))
        {
            log.add_violation(Property::Fifo, Some(id), || {
                format!("was served while message {expected_id} was ahead of it in the queue")
            });
        }
    }
}

//! `send-delay`: the network has each message within `--max-send-delay`, not counting lasting faults.

use super::{EventEffects, FinalState, PropertyCheck, PropertySpec, RunState, ViolationLog};
use crate::base::time::{Span, Time};
use crate::checker::{Property, Totals};
use crate::config::scenario::MessageId;
use crate::event::RecordRef;

#[derive(Debug, Default)]
pub struct Check {
    has_checked_message: bool,
}

impl PropertyCheck for Check {
    const SPEC: PropertySpec = PropertySpec {
        get_unchecked_reason: |config| config.rules.max_send_delay.is_none().then_some("this takes --max-send-delay"),
        get_unproven_reason: |_| "no queued message reached the network",
        is_conditional: true,
        ..PropertySpec::DEFAULT
    };

    #[inline(always)]
    fn handle_event(&mut self, record: RecordRef<'_>, effects: EventEffects, run: &RunState, log: &mut ViolationLog) {
        if let Some((id, delay)) = effects.completed
            && let Some(limit) = run.max_send_delay
        {
            self.has_checked_message = true;
            if delay > limit {
                report_late_message(id, record.time, delay, limit, run, log);
            }
        }
    }

    #[inline]
    fn check_scenario(&mut self, state: &FinalState<'_>, _: &mut ViolationLog, totals: &mut Totals) {
        if self.has_checked_message {
            totals.exercised.insert(Property::SendDelay);
        } else if state.run.max_send_delay.is_some() {
            totals.unchecked.insert(Property::SendDelay);
        }
    }
}

#[cold]
fn report_late_message(id: MessageId, now: Time, delay: Span, limit: Span, run: &RunState, log: &mut ViolationLog) {
    log.add_violation(Property::SendDelay, Some(id), || {
        let is_since_queued = now - run.table.records[id.index()].queue_time == delay;
        let start = if is_since_queued { "it was queued" } else { "the last lasting fault or crash ended" };
        let rounded_delay = Span::millis(delay.as_micros().div_ceil(1000));
        format!("reached the network {rounded_delay} after {start}, over the limit of {limit}")
    });
}

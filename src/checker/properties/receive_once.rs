//! `receive-once`: a sender that reports inbound messages reports each of them once, unchanged.

use super::{FinalState, PropertyCheck, PropertySpec, ViolationLog};
use crate::base::text::format_excerpt;
use crate::checker::inbound::InboundTracker;
use crate::checker::{Property, Totals};

#[derive(Debug, Default)]
pub struct Check;

impl PropertyCheck for Check {
    const SPEC: PropertySpec = PropertySpec {
        get_unchecked_reason: |config| {
            config.external_sender.is_none().then_some("the built-in sender reports no inbound messages")
        },
        get_unproven_reason: |_| "no inbound message was due, or the sender is not known to report them",
        is_conditional: true,
        ..PropertySpec::DEFAULT
    };

    #[inline]
    fn check_scenario(&mut self, state: &FinalState<'_>, log: &mut ViolationLog, totals: &mut Totals) {
        if let Some(inbound) = &state.run.inbound {
            check_reports(inbound, state, log, totals);
        }
    }
}

#[cold]
fn check_reports(inbound: &InboundTracker, state: &FinalState<'_>, log: &mut ViolationLog, totals: &mut Totals) {
    for (index, &report_count) in inbound.reports.report_counts.iter().enumerate() {
        let is_due = inbound.is_checked && inbound.reports.is_active && state.has_had_time_for(inbound, index);
        if report_count == 0 && !is_due {
            totals.unchecked.insert(Property::ReceiveOnce);
            continue;
        }
        totals.exercised.insert(Property::ReceiveOnce);
        if report_count != 1 {
            log.add_violation(Property::ReceiveOnce, None, || {
                format!("{} {}", inbound.describe_message(index), describe_reports(inbound, index, report_count))
            });
        }
    }
}

fn describe_reports(inbound: &InboundTracker, index: usize, report_count: u32) -> String {
    match (report_count, inbound.reports.find_corrupted_report(&inbound.messages[index])) {
        (0, None) => format!("was never reported{}", inbound.describe_missing_arrival(index)),
        (0, Some((from, text))) => {
            let originator = if from.is_empty() { String::new() } else { format!(" from {}", format_excerpt(from)) };
            let length = text.chars().count();
            let expected_length = inbound.messages[index].text.chars().count();
            format!(
                "was never reported intact: the closest report is {}{originator}, with {length} of {expected_length} characters",
                format_excerpt(text)
            )
        }
        (count, _) => format!("was reported {count} times"),
    }
}

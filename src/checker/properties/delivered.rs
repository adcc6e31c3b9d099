//! `delivered`: a message that is reported sent arrives, as the loop-back, the receiver or a delivery report shows.

use super::{FinalState, MessageResult, PropertyCheck, PropertySpec, ViolationLog};
use crate::checker::{Property, Totals};
use crate::event::State;

#[derive(Debug, Default)]
pub struct Check;

impl PropertyCheck for Check {
    /// On the simulator the profile injects the losses, so this is enforced by default only on a bench.
    const SPEC: PropertySpec = PropertySpec {
        is_enforced_by_default: |config| config.bench.is_some() && config.tracks_delivery(),
        get_unchecked_reason: |config| {
            (!config.tracks_delivery())
                .then_some("this takes the built-in sender's --loopback or --delivery-reports, or --receiver")
        },
        get_unproven_reason: |_| "some message has no arrival or report, which proves nothing",
        ..PropertySpec::DEFAULT
    };

    #[inline(always)]
    fn check_message(
        &mut self,
        message: &MessageResult<'_>,
        state: &FinalState<'_>,
        log: &mut ViolationLog,
        totals: &mut Totals,
    ) {
        if state.run.watches_delivery {
            check_delivery(message, state, log, totals);
        }
    }
}

#[cold]
fn check_delivery(message: &MessageResult<'_>, state: &FinalState<'_>, log: &mut ViolationLog, totals: &mut Totals) {
    let run = state.run;
    let record = message.record;
    let is_sent = message.state == State::Sent;
    let is_loss_observable = run.is_loss_observable(state.is_complete);
    let deliveries = &mut totals.deliveries;
    let mut evidence = None;
    deliveries.duplicated += u64::from(message.coverage.is_delivered_twice);
    if record.has_corrupted_arrival {
        deliveries.corrupted += 1;
    } else if message.coverage.is_delivered {
        deliveries.delivered += 1;
    } else if record.has_failure_report {
        deliveries.failed += 1;
        evidence = Some("a report says that its delivery failed");
    } else if is_sent && is_loss_observable {
        deliveries.lost += 1;
        evidence = Some(match run.has_disproven_report(record) {
            true => "it did not arrive within --delivery-wait, although a status report claimed delivery",
            false => "it did not arrive within --delivery-wait",
        });
    } else if is_sent {
        deliveries.unconfirmed += 1;
        totals.unchecked.insert(Property::Delivered);
    }
    if let Some(evidence) = evidence.filter(|_| is_sent && (record.is_real || !run.checks_real_delivery_only)) {
        log.add_violation(Property::Delivered, Some(message.id), || format!("was reported sent, but {evidence}"));
    }
}

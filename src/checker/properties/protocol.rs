//! `protocol`: PDUs are well-formed, and nothing is written between Ctrl-Z and the result or the timeout.

use super::{EventEffects, PropertyCheck, PropertySpec, RunState, ViolationLog};
use crate::base::time::{Span, Time};
use crate::checker::Property;
use crate::config::scenario::MessageId;
use crate::event::{Event, GuardDecision, RecordRef, Side, Stage};

#[derive(Debug, Default)]
pub struct Check {
    /// When the real modem got Ctrl-Z, while its result is pending. The simulated modem reports this itself.
    real_submission_time: Option<Time>,
}

impl PropertyCheck for Check {
    const SPEC: PropertySpec = PropertySpec { is_checked_without_queue: true, ..PropertySpec::DEFAULT };

    #[inline(always)]
    fn handle_event(&mut self, record: RecordRef<'_>, _: EventEffects, run: &RunState, log: &mut ViolationLog) {
        match *record.event {
            Event::Interrupted { elapsed } if run.is_within_timeout(elapsed) => report_early_input(elapsed, run, log),
            Event::Malformed { ref reason } => {
                report_violation(run.current_message.filter(|_| run.announces_attempts), reason, log);
            }
            _ if record.side == Side::Real => self.handle_real_event(record, run, log),
            _ => {}
        }
    }
}

impl Check {
    #[inline(always)]
    fn handle_real_event(&mut self, record: RecordRef<'_>, run: &RunState, log: &mut ViolationLog) {
        match *record.event {
            Event::Billed { .. } => self.real_submission_time = Some(record.time),
            // On `Stop` the guard has withheld Ctrl-Z, even if it has already charged for it.
            Event::Result { stage: Stage::Submitted | Stage::Late, .. }
            | Event::GuardHold { decision: GuardDecision::Stop(_) } => {
                self.real_submission_time = None;
            }
            Event::Tx { .. } => {
                let delay = self.real_submission_time.take().map(|time| record.time - time);
                if delay.is_some_and(|delay| delay < run.promises.timeout) {
                    report_violation(run.current_message, "was followed by more input before its result", log);
                }
            }
            _ => {}
        }
    }
}

#[cold]
fn report_early_input(delay: Span, run: &RunState, log: &mut ViolationLog) {
    let timeout = run.result_timeout;
    let limit = if run.promises.timeout.is_zero() {
        format!("{timeout}, the profile's longest latency, which applies when no --timeout is declared")
    } else {
        format!("the timeout of {timeout}")
    };
    let detail = format!("was followed by more input {delay} after Ctrl-Z, before its result and within {limit}");
    report_violation(run.current_message, &detail, log);
}

#[cold]
fn report_violation(message: Option<MessageId>, predicate: &str, log: &mut ViolationLog) {
    let subject = if message.is_none() { "a submission " } else { "" };
    log.add_violation(Property::Protocol, message, || format!("{subject}{predicate}"));
}

//! Collects the outcome of each submission of a run, so that the run can be repeated with explicit faults.

use std::collections::HashMap;

use crate::base::text::format_count;
use crate::base::time::Span;
use crate::checker::LatencyHistogram;
use crate::config::profile::Outcome;
use crate::config::scenario::{IncomingMessage, Message, MessageId};
use crate::event::attempts::{RealResult, Submission, SubmissionTracker};
use crate::event::{Event, EventSink, Record, Side, Stage};
use crate::protocol::at::{Cause, Failure};

const UNPLUG_DURATION: Span = Span::secs(3);
/// A real success that is this much slower than the median keeps its own latency.
const SLOW_RESULT_MARGIN: Span = Span::secs(1);

#[derive(Clone, Copy, Debug)]
struct ObservedOutcome {
    message: Option<MessageId>,
    outcome: Outcome,
    /// Whether the real modem's result does not show if the network has the part, so that `outcome` is a guess.
    is_guess: bool,
    latency: Span,
}

/// The numbers of parts of one message that the real network is known to have had.
#[derive(Clone, Copy, Debug, Default)]
struct DeliveryCounts {
    arrivals: u32,
    reports: u32,
}

#[derive(Debug, Default)]
pub struct OutcomeCollector {
    tracker: SubmissionTracker,
    /// Indexed by submission. It is `None` for a submission that the guard withheld.
    outcomes: Vec<Option<ObservedOutcome>>,
    deliveries: HashMap<MessageId, DeliveryCounts>,
    /// A simulated success with at least this latency becomes `reply-late`.
    late_threshold: Option<Span>,
    /// The latencies of the real results that came within the timeout.
    real_latency: LatencyHistogram,
    /// Whether the last write was a send command that caused neither a submission nor a fault.
    is_send_command_pending: bool,
    /// The attempts that ended in that state, each with the number of submissions before it.
    rejected_attempts: Vec<(usize, MessageId)>,
    /// The inbound message that the next submission replies to.
    pending_reply: Option<MessageId>,
    /// The index of each submission that is a reply, with its inbound message.
    replies: Vec<(usize, MessageId)>,
}

impl Outcome {
    /// The simplest fault, with which shrinking replaces others: cause 42, congestion.
    pub(crate) const TRANSIENT_REFUSAL: Outcome = Outcome::Cms(42);

    /// Returns a simulated outcome that a sender observes as `cause`. A timeout becomes `reply-lost`, where a retry
    /// causes a duplicate.
    pub(crate) fn from_cause(cause: Cause) -> Outcome {
        match cause {
            Cause::Cms(code) => Outcome::Cms(code),
            Cause::Cme(code) => Outcome::Cme(code),
            Cause::Error | Cause::Withheld => Outcome::Error,
            Cause::Timeout => Outcome::ReplyLost,
            Cause::BareOk => Outcome::OkWithoutReference,
            Cause::NoPrompt => Outcome::NoPrompt,
            Cause::Reboot => Outcome::Reboot,
            Cause::PortLost => Outcome::Unplug(UNPLUG_DURATION),
        }
    }
}

impl ObservedOutcome {
    fn new(message: Option<MessageId>, outcome: Outcome) -> ObservedOutcome {
        ObservedOutcome { message, outcome, is_guess: false, latency: Span::ZERO }
    }

    fn from_submission(submission: &Submission, late_threshold: Option<Span>) -> Option<ObservedOutcome> {
        let message = submission.message;
        // An injected fault hides the result of the real modem.
        let mut observed = match (submission.get_injected_outcome(), submission.late_result.or(submission.real_result))
        {
            (Some(outcome), _) => ObservedOutcome::new(message, outcome),
            (None, Some(RealResult { cause: Some(Cause::Withheld), stage: Stage::Unsent, .. }))
                if !submission.is_forwarded =>
            {
                return None;
            }
            (None, Some(result)) => ObservedOutcome::from_real_result(message, result),
            (None, None) if submission.is_billed => {
                ObservedOutcome { is_guess: true, ..ObservedOutcome::new(message, Outcome::ReplyLost) }
            }
            (None, None) => ObservedOutcome::new(message, Outcome::Ok),
        };
        if let Some(answer) = submission.simulated_answer {
            observed.latency = answer.latency;
            let is_late = late_threshold.is_some_and(|threshold| answer.latency >= threshold);
            if answer.is_success && is_late && observed.outcome == Outcome::Ok {
                observed.outcome = Outcome::ReplyLate(answer.latency);
            }
        }
        Some(observed)
    }

    fn from_real_result(message: Option<MessageId>, result: RealResult) -> ObservedOutcome {
        let outcome = match (result.cause, result.stage) {
            (Some(cause), _) => Outcome::from_cause(cause),
            (None, Stage::Late) => make_late_reply(result.latency),
            (None, _) => Outcome::Ok,
        };
        let is_unknown = result.cause.is_some_and(|cause| cause.after_submission() == Failure::Unknown);
        let latency = if is_timely_answer(result.cause, result.stage) { result.latency } else { Span::ZERO };
        ObservedOutcome { message, outcome, is_guess: is_unknown && result.stage != Stage::Unsent, latency }
    }
}

fn is_timely_answer(cause: Option<Cause>, stage: Stage) -> bool {
    stage == Stage::Submitted && cause.is_none_or(Cause::is_final_result)
}

/// Returns `reply-late` with a delay of at least `latency`, rounded if possible.
fn make_late_reply(latency: Span) -> Outcome {
    Outcome::ReplyLate(latency.round_for_display().max(latency))
}

impl OutcomeCollector {
    /// Creates a collector that records a simulated success as `reply-late` if its latency is at least `threshold`.
    /// The latency then no longer depends on the seed.
    pub fn with_late_threshold(threshold: Span) -> OutcomeCollector {
        OutcomeCollector { late_threshold: Some(threshold), ..OutcomeCollector::default() }
    }

    /// Returns the message of the last submission.
    pub fn get_last_message(&self) -> Option<MessageId> {
        self.outcomes.iter().flatten().last()?.message
    }

    /// Returns the outcome of every submission, in the order of the run.
    pub fn get_outcomes(&self) -> Vec<Outcome> {
        self.outcomes.iter().flatten().map(|observed| observed.outcome).collect()
    }

    /// Sets the `faults` of each of `messages` to the outcomes of its submissions.
    pub fn assign_explicit_faults(&self, messages: &mut [Message]) {
        assign_faults(&self.outcomes, messages);
    }

    /// Sets the `faults` of each of `incoming` to the outcomes of the submissions of its reply.
    pub fn assign_reply_faults(&self, incoming: &mut [IncomingMessage]) {
        for message in incoming.iter_mut() {
            message.faults.clear();
        }
        for &(index, id) in &self.replies {
            if let (Some(message), Some(observed)) = (incoming.get_mut(id.index()), self.outcomes[index]) {
                message.faults.push(observed.outcome);
            }
        }
    }

    /// Like `assign_explicit_faults`, but replaces each persistent fault with a transient one, and adds a fault for
    /// each attempt that it caused to fail.
    pub fn assign_transient_faults(&self, messages: &mut [Message]) {
        let mut outcomes = self.outcomes.clone();
        for &(index, message) in self.rejected_attempts.iter().rev() {
            outcomes.insert(index, Some(ObservedOutcome::new(Some(message), Outcome::NoPrompt)));
        }
        for observed in outcomes.iter_mut().flatten() {
            observed.outcome = match observed.outcome {
                Outcome::StuckBusy | Outcome::Mute(_) => Outcome::Silence,
                Outcome::SimGone | Outcome::Outage(_) => Outcome::TRANSIENT_REFUSAL,
                other => other,
            };
        }
        assign_faults(&outcomes, messages);
    }

    /// Returns a note for the user if any outcome is a guess.
    pub fn describe_guesses(&self) -> Option<String> {
        let guesses = self.outcomes.iter().flatten().filter(|observed| observed.is_guess);
        let guess_count = guesses.clone().count();
        let accepted_count = guesses.filter(|observed| observed.outcome.is_accepted()).count();
        (guess_count > 0).then(|| {
            format!(
                "{} may or may not have gone out; here the network gets {accepted_count}, so duplicates are a guess",
                format_count(guess_count, "real submission")
            )
        })
    }

    /// Turns each real `+CMS ERROR` that does not rule out acceptance into `sent-but-cms`. With `is_delivery_observed`,
    /// it does so only as often as there are deliveries that no success accounts for.
    pub(super) fn resolve_unknown_errors(&mut self, is_delivery_observed: bool) {
        let mut unassigned_deliveries: HashMap<_, _> =
            self.deliveries.iter().map(|(&id, counts)| (Some(id), counts.arrivals.max(counts.reports))).collect();
        let mut take_delivery = |message: Option<MessageId>| match unassigned_deliveries.get_mut(&message) {
            Some(count @ 1..) => {
                *count -= 1;
                true
            }
            _ => false,
        };
        for observed in self.outcomes.iter().flatten() {
            if matches!(observed.outcome, Outcome::Ok | Outcome::ReplyLate(_)) {
                take_delivery(observed.message);
            }
        }
        for observed in self.outcomes.iter_mut().flatten().filter(|observed| observed.is_guess) {
            let Outcome::Cms(code) = observed.outcome else { continue };
            if !is_delivery_observed || take_delivery(observed.message) {
                observed.outcome = Outcome::SentButCms(code);
            }
        }
    }

    /// Returns the typical latency of the real modem, or `None` if it gave no result. Results that were much slower,
    /// or too slow for `timeout`, become faults. Each latency is accurate to `time_resolution`.
    pub(super) fn apply_real_latency(&mut self, timeout: Span, time_resolution: Span) -> Option<Span> {
        if self.real_latency.count_samples() == 0 {
            return None;
        }
        let typical_latency = self.real_latency.get_quantile(0.5).min(timeout.with_safety_margin()).round_to_digits(2);
        for observed in self.outcomes.iter_mut().flatten() {
            let is_timed_out = observed.latency >= timeout;
            let is_slow = observed.latency >= typical_latency + SLOW_RESULT_MARGIN + time_resolution.times(2);
            observed.outcome = match observed.outcome {
                Outcome::Ok if is_timed_out || is_slow => make_late_reply(observed.latency),
                Outcome::SentButCms(_) if is_timed_out => Outcome::ReplyLost,
                Outcome::Cms(_) | Outcome::Cme(_) | Outcome::Error if is_timed_out => Outcome::Silence,
                other => other,
            };
        }
        Some(typical_latency)
    }
}

fn assign_faults(outcomes: &[Option<ObservedOutcome>], messages: &mut [Message]) {
    for message in messages.iter_mut() {
        message.faults.clear();
    }
    for observed in outcomes.iter().flatten() {
        if let Some(message) = observed.message.and_then(|id| messages.get_mut(id.index())) {
            message.faults.push(observed.outcome);
        }
    }
}

impl EventSink for OutcomeCollector {
    fn handle_record(&mut self, record: &Record<'_>) {
        if let Some(submission) = self.tracker.handle_record(record) {
            self.outcomes.resize(self.outcomes.len().max(submission.index + 1), None);
            self.outcomes[submission.index] = ObservedOutcome::from_submission(submission, self.late_threshold);
            self.replies.extend(self.pending_reply.take().map(|id| (submission.index, id)));
        }
        let is_real_side = record.side == Side::Real;
        match record.event {
            Event::Tx { ref bytes } => self.is_send_command_pending = bytes.0.starts_with(b"AT+CMGS"),
            Event::Reply { incoming } => self.pending_reply = Some(incoming),
            Event::Fault { .. } => self.is_send_command_pending = false,
            Event::Attempt { message, .. } if self.is_send_command_pending => {
                self.rejected_attempts.push((self.outcomes.len(), message));
            }
            Event::Result { cause, stage, latency, .. } if is_real_side && is_timely_answer(cause, stage) => {
                self.real_latency.record_delay(latency);
            }
            Event::Arrival { message, .. } if is_real_side => self.deliveries.entry(message).or_default().arrivals += 1,
            Event::Report { message, .. } if is_real_side => self.deliveries.entry(message).or_default().reports += 1,
            _ => {}
        }
    }
}

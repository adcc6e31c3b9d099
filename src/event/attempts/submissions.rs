//! Groups the events of a run by submission.

use crate::base::time::Span;
use crate::config::profile::Outcome;
use crate::config::scenario::MessageId;
use crate::event::{Event, Record, Side, Stage};
use crate::protocol::at::Cause;

/// What the events so far show of one submission, or of one send command that failed before Ctrl-Z.
#[derive(Clone, Copy, Debug, Default)]
pub struct Submission {
    /// The position in the run, counted from 0.
    pub index: usize,
    pub message: Option<MessageId>,
    /// The outcome that the simulated modem applied. It is `None` if the sender wrote to the real modem directly.
    pub simulated_outcome: Option<Outcome>,
    pub simulated_answer: Option<SimulatedAnswer>,
    /// Whether the simulated modem passed it to the real modem.
    pub is_forwarded: bool,
    /// Whether the budget was charged for it.
    pub is_billed: bool,
    /// The first result from the real modem.
    pub real_result: Option<RealResult>,
    /// A result from the real modem after the driver had reported `real_result`.
    pub late_result: Option<RealResult>,
}

#[derive(Clone, Copy, Debug)]
pub struct SimulatedAnswer {
    pub is_success: bool,
    pub latency: Span,
}

#[derive(Clone, Copy, Debug)]
pub struct RealResult {
    /// `None` for a success.
    pub cause: Option<Cause>,
    pub stage: Stage,
    pub latency: Span,
}

impl Submission {
    /// Returns the simulated outcome, unless the result was left to the real modem.
    pub fn get_injected_outcome(&self) -> Option<Outcome> {
        self.simulated_outcome.filter(|&outcome| !self.is_forwarded || outcome != Outcome::Ok)
    }

    fn is_awaiting_real_result(&self) -> bool {
        (self.is_forwarded || self.is_billed) && self.real_result.is_none()
    }
}

#[derive(Debug, Default)]
pub struct SubmissionTracker {
    latest: Option<Submission>,
    /// The last billed submission before `latest`, which a late result can still revise.
    previous_billed: Option<Submission>,
}

impl SubmissionTracker {
    /// Returns the submission that `record` started or updated.
    #[inline]
    pub fn handle_record(&mut self, record: &Record<'_>) -> Option<&Submission> {
        let submission = match record.event {
            Event::Fault { message, outcome, .. } => {
                let submission = self.start_submission(message);
                submission.simulated_outcome = Some(outcome);
                submission
            }
            Event::Submission { message, outcome, accepted, .. } => {
                // This outcome is applied at the prompt, so a `fault` event has already started the submission.
                let is_continuation = |latest: &Submission| {
                    outcome == Outcome::EarlyOk && latest.simulated_outcome == Some(Outcome::EarlyOk)
                };
                let submission = self.continue_or_start(message, is_continuation);
                submission.simulated_outcome = Some(outcome);
                submission.is_forwarded = accepted.is_none();
                submission
            }
            Event::Answer { success, latency, .. } => {
                let submission = self.latest.as_mut()?;
                submission.simulated_answer = Some(SimulatedAnswer { is_success: success, latency });
                submission
            }
            Event::Billed { message, .. } => {
                let submission = self.continue_or_start(message, |latest| latest.is_forwarded && !latest.is_billed);
                submission.is_billed = true;
                submission
            }
            Event::Result { message, cause, stage, latency, .. } if record.side == Side::Real => {
                self.handle_real_result(message, RealResult { cause, stage, latency })?
            }
            _ => return None,
        };
        Some(submission)
    }

    fn handle_real_result(&mut self, message: Option<MessageId>, result: RealResult) -> Option<&mut Submission> {
        let submission = match result.stage {
            Stage::Unsent => self.continue_or_start(message, Submission::is_awaiting_real_result),
            Stage::Submitted | Stage::Late => {
                self.latest.as_mut().filter(|latest| latest.is_billed).or(self.previous_billed.as_mut())?
            }
        };
        match result.stage {
            Stage::Late => submission.late_result = Some(result),
            Stage::Unsent | Stage::Submitted => _ = submission.real_result.get_or_insert(result),
        }
        Some(submission)
    }

    /// Returns the latest submission if `is_continuation` accepts it, and otherwise starts one for `message`.
    fn continue_or_start(
        &mut self,
        message: Option<MessageId>,
        is_continuation: impl FnOnce(&Submission) -> bool,
    ) -> &mut Submission {
        match self.latest.filter(is_continuation) {
            Some(latest) => self.latest.insert(latest),
            None => self.start_submission(message),
        }
    }

    fn start_submission(&mut self, message: Option<MessageId>) -> &mut Submission {
        let index = self.latest.map_or(0, |latest| latest.index + 1);
        self.previous_billed = self.latest.filter(|latest| latest.is_billed).or(self.previous_billed);
        self.latest.insert(Submission { index, message, ..Submission::default() })
    }
}

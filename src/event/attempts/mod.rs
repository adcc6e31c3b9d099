//! Infers attempts and submissions from the events of a run.
//!
//! A sender that records `begin` events announces its attempts. For any other sender, each submission is one attempt.

mod submissions;

use std::collections::HashMap;

pub use submissions::{RealResult, Submission, SubmissionTracker};

use crate::base::time::Time;
use crate::config::profile::Outcome;
use crate::config::run_config::RunConfig;
use crate::config::scenario::MessageId;
use crate::event::{AttemptResult, Event, Record, Side, Stage, UnmatchedPart};
use crate::protocol::at::{Cause, Failure};

#[derive(Clone, Debug)]
pub struct Attempt {
    pub message: Option<MessageId>,
    /// The content of the last submission, if it is not part of a queued message.
    pub unmatched_part: Option<Box<UnmatchedPart>>,
    /// The position among the attempts at `message`, counted from 1.
    pub number: u32,
    pub route: Side,
    pub start_time: Time,
    pub end_time: Time,
    /// Whether the events include the end of the attempt.
    pub is_complete: bool,
    /// It is `Unknown`, with no `cause`, until an event gives the result.
    pub result: AttemptResult,
    pub cause: Option<Cause>,
    /// The simulated outcome of the last submission, unless that is `ok`.
    pub injected_fault: Option<Outcome>,
    /// The result of the last part according to a late reply.
    pub late_result: Option<AttemptResult>,
    pub submission_count: u32,
    pub real_submission_count: u32,
}

impl Attempt {
    /// Returns `cause` if the simulator is responsible for it, which an injected fault is on a real route too.
    pub fn get_simulated_cause(&self) -> Option<Cause> {
        self.cause.filter(|_| self.route == Side::Sim || self.injected_fault.is_some())
    }

    /// Applies a `record` that started or updated `submission`, for either kind of sender.
    fn count_submission(&mut self, record: &Record<'_>, submission: &Submission) {
        match record.event {
            Event::Submission { route, outcome, ref unmatched_part, .. } => {
                self.submission_count = self.submission_count.saturating_add(1);
                self.route = route;
                self.injected_fault = Some(outcome).filter(|&outcome| outcome != Outcome::Ok);
                self.unmatched_part.clone_from(unmatched_part);
            }
            Event::Billed { .. } => {
                self.submission_count = self.submission_count.saturating_add(u32::from(!submission.is_forwarded));
                self.real_submission_count = self.real_submission_count.saturating_add(1);
                self.route = Side::Real;
            }
            _ => {}
        }
    }

    /// Applies a `record` of a sender that announces its attempts.
    fn handle_announced_record(&mut self, record: &Record<'_>) {
        if !self.is_complete {
            self.end_time = record.time;
        }
        match record.event {
            Event::Fault { outcome, .. } => self.injected_fault = Some(outcome),
            Event::Attempt { result, cause, .. } => {
                self.result = result;
                self.cause = cause;
                self.is_complete = true;
            }
            Event::Revised { message, cause, .. } if self.message == Some(message) => {
                self.late_result = Some(classify_result(cause, Stage::Late));
            }
            _ => {}
        }
    }

    /// Derives the result from `submission`, the only one of this attempt, which was updated at `now`.
    fn infer_result(&mut self, now: Time, submission: &Submission) {
        let has_result = submission.simulated_answer.is_some() || submission.real_result.is_some();
        if has_result && !self.is_complete {
            self.end_time = now;
        }
        self.is_complete = match submission.simulated_outcome {
            Some(_) => submission.simulated_answer.is_some(),
            None => submission.real_result.is_some(),
        };
        let simulated_cause = submission.simulated_outcome.and_then(Outcome::get_observed_cause);
        let is_simulated = submission.simulated_outcome.is_some() && !submission.is_forwarded;
        if is_simulated || simulated_cause.is_some() {
            self.cause = simulated_cause;
            self.result = classify_result(simulated_cause, Stage::Submitted);
        } else if let Some(RealResult { cause, stage, .. }) = submission.real_result {
            self.cause = cause;
            self.result = classify_result(cause, stage);
        }
        self.late_result = submission.late_result.map(|result| classify_result(result.cause, Stage::Late));
    }
}

/// Returns the result of an attempt that ends at `stage`, with `cause` unless it succeeds.
pub fn classify_result(cause: Option<Cause>, stage: Stage) -> AttemptResult {
    match cause.map(Cause::after_submission) {
        None => AttemptResult::Sent,
        Some(Failure::Unknown) if stage != Stage::Unsent => AttemptResult::Unknown,
        Some(_) => AttemptResult::Refused,
    }
}

pub struct AttemptTracker {
    /// The route of an attempt that has no submission.
    pub default_route: Side,
    submissions: SubmissionTracker,
    /// The latest attempt. It is kept until the next one starts, because a late reply can revise it.
    current: Option<Attempt>,
    is_announced: bool,
    /// Without announcements: the index of the submission of `current`.
    current_submission_index: Option<usize>,
    /// Without announcements: the number of attempts so far at each message.
    attempt_counts: HashMap<MessageId, u32>,
}

impl AttemptTracker {
    pub fn new(config: &RunConfig) -> AttemptTracker {
        let is_all_real = config.bench.is_some() && config.profile.route.mode.is_all_real();
        AttemptTracker {
            default_route: if is_all_real { Side::Real } else { Side::Sim },
            submissions: SubmissionTracker::default(),
            current: None,
            is_announced: false,
            current_submission_index: None,
            attempt_counts: HashMap::new(),
        }
    }

    /// Returns the previous attempt if `record` starts a new one.
    #[inline]
    pub fn handle_record(&mut self, record: &Record<'_>) -> Option<Attempt> {
        let submission = self.submissions.handle_record(record).copied();
        let previous_attempt = match (&record.event, &submission) {
            (&Event::Begin { message, attempt, .. }, _) => {
                self.is_announced = true;
                self.start_attempt(record.time, Some(message), attempt)
            }
            _ if self.is_announced => None,
            (&Event::Submission { message, .. }, Some(submission))
            | (&Event::Billed { message, .. }, Some(submission @ Submission { is_forwarded: false, .. })) => {
                self.current_submission_index = Some(submission.index);
                let number = message.map_or(1, |message| self.count_attempt(message));
                self.start_attempt(record.time, message, number)
            }
            _ => None,
        };
        if let Some(attempt) = &mut self.current {
            if let Some(submission) = &submission {
                attempt.count_submission(record, submission);
            }
            if self.is_announced {
                attempt.handle_announced_record(record);
            } else if let Some(submission) = &submission
                && self.current_submission_index == Some(submission.index)
            {
                attempt.infer_result(record.time, submission);
            }
        }
        previous_attempt
    }

    /// Returns the last attempt of the run.
    pub fn take_last_attempt(self) -> Option<Attempt> {
        self.current
    }

    fn count_attempt(&mut self, message: MessageId) -> u32 {
        let count = self.attempt_counts.entry(message).or_default();
        *count = count.saturating_add(1);
        *count
    }

    fn start_attempt(&mut self, now: Time, message: Option<MessageId>, number: u32) -> Option<Attempt> {
        self.current.replace(Attempt {
            message,
            unmatched_part: None,
            number,
            route: self.default_route,
            start_time: now,
            end_time: now,
            is_complete: false,
            result: AttemptResult::Unknown,
            cause: None,
            injected_fault: None,
            late_result: None,
            submission_count: 0,
            real_submission_count: 0,
        })
    }
}

//! The built-in sender: a FIFO queue with one submission in flight. A failed message moves to the back.

use std::collections::VecDeque;

use super::link::GuardRequest;
use super::wire::Wire;
use super::{Driver, DriverConfig, FailedAttempt, Input, RetryPolicy, Sender, SubmitResult};
use crate::base::time::{Time, min_deadline};
use crate::config::scenario::{MessageId, PartId, Promises, TextRange};
use crate::event::{AttemptResult, Event, GuardDecision, Stage, State};
use crate::protocol::at::{Cause, Failure};
use crate::protocol::pdu::{Concat, Layout, Submit, UserData};

/// A message and its progress.
#[derive(Clone, Copy, Debug)]
struct Job {
    id: MessageId,
    layout: Layout,
    concat_reference: u8,
    attempt_count: u32,
    confirmed_part_count: usize,
    /// The byte offsets of the next part in the text.
    part_start: usize,
    part_end: usize,
    /// The submissions of the next part whose result is unknown.
    unknown_result_count: u32,
    not_before: Time,
}

#[derive(Clone, Copy, Debug)]
enum QueueState {
    Idle,
    BetweenParts(Job),
    Sending(Job),
    /// The job is at `index` in the queue, and its retry is decided once no late result can arrive.
    /// `failure` is `None` if a late result has confirmed the part.
    AwaitFinalResult {
        index: usize,
        failure: Option<FailedAttempt>,
        failed_at: Time,
    },
}

pub struct QueueSender<P> {
    policy: P,
    driver: Driver,
    queue: VecDeque<Job>,
    state: QueueState,
    last_concat_reference: Option<u8>,
    wake_at: Option<Time>,
    is_all_queued: bool,
    is_stopping: bool,
}

impl<P: RetryPolicy> QueueSender<P> {
    pub fn new(config: DriverConfig, policy: P) -> QueueSender<P> {
        QueueSender {
            policy,
            driver: Driver::new(config),
            queue: VecDeque::with_capacity(64),
            state: QueueState::Idle,
            last_concat_reference: None,
            wake_at: None,
            is_all_queued: false,
            is_stopping: false,
        }
    }

    fn enqueue_message(&mut self, wire: &Wire<'_>, id: MessageId) {
        let text = &wire.message(id).text;
        let layout = Layout::of(text);
        if layout.parts > 1 {
            // The first reference depends on the text, so that a handset does not join parts of different runs.
            self.last_concat_reference = Some(match self.last_concat_reference {
                Some(reference) => reference.wrapping_add(1),
                None => xxhash_rust::xxh3::xxh3_64(text.as_bytes()) as u8,
            });
        }
        self.queue.push_back(Job {
            id,
            layout,
            concat_reference: self.last_concat_reference.unwrap_or(0),
            attempt_count: 0,
            confirmed_part_count: 0,
            part_start: 0,
            part_end: 0,
            unknown_result_count: 0,
            not_before: Time::START,
        });
    }

    #[inline]
    fn handle_submit_result(&mut self, wire: &mut Wire<'_>, SubmitResult { result, stage }: SubmitResult) {
        match (&mut self.state, result) {
            (QueueState::Sending(job), Ok(_)) => {
                job.confirm_part();
                if job.is_sent() {
                    wire.end_attempt(job.id, job.attempt_count, AttemptResult::Sent, None);
                    job.report_final_state(wire);
                    self.state = QueueState::Idle;
                } else {
                    self.state = QueueState::BetweenParts(*job);
                }
            }
            (&mut QueueState::Sending(job), Err(cause)) => {
                let failure = if stage == Stage::Unsent { Failure::Temporary } else { cause.after_submission() };
                self.fail_attempt(wire, job, failure, cause);
            }
            (&mut QueueState::AwaitFinalResult { index, failure: Some(original), failed_at }, result) => {
                let job = &mut self.queue[index];
                wire.record_event(Event::Revised { message: job.id, attempt: job.attempt_count, cause: result.err() });
                match result {
                    Ok(_) => job.confirm_part(),
                    Err(cause) if cause.after_submission() == Failure::Unknown => {}
                    Err(_) => job.unknown_result_count = job.unknown_result_count.saturating_sub(1),
                }
                let failure =
                    result.err().map(|cause| FailedAttempt { failure: cause.after_submission(), cause, ..original });
                self.state = QueueState::AwaitFinalResult { index, failure, failed_at };
            }
            _ => {}
        }
    }

    fn fail_attempt(&mut self, wire: &mut Wire<'_>, mut job: Job, failure: Failure, cause: Cause) {
        job.unknown_result_count += u32::from(failure == Failure::Unknown);
        let result = if failure == Failure::Unknown { AttemptResult::Unknown } else { AttemptResult::Refused };
        wire.end_attempt(job.id, job.attempt_count, result, Some(cause));
        let failure =
            Some(FailedAttempt { message: job.id, at: wire.now(), attempt: job.attempt_count, failure, cause });
        self.state = QueueState::AwaitFinalResult { index: self.queue.len(), failure, failed_at: wire.now() };
        self.queue.push_back(job);
    }

    /// Without a `failure`, a late result has confirmed the part, so the remaining parts cannot be duplicates.
    fn decide_retry(&mut self, wire: &mut Wire<'_>, index: usize, failure: Option<FailedAttempt>, failed_at: Time) {
        let job = &mut self.queue[index];
        let retry_at = match failure {
            Some(failure) => self.policy.retry(&failure).map(|backoff| failed_at + backoff),
            None => (!job.is_sent() && job.attempt_count < self.policy.max_attempts()).then_some(failed_at),
        };
        match retry_at {
            Some(time) => job.not_before = time,
            None => {
                job.report_final_state(wire);
                self.queue.remove(index);
            }
        }
        self.state = QueueState::Idle;
    }

    /// Runs state transitions until one needs input or time.
    #[inline]
    fn run_transitions(&mut self, wire: &mut Wire<'_>) {
        self.wake_at = None;
        while self.wake_at.is_none() {
            while let Some(result) = self.driver.poll_result() {
                self.handle_submit_result(wire, result);
            }
            let is_ending = self.is_stopping || self.driver.is_aborted();
            match self.state {
                QueueState::Sending(_) => return,
                QueueState::AwaitFinalResult { index, failure, failed_at }
                    if is_ending || self.driver.is_result_final() =>
                {
                    self.decide_retry(wire, index, failure, failed_at);
                }
                QueueState::BetweenParts(job) if self.driver.is_aborted() => {
                    self.fail_attempt(wire, job, Failure::Temporary, Cause::Withheld);
                }
                QueueState::Idle if is_ending => {
                    for job in self.queue.drain(..) {
                        job.report_final_state(wire);
                    }
                    return self.driver.close(wire);
                }
                QueueState::Idle if self.queue.is_empty() && self.is_all_queued => return self.driver.finish(wire),
                _ if !self.driver.is_idle() => return,
                QueueState::BetweenParts(job) => self.authorize_part(wire, job),
                QueueState::Idle => match self.queue.front() {
                    Some(job) if job.not_before > wire.now() => self.wake_at = Some(job.not_before),
                    Some(&job) => self.authorize_part(wire, job),
                    None => return,
                },
                QueueState::AwaitFinalResult { .. } => return,
            }
        }
    }

    /// Submits the job's next part if the guard allows it.
    #[inline(always)]
    fn authorize_part(&mut self, wire: &mut Wire<'_>, mut job: Job) {
        let starts_attempt = matches!(self.state, QueueState::Idle);
        let parts_left = job.layout.parts - job.confirmed_part_count;
        match wire.authorize_request(GuardRequest::Part { message: job.id, parts_left }) {
            GuardDecision::Allow => {
                if starts_attempt {
                    self.queue.pop_front();
                    job.attempt_count += 1;
                    wire.begin_attempt(job.id, job.attempt_count);
                }
                self.submit_part(wire, job);
            }
            GuardDecision::WaitUntil(time) => self.wake_at = Some(time),
            GuardDecision::Drop if starts_attempt => {
                self.queue.pop_front();
                job.report_final_state(wire);
            }
            GuardDecision::Drop => self.fail_attempt(wire, job, Failure::Temporary, Cause::Withheld),
            GuardDecision::Stop(reason) => self.driver.abort(wire, reason),
        }
    }

    #[inline(always)]
    fn submit_part(&mut self, wire: &mut Wire<'_>, mut job: Job) {
        let message = wire.message(job.id);
        let text = job.layout.next_part(&message.text[job.part_start..]);
        let total = job.layout.parts as u8;
        let sequence = job.confirmed_part_count as u8 + 1;
        let concat =
            (total > 1).then_some(Concat { reference: job.concat_reference.into(), total, sequence, wide: false });
        let data = UserData::text(text, job.layout.alphabet, concat).expect("the layout makes parts that fit");
        job.part_end = job.part_start + text.len();
        let range = TextRange { start: job.part_start as u32, end: job.part_end as u32, concat };
        self.state = QueueState::Sending(job);
        let part = PartId { message: Some(job.id), text_range: Some(range) };
        self.driver.submit_part(wire, &mut Submit::new(message.to, data), part);
    }
}

impl Job {
    fn confirm_part(&mut self) {
        self.confirmed_part_count += 1;
        self.part_start = self.part_end;
        self.unknown_result_count = 0;
    }

    fn is_sent(&self) -> bool {
        self.confirmed_part_count == self.layout.parts
    }

    #[inline]
    fn report_final_state(&self, wire: &mut Wire<'_>) {
        let state = match self.layout.parts - self.confirmed_part_count {
            0 => State::Sent,
            _ if self.attempt_count == 0 => State::Skipped,
            // Parts are submitted in order, so with more than one left, the last was never submitted.
            1 if self.unknown_result_count > 0 => State::Unknown,
            _ => State::Unreachable,
        };
        wire.settle(self.id, state, self.attempt_count);
    }
}

impl<P: RetryPolicy> Sender for QueueSender<P> {
    #[inline]
    fn handle(&mut self, wire: &mut Wire<'_>, input: Input<'_>) {
        match input {
            Input::Message(id) => self.enqueue_message(wire, id),
            Input::AllQueued => self.is_all_queued = true,
            Input::Stop => self.is_stopping = true,
            _ => self.driver.handle_input(wire, input),
        }
        self.run_transitions(wire);
    }

    #[inline]
    fn poll_timeout(&self) -> Option<Time> {
        min_deadline(self.wake_at, self.driver.poll_timeout())
    }

    #[inline]
    fn is_done(&self) -> bool {
        self.driver.is_done()
    }

    fn promises(&self) -> Promises {
        let timeout = self.driver.get_config().result_timeout;
        Promises { max_attempts: Some(self.policy.max_attempts()), timeout, fifo: true }
    }
}

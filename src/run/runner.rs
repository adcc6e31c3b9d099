//! The run loop for in-process senders. The link decides whether time is virtual, real or replayed.

use crate::base::time::{Span, Time, min_deadline};
use crate::checker::INBOUND_FETCH_TIME;
use crate::checker::recorder::Recorder;
use crate::config::profile::CrashPoint;
use crate::config::scenario::{Message, Scenario};
use crate::event::{Event, Side};
use crate::host::cancel::CancelToken;
use crate::sender::link::{GuardedLink, WakeReason};
use crate::sender::wire::Wire;
use crate::sender::{Input, Sender};

/// Far more steps than one attempt at one part needs.
const MAX_STEPS_PER_ATTEMPT: u64 = 400;
const MIN_STEP_LIMIT: u64 = 20_000;
/// For a sender that declares no `max_attempts`.
const ASSUMED_MAX_ATTEMPTS: u32 = 40;
/// How long a sender that is done is still run while the report of an inbound message, or a reply, is missing.
const INBOUND_TIMEOUT: Span = Span::secs(600);

/// Passes a link's input to a sender, and records it.
pub struct Runner<'m> {
    side: Side,
    now: Time,
    messages: &'m [Message],
    /// The bytes of the last `WakeReason::Bytes`.
    pub buffer: Vec<u8>,
    is_stop_delivered: bool,
}

impl<'m> Runner<'m> {
    pub fn new(side: Side, start: Time, messages: &'m [Message]) -> Runner<'m> {
        Runner { side, now: start, messages, buffer: Vec::with_capacity(128), is_stop_delivered: false }
    }

    pub fn get_time(&self) -> Time {
        self.now
    }

    pub fn set_time(&mut self, now: Time) {
        self.now = now;
    }

    pub fn is_stopped(&self) -> bool {
        self.is_stop_delivered
    }

    #[inline(always)]
    pub fn make_wire<'w>(&self, link: &'w mut (impl GuardedLink + ?Sized), recorder: &'w mut Recorder) -> Wire<'w>
    where
        'm: 'w,
    {
        Wire::new(self.now, self.side, self.messages, link, recorder)
    }

    /// Records `input`, and passes it to `sender`.
    #[inline(always)]
    pub fn deliver_input(
        &self,
        sender: &mut impl Sender,
        link: &mut (impl GuardedLink + ?Sized),
        input: Input<'_>,
        recorder: &mut Recorder,
    ) {
        recorder.record_event(self.now, self.side, input.to_event());
        sender.handle(&mut self.make_wire(link, recorder), input);
    }

    /// Waits for the link's next input, the sender's timer or `deadline`, and delivers the resulting input.
    #[inline(always)]
    pub fn poll_once(
        &mut self,
        sender: &mut impl Sender,
        link: &mut (impl GuardedLink + ?Sized),
        deadline: Option<Time>,
        recorder: &mut Recorder,
    ) -> WakeReason {
        let (now, reason) =
            link.wait_for_input(min_deadline(sender.poll_timeout(), deadline), &mut self.buffer, recorder);
        if reason != WakeReason::Stalled {
            self.now = now;
        }
        self.dispatch_input(sender, link, reason, recorder);
        reason
    }

    /// The second half of `poll_once`, for a caller that polls the link itself.
    #[inline(always)]
    pub fn dispatch_input(
        &mut self,
        sender: &mut impl Sender,
        link: &mut (impl GuardedLink + ?Sized),
        reason: WakeReason,
        recorder: &mut Recorder,
    ) {
        match reason.to_input(&self.buffer) {
            None => {}
            Some(Input::Timeout) if sender.poll_timeout().is_none_or(|timer| timer > self.now) => {}
            Some(Input::Stop) if self.is_stop_delivered => {}
            // A separate arm lets the compiler specialise the recorder for the most frequent input.
            Some(Input::Bytes(bytes)) => self.deliver_input(sender, link, Input::Bytes(bytes), recorder),
            Some(input) => {
                self.is_stop_delivered |= matches!(input, Input::Stop);
                self.deliver_input(sender, link, input, recorder);
            }
        }
    }
}

/// Runs `sender` on a link that has no `crash` outcomes.
pub fn run_sender<S: Sender, L: GuardedLink>(
    sender: &mut S,
    link: &mut L,
    side: Side,
    start: Time,
    scenario: &Scenario,
    cancel_token: &CancelToken,
    recorder: &mut Recorder,
) {
    run_restartable_sender((sender, &|_| {}), link, side, start, scenario, cancel_token, recorder);
}

/// Queues each of the scenario's messages at its time, and runs `sender` until it is done. After a crash,
/// `replace_sender` replaces it with a new instance.
pub fn run_restartable_sender<S: Sender, L: GuardedLink>(
    (sender, replace_sender): (&mut S, &dyn Fn(&mut S)),
    link: &mut L,
    side: Side,
    start: Time,
    scenario: &Scenario,
    cancel_token: &CancelToken,
    recorder: &mut Recorder,
) {
    let messages = &scenario.messages[..];
    let mut schedule =
        scenario.get_queue_order().into_iter().map(|id| (id, Time::START + messages[id.index()].at)).peekable();
    let step_limit = if side == Side::Real { u64::MAX } else { get_step_limit(sender, messages) };
    let mut runner = Runner::new(side, start, messages);
    let mut is_all_queued = false;
    runner.deliver_input(sender, link, Input::PortOpened, recorder);
    for _ in 0..step_limit {
        let mut next_queue_time = None;
        if !is_all_queued && !recorder.has_ended_early() {
            while let Some((id, _)) = schedule.next_if(|(_, queue_time)| *queue_time <= runner.now) {
                runner.deliver_input(sender, link, Input::Message(id), recorder);
            }
            next_queue_time = schedule.peek().map(|(_, queue_time)| *queue_time);
            is_all_queued = next_queue_time.is_none();
            if is_all_queued {
                runner.deliver_input(sender, link, Input::AllQueued, recorder);
            }
        }
        if sender.is_done() && (is_all_queued || recorder.has_ended_early()) {
            let observation_end = recorder.get_inbound_deadline(INBOUND_FETCH_TIME, INBOUND_TIMEOUT);
            next_queue_time = observation_end.filter(|&end| end > runner.now && !recorder.has_ended_early());
            if next_queue_time.is_none() {
                return;
            }
        }
        if cancel_token.is_cancelled() && !runner.is_stopped() {
            stop_sender(&mut runner, sender, link, recorder);
            continue;
        }
        match runner.poll_once(sender, link, next_queue_time, recorder) {
            WakeReason::Stalled => return,
            WakeReason::Crash => {
                replace_sender(sender);
                restart_sender(&mut runner, sender, link, scenario, recorder);
                is_all_queued = false;
            }
            _ => {}
        }
    }
    let reason = format!("the sender is in an infinite loop: it has not finished after {step_limit} inputs");
    recorder.record_event(runner.now, side, Event::SenderFailure { reason });
}

/// Discards the link's output while the sender is down. Then starts the new `sender`, and queues the messages again
/// that the crashed one had not acknowledged.
#[cold]
fn restart_sender(
    runner: &mut Runner<'_>,
    sender: &mut impl Sender,
    link: &mut impl GuardedLink,
    scenario: &Scenario,
    recorder: &mut Recorder,
) {
    recorder.record_event(runner.now, runner.side, Event::Killed {});
    let restart_time = runner.now + CrashPoint::RESTART_DELAY;
    while link.wait_for_input(Some(restart_time), &mut runner.buffer, recorder).0 < restart_time {}
    runner.now = restart_time;
    recorder.record_event(runner.now, runner.side, Event::Restarted {});
    runner.deliver_input(sender, link, Input::PortOpened, recorder);
    for id in scenario.get_queue_order() {
        if recorder.is_unacknowledged(id) {
            runner.deliver_input(sender, link, Input::Message(id), recorder);
        }
    }
}

#[cold]
fn stop_sender(
    runner: &mut Runner<'_>,
    sender: &mut impl Sender,
    link: &mut impl GuardedLink,
    recorder: &mut Recorder,
) {
    runner.dispatch_input(sender, link, WakeReason::Stop, recorder);
}

fn get_step_limit(sender: &impl Sender, messages: &[Message]) -> u64 {
    let max_attempts = u64::from(sender.promises().max_attempts.unwrap_or(ASSUMED_MAX_ATTEMPTS));
    // A part holds at least 60 bytes of text.
    let submission_count: u64 = messages.iter().map(|message| max_attempts + message.text.len() as u64 / 60).sum();
    MIN_STEP_LIMIT + submission_count.saturating_mul(MAX_STEPS_PER_ATTEMPT)
}

//! A correct sender on the public API alone, into which one bug at a time can be injected.

use std::collections::VecDeque;

use gsmrig::pdu::{Alphabet, Layout, Submit, UserData, gsm7};
use gsmrig::{
    AttemptResult, Cause, Failure, Input, Message, MessageId, Promises, Reply, ReplyReader, Sender, Span, State, Time,
    Wire,
};

const MAX_ATTEMPTS: u32 = 3;
const TIMEOUT: Span = Span::secs(30);
const DRAIN_DELAY: Span = Span::secs(1);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Bug {
    BareOkIsSuccess,
    LateReplyCreditedToNext,
    SentAfterFirstPart,
    NewReferenceOnRetry,
    TimeoutIsRefusal,
    LastAttemptDecides,
    WholeMessageResent,
    NoCarrierIsFailure,
    ReferenceParsedFromOneRead,
    EscapePairSplit,
    SurrogatePairSplit,
    UnicodeBecomesQuestionMarks,
    OneAttemptTooMany,
    RetryAtFront,
    NoInitializationAfterReboot,
    LengthCountsServiceCentre,
    ProbesWhileWaiting,
    WaitsForPromptForever,
    DroppedWithThePort,
    SentIsRetracted,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Phase {
    #[default]
    Idle,
    /// Discards the remainder of a response.
    Draining,
    LeavingPrompt,
    Initializing,
    AwaitingPrompt,
    AwaitingResult,
}

struct PendingMessage {
    id: MessageId,
    parts: Vec<Submit>,
    confirmed_count: usize,
    attempts: u32,
    /// The last part may be in the network already.
    may_be_accepted: bool,
}

#[derive(Default)]
pub struct MutantSender {
    bug: Option<Bug>,
    /// Does not announce its attempts, like an external sender.
    hides_attempts: bool,
    declared_timeout: Option<Span>,
    queue: VecDeque<PendingMessage>,
    current: Option<PendingMessage>,
    reader: ReplyReader,
    phase: Phase,
    deadline: Option<Time>,
    is_synchronized: bool,
    was_initialized: bool,
    reference: u8,
    body: Vec<u8>,
}

impl MutantSender {
    pub fn new(bug: Option<Bug>) -> MutantSender {
        MutantSender { bug, ..MutantSender::default() }
    }

    pub fn without_announcements(bug: Option<Bug>) -> MutantSender {
        MutantSender { hides_attempts: true, ..MutantSender::new(bug) }
    }

    pub fn with_declared_timeout(timeout: Span) -> MutantSender {
        MutantSender { declared_timeout: Some(timeout), ..MutantSender::default() }
    }

    fn has_bug(&self, bug: Bug) -> bool {
        self.bug == Some(bug)
    }

    fn set_phase(&mut self, wire: &Wire<'_>, phase: Phase, timeout: Span) {
        self.phase = phase;
        self.deadline = Some(wire.now() + timeout);
    }

    fn split_message(&mut self, message: &Message) -> Vec<Submit> {
        self.reference = self.reference.wrapping_add(1);
        let mut text = message.text.clone();
        let layout = Layout::of(&text);
        let mut units = Vec::new();
        let part_capacity = match (self.bug, layout.alphabet) {
            (Some(Bug::EscapePairSplit), Alphabet::Gsm7) if layout.parts > 1 => {
                gsm7::encode(&text, &mut units).unwrap();
                153
            }
            (Some(Bug::SurrogatePairSplit), Alphabet::Ucs2) if layout.parts > 1 => {
                units.extend(text.encode_utf16().flat_map(u16::to_be_bytes));
                134
            }
            _ => {
                if self.has_bug(Bug::UnicodeBecomesQuestionMarks) {
                    text = text.replace(|character| gsm7::width(character).is_none(), "?");
                }
                return Submit::split(message.to, &text, self.reference).unwrap();
            }
        };
        let total = units.len().div_ceil(part_capacity) as u8;
        let build_part = |(units, sequence)| {
            let header = [5, 0, 3, self.reference, total, sequence];
            Submit::new(message.to, UserData::from_units(layout.alphabet.dcs(), &header, units).unwrap())
        };
        units.chunks(part_capacity).zip(1..).map(build_part).collect()
    }

    /// Starts the next action while no command is pending.
    fn start_next_action(&mut self, wire: &mut Wire<'_>) {
        if self.current.is_none() && self.queue.is_empty() {
            self.phase = Phase::Idle;
            self.deadline = None;
            return;
        }
        if !self.is_synchronized {
            wire.write(b"\x1b");
            return self.set_phase(wire, Phase::LeavingPrompt, DRAIN_DELAY);
        }
        let pending = self.current.take().unwrap_or_else(|| self.begin_attempt(wire));
        self.body.clear();
        let length = pending.parts[pending.confirmed_count].write_hex(&mut self.body);
        let length = length + usize::from(self.has_bug(Bug::LengthCountsServiceCentre));
        self.body.push(0x1a);
        self.current = Some(pending);
        wire.write(format!("AT+CMGS={length}\r").as_bytes());
        self.set_phase(wire, Phase::AwaitingPrompt, TIMEOUT);
        if self.has_bug(Bug::WaitsForPromptForever) {
            self.deadline = None;
        }
    }

    fn begin_attempt(&mut self, wire: &mut Wire<'_>) -> PendingMessage {
        let mut pending = self.queue.pop_front().unwrap();
        pending.attempts += 1;
        if !self.hides_attempts {
            wire.begin_attempt(pending.id, pending.attempts);
        }
        if self.has_bug(Bug::WholeMessageResent) {
            pending.confirmed_count = 0;
        }
        if self.has_bug(Bug::NewReferenceOnRetry) {
            pending.parts = self.split_message(wire.message(pending.id));
        }
        pending
    }

    fn handle_success(&mut self, wire: &mut Wire<'_>) {
        let mut pending = self.current.take().unwrap();
        pending.confirmed_count += 1;
        if self.has_bug(Bug::SentIsRetracted) {
            wire.settle(pending.id, State::Sent, pending.attempts);
        }
        if pending.confirmed_count < pending.parts.len() && !self.has_bug(Bug::SentAfterFirstPart) {
            self.current = Some(pending);
        } else {
            if !self.hides_attempts {
                wire.end_attempt(pending.id, pending.attempts, AttemptResult::Sent, None);
            }
            wire.settle(pending.id, State::Sent, pending.attempts);
        }
        self.set_phase(wire, Phase::Draining, DRAIN_DELAY);
    }

    fn handle_failure(&mut self, wire: &mut Wire<'_>, cause: Cause) {
        let mut pending = self.current.take().unwrap();
        let timed_out = cause == Cause::Timeout;
        let may_be_accepted = self.phase == Phase::AwaitingResult
            && cause.after_submission() == Failure::Unknown
            && !(timed_out && self.has_bug(Bug::TimeoutIsRefusal));
        pending.may_be_accepted = may_be_accepted && pending.confirmed_count + 1 == pending.parts.len()
            || pending.may_be_accepted && !self.has_bug(Bug::LastAttemptDecides);
        if !self.hides_attempts {
            let result = if may_be_accepted { AttemptResult::Unknown } else { AttemptResult::Refused };
            wire.end_attempt(pending.id, pending.attempts, result, Some(cause));
        }
        if pending.attempts >= MAX_ATTEMPTS + u32::from(self.has_bug(Bug::OneAttemptTooMany)) {
            wire.settle(
                pending.id,
                if pending.may_be_accepted { State::Unknown } else { State::Unreachable },
                pending.attempts,
            );
        } else if self.has_bug(Bug::RetryAtFront) {
            self.queue.push_front(pending);
        } else if !(cause == Cause::PortLost && self.has_bug(Bug::DroppedWithThePort)) {
            self.queue.push_back(pending);
        }
        self.is_synchronized =
            timed_out && self.phase == Phase::AwaitingResult && self.has_bug(Bug::LateReplyCreditedToNext);
        self.set_phase(wire, Phase::Draining, DRAIN_DELAY);
    }

    fn handle_reply(&mut self, wire: &mut Wire<'_>, reply: Reply) {
        use Phase::{AwaitingPrompt, AwaitingResult};
        match (self.phase, reply) {
            (Phase::Initializing, Reply::Ok) => {
                self.is_synchronized = true;
                self.was_initialized = true;
                self.set_phase(wire, Phase::Draining, DRAIN_DELAY);
            }
            (AwaitingPrompt, Reply::Prompt) => {
                wire.write(&self.body);
                self.set_phase(
                    wire,
                    AwaitingResult,
                    if self.has_bug(Bug::ProbesWhileWaiting) { Span::secs(15) } else { TIMEOUT },
                );
            }
            (AwaitingPrompt, Reply::Reference(_)) if self.has_bug(Bug::LateReplyCreditedToNext) => {
                self.handle_success(wire)
            }
            (AwaitingResult, Reply::Reference(_)) => self.handle_success(wire),
            (AwaitingResult, Reply::Ok) if self.has_bug(Bug::BareOkIsSuccess) => self.handle_success(wire),
            (AwaitingResult, Reply::Ok) => self.handle_failure(wire, Cause::BareOk),
            (AwaitingResult, Reply::Other(line)) if line == "NO CARRIER" && self.has_bug(Bug::NoCarrierIsFailure) => {
                self.handle_failure(wire, Cause::Error)
            }
            (AwaitingPrompt | AwaitingResult, Reply::Error(cause)) => self.handle_failure(wire, cause),
            (AwaitingPrompt | AwaitingResult, Reply::Restarted) => self.handle_failure(wire, Cause::Reboot),
            _ => {}
        }
    }

    fn handle_timeout(&mut self, wire: &mut Wire<'_>) {
        match self.phase {
            Phase::LeavingPrompt => {
                let only_probes = self.was_initialized && self.has_bug(Bug::NoInitializationAfterReboot);
                wire.write(if only_probes { b"AT\r" } else { b"ATE0+CMEE=1;+CMGF=0\r" });
                self.set_phase(wire, Phase::Initializing, Span::secs(5));
            }
            Phase::AwaitingResult if self.has_bug(Bug::ProbesWhileWaiting) => {
                wire.write(b"AT\r");
                self.set_phase(wire, Phase::AwaitingResult, TIMEOUT);
            }
            Phase::AwaitingPrompt | Phase::AwaitingResult => self.handle_failure(wire, Cause::Timeout),
            Phase::Idle | Phase::Draining | Phase::Initializing => self.start_next_action(wire),
        }
    }
}

impl Sender for MutantSender {
    fn handle(&mut self, wire: &mut Wire<'_>, input: Input<'_>) {
        match input {
            Input::Message(id) => {
                let parts = self.split_message(wire.message(id));
                self.queue.push_back(PendingMessage {
                    id,
                    parts,
                    confirmed_count: 0,
                    attempts: 0,
                    may_be_accepted: false,
                });
                if self.phase == Phase::Idle {
                    self.start_next_action(wire);
                }
            }
            Input::Bytes(bytes) => {
                let misses_reference =
                    self.has_bug(Bug::ReferenceParsedFromOneRead) && !bytes.windows(5).any(|window| window == b"+CMGS");
                for reply in self.reader.read(bytes, self.phase == Phase::AwaitingPrompt) {
                    if !(misses_reference && matches!(reply, Reply::Reference(_))) {
                        self.handle_reply(wire, reply);
                    }
                }
            }
            Input::Timeout => self.handle_timeout(wire),
            Input::PortLost if self.phase == Phase::AwaitingResult => self.handle_failure(wire, Cause::PortLost),
            _ => {}
        }
    }

    fn poll_timeout(&self) -> Option<Time> {
        self.deadline
    }

    fn is_done(&self) -> bool {
        self.phase == Phase::Idle
    }

    fn promises(&self) -> Promises {
        Promises {
            max_attempts: Some(MAX_ATTEMPTS),
            timeout: self.declared_timeout.unwrap_or(TIMEOUT),
            fifo: !self.hides_attempts,
        }
    }
}

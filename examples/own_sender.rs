//! A complete sender, as a state machine: `cargo run --example own_sender`.
//!
//! It initializes the modem before every part and never retries, so it is slow but never sends a duplicate.

use std::collections::VecDeque;

use gsmrig::pdu::Submit;
use gsmrig::{
    Failure, Input, InputError, MessageId, Profile, Promises, Property, Reply, ReplyReader, Sender, Span, State, Sweep,
    Time, Wire,
};

const RESULT_TIMEOUT: Span = Span::secs(60);

/// The state of the AT command exchange.
#[derive(Default)]
enum Phase {
    #[default]
    Idle,
    /// Discards stale responses.
    Draining,
    Initializing,
    /// Holds the body to write after the prompt.
    AwaitingPrompt(Vec<u8>),
    AwaitingResult,
}

#[derive(Default)]
struct SingleAttemptSender {
    /// Each message with its remaining parts.
    queue: VecDeque<(MessageId, VecDeque<Submit>)>,
    reader: ReplyReader,
    phase: Phase,
    deadline: Option<Time>,
}

impl SingleAttemptSender {
    fn write_and_wait(&mut self, wire: &mut Wire<'_>, bytes: &[u8], phase: Phase, timeout: Span) {
        wire.write(bytes);
        self.phase = phase;
        self.deadline = Some(wire.now() + timeout);
    }

    fn start_next_part(&mut self, wire: &mut Wire<'_>) {
        self.phase = Phase::Idle;
        self.deadline = None;
        if !self.queue.is_empty() {
            // ESC leaves a prompt without sending.
            self.write_and_wait(wire, b"\x1b", Phase::Draining, Span::secs(1));
        }
    }

    /// Completes the current part. `Sent` continues with the next part, and any other `state` ends the message.
    fn complete_part(&mut self, wire: &mut Wire<'_>, state: State) {
        let (id, parts) = &mut self.queue[0];
        parts.pop_front();
        if state != State::Sent || parts.is_empty() {
            // If some part was never submitted, the message certainly did not arrive.
            wire.settle(*id, if parts.is_empty() { state } else { State::Unreachable }, 1);
            self.queue.pop_front();
        }
        self.start_next_part(wire);
    }

    fn handle_reply(&mut self, wire: &mut Wire<'_>, reply: Reply) {
        match (&self.phase, reply) {
            (Phase::Initializing, Reply::Ok) => {
                let mut body = Vec::new();
                let command = format!("AT+CMGS={}\r", self.queue[0].1[0].write_hex(&mut body));
                body.push(0x1a);
                self.write_and_wait(wire, command.as_bytes(), Phase::AwaitingPrompt(body), Span::secs(5));
            }
            (Phase::AwaitingPrompt(body), Reply::Prompt) => {
                self.write_and_wait(wire, &body.clone(), Phase::AwaitingResult, RESULT_TIMEOUT)
            }
            (Phase::AwaitingResult, Reply::Reference(_)) => self.complete_part(wire, State::Sent),
            (Phase::AwaitingResult, Reply::Error(cause)) if cause.after_submission() != Failure::Unknown => {
                self.complete_part(wire, State::Unreachable)
            }
            (Phase::AwaitingResult, Reply::Error(_) | Reply::Ok | Reply::Restarted) => {
                self.complete_part(wire, State::Unknown)
            }
            _ => {}
        }
    }
}

impl Sender for SingleAttemptSender {
    fn handle(&mut self, wire: &mut Wire<'_>, input: Input<'_>) {
        match (input, &self.phase) {
            (Input::Message(id), _) => {
                let message = wire.message(id);
                let parts =
                    Submit::split(message.to, &message.text, id.index() as u8).expect("a queued text fits 255 parts");
                self.queue.push_back((id, parts.into()));
                if self.queue.len() == 1 {
                    self.start_next_part(wire);
                }
            }
            (Input::Bytes(bytes), phase) => {
                for reply in self.reader.read(bytes, matches!(phase, Phase::AwaitingPrompt(_))) {
                    self.handle_reply(wire, reply);
                }
            }
            (Input::Timeout, Phase::Draining) => {
                self.write_and_wait(wire, b"AT+CMGF=0\r", Phase::Initializing, Span::secs(2))
            }
            (Input::Timeout, Phase::AwaitingPrompt(_)) => self.complete_part(wire, State::Unreachable),
            (Input::Timeout, Phase::AwaitingResult) => self.complete_part(wire, State::Unknown),
            (Input::Timeout, _) => self.start_next_part(wire),
            _ => {}
        }
    }

    fn poll_timeout(&self) -> Option<Time> {
        self.deadline
    }

    fn is_done(&self) -> bool {
        self.queue.is_empty()
    }

    fn promises(&self) -> Promises {
        Promises { max_attempts: Some(1), timeout: RESULT_TIMEOUT, fifo: false }
    }
}

fn main() -> Result<(), InputError> {
    let sweep = Sweep::new(Profile::load("hostile")?).seeds(200).require(Property::AtMostOnce);
    let report = sweep.run_sender(SingleAttemptSender::default);
    report.assert_pass();
    println!("{report}");
    Ok(())
}

#[test]
fn the_sender_passes() -> Result<(), InputError> {
    main()
}

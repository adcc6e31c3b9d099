//! An in-process sender that follows a fixed script and announces no attempts, as an external program does.

use std::collections::VecDeque;

use gsmrig::pdu::{Address, Submit};
use gsmrig::{
    Case, Input, MessageId, Profile, Promises, Property, Reply, ReplyReader, Seed, Sender, Span, State, Sweep, Time,
    Violation, Wire,
};

pub const RECIPIENT: &str = "+447700900123";

#[derive(Clone, Debug)]
pub enum Step {
    /// Submits a PDU, given as hex with its service centre field, and waits for the result.
    Submit(Vec<u8>),
    /// Writes a command line, and waits for the result.
    Command(&'static str),
    Sleep(Span),
    /// Claims the state of a message, counted from 1.
    Claim(usize, State),
    /// Reports that a message, counted from 1, is in non-volatile storage.
    Accept(usize),
    /// Claims whether a message, counted from 1, was delivered.
    ClaimDelivery(usize, bool),
    /// Reports an inbound message, by its originator and text.
    Receive(&'static str, &'static str),
}

pub fn get_recipient() -> Address {
    RECIPIENT.parse().unwrap()
}

pub fn submit_part(part: &Submit) -> Step {
    let mut hex = Vec::new();
    part.write_hex(&mut hex);
    Step::Submit(hex)
}

pub fn split_text(text: &str, reference: u8) -> Vec<Submit> {
    Submit::split(get_recipient(), text, reference).unwrap()
}

pub fn submit_text(text: &str, reference: u8) -> Vec<Step> {
    split_text(text, reference).iter().map(submit_part).collect()
}

/// Returns a text of `length` characters in which no part occurs twice.
pub fn generate_text(tag: &str, length: usize) -> String {
    (0..length).map(|index| format!("{tag}{index} ")).collect::<String>()[..length].to_owned()
}

struct ScriptedSender {
    steps: VecDeque<Step>,
    timeout: Span,
    declares_timeout: bool,
    message_count: usize,
    reader: ReplyReader,
    pending_body: Option<Vec<u8>>,
    deadline: Option<Time>,
    is_sleeping: bool,
}

impl ScriptedSender {
    fn start_next_step(&mut self, wire: &mut Wire<'_>) {
        self.pending_body = None;
        self.is_sleeping = false;
        self.deadline = Some(wire.now() + self.timeout);
        loop {
            match self.steps.pop_front() {
                None => {
                    self.deadline = None;
                    return;
                }
                Some(Step::Submit(hex)) => {
                    wire.write(format!("AT+CMGS={}\r", hex.len() / 2 - 1).as_bytes());
                    self.pending_body = Some(hex);
                    return;
                }
                Some(Step::Command(line)) => return wire.write(format!("{line}\r").as_bytes()),
                Some(Step::Sleep(duration)) => {
                    self.is_sleeping = true;
                    self.deadline = Some(wire.now() + duration);
                    return;
                }
                // Shrinking removes messages.
                Some(Step::Claim(number, _) | Step::Accept(number) | Step::ClaimDelivery(number, _))
                    if number > self.message_count => {}
                Some(Step::Accept(number)) => wire.report_queued(MessageId::from_index(number - 1)),
                Some(Step::ClaimDelivery(number, is_delivered)) => {
                    wire.report_delivery(MessageId::from_index(number - 1), is_delivered)
                }
                Some(Step::Receive(from, text)) => wire.report_received(from, text),
                Some(Step::Claim(number, state)) => wire.settle(MessageId::from_index(number - 1), state, 1),
            }
        }
    }
}

impl Sender for ScriptedSender {
    fn handle(&mut self, wire: &mut Wire<'_>, input: Input<'_>) {
        match input {
            Input::Message(id) => self.message_count = self.message_count.max(id.index() + 1),
            Input::AllQueued | Input::Timeout => self.start_next_step(wire),
            Input::Bytes(bytes) if !self.is_sleeping => {
                for reply in self.reader.read(bytes, self.pending_body.is_some()) {
                    match reply {
                        Reply::Prompt => wire.write(&[self.pending_body.take().unwrap(), vec![0x1a]].concat()),
                        Reply::Ok | Reply::Error(_) => self.start_next_step(wire),
                        _ => {}
                    }
                }
            }
            _ => {}
        }
    }

    fn poll_timeout(&self) -> Option<Time> {
        self.deadline
    }

    fn is_done(&self) -> bool {
        self.deadline.is_none()
    }

    /// The script continues with the step after the interrupted one.
    fn recover_state(&mut self, crashed: ScriptedSender) {
        self.steps = crashed.steps;
        self.message_count = crashed.message_count;
    }

    fn promises(&self) -> Promises {
        let declared = Promises { timeout: self.timeout, ..Promises::default() };
        if self.declares_timeout { declared } else { Promises::default() }
    }
}

/// A scenario under construction, with the sender's script.
#[derive(Clone)]
pub struct ScriptedRun {
    case: String,
    message_count: usize,
    steps: Vec<Step>,
    sweep: Sweep,
    timeout: Span,
    declares_timeout: bool,
}

impl ScriptedRun {
    /// `profile` is the body of a `[profile]` table.
    pub fn new(profile: &str) -> ScriptedRun {
        ScriptedRun {
            case: format!("[profile]\n{profile}\n"),
            message_count: 0,
            steps: Vec::new(),
            sweep: Sweep::new(Profile::load("clean").unwrap()).seed(Seed(1)).seeds(0).jobs(1),
            timeout: Span::secs(60),
            declares_timeout: false,
        }
    }

    pub fn add_message_to(mut self, recipient: &str, text: &str, faults: &[&str]) -> ScriptedRun {
        self.case += &format!("[[message]]\nto = '{recipient}'\ntext = {text:?}\nfaults = {faults:?}\n");
        self.message_count += 1;
        self
    }

    pub fn add_message(self, text: &str, faults: &[&str]) -> ScriptedRun {
        self.add_message_to(RECIPIENT, text, faults)
    }

    /// Adds a message from `RECIPIENT`. `keys` are further lines of its table.
    pub fn add_incoming(mut self, text: &str, keys: &str) -> ScriptedRun {
        self.case += &format!("[[incoming]]\nfrom = '{RECIPIENT}'\ntext = {text:?}\n{keys}\n");
        self
    }

    pub fn add_steps(mut self, steps: impl IntoIterator<Item = Step>) -> ScriptedRun {
        self.steps.extend(steps);
        self
    }

    pub fn submit_parts<'a>(self, parts: impl IntoIterator<Item = &'a Submit>) -> ScriptedRun {
        self.add_steps(parts.into_iter().map(submit_part))
    }

    pub fn claim_state(self, number: usize, state: State) -> ScriptedRun {
        self.add_steps([Step::Claim(number, state)])
    }

    pub fn claim_all_sent(self) -> ScriptedRun {
        let claims = (1..=self.message_count).map(|number| Step::Claim(number, State::Sent));
        self.add_steps(claims)
    }

    pub fn configure_sweep(mut self, configure: impl FnOnce(Sweep) -> Sweep) -> ScriptedRun {
        self.sweep = configure(self.sweep);
        self
    }

    pub fn set_timeout(self, timeout: Span, declares_timeout: bool) -> ScriptedRun {
        ScriptedRun { timeout, declares_timeout, ..self }
    }

    pub fn find_violations(self) -> Vec<Violation> {
        let ScriptedRun { case, steps, sweep, timeout, declares_timeout, .. } = self;
        let report = sweep.case(Case::parse(&case).unwrap()).run_sender(move || ScriptedSender {
            steps: steps.clone().into(),
            timeout,
            declares_timeout,
            message_count: 0,
            reader: ReplyReader::default(),
            pending_body: None,
            deadline: None,
            is_sleeping: false,
        });
        assert_eq!(report.summary().error, None);
        report.summary().violations.clone()
    }

    #[track_caller]
    pub fn assert_pass(self) {
        self.assert_violations(&[]);
    }

    /// Each expected violation is a property, the number of its message, and a substring of its detail.
    #[track_caller]
    pub fn assert_violations(self, expected: &[(Property, usize, &str)]) {
        let actual = self.find_violations();
        let is_match = |(violation, &(property, number, detail)): (&Violation, &(Property, usize, &str))| {
            violation.property == property
                && violation.message.map_or(0, |id| id.index() + 1) == number
                && violation.detail.contains(detail)
        };
        let lines: Vec<_> = actual.iter().map(Violation::to_string).collect();
        assert!(actual.len() == expected.len() && actual.iter().zip(expected).all(is_match), "{}", lines.join("\n"));
    }
}

//! The scripted modem as a link under a virtual clock, behind a real port's privacy filter.

use std::collections::VecDeque;

use rand_chacha::ChaCha8Rng;
use rand_chacha::rand_core::Rng;
use serde_json::Value;

use super::modem::{Action, MockModem, OWN_NUMBER, Script, State};
use crate::base::rng::Seed;
use crate::base::time::{Span, Time};
use crate::checker::recorder::{EventSink, Recorder};
use crate::checker::summary::Summary;
use crate::config::profile::Profile;
use crate::config::run_config::RunConfig;
use crate::config::scenario::PartId;
use crate::config::scenario::{BenchSettings, Message, Scenario};
use crate::event::log::to_json;
use crate::event::{GuardDecision, Record, Side};
use crate::host::cancel::CancelToken;
use crate::host::guard::PrivacyFilter;
use crate::protocol::at::{CTRL_Z, PIN_PLACEHOLDER};
use crate::protocol::pdu::Submit;
use crate::run::runner::run_sender;
use crate::sender::link::{Guard, GuardRequest, Link, PortRequest, WakeReason};
use crate::sender::{DriverConfig, QueueSender};

pub const PIN: &str = "7391";
const FLOOD_INTERVAL: Span = Span::millis(100);

/// The configuration of one run of the built-in sender.
pub struct TestRun {
    pub config: RunConfig,
    pub messages: Vec<Message>,
    pub stop_at: Option<Span>,
}

pub struct RunResult {
    pub summary: Value,
    pub log: Vec<String>,
    /// Its command list includes port requests and PIN authorisations, in angle brackets.
    pub modem: State,
    pub duration: Span,
}

impl TestRun {
    pub fn with_texts(texts: &[&str]) -> TestRun {
        let messages = texts.iter().map(|&text| Message::new(OWN_NUMBER.parse().unwrap(), text.to_owned())).collect();
        TestRun {
            config: RunConfig {
                bench: Some(BenchSettings::default()),
                profile: Profile::load("bench").unwrap(),
                ..RunConfig::default()
            },
            messages,
            stop_at: None,
        }
    }

    pub fn with_message_count(count: usize) -> TestRun {
        let texts: Vec<_> = (1..=count).map(|number| format!("{number} is the number of this text")).collect();
        TestRun::with_texts(&texts.iter().map(String::as_str).collect::<Vec<_>>())
    }

    pub fn configure_run(mut self, change: impl FnOnce(&mut TestRun)) -> TestRun {
        change(&mut self);
        self
    }

    pub fn with_loopback(self) -> TestRun {
        self.configure_run(|run| run.config.sender.loopback = true)
    }

    pub fn with_reports(self) -> TestRun {
        self.configure_run(|run| run.config.sender.delivery_reports = true)
    }

    pub fn execute(&self, script: Script) -> RunResult {
        let config = &self.config;
        let seed = Seed(1);
        let scenario = Scenario { messages: self.messages.clone(), ..Scenario::default() };
        let mut recorder = Recorder::new(config, seed, &scenario);
        let log = recorder.share_sink(LogLines::default());
        let mut fixture = DriverFixture::new(script, self);
        let mut sender = QueueSender::new(DriverConfig::for_sender(config), &config.sender);
        run_sender(&mut sender, &mut fixture, Side::Real, Time::START, &scenario, CancelToken::never(), &mut recorder);
        let result = recorder.finish_scenario(&scenario.messages, false);
        let summary = serde_json::to_value(Summary::from_run(config, seed, &recorder.totals, result)).unwrap();
        RunResult { summary, log: log.take().0, modem: fixture.state, duration: fixture.now - Time::START }
    }
}

impl RunResult {
    /// The modem's settings equal those that `script` starts with, and no prompt is open.
    #[track_caller]
    pub fn assert_restored(&self, script: Script) -> &RunResult {
        self.assert_true(self.modem.settings == script.into_parts().1.settings && self.modem.prompt.is_none())
    }

    /// Three messages were sent with one submission each, and the run passed.
    #[track_caller]
    pub fn assert_all_sent(&self) -> &RunResult {
        self.assert_attempts("sent, sent, sent");
        self.assert_true(self.modem.submissions.len() == 3 && self.summary["real_submissions"] == 3)
            .assert_true(self.summary["verdict"] == "pass")
    }

    #[track_caller]
    pub fn assert_deliveries(&self, expected: &str) -> &RunResult {
        self.assert_true(self.format_deliveries() == expected)
    }

    /// The value of `key` in each event named `event`.
    pub fn get_event_values(&self, event: &str, key: &str) -> Vec<String> {
        let events = self.log.iter().map(|line| serde_json::from_str::<Value>(line).unwrap());
        let format_value = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        events.filter(|line| line["event"] == event).map(|line| format_value(&line[key])).collect()
    }

    /// Each attempt's result, with its cause.
    pub fn format_attempts(&self) -> String {
        let pairs =
            self.get_event_values("attempt", "result").into_iter().zip(self.get_event_values("attempt", "cause"));
        pairs.map(|(result, cause)| format!("{result} {cause}").replace(" null", "")).collect::<Vec<_>>().join(", ")
    }

    /// The counts of deliveries that are not zero.
    pub fn format_deliveries(&self) -> String {
        let counts = self.summary["delivery"].as_object().unwrap().iter();
        let counts = counts.filter(|(_, count)| count.as_u64() > Some(0));
        counts.map(|(name, count)| format!("{count} {name}")).collect::<Vec<_>>().join(", ")
    }

    #[track_caller]
    pub fn assert_true(&self, condition: bool) -> &RunResult {
        let log_tail = &self.log[self.log.len().saturating_sub(150)..];
        assert!(condition, "{}\n{}\nafter {}", log_tail.join("\n"), self.summary, self.duration);
        self
    }

    #[track_caller]
    pub fn assert_attempts(&self, attempts: &str) -> &RunResult {
        self.assert_true(self.format_attempts() == attempts)
    }

    /// `text` is in the summary's error or notes.
    #[track_caller]
    pub fn assert_summary_contains(&self, text: &str) -> &RunResult {
        self.assert_true(self.summary.to_string().contains(text))
    }
}

#[derive(Default)]
struct LogLines(Vec<String>);

impl EventSink for LogLines {
    fn handle_record(&mut self, record: &Record<'_>) {
        self.0.push(to_json(record));
    }
}

struct DriverFixture {
    modem: MockModem,
    state: State,
    split_rng: Option<ChaCha8Rng>,
    filter: PrivacyFilter,
    now: Time,
    busy_until: Time,
    stop_at: Option<Time>,
    is_unplugged: bool,
    part: PartId,
    input: VecDeque<u8>,
    output: VecDeque<u8>,
}

impl DriverFixture {
    fn new(script: Script, run: &TestRun) -> DriverFixture {
        let (modem, state, split_rng) = script.into_parts();
        let recipients: Vec<_> = run.messages.iter().map(|message| message.to).collect();
        DriverFixture {
            modem,
            state,
            split_rng,
            filter: PrivacyFilter::new(&recipients, run.config.sender.loopback),
            now: Time::START,
            busy_until: Time::START,
            stop_at: run.stop_at.map(|after| Time::START + after),
            is_unplugged: false,
            part: PartId::default(),
            input: VecDeque::new(),
            output: VecDeque::new(),
        }
    }

    fn perform_action(&mut self, action: Action) -> Option<WakeReason> {
        let to_span = |length: std::time::Duration| Span::millis(length.as_millis() as u64);
        match action {
            Action::Write(bytes) => self.output.extend(bytes),
            Action::Wait(length) => self.busy_until = self.now + to_span(length),
            Action::DiscardInput => self.input.clear(),
            Action::Flood(bytes, length) => {
                self.output.extend(&bytes);
                self.busy_until = self.now + FLOOD_INTERVAL;
                let remaining = length.checked_sub(std::time::Duration::from_micros(FLOOD_INTERVAL.as_micros()));
                if let Some(remaining) = remaining {
                    self.state.pending.push_front(Action::Flood(bytes.clone(), remaining));
                }
            }
            Action::Unplug(length) => {
                self.is_unplugged = true;
                self.busy_until = self.now + to_span(length);
                return Some(WakeReason::PortLost);
            }
            Action::Accept | Action::Confirm | Action::Restart => self.state.perform_action(&action),
        }
        None
    }

    fn read(&mut self, buffer: &mut Vec<u8>) -> Option<WakeReason> {
        let length = self
            .split_rng
            .as_mut()
            .map_or(usize::MAX, |split_rng| 1 + split_rng.next_u32() as usize % (1 << (split_rng.next_u32() % 6)));
        let chunk: Vec<u8> = self.output.drain(..length.min(self.output.len())).collect();
        self.now = self.now + Span::micros(10);
        buffer.clear();
        self.filter.filter_input(&chunk, buffer);
        (!buffer.is_empty()).then_some(WakeReason::Bytes)
    }
}

impl Guard for DriverFixture {
    fn authorize_request(&mut self, _: Time, request: GuardRequest, _: &mut Recorder) -> GuardDecision {
        if let GuardRequest::Pin { tries } = request {
            self.state.commands.push(format!("<tries {tries:?}>"));
        }
        GuardDecision::Allow
    }
}

impl Link for DriverFixture {
    fn write(&mut self, now: Time, bytes: &[u8], recorder: &mut Recorder) -> bool {
        if let Some(hex) = bytes.strip_suffix(&[CTRL_Z]) {
            self.filter.handle_submission(&Submit::from_hex(hex).unwrap());
            let PartId { message, text_range } = self.part;
            recorder.record_event(now, Side::Real, crate::event::Event::Billed { message, text_range });
        }
        self.filter.handle_write(bytes);
        if !self.is_unplugged {
            self.input.extend(str::from_utf8(bytes).unwrap().replace(PIN_PLACEHOLDER, PIN).bytes());
        }
        true
    }

    fn set_current_part(&mut self, part: PartId) {
        self.part = part;
    }

    fn handle_port_request(&mut self, _: Time, request: PortRequest, _: &mut Recorder) {
        self.state.commands.push(format!("<{request:?}>"));
    }

    fn wait_for_input(&mut self, deadline: Option<Time>, buffer: &mut Vec<u8>, _: &mut Recorder) -> (Time, WakeReason) {
        assert!(self.now < Time::START + Span::secs(100_000), "the run never ends");
        loop {
            self.state.now = (self.now - Time::START).into();
            let reason = if !self.output.is_empty() {
                self.read(buffer)
            } else if self.stop_at.take_if(|at| *at <= self.now).is_some() {
                Some(WakeReason::Stop)
            } else if self.now < self.busy_until
                || self.state.pending.is_empty() && self.input.is_empty() && !self.is_unplugged
            {
                let busy_deadline = Some(self.busy_until).filter(|until| self.now < *until);
                let wake_time = [deadline, busy_deadline, self.stop_at].into_iter().flatten().min();
                self.now = self.now.max(wake_time.expect("the sender waits for ever"));
                (wake_time == deadline).then_some(WakeReason::Deadline)
            } else if std::mem::take(&mut self.is_unplugged) {
                Some(WakeReason::PortOpened)
            } else if let Some(action) = self.state.pop_action() {
                self.perform_action(action)
            } else {
                if let Some(byte) = self.input.pop_front() {
                    self.modem.handle_byte(byte, &mut self.state);
                }
                None
            };
            if let Some(reason) = reason {
                return (self.now, reason);
            }
        }
    }
}

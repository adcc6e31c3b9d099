//! The modem under test. Tests exchange bytes with it directly; the driver sets it up, recovers it and submits messages.

use std::cell::RefCell;
use std::rc::Rc;

use super::TestFailure;
use super::driver_observer::DriverObserver;
use super::response::Response;
use super::session::Session;
use crate::base::time::{Span, Time};
use crate::checker::recorder::Recorder;
use crate::config::run_config::RunConfig;
use crate::config::scenario::{BenchSettings, Message, MessageId, PartId, TextRange};
use crate::event::{AttemptResult, Event, GuardDecision, Health, Side, Stage, State};
use crate::protocol::at::{Cause, Failure, Line};
use crate::protocol::pdu::{Layout, Submit, UserData};
use crate::run::runner::Runner;
use crate::sender::link::{GuardRequest, GuardedLink, WakeReason};
use crate::sender::wire::Wire;
use crate::sender::{Driver, DriverConfig, Input, SubmitResult};

/// The documented maximum response time of the slowest commands of this suite, which read the SIM.
const COMMAND_TIMEOUT: Span = Span::secs(20);
/// For a command that does not access the SIM, and from an information response to its final result.
pub const SHORT_TIMEOUT: Span = Span::secs(2);
/// Output is complete after this long without a byte.
pub const IDLE_TIME: Span = Span::millis(300);
/// How long a recovery continues after Ctrl-C, so that settings can still be restored.
const GRACE_PERIOD: Span = Span::secs(3);

/// The only submission of a test message.
#[derive(Clone, Debug)]
pub(super) struct SendResult {
    pub submit: Submit,
    pub result: Result<u8, Cause>,
    pub response: Response,
}

/// The state of the run after the driver has closed.
pub(super) struct TeardownResult {
    pub side: Side,
    pub results: Vec<Result<u8, Cause>>,
    pub bench_error: Option<String>,
    /// The reason why the guard denied a submission.
    pub guard_denial: Option<String>,
    pub is_stopped: bool,
    pub notes: Vec<String>,
}

pub struct ModemUnderTest<'a> {
    link: &'a mut dyn GuardedLink,
    recorder: &'a mut Recorder,
    runner: Runner<'a>,
    session: Session,
    side: Side,
    pub(super) settings: BenchSettings,
    /// Empty when nothing may be sent.
    messages: &'a [Message],
    observer: Rc<RefCell<DriverObserver>>,
    /// The commands that restore what the current test has changed. The last one runs first.
    restore_commands: Vec<String>,
    /// The modem's state is unknown, so the driver must repeat set-up after the current test.
    pub(super) needs_setup: bool,
    /// The response to `AT+CMGS` in the `prompt` test.
    pub(super) prompt_response: Response,
    guard_denial: Option<String>,
    send_results: Vec<SendResult>,
    notes: Vec<String>,
}

impl<'a> ModemUnderTest<'a> {
    pub fn new(
        link: &'a mut dyn GuardedLink,
        config: &RunConfig,
        messages: &'a [Message],
        recorder: &'a mut Recorder,
    ) -> ModemUnderTest<'a> {
        let side = config.get_sender_side();
        let settings = config.bench.unwrap_or_default();
        // The simulator gets the bench configuration too, so that both receive the same commands.
        let bench_config = DriverConfig::for_bench(&config.sender, settings);
        let driver = Driver::new(DriverConfig { delivery_reports: false, loopback: false, ..bench_config });
        ModemUnderTest {
            observer: recorder.share_sink(DriverObserver::default()),
            link,
            recorder,
            runner: Runner::new(side, Time::START, messages),
            session: Session::new(driver),
            side,
            settings,
            messages,
            restore_commands: Vec::new(),
            needs_setup: false,
            prompt_response: Response::default(),
            guard_denial: None,
            send_results: Vec::new(),
            notes: Vec::new(),
        }
    }

    /// Runs the driver's set-up: echo off, verbose results, numeric errors, radio on, SIM unlocked and PDU mode.
    pub(super) fn set_up(&mut self) -> Health {
        self.record_event(Event::PortOpened {});
        self.with_driver(|driver, wire| driver.handle_input(wire, Input::PortOpened));
        self.wait_for_driver(Span::ZERO);
        self.observer.borrow().health.clone()
    }

    pub(super) fn get_bench_error(&self) -> Option<String> {
        self.observer.borrow().bench_error.clone()
    }

    /// Ends the run with a bench error. The remaining tests are skipped.
    pub(super) fn abort(&mut self, reason: String) {
        self.with_driver(|driver, wire| driver.abort(wire, reason));
    }

    pub(super) fn omits_prompt(&self) -> bool {
        self.session.driver.omits_prompt()
    }

    pub(super) fn check_available(&self) -> Result<(), TestFailure> {
        if self.runner.is_stopped() {
            Err(TestFailure::Skip("the check was interrupted".to_owned()))
        } else if self.session.driver.is_idle() {
            Ok(())
        } else {
            Err(TestFailure::Skip("the modem is not ready".to_owned()))
        }
    }

    /// Writes a command line, and waits for its final result.
    pub(super) fn run_command(&mut self, command: &str) -> Response {
        let name = command.trim_prefix("AT").trim_end_matches(['=', '?']).as_bytes();
        let has_information = |response: &Response| {
            response.get_lines().any(|line| matches!(line, Line::Info { name: actual, .. } if actual == name))
        };
        let mut response = self.exchange_bytes(&format!("{command}\r"), COMMAND_TIMEOUT, |response| {
            response.has_result() || has_information(response)
        });
        self.read_until(&mut response, SHORT_TIMEOUT, Response::has_result);
        self.read_line_end(&mut response);
        response
    }

    /// Writes exactly `text`, and reads until `is_complete` holds or `timeout` expires.
    pub(super) fn exchange_bytes(
        &mut self,
        text: &str,
        timeout: Span,
        is_complete: impl Fn(&Response) -> bool,
    ) -> Response {
        let mut response = Response::new(text);
        self.read_until_time(&mut response, self.runner.get_time() + self.settings.command_gap, |_| false);
        response.bytes.clear();
        if !self.session.is_disconnected {
            self.with_driver(|_, wire| wire.write(text.as_bytes()));
        }
        self.read_until(&mut response, timeout, is_complete);
        self.read_line_end(&mut response);
        response
    }

    /// A line ends at its CR, and the LF may arrive in the next read.
    fn read_line_end(&mut self, response: &mut Response) {
        self.read_until(response, IDLE_TIME, |response| !response.bytes.ends_with(b"\r"));
    }

    /// Appends the modem's output to `response` until `is_complete` holds or the scaled `timeout` expires.
    pub(super) fn read_until(
        &mut self,
        response: &mut Response,
        timeout: Span,
        is_complete: impl Fn(&Response) -> bool,
    ) {
        let deadline = self.runner.get_time() + self.settings.timeout_scale.scale_timeout(timeout);
        self.read_until_time(response, deadline, is_complete);
    }

    fn read_until_time(&mut self, response: &mut Response, deadline: Time, is_complete: impl Fn(&Response) -> bool) {
        self.session.bypasses_driver = true;
        while !self.session.is_disconnected && !is_complete(response) && self.runner.get_time() < deadline {
            match self.step_runner(Some(deadline)) {
                WakeReason::Bytes => response.append_bytes(&self.runner.buffer),
                WakeReason::Stalled => break,
                _ => {}
            }
        }
        self.session.bypasses_driver = false;
        if self.session.is_disconnected {
            response.disruption = Some("the port was lost");
        } else if response.get_lines().any(|line| line == Line::Banner) {
            response.disruption = Some("the modem restarted");
        }
        self.needs_setup |= response.disruption.is_some();
    }

    /// Runs a command that may change a setting. `restore_command` runs when the test ends.
    pub(super) fn change_setting(&mut self, command: &str, restore_command: &str) -> Response {
        self.restore_later(restore_command);
        self.run_command(command)
    }

    pub(super) fn restore_later(&mut self, command: &str) {
        if !self.restore_commands.iter().any(|other| other == command) {
            self.restore_commands.push(command.to_owned());
        }
    }

    /// Returns the modem to the state in which each test starts.
    pub(super) fn clean_up(&mut self) {
        let timed_out_commands = self.restore_settings();
        if self.needs_setup || !timed_out_commands.is_empty() {
            if !self.session.is_disconnected {
                self.with_driver(Driver::repeat_setup);
            }
            self.wait_for_driver(GRACE_PERIOD);
        }
        self.restore_commands = timed_out_commands;
        for command in self.restore_settings() {
            self.notes.push(format!("a setting may not have been restored: {command} returned no result"));
        }
    }

    /// Returns the commands that got no result.
    fn restore_settings(&mut self) -> Vec<String> {
        let mut timed_out_commands = Vec::new();
        while let Some(command) = self.restore_commands.pop() {
            if !self.session.driver.is_idle() || !self.run_command(&command).has_result() {
                timed_out_commands.insert(0, command);
            }
        }
        timed_out_commands
    }

    /// Submits test message `index` on the first call, and returns the same result on each later one.
    pub(super) fn send_message(&mut self, index: usize) -> Result<SendResult, TestFailure> {
        if let Some(send_result) = self.send_results.get(index) {
            return Ok(send_result.clone());
        }
        let message =
            self.messages.get(index).ok_or_else(|| TestFailure::Skip("it sends, so it needs --to".to_owned()))?;
        let id = MessageId::from_index(index);
        self.wait_for_guard(id)?;
        self.observer.borrow_mut().submit_response = Response::new("the attempt");
        let data = UserData::text(&message.text, Layout::of(&message.text).alphabet, None)
            .map_err(|error| TestFailure::Skip(format!("the message cannot be sent: {error}")))?;
        let submit = Submit::new(message.to, data);
        let range = TextRange { start: 0, end: message.text.len() as u32, concat: None };
        self.record_event(Event::Queued { message: id });
        self.with_driver(|driver, wire| {
            wire.begin_attempt(id, 1);
            driver.submit_part(wire, &mut submit.clone(), PartId { message: Some(id), text_range: Some(range) });
        });
        let submit_result = self.wait_for_result();
        self.report_final_state(id, submit_result);
        self.wait_for_driver(GRACE_PERIOD);
        let response = std::mem::take(&mut self.observer.borrow_mut().submit_response);
        let send_result = SendResult { submit, result: submit_result.result, response };
        self.send_results.push(send_result.clone());
        Ok(send_result)
    }

    /// Waits until the guard allows one more submission.
    fn wait_for_guard(&mut self, message: MessageId) -> Result<(), TestFailure> {
        let mut deadline = self.runner.get_time() + self.settings.command_gap;
        loop {
            self.read_until_time(&mut Response::default(), deadline, |_| false);
            self.clean_up();
            self.check_available()?;
            match self.with_driver(|_, wire| wire.authorize_request(GuardRequest::Part { message, parts_left: 1 })) {
                GuardDecision::Allow => return Ok(()),
                // Each iteration checks for Ctrl-C.
                GuardDecision::WaitUntil(time) => deadline = time.min(self.runner.get_time() + Span::secs(1)),
                GuardDecision::Drop => return Err(TestFailure::Skip("the guard withheld the message".to_owned())),
                GuardDecision::Stop(reason) => return Err(TestFailure::Skip(self.guard_denial.insert(reason).clone())),
            }
        }
    }

    /// Ctrl-C does not end this wait, since the log must hold the result of a billed submission.
    fn wait_for_result(&mut self) -> SubmitResult {
        loop {
            if let Some(result) = self.session.driver.poll_result() {
                return result;
            }
            if self.session.driver.is_done() || self.step_driver(None) == WakeReason::Stalled {
                let unsent = SubmitResult { result: Err(Cause::NoPrompt), stage: Stage::Unsent };
                return self.session.driver.poll_result().unwrap_or(unsent);
            }
        }
    }

    fn report_final_state(&mut self, message: MessageId, SubmitResult { result, stage }: SubmitResult) {
        let (attempt_result, state) = match result {
            Ok(_) => (AttemptResult::Sent, State::Sent),
            Err(cause) if stage != Stage::Unsent && cause.after_submission() == Failure::Unknown => {
                (AttemptResult::Unknown, State::Unknown)
            }
            Err(_) => (AttemptResult::Refused, State::Unreachable),
        };
        self.with_driver(|_, wire| {
            wire.end_attempt(message, 1, attempt_result, result.err());
            wire.settle(message, state, 1);
        });
    }

    /// Closes the driver, which restores the settings that it has changed.
    pub(super) fn close(mut self) -> TeardownResult {
        // This event marks the remaining messages as intentionally unsent for the property checker.
        if self.send_results.len() < self.messages.len() {
            self.record_event(Event::GuardHold { decision: GuardDecision::Drop });
        }
        self.with_driver(Driver::close);
        while !self.session.driver.is_done() && self.step_driver(None) != WakeReason::Stalled {}
        TeardownResult {
            side: self.side,
            results: self.send_results.iter().map(|send_result| send_result.result).collect(),
            bench_error: self.get_bench_error(),
            guard_denial: self.guard_denial,
            is_stopped: self.runner.is_stopped(),
            notes: self.notes,
        }
    }

    /// Runs the driver until it is idle or done. After Ctrl-C it runs for at most `grace_period`.
    fn wait_for_driver(&mut self, grace_period: Span) {
        let mut deadline = None;
        while !self.session.driver.is_idle() && !self.session.driver.is_done() {
            let now = self.runner.get_time();
            deadline = deadline.or(self.runner.is_stopped().then_some(now + grace_period));
            if deadline.is_some_and(|deadline| deadline <= now) || self.step_driver(deadline) == WakeReason::Stalled {
                break;
            }
        }
        self.needs_setup = false;
    }

    fn step_driver(&mut self, deadline: Option<Time>) -> WakeReason {
        let reason = self.step_runner(deadline);
        if reason == WakeReason::Stalled {
            self.abort("the modem has stopped answering".to_owned());
        }
        reason
    }

    /// `deadline` is the session's own timer, so that its expiry is logged and a replay reaches it too.
    fn step_runner(&mut self, deadline: Option<Time>) -> WakeReason {
        self.session.deadline = deadline;
        self.runner.poll_once(&mut self.session, self.link, None, self.recorder)
    }

    fn with_driver<T>(&mut self, action: impl FnOnce(&mut Driver, &mut Wire<'_>) -> T) -> T {
        action(&mut self.session.driver, &mut self.runner.make_wire(self.link, self.recorder))
    }

    fn record_event(&mut self, event: Event<'_>) {
        self.with_driver(|_, wire| wire.record_event(event));
    }
}

//! The modem driver: a state machine that has one AT command outstanding at a time.
//!
//! This file schedules commands, `command` defines them, and `response` classifies the modem's output. The other
//! modules handle the results: `setup`, `sim_card`, `storage` and `indications` until the modem is ready, then `submit`
//! and `inbox`, and `recovery` whenever the modem is not synchronised with the driver.

mod circuit_breaker;
mod command;
mod config;
mod inbox;
mod indications;
pub mod parse;
mod prompt;
mod receiving;
mod recovery;
mod response;
mod restore;
mod setup;
mod sim_card;
mod stale_result;
mod storage;
mod submit;
mod timers;

use super::Input;
use super::delivery::DeliveryTracker;
use crate::base::time::{Span, Time};
use crate::event::{Event, Health, Stage};
use crate::protocol::at::{Cause, Framer};
use crate::protocol::pdu::Address;
use crate::sender::wire::Wire;
use command::{AtCommand, DEFAULT_TIMEOUT};
pub use config::DriverConfig;
use inbox::Inbox;
use indications::IndicationNegotiation;
use prompt::PromptSupport;
use recovery::Recovery;
use response::{Exchange, PendingLine};
use restore::SavedSettings;
use setup::Setup;
use storage::Storage;
use submit::Submission;
use timers::{Timer, Timers};

/// The time within which the remainder of a response arrives.
const SETTLE_TIME: Span = Span::millis(300);

/// The result of one submission: the message reference, or the cause of the failure.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct SubmitResult {
    pub result: Result<u8, Cause>,
    pub stage: Stage,
}

/// `Driver::deadline` is the timeout of the current state.
#[derive(Clone, Copy, Debug, PartialEq)]
enum DriverState {
    Disconnected,
    /// No command is outstanding, and the action runs at the deadline.
    Delay(PendingAction),
    /// `Driver::command` is outstanding.
    AwaitResponse,
    Idle,
    AwaitPrompt,
    /// No prompt came. A result to ESC shows that the modem was waiting for the PDU.
    AwaitEscapeResult,
    AwaitResult,
    /// The message reference has arrived, and `OK` should follow.
    AwaitOk,
    Done,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum PendingAction {
    WriteEscape,
    WriteProbe,
    /// Writes `Driver::command`.
    WriteCommand,
    WriteSubmitCommand,
    WriteBody,
    StartNextAction,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum CommandResult {
    Ok,
    Error(Cause),
    Timeout,
}

#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
enum Lifecycle {
    Running,
    /// No further submission follows, and the wait for deliveries started at this time.
    Finishing(Time),
    Closing,
    /// Closing after a bench error.
    Aborted,
}

pub struct Driver {
    config: DriverConfig,
    /// Requests a status report for every submission. `enable_reports` does not change it.
    requests_reports: bool,
    framer: Framer,
    state: DriverState,
    deadline: Option<Time>,
    lifecycle: Lifecycle,
    timers: Timers,
    /// The start of the command gap.
    last_result_at: Time,
    /// The command that is scheduled or outstanding.
    command: AtCommand,
    /// The last command line that was written.
    command_line: Vec<u8>,
    exchange: Exchange,
    pending_line: Option<PendingLine>,
    /// The last `OK` was the numeric result code `0`.
    uses_numeric_results: bool,
    health: Health,
    saved_settings: SavedSettings,
    setup: Setup,
    indications: IndicationNegotiation,
    storage: Storage,
    prompt_support: PromptSupport,
    submission: Submission,
    recovery: Recovery,
    inbox: Inbox,
    tracker: DeliveryTracker,
}

impl Driver {
    pub fn new(config: DriverConfig) -> Driver {
        Driver {
            config,
            requests_reports: config.delivery_reports,
            framer: Framer::default(),
            state: DriverState::Disconnected,
            deadline: None,
            lifecycle: Lifecycle::Running,
            timers: Timers::default(),
            last_result_at: Time::START,
            command: AtCommand::Probe,
            command_line: Vec::with_capacity(32),
            exchange: Exchange::default(),
            pending_line: None,
            uses_numeric_results: false,
            health: Health::default(),
            saved_settings: SavedSettings::default(),
            setup: Setup::default(),
            indications: IndicationNegotiation::default(),
            storage: Storage::default(),
            prompt_support: PromptSupport::Unknown,
            submission: Submission::new(),
            recovery: Recovery::default(),
            inbox: Inbox::default(),
            tracker: DeliveryTracker::new(config.loopback, config.delivery_reports),
        }
    }

    pub fn get_config(&self) -> &DriverConfig {
        &self.config
    }

    #[inline]
    pub fn poll_timeout(&self) -> Option<Time> {
        self.deadline
    }

    /// Whether `submit_part` may be called.
    #[inline]
    pub fn is_idle(&self) -> bool {
        matches!((self.state, self.lifecycle), (DriverState::Idle, Lifecycle::Running))
    }

    /// Whether the last submission can get no further result.
    #[inline]
    pub fn is_result_final(&self) -> bool {
        !self.submission.may_get_late_result()
    }

    #[inline]
    pub fn is_aborted(&self) -> bool {
        self.lifecycle == Lifecycle::Aborted
    }

    #[inline]
    pub fn is_done(&self) -> bool {
        matches!(self.state, DriverState::Done)
    }

    /// The SIM's own number, if `reads_own_number` is set and the SIM stores one.
    pub fn get_own_number(&self) -> Option<Address> {
        self.setup.own_number
    }

    /// Waits for outstanding deliveries, and then closes.
    pub fn finish(&mut self, wire: &mut Wire<'_>) {
        if self.lifecycle == Lifecycle::Running {
            self.lifecycle = Lifecycle::Finishing(wire.now());
            if self.state == DriverState::Idle {
                self.start_next_action(wire);
                self.run_due_actions(wire);
            }
        }
    }

    /// Restores the modem's settings, and ends.
    pub fn close(&mut self, wire: &mut Wire<'_>) {
        if self.lifecycle < Lifecycle::Closing {
            self.lifecycle = Lifecycle::Closing;
            self.shut_down(wire);
        }
    }

    /// Ends the run with a bench error.
    pub fn abort(&mut self, wire: &mut Wire<'_>, reason: String) {
        if self.lifecycle != Lifecycle::Aborted {
            self.lifecycle = Lifecycle::Aborted;
            self.cancel_submission(wire, Cause::NoPrompt);
            wire.record_event(Event::BenchError { reason });
            self.shut_down(wire);
        }
    }

    fn shut_down(&mut self, wire: &mut Wire<'_>) {
        match self.state {
            DriverState::Disconnected => self.set_state(DriverState::Done, None),
            _ if self.timers.is_running(Timer::Silence) => self.resynchronize_modem(wire, Span::ZERO),
            DriverState::Idle | DriverState::Delay(_) => self.start_next_action(wire),
            // The guard needs the result of a PIN. No other command delays the exit for its full timeout.
            DriverState::AwaitResponse if self.command != AtCommand::EnterPin => {
                self.shorten_deadline(wire.now() + self.scale_timeout(DEFAULT_TIMEOUT));
            }
            _ => {}
        }
        self.run_due_actions(wire);
    }

    #[inline]
    pub fn handle_input(&mut self, wire: &mut Wire<'_>, input: Input<'_>) {
        match input {
            _ if self.is_done() => {}
            Input::Bytes(bytes) => self.handle_bytes(wire, bytes),
            Input::Timeout if self.deadline.is_some_and(|deadline| deadline <= wire.now()) => self.handle_timeout(wire),
            Input::PortLost => self.handle_port_lost(wire),
            Input::PortOpened => self.handle_port_opened(wire),
            _ => {}
        }
        self.run_due_actions(wire);
    }

    fn handle_timeout(&mut self, wire: &mut Wire<'_>) {
        match self.state {
            DriverState::AwaitResponse => self.complete_command(wire, CommandResult::Timeout),
            DriverState::AwaitPrompt => self.handle_prompt_timeout(wire),
            DriverState::AwaitEscapeResult => self.fail_and_resynchronize(wire, Cause::NoPrompt, Span::ZERO),
            DriverState::AwaitResult => self.handle_result_timeout(wire),
            DriverState::AwaitOk => self.resynchronize_modem(wire, Span::ZERO),
            DriverState::Disconnected => self.wait_for_port(wire),
            DriverState::Idle => self.start_next_action(wire),
            DriverState::Delay(_) | DriverState::Done => {}
        }
    }

    #[inline]
    fn run_due_actions(&mut self, wire: &mut Wire<'_>) {
        while let DriverState::Delay(action) = self.state
            && self.deadline <= Some(wire.now())
        {
            match action {
                PendingAction::WriteSubmitCommand => self.write_submit_command(wire),
                PendingAction::WriteBody => self.write_body(wire),
                PendingAction::WriteCommand => self.write_command(wire, b"", None),
                PendingAction::WriteProbe => self.write_probe(wire),
                PendingAction::WriteEscape => self.write_escape(wire),
                PendingAction::StartNextAction => self.start_next_action(wire),
            }
        }
    }

    /// Selects the next action. The modem is synchronised, and no command is outstanding.
    #[inline]
    fn start_next_action(&mut self, wire: &mut Wire<'_>) {
        if self.lifecycle >= Lifecycle::Closing {
            return match self.poll_closing_command() {
                Some(command) => self.schedule_command(wire, command),
                None => self.set_state(DriverState::Done, None),
            };
        }
        if self.submission.is_unsent() {
            return self.start_submission(wire);
        }
        let command = self.inbox.poll_command(&self.storage.current).or_else(|| self.poll_signal_command(wire.now()));
        match (command, self.lifecycle) {
            (Some(command), _) => self.schedule_command(wire, command),
            (None, Lifecycle::Finishing(finished_at)) => self.wait_for_deliveries(wire, finished_at),
            (None, _) => self.set_state(DriverState::Idle, None),
        }
    }

    #[inline]
    fn set_state(&mut self, state: DriverState, deadline: Option<Time>) {
        self.state = state;
        self.deadline = deadline;
    }

    fn shorten_deadline(&mut self, latest: Time) {
        self.deadline = self.deadline.min(Some(latest));
    }

    fn scale_timeout(&self, timeout: Span) -> Span {
        self.config.timeout_scale.scale_timeout(timeout)
    }

    #[inline]
    fn schedule_action(&mut self, wire: &Wire<'_>, delay: Span, action: PendingAction) {
        self.set_state(DriverState::Delay(action), Some(wire.now() + delay));
    }

    /// Schedules `action` after `min_delay`, or at the end of the command gap if that is later.
    #[inline]
    fn schedule_after_gap(&mut self, wire: &Wire<'_>, min_delay: Span, action: PendingAction) {
        let remaining_gap = self.last_result_at + self.config.command_gap - wire.now();
        self.schedule_action(wire, min_delay.max(remaining_gap), action);
    }

    fn schedule_command(&mut self, wire: &Wire<'_>, command: AtCommand) {
        self.schedule_delayed_command(wire, Span::ZERO, command);
    }

    fn schedule_delayed_command(&mut self, wire: &Wire<'_>, delay: Span, command: AtCommand) {
        self.command = command;
        self.schedule_after_gap(wire, delay, PendingAction::WriteCommand);
    }

    /// Writes `prefix` and `self.command`. `timeout` overrides the command's own.
    fn write_command(&mut self, wire: &mut Wire<'_>, prefix: &[u8], timeout: Option<Span>) {
        let spec = self.command.get_spec();
        if let AtCommand::Restore(setting) = self.command {
            self.saved_settings.remove_setting(setting);
        }
        self.command_line.clear();
        self.command_line.extend_from_slice(prefix);
        self.command_line.extend_from_slice(spec.line.as_bytes());
        self.command_line.push(b'\r');
        self.exchange = Exchange::new(spec.response);
        let timeout = timeout.unwrap_or_else(|| self.scale_timeout(spec.timeout));
        self.set_state(DriverState::AwaitResponse, Some(wire.now() + timeout));
        wire.write(&self.command_line);
    }

    fn complete_command(&mut self, wire: &mut Wire<'_>, result: CommandResult) {
        use AtCommand::*;
        // From here on no command is outstanding, whichever action the handler schedules.
        self.set_state(DriverState::Idle, None);
        let timed_out = result == CommandResult::Timeout && !self.exchange.had_early_ok;
        let lacks_final_result = timed_out && self.exchange.response.is_some();
        let result = match result {
            CommandResult::Timeout if !timed_out || lacks_final_result => CommandResult::Ok,
            result => result,
        };
        match self.command {
            Probe | BareProbe => self.handle_probe_result(wire, result, lacks_final_result),
            Restore(_) if result == CommandResult::Timeout => self.set_state(DriverState::Done, None),
            Restore(_) => self.start_next_action(wire),
            EnterPin => self.handle_pin_result(wire, result),
            Reset(index) => self.handle_reset_result(wire, index, result),
            VerifyPduMode | ReapplyPduMode => self.handle_mode_check(wire, result),
            _ if result == CommandResult::Timeout => self.handle_command_timeout(wire),
            VerifyRadio => self.handle_radio_check(wire),
            command @ (SelectReadStore(_)
            | ReadMessage { .. }
            | DeleteMessage(_)
            | AcknowledgeMessage
            | RecountStores) => self.handle_inbox_result(wire, command, result),
            command => self.handle_setup_result(wire, command, result),
        }
    }
}

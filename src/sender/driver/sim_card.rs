//! The start-up states that precede SMS service: the radio is off, or the SIM is initialising or locked.

use super::command::{AtCommand, PIN_COUNTERS};
use super::recovery::ResetState;
use super::restore::Setting;
use super::timers::Timer;
use super::{CommandResult, Driver};
use crate::base::time::Span;
use crate::event::{Event, GuardDecision, RecoveryStep};
use crate::protocol::at::Cause;
use crate::sender::link::{GuardRequest, PortRequest};
use crate::sender::wire::Wire;

/// How long the radio, the SIM or the SMS stack may take to initialise.
const STARTUP_TIMEOUT: Span = Span::secs(15);
const MIN_POLL_INTERVAL: Span = Span::millis(250);
const MAX_POLL_INTERVAL: Span = Span::secs(3);

/// Whether a `+CFUN` level disables transmission or reception. 0 to 4 are standard; 7 (offline), 19 (u-blox's minimum)
/// and 44 (Nordic's flight mode) are vendor levels.
pub fn is_radio_off(level: u32) -> bool {
    matches!(level, 0 | 2..=4 | 7 | 19 | 44)
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum RadioState {
    /// `+CFUN?` has not been read in this set-up.
    #[default]
    Unchecked,
    Off,
    /// The level is not one that disables the radio, or is unreadable.
    On,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum PinState {
    #[default]
    Inactive,
    /// The PIN was accepted in this set-up, and the SIM has not yet been seen unlocked.
    Entered,
    /// The same in an earlier set-up. The guard blocks another try until the SIM is seen unlocked.
    Unverified,
}

/// The `+CPIN?` state that an error code stands for.
fn get_sim_state(cause: Cause) -> Option<&'static str> {
    match cause {
        Cause::Cme(10) | Cause::Cms(310) => Some("NOT INSERTED"),
        Cause::Cme(13 | 15) | Cause::Cms(313 | 315) => Some("FAILURE"),
        Cause::Cme(11) | Cause::Cms(311) => Some("SIM PIN"),
        Cause::Cme(12) | Cause::Cms(316) => Some("SIM PUK"),
        _ => cause.is_busy().then_some("NOT READY"),
    }
}

fn is_sim_unavailable(cause: Cause) -> bool {
    matches!(get_sim_state(cause), Some("NOT INSERTED" | "FAILURE" | "NOT READY"))
}

impl Driver {
    pub(super) fn handle_functionality(&mut self, wire: &mut Wire<'_>) {
        let level = self.exchange.get_number();
        self.setup.original_functionality = self.setup.original_functionality.or(level);
        let Some(level) = level.filter(|&level| is_radio_off(level)) else {
            self.setup.radio = RadioState::On;
            return self.run_setup_command(wire, AtCommand::ReadSimState);
        };
        self.setup.radio = RadioState::Off;
        if let Some(original_level) = self.setup.original_functionality.filter(|&original_level| original_level != 1) {
            self.saved_settings.save_setting(Setting::Functionality(original_level));
        }
        let is_first_try = !self.timers.is_running(Timer::RadioWait);
        if let Some(delay) = self.poll_wait(wire, Timer::RadioWait, RecoveryStep::EnableRadio, STARTUP_TIMEOUT) {
            self.schedule_delayed_command(wire, if is_first_try { Span::ZERO } else { delay }, AtCommand::EnableRadio);
        } else if !self.try_reset(wire) {
            let reason = format!(
                "the radio is off (+CFUN: {level}) and AT+CFUN=1 does not enable it, {}; check for a hardware \
                 flight-mode switch or W_DISABLE pin",
                self.describe_reset()
            );
            self.abort(wire, reason);
        }
    }

    /// Some modems enable the radio only after the PIN, so the SIM is read before the level is read back.
    pub(super) fn handle_radio_enabled(&mut self, wire: &mut Wire<'_>) {
        self.timers.restart(Timer::Startup, wire.now());
        self.timers.stop(Timer::SimWait);
        self.timers.stop(Timer::NetworkWait);
        self.setup.has_network_wait_expired = false;
        self.run_setup_command(wire, AtCommand::ReadSimState);
    }

    pub(super) fn handle_sim_state(&mut self, wire: &mut Wire<'_>, result: CommandResult) {
        let state = self.exchange.take_text().or_else(|| {
            let CommandResult::Error(cause) = result else { return None };
            get_sim_state(cause).or(self.is_startup_error(wire, cause).then_some("NOT READY")).map(str::to_owned)
        });
        self.health.sim.clone_from(&state);
        let state = state.as_deref().unwrap_or_default();
        let is_unavailable = matches!(state, "NOT READY" | "BUSY" | "NOT INSERTED" | "SIM REMOVED" | "FAILURE");
        match state {
            // A SIM that has just accepted its PIN may still request it briefly.
            "SIM PIN" if self.setup.pin == PinState::Entered => {
                if !self.wait_for_sim(wire, AtCommand::ReadSimState) {
                    self.abort_for_pin(wire, "stays locked after");
                }
            }
            "SIM PIN" => self.run_setup_command(wire, AtCommand::ReadPinCounter(0)),
            "SIM PUK" | "PH-SIM PIN" | "PH-NET PIN" => {
                let reason = format!(
                    "the SIM is locked and requires its {state}, which gsmrig never enters; unlock it in a phone"
                );
                self.abort(wire, reason);
            }
            // At minimum functionality the SIM has no power.
            _ if self.setup.radio == RadioState::Off || is_unavailable && self.setup.radio == RadioState::Unchecked => {
                self.run_setup_command(wire, AtCommand::ReadFunctionality);
            }
            _ if is_unavailable => self.handle_unavailable_sim(wire, state),
            _ => self.handle_unlocked_sim(wire),
        }
    }

    /// A modem also reports an absent or failed SIM during start-up, so the state is polled for `STARTUP_TIMEOUT`.
    fn handle_unavailable_sim(&mut self, wire: &mut Wire<'_>, state: &str) {
        if self.wait_for_sim(wire, AtCommand::ReadSimState) {
            return;
        }
        let (symptom, hint) = match state {
            "NOT READY" | "BUSY" => return self.handle_unlocked_sim(wire),
            "FAILURE" => ("reports a SIM failure", "try the card in a phone"),
            _ => ("finds no SIM", "check that the card is seated"),
        };
        if !self.try_reset(wire) {
            self.abort(wire, format!("the modem {symptom}, {}; {hint}", self.describe_reset()));
        }
    }

    fn handle_unlocked_sim(&mut self, wire: &mut Wire<'_>) {
        if self.setup.pin != PinState::Inactive {
            self.setup.pin = PinState::Inactive;
            wire.send_port_request(PortRequest::PinWorked);
        }
        let command = if self.setup.is_nrf91 { AtCommand::RegisterSmsClient } else { AtCommand::SetPduMode };
        self.run_setup_command(wire, command);
    }

    fn describe_reset(&self) -> &'static str {
        match self.recovery.reset {
            ResetState::Rejected => "and it rejects every reset command",
            _ => "even after a reset",
        }
    }

    pub(super) fn handle_pin_counter(&mut self, wire: &mut Wire<'_>, index: u8, result: CommandResult) {
        let tries = self.exchange.get_number();
        if tries.is_none() {
            if self.retry_while_sim_is_unavailable(wire, AtCommand::ReadPinCounter(index), result) {
                return;
            }
            if usize::from(index) + 1 < PIN_COUNTERS.len() {
                return self.run_setup_command(wire, AtCommand::ReadPinCounter(index + 1));
            }
        }
        match wire.authorize_request(GuardRequest::Pin { tries }) {
            GuardDecision::Stop(reason) => self.abort(wire, reason),
            _ => self.schedule_command(wire, AtCommand::EnterPin),
        }
    }

    pub(super) fn handle_pin_result(&mut self, wire: &mut Wire<'_>, result: CommandResult) {
        match result {
            CommandResult::Timeout => self.abort_for_pin(wire, "did not answer"),
            CommandResult::Error(_) => self.abort_for_pin(wire, "rejected"),
            CommandResult::Ok => {
                self.setup.pin = PinState::Entered;
                self.setup.is_pdu_mode_confirmed = false;
                self.timers.stop_waits();
                self.timers.restart(Timer::Startup, wire.now());
                // `OK` may only mean that the modem has forwarded the PIN to the SIM.
                self.schedule_command(wire, AtCommand::ReadSimState);
            }
        }
    }

    fn abort_for_pin(&mut self, wire: &mut Wire<'_>, symptom: &str) {
        self.abort(wire, format!("the SIM {symptom} the PIN; it is not tried again until `gsmrig guard --reset-pin`"));
    }

    fn is_within_startup_timeout(&self, wire: &Wire<'_>, timer: Timer) -> bool {
        self.timers.get_elapsed(timer, wire.now()).is_some_and(|elapsed| elapsed < self.scale_timeout(STARTUP_TIMEOUT))
    }

    /// Whether the modem may still be initialising. At first contact its uptime is unknown.
    fn is_starting_up(&self, wire: &Wire<'_>) -> bool {
        self.is_within_startup_timeout(wire, Timer::Startup)
            || self.is_within_startup_timeout(wire, Timer::FirstResponse)
    }

    /// Whether a set-up command may have failed only because the modem is initialising.
    pub(super) fn is_startup_error(&self, wire: &Wire<'_>, cause: Cause) -> bool {
        let is_unspecific = matches!(cause, Cause::Error | Cause::Cms(300 | 302 | 500) | Cause::Cme(0 | 3 | 100));
        cause.is_busy() || (is_unspecific || is_sim_unavailable(cause)) && self.is_starting_up(wire)
    }

    /// The same for `AT+CMGS`, where an unspecific error is transient only after a known start.
    pub(super) fn is_sms_starting(&self, wire: &Wire<'_>, cause: Cause) -> bool {
        cause.is_busy()
            || is_sim_unavailable(cause) && self.is_starting_up(wire)
            || cause == Cause::Error && self.is_within_startup_timeout(wire, Timer::Startup)
    }

    /// Schedules `command` again if `result` names an unavailable SIM, and returns whether it did.
    pub(super) fn retry_while_sim_is_unavailable(
        &mut self,
        wire: &mut Wire<'_>,
        command: AtCommand,
        result: CommandResult,
    ) -> bool {
        matches!(result, CommandResult::Error(cause) if is_sim_unavailable(cause)) && self.wait_for_sim(wire, command)
    }

    /// Schedules `command` after a delay. Returns false if the wait for the SIM has timed out.
    pub(super) fn wait_for_sim(&mut self, wire: &mut Wire<'_>, command: AtCommand) -> bool {
        let Some(delay) = self.poll_sim_wait(wire) else { return false };
        self.schedule_delayed_command(wire, delay, command);
        true
    }

    pub(super) fn poll_sim_wait(&mut self, wire: &mut Wire<'_>) -> Option<Span> {
        self.poll_wait(wire, Timer::SimWait, RecoveryStep::AwaitSim, STARTUP_TIMEOUT)
    }

    /// Starts or continues the wait that `timer` measures. Returns the delay before the next poll, until `timeout`.
    pub(super) fn poll_wait(
        &mut self,
        wire: &mut Wire<'_>,
        timer: Timer,
        step: RecoveryStep,
        timeout: Span,
    ) -> Option<Span> {
        if !self.timers.is_running(timer) {
            wire.record_event(Event::Recovery { step });
        }
        let elapsed = self.timers.ensure_started(timer, wire.now());
        (elapsed < self.scale_timeout(timeout))
            .then(|| Span::micros(elapsed.as_micros() / 3).clamp(MIN_POLL_INTERVAL, MAX_POLL_INTERVAL))
    }
}

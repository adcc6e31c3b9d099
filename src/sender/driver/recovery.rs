//! Resynchronisation with the modem: ESC, probes, then reopening the port, a reset and a power cycle.

use super::command::{AtCommand, DEFAULT_TIMEOUT, RESET_COMMANDS};
use super::restore::Setting;
use super::timers::Timer;
use super::{CommandResult, Driver, DriverState, Lifecycle, PendingAction, SETTLE_TIME};
use crate::base::time::Span;
use crate::event::{Event, RecoveryStep};
use crate::protocol::at::{Cause, ESC};
use crate::sender::link::PortRequest;
use crate::sender::wire::Wire;

const DELAY_AFTER_ESCAPE: Span = Span::millis(50);
const DELAY_AFTER_RESET: Span = Span::secs(3);
const MIN_PROBE_TIMEOUT: Span = Span::secs(1);
const MIN_PORT_CHECK_INTERVAL: Span = Span::secs(5);
/// From this duration of silence, a port that has never responded gets a bare `AT` as every other probe.
const BARE_PROBE_THRESHOLD: Span = Span::secs(8);
/// The number of consecutive submissions without a prompt or a result that causes a reset.
const MAX_STALL_COUNT: u32 = 2;
/// The number of consecutive incomplete set-ups that ends the run.
const MAX_RESYNC_COUNT: u32 = 40;

/// Each step, and the duration of silence at which it is taken.
const ESCALATION_STEPS: [(Span, RecoveryStep); 3] = [
    (Span::secs(10), RecoveryStep::Reopen),
    (Span::secs(20), RecoveryStep::ResetRadio),
    (Span::secs(30), RecoveryStep::PowerCycle),
];
/// A port that has never responded may not be a modem, so it gets no reset command.
const FIRST_CONTACT_STEPS: [(Span, RecoveryStep); 1] = [(Span::secs(25), RecoveryStep::PowerCycle)];

/// The furthest stage that the modem has reached in this run.
#[derive(Clone, Copy, Debug, Default, PartialEq, PartialOrd)]
enum Contact {
    #[default]
    NeverResponded,
    /// A probe got its response, but no final result. The result was lost, or the modem is in quiet mode.
    RespondedWithoutResult,
    Responded,
    Ready,
}

/// The reset that is allowed between two submissions.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum ResetState {
    #[default]
    Available,
    Used,
    /// Every reset command returned an error.
    Rejected,
}

#[derive(Debug, Default)]
struct Probes {
    /// Since the resynchronisation started.
    count: u32,
    /// Consecutive final results without a response line.
    bare_result_count: u32,
    /// Probes that timed out, and may still get a response.
    outstanding_count: u32,
    /// A probe's response has arrived during a later command, so probes get the full command timeout.
    is_modem_slow: bool,
    /// The modem responded only to a bare `AT`.
    uses_bare_probe: bool,
}

#[derive(Debug, Default)]
pub struct Recovery {
    contact: Contact,
    probes: Probes,
    /// The index of the next escalation step.
    escalation_level: usize,
    pub reset: ResetState,
    resync_count: u32,
    stall_count: u32,
    disconnection_count: u32,
    has_resynchronized_for_exit: bool,
}

impl Recovery {
    pub fn record_setup_complete(&mut self) {
        self.contact = Contact::Ready;
        self.resync_count = 0;
        self.probes.outstanding_count = 0;
    }

    /// The modem accepts a PDU, so any fault that caused a reset is cleared.
    #[inline]
    pub fn record_progress(&mut self) {
        self.reset = ResetState::Available;
        self.stall_count = 0;
    }

    /// Whether submissions keep failing although the modem responds to commands.
    pub fn is_stalled(&self) -> bool {
        self.stall_count >= MAX_STALL_COUNT
    }

    fn has_responded(&self) -> bool {
        self.contact >= Contact::Responded
    }
}

impl Driver {
    /// For an idle driver whose modem has been used by other code.
    pub fn repeat_setup(&mut self, wire: &mut Wire<'_>) {
        if self.is_idle() {
            self.resynchronize_modem(wire, Span::ZERO);
            self.run_due_actions(wire);
        }
    }

    pub(super) fn record_failure(&mut self, cause: Cause, is_before_body: bool) {
        match cause {
            Cause::Withheld | Cause::Reboot => {}
            // The SIM needs its PIN, so its state must be read even if that query has timed out before.
            Cause::Cms(311) | Cause::Cme(11) => self.setup.clear_timeout(AtCommand::ReadSimState),
            _ => self.recovery.stall_count += u32::from(is_before_body || cause == Cause::Timeout),
        }
    }

    /// Writes ESC after `delay`, probes until the modem responds, and repeats set-up.
    pub(super) fn resynchronize_modem(&mut self, wire: &mut Wire<'_>, delay: Span) {
        // One period of silence counts once, however often the port disconnects. `SilenceLimits` bounds it.
        self.recovery.resync_count += u32::from(!self.timers.is_running(Timer::Silence));
        self.timers.ensure_started(Timer::Silence, wire.now());
        self.setup.is_echo_disabled = false;
        self.submission.has_succeeded_since_setup = false;
        self.recovery.probes.count = 0;
        self.recovery.probes.bare_result_count = 0;
        if self.lifecycle >= Lifecycle::Closing {
            self.close_unsynchronized(wire);
        } else if self.recovery.resync_count >= MAX_RESYNC_COUNT {
            let reason = "the modem keeps restarting or stops answering during set-up; check its power supply";
            self.abort(wire, reason.to_owned());
        } else {
            self.schedule_action(wire, delay, PendingAction::WriteEscape);
        }
    }

    /// Makes one attempt to cancel a prompt and restore the settings.
    fn close_unsynchronized(&mut self, wire: &mut Wire<'_>) {
        let recovery = &mut self.recovery;
        if !self.config.restores_line_settings || !recovery.has_responded() || recovery.has_resynchronized_for_exit {
            return self.set_state(DriverState::Done, None);
        }
        recovery.has_resynchronized_for_exit = true;
        self.timers.stop(Timer::Silence);
        self.schedule_action(wire, DELAY_AFTER_ESCAPE, PendingAction::StartNextAction);
        wire.write(&[ESC]);
    }

    /// Cancels a prompt. Ctrl-Z would also end it, but would send.
    pub(super) fn write_escape(&mut self, wire: &mut Wire<'_>) {
        self.record_recovery_step(wire, RecoveryStep::LeavePrompt);
        self.schedule_action(wire, DELAY_AFTER_ESCAPE, PendingAction::WriteProbe);
        wire.write(&[ESC]);
    }

    /// The first set-up is not recorded as a recovery.
    fn record_recovery_step(&self, wire: &mut Wire<'_>, step: RecoveryStep) {
        if self.recovery.contact == Contact::Ready || self.recovery.resync_count > 1 {
            wire.record_event(Event::Recovery { step });
        }
    }

    pub(super) fn write_probe(&mut self, wire: &mut Wire<'_>) {
        let Some(silence) = self.escalate_recovery(wire) else { return };
        if self.recovery.probes.count == 0 {
            self.record_recovery_step(wire, RecoveryStep::Probe);
        }
        let timeout = if self.recovery.probes.is_modem_slow {
            self.scale_timeout(DEFAULT_TIMEOUT)
        } else {
            let backoff = Span::micros(silence.as_micros() / 3).min(self.config.silence_limits.max_poll_interval);
            backoff.max(self.scale_timeout(MIN_PROBE_TIMEOUT))
        };
        let may_try_bare_probe = self.config.detects_capabilities
            && !self.recovery.has_responded()
            && silence >= self.scale_timeout(BARE_PROBE_THRESHOLD);
        let probes = &mut self.recovery.probes;
        // A probe that got a bare result is repeated.
        let is_bare = match probes.bare_result_count {
            0 => may_try_bare_probe && probes.count % 2 == 1,
            _ => self.command == AtCommand::BareProbe,
        };
        self.command = if is_bare || probes.uses_bare_probe { AtCommand::BareProbe } else { AtCommand::Probe };
        // Automatic baud rate detection needs some probes to start with `AT`.
        let prefix: &[u8] = if probes.count % 3 == 2 { &[ESC] } else { &[] };
        probes.count += 1;
        self.write_command(wire, prefix, Some(timeout));
    }

    /// Takes the escalation step that is due. Returns the duration of the silence, unless the state has changed.
    fn escalate_recovery(&mut self, wire: &mut Wire<'_>) -> Option<Span> {
        let silence = self.timers.ensure_started(Timer::Silence, wire.now());
        let limits = self.config.silence_limits;
        let (limit, steps) = match self.recovery.has_responded() {
            true => (limits.after_first_response, &ESCALATION_STEPS[..]),
            false => (limits.before_first_response, &FIRST_CONTACT_STEPS[..]),
        };
        let is_disconnected = self.state == DriverState::Disconnected;
        let is_probe_half_done = self.recovery.probes.bare_result_count == 1 && silence < limit + DEFAULT_TIMEOUT;
        if silence >= limit && (is_disconnected || !is_probe_half_done) {
            self.abort(wire, self.describe_silence(limit));
            return None;
        }
        let next_step = steps.get(self.recovery.escalation_level);
        let Some(&(_, step)) = next_step.filter(|(threshold, _)| silence >= self.scale_timeout(*threshold)) else {
            return Some(silence);
        };
        self.recovery.escalation_level += 1;
        let request = match step {
            RecoveryStep::PowerCycle if self.config.can_power_cycle => PortRequest::PowerCycle,
            RecoveryStep::Reopen if !is_disconnected => PortRequest::Reopen,
            RecoveryStep::ResetRadio if !is_disconnected => {
                self.start_reset(wire);
                return None;
            }
            _ => return Some(silence),
        };
        wire.record_event(Event::Recovery { step });
        wire.send_port_request(request);
        Some(silence)
    }

    fn describe_silence(&self, limit: Span) -> String {
        let has_responded = self.recovery.has_responded();
        if self.recovery.disconnection_count > 1 && !has_responded {
            "the port closes as soon as it is opened; a serial server does that when it is busy or has no device"
                .to_owned()
        } else if self.state == DriverState::Disconnected {
            format!("the port was lost and did not return within {limit}; check the cable and the power supply")
        } else if has_responded {
            format!("the modem stopped answering and did not recover within {limit}; check its power supply")
        } else {
            format!(
                "the port is open, but no modem answered within {limit}; check the power, the baud rate, and that \
                 this is the modem's AT port"
            )
        }
    }

    pub(super) fn handle_probe_result(&mut self, wire: &mut Wire<'_>, result: CommandResult, lacks_final_result: bool) {
        let probes = &mut self.recovery.probes;
        if result == CommandResult::Timeout {
            probes.outstanding_count += 1;
            probes.bare_result_count = 0;
            return self.schedule_action(wire, Span::ZERO, PendingAction::WriteProbe);
        }
        probes.bare_result_count += 1;
        // One bare result may be the late end of another command. Two consecutive ones are responses.
        if self.exchange.response.is_none() && probes.bare_result_count < 2 {
            return self.schedule_action(wire, SETTLE_TIME, PendingAction::WriteProbe);
        }
        if self.config.restores_line_settings {
            if lacks_final_result && self.recovery.contact == Contact::NeverResponded {
                self.recovery.contact = Contact::RespondedWithoutResult;
                return self.schedule_action(wire, Span::ZERO, PendingAction::WriteProbe);
            }
            self.save_line_settings(lacks_final_result);
        }
        if !self.recovery.has_responded() {
            self.recovery.contact = Contact::Responded;
            self.recovery.probes.uses_bare_probe = self.command == AtCommand::BareProbe;
            self.timers.restart(Timer::FirstResponse, wire.now());
        }
        self.timers.stop(Timer::Silence);
        self.recovery.escalation_level = 0;
        self.record_recovery_step(wire, RecoveryStep::Initialise);
        self.start_setup(wire, if self.recovery.probes.count > 1 { SETTLE_TIME } else { Span::ZERO });
    }

    /// Saves the settings that the probe's response shows.
    fn save_line_settings(&mut self, is_quiet: bool) {
        let is_first_response = !self.recovery.has_responded();
        for (is_enabled, setting) in [
            (is_first_response && is_quiet, Setting::QuietMode),
            (is_first_response && self.uses_numeric_results, Setting::NumericResults),
            (is_first_response && self.exchange.was_echoed, Setting::Echo),
            (self.recovery.contact < Contact::Ready && self.exchange.get_number() == Some(1), Setting::TextMode),
        ] {
            if is_enabled {
                self.saved_settings.save_setting(setting);
            }
        }
    }

    /// A modem that has queued the probes responds to all of them. Each result postpones the first set-up command.
    pub(super) fn handle_stale_probe_result(&mut self, wire: &Wire<'_>) {
        let is_setup_scheduled =
            self.state == DriverState::Delay(PendingAction::WriteCommand) && self.command == AtCommand::SetLineFormat;
        if self.recovery.probes.outstanding_count > 0 && is_setup_scheduled {
            self.recovery.probes.outstanding_count -= 1;
            self.deadline = Some(wire.now() + SETTLE_TIME);
        }
    }

    /// A slow modem may still respond to a probe while a set-up command is outstanding.
    pub(super) fn handle_stale_probe_response(&mut self, wire: &Wire<'_>) {
        if self.recovery.probes.outstanding_count > 0 && self.command != AtCommand::BareProbe {
            self.recovery.probes.outstanding_count -= 1;
            self.recovery.probes.is_modem_slow = self.config.filters_stale_results;
            self.exchange.expects_stale_result = true;
            self.deadline = Some(wire.now() + self.scale_timeout(self.command.get_spec().timeout));
        }
    }

    pub(super) fn handle_command_timeout(&mut self, wire: &mut Wire<'_>) {
        match self.command {
            AtCommand::ReadMessage { .. } | AtCommand::SelectReadStore(_) => {
                self.inbox.fail_current_slot(&self.command_line, CommandResult::Timeout);
            }
            AtCommand::DeleteMessage(_) | AtCommand::AcknowledgeMessage => {}
            command => self.setup.record_timeout(command),
        }
        self.resynchronize_modem(wire, Span::ZERO);
    }

    /// Returns false if the modem has been reset since it last accepted a PDU.
    pub(super) fn try_reset(&mut self, wire: &mut Wire<'_>) -> bool {
        let is_available = self.recovery.reset == ResetState::Available;
        if is_available {
            self.recovery.reset = ResetState::Used;
            self.start_reset(wire);
        }
        is_available
    }

    fn start_reset(&mut self, wire: &mut Wire<'_>) {
        wire.record_event(Event::Recovery { step: RecoveryStep::ResetRadio });
        self.recovery.stall_count = 0;
        self.schedule_command(wire, AtCommand::Reset(0));
    }

    pub(super) fn handle_reset_result(&mut self, wire: &mut Wire<'_>, index: u8, result: CommandResult) {
        if let CommandResult::Error(_) = result {
            if usize::from(index) + 1 < RESET_COMMANDS.len() && self.lifecycle < Lifecycle::Closing {
                return self.schedule_command(wire, AtCommand::Reset(index + 1));
            }
            self.recovery.reset = ResetState::Rejected;
            return self.resynchronize_modem(wire, Span::ZERO);
        }
        self.timers.stop_waits();
        self.timers.restart(Timer::Startup, wire.now() + DELAY_AFTER_RESET);
        self.resynchronize_modem(wire, DELAY_AFTER_RESET);
    }

    /// Omits probes and resets, during which a restart is expected.
    fn get_outstanding_command(&self) -> Option<AtCommand> {
        let is_recovery = matches!(self.command, AtCommand::Probe | AtCommand::BareProbe | AtCommand::Reset(_));
        (self.state == DriverState::AwaitResponse && !is_recovery).then_some(self.command)
    }

    pub(super) fn handle_restart(&mut self, wire: &mut Wire<'_>) {
        self.timers.stop_waits();
        self.timers.restart(Timer::Startup, wire.now());
        self.setup.handle_interruption(self.get_outstanding_command());
        self.cancel_submission(wire, Cause::Reboot);
        self.submission.finalize_result();
        match (self.state, self.command) {
            // A banner of several lines is one restart, and a stream of banners must not postpone the probe.
            (DriverState::Delay(PendingAction::WriteEscape | PendingAction::WriteProbe), _)
            | (DriverState::AwaitResponse, AtCommand::Probe | AtCommand::BareProbe)
            | (DriverState::Disconnected, _) => {}
            (DriverState::AwaitResponse, AtCommand::EnterPin) => self.complete_command(wire, CommandResult::Timeout),
            _ => self.resynchronize_modem(wire, SETTLE_TIME),
        }
    }

    pub(super) fn handle_port_lost(&mut self, wire: &mut Wire<'_>) {
        self.cancel_submission(wire, Cause::PortLost);
        self.framer.clear();
        self.recovery.disconnection_count += 1;
        // The wait for the port starts the period of silence, so `resynchronize_modem` does not count it.
        self.recovery.resync_count += u32::from(!self.timers.is_running(Timer::Silence));
        self.setup.handle_interruption(self.get_outstanding_command());
        if self.lifecycle >= Lifecycle::Closing {
            return self.set_state(DriverState::Done, None);
        }
        self.set_state(DriverState::Disconnected, None);
        self.wait_for_port(wire);
    }

    pub(super) fn wait_for_port(&mut self, wire: &mut Wire<'_>) {
        if let Some(silence) = self.escalate_recovery(wire) {
            let backoff = silence.min(self.config.silence_limits.max_poll_interval);
            self.deadline = Some(wire.now() + backoff.max(self.scale_timeout(MIN_PORT_CHECK_INTERVAL)));
        }
    }

    pub(super) fn handle_port_opened(&mut self, wire: &mut Wire<'_>) {
        if self.recovery.has_responded() {
            wire.record_event(Event::Recovery { step: RecoveryStep::Reopen });
            self.timers.stop_waits();
            self.timers.restart(Timer::Startup, wire.now());
        }
        self.resynchronize_modem(wire, Span::ZERO);
    }
}

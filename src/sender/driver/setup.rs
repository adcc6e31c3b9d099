//! The set-up sequence, from a responding modem to one that can send. Only PDU mode and an unlocked SIM are required.

use std::mem::discriminant;

use super::command::{AtCommand, REGISTRATION_QUERIES};
use super::indications::Indications;
use super::parse::{Response, convert_rssi_to_dbm};
use super::prompt::PromptSupport;
use super::response::Exchange;
use super::restore::Setting;
use super::sim_card::{PinState, RadioState};
use super::timers::Timer;
use super::{CommandResult, Driver, Lifecycle};
use crate::base::time::{Span, Time};
use crate::event::{Event, RecoveryStep};
use crate::protocol::pdu::Address;
use crate::sender::wire::Wire;

const REGISTRATION_TIMEOUT: Span = Span::secs(20);
/// For a modem whose radio has just started, and which may have to scan every band.
const INITIAL_REGISTRATION_TIMEOUT: Span = Span::secs(90);
const SIGNAL_POLL_INTERVAL: Span = Span::secs(60);
/// The `+COPS` mode in which a modem does not search for a network.
const DEREGISTERED_MODE: u32 = 2;

/// The next setting to check when the modem is not registered.
#[derive(Clone, Copy, Debug, Default)]
enum NetworkCheck {
    /// `+CFUN?` may have failed while the modem was booting or locked, so it is read again.
    #[default]
    Radio,
    Operator,
    Complete,
}

#[derive(Debug, Default)]
pub struct Setup {
    pub radio: RadioState,
    pub pin: PinState,
    pub is_echo_disabled: bool,
    /// The probe returned `+CMGF: 0`.
    pub is_pdu_mode_confirmed: bool,
    /// A URC has shown a change of state, so set-up is repeated before the next submission.
    pub is_outdated: bool,
    network_check: NetworkCheck,
    /// Until the modem registers, later set-ups do not wait for it again.
    pub has_network_wait_expired: bool,
    /// The first `+CFUN` level that was read.
    pub original_functionality: Option<u32>,
    pub is_nrf91: bool,
    /// `RegisterSmsClient` has succeeded.
    pub is_sms_client: bool,
    /// These commands count as failed without being written, so that set-up cannot stall on one.
    timed_out_commands: Vec<AtCommand>,
    /// The command that was outstanding at the last restart or disconnection, unless set-up has ended since.
    interrupted_command: Option<AtCommand>,
    /// The modem crashes on these, so they count as timed out also after a restart.
    crashing_commands: Vec<AtCommand>,
    imei: Option<String>,
    imsi: Option<String>,
    pub own_number: Option<Address>,
}

impl Setup {
    pub fn has_timed_out(&self, command: AtCommand) -> bool {
        // A modem that ignores one `+CNMI` setting is not sent the others.
        let ignores_parameters = matches!(command, AtCommand::SetIndications(_));
        let is_same = |other: &AtCommand| match ignores_parameters {
            true => discriminant(other) == discriminant(&command),
            false => *other == command,
        };
        self.timed_out_commands.iter().any(is_same)
    }

    pub fn record_timeout(&mut self, command: AtCommand) {
        if !self.has_timed_out(command) {
            self.timed_out_commands.push(command);
        }
    }

    pub fn clear_timeout(&mut self, command: AtCommand) {
        self.timed_out_commands.retain(|&other| other != command);
    }

    /// Handles a restart or a disconnection. A command that it has interrupted twice in a row is not written again.
    pub fn handle_interruption(&mut self, outstanding_command: Option<AtCommand>) {
        if let Some(command) = outstanding_command
            && self.interrupted_command.replace(command) == Some(command)
            && !self.crashing_commands.contains(&command)
        {
            self.crashing_commands.push(command);
        }
        self.timed_out_commands.clone_from(&self.crashing_commands);
    }

    pub fn can_read_functionality(&self) -> bool {
        !self.has_timed_out(AtCommand::ReadFunctionality) && !self.has_timed_out(AtCommand::VerifyRadio)
    }
}

impl Driver {
    /// Starts after `delay`. `self.exchange` holds the probe's response.
    pub(super) fn start_setup(&mut self, wire: &mut Wire<'_>, delay: Span) {
        let setup = &mut self.setup;
        setup.is_pdu_mode_confirmed = self.exchange.get_number() == Some(0);
        setup.radio = RadioState::Unchecked;
        setup.network_check = NetworkCheck::Radio;
        if setup.pin == PinState::Entered {
            setup.pin = PinState::Unverified;
        }
        self.storage.receive_candidates = None;
        match setup.has_timed_out(AtCommand::SetLineFormat) {
            true => self.run_setup_command(wire, AtCommand::SetLineFormat),
            false => self.schedule_delayed_command(wire, delay, AtCommand::SetLineFormat),
        }
    }

    pub(super) fn run_setup_command(&mut self, wire: &mut Wire<'_>, command: AtCommand) {
        if self.setup.has_timed_out(command) && command != AtCommand::SetPduMode {
            self.exchange = Exchange::default();
            self.handle_setup_result(wire, command, CommandResult::Timeout);
        } else {
            self.schedule_command(wire, command);
        }
    }

    pub(super) fn handle_setup_result(&mut self, wire: &mut Wire<'_>, command: AtCommand, result: CommandResult) {
        use AtCommand::*;
        if let SelectReceiveStore(selection) = command {
            self.apply_store_selection(selection, result);
        }
        if self.lifecycle >= Lifecycle::Closing {
            return self.start_next_action(wire);
        }
        if matches!(command, ReadSmsc | ReadStores)
            && matches!(result, CommandResult::Error(cause) if self.is_startup_error(wire, cause))
            && self.wait_for_sim(wire, command)
        {
            return;
        }
        let config = self.config;
        let number = self.exchange.get_number();
        let next_command = match command {
            SetLineFormat if result != CommandResult::Ok => DisableEcho,
            SetLineFormat | DisableEcho if config.restores_line_settings => ReadErrorMode,
            SetLineFormat | DisableEcho => SetErrorMode,
            ReadErrorMode => {
                if let Some(mode) = number.filter(|&mode| mode != 1) {
                    self.saved_settings.save_setting(Setting::ErrorMode(mode));
                }
                SetErrorMode
            }
            SetErrorMode if config.monitors_health || self.prompt_support == PromptSupport::AwaitModel => ReadModel,
            SetErrorMode => ReadSimState,
            ReadModel => {
                self.update_model(wire);
                if config.monitors_health { ReadFirmware } else { ReadSimState }
            }
            ReadFirmware => {
                self.health.firmware = self.exchange.take_text().or(self.health.firmware.take());
                ReadImei
            }
            ReadOperatorName => {
                self.health.operator = self.exchange.take_text();
                ReadSignal
            }
            ReadImei | ReadImsi => return self.verify_identity(wire, command),
            ReadFunctionality => return self.handle_functionality(wire),
            EnableRadio => return self.handle_radio_enabled(wire),
            ReadSimState => return self.handle_sim_state(wire, result),
            ReadPinCounter(index) => return self.handle_pin_counter(wire, index, result),
            RegisterSmsClient => {
                if result == CommandResult::Ok {
                    self.setup.is_sms_client = true;
                    self.inbox.requires_acknowledgement = true;
                    self.saved_settings.save_setting(Setting::Indications(Indications::UNREGISTERED));
                }
                SetPduMode
            }
            SetPduMode => return self.handle_pdu_mode_result(wire, result),
            ReadMessageFormat if number == Some(1) => {
                return self.abort(wire, "the modem stays in text mode after AT+CMGF=0".to_owned());
            }
            ReadMessageFormat => ReadSmsc,
            ReadSmsc => {
                if self.exchange.response.is_some() {
                    self.health.smsc = self.get_response_address();
                }
                if config.monitors_health { ReadImsi } else { ReadRegistration(0) }
            }
            ReadOwnNumber => {
                self.setup.own_number = self.get_response_address();
                return self.finish_setup(wire);
            }
            ReadRegistration(index) => return self.handle_registration(wire, index),
            ReadOperator if number == Some(DEREGISTERED_MODE) => {
                wire.record_event(Event::Recovery { step: RecoveryStep::SelectOperator });
                self.saved_settings.save_setting(Setting::Deregistered);
                self.timers.restart(Timer::Startup, wire.now());
                SelectAutomaticOperator
            }
            ReadOperator | SelectAutomaticOperator => ReadRegistration(0),
            ReadSignal => {
                self.update_signal();
                return self.start_inbound_setup(wire);
            }
            PollSignal => {
                self.update_signal();
                self.record_health(wire);
                return self.start_next_action(wire);
            }
            ReadService => self.handle_current_service(number),
            SetBasicService => {
                self.inbox.requires_acknowledgement = result != CommandResult::Ok;
                ReadStores
            }
            SwitchService { is_acknowledged } => return self.handle_service_switch(wire, is_acknowledged, result),
            SelectReceiveStore(_) => ReadStores,
            ReadStores => return self.handle_current_stores(wire),
            ListStores => return self.handle_store_names(wire),
            ReadIndications => return self.handle_current_indications(wire),
            ListIndications => return self.handle_indication_ranges(wire),
            SetIndications(indications) => return self.handle_indications_result(wire, indications, result),
            _ => return self.finish_setup(wire),
        };
        self.run_setup_command(wire, next_command);
    }

    fn get_response_address(&self) -> Option<Address> {
        match self.exchange.response {
            Some(Response::Address(address)) => Some(address),
            _ => None,
        }
    }

    fn update_model(&mut self, wire: &mut Wire<'_>) {
        let Some(model) = self.exchange.take_text() else { return };
        if model.to_ascii_lowercase().starts_with("nrf91") {
            self.setup.is_nrf91 = true;
            self.omit_prompt(wire, Span::ZERO);
        }
        self.health.model = Some(model);
    }

    fn update_signal(&mut self) {
        if self.exchange.response.is_some() {
            self.health.signal_dbm = self.exchange.get_number().and_then(convert_rssi_to_dbm);
        }
    }

    /// Ends the run if the IMEI or IMSI differs from the first one that was read.
    fn verify_identity(&mut self, wire: &mut Wire<'_>, command: AtCommand) {
        let (expected, device, next_command) = match command {
            AtCommand::ReadImei => (&mut self.setup.imei, "modem", AtCommand::ReadFunctionality),
            _ if self.config.reads_own_number => (&mut self.setup.imsi, "SIM", AtCommand::ReadOwnNumber),
            _ => (&mut self.setup.imsi, "SIM", AtCommand::ReadRegistration(0)),
        };
        if let Some(actual) = self.exchange.take_text()
            && *expected.get_or_insert_with(|| actual.clone()) != actual
        {
            self.saved_settings.clear();
            let reason = format!("a different {device} now answers on this port; name the port by a stable link");
            return self.abort(wire, reason);
        }
        self.run_setup_command(wire, next_command);
    }

    fn handle_pdu_mode_result(&mut self, wire: &mut Wire<'_>, result: CommandResult) {
        if result != CommandResult::Ok && !self.setup.is_pdu_mode_confirmed {
            if !self.wait_for_sim(wire, AtCommand::SetPduMode) {
                self.abort(
                    wire,
                    format!("the modem refuses PDU mode (AT+CMGF=0); {}", self.health.describe_preconditions()),
                );
            }
            return;
        }
        self.setup.is_echo_disabled = !self.exchange.was_echoed;
        let reads_back = self.config.verifies_pdu_mode && !self.setup.is_pdu_mode_confirmed;
        self.run_setup_command(wire, if reads_back { AtCommand::ReadMessageFormat } else { AtCommand::ReadSmsc });
    }

    /// Registration in any domain is sufficient. A modem that reports none is still tried after the timeout.
    fn handle_registration(&mut self, wire: &mut Wire<'_>, index: u8) {
        let status = self.exchange.get_number().map(|status| status as u8);
        let earlier_status = self.health.registration.filter(|_| index > 0);
        self.health.registration = status;
        if self.health.is_registered() {
            self.setup.has_network_wait_expired = false;
        } else {
            self.health.registration = earlier_status.or(status);
            if usize::from(index) + 1 < REGISTRATION_QUERIES.len() {
                return self.run_setup_command(wire, AtCommand::ReadRegistration(index + 1));
            }
            if self.health.registration.is_some() && self.wait_for_network(wire) {
                return;
            }
        }
        match self.config.monitors_health {
            true => self.run_setup_command(wire, AtCommand::ReadOperatorName),
            false => self.start_inbound_setup(wire),
        }
    }

    /// Checks the settings that prevent registration, and then polls. Returns false if the wait has timed out.
    fn wait_for_network(&mut self, wire: &mut Wire<'_>) -> bool {
        let check = match self.setup.network_check {
            NetworkCheck::Radio => Some((AtCommand::ReadFunctionality, NetworkCheck::Operator)),
            NetworkCheck::Operator => Some((AtCommand::ReadOperator, NetworkCheck::Complete)),
            NetworkCheck::Complete => None,
        };
        if let Some((command, next_check)) = check {
            self.setup.network_check = next_check;
            self.run_setup_command(wire, command);
            return true;
        }
        if self.setup.has_network_wait_expired || self.submission.circuit_breaker.is_tripped() {
            return false;
        }
        let is_initial = (self.timers.get_elapsed(Timer::Startup, wire.now()))
            .is_some_and(|elapsed| elapsed < self.scale_timeout(INITIAL_REGISTRATION_TIMEOUT));
        let timeout = if is_initial { INITIAL_REGISTRATION_TIMEOUT } else { REGISTRATION_TIMEOUT };
        let Some(delay) = self.poll_wait(wire, Timer::NetworkWait, RecoveryStep::AwaitNetwork, timeout) else {
            self.setup.has_network_wait_expired = true;
            return false;
        };
        let mut queries = (0..REGISTRATION_QUERIES.len() as u8).map(AtCommand::ReadRegistration);
        let Some(query) = queries.find(|&query| !self.setup.has_timed_out(query)) else { return false };
        self.schedule_delayed_command(wire, delay, query);
        true
    }

    fn start_inbound_setup(&mut self, wire: &mut Wire<'_>) {
        if self.setup.is_sms_client {
            self.finish_setup(wire);
        } else if self.config.tracks_delivery() {
            self.run_setup_command(wire, AtCommand::ReadService);
        } else if self.config.restores_line_settings {
            self.run_setup_command(wire, AtCommand::ReadIndications);
        } else {
            self.finish_setup(wire);
        }
    }

    pub(super) fn finish_setup(&mut self, wire: &mut Wire<'_>) {
        self.recovery.record_setup_complete();
        self.timers.stop_waits();
        self.setup.is_outdated = false;
        self.setup.interrupted_command = None;
        self.submission.finalize_result();
        self.resolve_missing_prompt(wire);
        self.record_health(wire);
        if let Some(reason) = self.submission.circuit_breaker.get_trip_reason() {
            return self.abort(wire, format!("{reason}; {}", self.health.describe_preconditions()));
        }
        let needs_reset = self.recovery.is_stalled() && self.lifecycle == Lifecycle::Running;
        if !(needs_reset && self.try_reset(wire)) {
            self.start_next_action(wire);
        }
    }

    fn record_health(&mut self, wire: &mut Wire<'_>) {
        if self.config.monitors_health {
            self.timers.restart(Timer::SignalPoll, wire.now());
            wire.record_event(Event::Health { modem: Box::new(self.health.clone()) });
        }
    }

    #[inline]
    pub(super) fn poll_signal_command(&mut self, now: Time) -> Option<AtCommand> {
        if self.timers.get_elapsed(Timer::SignalPoll, now)? < SIGNAL_POLL_INTERVAL {
            return None;
        }
        self.timers.stop(Timer::SignalPoll);
        let is_ignored =
            self.setup.has_timed_out(AtCommand::ReadSignal) || self.setup.has_timed_out(AtCommand::PollSignal);
        (!is_ignored).then_some(AtCommand::PollSignal)
    }
}

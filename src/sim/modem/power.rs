//! Start-up, restart and the `+CFUN` level.

use super::signalling::RETRY_INTERVAL;
use super::state::{ModemState, PendingAction};
use super::{LockState, RealTimeClock, Settings, SimModem};
use crate::base::time::{Span, Time};
use crate::config::profile::{Functionality, MessageMode, SubmitResponse};
use crate::sim::commands::LOCK_STATE_LINE;

/// The time from a reset command to the banner.
const RESET_DURATION: Span = Span::secs(2);
/// The time from the banner or the PIN to URCs such as `SMS Ready`. Programs wait for them after their first `OK`.
const SIM_READY_DELAY: Span = Span::secs(4);

/// A signal at the modem's reset or power pin.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum PowerInput {
    Reset,
    On,
    Off,
}

#[derive(Default)]
pub struct PowerState {
    pub functionality: Functionality,
    /// The host has set `+COPS=2`.
    pub is_deregistered: bool,
    pub clock: RealTimeClock,
    /// The modem started with its radio off, and the host has not set a level since.
    is_radio_off_since_start: bool,
    /// `disable_faults` was called, so every later start has the radio on.
    always_starts_with_radio_on: bool,
}

impl PowerState {
    #[inline]
    pub fn is_radio_on(&self) -> bool {
        self.functionality == Functionality::Full && !self.is_deregistered
    }
}

impl SimModem<'_> {
    /// Applies the start-up behaviour, at the start of the scenario and after each restart.
    pub(super) fn power_on(&mut self, now: Time) {
        self.sim_card.power_on(now);
        self.power.functionality = Functionality::Full;
        if !self.power.always_starts_with_radio_on {
            self.set_functionality(now, self.behavior.initial_functionality);
        }
        self.power.is_radio_off_since_start = !self.power.is_radio_on();
        self.network.retry_postponed_parts(now);
        self.input.autobaud_line_count = self.behavior.autobaud_line_count;
        if !self.behavior.boot_noise.is_empty() {
            self.output.write(now, self.behavior.boot_noise);
        }
    }

    /// Discards all volatile state. The SIM, the stored messages and the saved settings persist.
    pub(super) fn restart_modem(&mut self, now: Time) {
        // Modules keep most of their proprietary settings in non-volatile memory.
        let textual_parameters = std::mem::take(&mut self.settings.textual_parameters);
        self.settings = self.saved_settings.as_deref().cloned().unwrap_or_else(|| {
            let mut settings = Settings::from_start_up(&self.behavior, self.get_vendor_spec());
            settings.is_text_mode |= self.faults.profile.modem.reboot_mode == MessageMode::Text;
            settings
        });
        self.settings.textual_parameters = textual_parameters;
        self.network.handle_modem_restart();
        self.power.is_deregistered = false;
        self.storage.selection = self.behavior.initial_stores;
        self.storage.aliases = [None; _];
        self.discard_indications(now);
        self.signalling.discard_volatile_state();
        self.input.discard_unprocessed();
        self.state = ModemState::Command;
        self.power_on(now);
        self.schedule_registration_check(now);
    }

    /// Writes `OK`, and restarts after `RESET_DURATION`.
    pub(in crate::sim) fn begin_reset(&mut self, now: Time) {
        self.write_final_result(now, Ok(()));
        self.begin_restart(now);
    }

    /// Restarts at `time`, and executes commands until then.
    pub(in crate::sim) fn schedule_reset(&mut self, time: Time) {
        self.signalling.deferred_power_input = Some((time, PowerInput::Reset));
        self.schedule_signalling(time);
    }

    /// The banner signals to the host that no result will follow.
    #[cold]
    pub(super) fn write_banner(&mut self, now: Time) {
        self.submission.result_pending_since = None;
        self.output.write(now, b"\xff");
        let lock_state = self.sim_card.query_lock_state(now);
        for &line in self.get_vendor_spec().banner {
            let suffix = if line == LOCK_STATE_LINE { lock_state.map_or("NOT READY", Into::into) } else { "" };
            self.write_line(now, &[line.as_bytes(), suffix.as_bytes()]);
        }
        self.schedule_sim_ready_urcs(now);
    }

    /// Reports a SIM that the host has unlocked or switched on, as the banner does.
    pub(in crate::sim) fn report_sim_start(&mut self, now: Time) {
        if self.get_vendor_spec().banner.contains(&LOCK_STATE_LINE)
            && self.sim_card.query_lock_state(now) == Ok(LockState::Ready)
        {
            self.queue_urc(now, "+CPIN: READY");
        }
        self.schedule_sim_ready_urcs(now);
    }

    fn schedule_sim_ready_urcs(&mut self, now: Time) {
        if !self.get_vendor_spec().sim_ready_urcs.is_empty() {
            self.signalling.sim_ready_deadline = Some(now + SIM_READY_DELAY);
            self.schedule_signalling(now + SIM_READY_DELAY);
        }
    }

    pub(super) fn queue_sim_ready_urcs(&mut self, now: Time) {
        if self.signalling.sim_ready_deadline.take_if(|due| *due <= now).is_some()
            && self.sim_card.query_lock_state(now) == Ok(LockState::Ready)
        {
            for &urc in self.get_vendor_spec().sim_ready_urcs {
                self.queue_urc(now, urc);
            }
        }
    }

    fn begin_restart(&mut self, now: Time) {
        self.signalling.deferred_power_input = None;
        self.signalling.discard_volatile_state();
        let action = PendingAction::Respond(SubmitResponse::Restart { has_banner: true });
        self.state = ModemState::Busy { until: now + RESET_DURATION, action };
    }

    /// Stops all activity until the power input starts the modem again. The SMSC keeps its inbound messages meanwhile.
    pub(in crate::sim) fn power_off(&mut self) {
        self.signalling.discard_volatile_state();
        self.state = ModemState::Off;
    }

    /// Whether the modem is off or restarting, so that it receives nothing.
    pub(super) fn is_shut_down(&self) -> bool {
        matches!(
            self.state,
            ModemState::Off | ModemState::Busy { action: PendingAction::Respond(SubmitResponse::Restart { .. }), .. }
        )
    }

    pub fn is_powered(&self) -> bool {
        !matches!(self.state, ModemState::Off)
            && !matches!(self.signalling.deferred_power_input, Some((_, PowerInput::Off)))
    }

    /// If `input` restarts the modem, returns the time until it is ready. A pending result is lost, whether or not the
    /// network has the part.
    pub fn apply_power_input(&mut self, now: Time, input: PowerInput) -> Option<Span> {
        let input = match (input, self.is_powered()) {
            (PowerInput::On, true) | (PowerInput::Off | PowerInput::Reset, false) => return None,
            (PowerInput::On | PowerInput::Reset, _) if !matches!(self.state, ModemState::Off) => PowerInput::Reset,
            _ => input,
        };
        if matches!(self.state, ModemState::Forwarding(_) | ModemState::Unplugged { .. }) {
            self.signalling.deferred_power_input = Some((now + RETRY_INTERVAL, input));
            self.schedule_signalling(now);
        } else {
            self.signalling.deferred_power_input = None;
            self.output.discard_transmissions();
            self.submission.result_pending_since = None;
            self.submission.origin = None;
            if input == PowerInput::Off { self.power_off() } else { self.begin_restart(now) }
        }
        (input != PowerInput::Off).then_some(RESET_DURATION)
    }

    pub(in crate::sim) fn set_functionality(&mut self, now: Time, functionality: Functionality) {
        let previous = std::mem::replace(&mut self.power.functionality, functionality);
        self.power.is_radio_off_since_start = false;
        self.network.retry_postponed_parts(now);
        if functionality == Functionality::Minimum && self.behavior.sim_is_off_at_minimum_functionality {
            self.sim_card.power_off();
        } else if previous == Functionality::Minimum && self.behavior.sim_is_off_at_minimum_functionality {
            self.sim_card.power_on(now);
        }
        self.schedule_registration_check(now);
    }

    /// Switches the radio on if only a quirk has left it off. A level that the host has set stays.
    pub(super) fn end_start_up_radio_off(&mut self) {
        self.power.always_starts_with_radio_on = true;
        if self.power.is_radio_off_since_start {
            // A SIM that was powered on at the start of the scenario has finished its start-up.
            self.set_functionality(Time::START, Functionality::Full);
        }
    }

    /// Whether a start-up state can make a correct sender's commands fail at `now`.
    #[inline]
    pub(super) fn is_starting_up(&self, now: Time) -> bool {
        self.sim_card.is_starting_up(now) || self.power.is_radio_off_since_start
    }

    #[inline]
    pub(in crate::sim) fn has_coverage(&self, now: Time) -> bool {
        self.power.is_radio_on() && self.network.has_coverage(now, &self.faults.profile.network)
    }
}

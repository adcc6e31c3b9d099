//! The modem's timers. Each deadline is stored with the state that it ends, so none can become stale.

use strum::VariantArray;

use super::state::{ModemState, PendingAction};
use super::{ModemOutput, SimModem};
use crate::base::time::{Time, min_deadline};
use crate::checker::recorder::Recorder;

/// Timers that expire at the same time are handled in this order.
#[derive(Clone, Copy, VariantArray)]
enum Timer {
    /// The end of `ModemState::Busy` or `ModemState::Unplugged`.
    StateChange,
    /// The arrival of a message or status report from the network.
    Delivery,
    /// The deadline for `+CNMA`.
    Acknowledgement,
    /// The end of the transmission of some output at the baud rate.
    Transmission,
    /// A periodic URC, or the next step of a call, of a USSD session or of the registration.
    Urc,
}

impl SimModem<'_> {
    /// The earliest time at which a timer expires and `handle_timeout` must be called.
    #[inline]
    pub fn poll_timeout(&self) -> Option<Time> {
        Timer::VARIANTS.iter().fold(None, |deadline, &timer| min_deadline(deadline, self.get_deadline(timer)))
    }

    /// Handles every timer that has expired at `now`. An early call has no effect.
    #[inline]
    pub fn handle_timeout(&mut self, now: Time, recorder: &mut Recorder) {
        for &timer in Timer::VARIANTS {
            if self.get_deadline(timer).is_some_and(|deadline| deadline <= now) {
                self.handle_timer(now, timer, recorder);
            }
        }
    }

    #[inline(always)]
    fn get_deadline(&self, timer: Timer) -> Option<Time> {
        match timer {
            Timer::StateChange => self.state.get_deadline(),
            Timer::Delivery => self.network.get_next_delivery_time(),
            Timer::Acknowledgement => self.indications.get_acknowledgement_deadline(),
            Timer::Transmission => self.output.get_transmission_deadline(),
            Timer::Urc => self.output.get_urc_deadline(),
        }
    }

    /// Out of line, so that the loop in `handle_timeout` is small enough to be unrolled.
    #[inline(never)]
    fn handle_timer(&mut self, now: Time, timer: Timer, recorder: &mut Recorder) {
        match timer {
            Timer::StateChange => self.handle_state_timeout(now, recorder),
            Timer::Delivery => self.receive_due_messages(now, recorder),
            Timer::Acknowledgement => self.handle_acknowledgement_timeout(now),
            Timer::Transmission => self.output.complete_transmissions(now),
            Timer::Urc => self.handle_urc_timeout(now, recorder),
        }
    }

    #[inline]
    fn handle_state_timeout(&mut self, now: Time, recorder: &mut Recorder) {
        match self.state {
            ModemState::Busy { action: PendingAction::Respond(response), .. } => {
                self.complete_submission(now, response, recorder);
            }
            ModemState::Busy { action: PendingAction::ResumeCommandLine { remaining_length }, .. } => {
                self.resume_command_line(now, remaining_length, recorder);
            }
            ModemState::Busy { action: PendingAction::RespondThenKillSender(response), .. } => {
                self.respond_before_crash(now, response, recorder);
            }
            ModemState::Busy { action: PendingAction::KillSender, .. } => self.kill_sender(now),
            ModemState::Unplugged { .. } => {
                self.restart_modem(now);
                self.port_event = Some(ModemOutput::PortRestored);
            }
            _ => {}
        }
    }

    #[inline(never)]
    fn handle_urc_timeout(&mut self, now: Time, recorder: &mut Recorder) {
        if self.output.is_periodic_urc_due(now) {
            self.output.schedule_next_urc(now);
            if self.state.is_responsive() && self.settings.get_stored_value("^CURC", 0) != Some(0) {
                self.write_random_urc(now);
            }
        }
        if self.output.is_signalling_due(now) {
            self.handle_signalling_timeout(now, recorder);
        }
    }
}

//! The SIM: its start-up, its PIN lock with the retry counter that no restart resets, and faults that need a restart.

use std::collections::BTreeMap;

use super::TextModeHeader;
use crate::base::rng::Rng;
use crate::base::time::{Span, Time};
use crate::config::profile::{LastingFault, ModemBehavior, SimCard, SimState};
use crate::protocol::at::{Cause, PIN_PLACEHOLDER};
use crate::protocol::pdu::Address;
use crate::sim::cme::{
    INCORRECT_PASSWORD, OPERATION_NOT_ALLOWED, SIM_BUSY, SIM_FAILURE, SIM_NOT_INSERTED, SIM_PIN_REQUIRED,
    SIM_PUK_REQUIRED,
};

pub const PIN_TRIES: u8 = 3;
/// The simulator does not count wrong PUKs.
pub const PUK_TRIES: u8 = 10;
const PUK: &[u8] = b"12345678";
/// A persistent fault also ends after this many checks, for senders that retry at once and never reset their modem.
const PERSISTENT_FAULT_CHECKS_MAX: u32 = 200;

/// Each seed selects one of these as the error during the SIM's start-up.
const START_UP_ERRORS: [Cause; 4] = [SIM_FAILURE, SIM_NOT_INSERTED, SIM_BUSY, Cause::Error];

/// The `<code>` of `+CPIN?`.
#[derive(Clone, Copy, Debug, PartialEq, strum::IntoStaticStr)]
pub enum LockState {
    #[strum(serialize = "READY")]
    Ready,
    #[strum(serialize = "SIM PIN")]
    PinRequired,
    #[strum(serialize = "SIM PUK")]
    PukRequired,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum PersistentFaultKind {
    SendsFailAsBusy,
    SimMissing,
}

/// A fault that lasts until the modem restarts.
#[derive(Clone, Copy, Debug)]
struct PersistentFault {
    kind: PersistentFaultKind,
    started_at: Time,
    check_count: u32,
}

pub struct PhoneBookEntry {
    pub number: Address,
    pub name: String,
}

pub struct SimCardState {
    /// By index.
    pub phone_book: BTreeMap<u32, PhoneBookEntry>,
    /// What `+CSAS` has stored.
    pub saved_text_mode_header: Option<TextModeHeader>,
    pub remaining_pin_tries: u8,
    configured_state: SimState,
    pin: String,
    is_locked: bool,
    is_powered: bool,
    start_up_time: Span,
    start_up_error: Cause,
    /// Until then, every SIM command fails with `start_up_error`.
    start_up_end: Time,
    load_time: Span,
    /// Until then, SMS commands fail as busy. Never before `start_up_end`.
    load_end: Time,
    persistent_fault: Option<PersistentFault>,
}

impl SimCardState {
    /// Creates a SIM that is not powered yet.
    pub fn new(config: &SimCard, behavior: &ModemBehavior, mut rng: Rng) -> SimCardState {
        let configured_state = if behavior.has_unknown_pin { SimState::WrongPin } else { config.state };
        SimCardState {
            phone_book: BTreeMap::new(),
            saved_text_mode_header: None,
            remaining_pin_tries: if configured_state == SimState::Puk { 0 } else { config.tries },
            configured_state,
            pin: if configured_state == SimState::Ready { String::new() } else { config.pin.clone() },
            is_locked: false,
            is_powered: false,
            start_up_time: behavior.sim_start_up_time,
            start_up_error: *rng.choose_item(&START_UP_ERRORS),
            start_up_end: Time::START,
            load_time: behavior.sim_load_time,
            load_end: Time::START,
            persistent_fault: None,
        }
    }

    pub fn power_on(&mut self, now: Time) {
        self.is_powered = true;
        self.is_locked = self.is_pin_enabled();
        self.persistent_fault = None;
        self.start_up_end = now + self.start_up_time;
        self.load_end = now + self.load_time.max(self.start_up_time);
    }

    pub fn power_off(&mut self) {
        self.is_powered = false;
    }

    pub fn is_pin_enabled(&self) -> bool {
        self.configured_state != SimState::Ready
    }

    #[inline]
    pub fn is_starting_up(&self, now: Time) -> bool {
        now < self.load_end
    }

    /// The times at which the SIM becomes readable without a command.
    pub fn list_change_times(&self) -> impl Iterator<Item = Time> {
        let fault_end = self.persistent_fault.map(|fault| fault.started_at + LastingFault::DURATION_MAX);
        fault_end.into_iter().chain([self.start_up_end])
    }

    pub fn start_persistent_fault(&mut self, now: Time, kind: PersistentFaultKind) {
        self.persistent_fault = Some(PersistentFault { kind, started_at: now, check_count: 0 });
    }

    pub fn clear_persistent_fault(&mut self) {
        self.persistent_fault = None;
    }

    /// Returns the fault that is in effect at `now`, and counts the check towards its limit.
    #[inline]
    fn poll_persistent_fault(&mut self, now: Time) -> Option<PersistentFaultKind> {
        let fault = self.persistent_fault.as_mut()?;
        fault.check_count += 1;
        if now - fault.started_at >= LastingFault::DURATION_MAX || fault.check_count >= PERSISTENT_FAULT_CHECKS_MAX {
            self.persistent_fault = None;
        }
        self.persistent_fault.map(|fault| fault.kind)
    }

    /// Returns the lock state, or the TS 27.007 error for a SIM that cannot be read.
    #[inline]
    pub fn query_lock_state(&mut self, now: Time) -> Result<LockState, Cause> {
        if !self.is_powered {
            return Err(SIM_FAILURE);
        }
        if now < self.start_up_end {
            return Err(self.start_up_error);
        }
        if self.configured_state == SimState::Absent
            || self.poll_persistent_fault(now) == Some(PersistentFaultKind::SimMissing)
        {
            return Err(SIM_NOT_INSERTED);
        }
        Ok(match (self.is_locked, self.remaining_pin_tries) {
            (false, _) => LockState::Ready,
            (true, 0) => LockState::PukRequired,
            (true, _) => LockState::PinRequired,
        })
    }

    /// Returns the error of an SMS command unless the SIM is present, unlocked and loaded.
    #[inline]
    pub fn check_ready(&mut self, now: Time) -> Result<(), Cause> {
        match self.query_lock_state(now) {
            Ok(LockState::Ready) if now < self.load_end => Err(SIM_BUSY),
            Ok(LockState::Ready) => Ok(()),
            Ok(LockState::PinRequired) => Err(Cause::Cms(311)),
            Ok(LockState::PukRequired) => Err(Cause::Cms(316)),
            Err(_) if !self.is_powered => Err(Cause::Cms(313)),
            Err(cause) if now < self.start_up_end => Err(cause),
            Err(_) => Err(Cause::Cms(310)),
        }
    }

    /// Returns the error of a send while a persistent fault is in effect.
    #[inline]
    pub fn check_not_busy(&mut self, now: Time) -> Result<(), Cause> {
        if self.poll_persistent_fault(now).is_some() { Err(Cause::Cms(515)) } else { Ok(()) }
    }

    pub fn enter_pin(&mut self, now: Time, pin: &[u8]) -> Result<(), Cause> {
        // The built-in sender writes a placeholder, which is the right PIN in state `pin` and wrong in `wrong-pin`.
        let is_correct_placeholder = pin == PIN_PLACEHOLDER.as_bytes() && self.configured_state == SimState::Pin;
        match self.query_lock_state(now)? {
            LockState::Ready => Err(OPERATION_NOT_ALLOWED),
            LockState::PukRequired => Err(SIM_PUK_REQUIRED),
            LockState::PinRequired if pin == self.pin.as_bytes() || is_correct_placeholder => {
                self.unlock_card(now);
                Ok(())
            }
            LockState::PinRequired => {
                self.remaining_pin_tries -= 1;
                Err(INCORRECT_PASSWORD)
            }
        }
    }

    pub fn enter_puk(&mut self, now: Time, puk: &[u8], new_pin: &[u8]) -> Result<(), Cause> {
        if self.query_lock_state(now)? != LockState::PukRequired {
            return Err(OPERATION_NOT_ALLOWED);
        }
        if puk != PUK {
            return Err(INCORRECT_PASSWORD);
        }
        self.change_pin(new_pin)?;
        self.unlock_card(now);
        Ok(())
    }

    /// Checks `pin` on an unlocked SIM. A wrong one uses up a try. `profile_pin` is the PIN of a SIM that started with
    /// its lock disabled.
    pub fn verify_pin(&mut self, now: Time, pin: &[u8], profile_pin: &str) -> Result<(), Cause> {
        match self.query_lock_state(now)? {
            LockState::Ready => {}
            LockState::PinRequired => return Err(SIM_PIN_REQUIRED),
            LockState::PukRequired => return Err(SIM_PUK_REQUIRED),
        }
        if self.pin.is_empty() {
            profile_pin.clone_into(&mut self.pin);
        }
        if pin == self.pin.as_bytes() {
            self.remaining_pin_tries = PIN_TRIES;
            return Ok(());
        }
        self.remaining_pin_tries = self.remaining_pin_tries.saturating_sub(1);
        if self.remaining_pin_tries == 0 {
            self.set_pin_enabled(true);
            self.is_locked = true;
        }
        Err(INCORRECT_PASSWORD)
    }

    pub fn change_pin(&mut self, new_pin: &[u8]) -> Result<(), Cause> {
        if !(4..=8).contains(&new_pin.len()) || !new_pin.iter().all(u8::is_ascii_digit) {
            return Err(INCORRECT_PASSWORD);
        }
        self.pin = String::from_utf8_lossy(new_pin).into_owned();
        Ok(())
    }

    /// The lock takes effect at the next start.
    pub fn set_pin_enabled(&mut self, is_enabled: bool) {
        self.configured_state = if is_enabled { SimState::Pin } else { SimState::Ready };
    }

    fn unlock_card(&mut self, now: Time) {
        self.is_locked = false;
        self.remaining_pin_tries = PIN_TRIES;
        self.load_end = now + self.load_time;
    }
}

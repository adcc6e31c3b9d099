//! The simulated modem, SIM and network: a state machine over AT bytes that does no I/O and reads no clock.
//!
//! `modem` is the state machine, `commands` has its AT command tables, `faults` draws each submission's outcome,
//! and `network` decides what is accepted and delivered. `cme` names the error codes.

mod cme;
mod commands;
mod faults;
mod modem;
mod network;

pub use faults::{FAULTS_PER_MESSAGE_LIMIT, FaultScript};
pub use modem::{ModemOutput, PowerInput, SimModem};

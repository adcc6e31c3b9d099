//! The `+CME ERROR` codes that the simulated modem uses (3GPP TS 27.007 9.2).

use crate::protocol::at::Cause;

pub const OPERATION_NOT_ALLOWED: Cause = Cause::Cme(3);
pub const NOT_SUPPORTED: Cause = Cause::Cme(4);
pub const SIM_NOT_INSERTED: Cause = Cause::Cme(10);
pub const SIM_PIN_REQUIRED: Cause = Cause::Cme(11);
pub const SIM_PUK_REQUIRED: Cause = Cause::Cme(12);
pub const SIM_FAILURE: Cause = Cause::Cme(13);
pub const SIM_BUSY: Cause = Cause::Cme(14);
pub const INCORRECT_PASSWORD: Cause = Cause::Cme(16);
pub const MEMORY_FULL: Cause = Cause::Cme(20);
pub const INVALID_INDEX: Cause = Cause::Cme(21);
pub const TEXT_TOO_LONG: Cause = Cause::Cme(24);
pub const INVALID_CHARACTERS: Cause = Cause::Cme(25);
pub const INVALID_DIAL_STRING: Cause = Cause::Cme(27);
pub const NO_NETWORK_SERVICE: Cause = Cause::Cme(30);
pub const INCORRECT_PARAMETERS: Cause = Cause::Cme(50);

//! The wire formats: AT commands and SMS PDUs.

pub mod at;
pub mod pdu;

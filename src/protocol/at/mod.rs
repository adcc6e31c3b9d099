//! The AT protocol, for both host and modem: framing, response lines, value lists and error causes.

mod cause;
mod framer;
mod line;
mod reader;
mod value_list;

use std::fmt::NumBuffer;

pub use cause::{Cause, Failure};
pub use framer::{ExpectedFrame, Frame, Framer};
pub use line::{Line, is_hex, parse_decimal, parse_first_decimal, split_fields};
pub use reader::{Reply, ReplyReader};
pub use value_list::{list_contains, parse_value_lists};

/// Ends a message body and sends it.
pub const CTRL_Z: u8 = 0x1A;
/// Ends a message body and discards it.
pub const ESC: u8 = 0x1B;
/// Erases the last byte of a command line or a text-mode body.
pub const BACKSPACE: u8 = 0x08;

/// The driver writes this in place of the PIN, which only the guard knows.
pub const PIN_PLACEHOLDER: &str = "<pin>";
/// The privacy filter replaces a third party's data with this.
pub const PRIVATE_PLACEHOLDER: &str = "<private>";
/// The prefix of the placeholder for an IMEI, IMSI or ICCID. Within one run, equal numbers get equal placeholders.
pub const ID_PLACEHOLDER_START: &str = "<id:";

/// Appends a number in decimal, without the overhead of `fmt`.
#[inline]
pub fn push_number(output: &mut Vec<u8>, number: u64) {
    output.extend_from_slice(number.format_into(&mut NumBuffer::new()).as_bytes());
}

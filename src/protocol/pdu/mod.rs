//! Encoding and decoding of SMS PDUs (3GPP TS 23.040 and 23.038), in the hex form that AT commands use.

mod address;
mod address_text;
pub mod gsm7;
mod header;
mod incoming;
mod joiner;
mod layout;
mod septets;
mod submit;
mod time;
mod ucs2;
mod user_data;
mod wire;

pub use address::Address;
pub use address_text::BadAddress;
pub use header::Concat;
pub use incoming::{Deliver, Incoming, ReportStatus, StatusReport};
pub use joiner::Joiner;
pub use layout::{Alphabet, Layout};
pub use submit::Submit;
pub use time::{Timestamp, Validity};
pub use user_data::UserData;
pub use wire::tpdu_length;

/// An error in parsing or building a PDU.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum PduError {
    /// A character is not a hex digit, or the digit count is odd.
    #[error("the PDU is not an even number of hex digits")]
    NotHex,
    /// Octets are missing.
    #[error("the PDU ends before its last field")]
    Truncated,
    /// Octets follow the last field.
    #[error("the PDU has octets after its last field")]
    TrailingOctets,
    /// The message type indicator has this unexpected value.
    #[error("the PDU has message type {0}, which is not valid in this direction")]
    WrongType(u8),
    /// An address is malformed.
    #[error("an address in the PDU does not match its length")]
    BadAddress,
    /// The user data header is malformed.
    #[error("the user data header does not match its length")]
    BadHeader,
    /// The content exceeds 140 octets.
    #[error("the user data does not fit in one part")]
    TooLong,
    /// The text exceeds the capacity of a multipart message.
    #[error("the text needs more than 255 parts")]
    TooManyParts,
    /// A character cannot be encoded.
    #[error("the text has a character that is not in its alphabet")]
    NotInAlphabet,
}

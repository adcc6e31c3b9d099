//! The SMS commands of 3GPP TS 27.005, and the argument types that they share.

pub mod configuration;
pub mod long_messages;
pub mod receive;
pub mod send;

use strum::VariantArray;

use super::spec::Context;
use crate::protocol::at::{Cause, parse_decimal};
use crate::protocol::pdu::Address;
use crate::sim::modem::{Charset, INVALID_TEXT_PARAMETER, MessageStatus};

impl Context<'_, '_> {
    /// Parses the number at `index`, which most vendors require in quotes.
    pub fn parse_number(&self, index: usize) -> Result<Address, Cause> {
        let charset = self.modem.settings.charset;
        let text = self.arguments.get_text(index).filter(|_| {
            self.arguments.has_quoted_string() || self.modem.get_vendor_spec().sms.accepts_unquoted_numbers
        });
        let decode_error = if charset == Charset::Ucs2 { Cause::Error } else { INVALID_TEXT_PARAMETER };
        charset.decode_number(text.ok_or(INVALID_TEXT_PARAMETER)?).ok_or(decode_error)
    }

    /// Parses the number at `index`, with the optional type of address after it.
    pub fn parse_address(&self, index: usize) -> Result<Address, Cause> {
        let address = self.parse_number(index)?;
        match self.arguments.get_text(index + 1).map(parse_decimal) {
            None => Ok(address),
            Some(Some(128..=255)) if address.is_international() => Ok(address),
            Some(Some(type_of_address @ 128..=255)) => Ok(address.with_toa(type_of_address as u8)),
            Some(_) => Err(INVALID_TEXT_PARAMETER),
        }
    }

    /// Parses a `<stat>`, which is a name in text mode and a number in PDU mode.
    fn parse_message_status(&self, argument: &[u8]) -> Result<MessageStatus, Cause> {
        let settings = &self.modem.settings;
        if settings.is_text_mode {
            let mut statuses = MessageStatus::VARIANTS.iter().copied();
            statuses
                .find(|&status| settings.charset.matches_keyword(argument, status.into()))
                .ok_or(INVALID_TEXT_PARAMETER)
        } else {
            parse_decimal(argument)
                .and_then(|code| MessageStatus::VARIANTS.get(code as usize))
                .copied()
                .ok_or(Cause::Error)
        }
    }
}

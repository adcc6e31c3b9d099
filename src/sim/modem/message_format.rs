//! The format of messages in responses and URCs, in PDU mode and in text mode (TS 27.005 3.4 and 4).

use super::charset::{decode_hex, encode_hex};
use super::storage::StoredMessage;
use super::text_mode::format_validity;
use super::{MessageContent, SimModem};
use crate::protocol::pdu::{Address, Alphabet, Concat, Incoming, StatusReport, UserData};

/// The response or URC that carries a message, which determines its header fields.
#[derive(Clone, Copy, PartialEq)]
pub enum HeaderFormat {
    /// `+CMT` and `+CDS`
    Indication,
    /// `+CMGR`
    Read,
    /// `+CMGL`
    List,
}

impl SimModem<'_> {
    /// Formats a `+CMGR` or `+CMGL` response from its `<stat>` on. With `format_fields`, a part of a concatenated message
    /// gets those further header fields in text mode.
    pub(in crate::sim) fn format_stored_message(
        &mut self,
        message: &StoredMessage,
        format: HeaderFormat,
        format_fields: Option<fn(Concat) -> String>,
    ) -> Vec<u8> {
        let status = match self.settings.is_text_mode {
            true => format!("\"{}\",", message.status),
            false => format!("{},", message.status as u8),
        };
        let concat = message.content.get_user_data().and_then(UserData::concat);
        let fields = format_fields.zip(concat).map(|(format_fields, concat)| format_fields(concat));
        let mut text = self.format_message_with_fields(&message.content, format, fields);
        if self.behavior.drops_bytes_of_stored_messages && self.rng.sample_one_in(4) {
            let body_start = memchr::memchr(b'\n', &text).map_or(0, |line_end| line_end + 1);
            let body_length = text.len() - body_start;
            text.drain(body_start + body_length / 3..body_start + body_length / 2);
        }
        [status.as_bytes(), &text].concat()
    }

    pub(in crate::sim) fn is_output_backlog_full(&self) -> bool {
        self.output.is_backlog_full()
    }

    /// Formats the header fields after the index and status, and the body line if there is one.
    pub(super) fn format_message(&self, content: &MessageContent, format: HeaderFormat) -> Vec<u8> {
        self.format_message_with_fields(content, format, None)
    }

    fn format_message_with_fields(
        &self,
        content: &MessageContent,
        format: HeaderFormat,
        concat_fields: Option<String>,
    ) -> Vec<u8> {
        let mut hex = Vec::new();
        let tpdu_length = match content {
            MessageContent::Incoming(incoming) => incoming.write_hex(&mut hex),
            MessageContent::Outgoing(submit) => submit.write_hex(&mut hex),
        };
        if self.settings.is_text_mode {
            let first_octet = decode_hex(&hex[hex.len() - 2 * tpdu_length..]).and_then(|tpdu| tpdu.first().copied());
            return self.format_text_message(content, format, first_octet.unwrap_or(0), concat_fields);
        }
        let is_report = content.get_user_data().is_none();
        let padding_length = if is_report { self.behavior.status_report_padding } else { 0 };
        hex.resize(hex.len() + 2 * padding_length, b'F');
        let has_alpha_field = !is_report || format != HeaderFormat::Indication;
        let alpha_field =
            if has_alpha_field { format!("{},", self.get_vendor_spec().sms.empty_alpha_field) } else { String::new() };
        [format!("{alpha_field}{}\r\n", tpdu_length + padding_length).as_bytes(), &hex].concat()
    }

    fn format_text_message(
        &self,
        content: &MessageContent,
        format: HeaderFormat,
        first_octet: u8,
        concat_fields: Option<String>,
    ) -> Vec<u8> {
        let behavior = &self.get_vendor_spec().sms;
        let fields = match content {
            MessageContent::Incoming(Incoming::Report(report)) => {
                return self.format_text_report(report, first_octet).into_bytes();
            }
            MessageContent::Incoming(Incoming::Deliver(deliver)) => TextFields {
                address: deliver.from,
                pid: deliver.pid,
                data: &deliver.data,
                timestamp: format!(",\"{}\"", deliver.time),
                validity: String::new(),
            },
            MessageContent::Outgoing(submit) => TextFields {
                address: submit.to,
                pid: submit.pid,
                data: &submit.data,
                timestamp: if format == HeaderFormat::List { ",".to_owned() } else { String::new() },
                validity: format!(",{}", format_validity(submit.validity)),
            },
        };
        let TextFields { address, pid, data, timestamp, validity } = fields;
        let (body, body_length) =
            self.format_text_body(data, concat_fields.is_some() || behavior.hides_concatenation_header);
        let details = match format {
            _ if !self.settings.shows_header_details => String::new(),
            HeaderFormat::List => format!(",{},{body_length}", address.toa()),
            HeaderFormat::Indication | HeaderFormat::Read => {
                let smsc = self.format_address(self.settings.get_smsc_address());
                format!(",{},{first_octet},{pid},{}{validity},{smsc},{body_length}", address.toa(), data.dcs())
            }
        };
        let address = self.settings.charset.quote_address(address);
        let header = format!(
            "{address},{}{timestamp}{details}{}\r\n",
            behavior.empty_alpha_field,
            concat_fields.unwrap_or_default()
        );
        [header.as_bytes(), &body].concat()
    }

    fn format_text_report(&self, report: &StatusReport, first_octet: u8) -> String {
        let StatusReport { reference, to, submitted, discharged, status, .. } = report;
        format!("{first_octet},{reference},{},\"{submitted}\",\"{discharged}\",{status}", self.format_address(*to))
    }

    /// Returns the body, and its length in characters for a text or in octets for hex.
    fn format_text_body(&self, data: &UserData, hides_concatenation: bool) -> (Vec<u8>, usize) {
        let hidden_length = if hides_concatenation && data.concat().is_some() { data.header().len() } else { 0 };
        if data.alphabet() == Alphabet::Gsm7 && data.header().len() == hidden_length {
            let text = data.to_text();
            (self.settings.charset.encode(&text), text.chars().count())
        } else {
            let octets = &data.as_octets()[hidden_length..];
            (encode_hex(octets), octets.len())
        }
    }

    /// Formats `"<number>",<type of address>`.
    pub(in crate::sim) fn format_address(&self, address: Address) -> String {
        format!("{},{}", self.settings.charset.quote_address(address), address.toa())
    }
}

/// The fields of a text-mode header that SMS-DELIVER and SMS-SUBMIT provide differently.
struct TextFields<'a> {
    address: Address,
    pid: u8,
    data: &'a UserData,
    /// With its leading comma, or empty if the header has no such field. The same holds for `validity`.
    timestamp: String,
    validity: String,
}

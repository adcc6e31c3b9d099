//! The log of SMS Server Tools 3 at level 7, as a file or in syslog. It joins the lines of a response with spaces.
//!
//! ```text
//! 2024-01-15 12:00:02,7, GSM1: -> AT+CMGS=19
//! 2024-01-15 12:00:04,7, GSM1: <- +CMGS: 85 OK
//! ```

use super::{DecodedLine, Decoder, Traffic, parse_line_timestamp, split_around};
use crate::protocol::at::{CTRL_Z, is_hex};
use crate::report::import::escapes::decode_escapes;
use crate::report::import::syntax::{is_command, is_information};

const PDU_DIGITS_MIN: usize = 24;
/// Each of these is a line of its own.
const SINGLE_WORD_LINES: [&[u8]; 5] = [b"OK", b"ERROR", b"RING", b"RDY", b">"];

#[derive(Default)]
pub struct SmstoolsDecoder {
    unescaped: Vec<u8>,
    bytes: Vec<u8>,
    /// The modem of the last line, if that was a response. With `log_single_lines = no`, lines without a header
    /// continue it.
    response_channel: Option<Vec<u8>>,
}

/// Returns the name of the modem, and the text after it.
pub fn split_header(line: &[u8]) -> Option<(&[u8], &[u8])> {
    let has_level = |&offset: &usize| matches!(line[offset..], [b',', b'0'..=b'7', b',', b' ', ..]);
    let entry = match memchr::memchr_iter(b',', line).take(2).find(has_level) {
        Some(offset) => &line[offset + 4..],
        None => {
            let (header, entry) = split_around(line, b": ")?;
            let program = header.rsplit(|&byte| byte == b' ').next()?;
            (program == b"smsd" || program.starts_with(b"smsd[")).then_some(entry)?
        }
    };
    split_around(entry, b": ").filter(|(name, _)| !name.contains(&b' '))
}

/// Sets `output` to `response` with a line end in place of each space that has replaced one.
fn restore_line_ends(response: &[u8], output: &mut Vec<u8>) {
    output.clear();
    // smstools appends its own explanation to an error code.
    let explained_error = split_around(response, b"ERROR: ").and_then(|(_, code)| split_around(code, b" ("));
    let mut rest =
        explained_error.map_or(response, |(_, explanation)| &response[..response.len() - explanation.len() - 2]);
    let mut has_line_ended = true;
    while !rest.is_empty() {
        let (word, tail) = split_around(rest, b" ").unwrap_or((rest, &[]));
        let is_whole_line = SINGLE_WORD_LINES.contains(&word)
            || word.len() >= PDU_DIGITS_MIN && is_hex(word.trim_suffix(&[CTRL_Z]))
            || output.is_empty() && is_command(word);
        let starts_line = has_line_ended || is_whole_line || is_information(rest) || rest.starts_with(b"NO CARRIER");
        output.push(if starts_line { b'\n' } else { b' ' });
        output.extend_from_slice(word);
        has_line_ended = is_whole_line;
        rest = tail;
    }
    output.push(b'\n');
}

impl Decoder for SmstoolsDecoder {
    fn decode_line<'a>(&'a mut self, line: &'a [u8]) -> Option<DecodedLine<'a>> {
        let Some((channel, text)) = split_header(line) else {
            let channel = self.response_channel.as_deref().filter(|_| parse_line_timestamp(line).is_none())?;
            restore_line_ends(line, &mut self.bytes);
            return Some(DecodedLine { channel, timestamp: None, traffic: Traffic::Read(&self.bytes) });
        };
        let response = text.strip_prefix(b"<-").or_else(|| text.strip_prefix(b"Unexpected input:"));
        match response {
            Some(_) => channel.clone_into(self.response_channel.get_or_insert_default()),
            None => self.response_channel = None,
        }
        let traffic = if let Some(response) = response {
            decode_escapes(response.trim_ascii(), &mut self.unescaped);
            restore_line_ends(&self.unescaped, &mut self.bytes);
            Traffic::Read(&self.bytes)
        } else if let Some(bytes) = text.strip_prefix(b"-> ") {
            decode_escapes(bytes, &mut self.bytes);
            Traffic::Write(&self.bytes)
        } else {
            text.starts_with(b"write_to_modem: error").then_some(Traffic::PortError)?
        };
        Some(DecodedLine { channel, timestamp: parse_line_timestamp(line), traffic })
    }
}

//! The debug log of Kannel's bearerbox:
//!
//! ```text
//! 2024-01-15 12:00:03 [812] [6] DEBUG: AT2[modem]: --> AT+CMGS=20^M
//! 2024-01-15 12:00:03 [812] [6] DEBUG: AT2[modem]: <-- >
//! ```

use super::{DecodedLine, Decoder, Traffic, parse_line_timestamp, split_around};
use crate::report::import::escapes::decode_escapes;

#[derive(Default)]
pub struct KannelDecoder {
    bytes: Vec<u8>,
}

impl Decoder for KannelDecoder {
    fn decode_line<'a>(&'a mut self, line: &'a [u8]) -> Option<DecodedLine<'a>> {
        let (channel, text) = split_around(split_around(line, b"AT2[")?.1, b"]: ")?;
        let traffic = if let Some(bytes) = text.strip_prefix(b"--> ") {
            decode_escapes(bytes, &mut self.bytes);
            Traffic::Write(&self.bytes)
        } else if let Some(response) = text.strip_prefix(b"<-- ") {
            // With echo on, the prompt is on the line of the command.
            let is_prompt = response.starts_with(b"AT+CMGS") && response.trim_ascii_end().ends_with(b">");
            self.bytes.clear();
            self.bytes.extend_from_slice(if is_prompt { b">" } else { response });
            self.bytes.push(b'\n');
            Traffic::Read(&self.bytes)
        } else {
            text.starts_with(b"Couldnot write to device").then_some(Traffic::PortError)?
        };
        Some(DecodedLine { channel, timestamp: parse_line_timestamp(line), traffic })
    }
}

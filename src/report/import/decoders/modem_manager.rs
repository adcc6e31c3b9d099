//! The debug log of ModemManager, as a file or in the journal. Releases before 1.14 write `(ttyUSB2):` for the port.
//!
//! ```text
//! <debug> [1705320003.380860] [modem0/ttyUSB2/at] --> 'AT+CMGS=18<CR><LF>'
//! <debug> [1705320003.380868] [modem0/ttyUSB2/at] <-- '<CR><LF>> '
//! ```

use super::{DecodedLine, Decoder, Traffic, parse_line_timestamp, split_around};
use crate::report::import::escapes::decode_escapes;

#[derive(Default)]
pub struct ModemManagerDecoder {
    bytes: Vec<u8>,
}

/// Splits `header` into what precedes the port, and the last component of the port's name.
fn split_port(header: &[u8]) -> Option<(&[u8], &[u8])> {
    let header = header.trim_ascii_end().trim_suffix(b":");
    let path = header.strip_suffix(b"/at]").or_else(|| header.strip_suffix(b")"))?;
    let start = memchr::memrchr2(b'[', b'(', path)?;
    Some((&path[..start], path[start + 1..].rsplit(|&byte| byte == b'/').next()?))
}

impl Decoder for ModemManagerDecoder {
    fn decode_line<'a>(&'a mut self, line: &'a [u8]) -> Option<DecodedLine<'a>> {
        let line = line.trim_ascii_end();
        let (header, traffic) = match split_around(line, b"'") {
            Some((header, quoted)) => {
                let is_write = header.ends_with(b"--> ");
                let header = header.strip_suffix(if is_write { b"--> " } else { b"<-- " })?;
                let traffic = match quoted.strip_suffix(b"'") {
                    Some(text) => {
                        decode_escapes(text, &mut self.bytes);
                        if is_write { Traffic::Write(&self.bytes) } else { Traffic::Read(&self.bytes) }
                    }
                    None => Traffic::Damaged,
                };
                (header, traffic)
            }
            None => (line.strip_suffix(b"unexpected port hangup!")?, Traffic::PortError),
        };
        let (header, channel) = split_port(header)?;
        // Its own timestamp follows the log level, and is finer than that of the journal.
        let own_timestamp = split_around(header, b"> ").and_then(|(_, rest)| parse_line_timestamp(rest));
        Some(DecodedLine { channel, timestamp: own_timestamp.or_else(|| parse_line_timestamp(line)), traffic })
    }
}

//! Decides what an imported log keeps of the AT traffic.
//!
//! Another program also dials, reads phonebooks and sends credentials, which the filter of a real port never has to
//! handle. So arguments and values are kept only if they are known to be harmless, and then pass that filter too.

use super::syntax::{is_information, is_known_text, strip_command};
use crate::host::guard::PrivacyFilter;
use crate::protocol::at::{Line, PIN_PLACEHOLDER, PRIVATE_PLACEHOLDER};

/// The commands whose arguments are kept.
const SMS_COMMANDS: [&str; 7] = ["AT+CMGS=", "AT+CSCS=", "AT+CPMS=", "AT+CSCA=", "AT+CSMP=", "AT+CMGL=", "AT+COPS="];
/// The responses and URCs whose values are left to the filter.
const SMS_RESPONSES: [&[u8]; 20] = [
    b"+CPIN", b"+CREG", b"+CGREG", b"+CEREG", b"+COPS", b"+CSCS", b"+CSCA", b"+CPMS", b"+CMTI", b"+CDSI", b"+CMT",
    b"+CDS", b"+CMGR", b"+CMGL", b"+CGMI", b"+CGMM", b"+CGMR", b"+GMI", b"+GMM", b"+GMR",
];
/// A PIN has more digits than this.
const CODE_DIGITS_MAX: usize = 3;

pub struct TrafficFilter {
    filter: PrivacyFilter,
    output: Vec<u8>,
}

/// Whether `value` consists only of short numbers and punctuation, as `2,1,0` and `(0-2),?` do.
fn has_only_codes(value: &[u8]) -> bool {
    let is_code = |digits: &[u8]| digits.len() <= CODE_DIGITS_MAX && digits.iter().all(u8::is_ascii_digit);
    let is_range_list = value.starts_with(b"(");
    value
        .split(|byte| b",?".contains(byte) || is_range_list && b"()-".contains(byte))
        .map(<[u8]>::trim_ascii)
        .all(is_code)
}

impl TrafficFilter {
    pub fn new() -> TrafficFilter {
        TrafficFilter { filter: PrivacyFilter::new(&[], false), output: Vec::new() }
    }

    /// Returns the bytes to record for the command line `command`.
    pub fn filter_command(&mut self, command: &[u8]) -> &[u8] {
        self.output.clear();
        // `D` may follow other basic commands, and takes the rest of the line.
        let mut basic_commands = command.iter().take_while(|&&byte| byte.is_ascii_alphanumeric() || byte == b' ');
        let dial_offset = basic_commands.position(|byte| byte.eq_ignore_ascii_case(&b'D'));
        let mut rest = dial_offset.map_or(command, |offset| &command[..=offset]);
        // Each iteration handles one command of a chain.
        while !rest.is_empty() {
            let name_end = rest.iter().position(|byte| b"=\"".contains(byte)).map_or(rest.len(), |index| index + 1);
            let end = memchr::memchr(b';', &rest[name_end..]).map_or(rest.len(), |offset| name_end + offset);
            let (name, argument) = rest[..end].split_at(name_end);
            self.output.extend_from_slice(name);
            if !has_only_codes(argument) && !SMS_COMMANDS.iter().any(|kept| strip_command(name, kept).is_some()) {
                let is_pin = strip_command(name, "AT+CPIN=").is_some();
                self.output.extend_from_slice(if is_pin { PIN_PLACEHOLDER } else { PRIVATE_PLACEHOLDER }.as_bytes());
                break;
            }
            self.output.extend_from_slice(argument);
            rest = &rest[end..];
        }
        if dial_offset.is_some() {
            self.output.extend_from_slice(PRIVATE_PLACEHOLDER.as_bytes());
        }
        self.output.push(b'\r');
        self.filter.handle_write(&self.output);
        &self.output
    }

    /// Returns the bytes to record for `raw`, which parses as `line`. With `is_text_expected`, a line without a
    /// prefix is an identification or an inbound message, and otherwise it is dropped.
    pub fn filter_line(&mut self, raw: &[u8], line: Line<'_>, is_text_expected: bool) -> &[u8] {
        self.output.clear();
        let parts: [&[u8]; 3] = match line {
            // These are most of the lines, and are too short for private data.
            Line::Ok | Line::Reference(_) if raw.len() <= b"+CMGS: 255".len() && !is_text_expected => {
                self.output.extend([b"\r\n", raw, b"\r\n"].into_iter().flatten());
                return &self.output;
            }
            Line::Ok | Line::Error(_) | Line::Reference(_) | Line::Banner => [raw, b"", b""],
            Line::Info { name, value } if SMS_RESPONSES.contains(&name) || has_only_codes(value) => [raw, b"", b""],
            Line::Info { name, .. } if is_information(raw.trim_ascii()) => {
                [name, b": ", PRIVATE_PLACEHOLDER.as_bytes()]
            }
            Line::Text(text) if is_text_expected || is_known_text(text) => [raw, b"", b""],
            _ => return &[],
        };
        for bytes in [&b"\r\n"[..]].into_iter().chain(parts).chain([&b"\r\n"[..]]) {
            self.filter.filter_input(bytes, &mut self.output);
        }
        if self.output.trim_ascii().is_empty() { &[] } else { &self.output }
    }
}

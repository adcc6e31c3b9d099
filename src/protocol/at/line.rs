//! Classifies a line from a modem, and splits it into fields.

use super::{CTRL_Z, Cause};

/// Lines that a modem prints only as it starts.
const BOOT_BANNERS: [&[u8]; 7] =
    [b"RDY", b"START", b"^SYSSTART", b"+SYSSTART", b"SYSSTART", b"APP RDY", b"MODEM:STARTUP"];
const VENDOR_ERRORS: [&[u8]; 4] = [b"ERROR", b"COMMAND NOT SUPPORT", b"TOO MANY PARAMETERS", b"Command aborted"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Line<'a> {
    Ok,
    /// Any final result that is a failure.
    Error(Cause),
    /// `+CMGS: n`, the only confirmation of a submission.
    Reference(u8),
    /// `+NAME: value`, or the same with a vendor's prefix character, which `name` includes.
    Info {
        name: &'a [u8],
        value: &'a [u8],
    },
    /// The modem has just started.
    Banner,
    /// The echo of a command line.
    Echo(&'a [u8]),
    /// Anything else, such as a PDU, a model name or `RING`.
    Text(&'a [u8]),
}

impl<'a> Line<'a> {
    #[inline(always)]
    pub fn parse(raw: &'a [u8]) -> Line<'a> {
        let line = strip_noise(raw);
        match line {
            b"OK" | b"0" => Line::Ok,
            b"4" => Line::Error(Cause::Error),
            [b'+', b'C', b'M', b'G', b'S', b':', value @ ..] => Line::parse_reference(line, value),
            _ => Line::parse_uncommon(line),
        }
    }

    /// Some modems count past 255. TP-MR is one octet, so a status report carries the low eight bits.
    #[inline]
    fn parse_reference(line: &'a [u8], value: &[u8]) -> Line<'a> {
        parse_first_decimal(value).map_or(Line::Text(line), |reference| Line::Reference(reference as u8))
    }

    fn parse_uncommon(line: &'a [u8]) -> Line<'a> {
        match line {
            [b'+' | b'^' | b'#' | b'*' | b'$' | b'%', ..]
                if let Some(colon) = line.iter().position(|&byte| byte == b':') =>
            {
                match (&line[..colon], line[colon + 1..].trim_ascii()) {
                    (b"+CMS ERROR", value) => Line::Error(Cause::from_response(Cause::Cms, value)),
                    (b"+CME ERROR", value) => Line::Error(Cause::from_response(Cause::Cme, value)),
                    (b"+WIND", b"3") | (b"*ATREADY", b"1") => Line::Banner,
                    (name, value) => Line::Info { name, value },
                }
            }
            // A UART that wakes from sleep can drop the first characters of a response.
            [b'C', b'M', b'G', b'S', b':', value @ ..] => Line::parse_reference(line, value),
            [b'A', b'T', ..] | [b'a', b't', ..] => Line::Echo(line),
            _ if VENDOR_ERRORS.iter().any(|error| error.eq_ignore_ascii_case(line)) => Line::Error(Cause::Error),
            _ if BOOT_BANNERS.contains(&line) => Line::Banner,
            _ if let Some(result) = find_joined_result(line) => Line::parse(result),
            _ => Line::Text(line),
        }
    }
}

/// Finds a result that follows a repeated prompt or the body's echo with no line end between them.
fn find_joined_result(line: &[u8]) -> Option<&[u8]> {
    let start = match memchr::memrchr(CTRL_Z, line) {
        Some(end_of_body) => end_of_body + 1,
        None => line.iter().position(|&byte| byte != b'>' && byte.is_ascii_graphic())?,
    };
    Some(&line[start..]).filter(|rest| start > 0 && rest.starts_with(b"+CM"))
}

/// Whitespace and unprintable bytes at either end are line noise, or an echoed Ctrl-Z or ESC.
#[inline]
fn strip_noise(mut line: &[u8]) -> &[u8] {
    while let [first, rest @ ..] = line
        && !first.is_ascii_graphic()
    {
        line = rest;
    }
    // Noise after a digit may have replaced the next one, so such a line is left unparsable.
    let end = line.iter().rposition(u8::is_ascii_graphic).map_or(0, |last| last + 1);
    let is_corrupted =
        line[..end].last().is_some_and(u8::is_ascii_digit) && line[end..].iter().any(|&byte| byte >= 0x7F || byte == 0);
    if is_corrupted { line } else { &line[..end] }
}

/// The comma-separated values of a response or command, without surrounding whitespace or quotes.
#[inline]
pub fn split_fields(value: &[u8]) -> impl Iterator<Item = &[u8]> {
    let mut is_quoted = false;
    let is_separator = move |&byte: &u8| {
        is_quoted ^= byte == b'"';
        byte == b',' && !is_quoted
    };
    value.split(is_separator).map(|field| match field.trim_ascii() {
        [b'"', inner @ .., b'"'] => inner,
        unquoted => unquoted,
    })
}

/// Parses the first of the comma-separated fields of `value` as a decimal number.
#[inline(always)]
pub fn parse_first_decimal(value: &[u8]) -> Option<u32> {
    // A single number, as in `+CMGS` and its response, needs no splitting.
    parse_decimal(value.trim_ascii_start()).or_else(|| split_fields(value).next().and_then(parse_decimal))
}

/// Parses a field that consists only of decimal digits.
#[inline]
pub fn parse_decimal(field: &[u8]) -> Option<u32> {
    let add_digit = |sum: u32, byte: &u8| sum.checked_mul(10)?.checked_add(char::from(*byte).to_digit(10)?);
    field.iter().try_fold(0, add_digit).filter(|_| !field.is_empty())
}

/// Whether `line` consists only of hexadecimal digits, as a PDU does.
pub fn is_hex(line: &[u8]) -> bool {
    !line.is_empty() && line.iter().all(u8::is_ascii_hexdigit)
}

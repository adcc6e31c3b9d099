//! Recognises AT traffic among other text.

use crate::protocol::at::parse_decimal;

/// The first character of the name of an extended command, response or URC.
const NAME_PREFIXES: &[u8] = b"+^#$%*!@";
/// The basic commands of V.250, without `D`.
const BASIC_COMMAND_LETTERS: &[u8] = b"ACEFHIKLMOQSVWXZ";
/// URCs and results that consist of words.
const KNOWN_TEXTS: [&[u8]; 8] =
    [b"RING", b"NO CARRIER", b"BUSY", b"NO ANSWER", b"Call Ready", b"SMS Ready", b"SMS DONE", b"NORMAL POWER DOWN"];

/// The `<length>` or the `<da>` of a send command.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum SendArgument {
    PduLength(u32),
    Recipient(Vec<u8>),
    /// The source does not show the command, or the command sends a stored message.
    #[default]
    Unknown,
}

/// Returns the length of the name at the start of `text`, such as `+CSQ`.
fn measure_name(text: &[u8]) -> Option<usize> {
    let [prefix, first_letter, rest @ ..] = text else { return None };
    let length = 2 + rest.iter().take_while(|byte| byte.is_ascii_alphanumeric()).count();
    (NAME_PREFIXES.contains(prefix) && first_letter.is_ascii_alphabetic()).then_some(length)
}

/// Whether all of `line` is a command line. A word such as `ATTENTION` is not.
pub fn is_command(line: &[u8]) -> bool {
    let ([b'A', b'T', body @ ..] | [b'a', b't', body @ ..]) = line else { return false };
    let mut rest = body;
    loop {
        rest = match rest {
            [] => return true,
            [b'D' | b'd', number @ ..] => return number.iter().any(u8::is_ascii_digit),
            [b' ', tail @ ..] if measure_name(tail).is_some() || tail.get(1).is_some_and(u8::is_ascii_digit) => tail,
            [b'&' | b'\\', letter, tail @ ..] if letter.is_ascii_alphabetic() => tail,
            [b'0'..=b'9' | b'=' | b'?' | b';', tail @ ..] if rest.len() < body.len() => tail,
            [letter, tail @ ..]
                if BASIC_COMMAND_LETTERS.contains(&letter.to_ascii_uppercase())
                    && !tail.first().is_some_and(u8::is_ascii_alphabetic) =>
            {
                tail
            }
            _ => {
                let Some(name_length) = measure_name(rest) else { return false };
                return matches!(rest.get(name_length), None | Some(b'=' | b'?' | b';'));
            }
        };
    }
}

/// Whether `line` starts like an information response or a URC, such as `+CSQ: 20,0`.
pub fn is_information(line: &[u8]) -> bool {
    measure_name(line).is_some_and(|length| {
        !line[..length].iter().any(u8::is_ascii_lowercase)
            && (line[length..].starts_with(b":") || line[length..].starts_with(b" ERROR:"))
    })
}

pub fn is_known_text(line: &[u8]) -> bool {
    KNOWN_TEXTS.contains(&line)
}

/// Returns what follows `prefix` in `command`, which may be in either case.
pub fn strip_command<'a>(command: &'a [u8], prefix: &str) -> Option<&'a [u8]> {
    let (start, rest) = command.split_at_checked(prefix.len())?;
    start.eq_ignore_ascii_case(prefix.as_bytes()).then_some(rest)
}

/// Returns the argument of `command` if that is `AT+CMGS`, or a chain that ends with it.
pub fn parse_send_command(command: &[u8]) -> Option<SendArgument> {
    let last_command = command.get(2..)?.rsplit(|&byte| byte == b';').next()?.trim_ascii_start();
    let argument = strip_command(last_command, "+CMGS=")?.trim_ascii();
    let first_field = argument.split(|&byte| byte == b',').next()?;
    match parse_decimal(argument) {
        Some(length @ ..=255) => Some(SendArgument::PduLength(length)),
        _ if argument == b"?" || first_field.contains(&b' ') && !first_field.ends_with(b"\"") => None,
        _ => Some(SendArgument::Recipient(first_field.trim_prefix(b"\"").trim_suffix(b"\"").to_vec())),
    }
}

//! Decodes the notations in which programs print control characters.

use crate::protocol::at::{CTRL_Z, ESC};

/// Each is compared without regard to case.
const NOTATIONS: [(&str, u8); 40] = [
    ("\\r", b'\r'),
    ("\\n", b'\n'),
    ("\\\"", b'"'),
    ("\\\\", b'\\'),
    ("\\x0d", b'\r'),
    ("\\x0a", b'\n'),
    ("\\x1a", CTRL_Z),
    ("\\x1b", ESC),
    ("\\u001a", CTRL_Z),
    ("\\032", CTRL_Z),
    ("\\033", ESC),
    // ModemManager prints decimal codes.
    ("\\26", CTRL_Z),
    ("\\27", ESC),
    ("<CR>", b'\r'),
    ("<LF>", b'\n'),
    ("<SUB>", CTRL_Z),
    ("<ESC>", ESC),
    ("<Ctrl-Z>", CTRL_Z),
    ("<Ctrl+Z>", CTRL_Z),
    ("<Ctrl Z>", CTRL_Z),
    ("<CtrlZ>", CTRL_Z),
    ("<0x1a>", CTRL_Z),
    ("<1a>", CTRL_Z),
    ("<26>", CTRL_Z),
    ("[CR]", b'\r'),
    ("[LF]", b'\n'),
    ("[0d]", b'\r'),
    ("[0a]", b'\n'),
    ("[1a]", CTRL_Z),
    ("[Ctrl-Z]", CTRL_Z),
    ("[Ctrl+Z]", CTRL_Z),
    // The octal codes of rsyslog.
    ("#015", b'\r'),
    ("#012", b'\n'),
    ("#032", CTRL_Z),
    ("␍", b'\r'),
    ("␊", b'\n'),
    ("␚", CTRL_Z),
    ("␛", ESC),
    ("^Z", CTRL_Z),
    ("^[", ESC),
];

const fn is_notation_start(byte: u8) -> bool {
    matches!(byte, b'\\' | b'<' | b'[' | b'#' | b'^' | 0xE2)
}

/// Sets `output` to `text` with each notation replaced by its character.
pub fn decode_escapes(mut text: &[u8], output: &mut Vec<u8>) {
    output.clear();
    while let Some(offset) = text.iter().position(|&byte| is_notation_start(byte)) {
        output.extend_from_slice(&text[..offset]);
        let (byte, length) = match &text[offset..] {
            // Huawei's URCs start with a caret too, as in `^MODE:`.
            [b'^', letter @ (b'M' | b'J'), rest @ ..] if !is_urc_name(rest) => (letter - b'@', 2),
            [b'^', _, rest @ ..] if is_urc_name(rest) => (b'^', 1),
            [first, b' ' | b'-' | b'<', ..] => (*first, 1),
            rest => find_notation(rest).unwrap_or((rest[0], 1)),
        };
        output.push(byte);
        text = &text[offset + length..];
    }
    output.extend_from_slice(text);
}

fn find_notation(text: &[u8]) -> Option<(u8, usize)> {
    let is_prefix = |notation: &[u8]| {
        notation[0] == text[0] && text.get(..notation.len()).is_some_and(|start| start.eq_ignore_ascii_case(notation))
    };
    NOTATIONS
        .iter()
        .find(|(notation, _)| is_prefix(notation.as_bytes()))
        .map(|(notation, byte)| (*byte, notation.len()))
}

/// Whether `text` starts with the remainder of the name of a command or URC.
fn is_urc_name(text: &[u8]) -> bool {
    let length = text.iter().take_while(|byte| byte.is_ascii_uppercase()).count();
    length > 0 && !text.starts_with(b"AT") && matches!(text.get(length), Some(b':' | b'=' | b'?'))
}

/// Appends the bytes of a dump such as `41 54 0D` to `output`. Returns `None` if `dump` is anything else.
pub fn decode_hex_dump(dump: &[u8], output: &mut Vec<u8>) -> Option<()> {
    for digits in dump.trim_ascii().split(|&byte| byte == b' ') {
        output.extend(const_hex::decode_to_array::<_, 1>(digits).ok()?);
    }
    Some(())
}

//! Escapes and formats untrusted text for a terminal.

use std::fmt::Write;

const EXCERPT_CHARACTERS: usize = 40;
const DIGIT_SEPARATORS: &[u8] = b" -./()";
const CONSECUTIVE_SEPARATORS_MAX: usize = 2;

/// Escapes control and bidirectional characters, so that the result is one printable line.
pub fn escape_control_chars(text: &str) -> String {
    let mut output = String::with_capacity(text.len() + 16);
    let mut copied_length = 0;
    // Only these bytes can start an unprintable character, so the others need no decoding.
    let candidates = text.bytes().enumerate().filter(|(_, byte)| matches!(byte, ..0x20 | 0x7f | 0xc2 | 0xe2 | 0xef));
    for (offset, c) in candidates.filter_map(|(offset, _)| Some((offset, text[offset..].chars().next()?))) {
        output += &text[copied_length..offset];
        push_escaped(&mut output, c);
        copied_length = offset + c.len_utf8();
    }
    output + &text[copied_length..]
}

/// Escapes AT traffic, so that the result is one printable line.
pub fn escape_bytes(bytes: &[u8]) -> String {
    let mut output = String::with_capacity(bytes.len());
    for &byte in bytes {
        match byte {
            0x80.. => _ = write!(output, "\\x{byte:02x}"),
            _ => push_escaped(&mut output, char::from(byte)),
        }
    }
    output
}

/// Returns the start of `text`, escaped and quoted.
pub fn format_excerpt(text: &str) -> String {
    format!("\"{}\"", escape_control_chars(&truncate_text(text, EXCERPT_CHARACTERS)))
}

/// Truncates `text` to `max_characters`, and appends an ellipsis if it was longer.
pub fn truncate_text(text: &str, max_characters: usize) -> String {
    match text.char_indices().nth(max_characters) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.to_owned(),
    }
}

/// Returns the length of the number at the start of `text`, including separators as in a phone number.
pub fn measure_number_length(text: &[u8], is_digit: fn(&u8) -> bool) -> usize {
    let mut length = 0;
    for (offset, byte) in text.iter().enumerate() {
        if is_digit(byte) {
            length = offset + 1;
        } else if length == 0 || !DIGIT_SEPARATORS.contains(byte) || offset - length >= CONSECUTIVE_SEPARATORS_MAX {
            break;
        }
    }
    length
}

/// Formats a count with its noun: `1 message`, `2 messages`.
pub fn format_count(count: impl TryInto<u64>, noun: &str) -> String {
    let count = count.try_into().unwrap_or(u64::MAX);
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// Formats a gsmrig command line with shell quoting.
pub fn format_command_line<'a>(args: impl IntoIterator<Item = &'a str>) -> String {
    let is_plain =
        |arg: &str| !arg.is_empty() && arg.chars().all(|c| c.is_ascii_alphanumeric() || "-_./,:+".contains(c));
    let quote_argument =
        |arg: &'a str| if is_plain(arg) { arg.into() } else { shlex::try_quote(arg).unwrap_or_default() };
    ["gsmrig"].into_iter().chain(args).map(quote_argument).collect::<Vec<_>>().join(" ")
}

/// Returns whether a terminal would interpret `c` instead of displaying it.
pub fn is_unprintable(c: char) -> bool {
    c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{fffe}' | '\u{ffff}')
}

fn push_escaped(output: &mut String, c: char) {
    match c {
        '\r' => output.push_str("\\r"),
        '\n' => output.push_str("\\n"),
        '\t' => output.push_str("\\t"),
        '\x1a' => output.push_str("<Ctrl-Z>"),
        '\x1b' => output.push_str("<ESC>"),
        c if c.is_control() => _ = write!(output, "\\x{:02x}", u32::from(c)),
        c if is_unprintable(c) => output.extend(c.escape_unicode()),
        c => output.push(c),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn exactly_the_unprintable_characters_are_escaped() {
        let all: String = (char::MIN..='\u{10000}').collect();
        let output = escape_control_chars(&all);
        assert!(!output.contains(is_unprintable));
        let filter_non_ascii = |text: &str| text.replace(|c: char| c.is_ascii() || is_unprintable(c), "");
        assert!(filter_non_ascii(&output) == filter_non_ascii(&all));
    }
}

//! Splits the body of a V.250 command line into commands.

use crate::protocol::at::{parse_decimal, parse_first_decimal, split_fields};

const NAME_BYTES_MAX: usize = size_of::<CommandKey>();

/// A command name in upper case, packed into an integer for fast lookup.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct CommandKey(u128);

impl CommandKey {
    pub fn from_name(name: &str) -> CommandKey {
        CommandKey::from_bytes(name.as_bytes())
    }

    #[inline]
    fn from_bytes(name: &[u8]) -> CommandKey {
        CommandKey(name.iter().fold(0, |key, byte| key << 8 | u128::from(byte.to_ascii_uppercase())))
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum CommandType {
    /// `+NAME`
    Execute,
    /// `+NAME?`
    Read,
    /// `+NAME=?`
    Test,
    /// `+NAME=1,2`, or a basic command with digits, such as `E0`.
    Set,
}

pub struct Command<'a> {
    /// The whole command, as the host wrote it.
    pub text: &'a [u8],
    pub key: CommandKey,
    pub command_type: CommandType,
    /// Empty unless the type is `Set`.
    pub arguments: Arguments<'a>,
}

impl Command<'_> {
    /// Formats the command in upper case with its prefix and without its arguments, which may be secret: `AT+CPIN=`.
    pub fn format_without_arguments(&self) -> String {
        let head = &self.text[..self.text.len() - self.arguments.0.len()];
        format!("AT{}", head.to_ascii_uppercase().escape_ascii())
    }
}

/// The comma-separated arguments of a command.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Arguments<'a>(&'a [u8]);

impl<'a> Arguments<'a> {
    /// The argument at `index` without its quotes, or `None` if it is omitted or empty.
    pub fn get_text(self, index: usize) -> Option<&'a [u8]> {
        split_fields(self.0).nth(index).filter(|field| !field.is_empty())
    }

    /// The argument at `index`, or `None` if it is omitted or is not a number.
    #[inline]
    pub fn get_number(self, index: usize) -> Option<u32> {
        if index == 0 { parse_first_decimal(self.0) } else { self.get_text(index).and_then(parse_decimal) }
    }

    /// All the arguments, as the host wrote them.
    pub fn get_whole_text(self) -> &'a [u8] {
        self.0
    }

    pub fn count_fields(self) -> usize {
        split_fields(self.0).count()
    }

    pub fn has_several(self) -> bool {
        self.count_fields() > 1
    }

    pub fn has_quoted_string(self) -> bool {
        self.0.contains(&b'"')
    }
}

/// Removes the next command from the front of `line`. Returns `None` on a syntax error.
#[inline(always)]
pub fn parse_command<'a>(line: &mut &'a [u8]) -> Option<Command<'a>> {
    let input = *line;
    let skip_while = |start: usize, predicate: fn(&u8) -> bool| {
        start + input[start..].iter().take_while(|byte| predicate(byte)).count()
    };
    let is_extended = matches!(input.first()?, b'+' | b'^' | b'#' | b'$' | b'%' | b'*' | b'!');
    let name_end = match input {
        _ if is_extended => skip_while(1, |byte| byte.is_ascii_alphanumeric() || *byte == b'_'),
        [b'&', letter, ..] if letter.is_ascii_alphabetic() => 2,
        [b'S' | b's', ..] => skip_while(1, u8::is_ascii_digit),
        [letter, ..] if letter.is_ascii_alphabetic() => 1,
        _ => return None,
    };
    if name_end > NAME_BYTES_MAX {
        return None;
    }
    let command_end = match &input[name_end..] {
        suffix if is_extended => name_end + find_separator(suffix),
        // A dial string extends to its semicolon, which selects a voice call (V.250 6.3.1).
        suffix if input[0].eq_ignore_ascii_case(&b'D') => input.len().min(name_end + find_separator(suffix) + 1),
        [b'?', ..] => name_end + 1,
        [b'=', ..] => skip_while(name_end + 1, u8::is_ascii_digit),
        _ => skip_while(name_end, u8::is_ascii_digit),
    };
    let (text, remainder) = input.split_at(command_end);
    let (command_type, arguments): (_, &[u8]) = match &text[name_end..] {
        b"" => (CommandType::Execute, b""),
        b"?" => (CommandType::Read, b""),
        b"=?" => (CommandType::Test, b""),
        [b'=', arguments @ ..] => (CommandType::Set, arguments),
        digits if !is_extended => (CommandType::Set, digits),
        _ => return None,
    };
    *line = remainder;
    Some(Command {
        text,
        key: CommandKey::from_bytes(&text[..name_end]),
        command_type,
        arguments: Arguments(arguments),
    })
}

/// The index of the first `;` outside quotes, or the length of `text`.
#[inline]
fn find_separator(text: &[u8]) -> usize {
    let mut is_quoted = false;
    for (index, &byte) in text.iter().enumerate() {
        is_quoted ^= byte == b'"';
        if byte == b';' && !is_quoted {
            return index;
        }
    }
    text.len()
}

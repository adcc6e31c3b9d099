//! The texts that a program supports. It is tested with no others.

use std::num::NonZeroU8;

use serde::Deserialize;

use crate::base::parse::named_enum;
use crate::base::text::{escape_control_chars, format_count};
use crate::config::scenario::{InboundTemplate, TextAlphabet};
use crate::protocol::pdu::{Layout, gsm7};

named_enum! {
    /// The characters that a program can send.
    #[derive(Default)]
    pub enum CharacterSet as "set of characters" {
        /// Letters, digits and spaces.
        Ascii,
        /// The GSM alphabet without its extension table.
        Gsm7Basic,
        /// The GSM alphabet.
        Gsm7,
        /// Everything up to U+FFFF, which leaves out most emoji.
        Ucs2,
        #[default]
        Unicode,
    }
}

named_enum! {
    /// The characters that a program can send in a text of several parts.
    #[derive(Default)]
    pub enum MultipartCharacterSet as "set of characters" {
        /// Letters, digits and spaces.
        Ascii,
        /// None of two septets or two 16-bit units, which a naive split cuts in half.
        OneUnit,
        #[default]
        Same,
    }
}

/// The `[text]` table of a target file.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct TextLimits {
    characters: CharacterSet,
    characters_in_long: MultipartCharacterSet,
    pub(super) without: String,
    pub(super) not_first: String,
    pub(super) not_last: String,
    empty: bool,
    max_parts: NonZeroU8,
    max_length: usize,
    /// The program appends line ends to a text, which are no corruption.
    pub trailing_newline: bool,
}

impl Default for TextLimits {
    fn default() -> TextLimits {
        TextLimits {
            characters: CharacterSet::Unicode,
            without: String::new(),
            not_first: String::new(),
            not_last: String::new(),
            empty: true,
            characters_in_long: MultipartCharacterSet::Same,
            max_parts: NonZeroU8::MAX,
            max_length: usize::MAX,
            trailing_newline: false,
        }
    }
}

impl TextLimits {
    /// Describes the first limit that `text` violates, if any.
    pub fn find_violation(&self, text: &str) -> Option<String> {
        let describe_character = |character: char| {
            format!("`{}` (U+{:04X})", escape_control_chars(&character.to_string()), u32::from(character))
        };
        if let Some(character) = text.chars().find(|&character| !self.allows_character(character)) {
            Some(format!("the character {}", describe_character(character)))
        } else if let Some(character) = text.chars().next().filter(|&character| self.not_first.contains(character)) {
            Some(format!("a text that starts with {}", describe_character(character)))
        } else if let Some(character) = text.chars().next_back().filter(|&character| self.not_last.contains(character))
        {
            Some(format!("a text that ends with {}", describe_character(character)))
        } else if let Some(character) = text.chars().find(self.get_split_hazard_test(text)) {
            Some(format!("the character {} in a text of several parts", describe_character(character)))
        } else if text.is_empty() && !self.empty {
            Some("an empty text".to_owned())
        } else if text.chars().count() > self.max_length {
            Some(format!("a text of more than {} characters", self.max_length))
        } else if !self.fits_part_limit(text) {
            Some(format!("a text of more than {}", format_count(self.max_parts.get(), "part")))
        } else {
            None
        }
    }

    /// Returns the text nearest to `text` that is within the limits.
    pub fn coerce_text(&self, text: &str) -> String {
        if self.find_violation(text).is_none() {
            return text.to_owned();
        }
        let is_allowed_anywhere = |character: &char| {
            self.allows_character(*character)
                && !self.not_first.contains(*character)
                && !self.not_last.contains(*character)
        };
        let filler = ('a'..='z').rev().chain('0'..='9').find(is_allowed_anywhere).unwrap_or('z');
        // A UCS-2 text remains UCS-2, so that its part boundaries are unchanged.
        let get_replacement =
            |character| gsm7::width(character).is_none().then_some('ж').filter(is_allowed_anywhere).unwrap_or(filler);
        let mut chars: Vec<char> = text
            .chars()
            .map(|character| if self.allows_character(character) { character } else { get_replacement(character) })
            .take(self.max_length)
            .collect();
        let is_split_hazard = self.get_split_hazard_test(&String::from_iter(&chars));
        for character in chars.iter_mut().filter(|character| is_split_hazard(character)) {
            *character =
                Some(get_replacement(*character)).filter(|character| !is_split_hazard(character)).unwrap_or(filler);
        }
        if let Some(first) = chars.first_mut().filter(|character| self.not_first.contains(**character)) {
            *first = filler;
        }
        let lengths: Vec<usize> = (1..=chars.len()).collect();
        chars.truncate(lengths.partition_point(|&length| self.fits_part_limit(&String::from_iter(&chars[..length]))));
        if chars.pop_if(|character| self.not_last.contains(*character)).is_some() || (chars.is_empty() && !self.empty) {
            chars.push(filler);
        }
        String::from_iter(chars)
    }

    /// Completes `template` so that its random texts have the character set and part count of these limits.
    pub(super) fn apply_to_template(&self, template: InboundTemplate) -> InboundTemplate {
        let alphabet = match self.characters {
            CharacterSet::Ascii | CharacterSet::Gsm7Basic => Some(TextAlphabet::Ascii),
            CharacterSet::Gsm7 | CharacterSet::Ucs2 => Some(TextAlphabet::Gsm7),
            CharacterSet::Unicode => None,
        };
        let max_parts = template.max_parts.or(Some(self.max_parts));
        InboundTemplate { alphabet: template.alphabet.or(alphabet), max_parts, ..template }
    }

    fn allows_character(&self, character: char) -> bool {
        !self.without.contains(character)
            && match self.characters {
                CharacterSet::Ascii => is_ascii_alphanumeric_or_space(character),
                CharacterSet::Gsm7Basic => gsm7::width(character) == Some(1),
                CharacterSet::Gsm7 => gsm7::width(character).is_some(),
                CharacterSet::Ucs2 => character.len_utf16() == 1,
                CharacterSet::Unicode => true,
            }
    }

    fn get_split_hazard_test(&self, text: &str) -> impl Fn(&char) -> bool + use<> {
        let allowed = if Layout::of(text).parts > 1 { self.characters_in_long } else { MultipartCharacterSet::Same };
        move |&character| match allowed {
            MultipartCharacterSet::Ascii => !is_ascii_alphanumeric_or_space(character),
            MultipartCharacterSet::OneUnit => gsm7::width(character) == Some(2) || character.len_utf16() == 2,
            MultipartCharacterSet::Same => false,
        }
    }

    fn fits_part_limit(&self, text: &str) -> bool {
        Layout::of(text).parts <= self.max_parts.get().into()
    }
}

fn is_ascii_alphanumeric_or_space(character: char) -> bool {
    character.is_ascii_alphanumeric() || character == ' '
}

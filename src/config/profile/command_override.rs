//! `[[modem.commands]]`: the commands that a profile adds to the simulated modem, or answers differently.

use std::fmt;
use std::str::FromStr;

use regex_lite::{Regex, RegexBuilder};
use serde::de::value::SeqAccessDeserializer;
use serde::{Deserialize, Deserializer, Serialize, de};

use crate::base::limits;
use crate::base::parse::serde_as_text;
use crate::base::time::Span;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct CommandOverride {
    #[serde(rename = "match")]
    pub pattern: CommandPattern,
    /// `OK` follows unless a line is a final result. With no lines, the modem does not respond.
    #[serde(deserialize_with = "deserialize_lines")]
    pub response: Vec<String>,
    #[serde(default, skip_serializing_if = "Span::is_zero")]
    pub delay: Span,
}

/// A regular expression that is searched for in a command, in any letter case, with and without the `AT` prefix.
#[derive(Clone, Debug)]
pub struct CommandPattern(Regex);

#[derive(Debug, thiserror::Error)]
pub enum PatternError {
    #[error("`match` is empty: write a regular expression such as '^AT\\+CSQ$'")]
    Empty,
    #[error("`match` is over the limit of {} bytes", limits::COMMAND_PATTERN_BYTES)]
    TooLong,
    #[error("`+` repeats the `T` in a regular expression, so `match` matches no command: write 'AT\\+'")]
    UnescapedPlus,
    #[error("`match` is not a valid regular expression ({0}); a literal + ? * ^ $ ( or ) needs a backslash")]
    Invalid(#[from] regex_lite::Error),
}

impl CommandPattern {
    /// `command` includes its `AT` prefix.
    pub fn is_found_in(&self, command: &str) -> bool {
        list_spellings(command).any(|text| self.0.is_match(text))
    }

    /// Like `is_found_in`, but the match must begin at the prefix or directly after it.
    pub fn is_found_at_start(&self, command: &str) -> bool {
        list_spellings(command).any(|text| self.0.find(text).is_some_and(|found| found.start() == 0))
    }
}

fn list_spellings(command: &str) -> impl Iterator<Item = &str> {
    std::iter::once(command).chain(command.strip_prefix("AT"))
}

impl FromStr for CommandPattern {
    type Err = PatternError;

    fn from_str(pattern: &str) -> Result<CommandPattern, PatternError> {
        match pattern.trim_start_matches('^').as_bytes() {
            _ if pattern.is_empty() => Err(PatternError::Empty),
            _ if pattern.len() > limits::COMMAND_PATTERN_BYTES => Err(PatternError::TooLong),
            [b'A' | b'a', b'T' | b't', b'+', ..] => Err(PatternError::UnescapedPlus),
            _ => {
                let mut builder = RegexBuilder::new(pattern);
                builder.case_insensitive(true).size_limit(limits::COMMAND_PATTERN_COMPILED_BYTES);
                Ok(CommandPattern(builder.build()?))
            }
        }
    }
}

impl fmt::Display for CommandPattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0.as_str())
    }
}

impl PartialEq for CommandPattern {
    fn eq(&self, other: &CommandPattern) -> bool {
        self.0.as_str() == other.0.as_str()
    }
}

serde_as_text!(CommandPattern, "a regular expression in quotes");

/// Accepts a list of lines, or one string, which is split at its line ends.
fn deserialize_lines<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<String>, D::Error> {
    struct LinesVisitor;

    impl<'de> de::Visitor<'de> for LinesVisitor {
        type Value = Vec<String>;

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("a list of lines, such as [\"+CSQ: 9,0\", \"OK\"]")
        }

        fn visit_str<E: de::Error>(self, text: &str) -> Result<Vec<String>, E> {
            Ok(text.lines().filter(|line| !line.is_empty()).map(str::to_owned).collect())
        }

        fn visit_seq<A: de::SeqAccess<'de>>(self, lines: A) -> Result<Vec<String>, A::Error> {
            Vec::deserialize(SeqAccessDeserializer::new(lines))
        }
    }

    deserializer.deserialize_any(LinesVisitor)
}

pub(super) fn deserialize_overrides<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<Vec<CommandOverride>, D::Error> {
    let overrides = Vec::deserialize(deserializer)?;
    if overrides.len() > limits::COMMAND_OVERRIDES {
        let limit = limits::COMMAND_OVERRIDES;
        return Err(de::Error::custom(format_args!("`modem.commands` is over the limit of {limit} entries")));
    }
    Ok(overrides)
}

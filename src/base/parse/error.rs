//! The errors of parsing user input.

use std::fmt::{self, Display};

use crate::base::limits;
use crate::base::text::escape_control_chars;

const QUOTED_CHARACTERS_MAX: usize = 60;
/// A name is suggested if it is within one edit for this many characters.
const CHARACTERS_PER_EDIT: usize = 3;
/// A shorter input is the start or a word of too many names.
const ABBREVIATION_CHARACTERS_MIN: usize = 4;

/// An invalid file or setting. The message gives the location and the cause.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub struct InputError(String);

impl InputError {
    pub(crate) fn new(cause: impl Display) -> InputError {
        InputError(escape_control_chars(&cause.to_string()))
    }

    pub(crate) fn from_location(location: impl Display, cause: impl Display) -> InputError {
        InputError::new(format_args!("{location}: {cause}"))
    }

    pub(crate) fn from_read_error(location: impl Display, error: impl Display) -> InputError {
        InputError::from_location(location, format_args!("cannot be read: {error}"))
    }
}

/// A string that is not a valid name, duration, seed or probability.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error(transparent)]
pub struct ParseError(#[from] ParseErrorKind);

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub(crate) enum ParseErrorKind {
    #[error("unknown {kind} `{input}`; {hint}")]
    UnknownName { kind: String, input: String, hint: NameHint },
    #[error("the duration `{0}` has no unit: write `{0}s` for seconds, or use ms, m or h")]
    MissingUnit(String),
    #[error("`M` in `{0}` would mean months: write `m` for minutes")]
    MonthUnit(String),
    #[error("`{0}` is not a duration such as 500ms, 3s or 10m: {1}")]
    InvalidDuration(String, humantime::DurationError),
    #[error("the duration `{0}` is over the limit of {days} days", days = limits::DURATION_DAYS)]
    DurationTooLong(String),
    #[error("the seed is empty: give a number or any text")]
    EmptySeed,
    #[error("`{0}` is not a number from 0 to 1")]
    InvalidProbability(String),
    #[error("{0} is not a probability: write a number from 0 to 1, such as 0.1 for 10%")]
    ProbabilityOutOfRange(f64),
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum NameHint {
    Closest(String),
    Choices(String),
}

impl Display for NameHint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            NameHint::Closest(name) => write!(f, "did you mean `{name}`?"),
            NameHint::Choices(names) => write!(f, "choose from {names}"),
        }
    }
}

/// Lets `?` propagate the error from a function whose error type is a string.
impl From<ParseError> for String {
    fn from(error: ParseError) -> String {
        error.to_string()
    }
}

/// Returns the error for an `input` that is not among `names`, with a close name as a suggestion, or else all of them.
pub fn make_unknown_name_error<'a>(kind: &str, input: &str, names: impl IntoIterator<Item = &'a str>) -> ParseError {
    let input: String = input.chars().take(QUOTED_CHARACTERS_MAX).collect();
    let names: Vec<&str> = names.into_iter().collect();
    let hint = match find_close_name(&input.to_lowercase(), &names) {
        Some(name) => NameHint::Closest(name.to_owned()),
        None => NameHint::Choices(names.join(", ")),
    };
    ParseErrorKind::UnknownName { kind: kind.to_owned(), input, hint }.into()
}

/// Returns the name that `input` misspells or, if there is none, the only name that contains it.
fn find_close_name<'a>(input: &str, names: &[&'a str]) -> Option<&'a str> {
    let edit_count_max = (input.chars().count() / CHARACTERS_PER_EDIT).max(1);
    let edit_counts = names.iter().map(|&name| (strsim::damerau_levenshtein(input, name), name));
    let closest = edit_counts
        .filter(|&(count, name)| count <= edit_count_max && count < name.len())
        .min_by_key(|(count, _)| *count);
    let is_abbreviation = input.len() >= ABBREVIATION_CHARACTERS_MIN;
    let mut longer_names = names.iter().copied().filter(|name| is_abbreviation && name.contains(input));
    closest.map(|(_, name)| name).or(longer_names.next().filter(|_| longer_names.next().is_none()))
}

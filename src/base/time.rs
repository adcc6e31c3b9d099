//! Time as whole microseconds from the start of a run, so that it can be logged and replayed.

use std::fmt;
use std::ops::{Add, Sub};
use std::str::FromStr;
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

use crate::base::limits;
use crate::base::parse::{ParseError, ParseErrorKind, serde_as_text};

/// An instant, measured from the start of the run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Time(u64);

/// A duration. In files and flags it is written with a unit, such as `"1.5s"`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Span(u64);

impl Time {
    /// The start of the run.
    pub const START: Time = Time(0);

    /// Returns the microseconds since the start of the run.
    pub const fn as_micros(self) -> u64 {
        self.0
    }
}

impl Span {
    /// The zero duration.
    pub const ZERO: Span = Span(0);
    /// The maximum that a file or flag may specify.
    pub(crate) const MAX_INPUT: Span = Span::secs(limits::DURATION_DAYS * 86_400);

    /// Creates a span of `micros` microseconds.
    pub const fn micros(micros: u64) -> Span {
        Span(micros)
    }

    /// Creates a span of `millis` milliseconds.
    pub const fn millis(millis: u64) -> Span {
        Span(millis.saturating_mul(1000))
    }

    /// Creates a span of `seconds` seconds.
    pub const fn secs(seconds: u64) -> Span {
        Span(seconds.saturating_mul(1_000_000))
    }

    /// Returns the duration in microseconds.
    pub const fn as_micros(self) -> u64 {
        self.0
    }

    /// Returns the duration in seconds.
    pub fn as_secs_f64(self) -> f64 {
        self.0 as f64 / 1e6
    }

    /// Returns whether the duration is zero.
    pub const fn is_zero(&self) -> bool {
        self.0 == 0
    }

    /// Multiplies the duration by `factor`, saturating on overflow.
    pub const fn times(self, factor: u64) -> Span {
        Span(self.0.saturating_mul(factor))
    }

    pub(crate) const fn saturating_sub(self, other: Span) -> Span {
        Span(self.0.saturating_sub(other.0))
    }

    /// Formats the span with at most two units, such as `1h 12m`.
    pub(crate) fn format_approximate(self) -> String {
        const UNITS: [(u64, &str); 4] = [(86_400, "d"), (3600, "h"), (60, "m"), (1, "s")];
        let seconds = self.0 / 1_000_000;
        let Some(&[(major_seconds, major_unit), (minor_seconds, minor_unit)]) =
            UNITS.windows(2).find(|pair| seconds >= pair[0].0)
        else {
            return self.round_for_display().to_string();
        };
        let major_count = seconds / major_seconds;
        match seconds % major_seconds / minor_seconds {
            0 => format!("{major_count}{major_unit}"),
            minor_count => format!("{major_count}{major_unit} {minor_count}{minor_unit}"),
        }
    }

    /// Rounds to two significant digits, for display.
    pub(crate) fn round_for_display(self) -> Span {
        self.round_to_digits(2)
    }

    /// Rounds to `digits` significant digits.
    pub(crate) fn round_to_digits(self, digits: u32) -> Span {
        let step = 10u64.pow((self.0.checked_ilog10().unwrap_or(0) + 1).saturating_sub(digits));
        Span(self.0.saturating_add(step / 2) / step * step)
    }

    /// Returns 90% of the span, which leaves a margin for scheduling delays.
    pub(crate) fn with_safety_margin(self) -> Span {
        Span(self.0 / 10 * 9)
    }
}

/// Returns the earlier of two optional deadlines.
#[inline]
pub(crate) fn min_deadline(a: Option<Time>, b: Option<Time>) -> Option<Time> {
    match (a, b) {
        (Some(a), Some(b)) => Some(a.min(b)),
        _ => a.or(b),
    }
}

impl Add<Span> for Time {
    type Output = Time;
    fn add(self, span: Span) -> Time {
        Time(self.0.saturating_add(span.0))
    }
}

impl Add for Span {
    type Output = Span;
    fn add(self, other: Span) -> Span {
        Span(self.0.saturating_add(other.0))
    }
}

impl Sub for Time {
    type Output = Span;
    fn sub(self, earlier: Time) -> Span {
        Span(self.0.saturating_sub(earlier.0))
    }
}

impl From<Span> for Duration {
    fn from(span: Span) -> Duration {
        Duration::from_micros(span.0)
    }
}

impl From<Duration> for Span {
    fn from(duration: Duration) -> Span {
        Span(u64::try_from(duration.as_micros()).unwrap_or(u64::MAX))
    }
}

impl fmt::Display for Time {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{}.{:03}s", self.0 / 1_000_000, self.0 / 1000 % 1000))
    }
}

/// The output is exact, and `FromStr` parses it.
impl fmt::Display for Span {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const MINUTE: u64 = 60_000_000;
        f.pad(&match self.0 {
            0 => "0s".to_owned(),
            micros if micros % (60 * MINUTE) == 0 => format!("{}h", micros / (60 * MINUTE)),
            micros if micros % MINUTE == 0 => format!("{}m", micros / MINUTE),
            micros @ ..1000 => format!("{micros}us"),
            micros @ ..1_000_000 => format!("{}ms", micros as f64 / 1e3),
            _ => format!("{}s", self.as_secs_f64()),
        })
    }
}

impl FromStr for Span {
    type Err = ParseError;

    fn from_str(input: &str) -> Result<Span, ParseError> {
        let text = input.trim().to_owned();
        if text.parse::<f64>().is_ok_and(|number| number > 0.0) {
            return Err(ParseErrorKind::MissingUnit(text).into());
        }
        if text.split(|c: char| !c.is_alphabetic()).any(|unit| unit == "M") {
            return Err(ParseErrorKind::MonthUnit(text).into());
        }
        match humantime::parse_duration(&text.to_lowercase()) {
            Err(error) => Err(ParseErrorKind::InvalidDuration(text, error).into()),
            Ok(duration) if duration > Span::MAX_INPUT.into() => Err(ParseErrorKind::DurationTooLong(text).into()),
            Ok(duration) => Ok(duration.into()),
        }
    }
}

serde_as_text!(Span, "a duration with a unit, in quotes, such as \"3s\"");

/// Serializes a span as a number of microseconds, as in a log.
pub(crate) mod as_micros {
    use serde::{Deserialize, Deserializer, Serializer};

    use super::Span;

    pub fn serialize<S: Serializer>(span: &Span, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_u64(span.0)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Span, D::Error> {
        u64::deserialize(deserializer).map(Span)
    }
}

/// Parses an RFC 3339 date to a Unix timestamp in seconds.
pub fn parse_unix_seconds(date: &str) -> Option<u64> {
    Some(humantime::parse_rfc3339_weak(date).ok()?.duration_since(SystemTime::UNIX_EPOCH).ok()?.as_secs())
}

//! Bounds on outcome rates, as `--expect` takes them.

use std::fmt;
use std::str::FromStr;

use crate::base::parse::{InputError, named_enum, serde_as_text};
use crate::base::rng::Probability;

named_enum! {
    /// The fraction of messages that an expectation bounds.
    pub enum Metric as "rate" {
        Sent,
        Unreachable,
        Unknown,
        Duplicates,
    }
}

/// A bound on a rate, written like `sent>=0.99`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Expectation {
    pub(crate) metric: Metric,
    pub(crate) is_lower_bound: bool,
    pub(crate) bound: Probability,
}

impl Expectation {
    /// Whether the bound is 0 or 1, so that one message can refute it and no statistical test is needed.
    #[inline]
    pub(crate) fn is_exact(self) -> bool {
        self.bound.get() == 0.0 || self.bound.get() == 1.0
    }
}

impl FromStr for Expectation {
    type Err = InputError;

    fn from_str(text: &str) -> Result<Expectation, InputError> {
        let Some((metric, bound)) = text.split_once(">=").or(text.split_once("<=")) else {
            return Err(InputError::new(format_args!(
                "`{text}` is not an expectation: write it in quotes, like 'sent>=0.99' or 'unknown<=0.001'"
            )));
        };
        // An exponent keeps the decimal digits exact, where a division would not.
        let percent = bound.trim().strip_suffix('%').and_then(|percent| format!("{}e-2", percent.trim()).parse().ok());
        let bound: Probability = percent.map_or_else(|| bound.parse(), Ok).map_err(InputError::new)?;
        let metric = metric.parse().map_err(InputError::new)?;
        let expectation = Expectation { metric, is_lower_bound: text.contains(">="), bound };
        if bound.get() == if expectation.is_lower_bound { 0.0 } else { 1.0 } {
            return Err(InputError::new(format_args!("`{text}` can never fail")));
        }
        Ok(expectation)
    }
}

impl fmt::Display for Expectation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}{}", self.metric, if self.is_lower_bound { ">=" } else { "<=" }, self.bound.get())
    }
}

serde_as_text!(Expectation, "an expectation such as \"sent>=0.99\"");

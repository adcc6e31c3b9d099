//! The failures that one scenario can show, which are those that shrinking can preserve.

use std::fmt;

use crate::checker::{ExpectationResult, Totals, Violation};
use crate::config::rules::{Expectation, Property};
use crate::config::run_config::RunConfig;

/// The rule that a failure violates. `Display` gives its name.
#[derive(Clone, Copy, Debug, PartialEq, strum::Display)]
pub enum FailedRule {
    #[strum(transparent)]
    Property(Property),
    /// Always an exact expectation, because one scenario cannot decide a statistical one.
    #[strum(transparent)]
    Expectation(Expectation),
}

#[derive(Clone, Debug)]
pub enum Failure {
    Violation(Violation),
    Expectation(ExpectationResult),
}

impl Failure {
    /// Returns every failure of one scenario, violations first. `totals` must cover only that scenario.
    pub(super) fn collect_all(
        violations: Vec<Violation>,
        run_config: &RunConfig,
        totals: &Totals,
    ) -> impl Iterator<Item = Failure> {
        let refuted = run_config.rules.expect.iter().filter(|expectation| expectation.has_counterexample(&totals.all));
        let results = refuted.map(|expectation| expectation.evaluate_counts(run_config, totals, true));
        violations.into_iter().map(Failure::Violation).chain(results.map(Failure::Expectation))
    }

    pub fn get_rule(&self) -> FailedRule {
        match self {
            Failure::Violation(violation) => FailedRule::Property(violation.property),
            Failure::Expectation(result) => FailedRule::Expectation(result.expect),
        }
    }

    pub fn as_violation(&self) -> Option<&Violation> {
        match self {
            Failure::Violation(violation) => Some(violation),
            Failure::Expectation(_) => None,
        }
    }

    /// Returns the violation as a slice of one element, or an empty slice for a failed expectation.
    pub(super) fn as_violations_mut(&mut self) -> &mut [Violation] {
        match self {
            Failure::Violation(violation) => std::slice::from_mut(violation),
            Failure::Expectation(_) => &mut [],
        }
    }

    /// Returns the index of the message that the failure is attributed to.
    pub(super) fn get_message_index(&self) -> Option<usize> {
        Some(self.as_violation()?.message?.index())
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Failure::Violation(violation) => violation.fmt(f),
            Failure::Expectation(result) => write!(f, "{} failed: {}", result.expect, result.detail),
        }
    }
}

//! Evaluation of `--expect`: a bound of 0 or 1 on every message, and any other bound by an exact binomial test.

use serde::{Deserialize, Serialize};

use super::{StateCounts, Totals};
use crate::base::parse::named_enum;
use crate::base::rng::Probability;
use crate::base::stats::{Rate, compute_required_sample_size};
use crate::config::profile::RouteMode;
use crate::config::rules::{Expectation, Metric, Property, Rules};
use crate::config::run_config::RunConfig;

const DEFAULT_FALSE_ALARM_PROBABILITY: f64 = 1e-6;

named_enum! {
    /// The result of checking a property or an expectation.
    pub enum CheckStatus as "finding" {
        Pass,
        Fail,
        /// It failed, but the run's rules allow that.
        Allowed,
        NotChecked,
    }
}

/// The result of one expectation. The field names are those of the JSON summary.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ExpectationResult {
    pub expect: Expectation,
    pub result: CheckStatus,
    pub hits: u64,
    pub sample: u64,
    pub interval: (f64, f64),
    pub false_alarm: f64,
    pub detail: String,
}

/// An expectation that cannot pass, because the planned sample is too small.
#[derive(Clone, Debug, thiserror::Error)]
#[error(
    "`{expectation}` cannot be decided: a sample of {sample_size} is too small to decide, counting {}; it takes \
     {required_size}",
    sampling.describe_unit()
)]
pub struct InsufficientSample {
    expectation: Expectation,
    sampling: Sampling,
    sample_size: u64,
    required_size: u64,
    /// The number of scenarios that gives a sufficient sample.
    pub required_scenario_count: u64,
}

/// Which messages are the trials of an expectation.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Sampling {
    AllMessages,
    AllRealMessages,
    OneMessagePerScenario,
}

impl Sampling {
    fn select_sample(expectation: Expectation, run_config: &RunConfig) -> Sampling {
        if expectation.is_exact() || run_config.profile.is_memoryless() && run_config.external_sender.is_none() {
            Sampling::AllMessages
        } else if run_config.bench.is_some() && run_config.profile.route.mode == RouteMode::Real {
            Sampling::AllRealMessages
        } else {
            Sampling::OneMessagePerScenario
        }
    }

    fn describe_unit(self) -> &'static str {
        match self {
            Sampling::AllMessages => "messages",
            Sampling::AllRealMessages => "messages as independent",
            Sampling::OneMessagePerScenario => "one message of each scenario, as its messages are not independent",
        }
    }
}

impl Expectation {
    /// Whether some message in `counts` contradicts this expectation. Only an exact one has counterexamples.
    #[inline]
    pub(crate) fn has_counterexample(self, counts: &StateCounts) -> bool {
        let rate = counts.get_rate(self.metric);
        self.is_exact() && rate.hits != if self.is_lower_bound { rate.trials } else { 0 }
    }

    /// Returns the smallest sample that is likely to reveal twice the allowed failure rate.
    fn get_required_sample_size(self, false_alarm: f64) -> u64 {
        let allowed_failure_rate = if self.is_lower_bound { 1.0 - self.bound.get() } else { self.bound.get() };
        compute_required_sample_size(allowed_failure_rate, false_alarm)
    }

    fn is_rejected_by(self, rate: Rate, false_alarm: f64) -> bool {
        let bound = self.bound.get();
        let p_value = if self.is_lower_bound { rate.compute_lower_tail(bound) } else { rate.compute_upper_tail(bound) };
        p_value <= false_alarm
    }

    /// `is_complete` is false if a signal or a truncated log left messages without a final state.
    pub(crate) fn evaluate_counts(
        self,
        run_config: &RunConfig,
        totals: &Totals,
        is_complete: bool,
    ) -> ExpectationResult {
        let sampling = Sampling::select_sample(self, run_config);
        let counts = if sampling == Sampling::OneMessagePerScenario { &totals.sampled } else { &totals.all };
        let false_alarm = if self.is_exact() { 0.0 } else { divide_false_alarm_probability(&run_config.rules) };
        let required_size = self.get_required_sample_size(false_alarm);
        let rate = counts.get_rate(self.metric);
        let is_rejected = self.is_rejected_by(rate, false_alarm);
        // If the final count is unknown, the partial count can still exceed an upper bound.
        let is_proved = is_rejected && !self.is_lower_bound && self.metric != Metric::Unknown;
        let is_observable = self.metric != Metric::Duplicates || !totals.unchecked.contains(Property::AtMostOnce);
        let measurement = format!("{rate}, counting {}", sampling.describe_unit());
        let (status, detail) = if is_proved {
            (CheckStatus::Fail, measurement)
        } else if !is_observable {
            (CheckStatus::NotChecked, "the network's truth is not known".to_owned())
        } else if is_rejected && !is_complete {
            (CheckStatus::NotChecked, format!("{measurement}; the run ended before every message had a final state"))
        } else if is_rejected {
            (CheckStatus::Fail, measurement)
        } else if rate.trials < required_size {
            (
                CheckStatus::NotChecked,
                format!("{measurement}; the sample is too small to decide, it takes {required_size}"),
            )
        } else {
            (CheckStatus::Pass, measurement)
        };
        let rate = if is_observable || is_proved { rate } else { Rate::default() };
        ExpectationResult {
            expect: self,
            result: status,
            hits: rate.hits,
            sample: rate.trials,
            interval: rate.compute_interval(0.95),
            false_alarm,
            detail,
        }
    }
}

/// Evaluates each expectation of `run_config`. `is_complete` is as for [`Expectation::evaluate_counts`].
pub fn evaluate_expectations(run_config: &RunConfig, totals: &Totals, is_complete: bool) -> Vec<ExpectationResult> {
    run_config
        .rules
        .expect
        .iter()
        .map(|expectation| expectation.evaluate_counts(run_config, totals, is_complete))
        .collect()
}

/// Checks that `scenario_count` scenarios of `message_count` messages each can decide every expectation.
/// The error names the expectation that needs the most scenarios.
pub fn check_sample_size(
    run_config: &RunConfig,
    scenario_count: u64,
    message_count: u64,
) -> Result<(), InsufficientSample> {
    let requirements = run_config.rules.expect.iter().map(|&expectation| {
        let sampling = Sampling::select_sample(expectation, run_config);
        let trials_per_scenario =
            if sampling == Sampling::OneMessagePerScenario { message_count.min(1) } else { message_count };
        let required_size = expectation.get_required_sample_size(divide_false_alarm_probability(&run_config.rules));
        InsufficientSample {
            expectation,
            sampling,
            sample_size: scenario_count.saturating_mul(trials_per_scenario),
            required_size,
            required_scenario_count: required_size.div_ceil(trials_per_scenario.max(1)),
        }
    });
    let unmet = requirements.filter(|requirement| requirement.sample_size < requirement.required_size);
    unmet.max_by_key(|requirement| requirement.required_scenario_count).map_or(Ok(()), Err)
}

/// `--false-alarm` bounds the probability of any false alarm, so the statistical expectations divide it equally.
fn divide_false_alarm_probability(rules: &Rules) -> f64 {
    let statistical_count = rules.expect.iter().filter(|expectation| !expectation.is_exact()).count();
    rules.false_alarm.map_or(DEFAULT_FALSE_ALARM_PROBABILITY, Probability::get) / statistical_count.max(1) as f64
}

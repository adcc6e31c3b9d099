//! The rates of observations that a profile predicts.

use std::collections::BTreeSet;

use super::burst_model::{MarkovChain, StateProbabilities};
use super::sample::{Observation, TimeoutRange};
use crate::base::parse::InputError;
use crate::base::time::Span;
use crate::config::profile::{Latency, Outcome, OutcomeDistribution, Profile, QUIRK_OUTCOME_ONE_IN};
use crate::protocol::at::Cause;

/// Each outcome of a submission with its probability.
type OutcomeProbabilities = Vec<(Outcome, f64)>;

pub struct ProfileModel {
    pub latency: Latency,
    chain: MarkovChain,
    normal_outcomes: OutcomeProbabilities,
    burst_outcomes: OutcomeProbabilities,
    timeouts: TimeoutRange,
}

/// A predicted rate. It is a range, because the timeout of each run decides how an outcome is observed.
#[derive(Clone, Copy, Debug)]
pub struct ExpectedRate {
    pub min: f64,
    pub max: f64,
    /// The number of submissions that count as one independent trial.
    pub design_effect: f64,
}

fn to_observation(outcome: Outcome, timeout: Span) -> Observation {
    match outcome {
        Outcome::ReplyLate(delay) if delay >= timeout => Observation::Late,
        _ => outcome.get_observed_cause().map_or(Observation::Ok, Observation::Failed),
    }
}

impl ProfileModel {
    /// Returns an error if `profile` has no fixed rates.
    pub fn new(profile: &Profile, timeouts: TimeoutRange) -> Result<ProfileModel, InputError> {
        let send = &profile.send;
        let bursts = send.bursts.as_ref();
        let model = ProfileModel {
            latency: send.latency,
            chain: bursts.map_or_default(|bursts| MarkovChain { enter: bursts.enter.get(), leave: bursts.leave.get() }),
            normal_outcomes: get_submission_outcomes(&send.outcomes, profile),
            burst_outcomes: get_submission_outcomes(bursts.map_or(&send.outcomes, |bursts| &bursts.outcomes), profile),
            timeouts,
        };
        let reason = if send.swarm {
            "`swarm` gives each seed different rates"
        } else if send.has_outcome_overrides() {
            "`fault_runs` and `sequence` override its rates"
        } else if model.iter_outcomes().any(|outcome| matches!(outcome, Outcome::Outage(_))) {
            "the number of submissions that an `outage` refuses depends on the send rate"
        } else if model.chain.enter > 0.0 && model.chain.leave == 0.0 {
            "its burst never ends, because `leave` is 0"
        } else {
            return Ok(model);
        };
        Err(InputError::new(format_args!(
            "the profile `{}` has no fixed rates to test against: {reason}",
            profile.name
        )))
    }

    fn iter_outcomes(&self) -> impl Iterator<Item = Outcome> {
        self.normal_outcomes.iter().chain(&self.burst_outcomes).map(|&(outcome, _)| outcome)
    }

    pub fn get_possible_observations(&self) -> BTreeSet<Observation> {
        let timeouts = [self.timeouts.min, self.timeouts.max];
        self.iter_outcomes().flat_map(|outcome| timeouts.map(|timeout| to_observation(outcome, timeout))).collect()
    }

    fn get_probabilities(&self, predicate: impl Fn(Outcome) -> bool) -> StateProbabilities {
        let sum_matching = |outcomes: &OutcomeProbabilities| {
            let matching = outcomes.iter().filter(|&&(outcome, _)| predicate(outcome));
            matching.map(|(_, probability)| probability).sum::<f64>().clamp(0.0, 1.0)
        };
        StateProbabilities { normal: sum_matching(&self.normal_outcomes), burst: sum_matching(&self.burst_outcomes) }
    }

    /// Returns the rate of the failures that satisfy `predicate`.
    pub fn get_rate(&self, predicate: impl Fn(Observation) -> bool) -> ExpectedRate {
        let get_for_timeout = |timeout| self.get_probabilities(|outcome| predicate(to_observation(outcome, timeout)));
        let max = get_for_timeout(self.timeouts.min);
        let min = get_for_timeout(self.timeouts.max);
        // Any result can exceed the timeout, and is then observed as late or not at all.
        let timeout_probability = self.get_timeout_probability();
        let includes_timeouts = predicate(Observation::Late) || predicate(Observation::Failed(Cause::Timeout));
        ExpectedRate {
            min: self.chain.get_mean_rate(min) * (1.0 - timeout_probability),
            max: (self.chain.get_mean_rate(max) + if includes_timeouts { timeout_probability } else { 0.0 }).min(1.0),
            design_effect: self.chain.get_design_effect(max).max(self.chain.get_design_effect(min)),
        }
    }

    fn get_timeout_probability(&self) -> f64 {
        self.latency.get_tail_probability(self.timeouts.min)
    }

    /// Returns the highest rate of latencies that satisfy `is_beyond_limit` among the successes within the timeout,
    /// if `sampled_fraction` of the latencies from `self.latency` do. A `reply-late` outcome has its own latency.
    pub fn get_latency_rate(&self, sampled_fraction: f64, is_beyond_limit: impl Fn(Span) -> bool) -> ExpectedRate {
        let sampled = self.get_probabilities(|outcome| to_observation(outcome, Span::ZERO) == Observation::Ok);
        let fixed = self.get_probabilities(
            |outcome| matches!(outcome, Outcome::ReplyLate(delay) if delay < self.timeouts.max && is_beyond_limit(delay)),
        );
        let sampled_rate = self.chain.get_mean_rate(sampled);
        let fixed_rate = self.chain.get_mean_rate(fixed);
        let timely_rate = sampled_rate * (1.0 - self.get_timeout_probability()) + fixed_rate;
        let beyond_rate = sampled_rate * sampled_fraction + fixed_rate;
        let max = if timely_rate > 0.0 { (beyond_rate / timely_rate).min(1.0) } else { 1.0 };
        ExpectedRate { min: 0.0, max, design_effect: self.chain.get_design_effect(fixed) }
    }
}

/// Combines `distribution` with the quirks of `profile`, conditional on a prompt and therefore a submission.
fn get_submission_outcomes(distribution: &OutcomeDistribution, profile: &Profile) -> OutcomeProbabilities {
    let mut outcomes = Vec::new();
    let mut remaining_probability = 1.0;
    for outcome in profile.modem.quirks.iter().filter_map(|quirk| quirk.get_injected_outcome()) {
        let probability = remaining_probability / QUIRK_OUTCOME_ONE_IN as f64;
        outcomes.push((outcome, probability));
        remaining_probability -= probability;
    }
    let submitted = distribution.iter().filter(|(outcome, _)| *outcome != Outcome::NoPrompt);
    outcomes.extend(submitted.map(|(outcome, probability)| (outcome, probability * remaining_probability)));
    let total: f64 = outcomes.iter().map(|(_, probability)| probability).sum();
    outcomes.into_iter().map(|(outcome, probability)| (outcome, probability / total)).collect()
}

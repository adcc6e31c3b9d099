//! Detects clustered failures, fits a two-state Markov chain to them, and computes their effect on sample size.

use std::collections::BTreeMap;

use super::sample::{Observation, Sample};
use crate::base::stats::{Rate, compute_hypergeometric_tail};

/// The significance level of the runs test.
const BURST_SIGNIFICANCE: f64 = 0.005;
/// The number of observations visited over all iterations, which bounds the time of a fit.
const MAX_FIT_STEPS: usize = 30_000_000;
const MIN_ITERATIONS: usize = 20;
const MAX_ITERATIONS: usize = 300;
const CONVERGENCE_TOLERANCE: f64 = 1e-6;
/// A sum over bursts of geometric length is more skewed than a binomial of the same variance, by this factor.
const SKEW_FACTOR: f64 = 1.5;
/// Keeps a probability from 0 and 1, where it would cause a division by zero.
const EPSILON: f64 = 1e-9;

/// The probability of an event in each state of the chain.
#[derive(Clone, Copy, Debug, Default)]
pub struct StateProbabilities {
    pub normal: f64,
    pub burst: f64,
}

/// The probabilities of entering and leaving the burst state before each submission.
#[derive(Clone, Copy, Debug, Default, serde::Serialize)]
pub struct MarkovChain {
    pub enter: f64,
    pub leave: f64,
}

impl MarkovChain {
    /// Returns the stationary fraction of submissions in the burst state.
    pub fn get_burst_fraction(self) -> f64 {
        if self.enter > 0.0 { self.enter / (self.enter + self.leave) } else { 0.0 }
    }

    /// Returns the overall rate of an event with these `probabilities`.
    pub fn get_mean_rate(self, probabilities: StateProbabilities) -> f64 {
        probabilities.normal + self.get_burst_fraction() * (probabilities.burst - probabilities.normal)
    }

    /// Returns how many submissions carry as much information about that rate as one independent trial.
    pub fn get_design_effect(self, probabilities: StateProbabilities) -> f64 {
        let burst_fraction = self.get_burst_fraction();
        let covariance = burst_fraction * (1.0 - burst_fraction) * (probabilities.burst - probabilities.normal).powi(2);
        if covariance <= 0.0 {
            return 1.0;
        }
        let mean = self.get_mean_rate(probabilities);
        let transition_sum = self.enter + self.leave;
        1.0 + SKEW_FACTOR * 2.0 * covariance * (1.0 - transition_sum).max(0.0) / transition_sum / (mean * (1.0 - mean))
    }
}

/// The exact runs test. Returns the probability that failures in a random order form at most this many runs.
fn compute_runs_test_p_value(sample: &Sample) -> f64 {
    let Rate { hits: failure_count, trials } = sample.get_rate(Observation::is_failure);
    let adjacent_count = sample.observations.windows(2).filter(|pair| !pair.contains(&Observation::Ok)).count() as u64;
    // A failure that starts no run follows another failure, and the number of those is hypergeometric.
    compute_hypergeometric_tail(adjacent_count, failure_count, Rate { hits: failure_count.saturating_sub(1), trials })
}

/// A sample, divided between the normal and the burst state.
pub struct BurstModel {
    pub runs_test_p_value: f64,
    pub chain: MarkovChain,
    pub probabilities: BTreeMap<Observation, StateProbabilities>,
}

impl BurstModel {
    pub fn from_sample(sample: &Sample) -> BurstModel {
        let runs_test_p_value = compute_runs_test_p_value(sample);
        if runs_test_p_value <= BURST_SIGNIFICANCE {
            return BurstModel::fit_chain(sample, runs_test_p_value);
        }
        let probabilities = sample.counts.iter().map(|(observation, count)| {
            let fraction = count as f64 / sample.get_size() as f64;
            (observation, StateProbabilities { normal: fraction, burst: fraction })
        });
        BurstModel { runs_test_p_value, chain: MarkovChain::default(), probabilities: probabilities.collect() }
    }

    /// Computes the Baum-Welch estimate from successes and failures. The overall rates remain those of `sample`.
    fn fit_chain(sample: &Sample, runs_test_p_value: f64) -> BurstModel {
        let observations = &sample.observations[..];
        let failure_rate = sample.get_rate(Observation::is_failure).get_fraction();
        let mut model = HiddenMarkovModel {
            chain: MarkovChain { enter: (failure_rate / 8.0).min(0.1), leave: 0.15 },
            failure: StateProbabilities { normal: failure_rate / 2.0, burst: failure_rate.midpoint(1.0) },
        };
        let mut burst_posteriors = vec![0.0; observations.len()];
        for _ in 0..(MAX_FIT_STEPS / observations.len().max(1)).clamp(MIN_ITERATIONS, MAX_ITERATIONS) {
            let previous = model.chain;
            model = model.run_iteration(observations, &mut burst_posteriors);
            let change = (model.chain.enter - previous.enter).abs() + (model.chain.leave - previous.leave).abs();
            if change < CONVERGENCE_TOLERANCE {
                break;
            }
        }
        let burst_weight = burst_posteriors.iter().sum::<f64>();
        let normal_weight = observations.len() as f64 - burst_weight;
        let mut probabilities = BTreeMap::<Observation, StateProbabilities>::new();
        for (&observation, posterior) in observations.iter().zip(burst_posteriors) {
            let probability = probabilities.entry(observation).or_default();
            probability.normal += (1.0 - posterior) / normal_weight;
            probability.burst += posterior / burst_weight;
        }
        let burst_count = (model.chain.leave * burst_weight).max(1.0).min(burst_weight).min(normal_weight);
        let chain = MarkovChain { enter: burst_count / normal_weight, leave: burst_count / burst_weight };
        BurstModel { runs_test_p_value, chain, probabilities }
    }

    /// Whether the clustering of failures is statistically significant.
    pub fn has_bursts(&self) -> bool {
        self.runs_test_p_value <= BURST_SIGNIFICANCE
    }

    /// Returns the design effect for the rate of the observations that satisfy `predicate`.
    pub fn get_design_effect(&self, predicate: impl Fn(Observation) -> bool) -> f64 {
        let mut sum = StateProbabilities::default();
        for (_, probability) in self.probabilities.iter().filter(|&(&observation, _)| predicate(observation)) {
            sum.normal += probability.normal;
            sum.burst += probability.burst;
        }
        self.chain.get_design_effect(sum)
    }
}

#[derive(Clone, Copy)]
struct HiddenMarkovModel {
    chain: MarkovChain,
    failure: StateProbabilities,
}

impl HiddenMarkovModel {
    /// Returns the probability of the burst state one submission after it was `burst_probability`.
    fn predict_burst(self, burst_probability: f64) -> f64 {
        burst_probability * (1.0 - self.chain.leave) + (1.0 - burst_probability) * self.chain.enter
    }

    /// Sets each of `posteriors` to the probability of the burst state, given the observations up to its index.
    fn run_forward_pass(self, observations: &[Observation], posteriors: &mut [f64]) {
        let mut burst_probability = self.chain.get_burst_fraction();
        for (observation, posterior) in observations.iter().zip(posteriors) {
            let get_likelihood = |failure: f64| if observation.is_failure() { failure } else { 1.0 - failure };
            let prior = self.predict_burst(burst_probability);
            let burst_joint = prior * get_likelihood(self.failure.burst);
            burst_probability = burst_joint / (burst_joint + (1.0 - prior) * get_likelihood(self.failure.normal));
            *posterior = burst_probability;
        }
    }

    /// Returns the re-estimated model. It sets `posteriors` to the probability of the burst state at each index.
    fn run_iteration(self, observations: &[Observation], posteriors: &mut [f64]) -> HiddenMarkovModel {
        self.run_forward_pass(observations, posteriors);
        let mut smoothed = posteriors.last().copied().unwrap_or_default();
        let mut enter_count = 0.0;
        let mut leave_count = 0.0;
        let mut burst_weight = 0.0;
        let mut failure_weights = StateProbabilities::default();
        for (observation, posterior) in observations.iter().zip(posteriors).rev().skip(1) {
            let filtered = *posterior;
            let prior = self.predict_burst(filtered);
            let enter_probability = smoothed * (1.0 - filtered) * self.chain.enter / prior;
            let leave_probability = (1.0 - smoothed) * filtered * self.chain.leave / (1.0 - prior);
            smoothed = (smoothed - enter_probability + leave_probability).clamp(0.0, 1.0);
            *posterior = smoothed;
            enter_count += enter_probability;
            leave_count += leave_probability;
            burst_weight += smoothed;
            if observation.is_failure() {
                failure_weights.normal += 1.0 - smoothed;
                failure_weights.burst += smoothed;
            }
        }
        let normal_weight = observations.len() as f64 - 1.0 - burst_weight;
        let estimate_probability =
            |count: f64, weight: f64| (count / weight.max(EPSILON)).clamp(EPSILON, 1.0 - EPSILON);
        HiddenMarkovModel {
            chain: MarkovChain {
                enter: estimate_probability(enter_count, normal_weight),
                leave: estimate_probability(leave_count, burst_weight),
            },
            failure: StateProbabilities {
                normal: estimate_probability(failure_weights.normal, normal_weight),
                burst: estimate_probability(failure_weights.burst, burst_weight),
            },
        }
    }
}

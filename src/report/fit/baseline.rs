//! Exact tests of an observed rate against the rate of a profile, and their power.

use super::profile_model::ExpectedRate;
use crate::base::stats::{Rate, binary_search_min};

/// A sample is large enough if it detects a large change of rate with at least this probability.
const MIN_POWER: f64 = 0.8;
/// The search for a sufficient sample size stops here.
const MAX_SAMPLE_SIZE: u64 = 100_000;

#[derive(Clone, Copy)]
pub struct Baseline {
    pub rate: ExpectedRate,
    /// The size of the sample that the profile was fitted to. Without it, `rate` is exact.
    pub fitted_size: Option<u64>,
}

impl Baseline {
    /// Returns the probability of at least `observed.hits`: by the binomial test, or by Fisher's for a fitted rate.
    pub fn compute_increase_p_value(self, observed: Rate) -> f64 {
        let ExpectedRate { max, design_effect, .. } = self.rate;
        let observed = observed.to_effective_rate(design_effect, f64::floor);
        let Some(trials) = self.fitted_size else { return observed.compute_upper_tail(max) };
        // The profile has a rounded rate, so this recovers the integer count.
        let fitted = Rate { hits: ((max * trials as f64 - 0.1).ceil() as u64).min(trials), trials };
        observed.compute_excess_p_value(fitted.to_effective_rate(design_effect, f64::ceil))
    }

    pub fn compute_two_sided_p_value(self, observed: Rate) -> f64 {
        let complement = Rate { hits: observed.trials - observed.hits, ..observed };
        let decrease_p_value = self.get_complement().compute_increase_p_value(complement);
        (2.0 * self.compute_increase_p_value(observed).min(decrease_p_value)).min(1.0)
    }

    fn get_complement(self) -> Baseline {
        Baseline { rate: ExpectedRate { min: 1.0 - self.rate.max, max: 1.0 - self.rate.min, ..self.rate }, ..self }
    }

    /// Returns the fewest hits in `trials` that are an increase at the one-sided `significance`, if any are.
    pub fn find_critical_rate(self, trials: u64, significance: f64) -> Option<Rate> {
        let hits = binary_search_min(0, trials + 1, |hits| {
            self.compute_increase_p_value(Rate { hits, trials }) <= significance
        });
        (hits <= trials).then_some(Rate { hits, trials })
    }

    /// Whether `trials` suffice to detect that the rate has moved halfway to 100%, or to 0% if that is farther.
    pub fn has_sufficient_power(self, trials: u64, significance: f64) -> bool {
        let baseline = if self.rate.max <= 1.0 - self.rate.min { self } else { self.get_complement() };
        let changed_rate = baseline.rate.max.midpoint(1.0);
        let critical_rate = baseline.find_critical_rate(trials, significance);
        critical_rate.is_some_and(|critical_rate| critical_rate.compute_upper_tail(changed_rate) >= MIN_POWER)
    }

    /// Returns a sample size above `trials` with sufficient power, or `None` if the baseline is too uncertain for any.
    pub fn find_sufficient_size(self, trials: u64, significance: f64) -> Option<u64> {
        // The power of a discrete test is not monotonic in the size, so a binary search does not apply.
        let sizes = std::iter::successors(Some(trials + 1), |size| Some(size + 1 + size / 10));
        sizes.take_while(|&size| size <= MAX_SAMPLE_SIZE).find(|&size| self.has_sufficient_power(size, significance))
    }
}

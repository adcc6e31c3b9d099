//! Rates with exact binomial intervals and tests.

#[cfg(test)]
mod tests;

use std::f64::consts::{SQRT_2, TAU};
use std::fmt;

use serde::{Deserialize, Serialize};
use statrs::function::beta::beta_reg;
use statrs::function::erf::erfc;
use statrs::function::factorial::ln_binomial;

/// A number of occurrences (`hits`) in a number of trials.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Rate {
    pub hits: u64,
    pub trials: u64,
}

impl Rate {
    /// Returns `hits / trials`, or 0 without trials.
    pub fn get_fraction(&self) -> f64 {
        self.hits as f64 / self.trials.max(1) as f64
    }

    /// Returns the two-sided Clopper-Pearson interval, at a confidence such as 0.95.
    pub fn compute_interval(&self, confidence: f64) -> (f64, f64) {
        let tail = (1.0 - confidence) / 2.0;
        let low = if self.hits == 0 { 0.0 } else { binary_search_probability(|p| self.compute_upper_tail(p) >= tail) };
        let high = if self.hits >= self.trials {
            1.0
        } else {
            binary_search_probability(|p| self.compute_lower_tail(p) <= tail)
        };
        (low, high)
    }

    /// Like `compute_interval`, for dependent trials of which `design_effect` count as one.
    pub(crate) fn compute_widened_interval(&self, confidence: f64, design_effect: f64) -> (f64, f64) {
        let (low, _) = self.to_effective_rate(design_effect, f64::floor).compute_interval(confidence);
        let (_, high) = self.to_effective_rate(design_effect, f64::ceil).compute_interval(confidence);
        (low, high)
    }

    /// Scales this rate to its number of independent trials. `round` applies to the scaled hits.
    pub(crate) fn to_effective_rate(self, design_effect: f64, round: fn(f64) -> f64) -> Rate {
        let trials = (self.trials as f64 / design_effect).floor();
        let hits = round(self.hits as f64 * trials / self.trials.max(1) as f64);
        Rate { hits: hits as u64, trials: trials as u64 }
    }

    /// Returns the one-sided p-value of Fisher's exact test that this rate exceeds `other`.
    pub(crate) fn compute_excess_p_value(self, mut other: Rate) -> f64 {
        other += self;
        compute_hypergeometric_tail(self.hits, self.trials, other)
    }

    pub(crate) fn add_trial(&mut self, is_hit: bool) {
        *self += Rate { hits: is_hit.into(), trials: 1 };
    }

    /// Returns P(X >= hits) for X ~ Binomial(trials, p).
    pub fn compute_upper_tail(&self, p: f64) -> f64 {
        match self.trials.checked_sub(self.hits) {
            None => 0.0,
            Some(_) if self.hits == 0 => 1.0,
            Some(failure_count) => compute_incomplete_beta(self.hits as f64, failure_count as f64 + 1.0, p),
        }
    }

    /// Returns P(X <= hits) for X ~ Binomial(trials, p).
    pub fn compute_lower_tail(&self, p: f64) -> f64 {
        Rate { hits: self.trials.saturating_sub(self.hits), ..*self }.compute_upper_tail(1.0 - p)
    }
}

impl std::ops::AddAssign for Rate {
    fn add_assign(&mut self, other: Rate) {
        self.hits += other.hits;
        self.trials += other.trials;
    }
}

impl fmt::Display for Rate {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Rate { hits, trials } = self;
        if *trials == 0 {
            return f.write_str("unknown (0 of 0)");
        }
        let (low, high) = self.compute_interval(0.95);
        let [fraction, low, high] = [self.get_fraction(), low, high].map(Percent);
        write!(f, "{fraction} ({hits} of {trials}; 95% interval {low} to {high})")
    }
}

/// Displays a fraction as a percentage with one decimal, or more if it would otherwise round to 0% or 100%.
#[derive(Clone, Copy, Debug)]
pub struct Percent(pub f64);

impl fmt::Display for Percent {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let percent = 100.0 * self.0;
        let boundary_distance = percent.min(100.0 - percent);
        // The epsilon keeps 99.9% at one decimal, although its binary value is slightly closer to 100%.
        let decimals = if boundary_distance > 0.0 {
            (-boundary_distance.log10() - 1e-6).ceil().clamp(1.0, 12.0) as usize
        } else {
            0
        };
        f.pad(&format!("{percent:.decimals$}%"))
    }
}

/// Returns the smallest sample in which a true rate of twice `allowed` is more likely than not to be rejected by the exact
/// one-sided test at this false-alarm rate. `u64::MAX` if no sample size suffices.
pub fn compute_required_sample_size(allowed: f64, false_alarm: f64) -> u64 {
    /// Below this rate the result is in inverse proportion to `allowed`, and the tails lose precision.
    const ASYMPTOTIC_RATE_MAX: f64 = 1e-7;
    if allowed <= 0.0 {
        return 1;
    }
    if !(allowed < 1.0 && false_alarm > 0.0) {
        return u64::MAX;
    }
    if allowed < ASYMPTOTIC_RATE_MAX {
        return (compute_required_sample_size(ASYMPTOTIC_RATE_MAX, false_alarm) as f64 * (ASYMPTOTIC_RATE_MAX / allowed))
            .ceil() as u64;
    }
    let actual = 2.0 * allowed;
    if actual >= 1.0 {
        // Every trial fails, so only the false-alarm rate matters.
        return (false_alarm.log2() / allowed.log2()).ceil().max(1.0) as u64;
    }
    // Power is not monotonic in the sample size, so this iterates over the critical count instead.
    let candidate_samples = (1..).map(|hits| {
        // The epsilon rejects a power of exactly 0.5 despite rounding errors.
        let has_power = |trials| Rate { hits, trials }.compute_upper_tail(actual) > 0.5 + 1e-10;
        Rate { hits, trials: binary_search_min(hits, ((hits + 1) as f64 / actual).ceil() as u64, has_power) }
    });
    let mut rejected = candidate_samples.filter(|sample| sample.compute_upper_tail(allowed) <= false_alarm);
    rejected.next().map_or(u64::MAX, |sample| sample.trials)
}

/// Returns the probability of at least `hits` among `draws` trials sampled from `pool` without replacement.
pub fn compute_hypergeometric_tail(hits: u64, draws: u64, pool: Rate) -> f64 {
    let failure_count = pool.trials - pool.hits;
    let max_hits = draws.min(pool.hits);
    if hits <= draws.saturating_sub(failure_count) || hits > max_hits {
        return f64::from(hits <= max_hits);
    }
    if u128::from(hits) * u128::from(pool.trials) <= u128::from(draws) * u128::from(pool.hits) {
        // The terms shrink only above the mean, so this computes the complementary tail.
        return 1.0 - compute_hypergeometric_tail(draws - hits + 1, draws, Rate { hits: failure_count, ..pool });
    }
    let compute_probability_mass = |hits| {
        (ln_binomial(pool.hits, hits) + ln_binomial(failure_count, draws - hits) - ln_binomial(pool.trials, draws))
            .exp()
    };
    let negligible_mass = compute_probability_mass(hits) * 1e-16;
    (hits..=max_hits)
        .map(compute_probability_mass)
        .take_while(|term| *term > negligible_mass)
        .fold(0.0, |sum, term| sum + term)
        .min(1.0)
}

/// Returns the smallest number in `low..=high` that satisfies a monotonic predicate, or else `high`.
pub fn binary_search_min(mut low: u64, mut high: u64, predicate: impl Fn(u64) -> bool) -> u64 {
    while low < high {
        let middle = low.midpoint(high);
        if predicate(middle) { high = middle } else { low = middle + 1 }
    }
    low
}

/// Bisects the bit patterns, which sort like the positive floats. The inverse CDF of statrs hangs for large samples.
fn binary_search_probability(predicate: impl Fn(f64) -> bool) -> f64 {
    f64::from_bits(binary_search_min(0, 1f64.to_bits(), |bits| predicate(f64::from_bits(bits))))
}

/// The regularised incomplete beta function, of which a binomial tail is a case.
fn compute_incomplete_beta(a: f64, b: f64, x: f64) -> f64 {
    /// statrs stops its continued fraction after 140 terms, which is too few when both counts are large.
    const SADDLE_POINT_COUNT_MIN: f64 = 5_000.0;
    match x {
        _ if x.is_nan() => x,
        ..=0.0 => 0.0,
        1.0.. => 1.0,
        _ if a.min(b) < SADDLE_POINT_COUNT_MIN => beta_reg(a, b, x).clamp(0.0, 1.0),
        _ => approximate_by_saddle_point(a, b, x).clamp(0.0, 1.0),
    }
}

/// The Lugannani-Rice formula, whose relative error shrinks as the counts grow, even far out in a tail.
fn approximate_by_saddle_point(a: f64, b: f64, x: f64) -> f64 {
    let total = a + b;
    let excess = total * x - a;
    let score = excess / (a * b / total).sqrt();
    let (root, skew) = if score.abs() < 0.01 {
        // At the centre the general form divides zero by zero.
        (score, (b - a) / (3.0 * (a * b * total).sqrt()))
    } else {
        let deviance = -2.0 * (a * (excess / a).ln_1p() + b * (-excess / b).max(-1.0).ln_1p());
        let root = deviance.sqrt().copysign(excess);
        (root, 1.0 / root - 1.0 / score)
    };
    erfc(-root / SQRT_2) / 2.0 + skew * (-root * root / 2.0).exp() / TAU.sqrt()
}

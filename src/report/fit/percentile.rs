//! A percentile of a latency distribution, with its interval.

use std::fmt::{self, Display, Formatter};

use serde::Serialize;

use super::CONFIDENCE;
use crate::base::stats::{Rate, binary_search_min};
use crate::base::time::Span;
use crate::checker::LatencyHistogram;

/// A percentile of the latency. A bound of the interval is `None` if the sample is too small for it.
#[derive(Serialize)]
pub struct PercentileEstimate {
    pub value: Span,
    pub interval: (Option<Span>, Option<Span>),
}

/// Rounds `duration` to three significant digits, within the range that a profile accepts.
pub fn round_duration(duration: Span) -> Span {
    duration.round_to_digits(3).clamp(Span::micros(1), Span::MAX_INPUT)
}

impl PercentileEstimate {
    /// The bounds are order statistics, so the interval is valid for any distribution.
    pub fn new(latency: &LatencyHistogram, quantile: f64) -> PercentileEstimate {
        let trials = latency.count_samples();
        let tail = (1.0 - CONFIDENCE) / 2.0;
        let low_rank = binary_search_min(0, trials, |hits| Rate { hits, trials }.compute_lower_tail(quantile) > tail);
        let high_rank =
            binary_search_min(0, trials + 1, |hits| Rate { hits, trials }.compute_upper_tail(quantile) <= tail);
        let get_value = |rank: u64| {
            (1..=trials)
                .contains(&rank)
                .then(|| round_duration(latency.get_quantile((rank as f64 - 0.5) / trials as f64)))
        };
        let interval = (get_value(low_rank), get_value(high_rank));
        PercentileEstimate { value: round_duration(latency.get_quantile(quantile)), interval }
    }
}

impl Display for PercentileEstimate {
    fn fmt(&self, formatter: &mut Formatter<'_>) -> fmt::Result {
        match self.interval {
            (Some(low), Some(high)) => write!(formatter, "{} (95% interval {low} to {high})", self.value),
            (Some(low), None) => write!(formatter, "{} (at least {low}; too few for an upper bound)", self.value),
            _ => write!(formatter, "{} (too few for an interval)", self.value),
        }
    }
}

//! A mergeable histogram of delays.

use hdrhistogram::Histogram;
use serde::{Deserialize, Serialize};

use crate::base::time::Span;

/// A distribution of delays, exact to 1%. It is stored as pairs of microseconds and count.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(from = "Vec<(u64, u64)>", into = "Vec<(u64, u64)>")]
pub struct LatencyHistogram(Histogram<u64>);

impl Default for LatencyHistogram {
    fn default() -> LatencyHistogram {
        LatencyHistogram(Histogram::new(2).expect("two significant digits are allowed"))
    }
}

impl PartialEq for LatencyHistogram {
    fn eq(&self, other: &LatencyHistogram) -> bool {
        self.list_buckets().eq(other.list_buckets())
    }
}

impl LatencyHistogram {
    #[inline]
    pub fn record_delay(&mut self, delay: Span) {
        self.record_samples(delay.as_micros(), 1);
    }

    #[inline]
    fn record_samples(&mut self, micros: u64, count: u64) {
        // The histogram resizes itself for any value up to 2^50, so this cannot fail.
        _ = self.0.record_n(micros.min(1 << 50), count.min(1 << 50));
    }

    pub fn count_samples(&self) -> u64 {
        self.0.len()
    }

    pub fn get_quantile(&self, quantile: f64) -> Span {
        Span::micros(self.0.median_equivalent(self.0.value_at_quantile(quantile)))
    }

    /// Returns each recorded delay with its count.
    pub fn list_buckets(&self) -> impl Iterator<Item = (Span, u64)> + '_ {
        self.0
            .iter_recorded()
            .map(|bucket| (Span::micros(self.0.median_equivalent(bucket.value_iterated_to())), bucket.count_at_value()))
    }

    pub fn merge(&mut self, other: &LatencyHistogram) {
        for (delay, count) in other.list_buckets() {
            self.record_samples(delay.as_micros(), count);
        }
    }
}

impl From<Vec<(u64, u64)>> for LatencyHistogram {
    fn from(buckets: Vec<(u64, u64)>) -> LatencyHistogram {
        let mut histogram = LatencyHistogram::default();
        for (micros, count) in buckets {
            histogram.record_samples(micros, count);
        }
        histogram
    }
}

impl From<LatencyHistogram> for Vec<(u64, u64)> {
    fn from(histogram: LatencyHistogram) -> Vec<(u64, u64)> {
        histogram.list_buckets().map(|(delay, count)| (delay.as_micros(), count)).collect()
    }
}

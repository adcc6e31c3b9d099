//! Delay distributions.

use std::fmt;

use serde::de::value::MapAccessDeserializer;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use crate::base::rng::Rng;
use crate::base::time::Span;

const MANTISSA_MASK: u64 = (1 << 52) - 1;
/// The coefficient of the quadratic term in the approximations of `log2` and `exp2` between powers of two.
const CURVATURE: f64 = 0.344;

/// A fixed delay, or a log-logistic one given by its median and 99th percentile and truncated at twice the latter.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Latency {
    pub median: Span,
    pub p99: Span,
    /// The reciprocal of the shape parameter, or 0 for a fixed delay.
    inverse_shape: f64,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Percentiles {
    median: Span,
    p99: Span,
}

#[derive(Debug, thiserror::Error)]
#[error("the median ({median}) must be above zero and no longer than p99 ({p99})")]
struct PercentileError {
    median: Span,
    p99: Span,
}

impl Latency {
    pub const fn from_fixed_delay(delay: Span) -> Latency {
        Latency { median: delay, p99: delay, inverse_shape: 0.0 }
    }

    fn from_percentiles(median: Span, p99: Span) -> Result<Latency, PercentileError> {
        if median == p99 {
            return Ok(Latency::from_fixed_delay(median));
        }
        if median.is_zero() || p99 < median {
            return Err(PercentileError { median, p99 });
        }
        let inverse_shape = log2(p99.as_secs_f64() / median.as_secs_f64()) / log2(99.0);
        Ok(Latency { median, p99, inverse_shape })
    }

    /// Returns the longest delay that `sample_delay` can return.
    pub fn get_maximum(&self) -> Span {
        if self.inverse_shape == 0.0 { self.median } else { self.p99.times(2) }
    }

    /// The probability of a delay of at least `delay`.
    pub fn get_tail_probability(&self, delay: Span) -> f64 {
        if self.inverse_shape == 0.0 {
            f64::from(self.median >= delay)
        } else if delay > self.p99.times(2) {
            0.0
        } else {
            1.0 / (1.0 + (delay.as_secs_f64() / self.median.as_secs_f64()).powf(1.0 / self.inverse_shape))
        }
    }

    #[inline]
    pub fn sample_delay(&self, rng: &mut Rng) -> Span {
        if self.inverse_shape == 0.0 {
            return self.median;
        }
        let quantile = rng.next_fraction().max(f64::EPSILON);
        let factor = exp2(self.inverse_shape * (log2(quantile) - log2(1.0 - quantile)));
        Span::micros((self.median.as_micros() as i64 as f64 * factor) as i64 as u64).min(self.p99.times(2))
    }
}

// `log2` and `exp2` are accurate to 1%, and use only arithmetic that gives the same bits on every platform.
// `f64::powf` would cost a tenth of a simulated attempt's time.

#[inline]
fn log2(x: f64) -> f64 {
    let fraction = f64::from_bits(x.to_bits() & MANTISSA_MASK | 1f64.to_bits()) - 1.0;
    ((x.to_bits() >> 52) as i32 - 1023) as f64 + fraction * (1.0 + CURVATURE * (1.0 - fraction))
}

#[inline]
fn exp2(x: f64) -> f64 {
    let biased = (x + 1023.0).clamp(1.0, 2046.0);
    let fraction = biased - f64::from(biased as i32);
    f64::from_bits((biased as i32 as u64) << 52) * (1.0 + fraction * (1.0 - CURVATURE * (1.0 - fraction)))
}

impl Serialize for Latency {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Latency { median, p99, .. } = *self;
        if median == p99 { median.serialize(serializer) } else { Percentiles { median, p99 }.serialize(serializer) }
    }
}

impl<'de> Deserialize<'de> for Latency {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Latency, D::Error> {
        deserializer.deserialize_any(LatencyVisitor)
    }
}

struct LatencyVisitor;

impl<'de> de::Visitor<'de> for LatencyVisitor {
    type Value = Latency;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a duration with a unit, such as \"3s\", or { median = \"3s\", p99 = \"12s\" }")
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Latency, E> {
        text.parse().map(Latency::from_fixed_delay).map_err(E::custom)
    }

    fn visit_map<M: de::MapAccess<'de>>(self, map: M) -> Result<Latency, M::Error> {
        let Percentiles { median, p99 } = Percentiles::deserialize(MapAccessDeserializer::new(map))?;
        Latency::from_percentiles(median, p99).map_err(de::Error::custom)
    }
}

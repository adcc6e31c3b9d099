//! A time series in bounded memory: the bins widen as the covered time grows.

use std::collections::BTreeMap;
use std::ops::{AddAssign, Range};

use crate::base::time::Span;

const MAX_BIN_COUNT: u64 = 150;
const INITIAL_WIDTH_MICROS: u64 = 1000;
/// The widths are 1 ms, 5 ms, 10 ms and so on up to a day, and then double. Each divides the next, so merging is exact.
const WIDENING_FACTORS: [u64; 19] = [5, 2, 5, 2, 5, 2, 5, 2, 3, 2, 5, 2, 3, 2, 3, 2, 2, 2, 2];

#[derive(Clone, Debug)]
pub struct TimeBins<T> {
    width_micros: u64,
    widening_count: usize,
    /// Keyed by time divided by `width_micros`.
    bins: BTreeMap<u64, T>,
}

impl<T> Default for TimeBins<T> {
    fn default() -> TimeBins<T> {
        TimeBins { width_micros: INITIAL_WIDTH_MICROS, widening_count: 0, bins: BTreeMap::new() }
    }
}

impl<T: Default + AddAssign> TimeBins<T> {
    pub fn add_value(&mut self, time_micros: u64, value: T) {
        let index = time_micros / self.width_micros;
        // Times mostly increase, and an existing bin does not extend the range.
        if let Some(mut last_bin) = self.bins.last_entry().filter(|bin| *bin.key() == index) {
            *last_bin.get_mut() += value;
            return;
        }
        *self.bins.entry(index).or_default() += value;
        while self.get_index_range().end - self.get_index_range().start > MAX_BIN_COUNT {
            let factor = WIDENING_FACTORS.get(self.widening_count).copied().unwrap_or(2);
            self.width_micros *= factor;
            self.widening_count += 1;
            for (index, value) in std::mem::take(&mut self.bins) {
                *self.bins.entry(index / factor).or_default() += value;
            }
        }
    }
}

impl<T> TimeBins<T> {
    fn get_index_range(&self) -> Range<u64> {
        match (self.bins.first_key_value(), self.bins.last_key_value()) {
            (Some((&first_index, _)), Some((&last_index, _))) => first_index..last_index + 1,
            _ => 0..0,
        }
    }

    fn convert_to_seconds(&self, indices: Range<u64>) -> Range<f64> {
        let width = self.get_width().as_secs_f64();
        indices.start as f64 * width..indices.end as f64 * width
    }

    pub fn get_width(&self) -> Span {
        Span::micros(self.width_micros)
    }

    /// Returns the time that the bins cover, in seconds.
    pub fn get_time_range(&self) -> Range<f64> {
        self.convert_to_seconds(self.get_index_range())
    }

    /// Iterates over the non-empty bins, each with its time range in seconds.
    pub fn iter(&self) -> impl Iterator<Item = (Range<f64>, &T)> {
        self.bins.iter().map(|(&index, value)| (self.convert_to_seconds(index..index + 1), value))
    }
}

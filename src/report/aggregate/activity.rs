//! The time series for the plots.

use std::ops::AddAssign;

use strum::VariantArray;

use super::bins::TimeBins;
use crate::checker::Counts;
use crate::event::attempts::Attempt;
use crate::event::{AttemptResult, Side};
use crate::protocol::at::Cause;

const SIDE_COUNT: usize = Side::VARIANTS.len();

#[derive(Clone, Debug, Default)]
pub struct Activity {
    pub attempts: TimeBins<AttemptCounts>,
    /// Indexed by `Side`.
    pub signal: [TimeBins<SignalStats>; SIDE_COUNT],
    pub simulated_causes: Counts<Cause>,
    /// Whether times count from 1970, as for several runs, and not from the start of the run.
    pub uses_dates: bool,
}

/// Indexed by route, then by result.
#[derive(Clone, Copy, Debug, Default)]
pub struct AttemptCounts([[u64; AttemptResult::VARIANTS.len()]; SIDE_COUNT]);

#[derive(Clone, Copy, Debug)]
pub struct SignalStats {
    pub min_dbm: i16,
    pub max_dbm: i16,
    sum_dbm: i64,
    sample_count: u64,
}

impl Activity {
    pub(super) fn add_attempt(&mut self, time_micros: u64, attempt: &Attempt) {
        let mut counts = AttemptCounts::default();
        counts.0[attempt.route as usize][attempt.result as usize] = 1;
        self.attempts.add_value(time_micros, counts);
        if let Some(cause) = attempt.get_simulated_cause() {
            self.simulated_causes.add(cause, 1);
        }
    }

    pub(super) fn add_signal(&mut self, time_micros: u64, side: Side, dbm: i16) {
        self.signal[side as usize].add_value(time_micros, SignalStats::from_sample(dbm));
    }
}

impl AttemptCounts {
    pub fn get_count(&self, route: Side, result: AttemptResult) -> u64 {
        self.0[route as usize][result as usize]
    }

    pub fn get_total(&self, route: Side) -> u64 {
        self.0[route as usize].iter().sum()
    }
}

impl AddAssign for AttemptCounts {
    fn add_assign(&mut self, other: AttemptCounts) {
        for (sum, count) in self.0.as_flattened_mut().iter_mut().zip(other.0.as_flattened()) {
            *sum += count;
        }
    }
}

impl SignalStats {
    pub fn from_sample(dbm: i16) -> SignalStats {
        SignalStats { min_dbm: dbm, max_dbm: dbm, sum_dbm: dbm.into(), sample_count: 1 }
    }

    pub fn get_mean_dbm(&self) -> f64 {
        self.sum_dbm as f64 / self.sample_count.max(1) as f64
    }
}

impl Default for SignalStats {
    fn default() -> SignalStats {
        SignalStats { min_dbm: i16::MAX, max_dbm: i16::MIN, sum_dbm: 0, sample_count: 0 }
    }
}

impl AddAssign for SignalStats {
    fn add_assign(&mut self, other: SignalStats) {
        self.min_dbm = self.min_dbm.min(other.min_dbm);
        self.max_dbm = self.max_dbm.max(other.max_dbm);
        self.sum_dbm += other.sum_dbm;
        self.sample_count += other.sample_count;
    }
}

//! Sums over all runs since the daemon started.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

use super::{MessageCounts, RunSummary};
use crate::base::text::format_count;
use crate::checker::summary::Verdict;
use crate::checker::{Deliveries, Totals};

/// The inclusive upper bounds of the latency histogram's buckets.
pub const LATENCY_BOUNDS_SECONDS: [f64; 10] = [0.1, 0.5, 1.0, 2.0, 5.0, 10.0, 20.0, 60.0, 120.0, 180.0];

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Counters {
    pub runs: VerdictCounts,
    pub by_profile: BTreeMap<String, VerdictCounts>,
    pub real: MessageCounts,
    pub simulated: MessageCounts,
    pub attempts: u64,
    pub submissions: u64,
    pub real_submissions: u64,
    pub real_causes: BTreeMap<String, u64>,
    /// Includes only runs that used the modem.
    pub deliveries: Deliveries,
    #[serde(skip)]
    pub real_latency: CumulativeHistogram,
    #[serde(skip)]
    pub arrival_delay: CumulativeHistogram,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct VerdictCounts {
    pub pass: u64,
    pub fail: u64,
    pub error: u64,
}

#[derive(Clone, Debug, Default)]
pub struct CumulativeHistogram {
    /// The number of samples up to each of `LATENCY_BOUNDS_SECONDS`.
    pub bucket_counts: [u64; LATENCY_BOUNDS_SECONDS.len()],
    pub sample_count: u64,
    pub sum_seconds: f64,
}

impl CumulativeHistogram {
    fn add_samples(&mut self, seconds: f64, sample_count: u64) {
        for (bound, bucket_count) in LATENCY_BOUNDS_SECONDS.iter().zip(&mut self.bucket_counts) {
            if seconds <= *bound {
                *bucket_count += sample_count;
            }
        }
        self.sample_count += sample_count;
        self.sum_seconds += seconds * sample_count as f64;
    }
}

impl VerdictCounts {
    fn add_verdict(&mut self, verdict: Verdict) {
        match verdict {
            Verdict::Pass => self.pass += 1,
            Verdict::Fail => self.fail += 1,
            Verdict::Error => self.error += 1,
        }
    }

    pub fn get_total(&self) -> u64 {
        self.pass + self.fail + self.error
    }
}

impl fmt::Display for VerdictCounts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let runs = format_count(self.get_total(), "run");
        write!(f, "{runs} ({} passed, {} failed, {})", self.pass, self.fail, format_count(self.error, "error"))
    }
}

impl Counters {
    pub fn count_run(&mut self, profile: &str, verdict: Verdict) {
        self.runs.add_verdict(verdict);
        self.by_profile.entry(profile.to_owned()).or_default().add_verdict(verdict);
    }

    pub fn add_run(&mut self, run: &RunSummary, real_totals: &Totals) {
        self.count_run(&run.profile, run.verdict);
        self.real = self.real.combine_with(run.get_real_counts(), u64::saturating_add);
        self.simulated = self.simulated.combine_with(run.get_simulated_counts(), u64::saturating_add);
        self.attempts += run.attempts;
        self.submissions += run.submissions;
        self.real_submissions += run.real_submissions;
        self.deliveries.merge(&run.real.and(run.delivery).unwrap_or_default());
        for (cause, count) in real_totals.real_causes.iter() {
            *self.real_causes.entry(cause.to_string()).or_default() += count;
        }
        for (latency, sample_count) in real_totals.real_latency.list_buckets() {
            self.real_latency.add_samples(latency.as_secs_f64(), sample_count);
        }
        for (delay, sample_count) in real_totals.delivery_delay.list_buckets() {
            self.arrival_delay.add_samples(delay.as_secs_f64(), sample_count);
        }
    }
}

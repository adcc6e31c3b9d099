//! Groups the runs of a report by modem, firmware, operator or day, and tests the differences between the groups.

mod collector;
mod significance;
mod text;

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

pub use collector::{GroupCollector, ModemIdentity};
pub use significance::{ComparisonMetric, Difference};

use super::aggregate::SignalStats;
use super::fit::{CONFIDENCE, PercentileEstimate};
use crate::base::parse::named_enum;
use crate::base::stats::Rate;
use crate::checker::{Counts, Deliveries, LatencyHistogram, StateCounts};
use crate::event::Side;
use crate::protocol::at::Cause;
use significance::FailureSequence;

/// The group of the runs without a real modem.
const SIMULATED_GROUP: &str = "simulated";

named_enum! {
    /// The attribute by which a report groups runs.
    #[derive(Default)]
    pub enum GroupBy as "grouping" {
        #[default]
        Modem,
        Firmware,
        Operator,
        Day,
    }
}

/// The results of one group. If it has a real modem, they are those of the real route only.
#[derive(Clone, Debug, Default)]
pub struct GroupStats {
    pub run_count: u64,
    pub passed_run_count: u64,
    pub states: StateCounts,
    pub deliveries: Deliveries,
    pub causes: Counts<Cause>,
    /// Of the confirmed submissions.
    pub latency: LatencyHistogram,
    pub signal: SignalStats,
    pub identities: BTreeSet<ModemIdentity>,
    failures: FailureSequence,
}

/// A rate with its interval, as `--json` shows it.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct RateEstimate {
    pub count: u64,
    pub trials: u64,
    pub rate: f64,
    pub interval: (f64, f64),
}

/// One row of a comparison.
#[derive(Serialize)]
pub struct GroupRow {
    pub name: String,
    pub modems: BTreeSet<String>,
    pub models: BTreeSet<String>,
    pub firmware: BTreeSet<String>,
    pub operators: BTreeSet<String>,
    pub runs: u64,
    pub passed_runs: u64,
    #[serde(flatten)]
    pub states: StateCounts,
    pub failed_submissions: Option<RateEstimate>,
    pub causes: Counts<Cause>,
    /// The messages that were lost, failed or corrupted, among those whose delivery is known.
    pub undelivered: Option<RateEstimate>,
    pub median_latency: Option<PercentileEstimate>,
    pub p99_latency: Option<PercentileEstimate>,
    pub mean_signal_dbm: Option<f64>,
}

pub struct Comparison {
    pub by: GroupBy,
    pub groups: Vec<GroupRow>,
    /// The significant ones.
    pub differences: Vec<Difference>,
    /// Sentences that describe the differences, or their absence.
    pub findings: Vec<String>,
}

impl GroupStats {
    fn merge(&mut self, other: &GroupStats) {
        self.run_count += other.run_count;
        self.passed_run_count += other.passed_run_count;
        self.states.merge(&other.states);
        self.deliveries.merge(&other.deliveries);
        self.causes.merge(&other.causes);
        self.latency.merge(&other.latency);
        self.identities.extend(other.identities.iter().cloned());
        self.signal += other.signal;
        self.failures.merge(&other.failures);
    }

    fn get_undelivered_rate(&self) -> Rate {
        let Deliveries { delivered, failed, lost, corrupted, .. } = self.deliveries;
        Rate { hits: failed + lost + corrupted, trials: delivered + failed + lost + corrupted }
    }
}

impl RateEstimate {
    /// `design_effect` trials count as one independent trial. Returns `None` if there is no trial.
    fn new(rate: Rate, design_effect: f64) -> Option<RateEstimate> {
        (rate.trials > 0).then(|| RateEstimate {
            count: rate.hits,
            trials: rate.trials,
            rate: rate.get_fraction(),
            interval: rate.compute_widened_interval(CONFIDENCE, design_effect),
        })
    }
}

impl GroupRow {
    pub fn count_attempted_messages(&self) -> u64 {
        self.states.messages.saturating_sub(self.states.skipped)
    }

    fn new(name: &str, stats: &GroupStats) -> GroupRow {
        let collect_values = |get_value: fn(&ModemIdentity) -> &Option<String>| {
            stats.identities.iter().filter_map(|identity| get_value(identity).clone()).collect()
        };
        let estimate_latency =
            |quantile| (stats.latency.count_samples() > 0).then(|| PercentileEstimate::new(&stats.latency, quantile));
        GroupRow {
            name: name.to_owned(),
            modems: collect_values(|identity| &identity.modem),
            models: collect_values(|identity| &identity.model),
            firmware: collect_values(|identity| &identity.firmware),
            operators: collect_values(|identity| &identity.operator),
            runs: stats.run_count,
            passed_runs: stats.passed_run_count,
            states: stats.states,
            failed_submissions: RateEstimate::new(stats.failures.rate, stats.failures.compute_design_effect()),
            causes: stats.causes.clone(),
            undelivered: RateEstimate::new(stats.get_undelivered_rate(), 1.0),
            median_latency: estimate_latency(0.5),
            p99_latency: estimate_latency(0.99),
            mean_signal_dbm: (stats.signal.min_dbm <= stats.signal.max_dbm)
                .then(|| stats.signal.get_mean_dbm().round()),
        }
    }
}

/// The groups of all runs so far, by name. Real and simulated runs are never in one group.
#[derive(Default)]
pub struct GroupTable {
    real: BTreeMap<String, GroupStats>,
    simulated: BTreeMap<String, GroupStats>,
}

impl GroupTable {
    fn add_stats(&mut self, side: Side, name: String, stats: &GroupStats) {
        let groups = if side == Side::Real { &mut self.real } else { &mut self.simulated };
        groups.entry(name).or_default().merge(stats);
    }

    /// Without `requested_grouping`, there is a comparison only if the runs have several real modems.
    pub fn build_comparison(mut self, requested_grouping: Option<GroupBy>) -> Option<Comparison> {
        let by = requested_grouping.or((self.real.len() > 1).then_some(GroupBy::Modem))?;
        // Simulated runs are compared only with each other. Among real ones they are one further row.
        if self.real.is_empty() {
            std::mem::swap(&mut self.real, &mut self.simulated);
        }
        let compared_groups: Vec<_> = self.real.iter().map(|(name, stats)| (name.as_str(), stats)).collect();
        let mut groups: Vec<_> = compared_groups.iter().map(|(name, stats)| GroupRow::new(name, stats)).collect();
        let simulated_sum = self.simulated.into_values().reduce(|mut sum, stats| {
            sum.merge(&stats);
            sum
        });
        groups.extend(simulated_sum.map(|stats| GroupRow::new(SIMULATED_GROUP, &stats)));
        let differences = significance::find_differences(&compared_groups);
        let findings = text::describe_differences(by, &compared_groups, &differences);
        Some(Comparison { by, groups, differences, findings })
    }
}

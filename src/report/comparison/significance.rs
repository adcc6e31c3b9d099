//! Tests the differences between groups with Fisher's exact test, and corrects for their number by Holm's method.

use serde::Serialize;
use strum::VariantArray;

use super::GroupStats;
use crate::base::parse::named_enum;
use crate::base::stats::Rate;
use crate::base::time::Span;
use crate::checker::LatencyHistogram;

/// The probability of reporting any difference among equal groups.
pub const SIGNIFICANCE: f64 = 0.05;
/// Above this many groups, each is compared with all others together.
pub const PAIRWISE_GROUPS_MAX: usize = 8;
/// Failures count as clustered if independent ones would follow each other as often with at most this probability.
const BURST_SIGNIFICANCE: f64 = 0.005;
const CORRELATION_MAX: f64 = 0.95;
/// A latency differs only if it is longer by both this factor and this margin.
const LATENCY_FACTOR_MIN: f64 = 1.2;
const LATENCY_MARGIN: Span = Span::millis(50);

named_enum! {
    pub enum ComparisonMetric as "metric" {
        FailedSubmissions,
        Undelivered,
        Latency,
    }
}

/// The results of consecutive submissions.
#[derive(Clone, Copy, Debug, Default)]
pub struct FailureSequence {
    pub rate: Rate,
    /// The failures that directly follow a success, and those that directly follow a failure.
    transitions: [Rate; 2],
    has_last_failed: Option<bool>,
}

/// A metric that is worse in one group than in another.
#[derive(Clone, Debug, Serialize)]
pub struct Difference {
    pub metric: ComparisonMetric,
    pub worse: String,
    /// `None` stands for all other groups together.
    pub better: Option<String>,
    /// A fraction, or a median in seconds.
    pub worse_value: f64,
    pub better_value: f64,
    /// Adjusted for the number of tests.
    pub p_value: f64,
}

impl Difference {
    /// Whether both are about one metric of one group, and so share a sentence.
    pub fn has_same_subject(&self, other: &Difference) -> bool {
        self.metric == other.metric && self.worse == other.worse
    }
}

impl FailureSequence {
    pub fn add_result(&mut self, has_failed: bool) {
        self.rate.add_trial(has_failed);
        if let Some(has_last_failed) = self.has_last_failed.replace(has_failed) {
            self.transitions[usize::from(has_last_failed)].add_trial(has_failed);
        }
    }

    pub fn merge(&mut self, other: &FailureSequence) {
        self.rate += other.rate;
        self.transitions.iter_mut().zip(other.transitions).for_each(|(sum, rate)| *sum += rate);
    }

    /// Returns the number of submissions that count as one independent trial, for a two-state Markov chain.
    pub fn compute_design_effect(&self) -> f64 {
        let [after_success, after_failure] = self.transitions;
        if after_failure.compute_excess_p_value(after_success) > BURST_SIGNIFICANCE {
            return 1.0;
        }
        let correlation = (after_failure.get_fraction() - after_success.get_fraction()).clamp(0.0, CORRELATION_MAX);
        (1.0 + correlation) / (1.0 - correlation)
    }
}

impl ComparisonMetric {
    pub fn is_measured(self, stats: &GroupStats) -> bool {
        0 < match self {
            ComparisonMetric::FailedSubmissions => stats.failures.rate.trials,
            ComparisonMetric::Undelivered => stats.get_undelivered_rate().trials,
            ComparisonMetric::Latency => stats.latency.count_samples(),
        }
    }

    fn get_value(self, stats: &GroupStats) -> f64 {
        match self {
            ComparisonMetric::FailedSubmissions => stats.failures.rate.get_fraction(),
            ComparisonMetric::Undelivered => stats.get_undelivered_rate().get_fraction(),
            ComparisonMetric::Latency => stats.latency.get_quantile(0.5).as_secs_f64(),
        }
    }

    /// Returns the two-sided p-value of the difference between `worse` and `better`.
    fn compute_p_value(self, worse: &GroupStats, better: &GroupStats) -> f64 {
        let [worse_rate, better_rate] = match self {
            ComparisonMetric::FailedSubmissions => {
                let get_effective_rate = |stats: &GroupStats| {
                    stats.failures.rate.to_effective_rate(stats.failures.compute_design_effect(), f64::round)
                };
                [worse, better].map(get_effective_rate)
            }
            ComparisonMetric::Undelivered => [worse, better].map(GroupStats::get_undelivered_rate),
            // Mood's median test.
            ComparisonMetric::Latency => {
                let [worse_median, better_median] = [worse, better].map(|stats| self.get_value(stats));
                if worse_median < (better_median * LATENCY_FACTOR_MIN).max(better_median + LATENCY_MARGIN.as_secs_f64())
                {
                    return 1.0;
                }
                let mut pooled_latency = worse.latency.clone();
                pooled_latency.merge(&better.latency);
                let median = pooled_latency.get_quantile(0.5);
                // If most values equal the median, it must not be the highest class of the two.
                let threshold = if median.as_secs_f64() >= worse_median { median } else { median + Span::micros(1) };
                [worse, better].map(|stats| count_at_least(&stats.latency, threshold))
            }
        };
        (2.0 * worse_rate.compute_excess_p_value(better_rate)).min(1.0)
    }
}

fn count_at_least(latency: &LatencyHistogram, threshold: Span) -> Rate {
    let hits = latency.list_buckets().filter(|&(delay, _)| delay >= threshold).map(|(_, count)| count).sum();
    Rate { hits, trials: latency.count_samples() }
}

/// Returns the significant differences among `groups`, by metric and then by name.
pub fn find_differences(groups: &[(&str, &GroupStats)]) -> Vec<Difference> {
    let mut tests = Vec::new();
    let mut add_tests = |(name, stats): (&str, &GroupStats), other_name: Option<&str>, other_stats: &GroupStats| {
        for &metric in ComparisonMetric::VARIANTS {
            if !metric.is_measured(stats) || !metric.is_measured(other_stats) {
                continue;
            }
            let mut sides = [(Some(name), stats), (other_name, other_stats)];
            sides.sort_by(|left, right| metric.get_value(right.1).total_cmp(&metric.get_value(left.1)));
            let [(worse_name, worse), (better_name, better)] = sides;
            tests.push(Difference {
                metric,
                worse: worse_name.unwrap_or_default().to_owned(),
                better: better_name.map(str::to_owned),
                worse_value: metric.get_value(worse),
                better_value: metric.get_value(better),
                // One bad group makes each other group better than the rest, which is no finding.
                p_value: worse_name.map_or(1.0, |_| metric.compute_p_value(worse, better)),
            });
        }
    };
    if groups.len() <= PAIRWISE_GROUPS_MAX {
        for (index, &group) in groups.iter().enumerate() {
            groups[index + 1..].iter().for_each(|&(name, stats)| add_tests(group, Some(name), stats));
        }
    } else {
        for (&group, other_groups) in groups.iter().zip(merge_other_groups(groups)) {
            add_tests(group, None, &other_groups);
        }
    }
    tests.sort_by(|left, right| left.p_value.total_cmp(&right.p_value));
    let test_count = tests.len();
    let mut adjusted_p_value = 0f64;
    for (rank, test) in tests.iter_mut().enumerate() {
        adjusted_p_value = adjusted_p_value.max(test.p_value * (test_count - rank) as f64);
        test.p_value = adjusted_p_value;
    }
    tests.retain(|test| test.p_value <= SIGNIFICANCE);
    tests.sort_by(|left, right| {
        (left.metric, &left.worse, &left.better).cmp(&(right.metric, &right.worse, &right.better))
    });
    tests
}

/// Returns, for each of `groups`, the sum of all others.
fn merge_other_groups(groups: &[(&str, &GroupStats)]) -> Vec<GroupStats> {
    let mut sums = Vec::new();
    let mut earlier_sum = GroupStats::default();
    for (_, stats) in groups {
        sums.push(earlier_sum.clone());
        earlier_sum.merge(stats);
        earlier_sum.identities.clear();
    }
    let mut later_sum = GroupStats::default();
    for (sum, (_, stats)) in sums.iter_mut().zip(groups).rev() {
        sum.merge(&later_sum);
        later_sum.merge(stats);
        later_sum.identities.clear();
    }
    sums
}

//! `fit --against`: tests whether a sample is consistent with a profile.
//!
//! Half of the false-alarm rate goes to the failure rate, a quarter to the individual outcomes and a quarter to latency.

use std::fmt::{self, Display, Formatter};

use serde::Serialize;

use super::baseline::Baseline;
use super::burst_model::BurstModel;
use super::profile_model::{ExpectedRate, ProfileModel};
use super::sample::{Observation, Sample};
use crate::base::parse::InputError;
use crate::base::stats::{Percent, Rate};
use crate::base::text::format_count;
use crate::base::time::Span;
use crate::checker::summary::{Verdict, format_row};
use crate::config::profile::{Profile, is_default};
use crate::report::text::write_row;

/// The lower bound on the effective size of a sample with bursts. Without it, one long outage would not be drift.
const MIN_EFFECTIVE_TRIALS: f64 = 40.0;
/// The one-sided tests of latency: a higher median, a lower median and a higher 99th percentile.
const LATENCY_TEST_COUNT: f64 = 3.0;

#[derive(Clone, Copy, Debug)]
pub struct DriftOptions {
    /// The probability of reporting drift when nothing has changed, over all tests.
    pub false_alarm: f64,
    /// A change in latency counts only if it exceeds both this percentage and `latency_margin`.
    pub latency_percent: f64,
    pub latency_margin: Span,
}

#[derive(Serialize)]
pub struct DriftReport {
    pub verdict: Verdict,
    /// Set if the verdict is `error`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    profile: String,
    real_submissions: u64,
    false_alarm: f64,
    tests: Vec<DriftTest>,
    notes: Vec<String>,
    #[serde(rename = "left_out")]
    exclusions: Vec<String>,
    #[serde(skip)]
    sample_description: String,
}

#[derive(Serialize)]
struct DriftTest {
    name: String,
    expected: String,
    #[serde(rename = "seen")]
    observed: String,
    #[serde(rename = "drifted")]
    has_drifted: bool,
    #[serde(rename = "p")]
    p_value: f64,
    /// This test's part of the false-alarm rate.
    #[serde(rename = "level")]
    significance: f64,
}

impl DriftTest {
    fn new(name: &str, expected: String, observed: String, p_value: f64, significance: f64) -> DriftTest {
        let has_drifted = p_value <= significance;
        DriftTest { name: name.to_owned(), expected, observed, has_drifted, p_value, significance }
    }

    fn from_rate(name: &str, baseline: Baseline, observed: Rate, significance: f64) -> DriftTest {
        let [min, max] = [baseline.rate.min, baseline.rate.max].map(|rate| Percent(rate).to_string());
        let expected = if min == max { max } else { format!("{min} to {max}") };
        let observed_text = format!("{} ({})", Percent(observed.get_fraction()), observed.hits);
        DriftTest::new(name, expected, observed_text, baseline.compute_two_sided_p_value(observed), significance)
    }
}

impl DriftReport {
    pub fn new(sample: &Sample, profile: &Profile, options: DriftOptions) -> Result<DriftReport, InputError> {
        let model = ProfileModel::new(profile, sample.timeouts)?;
        let fitted_size = profile.fitted_from.map(|size| u64::from(size.get()));
        // The fitted sample had few bursts or none, and `sample` may contain longer ones from the same network.
        let sample_bursts = fitted_size.map(|_| BurstModel::from_sample(sample)).filter(BurstModel::has_bursts);
        let max_design_effect = fitted_size.unwrap_or(0).min(sample.get_size()) as f64 / MIN_EFFECTIVE_TRIALS;
        let get_baseline = |predicate: &dyn Fn(Observation) -> bool| {
            let rate = model.get_rate(predicate);
            let sample_effect =
                sample_bursts.as_ref().map_or(1.0, |bursts| bursts.get_design_effect(predicate).min(max_design_effect));
            Baseline {
                rate: ExpectedRate { design_effect: sample_effect.max(rate.design_effect), ..rate },
                fitted_size,
            }
        };

        let failure_baseline = get_baseline(&Observation::is_failure);
        let failure_rate = sample.get_rate(Observation::is_failure);
        let mut tests =
            vec![DriftTest::from_rate("failures", failure_baseline, failure_rate, options.false_alarm / 2.0)];
        let mut failure_kinds = model.get_possible_observations();
        failure_kinds.extend(sample.counts.iter().map(|(observation, _)| observation));
        failure_kinds.remove(&Observation::Ok);
        let kind_significance = options.false_alarm / 4.0 / failure_kinds.len() as f64;
        for kind in failure_kinds {
            let is_kind = |observation| observation == kind;
            let rate = sample.get_rate(is_kind);
            tests.push(DriftTest::from_rate(&kind.to_string(), get_baseline(&is_kind), rate, kind_significance));
        }
        let fitted_successes = fitted_size.map(|size| (size as f64 * (1.0 - failure_baseline.rate.min)).round() as u64);
        tests.extend(test_latency(sample, &model, fitted_successes, options));

        let one_sided_significance = options.false_alarm / 4.0;
        let mut notes =
            Vec::from_iter(describe_sensitivity(failure_baseline, sample.get_size(), one_sided_significance));
        if let Some(size) = fitted_size {
            notes
                .push(format!("the profile was fitted to {size} submissions, and the tests allow for its uncertainty"));
        }
        if sample_bursts.is_some() && profile.send.bursts.is_none() {
            notes.push("failures now come in bursts, which the profile lacks: a new fit would show them".to_owned());
        }
        if !is_default(&profile.network) || !is_default(&profile.modem.quirks) {
            notes.push("the profile's [network] table, and quirks without an outcome, are not tested".to_owned());
        }

        // A significant difference is drift at any sample size, but its absence in a small sample shows nothing.
        let has_drifted = tests.iter().any(|test| test.has_drifted);
        let error =
            check_sample_size(failure_baseline, sample.get_size(), one_sided_significance).filter(|_| !has_drifted);
        let verdicts = [has_drifted.then_some(Verdict::Fail), error.as_ref().map(|_| Verdict::Error)];
        Ok(DriftReport {
            verdict: Verdict::get_worst(verdicts.into_iter().flatten()),
            error,
            profile: profile.name.clone(),
            real_submissions: sample.get_size(),
            false_alarm: options.false_alarm,
            tests,
            notes,
            exclusions: sample.describe_exclusions(),
            sample_description: sample.describe_source(),
        })
    }
}

/// Runs sign tests of whether the median has moved, or the 99th percentile has risen, beyond both tolerances.
fn test_latency(
    sample: &Sample,
    model: &ProfileModel,
    fitted_size: Option<u64>,
    options: DriftOptions,
) -> Vec<DriftTest> {
    let latency = &sample.latency;
    if latency.count_samples() == 0 {
        return Vec::new();
    }
    let get_tolerance = |delay: Span| {
        Span::micros((delay.as_micros() as f64 * options.latency_percent / 100.0) as u64).max(options.latency_margin)
    };
    let compute_p_value = |expected_fraction: f64, is_beyond_limit: &dyn Fn(Span) -> bool| {
        let hits = latency.list_buckets().filter(|&(delay, _)| is_beyond_limit(delay)).map(|(_, count)| count).sum();
        let baseline = Baseline { rate: model.get_latency_rate(expected_fraction, is_beyond_limit), fitted_size };
        baseline.compute_increase_p_value(Rate { hits, trials: latency.count_samples() })
    };
    let median = model.latency.median;
    let p99 = model.latency.p99;
    let slower_p_value = compute_p_value(0.5, &|delay| delay > median + get_tolerance(median));
    let faster_p_value = compute_p_value(0.5, &|delay| delay + get_tolerance(median) < median);
    let median_p_value = (2.0 * slower_p_value.min(faster_p_value)).min(1.0);
    let tail_p_value = compute_p_value(0.01, &|delay| delay > p99 + get_tolerance(p99));
    let significance = options.false_alarm / 4.0 / LATENCY_TEST_COUNT;
    let format_quantile = |quantile| latency.get_quantile(quantile).round_for_display().to_string();
    vec![
        DriftTest::new("median", median.to_string(), format_quantile(0.5), median_p_value, 2.0 * significance),
        DriftTest::new("p99", p99.to_string(), format_quantile(0.99), tail_p_value, significance),
    ]
}

/// Returns a note with the lowest failure rate that would be drift in a sample of `size`.
fn describe_sensitivity(baseline: Baseline, size: u64, significance: f64) -> Option<String> {
    let critical_rate = Percent(baseline.find_critical_rate(size, significance)?.get_fraction());
    Some(format!(
        "in a sample of this size, a total failure rate of {critical_rate} or more is drift; each kind is also tested separately"
    ))
}

/// Returns an error message if a sample of `size` could miss even a large change of the failure rate.
fn check_sample_size(baseline: Baseline, size: u64, significance: f64) -> Option<String> {
    if baseline.has_sufficient_power(size, significance) {
        return None;
    }
    let hint = match (baseline.find_sufficient_size(size, significance), baseline.fitted_size) {
        (Some(sufficient_size), _) => format!("it takes about {sufficient_size}"),
        (None, Some(fitted_size)) => format!("fit the profile to more than its {fitted_size} first"),
        (None, None) => "with this profile and the logs' timeouts, no size suffices".to_owned(),
    };
    Some(format!("a sample of {} is too small to test for drift: {hint}", format_count(size, "real submission")))
}

fn format_p_value(p_value: f64) -> String {
    if p_value < 0.001 { format!("{p_value:.0e}").replace("0e0", "0") } else { format!("{p_value:.3}") }
}

impl Display for DriftReport {
    fn fmt(&self, formatter: &mut Formatter<'_>) -> fmt::Result {
        write_row(formatter, "profile", &self.profile)?;
        write_row(formatter, "sample", &self.sample_description)?;
        for reason in &self.exclusions {
            write_row(formatter, "left out", reason)?;
        }
        write_row(formatter, "", format_args!("{:<16} {:<16} p", "expected", "observed"))?;
        for DriftTest { name, expected, observed, has_drifted, p_value, .. } in &self.tests {
            let marker = if *has_drifted { "drifted" } else { "" };
            let columns = format!("{expected:<16} {observed:<16} {:<7}{marker}", format_p_value(*p_value));
            write_row(formatter, name, columns.trim_end())?;
        }
        for note in &self.notes {
            write_row(formatter, "note", note)?;
        }
        let false_alarm = self.false_alarm;
        let explanation = match (&self.error, self.verdict) {
            (Some(_), _) if formatter.alternate() => "see standard error".to_owned(),
            (Some(error), _) => error.clone(),
            (None, Verdict::Pass) => format!("no drift was found, at a false-alarm rate of {false_alarm}"),
            (None, _) => format!("the bench has drifted from the profile, at a false-alarm rate of {false_alarm}"),
        };
        formatter.write_str(&format_row("verdict", format_args!("{}: {explanation}", self.verdict)))
    }
}

//! The verdict on a run or a sweep, in its JSON and its terminal form.

mod failure_groups;
mod fault_table;
mod properties;
mod text;
mod trace;
mod trace_lines;

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::Serialize;
use strum::{IntoDiscriminant, VariantArray};

pub use failure_groups::FailureGroup;
pub use fault_table::{ExhaustiveSummary, FaultResult};
pub use properties::find_undecidable_rule;
pub use text::format_row;
pub use trace::{TraceCollector, format_event};

use crate::base::parse::named_enum;
use crate::base::rng::Seed;
use crate::base::text::format_count;
use crate::checker::recorder::ScenarioResult;
use crate::checker::{
    CheckStatus, Counts, Deliveries, ExpectationResult, LatencyHistogram, Property, StateCounts, Totals, Violation,
    evaluate_expectations,
};
use crate::config::profile::{Outcome, OutcomeKind};
use crate::config::run_config::{ClockKind, RunConfig};
use crate::config::scenario::{Boundary, ModemName};
use crate::event::RecoveryStep;
use crate::event::digest::Digest;
use crate::protocol::at::Cause;
use properties::{describe_undecided_property, get_property_statuses, get_unchecked_reason};

named_enum! {
    /// The overall result of a run.
    pub enum Verdict as "verdict" {
        /// Every property and expectation held.
        Pass,
        /// One of them failed.
        Fail,
        /// The run could not decide.
        Error,
    }
}

impl Verdict {
    /// Returns the precedence of this verdict among several: a failure outranks an error, and an error a pass.
    pub(crate) fn get_severity(self) -> u8 {
        match self {
            Verdict::Pass => 0,
            Verdict::Error => 1,
            Verdict::Fail => 2,
        }
    }

    /// Returns the most severe of `verdicts`, or `Pass` if there are none.
    pub(crate) fn get_worst(verdicts: impl IntoIterator<Item = Verdict>) -> Verdict {
        verdicts.into_iter().max_by_key(|verdict| verdict.get_severity()).unwrap_or(Verdict::Pass)
    }
}

/// The exit codes of the program.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Exit {
    Passed = 0,
    Failed = 1,
    BadInput = 2,
    BenchError = 3,
    Interrupted = 130,
}

impl Exit {
    /// Returns the exit code for a log that could not be written. With a real modem it is the guard's record, and so part of the bench.
    pub fn from_log_error(config: &RunConfig) -> Exit {
        if config.bench.is_some() { Exit::BenchError } else { Exit::BadInput }
    }
}

/// The result of a run or a sweep. `Display` gives it as the terminal shows it, and `Serialize` as `--json` does.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Summary {
    /// Whether it passed.
    pub verdict: Verdict,
    /// The seed of the run, or the base seed of the sweep.
    pub seed: Seed,
    /// The name of the profile.
    pub profile: String,
    /// The name of the real modem in the rig file.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) modem: Option<ModemName>,
    /// The name of the modem that observed the arrivals.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) receiver: Option<ModemName>,
    /// How many scenarios a sweep ran.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub scenarios: Option<u64>,
    /// In how many of them a property failed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failed_scenarios: Option<u64>,
    /// How many saved cases ran before them. They count towards no total.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cases: Option<usize>,
    /// Messages queued.
    pub messages: u64,
    /// Messages that ended `sent`.
    pub sent: u64,
    /// Messages that ended `unreachable`.
    pub unreachable: u64,
    /// Messages that ended `unknown`.
    pub unknown: u64,
    /// Messages that were never tried.
    pub skipped: u64,
    /// Attempts at messages.
    pub attempts: u64,
    /// Parts submitted with Ctrl-Z.
    pub submissions: u64,
    /// Those of them that went to a real modem.
    pub real_submissions: u64,
    /// Surplus copies of parts in the network, where that is known.
    pub duplicates: Option<u64>,
    /// Real submissions of a part whose earlier submission had an unknown result, where the network's state is not observable.
    pub possible_duplicates: u64,
    /// The proven duplicates, where there may be more.
    #[serde(skip)]
    proven_duplicates: u64,
    /// Messages that an external program abandoned with no submission.
    #[serde(skip_serializing_if = "Option::is_none")]
    untried: Option<u64>,
    /// Multipart messages of a served program, of which the network has only some parts.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub incomplete: Option<u64>,
    /// The clock that an external program ran on.
    #[serde(skip_serializing_if = "Option::is_none")]
    clock: Option<ClockKind>,
    /// The modem time that passed for an external program, summed over all scenarios.
    #[serde(skip_serializing_if = "Option::is_none")]
    simulated_seconds: Option<f64>,
    /// The earliest failures.
    pub violations: Vec<Violation>,
    /// For a sweep, each distinct failure: the new ones by frequency, and then the known ones.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) failure_groups: Option<Vec<FailureGroup>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) exhaustive: Option<ExhaustiveSummary>,
    /// Equal for equal runs.
    pub digest: Digest,
    pub(crate) log: Option<PathBuf>,
    /// Why the verdict is `error`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    pub(crate) properties: BTreeMap<Property, CheckStatus>,
    /// The reason to show for each property that is not checked.
    #[serde(skip)]
    pub(crate) unchecked_reasons: BTreeMap<Property, &'static str>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) expectations: Vec<ExpectationResult>,
    causes: Counts<Cause>,
    outcomes: Counts<Outcome>,
    recoveries: Counts<RecoveryStep>,
    #[serde(skip_serializing_if = "Option::is_none")]
    latency: Option<Percentiles>,
    /// The time until the network has a message, from when it was queued or the last lasting fault ended.
    #[serde(skip_serializing_if = "Option::is_none")]
    send_delay: Option<Percentiles>,
    #[serde(skip_serializing_if = "Option::is_none")]
    real: Option<RealCounts>,
    #[serde(skip_serializing_if = "Option::is_none")]
    delivery: Option<Delivery>,
    #[serde(skip_serializing_if = "Option::is_none")]
    coverage: Option<Coverage>,
    /// The commands that the simulated modem rejected because it lacks them.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    unknown_commands: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) notes: Vec<String>,
    #[serde(skip)]
    pub(crate) exit: Exit,
}

#[derive(Clone, Copy, Debug, Serialize)]
struct Percentiles {
    count: u64,
    p50_us: u64,
    p90_us: u64,
    p99_us: u64,
    max_us: u64,
}

#[derive(Clone, Debug, Serialize)]
struct RealCounts {
    /// Every message was meant for the real modem, skipped ones too.
    #[serde(skip)]
    is_all: bool,
    #[serde(flatten)]
    states: StateCounts,
    attempts: u64,
    confirmed_submissions: u64,
    causes: Counts<Cause>,
    latency: Option<Percentiles>,
}

#[derive(Clone, Debug, Serialize)]
struct Delivery {
    #[serde(flatten)]
    messages: Deliveries,
    delay: Option<Percentiles>,
}

#[derive(Clone, Debug, Serialize)]
struct Coverage {
    outcomes: CoverageSet,
    boundaries: CoverageSet,
    recovery: CoverageSet,
}

#[derive(Clone, Debug, Serialize)]
struct CoverageSet {
    reached: Vec<&'static str>,
    never: Vec<&'static str>,
}

impl CoverageSet {
    fn from_predicate<T: VariantArray + Copy + Into<&'static str>>(was_reached: impl Fn(T) -> bool) -> CoverageSet {
        let list_names = |expected| {
            T::VARIANTS.iter().filter(|&&item| was_reached(item) == expected).map(|&item| item.into()).collect()
        };
        CoverageSet { reached: list_names(true), never: list_names(false) }
    }
}

impl Percentiles {
    fn from_histogram(histogram: &LatencyHistogram) -> Option<Percentiles> {
        let [p50_us, p90_us, p99_us, max_us] =
            [0.5, 0.9, 0.99, 1.0].map(|quantile| histogram.get_quantile(quantile).as_micros());
        (histogram.count_samples() > 0).then_some(Percentiles {
            count: histogram.count_samples(),
            p50_us,
            p90_us,
            p99_us,
            max_us,
        })
    }
}

impl Summary {
    pub(crate) fn from_run(config: &RunConfig, seed: Seed, totals: &Totals, result: ScenarioResult) -> Summary {
        let is_truth_known = !totals.unchecked.contains(Property::AtMostOnce);
        let is_all = config.profile.route.mode.is_all_real() && totals.all.sent == totals.real.sent;
        let real = RealCounts {
            is_all,
            states: if is_all { totals.all } else { totals.real },
            attempts: totals.real_attempts,
            confirmed_submissions: totals.real_confirmed,
            causes: totals.real_causes.clone(),
            latency: Percentiles::from_histogram(&totals.real_latency),
        };
        let delivery =
            Delivery { messages: totals.deliveries, delay: Percentiles::from_histogram(&totals.delivery_delay) };
        let mut summary = Summary {
            verdict: Verdict::Pass,
            seed,
            profile: config.profile.name.clone(),
            modem: config.bench.and_then(|bench| bench.name),
            receiver: config.receiver.as_ref().map(|receiver| receiver.name),
            scenarios: None,
            failed_scenarios: None,
            cases: None,
            messages: totals.all.messages,
            sent: totals.all.sent,
            unreachable: totals.all.unreachable,
            unknown: totals.all.unknown,
            skipped: totals.all.skipped,
            attempts: totals.attempts,
            submissions: totals.submissions,
            real_submissions: totals.real_submissions,
            duplicates: is_truth_known.then_some(totals.duplicates),
            possible_duplicates: totals.possible_duplicates,
            proven_duplicates: totals.duplicates,
            untried: Some(totals.untried).filter(|&count| count > 0),
            incomplete: (config.external_sender.is_some() && totals.unchecked.contains(Property::Settled))
                .then_some(totals.incomplete),
            clock: config.timing.map(|timing| timing.clock),
            simulated_seconds: config.timing.map(|_| totals.simulated_time.as_secs_f64()),
            violations: result.violations.clone(),
            failure_groups: None,
            exhaustive: None,
            digest: result.digest,
            log: None,
            error: None,
            properties: get_property_statuses(config, totals),
            unchecked_reasons: Property::VARIANTS
                .iter()
                .map(|&property| (property, get_unchecked_reason(config, totals, property)))
                .collect(),
            expectations: evaluate_expectations(config, totals, !result.is_stopped && !result.is_truncated),
            causes: totals.causes.clone(),
            outcomes: totals.outcomes.clone(),
            recoveries: totals.recoveries.clone(),
            latency: Percentiles::from_histogram(&totals.latency),
            send_delay: Percentiles::from_histogram(&totals.send_delay),
            real: config.bench.map(|_| real),
            delivery: config.tracks_delivery().then_some(delivery),
            coverage: None,
            unknown_commands: totals.unknown_commands.iter().cloned().collect(),
            notes: result.notes.clone(),
            exit: Exit::Passed,
        };
        summary.decide_verdict(config, totals, result);
        summary
    }

    pub(crate) fn from_sweep(config: &RunConfig, seed: Seed, totals: &Totals, result: ScenarioResult) -> Summary {
        let mut coverage = Coverage {
            outcomes: CoverageSet::from_predicate(|kind: OutcomeKind| {
                totals.outcomes.iter().any(|(outcome, _)| outcome.discriminant() == kind)
            }),
            boundaries: CoverageSet::from_predicate(|boundary: Boundary| totals.boundaries.get(boundary) > 0),
            recovery: CoverageSet::from_predicate(|step: RecoveryStep| totals.recoveries.get(step) > 0),
        };
        // A crash is no fault of the modem, so a sweep without crashes can still have complete coverage.
        coverage
            .outcomes
            .never
            .retain(|&name| name != <&str>::from(OutcomeKind::Crash) || config.profile.has_crashes());
        let scenarios = Some(totals.scenarios);
        let failed_scenarios = Some(totals.failed_scenarios);
        Summary {
            scenarios,
            failed_scenarios,
            coverage: Some(coverage),
            ..Summary::from_run(config, seed, totals, result)
        }
    }

    pub(crate) fn get_failure_groups(&self) -> &[FailureGroup] {
        self.failure_groups.as_deref().unwrap_or_default()
    }

    fn decide_verdict(&mut self, config: &RunConfig, totals: &Totals, result: ScenarioResult) {
        let is_all_unconfirmed =
            (totals.real_submissions > 0 || !totals.real_causes.is_empty()) && totals.real_confirmed == 0;
        let describe_unconfirmed = || match totals.real_submissions {
            0 => "the real modem refused every message before taking it".to_owned(),
            count => format!("of {}, none was confirmed", format_count(count, "real submission")),
        };
        let undecided_property =
            config.rules.require.iter().find(|property| self.properties[property] == CheckStatus::NotChecked);
        let undecided_expectation =
            self.expectations.iter().find(|expectation| expectation.result == CheckStatus::NotChecked);
        let has_failed = !self.violations.is_empty()
            || self.expectations.iter().any(|expectation| expectation.result == CheckStatus::Fail);
        if let Some(error) =
            result.fatal_error.or_else(|| (is_all_unconfirmed && !result.is_truncated).then(describe_unconfirmed))
        {
            self.set_error(Exit::BenchError, error);
        } else if result.is_truncated {
            self.set_error(Exit::BadInput, "the log was cut short, so the run has no verdict".to_owned());
        } else if result.is_stopped {
            self.set_error(Exit::Interrupted, "stopped by a signal before the end".to_owned());
        } else if let Some(property) = undecided_property {
            self.set_error(Exit::BadInput, describe_undecided_property(*property, self.unchecked_reasons[property]));
        } else if let Some(expectation) = undecided_expectation {
            self.set_error(
                Exit::BadInput,
                format!("`{}` cannot be decided: {}", expectation.expect, expectation.detail),
            );
        }
        // A proven failure takes precedence over any error.
        if has_failed {
            self.set_failed();
        }
    }

    /// Sets the verdict to `fail`, and keeps any earlier error as a note.
    pub(crate) fn set_failed(&mut self) {
        self.notes.extend(self.error.take());
        self.verdict = Verdict::Fail;
        self.exit = Exit::Failed;
    }

    /// Turns a pass into an error. If the verdict is already another, `reason` becomes a note.
    pub(crate) fn set_error(&mut self, exit: Exit, reason: String) {
        match self.verdict {
            Verdict::Pass => {
                self.verdict = Verdict::Error;
                self.exit = exit;
                self.error = Some(reason);
            }
            _ => self.notes.push(reason),
        }
    }
}

//! The accumulated results of a sweep. Merging them is commutative, so the order of workers and shards is irrelevant.

use serde::{Deserialize, Serialize};

use super::failure_table::FailureTable;
use crate::base::rng::Seed;
use crate::checker::recorder::ScenarioResult;
use crate::checker::summary::{ExhaustiveSummary, FailureGroup, Summary};
use crate::checker::{CheckStatus, ExpectationResult, Properties, Totals, VIOLATIONS_KEPT, Violation};
use crate::config::run_config::RunConfig;
use crate::event::digest::Digest;

const SCENARIO_ERROR_PREFIX: &str = "with seed";

/// The position of a scenario in a sweep. Saved cases come first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum ScenarioIndex {
    Case(usize),
    Seed(u64),
}

/// Sweep logs store this. A missing field is an error, so a field added after release 0.1.0 needs `#[serde(default)]`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct SweepResults {
    pub totals: Totals,
    pub digest: Digest,
    #[serde(rename = "cases")]
    pub case_count: usize,
    /// The earliest violations, sorted by scenario.
    pub violations: Vec<(ScenarioIndex, Violation)>,
    /// The earliest fatal error.
    #[serde(rename = "trouble")]
    pub fatal_error: Option<(ScenarioIndex, String)>,
    pub notes: Vec<String>,
    #[serde(rename = "stopped")]
    pub is_interrupted: bool,
    /// The index of the first seed whose scenario refutes an exact expectation of the sweep.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub first_counterexample: Option<u64>,
    /// The failed expectations of saved cases, each with the index of its case.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub failed_case_expectations: Vec<(usize, ExpectationResult)>,
    #[serde(default, skip_serializing_if = "FailureTable::is_empty")]
    pub failures: FailureTable,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub exhaustive: Option<ExhaustiveSummary>,
}

impl SweepResults {
    /// Scenarios must be added in ascending order of `index`.
    pub fn add_scenario(&mut self, index: ScenarioIndex, seed: Seed, result: ScenarioResult) {
        self.digest.add(result.digest);
        let remaining_capacity = VIOLATIONS_KEPT - self.violations.len();
        let violations = result.violations.into_iter().take(remaining_capacity);
        self.violations.extend(violations.map(|violation| (index, violation)));
        if let Some(error) = result.fatal_error.filter(|_| self.fatal_error.is_none()) {
            self.fatal_error = Some((index, format!("{SCENARIO_ERROR_PREFIX} {seed}: {error}")));
        }
        self.add_notes(result.notes);
    }

    /// Whether some scenario has failed, which ends a sweep under `fail_fast`.
    pub fn has_failure(&self) -> bool {
        !self.violations.is_empty() || self.first_counterexample.is_some() || !self.failed_case_expectations.is_empty()
    }

    /// Returns the first scenario that fails an expectation.
    pub fn find_first_counterexample(&self) -> Option<ScenarioIndex> {
        let first_case = self.failed_case_expectations.first().map(|(index, _)| ScenarioIndex::Case(*index));
        first_case.or(self.first_counterexample.map(ScenarioIndex::Seed))
    }

    pub fn merge(&mut self, other: SweepResults) {
        self.totals.merge(&other.totals);
        self.digest.add(other.digest);
        self.case_count = self.case_count.saturating_add(other.case_count);
        self.violations.extend(other.violations);
        self.violations.sort_by_key(|(index, _)| *index);
        self.violations.truncate(VIOLATIONS_KEPT);
        // Each shard has shrunk its own first violation, but an unsharded sweep shrinks only the first overall.
        for (_, violation) in self.violations.iter_mut().skip(1) {
            violation.shrunk = None;
        }
        self.fatal_error = self.fatal_error.take().into_iter().chain(other.fatal_error).min();
        self.is_interrupted |= other.is_interrupted;
        self.first_counterexample = self.first_counterexample.into_iter().chain(other.first_counterexample).min();
        self.failed_case_expectations.extend(other.failed_case_expectations);
        self.failures.merge(other.failures);
        match (&mut self.exhaustive, other.exhaustive) {
            (Some(exhaustive), Some(other)) => exhaustive.add_results(other.results),
            (exhaustive @ None, other) => *exhaustive = other,
            (Some(_), None) => {}
        }
        self.add_notes(other.notes);
    }

    pub fn add_notes(&mut self, notes: Vec<String>) {
        if !notes.is_empty() {
            self.notes.extend(notes);
            self.notes.sort();
            self.notes.dedup();
            self.notes.truncate(VIOLATIONS_KEPT);
        }
    }

    /// `base_seed` is the seed of the sweep's first scenario.
    pub fn build_summary(&self, run_config: &RunConfig, base_seed: Seed) -> Summary {
        // With `bench_driver`, the driver is expected to end some scenarios at its refusal or recovery limit.
        let mut fatal_error = self.fatal_error.clone().map(|(_, error)| error);
        let early_end =
            fatal_error.take_if(|error| run_config.sender.bench_driver && error.starts_with(SCENARIO_ERROR_PREFIX));
        let early_end_note = early_end.map(|error| format!("the driver ended some scenarios early, the first {error}"));
        let groups = self.failures.build_groups();
        let accepted_properties = find_accepted_properties(&groups);
        let violations =
            self.violations.iter().filter(|(_, violation)| !accepted_properties.contains(violation.property));
        let result = ScenarioResult {
            digest: self.digest,
            violations: violations.map(|(_, violation)| violation.clone()).collect(),
            fatal_error,
            notes: self.notes.iter().cloned().chain(early_end_note).collect(),
            is_stopped: self.is_interrupted,
            ..ScenarioResult::default()
        };
        let mut summary = Summary::from_sweep(run_config, base_seed, &self.totals, result);
        summary.cases = Some(self.case_count).filter(|&count| count > 0);
        if let Some(index) = self.first_counterexample {
            summary.notes.push(format!(
                "the first scenario that refutes an expectation has seed {}",
                base_seed.derive_nth(index)
            ));
        }
        // A saved case can enforce a property that the rules of the sweep do not.
        for (_, violation) in self.violations.iter().filter(|(index, _)| matches!(index, ScenarioIndex::Case(_))) {
            summary.properties.insert(violation.property, CheckStatus::Fail);
        }
        for (_, result) in &self.failed_case_expectations {
            summary.expectations.push(result.clone());
            summary.set_failed();
        }
        for group in groups.iter().filter(|group| group.count > 0) {
            if accepted_properties.contains(group.property) {
                summary.properties.insert(group.property, CheckStatus::Allowed);
            } else {
                summary.properties.insert(group.property, CheckStatus::Fail);
                summary.set_failed();
            }
        }
        summary.failure_groups = Some(groups);
        summary.exhaustive = self.exhaustive.clone();
        summary
    }
}

/// Returns the properties of which every group is known.
pub(super) fn find_accepted_properties(groups: &[FailureGroup]) -> Properties {
    let collect_properties = |is_known: bool| -> Properties {
        groups.iter().filter(|group| group.known.is_some() == is_known).map(|group| group.property).collect()
    };
    collect_properties(true).difference(collect_properties(false))
}

//! The phases of a sweep: known failures, saved cases, seeds, and then shrinking of each distinct failure.

use std::num::NonZeroUsize;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::classify::{Classification, ShrunkSample, classify_buckets, classify_failure, list_known_triggers};
use super::exhaustive::ExhaustiveError;
use super::failure_table::{FailureTable, KnownFailure};
use super::isolation::{create_hang_result, is_hang, run_unless_hung};
use super::known::{FailureFilter, find_known_failures};
use super::results::{ScenarioIndex, SweepResults, find_accepted_properties};
use super::{FaultSequences, Shard, workers};
use crate::base::parse::InputError;
use crate::base::rng::Seed;
use crate::base::time::Span;
use crate::checker::recorder::Recorder;
use crate::checker::summary::find_undecidable_rule;
use crate::checker::{
    CheckStatus, InsufficientSample, Property, Totals, Violation, check_sample_size, evaluate_expectations,
};
use crate::config::run_config::RunConfig;
use crate::config::scenario::{Case, MessageSource, Scenario, SenderOverrides};
use crate::run::shrink::{MinimizedCase, create_outcome_collector, shrink_case};
use crate::run::{SystemUnderTest, TestCase};

/// A sweep ends as soon as any of these conditions holds.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct StopCondition {
    #[serde(rename = "seeds")]
    pub seed_count: Option<u64>,
    #[serde(rename = "time")]
    pub duration: Option<Span>,
    pub fail_fast: bool,
}

impl Default for StopCondition {
    fn default() -> StopCondition {
        StopCondition { seed_count: Some(1000), duration: None, fail_fast: false }
    }
}

/// A saved case, with the name under which its failures are reported.
#[derive(Clone, Debug)]
pub struct NamedCase {
    pub name: String,
    pub test_case: TestCase,
    /// The property that the case was shrunk for.
    pub failed_property: Option<Property>,
}

impl NamedCase {
    /// The expectations of `sweep_config` bound rates over the seeds, so only the case's own expectations apply to it.
    pub fn new(
        name: String,
        case: Case,
        sweep_config: &RunConfig,
        sender_overrides: &SenderOverrides,
    ) -> Result<NamedCase, InputError> {
        let mut base_config = sweep_config.clone();
        base_config.rules.expect.clear();
        Ok(NamedCase {
            name,
            failed_property: case.fails,
            test_case: TestCase::from_case(case, &base_config, sender_overrides)?,
        })
    }

    /// Fails if the case cannot decide one of its rules, which would otherwise pass unchecked.
    pub fn check_rules(&self, sweep_config: &RunConfig) -> Result<(), InputError> {
        let mut run_config = self.test_case.run_config.clone();
        // The seeds decide the properties that the sweep requires.
        run_config.rules.require.retain(|property| !sweep_config.rules.require.contains(property));
        let reason = find_undecidable_rule(&run_config, self.test_case.scenario.messages.len() as u64);
        reason.map_or(Ok(()), |reason| Err(InputError::from_location(&self.name, reason)))
    }
}

#[derive(Clone, Debug)]
pub struct SweepConfig {
    pub run_config: RunConfig,
    /// The seed of the first scenario, from which the others are derived.
    pub base_seed: Seed,
    pub message_source: MessageSource,
    pub stop_condition: StopCondition,
    pub shard: Shard,
    /// `None` selects a default from the number of cores.
    pub job_count: Option<NonZeroUsize>,
    pub cases: Vec<NamedCase>,
    /// The cases whose failures are accepted.
    pub known_cases: Vec<NamedCase>,
    /// Set for an exhaustive sweep, in which each seed has one of these sequences.
    pub fault_sequences: Option<FaultSequences>,
}

pub struct SweepOutput {
    pub results: SweepResults,
    pub minimized_case: Option<MinimizedCase>,
}

impl SweepConfig {
    /// Replaces the seeds with the fault sequences of up to `length` outcomes, on `workload` or the default one.
    pub fn make_exhaustive(&mut self, length: u32, workload: Option<Scenario>) -> Result<(), ExhaustiveError> {
        let sequences = FaultSequences::extract_from(&mut self.run_config, length)?;
        self.message_source = MessageSource::Fixed(workload.unwrap_or_else(|| sequences.build_workload()));
        self.stop_condition.seed_count = Some(sequences.count_scenarios());
        self.stop_condition.duration = None;
        self.fault_sequences = Some(sequences);
        Ok(())
    }

    /// Checks that the seeds of all shards together can decide every expectation. A time limit alone always passes.
    pub fn check_sample_size(&self) -> Result<(), InsufficientSample> {
        let Some(seed_count) = self.stop_condition.seed_count else { return Ok(()) };
        check_sample_size(&self.run_config, seed_count, self.message_source.count_messages())
    }

    /// `report_progress` receives the number of completed seeds several times per second.
    pub fn run_sweep(&self, system: &Arc<dyn SystemUnderTest>, report_progress: &dyn Fn(u64)) -> SweepOutput {
        let exhaustive = self.fault_sequences.as_ref().map(FaultSequences::create_summary);
        let mut results = SweepResults { exhaustive, ..SweepResults::default() };
        let known_failures = find_known_failures(&self.known_cases, system, &mut results);
        // Only the first shard runs the cases, so that the merged shards equal the unsharded sweep.
        if self.shard.index == 0 {
            for case_index in 0..self.cases.len() {
                self.run_case(case_index, system, &known_failures, &mut results);
            }
        }
        if !(self.stop_condition.fail_fast && results.has_failure()) {
            results.merge(workers::run_seeds(self, system, &known_failures, report_progress));
        }
        self.attach_traces(&mut results, &**system);
        // A program that cannot be run would cost a watchdog timeout for each candidate.
        let mut minimized_case = None;
        if results.fatal_error.is_none() || self.run_config.timing.is_none() {
            let shrunk_samples = classify_buckets(self, system, &known_failures, &mut results.failures.buckets);
            minimized_case = self.shrink_first_failure(&mut results, system, &known_failures, shrunk_samples);
        }
        results.failures.discard_unused_samples();
        SweepOutput { results, minimized_case }
    }

    pub(super) fn build_test_case(&self, index: ScenarioIndex, system: &dyn SystemUnderTest) -> TestCase {
        let mut test_case = match index {
            ScenarioIndex::Case(case_index) => self.cases[case_index].test_case.clone(),
            ScenarioIndex::Seed(seed_index) => {
                let seed = self.base_seed.derive_nth(seed_index);
                TestCase {
                    run_config: self.run_config.clone(),
                    seed,
                    scenario: self.message_source.build_scenario(seed),
                }
            }
        };
        if let (Some(sequences), ScenarioIndex::Seed(seed_index)) = (&self.fault_sequences, index) {
            sequences.add_faults(seed_index, &mut test_case);
        }
        system.coerce_texts(&mut test_case.scenario);
        test_case
    }

    fn run_case(
        &self,
        case_index: usize,
        system: &Arc<dyn SystemUnderTest>,
        known_failures: &[KnownFailure],
        results: &mut SweepResults,
    ) {
        let NamedCase { name, test_case, .. } = &self.cases[case_index];
        let index = ScenarioIndex::Case(case_index);
        let owned_test_case = test_case.clone();
        let known_failures = known_failures.to_vec();
        let fail_fast = self.stop_condition.fail_fast;
        let output = run_unless_hung(system, move |system| {
            let mut recorder = Recorder::default();
            let outcomes = recorder.share_sink(create_outcome_collector(&owned_test_case.run_config, system));
            let mut result = owned_test_case.run_and_confirm(system, &mut recorder);
            let has_failed = !result.violations.is_empty();
            let mut failures = FailureTable::default();
            let filter = FailureFilter { system, known_failures: &known_failures, fail_fast };
            filter.record_failures(index, &owned_test_case, &outcomes.borrow(), &mut result, &mut failures);
            (result, recorder.totals, failures, has_failed)
        });
        let (mut result, totals, failures, has_failed) = output.unwrap_or_else(|| {
            (
                create_hang_result(test_case.seed),
                Totals::default(),
                FailureTable::from_hang(index, test_case.seed),
                true,
            )
        });
        results.failures.merge(failures);
        // Cases are excluded from the totals, so only this note shows the duplicate.
        if totals.duplicates > 0 && !has_failed {
            result.notes.push(format!("{name} gave a duplicate, which fails only with --require at-most-once"));
        }
        for violation in &mut result.violations {
            violation.case_file = Some(name.clone());
            results.totals.broken.add(violation.property, 1);
        }
        for mut expectation_result in evaluate_expectations(&test_case.run_config, &totals, !result.is_stopped) {
            if expectation_result.result == CheckStatus::Fail {
                expectation_result.detail.push_str(&format!(", in {name}"));
                results.failed_case_expectations.push((case_index, expectation_result));
            }
        }
        results.add_scenario(index, test_case.seed, result);
        results.case_count += 1;
    }

    fn attach_traces(&self, results: &mut SweepResults, system: &dyn SystemUnderTest) {
        for entries in results.violations.chunk_by_mut(|first, second| first.0 == second.0) {
            let (index, first_violation) = &entries[0];
            if is_hang(first_violation) {
                continue;
            }
            let mut violations: Vec<Violation> = entries.iter().map(|(_, violation)| violation.clone()).collect();
            self.build_test_case(*index, system).attach_traces(system, &mut violations);
            for ((_, stored), traced) in entries.iter_mut().zip(violations) {
                *stored = traced;
            }
        }
    }

    /// Shrinks the first reproducible violation or, if there is none, the first counterexample to an expectation.
    fn shrink_first_failure(
        &self,
        results: &mut SweepResults,
        system: &Arc<dyn SystemUnderTest>,
        known_failures: &[KnownFailure],
        shrunk_samples: Vec<ShrunkSample>,
    ) -> Option<MinimizedCase> {
        let accepted_properties = find_accepted_properties(&results.failures.build_groups());
        let first_violation = results
            .violations
            .iter_mut()
            .find(|(_, violation)| violation.flaky != Some(true) && !accepted_properties.contains(violation.property));
        let minimized_case = match first_violation {
            Some((_, violation)) if is_hang(violation) => return None,
            Some((index, violation)) => {
                let sample =
                    shrunk_samples.into_iter().find(|sample| (sample.0, sample.1) == (*index, violation.property));
                let minimized_case = sample
                    .map(|(_, _, minimized)| minimized)
                    .or_else(|| self.shrink_violation(*index, violation.property, system, known_failures));
                violation.shrunk = minimized_case.as_ref().map(|minimized| minimized.case.to_string());
                minimized_case
            }
            None => {
                let test_case = self.build_test_case(results.find_first_counterexample()?, &**system);
                run_unless_hung(system, move |system| shrink_case(test_case, system, None)).flatten()
            }
        };
        if system.get_cancel_token().is_cancelled() {
            results.add_notes(vec!["shrinking was interrupted by a signal".to_owned()]);
        }
        minimized_case
    }

    fn shrink_violation(
        &self,
        index: ScenarioIndex,
        property: Property,
        system: &Arc<dyn SystemUnderTest>,
        known_failures: &[KnownFailure],
    ) -> Option<MinimizedCase> {
        let test_case = self.build_test_case(index, &**system);
        let triggers = list_known_triggers(known_failures, property);
        match run_unless_hung(system, move |system| classify_failure(test_case, system, property, &triggers))?? {
            Classification::Shrunk(minimized) => Some(*minimized),
            Classification::Attributed(_) => None,
        }
    }
}

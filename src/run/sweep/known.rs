//! Known failures: cases whose failures do not fail the sweep, while any other failure of the same property does.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::NamedCase;
use super::failure_table::{FailureTable, KnownFailure, StoredCase};
use super::isolation::run_unless_hung;
use super::results::{ScenarioIndex, SweepResults};
use crate::checker::recorder::{Recorder, ScenarioResult};
use crate::checker::{Properties, Property};
use crate::run::shrink::{Attribution, FailureTrigger, ObservedFailure, get_case_trigger, shrink_case};
use crate::run::{OutcomeCollector, SystemUnderTest, TestCase};

/// Runs and shrinks each of `cases`, which gives the trigger of its failure. Adds each failure to `results`.
pub(super) fn find_known_failures(
    cases: &[NamedCase],
    system: &Arc<dyn SystemUnderTest>,
    results: &mut SweepResults,
) -> Vec<KnownFailure> {
    let mut known_failures = Vec::new();
    for case in cases {
        let owned_case = case.clone();
        let failures = run_unless_hung(system, move |system| shrink_known_case(&owned_case, system));
        let failures = failures.unwrap_or_default();
        if failures.is_empty() && !system.get_cancel_token().is_cancelled() {
            let subject = case.failed_property.map_or("any property".to_owned(), |property| property.to_string());
            results.add_notes(vec![format!(
                "the known case {} does not fail {subject}, so it accepts nothing",
                case.name
            )]);
        }
        for failure in failures {
            match find_unneeded_names(case, &failure.case.trigger) {
                Some(names) => results.add_notes(vec![format!(
                    "the known case {} now fails {} without {names}, which is a different failure, so it accepts nothing",
                    case.name, failure.property
                )]),
                None => known_failures.push(failure),
            }
        }
    }
    for failure in &known_failures {
        results.failures.add_known_failure(failure, 0);
    }
    known_failures
}

/// Returns the faults and conditions that `case` has and `trigger`, that of its minimized failure, lacks, if that shows
/// a regression. A weaker trigger would accept every failure that the regression causes.
fn find_unneeded_names(case: &NamedCase, trigger: &FailureTrigger) -> Option<String> {
    let own_trigger = get_case_trigger(case.test_case.clone());
    let has_regressed = match case.failed_property {
        // A saved case was minimal.
        Some(_) => trigger.is_subset(&own_trigger) && *trigger != own_trigger,
        None => trigger.faults.is_empty() && !own_trigger.faults.is_empty(),
    };
    let is_unneeded = |name: &&str| trigger.list_names().all(|needed_name| needed_name != *name);
    has_regressed.then(|| own_trigger.list_names().filter(is_unneeded).collect::<Vec<_>>().join(", "))
}

fn shrink_known_case(case: &NamedCase, system: &dyn SystemUnderTest) -> Vec<KnownFailure> {
    let NamedCase { name, test_case, failed_property } = case;
    let properties = match failed_property {
        Some(property) => BTreeSet::from([*property]),
        None => {
            let violations = test_case.run_scenario(system, &mut Recorder::default()).violations;
            violations.iter().map(|violation| violation.property).collect()
        }
    };
    let shrink_property = |property: Property| {
        let case = StoredCase::new(&shrink_case(test_case.clone(), system, Some(property))?);
        Some(KnownFailure { name: name.clone(), property, seed: test_case.seed, case, count: 0 })
    };
    properties.into_iter().filter_map(shrink_property).collect()
}

/// Sorts the failures of scenarios into known and new ones.
pub(super) struct FailureFilter<'a> {
    pub system: &'a dyn SystemUnderTest,
    pub known_failures: &'a [KnownFailure],
    pub fail_fast: bool,
}

impl FailureFilter<'_> {
    /// Counts each property that `result` violates in `failures`, and removes the violations of known failures.
    pub fn record_failures(
        &self,
        index: ScenarioIndex,
        test_case: &TestCase,
        outcomes: &OutcomeCollector,
        result: &mut ScenarioResult,
        failures: &mut FailureTable,
    ) {
        let mut recorded_properties = Properties::new();
        let mut accepted_properties = Properties::new();
        for violation in result.violations.iter().filter(|violation| recorded_properties.insert(violation.property)) {
            let failure = ObservedFailure::new(test_case.clone(), outcomes, violation.property, violation.message);
            let known_failures: Vec<_> =
                self.known_failures.iter().filter(|known| known.property == violation.property).collect();
            match self.attribute_failure(failure, &known_failures) {
                Attribution::Explained(known_index) => {
                    failures.add_known_failure(known_failures[known_index], 1);
                    accepted_properties.insert(violation.property);
                }
                Attribution::Unexplained(failure) => {
                    failures.add_failure(index, test_case.seed, &failure, violation.flaky != Some(true));
                }
            }
        }
        result.violations.retain(|violation| !accepted_properties.contains(violation.property));
    }

    fn attribute_failure(&self, failure: ObservedFailure, known_failures: &[&KnownFailure]) -> Attribution {
        let triggers: Vec<_> = known_failures.iter().map(|known| &known.case.trigger).collect();
        match failure.attribute_failure(&triggers, self.system) {
            // Shrinking replaces faults, so it can still arrive at a known trigger. That must not end the sweep.
            Attribution::Unexplained(failure) if self.fail_fast && !triggers.is_empty() => {
                let minimized = shrink_case(failure.get_test_case().clone(), self.system, Some(failure.property));
                let index = minimized.and_then(|case| triggers.iter().position(|&trigger| *trigger == case.trigger));
                index.map_or(Attribution::Unexplained(failure), Attribution::Explained)
            }
            attribution => attribution,
        }
    }
}

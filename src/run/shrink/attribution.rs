//! Attributes a failure to a trigger that is already known, with one or two runs where shrinking takes dozens.

use super::{FailedRule, FailureTrigger, find_failure, fix_outcomes};
use crate::checker::Property;
use crate::config::profile::Outcome;
use crate::config::scenario::MessageId;
use crate::run::{OutcomeCollector, SystemUnderTest, TestCase};

/// A run that has violated `property`.
pub struct ObservedFailure {
    pub property: Property,
    test_case: TestCase,
    /// `test_case` with the outcomes of the run as explicit faults.
    explicit_case: TestCase,
    outcomes: Vec<Outcome>,
    message: Option<MessageId>,
}

pub enum Attribution {
    /// The property holds without the triggers. The value is the index of the most likely one.
    Explained(usize),
    /// This run has none of the triggers, and still fails.
    Unexplained(Box<ObservedFailure>),
}

impl ObservedFailure {
    /// `message` is that of the first violation of `property`.
    pub fn new(
        test_case: TestCase,
        outcomes: &OutcomeCollector,
        property: Property,
        message: Option<MessageId>,
    ) -> ObservedFailure {
        let mut explicit_case = test_case.clone();
        fix_outcomes(&mut explicit_case, outcomes);
        ObservedFailure { property, test_case, explicit_case, outcomes: outcomes.get_outcomes(), message }
    }

    /// Runs `test_case`. Returns `None` if `property` holds.
    pub fn reproduce_failure(
        test_case: TestCase,
        system: &dyn SystemUnderTest,
        property: Property,
    ) -> Option<ObservedFailure> {
        let (failure, outcomes) = find_failure(&test_case, system, Some(FailedRule::Property(property)))?;
        Some(ObservedFailure::new(test_case, &outcomes, property, failure.as_violation()?.message))
    }

    pub fn get_test_case(&self) -> &TestCase {
        &self.test_case
    }

    pub fn into_test_case(self) -> TestCase {
        self.test_case
    }

    pub fn count_messages(&self) -> usize {
        self.test_case.scenario.messages.len()
    }

    /// Returns the outcome of each submission of the run.
    pub fn get_outcomes(&self) -> &[Outcome] {
        &self.outcomes
    }

    /// Returns the outcomes of the message that the violation concerns.
    pub fn get_message_outcomes(&self) -> &[Outcome] {
        let message = self.message.and_then(|id| self.explicit_case.scenario.messages.get(id.index()));
        message.map_or(&[], |message| &message.faults)
    }

    /// Reruns the scenario without those of `triggers` that it has, so that they cannot hide another failure.
    pub fn attribute_failure(self, triggers: &[&FailureTrigger], system: &dyn SystemUnderTest) -> Attribution {
        if triggers.is_empty() {
            return Attribution::Unexplained(Box::new(self));
        }
        // A property that fails with no fault and no condition cannot be made to hold.
        if let Some(index) = triggers.iter().position(|trigger| trigger.list_names().next().is_none()) {
            return Attribution::Explained(index);
        }
        let run_trigger = FailureTrigger::new(&self.outcomes, &self.explicit_case);
        let mut present_indices: Vec<usize> =
            (0..triggers.len()).filter(|&index| triggers[index].is_subset(&run_trigger)).collect();
        if present_indices.is_empty() {
            return Attribution::Unexplained(Box::new(self));
        }
        // A trigger needs both its faults and its conditions, and removing both at once would also remove any failure
        // that shares one of them.
        let mut candidates = Vec::from([true, false].map(|prefers_faults| {
            let mut candidate = self.explicit_case.clone();
            for trigger in present_indices.iter().map(|&index| triggers[index]) {
                if trigger.conditions.is_empty() || prefers_faults && !trigger.faults.is_empty() {
                    trigger.remove_faults(&mut candidate);
                } else {
                    trigger.remove_conditions(&mut candidate);
                }
            }
            system.coerce_texts(&mut candidate.scenario);
            candidate
        }));
        candidates.dedup();
        let residual_failure = candidates
            .into_iter()
            .find_map(|candidate| ObservedFailure::reproduce_failure(candidate, system, self.property));
        // An interrupted run shows nothing.
        if system.get_cancel_token().is_cancelled() {
            return Attribution::Unexplained(Box::new(self));
        }
        if let Some(failure) = residual_failure {
            return Attribution::Unexplained(Box::new(failure));
        }
        let message_trigger = FailureTrigger::new(self.get_message_outcomes(), &self.explicit_case);
        present_indices.sort_by_key(|&index| !triggers[index].is_subset(&message_trigger));
        Attribution::Explained(present_indices[0])
    }
}

//! The scenarios of an exhaustive sweep: every fault sequence up to a length, and each fault repeated.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::base::limits;
use crate::checker::summary::ExhaustiveSummary;
use crate::config::profile::Outcome;
use crate::config::run_config::RunConfig;
use crate::config::scenario::{Message, Scenario, get_reserved_test_number};
use crate::event::{Event, EventSink, Record, State};
use crate::run::TestCase;
use crate::run::shrink::format_message_label;
use crate::sim::FAULTS_PER_MESSAGE_LIMIT;

/// The second message shows whether a fault of the first affects its successor.
const MESSAGE_COUNT_MIN: u32 = 2;
/// A restart may reset the attempt count, so a sender need not give up after repeated crashes.
const CRASH_REPEAT_COUNT: usize = 3;

/// With `F` faults, scenario 0 has no fault, the next `F` have one fault once, and the next `F` have one repeated.
/// The others have the longer sequences, the shortest first.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FaultSequences {
    length: u32,
    /// `ok`, followed by the faults.
    outcomes: Vec<Outcome>,
}

#[derive(Debug, thiserror::Error)]
pub enum ExhaustiveError {
    #[error("the length of an exhaustive sweep must be from 1 to the limit of {}", limits::EXHAUSTIVE_LENGTH)]
    LengthOutOfRange,
    #[error("the profile `{0}` has no outcome other than `ok`, so an exhaustive sweep has no fault to try")]
    NoFaults(String),
    #[error("sequences of up to {length} of {fault_count} faults make {count} scenarios, over the limit of {limit}")]
    TooLarge { length: u32, fault_count: usize, count: String, limit: u64 },
    #[error("`{0}` bounds a rate, and the scenarios of an exhaustive sweep are not a random sample")]
    StatisticalExpectation(String),
}

impl FaultSequences {
    /// Takes the outcomes from the profile of `run_config`, and leaves that profile without any fault.
    pub fn extract_from(run_config: &mut RunConfig, length: u32) -> Result<FaultSequences, ExhaustiveError> {
        if !(1..=limits::EXHAUSTIVE_LENGTH).contains(&length) {
            return Err(ExhaustiveError::LengthOutOfRange);
        }
        if let Some(expectation) = run_config.rules.expect.iter().find(|expectation| !expectation.is_exact()) {
            return Err(ExhaustiveError::StatisticalExpectation(expectation.to_string()));
        }
        let faults = BTreeSet::from_iter(run_config.profile.send.list_faults());
        if faults.is_empty() {
            return Err(ExhaustiveError::NoFaults(run_config.profile.name.clone()));
        }
        let sequences = FaultSequences { length, outcomes: [Outcome::Ok].into_iter().chain(faults).collect() };
        let limit = match run_config.timing {
            Some(_) => limits::EXHAUSTIVE_EXTERNAL_SCENARIOS,
            None => limits::EXHAUSTIVE_SCENARIOS,
        };
        if sequences.count_scenarios() > limit {
            let count = match sequences.count_scenarios() {
                u64::MAX => format!("{:.1e}", (sequences.outcomes.len() as f64).powf(length.into())),
                count => count.to_string(),
            };
            return Err(ExhaustiveError::TooLarge { length, fault_count: sequences.count_faults(), count, limit });
        }
        run_config.profile = run_config.profile.to_fault_free();
        Ok(sequences)
    }

    fn count_faults(&self) -> usize {
        self.outcomes.len() - 1
    }

    /// A shorter sequence equals one of full length that ends in `ok` outcomes. The count saturates.
    pub fn count_scenarios(&self) -> u64 {
        (self.outcomes.len() as u64).saturating_pow(self.length).saturating_add(self.count_faults() as u64)
    }

    /// Returns the number of messages that meets every outcome of any sequence of `length` outcomes.
    pub fn count_messages(length: u32) -> u32 {
        length.clamp(MESSAGE_COUNT_MIN, limits::EXHAUSTIVE_LENGTH)
    }

    /// Returns the default workload.
    pub fn build_workload(&self) -> Scenario {
        let build_message = |index| Message::new(get_reserved_test_number(0), format_message_label(index));
        Scenario {
            messages: Vec::from_fn(FaultSequences::count_messages(self.length) as usize, build_message),
            ..Scenario::default()
        }
    }

    pub(super) fn create_summary(&self) -> ExhaustiveSummary {
        ExhaustiveSummary {
            length: self.length,
            fault_count: self.count_faults(),
            scenario_count: self.count_scenarios(),
            results: Vec::new(),
        }
    }

    /// If scenario `index` has a single fault, returns that fault and whether it is repeated.
    #[inline]
    pub(super) fn get_single_fault(&self, index: u64) -> Option<(Outcome, bool)> {
        let fault_count = self.count_faults() as u64;
        let offset = index.checked_sub(1).filter(|&offset| offset < 2 * fault_count)?;
        Some((self.outcomes[1 + (offset % fault_count) as usize], offset >= fault_count))
    }

    /// Sets `sequence` to the outcomes of scenario `index`, which must not have a repeated fault.
    #[inline]
    pub(super) fn write_sequence(&self, index: u64, sequence: &mut Vec<Outcome>) {
        let base = self.outcomes.len() as u64;
        let mut digits = if index < base { index } else { index - self.count_faults() as u64 };
        sequence.clear();
        while digits > 0 {
            sequence.push(self.outcomes[(digits % base) as usize]);
            digits /= base;
        }
    }

    /// Adds the faults of scenario `index` to `test_case`.
    pub(super) fn add_faults(&self, index: u64, test_case: &mut TestCase) {
        let Some((fault, true)) = self.get_single_fault(index) else {
            return self.write_sequence(index, &mut test_case.run_config.profile.send.sequence);
        };
        // One fault more than the declared attempts shows a sender that exceeds them.
        let declared_count =
            test_case.run_config.get_promises().max_attempts.map_or(0, |count| count.saturating_add(1));
        let count = declared_count.clamp(FAULTS_PER_MESSAGE_LIMIT, limits::ATTEMPTS + 1);
        let faults = vec![fault; if fault.is_crash() { CRASH_REPEAT_COUNT } else { count as usize }];
        match test_case.scenario.messages.first_mut() {
            Some(message) => message.faults = faults,
            None => test_case.run_config.profile.send.sequence = faults,
        }
    }
}

/// Records the sender's verdict on the first message.
#[derive(Default)]
pub(super) struct FirstVerdict(pub Option<State>);

impl EventSink for FirstVerdict {
    fn handle_record(&mut self, record: &Record<'_>) {
        if let Event::Outcome { message, state, .. } = record.event
            && message.index() == 0
        {
            self.0 = Some(state);
        }
    }
}

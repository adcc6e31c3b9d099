//! Shrinks the samples of a sweep's failures until each bucket has a trigger, within a budget of runs.

use std::sync::{Arc, Mutex};
use std::thread;

use super::failure_table::{FailureBucket, FailureSample, KnownFailure, SAMPLES_PER_BUCKET, StoredCase};
use super::isolation::run_unless_hung;
use super::results::ScenarioIndex;
use super::{SweepConfig, workers};
use crate::base::sync::lock_mutex;
use crate::checker::Property;
use crate::run::shrink::{Attribution, FailureTrigger, MinimizedCase, ObservedFailure, get_run_limit, shrink_case};
use crate::run::{SystemUnderTest, TestCase};

/// The runs for all samples of one property in this process. An external sender gets the run limit of one shrink.
const IN_PROCESS_RUNS_MAX: usize = 30_000;
/// The messages that the samples of one property may have in total.
const SAMPLE_MESSAGES_MAX: u64 = 500_000;
/// One run reproduces the failure, and up to two attribute it.
const ATTRIBUTION_RUN_COUNT: usize = 3;

/// A scenario and a property that it fails, with the case that it shrinks to whatever other scenarios fail.
pub(super) type ShrunkSample = (ScenarioIndex, Property, MinimizedCase);

pub(super) enum Classification {
    /// The index of the trigger that accounts for the failure.
    Attributed(usize),
    Shrunk(Box<MinimizedCase>),
}

/// Attributes the failure of `property` to one of `triggers`, or else shrinks it. Returns `None` if it does not recur.
pub(super) fn classify_failure(
    test_case: TestCase,
    system: &dyn SystemUnderTest,
    property: Property,
    triggers: &[FailureTrigger],
) -> Option<Classification> {
    let test_case = if triggers.is_empty() {
        test_case
    } else {
        let failure = ObservedFailure::reproduce_failure(test_case, system, property)?;
        match failure.attribute_failure(&Vec::from_iter(triggers), system) {
            Attribution::Explained(index) => return Some(Classification::Attributed(index)),
            Attribution::Unexplained(failure) => failure.into_test_case(),
        }
    };
    shrink_case(test_case, system, Some(property)).map(|minimized| Classification::Shrunk(Box::new(minimized)))
}

pub(super) fn list_known_triggers(known_failures: &[KnownFailure], property: Property) -> Vec<FailureTrigger> {
    let matching = known_failures.iter().filter(|known| known.property == property);
    matching.map(|known| known.case.trigger.clone()).collect()
}

/// Classifies the samples of `buckets`. Properties are independent of each other, so they run in parallel.
pub(super) fn classify_buckets(
    config: &SweepConfig,
    system: &Arc<dyn SystemUnderTest>,
    known_failures: &[KnownFailure],
    buckets: &mut [FailureBucket],
) -> Vec<ShrunkSample> {
    let chunks: Vec<_> = buckets.chunk_by_mut(|first, second| first.property == second.property).collect();
    let thread_count = workers::get_job_count(config, &**system).min(chunks.len());
    let pending_chunks = Mutex::new(chunks);
    let take_chunk = || lock_mutex(&pending_chunks).pop();
    let classify_chunks = || {
        let mut shrunk_samples = Vec::new();
        while let Some(chunk) = take_chunk() {
            let classifier = PropertyClassifier::new(config, system, known_failures, chunk[0].property);
            shrunk_samples.extend(classifier.classify_samples(chunk));
        }
        shrunk_samples
    };
    thread::scope(|scope| {
        // If a thread cannot be started, the others classify its chunks.
        let spawn_thread = |_| thread::Builder::new().spawn_scoped(scope, classify_chunks).ok();
        let threads: Vec<_> = (1..thread_count).filter_map(spawn_thread).collect();
        let mut shrunk_samples = classify_chunks();
        for thread in threads {
            shrunk_samples.extend(thread.join().unwrap_or_else(|payload| std::panic::resume_unwind(payload)));
        }
        shrunk_samples
    })
}

struct PropertyClassifier<'a> {
    config: &'a SweepConfig,
    system: &'a Arc<dyn SystemUnderTest>,
    property: Property,
    /// The known triggers, followed by those found so far.
    triggers: Vec<FailureTrigger>,
    known_trigger_count: usize,
    remaining_run_count: usize,
    remaining_message_count: u64,
    shrunk_samples: Vec<ShrunkSample>,
}

impl<'a> PropertyClassifier<'a> {
    fn new(
        config: &'a SweepConfig,
        system: &'a Arc<dyn SystemUnderTest>,
        known_failures: &[KnownFailure],
        property: Property,
    ) -> PropertyClassifier<'a> {
        let triggers = list_known_triggers(known_failures, property);
        let run_limit = get_run_limit(&config.run_config, &**system);
        PropertyClassifier {
            config,
            system,
            property,
            known_trigger_count: triggers.len(),
            triggers,
            remaining_run_count: if system.is_external() { run_limit } else { IN_PROCESS_RUNS_MAX },
            remaining_message_count: SAMPLE_MESSAGES_MAX,
            shrunk_samples: Vec::new(),
        }
    }

    /// Every bucket gets its first sample classified before any gets its second.
    fn classify_samples(mut self, buckets: &mut [FailureBucket]) -> Vec<ShrunkSample> {
        for sample_index in 0..SAMPLES_PER_BUCKET {
            for bucket in buckets.iter_mut() {
                // The workers have already shown that the known triggers do not account for these failures.
                let is_explained = bucket.find_common_trigger(&self.triggers[self.known_trigger_count..]).is_some();
                if let Some(sample) = bucket.samples.get_mut(sample_index)
                    && sample.is_reproducible
                    && !is_explained
                    && self.can_continue()
                {
                    self.classify_sample(sample);
                }
            }
        }
        self.shrunk_samples
    }

    fn can_continue(&self) -> bool {
        self.remaining_run_count > 0
            && self.remaining_message_count > 0
            && !self.system.get_cancel_token().is_cancelled()
    }

    fn classify_sample(&mut self, sample: &mut FailureSample) {
        let test_case = self.config.build_test_case(sample.index, &**self.system);
        let message_count = test_case.scenario.messages.len() as u64;
        self.remaining_message_count = self.remaining_message_count.saturating_sub(message_count);
        self.remaining_run_count = self.remaining_run_count.saturating_sub(ATTRIBUTION_RUN_COUNT);
        let property = self.property;
        let triggers = self.triggers.clone();
        match run_unless_hung(self.system, move |system| classify_failure(test_case, system, property, &triggers)) {
            // Each further hang would take the timeout, and leave a thread behind.
            None => self.remaining_run_count = 0,
            Some(None) => {}
            Some(Some(Classification::Attributed(index))) => sample.trigger = Some(self.triggers[index].clone()),
            Some(Some(Classification::Shrunk(minimized))) => {
                self.remaining_run_count = self.remaining_run_count.saturating_sub(minimized.run_count);
                sample.trigger = Some(minimized.trigger.clone());
                let is_first_new_trigger = self.triggers.len() == self.known_trigger_count;
                if !self.triggers.contains(&minimized.trigger) {
                    self.triggers.push(minimized.trigger.clone());
                    sample.case = Some(Box::new(StoredCase::new(&minimized)));
                }
                if is_first_new_trigger {
                    self.shrunk_samples.push((sample.index, property, *minimized));
                }
            }
        }
    }
}

//! The failed scenarios of a sweep, counted in a bounded number of buckets, and the groups that the buckets form.
//!
//! A bucket holds the failures of one property that met the same kinds of fault. Only its earliest scenarios are kept,
//! as samples for shrinking. Merging is commutative, and `build_groups` runs nothing, so shards can be merged.

use std::cmp::Reverse;
use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::results::ScenarioIndex;
use crate::base::rng::Seed;
use crate::checker::summary::FailureGroup;
use crate::checker::{Property, Violation};
use crate::config::profile::Outcome;
use crate::run::shrink::{FailureTrigger, MinimizedCase, ObservedFailure, get_fault_kind};

pub(super) const SAMPLES_PER_BUCKET: usize = 8;
/// Bounds the number of buckets.
const FAULT_KINDS_PER_BUCKET: usize = 3;
/// In a scenario of up to this many messages every fault is suspected, and otherwise those of the failing message.
const SMALL_SCENARIO_MESSAGES: usize = 4;

/// A minimal case in the form that a log stores.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct StoredCase {
    pub trigger: FailureTrigger,
    faults: Vec<Outcome>,
    text: String,
    violation: Option<Violation>,
    warning: Option<String>,
}

/// A failure that the user accepts.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct KnownFailure {
    pub name: String,
    pub property: Property,
    pub seed: Seed,
    pub case: StoredCase,
    pub count: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct FailureSample {
    pub index: ScenarioIndex,
    pub seed: Seed,
    /// False if the failure was a hang or did not recur.
    pub is_reproducible: bool,
    /// Set once the sample has been shrunk or attributed to the trigger of another.
    pub trigger: Option<FailureTrigger>,
    /// Set once the sample has been shrunk.
    pub case: Option<Box<StoredCase>>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct FailureBucket {
    pub property: Property,
    suspected_faults: BTreeSet<String>,
    count: u64,
    /// The reproducible ones first, and then in the order of the sweep.
    pub samples: Vec<FailureSample>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct FailureTable {
    /// Sorted by `FailureBucket::get_key`.
    pub(super) buckets: Vec<FailureBucket>,
    known_failures: Vec<KnownFailure>,
}

impl StoredCase {
    pub fn new(minimized: &MinimizedCase) -> StoredCase {
        StoredCase {
            trigger: minimized.trigger.clone(),
            faults: minimized.faults.clone(),
            text: minimized.case.to_string(),
            violation: minimized.failure.as_violation().cloned(),
            warning: minimized.get_warning().map(str::to_owned),
        }
    }
}

fn create_group(property: Property, seed: Seed, case: Option<&StoredCase>) -> FailureGroup {
    FailureGroup {
        property,
        faults: case.map_or_default(|case| case.faults.iter().map(Outcome::to_string).collect()),
        conditions: case.map_or_default(|case| case.trigger.conditions.iter().cloned().collect()),
        count: 0,
        seed,
        case: case.map(|case| case.text.clone()),
        violation: case.and_then(|case| case.violation.clone()),
        warning: case.and_then(|case| case.warning.clone()),
        known: None,
        trigger_names: case.map_or_default(|case| case.trigger.list_names().map(str::to_owned).collect()),
        output_path: None,
    }
}

impl FailureBucket {
    /// Buckets with fewer faults come first, because their triggers account for those with more.
    fn get_key(&self) -> (Property, usize, &BTreeSet<String>) {
        (self.property, self.suspected_faults.len(), &self.suspected_faults)
    }

    /// Returns the first of `triggers` that every scenario of this bucket has.
    pub fn find_common_trigger<'a>(
        &self,
        triggers: impl IntoIterator<Item = &'a FailureTrigger>,
    ) -> Option<&'a FailureTrigger> {
        let is_common = |trigger: &&FailureTrigger| {
            trigger.conditions.is_empty() && trigger.faults.is_subset(&self.suspected_faults)
        };
        triggers.into_iter().find(is_common)
    }
}

impl FailureTable {
    pub fn is_empty(&self) -> bool {
        self.buckets.is_empty() && self.known_failures.is_empty()
    }

    pub fn add_failure(&mut self, index: ScenarioIndex, seed: Seed, failure: &ObservedFailure, is_reproducible: bool) {
        let is_small = failure.count_messages() <= SMALL_SCENARIO_MESSAGES;
        let other_outcomes = if is_small { failure.get_outcomes() } else { &[] };
        let mut suspected_faults = BTreeSet::new();
        for kind in failure.get_message_outcomes().iter().chain(other_outcomes).copied().filter_map(get_fault_kind) {
            if suspected_faults.len() < FAULT_KINDS_PER_BUCKET {
                suspected_faults.insert(kind);
            }
        }
        let sample = FailureSample { index, seed, is_reproducible, trigger: None, case: None };
        self.add_bucket(FailureBucket {
            property: failure.property,
            suspected_faults,
            count: 1,
            samples: vec![sample],
        });
    }

    pub fn from_hang(index: ScenarioIndex, seed: Seed) -> FailureTable {
        let samples = vec![FailureSample { index, seed, is_reproducible: false, trigger: None, case: None }];
        let bucket =
            FailureBucket { property: Property::Settled, suspected_faults: BTreeSet::new(), count: 1, samples };
        FailureTable { buckets: vec![bucket], known_failures: Vec::new() }
    }

    /// Adds `count` scenarios to `failure`.
    pub fn add_known_failure(&mut self, failure: &KnownFailure, count: u64) {
        let is_same = |other: &&mut KnownFailure| other.name == failure.name && other.property == failure.property;
        match self.known_failures.iter_mut().find(is_same) {
            Some(existing) => existing.count = existing.count.saturating_add(count),
            None => self.known_failures.push(KnownFailure { count, ..failure.clone() }),
        }
    }

    fn add_bucket(&mut self, bucket: FailureBucket) {
        match self.buckets.binary_search_by(|other| other.get_key().cmp(&bucket.get_key())) {
            Ok(index) => {
                let existing = &mut self.buckets[index];
                existing.count = existing.count.saturating_add(bucket.count);
                existing.samples.extend(bucket.samples);
                existing.samples.sort_by_key(|sample| (!sample.is_reproducible, sample.index));
                existing.samples.truncate(SAMPLES_PER_BUCKET);
            }
            Err(index) => self.buckets.insert(index, bucket),
        }
    }

    pub fn merge(&mut self, other: FailureTable) {
        for bucket in other.buckets {
            self.add_bucket(bucket);
        }
        for failure in &other.known_failures {
            self.add_known_failure(failure, failure.count);
        }
    }

    /// Keeps the first sample of each bucket and those with a trigger, which are all that `build_groups` reads.
    pub fn discard_unused_samples(&mut self) {
        for bucket in &mut self.buckets {
            let first_index = bucket.samples.first().map(|sample| sample.index);
            bucket.samples.retain(|sample| sample.trigger.is_some() || Some(sample.index) == first_index);
        }
    }

    /// Returns the new failures, the most frequent first, and then the known ones.
    pub fn build_groups(&self) -> Vec<FailureGroup> {
        let mut groups = Vec::new();
        let properties = self.buckets.iter().map(|bucket| bucket.property);
        for property in BTreeSet::from_iter(properties.chain(self.known_failures.iter().map(|known| known.property))) {
            let buckets: Vec<_> = self.buckets.iter().filter(|bucket| bucket.property == property).collect();
            let known_failures = self.known_failures.iter().filter(|known| known.property == property);
            groups.extend(build_property_groups(property, &buckets, known_failures));
        }
        groups.sort_by_key(|group| (group.known.is_some(), group.case.is_none(), Reverse(group.count)));
        groups
    }
}

fn build_property_groups<'a>(
    property: Property,
    buckets: &[&'a FailureBucket],
    known_failures: impl Iterator<Item = &'a KnownFailure>,
) -> impl Iterator<Item = FailureGroup> {
    // The key `None` is for the scenarios that were not shrunk.
    let mut groups = BTreeMap::<Option<&FailureTrigger>, FailureGroup>::new();
    for known in known_failures {
        let create_known_group = || FailureGroup {
            known: Some(known.name.clone()),
            ..create_group(property, known.seed, Some(&known.case))
        };
        let group = groups.entry(Some(&known.case.trigger)).or_insert_with(create_known_group);
        group.count = group.count.saturating_add(known.count);
    }
    let mut new_triggers = Vec::new();
    for bucket in buckets {
        let Some(first_sample) = bucket.samples.first() else { continue };
        let mut counts = Vec::new();
        let mut remaining_count = bucket.count;
        for sample in &bucket.samples {
            if bucket.find_common_trigger(new_triggers.iter().copied()).is_some() {
                break;
            }
            let Some(trigger) = &sample.trigger else { continue };
            if let Entry::Vacant(entry) = groups.entry(Some(trigger)) {
                let mut samples = [sample].into_iter().chain(buckets.iter().flat_map(|bucket| &bucket.samples));
                let is_source =
                    |other: &&FailureSample| other.case.as_ref().is_some_and(|case| case.trigger == *trigger);
                let Some(source) = samples.find(is_source) else { continue };
                entry.insert(create_group(property, source.seed, source.case.as_deref()));
                new_triggers.push(trigger);
            }
            counts.push((Some(trigger), 1));
            remaining_count = remaining_count.saturating_sub(1);
        }
        // The scenarios that were not examined count like the first that was.
        let first_trigger = counts.first().and_then(|(trigger, _)| *trigger);
        counts.push((bucket.find_common_trigger(new_triggers.iter().copied()).or(first_trigger), remaining_count));
        for (trigger, count) in counts.into_iter().filter(|(_, count)| *count > 0) {
            let group = groups.entry(trigger).or_insert_with(|| create_group(property, first_sample.seed, None));
            group.count = group.count.saturating_add(count);
        }
    }
    groups.into_values()
}

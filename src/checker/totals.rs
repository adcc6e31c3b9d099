//! Counts over one scenario or many. They are integers, so the result of merging does not depend on the order.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use serde::{Deserialize, Serialize};

use super::{LatencyHistogram, Metric, Properties, Property};
use crate::base::limits;
use crate::base::stats::Rate;
use crate::base::time::{Span, Time};
use crate::config::profile::Outcome;
use crate::config::scenario::Boundary;
use crate::event::{Event, RecordRef, RecoveryStep, Side, Stage, State};
use crate::protocol::at::Cause;

/// Sweep logs store this. A missing field is an error, so a field added after release 0.1.0 needs `#[serde(default)]`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Totals {
    pub scenarios: u64,
    pub failed_scenarios: u64,
    pub all: StateCounts,
    /// The subset of `all` that was routed to a real modem.
    pub real: StateCounts,
    /// One message of each scenario, which forms a sample of independent trials.
    pub sampled: StateCounts,
    pub attempts: u64,
    pub real_attempts: u64,
    pub submissions: u64,
    pub real_submissions: u64,
    pub real_confirmed: u64,
    pub duplicates: u64,
    /// Real submissions of a part whose earlier submission had an unknown result, where the network's state is not observable.
    #[serde(default)]
    pub possible_duplicates: u64,
    /// Multipart messages of a served program, of which the network has only some parts.
    pub incomplete: u64,
    /// Messages that a sender which does not announce its attempts abandoned with no submission.
    #[serde(default)]
    pub untried: u64,
    /// The modem time that the scenarios of an external program took.
    #[serde(default, with = "crate::base::time::as_micros", skip_serializing_if = "Span::is_zero")]
    pub simulated_time: Span,
    /// In how many scenarios each property failed, enforced or not.
    pub broken: Counts<Property>,
    pub unchecked: Properties,
    /// The conditional properties for which some scenario had something to check.
    #[serde(default, skip_serializing_if = "Properties::is_empty")]
    pub exercised: Properties,
    pub causes: Counts<Cause>,
    pub real_causes: Counts<Cause>,
    pub outcomes: Counts<Outcome>,
    pub boundaries: Counts<Boundary>,
    pub recoveries: Counts<RecoveryStep>,
    pub latency: LatencyHistogram,
    pub real_latency: LatencyHistogram,
    pub deliveries: Deliveries,
    pub delivery_delay: LatencyHistogram,
    /// The commands of external programs that the simulator lacks: the first `limits::UNKNOWN_COMMANDS` by name.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub unknown_commands: BTreeSet<String>,
    #[serde(default)]
    pub send_delay: LatencyHistogram,
}

/// The number of messages in each final state.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct StateCounts {
    pub messages: u64,
    pub sent: u64,
    pub unreachable: u64,
    pub unknown: u64,
    pub skipped: u64,
    /// Messages with at least one duplicate part.
    pub duplicated: u64,
}

/// What loop-back and delivery reports showed, in messages.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Deliveries {
    pub delivered: u64,
    /// A delivery report says that delivery failed.
    pub failed: u64,
    /// Sent to the SIM's own number or to the receiver, and not received in time.
    pub lost: u64,
    /// No final report proves or disproves delivery.
    pub unconfirmed: u64,
    pub duplicated: u64,
    pub corrupted: u64,
}

macro_rules! add_fields {
    ($into:expr, $from:expr; $($field:ident),*) => { $($into.$field = $into.$field.saturating_add($from.$field);)* };
}

impl StateCounts {
    #[inline]
    pub fn add(&mut self, state: State, is_duplicated: bool) {
        self.messages += 1;
        self.duplicated += u64::from(is_duplicated);
        *match state {
            State::Sent => &mut self.sent,
            State::Unreachable => &mut self.unreachable,
            State::Unknown => &mut self.unknown,
            State::Skipped => &mut self.skipped,
        } += 1;
    }

    pub fn merge(&mut self, other: &StateCounts) {
        add_fields!(self, other; messages, sent, unreachable, unknown, skipped, duplicated);
    }

    pub fn get_rate(&self, metric: Metric) -> Rate {
        let success_count = match metric {
            Metric::Sent => self.sent,
            Metric::Unreachable => self.unreachable,
            Metric::Unknown => self.unknown,
            Metric::Duplicates => self.duplicated,
        };
        Rate { hits: success_count.min(self.messages), trials: self.messages }
    }
}

impl Deliveries {
    pub fn list_counts(&self) -> [(&'static str, u64); 6] {
        let Deliveries { delivered, failed, lost, unconfirmed, corrupted, duplicated } = *self;
        [
            ("delivered", delivered),
            ("failed", failed),
            ("lost", lost),
            ("unconfirmed", unconfirmed),
            ("corrupted", corrupted),
            ("duplicated", duplicated),
        ]
    }

    pub fn merge(&mut self, other: &Deliveries) {
        add_fields!(self, other; delivered, failed, lost, unconfirmed, duplicated, corrupted);
    }
}

/// Shows the delivered count, and each other count that is not zero.
impl fmt::Display for Deliveries {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} delivered", self.delivered)?;
        self.list_counts()
            .iter()
            .skip(1)
            .filter(|(_, count)| *count > 0)
            .try_for_each(|(name, count)| write!(f, ", {count} {name}"))
    }
}

impl Totals {
    #[inline(always)]
    pub fn handle_event(&mut self, record: RecordRef<'_>) {
        match *record.event {
            Event::Begin { .. } => self.attempts += 1,
            Event::Attempt { cause: Some(cause), .. } => self.causes.add(cause, 1),
            Event::Submission { outcome, accepted: Some(_), boundary, .. } => {
                self.submissions += 1;
                self.outcomes.add(outcome, 1);
                if let Some(boundary) = boundary {
                    self.boundaries.add(boundary, 1);
                }
            }
            Event::Fault { outcome, .. } => self.outcomes.add(outcome, 1),
            Event::Finished {} => self.simulated_time = self.simulated_time + (record.time - Time::START),
            Event::Recovery { step } if record.side != Side::Receiver => self.recoveries.add(step, 1),
            Event::UnknownCommand { ref command } => self.add_unknown_command(command),
            Event::Billed { .. } => {
                self.submissions += 1;
                self.real_submissions += 1;
            }
            Event::Result { cause, stage, latency, .. } if record.side == Side::Real => {
                self.record_real_result(cause, stage, latency)
            }
            _ => {}
        }
    }

    #[cold]
    fn add_unknown_command(&mut self, command: &str) {
        self.unknown_commands.insert(command.to_owned());
        if self.unknown_commands.len() > limits::UNKNOWN_COMMANDS {
            self.unknown_commands.pop_last();
        }
    }

    #[cold]
    fn record_real_result(&mut self, cause: Option<Cause>, stage: Stage, latency: Span) {
        match cause {
            None => self.real_confirmed += 1,
            Some(cause) if stage != Stage::Late => self.real_causes.add(cause, 1),
            Some(_) => {}
        }
        if stage != Stage::Unsent && cause.is_none_or(Cause::is_final_result) {
            self.real_latency.record_delay(latency);
        }
    }

    /// Removes the delays of a real modem, for a log whose times were not measured.
    pub fn clear_real_delays(&mut self) {
        self.real_latency = LatencyHistogram::default();
        self.delivery_delay = LatencyHistogram::default();
        self.send_delay = LatencyHistogram::default();
    }

    pub fn merge(&mut self, other: &Totals) {
        add_fields!(self, other; scenarios, failed_scenarios, attempts, real_attempts, submissions, real_submissions, real_confirmed, duplicates, possible_duplicates, incomplete, untried);
        self.simulated_time = self.simulated_time + other.simulated_time;
        other.unknown_commands.iter().for_each(|command| self.add_unknown_command(command));
        self.deliveries.merge(&other.deliveries);
        self.all.merge(&other.all);
        self.real.merge(&other.real);
        self.sampled.merge(&other.sampled);
        self.broken.merge(&other.broken);
        self.unchecked.insert_all(other.unchecked);
        self.exercised.insert_all(other.exercised);
        self.send_delay.merge(&other.send_delay);
        self.causes.merge(&other.causes);
        self.real_causes.merge(&other.real_causes);
        self.outcomes.merge(&other.outcomes);
        self.boundaries.merge(&other.boundaries);
        self.recoveries.merge(&other.recoveries);
        self.latency.merge(&other.latency);
        self.real_latency.merge(&other.real_latency);
        self.delivery_delay.merge(&other.delivery_delay);
    }
}

/// A counter for each key of a small set.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(transparent, bound(deserialize = "K: Ord + Deserialize<'de>"))]
pub struct Counts<K>(BTreeMap<K, u64>);

impl<K> Default for Counts<K> {
    fn default() -> Counts<K> {
        Counts(BTreeMap::new())
    }
}

impl<K: Ord + Copy> Counts<K> {
    #[inline]
    pub fn add(&mut self, key: K, count: u64) {
        // For a key that is present, `get_mut` takes half the instructions of `entry`.
        match self.0.get_mut(&key) {
            Some(sum) => *sum = sum.saturating_add(count),
            None => _ = self.0.insert(key, count),
        }
    }

    pub fn get(&self, key: K) -> u64 {
        self.0.get(&key).copied().unwrap_or(0)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn iter(&self) -> impl Iterator<Item = (K, u64)> + '_ {
        self.0.iter().map(|(key, count)| (*key, *count))
    }

    pub fn list_by_frequency(&self) -> Vec<(K, u64)> {
        let mut counts: Vec<_> = self.iter().collect();
        counts.sort_by_key(|&(_, count)| std::cmp::Reverse(count));
        counts
    }

    pub fn merge(&mut self, other: &Counts<K>) {
        for (key, count) in other.iter() {
            self.add(key, count);
        }
    }
}

//! Tracks the progress of an external sender from the events of its run.

use std::collections::HashMap;

use crate::base::time::Time;
use crate::checker::recorder::EventSink;
use crate::config::profile::{LastingFault, Outcome, Profile};
use crate::config::scenario::{MessageId, Scenario};
use crate::event::{Event, Record};

/// The number of attempts per part, in addition to the message's explicit faults, that count as progress.
const MAX_PRODUCTIVE_ATTEMPTS: usize = 8;

pub struct LivenessMonitor {
    /// The last progress, or the end of the last outage or delay that the sender has to wait for.
    pub progress_at: Time,
    pub last_submission_at: Time,
    /// The start of the last fault that lasts until a reset. A listed one can start after the faults were disabled.
    pub persistent_fault_at: Time,
    named_fault_counts: Vec<usize>,
    /// For each message, the attempts at each part, by the offset of that part in the text.
    attempt_counts: Vec<HashMap<Option<u32>, usize>>,
}

impl LivenessMonitor {
    pub fn new(profile: &Profile, scenario: &Scenario, start: Time) -> LivenessMonitor {
        let outage_ends = profile.network.outages.iter().map(|outage| Time::START + outage.at + outage.lasts);
        LivenessMonitor {
            progress_at: outage_ends.fold(start, Time::max),
            last_submission_at: start,
            persistent_fault_at: Time::START,
            named_fault_counts: scenario.messages.iter().map(|message| message.faults.len()).collect(),
            attempt_counts: vec![HashMap::new(); scenario.messages.len()],
        }
    }

    /// Returns the highest number of attempts at any part of the message `id`.
    pub fn count_attempts(&self, id: MessageId) -> u32 {
        self.attempt_counts
            .get(id.index())
            .and_then(|attempt_counts| attempt_counts.values().max())
            .map_or(0, |&count| count as u32)
    }

    pub fn record_progress(&mut self, time: Time) {
        self.progress_at = self.progress_at.max(time);
    }

    fn record_attempt(&mut self, now: Time, id: MessageId, start: Option<u32>, outcome: Outcome) {
        let Some(attempt_count) =
            self.attempt_counts.get_mut(id.index()).map(|attempt_counts| attempt_counts.entry(start).or_default())
        else {
            return;
        };
        *attempt_count += 1;
        if *attempt_count <= self.named_fault_counts[id.index()] + MAX_PRODUCTIVE_ATTEMPTS {
            self.progress_at = self.progress_at.max(now);
            outcome.map_delay(|delay| {
                self.progress_at = self.progress_at.max(now + delay);
                delay
            });
        }
    }
}

impl EventSink for LivenessMonitor {
    fn handle_record(&mut self, record: &Record<'_>) {
        match record.event {
            Event::Queued { .. } | Event::Outcome { .. } | Event::Restarted {} | Event::Inbound { .. } => {
                self.record_progress(record.time)
            }
            Event::Fault { message: Some(id), outcome } => self.record_attempt(record.time, id, None, outcome),
            Event::Submission { message, text_range, outcome, .. } => {
                self.last_submission_at = record.time;
                if matches!(outcome.spec().lasting_fault, Some(LastingFault::Busy | LastingFault::SimMissing)) {
                    self.persistent_fault_at = record.time;
                }
                if let Some(id) = message {
                    self.record_attempt(record.time, id, text_range.map(|text_range| text_range.start), outcome);
                }
            }
            _ => {}
        }
    }
}

//! What arrivals and status reports show about real submissions: their delivery, and whether the network accepted
//! those whose result was unknown.

use std::collections::{BTreeMap, HashMap};

use crate::base::stats::Rate;
use crate::base::time::Span;
use crate::checker::LatencyHistogram;
use crate::config::run_config::RunConfig;
use crate::config::scenario::{MessageId, TextRange};
use crate::event::{Event, Record, Side};
use crate::protocol::at::{Cause, Failure};
use crate::protocol::pdu::ReportStatus;

/// A message, and the offset of a part in its text. A retry has the same key under any concatenation reference.
pub type PartKey = (MessageId, u32);

pub fn make_part_key(message: MessageId, text_range: TextRange) -> PartKey {
    (message, text_range.start)
}

#[derive(Default)]
struct PartEvidence {
    confirmed_count: u64,
    /// The causes of the submissions that may have been accepted.
    unknown_causes: Vec<Cause>,
    arrival_count: u64,
    is_corrupted: bool,
    report_count: u64,
    failure_report_count: u64,
    arrival_delay: Option<Span>,
    report_delay: Option<Span>,
}

/// The evidence of one run that observes deliveries.
pub struct RunEvidence {
    parts: HashMap<PartKey, PartEvidence>,
    /// Whether a missing arrival means a loss.
    is_loss_observable: bool,
    requests_reports: bool,
}

/// The submissions with one unknown result, and those of them that the network certainly accepted.
#[derive(Clone, Copy, Debug, Default)]
pub struct Acceptance {
    pub proven: Rate,
    /// The expected `proven.hits` if the network had accepted them all. A part that is lost leaves no evidence.
    detectable_count: f64,
}

/// Each rate is estimated from the parts with one confirmed submission and no unknown result.
#[derive(Debug, Default)]
pub struct DeliverySample {
    pub delay: LatencyHistogram,
    pub loss: Rate,
    pub duplication: Rate,
    pub corruption: Rate,
    pub report_loss: Rate,
    pub acceptance: BTreeMap<Cause, Acceptance>,
}

impl Acceptance {
    /// Returns the estimated fraction that the network accepted.
    pub fn get_fraction(&self) -> f64 {
        (self.proven.hits as f64 / self.detectable_count.max(f64::MIN_POSITIVE)).min(1.0)
    }
}

impl RunEvidence {
    pub fn new(config: &RunConfig) -> RunEvidence {
        RunEvidence {
            parts: HashMap::new(),
            is_loss_observable: config.observes_arrivals(),
            requests_reports: config.sender.delivery_reports,
        }
    }

    /// Adds a submission of `key` that was confirmed, or that failed with `cause`.
    pub fn add_result(&mut self, key: PartKey, cause: Option<Cause>) {
        match cause {
            None => self.parts.entry(key).or_default().confirmed_count += 1,
            Some(cause) if cause.after_submission() == Failure::Unknown => {
                self.parts.entry(key).or_default().unknown_causes.push(cause);
            }
            Some(_) => {}
        }
    }

    pub fn handle_record(&mut self, record: &Record<'_>) {
        match record.event {
            Event::Stop {} | Event::BenchError { .. } | Event::Crash {} => self.mark_incomplete(),
            Event::InboxUnobservable { .. } => self.is_loss_observable = false,
            _ if record.side != Side::Real => {}
            Event::Arrival { message, text_range, intact, delay, .. } => {
                let part = self.parts.entry(make_part_key(message, text_range)).or_default();
                part.arrival_count += 1;
                part.is_corrupted |= !intact;
                part.arrival_delay.get_or_insert(delay);
            }
            Event::Report { message, text_range, status, delay, .. } => {
                let part = self.parts.entry(make_part_key(message, text_range)).or_default();
                part.report_count += 1;
                part.failure_report_count += u64::from(status == ReportStatus::Failed);
                part.report_delay = part.report_delay.or((status == ReportStatus::Delivered).then_some(delay));
            }
            _ => {}
        }
    }

    /// Marks a run that ended before its last deliveries were due, so that their absence proves nothing.
    pub fn mark_incomplete(&mut self) {
        self.is_loss_observable = false;
        self.requests_reports = false;
    }
}

impl PartEvidence {
    fn count_proven_copies(&self) -> u64 {
        self.arrival_count.max(self.report_count)
    }

    fn is_unambiguous(&self) -> bool {
        self.confirmed_count == 1 && self.unknown_causes.is_empty()
    }
}

impl DeliverySample {
    pub fn add_run(&mut self, run: RunEvidence, has_times: bool) {
        let mut detection = Rate::default();
        for part in run.parts.values().filter(|part| part.is_unambiguous()) {
            detection.add_trial(part.count_proven_copies() > 0);
            if let Some(delay) = part.arrival_delay.or(part.report_delay).filter(|_| has_times) {
                self.delay.record_delay(delay);
            }
            if run.is_loss_observable {
                self.loss.add_trial(part.arrival_count == 0);
            } else if part.report_count > 0 {
                self.loss.add_trial(part.failure_report_count > 0);
            }
            if part.arrival_count > 0 {
                self.duplication.add_trial(part.arrival_count > 1);
                self.corruption.add_trial(part.is_corrupted);
            }
            if run.requests_reports {
                self.report_loss.add_trial(part.report_count == 0);
            }
        }
        let has_evidence = run.parts.values().any(|part| part.count_proven_copies() > 0);
        if has_evidence && (run.is_loss_observable || run.requests_reports) {
            let detection_probability = if detection.hits == 0 { 1.0 } else { detection.get_fraction() };
            // The order of the parts must not affect the rounding of the sums.
            let parts: BTreeMap<_, _> =
                run.parts.into_iter().filter(|(_, part)| !part.unknown_causes.is_empty()).collect();
            parts.into_values().for_each(|part| self.add_unknown_results(part, detection_probability));
        }
    }

    /// Assigns the copies that no confirmation accounts for to the unknown results of `part`, timeouts first.
    fn add_unknown_results(&mut self, mut part: PartEvidence, detection_probability: f64) {
        let surplus_count = part.count_proven_copies().saturating_sub(part.confirmed_count);
        part.unknown_causes.sort_by_key(|&cause| cause != Cause::Timeout);
        for (index, &cause) in part.unknown_causes.iter().enumerate() {
            let acceptance = self.acceptance.entry(cause).or_default();
            acceptance.proven.add_trial((index as u64) < surplus_count);
            acceptance.detectable_count += detection_probability.powf(1.0 + part.confirmed_count as f64);
        }
    }

    pub fn is_empty(&self) -> bool {
        self.loss.trials == 0 && self.duplication.trials == 0
    }

    /// Returns each probability of `[delivery]` with its key.
    pub fn list_rates(&self) -> [(&'static str, Rate); 4] {
        [
            ("loss", self.loss),
            ("duplication", self.duplication),
            ("corruption", self.corruption),
            ("report_loss", self.report_loss),
        ]
    }
}

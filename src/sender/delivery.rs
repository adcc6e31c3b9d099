//! Matches status reports and loop-back arrivals to the submissions that caused them.

use std::collections::{HashMap, VecDeque};

use super::SentParts;
use crate::base::time::{Span, Time};
use crate::config::scenario::{MessageId, PartId};
use crate::event::Event;
use crate::protocol::at::{Cause, Failure};
use crate::protocol::pdu::{Address, Deliver, Incoming, ReportStatus, StatusReport, Submit};
use crate::sender::wire::Wire;

/// The wait for a submission without a message reference, which the network has probably not accepted.
const UNCONFIRMED_WAIT: Span = Span::secs(10);
const MAX_RETAINED_REPORTS: usize = 32;
/// After more consecutive submissions without a reference, the next reference cannot be inferred.
const MAX_INFERRED_REFERENCES: usize = 8;
/// A report that is outstanding after this many wraps of the reference is no longer expected, which bounds memory.
const MAX_SUBMISSIONS_PER_REFERENCE: usize = 16;
const CLOCK_TOLERANCE_SECONDS: i64 = 2;
/// Two matches at least this far apart verify the service centre's clock offset.
const CLOCK_VERIFICATION_INTERVAL: Span = Span::secs(60);
const SECONDS_PER_DAY: i64 = 86_400;

/// In order of priority, for matching an arrival to one of several submissions of the same part.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum SubmitStatus {
    Confirmed,
    Unknown,
    Refused,
}

#[derive(Clone, Copy, Debug)]
struct TrackedSubmission {
    part: PartId,
    recipient: Address,
    submitted_at: Time,
    completed_at: Time,
    status: SubmitStatus,
    expects_report: bool,
    expects_arrival: bool,
}

impl TrackedSubmission {
    /// A refused part is awaited as an arrival, which would disprove the refusal. No report can be matched to it.
    fn is_outstanding(&self) -> bool {
        self.expects_arrival || self.expects_report && self.status != SubmitStatus::Refused
    }
}

/// The offset of the service centre's clock, from a report that was matched to a confirmed submission.
#[derive(Clone, Copy, Debug)]
struct SmscClockOffset {
    submission: TrackedSubmission,
    second_of_day: u32,
    /// A second match has agreed, so a report that disagrees belongs to another submission.
    is_verified: bool,
}

#[derive(Debug, Default)]
pub struct DeliveryTracker {
    tracks_arrivals: bool,
    tracks_reports: bool,
    prepared_submission: Option<(Submit, PartId)>,
    submissions: Vec<TrackedSubmission>,
    sent_parts: SentParts,
    /// The indexes of the submissions that await a report, under each reference that they have or may have.
    indexes_by_reference: HashMap<u8, Vec<usize>>,
    /// The last reference, and the index of its submission.
    last_reference: Option<(u8, usize)>,
    /// The index of the latest submission, if its reference is inferred.
    inferred_index: Option<usize>,
    is_result_pending: bool,
    unmatched_reports: VecDeque<(StatusReport, Time)>,
    /// The latest final reports that were matched, to recognise repeats.
    matched_reports: VecDeque<StatusReport>,
    clock_offset: Option<SmscClockOffset>,
    /// The number of outstanding submissions, indexed by `SubmitStatus`.
    outstanding_counts: [usize; 3],
    received: Option<Vec<(Incoming, usize)>>,
}

impl DeliveryTracker {
    pub fn new(tracks_arrivals: bool, tracks_reports: bool) -> DeliveryTracker {
        DeliveryTracker { tracks_arrivals, tracks_reports, ..DeliveryTracker::default() }
    }

    pub fn enable_reports(&mut self) {
        self.tracks_reports = true;
    }

    pub fn get_submission_count(&self) -> usize {
        self.submissions.len()
    }

    pub fn is_waiting(&self) -> bool {
        self.outstanding_counts != [0; 3]
    }

    /// Whether an arrival or report is outstanding for a submission that was not refused.
    pub fn has_missing_deliveries(&self) -> bool {
        !matches!(self.outstanding_counts, [0, 0, _])
    }

    /// How long to wait after the last submission.
    pub fn get_wait_time(&self, max_wait: Span) -> Span {
        match self.outstanding_counts {
            [0, 0, 0] => Span::ZERO,
            [0, ..] => max_wait.min(UNCONFIRMED_WAIT),
            _ => max_wait,
        }
    }

    pub fn take_received(&mut self) -> Vec<(Incoming, usize)> {
        self.received.replace(Vec::new()).unwrap_or_default()
    }

    pub fn prepare_submission(&mut self, submit: &Submit, part: PartId) {
        self.prepared_submission = Some((submit.clone(), part));
    }

    /// Starts to track the prepared submission, whose Ctrl-Z has been written.
    #[inline]
    pub fn record_submission(&mut self, now: Time) {
        if self.prepared_submission.is_some() {
            self.track_prepared_submission(now);
        }
    }

    fn track_prepared_submission(&mut self, now: Time) {
        if let Some((submit, part)) = self.prepared_submission.clone() {
            self.track_submission(now, Some(submit.to), &submit, part);
        }
    }

    /// `originator` is the number from which the part arrives, if that is known.
    pub fn track_submission(&mut self, now: Time, originator: Option<Address>, submit: &Submit, part: PartId) {
        if self.tracks_arrivals {
            self.sent_parts.push_from(originator, submit);
        }
        let submission = TrackedSubmission {
            part,
            recipient: submit.to,
            submitted_at: now,
            completed_at: now,
            status: SubmitStatus::Unknown,
            expects_report: self.tracks_reports && submit.report_wanted,
            expects_arrival: self.tracks_arrivals,
        };
        self.outstanding_counts[submission.status as usize] += usize::from(submission.is_outstanding());
        self.submissions.push(submission);
        self.is_result_pending = true;
    }

    /// Sets the result of the last submission, which has failed if there is a `cause`. Returns its index.
    pub fn set_last_status(&mut self, now: Time, cause: Option<Cause>) -> Option<usize> {
        let index = self.submissions.len().checked_sub(1)?;
        self.update_submission(index, |submission| {
            submission.completed_at = now;
            submission.status = match cause.map(Cause::after_submission) {
                None => SubmitStatus::Confirmed,
                Some(Failure::Unknown) => SubmitStatus::Unknown,
                Some(_) => SubmitStatus::Refused,
            };
        });
        Some(index)
    }

    pub fn record_result(&mut self, wire: &mut Wire<'_>, result: Result<u8, Cause>) {
        let Some(index) = self.set_last_status(wire.now(), result.err()) else { return };
        self.is_result_pending = false;
        if self.tracks_reports {
            self.index_references(index, result.ok());
            for (report, received_at) in std::mem::take(&mut self.unmatched_reports) {
                self.handle_report(wire, report, received_at);
            }
        }
    }

    /// References increase by one, so a submission whose result was lost has a reference between its neighbours'.
    fn index_references(&mut self, index: usize, reference: Option<u8>) {
        let mut add_candidate =
            |reference: u8, index: usize| self.indexes_by_reference.entry(reference).or_default().push(index);
        match (reference, self.last_reference) {
            (None, Some((last_reference, last_index))) if index - last_index <= MAX_INFERRED_REFERENCES => {
                for offset in 1..=index - last_index {
                    add_candidate(last_reference.wrapping_add(offset as u8), index);
                }
            }
            (Some(first_reference), None) if index <= MAX_INFERRED_REFERENCES => {
                for earlier_index in 0..index {
                    for offset in 1..=index - earlier_index {
                        add_candidate(first_reference.wrapping_sub(offset as u8), earlier_index);
                    }
                }
            }
            _ => {}
        }
        if let Some(reference) = reference {
            // A late result replaces the inferred references.
            if self.inferred_index == Some(index) {
                for indexes in self.indexes_by_reference.values_mut() {
                    indexes.pop_if(|newest_index| *newest_index == index);
                }
            }
            self.indexes_by_reference.entry(reference).or_default().push(index);
            self.last_reference = Some((reference, index));
        }
        self.inferred_index = reference.is_none().then_some(index);
    }

    fn update_submission(&mut self, index: usize, update: impl FnOnce(&mut TrackedSubmission)) {
        let submission = &mut self.submissions[index];
        self.outstanding_counts[submission.status as usize] -= usize::from(submission.is_outstanding());
        update(submission);
        self.outstanding_counts[submission.status as usize] += usize::from(submission.is_outstanding());
    }

    /// Returns whether `incoming` belongs to a tracked submission.
    pub fn handle_incoming(&mut self, wire: &mut Wire<'_>, incoming: Incoming, received_at: Time) -> bool {
        match incoming {
            Incoming::Deliver(deliver) => self.handle_arrival(wire, deliver, received_at),
            Incoming::Report(report) => self.handle_report(wire, report, received_at),
        }
    }

    /// Returns the index of the submission that `deliver` is, and its event if it is part of a queued message.
    pub fn match_arrival(&mut self, deliver: &Deliver, received_at: Time) -> Option<(usize, Option<Event<'static>>)> {
        let (indexes, intact) = self.sent_parts.find_matches(deliver)?;
        let index = *indexes.iter().min_by_key(|&&index| {
            let submission = &self.submissions[index];
            (!submission.expects_arrival, submission.submitted_at > received_at, submission.status)
        })?;
        self.update_submission(index, |submission| submission.expects_arrival = false);
        let TrackedSubmission { part, submitted_at, .. } = self.submissions[index];
        let delay = received_at - submitted_at;
        let make_event = |(message, text_range)| Event::Arrival { message, text_range, intact, delay };
        Some((index, part.message.zip(part.text_range).map(make_event)))
    }

    /// Returns the messages with an outstanding part that has the content of `deliver`, regardless of its originator.
    pub fn list_awaiting_messages(&self, deliver: &Deliver) -> impl Iterator<Item = MessageId> {
        let submissions = self.sent_parts.find_equal_parts(deliver).iter().map(|&index| &self.submissions[index]);
        submissions.filter(|submission| submission.expects_arrival).filter_map(|submission| submission.part.message)
    }

    fn handle_arrival(&mut self, wire: &mut Wire<'_>, deliver: Deliver, received_at: Time) -> bool {
        let Some((index, event)) = self.match_arrival(&deliver, received_at) else { return false };
        if let Some(event) = event {
            wire.record_event(event);
        }
        if let Some(received) = &mut self.received {
            received.push((Incoming::Deliver(deliver), index));
        }
        true
    }

    fn handle_report(&mut self, wire: &mut Wire<'_>, report: StatusReport, received_at: Time) -> bool {
        if self.matched_reports.contains(&report) {
            return true;
        }
        // A report can arrive before its message reference, so it is retained while a result is pending.
        let Some(index) = self.find_submission(&report, received_at).filter(|_| !self.is_result_pending) else {
            if self.unmatched_reports.len() == MAX_RETAINED_REPORTS {
                self.unmatched_reports.pop_front();
            }
            self.unmatched_reports.push_back((report, received_at));
            return false;
        };
        let status = ReportStatus::of(report.status);
        let submission = self.submissions[index];
        // Every other status is final, whether or not it confirms delivery.
        if status != ReportStatus::Pending {
            self.update_submission(index, |submission| submission.expects_report = false);
            self.update_clock_offset(submission, &report);
            self.matched_reports.truncate(MAX_RETAINED_REPORTS);
            self.matched_reports.push_front(report.clone());
            if let PartId { message: Some(message), text_range: Some(text_range) } = submission.part {
                wire.record_event(Event::Report {
                    message,
                    text_range,
                    status,
                    delay: received_at - submission.submitted_at,
                });
            }
        }
        if let Some(received) = &mut self.received {
            received.push((Incoming::Report(report), index));
        }
        true
    }

    /// Matches by reference and recipient, and across a wrap of the reference by the service centre's timestamp.
    fn find_submission(&mut self, report: &StatusReport, received_at: Time) -> Option<usize> {
        let submissions = &self.submissions;
        let indexes = self.indexes_by_reference.get_mut(&report.reference)?;
        indexes
            .retain(|&index| submissions[index].expects_report && submissions[index].status != SubmitStatus::Refused);
        indexes.drain(..indexes.len().saturating_sub(MAX_SUBMISSIONS_PER_REFERENCE));
        let mut candidates = indexes.clone();
        candidates.retain(|&index| {
            submissions[index].submitted_at <= received_at
                && report.to.matches_report_recipient(&submissions[index].recipient)
        });
        if let Some(offset) = self.clock_offset {
            let matches_timestamp = |index: &usize| offset.is_consistent(&submissions[*index], report);
            if offset.is_verified || candidates.iter().any(matches_timestamp) {
                candidates.retain(matches_timestamp);
            }
        }
        let newest_index = *candidates.last()?;
        // Older candidates are from an earlier wrap of the reference.
        candidates.retain(|&index| newest_index - index <= MAX_INFERRED_REFERENCES);
        let confirmed_index = candidates.iter().find(|&&index| submissions[index].status == SubmitStatus::Confirmed);
        confirmed_index.copied().or((candidates.len() == 1).then_some(newest_index))
    }

    fn update_clock_offset(&mut self, submission: TrackedSubmission, report: &StatusReport) {
        if submission.status != SubmitStatus::Confirmed {
            return;
        }
        match &mut self.clock_offset {
            Some(offset) if offset.is_consistent(&submission, report) => {
                offset.is_verified |=
                    submission.submitted_at > offset.submission.completed_at + CLOCK_VERIFICATION_INTERVAL;
            }
            offset => {
                let second_of_day = report.submitted.second_of_day();
                *offset = Some(SmscClockOffset { submission, second_of_day, is_verified: false });
            }
        }
    }
}

impl SmscClockOffset {
    /// The service centre timestamps a submission between its Ctrl-Z and its result.
    fn is_consistent(&self, submission: &TrackedSubmission, report: &StatusReport) -> bool {
        let to_seconds = |time: Time| (time.as_micros() / 1_000_000) as i64;
        let min_difference =
            to_seconds(submission.submitted_at) - to_seconds(self.submission.completed_at) - CLOCK_TOLERANCE_SECONDS;
        let max_difference =
            to_seconds(submission.completed_at) - to_seconds(self.submission.submitted_at) + CLOCK_TOLERANCE_SECONDS;
        let difference = i64::from(report.submitted.second_of_day()) - i64::from(self.second_of_day);
        (difference - min_difference).rem_euclid(SECONDS_PER_DAY) <= max_difference - min_difference
    }
}

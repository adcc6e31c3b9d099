//! Matches the status reports in a source to their submissions.

use super::messages::SubmittedPart;
use crate::base::time::Time;
use crate::event::Event;
use crate::protocol::at::{parse_decimal, split_fields};
use crate::protocol::pdu::{Address, Incoming, ReportStatus};

/// After more consecutive submissions without a reference, theirs cannot be inferred.
const INFERRED_REFERENCES_MAX: u8 = 8;

/// The fields of a status report that identify its submission, and its status.
pub struct ReportFields {
    reference: u8,
    /// A report in text mode may omit it.
    recipient: Option<Address>,
    status: ReportStatus,
}

#[derive(Clone, Copy)]
pub struct ReportedSubmission {
    pub key: SubmittedPart,
    pub recipient: Option<Address>,
    pub time: Time,
}

pub struct ReportMatcher {
    pub report_count: u64,
    /// The submission that awaits a final report under each reference.
    by_reference: Box<[Option<ReportedSubmission>; 256]>,
    last_reference: Option<u8>,
    /// The submissions with an unknown result since `last_reference`.
    unconfirmed_count: u8,
}

impl ReportFields {
    pub fn from_pdu(hex: &[u8]) -> Option<ReportFields> {
        let Incoming::Report(report) = Incoming::from_modem_hex(hex).ok()? else { return None };
        let status = ReportStatus::of(report.status);
        Some(ReportFields { reference: report.reference, recipient: Some(report.to), status })
    }

    /// Parses the text-mode form, which ends with `<mr>,[<ra>],[<tora>],<scts>,<dt>,<st>` (27.005 3.4.1).
    pub fn from_text(value: &[u8]) -> Option<ReportFields> {
        let fields: Vec<_> = split_fields(value).collect();
        let [.., _, reference, recipient, _, submit_time, discharge_time, status] = fields[..] else { return None };
        let parse_octet = |field| u8::try_from(parse_decimal(field)?).ok();
        (submit_time.contains(&b'/') && discharge_time.contains(&b'/')).then_some(ReportFields {
            reference: parse_octet(reference)?,
            recipient: str::from_utf8(recipient).ok().and_then(|number| number.parse().ok()),
            status: ReportStatus::of(parse_octet(status)?),
        })
    }
}

impl ReportMatcher {
    pub fn new() -> ReportMatcher {
        ReportMatcher {
            report_count: 0,
            by_reference: Box::new([None; 256]),
            last_reference: None,
            unconfirmed_count: 0,
        }
    }

    /// Adds a submission that the network may have accepted. References increase by one, so a submission without
    /// `reference` has the next one, unless a later submission gets that.
    pub fn add_submission(&mut self, submission: ReportedSubmission, reference: Option<u8>) {
        self.unconfirmed_count = if reference.is_some() { 0 } else { self.unconfirmed_count.saturating_add(1) };
        self.last_reference = reference.or(self.last_reference);
        if let Some(last_reference) = self.last_reference.filter(|_| self.unconfirmed_count <= INFERRED_REFERENCES_MAX)
        {
            self.by_reference[usize::from(last_reference.wrapping_add(self.unconfirmed_count))] = Some(submission);
        }
    }

    /// Returns the event for `report` if it is the first final one of a known submission.
    pub fn match_report(&mut self, now: Time, report: &ReportFields) -> Option<Event<'static>> {
        let is_match = |submission: &mut ReportedSubmission| {
            let recipients = report.recipient.zip(submission.recipient);
            report.status != ReportStatus::Pending
                && recipients.is_none_or(|(actual, expected)| actual.matches_report_recipient(&expected))
        };
        let ReportedSubmission { key, time, .. } =
            self.by_reference[usize::from(report.reference)].take_if(is_match)?;
        self.report_count += 1;
        Some(Event::Report { message: key.message, text_range: key.range, status: report.status, delay: now - time })
    }
}

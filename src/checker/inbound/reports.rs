//! Matches the inbound messages that a sender reports to those of the scenario.

use crate::config::numbering::CountryCode;
use crate::config::scenario::IncomingMessage;
use crate::protocol::pdu::Address;

/// How many reports that match no message are kept, to describe a corrupted one.
const UNMATCHED_REPORTS_MAX: usize = 256;

#[derive(Debug)]
pub struct ReportTracker {
    /// The sender is known to report inbound messages, or has reported one.
    pub is_active: bool,
    /// For each message of the scenario.
    pub report_counts: Vec<u32>,
    unreported_count: usize,
    /// Originators and texts. A store also holds messages of no scenario, so these violate nothing by themselves.
    unmatched_reports: Vec<(String, String)>,
    country_code: CountryCode,
}

/// Whether `reported` is `expected`, or is what a program that prints it on one line makes of it.
fn is_same_text(expected: &str, reported: &str) -> bool {
    let is_flattened_as =
        |replacement: &str| expected.replace("\r\n", "\n").replace(['\r', '\n'], replacement).trim_end() == reported;
    expected == reported
        || expected.trim_end() == reported
        || expected.contains(['\r', '\n']) && [" ", "\\n"].into_iter().any(is_flattened_as)
}

impl ReportTracker {
    pub fn new(message_count: usize, is_active: bool, country_code: CountryCode) -> ReportTracker {
        ReportTracker {
            is_active,
            report_counts: vec![0; message_count],
            unreported_count: message_count,
            unmatched_reports: Vec::new(),
            country_code,
        }
    }

    /// Returns whether this is the first report of one of `messages`. Identical messages share their reports.
    pub fn handle_report(&mut self, messages: &[IncomingMessage], from: &str, text: &str) -> bool {
        self.is_active = true;
        let is_match = |&index: &usize| {
            is_same_text(&messages[index].text, text) && self.is_same_originator(&messages[index].from, from)
        };
        let get_rank = |&index: &usize| (self.report_counts[index], messages[index].at);
        let Some(index) = (0..messages.len()).filter(is_match).min_by_key(get_rank) else {
            let may_be_corrupted = messages.iter().any(|message| self.is_related(message, from, text));
            if may_be_corrupted && self.unmatched_reports.len() < UNMATCHED_REPORTS_MAX {
                self.unmatched_reports.push((from.to_owned(), text.to_owned()));
            }
            return false;
        };
        self.report_counts[index] = self.report_counts[index].saturating_add(1);
        let is_first = self.report_counts[index] == 1;
        self.unreported_count -= usize::from(is_first);
        is_first
    }

    pub fn is_pending(&self) -> bool {
        self.is_active && self.unreported_count > 0
    }

    /// Returns the originator and text of the unmatched report that is most similar to `message`.
    pub fn find_corrupted_report(&self, message: &IncomingMessage) -> Option<&(String, String)> {
        let count_common_characters =
            |text: &str| text.chars().zip(message.text.chars()).take_while(|(left, right)| left == right).count();
        let related_reports = self.unmatched_reports.iter().filter(|(from, text)| self.is_related(message, from, text));
        related_reports.rev().max_by_key(|(_, text)| count_common_characters(text))
    }

    fn is_related(&self, message: &IncomingMessage, from: &str, text: &str) -> bool {
        self.is_same_originator(&message.from, from) || is_same_text(&message.text, text)
    }

    /// An empty `reported` matches any originator. Programs may omit the `+` of an international number.
    fn is_same_originator(&self, expected: &Address, reported: &str) -> bool {
        reported.is_empty()
            || expected.symbols() == reported
            || reported.parse().is_ok_and(|number| self.country_code.is_same_phone(expected, &number))
    }
}

//! One message of a sender that chooses its own: what its console has stated, and what the modem has received.

use super::TEXT_BYTES_MAX;
use super::console::MessageFields;
use crate::config::numbering::CountryCode;
use crate::config::scenario::{Message, TextRange, get_reserved_test_number};
use crate::config::target_file::ReportedState;
use crate::event::UnmatchedPart;
use crate::protocol::pdu::{Address, Concat};

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum TrackingStatus {
    /// A console line about it is still expected.
    #[default]
    Pending,
    /// Noise or a reset may have destroyed its verdict line. Unless one follows, its state is `unknown`.
    VerdictLost,
    Reported(ReportedState),
    /// The sender has continued without a complete `queued` line for it.
    Expired,
}

/// All submissions with one content.
pub struct SubmittedPart {
    pub content: UnmatchedPart,
    pub submission_count: u32,
}

#[derive(Default)]
pub struct TrackedMessage {
    /// Its `queued` line.
    pub declaration: Option<MessageFields>,
    pub status: TrackingStatus,
    /// The index of the scenario's placeholder that supplies its faults.
    pub slot: usize,
    /// In the order of their first submissions.
    pub parts: Vec<SubmittedPart>,
    pub prompt_fault_count: u32,
    pub has_fault: bool,
    pub has_delivery_claim: bool,
    /// Its last submission ended the text and was successful.
    pub is_complete: bool,
    /// It was declared before its first submission.
    pub was_declared_first: bool,
    /// It counts as one of the scenario's messages. That takes a complete `queued` line, a submission or a verdict.
    pub is_counted: bool,
    /// The sender has restarted, and may declare it again.
    pub may_be_redeclared: bool,
    /// It is a reply to an inbound message, which `reply-once` checks instead.
    pub is_reply: bool,
    /// The index of an earlier message with the same content, which it duplicates unless it is declared.
    pub original_index: Option<usize>,
    /// The first distinct console lines since its last submission that matched no pattern.
    pub unmatched_lines: Vec<String>,
}

/// Returns the range of `message` that `part` carries. `last_range` is that of the previous part.
pub fn locate_part(
    message: &Message,
    part: &UnmatchedPart,
    last_range: Option<TextRange>,
    country_code: CountryCode,
) -> Option<TextRange> {
    // Spaces at the end of a console line are not preserved.
    let is_last_part = part.concat.is_none_or(Concat::is_last_part);
    let trimmed_text = is_last_part.then(|| part.text.trim_end_matches([' ', '\t']));
    let mut texts = [part.text.as_str()].into_iter().chain(trimmed_text);
    texts.find_map(|text| message.locate_part(&part.to, text, part.concat, last_range, country_code))
}

impl TrackedMessage {
    pub fn is_open(&self) -> bool {
        matches!(self.status, TrackingStatus::Pending | TrackingStatus::VerdictLost)
    }

    pub fn has_attempts(&self) -> bool {
        !self.parts.is_empty() || self.prompt_fault_count > 0
    }

    pub fn count_attempts(&self) -> u32 {
        self.prompt_fault_count + self.parts.iter().map(|part| part.submission_count).max().unwrap_or(0)
    }

    /// Returns the text of its `queued` line, if that line is complete and has one.
    pub fn get_declared_text(&self) -> Option<&str> {
        self.declaration.as_ref().filter(|fields| !fields.is_truncated)?.text.as_deref()
    }

    /// Returns whether no later event can change the result of `build_message`.
    pub fn is_resolved(&self) -> bool {
        let is_confirmed = self.was_declared_first && self.get_declared_text().is_some();
        self.status == TrackingStatus::Expired
            || self.is_reply
            || (is_confirmed || !self.is_open()) && !self.parts.is_empty()
    }

    /// Returns the recipient that was declared, or else that of the last submission.
    pub fn get_recipient(&self) -> Option<Address> {
        self.declaration.as_ref().and_then(|fields| fields.to).or(self.parts.last().map(|part| part.content.to))
    }

    /// Returns the recipient and text that were declared, or else those that were submitted.
    pub fn build_message(&self, default_recipient: Option<Address>) -> Message {
        let to = self.get_recipient().or(default_recipient);
        let text = self.get_declared_text().map_or_else(|| self.join_parts(), str::to_owned);
        Message::new(to.unwrap_or_else(|| get_reserved_test_number(0)), text)
    }

    /// Returns the text of the last version that was submitted.
    fn join_parts(&self) -> String {
        let get_group = |part: &UnmatchedPart| part.concat.map(|concat| (concat.reference, concat.total));
        let mut parts: Vec<_> = self.parts.iter().rev().map(|part| &part.content).collect();
        let last_group = parts.first().and_then(|part| get_group(part));
        parts.retain(|part| get_group(part) == last_group);
        parts.sort_by_key(|part| part.concat.map(|concat| concat.sequence));
        parts.dedup_by_key(|part| part.concat.map(|concat| concat.sequence));
        let mut text: String = parts.into_iter().map(|part| part.text.as_str()).collect();
        text.truncate(text.floor_char_boundary(TEXT_BYTES_MAX));
        text
    }

    /// Returns the range of the text in `fields` that `part` carries, after this message's earlier parts.
    pub fn locate_in_text(
        &self,
        fields: &MessageFields,
        part: &UnmatchedPart,
        country_code: CountryCode,
    ) -> Option<TextRange> {
        let message = Message::new(fields.to.unwrap_or(part.to), fields.text.clone()?);
        let earlier_parts = self.parts.iter().map(|part| &part.content).take_while(|&earlier| earlier != part);
        let last_range =
            earlier_parts.fold(None, |range, earlier| locate_part(&message, earlier, range, country_code).or(range));
        locate_part(&message, part, last_range, country_code)
    }

    /// Returns whether `part` belongs to the declared text, or else to what was submitted before.
    pub fn has_content(&self, part: &UnmatchedPart, country_code: CountryCode) -> bool {
        let mut parts = self.parts.iter().map(|part| &part.content);
        let has_recipient = |earlier: &UnmatchedPart| country_code.is_same_phone(&earlier.to, &part.to);
        if let Some(fields) = self.declaration.as_ref().filter(|_| self.get_declared_text().is_some()) {
            let is_same_recipient = fields.to.is_some() || parts.next_back().is_none_or(has_recipient);
            return is_same_recipient && self.locate_in_text(fields, part, country_code).is_some();
        }
        let is_other_part = |earlier: &UnmatchedPart| {
            earlier.concat.zip(part.concat).is_some_and(|(left, right)| {
                left.reference == right.reference && left.total == right.total && left.sequence != right.sequence
            })
        };
        parts.any(|earlier| has_recipient(earlier) && (earlier.text == part.text || is_other_part(earlier)))
    }

    /// Counts a submission of `content`, and returns its index in `parts`.
    pub fn add_part(&mut self, content: UnmatchedPart) -> usize {
        let index = self.parts.iter().position(|part| part.content == content).unwrap_or(self.parts.len());
        if index == self.parts.len() {
            self.parts.push(SubmittedPart { content, submission_count: 0 });
        }
        self.parts[index].submission_count += 1;
        self.unmatched_lines.clear();
        index
    }

    /// Returns whether the part at `part_index` is the last that the message needs.
    pub fn is_last_part(&self, part_index: usize, country_code: CountryCode) -> bool {
        let part = &self.parts[part_index].content;
        if let Some(concat) = part.concat {
            let is_in_group =
                |other: &&SubmittedPart| other.content.concat.is_some_and(|other| other.reference == concat.reference);
            return self.parts.iter().filter(is_in_group).count() >= usize::from(concat.total);
        }
        // A long text may be split into separate messages.
        let range = self.declaration.as_ref().and_then(|fields| self.locate_in_text(fields, part, country_code));
        range.zip(self.get_declared_text()).is_none_or(|(range, text)| range.end as usize == text.len())
    }
}

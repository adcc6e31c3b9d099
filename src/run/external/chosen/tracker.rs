//! The messages of a sender that chooses its own, and the attribution of submissions to them.
//!
//! A message is created by its `queued` line or by its first submission, whichever comes first. `declarations` joins
//! the console lines to them.

use std::collections::BTreeSet;

use super::message::{TrackedMessage, TrackingStatus};
use crate::config::numbering::CountryCode;
use crate::config::profile::Outcome;
use crate::config::scenario::{IncomingMessage, MessageId, TextRange, align_part};
use crate::config::target_file::ReportedState;
use crate::event::UnmatchedPart;

/// A submission is compared with the open messages, and with this many of the latest others.
const RECENT_MESSAGE_COUNT: usize = 64;

/// A change that takes a position among the run's events. It holds the index of the message.
#[derive(Clone, Copy, Debug)]
pub enum TrackerUpdate {
    Created(usize),
    Reported(usize),
    DeliveryClaimed { index: usize, is_delivered: bool },
}

/// Identifies a submitted part until its range in the text is known. Events carry it in place of that range.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct PartToken {
    pub message_index: usize,
    pub part_index: usize,
}

impl From<TextRange> for PartToken {
    fn from(range: TextRange) -> PartToken {
        PartToken { part_index: range.start as usize, message_index: range.end as usize }
    }
}

#[derive(Default)]
pub struct ChosenMessageTracker {
    pub messages: Vec<TrackedMessage>,
    pub updates: Vec<TrackerUpdate>,
    pub country_code: CountryCode,
    /// The number of messages that the scenario has. Later ones are surplus.
    pub slot_count: usize,
    /// The number of messages with `is_counted`.
    pub declared_count: usize,
    pub surplus_submission_count: usize,
    /// The inbound messages that have arrived.
    pub inbound_messages: Vec<IncomingMessage>,
    /// Whether the sender was last seen to declare a message before submitting it.
    pub declares_first: bool,
    pub(super) open_indexes: BTreeSet<usize>,
    last_attempted_index: Option<usize>,
}

impl ChosenMessageTracker {
    pub fn new(slot_count: usize, country_code: CountryCode) -> ChosenMessageTracker {
        ChosenMessageTracker { slot_count, country_code, ..ChosenMessageTracker::default() }
    }

    /// Returns the open messages with their indexes, oldest first.
    pub fn list_open(&self) -> impl DoubleEndedIterator<Item = (usize, &TrackedMessage)> {
        self.open_indexes.iter().map(|&index| (index, &self.messages[index]))
    }

    /// Returns the latest messages with their indexes, newest first.
    pub fn list_recent(&self) -> impl Iterator<Item = (usize, &TrackedMessage)> {
        self.messages.iter().enumerate().rev().take(RECENT_MESSAGE_COUNT)
    }

    /// Returns the index of the oldest open message that satisfies `predicate`. One whose `queued` line was cut short,
    /// or whose verdict may be lost, is the last choice.
    pub fn find_open(&self, predicate: impl Fn(&TrackedMessage) -> bool) -> Option<usize> {
        let mut matches = self.list_open().filter(|(_, message)| predicate(message)).peekable();
        let first_index = matches.peek()?.0;
        let is_preferred = |message: &TrackedMessage| {
            message.status == TrackingStatus::Pending && (message.is_counted || message.declaration.is_none())
        };
        Some(matches.find(|(_, message)| is_preferred(message)).map_or(first_index, |(index, _)| index))
    }

    /// Returns the scenario's messages that have a `queued` line and still need a verdict.
    pub fn list_unreported(&self) -> impl Iterator<Item = (usize, &TrackedMessage)> {
        self.list_open().filter(|(_, message)| {
            message.status == TrackingStatus::Pending && message.is_counted && message.slot < self.slot_count
        })
    }

    /// Returns the submitted messages for which a `queued` line may still come.
    pub fn list_undeclared(&self) -> impl Iterator<Item = (usize, &TrackedMessage)> {
        self.list_open().filter(|(_, message)| message.declaration.is_none() && !message.is_reply)
    }

    /// Returns whether a `queued` line could still follow for the undeclared message at `index`.
    pub fn may_be_declared_later(&self, index: usize) -> bool {
        let message = &self.messages[index];
        let has_later_declaration = || self.messages[index..].iter().any(|later| later.declaration.is_some());
        let is_past_declaration = || match message.original_index {
            Some(_) => self.declares_first || has_later_declaration(),
            None => self.declares_first && has_later_declaration(),
        };
        message.is_open() && !is_past_declaration()
    }

    pub(super) fn set_status(&mut self, index: usize, status: TrackingStatus) {
        self.messages[index].status = status;
        if !self.messages[index].is_open() {
            self.open_indexes.remove(&index);
        }
    }

    /// Gives a declared message the next slot, unless it has one.
    pub(super) fn count_message(&mut self, index: usize) {
        let message = &mut self.messages[index];
        if message.declaration.is_some() && !message.is_counted && !message.is_reply {
            message.is_counted = true;
            message.slot = self.declared_count.min(self.slot_count);
            self.declared_count += 1;
        }
    }

    pub(super) fn uncount_message(&mut self, index: usize) {
        self.declared_count -= usize::from(std::mem::take(&mut self.messages[index].is_counted));
    }

    /// Returns the slot that a new message will most likely get once it is declared.
    fn predict_next_slot(&self) -> usize {
        let undeclared_count = if self.declares_first { 0 } else { self.list_undeclared().count() };
        (self.declared_count + undeclared_count).min(self.slot_count)
    }

    pub(super) fn create_message(&mut self, original_index: Option<usize>) -> usize {
        let original = original_index.filter(|_| self.declares_first).map(|index| &self.messages[index]);
        let slot = original.map_or_else(|| self.predict_next_slot(), |original| original.slot);
        let index = self.messages.len();
        self.messages.push(TrackedMessage { slot, original_index, ..TrackedMessage::default() });
        self.open_indexes.insert(index);
        self.updates.push(TrackerUpdate::Created(index));
        index
    }

    /// Returns the index of the message that the next submission most likely carries, unless that is a new one.
    fn predict_next_message(&self) -> Option<usize> {
        let is_unfinished =
            |message: &TrackedMessage| message.status == TrackingStatus::Pending && !message.is_complete;
        self.last_attempted_index
            .filter(|&index| is_unfinished(&self.messages[index]))
            .or_else(|| self.find_open(|message| !message.has_attempts()))
            .or_else(|| self.find_open(|message| is_unfinished(message) && message.is_counted))
    }

    /// Returns the placeholder whose outcome is to be drawn at the next prompt.
    pub fn predict_next_placeholder(&self) -> MessageId {
        let slot =
            self.predict_next_message().map_or_else(|| self.predict_next_slot(), |index| self.messages[index].slot);
        MessageId::from_index(slot)
    }

    /// Attributes a fault that occurred before the body was written, and returns the index of its message.
    pub fn handle_prompt_fault(&mut self) -> usize {
        let index = self.predict_next_message().unwrap_or_else(|| self.create_message(None));
        self.begin_attempt(index);
        self.messages[index].prompt_fault_count += 1;
        self.messages[index].has_fault = true;
        index
    }

    fn begin_attempt(&mut self, index: usize) {
        self.count_message(index);
        self.declares_first |= self.messages[index].was_declared_first;
        self.last_attempted_index = Some(index);
    }

    /// Attributes a submission. Returns its placeholder and its token, unless it is a reply to an inbound message.
    pub fn add_submission(&mut self, part: UnmatchedPart) -> Option<(MessageId, TextRange)> {
        let index = self.select_message(&part);
        let is_reply = self.messages[index].is_reply || self.is_reply(&part);
        let concat = part.concat;
        self.begin_attempt(index);
        if is_reply {
            self.uncount_message(index);
        }
        let message = &mut self.messages[index];
        let part_index = message.add_part(part);
        message.is_reply = is_reply;
        message.is_complete |= is_reply;
        self.surplus_submission_count += usize::from(message.slot == self.slot_count && !is_reply);
        let token = TextRange { start: part_index as u32, end: index as u32, concat };
        (!is_reply).then(|| (MessageId::from_index(message.slot), token))
    }

    pub fn handle_outcome(&mut self, token: PartToken, outcome: Outcome) {
        let message = &mut self.messages[token.message_index];
        message.is_complete = outcome.is_success() && message.is_last_part(token.part_index, self.country_code);
        message.has_fault |= outcome != Outcome::Ok;
    }

    fn is_reply(&self, part: &UnmatchedPart) -> bool {
        self.inbound_messages.iter().any(|inbound| {
            self.country_code.is_same_phone(&inbound.from, &part.to)
                && inbound.reply.as_ref().is_some_and(|pattern| pattern.is_match(&part.text))
        })
    }

    /// Returns the index of the message that `part` belongs to, which may be a new one.
    fn select_message(&mut self, part: &UnmatchedPart) -> usize {
        let has_content = |message: &TrackedMessage| message.has_content(part, self.country_code);
        let is_unsubmitted = |message: &TrackedMessage| message.parts.is_empty();
        let has_no_text = |message: &TrackedMessage| message.get_declared_text().is_none();
        // A sender that does not wait for the result may print its verdict before the modem has the text.
        let is_reported_early = |message: &TrackedMessage| {
            message.status == TrackingStatus::Reported(ReportedState::Sent)
                && !message.has_attempts()
                && (has_no_text(message) || has_content(message))
        };
        let exact_match = self
            .find_open(|message| !message.is_complete && !is_unsubmitted(message) && has_content(message))
            .or_else(|| self.find_open(|message| is_unsubmitted(message) && has_content(message)))
            .or_else(|| self.find_open(|message| is_unsubmitted(message) && has_no_text(message)))
            .or_else(|| self.messages.len().checked_sub(1).filter(|&index| is_reported_early(&self.messages[index])));
        if let Some(index) = exact_match {
            return index;
        }
        let original = self.list_recent().find(|(_, message)| has_content(message));
        let original_index = original.map(|(index, message)| match message.declaration {
            Some(_) => index,
            None => message.original_index.unwrap_or(index),
        });
        if let Some(index) =
            self.find_corrupted_message(part).filter(|_| original_index.is_none() && !self.is_reply(part))
        {
            return index;
        }
        let misdeclared_index = self.find_misdeclared_message(part);
        let index = self.create_message(original_index.filter(|&index| Some(index) != misdeclared_index));
        if let Some(misdeclared_index) = misdeclared_index {
            self.swap_declarations(misdeclared_index, index);
            self.messages[index].was_declared_first = true;
        }
        index
    }

    /// Returns the unfinished message that `part`, which belongs to none, was most likely meant to carry.
    fn find_corrupted_message(&self, part: &UnmatchedPart) -> Option<usize> {
        let characters: Vec<char> = part.text.chars().collect();
        let count_matches =
            |text: &str| align_part(&Vec::from_iter(text.chars()), &characters, part.concat).match_count;
        let candidates = self.list_open().rev().filter(|(_, message)| {
            message.was_declared_first && message.status == TrackingStatus::Pending && !message.is_complete
        });
        let best = candidates.max_by_key(|(_, message)| message.get_declared_text().map(count_matches));
        best.map(|(index, _)| index)
    }

    /// Returns a message that took the last `queued` line, although `part` shows that the line was not about it.
    fn find_misdeclared_message(&self, part: &UnmatchedPart) -> Option<usize> {
        self.find_open(|message| {
            let is_possible = message.get_declared_text().is_none() || message.has_content(part, self.country_code);
            self.declares_first && message.declaration.is_some() && !message.was_declared_first && is_possible
        })
    }

    /// Exchanges all that the console has stated about two open messages.
    pub(super) fn swap_declarations(&mut self, first_index: usize, second_index: usize) {
        let Ok([first, second]) = self.messages.get_disjoint_mut([first_index, second_index]) else { return };
        std::mem::swap(&mut first.declaration, &mut second.declaration);
        std::mem::swap(&mut first.is_counted, &mut second.is_counted);
        std::mem::swap(&mut first.slot, &mut second.slot);
    }
}

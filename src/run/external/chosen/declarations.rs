//! Joins the `queued` and verdict lines of a console to the tracked messages.

use super::SURPLUS_MESSAGES_MAX;
use super::console::{ConsoleEvent, MessageFields};
use super::message::{TrackedMessage, TrackingStatus};
use super::tracker::{ChosenMessageTracker, TrackerUpdate};
use crate::config::target_file::ReportedState;

/// The last line of the console, which a reset may have cut short.
#[derive(Clone, Copy, Default, PartialEq)]
enum LastLine {
    /// It declared the message at this index.
    Queued(usize),
    Verdict,
    #[default]
    Other,
}

#[derive(Default)]
pub struct DeclarationHandler {
    /// Whether a `sent` line has named a queued message.
    pub has_sent_verdict: bool,
    /// Whether a `sent` line has named no queued message.
    pub has_unknown_sent_verdict: bool,
    last_line: LastLine,
    /// Whether there was noise or a reset since the last verdict, which may have destroyed a `queued` line.
    has_seen_damage: bool,
}

impl DeclarationHandler {
    /// Returns whether `event` has declared or reported one of the scenario's messages.
    pub fn handle_event(&mut self, event: ConsoleEvent, tracker: &mut ChosenMessageTracker) -> bool {
        let last_line = std::mem::take(&mut self.last_line);
        let mut message_index = None;
        match event {
            ConsoleEvent::Queued(fields) => {
                if let LastLine::Queued(index) = last_line
                    && is_proper_prefix(&tracker.messages[index], &fields)
                {
                    tracker.mark_truncated(index);
                }
                message_index = tracker.declare_message(fields);
                self.last_line = message_index.map_or_default(LastLine::Queued);
            }
            ConsoleEvent::Verdict(state @ (ReportedState::Delivered | ReportedState::Undelivered), fields) => {
                message_index = tracker.claim_delivery(state, &fields);
            }
            ConsoleEvent::Verdict(state, fields) => message_index = self.handle_verdict(state, fields, tracker),
            ConsoleEvent::VerdictFragment => tracker.mark_verdicts_lost(TrackedMessage::has_attempts),
            ConsoleEvent::Noise => {
                self.has_seen_damage = true;
                self.last_line = last_line;
            }
            ConsoleEvent::Reset => {
                self.has_seen_damage = true;
                if let LastLine::Queued(index) = last_line {
                    tracker.mark_truncated(index);
                }
                tracker.allow_redeclaration(|message| !message.is_complete);
                let may_cut_verdict = last_line == LastLine::Other;
                tracker.mark_verdicts_lost(|message| message.is_complete || may_cut_verdict && message.has_attempts());
            }
            ConsoleEvent::Other => {}
        }
        message_index.is_some_and(|index| tracker.messages[index].slot < tracker.slot_count)
    }

    /// Returns the index of the message that gets the verdict.
    fn handle_verdict(
        &mut self,
        state: ReportedState,
        fields: MessageFields,
        tracker: &mut ChosenMessageTracker,
    ) -> Option<usize> {
        let is_named = |message: &TrackedMessage| {
            let has_recipient = |declared: &MessageFields| {
                declared.to.zip(fields.to).is_none_or(|(left, right)| tracker.country_code.is_same_phone(&left, &right))
            };
            message.declaration.as_ref().is_some_and(|declared| {
                (!fields.has_key() || declared.is_same_message(&fields)) && has_recipient(declared)
            })
        };
        // Of identical messages, a verdict is about one whose submissions agree with it.
        let is_consistent =
            |message: &TrackedMessage| message.has_attempts() && message.is_complete == (state == ReportedState::Sent);
        let named_index = tracker
            .find_open(|message| {
                message.status == TrackingStatus::Pending && is_named(message) && is_consistent(message)
            })
            .or_else(|| {
                // A verdict with no key names every open message, and one that was attempted is the most likely.
                tracker.find_open(|message| {
                    !fields.has_key()
                        && message.status == TrackingStatus::Pending
                        && message.has_attempts()
                        && is_named(message)
                })
            })
            .or_else(|| tracker.find_open(is_named));
        let is_repeated = named_index.is_none() && tracker.list_recent().any(|(_, message)| is_named(message));
        let index = match named_index {
            Some(index) => Some(tracker.correct_order(index, state)),
            None if is_repeated && !self.has_seen_damage => return None,
            None => tracker.declare_by_verdict(fields),
        };
        let Some(index) = index else {
            if !is_repeated {
                self.has_unknown_sent_verdict |= state == ReportedState::Sent;
                tracker.mark_verdicts_lost(TrackedMessage::has_attempts);
            }
            return None;
        };
        self.has_sent_verdict |= state == ReportedState::Sent;
        self.has_seen_damage = false;
        self.last_line = LastLine::Verdict;
        tracker.report_message(index, state);
        Some(index)
    }
}

/// Returns whether the text of `message` is the start of a longer one in `fields`, as after a reset in mid-line.
fn is_proper_prefix(message: &TrackedMessage, fields: &MessageFields) -> bool {
    let rest =
        message.get_declared_text().zip(fields.text.as_ref()).and_then(|(prefix, text)| text.strip_prefix(prefix));
    rest.is_some_and(|rest| !rest.is_empty())
}

impl ChosenMessageTracker {
    /// Returns the index of the message that a `queued` line is about.
    fn declare_message(&mut self, fields: MessageFields) -> Option<usize> {
        let is_redeclared = |message: &TrackedMessage| {
            let is_equal = |declared: &MessageFields| declared.id == fields.id && declared.text == fields.text;
            let is_allowed =
                message.may_be_redeclared || fields.id.is_some() && message.status == TrackingStatus::Pending;
            is_allowed && message.declaration.as_ref().is_some_and(is_equal)
        };
        let index = if let Some(index) = self.find_open(is_redeclared) {
            self.messages[index].may_be_redeclared = false;
            self.set_status(index, TrackingStatus::Pending);
            index
        } else if let Some(index) = self.find_undeclared_message(&fields) {
            index
        } else if self.messages.len() < self.declared_count.min(self.slot_count) + SURPLUS_MESSAGES_MAX {
            let index = self.create_message(None);
            self.messages[index].was_declared_first = true;
            index
        } else {
            return None;
        };
        let is_certain = !fields.is_truncated || self.messages[index].has_attempts();
        self.messages[index].declaration = Some(fields);
        if is_certain {
            self.count_message(index);
        }
        Some(index)
    }

    /// Returns the submitted message that a late `queued` line is about.
    fn find_undeclared_message(&self, fields: &MessageFields) -> Option<usize> {
        let has_text = fields.text.is_some() && !fields.is_truncated;
        let is_match = |message: &TrackedMessage| {
            let first_part = message.parts.first().filter(|_| has_text);
            first_part.is_some_and(|part| message.locate_in_text(fields, &part.content, self.country_code).is_some())
        };
        let is_new = |message: &TrackedMessage| message.original_index.is_none() && !message.is_reply;
        // Another text is a corrupted version only if the sender is not known to print the line first.
        let may_have_text =
            |message: &TrackedMessage| is_new(message) && (message.parts.is_empty() || !self.declares_first);
        self.find_open(|message| message.declaration.is_none() && is_match(message)).or_else(|| {
            let mut candidates = self.list_undeclared().filter(|(_, message)| !has_text || may_have_text(message));
            candidates.next().map(|(index, _)| index)
        })
    }

    /// Uses a verdict line in place of a `queued` line that was lost. Returns the index of its message.
    fn declare_by_verdict(&mut self, fields: MessageFields) -> Option<usize> {
        let index = self.find_undeclared_message(&fields)?;
        self.messages[index].declaration = Some(fields);
        Some(index)
    }

    /// Without texts, submissions go to the declared messages in order. If the message at `index` is reported sent
    /// before its turn, the sender has submitted it in place of an earlier one. Returns its new index.
    fn correct_order(&mut self, index: usize, state: ReportedState) -> usize {
        let has_no_text = |message: &TrackedMessage| message.is_counted && message.get_declared_text().is_none();
        let message = &self.messages[index];
        if state != ReportedState::Sent || message.has_attempts() || !has_no_text(message) {
            return index;
        }
        let is_candidate =
            |other: &TrackedMessage| other.status == TrackingStatus::Pending && other.is_complete && has_no_text(other);
        let Some(other_index) = self.find_open(is_candidate).filter(|&other_index| other_index < index) else {
            return index;
        };
        self.swap_declarations(index, other_index);
        other_index
    }

    /// Returns the index of the message that a delivery claim is about. The claim implies a verdict that is missing.
    fn claim_delivery(&mut self, state: ReportedState, fields: &MessageFields) -> Option<usize> {
        let candidates = self.list_recent().filter(|(_, message)| {
            let is_named = message.declaration.as_ref().is_some_and(|declared| declared.is_same_message(fields));
            is_named && !message.has_delivery_claim && message.status != TrackingStatus::Reported(ReportedState::Failed)
        });
        let (index, _) = candidates.last().filter(|_| !fields.is_truncated)?;
        if self.messages[index].is_open() {
            self.report_message(index, state);
        }
        self.messages[index].has_delivery_claim = true;
        self.updates.push(TrackerUpdate::DeliveryClaimed { index, is_delivered: state == ReportedState::Delivered });
        Some(index)
    }

    fn report_message(&mut self, index: usize, state: ReportedState) {
        self.count_message(index);
        self.set_status(index, TrackingStatus::Reported(state));
        self.updates.push(TrackerUpdate::Reported(index));
        if self.messages[index].has_attempts() {
            self.declares_first = self.messages[index].was_declared_first;
        }
        // The console has passed the point at which it would have declared the earlier submissions.
        if self.declares_first {
            let earlier_messages = self.list_open().take_while(|&(other_index, _)| other_index < index);
            let uncounted = earlier_messages.filter(|(_, message)| message.declaration.is_none());
            for other_index in uncounted.map(|(other_index, _)| other_index).collect::<Vec<_>>() {
                self.set_status(other_index, TrackingStatus::Expired);
            }
        }
    }

    /// Marks the last `queued` line as possibly cut short. Its message then counts only if it is submitted or reported.
    fn mark_truncated(&mut self, index: usize) {
        let message = &mut self.messages[index];
        if !message.has_attempts()
            && let Some(fields) = &mut message.declaration
        {
            fields.is_truncated = true;
            self.uncount_message(index);
        }
    }

    fn mark_verdicts_lost(&mut self, is_affected: impl Fn(&TrackedMessage) -> bool) {
        for &index in &self.open_indexes {
            let message = &mut self.messages[index];
            if message.is_counted && is_affected(message) {
                message.status = TrackingStatus::VerdictLost;
            }
        }
    }

    pub fn allow_redeclaration(&mut self, is_affected: impl Fn(&TrackedMessage) -> bool) {
        for &index in &self.open_indexes {
            let message = &mut self.messages[index];
            message.may_be_redeclared |= is_affected(message);
        }
    }
}

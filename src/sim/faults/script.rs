//! Scripted outcomes for a program that chooses its own texts.

use crate::config::numbering::CountryCode;
use crate::config::profile::Outcome;
use crate::config::scenario::{Matcher, Message, MessageId};
use crate::protocol::pdu::Submit;

/// The list from which the next submission's outcome is taken.
#[derive(Clone, Copy, PartialEq)]
enum ScriptCursor {
    /// No body has been received yet, so either list may apply.
    Undecided,
    Sequence,
    Message(usize),
}

/// A submission that matches one of `messages` gets that message's faults. Any other gets the next of `sequence`.
pub struct FaultScript<'s> {
    messages: &'s [Message],
    matcher: Matcher<'s>,
    /// For each message, the number of its submissions so far.
    submission_counts: Vec<usize>,
    /// `None` leaves the outcome to the profile.
    sequence: Vec<Option<Outcome>>,
    sequence_index: usize,
    cursor: ScriptCursor,
}

impl<'s> FaultScript<'s> {
    /// The sequence is the messages' faults in file order. A message without faults stands for one submission.
    pub fn from_scenario(messages: &'s [Message]) -> FaultScript<'s> {
        let list_outcomes =
            |message: &'s Message| (0..message.faults.len().max(1)).map(|index| message.faults.get(index).copied());
        FaultScript::new(messages, messages.iter().flat_map(list_outcomes).collect())
    }

    pub fn from_log(messages: &'s [Message], sequence: &[Outcome]) -> FaultScript<'s> {
        FaultScript::new(messages, sequence.iter().copied().map(Some).collect())
    }

    fn new(messages: &'s [Message], sequence: Vec<Option<Outcome>>) -> FaultScript<'s> {
        FaultScript {
            messages,
            matcher: Matcher::new(messages, CountryCode::default()),
            submission_counts: vec![0; messages.len()],
            sequence,
            sequence_index: 0,
            cursor: ScriptCursor::Undecided,
        }
    }

    pub(super) fn set_country_code(&mut self, country_code: CountryCode) {
        self.matcher = Matcher::new(self.messages, country_code);
    }

    /// Moves the cursor to the list that applies to `submit`.
    pub(super) fn select_list(&mut self, submit: &Submit) {
        let identified = (!self.messages.is_empty()).then(|| self.matcher.attribute_part(submit));
        self.cursor = match identified {
            Some((Some(message), Some(_))) => ScriptCursor::Message(message.index()),
            _ => ScriptCursor::Sequence,
        };
    }

    pub(super) fn peek_outcome(&self) -> Option<Outcome> {
        match self.cursor {
            ScriptCursor::Message(index) => {
                self.messages.get(index)?.faults.get(self.submission_counts[index]).copied()
            }
            ScriptCursor::Sequence | ScriptCursor::Undecided => *self.sequence.get(self.sequence_index)?,
        }
    }

    /// `is_message_complete` means that the network has the last part and that the sender got a success response.
    pub(super) fn advance_cursor(&mut self, outcome: Outcome, is_message_complete: bool) {
        if matches!(self.cursor, ScriptCursor::Sequence | ScriptCursor::Undecided) {
            self.sequence_index += 1;
        }
        let message_index = match self.cursor {
            ScriptCursor::Sequence => return,
            ScriptCursor::Undecided => 0,
            ScriptCursor::Message(index) => index,
        };
        if let Some(count) = self.submission_counts.get_mut(message_index) {
            *count += 1;
        }
        if outcome.is_accepted() {
            self.matcher.mark_accepted(MessageId::from_index(message_index));
        }
        if is_message_complete {
            self.cursor = ScriptCursor::Message(message_index + 1);
        }
    }
}

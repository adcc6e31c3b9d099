//! Attributes each submitted part to a queued message, however the sender encoded and split the text.
//!
//! The attribution selects the part's faults and its position in traces. The checker's handset model, not this module,
//! decides whether the parts form the message.

mod alignment;
mod chosen;
mod prefix_index;
mod search;

use std::cell::RefCell;
use std::rc::Rc;

use serde::{Deserialize, Serialize};

pub use alignment::align_part;
pub use chosen::PartAttributor;

use super::{Message, MessageId};
use crate::config::numbering::CountryCode;
use crate::protocol::pdu::{Address, Concat, Submit};
use search::SearchState;

/// A text of at most this many bytes fits one part in any alphabet, so a sender has no reason to split it.
const UNSPLIT_BYTES_MAX: usize = 70;

/// The range of a message's text, in bytes of UTF-8, that one submission carries.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct TextRange {
    pub start: u32,
    pub end: u32,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub concat: Option<Concat>,
}

impl TextRange {
    /// Returns where a part of `length` bytes starts, if its sequence number equals or neighbours this range's.
    #[inline]
    fn get_neighbour_start(&self, part: Concat, length: usize) -> Option<usize> {
        match i16::from(part.sequence) - i16::from(self.concat?.sequence) {
            0 => Some(self.start as usize),
            1 => Some(self.end as usize),
            -1 => (self.start as usize).checked_sub(length),
            _ => None,
        }
    }
}

/// The message of a submission. Without a range, the submission is a corrupted version of that message.
pub type Match = (Option<MessageId>, Option<TextRange>);

#[derive(Clone, Copy, Default)]
struct MessageProgress {
    last_range: Option<TextRange>,
    /// The last submission ends the text.
    is_at_end: bool,
    /// The network has accepted the end of the text, so an identical message takes the next copy.
    is_finished: bool,
}

impl MessageProgress {
    fn is_submitted(&self) -> bool {
        self.last_range.is_some() || self.is_finished
    }
}

pub struct Matcher<'s> {
    messages: &'s [Message],
    country_code: CountryCode,
    progress: Vec<MessageProgress>,
    /// The message that the sender has announced as its current one.
    announced: Option<MessageId>,
    /// Built lazily, because a sender that announces its messages normally needs no search.
    search_state: Option<Box<SearchState<'s>>>,
    text: String,
    attributor: Option<Rc<RefCell<dyn PartAttributor>>>,
    allows_trailing_newline: bool,
}

impl<'s> Matcher<'s> {
    pub fn new(messages: &'s [Message], country_code: CountryCode) -> Matcher<'s> {
        Matcher {
            messages,
            country_code,
            progress: vec![MessageProgress::default(); messages.len()],
            announced: None,
            search_state: None,
            text: String::with_capacity(256),
            attributor: None,
            allows_trailing_newline: false,
        }
    }

    #[inline]
    pub fn set_current_message(&mut self, message: MessageId) {
        self.announced = Some(message).filter(|id| id.index() < self.messages.len());
    }

    pub fn count_messages(&self) -> usize {
        self.messages.len()
    }

    pub fn get_current_message(&self) -> Option<MessageId> {
        self.announced
    }

    /// Returns the text of the last submission.
    pub fn get_text(&self) -> &str {
        &self.text
    }

    #[inline]
    pub fn attribute_part(&mut self, submit: &Submit) -> Match {
        self.text.clear();
        submit.data.append_text(&mut self.text);
        let concat = submit.data.concat();
        let (message, range) = match self.announced.and_then(|id| self.locate_part(id, &submit.to, concat)) {
            Some(range) => (self.announced, Some(range)),
            None => self.search_messages(&submit.to, concat),
        };
        if let Some(id) = message
            && let Some(progress) = self.progress.get_mut(id.index())
        {
            progress.last_range = range.or(progress.last_range);
            progress.is_at_end = match range {
                Some(range) => range.end as usize == self.messages[id.index()].text.len(),
                None => concat.is_none_or(Concat::is_last_part),
            };
        }
        (message, range)
    }

    /// Records that the network has accepted the last submission of message `id`.
    #[inline]
    pub fn mark_accepted(&mut self, id: MessageId) {
        if let Some(progress) = self.progress.get_mut(id.index()) {
            progress.is_finished |= progress.is_at_end;
        }
    }

    /// Returns the range of message `id` that equals the last submission.
    #[inline]
    fn locate_part(&self, id: MessageId, to: &Address, concat: Option<Concat>) -> Option<TextRange> {
        let message = &self.messages[id.index()];
        let text = message.text.as_bytes();
        let part = self.text.as_bytes();
        let last_range = self.progress[id.index()].last_range;
        let matches_at = |start: &usize| text.get(*start..).is_some_and(|rest| rest.starts_with(part));
        let start = match concat {
            Some(Concat { sequence: 1, .. }) => Some(0).filter(matches_at),
            Some(Concat { sequence, total, .. }) if sequence == total => {
                text.len().checked_sub(part.len()).filter(matches_at)
            }
            Some(concat) => {
                let expected_start = last_range.and_then(|range| range.get_neighbour_start(concat, part.len()));
                expected_start.filter(matches_at).or_else(|| self.locate_out_of_order(id, concat))
            }
            None if text == part => Some(0),
            None if part.is_empty() || text.len() <= UNSPLIT_BYTES_MAX => None,
            // Some senders split a long text into separate messages, with no header.
            None => {
                let starts = last_range.into_iter().flat_map(|range| [range.end as usize, range.start as usize]);
                starts.chain([0]).find(matches_at)
            }
        }?;
        let range = TextRange { start: start as u32, end: (start + part.len()) as u32, concat };
        self.country_code.is_same_phone(&message.to, to).then_some(range)
    }

    /// Locates a middle part by its sequence number, because a text can contain the same substring many times.
    #[cold]
    fn locate_out_of_order(&self, id: MessageId, concat: Concat) -> Option<usize> {
        let text = &self.messages[id.index()].text;
        let part = &self.text;
        memchr::memmem::find(text.as_bytes(), part.as_bytes())?;
        let matches_at = |start: &usize| text.get(*start..).is_some_and(|rest| rest.starts_with(part));
        let sequences = [concat.sequence, concat.sequence.wrapping_sub(1), concat.sequence.wrapping_add(1)];
        let get_known_range = |sequence| self.search_state.as_ref()?.known_ranges.get(&(id, concat.total, sequence));
        let known_ranges = sequences.into_iter().filter_map(get_known_range);
        known_ranges.filter_map(|range| range.get_neighbour_start(concat, part.len())).find(matches_at).or_else(|| {
            let estimated_index = usize::from(concat.sequence.saturating_sub(1)) * part.chars().count();
            let starts = text.char_indices().map(|(start, _)| start).enumerate().filter(|(_, start)| matches_at(start));
            starts.min_by_key(|(index, _)| index.abs_diff(estimated_index)).map(|(_, start)| start)
        })
    }
}

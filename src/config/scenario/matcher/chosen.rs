//! Support for senders that choose their own messages, or that append line ends to a text.

use std::cell::RefCell;
use std::rc::Rc;
use std::slice;

use super::{Match, Matcher, TextRange};
use crate::config::numbering::CountryCode;
use crate::config::scenario::{Message, MessageId};
use crate::protocol::pdu::{Address, Concat};

/// Attributes submissions to messages that become known only during the run.
pub trait PartAttributor {
    fn attribute_part(&mut self, to: Address, text: &str, concat: Option<Concat>) -> Match;
}

impl Matcher<'_> {
    /// Passes every further submission to `attributor`, and ignores the scenario's messages.
    pub fn set_attributor(&mut self, attributor: Rc<RefCell<dyn PartAttributor>>) {
        self.messages = &[];
        self.progress.clear();
        self.attributor = Some(attributor);
    }

    /// Removes the line ends from the end of every further text.
    pub fn allow_trailing_newline(&mut self) {
        self.allows_trailing_newline = true;
    }

    pub(super) fn trim_trailing_newline(&mut self, concat: Option<Concat>) {
        if self.allows_trailing_newline && concat.is_none_or(Concat::is_last_part) {
            self.text.truncate(self.text.trim_end_matches(['\r', '\n']).len());
        }
    }
}

impl Message {
    /// Returns the range of this message that a part carries. `last_range` is that of its previous part.
    pub(crate) fn locate_part(
        &self,
        to: &Address,
        text: &str,
        concat: Option<Concat>,
        last_range: Option<TextRange>,
        country_code: CountryCode,
    ) -> Option<TextRange> {
        let mut matcher = Matcher::new(slice::from_ref(self), country_code);
        matcher.text.push_str(text);
        matcher.progress[0].last_range = last_range;
        matcher.locate_part(MessageId::from_index(0), to, concat)
    }
}

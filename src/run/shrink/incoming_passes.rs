//! The shrinking passes that remove and simplify inbound messages.

use super::Shrinker;
use super::fault_passes::{FaultList, ROUNDED_DELAYS};
use super::message_passes::list_plain_texts;
use crate::base::time::Span;
use crate::config::scenario::{IncomingMessage, generate_placeholder_text};

impl Shrinker<'_> {
    fn try_incoming_change(&mut self, index: usize, change: impl FnOnce(&mut IncomingMessage)) -> bool {
        self.try_change(|candidate| change(&mut candidate.scenario.incoming[index]))
    }

    pub(super) fn remove_incoming_messages(&mut self) {
        if !self.try_change(|candidate| candidate.scenario.incoming.clear()) {
            self.try_change(|candidate| candidate.scenario.messages.clear());
            self.remove_chunks(|scenario| &mut scenario.incoming);
        }
    }

    /// Without the messages before it, a message is sent earlier. An inbound message that must arrive during its
    /// submission then has to arrive earlier too, so this tries each arrival time with the first few messages.
    pub(super) fn move_incoming_messages(&mut self) {
        if self.best.scenario.incoming.is_empty() || self.best.scenario.messages.len() < 2 {
            return;
        }
        let faulty_index = self.best.scenario.messages.iter().rposition(|message| !message.faults.is_empty());
        let last_index = self.failure.get_message_index().or(faulty_index).or(Some(0));
        [1, 2, 3, 5].map(Span::secs).into_iter().any(|arrival_time| {
            self.try_message_window(last_index, |candidate| {
                for incoming in &mut candidate.scenario.incoming {
                    incoming.at = arrival_time;
                }
            })
        });
    }

    pub(super) fn simplify_incoming_message(&mut self, index: usize) {
        self.try_fault_change(FaultList::Reply(index), Vec::clear);
        self.simplify_faults(FaultList::Reply(index));
        self.try_incoming_change(index, |incoming| incoming.full_store = false);
        self.try_incoming_change(index, |incoming| incoming.reversed = false);
        let mut arrival_times = [Span::ZERO].into_iter().chain(ROUNDED_DELAYS);
        arrival_times.any(|time| self.try_incoming_change(index, |incoming| incoming.at = incoming.at.min(time)));
        // Another text would get no reply, which fails `reply-once` whatever the sender does.
        let IncomingMessage { text, reply: None, .. } = self.best.scenario.incoming[index].clone() else { return };
        let mut texts = list_plain_texts(&text, index).chain([generate_placeholder_text(&text, index)]);
        texts.any(|simple_text| {
            simple_text == text || self.try_incoming_change(index, |incoming| incoming.text = simple_text)
        });
    }
}

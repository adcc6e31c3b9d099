//! Reassembly of multipart messages from parts in any order.

use std::collections::VecDeque;

use super::{Address, UserData};

/// Above this number of incomplete messages, the oldest is evicted.
const INCOMPLETE_MESSAGES_MAX: usize = 256;

/// Reassembles multipart messages from parts in any order.
#[derive(Debug, Default)]
pub struct Joiner {
    incomplete_messages: VecDeque<IncompleteMessage>,
}

#[derive(Debug)]
struct IncompleteMessage {
    peer: Address,
    reference: u16,
    total: u8,
    /// Sorted by sequence number.
    parts: Vec<(u8, UserData)>,
}

impl Joiner {
    /// Adds a part from `peer`, and returns the message's text if it is now complete. A repeated part counts once.
    pub fn push(&mut self, peer: Address, data: &UserData) -> Option<String> {
        let Some(concat) = data.concat().filter(|concat| concat.total > 1) else { return Some(data.to_text()) };
        let message_index = self.find_or_insert_message(peer, concat.reference, concat.total);
        let parts = &mut self.incomplete_messages[message_index].parts;
        match parts.binary_search_by_key(&concat.sequence, |(sequence, _)| *sequence) {
            Err(index) => parts.insert(index, (concat.sequence, data.clone())),
            Ok(index) if parts[index].1 == *data => {}
            // The reference has wrapped around: this part starts a new message, and the old one cannot complete.
            Ok(_) => *parts = vec![(concat.sequence, data.clone())],
        }
        if parts.len() < usize::from(concat.total) {
            return None;
        }
        let message = self.incomplete_messages.remove(message_index)?;
        Some(UserData::decode_parts(message.parts.iter().map(|(_, part)| part)))
    }

    /// Returns the peer, reference, received part count and total part count of each incomplete message, oldest first.
    pub fn incomplete(&self) -> impl Iterator<Item = (Address, u16, u8, u8)> {
        self.incomplete_messages
            .iter()
            .map(|message| (message.peer, message.reference, message.parts.len() as u8, message.total))
    }

    fn find_or_insert_message(&mut self, peer: Address, reference: u16, total: u8) -> usize {
        let is_match = |message: &IncompleteMessage| {
            message.reference == reference && message.total == total && message.peer.same_number(&peer)
        };
        self.incomplete_messages.iter().rposition(is_match).unwrap_or_else(|| {
            if self.incomplete_messages.len() == INCOMPLETE_MESSAGES_MAX {
                self.incomplete_messages.pop_front();
            }
            self.incomplete_messages.push_back(IncompleteMessage { peer, reference, total, parts: Vec::new() });
            self.incomplete_messages.len() - 1
        })
    }
}

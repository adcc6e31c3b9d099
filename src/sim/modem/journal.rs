//! What has reached the network, kept for the `network` query of the control socket.

use std::collections::VecDeque;

use serde::Serialize;

use crate::base::limits;
use crate::base::time::Time;
use crate::config::profile::CallResult;
use crate::protocol::pdu::{Address, Joiner, Submit};

/// A message of which the network has every part.
#[derive(Serialize)]
pub struct NetworkMessage {
    /// Counts from 0 over the whole run.
    index: u64,
    to: Address,
    text: String,
    at_us: u64,
}

#[derive(Serialize)]
pub struct NetworkCall {
    to: Address,
    result: CallResult,
    at_us: u64,
}

/// Past its limits, the oldest entries are discarded.
#[derive(Default)]
pub struct NetworkJournal {
    joiner: Joiner,
    messages: VecDeque<NetworkMessage>,
    message_count: u64,
    message_byte_count: usize,
    calls: VecDeque<NetworkCall>,
}

impl NetworkMessage {
    fn count_bytes(&self) -> usize {
        size_of::<NetworkMessage>() + self.text.len()
    }
}

impl NetworkJournal {
    #[cold]
    pub(super) fn add_part(&mut self, now: Time, submit: &Submit) {
        let Some(text) = self.joiner.push(submit.to, &submit.data) else { return };
        let message = NetworkMessage { index: self.message_count, to: submit.to, text, at_us: now.as_micros() };
        self.message_count += 1;
        self.message_byte_count += message.count_bytes();
        self.messages.push_back(message);
        while self.message_byte_count > limits::JOURNAL_MESSAGE_BYTES
            && let Some(oldest) = self.messages.pop_front()
        {
            self.message_byte_count -= oldest.count_bytes();
        }
    }

    pub(super) fn add_call(&mut self, now: Time, to: Address, result: CallResult) {
        if self.calls.len() == limits::CALLS {
            self.calls.pop_front();
        }
        self.calls.push_back(NetworkCall { to, result, at_us: now.as_micros() });
    }

    /// The kept messages whose index is at least `first_index`.
    pub fn list_messages(&self, first_index: u64) -> Vec<&NetworkMessage> {
        self.messages.range(self.messages.partition_point(|message| message.index < first_index)..).collect()
    }

    /// The number of messages of the whole run, discarded ones included.
    pub fn count_messages(&self) -> u64 {
        self.message_count
    }

    pub fn count_incomplete_messages(&self) -> usize {
        self.joiner.incomplete().count()
    }

    pub fn get_calls(&self) -> &VecDeque<NetworkCall> {
        &self.calls
    }
}

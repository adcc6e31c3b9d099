//! Tracks which messages a sender was responsible for when it was killed.

use std::collections::HashSet;

use super::message_table::MessageTable;
use crate::config::scenario::MessageId;

#[derive(Debug, Default)]
pub struct CrashTracker {
    pub crash_count: u32,
    /// The messages that the sender had accepted, and had given no verdict on, at a crash.
    recoverable_ids: Option<HashSet<MessageId>>,
    /// The messages that the sender had not accepted at a crash, so that it is given them again.
    requeued_ids: Option<HashSet<MessageId>>,
}

impl CrashTracker {
    /// What a sender knew only in memory is lost: the attempts at its open messages, and the results of their parts.
    #[cold]
    pub fn handle_crash(&mut self, table: &mut MessageTable) {
        self.crash_count = self.crash_count.saturating_add(1);
        for (index, record) in
            table.records.iter_mut().enumerate().filter(|(_, record)| record.is_queued && record.is_open())
        {
            let ids = if record.is_accepted { &mut self.recoverable_ids } else { &mut self.requeued_ids };
            ids.get_or_insert_default().insert(MessageId::from_index(index));
            record.has_fault = true;
            record.attempt_count = 0;
        }
        for part in table.parts.iter_mut().filter(|part| table.records[part.owner.index()].is_open()) {
            part.is_confirmed = false;
            part.submission_count = 0;
        }
    }

    /// Whether the sender had to recover the message `id` from its own storage.
    pub fn is_recoverable(&self, id: MessageId) -> bool {
        self.recoverable_ids.as_ref().is_some_and(|ids| ids.contains(&id))
    }

    pub fn has_recoverable_messages(&self) -> bool {
        self.recoverable_ids.is_some()
    }

    /// Whether the message `id` was given to a new instance of the sender, which knows nothing of earlier attempts.
    pub fn was_requeued(&self, id: MessageId) -> bool {
        self.requeued_ids.as_ref().is_some_and(|ids| ids.contains(&id))
    }
}

//! Finds the queued messages that start with a given text, in amortised logarithmic time.

use std::collections::HashMap;
use std::ops::Range;

use super::MessageProgress;
use crate::config::numbering::CountryCode;
use crate::config::scenario::{Message, MessageId};
use crate::protocol::pdu::Address;

/// The messages that satisfy one query, by id. Both cursors only advance, because progress is never undone.
struct QueryResult {
    ids: Vec<MessageId>,
    first_unfinished: usize,
    first_unsubmitted: usize,
}

pub struct PrefixIndex<'s> {
    /// Sorted by normalised recipient and text, so that the results of a query are adjacent.
    entries: Vec<(Address, &'s [u8], MessageId)>,
    results: HashMap<Range<usize>, QueryResult>,
}

impl<'s> PrefixIndex<'s> {
    pub fn new(messages: &'s [Message], country_code: CountryCode) -> PrefixIndex<'s> {
        let mut entries = Vec::from_fn(messages.len(), |index| {
            let message = &messages[index];
            (country_code.normalize_number(&message.to), message.text.as_bytes(), MessageId::from_index(index))
        });
        entries.sort_unstable();
        PrefixIndex { entries, results: HashMap::new() }
    }

    /// Returns the range of the messages to `recipient` whose text equals `text`.
    pub fn find_equal(&self, recipient: Address, text: &[u8]) -> Range<usize> {
        self.find_range(recipient, text, |candidate| candidate == text)
    }

    /// Returns the range of the messages to `recipient` whose text starts with `prefix`.
    pub fn find_prefixed(&self, recipient: Address, prefix: &[u8]) -> Range<usize> {
        self.find_range(recipient, prefix, |candidate| candidate.starts_with(prefix))
    }

    fn find_range(&self, recipient: Address, text: &[u8], is_match: impl Fn(&[u8]) -> bool) -> Range<usize> {
        let start = self.entries.partition_point(|entry| (entry.0, entry.1) < (recipient, text));
        let length = self.entries[start..].partition_point(|entry| entry.0 == recipient && is_match(entry.1));
        start..start + length
    }

    /// Returns the two messages that share the longest prefix with `text`.
    pub fn find_neighbours(&self, recipient: Address, text: &[u8]) -> impl Iterator<Item = MessageId> {
        let index = self.find_equal(recipient, text).start;
        self.entries.iter().skip(index.saturating_sub(1)).take(2).map(|entry| entry.2)
    }

    /// Returns the first unfinished, the first unsubmitted and the first of all messages in `range`.
    pub fn get_candidates(&mut self, range: Range<usize>, progress: &[MessageProgress]) -> [Option<MessageId>; 3] {
        let entries = &self.entries[range.clone()];
        if entries.len() <= 1 {
            return [entries.first().map(|entry| entry.2), None, None];
        }
        let result = self.results.entry(range).or_insert_with(|| {
            let mut ids: Vec<_> = entries.iter().map(|entry| entry.2).collect();
            ids.sort_unstable();
            QueryResult { ids, first_unfinished: 0, first_unsubmitted: 0 }
        });
        while result.ids.get(result.first_unfinished).is_some_and(|id| progress[id.index()].is_finished) {
            result.first_unfinished += 1;
        }
        while result.ids.get(result.first_unsubmitted).is_some_and(|id| progress[id.index()].is_submitted()) {
            result.first_unsubmitted += 1;
        }
        [result.first_unfinished, result.first_unsubmitted, 0].map(|index| result.ids.get(index).copied())
    }
}

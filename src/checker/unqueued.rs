//! Counts the messages and duplicates of a served program, which chooses its own texts.
//!
//! Only recent parts are remembered, so that memory does not grow with the run.

use std::collections::{HashMap, VecDeque};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};

use super::Totals;
use crate::base::limits;
use crate::base::text::format_excerpt;
use crate::event::{Side, UnmatchedPart};
use crate::protocol::pdu::{Address, Concat};

/// The maximum number of pending multipart messages. Above it, the oldest counts as incomplete.
const PENDING_MESSAGES_MAX: usize = 256;
const INCOMPLETE_NOTES_MAX: usize = 5;

/// A hash of a part's recipient, position and text, or of all parts of a message.
type ContentHash = u64;

#[derive(Clone, Copy, Debug, Default)]
struct ContentState {
    is_accepted: bool,
    /// For a first part: its message has been counted.
    is_counted: bool,
    /// For a first part: the route of its message, until that is complete.
    incomplete_route: Option<Side>,
}

#[derive(Clone, Copy, Debug)]
struct AcceptedPart {
    sequence: u8,
    hash: ContentHash,
    /// The network has accepted the same part before, possibly of another text that starts the same way.
    is_repeat: bool,
    is_duplicate: bool,
}

#[derive(Debug)]
struct PendingMessage {
    to: Address,
    concat: Concat,
    excerpt: String,
    parts: Vec<AcceptedPart>,
}

#[derive(Debug, Default)]
pub struct UnqueuedMessageTracker {
    recent_states: HashMap<ContentHash, ContentState>,
    /// The previous generation of `recent_states`.
    older_states: HashMap<ContentHash, ContentState>,
    pending_messages: VecDeque<PendingMessage>,
    /// Indexed by `Side`.
    complete_counts: [u64; 2],
    missing_counts: [u64; 2],
    incomplete_count: u64,
    pub duplicate_count: u64,
    pub notes: Vec<String>,
    /// The part that the real modem has been given and has not confirmed.
    forwarded_part: Option<UnmatchedPart>,
}

fn hash_content(content: impl Hash) -> ContentHash {
    BuildHasherDefault::<DefaultHasher>::new().hash_one(content)
}

fn get_concat(part: &UnmatchedPart) -> Option<Concat> {
    part.concat.filter(|concat| concat.total > 1)
}

fn hash_part(part: &UnmatchedPart) -> ContentHash {
    hash_content((part.to, get_concat(part).map(|concat| (concat.sequence, concat.total)), &part.text))
}

impl UnqueuedMessageTracker {
    /// `accepted` is `None` for a part that is forwarded to the real modem.
    pub fn handle_submission(&mut self, part: &UnmatchedPart, route: Side, accepted: Option<bool>) {
        if get_concat(part).is_none_or(|concat| concat.sequence == 1) {
            let state = self.get_state(hash_part(part));
            if !state.is_counted {
                state.is_counted = true;
                state.incomplete_route = Some(route);
                self.missing_counts[get_route_index(route)] += 1;
            }
        }
        self.forwarded_part = accepted.is_none().then(|| part.clone());
        if accepted == Some(true) {
            self.accept_part(part, route);
        }
    }

    pub fn confirm_forwarded(&mut self) {
        if let Some(part) = self.forwarded_part.take() {
            self.accept_part(&part, Side::Real);
        }
    }

    fn accept_part(&mut self, part: &UnmatchedPart, route: Side) {
        let hash = hash_part(part);
        let is_repeat = self.mark_accepted(hash);
        let Some(concat) = get_concat(part) else { return self.complete_message(hash, is_repeat, 1, route) };
        let has_part = |message: &PendingMessage| message.parts.iter().any(|stored_part| stored_part.hash == hash);
        let is_duplicate = is_repeat && self.pending_messages.iter().any(has_part);
        self.duplicate_count += u64::from(is_duplicate);
        let message_index = self.find_or_add_message(part, concat, hash);
        let parts = &mut self.pending_messages[message_index].parts;
        if let Err(index) = parts.binary_search_by_key(&concat.sequence, |stored_part| stored_part.sequence) {
            parts.insert(index, AcceptedPart { sequence: concat.sequence, hash, is_repeat, is_duplicate });
        }
        if parts.len() == usize::from(concat.total) {
            let hashes: Vec<_> = parts.iter().map(|stored_part| stored_part.hash).collect();
            let uncounted_part_count = parts.iter().filter(|stored_part| !stored_part.is_duplicate).count();
            self.pending_messages.remove(message_index);
            let is_repeated_message = self.mark_accepted(hash_content(&hashes));
            self.complete_message(hashes[0], is_repeated_message, uncounted_part_count, route);
        }
    }

    fn find_or_add_message(&mut self, part: &UnmatchedPart, concat: Concat, hash: ContentHash) -> usize {
        // References wrap, so another text under a sequence number that is in use starts a new message.
        let is_owner = |message: &PendingMessage| {
            (message.to, message.concat.reference, message.concat.total) == (part.to, concat.reference, concat.total)
                && message
                    .parts
                    .iter()
                    .all(|stored_part| stored_part.sequence != concat.sequence || stored_part.hash == hash)
        };
        self.pending_messages.iter().rposition(is_owner).unwrap_or_else(|| {
            self.expire_messages(PENDING_MESSAGES_MAX - 1);
            let message =
                PendingMessage { to: part.to, concat, excerpt: format_excerpt(&part.text), parts: Vec::new() };
            self.pending_messages.push_back(message);
            self.pending_messages.len() - 1
        })
    }

    fn complete_message(&mut self, first_hash: ContentHash, is_repeat: bool, uncounted_part_count: usize, route: Side) {
        if is_repeat {
            self.duplicate_count += uncounted_part_count as u64;
            return;
        }
        self.complete_counts[get_route_index(route)] += 1;
        if let Some(first_route) = self.get_state(first_hash).incomplete_route.take() {
            self.missing_counts[get_route_index(first_route)] -= 1;
        }
    }

    /// Removes the oldest pending messages until `kept_count` remain.
    /// A message that has only repeated parts does not count as incomplete.
    fn expire_messages(&mut self, kept_count: usize) {
        let expired_count = self.pending_messages.len().saturating_sub(kept_count);
        for PendingMessage { to, concat, excerpt, parts } in self.pending_messages.drain(..expired_count) {
            if parts.iter().all(|part| part.is_repeat) {
                self.duplicate_count += parts.iter().filter(|part| !part.is_duplicate).count() as u64;
                continue;
            }
            self.incomplete_count += 1;
            if self.notes.len() < INCOMPLETE_NOTES_MAX {
                let fraction = format!("{} of the {} parts", parts.len(), concat.total);
                self.notes.push(format!("incomplete: the network has {fraction} of {excerpt} to {to}"));
            }
        }
    }

    /// Returns whether the content was accepted before.
    fn mark_accepted(&mut self, hash: ContentHash) -> bool {
        std::mem::replace(&mut self.get_state(hash).is_accepted, true)
    }

    fn get_state(&mut self, hash: ContentHash) -> &mut ContentState {
        if self.recent_states.len() >= limits::DUPLICATE_WINDOW_PARTS {
            std::mem::swap(&mut self.recent_states, &mut self.older_states);
            self.recent_states.clear();
        }
        self.recent_states.entry(hash).or_insert_with(|| self.older_states.get(&hash).copied().unwrap_or_default())
    }

    /// Adds the counts to `totals`. A message counts as sent if the network has all its parts.
    pub fn add_to_totals(&mut self, totals: &mut Totals) {
        self.expire_messages(0);
        let [simulated_complete, real_complete] = self.complete_counts;
        let [simulated_missing, real_missing] = self.missing_counts;
        for counts in [&mut totals.all, &mut totals.real] {
            counts.messages += real_complete + real_missing;
            counts.sent += real_complete;
            counts.unknown += real_missing;
        }
        totals.all.messages += simulated_complete + simulated_missing;
        totals.all.sent += simulated_complete;
        totals.all.unreachable += simulated_missing;
        totals.duplicates += self.duplicate_count;
        totals.incomplete += self.incomplete_count;
    }
}

/// Returns the index into the counts for `route`. An edited log may name any side as a route.
fn get_route_index(route: Side) -> usize {
    usize::from(route != Side::Sim)
}

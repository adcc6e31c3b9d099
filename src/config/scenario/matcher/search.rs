//! Attribution of a part whose sender has not announced its message, or whose text is corrupted.

use std::cmp::Reverse;
use std::collections::{HashMap, VecDeque};

use super::alignment::align_part;
use super::prefix_index::PrefixIndex;
use super::{Match, Matcher, TextRange};
use crate::config::scenario::MessageId;
use crate::protocol::pdu::{Address, Concat};

/// How many of the messages that last used a concatenation reference are tried first.
const RECENT_MESSAGES_MAX: usize = 8;
/// After this many scans of all messages have found nothing, scans cover `SCAN_RADIUS` only. This keeps a run in
/// which every part is corrupted linear.
const FAILED_SCANS_MAX: usize = 32;
const SCAN_RADIUS: usize = 128;
/// A corrupted part is compared with the messages within this distance of the last attributed one.
const SIMILARITY_RADIUS: usize = 4;

/// A concatenation reference with its total, or `None` for parts without a header.
type GroupKey = Option<(u16, u8)>;

pub struct SearchState<'s> {
    index: PrefixIndex<'s>,
    /// The messages that last used each key, newest first.
    recent_messages: HashMap<GroupKey, VecDeque<MessageId>>,
    /// The range of each attributed part, by message, total and sequence number.
    pub known_ranges: HashMap<(MessageId, u8, u8), TextRange>,
    /// The message that each corrupted text was attributed to.
    corrupted_texts: HashMap<String, MessageId>,
    last_message_index: usize,
    failed_scan_count: usize,
}

fn get_group_key(concat: Option<Concat>) -> GroupKey {
    concat.map(|concat| (concat.reference, concat.total))
}

/// Returns the ids within `radius` of `origin_index`, nearest first.
fn list_nearby_ids(origin_index: usize, radius: usize, message_count: usize) -> impl Iterator<Item = MessageId> {
    let get_pair = move |distance: usize| [origin_index.checked_sub(distance), Some(origin_index + distance + 1)];
    let indexes = (0..radius.min(message_count)).flat_map(get_pair).flatten();
    indexes.filter(move |&index| index < message_count).map(MessageId::from_index)
}

impl<'s> Matcher<'s> {
    #[cold]
    pub(super) fn search_messages(&mut self, to: &Address, concat: Option<Concat>) -> Match {
        self.trim_trailing_newline(concat);
        if let Some(attributor) = &self.attributor {
            return attributor.borrow_mut().attribute_part(*to, &self.text, concat);
        }
        if self.messages.is_empty() {
            return (None, None);
        }
        let recipient = self.country_code.normalize_number(to);
        let indexed_ids = self.list_indexed_candidates(recipient, concat);
        let best_match = self.choose_best(&indexed_ids, to, concat).or_else(|| self.scan_messages(to, concat));
        let message = match best_match {
            Some((id, _)) => Some(id),
            None => self.announced.or_else(|| self.find_most_similar(recipient, concat)),
        };
        let Some(id) = message else { return (None, None) };
        let state = self.get_search_state();
        state.last_message_index = id.index();
        let recent_ids = state.recent_messages.entry(get_group_key(concat)).or_default();
        recent_ids.retain(|&recent_id| recent_id != id);
        recent_ids.push_front(id);
        recent_ids.truncate(RECENT_MESSAGES_MAX);
        let range = best_match.map(|(_, range)| range);
        if let (Some(concat), Some(range)) = (concat, range) {
            state.known_ranges.insert((id, concat.total, concat.sequence), range);
        }
        (Some(id), range)
    }

    fn get_search_state(&mut self) -> &mut SearchState<'s> {
        self.search_state.get_or_insert_with(|| {
            Box::new(SearchState {
                index: PrefixIndex::new(self.messages, self.country_code),
                recent_messages: HashMap::new(),
                known_ranges: HashMap::new(),
                corrupted_texts: HashMap::new(),
                last_message_index: 0,
                failed_scan_count: 0,
            })
        })
    }

    fn list_recent_messages(&mut self, concat: Option<Concat>) -> Vec<MessageId> {
        let recent_ids = self.get_search_state().recent_messages.get(&get_group_key(concat));
        recent_ids.into_iter().flatten().copied().collect()
    }

    /// Returns the messages that the part can belong to if the parts of each message are submitted in order.
    fn list_indexed_candidates(&mut self, recipient: Address, concat: Option<Concat>) -> Vec<MessageId> {
        let mut ids = self.list_recent_messages(concat);
        let mut prefix = Vec::new();
        if concat.is_some_and(|concat| concat.sequence > 1) {
            // The preceding parts may have been attributed to another message that starts with the same text.
            let Some(&previous_id) = ids.first() else { return ids };
            let Some(previous_range) = self.progress[previous_id.index()].last_range else { return ids };
            if self.locate_part(previous_id, &recipient, concat).is_some() {
                return ids;
            }
            prefix.extend(&self.messages[previous_id.index()].text.as_bytes()[..previous_range.end as usize]);
        }
        prefix.extend(self.text.as_bytes());
        let Some(state) = &mut self.search_state else { return ids };
        let equal_range = concat.is_none().then(|| state.index.find_equal(recipient, &prefix));
        let range = equal_range.filter(|range| !range.is_empty());
        let range = range.unwrap_or_else(|| state.index.find_prefixed(recipient, &prefix));
        ids.extend(state.index.get_candidates(range, &self.progress).into_iter().flatten());
        ids
    }

    /// Prefers the message that equals the part, then an unfinished one, then one that is in progress under the same
    /// reference, then an unsubmitted one.
    fn choose_best(&self, ids: &[MessageId], to: &Address, concat: Option<Concat>) -> Option<(MessageId, TextRange)> {
        let is_continuation = concat.is_some_and(|concat| concat.sequence > 1);
        let matches = ids.iter().filter_map(|&id| Some((id, self.locate_part(id, to, concat)?)));
        matches.min_by_key(|&(id, _)| {
            let progress = self.progress[id.index()];
            let is_fragment = concat.is_none() && self.messages[id.index()].text != self.text;
            let reference_rank = match progress.last_range {
                Some(range) if get_group_key(range.concat) == get_group_key(concat) => 0,
                None => 1,
                Some(_) => 2,
            };
            // A continuation follows the newest user of its reference, which `ids` lists first.
            (is_fragment, progress.is_finished, reference_rank, (!is_continuation).then_some(id))
        })
    }

    /// Handles parts that are submitted out of order, by trying the messages around the last attributed one.
    fn scan_messages(&mut self, to: &Address, concat: Option<Concat>) -> Option<(MessageId, TextRange)> {
        // The index is exact for first parts.
        if concat.is_some_and(|concat| concat.sequence == 1) {
            return None;
        }
        let state = self.search_state.as_ref()?;
        let radius = if state.failed_scan_count < FAILED_SCANS_MAX { usize::MAX } else { SCAN_RADIUS };
        let mut matching_ids = Vec::new();
        for id in list_nearby_ids(state.last_message_index, radius, self.messages.len()) {
            if let Some(range) = self.locate_part(id, to, concat) {
                if !self.progress[id.index()].is_submitted() {
                    return Some((id, range));
                }
                matching_ids.push(id);
            }
        }
        self.get_search_state().failed_scan_count += 1;
        self.choose_best(&matching_ids, to, concat)
    }

    /// Returns the message that a corrupted or misaddressed part was most likely meant to carry.
    fn find_most_similar(&mut self, recipient: Address, concat: Option<Concat>) -> Option<MessageId> {
        let is_continuation = concat.is_some_and(|concat| concat.sequence > 1);
        let group_owner = self.list_recent_messages(concat).first().copied().filter(|_| is_continuation);
        let state = self.search_state.as_ref()?;
        let earlier_owner = state.corrupted_texts.get(&self.text).copied();
        let part: Vec<char> = self.text.chars().collect();
        let nearby_ids = list_nearby_ids(state.last_message_index, SIMILARITY_RADIUS, self.messages.len());
        let neighbour_ids = state.index.find_neighbours(recipient, self.text.as_bytes());
        let rank_candidate = |id: MessageId| {
            let message = &self.messages[id.index()];
            let progress = self.progress[id.index()];
            let expected: Vec<char> = message.text.chars().collect();
            let match_count = align_part(&expected, &part, concat).match_count;
            // A few equal characters are coincidence.
            let similarity = if 3 * match_count >= part.len().min(expected.len()) { match_count } else { 0 };
            let has_recipient = self.country_code.is_same_phone(&message.to, &recipient);
            let is_repeat = similarity == 0 && earlier_owner == Some(id);
            let is_plausible = similarity > 0 || has_recipient;
            is_plausible.then_some((similarity, has_recipient, is_repeat, !progress.is_finished, Reverse(id)))
        };
        let id = group_owner.or_else(|| {
            let best_rank = nearby_ids.chain(neighbour_ids).chain(earlier_owner).filter_map(rank_candidate).max()?;
            Some(best_rank.4.0)
        })?;
        let text = self.text.clone();
        self.get_search_state().corrupted_texts.insert(text, id);
        Some(id)
    }
}

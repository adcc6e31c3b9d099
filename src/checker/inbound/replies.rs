//! Joins the parts of replies, and counts the replies to each inbound message.

use std::collections::{BTreeMap, HashMap};

use crate::base::time::Time;
use crate::config::numbering::CountryCode;
use crate::config::profile::{Outcome, SubmitResponse};
use crate::config::scenario::{IncomingMessage, MessageId};
use crate::event::UnmatchedPart;
use crate::protocol::at::Failure;
use crate::protocol::pdu::Address;

/// How many texts that match no pattern are kept.
const UNEXPECTED_TEXTS_MAX: usize = 20;
/// How many failed submissions of a reply count as activity, so that endless retries do not prolong a run.
const PRODUCTIVE_ATTEMPTS_MAX: u32 = 64;

/// The inbound messages with one originator and one pattern. Their replies are indistinguishable, so they are counted.
#[derive(Debug, Default)]
pub struct ReplyGroup {
    /// Indexes into the scenario's inbound messages, in the order in which they are due.
    pub members: Vec<usize>,
    /// The complete replies that the network has.
    pub reply_count: usize,
    /// Those of them whose success the sender has received in time.
    confirmed_count: usize,
    /// Replies that were submitted although every message that was due had a confirmed one.
    pub surplus_count: usize,
    /// Submissions that the network did not accept, apart from crashes.
    pub failure_count: u32,
    /// One of them had a permanent error or an unknown result, after which a sender may give up.
    pub has_final_failure: bool,
}

#[derive(Debug)]
pub struct ReplyTracker {
    pub groups: Vec<ReplyGroup>,
    /// The index in `groups` of each inbound message that has a pattern.
    group_indexes: Vec<Option<usize>>,
    /// The inbound message that the simulator has attributed the next submission to.
    pub announced: Option<MessageId>,
    /// The group that the last submission has completed a reply for.
    last_group_index: Option<usize>,
    /// The texts of accepted parts, by recipient, reference and total, and then by sequence number.
    partial_replies: HashMap<(Address, u16, u8), BTreeMap<u8, String>>,
    /// The recipients and texts of concatenated messages that match no pattern.
    pub unexpected_texts: Vec<(Address, String)>,
    country_code: CountryCode,
}

impl ReplyTracker {
    pub fn new(messages: &[IncomingMessage], country_code: CountryCode) -> ReplyTracker {
        let mut groups = Vec::<ReplyGroup>::new();
        let mut indexes_by_key = HashMap::new();
        let mut add_member = |(index, message): (usize, &IncomingMessage)| {
            let key = (country_code.normalize_number(&message.from), message.reply.as_ref()?.to_string());
            let group_index = *indexes_by_key.entry(key).or_insert(groups.len());
            groups.resize_with(indexes_by_key.len(), ReplyGroup::default);
            groups[group_index].members.push(index);
            Some(group_index)
        };
        let group_indexes = messages.iter().enumerate().map(&mut add_member).collect();
        for group in &mut groups {
            group.members.sort_by_key(|&index| messages[index].at);
        }
        ReplyTracker {
            groups,
            group_indexes,
            announced: None,
            last_group_index: None,
            partial_replies: HashMap::new(),
            unexpected_texts: Vec::new(),
            country_code,
        }
    }

    pub fn is_pending(&self) -> bool {
        self.groups.iter().any(|group| group.reply_count < group.members.len())
    }

    /// Handles the submission that `announced` refers to. Returns whether it is progress towards a missing reply.
    pub fn handle_submission(
        &mut self,
        now: Time,
        messages: &[IncomingMessage],
        part: &UnmatchedPart,
        outcome: Outcome,
        is_accepted: bool,
    ) -> bool {
        self.last_group_index = None;
        let announced_index = self.announced.take().and_then(|id| *self.group_indexes.get(id.index())?);
        if !is_accepted {
            let Some(group) = announced_index.map(|index| &mut self.groups[index]) else { return false };
            if !outcome.is_crash() {
                group.failure_count = group.failure_count.saturating_add(1);
                group.has_final_failure |= !matches!(outcome.spec().response, SubmitResponse::Error(cause) if cause.after_submission() == Failure::Temporary);
            }
            return group.failure_count <= PRODUCTIVE_ATTEMPTS_MAX;
        }
        let Some(text) = self.join_part(part) else {
            // The sender may abandon a concatenated reply after a part with an unknown result.
            if let Some(index) = announced_index.filter(|_| !outcome.is_success() && !outcome.is_crash()) {
                self.groups[index].has_final_failure = true;
            }
            return false;
        };
        let count_due =
            |group: &ReplyGroup| group.members.partition_point(|&index| Time::START + messages[index].at <= now);
        let is_match = |group: &ReplyGroup| {
            let message = &messages[group.members[0]];
            count_due(group) > 0
                && self.country_code.is_same_phone(&message.from, &part.to)
                && message.reply.as_ref().is_some_and(|pattern| pattern.is_match(&text))
        };
        let get_rank =
            |group: &ReplyGroup| (group.reply_count >= count_due(group), group.confirmed_count >= count_due(group));
        let candidates = self.groups.iter_mut().enumerate().filter(|(_, group)| is_match(group));
        let Some((index, group)) = candidates.min_by_key(|(_, group)| get_rank(group)) else {
            if self.unexpected_texts.len() < UNEXPECTED_TEXTS_MAX {
                self.unexpected_texts.push((part.to, text));
            }
            return false;
        };
        group.surplus_count += usize::from(group.confirmed_count >= count_due(group));
        group.reply_count += 1;
        self.last_group_index = Some(index);
        group.reply_count <= group.members.len()
    }

    /// Records that the sender has received the success result of the last submission, which was a reply.
    pub fn confirm_last_reply(&mut self) {
        if let Some(index) = self.last_group_index.take() {
            self.groups[index].confirmed_count += 1;
        }
    }

    /// Returns the whole text if `part` completes a message.
    fn join_part(&mut self, part: &UnmatchedPart) -> Option<String> {
        let Some(concat) = part.concat.filter(|concat| concat.total > 1) else { return Some(part.text.clone()) };
        let key = (part.to, concat.reference, concat.total);
        let texts = self.partial_replies.entry(key).or_default();
        texts.insert(concat.sequence, part.text.clone());
        if !texts.keys().copied().eq(1..=concat.total) {
            return None;
        }
        Some(self.partial_replies.remove(&key)?.into_values().collect())
    }
}

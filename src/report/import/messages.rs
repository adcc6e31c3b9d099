//! Groups submissions into messages and attempts. A submission is a retry if an unfinished message has its content.

use std::collections::VecDeque;

use super::output::ImportWriter;
use super::syntax::SendArgument;
use crate::base::limits;
use crate::base::text::truncate_text;
use crate::base::time::{Span, Time};
use crate::checker::StateCounts;
use crate::config::scenario::{Message, MessageId, TextRange, get_reserved_test_number};
use crate::event::{AttemptResult, Event, State};
use crate::protocol::at::Cause;
use crate::protocol::pdu::{Address, Concat, Layout};

/// After this long without a submission, an equal text is a new message.
const RETRY_INTERVAL_MAX: Span = Span::secs(3600);
/// Beyond these counts the oldest unfinished message is closed, which bounds the search and the memory.
const OPEN_MESSAGES_MAX: usize = 64;
const UNWRITTEN_MESSAGES_MAX: usize = 1024;
/// A replay queues the messages at the intervals of the source, up to this one. It keeps a program that is still
/// starting from reordering them, and a log of a month from taking a month.
const QUEUE_INTERVAL_MAX: Span = Span::secs(5);
const UNKNOWN_TEXT: &str = "(not in the source)";

/// The content of one submission.
pub struct PartContent {
    pub to: Address,
    pub text: String,
    pub concat: Option<Concat>,
    /// The number of characters that fill a part in its alphabet.
    pub capacity: usize,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
enum PartStatus {
    #[default]
    Unsubmitted,
    Refused,
    Unknown,
    /// Confirmed after the program had stopped waiting, so it may be submitted again.
    ConfirmedLate,
    Confirmed,
}

#[derive(Clone, Copy, Default)]
struct TrackedPart {
    start: u32,
    end: u32,
    /// If false, its text is filler.
    is_text_known: bool,
    status: PartStatus,
}

struct TrackedMessage {
    message: Message,
    /// The parts up to the last one that was submitted. It is empty while the content is unknown.
    parts: Vec<TrackedPart>,
    /// The header of the last submission.
    concat: Option<Concat>,
    capacity: usize,
    last_argument: SendArgument,
    last_time: Time,
    attempt_count: u32,
    is_open: bool,
}

/// Identifies the part that a submission carries.
#[derive(Clone, Copy)]
pub struct SubmittedPart {
    pub message: MessageId,
    pub range: TextRange,
    pub attempt: u32,
}

#[derive(Default)]
pub struct MessageTracker {
    pub counts: StateCounts,
    /// The messages whose recipient or text the source does not show in full.
    pub incomplete_count: u64,
    /// The messages from `first_index` on. Each is written once it and all before it are closed.
    unwritten: VecDeque<TrackedMessage>,
    first_index: usize,
    /// In the order of their last submissions.
    open_ids: Vec<MessageId>,
    /// The message whose attempt continues with its next part.
    continuing_id: Option<MessageId>,
    /// The start of the newest message in the source, and its `at` in the scenario.
    last_start: Option<(Time, Span)>,
}

fn get_part_index(concat: Option<Concat>) -> usize {
    concat.map_or(0, |concat| usize::from(concat.sequence) - 1)
}

impl TrackedMessage {
    fn get_part_count(&self) -> usize {
        self.concat.map_or(1, |concat| concat.total.into())
    }

    fn has_known_text(&self) -> bool {
        self.parts.iter().any(|part| part.is_text_known)
    }

    fn matches_content(&self, content: &PartContent, argument: &SendArgument) -> bool {
        if !self.has_known_text() {
            return self.last_argument == *argument && self.get_status() <= PartStatus::Refused;
        }
        let get_total = |concat: Option<Concat>| concat.map(|concat| concat.total);
        if self.message.to != content.to || get_total(self.concat) != get_total(content.concat) {
            return false;
        }
        match self.parts.get(get_part_index(content.concat)).filter(|part| part.is_text_known) {
            Some(part) => self.message.text[part.start as usize..part.end as usize] == content.text,
            None => self.concat.map(|concat| concat.reference) == content.concat.map(|concat| concat.reference),
        }
    }

    fn append_part(&mut self, text: &str, is_text_known: bool) {
        let start = self.message.text.len() as u32;
        self.message.text += text;
        self.parts.push(TrackedPart {
            start,
            end: self.message.text.len() as u32,
            is_text_known,
            ..TrackedPart::default()
        });
    }

    /// Appends filler for the parts before `part_count` that were never submitted.
    fn append_filler(&mut self, part_count: usize) {
        while self.parts.len() < part_count {
            self.append_part(&"x".repeat(self.capacity), false);
        }
    }

    fn add_content(&mut self, content: &PartContent) {
        if !self.has_known_text() {
            self.parts.clear();
            self.message.text.clear();
        }
        // A phone joins only the parts under one reference.
        if self.concat.zip(content.concat).is_some_and(|(old, new)| old.reference != new.reference) {
            self.parts.iter_mut().for_each(|part| part.status = part.status.min(PartStatus::Refused));
        }
        self.message.to = content.to;
        self.concat = content.concat;
        self.capacity = content.capacity;
        let index = get_part_index(content.concat);
        self.append_filler(index);
        if index == self.parts.len() {
            self.append_part(&content.text, true);
        }
    }

    /// Returns the lowest status among the parts that were submitted, or `Unknown` for a success that lacks a part.
    fn get_status(&self) -> PartStatus {
        let statuses = self.parts.iter().map(|part| part.status).filter(|&status| status != PartStatus::Unsubmitted);
        let status = statuses.clone().min().unwrap_or_default();
        if statuses.count() < self.get_part_count() { status.min(PartStatus::Unknown) } else { status }
    }
}

impl MessageTracker {
    fn get_message(&mut self, id: MessageId) -> Option<&mut TrackedMessage> {
        self.unwritten.get_mut(id.index().checked_sub(self.first_index)?)
    }

    /// Finds or adds the message of a submission that starts at `now`, and starts an attempt unless one continues.
    /// `recipient` applies if `content` is unknown.
    pub fn start_submission(
        &mut self,
        now: Time,
        argument: SendArgument,
        content: Option<&PartContent>,
        recipient: Option<Address>,
        output: &mut ImportWriter,
    ) -> SubmittedPart {
        self.close_expired_messages(now, output);
        let is_match = |id: &MessageId| {
            let tracked = &self.unwritten[id.index() - self.first_index];
            match content {
                Some(content) => tracked.matches_content(content, &argument),
                None => tracked.last_argument == argument || self.continuing_id == Some(*id),
            }
        };
        let id = match self.open_ids.iter().rposition(is_match) {
            Some(position) => self.open_ids.remove(position),
            None => self.add_message(now, recipient, output),
        };
        self.open_ids.push(id);
        let is_continuation = self.continuing_id.take() == Some(id);
        let tracked = &mut self.unwritten[id.index() - self.first_index];
        tracked.last_argument = argument;
        tracked.last_time = now;
        let mut concat = tracked.concat;
        match content {
            Some(content) => {
                tracked.add_content(content);
                concat = content.concat;
            }
            None if tracked.parts.is_empty() => tracked.append_part(UNKNOWN_TEXT, false),
            // The part after a confirmed one is refused before its content is written.
            None if let Some(concat) =
                concat.as_mut().filter(|concat| is_continuation && concat.sequence < concat.total) =>
            {
                concat.sequence += 1;
            }
            None => {}
        }
        if !is_continuation {
            tracked.attempt_count = tracked.attempt_count.saturating_add(1);
            output.write_event(now, Event::Begin { message: id, attempt: tracked.attempt_count });
        }
        let part = tracked.parts.get(get_part_index(concat)).copied().unwrap_or_default();
        SubmittedPart {
            message: id,
            range: TextRange { start: part.start, end: part.end, concat },
            attempt: tracked.attempt_count,
        }
    }

    fn add_message(&mut self, now: Time, recipient: Option<Address>, output: &mut ImportWriter) -> MessageId {
        let id = MessageId::from_index(self.first_index + self.unwritten.len());
        let at = self.last_start.map_or(Span::ZERO, |(time, at)| at + (now - time).min(QUEUE_INTERVAL_MAX));
        self.last_start = Some((now, at));
        let to = recipient.unwrap_or_else(|| get_reserved_test_number(0));
        self.unwritten.push_back(TrackedMessage {
            message: Message { at: at.min(Span::MAX_INPUT), ..Message::new(to, String::new()) },
            parts: Vec::new(),
            concat: None,
            capacity: 0,
            last_argument: SendArgument::Unknown,
            last_time: now,
            attempt_count: 0,
            is_open: true,
        });
        output.write_event(now, Event::Queued { message: id });
        id
    }

    /// Applies the `result` of the submission of `key`, which failed with `cause` unless it is `Sent`.
    pub fn end_submission(
        &mut self,
        now: Time,
        key: SubmittedPart,
        result: AttemptResult,
        cause: Option<Cause>,
        output: &mut ImportWriter,
    ) {
        let status = match result {
            AttemptResult::Sent => PartStatus::Confirmed,
            AttemptResult::Refused => PartStatus::Refused,
            AttemptResult::Unknown => PartStatus::Unknown,
        };
        let is_complete = self.raise_status(key, status) == Some(PartStatus::Confirmed);
        let is_last_part = key.range.concat.is_none_or(Concat::is_last_part);
        if result == AttemptResult::Sent && !is_complete && !is_last_part {
            self.continuing_id = Some(key.message);
            return;
        }
        output.write_event(now, Event::Attempt { message: key.message, attempt: key.attempt, result, cause });
        if is_complete {
            self.close_message(now, key.message, output);
        }
    }

    /// Applies a reference for `key` that arrived after the program had stopped waiting.
    pub fn confirm_late(&mut self, key: SubmittedPart) {
        self.raise_status(key, PartStatus::ConfirmedLate);
    }

    /// Raises the status of the part of `key` to at least `status`, and returns the status of its message.
    fn raise_status(&mut self, key: SubmittedPart, status: PartStatus) -> Option<PartStatus> {
        let tracked = self.get_message(key.message)?;
        let part = tracked.parts.get_mut(get_part_index(key.range.concat))?;
        part.status = part.status.max(status);
        Some(tracked.get_status())
    }

    fn close_expired_messages(&mut self, now: Time, output: &mut ImportWriter) {
        while let Some(&id) = self.open_ids.first()
            && (self.open_ids.len() >= OPEN_MESSAGES_MAX
                || now - self.unwritten[id.index() - self.first_index].last_time > RETRY_INTERVAL_MAX)
        {
            self.close_message(now, id, output);
        }
        if self.unwritten.len() >= UNWRITTEN_MESSAGES_MAX {
            self.close_message(now, MessageId::from_index(self.first_index), output);
        }
    }

    pub fn close_all_messages(&mut self, now: Time, output: &mut ImportWriter) {
        while let Some(&id) = self.open_ids.first() {
            self.close_message(now, id, output);
        }
    }

    fn close_message(&mut self, now: Time, id: MessageId, output: &mut ImportWriter) {
        self.open_ids.retain(|&open_id| open_id != id);
        let Some(tracked) = self.get_message(id) else { return };
        tracked.is_open = false;
        let state = match tracked.get_status() {
            PartStatus::Confirmed | PartStatus::ConfirmedLate => State::Sent,
            PartStatus::Refused => State::Unreachable,
            PartStatus::Unknown | PartStatus::Unsubmitted => State::Unknown,
        };
        output.write_event(now, Event::Outcome { message: id, state, attempts: tracked.attempt_count });
        self.counts.add(state, false);
        while let Some(mut tracked) = self.unwritten.pop_front_if(|tracked| !tracked.is_open) {
            self.first_index += 1;
            tracked.append_filler(tracked.get_part_count());
            self.incomplete_count += u64::from(tracked.parts.iter().any(|part| !part.is_text_known));
            let text = &mut tracked.message.text;
            // The parts may have different alphabets, so that the whole text needs more of them.
            if text.len() > limits::GENERATED_LENGTH as usize && Layout::of(text).parts > Layout::PARTS_MAX {
                *text = truncate_text(text, limits::GENERATED_LENGTH as usize - 1);
            }
            output.write_message(tracked.message);
        }
    }
}

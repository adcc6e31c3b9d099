//! The checker's record of each message: the state that the sender reported, and the status of each part.

use crate::base::time::Time;
use crate::config::scenario::{Message, MessageId, TextRange};
use crate::event::{DisplayFailure, State};

#[derive(Clone, Copy, Debug, Default)]
pub struct MessageRecord {
    /// The length of the text in bytes.
    pub length: u32,
    /// How many messages were queued before it.
    pub queue_index: u32,
    pub queue_time: Time,
    pub is_queued: bool,
    /// The sender has taken responsibility for it, so it is not queued again after a crash.
    pub is_accepted: bool,
    /// How many bytes of the text the network lacks, by the parts that it has accepted. An empty text counts as one.
    pub missing_length: u32,
    pub is_real: bool,
    pub attempt_count: u32,
    pub state: Option<State>,
    /// One of its submissions had a fault, or had no result within the sender's timeout.
    pub has_fault: bool,
    /// The handset has joined its concatenated parts into its text.
    pub is_joined: bool,
    /// The handset has joined its parts into another text.
    pub is_garbled: bool,
    /// The network has accepted a part that is not from its text.
    pub has_corrupted_part: bool,
    /// Surplus copies of such parts.
    pub corrupted_duplicate_count: u32,
    pub display_failure: Option<DisplayFailure>,
    /// A part arrived corrupted on the loop-back.
    pub has_corrupted_arrival: bool,
    pub has_failure_report: bool,
    /// The head of its list of parts, newest first.
    newest_part: Option<u32>,
    /// Greater than the start of every part so far, so that a new part needs no search.
    start_bound: u32,
}

impl MessageRecord {
    /// Returns whether the verdict is pending. `State::Skipped` is not a verdict in a run that was not stopped.
    #[inline]
    pub fn is_open(&self) -> bool {
        self.state.is_none_or(|state| state == State::Skipped)
    }

    pub fn was_submitted(&self) -> bool {
        self.newest_part.is_some()
    }
}

/// All submissions of one range of one message under one concatenation header.
#[derive(Clone, Copy, Debug)]
pub struct PartRecord {
    pub owner: MessageId,
    /// The message whose text `range` refers to. It differs from `owner` after `MessageTable::transfer_parts`.
    pub text_source: MessageId,
    pub range: TextRange,
    pub submission_count: u32,
    /// Copies that the simulated network has accepted.
    pub accepted_count: u32,
    /// Those of them that a phone does not display.
    pub undisplayed_count: u32,
    /// Real submissions that were not certainly refused.
    pub unrefused_count: u32,
    pub arrival_count: u32,
    pub report_count: u32,
    pub is_delivered: bool,
    /// The sender has received its success result within its timeout.
    pub is_confirmed: bool,
    previous_part: Option<u32>,
}

impl PartRecord {
    /// Returns how many copies the network is known to have accepted.
    #[inline]
    fn count_proven_copies(&self) -> u32 {
        let is_real = self.unrefused_count > 0 || self.accepted_count == 0;
        self.accepted_count + if is_real { self.arrival_count.max(self.report_count) } else { 0 }
    }

    /// Returns whether the network may have a copy that a phone displays.
    #[inline]
    pub fn may_be_displayed(&self) -> bool {
        self.count_proven_copies() + self.unrefused_count > self.undisplayed_count
    }

    /// Returns the concatenation reference and total.
    #[inline]
    pub fn get_group(&self) -> Option<(u16, u8)> {
        self.range.concat.map(|concat| (concat.reference, concat.total))
    }
}

/// What the network and the recipient's phone have of one message.
#[derive(Clone, Copy, Debug, Default)]
pub struct NetworkCoverage {
    /// The phone certainly displays the message.
    pub is_displayed: bool,
    /// The phone displays it if the network has accepted the unproven real submissions.
    pub may_be_displayed: bool,
    /// No real submission is unproven.
    pub is_certain: bool,
    pub part_count: u32,
    pub duplicate_count: u32,
    /// Unproven real submissions that are duplicates if the network has accepted them all.
    pub possible_duplicate_count: u32,
    pub is_delivered: bool,
    pub is_delivered_twice: bool,
}

#[derive(Debug, Default)]
pub struct MessageTable {
    pub records: Vec<MessageRecord>,
    /// In the order of their first submissions.
    pub parts: Vec<PartRecord>,
}

impl MessageTable {
    pub fn reset_records(&mut self, messages: &[Message]) {
        self.parts.clear();
        self.records.clear();
        self.add_records(messages.iter().map(|message| message.text.len() as u32));
    }

    pub fn add_records(&mut self, lengths: impl Iterator<Item = u32>) {
        self.records.extend(lengths.map(|length| MessageRecord {
            length,
            missing_length: length.max(1),
            ..MessageRecord::default()
        }));
    }

    /// Returns `None` if a log names a message that its scenario lacks.
    #[inline]
    pub fn get_record(&self, id: MessageId) -> Option<&MessageRecord> {
        self.records.get(id.index())
    }

    #[inline]
    pub fn update_record(&mut self, id: Option<MessageId>, update: impl FnOnce(&mut MessageRecord)) {
        if let Some(record) = id.and_then(|id| self.records.get_mut(id.index())) {
            update(record);
        }
    }

    /// Returns the index in `parts` of this part, which is added if it is new.
    #[inline]
    pub fn find_or_add_part(&mut self, owner: MessageId, range: TextRange) -> Option<usize> {
        let record = self.get_record(owner)?;
        if range.start < record.start_bound
            && let Some((index, _)) = self.list_parts(record).find(|(_, part)| part.range == range)
        {
            return Some(index);
        }
        let index = self.parts.len();
        self.parts.push(PartRecord {
            owner,
            text_source: owner,
            range,
            submission_count: 0,
            accepted_count: 0,
            undisplayed_count: 0,
            unrefused_count: 0,
            arrival_count: 0,
            report_count: 0,
            is_delivered: false,
            is_confirmed: false,
            previous_part: None,
        });
        self.link_part(index);
        Some(index)
    }

    #[inline]
    fn link_part(&mut self, index: usize) {
        let part = &mut self.parts[index];
        let record = &mut self.records[part.owner.index()];
        part.previous_part = record.newest_part.replace(index as u32);
        record.start_bound = record.start_bound.max(part.range.start.saturating_add(1));
    }

    /// Moves the parts of message `source` under `group` to message `destination`, unless it has such parts already.
    /// Returns the start of each part that has moved.
    #[cold]
    pub fn transfer_parts(&mut self, source: MessageId, destination: MessageId, group: (u16, u8)) -> Vec<u32> {
        let is_in_group = |part: &PartRecord| part.get_group() == Some(group);
        if self.get_record(destination).is_none_or(|record| self.list_parts(record).any(|(_, part)| is_in_group(part)))
        {
            return Vec::new();
        }
        let indexes: Vec<_> = self.list_parts(&self.records[source.index()]).map(|(index, _)| index).collect();
        self.records[source.index()].newest_part = None;
        let mut moved_starts = Vec::new();
        for index in indexes.into_iter().rev() {
            let part = &mut self.parts[index];
            if is_in_group(part) {
                part.owner = destination;
                moved_starts.push(part.range.start);
            }
            self.link_part(index);
        }
        moved_starts
    }

    /// Rebuilds each message's list of parts after their owners have changed.
    pub fn relink_parts(&mut self) {
        for record in &mut self.records {
            record.newest_part = None;
            record.start_bound = 0;
        }
        for index in 0..self.parts.len() {
            self.link_part(index);
        }
    }

    /// Returns the parts of message `id` that start at byte `start`, under any concatenation reference.
    #[inline]
    pub fn list_parts_at(&self, id: MessageId, start: u32) -> impl Iterator<Item = &PartRecord> {
        let record = self.get_record(id).filter(|record| start < record.start_bound);
        let parts = record.into_iter().flat_map(|record| self.list_parts(record));
        parts.map(|(_, part)| part).filter(move |part| part.range.start == start)
    }

    pub fn is_last_part_confirmed(&self, record: &MessageRecord) -> bool {
        self.list_parts(record).any(|(_, part)| part.is_confirmed && part.range.end == record.length)
    }

    #[inline]
    pub fn list_parts(&self, record: &MessageRecord) -> impl Iterator<Item = (usize, &PartRecord)> + use<'_> {
        let get_entry = |index: Option<u32>| index.map(|index| (index as usize, &self.parts[index as usize]));
        std::iter::successors(get_entry(record.newest_part), move |(_, part)| get_entry(part.previous_part))
    }

    /// Returns whether the parts under one header cover the text, regardless of how the handset joins them.
    pub fn has_all_parts(&self, record: &MessageRecord, buffer: &mut Vec<PartRecord>) -> bool {
        self.collect_parts(record, buffer);
        buffer.sort_unstable_by_key(|part| (part.get_group(), part.range.start));
        let mut groups = buffer.chunk_by(|left, right| left.get_group() == right.get_group());
        groups.any(|group| {
            covers_text(group, record.length, |part| part.count_proven_copies() + part.unrefused_count > 0)
        })
    }

    #[inline]
    fn collect_parts(&self, record: &MessageRecord, buffer: &mut Vec<PartRecord>) {
        buffer.clear();
        buffer.extend(self.list_parts(record).map(|(_, part)| *part));
    }

    /// `buffer` is a scratch buffer. The handset must have set `record.is_joined`.
    #[inline]
    pub fn compute_coverage(&self, record: &MessageRecord, buffer: &mut Vec<PartRecord>) -> NetworkCoverage {
        match record.newest_part.map(|index| &self.parts[index as usize]) {
            // A separate call lets the compiler remove the sorting and the loops for the most frequent case.
            Some(part) if part.previous_part.is_none() => NetworkCoverage::from_parts(record, &mut [*part]),
            _ => {
                self.collect_parts(record, buffer);
                NetworkCoverage::from_parts(record, buffer)
            }
        }
    }
}

impl NetworkCoverage {
    /// Reorders `parts`, which are all the parts of `record`.
    #[inline(always)]
    fn from_parts(record: &MessageRecord, parts: &mut [PartRecord]) -> NetworkCoverage {
        parts.sort_unstable_by_key(|part| part.range.start);
        let mut coverage = NetworkCoverage {
            may_be_displayed: record.is_joined,
            is_certain: true,
            duplicate_count: record.corrupted_duplicate_count,
            ..NetworkCoverage::default()
        };
        let mut end_offset = 0;
        let mut unrefused_end_offset = 0;
        for part in parts.iter() {
            let copy_count = part.count_proven_copies();
            let is_first_copy = copy_count > 0 && part.range.start >= end_offset;
            coverage.part_count += u32::from(is_first_copy);
            coverage.duplicate_count += copy_count - u32::from(is_first_copy);
            coverage.is_delivered_twice |= part.arrival_count.max(part.report_count) > 1;
            if part.unrefused_count > copy_count {
                let is_first_submission = copy_count == 0 && part.range.start >= unrefused_end_offset;
                coverage.possible_duplicate_count += part.unrefused_count - copy_count - u32::from(is_first_submission);
                coverage.is_certain = false;
            }
            if copy_count > 0 {
                end_offset = end_offset.max(part.range.end.max(1));
            }
            if copy_count + part.unrefused_count > 0 {
                unrefused_end_offset = unrefused_end_offset.max(part.range.end.max(1));
            }
        }
        parts.sort_unstable_by_key(|part| (part.get_group(), part.range.start));
        let mut is_proven = coverage.is_certain;
        for group in parts.chunk_by(|left, right| left.get_group() == right.get_group()) {
            // A phone displays each part without a header by itself, so together they need only cover the text.
            if group[0].range.concat.is_none() {
                coverage.may_be_displayed |= covers_text(group, record.length, PartRecord::may_be_displayed);
            }
            is_proven = is_proven || covers_text(group, record.length, |part| part.count_proven_copies() > 0);
            coverage.is_delivered |= covers_text(group, record.length, |part| part.is_delivered);
        }
        coverage.is_displayed = coverage.may_be_displayed && is_proven;
        coverage
    }
}

/// Returns whether the selected `parts`, sorted by start, cover `length` bytes and are as many as their header declares.
#[inline(always)]
fn covers_text(parts: &[PartRecord], length: u32, is_selected: impl Fn(&PartRecord) -> bool) -> bool {
    let mut end_offset = 0;
    let mut selected_count = 0;
    for part in parts.iter().filter(|part| is_selected(part)) {
        selected_count += 1;
        if part.range.start <= end_offset {
            end_offset = end_offset.max(part.range.end);
        }
    }
    let declared_count = parts.first().and_then(PartRecord::get_group).map_or(1, |(_, total)| usize::from(total));
    end_offset >= length && selected_count >= declared_count
}

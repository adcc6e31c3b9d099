//! The handset model: what the recipients' phones display, given the concatenated parts that reach them.
//!
//! A phone collects parts by reference and total (3GPP TS 23.040, 9.2.3.24.1), keeps the first part that it gets for
//! each sequence number, and displays them in that order once it has all. A part does not identify its message, so
//! an incomplete message is joined with the parts of a later one that has the same reference.

use std::ops::Range;

use rustc_hash::FxHashMap;

use super::identical::MessageIndex;
use super::message_table::MessageTable;
use crate::config::scenario::MessageId;
use crate::protocol::pdu::{Address, Concat};

/// The standard prescribes a reference counter modulo 256, which some senders keep from 1 to 255. A reference that
/// recurs after this many messages or submissions has wrapped, and its earlier parts are assumed to have timed out.
const REFERENCE_PERIOD: u32 = 255;

/// One submission of a concatenated part that may have reached the phone.
#[derive(Clone, Copy, Debug)]
pub struct ConcatSubmission {
    pub part_index: u32,
    /// How many submissions of any kind preceded it.
    pub submission_index: u32,
    /// Whether it went to a real network, where its arrival is not certain.
    pub is_real: bool,
}

/// A text that a phone displays and that is no queued message.
#[derive(Clone, Debug)]
pub struct GarbledMessage {
    /// The owner of the part that completed it.
    pub owner: MessageId,
    pub text: String,
    /// Another message whose part was joined in, with the reference that both used.
    pub collision: Option<(MessageId, u16)>,
}

/// The parts that a phone has collected under one reference.
#[derive(Clone, Debug)]
struct ReassemblyBuffer {
    owner: MessageId,
    reference: u16,
    first_submission: ConcatSubmission,
    /// Its range in `Handset::slots`, with one slot for each sequence number.
    slot_range: Range<usize>,
    missing_count: u8,
}

#[derive(Debug, Default)]
pub struct Handset {
    buffers: Vec<ReassemblyBuffer>,
    /// Indexes into the table of parts.
    slots: Vec<Option<u32>>,
    /// The buffer of the previous part. It enters the maps only when the sender leaves it incomplete.
    current_buffer: Option<usize>,
    buffers_by_owner: FxHashMap<(MessageId, u16, usize), usize>,
    buffers_by_recipient: FxHashMap<(Address, u16, usize), usize>,
    pub garbled_messages: Vec<GarbledMessage>,
}

impl Handset {
    /// Delivers `submissions` in order, and sets `is_joined` or `is_garbled` in the records of `table`.
    pub fn receive_parts(
        &mut self,
        submissions: &[ConcatSubmission],
        table: &mut MessageTable,
        index: &MessageIndex<'_>,
    ) {
        self.buffers.clear();
        self.slots.clear();
        self.current_buffer = None;
        self.buffers_by_owner.clear();
        self.buffers_by_recipient.clear();
        self.garbled_messages.clear();
        for &submission in submissions {
            let part = table.parts[submission.part_index as usize];
            let Some(concat) = part.range.concat.filter(|_| part.may_be_displayed()) else { continue };
            // Only a damaged log has a sequence number out of range.
            if !(1..=concat.total).contains(&concat.sequence) {
                continue;
            }
            let buffer_index = self.select_buffer(part.owner, concat, submission, table, index);
            let buffer = &mut self.buffers[buffer_index];
            let slot = &mut self.slots[buffer.slot_range.start + usize::from(concat.sequence - 1)];
            if slot.is_none() {
                *slot = Some(submission.part_index);
                buffer.missing_count -= 1;
                if buffer.missing_count == 0 {
                    self.current_buffer = None;
                    self.display_buffer(buffer_index, part.owner, table, index);
                }
            }
        }
    }

    #[inline]
    fn select_buffer(
        &mut self,
        owner: MessageId,
        concat: Concat,
        submission: ConcatSubmission,
        table: &MessageTable,
        index: &MessageIndex<'_>,
    ) -> usize {
        let key = (owner, concat.reference, usize::from(concat.total));
        if let Some(buffer_index) = self.current_buffer {
            let buffer = &self.buffers[buffer_index];
            let current_key = (buffer.owner, buffer.reference, buffer.slot_range.len());
            if current_key == key {
                return buffer_index;
            }
            self.buffers_by_owner.insert(current_key, buffer_index);
            if let Some(recipient) = index.get_recipient(buffer.owner).filter(|_| !buffer.first_submission.is_real) {
                self.buffers_by_recipient.insert((recipient, current_key.1, current_key.2), buffer_index);
            }
        }
        let buffer_index = self.find_incomplete_buffer(key, submission, table, index).unwrap_or_else(|| {
            let slot_range = self.slots.len()..self.slots.len() + key.2;
            self.slots.resize(slot_range.end, None);
            self.buffers.push(ReassemblyBuffer {
                owner,
                reference: concat.reference,
                first_submission: submission,
                slot_range,
                missing_count: concat.total,
            });
            self.buffers.len() - 1
        });
        self.current_buffer = Some(buffer_index);
        buffer_index
    }

    fn find_incomplete_buffer(
        &self,
        key @ (owner, reference, total): (MessageId, u16, usize),
        submission: ConcatSubmission,
        table: &MessageTable,
        index: &MessageIndex<'_>,
    ) -> Option<usize> {
        let is_incomplete = |buffer_index: &usize| self.buffers[*buffer_index].missing_count > 0;
        let own_buffer = self.buffers_by_owner.get(&key).copied().filter(is_incomplete);
        if own_buffer.is_some() || submission.is_real || self.buffers_by_recipient.is_empty() {
            return own_buffer;
        }
        let recipient = index.get_recipient(owner)?;
        let buffer_index =
            self.buffers_by_recipient.get(&(recipient, reference, total)).copied().filter(is_incomplete)?;
        let buffer = &self.buffers[buffer_index];
        let queue_distance = table.get_record(owner)?.queue_index.abs_diff(table.get_record(buffer.owner)?.queue_index);
        let submission_distance = submission.submission_index.abs_diff(buffer.first_submission.submission_index);
        (queue_distance.max(submission_distance) < REFERENCE_PERIOD).then_some(buffer_index)
    }

    #[inline]
    fn display_buffer(
        &mut self,
        buffer_index: usize,
        owner: MessageId,
        table: &mut MessageTable,
        index: &MessageIndex<'_>,
    ) {
        let slots = &self.slots[self.buffers[buffer_index].slot_range.clone()];
        let mut parts = slots.iter().flatten().map(|&part_index| &table.parts[part_index as usize]);
        let end_offset = parts.try_fold(0, |offset, part| {
            (part.text_source == owner && part.range.start == offset).then_some(part.range.end)
        });
        let record = &mut table.records[owner.index()];
        if end_offset == Some(record.length) {
            record.is_joined = true;
        } else {
            self.display_irregular_buffer(buffer_index, owner, table, index);
        }
    }

    /// Compares texts, because parts that are attributed to several messages or positions may still form one message.
    #[cold]
    fn display_irregular_buffer(
        &mut self,
        buffer_index: usize,
        owner: MessageId,
        table: &mut MessageTable,
        index: &MessageIndex<'_>,
    ) {
        let buffer = &self.buffers[buffer_index];
        let slots = self.slots[buffer.slot_range.clone()].iter().flatten();
        let parts: Vec<_> = slots.map(|&part_index| table.parts[part_index as usize]).collect();
        let text: Option<String> = parts.iter().map(|part| index.get_part_text(part.text_source, part.range)).collect();
        // A report of a very large log holds no texts, and leaves the decision to the log's own verdict.
        let Some(text) = text else { return table.records[owner.index()].is_joined = true };
        let list_owners = || [owner].into_iter().chain(parts.iter().map(|part| part.text_source));
        let equal_ids = index.find_messages(owner, &text);
        let unjoined_owner =
            list_owners().find(|id| !table.records[id.index()].is_joined && equal_ids.binary_search(id).is_ok());
        match unjoined_owner.or(equal_ids.first().copied()) {
            Some(id) => table.records[id.index()].is_joined = true,
            None => {
                let collision = list_owners().find(|&id| id != owner).map(|id| (id, buffer.reference));
                table.records[owner.index()].is_garbled = true;
                self.garbled_messages.push(GarbledMessage { owner, text, collision });
            }
        }
    }
}

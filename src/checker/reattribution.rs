//! Corrects the owners of parts that several long messages have in common.
//!
//! Such a part is attributed when it is submitted, but only the other parts under its reference identify its owner.

use std::collections::{HashMap, HashSet};

use super::identical::MessageIndex;
use super::message_table::{MessageTable, PartRecord};
use crate::config::scenario::{MessageId, TextRange};
use crate::protocol::pdu::Address;

/// A fragment is compared with this many fragments before and after it under the same reference.
const NEIGHBOUR_COUNT: usize = 8;

/// Some but not all parts of one message under one reference.
struct Fragment {
    owner: MessageId,
    part_indexes: Vec<usize>,
}

/// Merges fragments that form one message. Returns the former owner and start of each part that has moved.
#[cold]
pub fn reattribute_parts(table: &mut MessageTable, index: &MessageIndex<'_>) -> HashSet<(MessageId, u32)> {
    let mut buffer = Vec::new();
    let mut moved_parts = HashSet::new();
    let groups = list_fragments(&table.parts, index);
    let owners = groups.iter().flatten().map(|fragment| fragment.owner);
    let complete_ids: HashSet<_> =
        owners.filter(|id| table.has_all_parts(&table.records[id.index()], &mut buffer)).collect();
    for mut fragments in groups {
        let mut destinations: Vec<_> = (0..fragments.len()).collect();
        destinations.sort_by_key(|&other_index| {
            (complete_ids.contains(&fragments[other_index].owner), fragments[other_index].owner)
        });
        for destination in destinations {
            let last_source = (destination + NEIGHBOUR_COUNT).min(fragments.len() - 1);
            for source in (destination.saturating_sub(NEIGHBOUR_COUNT)..=last_source)
                .filter(|&other_index| other_index != destination)
            {
                let Some(ranges) = locate_fragment(&fragments[source], &fragments[destination], &table.parts, index)
                else {
                    continue;
                };
                for (part_index, range) in std::mem::take(&mut fragments[source].part_indexes).into_iter().zip(ranges) {
                    let part = &mut table.parts[part_index];
                    moved_parts.insert((part.owner, part.range.start));
                    part.owner = fragments[destination].owner;
                    part.text_source = part.owner;
                    part.range = range;
                    fragments[destination].part_indexes.push(part_index);
                }
            }
        }
    }
    if !moved_parts.is_empty() {
        table.relink_parts();
    }
    moved_parts
}

/// Returns the fragments under each recipient, reference and total, in the order of their first submissions.
fn list_fragments(parts: &[PartRecord], index: &MessageIndex<'_>) -> Vec<Vec<Fragment>> {
    let mut groups = HashMap::<(Address, (u16, u8)), Vec<Fragment>>::new();
    let mut fragment_indexes = HashMap::new();
    for (part_index, part) in parts.iter().enumerate() {
        let Some(group) = part.get_group() else { continue };
        let Some(recipient) = index.get_recipient(part.owner) else { continue };
        let fragments = groups.entry((recipient, group)).or_default();
        let fragment_index = *fragment_indexes.entry((part.owner, group)).or_insert_with(|| {
            fragments.push(Fragment { owner: part.owner, part_indexes: Vec::new() });
            fragments.len() - 1
        });
        fragments[fragment_index].part_indexes.push(part_index);
    }
    for ((_, (_, total)), fragments) in &mut groups {
        fragments.retain(|fragment| fragment.part_indexes.len() < usize::from(*total));
    }
    groups.into_values().filter(|fragments| fragments.len() > 1).collect()
}

/// Returns the ranges of the parts of `source` in the text of `destination`, if `destination` lacks them all.
fn locate_fragment(
    source: &Fragment,
    destination: &Fragment,
    parts: &[PartRecord],
    index: &MessageIndex<'_>,
) -> Option<Vec<TextRange>> {
    if destination.part_indexes.is_empty() {
        return None;
    }
    let source_length = index.get_message(source.owner)?.text.len();
    let destination_text = index.get_message(destination.owner)?.text.as_bytes();
    let get_sequence = |part_index: usize| parts[part_index].range.concat.map(|concat| concat.sequence);
    let locate_part = |&part_index: &usize| {
        let range = parts[part_index].range;
        let text = index.get_part_text(parts[part_index].text_source, range)?.as_bytes();
        let is_last_part = range.end as usize == source_length;
        let start = if is_last_part { destination_text.len().checked_sub(text.len())? } else { range.start as usize };
        let is_missing =
            destination.part_indexes.iter().all(|&other_index| get_sequence(other_index) != get_sequence(part_index));
        let is_match = is_missing && destination_text.get(start..)?.starts_with(text);
        is_match.then_some(TextRange { start: start as u32, end: (start + text.len()) as u32, ..range })
    };
    source.part_indexes.iter().map(locate_part).collect()
}

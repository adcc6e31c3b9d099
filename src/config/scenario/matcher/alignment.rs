//! Aligns the text of a corrupted part with the message that it was meant to carry.

use crate::protocol::pdu::Concat;

/// No part of a correct split carries more characters than this.
const PART_CHARACTERS_MAX: usize = 160;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Alignment {
    /// The index in the message, in characters, at which the part most likely starts.
    pub start: usize,
    /// How many characters of the part equal the message's at that alignment.
    pub match_count: usize,
}

/// Tolerates any number of substituted characters, or one run of inserted or deleted ones.
pub fn align_part(message: &[char], part: &[char], concat: Option<Concat>) -> Alignment {
    let preceding_part_count = concat.map_or(0, |concat| usize::from(concat.sequence.saturating_sub(1)));
    let last_start = message.len().min(preceding_part_count * PART_CHARACTERS_MAX);
    let score_alignment = |start: usize| Alignment { start, match_count: count_matches(&message[start..], part) };
    (preceding_part_count.min(last_start)..=last_start)
        .rev()
        .map(score_alignment)
        .max_by_key(|alignment| alignment.match_count)
        .unwrap_or_default()
}

fn count_matches(expected: &[char], actual: &[char]) -> usize {
    let equal_position_count = expected.iter().zip(actual).filter(|(left, right)| left == right).count();
    let prefix_length = expected.iter().zip(actual).take_while(|(left, right)| left == right).count();
    let reversed_pairs = expected[prefix_length..].iter().rev().zip(actual[prefix_length..].iter().rev());
    let suffix_length = reversed_pairs.take_while(|(left, right)| left == right).count();
    equal_position_count.max(prefix_length + suffix_length)
}

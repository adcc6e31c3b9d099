//! Distinguishes this run's own parts, arriving by loop-back or at a receiver, from the SIM owner's messages.

use std::collections::HashMap;

use crate::protocol::pdu::{Address, Concat, Deliver, Submit, UserData};

/// The number of latest parts that an altered arrival is compared with.
const MAX_COMPARED_PARTS: usize = 256;
/// Fewer equal characters can be a coincidence.
pub const MIN_EQUAL_CHARACTERS: usize = 6;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Content {
    concat: Option<Concat>,
    text: String,
}

impl Content {
    fn from_user_data(data: &UserData) -> Content {
        Content { concat: data.concat(), text: data.to_text() }
    }
}

#[derive(Debug, Default)]
pub struct SentParts {
    /// Each with its originator, if that is known.
    parts: Vec<(Option<Address>, Content)>,
    indexes_by_content: HashMap<Content, Vec<usize>>,
}

impl SentParts {
    /// Parts are indexed from 0 in the order of these calls.
    pub fn push_from(&mut self, originator: Option<Address>, submit: &Submit) {
        let content = Content::from_user_data(&submit.data);
        self.indexes_by_content.entry(content.clone()).or_default().push(self.parts.len());
        self.parts.push((originator, content));
    }

    /// Returns the indexes of the submissions with the content of `deliver`, regardless of its originator.
    pub fn find_equal_parts(&self, deliver: &Deliver) -> &[usize] {
        self.indexes_by_content.get(&Content::from_user_data(&deliver.data)).map_or(&[], Vec::as_slice)
    }

    /// Returns the indexes of the submissions that `deliver` may be, oldest first, and whether it is unaltered.
    pub fn find_matches(&self, deliver: &Deliver) -> Option<(&[usize], bool)> {
        let received = Content::from_user_data(&deliver.data);
        let is_originator = |originator: Option<Address>| originator.is_none_or(|known| known.resembles(&deliver.from));
        let find_indexes = |content: &Content| {
            let indexes = self.indexes_by_content.get(content)?;
            indexes.iter().any(|&index| is_originator(self.parts[index].0)).then_some(indexes.as_slice())
        };
        if let Some(indexes) = find_indexes(&received) {
            return Some((indexes, true));
        }
        let (_, most_similar) = (self.parts.iter().rev().take(MAX_COMPARED_PARTS))
            .filter(|(originator, _)| is_originator(*originator))
            .filter_map(|(originator, sent)| Some((measure_similarity(sent, &received, originator.is_some())?, sent)))
            .max_by_key(|(similarity, _)| *similarity)?;
        Some((find_indexes(most_similar)?, false))
    }
}

/// Returns whether the concatenation headers are equal and the count of equal characters, or `None` if unrelated.
fn measure_similarity(sent: &Content, received: &Content, is_originator_known: bool) -> Option<(bool, usize)> {
    let equal_count = sent.text.chars().zip(received.text.chars()).filter(|(left, right)| left == right).count();
    let has_same_prefix =
        sent.text.chars().take(MIN_EQUAL_CHARACTERS).eq(received.text.chars().take(MIN_EQUAL_CHARACTERS));
    let has_same_header = sent.concat.is_some() && sent.concat == received.concat;
    let has_similar_text =
        equal_count >= MIN_EQUAL_CHARACTERS && (has_same_prefix || 2 * equal_count >= sent.text.chars().count());
    // If anyone may have sent it, only the text shows that it is not the SIM owner's message.
    let is_nearly_equal = equal_count >= MIN_EQUAL_CHARACTERS
        && 4 * equal_count >= 3 * sent.text.chars().count().max(received.text.chars().count());
    let is_related = if is_originator_known { has_same_header || has_similar_text } else { is_nearly_equal };
    is_related.then_some((has_same_header, equal_count))
}

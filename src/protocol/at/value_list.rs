//! The lists of supported values in the response to a test command, such as `(0-2),(0,1)` (V.250 clause 5.7.3).

use super::{parse_decimal, split_fields};

/// Returns each list's content without parentheses, or `None` if `value` is not a sequence of lists.
///
/// A single value may lack its parentheses, and the whole sequence may have an extra pair, as on Wavecom modems.
pub fn parse_value_lists(value: &[u8]) -> Option<Vec<&[u8]>> {
    let mut remainder = value.trim_ascii();
    if remainder.starts_with(b"((") {
        remainder = remainder[1..].strip_suffix(b")")?;
    }
    let mut lists = Vec::new();
    loop {
        let (list, tail) = match remainder.strip_prefix(b"(") {
            Some(inner) => {
                let end = memchr::memchr(b')', inner)?;
                (&inner[..end], &inner[end + 1..])
            }
            None => remainder.split_at(memchr::memchr(b',', remainder).unwrap_or(remainder.len())),
        };
        if list.is_empty() || memchr::memchr2(b'(', b')', list).is_some() {
            return None;
        }
        lists.push(list);
        match tail.trim_ascii_start() {
            [] => return Some(lists),
            tail => remainder = tail.strip_prefix(b",")?.trim_ascii_start(),
        }
    }
}

/// Whether a list's content, such as `0,2-4`, includes `value`.
pub fn list_contains(list: &[u8], value: u32) -> bool {
    split_fields(list).any(|item| {
        let mut bounds = item.splitn(2, |&byte| byte == b'-').map(|bound| parse_decimal(bound.trim_ascii()));
        match (bounds.next().flatten(), bounds.next()) {
            (Some(single_value), None) => single_value == value,
            (Some(low), Some(Some(high))) => (low..=high).contains(&value),
            _ => false,
        }
    })
}

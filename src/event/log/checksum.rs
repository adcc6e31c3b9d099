//! The checksum of a log. It covers what the digest does not: the header, the footer and the `output` events.
//!
//! It is the sum of one hash for each JSON value, keyed by the path of that value. It therefore depends neither on
//! Rust types nor on whitespace, key order or string escapes.

use std::borrow::Cow;
use std::fmt;

use serde::de::{DeserializeSeed, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::event::digest::Digest;
use crate::event::{Event, Record};

/// Header keys that affect no result. Without them, equal runs have equal footers.
const EXCLUDED_HEADER_KEYS: &[&str] = &["date", "id", "version"];
const EXCLUDED_FOOTER_KEYS: &[&str] = &["checksum"];

#[derive(Clone, Copy, Debug, Default)]
pub struct Checksum {
    json_sum: u64,
    output_hash: u64,
}

impl Checksum {
    /// Adds the header `line`. Messages that were removed from it must be added with `add_message`.
    pub fn add_header(&mut self, line: &[u8]) -> serde_json::Result<()> {
        self.add_json(JsonPath::ROOT.join_key("start"), EXCLUDED_HEADER_KEYS, line)
    }

    /// Adds the element at `index` of the header's `scenario.message` array.
    pub fn add_message(&mut self, index: usize, json: &[u8]) -> serde_json::Result<()> {
        let path = JsonPath::ROOT.join_key("start").join_key("scenario").join_key("message").join_index(index);
        self.add_json(path, &[], json)
    }

    pub fn add_footer(&mut self, line: &[u8]) -> serde_json::Result<()> {
        self.add_json(JsonPath::ROOT.join_key("end"), EXCLUDED_FOOTER_KEYS, line)
    }

    #[inline]
    pub fn add_record(&mut self, record: &Record<'_>) {
        if let Event::Output { text } = &record.event {
            self.output_hash = xxh3_64_with_seed(text.as_bytes(), self.output_hash ^ record.time.as_micros());
        }
    }

    pub fn get_value(&self) -> Digest {
        Digest(self.json_sum.wrapping_add(self.output_hash))
    }

    fn add_json(&mut self, path: JsonPath, excluded_keys: &[&str], json: &[u8]) -> serde_json::Result<()> {
        let sum = ValueHasher { path, excluded_keys }.deserialize(&mut serde_json::Deserializer::from_slice(json))?;
        self.json_sum = self.json_sum.wrapping_add(sum);
        Ok(())
    }
}

/// The hash of the keys and indices that lead to a JSON value.
#[derive(Clone, Copy)]
struct JsonPath(u64);

impl JsonPath {
    const ROOT: JsonPath = JsonPath(0);

    fn join_key(self, key: &str) -> JsonPath {
        JsonPath(xxh3_64_with_seed(key.as_bytes(), self.0))
    }

    fn join_index(self, index: usize) -> JsonPath {
        JsonPath(xxh3_64_with_seed(&(index as u64).to_le_bytes(), self.0))
    }

    /// Hashes the scalar at this path. `type_tag` distinguishes the JSON types.
    fn hash_scalar(self, type_tag: u8, bytes: &[u8]) -> u64 {
        xxh3_64_with_seed(bytes, self.0.wrapping_add(type_tag.into()))
    }
}

/// A key, which is copied only if it has an escape.
#[derive(serde::Deserialize)]
#[serde(transparent)]
struct JsonKey<'a>(#[serde(borrow)] Cow<'a, str>);

/// Deserializes the JSON value at `path` into the sum of the hashes of its scalars.
struct ValueHasher<'a> {
    path: JsonPath,
    /// Keys that are skipped if the value is an object.
    excluded_keys: &'a [&'a str],
}

impl ValueHasher<'_> {
    fn new(path: JsonPath) -> Self {
        ValueHasher { path, excluded_keys: &[] }
    }
}

impl<'de> DeserializeSeed<'de> for ValueHasher<'_> {
    type Value = u64;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<u64, D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for ValueHasher<'_> {
    type Value = u64;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("a JSON value")
    }

    fn visit_unit<E>(self) -> Result<u64, E> {
        Ok(self.path.hash_scalar(b'0', &[]))
    }

    fn visit_bool<E>(self, value: bool) -> Result<u64, E> {
        Ok(self.path.hash_scalar(b'b', &[value.into()]))
    }

    // Every number is hashed as a float, because JSON tools rewrite `1.0` as `1`.
    fn visit_f64<E>(self, value: f64) -> Result<u64, E> {
        Ok(self.path.hash_scalar(b'n', &value.to_le_bytes()))
    }

    fn visit_u64<E: serde::de::Error>(self, value: u64) -> Result<u64, E> {
        self.visit_f64(value as f64)
    }

    fn visit_i64<E: serde::de::Error>(self, value: i64) -> Result<u64, E> {
        self.visit_f64(value as f64)
    }

    fn visit_str<E>(self, value: &str) -> Result<u64, E> {
        Ok(self.path.hash_scalar(b's', value.as_bytes()))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut elements: A) -> Result<u64, A::Error> {
        let mut sum = 0u64;
        let mut index = 0;
        while let Some(hash) = elements.next_element_seed(ValueHasher::new(self.path.join_index(index)))? {
            sum = sum.wrapping_add(hash);
            index += 1;
        }
        Ok(sum)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<u64, A::Error> {
        let mut sum = 0u64;
        while let Some(JsonKey(key)) = entries.next_key()? {
            if self.excluded_keys.contains(&&*key) {
                entries.next_value::<IgnoredAny>()?;
            } else {
                sum = sum.wrapping_add(entries.next_value_seed(ValueHasher::new(self.path.join_key(&key)))?);
            }
        }
        Ok(sum)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn compute_checksum(header: &str) -> Digest {
        let mut checksum = Checksum::default();
        checksum.add_header(header.as_bytes()).unwrap();
        checksum.get_value()
    }

    #[test]
    fn checksum_depends_on_values_and_not_on_formatting() {
        let expected = compute_checksum(r#"{"a":[1.0,"é"],"b":{"c":null,"d":true},"date":"x"}"#);
        // Logs store this value, so it must never change.
        assert_eq!(expected.to_string(), "787dff4d4b08b517");
        assert_eq!(compute_checksum(r#"{ "b": {"d": true, "c": null}, "a": [1, "\u00e9"], "date": "y" }"#), expected);
        for edited in [
            r#"{"a":["é",1.0],"b":{"c":null,"d":true}}"#,
            r#"{"a":[2.0,"é"],"b":{"c":null,"d":true}}"#,
            r#"{"a":[1.0,"é"],"b":{"c":true,"d":null}}"#,
            r#"{"a":[1.0,"é"],"b":{"d":true}}"#,
            r#"{"a":[1.0,"é"],"b":{"c":null,"d":true,"date":"x"}}"#,
        ] {
            assert_ne!(compute_checksum(edited), expected, "{edited}");
        }
    }

    #[test]
    fn messages_can_be_added_separately() {
        let mut checksum = Checksum::default();
        checksum.add_header(br#"{"scenario":{"message":[]}}"#).unwrap();
        checksum.add_message(0, br#"{"text":"a"}"#).unwrap();
        checksum.add_message(1, br#"{"text":"b"}"#).unwrap();
        assert_eq!(checksum.get_value(), compute_checksum(r#"{"scenario":{"message":[{"text":"a"},{"text":"b"}]}}"#));
    }
}

//! One event as one flat JSON object, such as `{"event":"begin","us":0,"message":1,"attempt":1}`.
//!
//! Serde's internally tagged representation buffers every field, which costs more than the rest of a replay.

use serde::de::value::{BorrowedStrDeserializer, MapAccessDeserializer};
use serde::de::{self, DeserializeSeed, IgnoredAny, MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};

use crate::base::time::{Span, Time};
use crate::event::{Event, Record, Side, WireBytes};
use crate::protocol::at::{CTRL_Z, push_number};

const EVENT_KEY: &[u8] = b"\"event\"";

/// Appends `record` to `line`, without a terminator. The content of `scratch_buffer` is overwritten.
pub fn write_record(record: &Record<'_>, scratch_buffer: &mut Vec<u8>, line: &mut Vec<u8>) {
    scratch_buffer.clear();
    record
        .event
        .serialize(&mut serde_json::Serializer::new(&mut *scratch_buffer))
        .expect("events have string keys only");
    // Serde wrote `{"name":{fields}}`.
    let colon = scratch_buffer.iter().position(|&byte| byte == b':').expect("every event is a struct variant");
    let name = &scratch_buffer[1..colon];
    let fields = &scratch_buffer[colon + 2..scratch_buffer.len() - 2];
    line.extend_from_slice(b"{\"event\":");
    line.extend_from_slice(name);
    line.extend_from_slice(b",\"us\":");
    push_number(line, record.time.as_micros());
    match record.side {
        Side::Sim => {}
        Side::Real => line.extend_from_slice(b",\"side\":\"real\""),
        Side::Receiver => line.extend_from_slice(b",\"side\":\"receiver\""),
    }
    if !fields.is_empty() {
        line.push(b',');
        line.extend_from_slice(fields);
    }
    line.push(b'}');
}

pub fn to_json(record: &Record<'_>) -> String {
    let mut line = Vec::new();
    write_record(record, &mut Vec::new(), &mut line);
    String::from_utf8_lossy_owned(line)
}

/// Returns the value of the `event` key. A search cannot match inside a JSON string, where quotes are escaped.
pub fn find_event_name(line: &str) -> Option<&str> {
    let key_offset = line.as_bytes().windows(EVENT_KEY.len()).position(|window| window == EVENT_KEY)?;
    let value = line[key_offset + EVENT_KEY.len()..].trim_start().strip_prefix(':')?.trim_start().strip_prefix('"')?;
    value.get(..value.bytes().position(|byte| byte == b'"')?)
}

/// Parses an `rx` or `tx` line as `write_record` writes it, if its bytes are ASCII. Such lines are most of a log, and
/// serde allocates twice for each. Any other line gives `None`, and is left to `parse_record`.
pub fn parse_traffic_record(line: &[u8]) -> Option<Record<'static>> {
    let (direction, rest) = line.strip_prefix(br#"{"event":""#)?.split_first()?;
    let rest = rest.strip_prefix(br#"x","us":"#)?;
    let (digits, rest) = rest.split_at(rest.iter().position(|byte| !byte.is_ascii_digit())?);
    let time = Time::START + Span::micros(str::from_utf8(digits).ok()?.parse().ok()?);
    let (side, rest) = rest.strip_prefix(br#","side":"real""#).map_or((Side::Sim, rest), |rest| (Side::Real, rest));
    let mut text = rest.strip_prefix(br#","bytes":""#)?.strip_suffix(b"\"}\n").filter(|text| text.is_ascii())?;
    let mut bytes = Vec::with_capacity(text.len());
    while let Some(offset) = memchr::memchr2(b'\\', b'"', text) {
        bytes.extend_from_slice(&text[..offset]);
        let (byte, remainder) = match &text[offset..] {
            [b'\\', b'r', remainder @ ..] => (b'\r', remainder),
            [b'\\', b'n', remainder @ ..] => (b'\n', remainder),
            [b'\\', b'u', b'0', b'0', b'1', b'a', remainder @ ..] => (CTRL_Z, remainder),
            _ => return None,
        };
        bytes.push(byte);
        text = remainder;
    }
    bytes.extend_from_slice(text);
    let bytes = WireBytes(bytes.into());
    let event = match direction {
        b'r' => Event::Rx { bytes },
        b't' => Event::Tx { bytes },
        _ => return None,
    };
    Some(Record { time, side, event })
}

pub fn parse_record(event_name: &str, line: &str) -> serde_json::Result<Record<'static>> {
    let mut json = serde_json::Deserializer::from_str(line);
    let record = json.deserialize_map(RecordVisitor { event_name })?;
    json.end().map(|()| record)
}

struct RecordVisitor<'de> {
    event_name: &'de str,
}

impl<'de> Visitor<'de> for RecordVisitor<'de> {
    type Value = Record<'static>;

    fn expecting(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str("an event")
    }

    fn visit_map<M: MapAccess<'de>>(self, map: M) -> Result<Record<'static>, M::Error> {
        let mut fields = EventFields { map, time: None, side: Side::Sim };
        let event = Event::deserialize(MapAccessDeserializer::new(ExternallyTaggedEvent {
            name: self.event_name,
            fields: &mut fields,
        }))?;
        Ok(Record { time: fields.time.ok_or_else(|| de::Error::missing_field("us"))?, side: fields.side, event })
    }
}

/// Presents the flat object to serde as `{"name":{fields}}`.
struct ExternallyTaggedEvent<'de, 'a, M> {
    name: &'de str,
    fields: &'a mut EventFields<M>,
}

impl<'de, M: MapAccess<'de>> MapAccess<'de> for ExternallyTaggedEvent<'de, '_, M> {
    type Error = M::Error;

    fn next_key_seed<K: DeserializeSeed<'de>>(&mut self, seed: K) -> Result<Option<K::Value>, M::Error> {
        seed.deserialize(BorrowedStrDeserializer::new(self.name)).map(Some)
    }

    fn next_value_seed<V: DeserializeSeed<'de>>(&mut self, seed: V) -> Result<V::Value, M::Error> {
        seed.deserialize(MapAccessDeserializer::new(&mut *self.fields))
    }
}

/// Yields the fields of the event, and stores or skips the keys `event`, `us` and `side`.
struct EventFields<M> {
    map: M,
    time: Option<Time>,
    side: Side,
}

impl<'de, M: MapAccess<'de>> MapAccess<'de> for EventFields<M> {
    type Error = M::Error;

    fn next_key_seed<K: DeserializeSeed<'de>>(&mut self, seed: K) -> Result<Option<K::Value>, M::Error> {
        while let Some(key) = self.map.next_key::<&str>()? {
            match key {
                "event" => _ = self.map.next_value::<IgnoredAny>()?,
                "us" => self.time = Some(self.map.next_value()?),
                "side" => self.side = self.map.next_value()?,
                _ => return seed.deserialize(BorrowedStrDeserializer::new(key)).map(Some),
            }
        }
        Ok(None)
    }

    fn next_value_seed<V: DeserializeSeed<'de>>(&mut self, seed: V) -> Result<V::Value, M::Error> {
        self.map.next_value_seed(seed)
    }
}

//! The representation of AT traffic in an event.

use std::borrow::Cow;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

/// Bytes to or from a modem. A log stores them as a Latin-1 string, so that it can be searched as text.
#[derive(Clone, Debug, PartialEq)]
pub struct WireBytes<'a>(pub Cow<'a, [u8]>);

impl WireBytes<'static> {
    pub fn copy_from(bytes: &[u8]) -> WireBytes<'static> {
        WireBytes(Cow::Owned(bytes.to_vec()))
    }
}

impl<'a> From<&'a [u8]> for WireBytes<'a> {
    #[inline]
    fn from(bytes: &'a [u8]) -> WireBytes<'a> {
        WireBytes(Cow::Borrowed(bytes))
    }
}

impl Serialize for WireBytes<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&encoding_rs::mem::decode_latin1(&self.0))
    }
}

impl<'de> Deserialize<'de> for WireBytes<'_> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_str(Latin1Visitor)
    }
}

struct Latin1Visitor;

impl de::Visitor<'_> for Latin1Visitor {
    type Value = WireBytes<'static>;

    fn expecting(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str("a string of characters up to U+00FF")
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Self::Value, E> {
        if !encoding_rs::mem::is_str_latin1(text) {
            return Err(E::invalid_value(de::Unexpected::Other("a character above U+00FF"), &self));
        }
        Ok(WireBytes(Cow::Owned(encoding_rs::mem::encode_latin1_lossy(text).into_owned())))
    }
}

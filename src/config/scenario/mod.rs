//! Scenarios: the messages of a run, generated from a seed or read from a file.

mod bench_settings;
mod boundary;
mod csv;
mod file;
mod incoming;
mod matcher;
mod modem_name;
mod settings;
mod workload;

use std::fmt;
use std::num::NonZeroU32;

use serde::{Deserialize, Deserializer, Serialize, de};

pub use bench_settings::{BenchSettings, ReceiverSettings, TimeoutScale};
pub use boundary::Boundary;
pub use file::Case;
pub use incoming::{InboundTemplate, InboundWorkload, IncomingMessage, ReplyPattern};
pub use matcher::{Matcher, PartAttributor, TextRange, align_part};
pub use modem_name::ModemName;
pub use settings::{Promises, SenderOverrides, SenderSettings};
pub use workload::{
    Lengths, NumberFormat, TextAlphabet, Workload, generate_placeholder_text, get_own_number, get_reserved_test_number,
    is_reserved_test_number,
};

use crate::base::limits;
use crate::base::parse::InputError;
use crate::base::rng::Seed;
use crate::base::time::Span;
use crate::config::profile::Outcome;
use crate::protocol::pdu::{Address, Layout};

/// The number of a message in its scenario, starting from 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct MessageId(NonZeroU32);

impl MessageId {
    /// Returns the ID of the message at the zero-based `index`.
    #[inline]
    pub fn from_index(index: usize) -> MessageId {
        MessageId(NonZeroU32::MIN.saturating_add(u32::try_from(index).unwrap_or(u32::MAX)))
    }

    /// Returns the zero-based index.
    #[inline]
    pub fn index(self) -> usize {
        self.0.get() as usize - 1
    }
}

impl fmt::Display for MessageId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// One text to one recipient.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Message {
    /// The recipient.
    pub to: Address,
    /// The whole text, which fits 255 parts.
    #[serde(deserialize_with = "deserialize_text")]
    pub text: String,
    /// When it is queued.
    #[serde(default, skip_serializing_if = "Span::is_zero")]
    pub at: Span,
    /// The outcomes of its first submissions. Later ones are drawn from the profile.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) faults: Vec<Outcome>,
}

impl Message {
    pub(crate) fn new(to: Address, text: String) -> Message {
        Message { to, text, at: Span::ZERO, faults: Vec::new() }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Scenario {
    #[serde(rename = "message", default)]
    pub messages: Vec<Message>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub incoming: Vec<IncomingMessage>,
}

impl Scenario {
    /// Returns the message IDs in the order in which they are queued.
    pub fn get_queue_order(&self) -> Vec<MessageId> {
        let mut order = Vec::from_fn(self.messages.len(), MessageId::from_index);
        order.sort_by_key(|id| self.messages[id.index()].at);
        order
    }

    /// Returns the listed outcomes of all messages and replies.
    pub fn list_faults(&self) -> impl Iterator<Item = Outcome> {
        let reply_faults = self.incoming.iter().flat_map(|incoming| &incoming.faults);
        self.messages.iter().flat_map(|message| &message.faults).chain(reply_faults).copied()
    }
}

/// The source of each seed's scenario.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum MessageSource {
    Random(Workload),
    Fixed(Scenario),
}

impl MessageSource {
    pub fn build_scenario(&self, seed: Seed) -> Scenario {
        match self {
            MessageSource::Random(workload) => workload.generate_scenario(seed),
            MessageSource::Fixed(scenario) => scenario.clone(),
        }
    }

    pub fn count_messages(&self) -> u64 {
        match self {
            MessageSource::Random(workload) => workload.messages.into(),
            MessageSource::Fixed(scenario) => scenario.messages.len() as u64,
        }
    }
}

fn deserialize_text<'de, D: Deserializer<'de>>(deserializer: D) -> Result<String, D::Error> {
    let text = String::deserialize(deserializer)?;
    check_part_count(&text).map_err(de::Error::custom)?;
    Ok(text)
}

pub fn check_part_count(text: &str) -> Result<(), InputError> {
    if text.len() <= limits::GENERATED_LENGTH as usize {
        return Ok(());
    }
    match Layout::of(text).parts {
        ..=Layout::PARTS_MAX => Ok(()),
        parts => {
            Err(InputError::new(format_args!("this text needs {parts} parts, over the limit of {}", Layout::PARTS_MAX)))
        }
    }
}

/// Identifies the part that a submission carries, as far as its sender has declared it.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct PartId {
    pub message: Option<MessageId>,
    pub text_range: Option<TextRange>,
}

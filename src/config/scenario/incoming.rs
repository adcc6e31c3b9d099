//! Inbound messages: those that a scenario lists, and those that are generated from a seed.

use std::fmt;
use std::num::NonZeroU8;
use std::str::FromStr;

use regex_lite::{Regex, RegexBuilder};
use serde::{Deserialize, Serialize};

use super::{TextAlphabet, deserialize_text, get_reserved_test_number};
use crate::base::limits;
use crate::base::parse::{InputError, serde_as_text};
use crate::base::rng::Rng;
use crate::base::time::Span;
use crate::config::profile::{Outcome, is_default};
use crate::protocol::pdu::{Address, Alphabet};

/// A message that the simulated modem receives.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct IncomingMessage {
    pub from: Address,
    #[serde(deserialize_with = "deserialize_text")]
    pub text: String,
    #[serde(default, skip_serializing_if = "Span::is_zero")]
    pub at: Span,
    /// Exactly one message that matches must be sent to `from`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reply: Option<ReplyPattern>,
    /// The outcomes of the first submissions of the reply.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub faults: Vec<Outcome>,
    /// Its parts arrive in reverse order.
    #[serde(default, skip_serializing_if = "is_default")]
    pub reversed: bool,
    /// Unrelated messages fill the store immediately before it arrives.
    #[serde(default, skip_serializing_if = "is_default")]
    pub full_store: bool,
}

impl IncomingMessage {
    pub fn new(from: Address, text: String) -> IncomingMessage {
        IncomingMessage {
            from,
            text,
            at: Span::ZERO,
            reply: None,
            faults: Vec::new(),
            reversed: false,
            full_store: false,
        }
    }
}

/// A regular expression that is searched for in the whole text of a reply. It is created with `str::parse`.
#[derive(Clone, Debug)]
pub struct ReplyPattern(Regex);

impl ReplyPattern {
    pub(crate) fn is_match(&self, text: &str) -> bool {
        self.0.is_match(text)
    }
}

impl PartialEq for ReplyPattern {
    fn eq(&self, other: &ReplyPattern) -> bool {
        self.0.as_str() == other.0.as_str()
    }
}

impl FromStr for ReplyPattern {
    type Err = InputError;

    fn from_str(pattern: &str) -> Result<ReplyPattern, InputError> {
        let regex = RegexBuilder::new(pattern).size_limit(limits::REPLY_PATTERN_BYTES).build();
        regex
            .map(ReplyPattern)
            .map_err(|error| InputError::new(format_args!("this is not a regular expression: {error}")))
    }
}

impl fmt::Display for ReplyPattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0.as_str())
    }
}

serde_as_text!(ReplyPattern, "a regular expression in quotes");

/// One kind of generated inbound message: an `[[incoming]]` table of a target file.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct InboundTemplate {
    /// For a sender that accepts commands from one number only.
    pub from: Option<Address>,
    /// Without it, each message gets a random text.
    pub text: Option<String>,
    pub reply: Option<ReplyPattern>,
    /// The character set of a random text.
    pub alphabet: Option<TextAlphabet>,
    /// The maximum number of parts of a random text.
    pub max_parts: Option<NonZeroU8>,
}

/// The inbound messages of a generated scenario.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct InboundWorkload {
    pub count: u32,
    /// One is drawn for each message. If there is none, the default template applies.
    pub templates: Vec<InboundTemplate>,
}

/// The typical duration of one submission. Arrivals are spread over the time that the outbound messages take.
const SUBMISSION_DURATION: Span = Span::secs(3);
const ARRIVAL_WINDOW_MIN: Span = Span::secs(20);
/// Generated originators are the reserved test numbers from this index on, which no generated message is sent to.
const FIRST_ORIGINATOR_INDEX: usize = 400;
const ORIGINATOR_COUNT: usize = 200;
const ASCII_WORDS: &[&str] = &["zone", "door", "open", "Pump", "42", "level", "OK", "low", "ERROR", "reset"];
const GSM7_WORDS: &[&str] = &["zone", "Tür", "a@b", "£5", "niveau", "é", "[7]", "5€", "x_y", "OK", "\"on\",", "ñ"];
const EMOJI_WORDS: &[&str] = &["🔥", "zone", "🚪", "дверь", "42"];
const UCS2_WORDS: &[&str] = &["зона", "дверь", "温度", "警报", "κατάσταση", "42", "OK"];

impl InboundWorkload {
    /// The `count` for a target that reports inbound messages or has `[[incoming]]` tables.
    pub const DEFAULT_COUNT: u32 = 4;

    /// Generates messages that arrive while `outbound_count` messages are being sent.
    #[cold]
    pub(super) fn generate_messages(
        &self,
        rng: Rng,
        alphabet: TextAlphabet,
        outbound_count: u32,
    ) -> Vec<IncomingMessage> {
        let window = SUBMISSION_DURATION.times(outbound_count.into()).max(ARRIVAL_WINDOW_MIN);
        Vec::from_fn(self.count as usize, |index| {
            let mut rng = rng.fork_stream(index as u64);
            let at = Span::millis(rng.next_below(window.as_micros() / 1000));
            let full_store = rng.sample_one_in(8);
            let reversed = rng.sample_one_in(2);
            let from = get_reserved_test_number(FIRST_ORIGINATOR_INDEX + index % ORIGINATOR_COUNT);
            let default_template = InboundTemplate::default();
            let template = if self.templates.is_empty() { &default_template } else { rng.choose_item(&self.templates) };
            let text = template.text.clone().unwrap_or_else(|| {
                generate_text(index, template.alphabet.unwrap_or(alphabet), template.max_parts, &mut rng)
            });
            let message = IncomingMessage::new(template.from.unwrap_or(from), text);
            IncomingMessage { at, reply: template.reply.clone(), full_store, reversed, ..message }
        })
    }
}

/// Returns a unique text of up to three parts. It has no line break and no space at either end, so that a program can
/// print it on one line.
fn generate_text(index: usize, alphabet: TextAlphabet, max_parts: Option<NonZeroU8>, rng: &mut Rng) -> String {
    let vocabularies = [
        (ASCII_WORDS, Alphabet::Gsm7),
        (GSM7_WORDS, Alphabet::Gsm7),
        (UCS2_WORDS, Alphabet::Ucs2),
        (EMOJI_WORDS, Alphabet::Ucs2),
    ];
    let (words, encoding) = match alphabet {
        TextAlphabet::Ascii => vocabularies[0],
        TextAlphabet::Gsm7 => vocabularies[1],
        TextAlphabet::Ucs2 => vocabularies[2],
        TextAlphabet::Mixed => *rng.choose_item(&vocabularies),
    };
    let part_capacity = encoding.get_part_capacity() as u64;
    let part_count = if rng.sample_one_in(3) { 2 + rng.next_below(2) } else { 1 };
    let part_count = part_count.min(max_parts.map_or(u64::MAX, |count| count.get().into()));
    // Two-unit characters and the last word fit into the remaining half of the last part.
    let length = (part_count - 1) * part_capacity + 8 + rng.next_below(part_capacity / 4);
    let mut text = format!("in{}", index + 1);
    while (text.chars().count() as u64) < length {
        text.push(' ');
        text.push_str(rng.choose_item(words));
    }
    text
}

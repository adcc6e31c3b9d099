//! Generation of random messages from a seed, biased to the boundary cases of SMS encoding.

use std::fmt::{self, NumBuffer};
use std::str::FromStr;
use std::sync::LazyLock;

use serde::{Deserialize, Serialize};

use super::{InboundWorkload, Message, Scenario, check_part_count};
use crate::base::limits;
use crate::base::parse::{InputError, named_enum, serde_as_text};
use crate::base::rng::{Rng, RngStream, Seed};
use crate::config::profile::is_default;
use crate::protocol::pdu::{Address, gsm7};

named_enum! {
    /// The character set of generated texts.
    #[derive(Default)]
    pub enum TextAlphabet as "alphabet" {
        /// Letters, digits and spaces.
        Ascii,
        /// The GSM alphabet, with its extension table.
        Gsm7,
        /// Other scripts and emoji.
        Ucs2,
        /// One of the others for each message.
        #[default]
        Mixed,
    }
}

named_enum! {
    /// The formats of generated recipients.
    #[derive(Default)]
    pub enum NumberFormat as "number format" {
        /// Only numbers with a `+` and a country code.
        #[default]
        International,
        /// Also national numbers and short codes.
        Mixed,
    }
}

/// A range of text lengths in characters, with both ends included: `N` or `A..B`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Lengths {
    min: u32,
    max: u32,
}

impl Lengths {
    pub fn from_clamped_range(range: std::ops::RangeInclusive<u32>) -> Lengths {
        let max = limits::GENERATED_LENGTH.min(*range.end());
        Lengths { min: max.min(*range.start()), max }
    }
}

impl FromStr for Lengths {
    type Err = InputError;

    fn from_str(text: &str) -> Result<Lengths, InputError> {
        let (min, max) = text.split_once("..").unwrap_or((text, text));
        match (min.trim().parse(), max.trim_start_matches('=').trim().parse()) {
            (Ok(_), Ok(max)) if max > limits::GENERATED_LENGTH => {
                let limit = limits::GENERATED_LENGTH;
                Err(InputError::new(format_args!(
                    "{max} is over the limit of {limit} characters, which fill 255 parts"
                )))
            }
            (Ok(min), Ok(max)) if min <= max => Ok(Lengths { min, max }),
            _ => Err(InputError::new(format_args!(
                "`{text}` is not a length such as 160, or an ascending range such as 10..400"
            ))),
        }
    }
}

impl fmt::Display for Lengths {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.min == self.max { self.min.fmt(f) } else { write!(f, "{}..{}", self.min, self.max) }
    }
}

serde_as_text!(Lengths, "a length such as 160 or \"10..400\"");

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Workload {
    pub messages: u32,
    pub alphabet: TextAlphabet,
    pub length: Option<Lengths>,
    /// Applies only if `recipients` is empty.
    #[serde(default, skip_serializing_if = "is_default")]
    pub number_format: NumberFormat,
    /// Used in round-robin order. If it is empty, recipients are drawn from reserved test numbers.
    pub recipients: Vec<Address>,
    /// Set when a modem is attached: texts fit one part where possible, and their tags are unique to the run.
    pub bench_run: Option<Seed>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub inbound: InboundWorkload,
}

impl Default for Workload {
    fn default() -> Workload {
        Workload {
            messages: 50,
            alphabet: TextAlphabet::Mixed,
            length: None,
            number_format: NumberFormat::International,
            recipients: Vec::new(),
            bench_run: None,
            inbound: InboundWorkload::default(),
        }
    }
}

const GSM7_BOUNDARIES: [usize; 16] = [0, 1, 7, 8, 15, 16, 152, 153, 154, 159, 160, 161, 305, 306, 307, 460];
const UCS2_BOUNDARIES: [usize; 10] = [1, 66, 67, 68, 69, 70, 71, 134, 135, 202];
/// No message has this index.
const INBOUND_RNG_KEY: u64 = u64::MAX - 1;
const BENCH_LENGTH_MIN: usize = 12;
/// Numbers from ranges reserved for fiction, in international and then national format, followed by two short codes.
/// No range of short codes is reserved, but these are only ever submitted to the simulator.
const RECIPIENTS: [&str; 8] = [
    "+447700900123",
    "+447700900456",
    "+447700900789",
    "+12025550142",
    "07700900123",
    "07700900321",
    "12345",
    "900123",
];
const INTERNATIONAL_RECIPIENT_COUNT: usize = 4;

impl Workload {
    pub fn validate_limits(&self) -> Result<(), InputError> {
        let character_count = u64::from(self.messages) * u64::from(self.length.map_or(0, |length| length.max));
        if !(1..=limits::MESSAGES).contains(&self.messages) {
            Err(InputError::new(format_args!(
                "the number of messages must be from 1 to the limit of {}",
                limits::MESSAGES
            )))
        } else if character_count > limits::GENERATED_CHARACTERS {
            let limit = limits::GENERATED_CHARACTERS;
            Err(InputError::new(format_args!("messages times length is over the limit of {limit} characters")))
        } else if self.inbound.count > limits::INCOMING_MESSAGES {
            let limit = limits::INCOMING_MESSAGES;
            Err(InputError::new(format_args!("the number of inbound messages is over the limit of {limit}")))
        } else {
            self.inbound
                .templates
                .iter()
                .flat_map(|template| &template.text)
                .try_for_each(|text| check_part_count(text))
        }
    }

    pub fn generate_scenario(&self, seed: Seed) -> Scenario {
        let mut scenario = Scenario::default();
        self.regenerate_scenario(seed, &mut scenario);
        scenario
    }

    /// Overwrites a generated scenario, keeping its buffers.
    pub fn regenerate_scenario(&self, seed: Seed, scenario: &mut Scenario) {
        let rng = Rng::new(seed, RngStream::Workload);
        let mut tag_rng = rng.fork_stream(self.bench_run.map_or(u64::MAX, |run| run.0));
        let run_tag: String = (0..5).map(|_| char::from(b'a' + tag_rng.next_below(26) as u8)).chain([' ']).collect();
        let recipient_pool = match self.number_format {
            NumberFormat::International => &POOLS.recipients[..INTERNATIONAL_RECIPIENT_COUNT],
            NumberFormat::Mixed => &POOLS.recipients[..],
        };
        scenario.messages.resize_with(self.messages as usize, || Message::new(get_own_number(), String::new()));
        for (index, message) in scenario.messages.iter_mut().enumerate() {
            let mut rng = rng.fork_stream(index as u64);
            message.to = match self.recipients.as_slice() {
                [] => *rng.choose_item(recipient_pool),
                listed => listed[index % listed.len()],
            };
            message.text.clear();
            message.text.push_str((index + 1).format_into(&mut NumBuffer::new()));
            message.text.push_str(&run_tag);
            self.write_body(&mut message.text, &mut rng);
        }
        if self.inbound.count > 0 {
            scenario.incoming =
                self.inbound.generate_messages(rng.fork_stream(INBOUND_RNG_KEY), self.alphabet, self.messages);
        }
    }

    /// Extends `text`, which contains the tag, to a random length, or truncates the tag to that length.
    fn write_body(&self, text: &mut String, rng: &mut Rng) {
        let is_on_bench = self.bench_run.is_some();
        let mut alphabet = match self.alphabet {
            TextAlphabet::Mixed => *rng.choose_item(&[TextAlphabet::Ascii, TextAlphabet::Gsm7, TextAlphabet::Ucs2]),
            chosen => chosen,
        };
        let length = self.draw_length(alphabet, rng);
        if is_on_bench
            && self.alphabet == TextAlphabet::Mixed
            && alphabet == TextAlphabet::Ucs2
            && (71..=160).contains(&length)
        {
            alphabet = TextAlphabet::Gsm7;
        }
        let allows_wide_characters = !is_on_bench
            || length > get_single_part_capacity(alphabet)
            || 2 * length <= get_single_part_capacity(alphabet);
        let (narrow_pool, wide_pool, wide_char, first_part_capacity) = match alphabet {
            TextAlphabet::Gsm7 => (&POOLS.gsm7, &POOLS.gsm7_wide, '€', 153),
            TextAlphabet::Ucs2 => (&POOLS.ucs2, &POOLS.ucs2_wide, '😀', 67),
            _ => (&POOLS.ascii, &POOLS.ascii, 'x', 153),
        };
        // A UCS-2 text reserves space for one character outside GSM-7.
        text.truncate(length.saturating_sub(usize::from(alphabet == TextAlphabet::Ucs2)));
        let remaining_length = length - text.len();
        match rng.next_below(3) {
            0 if allows_wide_characters => text.push_str(wide_pool.draw_slice(rng, remaining_length)),
            1 if allows_wide_characters && length > first_part_capacity => {
                // A two-unit character that would straddle the end of the first part.
                let prefix_length = first_part_capacity - 1 - text.len();
                text.push_str(narrow_pool.draw_slice(rng, prefix_length));
                text.push(wide_char);
                text.push_str(narrow_pool.draw_slice(rng, remaining_length - prefix_length - 1));
            }
            _ => text.push_str(narrow_pool.draw_slice(rng, remaining_length)),
        }
    }

    fn draw_length(&self, alphabet: TextAlphabet, rng: &mut Rng) -> usize {
        let boundaries: &[usize] = if alphabet == TextAlphabet::Ucs2 { &UCS2_BOUNDARIES } else { &GSM7_BOUNDARIES };
        let (min, max) = self.length.map_or((BENCH_LENGTH_MIN, get_single_part_capacity(alphabet)), |range| {
            (range.min as usize, range.max as usize)
        });
        let boundary = *rng.choose_item(boundaries);
        let is_unbounded = self.length.is_none() && self.bench_run.is_none();
        if rng.sample_one_in(2) && (is_unbounded || (min..=max).contains(&boundary)) {
            boundary
        } else {
            min + rng.next_below((max - min + 1) as u64) as usize
        }
    }
}

fn get_single_part_capacity(alphabet: TextAlphabet) -> usize {
    if alphabet == TextAlphabet::Ucs2 { 70 } else { 160 }
}

/// Returns a number from a range reserved for fiction. Any 900 consecutive indices give distinct numbers.
pub fn get_reserved_test_number(index: usize) -> Address {
    format!("+447700900{:03}", (123 + index) % 900).parse().expect("a well-formed number")
}

/// Whether `number` is one that gsmrig generates, or is from the same reserved range.
pub fn is_reserved_test_number(number: &Address) -> bool {
    POOLS.recipients.contains(number)
        || number.is_international()
            && number.symbols().strip_prefix("447700900").is_some_and(|suffix| suffix.len() == 3)
}

/// Returns the simulated SIM's own number.
pub fn get_own_number() -> Address {
    POOLS.own_number
}

/// Returns a placeholder that has the same alphabet and part boundaries as `text`, and none of its content.
pub fn generate_placeholder_text(text: &str, index: usize) -> String {
    let mut tag = format!("{} ", index + 1).into_bytes().into_iter().map(char::from);
    text.chars()
        .map(|character| match gsm7::width(character) {
            Some(1) => tag.next().unwrap_or('x'),
            Some(_) => '€',
            None if character.len_utf16() == 1 => 'ж',
            None => '😀',
        })
        .collect()
}

/// A random string from which texts are sliced, which is much faster than drawing each character.
struct CharacterPool {
    text: String,
    byte_offsets: Vec<u32>,
}

impl CharacterPool {
    /// The number of start offsets, which is small enough for typical texts to stay in the CPU cache.
    const START_OFFSET_COUNT: usize = 1024;
    const CHARACTER_COUNT: usize = CharacterPool::START_OFFSET_COUNT + limits::GENERATED_LENGTH as usize;

    fn new(characters: &str) -> CharacterPool {
        let characters: Vec<char> = characters.chars().collect();
        let mut rng = Rng::new(Seed(characters.len() as u64), RngStream::Workload);
        let text: String = (0..=CharacterPool::CHARACTER_COUNT).map(|_| rng.choose_item(&characters)).collect();
        CharacterPool { byte_offsets: text.char_indices().map(|(start, _)| start as u32).collect(), text }
    }

    #[inline]
    fn draw_slice(&self, rng: &mut Rng, length: usize) -> &str {
        let start_index = rng.next_below(CharacterPool::START_OFFSET_COUNT as u64) as usize;
        &self.text[self.byte_offsets[start_index] as usize..self.byte_offsets[start_index + length] as usize]
    }
}

struct Pools {
    ascii: CharacterPool,
    gsm7: CharacterPool,
    gsm7_wide: CharacterPool,
    ucs2: CharacterPool,
    ucs2_wide: CharacterPool,
    recipients: [Address; RECIPIENTS.len()],
    own_number: Address,
}

static POOLS: LazyLock<Pools> = LazyLock::new(|| {
    let letters = "abcdefghijklmnopqrstuvwxyz";
    let ascii = format!("{letters}{letters}{}0123456789        ", letters.to_uppercase());
    let gsm7 = format!("{ascii}@£$¥èéùìòÇ\nØø\rÅåΔ_ΦΓΛΩΠΨΣΘΞÆæßÉ!\"#¤%&'()*+,-./:;<=>?¡ÄÖÑÜ§¿äöñüà");
    let ucs2 = "абвгдежзиклмнопрстуфαβγδεζηθλμçłşğőřžăț°温度警报门窗开关火水電源あいうえおカキク한글경보";
    let parse_number = |digits: &str| digits.parse().expect("a well-formed number");
    Pools {
        gsm7_wide: CharacterPool::new(&format!("{gsm7}^{{}}\\[~]|€")),
        ucs2_wide: CharacterPool::new(&format!("{ucs2}😀🔥🚨🔋📶🚪")),
        ascii: CharacterPool::new(&ascii),
        gsm7: CharacterPool::new(&gsm7),
        ucs2: CharacterPool::new(ucs2),
        recipients: RECIPIENTS.map(parse_number),
        own_number: parse_number("+447700900999"),
    }
});

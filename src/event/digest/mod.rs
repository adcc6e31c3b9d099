//! The digest of a run: a hash of its seed, sender settings and events that is equal on every platform and build.
//!
//! Logs store their digest, so the encoding is part of the log format. It is defined in `events` and `values`,
//! and depends on no Rust name, declaration order or derived `Hash`.

mod events;
mod values;

use std::fmt;
use std::str::FromStr;

use xxhash_rust::xxh3::xxh3_64;

use crate::base::parse::serde_as_text;
use crate::base::rng::Seed;
use crate::config::run_config::RunConfig;
use crate::event::{Event, RecordRef};

/// A 64-bit hash that identifies a run. It detects accidental changes, not forgery.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Digest(pub(crate) u64);

impl Digest {
    /// Adds the digest of one scenario to that of a sweep. The result does not depend on the order of the calls.
    pub(crate) fn add(&mut self, other: Digest) {
        self.0 = self.0.wrapping_add(other.0);
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{:016x}", self.0)
    }
}

#[derive(Debug, thiserror::Error)]
#[error("`{0}` is not a digest")]
pub struct InvalidDigest(String);

impl FromStr for Digest {
    type Err = InvalidDigest;

    fn from_str(text: &str) -> Result<Digest, InvalidDigest> {
        u64::from_str_radix(text, 16).map(Digest).map_err(|_| InvalidDigest(text.to_owned()))
    }
}

serde_as_text!(Digest, "a digest in hex");

/// Computes the digest of one run.
#[derive(Clone, Copy, Debug, Default)]
pub struct Digester {
    state: HashState,
    /// Whether `output` and `note` events, and the text of a `breakdown`, are excluded. They hold ids, ports and paths.
    excludes_output: bool,
}

impl Digester {
    /// Starts the digest of the run that `config` and `seed` describe.
    #[inline]
    pub fn new(config: &RunConfig, seed: Seed) -> Digester {
        let mut state = HashState::default();
        state.write(&seed.0);
        state.write(&config.sender);
        Digester { state, excludes_output: should_exclude_output(config) }
    }

    /// Adds the next event of the run.
    #[inline(always)]
    pub fn add(&mut self, record: RecordRef<'_>) {
        let event_hash = match record.event {
            Event::Output { .. } | Event::Note { .. } if self.excludes_output => return,
            Event::SenderFailure { .. } if self.excludes_output => {
                events::hash_event(record.side, &Event::SenderFailure { reason: String::new() })
            }
            event => events::hash_event(record.side, event),
        };
        self.state.write_u64(event_hash.wrapping_add(record.time.as_micros().rotate_left(13)));
    }

    /// Returns the digest of the events added so far.
    #[inline]
    pub fn compute_digest(&self) -> Digest {
        Digest(xxh3_64(&self.state.0.to_le_bytes()))
    }
}

/// Whether the digest of a run with `config` excludes `output` events. It must return false for every
/// configuration that release 0.1.0 could write, because the digests of those logs include them.
#[inline]
fn should_exclude_output(config: &RunConfig) -> bool {
    config.timing.is_some()
}

/// A value with a stable encoding as a sequence of 64-bit words.
trait Digestible {
    fn write_to(&self, state: &mut HashState);
}

#[derive(Clone, Copy, Debug, Default)]
struct HashState(u64);

impl HashState {
    /// Each step is a bijection of the state, so changing one `word` always changes the result.
    #[inline]
    fn write_u64(&mut self, word: u64) {
        self.0 = (self.0.rotate_left(26) ^ word ^ 1).wrapping_mul(0x9E37_79B9_7F4A_7C15);
    }

    #[inline]
    fn write_bytes(&mut self, bytes: &[u8]) {
        self.write_u64(xxh3_64(bytes));
    }

    #[inline(always)]
    fn write(&mut self, value: &(impl Digestible + ?Sized)) {
        value.write_to(self);
    }

    /// Writes a field that was added after release 0.1.0, under its JSON `key`. `None` writes nothing, so older
    /// logs keep their digests.
    #[inline(always)]
    fn write_added_field(&mut self, key: &str, value: &Option<impl Digestible>) {
        if let Some(value) = value {
            self.write(key);
            self.write(value);
        }
    }
}

/// Lets `write!` hash the text of a value without allocating.
impl fmt::Write for HashState {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        text.bytes().for_each(|byte| self.write_u64(byte.into()));
        Ok(())
    }
}

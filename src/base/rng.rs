//! Seeds and random draws. Sampling is implemented here, so that no library upgrade changes what a seed means.

use std::fmt;
use std::hash::{BuildHasher, RandomState};
use std::str::FromStr;

use rand_chacha::ChaCha8Rng;
use rand_chacha::rand_core::{Rng as _, SeedableRng};
use serde::{Deserialize, Serialize};

use crate::base::parse::{ParseError, ParseErrorKind, serde_as_text};

const GOLDEN_GAMMA: u64 = 0x9E37_79B9_7F4A_7C15;

/// The value that determines every random choice of a run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Seed(pub u64);

impl Seed {
    pub(crate) fn random() -> Seed {
        Seed(RandomState::new().hash_one(()))
    }

    /// Derives the seed of scenario `index`. The large step keeps the sweeps of adjacent seeds from overlapping.
    pub(crate) fn derive_nth(self, index: u64) -> Seed {
        Seed(self.0.wrapping_add(index.wrapping_mul(GOLDEN_GAMMA)))
    }
}

impl fmt::Display for Seed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// A 64-bit number is used as it is; any other text, such as a commit hash, is hashed.
impl FromStr for Seed {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Seed, ParseError> {
        match text.trim() {
            "" => Err(ParseErrorKind::EmptySeed.into()),
            text => Ok(Seed(text.parse().unwrap_or_else(|_| xxhash_rust::xxh3::xxh3_64(text.as_bytes())))),
        }
    }
}

serde_as_text!(Seed, "a seed in quotes, such as \"42\"");

/// Each purpose has its own ChaCha stream, so that its draws do not depend on those of another.
#[derive(Clone, Copy)]
pub enum RngStream {
    Workload,
    Faults,
    Swarm,
    /// The random bytes and the thread order of an external sender under virtual time.
    #[cfg_attr(not(virtual_time), allow(dead_code))]
    Program,
}

/// A SplitMix64 generator. `fork_stream` derives an independent one for each message or other key.
#[derive(Clone, Copy, Debug)]
pub struct Rng(u64);

impl Rng {
    pub fn new(seed: Seed, purpose: RngStream) -> Rng {
        let mut stream = ChaCha8Rng::seed_from_u64(seed.0);
        stream.set_stream(purpose as u64);
        Rng(stream.next_u64())
    }

    #[inline]
    pub fn fork_stream(self, key: u64) -> Rng {
        Rng(mix_bits(self.0 ^ key.wrapping_add(1).wrapping_mul(GOLDEN_GAMMA)))
    }

    #[inline]
    pub fn next_u64(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(GOLDEN_GAMMA);
        mix_bits(self.0)
    }

    /// Returns a uniform sample from `0..bound`.
    #[inline]
    pub fn next_below(&mut self, bound: u64) -> u64 {
        ((u128::from(self.next_u64()) * u128::from(bound)) >> 64) as u64
    }

    /// Returns a uniform sample from `0.0..1.0`.
    #[inline]
    pub fn next_fraction(&mut self) -> f64 {
        (self.next_u64() >> 11) as i64 as f64 / (1u64 << 53) as f64
    }

    #[inline]
    pub fn sample_bernoulli(&mut self, probability: Probability) -> bool {
        self.next_fraction() < probability.0
    }

    pub fn sample_one_in(&mut self, count: u64) -> bool {
        self.next_below(count) == 0
    }

    /// Returns a random item of `choices`, which must not be empty.
    #[inline]
    pub fn choose_item<'a, T>(&mut self, choices: &'a [T]) -> &'a T {
        &choices[self.next_below(choices.len() as u64) as usize]
    }
}

/// The SplitMix64 output function.
#[inline]
fn mix_bits(mut bits: u64) -> u64 {
    bits = (bits ^ (bits >> 30)).wrapping_mul(0xBF58_476D_1CE4_E5B9);
    bits = (bits ^ (bits >> 27)).wrapping_mul(0x94D0_49BB_1331_11EB);
    bits ^ (bits >> 31)
}

/// A number from 0 to 1.
#[derive(Clone, Copy, Debug, Default, PartialEq, PartialOrd, Serialize, Deserialize)]
#[serde(try_from = "f64")]
pub struct Probability(f64);

impl Probability {
    pub const CERTAIN: Probability = Probability(1.0);

    pub const fn get(self) -> f64 {
        self.0
    }
}

impl TryFrom<f64> for Probability {
    type Error = ParseError;

    fn try_from(value: f64) -> Result<Probability, ParseError> {
        if (0.0..=1.0).contains(&value) {
            Ok(Probability(value))
        } else {
            Err(ParseErrorKind::ProbabilityOutOfRange(value).into())
        }
    }
}

impl FromStr for Probability {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Probability, ParseError> {
        text.trim().parse::<f64>().map_err(|_| ParseErrorKind::InvalidProbability(text.to_owned()))?.try_into()
    }
}

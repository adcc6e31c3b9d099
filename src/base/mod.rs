//! Time, random numbers, statistics, text escaping, input limits, parsing, locking and atomic writes.

pub mod fs;
pub mod limits;
pub mod parse;
pub mod rng;
pub mod stats;
pub mod sync;
pub mod text;
pub mod time;

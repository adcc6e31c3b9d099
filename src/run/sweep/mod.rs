//! Sweeps: many seeded scenarios in parallel, with each distinct failure shrunk.

mod api;
mod classify;
mod exhaustive;
mod failure_table;
mod isolation;
mod known;
mod results;
mod search;
mod shard;
mod workers;

pub use api::{Report, Sweep};
pub use exhaustive::FaultSequences;
pub use results::SweepResults;
pub use search::{NamedCase, StopCondition, SweepConfig, SweepOutput};
pub use shard::{Shard, ShardLog, merge_shards};

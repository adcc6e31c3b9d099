//! Sharding of one sweep across machines: each shard runs every Nth seed, and the shard logs merge into one summary.

use std::collections::BTreeMap;
use std::fmt;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::results::SweepResults;
use super::{FaultSequences, StopCondition, SweepConfig};
use crate::base::limits;
use crate::base::parse::{InputError, serde_as_text};
use crate::base::rng::Seed;
use crate::checker::Totals;
use crate::checker::summary::{Exit, Summary, Verdict};
use crate::config::run_config::RunConfig;
use crate::config::scenario::{MessageSource, Scenario};
use crate::event::log::{Kind, LogReader};

const MISSING_SHARDS_LISTED: usize = 50;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Shard {
    pub index: u32,
    count: u32,
}

#[derive(Debug, thiserror::Error)]
pub enum ParseShardError {
    #[error("{0} shards are over the limit of {max}", max = limits::SHARDS)]
    TooMany(u32),
    #[error("there is no shard {index} of {count}: they count from 0 to {}", count - 1)]
    IndexOutOfRange { index: u32, count: u32 },
    #[error("`{0}` is not a shard such as 0/4")]
    Malformed(String),
}

impl Shard {
    /// The only shard of an unsharded sweep.
    pub const WHOLE: Shard = Shard { index: 0, count: 1 };

    /// Returns how many of the sweep's `total_seed_count` seeds belong to this shard.
    pub fn count_seeds(self, total_seed_count: u64) -> u64 {
        total_seed_count.saturating_sub(self.index.into()).div_ceil(self.count.into())
    }

    /// Converts an `offset` within this shard to a seed index of the sweep.
    pub(super) fn get_seed_index(self, offset: u64) -> u64 {
        offset * u64::from(self.count) + u64::from(self.index)
    }
}

impl FromStr for Shard {
    type Err = ParseShardError;

    fn from_str(text: &str) -> Result<Shard, ParseShardError> {
        match text.split_once('/').map(|(index, count)| (index.trim().parse(), count.trim().parse())) {
            Some((Ok(_), Ok(count))) if count > limits::SHARDS => Err(ParseShardError::TooMany(count)),
            Some((Ok(index), Ok(count))) if index < count => Ok(Shard { index, count }),
            Some((Ok(index), Ok(count @ 1..))) => Err(ParseShardError::IndexOutOfRange { index, count }),
            _ => Err(ParseShardError::Malformed(text.to_owned())),
        }
    }
}

impl fmt::Display for Shard {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.index, self.count)
    }
}

serde_as_text!(Shard, "a shard such as \"0/4\"");

/// The data that a sweep's log stores beside its summary, for merging.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ShardLog {
    shard: Shard,
    #[serde(rename = "extent")]
    stop_condition: StopCondition,
    /// `None` for a fixed scenario, which is in the log header.
    #[serde(rename = "traffic")]
    message_source: Option<MessageSource>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    fault_sequences: Option<FaultSequences>,
    #[serde(rename = "harvest")]
    results: SweepResults,
}

impl ShardLog {
    pub fn new(config: &SweepConfig, results: SweepResults) -> ShardLog {
        let is_random = matches!(config.message_source, MessageSource::Random(_));
        let message_source = is_random.then(|| config.message_source.clone());
        ShardLog {
            shard: config.shard,
            stop_condition: config.stop_condition,
            message_source,
            fault_sequences: config.fault_sequences.clone(),
            results,
        }
    }
}

/// The settings that all shards of one sweep have in common.
#[derive(PartialEq)]
struct SweepIdentity {
    version: String,
    build_id: Option<String>,
    base_seed: Seed,
    run_config: RunConfig,
    scenario: Scenario,
    shard_count: u32,
    stop_condition: StopCondition,
    message_source: Option<MessageSource>,
    fault_sequences: Option<FaultSequences>,
}

fn read_shard_log(path: &Path) -> Result<(SweepIdentity, ShardLog), InputError> {
    let (header, mut reader) = LogReader::open(path)?;
    if header.kind != Kind::Sweep {
        return Err(InputError::from_location(path.display(), "is not a sweep's log, so it cannot be merged with one"));
    }
    let stored_value =
        reader.for_each(drop)?.and_then(|mut footer| footer.summary.get_mut("shard").map(std::mem::take));
    let stored_value =
        stored_value.ok_or_else(|| InputError::from_location(path.display(), "this shard did not finish"))?;
    let log = ShardLog::deserialize(stored_value)
        .map_err(|error| InputError::from_location(path.display(), format_args!("the log is damaged: {error}")))?;
    let identity = SweepIdentity {
        version: header.version,
        build_id: header.build_id,
        base_seed: header.seed,
        run_config: header.run_config.into_owned(),
        scenario: header.scenario.into_owned(),
        shard_count: log.shard.count,
        stop_condition: log.stop_condition,
        message_source: log.message_source.clone(),
        fault_sequences: log.fault_sequences.clone(),
    };
    Ok((identity, log))
}

/// Returns the configuration, summary and totals of the unsharded sweep that the logs at `paths` belong to.
pub fn merge_shards(paths: &[PathBuf]) -> Result<(RunConfig, Summary, Totals), InputError> {
    let first_path = paths.first().ok_or_else(|| InputError::new("there is no log to merge"))?;
    let (identity, _) = read_shard_log(first_path)?;
    let mut merged_results = SweepResults::default();
    let mut paths_by_shard = BTreeMap::<u32, &PathBuf>::new();
    let mut errors = Vec::new();
    for path in paths {
        let (shard_identity, log) = read_shard_log(path)?;
        if shard_identity != identity {
            let first_path = first_path.display();
            let cause = format!("is of another sweep than {first_path}: the seed, the settings or the version differ");
            return Err(InputError::from_location(path.display(), cause));
        }
        match paths_by_shard.insert(log.shard.index, path) {
            Some(earlier_path) => errors.push(format!(
                "shard {} is doubled, in {} and {}",
                log.shard,
                earlier_path.display(),
                path.display()
            )),
            None => merged_results.merge(log.results),
        }
    }
    let count = identity.shard_count;
    let missing_indices = (0..count).filter(|index| !paths_by_shard.contains_key(index)).take(MISSING_SHARDS_LISTED);
    errors.extend(missing_indices.map(|index| format!("shard {} is missing", Shard { index, count })));
    let mut summary = merged_results.build_summary(&identity.run_config, identity.base_seed);
    // An invalid set of shards replaces even a failure, because the totals are not those of the sweep.
    if !errors.is_empty() {
        summary.notes.extend(summary.error.take());
        summary.verdict = Verdict::Error;
        summary.exit = Exit::BadInput;
        summary.error = Some(errors.join("; "));
    }
    Ok((identity.run_config, summary, merged_results.totals))
}

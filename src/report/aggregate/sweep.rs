//! The report on the logs of one sweep, which contain totals and no events.

use super::ReportData;
use crate::base::parse::InputError;
use crate::event::log::LogReader;
use crate::report::{LogSet, Redaction};
use crate::run::replay::{LogVerifier, StoredVerdict};
use crate::run::sweep::merge_shards;

/// The stored `shard.shard` of a sweep that was not split.
const UNSHARDED: &str = "0/1";

pub fn merge_sweep_logs(logs: LogSet) -> Result<ReportData, InputError> {
    let (_, mut summary, totals) = merge_shards(&logs.sweep_paths)?;
    let mut redaction = Redaction::On;
    for path in &logs.sweep_paths {
        let (header, mut reader) = LogReader::open(path)?;
        redaction = Redaction::for_log(&header);
        // `merge_shards` has rejected a log without a footer.
        let Some(footer) = reader.for_each(drop)? else { continue };
        if let Err(mismatch) = LogVerifier::new(&header, 0).verify_log(&footer) {
            return Err(InputError::from_location(
                path.display(),
                format_args!("{}, so it has been changed", mismatch.reason),
            ));
        }
        if header.is_from_this_build() {
            continue;
        }
        let stored_verdict = StoredVerdict::from_footer(path, &footer)?;
        if logs.sweep_paths.len() == 1 && footer.summary["shard"]["shard"] == UNSHARDED {
            stored_verdict.apply_to(&mut summary, &header);
        } else {
            // The totals show no violation of a property that the other build did not check.
            summary.properties.retain(|&property, _| stored_verdict.has_property(property));
        }
    }
    let skipped_inputs = logs.skipped_inputs.format_lines();
    Ok(ReportData { skipped_inputs, shard_paths: logs.sweep_paths, redaction, ..ReportData::new(summary, totals) })
}

//! The last line of a log, which has the event name `end` and contains the summary of the command.

use serde::Deserialize;
use serde_json::Value;

use super::checksum::Checksum;
use crate::event::digest::Digest;

/// The keys of the footer that belong to the log format and not to the summary.
const FORMAT_KEYS: [&str; 2] = ["event", "checksum"];

#[derive(Clone, Debug)]
pub struct LogFooter {
    /// The digest that the run stored.
    pub digest: Digest,
    /// The summary as JSON. Its type depends on the command that wrote the log.
    pub summary: Value,
    /// Logs of release 0.1.0 have none.
    pub stored_checksum: Option<Digest>,
    /// The checksum of the lines as they were read.
    pub computed_checksum: Digest,
    /// Whether an event or another footer follows this line.
    pub has_trailing_entries: bool,
}

#[derive(Deserialize)]
struct StoredHashes {
    digest: Digest,
    checksum: Option<Digest>,
}

impl LogFooter {
    /// Parses `line`. `computed_checksum` covers that line only, until the reader adds the earlier lines.
    pub(super) fn parse(line: &str) -> serde_json::Result<LogFooter> {
        let hashes: StoredHashes = serde_json::from_str(line)?;
        let mut summary: serde_json::Map<String, Value> = serde_json::from_str(line)?;
        summary.retain(|key, _| !FORMAT_KEYS.contains(&key.as_str()));
        let mut checksum = Checksum::default();
        checksum.add_footer(line.as_bytes())?;
        Ok(LogFooter {
            digest: hashes.digest,
            summary: Value::Object(summary),
            stored_checksum: hashes.checksum,
            computed_checksum: checksum.get_value(),
            has_trailing_entries: false,
        })
    }
}

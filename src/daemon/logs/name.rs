//! The file names of the daemon's logs and cases.

use std::fmt;
use std::path::Path;
use std::time::SystemTime;

use crate::base::rng::Seed;
use crate::checker::Property;

const LOG_SUFFIX: &str = ".daemon.jsonl";
const TIMESTAMP_PATTERN: &str = "00000000T000000.000000Z";

/// A name such as `20270104T222817.123456Z-42.daemon.jsonl`: the start time, then the seed. Names sort by time.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct LogName(String);

impl LogName {
    pub fn new(seed: Seed) -> LogName {
        let timestamp = humantime::format_rfc3339_micros(SystemTime::now().max(SystemTime::UNIX_EPOCH));
        LogName(format!("{}-{seed}{LOG_SUFFIX}", timestamp.to_string().replace([':', '-'], "")))
    }

    /// Returns `None` for a name that the daemon does not generate.
    pub fn parse_file_name(file_name: &str) -> Option<LogName> {
        let (timestamp, seed) = file_name.strip_suffix(LOG_SUFFIX)?.split_once('-')?;
        let pattern = timestamp.replace(|c: char| c.is_ascii_digit(), "0");
        (pattern == TIMESTAMP_PATTERN && seed.parse::<u64>().is_ok()).then(|| LogName(file_name.to_owned()))
    }

    pub fn get_stem(&self) -> &str {
        self.0.trim_end_matches(LOG_SUFFIX)
    }

    /// Returns the start time in RFC 3339 format.
    pub fn to_date(&self) -> String {
        let [year, month, day_and_hour, minute, second] =
            [0..4, 4..6, 6..11, 11..13, 13..15].map(|range| &self.0[range]);
        format!("{year}-{month}-{day_and_hour}:{minute}:{second}Z")
    }

    /// Returns the name of the log's first case, or with `property` that of a further one.
    pub fn to_case_name(&self, property: Option<Property>) -> String {
        let infix = property.map_or_default(|property| format!(".{property}"));
        format!("{}{infix}.case.toml", self.get_stem())
    }
}

impl AsRef<Path> for LogName {
    fn as_ref(&self) -> &Path {
        Path::new(&self.0)
    }
}

impl fmt::Display for LogName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

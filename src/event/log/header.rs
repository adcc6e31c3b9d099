//! The first line of a log, which has the event name `start`.

use std::borrow::Cow;
use std::path::Path;

use semver::Version;
use serde::{Deserialize, Serialize};

use crate::base::parse::{InputError, named_enum};
use crate::base::rng::Seed;
use crate::base::time::Span;
use crate::config::run_config::RunConfig;
use crate::config::scenario::Scenario;

/// A hash of the source code of this build, computed by `build.rs`.
pub const BUILD_ID: &str = env!("GSMRIG_BUILD_ID");

named_enum! {
    /// The command that wrote a log.
    pub enum Kind as "kind of log" {
        Run,
        Serve,
        Sweep,
        Check,
        Import,
    }
}

named_enum! {
    /// The format of a file that `gsmrig import` reads.
    pub enum SourceFormat as "format" {
        /// The debug log of gammu or gammu-smsd.
        Gammu,
        Smstools,
        Kannel,
        Modemmanager,
        /// A terminal capture, or the serial debug output of firmware.
        Transcript,
    }
}

/// The origin of an imported log.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct ImportSource {
    pub format: SourceFormat,
    /// The resolution of the source's timestamps. Without them, event times give only the order.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub time_resolution: Option<Span>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LogHeader<'a> {
    pub format: u32,
    pub version: String,
    /// The `BUILD_ID` of the writer. Logs of release 0.1.0 have none.
    #[serde(rename = "build", skip_serializing_if = "Option::is_none")]
    pub build_id: Option<String>,
    /// A random value that distinguishes a repeated run from a copy of the log. Logs of release 0.1.0 have none.
    #[serde(rename = "id", skip_serializing_if = "Option::is_none")]
    pub run_id: Option<String>,
    pub kind: Kind,
    /// Whether the run repeats the messages and outcomes of another log.
    #[serde(rename = "outcome_replay", default, skip_serializing_if = "std::ops::Not::not")]
    pub is_outcome_replay: bool,
    pub date: String,
    pub seed: Seed,
    /// Set if `kind` is `Import`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub source: Option<ImportSource>,
    #[serde(flatten)]
    pub run_config: Cow<'a, RunConfig>,
    pub scenario: Cow<'a, Scenario>,
    /// The stored scenario, if the reader has replaced its placeholders with the messages that the sender chose.
    #[serde(skip)]
    pub input_scenario: Option<Scenario>,
}

impl LogHeader<'_> {
    /// Whether the log was written by the same source code that is reading it.
    pub fn is_from_this_build(&self) -> bool {
        self.build_id.as_deref() == Some(BUILD_ID)
    }

    /// Whether the log was written by a later release, which may record events and fields that this one lacks.
    pub fn is_from_later_version(&self) -> bool {
        match (Version::parse(&self.version), Version::parse(env!("CARGO_PKG_VERSION"))) {
            (Ok(log_version), Ok(own_version)) => log_version > own_version,
            _ => false,
        }
    }

    /// Whether the times and latencies in the events were measured.
    pub fn has_times(&self) -> bool {
        self.source.is_none_or(|source| source.time_resolution.is_some())
    }

    /// Returns an error if the log at `path` is a sweep log, which contains no events.
    pub fn require_events(&self, path: &Path) -> Result<(), InputError> {
        if self.kind == Kind::Sweep {
            let cause = "is a sweep's log, which contains seeds and totals but no events: \
                use `gsmrig report` for its verdict, or `gsmrig run --seed` with a failing seed";
            return Err(InputError::from_location(path.display(), cause));
        }
        Ok(())
    }
}

//! The index of distinct failures of simulated runs. The first log of each is exempt from pruning.

use std::path::{Path, PathBuf};
use std::{fmt, io};

use serde::{Deserialize, Serialize};

use super::LogName;
use crate::base::fs::write_atomic;
use crate::base::limits;
use crate::base::parse::SourceFile;
use crate::base::text::{format_count, truncate_text};
use crate::checker::Property;
use crate::checker::summary::Verdict;
use crate::run::shrink::{FailureTrigger, MinimizedCase};

const INDEX_FILE: &str = "daemon-failures.json";
const FORMAT_VERSION: u32 = 1;
/// Bounds the retained logs. The limit is per cause, so that one property cannot displace another.
const GROUPS_PER_CAUSE_MAX: usize = 32;
const ERROR_CHARACTERS_MAX: usize = 200;

/// Two failures with equal signatures are repeats of each other.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct FailureSignature {
    /// A property name, `expectation`, `error` or `crash`.
    cause: String,
    #[serde(flatten)]
    trigger: FailureTrigger,
    /// The error message without its digits, which vary with seeds and counts.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    error: Option<String>,
}

impl FailureSignature {
    fn from_cause(cause: impl fmt::Display) -> FailureSignature {
        FailureSignature { cause: cause.to_string(), trigger: FailureTrigger::default(), error: None }
    }

    pub fn from_violation(property: Property, minimized: Option<&MinimizedCase>) -> FailureSignature {
        let trigger = minimized.map_or_default(|minimized| minimized.trigger.clone());
        FailureSignature { trigger, ..FailureSignature::from_cause(property) }
    }

    /// For a run that violated no property. Returns `None` if it passed.
    pub fn from_verdict(verdict: Verdict, error: Option<&str>) -> Option<FailureSignature> {
        let normalize_error =
            |error: &str| truncate_text(&error.replace(|c: char| c.is_ascii_digit(), ""), ERROR_CHARACTERS_MAX);
        match verdict {
            Verdict::Pass => None,
            Verdict::Fail => Some(FailureSignature::from_cause("expectation")),
            Verdict::Error => {
                Some(FailureSignature { error: error.map(normalize_error), ..FailureSignature::from_cause("error") })
            }
        }
    }

    pub fn for_crash() -> FailureSignature {
        FailureSignature::from_cause("crash")
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FailureGroup {
    #[serde(flatten)]
    signature: FailureSignature,
    count: u64,
    /// The file name of the retained log.
    log: String,
    /// The file name of its case.
    case: Option<String>,
}

impl fmt::Display for FailureGroup {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let FailureSignature { cause, trigger, .. } = &self.signature;
        let faults: Vec<&str> = trigger.list_names().collect();
        let separator = if faults.is_empty() { "" } else { " with " };
        let run_count = format_count(self.count, "run");
        write!(f, "{cause}{separator}{}: {run_count}, first in {}", faults.join(", "), self.log)
    }
}

#[derive(Serialize, Deserialize)]
struct IndexFile {
    format: u32,
    groups: Vec<FailureGroup>,
}

#[derive(Debug, thiserror::Error)]
#[error("cannot write the failure index {}: {error}", path.display())]
pub struct IndexWriteError {
    path: PathBuf,
    error: io::Error,
}

pub struct FailureIndex {
    directory: PathBuf,
    groups: Vec<FailureGroup>,
}

impl FailureIndex {
    /// A missing or invalid file gives an empty index, which `LogDirectory::recover_logs` rebuilds.
    pub fn load(directory: &Path) -> FailureIndex {
        let source = SourceFile::read(&directory.join(INDEX_FILE), limits::SETTINGS_FILE_BYTES).ok();
        let file = source.and_then(|source| serde_json::from_str::<IndexFile>(&source.text).ok());
        let groups = file.filter(|file| file.format == FORMAT_VERSION).map_or_default(|file| file.groups);
        FailureIndex { directory: directory.to_owned(), groups }
    }

    pub fn get_groups(&self) -> &[FailureGroup] {
        &self.groups
    }

    pub fn get_case_path(&self, signature: &FailureSignature) -> Option<PathBuf> {
        Some(self.directory.join(self.find_group(signature)?.case.as_ref()?))
    }

    pub fn retains_log(&self, name: &LogName) -> bool {
        self.groups.iter().any(|group| Path::new(&group.log) == name.as_ref())
    }

    /// Returns whether a log with `signature` is to be retained: it is the first, or the first has been deleted.
    pub fn is_new(&self, signature: &FailureSignature) -> bool {
        match self.find_group(signature) {
            Some(group) => !self.directory.join(&group.log).exists(),
            None => {
                self.groups.iter().filter(|group| group.signature.cause == signature.cause).count()
                    < GROUPS_PER_CAUSE_MAX
            }
        }
    }

    /// Counts one occurrence of `signature`, and retains `log_name` if the failure is new.
    pub fn record_failure(
        &mut self,
        signature: &FailureSignature,
        log_name: &LogName,
        case_name: Option<String>,
    ) -> Result<(), IndexWriteError> {
        let is_new = self.is_new(signature);
        let make_group =
            |count| FailureGroup { signature: signature.clone(), count, log: log_name.to_string(), case: case_name };
        match self.groups.iter_mut().find(|group| group.signature == *signature) {
            Some(group) if is_new => *group = make_group(group.count.saturating_add(1)),
            Some(group) => group.count = group.count.saturating_add(1),
            None if is_new => self.groups.push(make_group(1)),
            None => return Ok(()),
        }
        let path = self.directory.join(INDEX_FILE);
        let content = serde_json::to_vec_pretty(&IndexFile { format: FORMAT_VERSION, groups: self.groups.clone() });
        let result = content.map_err(io::Error::from).and_then(|content| write_atomic(&path, &content));
        result.map_err(|error| IndexWriteError { path, error })
    }

    fn find_group(&self, signature: &FailureSignature) -> Option<&FailureGroup> {
        self.groups.iter().find(|group| group.signature == *signature)
    }
}

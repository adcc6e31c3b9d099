//! Classifies a log of the daemon by its last lines.

use std::fs::{self, File};
use std::io::{Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use super::{FailureSignature, LogName};
use crate::base::limits;
use crate::daemon::RunSummary;
use crate::event::log::LogReader;

/// Longer than the summary of a passing run, and than the events that are appended after a crash.
const TAIL_BYTES: u64 = 8192;

pub enum LogState {
    Complete(Box<RunSummary>),
    /// The log has no end. `partial_line` holds the bytes after its last line feed.
    Truncated {
        partial_line: Vec<u8>,
    },
    /// The log was truncated, and has been marked with a `crash` event.
    Crashed,
    /// The last line is an `end` event that cannot be parsed.
    Unrecognized,
}

pub struct LogInfo {
    pub name: LogName,
    pub path: PathBuf,
    pub byte_count: u64,
    pub state: LogState,
}

impl LogInfo {
    /// Returns `None` unless `name` is a readable, regular, non-empty file in `directory`.
    pub fn read(directory: &Path, name: LogName) -> Option<LogInfo> {
        let path = directory.join(&name);
        let byte_count = path.symlink_metadata().ok().filter(fs::Metadata::is_file)?.len();
        let mut tail = read_tail(&path, byte_count, TAIL_BYTES)?;
        if !tail.trim_ascii_end().contains(&b'\n') {
            tail = read_tail(&path, byte_count, limits::LOG_LINE_BYTES)?;
        }
        let iter_lines_reversed = || tail.rsplit(|&byte| byte == b'\n');
        let last_line = iter_lines_reversed().find(|line| !line.is_empty())?;
        let state = match RunSummary::parse_summary(last_line, directory, &name) {
            Some(run) => LogState::Complete(Box::new(run)),
            None if last_line.starts_with(br#"{"event":"end""#) && tail.ends_with(b"\n") => LogState::Unrecognized,
            None if iter_lines_reversed().any(|line| line.starts_with(br#"{"event":"crash""#)) => LogState::Crashed,
            None => LogState::Truncated { partial_line: iter_lines_reversed().next()?.to_vec() },
        };
        Some(LogInfo { name, path, byte_count, state })
    }

    /// Returns whether the log may be pruned unless the failure index retains it: it has no case and used no modem.
    pub fn is_pruning_candidate(&self) -> bool {
        match &self.state {
            LogState::Complete(run) if run.has_used_modem() || run.case.is_some() => false,
            LogState::Complete(run) if run.has_passed() => true,
            // The summary of a run that ended before its first message does not show its route.
            LogState::Complete(_) | LogState::Crashed => {
                LogReader::open(&self.path).is_ok_and(|(header, _)| header.run_config.bench.is_none())
            }
            LogState::Truncated { .. } | LogState::Unrecognized => false,
        }
    }

    /// Returns the signature that can be derived without shrinking, or `None` if the run passed.
    pub fn get_failure_signature(&self) -> Option<FailureSignature> {
        match &self.state {
            LogState::Complete(run) => match run.violations.first() {
                Some(violation) => Some(FailureSignature::from_violation(violation.property, None)),
                None => FailureSignature::from_verdict(run.verdict, run.error.as_deref()),
            },
            LogState::Crashed => Some(FailureSignature::for_crash()),
            LogState::Truncated { .. } | LogState::Unrecognized => None,
        }
    }
}

/// Returns the daemon's logs in `directory`, in no particular order.
pub fn list_logs(directory: PathBuf) -> impl Iterator<Item = LogInfo> {
    let entries = fs::read_dir(&directory).into_iter().flatten().flatten();
    entries.filter_map(move |entry| LogInfo::read(&directory, LogName::parse_file_name(entry.file_name().to_str()?)?))
}

fn read_tail(path: &Path, file_length: u64, tail_length: u64) -> Option<Vec<u8>> {
    let mut file = File::open(path).ok()?;
    file.seek(SeekFrom::Start(file_length.saturating_sub(tail_length))).ok()?;
    let mut tail = Vec::with_capacity(file_length.min(tail_length) as usize);
    file.take(tail_length).read_to_end(&mut tail).ok()?;
    Some(tail)
}

//! Finds the logs under the given paths, and opens each run once.

mod copies;
mod log_file;
mod spill_file;

use std::fs;
use std::path::{Path, PathBuf};

pub use log_file::{EventStream, LogFile};

use crate::base::parse::InputError;
use crate::base::text::{escape_control_chars, format_count};
use crate::event::log::Kind;

const MAX_LISTED_REASONS: usize = 20;

/// The reasons for which files, or parts of them, are not in a report.
#[derive(Clone, Debug, Default)]
pub struct SkippedInputs {
    reasons: Vec<String>,
    unlisted_count: u64,
}

impl SkippedInputs {
    fn add_reason(&mut self, reason: impl ToString) {
        if self.reasons.len() < MAX_LISTED_REASONS {
            self.reasons.push(escape_control_chars(&reason.to_string()));
        } else {
            self.unlisted_count += 1;
        }
    }

    pub fn format_lines(&self) -> Vec<String> {
        let remainder =
            (self.unlisted_count > 0).then(|| format!("and {}", format_count(self.unlisted_count, "further input")));
        self.reasons.iter().cloned().chain(remainder).collect()
    }
}

struct LogPath {
    path: PathBuf,
    /// Whether the user gave this path, and not a directory above it.
    is_explicit: bool,
}

/// The logs in the order of the arguments. Those of one directory are sorted by name.
#[derive(Default)]
pub struct LogSet {
    log_paths: Vec<LogPath>,
    pub skipped_inputs: SkippedInputs,
    /// The sweep logs, after `for_each_run` has found no other kind.
    pub sweep_paths: Vec<PathBuf>,
}

impl LogSet {
    pub fn from_paths(paths: &[PathBuf]) -> Result<LogSet, InputError> {
        let mut logs = LogSet::default();
        for path in paths {
            let previous_count = logs.log_paths.len();
            if path.is_dir() {
                logs.add_directory(path)?;
            } else {
                logs.log_paths.push(LogPath { path: path.clone(), is_explicit: true });
            }
            if logs.log_paths.len() == previous_count {
                return Err(InputError::from_location(path.display(), "holds no log: no file in it ends in .jsonl"));
            }
        }
        Ok(logs)
    }

    fn add_directory(&mut self, directory: &Path) -> Result<(), InputError> {
        let listing = fs::read_dir(directory).and_then(Iterator::collect);
        let mut entries: Vec<fs::DirEntry> =
            listing.map_err(|error| InputError::from_read_error(directory.display(), error))?;
        entries.retain(|entry| !entry.file_name().as_encoded_bytes().starts_with(b"."));
        entries.sort_by_cached_key(fs::DirEntry::file_name);
        for entry in entries {
            let path = entry.path();
            // A symbolic link to a directory is not followed, because it could form a cycle.
            if entry.file_type().is_ok_and(|file_type| file_type.is_dir()) {
                self.add_directory(&path).unwrap_or_else(|error| self.skipped_inputs.add_reason(error));
            } else if path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("jsonl"))
                && path.is_file()
            {
                self.log_paths.push(LogPath { path, is_explicit: false });
            }
        }
        Ok(())
    }

    pub fn get_file_count(&self) -> usize {
        self.log_paths.len()
    }

    /// Opens each log that has events and passes it to `read_run`, with whether it is the only one. It skips copies,
    /// and skips outcome replays unless there is nothing else. A file that is not a log is an error if its path is
    /// explicit. With `keeps_texts`, `LogFile::get_message` works for every message of a very large log.
    pub fn for_each_run(
        &mut self,
        keeps_texts: bool,
        mut read_run: impl FnMut(&LogFile<'_>, EventStream<'_>, bool),
    ) -> Result<(), InputError> {
        let mut first_error = None;
        let run_paths = self.select_runs(&mut first_error)?;
        let mut has_runs = false;
        for path in &run_paths {
            let (log, reader) = LogFile::open(path, keeps_texts)?;
            // `select_runs` has not opened a pipe.
            if log.header.kind == Kind::Sweep {
                self.sweep_paths.push(path.clone());
                continue;
            }
            has_runs = true;
            read_run(&log, EventStream::new(path, reader, &mut self.skipped_inputs), run_paths.len() == 1);
        }
        if has_runs {
            for path in self.sweep_paths.drain(..) {
                let reason = "is a sweep's log, which has no events: report on it separately";
                self.skipped_inputs.add_reason(format_args!("{}: {reason}", path.display()));
            }
        }
        first_error.filter(|_| !has_runs && self.sweep_paths.is_empty()).map_or(Ok(()), Err)
    }

    /// Returns the paths of the runs to include. It sets `first_error` to the first error that it skips.
    fn select_runs(&mut self, first_error: &mut Option<InputError>) -> Result<Vec<PathBuf>, InputError> {
        let mut run_paths = Vec::new();
        let mut replay_paths = Vec::new();
        for LogPath { path, is_explicit } in &self.log_paths {
            // A pipe can be read only once, and a single file has nothing to be compared with.
            if *is_explicit && (self.log_paths.len() == 1 || !path.is_file()) {
                run_paths.push(path.clone());
                continue;
            }
            match LogFile::open(path, false) {
                Ok((log, _)) if log.header.kind == Kind::Sweep => self.sweep_paths.push(path.clone()),
                Ok((log, _)) if log.header.is_outcome_replay => replay_paths.push(path.clone()),
                Ok(_) => run_paths.push(path.clone()),
                Err(error) if *is_explicit => return Err(error),
                Err(error) => {
                    self.skipped_inputs.add_reason(&error);
                    first_error.get_or_insert(error);
                }
            }
        }
        if run_paths.is_empty() {
            run_paths = std::mem::take(&mut replay_paths);
        }
        for path in replay_paths {
            self.skipped_inputs.add_reason(format_args!("{}: replays the outcomes of another run", path.display()));
        }
        Ok(copies::remove_copies(run_paths, &mut self.skipped_inputs))
    }
}

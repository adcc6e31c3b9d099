//! The log directory: crash recovery and pruning. The daemon identifies its logs by name, and removes no other file.

mod crash;
mod failures;
mod inspect;
mod name;

use std::collections::BTreeMap;
use std::fs::{self, File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::status::RunHistory;
use crate::base::parse::InputError;
use crate::host::fs::{check_write_access, get_file_id};
use crate::host::guard::BenchError;
use failures::FailureIndex;
pub use failures::{FailureGroup, FailureSignature};
use inspect::{LogInfo, LogState, list_logs};
pub use name::LogName;

/// Bounds memory use. When the queue is empty, the directory is scanned again.
const PRUNE_QUEUE_LENGTH_MAX: usize = 1000;

#[derive(Debug, thiserror::Error)]
#[error("{} cannot be pruned: {error}", path.display())]
pub struct PruneError {
    path: PathBuf,
    error: io::Error,
}

pub struct LogDirectory {
    pub path: PathBuf,
    pub failures: FailureIndex,
    /// The directory itself, locked against other daemons.
    lock: File,
    /// The sizes of the oldest prunable logs.
    prune_queue: BTreeMap<LogName, u64>,
    /// Whether `prune_queue` holds every prunable log.
    is_queue_complete: bool,
    prunable_bytes: u64,
}

impl LogDirectory {
    pub fn open(path: &Path) -> Result<LogDirectory> {
        let path = if path.is_empty() { Path::new(".") } else { path };
        let lock =
            fs::create_dir_all(path).and_then(|()| check_write_access(path)).and_then(|()| File::open(path)).map_err(
                |error| InputError::from_location(path.display(), format_args!("logs cannot be written here: {error}")),
            )?;
        // Other errors are ignored, since some network file systems cannot lock a directory.
        if let Err(TryLockError::WouldBlock) = lock.try_lock() {
            let message = format!("another gsmrig daemon is already running with its logs in {}", path.display());
            return Err(BenchError(message).into());
        }
        Ok(LogDirectory {
            path: path.to_owned(),
            failures: FailureIndex::load(path),
            lock,
            prune_queue: BTreeMap::new(),
            is_queue_complete: true,
            prunable_bytes: 0,
        })
    }

    pub fn is_same_directory(&self, path: &Path) -> bool {
        let to_file_id = |metadata: fs::Metadata| get_file_id(&metadata);
        fs::metadata(Path::new(".").join(path)).map(to_file_id).ok() == self.lock.metadata().map(to_file_id).ok()
    }

    pub fn get_log_path(&self, name: &LogName) -> PathBuf {
        self.path.join(name)
    }

    /// Returns the runs of earlier daemons. Marks truncated logs, and indexes failures that are not yet indexed.
    pub fn recover_logs(&mut self, print_warning: impl Fn(&str)) -> RunHistory {
        let needs_index_rebuild = self.failures.get_groups().is_empty();
        let mut history = RunHistory::default();
        let mut unindexed_failures = BTreeMap::<FailureSignature, LogName>::new();
        for mut log in list_logs(self.path.clone()) {
            let mut is_unindexed = needs_index_rebuild;
            if let LogState::Truncated { partial_line } = &log.state {
                let result = crash::record_crash(&log.path, partial_line);
                print_warning(&crash::describe_recovery(&log.path, &result));
                if result.is_ok() {
                    log.state = LogState::Crashed;
                    is_unindexed = true;
                }
            }
            if let Some(signature) = log.get_failure_signature().filter(|_| is_unindexed && log.is_pruning_candidate())
            {
                let oldest = unindexed_failures.entry(signature).or_insert_with(|| log.name.clone());
                *oldest = log.name.min(oldest.clone());
            }
            if let LogState::Complete(run) = log.state {
                history.insert_run(*run);
            }
        }
        for (signature, name) in &unindexed_failures {
            if let Err(error) = self.failures.record_failure(signature, name, None) {
                print_warning(&error.to_string());
            }
        }
        self.rebuild_prune_queue();
        history
    }

    /// Accounts for a log that has just been completed.
    pub fn add_log(&mut self, name: &LogName) {
        if let Some(log) = self.read_prunable_log(name) {
            self.prunable_bytes += log.byte_count;
            // An incomplete queue omits older logs, which must be pruned before this one.
            if self.is_queue_complete {
                self.enqueue_log(log);
            }
        }
    }

    /// Removes the oldest prunable logs until the others fit in `max_bytes`.
    pub fn prune_to_size(&mut self, max_bytes: u64, mut on_removal: impl FnMut(&Path)) -> Result<(), PruneError> {
        while self.prunable_bytes > max_bytes {
            let Some((name, byte_count)) = self.prune_queue.pop_first() else {
                self.rebuild_prune_queue();
                continue;
            };
            self.prunable_bytes = self.prunable_bytes.saturating_sub(byte_count);
            // The file may have been replaced since it was queued.
            if let Some(LogInfo { path, .. }) = self.read_prunable_log(&name) {
                fs::remove_file(&path).map_err(|error| PruneError { path: path.clone(), error })?;
                tracing::debug!(path = %path.display(), "pruned log");
                on_removal(&path);
            }
        }
        Ok(())
    }

    fn rebuild_prune_queue(&mut self) {
        self.prune_queue.clear();
        self.is_queue_complete = true;
        self.prunable_bytes = 0;
        for log in list_logs(self.path.clone()) {
            if self.is_prunable(&log) {
                self.prunable_bytes += log.byte_count;
                self.enqueue_log(log);
            }
        }
    }

    fn enqueue_log(&mut self, log: LogInfo) {
        self.prune_queue.insert(log.name, log.byte_count);
        if self.prune_queue.len() > PRUNE_QUEUE_LENGTH_MAX {
            self.prune_queue.pop_last();
            self.is_queue_complete = false;
        }
    }

    fn read_prunable_log(&self, name: &LogName) -> Option<LogInfo> {
        LogInfo::read(&self.path, name.clone()).filter(|log| self.is_prunable(log))
    }

    fn is_prunable(&self, log: &LogInfo) -> bool {
        !self.failures.retains_log(&log.name) && log.is_pruning_candidate()
    }
}

//! Shares the status: in memory with the HTTP server, and in a file with `gsmrig status`.

use std::fs::{self, File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Condvar, Mutex, MutexGuard};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use xxhash_rust::xxh3::xxh3_64;

use super::{ProblemKind, Status, mask_numbers};
use crate::base::fs::write_atomic;
use crate::base::limits;
use crate::base::parse::{InputError, SourceFile};
use crate::base::sync::lock_mutex;
use crate::config::scenario::ModemName;
use crate::host::fs::create_private_directory;

const STATUS_SUBDIRECTORY: &str = "daemons";
const WRITE_INTERVAL: Duration = Duration::from_millis(200);
const LOCK_ATTEMPTS: u32 = 500;
const LOCK_RETRY_DELAY: Duration = Duration::from_millis(10);

/// Its mutex is held only for the duration of an update or a copy.
#[derive(Clone, Default)]
pub struct SharedStatus(Arc<SharedState>);

#[derive(Default)]
struct SharedState {
    mutex: Mutex<VersionedStatus>,
    changed: Condvar,
}

#[derive(Default)]
struct VersionedStatus {
    status: Status,
    version: u64,
    is_file_closing: bool,
}

impl SharedStatus {
    pub fn update_status<T>(&self, modify: impl FnOnce(&mut Status) -> T) -> T {
        let mut state = self.lock();
        state.version += 1;
        self.0.changed.notify_all();
        modify(&mut state.status)
    }

    pub fn read<T>(&self, inspect: impl FnOnce(&Status) -> T) -> T {
        inspect(&self.lock().status)
    }

    /// Sets or clears a problem of the modem `name`, or of the daemon. Returns whether the status has changed.
    pub fn set_problem(&self, name: Option<ModemName>, kind: ProblemKind, problem: Option<&str>) -> bool {
        let problem = problem.map(mask_numbers);
        let is_current = |status: &Status| {
            status.get_worker(name).is_none_or(|worker| worker.problems.get(&kind) == problem.as_ref())
        };
        if self.read(is_current) {
            return false;
        }
        self.update_status(|status| match (status.get_worker_mut(name), problem) {
            (Some(worker), Some(text)) => _ = worker.problems.insert(kind, text),
            (Some(worker), None) => _ = worker.problems.remove(&kind),
            (None, _) => {}
        });
        true
    }

    fn lock(&self) -> MutexGuard<'_, VersionedStatus> {
        lock_mutex(&self.0.mutex)
    }

    fn set_file_closing(&self, is_closing: bool) {
        self.lock().is_file_closing = is_closing;
        self.0.changed.notify_all();
    }

    /// Blocks until the version differs from `known_version`. Returns `None` once the file is closing.
    fn wait_for_update(&self, known_version: u64) -> Option<(u64, Status)> {
        let is_unchanged = |state: &mut VersionedStatus| state.version == known_version && !state.is_file_closing;
        let state = self.0.changed.wait_while(self.lock(), is_unchanged).ok()?;
        (!state.is_file_closing).then(|| (state.version, state.status.clone()))
    }
}

/// Writes the status from its own thread, so that a slow disk delays no submission.
pub struct StatusFile {
    path: PathBuf,
    status: SharedStatus,
    writer_thread: Option<JoinHandle<()>>,
    /// Readers treat the status file as current while this lock is held.
    _liveness_lock: File,
}

impl StatusFile {
    pub fn start_writer(status: &SharedStatus, state_directory: &Path, log_directory: &Path) -> io::Result<StatusFile> {
        create_private_directory(&state_directory.join(STATUS_SUBDIRECTORY))?;
        let path = get_status_path(state_directory, log_directory)?;
        write_status(&path, &status.read(Status::clone))?;
        let liveness_lock = File::create(path.with_extension("lock"))?;
        lock_with_retry(&liveness_lock)?;
        status.set_file_closing(false);
        let thread_status = status.clone();
        let thread_path = path.clone();
        let writer_thread = thread::Builder::new().spawn(move || write_updates(&thread_status, &thread_path))?;
        Ok(StatusFile {
            path,
            status: status.clone(),
            writer_thread: Some(writer_thread),
            _liveness_lock: liveness_lock,
        })
    }

    /// Returns whether this file exists, and is the one for the given directories.
    pub fn is_current(&self, state_directory: &Path, log_directory: &Path) -> bool {
        get_status_path(state_directory, log_directory).is_ok_and(|path| path == self.path && path.exists())
    }
}

impl Drop for StatusFile {
    fn drop(&mut self) {
        self.status.set_file_closing(true);
        if let Some(writer_thread) = self.writer_thread.take() {
            writer_thread.thread().unpark();
            _ = writer_thread.join();
        }
        _ = fs::remove_file(self.path.with_extension("lock"));
        _ = fs::remove_file(&self.path);
    }
}

/// The name is a hash of the log directory, which only one daemon can use at a time.
fn get_status_path(state_directory: &Path, log_directory: &Path) -> io::Result<PathBuf> {
    let log_directory = Path::new(".").join(log_directory).canonicalize()?;
    let hash = xxh3_64(log_directory.as_os_str().as_encoded_bytes());
    Ok(state_directory.join(STATUS_SUBDIRECTORY).join(format!("{hash:016x}.json")))
}

fn write_status(path: &Path, status: &Status) -> io::Result<()> {
    write_atomic(path, &serde_json::to_vec(status)?)
}

fn write_updates(shared_status: &SharedStatus, path: &Path) {
    let mut written_version = 0;
    while let Some((version, status)) = shared_status.wait_for_update(written_version) {
        // A failed write is retried at the next update.
        if let Err(error) = write_status(path, &status) {
            tracing::warn!(path = %path.display(), %error, "cannot write the status file");
        }
        written_version = version;
        thread::park_timeout(WRITE_INTERVAL);
    }
}

/// Retries because `read_status_files` takes the lock briefly.
fn lock_with_retry(file: &File) -> io::Result<()> {
    for _ in 0..LOCK_ATTEMPTS {
        if file.try_lock().is_ok() {
            return Ok(());
        }
        thread::sleep(LOCK_RETRY_DELAY);
    }
    Err(io::Error::other("another process holds the lock of the status file"))
}

/// Returns the status of each running daemon that uses `state_directory`, oldest first.
pub fn read_status_files(state_directory: &Path) -> Result<Vec<Status>, InputError> {
    let directory = state_directory.join(STATUS_SUBDIRECTORY);
    let entries = match fs::read_dir(&directory) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
        entries => entries.map_err(|error| InputError::from_read_error(directory.display(), error))?,
    };
    let is_held_lock = |path: &PathBuf| {
        path.extension().is_some_and(|extension| extension == "lock")
            && File::open(path).is_ok_and(|file| matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock)))
    };
    let mut statuses = Vec::<Status>::new();
    for lock_path in entries.flatten().map(|entry| entry.path()).filter(is_held_lock) {
        let source = match SourceFile::read(&lock_path.with_extension("json"), limits::SCENARIO_FILE_BYTES) {
            // The daemon has exited in the meantime.
            Err(_) if !is_held_lock(&lock_path) => continue,
            source => source?,
        };
        statuses.push(serde_json::from_str(&source.text).map_err(|error| {
            InputError::from_location(
                &source.name,
                format_args!("is from another version of gsmrig, or damaged: {error}"),
            )
        })?);
    }
    statuses.sort_by_key(|status| (status.started.clone(), status.pid));
    Ok(statuses)
}

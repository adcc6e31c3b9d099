//! The parts of starting a log that need the operating system: its date, its random id and its file.

use std::borrow::Cow;
use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use crate::base::parse::InputError;
use crate::base::rng::Seed;
use crate::config::run_config::RunConfig;
use crate::config::scenario::Scenario;
use crate::event::log::{BUILD_ID, FORMAT_VERSION, Kind, LogHeader, LogWriter};
use crate::host::clock::format_current_date;

impl<'a> LogHeader<'a> {
    /// Creates the header of a run that starts now.
    pub fn new(kind: Kind, config: &'a RunConfig, seed: Seed, scenario: &'a Scenario) -> LogHeader<'a> {
        LogHeader {
            format: FORMAT_VERSION,
            version: env!("CARGO_PKG_VERSION").to_owned(),
            build_id: Some(BUILD_ID.to_owned()),
            run_id: Some(format!("{:016x}", Seed::random().0)),
            kind,
            is_outcome_replay: false,
            date: format_current_date(),
            seed,
            source: None,
            run_config: Cow::Borrowed(config),
            scenario: Cow::Borrowed(scenario),
            input_scenario: None,
        }
    }
}

/// Creates the log at `path`, which must not exist.
pub fn create_log(path: &Path, header: &LogHeader<'_>) -> Result<LogWriter, InputError> {
    open_log(path, header).map_err(|error| LogWriter::make_error(path, &error))
}

/// Creates a log in `directory`, under an unused name that sorts by date.
pub fn create_log_in(directory: &Path, header: &LogHeader<'_>) -> Result<LogWriter, InputError> {
    let stem = format!("{}-{}", header.date.replace([':', '-'], ""), header.seed);
    let make_path = |number: u32| -> PathBuf {
        directory.join(if number == 1 { format!("{stem}.jsonl") } else { format!("{stem}-{number}.jsonl") })
    };
    for path in (1..=u32::MAX).map(make_path) {
        match open_log(&path, header) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
            result => return result.map_err(|error| LogWriter::make_error(&path, &error)),
        }
    }
    Err(InputError::from_location(directory.display(), "has no unused file name for a log"))
}

/// Creates the file at `path` and its parent directories. An existing file is an error. With `is_private`, only the
/// owner can read it.
pub fn create_new_file(path: &Path, is_private: bool) -> io::Result<File> {
    if let Some(directory) = path.parent() {
        // `AlreadyExists` must refer to `path` only.
        fs::create_dir_all(directory).map_err(io::Error::other)?;
    }
    File::options().write(true).create_new(true).mode(get_file_mode(is_private)).open(path)
}

fn get_file_mode(is_private: bool) -> u32 {
    if is_private { 0o600 } else { 0o666 }
}

fn open_log(path: &Path, header: &LogHeader<'_>) -> io::Result<LogWriter> {
    let is_private = header.run_config.bench.is_some();
    #[cfg(target_os = "linux")]
    if let Some(writer) = open_log_atomically(path, is_private, header) {
        return Ok(writer);
    }
    LogWriter::new(path, create_new_file(path, is_private)?, header).inspect_err(|_| _ = fs::remove_file(path))
}

/// Writes `header` to an unnamed file and then links it at `path`, so that no reader sees an incomplete header.
/// Returns `None` on any error, such as a file system without `O_TMPFILE`.
#[cfg(target_os = "linux")]
fn open_log_atomically(path: &Path, is_private: bool, header: &LogHeader<'_>) -> Option<LogWriter> {
    use std::os::fd::AsRawFd;

    use rustix::fs::{AtFlags, CWD, OFlags, linkat, open};

    let directory = Path::new(".").join(path.parent()?);
    fs::create_dir_all(&directory).ok()?;
    let flags = OFlags::TMPFILE | OFlags::WRONLY | OFlags::CLOEXEC;
    let descriptor = open(&directory, flags, get_file_mode(is_private).into()).ok()?;
    let descriptor_path = format!("/proc/self/fd/{}", descriptor.as_raw_fd());
    let writer = LogWriter::new(path, descriptor.into(), header).ok()?;
    linkat(CWD, descriptor_path, CWD, path, AtFlags::SYMLINK_FOLLOW).ok()?;
    Some(writer)
}

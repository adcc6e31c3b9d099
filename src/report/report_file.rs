//! The output file of a report. It is written atomically, and replaces only an earlier report or an empty file.

use std::fmt::Display;
use std::fs::{self, File};
use std::io::{self, ErrorKind, Read, Write};
use std::path::{Path, PathBuf};

use super::{csv, html, junit};
use crate::base::fs::AtomicFile;
use crate::base::parse::InputError;

/// The first bytes of each report format, which distinguish a report from any other file.
const FILE_SIGNATURES: [&str; 3] = [html::FILE_SIGNATURE, junit::FILE_SIGNATURE, csv::FILE_SIGNATURE];
const MAX_SIGNATURE_BYTES: u64 = 512;

/// A path that a report may be written to.
#[derive(Clone, Debug)]
pub struct ReportFile {
    /// As the user gave it.
    path: PathBuf,
    /// Absolute, with symbolic links resolved.
    resolved_path: PathBuf,
}

impl ReportFile {
    /// Checks that `path` can be written, and creates its directory. Call it before the run, so that it fails early.
    pub fn reserve_path(path: &Path) -> Result<ReportFile, InputError> {
        let mut file = ReportFile { path: path.to_owned(), resolved_path: path.to_owned() };
        file.check_replaceable()?;
        file.resolved_path = prepare_path(path).map_err(|error| file.make_write_error(error))?;
        file.create_temp_file()?;
        Ok(file)
    }

    pub fn get_path(&self) -> &Path {
        &self.path
    }

    /// Whether `other_path` names the same file.
    pub fn is_same_file(&self, other_path: &Path) -> bool {
        resolve_path(other_path).is_ok_and(|other_path| other_path == self.resolved_path)
    }

    pub fn write(&self, text: &str) -> Result<(), InputError> {
        let mut temp_file = self.create_temp_file()?;
        temp_file.write_all(text.as_bytes()).map_err(|error| self.make_write_error(error))?;
        self.commit_temp_file(temp_file)
    }

    pub(super) fn create_temp_file(&self) -> Result<AtomicFile, InputError> {
        // The full error would name the temporary file.
        AtomicFile::create_temporary(&self.resolved_path).map_err(|error| self.make_write_error(error.kind()))
    }

    pub(super) fn commit_temp_file(&self, temp_file: AtomicFile) -> Result<(), InputError> {
        // Another process may have created the file during the run.
        self.check_replaceable()?;
        if let Ok(metadata) = fs::metadata(&self.resolved_path) {
            temp_file
                .as_file()
                .set_permissions(metadata.permissions())
                .map_err(|error| self.make_write_error(error))?;
        }
        temp_file.commit_file().map_err(|error| self.make_write_error(error))
    }

    pub(super) fn make_write_error(&self, cause: impl Display) -> InputError {
        InputError::from_location(self.path.display(), format_args!("the report cannot be written: {cause}"))
    }

    fn check_replaceable(&self) -> Result<(), InputError> {
        match fs::metadata(&self.resolved_path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(()),
            Ok(metadata) if !metadata.is_file() => return Err(self.make_write_error("this is not a regular file")),
            _ => {}
        }
        let mut prefix = Vec::new();
        File::open(&self.resolved_path)
            .and_then(|file| file.take(MAX_SIGNATURE_BYTES).read_to_end(&mut prefix))
            .map_err(|error| self.make_write_error(error))?;
        if prefix.is_empty() || FILE_SIGNATURES.iter().any(|signature| prefix.starts_with(signature.as_bytes())) {
            return Ok(());
        }
        Err(InputError::from_location(
            self.path.display(),
            "exists and is not a gsmrig report, so it is never overwritten",
        ))
    }
}

/// Creates the directory of `path`, and returns the resolved path.
fn prepare_path(path: &Path) -> io::Result<PathBuf> {
    if path.as_os_str().as_encoded_bytes().ends_with(b"/") {
        return Err(ErrorKind::IsADirectory.into());
    }
    if let Some(directory) = path.parent() {
        fs::create_dir_all(directory)?;
    }
    resolve_path(path)
}

/// Canonicalizes `path`, or only its directory if the file does not exist.
fn resolve_path(path: &Path) -> io::Result<PathBuf> {
    path.canonicalize().or_else(|_| {
        let path = std::path::absolute(path)?;
        let (directory, file_name) = path.parent().zip(path.file_name()).ok_or(ErrorKind::IsADirectory)?;
        Ok(directory.canonicalize()?.join(file_name))
    })
}

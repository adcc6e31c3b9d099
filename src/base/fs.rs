//! Atomic file replacement: a reader sees either the previous content or the complete new content.

use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

const TEMP_FILE_PREFIX: &str = ".gsmrig-";

/// Creates or replaces `path` atomically. The parent directory must exist.
pub fn write_atomic(path: &Path, content: &[u8]) -> io::Result<()> {
    let mut file = AtomicFile::create_temporary(path)?;
    file.write_all(content)?;
    file.commit_file()
}

/// A temporary file that replaces its destination on `commit_file`, and is deleted if it is dropped before that.
pub struct AtomicFile {
    temp_file: NamedTempFile,
    destination: PathBuf,
}

impl AtomicFile {
    /// Creates the temporary file beside `destination`, with the default permissions of a new file.
    pub fn create_temporary(destination: &Path) -> io::Result<AtomicFile> {
        AtomicFile::create_in(get_parent_directory(destination), destination)
    }

    /// Creates the temporary file in `temp_directory`, which must be on the file system of `destination`.
    pub fn create_in(temp_directory: &Path, destination: &Path) -> io::Result<AtomicFile> {
        let mut builder = tempfile::Builder::new();
        let temp_file = builder.prefix(TEMP_FILE_PREFIX).make_in(temp_directory, |path| File::create_new(path))?;
        Ok(AtomicFile { temp_file, destination: destination.to_owned() })
    }

    /// Creates the temporary file beside `destination`, readable only by its owner.
    pub fn create_private(destination: &Path) -> io::Result<AtomicFile> {
        let temp_file = NamedTempFile::with_prefix_in(TEMP_FILE_PREFIX, get_parent_directory(destination))?;
        Ok(AtomicFile { temp_file, destination: destination.to_owned() })
    }

    /// Returns the temporary file, for example to set its permissions.
    pub fn as_file(&self) -> &File {
        self.temp_file.as_file()
    }

    /// Renames the temporary file to the destination.
    pub fn commit_file(self) -> io::Result<()> {
        self.temp_file.persist(self.destination)?;
        Ok(())
    }

    /// Like `commit_file`, but fails if the destination exists.
    pub fn commit_new_file(self) -> io::Result<()> {
        self.temp_file.persist_noclobber(self.destination)?;
        Ok(())
    }

    /// Commits, and syncs the file and its directory so that the change survives a power failure.
    pub fn commit_durably(self) -> io::Result<()> {
        let directory = File::open(get_parent_directory(&self.destination))?;
        self.as_file().sync_all()?;
        self.commit_file()?;
        directory.sync_all()
    }
}

impl Write for AtomicFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.as_file().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.as_file().flush()
    }
}

fn get_parent_directory(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.is_empty()).unwrap_or(Path::new("."))
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn destination_changes_only_on_commit() {
        let directory = tempfile::tempdir().unwrap();
        let path = directory.path().join("file");
        write_atomic(&path, b"first").unwrap();

        let mut uncommitted = AtomicFile::create_temporary(&path).unwrap();
        uncommitted.write_all(b"second").unwrap();
        drop(uncommitted);
        assert_eq!(fs::read(&path).unwrap(), b"first");

        write_atomic(&path, b"third").unwrap();
        assert_eq!(fs::read(&path).unwrap(), b"third");
        assert_eq!(fs::read_dir(directory.path()).unwrap().count(), 1);
    }
}

//! File operations that depend on the operating system.

pub mod log_file;

use std::fs::{DirBuilder, File, Metadata, Permissions};
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt, fchown};
use std::path::Path;

use rustix::fs::{Access, access};

/// Identifies a file independently of its path.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FileId {
    device: u64,
    inode: u64,
}

pub fn get_file_id(metadata: &Metadata) -> FileId {
    FileId { device: metadata.dev(), inode: metadata.ino() }
}

/// Creates `path` and its missing parents, accessible to the owner only. An existing directory is not changed.
pub fn create_private_directory(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}

pub fn check_write_access(path: &Path) -> io::Result<()> {
    Ok(access(path, Access::WRITE_OK)?)
}

/// Gives `file` the owner, group and read and write permissions of `directory`, as far as this user may.
pub fn inherit_directory_access(file: &File, directory: &Path) {
    let Ok(metadata) = directory.metadata() else { return };
    // Only root may change the owner, only a member the group, and some file systems store neither.
    _ = fchown(file, Some(metadata.uid()), None);
    _ = fchown(file, None, Some(metadata.gid()));
    _ = file.set_permissions(Permissions::from_mode(metadata.mode() & 0o664));
}

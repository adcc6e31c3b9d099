//! Finds the processes that have a device open, through `/proc`. Those of other users are visible to root only.

use std::path::{Path, PathBuf};
use std::{fmt, fs};

use crate::base::text::escape_control_chars;
use crate::host::fs::get_file_id;

#[derive(PartialEq)]
pub struct Holder {
    pid: u32,
    name: String,
}

impl fmt::Display for Holder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} (process {})", escape_control_chars(&self.name), self.pid)
    }
}

/// Returns `N` for `/dev/pts/N`.
pub fn get_pty_index(device: &Path) -> Option<&str> {
    device.strip_prefix("/dev/pts").ok()?.to_str()
}

/// Returns the other processes that use `device`, which must be a canonical path.
///
/// The process that holds the master side of a pseudo-terminal is the modem, so it is not included.
pub fn find_holders(device: &Path) -> Vec<Holder> {
    let inspect_process = |process: PathBuf| {
        let pid = process.file_name()?.to_str()?.parse().ok().filter(|&pid| pid != std::process::id())?;
        let is_holder = list_directory(&process.join("fd")).any(|fd| refers_to_device(&fd, device));
        if !is_holder || get_pty_index(device).is_some_and(|index| holds_pty_master(&process, index)) {
            return None;
        }
        let name = String::from_utf8_lossy(&fs::read(process.join("comm")).ok()?).trim().to_owned();
        Some(Holder { pid, name })
    };
    list_directory(Path::new("/proc")).filter_map(inspect_process).collect()
}

/// Compares the path first, since `stat` on an arbitrary file can block. In a container the same path is another device.
fn refers_to_device(fd_link: &Path, device: &Path) -> bool {
    let read_file_id = |path: &Path| fs::metadata(path).ok().map(|metadata| get_file_id(&metadata));
    fs::read_link(fd_link).is_ok_and(|target| target == device) && read_file_id(fd_link) == read_file_id(device)
}

fn holds_pty_master(process: &Path, pty_index: &str) -> bool {
    list_directory(&process.join("fd")).any(|fd_link| {
        if !fs::read_link(&fd_link).is_ok_and(|target| target.ends_with("ptmx")) {
            return false;
        }
        let info_path = process.join("fdinfo").join(fd_link.file_name().unwrap_or_default());
        let info = fs::read_to_string(info_path).unwrap_or_default();
        // Where the kernel does not give the index, any master counts.
        info.lines().find_map(|line| line.strip_prefix("tty-index:")).is_none_or(|index| index.trim() == pty_index)
    })
}

fn list_directory(directory: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(directory).into_iter().flatten().flatten().map(|entry| entry.path())
}

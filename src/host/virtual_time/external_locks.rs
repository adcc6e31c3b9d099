//! Detects file locks that a process outside the tree holds. Time must not jump while the program waits for one.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::os::unix::fs::MetadataExt;

use super::abi::SECOND;
use super::tracee::{TaskId, Tracee};

/// A file whose locks were all internal is not examined again for this much virtual time.
const RECHECK_INTERVAL: u64 = SECOND;

#[derive(Default)]
pub struct ExternalLocks {
    /// The virtual time of the next examination, by inode.
    recheck_times: BTreeMap<u64, u64>,
}

impl ExternalLocks {
    /// Returns the path of the file `fd` of `tracee`, if it has a lock that none of `process_ids` holds.
    pub fn find_locked_file(
        &mut self,
        tracee: Tracee,
        fd: u64,
        now: u64,
        process_ids: impl Iterator<Item = TaskId>,
    ) -> Option<String> {
        let link = format!("/proc/{}/fd/{fd}", tracee.0);
        let inode = fs::metadata(&link).ok()?.ino();
        if self.recheck_times.get(&inode).is_some_and(|&time| now < time) {
            return None;
        }
        let entries = process_ids.filter_map(|id| fs::read_dir(format!("/proc/{id}/fdinfo")).ok()).flatten().flatten();
        let descriptor_info: String = entries.filter_map(|entry| fs::read_to_string(entry.path()).ok()).collect();
        let internal_locks = parse_locks(&descriptor_info, inode);
        if parse_locks(&fs::read_to_string("/proc/locks").ok()?, inode).is_subset(&internal_locks) {
            self.recheck_times.insert(inode, now + RECHECK_INTERVAL);
            return None;
        }
        Some(fs::read_link(link).ok()?.display().to_string())
    }
}

/// Returns the description of each granted lock on `inode`, from lines such as `1: POSIX ADVISORY WRITE 7 08:01:42 0 EOF`.
fn parse_locks(text: &str, inode: u64) -> BTreeSet<&str> {
    let inode_field = format!(":{inode} ");
    let granted_lines = text.lines().filter(|line| line.contains(&inode_field) && !line.contains("->"));
    granted_lines.filter_map(|line| Some(line.split_once(": ")?.1)).collect()
}

//! File timestamps. The files keep their real ones, and those from this scenario are translated when they are read.

use crate::abi::*;
use crate::sys::*;

pub fn handle_open(call: Call) -> i64 {
    let flags = call.args[if call.number == nr::OPENAT { 2 } else { 1 }];
    if call.number != nr::CREAT && flags & TRAPPED_OPEN_FLAGS == 0 {
        return call.run();
    }
    let result = call.run_with_activity(activity::DIRECTORY);
    if result >= 0 {
        let status = FileStatus::from_descriptor(result as u64);
        if status.get_kind() == FileKind::Regular && status.size == 0 {
            get_shared().record_file_change(status.inode);
        }
    }
    result
}

pub fn handle_utimensat(call: Call) -> i64 {
    let [directory_fd, path, _, flags, ..] = call.args;
    let result = call.run();
    let mut status = FileStatus::default();
    if path == 0 {
        status = FileStatus::from_descriptor(directory_fd);
    } else {
        syscall(nr::NEWFSTATAT, [directory_fd, path, get_mut_address(&mut status), flags]);
    }
    if result == 0 {
        get_shared().record_file_change(status.inode);
    }
    result
}

pub fn handle_stat(call: Call) -> i64 {
    let result = call.run();
    if result != 0 {
        return result;
    }
    if call.number == nr::STATX {
        // The offsets of `stx_mode`, `stx_ino` and the four timestamps.
        let address = call.args[4];
        translate_times(load::<u16>(address + 28).into(), load(address + 32), address + 64, 4);
    } else {
        let address = call.args[if call.number == nr::NEWFSTATAT { 2 } else { 1 }];
        let status: FileStatus = load(address);
        translate_times(status.mode, status.inode, address + core::mem::offset_of!(FileStatus, times) as u64, 3);
    }
    0
}

/// Rewrites `count` timestamps at `first_address`. A directory that has changed in this scenario is always dated now.
fn translate_times(mode: u32, inode: u64, first_address: u64, count: u64) {
    let shared = get_shared();
    for address in (0..count).map(|index| first_address + index * size_of::<TimeValue>() as u64) {
        if load::<TimeValue>(address).to_nanoseconds(1) >= Some(shared.real_start.get()) {
            let time = if mode & S_IFMT == S_IFREG { shared.get_file_time(inode) } else { shared.now.get() };
            store(address, TimeValue::from_nanoseconds(REALTIME_EPOCH + time, 1));
        }
    }
}

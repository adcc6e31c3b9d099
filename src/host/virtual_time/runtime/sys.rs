//! System calls, memory access and the kernel's constants.

use core::arch::asm;

use crate::abi::{SHARED_ADDRESS, SharedState, TRAPPED_GATE, TimeValue, nr, request};

pub const EINTR: i64 = -4;
pub const EAGAIN: i64 = -11;
pub const EACCES: i64 = -13;
pub const EINVAL: i64 = -22;
pub const EMFILE: i64 = -24;
pub const ENOMSG: i64 = -42;
pub const ETIMEDOUT: i64 = -110;
pub const EINPROGRESS: i64 = -115;

pub const POLLIN: u16 = 1;
pub const POLLPRI: u16 = 2;
pub const POLLOUT: u16 = 4;
const O_NONBLOCK: u64 = 0o4000;
const F_GETFL: u64 = 3;
const F_SETFL: u64 = 4;

pub static ZERO_TIMEOUT: TimeValue = TimeValue { seconds: 0, fraction: 0 };

/// A system call, in the layout that the entry code pushes.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Call {
    pub number: u64,
    pub args: [u64; 6],
}

impl Call {
    #[inline(always)]
    pub fn new<const COUNT: usize>(number: u64, values: [u64; COUNT]) -> Call {
        Call { number, args: core::array::from_fn(|index| if index < COUNT { values[index] } else { 0 }) }
    }

    #[inline(always)]
    pub fn with_arg(mut self, index: usize, value: u64) -> Call {
        self.args[index] = value;
        self
    }

    /// Runs the call in the kernel.
    #[inline(always)]
    pub fn run(self) -> i64 {
        let result;
        // SAFETY: the arguments are the program's own, or point to live locals. `syscall` clobbers rcx and r11.
        unsafe {
            asm!(
                "syscall",
                inlateout("rax") self.number => result,
                in("rdi") self.args[0], in("rsi") self.args[1], in("rdx") self.args[2],
                in("r10") self.args[3], in("r8") self.args[4], in("r9") self.args[5],
                lateout("rcx") _, lateout("r11") _, options(nostack),
            );
        }
        result
    }

    /// Runs the call through the seccomp filter, so that the supervisor can intercept it.
    pub fn run_filtered(self) -> i64 {
        let result;
        // SAFETY: the gate is `syscall; ret`. The supervisor may also change rdi, when it restarts a request.
        unsafe {
            asm!(
                "call r11",
                inlateout("r11") TRAPPED_GATE => _, inlateout("rax") self.number => result,
                inlateout("rdi") self.args[0] => _, in("rsi") self.args[1], in("rdx") self.args[2],
                in("r10") self.args[3], in("r8") self.args[4], in("r9") self.args[5],
                lateout("rcx") _,
            );
        }
        result
    }

    /// Runs the call, and if it succeeds adds `activity_bits` for the rig.
    pub fn run_with_activity(self, activity_bits: u64) -> i64 {
        let result = self.run();
        if result >= 0 {
            get_shared().add_activity(activity_bits);
        }
        result
    }

    /// Runs the call with `O_NONBLOCK` set on `fd` for its duration.
    pub fn run_nonblocking(self, fd: u64) -> i64 {
        let flags = syscall(nr::FCNTL, [fd, F_GETFL]) as u64;
        if flags & O_NONBLOCK != 0 {
            return self.run();
        }
        syscall(nr::FCNTL, [fd, F_SETFL, flags | O_NONBLOCK]);
        let result = self.run();
        syscall(nr::FCNTL, [fd, F_SETFL, flags]);
        result
    }
}

#[inline(always)]
pub fn syscall<const COUNT: usize>(number: u64, args: [u64; COUNT]) -> i64 {
    Call::new(number, args).run()
}

/// Sends one of [`crate::abi::request`] to the supervisor.
pub fn send_request<const COUNT: usize>(args: [u64; COUNT]) -> i64 {
    Call::new(nr::GETITIMER, args).run_filtered()
}

pub fn get_shared() -> &'static SharedState {
    // SAFETY: `start_process` maps the state before the program runs, and all its fields are atomics.
    unsafe { &*(SHARED_ADDRESS as *const SharedState) }
}

pub fn load<T: Copy>(address: u64) -> T {
    // SAFETY: see the crate's documentation. Every `T` in use consists of integers.
    unsafe { (address as *const T).read_unaligned() }
}

pub fn store<T: Copy>(address: u64, value: T) {
    // SAFETY: see the crate's documentation.
    unsafe { (address as *mut T).write_unaligned(value) }
}

/// Stores `value` unless `address` is null.
pub fn store_optional<T: Copy>(address: u64, value: T) {
    if address != 0 {
        store(address, value);
    }
}

pub fn get_address<T>(value: &T) -> u64 {
    value as *const T as u64
}

pub fn get_mut_address<T>(value: &mut T) -> u64 {
    value as *mut T as u64
}

pub fn is_nonblocking(fd: u64) -> bool {
    syscall(nr::FCNTL, [fd, F_GETFL]) as u64 & O_NONBLOCK != 0
}

#[derive(Clone, Copy)]
#[repr(C)]
pub struct PollEntry {
    pub fd: i32,
    pub events: u16,
    pub returned_events: u16,
}

/// The events of `fd` that are ready now, among `events` and the error conditions.
pub fn poll_descriptor(fd: u64, events: u16) -> u16 {
    let mut entry = PollEntry { fd: fd as i32, events, returned_events: 0 };
    syscall(nr::POLL, [get_mut_address(&mut entry), 1, 0]);
    entry.returned_events
}

#[derive(Clone, Copy, PartialEq)]
pub enum FileKind {
    Regular,
    Terminal,
    Socket,
    /// `/dev/random` or `/dev/urandom`.
    Random,
    /// A pipe, an eventfd or the like.
    OtherStream,
    /// `/dev/null`, a directory, an invalid descriptor or the like.
    NeverBlocks,
}

/// `struct stat`
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct FileStatus {
    device: u64,
    pub inode: u64,
    link_count: u64,
    pub mode: u32,
    owner: [u32; 3],
    special_device: u64,
    pub size: u64,
    blocks: [u64; 2],
    pub times: [TimeValue; 3],
    reserved: [u64; 3],
}

pub const S_IFMT: u32 = 0o170000;
pub const S_IFREG: u32 = 0o100000;
const S_IFIFO: u32 = 0o010000;

impl FileStatus {
    pub fn from_descriptor(fd: u64) -> FileStatus {
        const S_IFDIR: u32 = 0o040000;
        let mut status = FileStatus { mode: S_IFDIR, ..FileStatus::default() };
        syscall(nr::FSTAT, [fd, get_mut_address(&mut status)]);
        status
    }

    /// Reports `fd`, which has this status, to the supervisor if it is a FIFO in a file system, not a pipe.
    pub fn report_named_fifo(&self, fd: u64) {
        const FSTATFS: u64 = 138;
        const PIPEFS_MAGIC: u64 = 0x5049_5045;
        if self.mode & S_IFMT == S_IFIFO {
            // `struct statfs`, which starts with the type of the file system.
            let mut file_system = [0u64; 15];
            syscall(FSTATFS, [fd, get_mut_address(&mut file_system)]);
            if file_system[0] != PIPEFS_MAGIC {
                send_request([request::FIFO_USED, fd]);
            }
        }
    }

    pub fn get_kind(&self) -> FileKind {
        const S_IFCHR: u32 = 0o020000;
        const S_IFSOCK: u32 = 0o140000;
        let major = self.special_device >> 8 & 0xfff;
        let minor = self.special_device & 0xff;
        match (self.mode & S_IFMT, major, minor) {
            (S_IFREG, ..) => FileKind::Regular,
            (S_IFSOCK, ..) => FileKind::Socket,
            (S_IFIFO | 0, ..) => FileKind::OtherStream,
            (S_IFCHR, 1, 8 | 9) => FileKind::Random,
            (S_IFCHR, 1, _) => FileKind::NeverBlocks,
            (S_IFCHR, ..) => FileKind::Terminal,
            _ => FileKind::NeverBlocks,
        }
    }
}

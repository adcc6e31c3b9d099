//! The ABI between the supervisor and the in-process runtime: addresses, shared memory, requests and system calls.
//!
//! This file is compiled twice: into gsmrig, and into the freestanding runtime. Each uses a part of it.
#![allow(dead_code)]

use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicBool, AtomicU64};

pub const PAGE_SIZE: u64 = 4096;

/// Where the runtime is mapped in every traced process. `runtime/link.ld` repeats this value.
pub const IMAGE_ADDRESS: u64 = 0x6800_0000;
pub const IMAGE_SIZE: u64 = 0x2_0000;
/// Runs once after each `execve`.
pub const START_ENTRY: u64 = IMAGE_ADDRESS;
/// Runs a system call that the supervisor has redirected, on a stack of the runtime. `rcx` is the return address.
pub const REDIRECT_ENTRY: u64 = IMAGE_ADDRESS + 8;
/// Runs a system call for a patched call site, on the caller's stack. `rcx` is the return address.
pub const PATCH_ENTRY: u64 = IMAGE_ADDRESS + 16;
/// The runtime's only `syscall` instruction that the seccomp filter traps.
pub const TRAPPED_GATE: u64 = IMAGE_ADDRESS + 24;
/// The seccomp filter allows every system call from here to the end of the image.
pub const UNFILTERED_START: u64 = IMAGE_ADDRESS + 64;

pub const SHARED_ADDRESS: u64 = IMAGE_ADDRESS + IMAGE_SIZE;
pub const SHARED_SIZE: u64 = (size_of::<SharedState>() as u64).next_multiple_of(PAGE_SIZE);
/// A page for the stubs of call sites in executables that are not position independent.
pub const LOW_STUB_PAGE: u64 = SHARED_ADDRESS + SHARED_SIZE;
/// Memory of one process. Its first word is the address of the stub page next to the shared libraries.
pub const PRIVATE_ADDRESS: u64 = LOW_STUB_PAGE + PAGE_SIZE;
pub const STACKS_ADDRESS: u64 = PRIVATE_ADDRESS + PAGE_SIZE;
pub const STACK_SIZE: u64 = 128 << 10;
pub const STACK_COUNT: u64 = 1024;

/// The epoll instance in which waiting threads register their descriptors. Every traced process inherits it.
pub const READINESS_FD: u64 = 1022;
/// The memory file with the image and the shared state.
pub const MEMORY_FD: u64 = 1023;

pub const MICROSECOND: u64 = 1000;
pub const MILLISECOND: u64 = 1_000_000;
pub const SECOND: u64 = 1_000_000_000;
/// A deadline that never passes.
pub const NEVER: u64 = u64::MAX;
/// `CLOCK_REALTIME` at the start of a scenario: 2024-01-15T12:00:00Z, as on the simulated network.
pub const REALTIME_EPOCH: u64 = 1_705_320_000 * SECOND;
/// `CLOCK_MONOTONIC` at the start of a scenario. Programs treat a value near zero as "not set".
pub const MONOTONIC_EPOCH: u64 = 100_000 * SECOND;
/// Added to each positive timeout, as the kernel does, so that a loop that rounds its timeout down terminates.
pub const TIMER_SLACK: u64 = 50 * MICROSECOND;

/// The kernel's internal result for a call that is restarted after a handler with `SA_RESTART`.
pub const ERESTARTSYS: i64 = 512;
/// The same for a call that every handler interrupts.
pub const ERESTARTNOHAND: i64 = 514;

pub const FIONREAD: u64 = 0x541B;
/// `TCSETSF` and `TCFLSH`, which discard data, and `FIONREAD`, which polls.
pub const TRAPPED_IOCTLS: [u64; 3] = [0x5404, 0x540B, FIONREAD];
/// `O_CREAT` and `O_TRUNC`
pub const TRAPPED_OPEN_FLAGS: u64 = 0o1100;

/// A request is a `getitimer` call with one of these as its first argument, which the kernel rejects harmlessly.
pub mod request {
    /// Does nothing. It replaces a `WAIT` that the kernel restarts after a signal.
    pub const RESUME: u64 = 0x6700;
    /// Lets the rig and other threads run.
    pub const YIELD: u64 = 0x6701;
    /// Arguments: the deadline, the descriptor masks for reading and for writing, and the restart code.
    pub const WAIT: u64 = 0x6702;
    /// Makes the waiting threads of this process compute their deadlines again.
    pub const WAKE_PROCESS: u64 = 0x6703;
    /// Arguments: a socket address that this process has bound, and its length.
    pub const SOCKET_BOUND: u64 = 0x6704;
    /// Arguments: the address of a socket's peer, its length, and the socket's inode.
    pub const SOCKET_CONNECTED: u64 = 0x6705;
    /// Argument: the inode of the socket or FIFO.
    pub const STREAM_CLOSED: u64 = 0x6706;
    /// Arguments: a descriptor that is not ready, and 1 if the call does not block.
    pub const NOT_READY: u64 = 0x6707;
    /// Argument: the descriptor of a named FIFO that the program reads, writes or waits for.
    pub const FIFO_USED: u64 = 0x6708;
    /// Argument: the descriptor of a file that could not be locked.
    pub const LOCK_BUSY: u64 = 0x6709;
}

/// Bits of [`SharedState::activity`].
pub mod activity {
    /// A terminal, pipe or socket has changed.
    pub const STREAM: u64 = 1;
    /// A regular file has been written.
    pub const FILE_CONTENT: u64 = 2;
    /// A directory has a new entry.
    pub const DIRECTORY: u64 = 4;
}

/// A set of descriptors is passed as a 64-bit mask. A collision only causes a redundant retry.
pub const fn get_descriptor_bit(fd: u64) -> u64 {
    1 << (fd % 64)
}

/// The value of the clock `clock_id` at the start of a scenario, or `None` if it counts CPU time.
pub const fn get_clock_epoch(clock_id: i32) -> Option<u64> {
    match clock_id {
        // REALTIME, REALTIME_COARSE, REALTIME_ALARM and TAI
        0 | 5 | 8 | 11 => Some(REALTIME_EPOCH),
        // MONOTONIC, MONOTONIC_RAW, MONOTONIC_COARSE, BOOTTIME and BOOTTIME_ALARM
        1 | 4 | 6 | 7 | 9 => Some(MONOTONIC_EPOCH),
        _ => None,
    }
}

/// A `timespec`, or with a `unit` of one microsecond a `timeval`.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct TimeValue {
    pub seconds: i64,
    pub fraction: i64,
}

impl TimeValue {
    pub const fn from_nanoseconds(nanoseconds: u64, unit: u64) -> TimeValue {
        TimeValue { seconds: (nanoseconds / SECOND) as i64, fraction: (nanoseconds % SECOND / unit) as i64 }
    }

    /// `None` if a field is negative.
    pub const fn to_nanoseconds(self, unit: u64) -> Option<u64> {
        if self.seconds < 0 || self.fraction < 0 {
            return None;
        }
        Some((self.seconds as u64).saturating_mul(SECOND).saturating_add((self.fraction as u64).saturating_mul(unit)))
    }
}

/// The kinds of call that do not block. The value is how strongly a run of them suggests a busy loop.
#[derive(Clone, Copy, PartialEq)]
pub enum CallCost {
    Work = 1,
    ClockRead = 16,
    EmptyPoll = 128,
}

/// Up to this spin level, a clock read takes 1 µs and other work takes no time.
const SPIN_THRESHOLD: u64 = 1 << 15;
/// Past the threshold, the time for a call doubles with each such increase of the level.
const SPIN_DOUBLING: u64 = 1 << 14;
/// An empty poll takes at least the duration of its busy loop divided by this, so that any deadline is soon reached.
const SPIN_TIME_DIVISOR: u64 = 10_000;
/// A thread yields when the costs of its calls add up to this.
const TIME_SLICE: u64 = 4096;
const FILE_TIME_SLOTS: usize = 1 << 14;
const FILE_TIME_PROBES: usize = 64;
pub const FILTER_CAPACITY: usize = 256;

/// A value in shared memory. One thread runs at a time, so relaxed ordering is enough.
#[repr(transparent)]
pub struct SharedWord(AtomicU64);

impl SharedWord {
    pub fn get(&self) -> u64 {
        self.0.load(Relaxed)
    }

    pub fn set(&self, value: u64) {
        self.0.store(value, Relaxed);
    }

    /// Returns the new value.
    pub fn add(&self, increment: u64) -> u64 {
        let value = self.get().wrapping_add(increment);
        self.set(value);
        value
    }
}

#[repr(C)]
pub struct FileTime {
    inode: SharedWord,
    modified_at: SharedWord,
}

/// Mapped into the supervisor and every traced process. Times are nanoseconds since the start of the scenario.
#[repr(C)]
pub struct SharedState {
    pub now: SharedWord,
    /// When the supervisor must run next. The runtime may advance `now` up to it.
    pub next_event: SharedWord,
    /// The bits of [`activity`] that the rig has not handled yet.
    pub activity: SharedWord,
    /// The sum of [`CallCost`]s since the program last slept or exchanged data with the rig.
    pub spin_level: SharedWord,
    /// The virtual time that those calls took.
    pub spin_time: SharedWord,
    /// The number of times that the whole program has slept.
    pub idle_count: SharedWord,
    /// The value of the CPU-time clocks.
    pub busy_time: SharedWord,
    /// Work and polling have separate slices, so that one more file access does not change the thread order.
    pub slice_work: SharedWord,
    pub slice_polling: SharedWord,
    /// If not zero, the running thread yields after this number of writes to streams.
    pub writes_until_yield: SharedWord,
    pub random_state: SharedWord,
    /// The number of the last intercepted system call, for error messages.
    pub last_call: SharedWord,
    /// The real `CLOCK_REALTIME` at the start. Later file timestamps are translated to virtual time.
    pub real_start: SharedWord,
    /// No other thread is runnable, so a wait that ends before `next_event` needs no supervisor.
    pub may_advance: AtomicBool,
    pub has_descriptor_waiters: AtomicBool,
    pub has_external_streams: AtomicBool,
    /// The rig waits for capacity to write, so a read counts as activity.
    pub reports_reads: AtomicBool,
    pub filter_length: SharedWord,
    pub filter: [SharedWord; FILTER_CAPACITY],
    file_times: [FileTime; FILE_TIME_SLOTS],
}

impl SharedState {
    pub fn add_activity(&self, bits: u64) {
        self.activity.set(self.activity.get() | bits);
    }

    /// Advances the clock for a call that does not block. Returns whether the thread must yield.
    pub fn charge_call(&self, cost: CallCost) -> bool {
        let level = self.spin_level.add(cost as u64);
        let doublings = level.saturating_sub(SPIN_THRESHOLD) / SPIN_DOUBLING;
        // Legitimate work makes many such calls too, so the limits stay near what a slow machine would take.
        let (duration, slice) = match cost {
            CallCost::Work if level < SPIN_THRESHOLD => (0, &self.slice_work),
            CallCost::Work => ((MICROSECOND / 16) << doublings.min(7), &self.slice_work),
            CallCost::ClockRead => (MICROSECOND << doublings.min(5), &self.slice_polling),
            CallCost::EmptyPoll => {
                ((MICROSECOND << doublings.min(10)).max(self.spin_time.get() / SPIN_TIME_DIVISOR), &self.slice_polling)
            }
        };
        let duration = duration.min(self.next_event.get().saturating_sub(self.now.get()).max(MICROSECOND));
        self.busy_time.add(duration);
        self.spin_time.add(duration);
        let is_event_due = self.now.add(duration) >= self.next_event.get() && duration > 0;
        slice.add(cost as u64) >= TIME_SLICE || is_event_due
    }

    pub fn reset_spin(&self) {
        self.spin_level.set(0);
        self.spin_time.set(0);
    }

    /// Advances the clock to `time`, while every thread waits.
    pub fn advance_idle(&self, time: u64) {
        let now = self.now.get();
        if time.saturating_sub(now) >= MILLISECOND {
            self.reset_spin();
            self.idle_count.add(1);
        }
        self.now.set(time.max(now));
    }

    /// The deadline of a relative timeout that starts now.
    pub fn get_deadline(&self, timeout: u64) -> u64 {
        let slack = if timeout == 0 { 0 } else { TIMER_SLACK };
        self.now.get().saturating_add(timeout).saturating_add(slack)
    }

    pub fn record_file_change(&self, inode: u64) {
        let entry = self.find_file_time(inode);
        entry.inode.set(inode);
        entry.modified_at.set(self.now.get());
    }

    /// When the file was last changed. A file with no recorded change is dated now.
    pub fn get_file_time(&self, inode: u64) -> u64 {
        if self.find_file_time(inode).inode.get() != inode {
            self.record_file_change(inode);
        }
        self.find_file_time(inode).modified_at.get()
    }

    /// The entry for `inode`, or a free one, or the one to evict.
    fn find_file_time(&self, inode: u64) -> &FileTime {
        let get_entry = |probe: usize| &self.file_times[(inode as usize).wrapping_add(probe) % FILE_TIME_SLOTS];
        let is_usable = |entry: &&FileTime| entry.inode.get() == inode || entry.inode.get() == 0;
        (0..FILE_TIME_PROBES).map(get_entry).find(is_usable).unwrap_or(get_entry(0))
    }
}

/// One step of SplitMix64.
pub fn generate_random(state: &SharedWord) -> u64 {
    let mut value = state.add(0x9E37_79B9_7F4A_7C15);
    value = (value ^ (value >> 30)).wrapping_mul(0xBF58_476D_1CE4_E5B9);
    value = (value ^ (value >> 27)).wrapping_mul(0x94D0_49BB_1331_11EB);
    value ^ (value >> 31)
}

macro_rules! define_system_calls {
    ($($group:ident { $($name:ident = $number:literal),* $(,)? })*) => {
        $(
            $(pub const $name: u64 = $number;)*
            pub const $group: &[u64] = &[$($name),*];
        )*
    };
}

/// System call numbers of x86-64, grouped by handler.
pub mod nr {
    define_system_calls! {
        HANDLED_BY_RUNTIME {
            READ = 0, WRITE = 1, CLOSE = 3, STAT = 4, FSTAT = 5, LSTAT = 6, POLL = 7, PWRITE = 18, READV = 19,
            WRITEV = 20, SELECT = 23, SCHED_YIELD = 24, PAUSE = 34, NANOSLEEP = 35, SENDFILE = 40, CONNECT = 42,
            ACCEPT = 43, SENDTO = 44, RECVFROM = 45, SENDMSG = 46, RECVMSG = 47, SHUTDOWN = 48, BIND = 49, LISTEN = 50,
            WAIT4 = 61, SEMOP = 65, MSGSND = 69, MSGRCV = 70, FLOCK = 73, RENAME = 82, MKDIR = 83, CREAT = 85,
            LINK = 86, SYMLINK = 88, GETTIMEOFDAY = 96, SYSINFO = 99, TIMES = 100, RT_SIGTIMEDWAIT = 128,
            RT_SIGSUSPEND = 130, TIME = 201, SEMTIMEDOP = 220, CLOCK_GETTIME = 228, CLOCK_NANOSLEEP = 230,
            EPOLL_WAIT = 232, MQ_TIMEDSEND = 242, MQ_TIMEDRECEIVE = 243, WAITID = 247, MKDIRAT = 258,
            NEWFSTATAT = 262, RENAMEAT = 264, LINKAT = 265, SYMLINKAT = 266, PSELECT6 = 270, PPOLL = 271,
            SPLICE = 275, UTIMENSAT = 280, EPOLL_PWAIT = 281, TIMERFD_CREATE = 283, TIMERFD_SETTIME = 286,
            TIMERFD_GETTIME = 287, ACCEPT4 = 288, RECVMMSG = 299, SENDMMSG = 307, RENAMEAT2 = 316, GETRANDOM = 318,
            STATX = 332, CLOSE_RANGE = 436, EPOLL_PWAIT2 = 441,
        }
        HANDLED_BY_RUNTIME_FOR_SOME_ARGUMENTS { OPEN = 2, IOCTL = 16, FCNTL = 72, OPENAT = 257 }
        HANDLED_BY_SUPERVISOR {
            GETITIMER = 36, ALARM = 37, SETITIMER = 38, EXIT = 60, KILL = 62, RT_SIGQUEUEINFO = 129, TKILL = 200,
            FUTEX = 202, TIMER_CREATE = 222, TIMER_SETTIME = 223, TIMER_GETTIME = 224, TIMER_GETOVERRUN = 225,
            TIMER_DELETE = 226, TGKILL = 234, RT_TGSIGQUEUEINFO = 297, PIDFD_SEND_SIGNAL = 424,
        }
        // These wait in ways that bypass the filter. Programs fall back when they fail with `ENOSYS`.
        DISABLED { IO_SETUP = 206, IO_URING_SETUP = 425, FUTEX_WAITV = 449, FUTEX_WAKE = 454, FUTEX_WAIT = 455 }
        NOT_INTERCEPTED {
            MMAP = 9, RT_SIGPROCMASK = 14, DUP2 = 33, GETSOCKNAME = 51, GETPEERNAME = 52, SETSOCKOPT = 54,
            GETSOCKOPT = 55, PRCTL = 157, EXIT_GROUP = 231, EPOLL_CTL = 233, EVENTFD2 = 290, DUP3 = 292,
        }
    }
}

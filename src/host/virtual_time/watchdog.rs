//! Limits in wall-clock time, for programs that keep virtual time from advancing.

use std::io;
use std::sync::Once;
use std::time::{Duration, Instant};

use syscalls::x86_64::Sysno;

use super::abi::SharedState;
use super::thread::Thread;
use super::tracee::Tracee;

/// How often a wait for the running thread is interrupted, to inspect that thread.
const TICK: libc::timespec = libc::timespec { tv_sec: 0, tv_nsec: 100_000_000 };
/// A thread is detached after this much CPU time without a stop, in ticks of 10 ms, or after this much wall time.
const DETACH_CPU_TICKS: u64 = 200;
const DETACH_TIMEOUT: Duration = Duration::from_secs(10);
/// The scenario ends with an error when a thread has not stopped, or the program has not slept, for this long.
const STALL_TIMEOUT: Duration = Duration::from_secs(20);
/// A livelock must also have used this much CPU time, in ticks of 10 ms.
const LIVELOCK_CPU_TICKS: u64 = 800;
const LIVELOCK_CHECK_INTERVAL: Duration = Duration::from_secs(1);
pub const MAX_THREAD_COUNT: usize = 512;
/// The maximum number of processes and threads created while the program neither sleeps nor makes progress.
const MAX_CREATED_COUNT: u64 = 20_000;

/// Why the program cannot be run any further.
#[derive(Debug, thiserror::Error)]
pub enum SupervisionError {
    #[error("`{0}` spins: it has made no system call that waits or reads a clock for {STALL_TIMEOUT:?} of wall time")]
    Spinning(String),
    #[error(
        "`{name}` has been blocked for {STALL_TIMEOUT:?} of wall time in the system call `{call}`, which virtual time does not model; try --clock wall"
    )]
    Blocked { name: String, call: String },
    #[error(
        "`{name}` is in a livelock or a busy loop: it has neither slept nor made progress for {STALL_TIMEOUT:?} of wall time, and its last system call was `{call}`"
    )]
    Livelock { name: String, call: String },
    #[error("`{0}` forks without end: the program has over {MAX_THREAD_COUNT} processes and threads")]
    TooManyThreads(String),
    #[error(
        "`{0}` forks without end: the program has created {MAX_CREATED_COUNT} processes and threads with no progress"
    )]
    EndlessForks(String),
    #[error("`{0}` cannot run under virtual time, which needs a readable x86-64 executable; use --clock wall")]
    UnsupportedExecutable(String),
    #[error("cannot wait for the program's threads")]
    Wait(#[from] io::Error),
}

fn get_call_name(number: u64) -> String {
    Sysno::new(number as usize).map_or_else(|| number.to_string(), |call| call.name().to_owned())
}

/// A thread that has not stopped since the last tick.
pub struct Stall {
    started_at: Instant,
    start_cpu_ticks: u64,
    was_sleeping: bool,
}

impl Stall {
    pub fn begin(tracee: Tracee) -> Stall {
        let (state, start_cpu_ticks) = tracee.read_state().unwrap_or_default();
        Stall { started_at: Instant::now(), start_cpu_ticks, was_sleeping: state == 'S' }
    }

    /// Inspects `tracee` again. Returns a description of its state if the other threads should no longer wait for it.
    pub fn find_reason_to_detach(&mut self, tracee: Tracee) -> Option<String> {
        let (state, cpu_ticks) = tracee.read_state()?;
        let was_sleeping = std::mem::replace(&mut self.was_sleeping, state == 'S');
        let name = tracee.get_name();
        if was_sleeping && state == 'S' {
            return Some(format!("`{name}` blocked in the system call `{}`", read_blocking_call(tracee)?));
        }
        let is_overdue =
            cpu_ticks >= self.start_cpu_ticks + DETACH_CPU_TICKS || self.started_at.elapsed() >= DETACH_TIMEOUT;
        is_overdue.then(|| format!("`{name}` computed for seconds with no system call"))
    }

    pub fn check_timeout(&self, tracee: Tracee) -> Result<(), SupervisionError> {
        if self.started_at.elapsed() < STALL_TIMEOUT {
            return Ok(());
        }
        Err(match read_blocking_call(tracee) {
            Some(call) => SupervisionError::Blocked { name: tracee.get_name(), call },
            None => SupervisionError::Spinning(tracee.get_name()),
        })
    }
}

fn read_blocking_call(tracee: Tracee) -> Option<String> {
    tracee.read_proc_file("syscall").split(' ').next()?.parse().ok().map(get_call_name)
}

/// Interrupts the blocking calls of the current thread at every tick, and tracks the program's progress.
pub struct Watchdog {
    timer: libc::timer_t,
    /// When the program last made progress or slept, and [`SharedState::idle_count`] at that time.
    progress_at: Instant,
    idle_count: u64,
    created_count: u64,
    peak_thread_count: usize,
    /// The time since `progress_at` at which the CPU time is read next, and its first reading.
    next_check_after: Duration,
    start_cpu_ticks: Option<u64>,
}

extern "C" fn ignore_tick(_: i32) {}

impl Watchdog {
    pub fn start() -> io::Result<Watchdog> {
        static HANDLER: Once = Once::new();
        let signal = libc::SIGRTMAX();
        // SAFETY: zero is valid for every field of these structures, and the handler does nothing. Without
        // `SA_RESTART` it interrupts `waitpid`. The timer signals only this thread, and `drop` deletes it.
        unsafe {
            HANDLER.call_once(|| {
                let mut action: libc::sigaction = std::mem::zeroed();
                action.sa_sigaction = ignore_tick as extern "C" fn(i32) as usize;
                libc::sigaction(signal, &action, std::ptr::null_mut());
            });
            let mut event: libc::sigevent = std::mem::zeroed();
            event.sigev_notify = libc::SIGEV_THREAD_ID;
            event.sigev_signo = signal;
            event.sigev_notify_thread_id = libc::gettid();
            let mut timer = std::ptr::null_mut();
            if libc::timer_create(libc::CLOCK_MONOTONIC, &mut event, &mut timer) != 0 {
                return Err(io::Error::last_os_error());
            }
            libc::timer_settime(
                timer,
                0,
                &libc::itimerspec { it_interval: TICK, it_value: TICK },
                std::ptr::null_mut(),
            );
            Ok(Watchdog {
                timer,
                progress_at: Instant::now(),
                idle_count: 0,
                created_count: 0,
                peak_thread_count: 0,
                next_check_after: LIVELOCK_CHECK_INTERVAL,
                start_cpu_ticks: None,
            })
        }
    }

    /// Sleeping counts as progress here, since it brings the scenario nearer to its own timeouts.
    pub fn record_progress(&mut self) {
        self.progress_at = Instant::now();
        self.created_count = 0;
        self.next_check_after = LIVELOCK_CHECK_INTERVAL;
        self.start_cpu_ticks = None;
    }

    pub fn count_created_task(&mut self, creator: Tracee, thread_count: usize) -> Result<(), SupervisionError> {
        self.created_count += 1;
        // A tree that grows is not in a livelock, and has its own limit.
        if thread_count > self.peak_thread_count {
            self.peak_thread_count = thread_count;
            self.record_progress();
        }
        if thread_count > MAX_THREAD_COUNT {
            return Err(SupervisionError::TooManyThreads(creator.get_name()));
        }
        if self.created_count > MAX_CREATED_COUNT {
            return Err(SupervisionError::EndlessForks(creator.get_name()));
        }
        Ok(())
    }

    /// Fails if the program has used much CPU time without sleeping. Wall time alone depends on the system load.
    pub fn check_livelock(&mut self, shared: &SharedState, threads: &[Thread]) -> Result<(), SupervisionError> {
        let idle_count = shared.idle_count.get();
        if std::mem::replace(&mut self.idle_count, idle_count) != idle_count {
            self.record_progress();
        }
        let stall_time = self.progress_at.elapsed();
        if stall_time < self.next_check_after {
            return Ok(());
        }
        self.next_check_after = (stall_time + LIVELOCK_CHECK_INTERVAL).max(STALL_TIMEOUT);
        let own_thread = Tracee(rustix::thread::gettid().as_raw_pid());
        let tasks = threads.iter().map(|thread| thread.tracee).chain([own_thread]);
        let cpu_ticks: u64 = tasks.filter_map(Tracee::read_state).map(|(_, ticks)| ticks).sum();
        let start_cpu_ticks = *self.start_cpu_ticks.get_or_insert(cpu_ticks);
        match threads.iter().find(|thread| thread.is_runnable()) {
            Some(thread) if cpu_ticks >= start_cpu_ticks + LIVELOCK_CPU_TICKS => Err(SupervisionError::Livelock {
                name: thread.tracee.get_name(),
                call: get_call_name(shared.last_call.get()),
            }),
            _ => Ok(()),
        }
    }
}

impl Drop for Watchdog {
    fn drop(&mut self) {
        // SAFETY: `start` created this timer, and nothing else deletes it.
        unsafe { libc::timer_delete(self.timer) };
    }
}

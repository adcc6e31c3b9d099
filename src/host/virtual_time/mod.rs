//! Discrete-event time for an unmodified process tree, on x86-64 Linux.
//!
//! A [`VirtualClock`] traces every thread of the tree with ptrace and runs exactly one at a time. A seccomp filter
//! traps the system calls that wait or read a clock. Most are redirected into a small runtime (`runtime/`) that is
//! mapped into each process: it attempts the call without blocking, and otherwise parks the thread with a virtual
//! deadline. Call sites in glibc are patched on first use, so that they reach the runtime with no stop. When no
//! thread is runnable, the clock jumps to the next deadline.
//!
//! This is the only module that allows `unsafe` code throughout.
#![allow(unsafe_code)]

mod abi;
mod affinity;
mod external;
mod external_locks;
mod filter;
mod futex;
mod namespace;
mod patch;
mod readiness;
mod scheduler;
mod shared_memory;
mod spawn;
mod stops;
mod support;
mod thread;
mod timers;
mod tracee;
mod watchdog;

use std::io;
use std::net::SocketAddr;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::process::{Command, ExitStatus};
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

pub use support::{Isolation, UnsupportedError, detect_support};

use self::abi::{MICROSECOND, NEVER, SECOND, activity};
use self::scheduler::Scheduler;
use super::clock::{Clock, WaitList};
use super::process::{FileChanges, ProcessHost, SpawnedProcess};
use crate::base::rng::Seed;
use crate::base::time::{Span, Time};
use crate::host::cancel::CancelToken;

/// The virtual time that processes get between SIGTERM and SIGKILL.
const TERMINATION_GRACE: u64 = 3 * SECOND;

/// The clock of one scenario, and the processes that run on it. Dropping it kills them.
///
/// It must stay on the thread that created it, which is the tracer.
pub struct VirtualClock {
    scheduler: Scheduler,
    /// Bits of [`activity`] that `take_file_changes` has not returned yet.
    file_activity: u64,
    /// A descriptor was ready after the last wait, and the rig may not have drained it.
    may_have_unread_input: bool,
}

impl VirtualClock {
    pub fn start(seed: Seed, isolation: Isolation, cancel_token: CancelToken) -> io::Result<VirtualClock> {
        Ok(VirtualClock {
            scheduler: Scheduler::new(seed, isolation, cancel_token)?,
            file_activity: 0,
            may_have_unread_input: true,
        })
    }
}

impl Clock for VirtualClock {
    const IS_VIRTUAL: bool = true;

    fn get_time(&self) -> Time {
        Time::START + Span::micros(self.scheduler.memory.now.get() / MICROSECOND)
    }

    fn wait_until(&mut self, deadline: Option<Time>, descriptors: &mut WaitList<'_>) -> io::Result<()> {
        if self.may_have_unread_input && descriptors.poll_descriptors(Some(Duration::ZERO))? {
            return Ok(());
        }
        let deadline = deadline.map_or(NEVER, |time| time.as_micros().saturating_mul(MICROSECOND));
        self.file_activity |= self.scheduler.run_until(deadline).map_err(io::Error::other)?;
        self.may_have_unread_input = descriptors.poll_descriptors(Some(Duration::ZERO))?;
        Ok(())
    }

    fn expect_reads(&mut self) {
        self.scheduler.memory.reports_reads.store(true, Relaxed);
    }

    fn record_exchange(&mut self) {
        self.scheduler.memory.reset_spin();
    }

    fn wait_for_close(&self) {
        spawn::wait_for_forks();
    }
}

impl ProcessHost for VirtualClock {
    fn spawn_process(&mut self, command: Command) -> io::Result<SpawnedProcess> {
        self.scheduler.spawn_process(command)
    }

    fn take_exit_status(&mut self, process_id: u32) -> Option<ExitStatus> {
        self.scheduler.exit_statuses.remove(&(process_id as i32))
    }

    fn has_live_processes(&self) -> bool {
        !self.scheduler.threads.is_empty()
    }

    fn take_file_changes(&mut self) -> FileChanges {
        let bits = std::mem::take(&mut self.file_activity);
        FileChanges {
            has_new_content: bits & activity::FILE_CONTENT != 0,
            has_new_entries: bits & activity::DIRECTORY != 0,
        }
    }

    fn record_file_write(&mut self, path: &Path) {
        if let Ok(metadata) = path.metadata() {
            self.scheduler.memory.record_file_change(metadata.ino());
        }
        self.file_activity |= activity::DIRECTORY;
    }

    fn register_modem_address(&mut self, address: &str) {
        match address.parse::<SocketAddr>() {
            Ok(address) => self.scheduler.external.add_internal_port(address.port()),
            Err(_) => self.scheduler.external.add_internal_path(address.as_bytes()),
        }
    }

    fn record_progress(&mut self) {
        self.scheduler.watchdog.record_progress();
    }

    fn get_nondeterminism(&self) -> Option<String> {
        self.scheduler.nondeterminism.clone()
    }

    fn kill_processes(&mut self, surviving_ids: &[u32]) -> io::Result<()> {
        self.may_have_unread_input = true;
        self.scheduler.kill_processes(surviving_ids).map_err(io::Error::other)
    }

    fn terminate_processes(&mut self) {
        self.scheduler.terminate_processes(TERMINATION_GRACE);
    }
}

//! A traced thread, and what it is waiting for.

use super::abi::NEVER;
use super::futex::FutexWait;
use super::readiness::DescriptorMasks;
use super::tracee::{TaskId, Tracee};
use super::watchdog::Stall;

pub enum ThreadState {
    /// Stopped, and ready to be resumed.
    Runnable,
    /// The one thread that executes.
    Running,
    /// Stopped in a call that the runtime attempts again when the thread is resumed.
    Parked { deadline: u64, descriptors: DescriptorMasks },
    /// Stopped in a futex wait.
    InFutex(Box<FutexWait>),
    /// Stopped until this child calls `execve` or exits.
    InVfork(TaskId),
    /// It runs concurrently with the others, since it did not stop: it spins, or blocks in a call that is not modelled.
    Detached(Stall),
    /// Killed, and not reaped yet.
    Dying,
    /// The leader of a process, which has exited before the other threads.
    Zombie,
}

pub struct Thread {
    pub tracee: Tracee,
    pub process_id: TaskId,
    /// The process that forked this thread's process, or 0 for one that the rig started.
    pub parent_id: TaskId,
    pub state: ThreadState,
    /// It may have a signal, so it runs before other threads. The kernel prefers the leader, which comes first.
    pub is_urgent: bool,
    /// Its wait includes a socket or FIFO whose peer is outside the process tree.
    pub awaits_external: bool,
    /// The futex wait from which it was woken only to receive signals.
    pub interrupted_wait: Option<Box<FutexWait>>,
}

impl Thread {
    pub fn new(thread_id: TaskId, process_id: TaskId, parent_id: TaskId) -> Thread {
        Thread {
            tracee: Tracee(thread_id),
            process_id,
            parent_id,
            state: ThreadState::Runnable,
            is_urgent: false,
            awaits_external: false,
            interrupted_wait: None,
        }
    }

    pub fn get_deadline(&self) -> u64 {
        match &self.state {
            ThreadState::Parked { deadline, .. } => *deadline,
            ThreadState::InFutex(wait) => wait.deadline,
            _ => NEVER,
        }
    }

    pub fn is_runnable(&self) -> bool {
        matches!(self.state, ThreadState::Runnable)
    }

    pub fn is_stopped(&self) -> bool {
        use ThreadState::*;
        matches!(self.state, Runnable | Parked { .. } | InFutex(_) | InVfork(_))
    }

    pub fn waits_for_descriptors(&self) -> bool {
        matches!(self.state, ThreadState::Parked { descriptors, .. } if !descriptors.is_empty())
    }

    /// Ends a wait. A futex call returns `futex_result`. Returns that futex wait, if it was one.
    pub fn wake(&mut self, futex_result: i64) -> Option<Box<FutexWait>> {
        match std::mem::replace(&mut self.state, ThreadState::Runnable) {
            ThreadState::Parked { .. } => self.awaits_external = false,
            ThreadState::InFutex(wait) => {
                self.tracee.skip_call(&wait.registers, futex_result);
                return Some(wait);
            }
            other_state => self.state = other_state,
        }
        None
    }

    /// Lets the kernel deliver any pending signal. Without one, this is a spurious wake-up, which callers tolerate.
    pub fn wake_for_signal(&mut self) {
        if let Some(wait) = self.wake(0) {
            self.interrupted_wait = Some(wait);
        }
        self.is_urgent = self.is_runnable();
    }
}

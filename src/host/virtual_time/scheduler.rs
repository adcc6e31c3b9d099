//! Decides which thread runs next, and advances the clock when none can.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::os::fd::AsRawFd;
use std::process::{Command, ExitStatus};
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use rustix::time::{ClockId, clock_gettime};

use super::abi::{MILLISECOND, SECOND};
use super::affinity::CpuPin;
use super::external::ExternalStreams;
use super::external_locks::ExternalLocks;
use super::namespace::{Namespace, skip_taken_pids};
use super::readiness::ReadinessQueue;
use super::shared_memory::SharedMemory;
use super::spawn::{SpawnOptions, begin_fork, spawn_traced};
use super::support::{Isolation, NamespaceMode};
use super::thread::{Thread, ThreadState};
use super::timers::Timer;
use super::tracee::{TaskId, send_signal, wait_for_status, wait_for_task};
use super::watchdog::{Stall, SupervisionError, Watchdog};
use crate::base::rng::{Rng, RngStream, Seed};
use crate::host::cancel::CancelToken;
use crate::host::clock::WaitList;
use crate::host::process::{SpawnedProcess, remove_shared_memory};

/// While other threads are runnable, a thread is preempted after a random number of writes up to this.
const MAX_WRITES_PER_SLICE: u64 = 8;
/// The longest real sleep while time follows the wall clock. Detached threads are checked after each.
const PACING_INTERVAL: u64 = 5 * MILLISECOND;
/// The first process id is drawn from this range, so that parallel scenarios seldom share a file named after it.
const FIRST_PIDS: std::ops::Range<u64> = 10_000..20_000;
/// The wall time that processes get between SIGTERM and SIGKILL.
const TERMINATION_TIMEOUT: Duration = Duration::from_secs(1);

pub struct Scheduler {
    pub(super) memory: SharedMemory,
    readiness: ReadinessQueue,
    /// In order of creation.
    pub(super) threads: Vec<Thread>,
    /// New tasks whose first stop was reported before their parent's clone stop.
    pub(super) early_tasks: BTreeSet<TaskId>,
    /// Of the processes that the rig started.
    pub(super) exit_statuses: BTreeMap<TaskId, ExitStatus>,
    pub(super) timers: Vec<Timer>,
    pub(super) futex_wait_count: u64,
    pub(super) external: ExternalStreams,
    pub(super) external_locks: ExternalLocks,
    /// Time follows the wall clock at least until then.
    pub(super) paced_until: u64,
    /// The wall time and the virtual time at which pacing began.
    pacing_origin: Option<(Instant, u64)>,
    /// Why this run may not be reproducible.
    pub(super) nondeterminism: Option<String>,
    /// `run_until` must return before time advances, although no thread has set an activity bit.
    pub(super) needs_attention: bool,
    pub(super) watchdog: Watchdog,
    /// Set once the processes have been sent SIGTERM.
    kill_at: Option<Instant>,
    cancel_token: CancelToken,
    rng: Rng,
    isolation: Isolation,
    namespace: Option<Namespace>,
    _cpu_pin: Option<CpuPin>,
}

impl Scheduler {
    pub fn new(seed: Seed, isolation: Isolation, cancel_token: CancelToken) -> io::Result<Scheduler> {
        let cpu_pin = CpuPin::pin_current_thread();
        let mut rng = Rng::new(seed, RngStream::Program);
        let memory = SharedMemory::create()?;
        memory.random_state.set(rng.next_u64());
        let real_time = clock_gettime(ClockId::RealtimeCoarse);
        memory.real_start.set(real_time.tv_sec as u64 * SECOND + real_time.tv_nsec as u64);
        super::filter::publish_filter(&memory);
        let last_pid = FIRST_PIDS.start + rng.next_below(FIRST_PIDS.end - FIRST_PIDS.start);
        let namespace = match isolation.namespace_mode {
            NamespaceMode::Unavailable => None,
            mode => {
                let _fork_guard = begin_fork();
                Some(Namespace::create(mode == NamespaceMode::Unprivileged, skip_taken_pids(last_pid))?)
            }
        };
        Ok(Scheduler {
            memory,
            readiness: ReadinessQueue::create()?,
            threads: Vec::new(),
            early_tasks: BTreeSet::new(),
            exit_statuses: BTreeMap::new(),
            timers: Vec::new(),
            futex_wait_count: 0,
            external: ExternalStreams::default(),
            external_locks: ExternalLocks::default(),
            paced_until: 0,
            pacing_origin: None,
            nondeterminism: None,
            needs_attention: false,
            watchdog: Watchdog::start()?,
            kill_at: None,
            cancel_token,
            rng,
            isolation,
            namespace,
            _cpu_pin: cpu_pin,
        })
    }

    /// The process first runs in the next `run_until`.
    pub fn spawn_process(&mut self, command: Command) -> io::Result<SpawnedProcess> {
        let options = SpawnOptions {
            namespace: self.namespace.as_ref().map(Namespace::get_entry),
            disables_address_randomization: self.isolation.disables_address_randomization,
            readiness_fd: self.readiness.get_descriptor().as_raw_fd(),
            memory_fd: self.memory.get_descriptor().as_raw_fd(),
        };
        let process = spawn_traced(command, options)?;
        let thread = Thread::new(process.id as TaskId, process.id as TaskId, 0);
        let tracee = thread.tracee;
        self.threads.push(thread);
        super::stops::prepare_executable(tracee, true).map_err(io::Error::other)?;
        Ok(process)
    }

    /// Runs the program until `deadline`, or until it has activity that the rig must handle.
    /// Returns the bits of [`super::abi::activity`] that it has set.
    pub fn run_until(&mut self, deadline: u64) -> Result<u64, SupervisionError> {
        let mut has_run = false;
        let mut busy_since = self.memory.now.get();
        loop {
            self.wake_due_threads();
            let has_runnable = self.threads.iter().any(Thread::is_runnable);
            let has_activity = self.memory.activity.get() != 0;
            if self.memory.now.get() >= deadline && (has_run || !has_runnable)
                || self.needs_attention
                || has_activity && (!has_runnable || self.memory.now.get() >= busy_since + MILLISECOND)
                || self.is_interrupted()
            {
                self.needs_attention = false;
                let activity = self.memory.activity.get();
                self.memory.activity.set(0);
                return Ok(activity);
            }
            let deadlines = self.threads.iter().map(Thread::get_deadline);
            let next_event = deadlines.chain(self.timers.iter().map(|timer| timer.deadline)).fold(deadline, u64::min);
            if self.must_follow_wall_clock() {
                self.follow_wall_clock(next_event, has_runnable)?;
            } else if has_runnable {
                self.pacing_origin = None;
                self.run_next_thread(next_event)?;
            } else {
                self.pacing_origin = None;
                self.memory.advance_idle(next_event);
                busy_since = next_event;
            }
            has_run = true;
        }
    }

    fn is_interrupted(&self) -> bool {
        self.kill_at.map_or_else(|| self.cancel_token.is_cancelled(), |kill_at| Instant::now() >= kill_at)
    }

    fn wake_due_threads(&mut self) {
        self.expire_timers();
        let now = self.memory.now.get();
        let ready = self.readiness.take_ready_descriptors();
        for thread in &mut self.threads {
            let is_ready =
                matches!(thread.state, ThreadState::Parked { descriptors, .. } if descriptors.intersects(ready));
            if is_ready || thread.get_deadline() <= now {
                thread.wake(-i64::from(libc::ETIMEDOUT));
            }
        }
    }

    pub(super) fn wake_for_signal(&mut self, is_recipient: impl Fn(&Thread) -> bool) {
        self.threads.iter_mut().filter(|thread| is_recipient(thread)).for_each(Thread::wake_for_signal);
    }

    fn must_follow_wall_clock(&self) -> bool {
        let is_unpredictable =
            |thread: &Thread| thread.awaits_external || matches!(thread.state, ThreadState::Detached(_));
        self.memory.now.get() < self.paced_until || self.threads.iter().any(is_unpredictable)
    }

    /// One step during which virtual time advances no faster than the wall clock.
    fn follow_wall_clock(&mut self, next_event: u64, has_runnable: bool) -> Result<(), SupervisionError> {
        let now = self.memory.now.get();
        let (wall_origin, virtual_origin) = *self.pacing_origin.get_or_insert_with(|| (Instant::now(), now));
        let get_limit = || virtual_origin + wall_origin.elapsed().as_nanos() as u64;
        self.watchdog.record_progress();
        if has_runnable {
            std::thread::sleep(Duration::from_nanos(now.saturating_sub(get_limit())));
            self.run_next_thread(next_event.min(now + MILLISECOND))?;
        } else {
            let timeout = next_event.saturating_sub(get_limit()).min(PACING_INTERVAL);
            let mut descriptors = WaitList::default();
            descriptors.add_readable(self.readiness.get_descriptor());
            descriptors.poll_descriptors(Some(Duration::from_nanos(timeout)))?;
            self.memory.advance_idle(next_event.min(get_limit()));
        }
        while let Ok((task_id @ 1.., status)) = wait_for_task(-1, libc::WNOHANG) {
            self.handle_status(task_id, status)?;
        }
        self.wait_until_all_stopped()?;
        self.threads.iter().try_for_each(|thread| match &thread.state {
            ThreadState::Detached(stall) => stall.check_timeout(thread.tracee),
            _ => Ok(()),
        })
    }

    /// Selects an urgent thread, or else a random runnable one, and runs it until it yields, blocks or exits.
    fn run_next_thread(&mut self, next_event: u64) -> Result<(), SupervisionError> {
        self.watchdog.check_livelock(&self.memory, &self.threads)?;
        let runnable_count = self.threads.iter().filter(|thread| thread.is_runnable()).count();
        let mut writes_until_yield = 0;
        let mut random_index = 0;
        // With one runnable thread `rng` is not used, so that a redundant stop does not change later values.
        if runnable_count > 1 {
            random_index = self.rng.next_below(runnable_count as u64) as usize;
            writes_until_yield = 1 + self.rng.next_below(MAX_WRITES_PER_SLICE);
        }
        let memory = &self.memory;
        memory.next_event.set(next_event);
        memory.slice_work.set(0);
        memory.slice_polling.set(0);
        memory.writes_until_yield.set(writes_until_yield);
        memory.may_advance.store(runnable_count == 1 && self.pacing_origin.is_none(), Relaxed);
        memory.has_descriptor_waiters.store(self.threads.iter().any(Thread::waits_for_descriptors), Relaxed);

        let urgent_index =
            self.threads.iter().filter(|thread| thread.is_runnable()).position(|thread| thread.is_urgent);
        let mut runnable_threads = self.threads.iter_mut().filter(|thread| thread.is_runnable());
        if let Some(thread) = runnable_threads.nth(urgent_index.unwrap_or(random_index)) {
            thread.is_urgent = false;
            thread.state = ThreadState::Running;
            thread.tracee.resume(0);
        }
        self.wait_until_all_stopped()
    }

    /// Handles stops until no thread is running or dying, apart from detached ones.
    fn wait_until_all_stopped(&mut self) -> Result<(), SupervisionError> {
        let mut stall = None;
        while self.threads.iter().any(|thread| matches!(thread.state, ThreadState::Running | ThreadState::Dying)) {
            match wait_for_task(-1, 0) {
                Ok((task_id, status)) => {
                    stall = None;
                    self.handle_status(task_id, status)?;
                }
                Err(error) if error.kind() == io::ErrorKind::Interrupted => stall = self.check_running_thread(stall),
                Err(error) => return Err(error.into()),
            }
        }
        Ok(())
    }

    /// At a watchdog tick: detaches the running thread if it does not stop. Returns the stall if it continues.
    fn check_running_thread(&mut self, stall: Option<Stall>) -> Option<Stall> {
        let is_interrupted = self.is_interrupted();
        let thread = self.threads.iter_mut().find(|thread| matches!(thread.state, ThreadState::Running))?;
        let Some(mut stall) = stall else { return Some(Stall::begin(thread.tracee)) };
        let reason = stall.find_reason_to_detach(thread.tracee);
        if reason.is_none() && !is_interrupted {
            return Some(stall);
        }
        self.nondeterminism = self.nondeterminism.take().or(reason);
        thread.state = ThreadState::Detached(stall);
        None
    }

    fn signal_processes(&self, signal: i32) {
        for leader in self.threads.iter().filter(|thread| thread.tracee.0 == thread.process_id) {
            send_signal(leader.process_id, signal);
        }
    }

    /// Kills and reaps every process except `surviving_ids` and their descendants.
    pub fn kill_processes(&mut self, surviving_ids: &[u32]) -> Result<(), SupervisionError> {
        let mut surviving_ids: BTreeSet<_> = surviving_ids.iter().map(|&process_id| process_id as TaskId).collect();
        // A parent precedes its children in `threads`.
        for thread in &self.threads {
            if surviving_ids.contains(&thread.parent_id) {
                surviving_ids.insert(thread.process_id);
            }
        }
        let mut killed_ids = Vec::new();
        while self.threads.iter().any(|thread| !surviving_ids.contains(&thread.process_id)) {
            for thread in self.threads.iter_mut().filter(|thread| !surviving_ids.contains(&thread.process_id)) {
                send_signal(thread.process_id, libc::SIGKILL);
                thread.state = ThreadState::Dying;
                killed_ids.push(thread.tracee.0 as u32);
            }
            self.wait_until_all_stopped()?;
        }
        if self.namespace.is_none() {
            remove_shared_memory(&killed_ids);
        }
        Ok(())
    }

    /// Sends SIGTERM, and runs the processes for up to `grace` nanoseconds.
    pub fn terminate_processes(&mut self, grace: u64) {
        self.kill_at = Some(Instant::now() + TERMINATION_TIMEOUT);
        self.signal_processes(libc::SIGTERM);
        self.wake_for_signal(|_| true);
        let deadline = self.memory.now.get().saturating_add(grace);
        while !self.threads.is_empty() && self.memory.now.get() < deadline && !self.is_interrupted() {
            if self.run_until(deadline).is_err() {
                break;
            }
        }
    }
}

impl Drop for Scheduler {
    fn drop(&mut self) {
        let mut remaining_ids = std::mem::take(&mut self.early_tasks);
        remaining_ids.extend(self.threads.iter().map(|thread| thread.tracee.0));
        let killed_ids: Vec<u32> = remaining_ids.iter().map(|&task_id| task_id as u32).collect();
        remaining_ids.iter().for_each(|&task_id| send_signal(task_id, libc::SIGKILL));
        while !remaining_ids.is_empty()
            && let Ok((task_id, status)) = wait_for_status(-1)
        {
            if libc::WIFSTOPPED(status) {
                // A detached thread has just created this task.
                send_signal(task_id, libc::SIGKILL);
                remaining_ids.insert(task_id);
            } else {
                remaining_ids.remove(&task_id);
            }
        }
        if self.namespace.is_none() {
            remove_shared_memory(&killed_ids);
        }
    }
}

//! What the supervisor does at each kind of ptrace stop, and when a thread dies.

use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::sync::atomic::Ordering::Relaxed;

use super::abi::{CallCost, REDIRECT_ENTRY, SECOND, TRAPPED_GATE, activity, nr, request};
use super::patch::{load_runtime, patch_call_site};
use super::readiness::DescriptorMasks;
use super::scheduler::Scheduler;
use super::thread::{Thread, ThreadState};
use super::tracee::{Registers, TaskId, Tracee, wait_for_status};
use super::watchdog::SupervisionError;

/// The code segment selector of 64-bit processes.
const CODE_SEGMENT_64: u64 = 0x33;
const SYSCALL_LENGTH: u64 = 2;
/// The signal number of a stop at the end of a system call, with `PTRACE_O_TRACESYSGOOD`.
const CALL_RETURNED: i32 = libc::SIGTRAP | 0x80;
/// After an empty poll of an external stream, or a failed attempt at an external lock, time follows the wall clock for this long.
const EXTERNAL_POLL_PACING: u64 = 2 * SECOND;
const ALL_ACTIVITY: u64 = activity::STREAM | activity::FILE_CONTENT | activity::DIRECTORY;

/// The action to apply to a thread after a stop.
pub enum Disposition {
    Continue,
    Deliver(i32),
    /// It stops again when the system call has run.
    FinishCall,
    Yield,
    Block(ThreadState),
}

/// At an exec stop: loads the runtime into the new program.
pub fn prepare_executable(tracee: Tracee, needs_filter: bool) -> Result<(), SupervisionError> {
    match tracee.get_registers() {
        Some(registers)
            if registers.cs != CODE_SEGMENT_64 || load_runtime(tracee, &registers, needs_filter).is_none() =>
        {
            Err(SupervisionError::UnsupportedExecutable(tracee.get_name()))
        }
        _ => Ok(()),
    }
}

impl Scheduler {
    fn find_thread(&self, thread_id: TaskId) -> Option<usize> {
        self.threads.iter().position(|thread| thread.tracee.0 == thread_id)
    }

    /// Handles a result of `waitpid`.
    pub(super) fn handle_status(&mut self, task_id: TaskId, status: i32) -> Result<(), SupervisionError> {
        if !libc::WIFSTOPPED(status) {
            self.handle_death(task_id, status);
            return Ok(());
        }
        let event = status >> 16;
        if event == libc::PTRACE_EVENT_EXEC {
            self.remove_sibling_threads(task_id);
        }
        let Some(index) = self.find_thread(task_id) else {
            self.early_tasks.insert(task_id);
            return Ok(());
        };
        let was_detached = matches!(self.threads[index].state, ThreadState::Detached(_));
        self.threads[index].state = ThreadState::Running;
        let tracee = Tracee(task_id);
        let disposition = match event {
            libc::PTRACE_EVENT_SECCOMP => self.handle_call(index),
            libc::PTRACE_EVENT_EXEC => self.handle_exec(index)?,
            libc::PTRACE_EVENT_CLONE | libc::PTRACE_EVENT_FORK | libc::PTRACE_EVENT_VFORK => {
                self.handle_clone(index, event)?
            }
            _ if libc::WSTOPSIG(status) == CALL_RETURNED => self.handle_signal_sent(index),
            _ => self.handle_signal(index, libc::WSTOPSIG(status)),
        };
        let thread = &mut self.threads[index];
        match disposition {
            Disposition::Continue => tracee.resume(0),
            Disposition::Deliver(signal) => tracee.resume(signal),
            Disposition::FinishCall => tracee.resume_until_call_returns(),
            Disposition::Yield => thread.state = ThreadState::Runnable,
            // The events that it waits for may have been consumed while it was not parked yet.
            Disposition::Block(ThreadState::Parked { .. }) if was_detached => thread.state = ThreadState::Runnable,
            Disposition::Block(state) => thread.state = state,
        }
        if was_detached {
            self.memory.add_activity(ALL_ACTIVITY);
        }
        Ok(())
    }

    fn handle_call(&mut self, index: usize) -> Disposition {
        let thread = &mut self.threads[index];
        let tracee = thread.tracee;
        let Some(registers) = tracee.get_registers() else { return Disposition::Block(ThreadState::Dying) };
        let number = registers.orig_rax;
        if number == nr::GETITIMER && registers.rdi >= request::RESUME {
            return self.handle_request(index, &registers);
        }
        self.memory.last_call.set(number);
        thread.interrupted_wait = None;
        let get_signal_disposition =
            |signal: u64| if signal as i32 == 0 { Disposition::Continue } else { Disposition::FinishCall };
        match number {
            nr::FUTEX => self.handle_futex(index, &registers),
            nr::EXIT => self.handle_thread_exit(index),
            nr::KILL | nr::TKILL | nr::RT_SIGQUEUEINFO | nr::PIDFD_SEND_SIGNAL => get_signal_disposition(registers.rsi),
            nr::TGKILL | nr::RT_TGSIGQUEUEINFO => get_signal_disposition(registers.rdx),
            _ if nr::HANDLED_BY_SUPERVISOR.contains(&number) => {
                let result = self.handle_timer_call(index, &registers);
                tracee.skip_call(&registers, result.unwrap_or_else(|errno| -i64::from(errno)));
                self.memory.charge_call(CallCost::ClockRead);
                Disposition::Yield
            }
            _ => {
                let stub_address = patch_call_site(tracee, registers.rip, number);
                let redirected =
                    Registers { rip: stub_address.unwrap_or(REDIRECT_ENTRY), rcx: registers.rip, ..registers };
                tracee.skip_call(&redirected, number as i64);
                Disposition::Continue
            }
        }
    }

    fn handle_request(&mut self, index: usize, registers: &Registers) -> Disposition {
        let thread = &mut self.threads[index];
        let tracee = thread.tracee;
        let process_id = thread.process_id;
        thread.interrupted_wait = None;
        match registers.rdi {
            request::YIELD => {
                self.needs_attention |= self.memory.activity.get() != 0;
                return Disposition::Yield;
            }
            request::WAIT => {
                let descriptors = DescriptorMasks { read: registers.rdx, write: registers.r10 };
                return Disposition::Block(ThreadState::Parked { deadline: registers.rsi, descriptors });
            }
            request::WAKE_PROCESS => {
                for sibling in &mut self.threads {
                    if sibling.process_id == process_id && sibling.waits_for_descriptors() {
                        sibling.wake(0);
                    }
                }
                return Disposition::Yield;
            }
            request::SOCKET_BOUND => self.external.handle_bind(tracee, registers.rsi, registers.rdx),
            request::SOCKET_CONNECTED => {
                self.external.handle_connect(tracee, registers.rsi, registers.rdx, registers.r10)
            }
            request::STREAM_CLOSED if self.external.contains_stream(registers.rsi) => self.remove_closed_streams(),
            request::NOT_READY => self.handle_not_ready(index, registers.rsi, registers.rdx != 0),
            request::FIFO_USED => self.external.handle_fifo(tracee, registers.rsi, self.memory.real_start.get()),
            request::LOCK_BUSY => self.handle_busy_lock(index, registers.rsi),
            _ => {}
        }
        self.memory.has_external_streams.store(!self.external.is_empty(), Relaxed);
        Disposition::Continue
    }

    fn remove_closed_streams(&mut self) {
        let leaders = self.threads.iter().filter(|thread| thread.tracee.0 == thread.process_id);
        self.external.remove_closed_streams(leaders.map(|thread| thread.process_id));
        self.memory.has_external_streams.store(!self.external.is_empty(), Relaxed);
    }

    fn handle_not_ready(&mut self, index: usize, fd: u64, is_poll: bool) {
        if let Some(peer) = self.external.find_peer(self.threads[index].tracee, fd).cloned() {
            self.wait_for_external_peer(index, &peer, is_poll);
        }
    }

    fn handle_busy_lock(&mut self, index: usize, fd: u64) {
        let leaders = self.threads.iter().filter(|thread| thread.tracee.0 == thread.process_id);
        let process_ids = leaders.map(|thread| thread.process_id);
        let tracee = self.threads[index].tracee;
        if let Some(path) = self.external_locks.find_locked_file(tracee, fd, self.memory.now.get(), process_ids) {
            self.wait_for_external_peer(index, &format!("the holder of a lock on {path}"), true);
        }
    }

    /// Makes time follow the wall clock while thread `index` waits for `peer`.
    fn wait_for_external_peer(&mut self, index: usize, peer: &str, is_poll: bool) {
        let thread = &mut self.threads[index];
        self.nondeterminism.get_or_insert_with(|| {
            format!("`{}` waited for {peer}, which is outside its process tree", thread.tracee.get_name())
        });
        self.memory.may_advance.store(false, Relaxed);
        self.memory.next_event.set(self.memory.now.get());
        if is_poll {
            self.paced_until = self.memory.now.get() + EXTERNAL_POLL_PACING;
        } else {
            thread.awaits_external = true;
        }
    }

    /// The kernel reports the exit of a leader only after that of every other thread.
    fn handle_thread_exit(&mut self, index: usize) -> Disposition {
        let Thread { tracee, process_id, .. } = self.threads[index];
        if tracee.0 != process_id || self.threads.iter().filter(|thread| thread.process_id == process_id).count() == 1 {
            return Disposition::Continue;
        }
        tracee.resume(0);
        while tracee.read_state().is_some_and(|(state, _)| state != 'Z') {
            std::thread::yield_now();
        }
        self.wake_changed_futexes();
        Disposition::Block(ThreadState::Zombie)
    }

    /// The target's id is in the program's namespace, so every thread is woken in case it is the recipient.
    fn handle_signal_sent(&mut self, index: usize) -> Disposition {
        self.threads[index].state = ThreadState::Runnable;
        self.find_killed_threads();
        self.wake_for_signal(|_| true);
        self.memory.charge_call(CallCost::ClockRead);
        Disposition::Block(std::mem::replace(&mut self.threads[index].state, ThreadState::Running))
    }

    fn handle_signal(&mut self, index: usize, signal: i32) -> Disposition {
        let thread = &self.threads[index];
        let tracee = thread.tracee;
        let (Some(code), Some(registers)) = (tracee.get_signal_code(), tracee.get_registers()) else {
            // Job control is not modelled: a stopped process continues.
            return Disposition::Continue;
        };
        if signal == libc::SIGSEGV && code == libc::SI_KERNEL && self.emulate_cycle_counter(tracee, &registers) {
            return Disposition::Continue;
        }
        let is_after_request = registers.rip == TRAPPED_GATE + SYSCALL_LENGTH && registers.orig_rax == nr::GETITIMER;
        if is_after_request && registers.rdi == request::WAIT {
            // The kernel now decides between EINTR and a restart, as it would for the program's own call.
            tracee.set_registers(&Registers { rax: registers.r8.wrapping_neg(), rdi: request::RESUME, ..registers });
        } else if let Some(wait) = &thread.interrupted_wait
            && (wait.registers.rip, wait.registers.rsp) == (registers.rip, registers.rsp)
        {
            tracee.set_registers(&wait.get_interrupted_registers());
        }
        Disposition::Deliver(signal)
    }

    /// `rdtsc` and `rdtscp` fault in a traced process, and count virtual nanoseconds. Returns whether it was one.
    fn emulate_cycle_counter(&self, tracee: Tracee, registers: &Registers) -> bool {
        let emulated = match tracee.read_bytes(registers.rip, 3).as_deref() {
            Some([0x0f, 0x31, _]) => Registers { rip: registers.rip + 2, ..*registers },
            Some([0x0f, 0x01, 0xf9]) => Registers { rip: registers.rip + 3, rcx: 0, ..*registers },
            _ => return false,
        };
        self.memory.charge_call(CallCost::ClockRead);
        let cycles = super::abi::MONOTONIC_EPOCH + self.memory.now.get();
        tracee.set_registers(&Registers { rax: cycles & 0xffff_ffff, rdx: cycles >> 32, ..emulated });
        true
    }

    fn handle_clone(&mut self, index: usize, event: i32) -> Result<Disposition, SupervisionError> {
        let Thread { tracee, process_id, parent_id, .. } = self.threads[index];
        let Some(child_id) = tracee.get_event_message() else { return Ok(Disposition::Block(ThreadState::Dying)) };
        if !self.early_tasks.remove(&child_id) && !libc::WIFSTOPPED(wait_for_status(child_id)?.1) {
            return Ok(Disposition::Yield);
        }
        self.memory.last_call.set(libc::SYS_clone as u64);
        self.threads.push(match Tracee(child_id).is_in_process(process_id) {
            true => Thread::new(child_id, process_id, parent_id),
            false => Thread::new(child_id, child_id, process_id),
        });
        self.watchdog.count_created_task(tracee, self.threads.len())?;
        self.memory.charge_call(CallCost::EmptyPoll);
        Ok(match event {
            libc::PTRACE_EVENT_VFORK => Disposition::Block(ThreadState::InVfork(child_id)),
            _ => Disposition::Yield,
        })
    }

    /// After `execve`, the calling thread is the only one of its process, and has the leader's id.
    fn remove_sibling_threads(&mut self, process_id: TaskId) {
        self.threads.retain(|thread| thread.process_id != process_id || thread.tracee.0 == process_id);
    }

    fn handle_exec(&mut self, index: usize) -> Result<Disposition, SupervisionError> {
        let Thread { tracee, process_id, .. } = self.threads[index];
        self.timers.retain(|timer| timer.process_id != process_id || timer.survives_exec());
        self.release_vfork_parent(process_id);
        self.memory.add_activity(activity::STREAM);
        prepare_executable(tracee, false)?;
        Ok(Disposition::Yield)
    }

    fn release_vfork_parent(&mut self, child_id: TaskId) {
        for thread in &mut self.threads {
            if matches!(thread.state, ThreadState::InVfork(id) if id == child_id) {
                thread.state = ThreadState::Runnable;
            }
        }
    }

    /// Ptrace requests fail for a thread with a pending SIGKILL. Such a thread is reaped before any other runs.
    fn find_killed_threads(&mut self) {
        for thread in &mut self.threads {
            if thread.is_stopped() && thread.tracee.get_event_message().is_none() {
                thread.state = ThreadState::Dying;
            }
        }
    }

    fn handle_death(&mut self, task_id: TaskId, status: i32) {
        self.early_tasks.remove(&task_id);
        let Some(index) = self.find_thread(task_id) else { return };
        let Thread { process_id, parent_id, .. } = self.threads.remove(index);
        self.find_killed_threads();
        self.wake_changed_futexes();
        if task_id != process_id {
            let mut siblings = self.threads.iter_mut().filter(|thread| thread.process_id == process_id);
            if let (Some(leader @ Thread { state: ThreadState::Zombie, .. }), None) = (siblings.next(), siblings.next())
            {
                leader.state = ThreadState::Dying;
            }
            return;
        }
        self.timers.retain(|timer| timer.process_id != process_id);
        self.release_vfork_parent(process_id);
        self.remove_closed_streams();
        self.memory.add_activity(ALL_ACTIVITY);
        if parent_id == 0 {
            self.exit_statuses.insert(process_id, ExitStatus::from_raw(status));
            self.needs_attention = true;
        }
        // An orphan may have been adopted by any process.
        let is_orphan = parent_id != 0 && self.find_thread(parent_id).is_none();
        self.wake_for_signal(|thread| is_orphan || thread.process_id == parent_id || thread.parent_id == process_id);
    }
}

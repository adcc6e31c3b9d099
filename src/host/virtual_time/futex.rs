//! Futex waits and wakes. No thread sleeps in the kernel, so the supervisor keeps the wait queues.

use super::abi::{CallCost, ERESTARTSYS, MILLISECOND, MONOTONIC_EPOCH, NEVER, PAGE_SIZE, REALTIME_EPOCH, TimeValue};
use super::scheduler::Scheduler;
use super::stops::Disposition;
use super::thread::ThreadState;
use super::tracee::{Registers, TaskId};

const MATCH_ANY: u32 = u32::MAX;

pub struct FutexWait {
    /// As at the seccomp stop.
    pub registers: Registers,
    pub deadline: u64,
    bitset: u32,
    /// Waiters are woken in this order.
    sequence_number: u64,
}

impl FutexWait {
    /// The registers with which the kernel treats the call as interrupted by the signal that it is delivering.
    pub fn get_interrupted_registers(&self) -> Registers {
        let error = if self.deadline == NEVER { ERESTARTSYS } else { libc::EINTR.into() };
        Registers { rax: -error as u64, ..self.registers }
    }

    fn is_private(&self) -> bool {
        self.registers.rsi as i32 & libc::FUTEX_PRIVATE_FLAG != 0
    }
}

impl Scheduler {
    pub(super) fn handle_futex(&mut self, index: usize, registers: &Registers) -> Disposition {
        let operation = registers.rsi as i32;
        let is_private = operation & libc::FUTEX_PRIVATE_FLAG != 0;
        let process_id = self.threads[index].process_id;
        let must_yield = self.memory.charge_call(CallCost::ClockRead);
        let (result, woken_count) = match operation & !(libc::FUTEX_PRIVATE_FLAG | libc::FUTEX_CLOCK_REALTIME) {
            command @ (libc::FUTEX_WAIT | libc::FUTEX_WAIT_BITSET) => {
                match self.begin_wait(index, registers, command) {
                    Ok(wait) => return Disposition::Block(ThreadState::InFutex(Box::new(wait))),
                    Err(errno) => (Some(-i64::from(errno)), 0),
                }
            }
            command @ (libc::FUTEX_WAKE | libc::FUTEX_WAKE_BITSET) => {
                let bitset = if command == libc::FUTEX_WAKE { MATCH_ANY } else { registers.r9 as u32 };
                let limit = (registers.rdx as u32).max(1) as usize;
                let woken_count = self.wake_waiters(process_id, registers.rdi, is_private, bitset, limit);
                ((woken_count > 0).then_some(woken_count as i64), woken_count)
            }
            // The kernel performs the rest of these, and finds no waiter. Waking too many is always correct.
            libc::FUTEX_REQUEUE | libc::FUTEX_CMP_REQUEUE | libc::FUTEX_WAKE_OP => {
                for address in [registers.rdi, registers.r8] {
                    self.wake_waiters(process_id, address, is_private, MATCH_ANY, usize::MAX);
                }
                (None, 0)
            }
            _ => (None, 0),
        };
        if let Some(result) = result {
            self.threads[index].tracee.skip_call(registers, result);
        }
        if must_yield || woken_count > 0 { Disposition::Yield } else { Disposition::Continue }
    }

    /// Returns the wait, or the error number that the call returns at once.
    fn begin_wait(&mut self, index: usize, registers: &Registers, command: i32) -> Result<FutexWait, i32> {
        let tracee = self.threads[index].tracee;
        if tracee.read_u32(registers.rdi).ok_or(libc::EFAULT)? != registers.rdx as u32 {
            return Err(libc::EAGAIN);
        }
        let mut deadline = NEVER;
        if registers.r10 != 0 {
            let [seconds, fraction] = tracee.read_words(registers.r10).ok_or(libc::EFAULT)?.map(|word| word as i64);
            let time = TimeValue { seconds, fraction }.to_nanoseconds(1).ok_or(libc::EINVAL)?;
            let uses_realtime = registers.rsi as i32 & libc::FUTEX_CLOCK_REALTIME != 0;
            deadline = match command {
                libc::FUTEX_WAIT => self.memory.get_deadline(time),
                _ => time.saturating_sub(if uses_realtime { REALTIME_EPOCH } else { MONOTONIC_EPOCH }),
            };
        }
        if deadline < self.memory.now.get() + MILLISECOND {
            self.memory.charge_call(CallCost::EmptyPoll);
        }
        self.futex_wait_count += 1;
        let bitset = if command == libc::FUTEX_WAIT { MATCH_ANY } else { registers.r9 as u32 };
        Ok(FutexWait { registers: *registers, deadline, bitset, sequence_number: self.futex_wait_count })
    }

    /// Wakes up to `limit` waiters in this process, and returns their number.
    ///
    /// Another process may map a shared futex elsewhere, so all its waiters at the same page offset are woken too.
    fn wake_waiters(&mut self, process_id: TaskId, address: u64, is_private: bool, bitset: u32, limit: usize) -> usize {
        let mut candidates = Vec::new();
        for (index, thread) in self.threads.iter_mut().enumerate() {
            let ThreadState::InFutex(wait) = &thread.state else { continue };
            if wait.bitset & bitset == 0 {
                continue;
            }
            if thread.process_id == process_id && wait.registers.rdi == address {
                candidates.push((wait.sequence_number, index));
            } else if !is_private && !wait.is_private() && wait.registers.rdi % PAGE_SIZE == address % PAGE_SIZE {
                thread.wake(0);
            }
        }
        candidates.sort_unstable();
        candidates.truncate(limit);
        for &(_, index) in &candidates {
            self.threads[index].wake(0);
        }
        candidates.len()
    }

    /// When a thread exits, the kernel clears its id and releases its robust mutexes, and wakes only its own waiters.
    pub(super) fn wake_changed_futexes(&mut self) {
        for thread in &mut self.threads {
            if let ThreadState::InFutex(wait) = &thread.state
                && !wait.is_private()
                && thread.tracee.read_u32(wait.registers.rdi) != Some(wait.registers.rdx as u32)
            {
                thread.wake(0);
            }
        }
    }
}

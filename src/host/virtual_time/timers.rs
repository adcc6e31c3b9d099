//! Timers that deliver signals: `alarm`, `setitimer` and POSIX timers.

use super::abi::{MICROSECOND, NEVER, SECOND, TimeValue, get_clock_epoch, nr};
use super::scheduler::Scheduler;
use super::tracee::{Registers, TaskId, Tracee, send_signal};

/// The maximum number of POSIX timers in a process tree.
const MAX_TIMER_COUNT: usize = 4096;
/// The id under which a process's `ITIMER_REAL` is stored.
const ALARM_ID: i32 = -1;

enum Notification {
    None,
    Alarm,
    /// A signal with `SI_TIMER` and this `sigval`, to the process or to one of its threads.
    Signal {
        signal: i32,
        value: u64,
        thread_id: Option<TaskId>,
    },
}

pub struct Timer {
    pub process_id: TaskId,
    id: i32,
    /// `None` for a CPU-time clock. Such a timer never expires.
    epoch: Option<u64>,
    notification: Notification,
    pub deadline: u64,
    interval: u64,
}

impl Timer {
    fn new(process_id: TaskId, id: i32, epoch: Option<u64>, notification: Notification) -> Timer {
        Timer { process_id, id, epoch, notification, deadline: NEVER, interval: 0 }
    }

    pub fn survives_exec(&self) -> bool {
        self.id == ALARM_ID
    }

    fn get_remaining_time(&self, now: u64) -> u64 {
        if self.deadline == NEVER { 0 } else { self.deadline.saturating_sub(now).max(MICROSECOND) }
    }

    /// Writes an `itimerspec`, or with a `unit` of one microsecond an `itimerval`, unless `address` is null.
    fn write_setting(&self, tracee: Tracee, address: u64, unit: u64, now: u64) -> Result<i64, i32> {
        let times = [self.interval, self.get_remaining_time(now)].map(|time| TimeValue::from_nanoseconds(time, unit));
        let bytes: Vec<u8> =
            times.iter().flat_map(|time| [time.seconds, time.fraction]).flat_map(i64::to_le_bytes).collect();
        if address != 0 {
            tracee.write_bytes(address, &bytes).ok_or(libc::EFAULT)?;
        }
        Ok(0)
    }

    /// Reads a setting like that of `write_setting`. Its first expiry is counted from `origin`, on the timer's clock.
    fn read_setting(&mut self, tracee: Tracee, address: u64, unit: u64, origin: u64) -> Result<i64, i32> {
        let words = if address == 0 { [0; 4] } else { tracee.read_words::<4>(address).ok_or(libc::EFAULT)? };
        let read_time = |index: usize| {
            TimeValue { seconds: words[index] as i64, fraction: words[index + 1] as i64 }
                .to_nanoseconds(unit)
                .ok_or(libc::EINVAL)
        };
        let first_expiry = read_time(2)?;
        self.interval = read_time(0)?;
        self.deadline = match self.epoch {
            Some(epoch) if first_expiry != 0 => origin.saturating_add(first_expiry).saturating_sub(epoch),
            _ => NEVER,
        };
        Ok(0)
    }

    fn send_notification(&self) {
        match self.notification {
            Notification::None => {}
            Notification::Alarm => send_signal(self.process_id, libc::SIGALRM),
            Notification::Signal { signal, value, thread_id } => {
                // `siginfo_t`: the signal, the code, the timer's id and the value.
                let mut info = [0u64; 16];
                info[..4].copy_from_slice(&[signal as u64, u64::from(libc::SI_TIMER as u32), self.id as u64, value]);
                // SAFETY: both calls only read `info`, which has the size of `siginfo_t`.
                unsafe {
                    match thread_id {
                        Some(id) => {
                            libc::syscall(libc::SYS_rt_tgsigqueueinfo, self.process_id, id, signal, info.as_ptr())
                        }
                        None => libc::syscall(libc::SYS_rt_sigqueueinfo, self.process_id, signal, info.as_ptr()),
                    }
                };
            }
        }
    }
}

impl Scheduler {
    /// Returns the result of a timer call, or its error number.
    pub(super) fn handle_timer_call(&mut self, index: usize, registers: &Registers) -> Result<i64, i32> {
        let tracee = self.threads[index].tracee;
        let process_id = self.threads[index].process_id;
        let now = self.memory.now.get();
        let number = registers.orig_rax;
        let is_itimer_call = matches!(number, nr::GETITIMER | nr::SETITIMER);
        if number == nr::TIMER_CREATE {
            return self.create_timer(tracee, process_id, registers);
        }
        if is_itimer_call && registers.rdi as i32 != libc::ITIMER_REAL {
            let address = if number == nr::GETITIMER { registers.rsi } else { registers.rdx };
            return Timer::new(process_id, 0, None, Notification::None).write_setting(
                tracee,
                address,
                MICROSECOND,
                now,
            );
        }
        let id = if is_itimer_call || number == nr::ALARM { ALARM_ID } else { registers.rdi as i32 };
        let timer_index = match self.timers.iter().position(|timer| timer.process_id == process_id && timer.id == id) {
            Some(timer_index) => timer_index,
            None if id == ALARM_ID => {
                self.timers.push(Timer::new(process_id, id, Some(0), Notification::Alarm));
                self.timers.len() - 1
            }
            None => return Err(libc::EINVAL),
        };
        let timer = &mut self.timers[timer_index];
        match number {
            nr::ALARM => {
                let remaining_seconds = timer.get_remaining_time(now).div_ceil(SECOND);
                let seconds = u64::from(registers.rdi as u32);
                timer.deadline = if seconds == 0 { NEVER } else { now + seconds * SECOND };
                timer.interval = 0;
                Ok(remaining_seconds as i64)
            }
            nr::GETITIMER => timer.write_setting(tracee, registers.rsi, MICROSECOND, now),
            nr::SETITIMER => {
                timer.write_setting(tracee, registers.rdx, MICROSECOND, now)?;
                timer.read_setting(tracee, registers.rsi, MICROSECOND, now)
            }
            nr::TIMER_GETTIME => timer.write_setting(tracee, registers.rsi, 1, now),
            nr::TIMER_SETTIME => {
                let is_absolute = registers.rsi as i32 & libc::TIMER_ABSTIME != 0;
                timer.write_setting(tracee, registers.r10, 1, now)?;
                timer.read_setting(
                    tracee,
                    registers.rdx,
                    1,
                    if is_absolute { 0 } else { timer.epoch.unwrap_or(0) + now },
                )
            }
            nr::TIMER_DELETE => {
                self.timers.remove(timer_index);
                Ok(0)
            }
            // `timer_getoverrun`
            _ => Ok(0),
        }
    }

    fn create_timer(&mut self, tracee: Tracee, process_id: TaskId, registers: &Registers) -> Result<i64, i32> {
        if self.timers.len() >= MAX_TIMER_COUNT {
            return Err(libc::EAGAIN);
        }
        let own_ids = self.timers.iter().filter(|timer| timer.process_id == process_id).map(|timer| timer.id);
        let id = own_ids.max().map_or(0, |last_id| last_id + 1);
        let mut notification = Notification::Signal { signal: libc::SIGALRM, value: id as u64, thread_id: None };
        if registers.rsi != 0 {
            // `struct sigevent`: the value, the signal and the method, and a thread id.
            let [value, signal_and_method, inner_thread_id] = tracee.read_words(registers.rsi).ok_or(libc::EFAULT)?;
            let signal = signal_and_method as i32;
            notification = match (signal_and_method >> 32) as i32 {
                libc::SIGEV_NONE => Notification::None,
                libc::SIGEV_THREAD_ID => {
                    let mut siblings = self.threads.iter().filter(|thread| thread.process_id == process_id);
                    let target =
                        siblings.find(|thread| thread.tracee.read_inner_id() == Some(inner_thread_id as TaskId));
                    Notification::Signal { signal, value, thread_id: Some(target.ok_or(libc::EINVAL)?.tracee.0) }
                }
                _ => Notification::Signal { signal, value, thread_id: None },
            };
        }
        tracee.write_bytes(registers.rdx, &id.to_le_bytes()).ok_or(libc::EFAULT)?;
        self.timers.push(Timer::new(process_id, id, get_clock_epoch(registers.rdi as i32), notification));
        Ok(0)
    }

    pub(super) fn expire_timers(&mut self) {
        let now = self.memory.now.get();
        while let Some(timer) = self.timers.iter_mut().find(|timer| timer.deadline <= now) {
            timer.deadline = match (now - timer.deadline).checked_rem(timer.interval) {
                Some(overshoot) => (now - overshoot).saturating_add(timer.interval),
                None => NEVER,
            };
            timer.send_notification();
            let process_id = timer.process_id;
            self.wake_for_signal(|thread| thread.process_id == process_id);
        }
    }
}

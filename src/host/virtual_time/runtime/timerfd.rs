//! A timerfd is an eventfd to which the runtime adds the expirations, whenever its process reads or waits.

use core::sync::atomic::Ordering::Relaxed;

use crate::abi::*;
use crate::sys::*;

const TIMER_CAPACITY: usize = 120;

#[repr(C)]
struct Timer {
    /// The descriptor plus one, or zero for a free entry.
    key: SharedWord,
    epoch: SharedWord,
    deadline: SharedWord,
    interval: SharedWord,
}

#[repr(C)]
struct ProcessState {
    stub_page: SharedWord,
    /// No entry from this index on has ever been used.
    timer_count: SharedWord,
    timers: [Timer; TIMER_CAPACITY],
}

const _: () = assert!(size_of::<ProcessState>() as u64 <= PAGE_SIZE);

fn get_process_state() -> &'static ProcessState {
    // SAFETY: `start_process` maps this page before the program runs, and all fields are atomics.
    unsafe { &*(PRIVATE_ADDRESS as *const ProcessState) }
}

fn get_timers() -> impl Iterator<Item = &'static Timer> {
    let state = get_process_state();
    state.timers.iter().take(state.timer_count.get() as usize).filter(|timer| timer.key.get() != 0)
}

fn find_timer(fd: u64) -> Option<&'static Timer> {
    get_timers().find(|timer| timer.key.get() == u64::from(fd as u32) + 1)
}

pub fn create_timer(call: Call) -> i64 {
    let Some(epoch) = get_clock_epoch(call.args[0] as i32) else { return EINVAL };
    let state = get_process_state();
    let Some((index, timer)) = state.timers.iter().enumerate().find(|(_, timer)| timer.key.get() == 0) else {
        return EMFILE;
    };
    // The flags of the two calls have the same values.
    let fd = syscall(nr::EVENTFD2, [0, call.args[1]]);
    if fd >= 0 {
        timer.key.set(fd as u64 + 1);
        timer.epoch.set(epoch);
        timer.deadline.set(NEVER);
        timer.interval.set(0);
        state.timer_count.set(state.timer_count.get().max(index as u64 + 1));
    }
    fd
}

pub fn set_timer(call: Call) -> i64 {
    const TFD_TIMER_ABSTIME: u64 = 1;
    let [fd, flags, setting_address, old_setting_address, ..] = call.args;
    let Some(timer) = find_timer(fd) else { return call.run() };
    let [interval, value] = load::<[TimeValue; 2]>(setting_address).map(|time| time.to_nanoseconds(1));
    let (Some(interval), Some(value)) = (interval, value) else { return EINVAL };
    expire_timers();
    store_optional(old_setting_address, get_setting(timer));
    let mut discarded_count = 0u64;
    Call::new(nr::READ, [fd, get_mut_address(&mut discarded_count), 8]).run_nonblocking(fd);
    let shared = get_shared();
    timer.interval.set(interval);
    timer.deadline.set(match value {
        0 => NEVER,
        _ if flags & TFD_TIMER_ABSTIME != 0 => value.saturating_sub(timer.epoch.get()),
        _ => shared.now.get().saturating_add(value),
    });
    if shared.has_descriptor_waiters.load(Relaxed) {
        send_request([request::WAKE_PROCESS]);
    }
    0
}

pub fn get_timer(call: Call) -> i64 {
    let Some(timer) = find_timer(call.args[0]) else { return call.run() };
    expire_timers();
    store(call.args[1], get_setting(timer));
    0
}

fn get_setting(timer: &Timer) -> [TimeValue; 2] {
    let remaining = match timer.deadline.get() {
        NEVER => 0,
        deadline => deadline.saturating_sub(get_shared().now.get()),
    };
    [timer.interval.get(), remaining].map(|time| TimeValue::from_nanoseconds(time, 1))
}

/// Removes the timers whose descriptors are from `first_fd` to `last_fd`.
pub fn remove_timers(first_fd: u64, last_fd: u64) {
    for timer in get_timers().filter(|timer| (first_fd..=last_fd).contains(&(timer.key.get() - 1))) {
        timer.key.set(0);
    }
}

pub fn get_next_expiry() -> u64 {
    get_timers().map(|timer| timer.deadline.get()).min().unwrap_or(NEVER)
}

pub fn expire_timers() {
    let now = get_shared().now.get();
    for timer in get_timers().filter(|timer| timer.deadline.get() <= now) {
        let deadline = timer.deadline.get();
        let interval = timer.interval.get();
        let expiry_count = 1 + (now - deadline).checked_div(interval).unwrap_or(0);
        timer.deadline.set(if interval == 0 { NEVER } else { deadline.saturating_add(expiry_count * interval) });
        syscall(nr::WRITE, [timer.key.get() - 1, get_address(&expiry_count), 8]);
    }
}

//! The loop behind every blocking call: attempt it, and wait on the virtual clock until a retry may succeed.

use core::sync::atomic::Ordering::Relaxed;

use crate::abi::*;
use crate::sys::{
    EINTR, FileStatus, POLLIN, POLLOUT, get_address, get_shared, load, poll_descriptor, send_request, syscall,
};
use crate::timerfd;

/// Calls its argument with each descriptor that a call waits for, and the `poll` events.
pub type DescriptorList<'a> = &'a dyn Fn(&mut dyn FnMut(u64, u16));

pub const NO_DESCRIPTORS: DescriptorList<'static> = &|_| {};

const FIFO_CHECK_TIMEOUT_MIN: u64 = SECOND;

pub struct Wait<'a> {
    pub deadline: u64,
    pub descriptors: DescriptorList<'a>,
    /// [`ERESTARTSYS`] or [`ERESTARTNOHAND`].
    pub restart_code: i64,
    /// What the call returns when the deadline passes.
    pub timeout_result: i64,
}

impl Wait<'_> {
    /// Repeats `attempt` until it has a result, the deadline passes or a signal handler interrupts the call.
    pub fn run(&self, mut attempt: impl FnMut() -> Option<i64>) -> i64 {
        let shared = get_shared();
        let timeout = self.deadline.saturating_sub(shared.now.get());
        timerfd::expire_timers();
        if let Some(result) = attempt() {
            return result;
        }
        if timeout == 0 {
            report_empty_poll(self.descriptors);
            return self.timeout_result;
        }
        // Examining the descriptors of every short wait would slow down programs that poll.
        if timeout >= FIFO_CHECK_TIMEOUT_MIN {
            (self.descriptors)(&mut |fd, _| FileStatus::from_descriptor(fd).report_named_fifo(fd));
        }
        // A loop of very short waits is a busy loop too.
        if timeout < MILLISECOND && shared.charge_call(CallCost::EmptyPoll) {
            send_request([request::YIELD]);
            if let Some(result) = attempt() {
                return result;
            }
        }
        while shared.now.get() < self.deadline {
            let wake_time = self.deadline.min(timerfd::get_next_expiry());
            report_not_ready(self.descriptors, false);
            if can_advance_to(wake_time) {
                shared.advance_idle(wake_time);
                if wake_time == self.deadline {
                    break;
                }
            } else if self.park_until(wake_time) == EINTR {
                return EINTR;
            }
            timerfd::expire_timers();
            if let Some(result) = attempt() {
                return result;
            }
        }
        self.timeout_result
    }

    fn park_until(&self, wake_time: u64) -> i64 {
        let mut read_mask = 0;
        let mut write_mask = 0;
        (self.descriptors)(&mut |fd, events| {
            register_descriptor(fd, events);
            if events != POLLOUT {
                read_mask |= get_descriptor_bit(fd);
            }
            if events & POLLOUT != 0 {
                write_mask |= get_descriptor_bit(fd);
            }
        });
        send_request([request::WAIT, wake_time, read_mask, write_mask, self.restart_code as u64])
    }
}

/// Waits until `deadline`. Returns 0, or `EINTR`.
pub fn sleep_until(deadline: u64, restart_code: i64) -> i64 {
    Wait { deadline, descriptors: NO_DESCRIPTORS, restart_code, timeout_result: 0 }.run(|| None)
}

/// Whether nothing else can happen before `time`, so that the clock may advance without the supervisor.
fn can_advance_to(time: u64) -> bool {
    let shared = get_shared();
    shared.may_advance.load(Relaxed)
        && shared.activity.get() == 0
        && time < shared.next_event.get()
        && !(shared.has_descriptor_waiters.load(Relaxed) && poll_descriptor(READINESS_FD, POLLIN) != 0)
}

/// Makes the supervisor's epoll instance report the changes of `fd`. The entry lasts until the file is closed.
fn register_descriptor(fd: u64, events: u16) {
    #[repr(C, packed)]
    struct EpollEvent(u32, u64);
    const EPOLL_CTL_ADD: u64 = 1;
    const EPOLL_CTL_MOD: u64 = 3;
    /// `EPOLLIN | EPOLLPRI | EPOLLRDHUP | EPOLLET`
    const INPUT_EDGES: u32 = 0x8000_2003;
    let event = EpollEvent(INPUT_EDGES | u32::from(events & POLLOUT), fd);
    let is_registered = syscall(nr::EPOLL_CTL, [READINESS_FD, EPOLL_CTL_ADD, fd, get_address(&event)]) < 0;
    if is_registered && events & POLLOUT != 0 {
        syscall(nr::EPOLL_CTL, [READINESS_FD, EPOLL_CTL_MOD, fd, get_address(&event)]);
    }
}

/// Lets the supervisor check whether the program waits for something outside its process tree.
fn report_not_ready(descriptors: DescriptorList<'_>, is_poll: bool) {
    if get_shared().has_external_streams.load(Relaxed) {
        descriptors(&mut |fd, _| _ = send_request([request::NOT_READY, fd, is_poll.into()]));
    }
}

/// Accounts for a call that found none of `descriptors` ready and does not block.
pub fn report_empty_poll(descriptors: DescriptorList<'_>) {
    report_not_ready(descriptors, true);
    let shared = get_shared();
    if shared.charge_call(CallCost::EmptyPoll) || shared.activity.get() & activity::STREAM != 0 {
        send_request([request::YIELD]);
    }
}

pub fn charge_call(cost: CallCost) {
    if get_shared().charge_call(cost) {
        send_request([request::YIELD]);
    }
}

/// The deadline for the relative `timespec` or `timeval` at `address`, which may be null. `None` if it is invalid.
pub fn read_deadline(address: u64, unit: u64) -> Option<u64> {
    if address == 0 {
        return Some(NEVER);
    }
    load::<TimeValue>(address).to_nanoseconds(unit).map(|timeout| get_shared().get_deadline(timeout))
}

/// The time left of a timeout that ends at `deadline`, without the slack.
pub fn get_remaining_time(deadline: u64, unit: u64) -> TimeValue {
    TimeValue::from_nanoseconds(deadline.saturating_sub(TIMER_SLACK).saturating_sub(get_shared().now.get()), unit)
}

//! The clocks that a run loop waits on.

use std::io;
use std::os::fd::BorrowedFd;
use std::time::{Duration, Instant, SystemTime};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;

use crate::base::time::Time;

/// A source of run time, and the only blocking call of a run loop.
pub trait Clock {
    /// Whether time passes only inside `wait_until`. The other side of every descriptor then runs only there too.
    const IS_VIRTUAL: bool = false;

    fn get_time(&self) -> Time;

    /// Waits until one of `descriptors` is ready or `deadline` passes. It may also return early.
    fn wait_until(&mut self, deadline: Option<Time>, descriptors: &mut WaitList<'_>) -> io::Result<()>;

    /// Declares that the caller has output that a full pipe or terminal did not accept.
    fn expect_reads(&mut self) {}

    /// Declares that the program has exchanged data with the rig, so it is not in a busy loop.
    fn record_exchange(&mut self) {}

    /// Returns once the peers of the descriptors that the caller has closed can observe the closure.
    fn wait_for_close(&self) {}
}

/// Descriptors to wait for.
#[derive(Default)]
pub struct WaitList<'a>(Vec<PollFd<'a>>);

impl<'a> WaitList<'a> {
    /// Returns the index for `is_ready`.
    pub fn add_readable(&mut self, descriptor: BorrowedFd<'a>) -> usize {
        self.0.push(PollFd::from_borrowed_fd(descriptor, PollFlags::IN));
        self.0.len() - 1
    }

    pub fn add_writable(&mut self, descriptor: BorrowedFd<'a>) {
        self.0.push(PollFd::from_borrowed_fd(descriptor, PollFlags::OUT));
    }

    pub fn count_descriptors(&self) -> usize {
        self.0.len()
    }

    /// Whether the descriptor at `index` was ready at the last `poll`.
    pub fn is_ready(&self, index: usize) -> bool {
        !self.0[index].revents().is_empty()
    }

    /// Waits for up to `timeout` of real time, or for a signal. Returns whether any descriptor is ready.
    pub fn poll_descriptors(&mut self, timeout: Option<Duration>) -> io::Result<bool> {
        loop {
            match poll(&mut self.0, timeout.and_then(|timeout| Timespec::try_from(timeout).ok()).as_ref()) {
                Ok(ready_count) => return Ok(ready_count > 0),
                Err(Errno::INTR) if timeout == Some(Duration::ZERO) => {}
                Err(Errno::INTR) => return Ok(false),
                Err(error) => return Err(error.into()),
            }
        }
    }
}

/// Run time that follows the monotonic system clock, for runs with a real port or an external sender.
#[derive(Clone, Copy, Debug)]
pub struct WallClock {
    started: Instant,
    speed: u32,
}

impl WallClock {
    pub fn start() -> WallClock {
        WallClock::start_at_speed(1)
    }

    /// Starts a clock that advances by `speed` seconds per real second.
    pub fn start_at_speed(speed: u32) -> WallClock {
        WallClock { started: Instant::now(), speed: speed.max(1) }
    }

    pub fn get_speed(&self) -> u64 {
        self.speed.into()
    }

    pub fn now(&self) -> Time {
        self.to_time(Instant::now())
    }

    pub fn to_time(self, instant: Instant) -> Time {
        Time::START + instant.saturating_duration_since(self.started).saturating_mul(self.speed).into()
    }

    pub fn to_instant(self, time: Time) -> Instant {
        self.started + Duration::from(time - Time::START) / self.speed
    }

    pub fn get_real_time_until(&self, deadline: Time) -> Duration {
        Duration::from(deadline - self.now()) / self.speed
    }
}

impl Clock for WallClock {
    fn get_time(&self) -> Time {
        self.now()
    }

    fn wait_until(&mut self, deadline: Option<Time>, descriptors: &mut WaitList<'_>) -> io::Result<()> {
        descriptors.poll_descriptors(deadline.map(|deadline| self.get_real_time_until(deadline))).map(drop)
    }
}

/// Returns the current time in UTC, in RFC 3339 format.
pub fn format_current_date() -> String {
    format_date_after(Duration::ZERO)
}

/// Returns the time that is `delay` from now, in the same format.
pub fn format_date_after(delay: Duration) -> String {
    humantime::format_rfc3339_seconds((SystemTime::now() + delay).max(SystemTime::UNIX_EPOCH)).to_string()
}

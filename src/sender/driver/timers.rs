//! The start times of the intervals that set-up and recovery measure.

use strum::EnumCount;

use crate::base::time::{Span, Time};

#[derive(Clone, Copy, Debug, PartialEq, EnumCount)]
pub enum Timer {
    /// Runs while the modem is not synchronised with the driver.
    Silence,
    /// Since the port's first response, which may come just after power-on.
    FirstResponse,
    /// Since the modem restarted, enabled its radio or accepted its PIN.
    Startup,
    RadioWait,
    SimWait,
    NetworkWait,
    /// Since the last `health` event.
    SignalPoll,
}

#[derive(Debug, Default)]
pub struct Timers([Option<Time>; Timer::COUNT]);

impl Timers {
    pub fn restart(&mut self, timer: Timer, now: Time) {
        self.0[timer as usize] = Some(now);
    }

    /// Starts `timer` unless it is running, and returns its elapsed time.
    pub fn ensure_started(&mut self, timer: Timer, now: Time) -> Span {
        now - *self.0[timer as usize].get_or_insert(now)
    }

    #[inline]
    pub fn stop(&mut self, timer: Timer) {
        self.0[timer as usize] = None;
    }

    /// Resets the timeouts of the waits for the radio, the SIM and the network.
    pub fn stop_waits(&mut self) {
        for timer in [Timer::RadioWait, Timer::SimWait, Timer::NetworkWait] {
            self.stop(timer);
        }
    }

    pub fn is_running(&self, timer: Timer) -> bool {
        self.0[timer as usize].is_some()
    }

    #[inline]
    pub fn get_elapsed(&self, timer: Timer, now: Time) -> Option<Span> {
        self.0[timer as usize].map(|start| now - start)
    }
}

//! Holds the port between runs, reopens it after a disconnection, and determines whether a real run can start.

use std::time::{Duration, Instant};

use crate::base::text::format_count;
use crate::config::rig::PortName;
use crate::daemon::backoff::{Backoff, CONSECUTIVE_ERRORS_MAX};
use crate::daemon::status::BudgetStatus;
use crate::host::guard::{Bench, BenchError, BudgetUsage};
use crate::host::transport::port::Port;
use crate::protocol::pdu::Address;

const REOPEN_INTERVAL: Duration = Duration::from_secs(1);
/// A reopened port must stay open this long. A serial server without its device accepts a connection, then closes it.
const STABILIZATION_DELAY: Duration = Duration::from_millis(500);
const POLL_INTERVAL: Duration = Duration::from_secs(5);
/// How long a daemon with `--runs` waits for a modem that is absent at the start.
const INITIAL_CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// How long a daemon with `--runs` waits for a modem that has been disconnected.
const RECONNECT_TIMEOUT: Duration = Duration::from_secs(120);

pub struct PortMonitor {
    bench: Bench,
    port: Option<Port>,
    disconnection: Option<Disconnection>,
    usage: Result<BudgetUsage, BenchError>,
    /// Applies after real runs that end in an error without a submission.
    pub backoff: Backoff,
}

struct Disconnection {
    error: String,
    deadline: Instant,
    /// The time of the next attempt to open the port, or the end of the stabilization delay.
    next_poll_at: Instant,
}

impl Disconnection {
    fn new(error: String, timeout: Duration) -> Disconnection {
        let now = Instant::now();
        Disconnection { error, deadline: now + timeout, next_poll_at: now + REOPEN_INTERVAL }
    }
}

impl PortMonitor {
    /// Succeeds for an absent device. Fails for one that is busy, forbidden or not a serial port.
    pub fn open(bench: Bench) -> Result<PortMonitor, BenchError> {
        let is_absent = matches!(&bench.port, PortName::Device(path) if matches!(path.try_exists(), Ok(false)));
        let monitor = PortMonitor::connect_port(bench);
        match &monitor.disconnection {
            Some(disconnection) if !is_absent => Err(BenchError(disconnection.error.clone())),
            _ => Ok(monitor),
        }
    }

    /// Treats any failure to open the port as a disconnection.
    pub fn connect_port(bench: Bench) -> PortMonitor {
        let (port, disconnection) = match bench.open_port() {
            Ok(port) => (Some(port), None),
            Err(error) => (None, Some(Disconnection::new(error.0, INITIAL_CONNECT_TIMEOUT))),
        };
        let usage = bench.get_daily_budget().read_usage();
        PortMonitor { bench, port, disconnection, usage, backoff: Backoff::default() }
    }

    /// Applies new settings for the same port. The port is reopened only if the modem's table has changed.
    pub fn apply_settings(&mut self, bench: Bench) {
        if bench.rig.modem != self.bench.rig.modem && self.port.is_some() {
            // The old descriptor holds the device's lock, so it must be closed first.
            self.port = None;
            self.port = bench.open_port().ok();
        }
        self.backoff.reset();
        self.bench = bench;
    }

    /// Reads the budget file, discards the modem's output, and detects a disconnection or a reconnection.
    pub fn poll_state(&mut self) {
        self.usage = self.bench.get_daily_budget().read_usage();
        if let Some(port) = &mut self.port {
            port.discard_input();
        }
        self.port.take_if(|port| !port.is_open());
        let Some(disconnection) = &mut self.disconnection else {
            if self.port.is_none() {
                let error = format!("the port {} is disconnected", self.bench.port);
                self.disconnection = Some(Disconnection::new(error, RECONNECT_TIMEOUT));
            }
            return;
        };
        if Instant::now() < disconnection.next_poll_at {
            return;
        }
        if self.port.is_some() {
            self.disconnection = None;
            self.backoff.reset();
            return;
        }
        match self.bench.open_port() {
            Ok(port) => {
                self.port = Some(port);
                disconnection.next_poll_at = Instant::now() + STABILIZATION_DELAY;
            }
            Err(error) => {
                disconnection.error = error.0;
                disconnection.next_poll_at = Instant::now() + REOPEN_INTERVAL;
            }
        }
    }

    /// Returns the time until `poll_state` is due. It is also due when the port is readable.
    pub fn get_poll_delay(&self) -> Duration {
        match &self.disconnection {
            Some(disconnection) => disconnection.next_poll_at.saturating_duration_since(Instant::now()),
            None => POLL_INTERVAL,
        }
    }

    pub fn get_port(&self) -> Option<&Port> {
        self.port.as_ref()
    }

    pub fn borrow_modem(&mut self) -> Option<(&Bench, &mut Port)> {
        Some((&self.bench, self.port.as_mut()?))
    }

    pub fn get_port_error(&self) -> Option<&str> {
        self.disconnection.as_ref().map(|disconnection| disconnection.error.as_str())
    }

    pub fn get_budget_status(&self) -> BudgetStatus {
        make_budget_status(&self.bench, self.get_remaining_budget())
    }

    /// Returns the remaining submissions of all modems together.
    pub fn get_total_remaining_budget(&self) -> Option<u32> {
        self.usage.as_ref().ok().map(|usage| usage.total.get_remaining_count())
    }

    pub fn is_budget_spent(&self) -> bool {
        self.get_remaining_budget() == Some(0) || self.bench.rig.guard.per_run == 0
    }

    /// Returns the reason why the guard would deny every submission.
    pub fn get_budget_error(&self) -> Option<String> {
        let limits = &self.bench.rig.guard;
        match &self.usage {
            Err(error) => Some(error.to_string()),
            Ok(_) if limits.per_run == 0 => Some("the budget for a run is 0".to_owned()),
            Ok(usage) if self.is_budget_spent() => Some(format!(
                "the day's budget of {} is spent",
                format_count(usage.get_binding_quota().limit, "submission")
            )),
            Ok(_) => None,
        }
    }

    /// Returns the reason why a real run cannot start now.
    pub fn get_unavailability_reason(&self) -> Option<String> {
        let is_backing_off = !self.backoff.get_remaining_delay().is_zero();
        let backoff_reason = is_backing_off.then_some("real runs are paused after an error");
        self.get_budget_error().or_else(|| self.get_port_error().or(backoff_reason).map(str::to_owned))
    }

    /// Returns the reason why a daemon with `--runs` should stop waiting for the bench.
    pub fn get_unrecoverable_error(&self) -> Option<String> {
        let port_error = self.get_port_error().filter(|_| self.has_disconnection_timed_out());
        let retry_error = self
            .backoff
            .are_retries_exhausted()
            .then(|| format!("{CONSECUTIVE_ERRORS_MAX} consecutive runs ended in an error without a submission"));
        self.get_budget_error().or(port_error.map(str::to_owned)).or(retry_error)
    }

    pub fn has_disconnection_timed_out(&self) -> bool {
        self.disconnection.as_ref().is_some_and(|disconnection| disconnection.deadline <= Instant::now())
    }

    /// Returns `None` if the budget file cannot be read.
    fn get_remaining_budget(&self) -> Option<u32> {
        self.usage.as_ref().ok().map(|usage| usage.get_binding_quota().get_remaining_count())
    }
}

pub fn make_budget_status(bench: &Bench, remaining_count: Option<u32>) -> BudgetStatus {
    let guard = &bench.rig.guard;
    BudgetStatus {
        left: remaining_count,
        per_day: bench.rig.modem.per_day.map_or(guard.per_day, |limit| limit.min(guard.per_day)),
        per_run: guard.per_run,
        pin_blocked: bench.get_pin_lockout().is_set(),
        recipients: bench.get_recipients().iter().map(Address::masked).collect(),
    }
}

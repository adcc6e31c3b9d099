//! Isolation of user code in this process: its panics and hangs become violations.

use std::any::Any;
use std::cell::Cell;
use std::panic::{self, AssertUnwindSafe};
use std::sync::{Arc, Once, mpsc};
use std::thread;
use std::time::Duration;

use crate::base::rng::Seed;
use crate::base::time::Time;
use crate::checker::recorder::{Recorder, ScenarioResult};
use crate::checker::{Property, Violation};
use crate::config::run_config::RunConfig;
use crate::config::scenario::Scenario;
use crate::event::{Event, Side};
use crate::host::cancel::CancelToken;
use crate::host::guard::GuardedPort;
use crate::run::SystemUnderTest;
use crate::sender::wire::StepLimitExceeded;

const HANG_DETAIL: &str = "the sender never returned from a call, so the sweep ended there";

thread_local! {
    /// `Some` while `catch_panic` runs on this thread. The panic hook stores the source location in it.
    static PANIC_LOCATION: Cell<Option<String>> = const { Cell::new(None) };
}

/// How a call into user code failed.
#[derive(Clone, Debug, thiserror::Error)]
pub enum SenderFailure {
    /// `location` is empty or starts with ` at `.
    #[error("the sender panicked{location}: {message}")]
    Panic { location: String, message: String },
    #[error("the sender exceeded the step limit in a loop inside one call")]
    StepLimitExceeded,
    #[error("the sender never returned from a call")]
    Hang,
}

/// Converts the panics of `system` into violations, and limits the real time of each scenario to `hang_timeout`.
pub struct PanicIsolated<S> {
    pub system: S,
    pub hang_timeout: Duration,
}

impl<S: SystemUnderTest> SystemUnderTest for PanicIsolated<S> {
    fn get_cancel_token(&self) -> &CancelToken {
        self.system.get_cancel_token()
    }

    fn run_on_simulator(&self, run_config: &RunConfig, seed: Seed, scenario: &Scenario, recorder: &mut Recorder) {
        if let Err(failure) = catch_panic(|| self.system.run_on_simulator(run_config, seed, scenario, recorder)) {
            recorder.record_event(Time::START, Side::Sim, Event::SenderFailure { reason: failure.to_string() });
        }
    }

    fn run_on_bench(
        &self,
        run_config: &RunConfig,
        seed: Seed,
        scenario: &Scenario,
        port: GuardedPort<'_>,
        recorder: &mut Recorder,
    ) {
        if let Err(failure) = catch_panic(|| self.system.run_on_bench(run_config, seed, scenario, port, recorder)) {
            recorder.record_event(Time::START, Side::Sim, Event::SenderFailure { reason: failure.to_string() });
        }
    }

    fn get_hang_timeout(&self) -> Option<Duration> {
        Some(self.hang_timeout)
    }
}

/// Returns a panic in `task` as an error without printing it, because a sweep may trigger thousands.
/// Panics outside this function still reach the previous hook.
pub fn catch_panic<T>(task: impl FnOnce() -> T) -> Result<T, SenderFailure> {
    static INSTALL_HOOK: Once = Once::new();
    INSTALL_HOOK.call_once(|| {
        let previous_hook = panic::take_hook();
        panic::set_hook(Box::new(move |info| match PANIC_LOCATION.try_with(Cell::take) {
            Ok(Some(_)) => {
                PANIC_LOCATION.set(Some(info.location().map_or_default(|location| format!(" at {location}"))))
            }
            _ => previous_hook(info),
        }));
    });
    PANIC_LOCATION.set(Some(String::new()));
    let result = panic::catch_unwind(AssertUnwindSafe(task));
    let location = PANIC_LOCATION.take().unwrap_or_default();
    result.map_err(|payload| classify_panic(&*payload, location))
}

fn classify_panic(payload: &(dyn Any + Send), location: String) -> SenderFailure {
    if payload.is::<StepLimitExceeded>() {
        return SenderFailure::StepLimitExceeded;
    }
    let message = payload.downcast_ref::<&str>().copied().or(payload.downcast_ref::<String>().map(String::as_str));
    SenderFailure::Panic { location, message: message.unwrap_or("no message").to_owned() }
}

pub fn create_hang_result(seed: Seed) -> ScenarioResult {
    ScenarioResult {
        violations: vec![Violation::new(Property::Settled, seed, None, HANG_DETAIL.to_owned())],
        ..ScenarioResult::default()
    }
}

pub fn is_hang(violation: &Violation) -> bool {
    violation.detail == HANG_DETAIL
}

/// Runs `task` on a new thread, and passes it a heartbeat function. If `timeout` elapses with no heartbeat, the thread
/// is detached and the result is `None`.
pub fn run_with_watchdog<T: Send + 'static>(
    timeout: Duration,
    task: impl FnOnce(&(dyn Fn() + Sync)) -> T + Send + 'static,
) -> Option<T> {
    let (heartbeat_sender, heartbeat_receiver) = mpsc::channel();
    let worker = thread::spawn(move || task(&|| _ = heartbeat_sender.send(())));
    loop {
        match heartbeat_receiver.recv_timeout(timeout) {
            Ok(()) => {}
            Err(mpsc::RecvTimeoutError::Timeout) => return None,
            Err(mpsc::RecvTimeoutError::Disconnected) => {
                return Some(worker.join().unwrap_or_else(|payload| panic::resume_unwind(payload)));
            }
        }
    }
}

/// Runs `task`, or returns `None` if one of its scenarios exceeds the hang timeout of `system`.
pub fn run_unless_hung<T: Send + 'static>(
    system: &Arc<dyn SystemUnderTest>,
    task: impl FnOnce(&dyn SystemUnderTest) -> T + Send + 'static,
) -> Option<T> {
    let Some(timeout) = system.get_hang_timeout() else { return Some(task(&**system)) };
    let system = system.clone();
    run_with_watchdog(timeout, move |send_heartbeat| task(&HeartbeatWrapper { system: &*system, send_heartbeat }))
}

/// Sends a heartbeat at the start of each scenario.
struct HeartbeatWrapper<'a> {
    system: &'a dyn SystemUnderTest,
    send_heartbeat: &'a (dyn Fn() + Sync),
}

impl SystemUnderTest for HeartbeatWrapper<'_> {
    fn get_cancel_token(&self) -> &CancelToken {
        self.system.get_cancel_token()
    }

    fn run_on_simulator(&self, run_config: &RunConfig, seed: Seed, scenario: &Scenario, recorder: &mut Recorder) {
        (self.send_heartbeat)();
        self.system.run_on_simulator(run_config, seed, scenario, recorder);
    }

    fn run_on_bench(
        &self,
        run_config: &RunConfig,
        seed: Seed,
        scenario: &Scenario,
        port: GuardedPort<'_>,
        recorder: &mut Recorder,
    ) {
        (self.send_heartbeat)();
        self.system.run_on_bench(run_config, seed, scenario, port, recorder);
    }
}

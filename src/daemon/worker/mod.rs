//! The thread of one modem. It waits for nothing but its own port, so a modem that hangs delays no other.

mod execution;
mod reporting;
mod scheduler;

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex, mpsc};

use super::hooks::HookCall;
use super::logs::LogDirectory;
use super::resources::PortMonitor;
use super::results::ResultAccumulator;
use super::status::SharedStatus;
use super::systemd::SystemdNotifier;
use super::{DaemonFrontend, Schedule};
use crate::base::rng::Seed;
use crate::config::scenario::ModemName;
use crate::host::cancel::CancelToken;
use crate::host::channel::{ChannelReceiver, ChannelSender};
use crate::host::guard::Bench;
use crate::host::port_lock::PortLock;
use crate::run::receiver::{ReceiverClient, ReceiverServer};
use scheduler::Scheduler;

/// The state that all workers share.
pub struct WorkerContext<'a> {
    pub frontend: &'a dyn DaemonFrontend,
    pub status: SharedStatus,
    pub notifier: Arc<SystemdNotifier>,
    pub cancel_token: CancelToken,
    /// A reload does not change it, so that no run's seed is repeated.
    pub base_seed: Seed,
    /// The number of runs after which a worker ends.
    pub run_limit: Option<u64>,
    pub results: Mutex<ResultAccumulator>,
    seed_count: AtomicU64,
    /// By modem. They outlast a worker that a reload replaces.
    run_counts: Mutex<BTreeMap<Option<ModemName>, u64>>,
    receiver_outage: Mutex<Option<ReceiverOutage>>,
}

/// The reason why the receiver's port cannot be used.
#[derive(Clone)]
struct ReceiverOutage {
    reason: String,
    /// A daemon with `--runs` waits no longer.
    has_timed_out: bool,
}

/// The settings of one worker, which it applies between runs.
pub struct Assignment {
    pub schedule: Arc<Schedule>,
    pub bench: Option<Bench>,
    /// False for the receiver.
    pub is_sending: bool,
    pub receiver: Option<ReceiverClient>,
    pub logs: Arc<Mutex<LogDirectory>>,
    pub hook_calls: mpsc::SyncSender<HookCall>,
    pub _port_lock: Arc<PortLock>,
}

/// A worker that has not started yet.
pub struct Worker {
    pub assignments: ChannelReceiver<Assignment>,
    pub receiver_server: ReceiverServer,
    /// Set if the port is a device.
    pub port_monitor: Option<PortMonitor>,
    pub has_ended: Arc<AtomicBool>,
}

/// Tells the supervisor that a worker has ended, also by a panic.
struct ExitGuard<'a> {
    has_ended: Arc<AtomicBool>,
    notification: ChannelSender<()>,
    cancel_token: &'a CancelToken,
}

impl Drop for ExitGuard<'_> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.cancel_token.cancel();
        }
        self.has_ended.store(true, Ordering::Release);
        self.notification.send_message(());
    }
}

impl<'a> WorkerContext<'a> {
    pub fn new(
        frontend: &'a dyn DaemonFrontend,
        status: SharedStatus,
        notifier: Arc<SystemdNotifier>,
        cancel_token: CancelToken,
        base_seed: Seed,
        run_limit: Option<u64>,
    ) -> WorkerContext<'a> {
        WorkerContext {
            frontend,
            status,
            notifier,
            cancel_token,
            base_seed,
            run_limit,
            results: Mutex::default(),
            seed_count: AtomicU64::new(0),
            run_counts: Mutex::default(),
            receiver_outage: Mutex::default(),
        }
    }
}

impl Worker {
    /// The first assignment must be pending.
    pub fn run_assignments(mut self, context: &WorkerContext<'_>, notification: ChannelSender<()>) {
        let _guard = ExitGuard { has_ended: self.has_ended.clone(), notification, cancel_token: &context.cancel_token };
        if let Some(assignment) = self.assignments.take_messages().pop() {
            Scheduler::new(context, self, assignment).run_loop();
        }
    }
}

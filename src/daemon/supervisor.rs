//! Starts one worker for each modem, passes reloaded settings to them, and waits until they have ended.

use std::io;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, mpsc};
use std::thread::{self, Scope};

use anyhow::Result;

use super::hooks::{HookCall, run_hooks};
use super::resources::{PortMonitor, Resources};
use super::results::DaemonSummary;
use super::status::{ProblemKind, SharedStatus};
use super::systemd::SystemdNotifier;
use super::worker::{Assignment, Worker, WorkerContext};
use super::{DaemonFrontend, Schedule};
use crate::base::limits;
use crate::base::sync::lock_mutex;
use crate::checker::summary::Exit;
use crate::config::rig::PortName;
use crate::host::cancel::CancelToken;
use crate::host::channel::{ChannelReceiver, ChannelSender, create_channel};
use crate::host::clock::format_current_date;
use crate::host::guard::Bench;
use crate::host::port_lock::PortLock;
use crate::host::signal::ReloadSignal;
use crate::host::transport::port::is_same_port;
use crate::run::receiver::{ReceiverClient, create_receiver_channel};

pub struct Daemon<'a> {
    context: WorkerContext<'a>,
    supervisor: Supervisor,
    /// The workers that `start_service` has prepared.
    new_workers: Vec<Worker>,
    hook_calls: mpsc::Receiver<HookCall>,
}

struct Supervisor {
    schedule: Arc<Schedule>,
    resources: Resources,
    workers: Vec<WorkerHandle>,
    reload_signal: ReloadSignal,
    hook_calls: mpsc::SyncSender<HookCall>,
    /// Readable when a worker has ended.
    exit_notifications: (ChannelSender<()>, ChannelReceiver<()>),
}

/// Dropping the last clone ends the worker after its current run.
#[derive(Clone)]
struct WorkerHandle {
    port: Option<PortName>,
    port_lock: Arc<PortLock>,
    assignments: ChannelSender<Assignment>,
    receiver_client: ReceiverClient,
    /// Set while the worker has runs to execute.
    is_sending: bool,
    has_ended: Arc<AtomicBool>,
}

impl<'a> Daemon<'a> {
    pub fn start_service(
        frontend: &'a dyn DaemonFrontend,
        cancel_token: CancelToken,
        run_limit: Option<u64>,
    ) -> Result<Daemon<'a>> {
        let reload_signal = ReloadSignal::install_handler()?;
        let notifier = Arc::new(SystemdNotifier::from_environment());
        let cancel_token = cancel_token.with_max_sleep(notifier.heartbeat_interval);
        let schedule = Arc::new(frontend.load_schedule(&cancel_token)?);
        let status = SharedStatus::default();
        status.update_status(|status| {
            status.version = env!("CARGO_PKG_VERSION").to_owned();
            status.pid = std::process::id();
            status.started = format_current_date();
        });
        let (workers, new_workers) = prepare_workers(&schedule, &[])?;
        let resources = Resources::acquire_all(&schedule, &status, frontend)?;
        let context = WorkerContext::new(frontend, status, notifier, cancel_token, schedule.seed, run_limit);
        let (hook_sender, hook_calls) = mpsc::sync_channel(limits::PENDING_HOOKS);
        let exit_notifications = create_channel()?;
        let supervisor =
            Supervisor { schedule, resources, workers, reload_signal, hook_calls: hook_sender, exit_notifications };
        Ok(Daemon { context, supervisor, new_workers, hook_calls })
    }

    pub fn get_schedule(&self) -> &Schedule {
        &self.supervisor.schedule
    }

    pub fn get_page_url(&self) -> Option<String> {
        self.context.status.read(|status| status.page.clone())
    }

    /// Runs until it is cancelled. With a run limit, also until each modem has reached it or can run no further.
    pub fn run_schedule(self) -> Result<DaemonSummary> {
        let Daemon { context, supervisor, new_workers, hook_calls } = self;
        let (schedule, resources) = thread::scope(|scope| {
            let context = &context;
            let run_hooks = move || run_hooks(hook_calls, &context.status, context.frontend, &context.cancel_token);
            thread::Builder::new().spawn_scoped(scope, run_hooks)?;
            supervisor.supervise_workers(scope, context, new_workers)
        })?;
        let profiles = schedule.get_profile_names().join(",");
        let log_directory = lock_mutex(&resources.logs).path.display().to_string();
        let results = std::mem::take(&mut *lock_mutex(&context.results));
        let mut summary =
            context.status.read(|status| results.into_summary(context.base_seed, profiles, log_directory, status));
        // A requested stop exits 0, unless `--runs` asked for a verdict and a run has failed.
        if context.cancel_token.is_cancelled() && !(context.run_limit.is_some() && summary.exit == Exit::Failed) {
            summary.exit = Exit::Passed;
        }
        Ok(summary)
    }
}

impl Supervisor {
    /// Returns the last schedule and its resources. The workers end afterwards, since their handles are dropped.
    fn supervise_workers<'scope>(
        mut self,
        scope: &'scope Scope<'scope, '_>,
        context: &'scope WorkerContext<'_>,
        new_workers: Vec<Worker>,
    ) -> io::Result<(Arc<Schedule>, Resources)> {
        let heartbeat = context.notifier.register_heartbeat();
        self.enter_service(scope, context, new_workers)?;
        // A stop request ends each sender after its submission in flight, so the wait continues until then.
        while self.workers.iter().any(|worker| worker.is_sending && !worker.has_ended.load(Ordering::Acquire)) {
            heartbeat.send_heartbeat();
            let descriptors = [self.reload_signal.as_fd(), self.exit_notifications.1.as_fd()];
            context.cancel_token.sleep_ignoring_cancellation(&descriptors, None);
            self.exit_notifications.1.take_messages();
            if self.reload_signal.take_request() && !context.cancel_token.is_cancelled() {
                let new_workers = self.reload_schedule(context);
                self.enter_service(scope, context, new_workers)?;
            }
        }
        context.notifier.notify_stopping();
        Ok((self.schedule, self.resources))
    }

    /// Passes the schedule to every worker, and starts `new_workers`.
    fn enter_service<'scope>(
        &mut self,
        scope: &'scope Scope<'scope, '_>,
        context: &'scope WorkerContext<'_>,
        new_workers: Vec<Worker>,
    ) -> io::Result<()> {
        let receiver = self.workers.iter().find(|worker| !worker.is_sending);
        for (worker, bench) in self.workers.iter().zip(list_benches(&self.schedule)) {
            worker.assignments.send_message(Assignment {
                schedule: self.schedule.clone(),
                bench: bench.cloned(),
                is_sending: worker.is_sending,
                receiver: receiver.map(|receiver| receiver.receiver_client.clone()),
                logs: self.resources.logs.clone(),
                hook_calls: self.hook_calls.clone(),
                _port_lock: worker.port_lock.clone(),
            });
        }
        self.resources.publish_status(self.schedule.state_directory.as_deref(), &context.status, context.frontend);
        context.notifier.notify_ready();
        for worker in new_workers {
            let exit_notification = self.exit_notifications.0.clone();
            thread::Builder::new().spawn_scoped(scope, move || worker.run_assignments(context, exit_notification))?;
        }
        Ok(())
    }

    /// Returns the workers that the new schedule adds.
    fn reload_schedule(&mut self, context: &WorkerContext<'_>) -> Vec<Worker> {
        context.notifier.notify_reloading();
        let result = context.frontend.load_schedule(&context.cancel_token).and_then(|schedule| {
            let (workers, new_workers) = prepare_workers(&schedule, &self.workers)?;
            // This is the last step that can fail, and the first that changes anything.
            self.resources.apply_schedule(&schedule, &context.status, context.frontend)?;
            self.schedule = Arc::new(schedule);
            self.workers = workers;
            Ok(new_workers)
        });
        let problem =
            result.as_ref().err().map(|error| format!("not reloaded, so the old settings are kept: {error:#}"));
        context.status.set_problem(None, ProblemKind::Reload, problem.as_deref());
        context.frontend.print_warning(&problem.unwrap_or_else(|| {
            format!("reloaded: {}; one every {}", self.schedule.get_profile_names().join(", "), self.schedule.interval)
        }));
        result.unwrap_or_default()
    }
}

/// Returns the modem of each worker: the senders and then the receiver, or `None` if every run is simulated.
fn list_benches(schedule: &Schedule) -> impl Iterator<Item = Option<&Bench>> {
    schedule.senders.iter().chain(&schedule.receiver).map(Some).chain(schedule.senders.is_empty().then_some(None))
}

/// Returns a handle for each of `list_benches`, and the workers of the ports that none of `current_workers` has.
fn prepare_workers(schedule: &Schedule, current_workers: &[WorkerHandle]) -> Result<(Vec<WorkerHandle>, Vec<Worker>)> {
    let mut handles = Vec::new();
    let mut new_workers = Vec::new();
    for (index, bench) in list_benches(schedule).enumerate() {
        let port = bench.map(|bench| bench.port.clone());
        let is_sending = bench.is_none() || index < schedule.senders.len();
        let has_port = |worker: &&WorkerHandle| match (&worker.port, &port) {
            (Some(current_port), Some(port)) => is_same_port(current_port, port),
            (current_port, port) => current_port == port,
        };
        if let Some(current) = current_workers.iter().find(has_port) {
            let port_lock = Arc::new(current.port_lock.lock_port(port.as_ref())?);
            handles.push(WorkerHandle { port, port_lock, is_sending, ..current.clone() });
            continue;
        }
        let port_lock = Arc::new(PortLock::default().lock_port(port.as_ref())?);
        // A connection to a server may take seconds, and its failure is no error, so the worker makes it.
        let device_bench = bench.filter(|bench| bench.port.get_socket_address().is_none());
        let port_monitor = device_bench.cloned().map(PortMonitor::open).transpose()?;
        let (assignments, assignment_queue) = create_channel()?;
        let (receiver_client, receiver_server) = create_receiver_channel()?;
        let has_ended = Arc::<AtomicBool>::default();
        new_workers.push(Worker {
            assignments: assignment_queue,
            receiver_server,
            port_monitor,
            has_ended: has_ended.clone(),
        });
        handles.push(WorkerHandle { port, port_lock, assignments, receiver_client, is_sending, has_ended });
    }
    Ok((handles, new_workers))
}

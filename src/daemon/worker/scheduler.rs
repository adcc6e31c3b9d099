//! A worker's loop: selects the next run, executes it, and waits until the following one is due.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::{Assignment, ReceiverOutage, Worker, WorkerContext};
use crate::base::sync::lock_mutex;
use crate::checker::summary::Exit;
use crate::config::scenario::ModemName;
use crate::daemon::ScheduledRun;
use crate::daemon::backoff::Backoff;
use crate::daemon::resources::PortMonitor;
use crate::daemon::status::Activity;
use crate::daemon::systemd::Heartbeat;
use crate::host::channel::ChannelReceiver;
use crate::run::receiver::ReceiverServer;

/// Between runs, the modem's unsolicited output is read at most this often.
const IDLE_READ_INTERVAL: Duration = Duration::from_millis(200);
/// How often a sender checks whether an absent receiver has returned.
const RECEIVER_POLL_INTERVAL: Duration = Duration::from_secs(1);

pub(super) struct Scheduler<'a> {
    pub context: &'a WorkerContext<'a>,
    pub assignment: Assignment,
    pub port_monitor: Option<PortMonitor>,
    pub heartbeat: Arc<Heartbeat>,
    pub last_run_start: Option<Instant>,
    /// Applies after simulated runs that end in an error, as on a full disk.
    pub simulation_backoff: Backoff,
    assignments: ChannelReceiver<Assignment>,
    receiver_server: ReceiverServer,
    next_run_index: usize,
}

pub(super) struct SelectedRun {
    pub run: ScheduledRun,
    /// Explains why a run that should use the modem is simulated instead.
    pub fallback_note: Option<String>,
}

impl<'a> Scheduler<'a> {
    pub fn new(context: &'a WorkerContext<'a>, worker: Worker, assignment: Assignment) -> Scheduler<'a> {
        let mut port_monitor = worker.port_monitor;
        match (&mut port_monitor, assignment.bench.clone()) {
            (Some(monitor), Some(bench)) => monitor.apply_settings(bench),
            (monitor, bench) => *monitor = bench.map(PortMonitor::connect_port),
        }
        Scheduler {
            context,
            assignment,
            port_monitor,
            heartbeat: context.notifier.register_heartbeat(),
            last_run_start: None,
            simulation_backoff: Backoff::default(),
            assignments: worker.assignments,
            receiver_server: worker.receiver_server,
            next_run_index: 0,
        }
    }

    pub fn get_modem_name(&self) -> Option<ModemName> {
        self.assignment.bench.as_ref()?.rig.modem.name
    }

    pub fn run_loop(mut self) {
        self.prune_logs();
        loop {
            self.heartbeat.send_heartbeat();
            if let Some(assignment) = self.assignments.take_messages().pop() {
                self.apply_assignment(assignment);
            }
            if self.assignments.is_closed() || self.assignment.is_sending && self.is_finished() {
                return;
            }
            self.poll_bench();
            if !self.assignment.is_sending {
                self.serve_as_receiver();
                continue;
            }
            self.receiver_server.reject_subscribers("a reload has made it a sender");
            let delay = self.get_delay_until_next_run();
            if !delay.is_zero() {
                self.set_idle(delay);
                self.wait_for_event(Some(delay));
            } else if let Some(selected) = self.select_next_run() {
                self.execute_run(selected);
            } else if let Some(reason) = self.context.run_limit.and_then(|_| self.get_unrecoverable_error()) {
                return lock_mutex(&self.context.results).record_error(Exit::BenchError, self.add_modem_name(&reason));
            } else {
                self.set_activity(Activity::Waiting);
                let backoff_delay = self.port_monitor.as_ref().map(|monitor| monitor.backoff.get_remaining_delay());
                let receiver_delay = self.assignment.receiver.as_ref().map(|_| RECEIVER_POLL_INTERVAL);
                self.wait_for_event(
                    backoff_delay.filter(|delay| !delay.is_zero()).into_iter().chain(receiver_delay).min(),
                );
            }
        }
    }

    fn is_finished(&self) -> bool {
        let run_count = lock_mutex(&self.context.run_counts).get(&self.get_modem_name()).copied().unwrap_or(0);
        let is_at_limit = |limit| run_count >= limit || self.simulation_backoff.are_retries_exhausted();
        self.context.cancel_token.is_cancelled() || self.context.run_limit.is_some_and(is_at_limit)
    }

    fn apply_assignment(&mut self, assignment: Assignment) {
        let is_new_schedule = !Arc::ptr_eq(&assignment.schedule, &self.assignment.schedule);
        self.assignment = assignment;
        if is_new_schedule {
            if let Some((monitor, bench)) = self.port_monitor.as_mut().zip(self.assignment.bench.clone()) {
                monitor.apply_settings(bench);
            }
            self.simulation_backoff.reset();
            self.set_activity(Activity::Starting);
            self.prune_logs();
        }
    }

    /// Returns after a wait, and after any runs that subscribed have ended. A stop request does not end the receiver,
    /// since those runs still need it.
    fn serve_as_receiver(&mut self) {
        let Some(monitor) = &self.port_monitor else { return };
        let outage = monitor.get_port_error().map(|error| ReceiverOutage {
            reason: format!("the receiver {}", self.add_modem_name(error)),
            has_timed_out: monitor.has_disconnection_timed_out(),
        });
        self.set_activity(if outage.is_some() { Activity::Waiting } else { Activity::Receiving });
        *lock_mutex(&self.context.receiver_outage) = outage;
        self.wait_for_event(None);
        let Some(monitor) = &mut self.port_monitor else { return };
        let port_error = monitor.get_port_error().map(str::to_owned);
        match monitor.borrow_modem().filter(|_| port_error.is_none()) {
            Some((bench, port)) => {
                // The senders' heartbeats show whether their runs progress.
                self.heartbeat.set_suspended(true);
                self.receiver_server.serve_subscribers(bench, port);
                self.heartbeat.set_suspended(false);
            }
            None => self.receiver_server.reject_subscribers(port_error.as_deref().unwrap_or("its port is closed")),
        }
    }

    fn get_receiver_outage(&self) -> Option<ReceiverOutage> {
        self.assignment.receiver.as_ref().and_then(|_| lock_mutex(&self.context.receiver_outage).clone())
    }

    fn get_unrecoverable_error(&self) -> Option<String> {
        let receiver_error =
            self.get_receiver_outage().filter(|outage| outage.has_timed_out).map(|outage| outage.reason);
        self.port_monitor.as_ref()?.get_unrecoverable_error().or(receiver_error)
    }

    fn get_delay_until_next_run(&self) -> Duration {
        let interval = Duration::from(self.assignment.schedule.interval);
        let delay = self.last_run_start.map_or(Duration::ZERO, |start| interval.saturating_sub(start.elapsed()));
        delay.max(self.simulation_backoff.get_remaining_delay())
    }

    /// Blocks until `timeout`, a stop request, a message, input from the modem, or the next poll of the port monitor.
    fn wait_for_event(&self, timeout: Option<Duration>) {
        let start = Instant::now();
        let cancel_token = &self.context.cancel_token;
        let monitor = self.port_monitor.as_ref();
        let timeout = timeout.into_iter().chain(monitor.map(PortMonitor::get_poll_delay)).min();
        let mut descriptors = vec![self.assignments.as_fd(), self.receiver_server.get_request_queue().as_fd()];
        descriptors.extend(cancel_token.as_fd().filter(|_| self.assignment.is_sending));
        let port_fd = monitor.and_then(|monitor| monitor.get_port()?.as_fd());
        cancel_token.sleep_ignoring_cancellation(&Vec::from_iter(descriptors.iter().copied().chain(port_fd)), timeout);

        let min_duration = timeout.map_or(IDLE_READ_INTERVAL, |timeout| timeout.min(IDLE_READ_INTERVAL));
        cancel_token.sleep_ignoring_cancellation(&descriptors, Some(min_duration.saturating_sub(start.elapsed())));
    }

    /// Returns the next run in round-robin order that can be executed now.
    fn select_next_run(&mut self) -> Option<SelectedRun> {
        let schedule = &self.assignment.schedule;
        let runs = &schedule.runs;
        for index in (0..runs.len()).map(|offset| (self.next_run_index + offset) % runs.len()) {
            let run = &runs[index];
            let profile = &run.config.profile;
            let monitor = self.port_monitor.as_ref().filter(|_| run.uses_modem());
            let can_fall_back = monitor.is_some_and(PortMonitor::is_budget_spent) && !profile.route.mode.is_all_real();
            let get_unavailability_reason = |monitor: &PortMonitor| {
                monitor.get_unavailability_reason().or_else(|| Some(self.get_receiver_outage()?.reason))
            };
            let label = self.add_modem_name(&format!("`{}`", profile.name));
            let selected = match monitor.and_then(get_unavailability_reason) {
                None => SelectedRun { run: run.clone(), fallback_note: None },
                Some(reason) if can_fall_back => SelectedRun {
                    run: schedule.simulate_run(run),
                    fallback_note: Some(format!("{reason}, so messages meant for the real modem were simulated")),
                },
                Some(reason) => {
                    lock_mutex(&self.context.results).record_skipped_profile(label, reason);
                    continue;
                }
            };
            lock_mutex(&self.context.results).record_executed_profile(label);
            self.next_run_index = index + 1;
            return Some(selected);
        }
        None
    }
}

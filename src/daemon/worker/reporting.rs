//! Reports the state of a worker: to the status, the terminal, the service manager and the hooks.

use std::time::Duration;

use serde_json::{Value, json};

use super::scheduler::Scheduler;
use crate::daemon::hooks::HookCall;
use crate::daemon::resources::PortMonitor;
use crate::daemon::status::{Activity, ProblemKind, mask_numbers};
use crate::event::Side;
use crate::host::clock::format_date_after;

impl Scheduler<'_> {
    pub(super) fn add_modem_name(&self, text: &str) -> String {
        self.get_modem_name().map_or_else(|| text.to_owned(), |name| format!("{name}: {text}"))
    }

    pub(super) fn print_warning(&self, text: &str) {
        self.context.frontend.print_warning(&self.add_modem_name(text));
    }

    /// Polls the port and the budget file, and copies their state to the status.
    pub(super) fn poll_bench(&mut self) {
        if let Some(monitor) = &mut self.port_monitor {
            monitor.poll_state();
        }
        let monitor = self.port_monitor.as_ref();
        let port_error = monitor.and_then(PortMonitor::get_port_error);
        let is_connected = port_error.is_none();
        let port_problem = port_error.map(|error| format!("waiting for the modem: {error}"));
        if self.set_problem(ProblemKind::Port, port_problem) && monitor.is_some() {
            match port_error {
                Some(error) => self.report_result(Side::Real, true, || self.make_error_summary(error)),
                None => self.print_warning("the modem is connected again"),
            }
        }
        // A sender has recovered only when a run passes.
        if is_connected && !self.assignment.is_sending {
            self.report_result(Side::Real, false, || json!({ "verdict": "pass", "modem": self.get_modem_name() }));
        }
        let budget_error = monitor.and_then(PortMonitor::get_budget_error).filter(|_| self.assignment.is_sending);
        self.set_problem(ProblemKind::Budget, budget_error.map(|error| format!("no real sending: {error}")));

        let Some(monitor) = monitor else { return };
        let name = self.get_modem_name();
        let budget = Some(monitor.get_budget_status());
        let total_left = monitor.get_total_remaining_budget();
        let is_current = self.context.status.read(|status| {
            let has_current_total =
                status.common.budget.as_ref().is_none_or(|total| name.is_none() || total.left == total_left);
            has_current_total
                && status.get_worker(name).is_none_or(|worker| {
                    worker.budget == budget && worker.modem.as_ref().is_none_or(|modem| modem.connected == is_connected)
                })
        });
        if !is_current {
            self.context.status.update_status(|status| {
                if let Some(total) = &mut status.common.budget {
                    total.left = total_left;
                }
                let Some(worker) = status.get_worker_mut(name).filter(|worker| worker.modem.is_some()) else { return };
                worker.budget = budget;
                worker.modem.iter_mut().for_each(|modem| modem.connected = is_connected);
            });
        }
    }

    /// Sets or clears a problem, and prints it if it is new. Returns whether the status has changed.
    pub(super) fn set_problem(&self, kind: ProblemKind, problem: Option<String>) -> bool {
        let has_changed = self.context.status.set_problem(self.get_modem_name(), kind, problem.as_deref());
        // A modem error has already been printed in the line of its run.
        if let Some(text) = problem.filter(|_| has_changed && kind != ProblemKind::Modem) {
            self.print_warning(&text);
        }
        has_changed
    }

    pub(super) fn set_activity(&self, activity: Activity) {
        let name = self.get_modem_name();
        let status = &self.context.status;
        if status.read(|status| status.get_worker(name).is_some_and(|worker| worker.activity != activity)) {
            tracing::debug!(%activity, ?name, "activity changed");
            let description = status.update_status(|status| {
                status.set_activity(name, activity);
                status.describe_activity()
            });
            self.context.notifier.notify_status(description);
        }
    }

    pub(super) fn set_idle(&self, delay: Duration) {
        let name = self.get_modem_name();
        let is_idle = |activity: &Activity| matches!(activity, Activity::Idle { .. });
        if !self.context.status.read(|status| status.get_worker(name).is_some_and(|worker| is_idle(&worker.activity))) {
            self.set_activity(Activity::Idle { next_run: format_date_after(delay) });
        }
    }

    /// Returns the input of a hook for an error that has no run summary.
    pub(super) fn make_error_summary(&self, error: &str) -> Value {
        let mut summary = json!({ "verdict": "error", "error": mask_numbers(error) });
        if let Some(name) = self.get_modem_name() {
            summary["modem"] = name.as_str().into();
        }
        summary
    }

    /// Sets the state of this modem, or for `Side::Sim` that of all simulated runs, and calls a hook if it changes.
    pub(super) fn report_result(&self, route: Side, is_failure: bool, make_summary: impl FnOnce() -> Value) {
        let name = self.get_modem_name();
        let status = &self.context.status;
        if status.read(|status| status.is_failing(route, name)) == is_failure {
            return;
        }
        let call = HookCall { schedule: self.assignment.schedule.clone(), is_failure, summary: make_summary() };
        let key = call.get_key();
        // Queued under the lock, so that the calls have the order of the changes.
        let is_dropped = status.update_status(|status| {
            let is_due = status.set_failing(route, name, is_failure) && !call.get_command_line().is_empty();
            is_due && self.assignment.hook_calls.try_send(call).is_err()
        });
        if is_dropped {
            self.print_warning(&format!("the {key} command is skipped, since too many earlier calls are pending"));
        }
    }
}

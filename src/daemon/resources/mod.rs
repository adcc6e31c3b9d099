//! The resources that a daemon holds exclusively, apart from its ports. A reload acquires those of the new schedule atomically.

mod port_monitor;

use std::io;
use std::path::Path;
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result};

use super::logs::LogDirectory;
use super::status::{BudgetStatus, ModemStatus, ProblemKind, SharedStatus, Status, StatusFile, WorkerStatus};
use super::web::{HttpServer, start_status_server};
use super::{DaemonFrontend, Schedule};
use crate::base::sync::lock_mutex;
use crate::config::rig::Listen;
use crate::host::guard::Bench;
pub use port_monitor::PortMonitor;
use port_monitor::make_budget_status;

pub struct Resources {
    status_file: Option<StatusFile>,
    /// The server, with the address that was configured for it.
    http_server: Option<(Listen, HttpServer)>,
    pub logs: Arc<Mutex<LogDirectory>>,
}

impl Resources {
    pub fn acquire_all(schedule: &Schedule, status: &SharedStatus, frontend: &dyn DaemonFrontend) -> Result<Resources> {
        let logs = LogDirectory::open(&schedule.settings.log_dir)?;
        let http_server =
            schedule.settings.listen.map(|address| start_server(address, status, frontend)).transpose()?;
        let mut resources = Resources { status_file: None, http_server, logs: Arc::new(Mutex::new(logs)) };
        resources.recover_logs(status, frontend);
        resources.copy_settings_to_status(schedule, status);
        Ok(resources)
    }

    pub fn apply_schedule(
        &mut self,
        schedule: &Schedule,
        status: &SharedStatus,
        frontend: &dyn DaemonFrontend,
    ) -> Result<()> {
        let settings = &schedule.settings;
        let has_new_log_directory = !lock_mutex(&self.logs).is_same_directory(&settings.log_dir);
        let new_logs = has_new_log_directory.then(|| LogDirectory::open(&settings.log_dir)).transpose()?;
        let has_new_address = settings.listen != self.http_server.as_ref().map(|(address, _)| *address);
        let new_address = settings.listen.filter(|_| has_new_address);
        let new_server = new_address.map(|address| start_server(address, status, frontend)).transpose()?;
        if has_new_address {
            self.http_server = new_server;
        }
        if let Some(logs) = new_logs {
            self.logs = Arc::new(Mutex::new(logs));
            self.recover_logs(status, frontend);
        }
        self.copy_settings_to_status(schedule, status);
        Ok(())
    }

    /// Starts the file that `gsmrig status` reads. A failure is only a warning.
    pub fn publish_status(
        &mut self,
        state_directory: Option<&Path>,
        status: &SharedStatus,
        frontend: &dyn DaemonFrontend,
    ) {
        let log_directory = lock_mutex(&self.logs).path.clone();
        let current = self.status_file.as_ref().zip(state_directory);
        if current.is_some_and(|(file, state_directory)| file.is_current(state_directory, &log_directory)) {
            return;
        }
        self.status_file = None;
        let state_directory = state_directory.ok_or_else(|| io::Error::other("there is no home directory"));
        match state_directory.and_then(|directory| StatusFile::start_writer(status, directory, &log_directory)) {
            Ok(file) => self.status_file = Some(file),
            Err(error) => frontend.print_warning(&format!(
                "`gsmrig status` will not find this daemon, as `state_dir` under [guard] cannot be used: {error}"
            )),
        }
    }

    fn recover_logs(&mut self, status: &SharedStatus, frontend: &dyn DaemonFrontend) {
        let mut logs = lock_mutex(&self.logs);
        let history = logs.recover_logs(|text| frontend.print_warning(text));
        status.update_status(|status| {
            status.runs = history;
            status.failure_groups = logs.failures.get_groups().to_vec();
        });
    }

    fn copy_settings_to_status(&self, schedule: &Schedule, status: &SharedStatus) {
        let rig_file = schedule.rig_file.as_ref().and_then(|file| file.canonicalize().ok());
        let log_directory = lock_mutex(&self.logs).path.clone();
        let log_directory = std::path::absolute(&log_directory).unwrap_or(log_directory);
        status.update_status(|status| {
            status.profiles = schedule.get_profile_names();
            status.every = schedule.interval;
            status.rig = rig_file.map(|file| file.display().to_string());
            status.page = self.http_server.as_ref().map(|(_, server)| format!("http://{}/", server.address));
            status.hosts = schedule.settings.hosts.clone();
            status.log_dir = log_directory.display().to_string();
            status.target = schedule.program.as_ref().map(|program| program.launcher.target.name.clone());
            copy_modems_to_status(schedule, status);
        });
    }
}

/// A modem keeps its entry while it keeps its name.
fn copy_modems_to_status(schedule: &Schedule, status: &mut Status) {
    let mut earlier_modems = std::mem::take(&mut status.modems);
    let senders = schedule.senders.iter().map(|bench| (bench, false));
    for (bench, is_receiver) in senders.chain(schedule.receiver.iter().map(|bench| (bench, true))) {
        let Some(name) = bench.rig.modem.name else { continue };
        let mut worker = WorkerStatus { is_receiver, ..earlier_modems.remove(&name).unwrap_or_default() };
        copy_bench_to_status(Some(bench), schedule, &mut worker);
        status.modems.insert(name, worker);
    }
    let first_sender = schedule.senders.first();
    copy_bench_to_status(first_sender.filter(|_| status.modems.is_empty()), schedule, &mut status.common);
    if let Some(bench) = first_sender.filter(|_| !status.modems.is_empty()) {
        let total =
            BudgetStatus { per_day: bench.rig.guard.per_day, pin_blocked: false, ..make_budget_status(bench, None) };
        status.common.budget = Some(total);
        status.common.problems.retain(|kind, _| ProblemKind::OF_DAEMON.contains(kind));
    }
}

/// The worker adds the state of the port and of the budget.
fn copy_bench_to_status(bench: Option<&Bench>, schedule: &Schedule, worker: &mut WorkerStatus) {
    for profile in schedule.get_profile_names().into_iter().filter(|_| !worker.is_receiver) {
        worker.totals.by_profile.entry(profile).or_default();
    }
    let port = bench.map(|bench| bench.port.to_string());
    if worker.modem.as_ref().map(|modem| &modem.port) != port.as_ref() || bench.is_none() {
        worker.modem = port.map(|port| ModemStatus { port, ..ModemStatus::default() });
        worker.budget = bench.map(|bench| make_budget_status(bench, None));
    }
}

fn start_server(address: Listen, status: &SharedStatus, frontend: &dyn DaemonFrontend) -> Result<(Listen, HttpServer)> {
    let server = start_status_server(address.0, status)
        .with_context(|| format!("the status page cannot listen on {address}"))?;
    if !address.0.ip().is_loopback() {
        frontend
            .print_warning(&format!("the status page has no password, and anyone who can reach {address} can read it"));
    }
    Ok((address, server))
}

//! Executes one scheduled run, and processes its log and result.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::atomic::Ordering;
use std::time::Instant;

use anyhow::{Context, Result};

use super::scheduler::{Scheduler, SelectedRun};
use crate::base::sync::lock_mutex;
use crate::base::time::Time;
use crate::checker::recorder::Recorder;
use crate::checker::summary::{Exit, Summary, Verdict};
use crate::checker::{Property, Totals};
use crate::config::run_config::RunConfig;
use crate::config::scenario::SenderOverrides;
use crate::daemon::logs::{FailureSignature, LogDirectory, LogName};
use crate::daemon::resources::PortMonitor;
use crate::daemon::status::{Activity, ProblemKind, StatusSink};
use crate::daemon::{RunSummary, ScheduledRun};
use crate::event::{Event, Side};
use crate::host::clock::format_current_date;
use crate::host::guard::{get_exit_code, is_daily_budget_error};
use crate::report::Redaction;
use crate::run::shrink::{MinimizedCase, shrink_case};
use crate::run::{LogDestination, RealModem, TestCase, load_case_from_log, run_logged};

/// One distinct failure of a run.
struct DistinctFailure {
    signature: FailureSignature,
    /// `None` if the failure does not reproduce on the simulator, or violates no property.
    case: Option<MinimizedCase>,
}

impl Scheduler<'_> {
    pub(super) fn execute_run(&mut self, SelectedRun { run, fallback_note }: SelectedRun) {
        let context = self.context;
        let uses_modem = run.uses_modem();
        let ScheduledRun { mut config, messages } = run;
        if let Some(bench) = self.assignment.bench.as_ref().filter(|_| uses_modem) {
            bench.configure_run(&mut config);
        }
        let seed = context.base_seed.derive_nth(context.seed_count.fetch_add(1, Ordering::Relaxed));
        *lock_mutex(&context.run_counts).entry(self.get_modem_name()).or_default() += 1;
        self.last_run_start = Some(Instant::now());
        self.set_activity(Activity::Running {
            profile: config.profile.name.clone(),
            seed,
            since: format_current_date(),
        });

        let log_name = LogName::new(seed);
        let destination = LogDestination::File(lock_mutex(&self.assignment.logs).get_log_path(&log_name));
        let attach_sinks = |recorder: &mut Recorder, _| {
            context.frontend.attach_sinks(recorder);
            if let Some(text) = fallback_note {
                recorder.record_event(Time::START, Side::Sim, Event::Note { text });
            }
            recorder.share_sink(StatusSink::new(context.status.clone(), self.heartbeat.clone(), &config))
        };
        let system = &*self.assignment.schedule.system;
        // The reruns that confirm and shrink a program's failure send no heartbeats, and have their own timeouts.
        self.heartbeat.set_suspended(system.is_external());
        let receiver = self.assignment.receiver.as_ref();
        let modem = self.port_monitor.as_mut().filter(|_| uses_modem).and_then(PortMonitor::borrow_modem);
        let modem = modem.map(|(bench, port)| RealModem { bench, port, receiver });
        let result = run_logged(system, &config, seed, messages, modem, &destination, attach_sinks);
        let result = result.and_then(|(summary, sink)| {
            // The budget does not limit errors that spend nothing, so those cause a backoff.
            let is_unproductive = summary.real_submissions == 0 && summary.exit != Exit::Interrupted;
            let error = summary.error.clone().filter(|_| is_unproductive);
            self.complete_run(&config, &log_name, summary, &sink.borrow().real_totals)?;
            Ok(error)
        });
        self.heartbeat.set_suspended(false);
        let error = result.unwrap_or_else(|error| Some(self.record_start_error(&config, &error)));
        self.update_backoff(uses_modem, error);
        self.prune_logs();
    }

    pub(super) fn prune_logs(&self) {
        let on_removal = |log_path: &Path| {
            self.heartbeat.send_heartbeat();
            self.context.status.update_status(|status| status.runs.clear_log_path(log_path));
        };
        let max_bytes = self.assignment.schedule.settings.keep.as_bytes();
        if let Err(error) = lock_mutex(&self.assignment.logs).prune_to_size(max_bytes, on_removal) {
            self.context.frontend.print_warning(&error.to_string());
        }
    }

    fn record_start_error(&self, config: &RunConfig, error: &anyhow::Error) -> String {
        let profile = &config.profile.name;
        let message = format!("`{profile}` could not start: {error:#}");
        self.print_warning(&message);
        lock_mutex(&self.context.results).record_error(get_exit_code(error), self.add_modem_name(&message));
        self.context.status.update_status(|status| {
            status.update_totals(self.get_modem_name(), |totals| totals.count_run(profile, Verdict::Error));
        });
        self.report_result(config.get_modem_side(), true, || self.make_error_summary(&message));
        message
    }

    fn update_backoff(&mut self, uses_modem: bool, error: Option<String>) {
        let (problem_kind, backoff) = match self.port_monitor.as_mut().filter(|_| uses_modem) {
            Some(monitor) => (ProblemKind::Modem, &mut monitor.backoff),
            None => (ProblemKind::Runs, &mut self.simulation_backoff),
        };
        match error {
            Some(_) => backoff.record_error(),
            None => backoff.reset(),
        }
        self.set_problem(problem_kind, error);
    }

    fn complete_run(
        &self,
        config: &RunConfig,
        log_name: &LogName,
        summary: Summary,
        real_totals: &Totals,
    ) -> Result<()> {
        let log_path = lock_mutex(&self.assignment.logs).get_log_path(log_name);
        let failures = self.identify_failures(config, &log_path, &summary);
        let mut logs = lock_mutex(&self.assignment.logs);
        self.retain_new_failures(&mut logs, &failures, log_name, config.bench.is_some());
        logs.add_log(log_name);

        let mut run = RunSummary::parse_summary(&serde_json::to_vec(&summary)?, &logs.path, log_name)
            .context("its summary cannot be parsed")?;
        if run.case.is_none() && config.bench.is_none() {
            let earlier_case = failures.iter().find_map(|failure| logs.failures.get_case_path(&failure.signature));
            run.case = earlier_case.map(|path| path.display().to_string());
        }
        self.context.status.update_status(|status| {
            status.update_totals(self.get_modem_name(), |totals| totals.add_run(&run, real_totals));
            status.runs.insert_run(run.clone());
            if !failures.is_empty() {
                status.failure_groups = logs.failures.get_groups().to_vec();
            }
        });
        drop(logs);
        self.context.frontend.print_run(&run);
        // A stop request or a spent budget shows nothing about the modem or the sender.
        let is_budget_spent =
            summary.verdict == Verdict::Error && summary.error.as_deref().is_some_and(is_daily_budget_error);
        if summary.exit != Exit::Interrupted && !is_budget_spent {
            let make_summary = || serde_json::json!(Redaction::On.redact_summary(summary.clone()));
            self.report_result(config.get_modem_side(), !run.has_passed(), make_summary);
        }
        lock_mutex(&self.context.results).add_summary(summary);
        Ok(())
    }

    /// Shrinks each violated property separately, so that a known failure cannot hide a new one in the same run.
    fn identify_failures(&self, config: &RunConfig, log_path: &Path, summary: &Summary) -> Vec<DistinctFailure> {
        let properties: BTreeSet<Property> = summary.violations.iter().map(|violation| violation.property).collect();
        if properties.is_empty() {
            let signature = FailureSignature::from_verdict(summary.verdict, summary.error.as_deref());
            let signature = signature.filter(|_| summary.exit != Exit::Interrupted);
            return signature.map(|signature| DistinctFailure { signature, case: None }).into_iter().collect();
        }
        let system = &*self.assignment.schedule.system;
        let test_case = self
            .load_test_case(log_path, config)
            .inspect_err(|error| self.print_warning(&format!("no case is saved: {error:#}")))
            .ok()
            // On the wall clock, shrinking could suspend this modem's runs for hours.
            .filter(|test_case| !system.is_external() || test_case.run_config.uses_virtual_time());
        let shrink_property = |property| {
            let case = test_case.clone().and_then(|test_case| shrink_case(test_case, system, Some(property)));
            self.heartbeat.send_heartbeat();
            let signature = FailureSignature::from_violation(property, case.as_ref());
            DistinctFailure { signature, case }
        };
        properties.into_iter().map(shrink_property).collect()
    }

    fn load_test_case(&self, log_path: &Path, config: &RunConfig) -> Result<TestCase> {
        let defaults = RunConfig { rules: config.rules.clone(), ..RunConfig::default() };
        let mut test_case =
            TestCase::from_case(load_case_from_log(log_path, None)?.0, &defaults, &SenderOverrides::default())?;
        if let Some(program) = &self.assignment.schedule.program {
            program.configure_run(&mut test_case.run_config);
            self.assignment.schedule.system.coerce_texts(&mut test_case.scenario);
        }
        Ok(test_case)
    }

    /// Saves the case of each failure that is new or involves the modem, and counts those of simulated runs.
    fn retain_new_failures(
        &self,
        logs: &mut LogDirectory,
        failures: &[DistinctFailure],
        log_name: &LogName,
        uses_modem: bool,
    ) {
        let mut has_saved_case = false;
        for DistinctFailure { signature, case } in failures {
            let mut case_name = None;
            if let Some(case) = case.as_ref().filter(|_| uses_modem || logs.failures.is_new(signature)) {
                let property = case.failure.as_violation().map(|violation| violation.property);
                let name = log_name.to_case_name(property.filter(|_| has_saved_case));
                match self.context.frontend.save_case(
                    case,
                    &logs.path.join(&name),
                    &self.assignment.schedule.case_arguments,
                ) {
                    Ok(()) => case_name = Some(name),
                    Err(error) => self.print_warning(&format!("no case is saved: {error:#}")),
                }
            }
            has_saved_case |= case_name.is_some();
            if !uses_modem && let Err(error) = logs.failures.record_failure(signature, log_name, case_name) {
                self.print_warning(&error.to_string());
            }
        }
    }
}

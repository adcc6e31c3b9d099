//! The daemon's status, as `/status.json` and `gsmrig status --json` give it. Phone numbers in it are masked.

mod counters;
mod run_summary;
mod sink;
mod store;
mod worker_status;

use std::collections::{BTreeMap, VecDeque};
use std::fmt;
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::logs::FailureGroup;
use crate::base::rng::Seed;
use crate::base::text::format_count;
use crate::base::time::Span;
use crate::config::scenario::ModemName;
use crate::event::Side;
use crate::report::Redaction;
pub use counters::{Counters, CumulativeHistogram, LATENCY_BOUNDS_SECONDS, VerdictCounts};
pub use run_summary::{LatencyQuantiles, MessageCounts, RunSummary};
pub use sink::StatusSink;
pub use store::{SharedStatus, StatusFile, read_status_files};
pub use worker_status::{BudgetStatus, HealthIndicator, ModemStatus, WorkerStatus};

/// The limit is per category (modem or simulator, passed or not), so that no category can evict the runs of another.
const RUNS_PER_CATEGORY_MAX: usize = 100;
const NAMED_MODEM_RUNS_PER_CATEGORY_MAX: usize = 40;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Status {
    pub version: String,
    pub pid: u32,
    pub started: String,
    /// The canonical path of the rig file.
    pub rig: Option<String>,
    pub profiles: Vec<String>,
    pub every: Span,
    /// The name of the external sender.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub target: Option<String>,
    pub log_dir: String,
    pub page: Option<String>,
    #[serde(skip)]
    pub hosts: Vec<String>,
    /// Of the only worker, or with named modems of all together.
    #[serde(flatten)]
    pub common: WorkerStatus,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub modems: BTreeMap<ModemName, WorkerStatus>,
    /// The latest simulated run did not pass.
    #[serde(default)]
    pub simulation_failing: bool,
    pub runs: RunHistory,
    /// The distinct failures of simulated runs in the log directory.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub failure_groups: Vec<FailureGroup>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(tag = "state", rename_all = "kebab-case")]
pub enum Activity {
    #[default]
    Starting,
    Running {
        profile: String,
        seed: Seed,
        since: String,
    },
    Idle {
        next_run: String,
    },
    /// No profile can run.
    Waiting,
    /// The modem is the receiver.
    Receiving,
}

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, strum::VariantArray, strum::Display,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum ProblemKind {
    Port,
    Modem,
    Budget,
    Runs,
    Reload,
    Hook,
}

impl ProblemKind {
    /// The other kinds concern one modem.
    pub const OF_DAEMON: [ProblemKind; 2] = [ProblemKind::Reload, ProblemKind::Hook];
}

/// Newest first.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct RunHistory(VecDeque<RunSummary>);

impl RunHistory {
    pub fn insert_run(&mut self, mut run: RunSummary) {
        let categorize_run = |run: &RunSummary| (run.real.is_some(), run.modem, run.has_passed());
        let max_count = if run.modem.is_some() { NAMED_MODEM_RUNS_PER_CATEGORY_MAX } else { RUNS_PER_CATEGORY_MAX };
        let category = categorize_run(&run);
        run.error = run.error.as_deref().map(mask_numbers);
        let index = self.0.partition_point(|other| (&other.date, &other.log) > (&run.date, &run.log));
        self.0.insert(index, run);
        let mut same_category = self.0.iter().enumerate().filter(|(_, run)| categorize_run(run) == category);
        if let Some((excess_index, _)) = same_category.nth(max_count) {
            self.0.remove(excess_index);
        }
    }

    /// Removes the references to a log that has been pruned.
    pub fn clear_log_path(&mut self, log_path: &Path) {
        for run in self.0.iter_mut().filter(|run| run.log.as_deref().map(Path::new) == Some(log_path)) {
            run.log = None;
            run.report = None;
        }
    }

    pub fn iter(&self) -> impl DoubleEndedIterator<Item = &RunSummary> + Clone {
        self.0.iter()
    }
}

impl fmt::Display for Activity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Activity::Starting => f.write_str("starting"),
            Activity::Running { profile, seed, since } => {
                write!(f, "running {profile} with seed {seed} since {}", format_date(since))
            }
            Activity::Idle { next_run } => write!(f, "idle until {}", format_date(next_run)),
            Activity::Waiting => f.write_str("waiting until a profile can run"),
            Activity::Receiving => f.write_str("receiving"),
        }
    }
}

impl Status {
    pub fn get_worker(&self, name: Option<ModemName>) -> Option<&WorkerStatus> {
        name.map_or(Some(&self.common), |name| self.modems.get(&name))
    }

    /// Returns `None` for a modem that a reload has removed.
    pub fn get_worker_mut(&mut self, name: Option<ModemName>) -> Option<&mut WorkerStatus> {
        name.map_or(Some(&mut self.common), |name| self.modems.get_mut(&name))
    }

    /// Returns the named modems, or else the only worker.
    pub fn list_workers(&self) -> impl Iterator<Item = (Option<ModemName>, &WorkerStatus)> {
        let named_workers = self.modems.iter().map(|(name, worker)| (Some(*name), worker));
        named_workers.chain(self.modems.is_empty().then_some((None, &self.common)))
    }

    /// Applies `update` to the totals of all runs, and to those of the modem `name`.
    pub fn update_totals(&mut self, name: Option<ModemName>, update: impl Fn(&mut Counters)) {
        update(&mut self.common.totals);
        if let Some(worker) = name.and_then(|name| self.modems.get_mut(&name)) {
            update(&mut worker.totals);
        }
    }

    /// Subtracts one submission from the budget of all modems, and from that of the modem `name`.
    pub fn count_submission(&mut self, name: Option<ModemName>) {
        let worker = name.and_then(|name| self.modems.get_mut(&name));
        for budget in worker.into_iter().chain([&mut self.common]).filter_map(|worker| worker.budget.as_mut()) {
            budget.left = budget.left.map(|remaining_count| remaining_count.saturating_sub(1));
        }
        if let Some(total_left) = self.common.budget.as_ref().and_then(|total| total.left) {
            for budget in self.modems.values_mut().filter_map(|worker| worker.budget.as_mut()) {
                budget.left = budget.left.min(Some(total_left));
            }
        }
    }

    /// With named modems, the common activity is that of the most active sender.
    pub fn set_activity(&mut self, name: Option<ModemName>, activity: Activity) {
        if let Some(worker) = self.get_worker_mut(name) {
            worker.activity = activity;
        }
        let activities = self.modems.values().filter(|worker| !worker.is_receiver).map(|worker| &worker.activity);
        let most_active = activities.min_by_key(|activity| match activity {
            Activity::Starting => (0, None),
            Activity::Running { since, .. } => (1, Some(since)),
            Activity::Idle { next_run } => (2, Some(next_run)),
            Activity::Waiting | Activity::Receiving => (3, None),
        });
        if let Some(activity) = most_active {
            self.common.activity = activity.clone();
        }
    }

    pub fn describe_activity(&self) -> String {
        let senders = self.modems.values().filter(|worker| !worker.is_receiver);
        match senders.clone().filter(|worker| matches!(worker.activity, Activity::Running { .. })).count() {
            0 => self.common.activity.to_string(),
            running_count => {
                format!("running on {running_count} of {}", format_count(senders.count(), "sending modem"))
            }
        }
    }

    /// Returns the state of the modem `name`, or for `Side::Sim` that of all simulated runs.
    pub fn is_failing(&self, route: Side, name: Option<ModemName>) -> bool {
        if route == Side::Sim {
            self.simulation_failing
        } else {
            self.get_worker(name).is_some_and(|worker| worker.failing)
        }
    }

    /// Returns whether the state has changed.
    pub fn set_failing(&mut self, route: Side, name: Option<ModemName>, is_failing: bool) -> bool {
        let state = match route {
            Side::Sim => Some(&mut self.simulation_failing),
            _ => self.get_worker_mut(name).map(|worker| &mut worker.failing),
        };
        let has_changed = state.is_some_and(|state| std::mem::replace(state, is_failing) != is_failing);
        if !self.modems.is_empty() {
            self.common.failing = self.modems.values().any(|worker| worker.failing);
        }
        has_changed
    }

    /// Returns every problem, with the name of its modem.
    pub fn list_problems(&self) -> Vec<String> {
        let mut problems = Vec::from_iter(self.common.problems.values().cloned());
        for (name, worker) in &self.modems {
            problems.extend(worker.problems.values().map(|problem| format!("{name}: {problem}")));
        }
        problems
    }

    /// With named modems, these summarise all of them.
    pub fn list_health_indicators(&self) -> Vec<HealthIndicator> {
        if self.modems.is_empty() {
            let make_simulated =
                || vec![HealthIndicator::new("modem", Some("none".to_owned()), "every run is simulated".to_owned())];
            return self.common.list_health_indicators().unwrap_or_else(make_simulated);
        }
        let failing_names =
            Vec::from_iter(self.modems.iter().filter(|(_, worker)| worker.failing).map(|(name, _)| name.as_str()));
        let state = format!("{} of {} working", self.modems.len() - failing_names.len(), self.modems.len());
        let detail = if failing_names.is_empty() {
            "none is failing".to_owned()
        } else {
            format!("failing: {}", failing_names.join(", "))
        };
        let budget = self.common.budget.as_ref().map(BudgetStatus::make_indicator);
        [HealthIndicator::new("modems", Some(state), detail)].into_iter().chain(budget).collect()
    }

    /// Returns the settings and totals, as pairs of label and text.
    pub fn list_details(&self) -> Vec<(&'static str, String)> {
        let mut details = vec![("profiles", format!("{}; one every {}", self.profiles.join(", "), self.every))];
        details.extend(self.target.iter().map(|target| ("sender", target.clone())));
        details.extend(self.common.budget.iter().map(|budget| ("recipients", budget.recipients.join(", "))));
        details.push(("total", format!("{} since {}", self.common.totals.runs, format_date(&self.started))));
        details.push(("logs", self.log_dir.clone()));
        details.extend(self.failure_groups.iter().map(|group| ("failure", group.to_string())));
        details
    }
}

fn format_date(date: &str) -> String {
    date.replace('T', " ").replace('Z', " UTC")
}

pub fn mask_numbers(text: &str) -> String {
    Redaction::On.redact_text(text).into_owned()
}

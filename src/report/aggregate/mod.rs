//! Collects the data of a report from one or more logs, in one pass over their events.

mod activity;
mod analyzer;
mod bins;
mod run_detail;
mod sweep;

use std::collections::BTreeSet;
use std::path::PathBuf;

use serde::Serialize;

pub use activity::{Activity, SignalStats};
pub use run_detail::{MessageDetail, RunDetail};

use super::comparison::{Comparison, GroupBy, GroupTable, ModemIdentity};
use super::{CsvWriter, LogSet, Redaction, TestSuite};
use crate::base::parse::InputError;
use crate::base::rng::Seed;
use crate::base::text::{format_command_line, format_count};
use crate::checker::recorder::ScenarioResult;
use crate::checker::summary::{Exit, Summary, Verdict};
use crate::checker::{CheckStatus, Counts, Property, Totals, VIOLATIONS_KEPT};
use crate::config::profile::RouteMode;
use crate::config::run_config::RunConfig;
use crate::config::scenario::MessageId;
use crate::event::log::Kind;
use analyzer::{LogAnalysis, LogAnalyzer};

/// The status of a property over several runs is the last of these that any run has.
const STATUS_PRECEDENCE: [CheckStatus; 4] =
    [CheckStatus::Pass, CheckStatus::NotChecked, CheckStatus::Allowed, CheckStatus::Fail];

/// What to collect in addition to the totals.
#[derive(Default)]
pub struct ReportOptions<'a, 'b> {
    /// Whether to collect the trace of each message, if there is one log and it is small.
    pub includes_traces: bool,
    /// A message whose complete trace is collected.
    pub message: Option<MessageId>,
    pub csv_writer: Option<&'a mut CsvWriter<'b>>,
    /// If `None`, several real modems are compared.
    pub group_by: Option<GroupBy>,
}

/// One run in the list of a report.
#[derive(Clone, Debug, Serialize)]
pub struct RunEntry {
    pub log: String,
    pub kind: Kind,
    pub date: String,
    pub seed: Seed,
    pub profile: String,
    #[serde(flatten)]
    pub identity: ModemIdentity,
    pub verdict: Verdict,
    /// The verdict of this build's checker, if it differs from the stored one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rechecked_verdict: Option<Verdict>,
    /// The reason for a verdict other than `pass`.
    #[serde(rename = "why", skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    pub messages: u64,
    pub sent: u64,
    pub real_submissions: u64,
}

pub struct ReportData {
    /// For runs, it is redacted. For a sweep, it equals the summary that the sweep printed.
    pub summary: Summary,
    pub totals: Totals,
    /// The skipped messages that were never assigned to the real or the simulated modem.
    pub unrouted_count: u64,
    /// Sorted by date. It is empty for a sweep.
    pub runs: Vec<RunEntry>,
    /// The log of each violation in `summary`.
    pub violation_logs: Vec<String>,
    /// The number of runs in which each property had each status.
    pub property_counts: Counts<(Property, CheckStatus)>,
    pub activity: Activity,
    pub comparison: Option<Comparison>,
    /// Set if there is exactly one run.
    pub detail: Option<RunDetail>,
    pub skipped_inputs: Vec<String>,
    pub shard_paths: Vec<PathBuf>,
    /// The redaction that `summary` still needs before it is written to a file.
    redaction: Redaction,
}

impl RunEntry {
    pub fn get_replay_command(&self) -> Option<String> {
        (self.kind != Kind::Check).then(|| format_command_line(["replay", &self.log]))
    }
}

impl ReportData {
    fn new(summary: Summary, totals: Totals) -> ReportData {
        ReportData {
            summary,
            totals,
            unrouted_count: 0,
            runs: Vec::new(),
            violation_logs: Vec::new(),
            property_counts: Counts::default(),
            activity: Activity::default(),
            comparison: None,
            detail: None,
            skipped_inputs: Vec::new(),
            shard_paths: Vec::new(),
            redaction: Redaction::Off,
        }
    }

    pub fn from_logs(mut logs: LogSet, mut options: ReportOptions<'_, '_>) -> Result<ReportData, InputError> {
        let mut aggregator = Aggregator::default();
        let mut groups = GroupTable::default();
        let keeps_texts = options.csv_writer.is_some() || options.message.is_some();
        logs.for_each_run(keeps_texts, |log, events, is_only_log| {
            let needs_violation_traces = aggregator.result.violations.len() < VIOLATIONS_KEPT;
            let analyzer = LogAnalyzer { log, is_only_log, needs_violation_traces };
            let analysis = analyzer.analyze_events(events, &mut options, &mut aggregator.activity, &mut groups);
            aggregator.add_run(analysis, &log.header.run_config);
        })?;
        if aggregator.runs.is_empty() {
            return sweep::merge_sweep_logs(logs);
        }
        let comparison = groups.build_comparison(options.group_by);
        Ok(ReportData { comparison, ..aggregator.build_report(logs.skipped_inputs.format_lines()) })
    }

    /// Returns the summary for a file that may be shared.
    pub fn get_redacted_summary(&self) -> Summary {
        self.redaction.redact_summary(self.summary.clone())
    }

    /// Returns the first run with the worst verdict, or the latest run if all passed.
    pub fn find_worst_run(&self) -> Option<&RunEntry> {
        match Verdict::get_worst(self.runs.iter().map(|run| run.verdict)) {
            Verdict::Pass => self.runs.last(),
            verdict => self.runs.iter().find(|run| run.verdict == verdict),
        }
    }

    /// Returns the exit code. Merging shards decides the verdict of a sweep, while a run has already given its own.
    pub fn get_exit_code(&self) -> Exit {
        if self.shard_paths.is_empty() { Exit::Passed } else { self.summary.exit }
    }

    pub fn make_test_suite(&self) -> TestSuite {
        let command = self.find_worst_run().and_then(RunEntry::get_replay_command);
        let mut suite = TestSuite::from_summary("report", &self.get_redacted_summary(), command.as_deref());
        suite.properties.retain(|(name, _)| *name != "seed" || self.runs.len() <= 1);
        suite.properties.extend(self.skipped_inputs.iter().map(|reason| ("left-out", reason.clone())));
        suite
    }
}

pub fn count_runs(runs: &[RunEntry], verdict: Verdict) -> usize {
    runs.iter().filter(|run| run.verdict == verdict).count()
}

#[derive(Default)]
struct Aggregator {
    totals: Totals,
    unrouted_count: u64,
    activity: Activity,
    runs: Vec<RunEntry>,
    violation_logs: Vec<String>,
    property_counts: Counts<(Property, CheckStatus)>,
    /// The combined digest, violations and notes.
    result: ScenarioResult,
    /// It has a bench, or observes deliveries, if any run did.
    combined_config: RunConfig,
    last_summary: Option<Summary>,
    detail: Option<RunDetail>,
}

impl Aggregator {
    fn add_run(&mut self, analysis: LogAnalysis, config: &RunConfig) {
        let LogAnalysis { entry, summary, totals, unrouted_count, detail } = analysis;
        self.totals.merge(&totals);
        self.unrouted_count += unrouted_count;
        self.result.digest.add(summary.digest);
        let remaining_capacity = VIOLATIONS_KEPT - self.result.violations.len();
        self.result.violations.extend(summary.violations.iter().take(remaining_capacity).cloned());
        self.violation_logs.resize(self.result.violations.len(), entry.log.clone());
        for (&property, &status) in &summary.properties {
            self.property_counts.add((property, status), 1);
        }
        for note in &summary.notes {
            if self.result.notes.len() < VIOLATIONS_KEPT && !self.result.notes.contains(note) {
                self.result.notes.push(note.clone());
            }
        }
        let is_all_real = config.bench.is_some() && config.profile.route.mode.is_all_real();
        let route_mode = &mut self.combined_config.profile.route.mode;
        let were_all_real = self.runs.is_empty() || *route_mode == RouteMode::Real;
        *route_mode = if is_all_real && were_all_real { RouteMode::Real } else { RouteMode::Sim };
        self.combined_config.sender.loopback |= config.observes_arrivals();
        self.combined_config.bench = self.combined_config.bench.or(config.bench);
        self.combined_config.sender.delivery_reports |= config.tracks_delivery();
        self.runs.push(entry);
        self.last_summary = Some(summary);
        self.detail = detail;
    }

    fn build_report(mut self, skipped_inputs: Vec<String>) -> ReportData {
        self.runs.sort_by(|left, right| left.date.cmp(&right.date));
        let only_summary = self.last_summary.take().filter(|_| self.runs.len() == 1);
        let summary = only_summary.unwrap_or_else(|| self.combine_summaries());
        ReportData {
            unrouted_count: self.unrouted_count,
            runs: self.runs,
            violation_logs: self.violation_logs,
            property_counts: self.property_counts,
            activity: self.activity,
            detail: self.detail,
            skipped_inputs,
            ..ReportData::new(summary, self.totals)
        }
    }

    /// Returns the totals of all runs with the worst of their verdicts. Each run was checked under its own rules.
    fn combine_summaries(&self) -> Summary {
        let mut summary = Summary::from_run(&self.combined_config, Seed::default(), &self.totals, self.result.clone());
        let profiles: BTreeSet<&str> = self.runs.iter().map(|run| run.profile.as_str()).collect();
        summary.profile = Vec::from_iter(profiles).join(", ");
        summary.notes.clone_from(&self.result.notes);
        summary.properties.clear();
        for status in STATUS_PRECEDENCE {
            let statuses = self.property_counts.iter().map(|(key, _)| key);
            summary.properties.extend(statuses.filter(|&(_, other_status)| other_status == status));
        }
        summary.verdict = Verdict::get_worst(self.runs.iter().map(|run| run.verdict));
        summary.error = (summary.verdict == Verdict::Error).then(|| {
            let error_count = count_runs(&self.runs, Verdict::Error);
            format!("{error_count} of {} ended in an error", format_count(self.runs.len(), "run"))
        });
        summary
    }
}

//! The overall verdict on all runs since the daemon started.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use crate::base::rng::Seed;
use crate::checker::Violation;
use crate::checker::summary::{Exit, Summary, Verdict};
use crate::config::scenario::ModemName;
use crate::daemon::status::{MessageCounts, Status, VerdictCounts};
use crate::event::digest::Digest;

const VIOLATIONS_MAX: usize = 20;

/// The results that `Counters` does not hold.
#[derive(Default)]
pub struct ResultAccumulator {
    duplicate_count: u64,
    is_duplicate_count_unknown: bool,
    violations: Vec<Violation>,
    digest: Digest,
    first_error: Option<(Exit, String)>,
    executed_profiles: BTreeSet<String>,
    skip_reasons_by_profile: BTreeMap<String, String>,
}

/// The summary that the daemon prints at exit.
#[derive(Serialize)]
pub struct DaemonSummary {
    pub verdict: Verdict,
    pub seed: Seed,
    pub profile: String,
    pub runs: u64,
    pub verdicts: VerdictCounts,
    /// The runs of each named sender.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub modems: BTreeMap<ModemName, VerdictCounts>,
    #[serde(flatten)]
    pub message_counts: MessageCounts,
    pub attempts: u64,
    pub submissions: u64,
    pub real_submissions: u64,
    pub duplicates: Option<u64>,
    pub violations: Vec<Violation>,
    pub digest: Digest,
    /// The log directory.
    pub log: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    #[serde(skip)]
    pub exit: Exit,
}

impl ResultAccumulator {
    pub fn add_summary(&mut self, summary: Summary) {
        self.duplicate_count += summary.duplicates.unwrap_or(0);
        self.is_duplicate_count_unknown |= summary.duplicates.is_none();
        self.violations.extend(summary.violations.into_iter().take(VIOLATIONS_MAX - self.violations.len()));
        self.digest.add(summary.digest);
        if let Some(error) = summary.error.filter(|_| summary.exit != Exit::Interrupted) {
            self.record_error(summary.exit, summary.modem.map_or_default(|name| format!("{name}: ")) + &error);
        }
    }

    pub fn record_error(&mut self, exit: Exit, error: String) {
        self.first_error.get_or_insert((exit, error));
    }

    /// `profile` is a label that includes the name of the modem.
    pub fn record_executed_profile(&mut self, profile: String) {
        self.executed_profiles.insert(profile);
    }

    pub fn record_skipped_profile(&mut self, profile: String, reason: String) {
        self.skip_reasons_by_profile.insert(profile, reason);
    }

    /// A profile that was always skipped is an error.
    pub fn into_summary(self, seed: Seed, profile: String, log: String, status: &Status) -> DaemonSummary {
        let counters = &status.common.totals;
        let senders = status.modems.iter().filter(|(_, worker)| !worker.is_receiver);
        let never_executed =
            self.skip_reasons_by_profile.iter().find(|(profile, _)| !self.executed_profiles.contains(*profile));
        let skip_error =
            never_executed.map(|(profile, reason)| (Exit::BenchError, format!("{profile} never ran: {reason}")));
        let first_error = self.first_error.or(skip_error);
        let failure_verdict = (counters.runs.fail > 0).then_some(Verdict::Fail);
        let error_verdict = first_error.as_ref().map(|_| Verdict::Error);
        let verdict = Verdict::get_worst(failure_verdict.into_iter().chain(error_verdict));
        let (exit, error) = match (verdict, first_error) {
            (Verdict::Fail, _) => (Exit::Failed, None),
            (_, Some((exit, error))) => (exit, Some(error)),
            (_, None) => (Exit::Passed, None),
        };
        DaemonSummary {
            verdict,
            seed,
            profile,
            runs: counters.runs.get_total(),
            verdicts: counters.runs,
            modems: senders.map(|(name, worker)| (*name, worker.totals.runs)).collect(),
            message_counts: counters.real.combine_with(counters.simulated, u64::saturating_add),
            attempts: counters.attempts,
            submissions: counters.submissions,
            real_submissions: counters.real_submissions,
            duplicates: (!self.is_duplicate_count_unknown).then_some(self.duplicate_count),
            violations: self.violations,
            digest: self.digest,
            log,
            error,
            exit,
        }
    }
}

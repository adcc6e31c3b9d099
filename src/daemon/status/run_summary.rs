//! A condensed summary of one run. It is parsed from the run's JSON summary, which is also the last line of its log.

use std::fmt;
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::base::rng::Seed;
use crate::base::text::{escape_control_chars, format_count};
use crate::checker::summary::Verdict;
use crate::checker::{Deliveries, Property};
use crate::config::scenario::ModemName;
use crate::daemon::logs::LogName;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RunSummary {
    /// The start time, in UTC.
    #[serde(default)]
    pub date: String,
    pub verdict: Verdict,
    pub seed: Seed,
    pub profile: String,
    /// Set if the run used a named modem.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub modem: Option<ModemName>,
    #[serde(flatten)]
    pub message_counts: MessageCounts,
    pub attempts: u64,
    pub submissions: u64,
    pub real_submissions: u64,
    /// The latency of the simulated modem.
    pub latency: Option<LatencyQuantiles>,
    /// Set if the run used the modem.
    pub real: Option<RealRouteSummary>,
    /// Set with loop-back, a receiver or delivery reports.
    pub delivery: Option<Deliveries>,
    pub violations: Vec<ViolatedProperty>,
    pub error: Option<String>,
    /// `None` once the log has been pruned.
    pub log: Option<String>,
    /// The report's URL, relative to the status page.
    pub report: Option<String>,
    pub case: Option<String>,
}

/// The number of messages in each final state.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct MessageCounts {
    pub messages: u64,
    pub sent: u64,
    pub unreachable: u64,
    pub unknown: u64,
    pub skipped: u64,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct RealRouteSummary {
    #[serde(flatten)]
    pub message_counts: MessageCounts,
    pub attempts: u64,
    pub latency: Option<LatencyQuantiles>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct LatencyQuantiles {
    pub p50_us: u64,
    pub p90_us: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, PartialOrd, Eq, Ord, Serialize, Deserialize)]
pub struct ViolatedProperty {
    pub property: Property,
}

impl MessageCounts {
    /// Applies `operation` to each pair of corresponding counts.
    pub fn combine_with(self, other: MessageCounts, operation: fn(u64, u64) -> u64) -> MessageCounts {
        MessageCounts {
            messages: operation(self.messages, other.messages),
            sent: operation(self.sent, other.sent),
            unreachable: operation(self.unreachable, other.unreachable),
            unknown: operation(self.unknown, other.unknown),
            skipped: operation(self.skipped, other.skipped),
        }
    }

    pub fn count_attempted(self) -> u64 {
        self.messages.saturating_sub(self.skipped)
    }
}

impl RunSummary {
    /// Returns `None` if `json` is not a summary.
    pub fn parse_summary(json: &[u8], log_directory: &Path, log_name: &LogName) -> Option<RunSummary> {
        let mut run: RunSummary = serde_json::from_slice(json).ok()?;
        run.date = log_name.to_date();
        run.log = Some(log_directory.join(log_name).display().to_string());
        run.report = Some(format!("runs/{}.html", log_name.get_stem()));
        let case_path = log_directory.join(log_name.to_case_name(None));
        run.case = (!run.has_passed() && case_path.exists()).then(|| case_path.display().to_string());
        run.violations.sort();
        run.violations.dedup();
        Some(run)
    }

    pub fn has_passed(&self) -> bool {
        self.verdict == Verdict::Pass
    }

    pub fn has_used_modem(&self) -> bool {
        self.real.is_some() || self.real_submissions > 0
    }

    pub fn get_real_counts(&self) -> MessageCounts {
        self.real.map_or_default(|real| real.message_counts)
    }

    pub fn get_simulated_counts(&self) -> MessageCounts {
        self.message_counts.combine_with(self.get_real_counts(), u64::saturating_sub)
    }

    /// Returns `None` if the run passed.
    pub fn describe_failure(&self) -> Option<String> {
        let properties: Vec<String> = self.violations.iter().map(|violation| violation.property.to_string()).collect();
        match self.verdict {
            Verdict::Fail if properties.is_empty() => Some("an expectation failed".to_owned()),
            Verdict::Fail => Some(format!("violated: {}", properties.join(", "))),
            _ => self.error.clone(),
        }
    }

    /// Gives the counts of real and of simulated messages separately.
    pub fn describe_messages(&self) -> String {
        let total = self.message_counts;
        let real = self.get_real_counts();
        let simulated = self.get_simulated_counts();
        let real_submissions_text = format_count(self.real_submissions, "real submission");
        let counts = match self.real {
            None => format!("simulated {}/{} sent", total.sent, total.messages),
            Some(_) if simulated.count_attempted() == 0 => {
                format!("real {}/{} sent, {real_submissions_text}", real.sent, total.messages)
            }
            Some(_) => format!(
                "real {}/{} sent, simulated {}/{} sent, {real_submissions_text}",
                real.sent, real.messages, simulated.sent, simulated.messages
            ),
        };
        counts + &self.delivery.map_or_default(|delivery| format!("; {delivery}"))
    }
}

/// One line for a terminal.
impl fmt::Display for RunSummary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let RunSummary { date, profile, seed, .. } = self;
        let verdict = self.verdict.to_string();
        let profile = self.modem.map_or_else(|| profile.clone(), |name| format!("{name}: {profile}"));
        let mut columns =
            vec![format!("{date}  {verdict:<5}  {profile:<12}  seed {seed:<20}"), self.describe_messages()];
        columns.extend(self.describe_failure());
        columns.extend(self.log.clone());
        columns.extend(self.case.as_ref().map(|case| format!("case {case}")));
        f.write_str(&escape_control_chars(&columns.join("  ")))
    }
}

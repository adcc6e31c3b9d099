//! A report as terminal text and as JSON.

use std::fmt::{self, Display, Formatter};

use serde::{Serialize, Serializer, ser};
use serde_json::json;

use super::aggregate::{MessageDetail, ReportData, count_runs};
use super::comparison::Comparison;
use crate::base::text::{escape_control_chars, format_count};
use crate::checker::summary::{Verdict, format_row};
use crate::event::Side;

const MAX_LISTED_RUNS: usize = 10;

pub(super) fn write_row(formatter: &mut Formatter<'_>, label: &str, text: impl Display) -> fmt::Result {
    writeln!(formatter, "{}", format_row(label, escape_control_chars(&text.to_string())))
}

pub(super) fn describe_route(route: Side) -> &'static str {
    match route {
        Side::Real | Side::Receiver => "real",
        Side::Sim => "simulated",
    }
}

impl ReportData {
    /// Returns a text such as `40 runs: 38 passed, 2 failed`.
    pub(super) fn describe_runs(&self) -> String {
        let labels = [(Verdict::Pass, "passed"), (Verdict::Fail, "failed"), (Verdict::Error, "ended in an error")];
        let counts = labels.map(|(verdict, label)| (count_runs(&self.runs, verdict), label));
        let parts: Vec<_> =
            counts.iter().filter(|(count, _)| *count > 0).map(|(count, label)| format!("{count} {label}")).collect();
        format!("{}: {}", format_count(self.runs.len(), "run"), parts.join(", "))
    }

    /// Returns a text such as `37 of 40 messages sent, 2 skipped`.
    pub(super) fn describe_results(&self) -> String {
        let summary = &self.summary;
        let skipped = if summary.skipped > 0 { format!(", {} skipped", summary.skipped) } else { String::new() };
        match summary.messages {
            0 => format_count(summary.submissions, "submission"),
            message_count => format!("{} of {} sent{skipped}", summary.sent, format_count(message_count, "message")),
        }
    }

    fn write_unsuccessful_runs(&self, formatter: &mut Formatter<'_>) -> fmt::Result {
        let unsuccessful_runs: Vec<_> = self.runs.iter().filter(|run| run.verdict != Verdict::Pass).collect();
        for run in unsuccessful_runs.iter().take(MAX_LISTED_RUNS) {
            let reason = run.reason.as_deref().unwrap_or_default();
            write_row(formatter, &format!("  {}", run.verdict), format_args!("{}: {reason}", run.log))?;
        }
        match unsuccessful_runs.len().saturating_sub(MAX_LISTED_RUNS) {
            0 => Ok(()),
            unlisted_count => write_row(formatter, "", format_args!("and {unlisted_count} more, which --json lists")),
        }
    }
}

impl Display for ReportData {
    fn fmt(&self, formatter: &mut Formatter<'_>) -> fmt::Result {
        match &self.runs[..] {
            [] => write_row(formatter, "shards", self.shard_paths.len())?,
            [run] => write_row(formatter, "date", &run.date)?,
            [first_run, .., last_run] => {
                write_row(formatter, "results", self.describe_results())?;
                write_row(formatter, "dates", format_args!("{} to {}", first_run.date, last_run.date))?;
            }
        }
        if let Some(comparison) = &self.comparison {
            comparison.fmt(formatter)?;
        }
        if self.runs.len() > 1 {
            write_row(formatter, "logs", self.describe_runs())?;
            self.write_unsuccessful_runs(formatter)?;
        }
        if self.runs.len() <= 1 {
            write_row(formatter, "seed", self.summary.seed)?;
        }
        write_row(formatter, "profile", &self.summary.profile)?;
        for reason in &self.skipped_inputs {
            write_row(formatter, "left out", reason)?;
        }
        self.summary.fmt(formatter)
    }
}

/// The keys of the summary, and those that a report adds.
impl Serialize for ReportData {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut added_fields = Vec::new();
        if !self.skipped_inputs.is_empty() {
            added_fields.push(("left_out", json!(self.skipped_inputs)));
        }
        if let Some(Comparison { by, groups, differences, findings }) = &self.comparison {
            let fields = [json!(by), json!(groups), json!(differences), json!(findings)];
            added_fields.extend(["by", "groups", "differences", "findings"].into_iter().zip(fields));
        }
        match &self.runs[..] {
            [] => {}
            [run] => added_fields.extend(run.rechecked_verdict.map(|verdict| ("rechecked_verdict", json!(verdict)))),
            runs => added_fields.extend([("seed", json!(null)), ("runs", json!(runs.len())), ("logs", json!(runs))]),
        }
        // Serializing directly keeps the order of the keys.
        if added_fields.is_empty() {
            return self.summary.serialize(serializer);
        }
        let mut json = serde_json::to_value(&self.summary).map_err(ser::Error::custom)?;
        for (key, value) in added_fields {
            json[key] = value;
        }
        json.serialize(serializer)
    }
}

impl MessageDetail {
    pub(super) fn describe_state(&self) -> String {
        self.state.map_or("no state".to_owned(), |state| state.to_string())
    }
}

impl Display for MessageDetail {
    fn fmt(&self, formatter: &mut Formatter<'_>) -> fmt::Result {
        write_row(formatter, "to", &self.to)?;
        write_row(formatter, "text", &self.text)?;
        // In a hybrid run, a message gets its route with its first attempt.
        if self.attempt_count > 0 || self.route == Side::Real {
            write_row(formatter, "route", describe_route(self.route))?;
        }
        let attempts = format_count(self.attempt_count, "attempt");
        write_row(formatter, "state", format_args!("{}, after {attempts}", self.describe_state()))?;
        self.trace.iter().try_for_each(|line| write!(formatter, "\n{line}"))
    }
}

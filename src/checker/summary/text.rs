//! The terminal form of a summary.

use std::collections::BTreeMap;
use std::fmt::{self, Display, Formatter};

use super::failure_groups::write_failure_groups;
use super::{CoverageSet, Percentiles, Summary, Verdict};
use crate::base::text::{escape_control_chars, format_count};
use crate::base::time::Span;
use crate::checker::{CheckStatus, Counts, ExpectationResult, Property, StateCounts, Violation};
use crate::config::profile::Outcome;
use crate::protocol::at::Cause;

/// How many violations are shown with their traces. The next ones get one line each.
const TRACES_SHOWN: usize = 3;
const VIOLATIONS_LISTED: usize = 5;
/// How many of the most frequent causes or outcomes are shown.
const COUNTS_LISTED: usize = 8;
const LATENCY_MEANING: &str = "(from Ctrl-Z to the result)";

/// The alternate form, `{:#}`, omits the cause of an error, for a caller that prints it elsewhere.
impl Display for Summary {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        self.write_verdict(f)?;
        let has_fault_table = self.exhaustive.as_ref().is_some_and(|exhaustive| exhaustive.has_fault_table());
        if has_fault_table || !self.violations.is_empty() || !self.get_failure_groups().is_empty() {
            writeln!(f)?;
        }
        self.write_violations(f)?;
        write_failure_groups(f, self.get_failure_groups())?;
        if let Some(exhaustive) = &self.exhaustive {
            exhaustive.write_fault_table(f)?;
        }
        self.write_counts(f)?;
        self.write_checks(f)?;
        if let (Some(clock), Some(seconds)) = (self.clock, self.simulated_seconds) {
            write_row(f, "clock", format_args!("{clock}, {seconds:.1} s of modem time"))?;
        }
        if !self.unknown_commands.is_empty() {
            let commands = escape_control_chars(&self.unknown_commands.join(", "));
            let hint = "if the real module has one, add it to the profile with [[modem.commands]]";
            write_row(f, "unknown", format_args!("commands that the simulator lacks: {commands}; {hint}"))?;
        }
        for note in &self.notes {
            write_row(f, "note", escape_control_chars(note))?;
        }
        f.write_str(&format_row("digest", self.digest))?;
        let Some(log) = &self.log else { return Ok(()) };
        write!(f, "\n{}", format_row("log", escape_control_chars(&log.display().to_string())))
    }
}

impl Summary {
    fn write_verdict(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let cause = match self.verdict {
            Verdict::Pass => self.describe_known_failures(),
            Verdict::Fail => self.describe_failed_rules(),
            Verdict::Error if f.alternate() => None,
            Verdict::Error => self.error.as_deref().map(escape_control_chars),
        };
        write_row(f, "verdict", format_args!("{}{}", self.verdict, cause.map_or_default(|cause| format!(": {cause}"))))
    }

    fn describe_known_failures(&self) -> Option<String> {
        let count = self.get_failure_groups().iter().filter(|group| group.count > 0).count();
        (count > 0).then(|| format!("no new failure, and {}", format_count(count, "known failure")))
    }

    fn describe_failed_rules(&self) -> Option<String> {
        let properties = self.properties.iter().filter(|(_, status)| **status == CheckStatus::Fail);
        let expectations = self.expectations.iter().filter(|expectation| expectation.result == CheckStatus::Fail);
        let names = properties.map(|(property, _)| property.to_string());
        let names = join_items(names.chain(expectations.map(|expectation| expectation.expect.to_string())));
        let group_count = self.get_failure_groups().iter().filter(|group| group.known.is_none()).count();
        let suffix = if group_count > 1 { format!(", in {group_count} distinct failures") } else { String::new() };
        (!names.is_empty()).then(|| format!("{names} violated{suffix}"))
    }

    fn write_violations(&self, f: &mut Formatter<'_>) -> fmt::Result {
        // The trace of a shrunk failure is shown with its minimised case.
        let trace_count = match self.violations.first() {
            Some(first) if first.shrunk.is_some() => 0,
            _ if self.scenarios.is_some() => 1,
            _ => TRACES_SHOWN,
        };
        for violation in self.violations.iter().take(trace_count) {
            writeln!(f, "{violation}\n")?;
        }
        // The failure groups represent the violations of random scenarios, but name no saved case.
        let is_listed = |violation: &&Violation| self.get_failure_groups().is_empty() || violation.case_file.is_some();
        let remaining_violations: Vec<_> = self.violations.iter().skip(trace_count).filter(is_listed).collect();
        for violation in remaining_violations.iter().take(VIOLATIONS_LISTED) {
            writeln!(f, "{}", violation.to_string().lines().next().unwrap_or_default())?;
        }
        match remaining_violations.len() {
            0 => Ok(()),
            1..=VIOLATIONS_LISTED => writeln!(f),
            count => writeln!(f, "and {} more, which --json lists\n", count - VIOLATIONS_LISTED),
        }
    }

    fn write_counts(&self, f: &mut Formatter<'_>) -> fmt::Result {
        if let Some(cases) = &self.cases {
            write_row(f, "saved cases", cases)?;
        }
        // A sweep of saved cases alone has no totals.
        if self.scenarios == Some(0) {
            return Ok(());
        }
        if let (Some(scenarios), Some(failed)) = (self.scenarios, self.failed_scenarios) {
            write_row(f, "scenarios", format_args!("{scenarios}, of which {failed} failed"))?;
            if let Some(exhaustive) = &self.exhaustive {
                write_row(f, "exhaustive", exhaustive.describe_scope(scenarios))?;
            }
        }
        let Summary { messages, sent, unreachable, unknown, skipped, .. } = *self;
        let all = StateCounts { messages, sent, unreachable, unknown, skipped, duplicated: 0 };
        let is_all_real = self.real.as_ref().is_some_and(|real| real.is_all);
        if messages > 0 {
            let route = if is_all_real { " (all real, none simulated)" } else { "" };
            write_row(f, "messages", format_args!("{}{route}", format_states(all)))?;
        }
        // Skipped messages were never given a route, so they are in neither row.
        if let Some(real) = self.real.as_ref().filter(|_| !is_all_real) {
            let sent = all.sent.saturating_sub(real.states.sent);
            let unreachable = all.unreachable.saturating_sub(real.states.unreachable);
            let unknown = all.unknown.saturating_sub(real.states.unknown);
            write_row(f, "  real", format_states(real.states))?;
            write_row(
                f,
                "  simulated",
                format_states(StateCounts {
                    messages: sent + unreachable + unknown,
                    sent,
                    unreachable,
                    unknown,
                    ..StateCounts::default()
                }),
            )?;
        }
        let duplicates = match (self.duplicates, self.proven_duplicates) {
            (Some(count), _) => format_count(count, "duplicate"),
            (None, 0) => "duplicates not known".to_owned(),
            (None, count) => format!("at least {}", format_count(count, "duplicate")),
        };
        let possible_duplicates = match self.possible_duplicates {
            0 => String::new(),
            count => format!(", {} (resubmitted after an unknown result)", format_count(count, "possible duplicate")),
        };
        let attempts =
            if self.attempts > 0 { format!("{}, ", format_count(self.attempts, "attempt")) } else { String::new() };
        write_row(
            f,
            "work",
            format_args!(
                "{attempts}{}, {duplicates}{possible_duplicates}",
                format_count(self.submissions, "submission")
            ),
        )?;
        if let Some(count) = self.untried {
            write_row(f, "untried", format_args!("{} given up with no submission", format_count(count, "message")))?;
        }
        if let Some(count @ 1..) = self.incomplete {
            write_row(f, "incomplete", format_count(count, "long message"))?;
        }
        if self.real.is_some() || self.real_submissions > 0 {
            write_row(f, "spent", format_count(self.real_submissions, "real submission"))?;
        }
        // The frequencies of an exhaustive sweep follow from its enumeration, and say nothing about the sender.
        if self.exhaustive.is_some() { Ok(()) } else { self.write_statistics(f, is_all_real) }
    }

    fn write_statistics(&self, f: &mut Formatter<'_>, is_all_real: bool) -> fmt::Result {
        write_causes(f, "failures", &self.causes)?;
        if self.attempts == 0 && self.outcomes.iter().any(|(outcome, _)| outcome != Outcome::Ok) {
            let outcomes = self.outcomes.list_by_frequency();
            let items = outcomes.iter().take(COUNTS_LISTED).map(|(outcome, count)| format!("{count} {outcome}"));
            write_row(f, "outcomes", join_items(items.chain(describe_unlisted_counts(&outcomes, "outcome"))))?;
        }
        if let Some(real) = &self.real {
            if !is_all_real || real.causes != self.causes {
                write_causes(f, if self.causes.is_empty() { "real errors" } else { "  real" }, &real.causes)?;
            }
            if let Some(latency) = &real.latency {
                write_row(f, "latency", format_args!("real: {latency} {LATENCY_MEANING}"))?;
            }
        }
        let route_prefix = if self.real.is_some() { "simulated: " } else { "" };
        if let Some(latency) = &self.latency {
            write_row(f, "latency", format_args!("{route_prefix}{latency} {LATENCY_MEANING}"))?;
        }
        if let Some(send_delay) = &self.send_delay {
            write_row(f, "send delay", format_args!("{send_delay} (queued to accepted, without lasting faults)"))?;
        }
        if self.coverage.is_none() && !self.recoveries.is_empty() {
            write_row(
                f,
                "recovery",
                join_items(self.recoveries.iter().map(|(step, count)| format!("{count} {step}"))),
            )?;
        }
        let Some(delivery) = &self.delivery else { return Ok(()) };
        write_row(f, "delivery", delivery.messages)?;
        delivery.delay.map_or(Ok(()), |delay| write_row(f, "  delay", delay))
    }

    fn write_checks(&self, f: &mut Formatter<'_>) -> fmt::Result {
        if let Some(coverage) = self.coverage.as_ref().filter(|_| self.submissions > 0 && self.exhaustive.is_none()) {
            write_row(f, "coverage", format_args!("outcomes: {}", coverage.outcomes))?;
            write_row(f, "", format_args!("boundaries: {}", coverage.boundaries))?;
            // Only the built-in driver records its recovery steps.
            if !coverage.recovery.reached.is_empty() {
                write_row(f, "", format_args!("recovery: {}", coverage.recovery))?;
            }
        }
        // A run that failed before its first submission has tested no property.
        if !self.properties.is_empty() && (self.verdict != Verdict::Error || self.submissions > 0) {
            self.write_properties(f)?;
        }
        for ExpectationResult { expect, result, detail, false_alarm, .. } in &self.expectations {
            write_row(f, "expect", format_args!("{expect}: {result}; {detail}; false-alarm rate {false_alarm:e}"))?;
        }
        Ok(())
    }

    fn write_properties(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let list_properties = |expected| {
            self.properties.iter().filter(move |(_, status)| **status == expected).map(|(property, _)| property)
        };
        let mut text = format!("{} held", list_properties(CheckStatus::Pass).count());
        for (status, label) in [(CheckStatus::Fail, "failed"), (CheckStatus::Allowed, "violated but not enforced")] {
            if list_properties(status).next().is_some() {
                text += &format!("; {label}: {}", join_items(list_properties(status).map(Property::to_string)));
            }
        }
        write_row(f, "properties", text)?;
        let mut by_reason = BTreeMap::<_, Vec<_>>::new();
        for property in list_properties(CheckStatus::NotChecked) {
            by_reason.entry(self.unchecked_reasons[property]).or_default().push(property.to_string());
        }
        for (reason, properties) in by_reason {
            write_row(f, "", format_args!("not checked: {} ({reason})", properties.join(", ")))?;
        }
        Ok(())
    }
}

/// Formats one line of a summary, so that commands can add their own.
pub fn format_row(label: &str, text: impl Display) -> String {
    format!("{label:<12} {text}")
}

fn write_row(f: &mut Formatter<'_>, label: &str, text: impl Display) -> fmt::Result {
    writeln!(f, "{}", format_row(label, text))
}

/// Writes `header` and `rows` in aligned columns.
pub(super) fn write_table<const N: usize>(
    f: &mut Formatter<'_>,
    header: [&str; N],
    rows: impl Iterator<Item = [String; N]>,
) -> fmt::Result {
    let escaped_rows = rows.map(|row| row.map(|cell| escape_control_chars(&cell)));
    let rows: Vec<_> = [header.map(str::to_owned)].into_iter().chain(escaped_rows).collect();
    let widths: [usize; N] =
        std::array::from_fn(|column| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0));
    for row in &rows {
        let line: String = row
            .iter()
            .zip(widths)
            .map(|(cell, width)| cell.clone() + &" ".repeat(width + 2 - cell.chars().count()))
            .collect();
        writeln!(f, "{}", line.trim_end())?;
    }
    Ok(())
}

fn join_items(items: impl Iterator<Item = String>) -> String {
    items.collect::<Vec<_>>().join(", ")
}

/// Formats the `first` count, and each of the `others` that is not zero.
fn format_counts(first: (u64, &str), others: &[(u64, &str)]) -> String {
    join_items(
        [first].iter().chain(others.iter().filter(|other| other.0 > 0)).map(|(count, noun)| format!("{count} {noun}")),
    )
}

fn format_states(states: StateCounts) -> String {
    let others = [(states.unreachable, "unreachable"), (states.unknown, "unknown"), (states.skipped, "skipped")];
    format!("{}: {}", states.messages, format_counts((states.sent, "sent"), &others))
}

fn write_causes(f: &mut Formatter<'_>, label: &str, causes: &Counts<Cause>) -> fmt::Result {
    let causes = causes.list_by_frequency();
    let width = causes.first().map_or(0, |(_, count)| count.to_string().len());
    for (index, (cause, count)) in causes.iter().take(COUNTS_LISTED).enumerate() {
        write_row(f, if index == 0 { label } else { "" }, format_args!("{count:>width$} × {}", cause.in_words()))?;
    }
    describe_unlisted_counts(&causes, "cause").map_or(Ok(()), |text| write_row(f, "", text))
}

/// Describes the entries of `counts` after the first `COUNTS_LISTED`.
fn describe_unlisted_counts<K>(counts: &[(K, u64)], noun: &str) -> Option<String> {
    let unlisted = counts.get(COUNTS_LISTED..).filter(|unlisted| !unlisted.is_empty())?;
    let total = unlisted.iter().fold(0, |sum: u64, (_, count)| sum.saturating_add(*count));
    Some(format!("and {total} with {}, which --json lists", format_count(unlisted.len(), &format!("other {noun}"))))
}

impl Display for Percentiles {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let [p50, p90, p99, max] =
            [self.p50_us, self.p90_us, self.p99_us, self.max_us].map(|micros| Span::micros(micros).round_for_display());
        write!(f, "median {p50}, p90 {p90}, p99 {p99}, max {max}")
    }
}

impl Display for CoverageSet {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "{} of {}", self.reached.len(), self.reached.len() + self.never.len())?;
        match (self.reached.len(), self.never.len()) {
            (0, _) | (_, 0) => Ok(()),
            (reached, never) if reached < never => write!(f, ", only {}", self.reached.join(", ")),
            _ => write!(f, ", never {}", self.never.join(", ")),
        }
    }
}

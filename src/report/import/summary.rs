//! The result of an import: what it found, what it left out, and what the source could not show.

use std::fmt::{self, Formatter};
use std::path::PathBuf;

use serde::Serialize;

use super::conversion::Conversion;
use super::dialogue::UNTIMED_LATE_LATENCY;
use super::submission::SubmissionPhase;
use crate::base::text::{escape_control_chars, format_count};
use crate::base::time::Span;
use crate::checker::Counts;
use crate::checker::summary::{Verdict, format_row};
use crate::config::scenario::ModemName;
use crate::event::digest::Digest;
use crate::event::log::SourceFormat;
use crate::protocol::at::{Cause, Failure};
use crate::report::text::write_row;

/// The footer of an imported log, and the output of `--json`.
#[derive(Clone, Serialize)]
pub struct ImportSummary {
    verdict: Verdict,
    format: SourceFormat,
    pub(super) modem: Option<ModemName>,
    model: Option<String>,
    messages: u64,
    sent: u64,
    unreachable: u64,
    unknown: u64,
    submissions: u64,
    confirmed_submissions: u64,
    late_confirmations: u64,
    causes: Counts<Cause>,
    status_reports: u64,
    /// The parts of the source that are not in the log.
    left_out: Vec<String>,
    /// What the source could not show.
    notes: Vec<String>,
    digest: Digest,
    pub(super) log: Option<PathBuf>,
}

impl ImportSummary {
    /// `pending_phase` is that of a submission during which the source ends.
    pub fn new(
        conversion: &Conversion,
        format: SourceFormat,
        modem: Option<ModemName>,
        pending_phase: Option<SubmissionPhase>,
    ) -> ImportSummary {
        let dialogue = &conversion.dialogue;
        let states = dialogue.messages.counts;
        ImportSummary {
            verdict: Verdict::Pass,
            format,
            modem,
            model: dialogue.health.health.model.clone(),
            messages: states.messages,
            sent: states.sent,
            unreachable: states.unreachable,
            unknown: states.unknown,
            submissions: dialogue.counts.submission_count,
            confirmed_submissions: dialogue.counts.confirmed_count,
            late_confirmations: dialogue.counts.late_count,
            causes: dialogue.counts.causes.clone(),
            status_reports: dialogue.reports.report_count,
            left_out: list_omissions(conversion, pending_phase),
            notes: list_time_notes(conversion).into_iter().chain(list_content_notes(conversion)).collect(),
            digest: dialogue.output.digester.compute_digest(),
            log: None,
        }
    }

    /// Returns the summary for the log, whose reports show only the notes.
    pub(super) fn to_footer(&self) -> ImportSummary {
        let omissions = self.left_out.iter().map(|omission| format!("the import left out {omission}"));
        ImportSummary { notes: self.notes.iter().cloned().chain(omissions).collect(), ..self.clone() }
    }
}

fn list_omissions(conversion: &Conversion, pending_phase: Option<SubmissionPhase>) -> Vec<String> {
    let counts = &conversion.dialogue.counts;
    let mut omissions = conversion.omissions.clone();
    for (name, line_count) in conversion.channels.list_skipped_channels() {
        omissions.push(format!("{} of {name}, which `--modem {name}` imports", format_count(line_count, "line")));
    }
    for (count, noun, description) in [
        (counts.unmatched_reference_count, "result", "of a send command that is not in the source"),
        (conversion.other_line_count, "line", "with no command or result"),
        (counts.inbound_count, "inbound message", "for privacy"),
    ] {
        omissions.extend((count > 0).then(|| format!("{} {description}", format_count(count, noun))));
    }
    omissions.extend(pending_phase.map(|phase| match phase {
        SubmissionPhase::Submitted => "the result of the last submission: the source ends before it".to_owned(),
        _ => "the last send command: the source ends before its body".to_owned(),
    }));
    omissions
}

fn list_time_notes(conversion: &Conversion) -> Vec<String> {
    let clock = &conversion.clock;
    let mut notes = Vec::new();
    match clock.resolution {
        None if conversion.dialogue.counts.late_count > 0 => notes.push(format!(
            "the source has no times, so latencies are unknown, and a late result is given {UNTIMED_LATE_LATENCY}"
        )),
        None => notes.push("the source has no times, so latencies are unknown".to_owned()),
        Some(resolution) if resolution >= Span::millis(100) => {
            notes.push(format!("the source's times, and so the latencies, have a resolution of {resolution}"));
        }
        Some(_) => {}
    }
    if clock.start_seconds.is_none() {
        notes.push("the source has no date, so the log has the file's modification time".to_owned());
    } else if clock.lacks_year {
        notes.push("the source has no year or time zone, so the file's year and UTC are assumed".to_owned());
    } else if clock.lacks_time_zone {
        notes.push("the source has no time zone, so UTC is assumed".to_owned());
    }
    if clock.jump_count > 0 {
        let times = format_count(clock.jump_count, "time");
        notes.push(format!("the source's clock goes back {times}, and no time is counted across that"));
    }
    notes
}

fn list_content_notes(conversion: &Conversion) -> Vec<String> {
    let dialogue = &conversion.dialogue;
    let mut notes = Vec::new();
    if dialogue.messages.counts.messages == 0 {
        notes.push("the source has AT traffic but no send command, so there is nothing to replay".to_owned());
    }
    if dialogue.messages.incomplete_count > 0 {
        let messages = format_count(dialogue.messages.incomplete_count, "message");
        notes.push(format!("the source lacks all or part of the text of {messages}, so filler replaces it"));
    }
    let is_unknown =
        |&(cause, _): &(Cause, u64)| cause != Cause::NoPrompt && cause.after_submission() == Failure::Unknown;
    let unknown_count: u64 = dialogue.counts.causes.iter().filter(is_unknown).map(|(_, count)| count).sum();
    if unknown_count > dialogue.counts.late_count {
        let results = format_count(unknown_count - dialogue.counts.late_count, "failure");
        notes.push(format!("after {results}, the modem's result does not show whether the network has the part"));
    }
    notes.push("AT traffic does not show the program's verdicts: states follow the modem's results, and no property is checked".to_owned());
    notes
}

impl fmt::Display for ImportSummary {
    fn fmt(&self, formatter: &mut Formatter<'_>) -> fmt::Result {
        write_row(formatter, "format", self.format)?;
        let modem: Vec<_> = self.modem.map(|name| name.to_string()).into_iter().chain(self.model.clone()).collect();
        if !modem.is_empty() {
            write_row(formatter, "modem", modem.join(", "))?;
        }
        let ImportSummary { messages, sent, unreachable, unknown, submissions, confirmed_submissions, .. } = self;
        write_row(
            formatter,
            "messages",
            format_args!("{messages}: {sent} sent, {unreachable} unreachable, {unknown} unknown"),
        )?;
        let late =
            if self.late_confirmations > 0 { format!(", and {} late", self.late_confirmations) } else { String::new() };
        write_row(formatter, "submissions", format_args!("{submissions}: {confirmed_submissions} confirmed{late}"))?;
        for (index, (cause, count)) in self.causes.list_by_frequency().into_iter().enumerate() {
            write_row(
                formatter,
                if index == 0 { "failures" } else { "" },
                format_args!("{count} × {}", cause.in_words()),
            )?;
        }
        if self.status_reports > 0 {
            write_row(formatter, "reports", self.status_reports)?;
        }
        self.left_out.iter().try_for_each(|omission| write_row(formatter, "left out", omission))?;
        self.notes.iter().try_for_each(|note| write_row(formatter, "note", note))?;
        let path = self.log.as_deref().unwrap_or("".as_ref()).display().to_string();
        formatter.write_str(&format_row("log", escape_control_chars(&path)))
    }
}

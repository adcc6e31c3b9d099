//! The report as one self-contained HTML page. The status page of the daemon shares its layout and its plots.

mod charts;
mod comparison;
mod failure_groups;
mod page;
pub mod plot;
mod tables;
mod timeline;

use maud::{Markup, html};
use strum::VariantArray;

pub(super) use page::FILE_SIGNATURE;
pub use page::{render_badge, render_description_list, render_page};

use super::aggregate::{ReportData, RunDetail, RunEntry, count_runs};
use super::comparison::ModemIdentity;
use super::text::describe_route;
use crate::base::text::{escape_control_chars, format_command_line, format_count, truncate_text};
use crate::base::time::Time;
use crate::checker::summary::{Summary, Verdict};
use crate::event::Side;
use crate::event::log::Kind;

/// Later violations are collapsed.
const EXPANDED_VIOLATION_COUNT: usize = 1;
const MAX_TEXT_CHARACTERS: usize = 1000;

pub fn render_report(report: &ReportData) -> String {
    let summary = &report.get_redacted_summary();
    let headline = format_headline(report, summary);
    // With several runs, their results come first, and what concerns single runs is next to their list.
    let has_several_runs = report.runs.len() > 1;
    let body = html! {
        header class=(summary.verdict) {
            @if has_several_runs {
                h1 { span { (headline) } }
                (render_run_counts(report))
            } @else {
                h1 { (render_badge(summary.verdict)) span { (headline) } }
                (render_command(report, summary))
            }
            (render_description_list(&collect_metadata(report, summary)))
            @if !has_several_runs { (render_notices(report, summary)) }
        }
        @if let Some(comparison) = &report.comparison { (comparison::render_comparison(comparison)) }
        (tables::render_totals(report))
        (timeline::render_timeline(report))
        (failure_groups::render_failure_groups(summary))
        (failure_groups::render_fault_table(summary))
        (render_violations(report, summary))
        (tables::render_causes(report))
        (charts::render_latency(report))
        (charts::render_signal(report))
        (tables::render_properties(report, summary))
        (tables::render_runs(report, html! { (render_command(report, summary)) (render_notices(report, summary)) }))
        @if let Some(detail) = &report.detail { (render_messages(detail)) }
    };
    render_page(&format!("gsmrig {}: {headline}", summary.verdict), html! {}, body)
}

fn render_run_counts(report: &ReportData) -> Markup {
    let counts = Verdict::VARIANTS.iter().map(|&verdict| (verdict, count_runs(&report.runs, verdict)));
    html! {
        p.verdicts {
            @for (verdict, count) in counts.filter(|(_, count)| *count > 0) {
                a href="#runs" { (render_badge(verdict)) " " (format_count(count, "run")) }
            }
            @if !report.skipped_inputs.is_empty() { a href="#runs" { "some input was left out" } }
        }
    }
}

fn render_notices(report: &ReportData, summary: &Summary) -> Markup {
    html! {
        @if !report.skipped_inputs.is_empty() || !summary.notes.is_empty() {
            ul.notice {
                @for reason in &report.skipped_inputs { li { b { "Left out: " } (reason) } }
                @for note in &summary.notes { li { b { "Note: " } (escape_control_chars(note)) } }
            }
        }
    }
}

fn get_route_heading(route: Side) -> &'static str {
    match route {
        Side::Real | Side::Receiver => "Real modem",
        Side::Sim => "Simulated",
    }
}

fn format_headline(report: &ReportData, summary: &Summary) -> String {
    let totals = &report.totals;
    match (&report.runs[..], &summary.error) {
        ([RunEntry { reason: Some(reason), .. }], _) => reason.clone(),
        ([RunEntry { kind: Kind::Check, .. }], _) => "the modem passed its check".to_owned(),
        ([_], _) if summary.messages == 0 => format_count(summary.submissions, "submission"),
        ([_], _) => format!("{} of {} sent", summary.sent, format_count(summary.messages, "message")),
        ([], Some(error)) => escape_control_chars(error),
        ([], None) if summary.verdict == Verdict::Fail && summary.violations.is_empty() => {
            "an expected rate was missed".to_owned()
        }
        ([], None) => format!("{} of {} failed", totals.failed_scenarios, format_count(totals.scenarios, "scenario")),
        (runs, _) => format!("{} in {}", report.describe_results(), format_count(runs.len(), "run")),
    }
}

/// Renders the command that reproduces the result.
fn render_command(report: &ReportData, summary: &Summary) -> Markup {
    let minimized_violation = summary.violations.first().filter(|violation| violation.shrunk.is_some());
    let (caption, command) = match (report.find_worst_run(), minimized_violation) {
        (Some(run), _) => {
            let caption = match run.verdict {
                _ if report.runs.len() == 1 => "Replay it without hardware:",
                Verdict::Pass => "Replay the latest run without hardware:",
                Verdict::Fail => "Replay the first run that failed, without hardware:",
                Verdict::Error => "Replay the first run that ended in an error, without hardware:",
            };
            (caption, run.get_replay_command())
        }
        (None, Some(violation)) => (
            "Save the minimal case below as case.toml and run it with the same sender:",
            Some(format_command_line(["run", "--scenario", "case.toml", "--require", violation.property.into()])),
        ),
        (None, None) => {
            let paths: Vec<_> = report.shard_paths.iter().map(|path| path.to_string_lossy()).collect();
            let arguments = ["report"].into_iter().chain(paths.iter().map(AsRef::as_ref));
            ("Read the sweep's logs again:", Some(format_command_line(arguments)))
        }
    };
    html! { @if let Some(command) = command { p.quiet { (caption) } pre.command { (escape_control_chars(&command)) } } }
}

/// Returns the labels and values for the page header.
fn collect_metadata(report: &ReportData, summary: &Summary) -> Vec<(&'static str, String)> {
    let format_date = |run: &RunEntry| run.date.replace('T', " ").replace('Z', " UTC");
    let mut metadata = match &report.runs[..] {
        [] => vec![("shards", report.shard_paths.len().to_string()), ("seed", summary.seed.to_string())],
        [run] => vec![("started", format_date(run)), ("seed", summary.seed.to_string())],
        [first_run, .., last_run] => vec![("first run", format_date(first_run)), ("last run", format_date(last_run))],
    };
    metadata.push(("profile", escape_control_chars(&summary.profile)));
    if let Some(RunDetail { config, end_time, version, .. }) = &report.detail {
        let sender = match &config.external_sender {
            Some(external) => escape_control_chars(&external.name),
            None => {
                let max_attempts = format_count(config.sender.max_attempts, "attempt");
                format!("built in: {max_attempts}, timeout {}", config.sender.timeout)
            }
        };
        metadata.push(("sender", sender));
        let ModemIdentity { modem, model, firmware, operator } = report.runs[0].identity.clone();
        let names: Vec<_> = modem.into_iter().chain(model).collect();
        let kind = if config.bench.is_some() { "real" } else { "simulated" };
        metadata.push(("modem", if names.is_empty() { kind.to_owned() } else { names.join(", ") }));
        metadata.extend(firmware.map(|firmware| ("firmware", firmware)));
        metadata.extend(operator.map(|operator| ("operator", operator)));
        metadata.push(("duration", (*end_time - Time::START).format_approximate()));
        metadata.push(("gsmrig", version.clone()));
    }
    metadata.push(("digest", summary.digest.to_string()));
    metadata
}

fn render_violations(report: &ReportData, summary: &Summary) -> Markup {
    html! {
        @if !summary.violations.is_empty() {
            section #violations {
                h2 { "Violations" }
                @for (index, violation) in summary.violations.iter().enumerate() {
                    details open[index < EXPANDED_VIOLATION_COUNT] {
                        summary { (violation.to_string().lines().next().unwrap_or_default()) }
                        @if let Some(log) = report.violation_logs.get(index).filter(|_| report.runs.len() > 1) {
                            pre.command { (escape_control_chars(&format_command_line(["replay", log]))) }
                        }
                        @if !violation.story.is_empty() { (render_trace(&violation.story)) }
                        @if let Some(case) = &violation.shrunk { (render_case(case)) }
                    }
                }
            }
        }
    }
}

fn render_case(case: &str) -> Markup {
    html! {
        h3 { "The minimal case" }
        pre { @for line in case.lines() { (escape_control_chars(line)) "\n" } }
    }
}

fn render_trace(lines: &[String]) -> Markup {
    let get_class = |line: &str| match line.split_whitespace().skip(1).find(|token| *token != "real") {
        Some(">") => "to-modem",
        Some("<") => "from-modem",
        _ => "remark",
    };
    html! {
        pre.transcript {
            @for line in lines { span class=(get_class(line)) { (limit_length(&escape_control_chars(line))) } }
        }
    }
}

fn limit_length(text: &str) -> String {
    truncate_text(text, MAX_TEXT_CHARACTERS)
}

fn render_messages(detail: &RunDetail) -> Markup {
    html! {
        @if !detail.messages.is_empty() {
            section #messages {
                h2 { "Messages " span.quiet { "Open one for its AT traffic." } }
                @for (id, message) in &detail.messages {
                    details.message {
                        summary {
                            span { (id) }
                            b { (message.describe_state()) }
                            span { (format_count(message.attempt_count, "attempt")) }
                            span { @if message.attempt_count > 0 { (describe_route(message.route)) } }
                            span { (message.to) }
                            bdi { (limit_length(&message.text)) }
                        }
                        p { bdi { (limit_length(&message.text)) } }
                        (render_trace(&message.trace))
                    }
                }
            }
        } @else if !detail.run_trace.is_empty() {
            section #dialogue {
                h2 { "AT traffic" }
                details {
                    summary { "The first " (format_count(detail.run_trace.len(), "line")) }
                    (render_trace(&detail.run_trace))
                }
            }
        } @else {
            p.quiet { "For the AT traffic of one message, use " code { "gsmrig report LOG --message N" } "." }
        }
    }
}

//! The tables of the report.

use std::cmp::Reverse;

use maud::{Markup, html};
use strum::EnumMessage;

use super::{get_route_heading, render_badge};
use crate::base::stats::{Percent, Rate};
use crate::base::text::{escape_control_chars, format_count};
use crate::checker::summary::{Summary, Verdict};
use crate::checker::{CheckStatus, Counts, Property, StateCounts};
use crate::event::Side;
use crate::protocol::at::{Cause, Failure};
use crate::report::aggregate::ReportData;
use crate::report::fit::CONFIDENCE;

const MAX_CAUSE_ROWS: usize = 30;
const MAX_RUN_ROWS: usize = 100;
const TOTALS_COLUMNS: [&str; 7] = ["messages", "sent", "unreachable", "unknown", "skipped", "attempts", "submissions"];

type TotalsRow = [u64; TOTALS_COLUMNS.len()];

fn make_totals_row(states: StateCounts, attempts: u64, submissions: u64) -> TotalsRow {
    [states.messages, states.sent, states.unreachable, states.unknown, states.skipped, attempts, submissions]
}

pub fn render_totals(report: &ReportData) -> Markup {
    let totals = &report.totals;
    let all = make_totals_row(totals.all, totals.attempts, totals.submissions);
    let real = make_totals_row(totals.real, totals.real_attempts, totals.real_submissions);
    let unrouted_states =
        StateCounts { messages: report.unrouted_count, skipped: report.unrouted_count, ..StateCounts::default() };
    let unrouted = make_totals_row(unrouted_states, 0, 0);
    let simulated = std::array::from_fn(|column| all[column].saturating_sub(real[column] + unrouted[column]));
    let rows =
        [(get_route_heading(Side::Real), real), (get_route_heading(Side::Sim), simulated), ("Not routed", unrouted)];
    html! {
        section #totals {
            h2 { "Totals" }
            .scroll { table {
                thead { tr {
                    td {}
                    @for name in TOTALS_COLUMNS { th.number { (name) } }
                    th.number { "fraction sent (95% interval)" }
                } }
                tbody {
                    @for (heading, row) in rows.iter().filter(|(_, row)| *row != TotalsRow::default()) {
                        tr {
                            th { (heading) }
                            @for count in row { td.number { (count) } }
                            td.number.tight { (render_sent_fraction(row)) }
                        }
                    }
                }
            } }
            p.quiet {
                @let duplicates = |count: u64| format_count(count, "duplicate part");
                @match report.summary.duplicates {
                    Some(count) => { "The network has " (duplicates(count)) ". " }
                    None if totals.duplicates > 0 => { "The network has at least " (duplicates(totals.duplicates)) ". " }
                    None => { "Duplicates on the real network are not known. " }
                }
                @if totals.deliveries != Default::default() { "Delivery: " (totals.deliveries) ". " }
                "Intervals assume independent messages."
            }
        }
    }
}

fn render_sent_fraction(&[messages, sent, _, _, skipped, ..]: &TotalsRow) -> Markup {
    let rate = Rate { hits: sent, trials: messages.saturating_sub(skipped) };
    let (low, high) = rate.compute_interval(CONFIDENCE);
    html! {
        @if rate.trials > 0 { (Percent(rate.get_fraction())) span.quiet { " (" (Percent(low)) " to " (Percent(high)) ")" } }
    }
}

pub fn render_causes(report: &ReportData) -> Markup {
    let is_sweep = report.runs.is_empty();
    let simulated_causes = if is_sweep { &report.totals.causes } else { &report.activity.simulated_causes };
    let mut tables = vec![(Side::Real, &report.totals.real_causes), (Side::Sim, simulated_causes)];
    tables.retain(|(_, causes)| !causes.is_empty());
    html! {
        @if !tables.is_empty() {
            section #causes {
                h2 { "Causes of failure" }
                .pair { @for (route, causes) in tables { (render_cause_table(route, causes)) } }
            }
        }
    }
}

fn render_cause_table(route: Side, causes: &Counts<Cause>) -> Markup {
    let causes = causes.list_by_frequency();
    let max_count = causes.first().map_or(1, |(_, count)| *count).max(1);
    let describe_class = |cause: Cause| match (cause, cause.after_submission()) {
        (Cause::NoPrompt | Cause::Withheld, _) => "not sent",
        (_, Failure::Unknown) => "may be sent",
        (_, failure) => failure.into(),
    };
    html! {
        div {
            h3 { (get_route_heading(route)) }
            table { tbody {
                @for &(cause, count) in causes.iter().take(MAX_CAUSE_ROWS) {
                    @let style = format!("width:{:.1}%", 100.0 * count as f64 / max_count as f64);
                    tr {
                        td { (cause.in_words()) }
                        td.quiet.tight { (describe_class(cause)) }
                        td.number { (count) }
                        td.meter { div class=(route) style=(style) {} }
                    }
                }
            } }
            @if causes.len() > MAX_CAUSE_ROWS {
                p.quiet { "and " (format_count(causes.len() - MAX_CAUSE_ROWS, "rarer cause")) }
            }
        }
    }
}

fn describe_status(status: CheckStatus) -> &'static str {
    match status {
        CheckStatus::Pass => "held",
        CheckStatus::Fail => "failed",
        CheckStatus::Allowed => "broken, but not required",
        CheckStatus::NotChecked => "not checked",
    }
}

fn render_status(status: CheckStatus) -> Markup {
    html! { @if status == CheckStatus::Fail { (render_badge(Verdict::Fail)) } @else { (describe_status(status)) } }
}

/// Returns a text such as `held in 3; failed in 1`.
fn describe_run_counts(report: &ReportData, property: Property) -> String {
    let counts = report.property_counts.iter().filter(|((other_property, _), _)| *other_property == property);
    let parts: Vec<_> = counts.map(|((_, status), count)| format!("{} in {count}", describe_status(status))).collect();
    parts.join("; ")
}

pub fn render_properties(report: &ReportData, summary: &Summary) -> Markup {
    let has_several_runs = report.runs.len() > 1;
    html! {
        @if !summary.properties.is_empty() {
            section #properties {
                h2 { "Properties" }
                .scroll { table { tbody {
                    @for (&property, &status) in &summary.properties {
                        tr {
                            th { (property) }
                            td.tight[has_several_runs] {
                                @if !has_several_runs || status == CheckStatus::Fail { (render_status(status)) " " }
                                @if has_several_runs { (describe_run_counts(report, property)) }
                            }
                            td.quiet { (property.get_documentation().unwrap_or_default()) }
                        }
                    }
                    @for expectation in &summary.expectations {
                        tr {
                            th { (expectation.expect) }
                            td { (render_status(expectation.result)) }
                            td.quiet { (expectation.detail) }
                        }
                    }
                } } }
            }
        }
    }
}

/// Lists the runs by severity of their verdict, and then from the latest. `introduction` precedes the list.
pub fn render_runs(report: &ReportData, introduction: Markup) -> Markup {
    let has_modems = report.runs.iter().any(|run| run.identity.get_label().is_some());
    let mut runs: Vec<_> = report.runs.iter().rev().collect();
    runs.sort_by_key(|run| Reverse(run.verdict.get_severity()));
    html! {
        @if runs.len() > 1 {
            section #runs {
                h2 {
                    "Runs "
                    span.quiet {
                        "Those that did not pass, then the latest"
                        @if runs.len() > MAX_RUN_ROWS { ": " (MAX_RUN_ROWS) " of " (runs.len()) }
                        "."
                    }
                }
                (introduction)
                .scroll { table {
                    thead { tr {
                        th { "verdict" } th { "started (UTC)" } @if has_modems { th { "modem" } } th { "profile" }
                        th.number { "sent" } th.number { "real submissions" } th { "log" }
                    } }
                    tbody {
                        @for run in runs.iter().take(MAX_RUN_ROWS) {
                            tr {
                                td { (render_badge(run.verdict)) }
                                td.tight { (run.date.replace('T', " ").replace('Z', "")) }
                                @if has_modems { td { (run.identity.get_label().unwrap_or_default()) } }
                                td { (run.profile) }
                                td.number.tight { (run.sent) " of " (run.messages) }
                                td.number { (run.real_submissions) }
                                td {
                                    code title={ "seed " (run.seed) } { (escape_control_chars(&run.log)) }
                                    @if let Some(reason) = &run.reason { .quiet { (reason) } }
                                }
                            }
                        }
                    }
                } }
            }
        }
    }
}

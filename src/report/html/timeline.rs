//! The plot of attempts over time: one row for each message of a small run, and otherwise counts per interval.

use std::collections::BTreeSet;
use std::ops::Range;

use maud::{Markup, html};
use strum::VariantArray;

use super::get_route_heading;
use super::plot::{Axis, FULL_WIDTH, Plot, format_date, get_label_width_fraction, render_legend};
use crate::base::time::{Span, Time};
use crate::checker::Violation;
use crate::config::scenario::MessageId;
use crate::event::attempts::Attempt;
use crate::event::{AttemptResult, Side, State};
use crate::protocol::at::Cause;
use crate::report::aggregate::{MessageDetail, ReportData, RunDetail};
use crate::report::text::describe_route;

/// The CSS class and the description of each attempt result.
const RESULT_LEGEND: [(&str, &str); 3] =
    [("sent", "sent"), ("refused", "refused: not sent"), ("unknown", "unknown: possibly sent")];
/// Rows below this height have no labels.
const MIN_LABELLED_ROW_HEIGHT: f64 = 7.5;
const MIN_TICK_SPACING: f64 = 15.0;

fn to_seconds(time: Time) -> f64 {
    (time - Time::START).as_secs_f64()
}

fn get_time_range(attempt: &Attempt) -> Range<f64> {
    to_seconds(attempt.start_time)..to_seconds(attempt.end_time)
}

pub fn merge_ranges(left: Range<f64>, right: Range<f64>) -> Range<f64> {
    left.start.min(right.start)..left.end.max(right.end)
}

/// Returns the time axis that all plots of `report` share.
pub fn make_time_axis(report: &ReportData) -> Axis {
    let activity = &report.activity;
    let ranges = activity.signal.iter().map(|bins| bins.get_time_range()).chain([activity.attempts.get_time_range()]);
    let range = ranges.filter(|range| !range.is_empty()).reduce(merge_ranges).unwrap_or(0.0..0.0);
    if activity.uses_dates {
        return Axis::for_dates(range, 7.0);
    }
    let run_seconds = report.detail.as_ref().map_or(0.0, |detail| to_seconds(detail.end_time));
    Axis::for_elapsed_time("time since the run began", run_seconds.max(range.end), 10.0)
}

/// Formats a position on the time axis.
pub fn format_time(report: &ReportData, seconds: f64) -> String {
    if report.activity.uses_dates {
        format_date(seconds)
    } else {
        Span::micros((seconds * 1e6) as u64).format_approximate()
    }
}

pub fn render_timeline(report: &ReportData) -> Markup {
    let detail = report.detail.as_ref().filter(|detail| !detail.messages.is_empty());
    html! {
        @if !report.activity.attempts.get_time_range().is_empty() {
            section #timeline {
                h2 { "Timeline" }
                @match detail.and_then(|detail| Some((detail, detail.attempts.as_deref()?))) {
                    Some((detail, attempts)) => (render_message_rows(report, detail, attempts)),
                    None => {
                        (render_legend(&RESULT_LEGEND))
                        @for route in [Side::Real, Side::Sim] { (render_attempt_counts(report, route)) }
                    }
                }
            }
        }
    }
}

/// Renders a row for each message, with a bar for each attempt.
fn render_message_rows(report: &ReportData, detail: &RunDetail, attempts: &[Attempt]) -> Markup {
    let time_axis = make_time_axis(report);
    let full_range = time_axis.get_value_at(0.0)..time_axis.get_value_at(1.0);
    let row_count = detail.messages.len();
    let row_height = (380.0 / row_count as f64).clamp(6.0, 19.0);
    let tick_step = [1, 2, 5].into_iter().find(|step| *step as f64 * row_height >= MIN_TICK_SPACING).unwrap_or(10);
    let ticks = (1..=row_count).filter(|row| row % tick_step == 0).map(|row| (row as f64, row.to_string())).collect();
    let row_axis = Axis::with_ticks("message", row_count as f64 + 0.8..0.2, ticks);
    let mut plot = Plot::new(FULL_WIDTH, row_height * (row_count as f64 + 0.6), time_axis, row_axis);
    for (&id, message) in &detail.messages {
        let row = id.index() as f64 + 1.0;
        if message.route == Side::Real {
            plot.add_bar(
                full_range.clone(),
                row - 0.5..row + 0.5,
                "band",
                &format!("message {id} is on the real route"),
            );
        }
        let message_attempts: Vec<_> = attempts.iter().filter(|attempt| attempt.message == Some(id)).collect();
        let Some((first, last)) = message_attempts.first().zip(message_attempts.last()) else { continue };
        if first.number != last.number {
            plot.add_line([(to_seconds(first.start_time), row), (to_seconds(last.start_time), row)], "guide");
        }
        for attempt in &message_attempts {
            let tooltip = format_tooltip(id, attempt);
            plot.add_bar(get_time_range(attempt), row - 0.38..row + 0.38, attempt.result.into(), &tooltip);
        }
        if row_height >= MIN_LABELLED_ROW_HEIGHT {
            let result_label = format_result_label(id, message, last, &report.summary.violations);
            add_row_labels(&mut plot, &message_attempts, row, &result_label, full_range.end);
        }
    }
    let routes: BTreeSet<Side> = attempts.iter().map(|attempt| attempt.route).collect();
    let has_real_route = routes.contains(&Side::Real);
    let mut legend = RESULT_LEGEND.to_vec();
    if has_real_route {
        legend.push(("band", "real route"));
    }
    if routes.contains(&Side::Sim) {
        legend.push(("plain", if has_real_route { "simulated" } else { "all simulated" }));
    }
    html! {
        (render_legend(&legend))
        .scroll { (plot.render_svg("Each message's attempts over time")) }
    }
}

/// Returns the final state and the violations of message `id`. It is empty for an ordinary success.
fn format_result_label(id: MessageId, message: &MessageDetail, last: &Attempt, violations: &[Violation]) -> String {
    let state = match message.state {
        Some(State::Sent) => last.late_result.map(|_| "confirmed late".to_owned()),
        _ => Some(message.describe_state()),
    };
    let violations = violations.iter().filter(|violation| violation.message == Some(id));
    let labels = state.into_iter().chain(violations.map(|violation| format!("✕ {}", violation.property)));
    labels.collect::<Vec<_>>().join(", ")
}

/// Adds `result_label` beside the bars of one message, and each cause that fits before the next attempt.
fn add_row_labels(plot: &mut Plot, attempts: &[&Attempt], row: f64, result_label: &str, run_seconds: f64) {
    let get_width = |text: &str| run_seconds * get_label_width_fraction(text);
    let Some((first, last)) = attempts.first().zip(attempts.last()) else { return };
    let first_bar = get_time_range(first);
    let last_bar = get_time_range(last);
    let mut reserved_width = 0.0;
    if !result_label.is_empty() {
        let label_width = get_width(result_label);
        let fits_beside_all_bars = first_bar.start > label_width || last_bar.end + label_width < run_seconds;
        let start = if fits_beside_all_bars { first_bar.start } else { last_bar.start };
        plot.add_label(start..last_bar.end, row, result_label, "end");
        reserved_width = if fits_beside_all_bars { 0.0 } else { label_width };
    }
    for [attempt, next_attempt] in attempts.array_windows() {
        let gap = get_time_range(next_attempt).start - get_time_range(attempt).end;
        if let Some(cause) = attempt.cause.map(Cause::in_words).filter(|cause| gap > get_width(cause) + reserved_width)
        {
            plot.add_label(get_time_range(attempt), row, &cause, "cause");
        }
    }
}

fn format_tooltip(id: MessageId, attempt: &Attempt) -> String {
    let Attempt { number, result, .. } = attempt;
    let route = describe_route(attempt.route);
    let duration = (attempt.end_time - attempt.start_time).round_for_display();
    let cause = attempt.cause.map_or_default(|cause| format!(" ({})", cause.in_words()));
    let fault = attempt.injected_fault.map_or_default(|fault| format!("; simulated fault: {fault}"));
    let late_result = attempt.late_result.map_or_default(|result| format!("; late result: {result}"));
    format!("message {id}, attempt {number}, {route}: {result}{cause} after {duration}{fault}{late_result}")
}

/// Renders stacked bars, with the failures at the bottom so that they share a baseline.
fn render_attempt_counts(report: &ReportData, route: Side) -> Markup {
    let bins = &report.activity.attempts;
    let Some(max_count @ 1..) = bins.iter().map(|(_, counts)| counts.get_total(route)).max() else { return html! {} };
    let count_axis = Axis::for_integers(&format!("attempts per {}", bins.get_width()), 0.0..max_count as f64);
    let mut plot = Plot::new(FULL_WIDTH, 150.0, make_time_axis(report), count_axis);
    for (time_range, counts) in bins.iter() {
        let mut stacked_count = 0;
        for &result in AttemptResult::VARIANTS.iter().rev() {
            let count = counts.get_count(route, result);
            if count > 0 {
                let start = format_time(report, time_range.start);
                let tooltip = format!("from {start}: {count} of {} {result}", counts.get_total(route));
                let count_range = stacked_count as f64..(stacked_count + count) as f64;
                plot.add_bar(time_range.clone(), count_range, result.into(), &tooltip);
            }
            stacked_count += count;
        }
    }
    html! {
        h3 { (get_route_heading(route)) }
        .scroll { (plot.render_svg(&format!("The results of {} attempts over time", describe_route(route)))) }
    }
}

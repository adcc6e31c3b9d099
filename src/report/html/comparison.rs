//! The groups of a report side by side: the findings, a table, and a plot of the intervals of each metric.

use std::ops::Range;

use maud::{Markup, html};

use super::plot::{Axis, HALF_WIDTH, Plot};
use super::timeline::merge_ranges;
use crate::base::stats::Percent;
use crate::base::text::truncate_text;
use crate::base::time::Span;
use crate::report::comparison::{Comparison, ComparisonMetric, Difference, GroupRow, RateEstimate};

const ROW_HEIGHT: f64 = 26.0;
const LABEL_CHARACTERS_MAX: usize = 20;
const CHARACTER_WIDTH: f64 = 7.0;
/// With more groups, only the table is shown.
const PLOTTED_GROUPS_MAX: usize = 100;

/// One row of a plot.
struct IntervalMark {
    value: f64,
    interval: Range<f64>,
    tooltip: String,
}

pub fn render_comparison(comparison: &Comparison) -> Markup {
    let has_deliveries = comparison.groups.iter().any(|group| group.undelivered.is_some());
    let significant_count = comparison.differences.chunk_by(Difference::has_same_subject).count();
    html! {
        section #comparison {
            h2 { "By " (comparison.by) }
            ul.findings {
                @for (index, finding) in comparison.findings.iter().enumerate() {
                    li.significant[index < significant_count] { (finding) }
                }
            }
            .scroll { table {
                thead { tr {
                    th { (comparison.by) }
                    th.number { "runs passed" }
                    th.number { "messages sent" }
                    th.number { "failed submissions" }
                    @if has_deliveries { th.number { "undelivered" } }
                    th.number { "median latency" }
                    th.number { "signal" }
                    th.spaced { "most frequent failure" }
                } }
                tbody { @for group in &comparison.groups { (render_row(comparison, group, has_deliveries)) } }
            } }
            @if comparison.groups.len() <= PLOTTED_GROUPS_MAX {
                .pair {
                    (render_rate_plot(comparison, ComparisonMetric::FailedSubmissions, "Failed submissions", |group| group.failed_submissions))
                    (render_rate_plot(comparison, ComparisonMetric::Undelivered, "Undelivered messages", |group| group.undelivered))
                    (render_latency_plot(comparison))
                }
            }
            p.quiet {
                "Bars and ranges are 95% intervals. ▲ marks a significantly worse value: Fisher's exact test at 5% over all comparisons."
            }
        }
        @if comparison.groups.len() > 1 { h2.divider { "All runs together" } }
    }
}

fn is_worse(comparison: &Comparison, group: &GroupRow, metric: ComparisonMetric) -> bool {
    comparison.differences.iter().any(|difference| difference.metric == metric && difference.worse == group.name)
}

fn render_row(comparison: &Comparison, group: &GroupRow, has_deliveries: bool) -> Markup {
    let render_rate = |estimate: Option<RateEstimate>, metric| {
        html! {
            td.number.tight {
                @if let Some(estimate) = estimate {
                    span.worse[is_worse(comparison, group, metric)] { (Percent(estimate.rate)) }
                    " " span.quiet { (estimate.count) " of " (estimate.trials) }
                    .quiet { (estimate.format_interval()) }
                }
            }
        }
    };
    html! {
        tr {
            th.group { bdi { (group.name) } .quiet { bdi { (group.describe_members()) } } }
            td.number.tight { (group.passed_runs) " of " (group.runs) }
            td.number.tight {
                (group.states.sent) " of " (group.count_attempted_messages())
                @if group.states.skipped > 0 { .quiet { (group.states.skipped) " skipped" } }
            }
            (render_rate(group.failed_submissions, ComparisonMetric::FailedSubmissions))
            @if has_deliveries { (render_rate(group.undelivered, ComparisonMetric::Undelivered)) }
            td.number.tight {
                @if let Some((median, p99)) = group.median_latency.as_ref().zip(group.p99_latency.as_ref()) {
                    span.worse[is_worse(comparison, group, ComparisonMetric::Latency)] { (median.value.round_for_display()) }
                    .quiet { "p99 " (p99.value.round_for_display()) }
                }
            }
            td.number.tight { @if let Some(dbm) = group.mean_signal_dbm { (dbm) " dBm" } }
            td.spaced {
                @if let Some((cause, count)) = group.causes.list_by_frequency().first() { (count) " × " (cause.in_words()) }
            }
        }
    }
}

fn render_rate_plot(
    comparison: &Comparison,
    metric: ComparisonMetric,
    title: &str,
    get_estimate: fn(&GroupRow) -> Option<RateEstimate>,
) -> Markup {
    if comparison.groups.iter().filter_map(get_estimate).all(|estimate| estimate.count == 0) {
        return html! {};
    }
    let make_mark = |group: &GroupRow| {
        let estimate = get_estimate(group)?;
        let (low, high) = estimate.interval;
        Some(IntervalMark { value: estimate.rate, interval: low..high, tooltip: estimate.to_string() })
    };
    render_plot(comparison, metric, title, make_mark, |range| Axis::for_percentages("rate", range.end))
}

fn render_latency_plot(comparison: &Comparison) -> Markup {
    let make_mark = |group: &GroupRow| {
        let median = group.median_latency.as_ref()?;
        let [low, high] = [median.interval.0, median.interval.1].map(|bound| bound.unwrap_or(median.value));
        let [value, low, high] = [median.value, low, high].map(Span::as_secs_f64);
        Some(IntervalMark { value, interval: low..high, tooltip: median.to_string() })
    };
    let make_axis = |range: Range<f64>| Axis::for_elapsed_time("from Ctrl-Z to the confirmation", range.end * 1.1, 5.0);
    render_plot(comparison, ComparisonMetric::Latency, "Median latency", make_mark, make_axis)
}

/// Renders one row for each group. `make_axis` gets the range of all intervals.
fn render_plot(
    comparison: &Comparison,
    metric: ComparisonMetric,
    title: &str,
    make_mark: impl Fn(&GroupRow) -> Option<IntervalMark>,
    make_axis: impl Fn(Range<f64>) -> Axis,
) -> Markup {
    let groups = &comparison.groups;
    let marks: Vec<_> = groups.iter().map(make_mark).collect();
    let Some(range) = marks.iter().flatten().map(|mark| mark.interval.clone()).reduce(merge_ranges) else {
        return html! {};
    };
    let labels = groups.iter().map(|group| truncate_text(&group.name, LABEL_CHARACTERS_MAX));
    let ticks: Vec<_> = labels.enumerate().map(|(index, label)| (index as f64 + 0.5, label)).collect();
    let label_width = ticks.iter().map(|(_, label)| label.chars().count()).max().unwrap_or(0) as f64 * CHARACTER_WIDTH;
    let row_count = groups.len() as f64;
    let row_axis = Axis::with_ticks("", row_count..0.0, ticks);
    let mut plot =
        Plot::new(HALF_WIDTH, row_count * ROW_HEIGHT, make_axis(range), row_axis).with_label_width(label_width);
    for (index, (group, mark)) in groups.iter().zip(marks).enumerate() {
        let Some(IntervalMark { value, interval, tooltip }) = mark else { continue };
        let class = if is_worse(comparison, group, metric) { "worse" } else { "typical" };
        let tooltip = format!("{}: {tooltip}", group.name);
        let center = index as f64 + 0.5;
        plot.add_bar(interval, center - 0.2..center + 0.2, &format!("interval {class}"), &tooltip);
        plot.add_dot((value, center), class, &tooltip);
    }
    html! { div { h3 { (title) } (plot.render_svg(&format!("{title} by {}, with 95% intervals", comparison.by))) } }
}

//! The status page.

use std::ops::Range;

use maud::{Markup, html};

use super::modem_table::render_modem_table;
use crate::base::text::escape_control_chars;
use crate::base::time::{Span, parse_unix_seconds};
use crate::checker::summary::Verdict;
use crate::daemon::status::{HealthIndicator, LatencyQuantiles, MessageCounts, RunSummary, Status};
use crate::report::html::plot::{Axis, HALF_WIDTH, Plot, render_legend};
use crate::report::html::{render_badge, render_description_list, render_page};

const REFRESH_SECONDS: u32 = 10;
const RECENT_RUNS_MAX: usize = 15;
const EARLIER_FAILURES_MAX: usize = 10;
const DATE_TICKS_MAX: f64 = 4.0;
const PLOT_HEIGHT: f64 = 150.0;

/// The real or the simulated messages of one run.
struct Point {
    unix_seconds: f64,
    counts: MessageCounts,
    attempts: u64,
    latency: Option<LatencyQuantiles>,
    /// The messages that were found lost or corrupted, or reported undelivered.
    undelivered_count: u64,
}

pub fn render_status_page(status: &Status) -> String {
    let recent_runs: Vec<&RunSummary> = status.runs.iter().take(RECENT_RUNS_MAX).collect();
    let earlier_runs = status.runs.iter().skip(RECENT_RUNS_MAX).filter(|run| run.verdict != Verdict::Pass);
    let earlier_runs: Vec<&RunSummary> = earlier_runs.take(EARLIER_FAILURES_MAX).collect();
    let list_real_runs = |name| status.runs.iter().filter(move |run| run.real.is_some() && run.modem == name);
    let has_last_real_run_failed =
        status.list_workers().any(|(name, _)| list_real_runs(name).next().is_some_and(|run| !run.has_passed()));
    let problems = status.list_problems();
    let (class, health) = match status.common.totals.runs {
        runs if runs.fail > 0 => ("fail", "failures"),
        _ if !problems.is_empty() || has_last_real_run_failed => ("error", "attention"),
        _ => ("pass", "healthy"),
    };
    let details: Vec<_> =
        status.list_details().into_iter().map(|(label, text)| (label, escape_control_chars(&text))).collect();
    let real_points: Vec<Point> =
        status.list_workers().flat_map(|(name, _)| list_real_runs(name)).filter_map(Point::from_real_route).collect();
    let body = html! {
        header class=(class) {
            h1 {
                span class={ "badge " (class) } { (health) }
                "gsmrig daemon"
                span.quiet { (escape_control_chars(&status.describe_activity())) }
            }
            dl.vitals { @for HealthIndicator { label, state, detail } in status.list_health_indicators() {
                div { dt.quiet { (label) } dd.state { (escape_control_chars(&state)) } dd.quiet { (escape_control_chars(&detail)) } }
            } }
            @for problem in &problems { p.notice { (escape_control_chars(problem)) } }
            (render_description_list(&details))
        }
        @if !status.modems.is_empty() { (render_modem_table(status)) }
        @for (name, _) in status.list_workers() {
            @let title = name.map_or("The real modem".to_owned(), |name| format!("Modem {name}"));
            (render_trends(&title, "real", list_real_runs(name).filter_map(Point::from_real_route), &real_points))
        }
        section {
            h2 { "Recent runs" }
            @if recent_runs.is_empty() { p { "No run has finished yet." } } @else { (render_table(&recent_runs)) }
        }
        @if !earlier_runs.is_empty() {
            section { h2 { "Earlier runs that did not pass" } (render_table(&earlier_runs)) }
        }
        (render_trends("The simulator", "sim", status.runs.iter().filter_map(|run| {
            let attempts = run.attempts.saturating_sub(run.real.map_or(0, |real| real.attempts));
            Point::from_run(run, run.get_simulated_counts(), attempts, run.latency)
        }), &[]))
        p.quiet {
            "Times are in UTC. This page reloads every " (REFRESH_SECONDS) " seconds. For programs: "
            a href="status.json" { "status.json" } ", " a href="metrics" { "metrics" } "."
        }
    };
    render_page(
        &format!("gsmrig daemon: {health}"),
        html! { meta http-equiv="refresh" content=(REFRESH_SECONDS); },
        body,
    )
}

fn render_table(runs: &[&RunSummary]) -> Markup {
    let has_names = runs.iter().any(|run| run.modem.is_some());
    html! {
        div.scroll { table {
            thead { tr {
                th { "started" }
                @if has_names { th { "modem" } }
                @for title in ["verdict", "profile", "seed", "messages", ""] { th { (title) } }
            } }
            tbody { @for run in runs { tr {
                td.tight { (run.date.replace('T', " ").replace('Z', "")) }
                @if has_names { td.tight { @if let Some(name) = run.modem { (name) } } }
                td { (render_badge(run.verdict)) }
                td.tight { (escape_control_chars(&run.profile)) }
                td { code { (run.seed) } }
                td {
                    (run.describe_messages())
                    @if let Some(failure) = run.describe_failure() {
                        div.quiet { (escape_control_chars(&failure)) @if run.case.is_some() { "; a shrunk case is in the log directory" } }
                    }
                }
                td { @if let Some(report) = &run.report { a href=(report) { "report" } } @else { span.quiet { "pruned" } } }
            } } }
        } }
    }
}

impl Point {
    fn from_real_route(run: &RunSummary) -> Option<Point> {
        let real = run.real?;
        let undelivered_count = run.delivery.map_or(0, |delivery| delivery.lost + delivery.corrupted + delivery.failed);
        Some(Point { undelivered_count, ..Point::from_run(run, real.message_counts, real.attempts, real.latency)? })
    }

    fn from_run(
        run: &RunSummary,
        counts: MessageCounts,
        attempts: u64,
        latency: Option<LatencyQuantiles>,
    ) -> Option<Point> {
        (counts.count_attempted() > 0).then_some(Point {
            unix_seconds: parse_unix_seconds(&run.date)? as f64,
            counts,
            attempts,
            latency,
            undelivered_count: 0,
        })
    }
}

/// The axes also cover `peer_points`, so that the plots of all modems have the same scales.
fn render_trends(title: &str, class: &str, points: impl Iterator<Item = Point>, peer_points: &[Point]) -> Markup {
    let points: Vec<Point> = points.collect();
    let all_points = points.iter().chain(peer_points);
    let Some(dates) = find_range(all_points.clone().map(|point| point.unix_seconds)).filter(|_| !points.is_empty())
    else {
        return html! {};
    };
    let margin = ((dates.end - dates.start) / 30.0).max(1.0);
    let date_axis = Axis::for_dates(dates.start - margin..dates.end + margin, DATE_TICKS_MAX);
    let latencies = all_points.filter_map(|point| point.latency).flat_map(|latency| [latency.p50_us, latency.p90_us]);
    let latency_range = find_range(latencies.map(|micros| Span::micros(micros).as_secs_f64()));
    let total = points
        .iter()
        .fold(MessageCounts::default(), |total, point| total.combine_with(point.counts, u64::saturating_add));
    let undelivered_count: u64 = points.iter().map(|point| point.undelivered_count).sum();
    html! {
        section {
            h2 { (title) " " span.quiet {
                (total.sent) " of " (total.count_attempted()) " messages sent in the runs shown"
                @if undelivered_count > 0 { "; " (undelivered_count) " did not arrive intact" }
            } }
            div.pair {
                div { h3 { "Success" } p.quiet { "Dots: messages sent. Bars reach down to attempts that succeeded." } (render_success_plot(&points, date_axis.clone(), class))
                    @if undelivered_count > 0 { (render_legend(&[("refused", "messages sent, without those that did not arrive intact")])) }
                }
                @if let Some(range) = latency_range {
                    div { h3 { "Latency" } p.quiet { "Dots: the median of each run. Bars reach up to its p90." } (render_latency_plot(&points, date_axis, range, class)) }
                }
            }
        }
    }
}

fn render_success_plot(points: &[Point], date_axis: Axis, class: &str) -> Markup {
    let mut plot = Plot::new(HALF_WIDTH, PLOT_HEIGHT, date_axis, Axis::for_integers("% that succeeded", 0.0..100.0));
    for Point { unix_seconds, counts, attempts, undelivered_count, .. } in points {
        let [sent_percent, attempt_percent] =
            [counts.count_attempted(), *attempts].map(|count| 100.0 * counts.sent as f64 / count.max(1) as f64);
        plot.add_line([(*unix_seconds, sent_percent), (*unix_seconds, attempt_percent)], class);
        plot.add_dot(
            (*unix_seconds, sent_percent),
            class,
            &format!("{} of {} sent, in {attempts} attempts", counts.sent, counts.count_attempted()),
        );
        if *undelivered_count > 0 {
            let percent =
                100.0 * counts.sent.saturating_sub(*undelivered_count) as f64 / counts.count_attempted() as f64;
            plot.add_dot((*unix_seconds, percent), "refused", &format!("{undelivered_count} did not arrive intact"));
        }
    }
    plot.render_svg("The percentage of messages sent and of attempts that succeeded in each run, over time")
}

fn render_latency_plot(points: &[Point], date_axis: Axis, range: Range<f64>, class: &str) -> Markup {
    let get_spans = |point: &Point| {
        point.latency.map(|latency| (point.unix_seconds, [latency.p50_us, latency.p90_us].map(Span::micros)))
    };
    let mut plot = Plot::new(HALF_WIDTH, PLOT_HEIGHT, date_axis, Axis::for_log_seconds("", range));
    for (unix_seconds, [median, p90]) in points.iter().filter_map(get_spans) {
        plot.add_line([(unix_seconds, median.as_secs_f64()), (unix_seconds, p90.as_secs_f64())], class);
        plot.add_dot(
            (unix_seconds, median.as_secs_f64()),
            class,
            &format!("median {}, p90 {}", median.round_for_display(), p90.round_for_display()),
        );
    }
    plot.render_svg("The latency of each run, over time")
}

fn find_range(values: impl Iterator<Item = f64> + Clone) -> Option<Range<f64>> {
    Some(values.clone().reduce(f64::min)?..values.reduce(f64::max)?)
}

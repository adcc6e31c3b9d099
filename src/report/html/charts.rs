//! The plots of latency and signal strength.

use std::ops::Range;

use maud::{Markup, html};

use super::get_route_heading;
use super::plot::{Axis, FULL_WIDTH, HALF_WIDTH, Plot};
use super::timeline::{format_time, make_time_axis, merge_ranges};
use crate::base::text::format_count;
use crate::base::time::Span;
use crate::checker::LatencyHistogram;
use crate::event::Side;
use crate::report::aggregate::{ReportData, SignalStats};

const HISTOGRAM_BAR_COUNT: usize = 36;
const SIGNAL_MARGIN_DBM: f64 = 4.0;

pub fn render_latency(report: &ReportData) -> Markup {
    let totals = &report.totals;
    let mut panels = vec![(Side::Real, &totals.real_latency), (Side::Sim, &totals.latency)];
    panels.retain(|(_, latency)| latency.count_samples() > 0);
    let width = if panels.len() == 1 { FULL_WIDTH } else { HALF_WIDTH };
    // The panels share one scale, so that they can be compared.
    let range = panels.iter().map(|(_, latency)| get_seconds_range(latency)).reduce(merge_ranges);
    let (delivery_title, delivery_route) = match totals.real_submissions {
        0 => ("Delivery, simulated", Side::Sim),
        count if count == totals.submissions => ("Delivery, real", Side::Real),
        _ => ("Delivery, real and simulated together", Side::Sim),
    };
    html! {
        @if let Some(range) = range {
            section #latency {
                h2 { "Latency" }
                .pair {
                    @for (route, latency) in panels {
                        @let axis = Axis::for_log_seconds("from Ctrl-Z to the result (log scale)", range.clone());
                        (render_histogram(get_route_heading(route), latency, route, width, axis))
                    }
                }
                @if totals.send_delay.count_samples() > 0 {
                    @let range = get_seconds_range(&totals.send_delay);
                    @let axis = Axis::for_log_seconds("from queueing to the network, without lasting faults (log scale)", range);
                    (render_histogram("Send delay", &totals.send_delay, delivery_route, FULL_WIDTH, axis))
                }
                @if totals.delivery_delay.count_samples() > 0 {
                    @let range = get_seconds_range(&totals.delivery_delay);
                    @let axis = Axis::for_log_seconds("from Ctrl-Z to the arrival or report (log scale)", range);
                    (render_histogram(delivery_title, &totals.delivery_delay, delivery_route, FULL_WIDTH, axis))
                }
            }
        }
    }
}

/// Returns the range from the smallest non-zero value of `histogram` to the largest.
fn get_seconds_range(histogram: &LatencyHistogram) -> Range<f64> {
    let min =
        histogram.list_buckets().map(|(delay, _)| delay).find(|delay| !delay.is_zero()).unwrap_or(Span::millis(1));
    min.as_secs_f64()..histogram.get_quantile(1.0).max(min).as_secs_f64()
}

fn render_histogram(title: &str, histogram: &LatencyHistogram, route: Side, width: f64, axis: Axis) -> Markup {
    let mut bar_counts = [0u64; HISTOGRAM_BAR_COUNT];
    for (delay, count) in histogram.list_buckets() {
        let index = (axis.get_fraction(delay.as_secs_f64()) * HISTOGRAM_BAR_COUNT as f64) as usize;
        bar_counts[index.min(HISTOGRAM_BAR_COUNT - 1)] += count;
    }
    let get_edge = |index: usize| axis.get_value_at(index as f64 / HISTOGRAM_BAR_COUNT as f64);
    let count_axis = Axis::for_integers("submissions", 0.0..bar_counts.into_iter().max().unwrap_or(0) as f64);
    let mut plot = Plot::new(width, 130.0, axis.clone(), count_axis);
    for (index, count) in bar_counts.into_iter().enumerate().filter(|(_, count)| *count > 0) {
        let range = get_edge(index)..get_edge(index + 1);
        let [start, end] =
            [range.start, range.end].map(|seconds| Span::micros((seconds * 1e6) as u64).round_for_display());
        plot.add_bar(range, 0.0..count as f64, route.into(), &format!("{start} to {end}: {count}"));
    }
    let [median, p90, p99, max] =
        [0.5, 0.9, 0.99, 1.0].map(|quantile| histogram.get_quantile(quantile).round_for_display());
    html! {
        div {
            h3 { (title) " " span.quiet { (format_count(histogram.count_samples(), "result")) } }
            .quiet { "median " (median) ", p90 " (p90) ", p99 " (p99) ", max " (max) }
            div class=[(width == FULL_WIDTH).then_some("scroll")] {
                (plot.render_svg(&format!("{title}: the distribution of delays")))
            }
        }
    }
}

/// Renders the signal of the real modem, or of the simulated one if there is no other.
pub fn render_signal(report: &ReportData) -> Markup {
    let mut series = [Side::Real, Side::Sim].into_iter().map(|side| (side, &report.activity.signal[side as usize]));
    let Some((side, bins)) = series.find(|(_, bins)| !bins.get_time_range().is_empty()) else { return html! {} };
    let mut overall = SignalStats::default();
    for (_, stats) in bins.iter() {
        overall += *stats;
    }
    let dbm_range = f64::from(overall.min_dbm) - SIGNAL_MARGIN_DBM..f64::from(overall.max_dbm) + SIGNAL_MARGIN_DBM;
    let mut plot = Plot::new(FULL_WIDTH, 110.0, make_time_axis(report), Axis::for_integers("signal in dBm", dbm_range));
    let get_point = |range: &Range<f64>, stats: &SignalStats| (range.start.midpoint(range.end), stats.get_mean_dbm());
    for (time_range, stats) in bins.iter().filter(|(_, stats)| stats.min_dbm < stats.max_dbm) {
        plot.add_bar(time_range, stats.min_dbm.into()..stats.max_dbm.into(), "band", &format_dbm_range(stats));
    }
    plot.add_line(bins.iter().map(|(time_range, stats)| get_point(&time_range, stats)), side.into());
    for (time_range, stats) in bins.iter() {
        let tooltip = format!("{}: {:.0} dBm", format_time(report, time_range.start), stats.get_mean_dbm());
        plot.add_dot(get_point(&time_range, stats), side.into(), &tooltip);
    }
    html! {
        section #signal {
            h2 { "Signal " span.quiet { (get_route_heading(side)) ": " (format_dbm_range(&overall)) } }
            @if bins.iter().nth(1).is_some() {
                .scroll { (plot.render_svg("The signal over time")) }
            } @else {
                p.quiet { "It was sampled at one time only." }
            }
        }
    }
}

fn format_dbm_range(&SignalStats { min_dbm, max_dbm, .. }: &SignalStats) -> String {
    if min_dbm < max_dbm { format!("{min_dbm} to {max_dbm} dBm") } else { format!("{min_dbm} dBm") }
}

//! The status in Prometheus's text format.

use std::fmt::{Display, Write};

use strum::VariantArray;

use crate::base::text::escape_control_chars;
use crate::base::time::parse_unix_seconds;
use crate::config::scenario::ModemName;
use crate::daemon::status::{CumulativeHistogram, LATENCY_BOUNDS_SECONDS, ProblemKind, Status, WorkerStatus};

pub const CONTENT_TYPE: &str = "text/plain; version=0.0.4; charset=utf-8";

/// Collects the samples of each family, since the format requires them to be adjacent.
#[derive(Default)]
struct MetricsWriter {
    families: Vec<(&'static str, String)>,
    family_index: usize,
    /// The value of the `modem` label.
    modem: Option<ModemName>,
}

impl MetricsWriter {
    fn begin_family(&mut self, name: &'static str, kind: &str, help: &str) -> &mut MetricsWriter {
        self.family_index = self.families.iter().position(|(other, _)| *other == name).unwrap_or(self.families.len());
        if self.family_index == self.families.len() {
            self.families.push((name, format!("# HELP gsmrig_{name} {help}\n# TYPE gsmrig_{name} {kind}\n")));
        }
        self
    }

    fn write_sample(&mut self, labels: &[(&str, &str)], value: impl Display) {
        self.write_suffixed_sample("", labels, value);
    }

    fn write_suffixed_sample(&mut self, suffix: &str, labels: &[(&str, &str)], value: impl Display) {
        let escape_label = |text| escape_control_chars(text).replace('\\', "\\\\").replace('"', "\\\"");
        let labels = self.modem.iter().map(|name| ("modem", name.as_str())).chain(labels.iter().copied());
        let labels: Vec<String> = labels.map(|(name, text)| format!("{name}=\"{}\"", escape_label(text))).collect();
        let labels = if labels.is_empty() { String::new() } else { format!("{{{}}}", labels.join(",")) };
        let (family, text) = &mut self.families[self.family_index];
        _ = writeln!(text, "gsmrig_{family}{suffix}{labels} {value}");
    }

    /// Omits a gauge whose value is unknown, since 0 would be a valid reading.
    fn write_gauge(&mut self, name: &'static str, help: &str, value: Option<impl Display>) {
        if let Some(value) = value {
            self.begin_family(name, "gauge", help).write_sample(&[], value);
        }
    }

    fn write_histogram(&mut self, name: &'static str, help: &str, histogram: &CumulativeHistogram) {
        self.begin_family(name, "histogram", help);
        for (bound, count) in LATENCY_BOUNDS_SECONDS.iter().zip(histogram.bucket_counts) {
            self.write_suffixed_sample("_bucket", &[("le", &bound.to_string())], count);
        }
        self.write_suffixed_sample("_bucket", &[("le", "+Inf")], histogram.sample_count);
        self.write_suffixed_sample("_sum", &[], histogram.sum_seconds);
        self.write_suffixed_sample("_count", &[], histogram.sample_count);
    }
}

pub fn render_metrics(status: &Status) -> String {
    let mut writer = MetricsWriter::default();
    writer
        .begin_family("build_info", "gauge", "The version of gsmrig.")
        .write_sample(&[("version", &status.version)], 1);
    writer.write_gauge("start_time_seconds", "When the daemon started.", parse_unix_seconds(&status.started));
    writer.write_gauge(
        "run_interval_seconds",
        "From the start of one run to the start of the next.",
        Some(status.every.as_secs_f64()),
    );
    write_problems(&mut writer, &status.common, |kind| ProblemKind::OF_DAEMON.contains(kind));
    write_failing_state(&mut writer, "sim", status.simulation_failing);
    if let Some(budget) = status.common.budget.as_ref().filter(|_| !status.modems.is_empty()) {
        writer.write_gauge(
            "total_budget_left",
            "Real submissions left of the day's budget of all modems.",
            budget.left,
        );
        writer.write_gauge(
            "total_budget_limit",
            "Real submissions allowed for all modems in any 24 hours.",
            Some(budget.per_day),
        );
    }
    for (name, worker) in status.list_workers() {
        writer.modem = name;
        write_problems(&mut writer, worker, |kind| !ProblemKind::OF_DAEMON.contains(kind));
        write_modem_metrics(&mut writer, worker);
        if !worker.is_receiver {
            let last_run = status.runs.iter().find(|run| name.is_none() || run.modem == name);
            let last_run_time = last_run.and_then(|run| parse_unix_seconds(&run.date));
            writer.write_gauge("last_run_timestamp_seconds", "When the latest finished run started.", last_run_time);
            write_run_metrics(&mut writer, worker);
            write_sending_metrics(&mut writer, worker);
        }
    }
    writer.families.into_iter().map(|(_, text)| text).collect()
}

fn write_problems(writer: &mut MetricsWriter, worker: &WorkerStatus, is_included: impl Fn(&ProblemKind) -> bool) {
    writer.begin_family("problem", "gauge", "Whether a problem of this kind is active.");
    for kind in ProblemKind::VARIANTS.iter().filter(|kind| is_included(kind)) {
        writer.write_sample(&[("topic", &kind.to_string())], u8::from(worker.problems.contains_key(kind)));
    }
}

fn write_failing_state(writer: &mut MetricsWriter, route: &str, is_failing: bool) {
    writer.begin_family("failing", "gauge", "Whether the latest run did not pass, or the port has been lost since.");
    writer.write_sample(&[("route", route)], u8::from(is_failing));
}

fn write_run_metrics(writer: &mut MetricsWriter, worker: &WorkerStatus) {
    let totals = &worker.totals;
    writer.begin_family("runs_total", "counter", "Finished runs.");
    for (profile, runs) in &totals.by_profile {
        for (verdict, count) in [("pass", runs.pass), ("fail", runs.fail), ("error", runs.error)] {
            writer.write_sample(&[("profile", profile), ("verdict", verdict)], count);
        }
    }
    writer.begin_family("messages_total", "counter", "Messages of finished runs, by final state.");
    for (route, counts) in [("real", totals.real), ("sim", totals.simulated)] {
        for (state, count) in [("sent", counts.sent), ("unreachable", counts.unreachable), ("unknown", counts.unknown)]
        {
            writer.write_sample(&[("route", route), ("state", state)], count);
        }
    }
    let skipped = totals.real.skipped + totals.simulated.skipped;
    writer
        .begin_family("skipped_messages_total", "counter", "Messages that were never attempted.")
        .write_sample(&[], skipped);
    writer.begin_family("attempts_total", "counter", "Attempts to send a message.").write_sample(&[], totals.attempts);
    writer.begin_family("submissions_total", "counter", "Parts submitted with Ctrl-Z. Real ones are billed.");
    writer.write_sample(&[("route", "real")], totals.real_submissions);
    writer.write_sample(&[("route", "sim")], totals.submissions.saturating_sub(totals.real_submissions));
}

fn write_modem_metrics(writer: &mut MetricsWriter, worker: &WorkerStatus) {
    let Some((modem, budget)) = worker.modem.as_ref().zip(worker.budget.as_ref()) else { return };
    write_failing_state(writer, "real", worker.failing);
    let [model, firmware, operator] =
        [&modem.model, &modem.firmware, &modem.operator].map(|text| text.as_deref().unwrap_or_default());
    let role = if worker.is_receiver { "receiver" } else { "sender" };
    writer.begin_family("modem_info", "gauge", "The modem, as the latest real run found it.");
    writer.write_sample(&[("role", role), ("model", model), ("firmware", firmware), ("operator", operator)], 1);
    let connected_modem = Some(modem).filter(|modem| modem.connected);
    writer.write_gauge("modem_up", "Whether the modem's port is open.", Some(u8::from(modem.connected)));
    let registered = connected_modem.and_then(|modem| modem.registered).map(u8::from);
    writer.write_gauge("modem_registered", "Whether the modem was registered in the latest real run.", registered);
    writer.write_gauge(
        "modem_signal_dbm",
        "The signal in the latest real run.",
        connected_modem.and_then(|modem| modem.signal_dbm),
    );
    writer.write_gauge(
        "pin_blocked",
        "Whether a failed PIN try blocks further ones.",
        Some(u8::from(budget.pin_blocked)),
    );
}

fn write_sending_metrics(writer: &mut MetricsWriter, worker: &WorkerStatus) {
    let Some(budget) = &worker.budget else { return };
    writer.write_gauge("budget_left", "Real submissions left of the day's budget.", budget.left);
    writer.write_gauge("budget_limit", "Real submissions allowed in any 24 hours.", Some(budget.per_day));
    writer.begin_family("real_failures_total", "counter", "Parts that the real modem did not confirm, by cause.");
    for (cause, count) in &worker.totals.real_causes {
        writer.write_sample(&[("cause", cause)], count);
    }
    writer.begin_family(
        "deliveries_total",
        "counter",
        "Results of loop-back, the receiver and delivery reports, in runs with the modem.",
    );
    for (result, count) in worker.totals.deliveries.list_counts() {
        writer.write_sample(&[("result", result)], count);
    }
    writer.write_histogram(
        "real_latency_seconds",
        "From Ctrl-Z to the real modem's result.",
        &worker.totals.real_latency,
    );
    writer.write_histogram(
        "arrival_delay_seconds",
        "From Ctrl-Z to the arrival of a real part.",
        &worker.totals.arrival_delay,
    );
}

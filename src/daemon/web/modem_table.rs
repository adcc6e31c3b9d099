//! The status page's table of named modems, with one row each.

use maud::{Markup, html};

use crate::base::text::escape_control_chars;
use crate::config::scenario::ModemName;
use crate::daemon::status::{Activity, BudgetStatus, ModemStatus, Status, WorkerStatus};

pub fn render_modem_table(status: &Status) -> Markup {
    let has_deliveries = status.modems.values().any(|worker| count_delivery_results(worker) > 0);
    let mut modems = Vec::from_iter(&status.modems);
    modems.sort_by_key(|(_, worker)| worker.is_receiver);
    html! {
        section {
            h2 { "Modems " span.quiet { "Counts are since the daemon started." } }
            div.scroll { table {
                thead { tr {
                    @for title in ["modem", "state", "device", "network"] { th { (title) } }
                    @for title in ["runs passed", "messages sent"] { th.number { (title) } }
                    @if has_deliveries { th.number { "delivered" } }
                    th.number { "budget left" }
                } }
                tbody { @for (name, worker) in modems { (render_row(*name, worker, has_deliveries)) } }
            } }
        }
    }
}

fn render_row(name: ModemName, worker: &WorkerStatus, has_deliveries: bool) -> Markup {
    let Some(modem) = &worker.modem else { return html! {} };
    let totals = &worker.totals;
    let (class, state) = classify_state(worker, modem);
    let activity = match worker.activity {
        _ if worker.is_receiver => "receiver",
        Activity::Starting => "starting",
        Activity::Running { .. } => "running",
        Activity::Idle { .. } | Activity::Receiving => "idle",
        Activity::Waiting => "waiting",
    };
    let render_text = |text: Option<String>| html! { (escape_control_chars(text.as_deref().unwrap_or("unknown"))) };
    html! {
        tr {
            th { (name) div.quiet title=(escape_control_chars(&worker.activity.to_string())) { (activity) } }
            td { span class={ "badge " (class) } { (state) } }
            td { (render_text(modem.describe_device())) div.quiet { (escape_control_chars(&modem.port)) } }
            td {
                (render_text(modem.operator.clone()))
                div.quiet.tight {
                    (modem.registration.as_deref().unwrap_or_default())
                    @if let Some(dbm) = modem.signal_dbm { ", " (dbm) " dBm" }
                }
            }
            (render_fraction(totals.runs.pass, totals.runs.get_total()))
            (render_fraction(totals.real.sent, totals.real.count_attempted()))
            @if has_deliveries { (render_fraction(totals.deliveries.delivered, count_delivery_results(worker))) }
            td.number.tight {
                @if let Some(BudgetStatus { left: Some(left), per_day, .. }) = worker.budget && !worker.is_receiver {
                    (left) div.quiet { "of " (per_day) }
                }
            }
        }
    }
}

/// Returns the badge's class and text.
fn classify_state(worker: &WorkerStatus, modem: &ModemStatus) -> (&'static str, &'static str) {
    match worker {
        _ if !modem.connected => ("error", "absent"),
        _ if worker.budget.as_ref().is_some_and(|budget| budget.pin_blocked) => ("error", "PIN blocked"),
        _ if worker.failing => ("fail", "failing"),
        _ if !worker.problems.is_empty() => ("error", "paused"),
        _ if worker.totals.runs.fail > 0 => ("error", "failed earlier"),
        _ => ("pass", "ok"),
    }
}

fn count_delivery_results(worker: &WorkerStatus) -> u64 {
    let deliveries = worker.totals.deliveries;
    deliveries.delivered + deliveries.failed + deliveries.lost + deliveries.corrupted + deliveries.unconfirmed
}

/// The percentage is rounded down, so that 100% means all.
fn render_fraction(count: u64, total: u64) -> Markup {
    html! { td.number.tight { @if let Some(percent) = (100 * count).checked_div(total) { (percent) "%" div.quiet { (count) " of " (total) } } } }
}

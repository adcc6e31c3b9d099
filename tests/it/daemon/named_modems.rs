//! The daemon with several modems.

use std::process::Command;
use std::sync::Arc;
use std::time::Duration;

use rustix::process::Signal;

use super::page::{get_page_address, get_path};
use super::{DaemonProcess, read_summaries};
use crate::modem::{Action, Modem, OK, Script, TransportKind, refuse_submission};
use crate::named_modems::{start_modems, write_named_rig};
use crate::receiver::{RECEIVER_NUMBER, connect_to_receiver};
use crate::support::{CommandOutput, TempWorkspace};

#[test]
fn modem_that_hangs_or_is_absent_delays_neither_the_others_nor_a_reload() {
    let [working, added] = start_modems();
    let hanging = Script::new().with_submission_actions([vec![]]).start(TransportKind::Pty);
    let workspace = TempWorkspace::new();
    let mut modems =
        vec![("absent", "absent", ""), ("hanging", &hanging.port, ""), ("working", &working.port, "per_day = 9")];
    write_named_rig(&workspace, &modems, "[daemon]\nevery = '0s'");
    let daemon = DaemonProcess::start(&workspace, "--rig rig.toml");
    hanging.wait_until(|state| state.submissions.len() == 1);
    let status = daemon.wait_for_status(|status| status["modems"]["working"]["totals"]["runs"]["pass"] == 3);
    assert_eq!([&status["modems"]["hanging"]["state"], &status["modems"]["absent"]["state"]], ["running", "waiting"]);

    modems[2] = ("added", &added.port, "per_day = 3");
    write_named_rig(&workspace, &modems, "[daemon]\nevery = '0s'");
    daemon.send_signal(Signal::HUP);
    let status = daemon.wait_for_status(|status| status["modems"]["added"]["totals"]["runs"]["pass"] == 1);
    assert!(status["modems"]["working"].is_null() && status["totals"]["runs"]["pass"] == 4);
    assert_eq!(hanging.get_state().submissions.len(), 1);
    daemon.send_signal(Signal::TERM);
    hanging.queue_actions([Action::Accept, Action::Confirm]);
    daemon.wait_for_exit().assert_exit_code(0).assert_contains("absent: waiting for the modem");
}

#[test]
fn concurrent_modems_keep_the_total_budget_and_the_minimum_gap() {
    let modems: [Modem; 4] = start_modems();
    let workspace = TempWorkspace::new();
    let tables = Vec::from_iter(
        ["a", "b", "c", "d"].into_iter().zip(&modems).map(|(name, modem)| (name, modem.port.as_str(), "")),
    );
    for (guard, expected_count) in [("per_day = 17", 17), ("per_day = 23\nmin_gap = '60ms'", 23)] {
        write_named_rig(&workspace, &tables, guard);
        workspace.run_command("daemon --rig rig.toml --runs 9").assert_exit_code(3).assert_contains("day's budget");
        assert_eq!(modems.iter().map(|modem| modem.get_state().submissions.len()).sum::<usize>(), expected_count);
    }
    let charges = workspace.read_log_lines("state/gsmrig/spent.jsonl");
    let times =
        Vec::from_iter(charges[17..].iter().map(|charge| Duration::from_millis(charge["at_ms"].as_u64().unwrap())));
    assert!(times.windows(2).all(|pair| pair[1] - pair[0] >= Duration::from_millis(60)), "{times:?}");
    for summary in read_summaries(&workspace).iter().filter(|summary| summary["real_submissions"] != 0) {
        assert!(summary["modem"].is_string());
    }
}

/// Starts a daemon in which `hanging` and `lossy` share a receiver, and waits for the first run of `lossy`.
fn start_daemon_with_receiver(workspace: &TempWorkspace) -> (DaemonProcess<'_>, [Modem; 2], Arc<Modem>) {
    let receiver = Arc::new(Script::new().start(TransportKind::Pty));
    let hanging = Script::new().with_submission_actions([vec![]]).start(TransportKind::Pty);
    let lossy = connect_to_receiver(&receiver, |part| {
        Vec::from_iter((!part.text.starts_with('1')).then(|| part.encode_arrival()))
    })
    .with_response("AT+COPS?", format!("\r\n+COPS: 0,0,\"<b>Net\"\r\n{OK}"))
    .start(TransportKind::Pty);
    let number = format!("number = {RECEIVER_NUMBER:?}");
    let modems = [("hanging", hanging.port.as_str(), ""), ("lossy", &lossy.port, ""), ("rx", &receiver.port, &number)];
    let settings = "[sender]\nmax_attempts = 1\ndelivery_wait = '2s'\n[daemon]\nreceiver = 'rx'\nlisten = '0'";
    write_named_rig(workspace, &modems, &format!("recipients = [{RECEIVER_NUMBER:?}]\n{settings}"));
    let daemon = DaemonProcess::start(workspace, "--rig rig.toml");
    hanging.wait_until(|state| state.submissions.len() == 1);
    daemon.wait_for_status(|status| status["modems"]["lossy"]["state"] == "idle");
    (daemon, [hanging, lossy], receiver)
}

#[test]
fn senders_share_a_receiver_and_are_kept_apart_in_every_view() {
    let workspace = TempWorkspace::new();
    let (daemon, [hanging, _lossy], receiver) = start_daemon_with_receiver(&workspace);
    let address = get_page_address(&daemon.wait_for_status(|_| true));
    let metrics = get_path(&address, "/metrics").1;
    for line in [
        r#"gsmrig_deliveries_total{modem="lossy",result="delivered"} 2"#,
        r#"gsmrig_deliveries_total{modem="lossy",result="lost"} 1"#,
        r#"gsmrig_deliveries_total{modem="hanging",result="lost"} 0"#,
        r#"gsmrig_arrival_delay_seconds_count{modem="lossy"} 2"#,
        r#"gsmrig_failing{modem="lossy",route="real"} 1"#,
        r#"gsmrig_failing{modem="hanging",route="real"} 0"#,
        r#"gsmrig_modem_info{modem="rx",role="receiver",model="Scripted modem",firmware="1.0",operator=""} 1"#,
        "gsmrig_total_budget_left 46",
    ] {
        assert!(metrics.lines().any(|actual| actual == line), "{line} is not in {metrics}");
    }
    let rules = include_str!("../../../rig/gsmrig-alerts.yml");
    for name in rules.split(|c: char| !c.is_ascii_lowercase() && c != '_').filter(|word| word.starts_with("gsmrig_")) {
        assert!(metrics.contains(&format!("# TYPE {name} ")), "an alert uses the unknown metric {name}");
    }
    let page = get_path(&address, "/").1;
    assert!(page.contains("failing: lossy") && page.contains("&lt;b&gt;Net") && !page.contains(&RECEIVER_NUMBER[3..]));
    workspace.run_command("status").assert_contains("rx, receiving").assert_contains("lossy: bench");
    workspace.run_json(&format!("replay {}", daemon.wait_for_status(|_| true)["runs"][0]["log"].as_str().unwrap()));

    daemon.send_signal(Signal::TERM);
    hanging.queue_actions(refuse_submission(21));
    daemon.wait_for_exit().assert_exit_code(0);
    let state = receiver.get_state();
    assert!(state.store.is_empty() && state.submissions.is_empty() && state.settings["+CNMI"] == "0,0,0,0,0");
}

#[test]
#[ignore = "needs prometheus"]
fn promtool_accepts_the_metrics_of_several_modems() {
    let workspace = TempWorkspace::new();
    let (daemon, _senders, _receiver) = start_daemon_with_receiver(&workspace);
    workspace.write_file("metrics", get_path(&get_page_address(&daemon.wait_for_status(|_| true)), "/metrics").1);
    let metrics = std::fs::File::open(workspace.get_path("metrics")).unwrap();
    CommandOutput::from(Command::new("promtool").args(["check", "metrics"]).stdin(metrics).output().unwrap())
        .assert_exit_code(0);
}

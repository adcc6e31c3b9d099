//! The daemon with a modem: budget, disconnection, concurrent daemons, and shutdown.

use std::fs;
use std::net::TcpListener;
use std::os::unix::fs::symlink;
use std::process::{Command, Stdio};

use rustix::process::{Pid, Resource, Rlimit, Signal, prlimit};

use super::{DaemonProcess, list_logs, read_profile_names, read_summaries, write_rig};
use crate::modem::{Action, Script, TransportKind, refuse_submission, unplug_port, write_output};
use crate::support::TempWorkspace;

#[test]
fn real_and_simulated_profiles_alternate_and_every_log_replays() {
    for transport_kind in [TransportKind::Pty, TransportKind::Tcp] {
        let workspace = TempWorkspace::new();
        let modem = Script::new().with_submission_actions([refuse_submission(42)]).start(transport_kind);
        write_rig(&workspace, &modem.port, "", "profiles = [\"bench\", \"hostile\"]\nkeep = \"0B\"");
        let summary = workspace.run_json("daemon --rig rig.toml --runs 4");
        assert_eq!([&summary["real_submissions"], &summary["messages"]], [7, 106]);
        assert_eq!(modem.get_state().list_accepted_texts().len(), 6);
        assert_eq!(read_profile_names(&workspace), ["bench", "bench"]);
        drop(modem);
        list_logs(&workspace)
            .iter()
            .for_each(|log| assert_eq!(workspace.run_json(&format!("replay {log}"))["replay"], "exact"));
    }
}

#[test]
fn a_stop_waits_for_the_send_in_flight_and_starts_no_other() {
    let workspace = TempWorkspace::new();
    let modem = Script::new().with_submission_actions([vec![]]).start(TransportKind::Pty);
    let daemon = DaemonProcess::start(&workspace, &format!("{} --json", modem.format_flags()));
    modem.wait_until(|state| state.submissions.len() == 1);
    daemon.send_signal(Signal::TERM);
    daemon.wait_until(|| workspace.read_file(&list_logs(&workspace)[0]).contains("\"stop\"").then_some(()));
    modem.queue_actions([Action::Accept, Action::Confirm]);
    let summary = daemon.wait_for_exit().assert_exit_code(0).parse_json();
    assert_eq!([&summary["sent"], &summary["skipped"], &summary["real_submissions"]], [1, 2, 1]);
    assert_eq!(modem.get_state().submissions.len(), 1);
}

#[test]
fn daily_budget_is_shared_with_run_and_only_simulated_runs_continue_once_it_is_spent() {
    let workspace = TempWorkspace::new();
    let modem = Script::new().start(TransportKind::Pty);
    write_rig(&workspace, &modem.port, "per_day = 6", "profiles = [\"bench\", \"clean\", \"blend\"]\nmessages = 3");
    workspace.run_json("run --rig rig.toml");
    let output = workspace.run_command("daemon --rig rig.toml --runs 5").assert_exit_code(0);
    assert_eq!(output.stderr.matches("budget of 6 submissions is spent").count(), 1, "{output:?}");
    assert_eq!(read_profile_names(&workspace), ["bench", "clean", "blend", "clean", "blend"]);
    assert!(read_summaries(&workspace)[2]["notes"][0].as_str().unwrap().contains("were simulated"));
    workspace.run_json(&format!("replay {}", list_logs(&workspace)[2]));

    workspace.run_command("daemon --rig rig.toml --runs 1").assert_exit_code(3).assert_contains("`bench` never ran");
    workspace
        .run_command("daemon --rig rig.toml --runs 1 --profile bench")
        .assert_exit_code(3)
        .assert_contains("is spent");
    workspace.run_command("run --rig rig.toml").assert_exit_code(3);
    assert_eq!((modem.get_state().submissions.len(), list_logs(&workspace).len()), (6, 6));
}

#[test]
fn unreadable_budget_file_stops_real_runs_until_it_is_repaired() {
    let workspace = TempWorkspace::new();
    let modem = Script::new().start(TransportKind::Pty);
    workspace.write_file("state/gsmrig/spent.jsonl", "invalid\n");
    let daemon = DaemonProcess::start(&workspace, &modem.format_flags());
    assert!(daemon.wait_for_status(|status| status["state"] == "waiting")["budget"]["left"].is_null());
    assert!(modem.get_state().commands.is_empty() && list_logs(&workspace).is_empty());
    fs::remove_file(workspace.get_path("state/gsmrig/spent.jsonl")).unwrap();
    daemon.send_signal(Signal::HUP);
    daemon.wait_for_status(|status| status["budget"]["left"] == 47);
}

#[test]
fn daemon_detects_every_change_of_the_budget_file() {
    let modem = Script::new().start(TransportKind::Pty);
    let workspace = TempWorkspace::with_rig(&modem, "[daemon]\nevery = '1h'");
    let daemon = DaemonProcess::start(&workspace, "--rig rig.toml");
    daemon.wait_for_status(|status| status["state"] == "idle" && status["budget"]["left"] == 47);
    let budget_file = "state/gsmrig/spent.jsonl";
    let original = workspace.read_file(budget_file);
    let wait_for_remaining_count = |expected: u32| {
        // Input from the modem makes the idle daemon poll at once.
        modem.queue_actions([write_output("\r\nRING\r\n")]);
        daemon.wait_for_status(|status| status["budget"]["left"] == expected);
    };
    fs::remove_file(workspace.get_path(budget_file)).unwrap();
    wait_for_remaining_count(50);
    workspace.write_file(budget_file, format!("{original}{}\n", original.lines().last().unwrap()));
    wait_for_remaining_count(46);
    // An edit in place that keeps the length: every charge loses its uptime and its first digit.
    let expired = workspace.read_file(budget_file).replace("\"at_ms\":1", "\"at_ms\": ").replace("uptime", "unused");
    workspace.write_file(budget_file, expired);
    wait_for_remaining_count(50);
}

#[test]
fn absent_modem_is_awaited_without_logs_and_reopened() {
    let workspace = TempWorkspace::new();
    let modem = Script::new().start(TransportKind::Pty);
    write_rig(&workspace, "modem", "", "every = \"1h\"");
    let daemon = DaemonProcess::start(&workspace, "--rig rig.toml");
    assert_eq!(daemon.wait_for_status(|status| status["state"] == "waiting")["modem"]["connected"], false);
    assert!(list_logs(&workspace).is_empty());
    symlink(&modem.port, workspace.get_path("modem")).unwrap();
    daemon.wait_for_status(|status| status["state"] == "idle" && status["modem"]["registration"] == "registered");
    workspace.run_command("run --rig rig.toml").assert_exit_code(3).assert_contains("is busy");

    modem.queue_actions([write_output("\r\nRING\r\n"), unplug_port(100)]);
    daemon.wait_for_output("is disconnected", 1);
    daemon.wait_for_output("the modem is connected again", 2);
    write_rig(&workspace, "modem", "per_day = 6", "every = \"0s\"");
    daemon.send_signal(Signal::HUP);
    daemon.wait_for_status(|status| status["state"] == "waiting" && status["budget"]["left"] == 0);
    daemon.stop().assert_exit_code(0);
    assert_eq!((list_logs(&workspace).len(), modem.get_state().submissions.len()), (2, 6));
}

#[test]
fn simulated_profiles_run_while_the_modem_is_absent_but_the_daemon_does_not_pass() {
    let workspace = TempWorkspace::new();
    write_rig(&workspace, "modem", "", "profiles = [\"bench\", \"clean\"]");
    workspace
        .run_command("daemon --rig rig.toml --runs 3")
        .assert_exit_code(3)
        .assert_contains("`bench` never ran")
        .assert_contains("does not exist");
    assert_eq!(read_profile_names(&workspace), ["clean"; 3]);
    workspace.write_file("modem", "");
    workspace.run_command("daemon --rig rig.toml").assert_exit_code(3).assert_contains("not a serial device");
}

#[test]
fn modem_that_cannot_send_causes_a_backoff() {
    let workspace = TempWorkspace::new();
    let modem = Script::new().with_pin("1234").start(TransportKind::Pty);
    write_rig(&workspace, &modem.port, "", "profiles = [\"bench\", \"clean\"]\nmessages = 1");
    workspace.run_command("daemon --rig rig.toml --runs 40").assert_exit_code(3).assert_contains("requires its PIN");
    let attempt_count = read_profile_names(&workspace).iter().filter(|profile| *profile == "bench").count();
    assert!((1..8).contains(&attempt_count), "{attempt_count}");
    assert_eq!(
        workspace
            .run_command("daemon --rig rig.toml --runs 40 --profile bench --json")
            .assert_exit_code(3)
            .parse_json()["runs"],
        3
    );
}

#[test]
fn a_full_disk_stops_real_sending_and_loses_no_earlier_record() {
    let flags = "--rig rig.toml --runs 1 --seed 1 --messages 9 --alphabet ascii --length 20";
    let modem = Script::new().start(TransportKind::Pty);
    let baseline = TempWorkspace::new();
    write_rig(&baseline, &modem.port, "", "");
    baseline.run_json(&format!("daemon {flags}"));
    let fourth_charge =
        baseline.read_file(&list_logs(&baseline)[0]).match_indices("{\"event\":\"billed\"").nth(3).unwrap().0 as u64;
    // The disk fills before, within and after the line that must precede Ctrl-Z.
    for size_limit in [fourth_charge - 100, fourth_charge + 40, fourth_charge + 200] {
        let workspace = TempWorkspace::new();
        let earlier_count = modem.get_state().submissions.len();
        write_rig(&workspace, "modem", "", "");
        let daemon = DaemonProcess::start(&workspace, flags);
        let limit = Rlimit { current: Some(size_limit), maximum: Some(size_limit) };
        prlimit(Some(Pid::from_child(&daemon.child)), Resource::Fsize, limit).unwrap();
        symlink(&modem.port, workspace.get_path("modem")).unwrap();
        daemon.wait_for_exit().assert_exit_code(3).assert_contains("the log cannot be written");
        let log = &list_logs(&workspace)[0];
        let sent_count = modem.get_state().submissions.len() - earlier_count;
        assert!((1..9).contains(&sent_count), "{sent_count}");

        workspace
            .run_command("daemon --rig rig.toml --runs 1 --sim-only")
            .assert_exit_code(0)
            .assert_contains("was cut short");
        let replayed = workspace.run_json(&format!("replay {log}"));
        assert!(replayed["real_submissions"].as_u64().unwrap() >= sent_count as u64);
    }
}

#[test]
fn a_second_daemon_on_the_same_port_is_rejected() {
    let pty = Script::new().start(TransportKind::Pty);
    let tcp = Script::new().start(TransportKind::Tcp);
    let empty_workspace = TempWorkspace::new();
    let absent_port = empty_workspace.get_path("modem").display().to_string();
    let alias = empty_workspace.get_path("alias").display().to_string();
    symlink(&pty.port, &alias).unwrap();
    for (port, equivalent_port) in [
        (&pty.port, pty.port.clone()),
        (&pty.port, alias),
        (&tcp.port, tcp.port.replace("127.0.0.1", "localhost")),
        (&absent_port, absent_port.replace("/modem", "/./modem")),
    ] {
        let first = TempWorkspace::new();
        let second = TempWorkspace::new();
        write_rig(&first, port, "per_day = 0", "");
        write_rig(&second, &equivalent_port, "", "");
        let daemon = DaemonProcess::start(&first, "--rig rig.toml");
        daemon.wait_for_status(|status| status["state"] == "waiting");
        second.run_command("daemon --rig rig.toml --runs 1").assert_exit_code(3).assert_contains("is busy");
        daemon.stop().assert_exit_code(0);
    }
    assert!(pty.get_state().commands.is_empty() && tcp.get_state().commands.is_empty());
}

#[test]
#[ignore = "needs ser2net"]
fn a_bench_behind_ser2net_is_waited_for_and_used() {
    let workspace = TempWorkspace::new();
    let modem = Script::new().start(TransportKind::Pty);
    let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    write_rig(&workspace, &format!("tcp://{address}"), "per_day = 6", "every = \"0s\"");
    let daemon = DaemonProcess::start(&workspace, "--rig rig.toml");
    daemon.wait_for_output("waiting for the modem", 1);

    let port = address.port();
    let device = &modem.port;
    let server = TempWorkspace::new();
    let connection = format!("  accepter: tcp,127.0.0.1,{port}\n  connector: serialdev,{device},115200n81,local\n");
    server.write_file("ser2net.yaml", format!("connection: &bench\n{connection}"));
    let mut command = Command::new("ser2net");
    command
        .args(["-n", "-u", "-c", "ser2net.yaml", "-P", "pid"])
        .current_dir(server.get_directory())
        .stdin(Stdio::null());
    let ser2net = DaemonProcess::spawn(&server, &mut command);
    daemon.wait_for_status(|status| status["totals"]["runs"]["pass"] == 2);
    assert_eq!(modem.get_state().list_accepted_texts().len(), 6);

    drop(ser2net);
    daemon.wait_for_output("is disconnected", 1);
    daemon.stop().assert_exit_code(0);
    list_logs(&workspace)
        .iter()
        .for_each(|log| assert_eq!(workspace.run_json(&format!("replay {log}"))["replay"], "exact"));
}

#[test]
fn other_commands_report_a_tcp_port_that_a_daemon_holds() {
    let modem = Script::new().start(TransportKind::Tcp);
    let workspace = TempWorkspace::with_rig(&modem, "");
    let daemon = DaemonProcess::start(&workspace, "--rig rig.toml --messages 1");
    daemon.wait_for_output("  pass ", 1);
    for command in ["run", "check", "serve --pty served"] {
        workspace
            .run_command(&format!("{command} --rig rig.toml"))
            .assert_exit_code(3)
            .assert_contains("is busy: a gsmrig daemon");
    }
}

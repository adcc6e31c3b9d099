//! The retention of logs and cases of runs that do not pass.

use std::fs;

use serde_json::Value;

use super::simulated::LOSSY_PROFILE;
use super::{DaemonProcess, list_files, list_logs, write_rig};
use crate::modem::{Script, TransportKind, refuse_submission};
use crate::support::TempWorkspace;

const FAILING_DAEMON: &str = "daemon --rig rig.toml --require at-most-once";

fn make_workspace() -> TempWorkspace {
    let workspace = TempWorkspace::new();
    workspace.write_file("rig.toml", "[daemon]\nkeep = '0B'\nmessages = 12\nprofiles = ['lost.toml']");
    workspace.write_file("lost.toml", LOSSY_PROFILE);
    workspace
}

fn read_failure_groups(workspace: &TempWorkspace) -> Vec<Value> {
    let index: Value = serde_json::from_str(&workspace.read_file("runs/daemon-failures.json")).unwrap();
    index["groups"].as_array().unwrap().clone()
}

#[test]
fn repeats_count_toward_keep_and_every_retained_case_reproduces() {
    let workspace = TempWorkspace::new();
    workspace.write_file("rig.toml", "[daemon]\nkeep = '100kB'");
    let summary = workspace
        .run_command(&format!("{FAILING_DAEMON} --profile hostile --runs 30 --seed 1 --json"))
        .assert_exit_code(1)
        .parse_json();
    let groups = read_failure_groups(&workspace);
    assert_eq!(summary["verdicts"]["fail"], groups.iter().map(|group| group["count"].as_u64().unwrap()).sum::<u64>());
    assert!((2..8).contains(&groups.len()), "{groups:?}");
    assert_eq!(list_files(&workspace, ".case.toml").len(), groups.len());

    let mut repeats = list_logs(&workspace);
    for group in &groups {
        let log = format!("runs/{}", group["log"].as_str().unwrap());
        repeats.remove(repeats.iter().position(|other| *other == log).unwrap());
        workspace
            .run_command(&format!("run --require at-most-once --scenario runs/{}", group["case"].as_str().unwrap()))
            .assert_exit_code(1);
    }
    assert!(repeats.iter().map(|log| workspace.read_file(log).len()).sum::<usize>() <= 100_000);
}

#[test]
fn first_log_is_retained_across_restarts_and_replaced_if_deleted() {
    let workspace = make_workspace();
    let output = workspace.run_command(&format!("{FAILING_DAEMON} --runs 3 --seed 1")).assert_exit_code(1);
    let retained = list_logs(&workspace);
    assert!(retained.len() == 1 && retained[0].ends_with("-1.daemon.jsonl"), "{retained:?}");
    assert_eq!(output.stdout.matches(&list_files(&workspace, ".case.toml")[0]).count(), 3);

    let daemon = DaemonProcess::start(&workspace, "--rig rig.toml --require at-most-once --seed 2 --every 1h");
    daemon.wait_for_status(|status| status["state"] == "idle" && status["failure_groups"][0]["count"] == 4);
    workspace.run_command("status").assert_contains("at-most-once with reply-lost: 4 runs");
    daemon.stop();
    assert_eq!(list_logs(&workspace), retained);

    fs::remove_file(workspace.get_path(&retained[0])).unwrap();
    workspace.run_command(&format!("{FAILING_DAEMON} --runs 2 --seed 3")).assert_exit_code(1);
    let retained = list_logs(&workspace);
    assert!(retained.len() == 1 && retained[0].ends_with("-3.daemon.jsonl"), "{retained:?}");
}

#[test]
fn new_fault_is_retained_and_a_damaged_index_loses_no_log() {
    let workspace = make_workspace();
    workspace.write_file("garbled.toml", "[send.outcomes]\nok = 0.5\ngarbled = 0.5");
    workspace
        .run_command(&format!("{FAILING_DAEMON} --runs 4 --seed 1 --profile lost.toml,garbled.toml"))
        .assert_exit_code(1);
    let retained = list_logs(&workspace);
    assert_eq!(retained.len(), 2);

    workspace.write_file("runs/daemon-failures.json", "{");
    workspace.run_json("daemon --rig rig.toml --runs 1 --profile clean");
    assert_eq!(list_logs(&workspace), retained);
}

#[test]
fn failures_without_a_case_are_bounded_too() {
    let workspace = make_workspace();
    workspace.write_file("refusing.toml", "[send.outcomes]\n'cms:42' = 1");
    let arguments = "daemon --rig rig.toml --runs 5 --messages 30 --profile refusing.toml --expect 'sent>=0.5'";
    workspace.run_command(arguments).assert_exit_code(1);
    let retained = list_logs(&workspace);
    assert_eq!((retained.len(), &read_failure_groups(&workspace)[0]["count"]), (1, &5.into()));

    // Earlier releases wrote no index.
    fs::remove_file(workspace.get_path("runs/daemon-failures.json")).unwrap();
    workspace.run_command(arguments).assert_exit_code(1);
    assert_eq!(list_logs(&workspace), retained);
}

#[test]
fn only_the_first_truncated_simulated_log_is_retained() {
    let workspace = make_workspace();
    workspace.run_json("run --log complete.jsonl");
    let truncated: String = workspace.read_file("complete.jsonl").split_inclusive('\n').take(20).collect();
    let names = [1, 2, 3].map(|index| format!("runs/20000101T000000.00000{index}Z-1.daemon.jsonl"));
    for name in &names {
        workspace.write_file(name, &truncated);
    }
    workspace.run_json("daemon --rig rig.toml --runs 1 --profile clean");
    assert_eq!(list_logs(&workspace), names[..1]);
}

#[test]
fn logs_of_real_runs_are_never_removed() {
    let refusing_modem = Script::new().on_submission(|_| refuse_submission(42)).start(TransportKind::Pty);
    let locked_modem = Script::new().with_pin("1234").start(TransportKind::Pty);
    for modem in [refusing_modem, locked_modem] {
        let workspace = TempWorkspace::new();
        write_rig(&workspace, &modem.port, "", "keep = '0B'\nmessages = 1");
        for _ in 0..3 {
            workspace.run_command("daemon --rig rig.toml --runs 1").assert_exit_code(3);
        }
        assert_eq!(list_logs(&workspace).len(), 3);
    }
}

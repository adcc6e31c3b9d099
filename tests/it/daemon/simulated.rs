//! The daemon without a modem: rotation, seeds, cases, pruning and reloads.

use std::fs;

use rustix::process::Signal;

use super::{DaemonProcess, list_files, list_logs, read_profile_names, read_summaries};
use crate::support::TempWorkspace;

/// A profile under which half of the messages are duplicated.
pub const LOSSY_PROFILE: &str = "[send.outcomes]\nok = 0.5\nreply-lost = 0.5\n";

#[test]
fn without_a_rig_file_runs_are_simulated_and_each_has_an_output_line_a_seed_and_a_log() {
    let workspace = TempWorkspace::new();
    let output = workspace.run_command("daemon --runs 3").assert_exit_code(0);
    let logs = list_logs(&workspace);
    let summaries = read_summaries(&workspace);
    assert_eq!(list_files(&workspace, "").len(), 3);
    assert_ne!(summaries[0]["seed"], summaries[1]["seed"]);
    for (log, summary) in logs.iter().zip(&summaries) {
        let seed = summary["seed"].as_str().unwrap();
        assert_eq!(output.stdout.lines().filter(|line| line.contains(log) && line.contains("50 sent")).count(), 1);
        assert_eq!(workspace.run_json(&format!("run --seed {seed}"))["digest"], summary["digest"]);
        assert_eq!(workspace.run_json(&format!("replay {log}"))["replay"], "exact");
    }
}

#[test]
fn profiles_rotate_and_their_paths_are_relative_to_the_rig_file() {
    let workspace = TempWorkspace::new();
    workspace.write_file("lab/own.toml", "extends = \"clean\"");
    let rig = "[daemon]\nprofiles = [\"own.toml\", \"hostile\", \"bench\"]\nmessages = 4\nlog_dir = \"../runs\"";
    workspace.write_file("lab/rig.toml", rig);
    let summary = workspace.run_json("daemon --rig lab/rig.toml --sim-only --runs 5");
    assert_eq!(read_profile_names(&workspace), ["own", "hostile", "bench", "own", "hostile"]);
    assert_eq!([&summary["runs"], &summary["messages"], &summary["real_submissions"]], [5, 20, 0]);
}

#[test]
fn a_seed_determines_every_run() {
    let get_digest = |seed| {
        TempWorkspace::new().run_json(&format!("daemon --runs 4 --profile flaky,hostile --seed {seed}"))["digest"]
            .clone()
    };
    assert_eq!(get_digest(7), get_digest(7));
    assert_ne!(get_digest(7), get_digest(8));
}

#[test]
fn every_invalid_setting_is_reported_before_the_first_run() {
    for (rig, flags, expected) in [
        ("profiles = [\"clean\", \"hostil\"]", "", "hostile"),
        ("profiles = [\"clean\", \"bench\"]", "", "needs a real modem"),
        ("profiles = [\"clean\"]", "--port ./modem --to +447700900123", "would be ignored"),
        ("profiles = [\"clean\", \"bench\"]", "--port ./modem", "listed recipients"),
        ("evry = \"1s\"", "", "every"),
        ("every = \"5\"", "", "no unit"),
        ("keep = \"100\"", "", "100MB"),
        ("listen = \"everywhere\"", "", "127.0.0.1:9477"),
        ("log_dir = \"rig.toml/runs\"", "", "logs cannot be written"),
        ("", "--runs 0", "--runs"),
    ] {
        let workspace = TempWorkspace::new();
        workspace.write_file("rig.toml", format!("[daemon]\n{rig}"));
        workspace.run_command(&format!("daemon --rig rig.toml {flags}")).assert_exit_code(2).assert_contains(expected);
        assert!(list_logs(&workspace).is_empty());
    }
}

#[test]
fn a_failure_is_shrunk_to_a_case_and_determines_the_exit_code() {
    let workspace = TempWorkspace::new();
    workspace.write_file("lossy.toml", LOSSY_PROFILE);
    let output = workspace
        .run_command("daemon --runs 3 --seed 1 --profile clean,lossy.toml --require at-most-once --json")
        .assert_exit_code(1);
    assert_eq!(output.parse_json()["violations"][0]["property"], "at-most-once");
    assert_eq!([&output.parse_json()["verdicts"]["pass"], &output.parse_json()["verdicts"]["fail"]], [2, 1]);
    let [case] = &list_files(&workspace, ".toml")[..] else { panic!("{:?}", list_files(&workspace, "")) };
    output.assert_contains(case);
    assert_eq!(
        workspace
            .run_command(&format!("run --scenario {case} --require at-most-once --json"))
            .assert_exit_code(1)
            .parse_json()["messages"],
        1
    );
}

#[test]
fn pruning_removes_only_its_own_oldest_passing_logs() {
    let workspace = TempWorkspace::new();
    workspace.write_file("lossy.toml", LOSSY_PROFILE);
    workspace.run_json("run");
    workspace
        .run_command("daemon --runs 2 --seed 1 --profile lossy.toml,clean --require at-most-once")
        .assert_exit_code(1);
    let [failed, passed] = &list_logs(&workspace)[..] else { panic!() };
    workspace.write_file(&passed.replace("runs/", "runs/keep-"), workspace.read_file(passed));
    workspace.write_file("runs/20000101T000000.000000Z-1.daemon.jsonl", "not a log\n");
    let mut retained_files = list_files(&workspace, "");
    retained_files.retain(|file| file != passed);
    let original_contents: Vec<String> = retained_files.iter().map(|file| workspace.read_file(file)).collect();
    assert!(retained_files.contains(failed));

    workspace.write_file("rig.toml", "[daemon]\nkeep = \"60 kB\"\nmessages = 5");
    let output = workspace.run_command("daemon --rig rig.toml --runs 40").assert_exit_code(0);
    assert_eq!(retained_files.iter().map(|file| workspace.read_file(file)).collect::<Vec<_>>(), original_contents);
    let mut remaining = list_files(&workspace, "");
    remaining.retain(|file| !retained_files.contains(file));
    let size: u64 = remaining.iter().map(|log| fs::metadata(workspace.get_path(log)).unwrap().len()).sum();
    assert!((40_000..=60_000).contains(&size), "{size}");
    let created: Vec<&str> = output.stdout.split_whitespace().filter(|word| word.ends_with(".jsonl")).collect();
    assert_eq!(remaining, created[created.len() - remaining.len()..]);
}

#[test]
fn pruning_handles_more_logs_than_its_queue_holds() {
    let workspace = TempWorkspace::new();
    workspace.run_json("daemon --runs 1 --messages 1");
    let log = workspace.read_file(&list_logs(&workspace)[0]);
    let format_log_name = |index| format!("runs/20000101T000000.{index:06}Z-1.daemon.jsonl");
    (0..1500).for_each(|index| workspace.write_file(&format_log_name(index), &log));
    workspace.write_file("rig.toml", format!("[daemon]\nkeep = \"{} B\"\nmessages = 1", log.len() * 100));
    workspace.run_json("daemon --rig rig.toml --runs 1");
    let remaining = list_logs(&workspace);
    assert!((95..=100).contains(&remaining.len()), "{}", remaining.len());
    assert_eq!(remaining[0], format_log_name(1502 - remaining.len()));
}

#[test]
fn status_reports_a_daemon_only_while_it_runs() {
    let workspace = TempWorkspace::new();
    workspace.write_file("rig.toml", "[daemon]\nevery = \"1h\"");
    workspace.write_file("other.toml", "");
    workspace.run_command("status").assert_exit_code(3).assert_contains("not running");
    let daemon = DaemonProcess::start(&workspace, "--rig rig.toml --seed 5");
    assert_eq!(daemon.wait_for_status(|status| status["state"] == "idle")["runs"][0]["seed"], "5");
    workspace
        .run_command("status --rig ./rig.toml")
        .assert_exit_code(0)
        .assert_contains("idle until")
        .assert_contains("seed 5");
    workspace.run_command("status --rig other.toml").assert_exit_code(3);
    workspace.run_command("daemon --rig rig.toml").assert_exit_code(3).assert_contains("already running");
    drop(daemon);
    assert_eq!(workspace.run_command("status --json").assert_exit_code(3).parse_json()["running"], false);

    let daemon = DaemonProcess::start(&workspace, "--rig rig.toml --seed 6 --json");
    assert_eq!(daemon.wait_for_status(|status| status["state"] == "idle")["runs"][1]["seed"], "5");
    daemon.send_signal(Signal::INT);
    assert_eq!(daemon.wait_for_exit().assert_exit_code(0).parse_json()["runs"], 1);
}

#[test]
fn sighup_loads_a_valid_rig_file_and_ignores_an_invalid_one() {
    let workspace = TempWorkspace::new();
    let common_lines = "[guard]\nstate_dir = \"state/gsmrig\"\n[daemon]\nevery = \"20ms\"\nmessages = 1";
    let write_rig_file = |lines: &str| workspace.write_file("rig.toml", format!("{common_lines}\n{lines}"));
    write_rig_file("profiles = [\"clean\"]");
    let daemon = DaemonProcess::start(&workspace, "--rig rig.toml");
    daemon.wait_for_output("pass   clean", 1);
    for (index, invalid_lines) in
        ["profiles = [", "profiles = [\"flaky\", \"nonsense\"]", "log_dir = \"rig.toml/x\""].into_iter().enumerate()
    {
        write_rig_file(invalid_lines);
        daemon.send_signal(Signal::HUP);
        daemon.wait_for_output("old settings are kept", index + 1);
        workspace.run_command("status --rig rig.toml").assert_exit_code(0);
        daemon.wait_for_output("pass   clean", daemon.read_output().matches("pass   clean").count() + 1);
    }
    daemon.wait_for_status(|status| status["problems"]["reload"].is_string());
    assert!(!daemon.read_output().contains("pass   flaky"));

    write_rig_file("profiles = [\"congested\"]\nlog_dir = \"elsewhere\"");
    daemon.send_signal(Signal::HUP);
    daemon.wait_for_output("sent  elsewhere/", 1);
    daemon.wait_for_status(|status| status["profiles"][0] == "congested" && status["problems"]["reload"].is_null());
    daemon.stop().assert_exit_code(0);
}

#[test]
fn unavailable_log_directory_is_retried() {
    let workspace = TempWorkspace::new();
    fs::create_dir(workspace.get_path("disk")).unwrap();
    std::os::unix::fs::symlink("disk", workspace.get_path("mount")).unwrap();
    let daemon = DaemonProcess::start(&workspace, "--every 10ms --log-dir mount/runs --messages 1");
    daemon.wait_for_output("  pass ", 1);
    fs::rename(workspace.get_path("disk"), workspace.get_path("away")).unwrap();
    daemon.wait_for_status(|status| status["problems"]["runs"].is_string());
    fs::rename(workspace.get_path("away"), workspace.get_path("disk")).unwrap();
    let status = daemon.wait_for_status(|status| status["problems"]["runs"].is_null());
    assert!(status["totals"]["runs"]["error"].as_u64().unwrap() < 7);
}

#[test]
fn memory_and_open_files_do_not_grow() {
    let workspace = TempWorkspace::new();
    workspace.write_file("rig.toml", "[daemon]\nevery = \"0s\"\nmessages = 1\nkeep = \"100kB\"");
    let daemon = DaemonProcess::start(&workspace, "--rig rig.toml");
    let [early, late] = [300, 2000].map(|runs| {
        // Each step has its own timeout, so that a slow machine only has to make progress.
        for run_count in (100..=runs).step_by(100) {
            daemon.wait_for_output("  pass ", run_count);
        }
        let process = format!("/proc/{}", daemon.child.id());
        let status = fs::read_to_string(format!("{process}/status")).unwrap();
        let heap_kb = status.split_once("RssAnon:").unwrap().1.split_whitespace().next().unwrap();
        (heap_kb.parse::<usize>().unwrap(), fs::read_dir(format!("{process}/fd")).unwrap().count())
    });
    // A run in progress has a few more files open.
    assert!(late.0 <= early.0 + 1024 && late.1 <= early.1 + 4, "{early:?} grew to {late:?}");
}

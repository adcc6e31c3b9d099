//! The daemon as a soak test: external senders, `on_failure`, `on_recovery` and the alert rules.

use std::os::unix::fs::symlink;
use std::process::Command;

use serde_json::Value;

use super::{DaemonProcess, list_files, write_rig};
use crate::modem::{OWN_NUMBER, Script, TransportKind, accept_submission, refuse_submission};
use crate::support::{CommandOutput, TempWorkspace};

/// Each hook appends its name, its second argument and its input to `calls`.
const HOOKS: &str = r#"
on_failure = ["sh", "-c", 'echo "$0 $1 $(cat)" >> calls', "failure", "$HOME;*"]
on_recovery = ["sh", "-c", 'echo "$0 $1 $(cat)" >> calls', "recovery", "$HOME;*"]
"#;

/// Returns the name and the summary of each call.
fn read_calls(workspace: &TempWorkspace) -> Vec<(String, Value)> {
    let parse_call = |line: &str| {
        let (name, summary) = line.split_once(" $HOME;* ").unwrap();
        (name.to_owned(), serde_json::from_str(summary).unwrap())
    };
    std::fs::read_to_string(workspace.get_path("calls")).unwrap_or_default().lines().map(parse_call).collect()
}

fn list_call_names(workspace: &TempWorkspace) -> Vec<String> {
    read_calls(workspace).into_iter().map(|(name, _)| name).collect()
}

#[test]
fn hooks_are_called_once_for_each_change_of_state() {
    let results = [true, false, false, true, true, false];
    let actions = results.map(|is_accepted| if is_accepted { accept_submission() } else { refuse_submission(21) });
    let modem = Script::new().with_submission_actions(actions).start(TransportKind::Pty);
    let workspace = TempWorkspace::new();
    // The passes of the simulated profile in between are no recovery of the modem.
    write_rig(&workspace, &modem.port, "", &format!("profiles = ['bench', 'clean']\nmessages = 1{HOOKS}"));
    workspace.run_command("daemon --rig rig.toml --runs 12 --max-attempts 1").assert_exit_code(3);
    assert_eq!(list_call_names(&workspace), ["failure", "recovery", "failure"]);
    let calls = read_calls(&workspace);
    assert_eq!([&calls[0].1["verdict"], &calls[1].1["verdict"]], ["error", "pass"]);
    assert!(workspace.get_path(calls[0].1["log"].as_str().unwrap()).exists());
    assert!(!workspace.read_file("calls").contains(&OWN_NUMBER[3..]));
}

#[test]
fn absent_modem_is_a_failure_and_a_spent_budget_is_not() {
    let modem = Script::new().start(TransportKind::Pty);
    let workspace = TempWorkspace::new();
    write_rig(&workspace, "modem", "per_day = 4", &format!("every = '0s'{HOOKS}"));
    let daemon = DaemonProcess::start(&workspace, "--rig rig.toml");
    daemon.wait_for_status(|status| status["failing"] == true);
    symlink(&modem.port, workspace.get_path("modem")).unwrap();
    daemon.wait_for_status(|status| status["state"] == "waiting" && status["totals"]["runs"]["error"] == 1);
    daemon.stop().assert_exit_code(0);
    assert_eq!(list_call_names(&workspace), ["failure", "recovery"]);
    assert!(read_calls(&workspace)[0].1["error"].as_str().unwrap().contains("does not exist"));
}

#[test]
fn hook_that_blocks_or_fails_delays_no_run() {
    let workspace = TempWorkspace::new();
    workspace.write_file("refusing.toml", "[send.outcomes]\nerror = 1.0");
    let hook = "on_failure = ['sh', '-c', 'until test -e release; do sleep 0.05; done; exit 7']";
    workspace.write_file("rig.toml", format!("[daemon]\nprofiles = ['refusing.toml']\nmessages = 1\n{hook}"));
    let daemon = DaemonProcess::start(&workspace, "--rig rig.toml --runs 3 --expect sent>=1");
    daemon.wait_for_output("  fail ", 3);
    workspace.write_file("release", "");
    daemon.wait_for_exit().assert_exit_code(1).assert_contains("the on_failure command failed (exit status: 7)");
}

#[test]
fn target_of_the_rig_file_is_the_sender() {
    let workspace = TempWorkspace::new();
    // It claims every message without using the modem.
    workspace.write_file(
        "bench/sender.sh",
        r#"while read -r line; do id=${line#*:}; echo "{\"id\":${id%%,*},\"state\":\"sent\"}"; done"#,
    );
    workspace.write_file("bench/false-sent.toml", "[[process]]\nrun = ['sh', '{here}/sender.sh']");
    let settings = "profiles = ['clean']\nmessages = 2\ntarget = 'false-sent.toml'\nlog_dir = '../runs'";
    workspace.write_file("bench/rig.toml", format!("[daemon]\n{settings}"));
    let summary = workspace.run_command("--json daemon --rig bench/rig.toml --runs 2").assert_exit_code(1).parse_json();
    assert_eq!(summary["violations"][0]["property"], "no-false-sent");
    assert_eq!(summary["verdicts"]["fail"], 2);
    // A program is shrunk only under virtual time.
    for case in list_files(&workspace, ".case.toml") {
        let text = workspace.read_file(&case);
        let command = text.lines().next().unwrap().split_once("gsmrig ").unwrap().1;
        workspace.run_command(command).assert_exit_code(1).assert_contains("no-false-sent");
    }
    workspace.write_file("bench/rig.toml", "[daemon]\ntarget = 'absent.toml'");
    workspace.run_command("daemon --rig bench/rig.toml").assert_exit_code(2).assert_contains("absent.toml");
}

#[test]
#[ignore = "needs prometheus"]
fn promtool_accepts_the_alert_rules_and_passes_their_tests() {
    for arguments in ["check rules --lint-fatal rig/gsmrig-alerts.yml", "test rules tests/data/alerts-test.yml"] {
        let mut command = Command::new("promtool");
        command.args(arguments.split(' ')).current_dir(env!("CARGO_MANIFEST_DIR"));
        CommandOutput::from(command.output().unwrap()).assert_exit_code(0);
    }
}

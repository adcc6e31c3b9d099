//! Ports that cannot be used, modems that fail, and signals.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::process::{Child, Command, Stdio};

use rustix::fs::{Mode, OFlags};
use rustix::process::Signal;

use crate::modem::{Action, Modem, OWN_NUMBER, Script, TransportKind, refuse_submission, write_output};
use crate::routes::get_counts;
use crate::support::{ChildGuard, CommandOutput, TempWorkspace, send_signal};

/// Starts a modem that gives no submission result until the test calls `queue_actions`.
fn start_manual_modem(transport_kind: TransportKind) -> Modem {
    Script::new().on_submission(|_| vec![]).start(transport_kind)
}

fn start_sending(workspace: &TempWorkspace, modem: &Modem, flags: &str) -> Child {
    let mut command = workspace.make_gsmrig_command(&format!("--json run --rig rig.toml {flags}"));
    let run = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    modem.wait_until(|modem| modem.submissions.len() == 1);
    run
}

#[test]
fn a_missing_port_is_named_and_leaves_no_log() {
    let workspace = TempWorkspace::new();
    workspace.write_file("plain", "kept");
    for (port, expected) in [("./absent", "does not exist"), ("./plain", "not a serial device")] {
        workspace
            .run_command(&format!("run --port {port} --to {OWN_NUMBER}"))
            .assert_exit_code(3)
            .assert_contains(expected);
    }
    workspace
        .run_command(&format!("run --port tcp://nowhere --to {OWN_NUMBER}"))
        .assert_exit_code(2)
        .assert_contains("tcp://HOST:PORT");
    assert!(workspace.read_file("plain") == "kept" && !workspace.get_path("runs").exists());
}

#[test]
fn busy_port_names_its_holder_and_is_not_written_to() {
    let modem = start_manual_modem(TransportKind::Pty);
    let workspace = TempWorkspace::with_rig(&modem, "");
    let first = start_sending(&workspace, &modem, "--messages 1");
    let commands = modem.get_state().commands;
    workspace
        .run_command("run --rig rig.toml")
        .assert_exit_code(3)
        .assert_contains("busy")
        .assert_contains(&format!("gsmrig (process {})", first.id()));
    assert_eq!(modem.get_state().commands, commands);
    modem.queue_actions([Action::Confirm]);
    CommandOutput::from(first.wait_with_output().unwrap()).assert_exit_code(0);
}

#[test]
fn port_held_without_a_lock_is_rejected_and_not_reconfigured() {
    let modem = Script::new().start(TransportKind::Pty);
    let workspace = TempWorkspace::with_rig(&modem, "");
    let open_port =
        || rustix::fs::open(&modem.port, OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC, Mode::empty()).unwrap();
    let read_baud_rate = || rustix::termios::tcgetattr(open_port()).unwrap().output_speed();
    let initial_baud_rate = read_baud_rate();
    let holder = ChildGuard(Command::new("sleep").arg("600").stdin(open_port()).spawn().unwrap());
    for command in ["run", "check", "daemon --runs 1", "serve --pty served"] {
        let output = workspace.run_command(&format!("{command} --rig rig.toml --baud 1200"));
        output
            .assert_exit_code(3)
            .assert_contains("is busy")
            .assert_contains(&format!("sleep (process {})", holder.0.id()));
    }
    assert!(modem.get_state().commands.is_empty());
    assert_eq!(read_baud_rate(), initial_baud_rate);

    drop(holder);
    workspace.run_on_bench("--messages 1", 0);
}

#[test]
fn failing_power_cycle_command_is_reported_in_the_summary() {
    let cases = [("exit 7", "exit status: 7"), ("kill -KILL $$", "SIGKILL")];
    std::thread::scope(|scope| {
        for (script, expected) in cases {
            scope.spawn(move || {
                let workspace = TempWorkspace::new();
                // The modem does not respond until the failure is logged, so the run outlasts the command.
                let log_path = workspace.get_path("a.jsonl");
                let is_reported = move || fs::read_to_string(&log_path).is_ok_and(|log| log.contains(expected));
                let modem =
                    Script::new().on_command(move |_, _| (!is_reported()).then(Vec::new)).start(TransportKind::Tcp);
                workspace.write_file("rig.toml", format!("[modem]\npower_cycle = ['sh', '-c', '{script}']\n"));
                let summary =
                    workspace.run_on_bench(&format!("{} --messages 1 --log a.jsonl", modem.format_flags()), 0);
                let notes = summary["notes"].to_string();
                assert!(notes.contains("power_cycle command failed") && notes.contains(expected), "{notes}");
            });
        }
    });
}

#[test]
fn permission_error_names_the_group_to_join() {
    let modem = Script::new().start(TransportKind::Pty);
    let workspace = TempWorkspace::with_rig(&modem, "");
    fs::set_permissions(&modem.port, Permissions::from_mode(0o000)).unwrap();
    let mut command = workspace.make_unprivileged_command("run --rig rig.toml");
    CommandOutput::from(command.output().unwrap())
        .assert_exit_code(3)
        .assert_contains("forbidden")
        .assert_contains("dialout");
}

#[test]
fn silent_port_times_out_unless_the_power_cycle_command_restarts_it() {
    let workspace = TempWorkspace::new();
    let silent_modem = Script::new().with_response("AT", "").start(TransportKind::Pty);
    let mut command = workspace.make_gsmrig_command(&format!("run {}", silent_modem.format_flags()));
    let silent_run = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();

    let power_workspace = TempWorkspace::new();
    let marker_path = power_workspace.get_path("switched on");
    let modem = Script::new().on_command(move |_, _| (!marker_path.exists()).then(Vec::new)).start(TransportKind::Tcp);
    power_workspace.write_file("rig.toml", "[modem]\npower_cycle = [\"touch\", \"switched on\"]\n");
    let summary = power_workspace.run_on_bench(&format!("{} --messages 1", modem.format_flags()), 0);
    assert_eq!([&summary["sent"], &summary["recoveries"]["power-cycle"]], [1, 1]);
    assert!(!power_workspace.read_file(summary["log"].as_str().unwrap()).contains("touch"));

    CommandOutput::from(silent_run.wait_with_output().unwrap())
        .assert_exit_code(3)
        .assert_contains("no modem answered")
        .assert_contains("baud rate");
}

#[test]
fn a_signal_ends_the_run_after_the_send_in_flight() {
    for (signal, profile) in [(Signal::TERM, "bench"), (Signal::INT, "quiet-alternate.toml"), (Signal::HUP, "bench")] {
        let modem = start_manual_modem(TransportKind::Pty);
        let workspace = TempWorkspace::with_rig(&modem, "");
        let run = start_sending(&workspace, &modem, &format!("--profile {profile} --messages 4 --log a.jsonl"));
        send_signal(&run, signal);
        modem.wait_until(|_| workspace.read_file("a.jsonl").contains("\"event\":\"stop\""));
        modem.queue_actions([Action::Confirm]);
        let summary = CommandOutput::from(run.wait_with_output().unwrap()).assert_exit_code(130).parse_json();
        assert_eq!(get_counts(&summary, ["sent", "skipped", "real_submissions"]), [1, 3, 1]);
        assert_eq!(modem.get_state().settings, Script::new().into_parts().1.settings);
        assert_eq!(workspace.read_events("a.jsonl", "end")[0]["sent"], modem.get_state().submissions.len());
        workspace.assert_exact_replay(&summary);
    }
}

#[test]
fn the_log_of_a_killed_run_shows_its_submission_and_replays() {
    let modem = start_manual_modem(TransportKind::Tcp);
    let workspace = TempWorkspace::with_rig(&modem, "");
    let mut run = start_sending(&workspace, &modem, "--log a.jsonl");
    run.kill().and_then(|()| run.wait()).unwrap();
    workspace
        .run_command("replay a.jsonl")
        .assert_exit_code(0)
        .assert_contains("cut short")
        .assert_contains("1 real submission");
}

#[test]
fn consecutive_refusals_end_every_kind_of_run_before_the_budget_does() {
    for (profile, setting, refusal_count) in [("bench", "", 6), ("quiet-alternate.toml", "refusals_in_a_row = 2", 2)] {
        let modem = Script::new().on_submission(|_| refuse_submission(38)).start(TransportKind::Pty);
        let summary =
            TempWorkspace::with_rig(&modem, setting).run_on_bench(&format!("--profile {profile} --messages 9"), 3);
        assert!(summary["error"].as_str().unwrap().contains("signal: -73 dBm"), "{summary}");
        assert_eq!(modem.get_state().submissions.len(), refusal_count);
    }
}

#[test]
fn a_run_whose_real_submissions_all_failed_never_passes() {
    let modem = Script::new().on_submission(|_| refuse_submission(42)).start(TransportKind::Pty);
    let summary = TempWorkspace::with_rig(&modem, "").run_on_bench("--profile quiet-alternate.toml --messages 3", 3);
    assert!(summary["sent"] == 2 && summary["error"].as_str().unwrap().contains("none was confirmed"));
}

#[test]
fn a_flood_leaves_the_log_small_and_the_result_readable() {
    // The total fits in the socket buffers, so the modem drops nothing however slowly it is read.
    let output = vec![write_output("x".repeat(40_000)), write_output("\r\n^RSSI:14\r\n".repeat(4000)), Action::Confirm];
    let modem = Script::new().with_submission_actions([output]).start(TransportKind::Tcp);
    let workspace = TempWorkspace::with_rig(&modem, "");
    assert_eq!(workspace.run_on_bench("--messages 1 --log a.jsonl", 0)["attempts"], 1);
    assert!(workspace.read_file("a.jsonl").len() < 20_000);
}

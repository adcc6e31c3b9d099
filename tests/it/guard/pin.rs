//! The conditions under which the PIN is entered.

use std::process::Stdio;

use super::{PIN, run_with_pin};
use crate::modem::{Action, ERROR, OK, Script, TransportKind, write_output};
use crate::support::TempWorkspace;

#[test]
fn wrong_pin_is_entered_once_until_the_lockout_is_reset() {
    let modem = Script::new().with_pin(PIN).start(TransportKind::Pty);
    let workspace = TempWorkspace::with_rig(&modem, "");
    workspace.run_command("run --rig rig.toml").assert_exit_code(3).assert_contains("GSMRIG_PIN");
    run_with_pin(&workspace, "12\"\r", "").assert_exit_code(2).assert_contains("4 to 8 digits");
    run_with_pin(&workspace, "1111", "").assert_exit_code(3).assert_contains("rejected");
    run_with_pin(&workspace, PIN, "--profile blend").assert_exit_code(3).assert_contains("--reset-pin");
    run_with_pin(&workspace, PIN, "--loopback").assert_exit_code(3).assert_contains("--reset-pin");
    assert_eq!(modem.get_state().pins_tried, ["1111"]);
    assert_eq!(workspace.run_json("guard")["pin_blocked"], true);
    assert_eq!(workspace.run_json("guard --reset-pin")["pin_blocked"], false);
    run_with_pin(&workspace, PIN, "").assert_exit_code(0);
    assert_eq!(modem.get_state().pins_tried, ["1111", PIN]);
}

#[test]
fn unanswered_pin_keeps_the_lockout() {
    let modem = Script::new().with_pin(PIN).with_response("AT+CPIN=", "").start(TransportKind::Tcp);
    let workspace = TempWorkspace::with_rig(&modem, "");
    let mut run = workspace
        .make_gsmrig_command("run --rig rig.toml")
        .env("GSMRIG_PIN", PIN)
        .stdout(Stdio::null())
        .spawn()
        .unwrap();
    modem.wait_until(|modem| modem.count_commands("AT+CPIN=") == 1);
    run.kill().and_then(|()| run.wait()).unwrap();
    run_with_pin(&workspace, PIN, "").assert_exit_code(3).assert_contains("--reset-pin");
    assert_eq!(modem.get_state().count_commands("AT+CPIN="), 1);
}

#[test]
fn pin_is_not_entered_again_after_a_disconnection() {
    let unplug_on_pin =
        |command: &str, _: &mut _| command.starts_with("AT+CPIN=").then(|| vec![crate::modem::unplug_port(1)]);
    let modem = Script::new().with_pin(PIN).on_command(unplug_on_pin).start(TransportKind::Tcp);
    run_with_pin(&TempWorkspace::with_rig(&modem, ""), PIN, "").assert_exit_code(3).assert_contains("--reset-pin");
    assert_eq!(modem.get_state().count_commands("AT+CPIN="), 1);
}

#[test]
fn last_try_is_never_used_and_a_missing_counter_needs_opt_in() {
    let opt_in = "pin_without_counter = true";
    let modem = Script::new().with_pin(PIN).with_state(|modem| modem.pin_tries_left = 1).start(TransportKind::Pty);
    run_with_pin(&TempWorkspace::with_rig(&modem, opt_in), PIN, "").assert_exit_code(3).assert_contains("last PIN try");
    modem.lock_state().pin_tries_left = 0;
    run_with_pin(&TempWorkspace::with_rig(&modem, opt_in), PIN, "").assert_exit_code(3).assert_contains("PUK");
    assert!(modem.get_state().pins_tried.is_empty());

    let modem = Script::new().with_pin(PIN).with_response("AT+CPINR", ERROR).start(TransportKind::Pty);
    run_with_pin(&TempWorkspace::with_rig(&modem, ""), PIN, "").assert_exit_code(3).assert_contains(opt_in);
    assert!(modem.get_state().pins_tried.is_empty());
    run_with_pin(&TempWorkspace::with_rig(&modem, opt_in), PIN, "").assert_exit_code(0);
}

#[test]
fn pin_from_a_file_is_entered_again_after_a_restart() {
    let modem = Script::new()
        .with_pin(PIN)
        .with_submission_actions([vec![Action::Restart, write_output("\r\nRDY\r\n")]])
        .start(TransportKind::Pty);
    let workspace = TempWorkspace::with_rig(&modem, "");
    workspace.write_file(
        "bench/rig.toml",
        workspace.read_file("rig.toml").replace("[modem]", "[modem]\npin_file = \"pin\""),
    );
    workspace.write_file("bench/pin", format!("\u{feff}{PIN}\r\n"));
    workspace.assert_exact_replay(&workspace.run_json("run --rig bench/rig.toml"));
    assert_eq!(modem.get_state().pins_tried, [PIN, PIN]);
}

#[test]
fn lockout_remains_until_the_sim_reports_ready() {
    let restart_on_pin =
        |command: &str, _: &mut _| command.starts_with("AT+CPIN=").then(|| vec![write_output("\r\nOK\r\n\r\nRDY\r\n")]);
    let modem = Script::new().with_pin("1111").on_command(restart_on_pin).start(TransportKind::Pty);
    let workspace = TempWorkspace::with_rig(&modem, "");
    let output = workspace.make_gsmrig_command("run --rig rig.toml").env("GSMRIG_PIN", "2222").output().unwrap();
    assert_eq!((output.status.code(), modem.get_state().count_commands("AT+CPIN=")), (Some(3), 1));
    assert_eq!(workspace.run_json("guard")["pin_blocked"], true);
}

#[test]
fn other_state_directories_and_commands_cannot_use_a_second_try() {
    let modem = Script::new().with_pin(PIN).start(TransportKind::Pty);
    run_with_pin(&TempWorkspace::with_rig(&modem, ""), "1111", "").assert_exit_code(3).assert_contains("rejected");
    for arguments in ["run", "run --profile blend", "run --loopback", "check", "daemon --runs 1"] {
        let workspace = TempWorkspace::with_rig(&modem, "pin_without_counter = true");
        let output =
            workspace.make_gsmrig_command(&format!("{arguments} --rig rig.toml")).env("GSMRIG_PIN", "1111").output();
        crate::support::CommandOutput::from(output.unwrap())
            .assert_contains("2 PIN tries left")
            .assert_contains("--reset-pin");
    }
    assert_eq!(modem.get_state().pins_tried, ["1111"]);
}

#[test]
fn reset_permits_exactly_one_try_and_never_the_last() {
    let modem = Script::new().with_pin(PIN).with_state(|modem| modem.pin_tries_left = 2).start(TransportKind::Pty);
    let workspace = TempWorkspace::with_rig(&modem, "");
    let relock_sim = |tries_left| {
        let mut state = modem.lock_state();
        state.restart();
        state.pin_tries_left = tries_left;
    };
    assert_eq!(workspace.run_json("guard --reset-pin")["pin_retry_allowed"], true);
    run_with_pin(&workspace, PIN, "").assert_exit_code(0);
    assert_eq!(workspace.run_json("guard")["pin_retry_allowed"], false);

    relock_sim(2);
    run_with_pin(&workspace, PIN, "").assert_exit_code(3).assert_contains("--reset-pin");
    relock_sim(1);
    workspace.run_json("guard --reset-pin");
    run_with_pin(&workspace, PIN, "").assert_exit_code(3).assert_contains("last PIN try");
    assert_eq!(modem.get_state().pins_tried, [PIN]);
}

#[test]
fn implausible_counter_is_treated_as_missing() {
    for (counter, expected_code) in [("10", 0), ("11", 3), ("255", 3), ("999", 3), ("-1", 3), ("", 3)] {
        let response = format!("\r\n+CPINR: SIM PIN,{counter},3\r\n{OK}");
        let modem = Script::new().with_pin(PIN).with_response("AT+CPINR", response).start(TransportKind::Pty);
        run_with_pin(&TempWorkspace::with_rig(&modem, ""), PIN, "").assert_exit_code(expected_code);
        assert_eq!(modem.get_state().pins_tried.len(), usize::from(expected_code == 0), "counter {counter:?}");
    }
}

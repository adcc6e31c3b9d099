//! `gsmrig check` and `gsmrig ports`. The conformance suite's mutation tests show that each clause can fail.

use std::process::Stdio;

use rustix::process::Signal;
use serde_json::Value;

use crate::modem::{
    Action, IMEI, IMSI, Modem, OK, OWN_NUMBER, Script, TransportKind, refuse_submission, unplug_port, write_output,
};
use crate::served::{INSTANT_PROFILE, ServeProcess};
use crate::support::{CommandOutput, TempWorkspace, send_signal};

fn list_clause_names<'a>(summary: &'a Value, result: &str) -> Vec<&'a str> {
    let clauses = summary["clauses"].as_array().unwrap().iter();
    clauses.filter(|clause| clause["result"] == result).map(|clause| clause["name"].as_str().unwrap()).collect()
}

/// Returns a workspace whose rig file names `modem` and lists a recipient.
fn create_bench_workspace(modem: &Modem) -> TempWorkspace {
    let workspace = TempWorkspace::new();
    let rig = format!("modem = {{ port = '{}', command_gap = '0s' }}\nguard.recipients = ['{OWN_NUMBER}']", modem.port);
    workspace.write_file("rig.toml", rig);
    workspace
}

fn check_profile(profile: &str) -> CommandOutput {
    let workspace = TempWorkspace::new();
    workspace.write_file("modem.toml", profile);
    workspace.run_command("check --profile modem.toml --seed 1")
}

#[test]
fn the_simulator_passes_every_clause_and_leaves_no_file() {
    let workspace = TempWorkspace::new();
    let summary = workspace.run_json("check");
    assert_eq!((&summary["verdict"], &summary["can_send"]), (&"pass".into(), &true.into()));
    assert!(list_clause_names(&summary, "pass").len() >= 25);
    assert_eq!(list_clause_names(&summary, "pass").len(), summary["clauses"].as_array().unwrap().len());
    assert_eq!(workspace.get_directory().read_dir().unwrap().count(), 0);
}

#[test]
fn the_simulator_on_a_pty_passes_the_same_clauses() {
    let workspace = TempWorkspace::new();
    workspace.write_file("instant.toml", INSTANT_PROFILE);
    let mut served = ServeProcess::start(workspace, "--pty modem --profile instant.toml");
    let summary = served.workspace.run_json(&format!("check --port ./modem --to {OWN_NUMBER}"));
    assert_eq!(summary["clauses"], served.workspace.run_json("check")["clauses"]);
    assert_eq!(served.stop().assert_exit_code(0).parse_json()["submissions"], 2);
}

#[test]
fn a_failure_shows_the_standard_and_the_expected_and_actual_responses() {
    check_profile("modem.quirks = ['no-ok-after-cpin']")
        .assert_exit_code(1)
        .assert_contains("can send     yes")
        .assert_contains(
            "FAIL  sim-state              27.007 8.3\n        expected: +CPIN: READY, and OK\n        \
         seen:     AT+CPIN? returned \\r\\n+CPIN: READY\\r\\n\n",
        );
}

#[test]
fn urcs_noise_and_split_reads_fail_no_clause() {
    let workspace = TempWorkspace::new();
    let quirks = "['urc-inside-reply', 'urc-during-send', 'boot-garbage', 'stuck-at-prompt', 'sim-busy-after-pin']";
    let modem = format!("chatter = '1s'\nnoise = 0.2\nsplit_reads = true\nbaud = 9600\nquirks = {quirks}");
    workspace.write_file("noisy.toml", format!("sim.state = 'pin'\n[modem]\n{modem}"));
    for seed in 0..20 {
        workspace
            .run_command(&format!("check --profile noisy.toml --seed {seed}"))
            .assert_exit_code(0)
            .assert_contains("0 failed, 0 skipped");
    }
}

#[test]
fn junit_has_a_case_for_each_clause() {
    let workspace = TempWorkspace::new();
    let summary = workspace
        .run_command("--json check --profile wavecom --seed 3 --junit check.xml")
        .assert_exit_code(1)
        .parse_json();
    let xml = workspace.read_file("check.xml");
    assert_eq!(xml.matches("<testcase ").count(), summary["clauses"].as_array().unwrap().len());
    assert!(xml.contains(r#"<failure message="27.007 8.3 expects +CPIN: READY, and OK">"#), "{xml}");
}

#[test]
fn a_log_replays_exactly_and_a_changed_one_diverges() {
    let workspace = TempWorkspace::new();
    for seed in 0..20 {
        let summary = workspace
            .run_command(&format!("--json check --profile hostile --seed {seed} --log {seed}.jsonl"))
            .parse_json();
        let replayed = workspace.run_json(&format!("replay {seed}.jsonl"));
        assert!(["verdict", "clauses", "digest"].iter().all(|key| replayed[key] == summary[key]), "seed {seed}");
    }
    let log = workspace.read_file("0.jsonl");
    workspace.write_file("changed.jsonl", log.replace("AT+CGMI", "AT+CGMX"));
    workspace.run_command("replay changed.jsonl").assert_exit_code(1).assert_contains("divergence");
    for line_count in (1..log.lines().count()).step_by(97) {
        workspace.write_file("cut.jsonl", log.split_inclusive('\n').take(line_count).collect::<String>());
        workspace.run_command("replay cut.jsonl").assert_exit_code(0).assert_contains("cut short");
    }
}

#[test]
fn a_bench_that_cannot_send_names_the_cause() {
    check_profile("sim.state = 'absent'")
        .assert_exit_code(3)
        .assert_contains("can send     no: the modem finds no SIM");
    check_profile("sim.state = 'puk'")
        .assert_exit_code(3)
        .assert_contains("can send     no: the SIM is locked and requires its SIM PUK");
    check_profile("sim.state = 'wrong-pin'")
        .assert_exit_code(3)
        .assert_contains("can send     no: the SIM rejected the PIN");
}

#[test]
fn a_modem_that_can_only_send_is_tested_by_sending() {
    let output = check_profile("modem.quirks = ['only-sending-commands']");
    output
        .assert_exit_code(1)
        .assert_contains("can send     perhaps")
        .assert_contains("pass  send-reference")
        .assert_contains("can send     yes");
}

#[test]
fn flags_that_would_be_ignored_are_rejected() {
    let workspace = TempWorkspace::new();
    workspace.run_command(&format!("check --to {OWN_NUMBER}")).assert_exit_code(2).assert_contains("--port");
    workspace.run_command("check --profile bench").assert_exit_code(2).assert_contains("needs a real modem");
    workspace
        .run_command("check --port ./none --profile flaky")
        .assert_exit_code(2)
        .assert_contains("would be ignored");
    workspace
        .run_command("check --port ./none --profile blend")
        .assert_exit_code(2)
        .assert_contains("leave out --profile");
    workspace.run_command("check --port ./none").assert_exit_code(3).assert_contains("does not exist");
    workspace
        .run_command("check --port ./none --sim-only")
        .assert_exit_code(0)
        .assert_contains("the simulator is checked");
}

#[test]
fn without_to_flag_check_submits_nothing_and_restores_the_modem_state() {
    let script = Script::new().with_stored_message("+447700900456", "for the owner");
    let owner_settings = [("+CNMI", "2,2,0,0,0".to_owned()), ("+CPMS", r#""SM","SM","SM""#.to_owned())];
    let modem = script.with_state(|state| state.settings.extend(owner_settings)).start(TransportKind::Pty);
    let workspace = create_bench_workspace(&modem);
    let initial_state = modem.get_state();
    let summary = workspace.run_command("--json check --rig rig.toml").assert_exit_code(1).parse_json();
    assert_eq!((&summary["can_send"], &summary["real_submissions"]), (&true.into(), &0.into()));
    assert!(
        list_clause_names(&summary, "skip").contains(&"send-reference")
            && list_clause_names(&summary, "pass").contains(&"escape")
    );
    assert!(list_clause_names(&summary, "pass").contains(&"serial-number"), "the hidden IMEI still counts");
    let final_state = modem.get_state();
    assert!(final_state.submissions.is_empty() && final_state.malformed.is_empty());
    assert_eq!(
        (final_state.settings, final_state.store, final_state.prompt),
        (initial_state.settings, initial_state.store, None)
    );
}

#[test]
fn with_to_flag_check_unlocks_the_sim_and_makes_two_logged_submissions() {
    let modem = Script::new()
        .with_pin("86420975")
        .with_state(|state| state.next_reference = 255)
        .with_split_output(1)
        .start(TransportKind::Tcp);
    let workspace = create_bench_workspace(&modem);
    workspace
        .run_command("check --rig rig.toml")
        .assert_exit_code(3)
        .assert_contains("can send     no: the SIM requires its PIN");

    let mut command = workspace.make_gsmrig_command(&format!("--json check --rig rig.toml --to {OWN_NUMBER}"));
    let summary =
        CommandOutput::from(command.env("GSMRIG_PIN", "86420975").output().unwrap()).assert_exit_code(1).parse_json();
    assert!(list_clause_names(&summary, "pass").contains(&"reference-advances"), "{summary}");
    assert_eq!((modem.get_state().submissions.len(), &summary["real_submissions"]), (2, &2.into()));
    assert_eq!(workspace.run_json("guard")["spent"], 2);
    let log = summary["log"].as_str().unwrap();
    assert_eq!(
        (&workspace.read_log_lines(log)[0]["kind"], workspace.read_events(log, "billed").len()),
        (&"check".into(), 2)
    );
    assert!(["86420975", crate::modem::IMSI].iter().all(|secret| !workspace.read_file(log).contains(secret)));
    let replayed = workspace.run_json(&format!("replay {log}"));
    assert_eq!((&replayed["replay"], &replayed["clauses"]), (&"exact".into(), &summary["clauses"]));
}

#[test]
fn a_refused_message_is_not_retried_and_is_a_bench_error() {
    let modem = Script::new().with_submission_actions([refuse_submission(21)]).start(TransportKind::Pty);
    let output = create_bench_workspace(&modem).run_command(&format!("check --rig rig.toml --to {OWN_NUMBER}"));
    output
        .assert_exit_code(3)
        .assert_contains("not confirmed (21: short message transfer rejected)")
        .assert_contains("skip  send-full-part");
    assert_eq!(modem.get_state().submissions.len(), 1);
}

#[test]
fn a_restart_or_an_unplug_fails_one_clause_and_the_budget_is_enforced() {
    let script = Script::new().on_command(|command, _| match command {
        "AT+CGMI" => Some(vec![Action::Restart, write_output(format!("\r\nRDY\r\n{OK}"))]),
        "AT+CGMR" => Some(vec![Action::Restart, unplug_port(100)]),
        _ => None,
    });
    let modem = script.start(TransportKind::Pty);
    let workspace = create_bench_workspace(&modem);
    let output = workspace
        .run_command(&format!("check --rig rig.toml --to {OWN_NUMBER} --budget 1 --log log"))
        .assert_exit_code(3);
    let output = output
        .assert_contains("and the modem restarted\npass  model")
        .assert_contains("and the port was lost\npass  serial-number");
    output.assert_contains("pass  send-reference").assert_contains("error: the run's budget of 1 submission is spent");
    workspace
        .run_command("replay log")
        .assert_exit_code(0)
        .assert_contains("budget of 1 submission is spent")
        .assert_contains("exact");
    assert_eq!(modem.get_state().submissions.len(), 1);
}

#[test]
fn a_modem_that_is_still_starting_can_send() {
    for quirk in ["sim-errors-after-start", "starts-in-flight-mode", "starts-at-minimum-functionality"] {
        check_profile(&format!("modem.quirks = ['{quirk}']")).assert_exit_code(0).assert_contains("can send     yes");
    }
}

#[test]
fn a_port_that_returns_ok_to_every_sms_command_cannot_send() {
    let script = Script::new().on_command(|command, _| {
        let is_sms_command = ["+CMG", "+CPMS", "+CNMI", "+CSCA", "+CSMS"].iter().any(|name| command.contains(name));
        is_sms_command.then(|| vec![write_output(OK)])
    });
    let modem = script.start(TransportKind::Pty);
    let summary = create_bench_workspace(&modem).run_command("--json check --rig rig.toml").parse_json();
    assert_eq!(summary["can_send"], false, "{summary}");
}

#[test]
fn a_timeout_scale_out_of_range_is_rejected_with_its_location() {
    let workspace = TempWorkspace::new();
    for scale in ["0", "-1", "1000", "nan"] {
        workspace.write_file("rig.toml", format!("[modem]\nport = './none'\ntimeout_scale = {scale}"));
        workspace.run_command("check --rig rig.toml").assert_exit_code(2).assert_contains("rig.toml:3");
    }
}

#[test]
fn a_missing_smsc_address_is_reported() {
    let modem =
        Script::new().with_response("AT+CSCA?", format!("\r\n+CSCA: \"\",129\r\n{OK}")).start(TransportKind::Pty);
    create_bench_workspace(&modem)
        .run_command("check --rig rig.toml")
        .assert_exit_code(3)
        .assert_contains("can send     no: the SIM holds no service centre");
}

#[test]
fn sigint_restores_settings_and_sends_nothing() {
    let modem = Script::new().start(TransportKind::Pty);
    let workspace = create_bench_workspace(&modem);
    let initial_state = modem.get_state();
    let mut command = workspace.make_gsmrig_command(&format!("check --rig rig.toml --to {OWN_NUMBER}"));
    let child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    modem.wait_until(|state| state.count_commands("AT+CSQ") > 0);
    send_signal(&child, Signal::INT);
    CommandOutput::from(child.wait_with_output().unwrap()).assert_contains("was interrupted");
    assert_eq!((modem.get_state().settings, modem.get_state().submissions.len()), (initial_state.settings, 0));
}

#[test]
fn ports_lists_the_serial_ports_of_the_host() {
    let workspace = TempWorkspace::new();
    let text = workspace.run_command("ports").assert_exit_code(0).stdout;
    let ports = workspace.run_json("ports")["ports"].as_array().unwrap().clone();
    assert_eq!(ports.is_empty(), text.contains("No serial ports"));
    assert!(ports.iter().all(|port| text.contains(port["path"].as_str().unwrap())));
}

#[test]
fn a_cloned_profile_gives_the_results_of_the_modem_and_has_no_identifier() {
    let modem = Script::new()
        .with_response("AT+CGMM", "\r\nClone \"7\"\r\n\r\nOK\r\n")
        .with_response("AT+CSCA?", "\r\n+CSCA: +15550107777\r\n\r\nOK\r\n")
        .with_response("AT+CGSN", format!("\r\nIMEI {IMEI}\r\n\r\nOK\r\n"))
        .with_response("AT+CSQ", "\r\n+CSQ: 77,0\r\n\r\nOK\r\n")
        .with_response("AT+CMEE=?", "\r\nERROR\r\n")
        .start(TransportKind::Pty);
    let workspace = create_bench_workspace(&modem);
    let check = |flags: &str| workspace.run_command(&format!("--json check {flags}")).assert_exit_code(1).parse_json();
    let original = check(&format!("--rig rig.toml --to {OWN_NUMBER} --out clone.toml"));
    let clone = check("--profile clone.toml");
    for result in ["pass", "fail", "skip"] {
        assert_eq!(list_clause_names(&clone, result), list_clause_names(&original, result), "{}", original["notes"]);
    }
    assert!(list_clause_names(&clone, "fail").len() >= 4);
    assert_eq!(clone["modem"]["model"], original["modem"]["model"]);
    let profile = workspace.read_file("clone.toml");
    for identifier in [IMEI, IMSI, "5550107777", "<id:"] {
        assert!(!profile.contains(identifier), "{profile}");
    }
    workspace.run_command("check --out clone.toml").assert_exit_code(2).assert_contains("never overwritten");
}

#[test]
fn the_quirks_of_the_command_line_fail_their_clauses() {
    let workspace = TempWorkspace::new();
    let quirks = "['no-line-editing', 'spaces-rejected', 'no-repeat-line', 'upper-case-only']";
    workspace.write_file("modem.toml", format!("modem.quirks = {quirks}"));
    let summary = workspace.run_command("--json check --profile modem.toml").assert_exit_code(1).parse_json();
    assert_eq!(list_clause_names(&summary, "fail"), ["lower-case", "spaces", "line-editing", "repeat-line"]);
}

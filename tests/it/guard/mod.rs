//! Each rule of the guard, observed at the modem.

mod budget;
mod pin;
mod privacy;
mod service;

use crate::modem::{OWN_NUMBER, Script, TransportKind};
use crate::support::{CommandOutput, TempWorkspace};

const PIN: &str = "73915046";

fn run_with_pin(workspace: &TempWorkspace, pin: &str, flags: &str) -> CommandOutput {
    workspace
        .make_gsmrig_command(&format!("run --rig rig.toml --messages 1 {flags}"))
        .env("GSMRIG_PIN", pin)
        .output()
        .unwrap()
        .into()
}

#[test]
fn nothing_is_written_to_the_port_unless_every_recipient_is_listed() {
    let modem = Script::new().start(TransportKind::Pty);
    let workspace = TempWorkspace::with_rig(&modem, "");
    workspace.write_file(
        "case.toml",
        format!(
            "[[message]]\nto = \"{OWN_NUMBER}\"\ntext = \"a\"\n[[message]]\nto = \"+447700900124\"\ntext = \"b\"\n"
        ),
    );
    workspace.run_command(&format!("run --port {}", modem.port)).assert_exit_code(2).assert_contains("--to");
    workspace.run_command("run --rig rig.toml --to +447700900124").assert_exit_code(2).assert_contains("cannot add");
    for profile in ["bench", "alternate", "blend", "overlay"] {
        workspace
            .run_command(&format!("run --rig rig.toml --scenario case.toml --profile {profile}"))
            .assert_exit_code(2)
            .assert_contains("message 2");
    }
    assert!(modem.get_state().commands.is_empty());
}

#[test]
fn random_texts_go_to_listed_recipients_in_one_part_each() {
    let workspace = TempWorkspace::new();
    let modem = Script::new().start(TransportKind::Tcp);
    workspace.run_json(&format!("run {} --to '+44 7700 900124' --messages 8", modem.format_flags()));
    let parts = modem.get_state().submissions;
    assert!(parts.len() == 8 && parts.iter().all(|part| [OWN_NUMBER, "+447700900124"].contains(&part.to.as_str())));
    workspace
        .run_command(&format!("run --port {} --to +447700900124 --loopback", modem.port))
        .assert_exit_code(2)
        .assert_contains("own number");
    assert_eq!(modem.get_state().submissions.len(), 8);
}

#[test]
fn undecidable_rule_is_rejected_before_any_submission() {
    let modem = Script::new().start(TransportKind::Pty);
    let workspace = TempWorkspace::with_rig(&modem, "");
    for (rule, cause) in [
        ("--require at-most-once", "--loopback or --delivery-reports"),
        ("--require intact --delivery-reports", "takes --loopback"),
        ("--expect 'duplicates<=0.5' --false-alarm 0.5", "--loopback or --delivery-reports"),
        ("--expect 'sent>=0.9'", "a sample of 3 is too small"),
    ] {
        for command in ["run", "daemon --runs 1"] {
            let output = workspace.run_command(&format!("--json {command} --rig rig.toml {rule}"));
            assert_eq!(output.assert_exit_code(2).assert_contains(cause).parse_json()["verdict"], "error");
        }
    }
    assert!(modem.get_state().commands.is_empty());
    workspace.run_on_bench("--require at-most-once,intact --loopback --expect 'sent>=0.3' --false-alarm 0.5", 0);
}

#[test]
fn undelivered_messages_are_reported_and_fail_unless_allowed() {
    let modem = Script::new().with_state(|modem| modem.delivers_nothing = true).start(TransportKind::Pty);
    let workspace = TempWorkspace::with_rig(&modem, "");
    let flags = "--rig rig.toml --messages 1 --loopback --delivery-wait 100ms";
    workspace
        .run_command(&format!("daemon --runs 1 {flags}"))
        .assert_exit_code(1)
        .assert_contains("0 delivered, 1 lost");
    workspace
        .run_command(&format!("run {flags} --allow delivered"))
        .assert_exit_code(0)
        .assert_contains("violated but not enforced: delivered");
    let output = workspace
        .run_command(&format!("run {flags} --log a.jsonl"))
        .assert_exit_code(1)
        .assert_contains("did not arrive");
    let replayed = workspace.run_command("replay a.jsonl").assert_exit_code(0).assert_contains("did not arrive");
    assert!(!(output.stdout + &replayed.stdout).contains("447700091032"), "the PDU shows the recipient");
    workspace.run_command("run --rig rig.toml --require delivered").assert_exit_code(2).assert_contains("--loopback");
}

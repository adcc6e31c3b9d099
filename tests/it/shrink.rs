//! `gsmrig shrink`, and the case files that it and a sweep write.

use std::process::Command;

use gsmrig::Case;

use crate::modem::{OWN_NUMBER, Script, TransportKind, accept_submission};
use crate::support::{CommandOutput, TempWorkspace};

#[test]
fn a_thousand_messages_shrink_to_a_minimal_case() {
    let workspace = TempWorkspace::new();
    workspace
        .run_command("run --profile hostile --seed 1 --messages 1000 --require at-most-once --log log")
        .assert_exit_code(1);
    let output = workspace
        .run_command("shrink log --out case.toml")
        .assert_exit_code(0)
        .assert_contains("Shrunk to 1 message and 1 fault");
    let case = workspace.read_file("case.toml");
    let (prefix, fault) = case.split_once("faults = ").unwrap();
    let expected = "# Fails `at-most-once`: gsmrig run --scenario case.toml\n\
        fails = \"at-most-once\"\nseed = \"1\"\nprofile = \"clean\"\n\n[rules]\nrequire = [\"at-most-once\"]\n\n\
        [[message]]\nto = \"+447700900123\"\ntext = \"Message 1\"\n";
    assert_eq!(prefix, expected);
    assert!(!fault.contains(',') && fault.lines().count() == 1, "{fault}");
    workspace
        .run_command(output.get_printed_command("run it"))
        .assert_exit_code(1)
        .assert_contains("at-most-once failed");

    workspace.run_command("shrink case.toml --out again.toml").assert_exit_code(0);
    assert_eq!(Case::load(workspace.get_path("again.toml")).unwrap(), Case::parse(&case).unwrap());
}

#[test]
fn delays_are_rounded_and_the_senders_settings_are_kept() {
    let workspace = TempWorkspace::new();
    let message = "[[message]]\nto = '+12025550142'\ntext = \"a\\r\\u0007\\\"😀\"\nat = '17s'\n";
    workspace.write_file(
        "big.toml",
        format!("{message}{message}faults = ['cms:42', 'urc']\n{message}faults = ['cms:1', 'unplug:47s']"),
    );
    let shrunk = workspace.run_json("shrink big.toml --require at-most-once --backoff 9s");
    let expected = "fails = \"at-most-once\"\nseed = \"0\"\nprofile = \"clean\"\n\n[sender]\nbackoff = \"9s\"\n\n\
        [rules]\nrequire = [\"at-most-once\"]\n\n\
        [[message]]\nto = \"+447700900123\"\ntext = \"Message 1\"\nfaults = [\"unplug:1s\"]\n";
    assert_eq!(shrunk["case"], expected);
}

#[test]
fn a_real_run_shrinks_to_reserved_numbers_and_placeholder_texts() {
    let workspace = TempWorkspace::new();
    let modem = Script::new().with_submission_actions([accept_submission(), vec![]]).start(TransportKind::Pty);
    let format_message = |text| format!("[[message]]\nto = '{}'\ntext = '{text}'\n", OWN_NUMBER);
    workspace.write_file("own.toml", ["Door code 4711", "Vault code 0815"].map(format_message).concat());
    workspace.run_json(&format!("run {} --scenario own.toml --timeout 1s --log log", modem.format_flags()));
    let command_count = modem.get_state().count_commands("");

    let output = workspace
        .run_command("shrink log --require at-most-once --out case.toml")
        .assert_exit_code(0)
        .assert_contains("[\"reply-lost\"]");
    assert!(![&output.stdout, &workspace.read_file("case.toml")].iter().any(|text| text.contains("code")));
    assert_eq!(Case::load(workspace.get_path("case.toml")).unwrap().messages().len(), 1);
    let rerun = workspace.run_command(&format!("--json {}", output.get_printed_command("run it")));
    assert_eq!(rerun.assert_exit_code(1).parse_json()["real_submissions"], 0);
    assert_eq!(modem.get_state().count_commands(""), command_count);
}

#[test]
fn numbers_that_the_profile_of_a_real_run_names_are_replaced_too() {
    let workspace = TempWorkspace::new();
    let modem = Script::new().start(TransportKind::Pty);
    let recipients = format!("'{OWN_NUMBER}' = 'cms:1'\n'+12025550199' = 'cms:8'");
    workspace.write_file("site.toml", format!("extends = 'overlay'\n[network.recipients]\n{recipients}"));
    workspace.run_json(&format!("run {} --profile site.toml --seed 1 --messages 1 --log real", modem.format_flags()));

    workspace.run_json("replay real --max-attempts 5 --log again");
    assert!(![OWN_NUMBER, "5550199"].iter().any(|number| workspace.read_file("again").contains(number)));
    // Attempts beyond those in the log get the profile's outcome for their recipient.
    let causes: Vec<_> =
        workspace.read_events("again", "attempt").iter().map(|attempt| attempt["cause"].clone()).collect();
    assert_eq!(causes, ["cms:1"; 5]);
}

#[test]
fn input_that_cannot_be_shrunk_is_rejected() {
    let workspace = TempWorkspace::new();
    workspace.write_file("case.toml", "[[message]]\nto = '+447700900123'\ntext = 'hi'\nfaults = ['reply-lost']");
    workspace.run_json("sweep --seeds 1 --log sweep.jsonl");
    workspace
        .run_command("shrink case.toml --out small.toml")
        .assert_exit_code(2)
        .assert_contains("case.toml: does not fail");
    assert!(!workspace.get_path("small.toml").exists());
    workspace
        .run_command("shrink case.toml --require at-most-once --out case.toml")
        .assert_exit_code(2)
        .assert_contains("never overwritten");
    workspace.run_command("shrink sweep.jsonl").assert_exit_code(2).assert_contains("sweep");
    workspace.run_command("shrink missing.toml").assert_exit_code(2).assert_contains("missing.toml");
}

/// Runs gsmrig with a sender that falsely reports every message as sent, and sends SIGINT to gsmrig in run `run_number`.
fn run_until_interrupted(workspace: &TempWorkspace, arguments: &str, run_number: usize) -> CommandOutput {
    let script = format!(
        r#"echo >> run_count
        if [ "$(wc -l < run_count)" -eq {run_number} ]; then kill -INT "$(cat pid)"; exec sleep 600; fi
        id=0
        while read -r line; do id=$((id + 1)); echo "{{\"id\": $id, \"state\": \"sent\"}}"; done"#
    );
    workspace.write_file("sender.sh", script);
    workspace.write_file("case.toml", "profile = 'clean'\n[[message]]\nto = '+447700900123'\ntext = 'hi'");
    let mut command = Command::new("sh");
    command.args(["-c", "echo $$ > pid; exec \"$@\"", "sh", env!("CARGO_BIN_EXE_gsmrig"), "--json"]);
    // Under virtual time the sender is in its own PID namespace, and cannot signal gsmrig.
    command
        .args(arguments.split(' '))
        .args(["--clock", "wall", "--", "sh", "sender.sh"])
        .current_dir(workspace.get_directory());
    command.output().unwrap().into()
}

#[test]
fn an_interrupt_before_the_first_failure_still_gives_a_summary() {
    let output = run_until_interrupted(&TempWorkspace::new(), "shrink case.toml", 1);
    assert_eq!(output.assert_exit_code(130).parse_json()["verdict"], "error");
}

#[test]
fn an_interrupted_shrink_reports_the_interruption_and_saves_its_best_case() {
    let workspace = TempWorkspace::new();
    let output = run_until_interrupted(&workspace, "shrink case.toml --out small.toml", 2);
    assert_eq!(
        output.assert_exit_code(130).assert_contains("Shrinking was interrupted").parse_json()["interrupted"],
        true
    );
    assert!(workspace.read_file("small.toml").contains("# Shrinking was interrupted"));
    assert_eq!(Case::load(workspace.get_path("small.toml")).unwrap().messages()[0].text, "hi");
}

#[test]
fn a_sweep_that_is_interrupted_while_shrinking_fails_and_reports_the_interruption() {
    let output = run_until_interrupted(&TempWorkspace::new(), "sweep --seeds 1 --scenario case.toml", 3);
    assert!(output.assert_exit_code(1).parse_json()["notes"].to_string().contains("shrinking was interrupted"));
}

//! Secrets, and the SIM owner's messages and settings.

use super::{PIN, run_with_pin};
use crate::modem::{Action, IMEI, IMSI, OK, Script, TransportKind, encode_text_deliver, write_output};
use crate::support::TempWorkspace;

#[test]
fn no_secret_reaches_the_log_or_the_terminal_for_any_read_boundaries() {
    let iccid = "8944110068256270054F";
    let inbound_pdu = encode_text_deliver("+447700900456", "the owner's message");
    let urcs = format!(
        "\r\nRING\r\n\r\n+CLIP: \"+447700900456\",145,,,\"Alice\"\r\n\r\n+ICCID: {iccid}\r\n\r\n^IMSI:{IMSI}\r\n\r\nMISSED_CALL: 09:15AM 07700900456\r\n\
         \r\n+CMT: \"Alice\",32\r\n{inbound_pdu}\r\n\r\n+CMT: \"+447700900456\",,\"24/01/15,12:00:00+00\"\r\nthe owner's message\r\nowner's second line\r\n"
    );
    for (seed, profile) in [(1, "bench"), (2, "quiet-alternate.toml"), (3, "bench --loopback")] {
        let script = Script::new().with_pin(PIN).with_response("ATE0", OK).with_submission_actions([vec![
            write_output(&urcs),
            Action::Accept,
            Action::Confirm,
        ]]);
        let modem = script.with_split_output(seed).start(TransportKind::Pty);
        let workspace = TempWorkspace::with_rig(&modem, "");
        let output = run_with_pin(&workspace, PIN, &format!("-v --log a.jsonl --profile {profile}"))
            .assert_exit_code(0)
            .assert_contains("AT+CMGS=");
        let received: String =
            workspace.read_events("a.jsonl", "rx").iter().map(|rx| rx["bytes"].as_str().unwrap()).collect();
        let recorded = [output.stdout, output.stderr, received, workspace.read_file("a.jsonl")].concat();
        for secret in [PIN, IMSI, IMEI, &iccid[..12], "7700900456", "Alice", "owner's", &inbound_pdu[20..]] {
            assert!(!recorded.contains(secret), "{secret} is in:\n{recorded}");
        }
        workspace.run_command("replay a.jsonl").assert_exit_code(0);
    }
}

#[test]
fn stored_messages_and_settings_are_unchanged() {
    for flags in ["", "--loopback --delivery-reports", "--profile quiet-alternate.toml --messages 1 --loopback"] {
        let script = Script::new()
            .with_stored_message("+447700900456", "old")
            .with_state(|modem| _ = modem.settings.insert("+CNMI", "1,2,0,0,0".into()));
        let receive_and_accept = |modem: &mut crate::modem::State| {
            vec![modem.receive_message(encode_text_deliver("+447700900456", "new")), Action::Accept, Action::Confirm]
        };
        let modem = script.on_submission(receive_and_accept).start(TransportKind::Pty);
        let before = modem.get_state();
        TempWorkspace::with_rig(&modem, "").run_on_bench(flags, 0);
        let after = modem.get_state();
        assert_eq!((&after.settings, &after.store[&1]), (&before.settings, &before.store[&1]));
        assert_eq!(
            after
                .store
                .values()
                .filter(|stored| stored.hex == encode_text_deliver("+447700900456", "new") && !stored.read)
                .count(),
            after.submissions.len()
        );
        let forbidden_commands = ["AT&W", "AT+CSAS", "AT+CSCA=", "AT+CMGL", "AT+CMGR=1,", "AT+CLCK"];
        assert!(
            forbidden_commands.iter().all(|command| after.count_commands(command) == 0)
                && (after.count_commands("AT+CMGR") > 0) != flags.is_empty()
        );
    }
}

#[test]
fn case_from_a_real_log_has_neither_its_numbers_nor_its_texts() {
    let modem = Script::new()
        .with_submission_actions([vec![Action::Accept, write_output("\r\n+CMS ERROR: 500\r\n")]])
        .start(TransportKind::Pty);
    let workspace = TempWorkspace::new();
    let to = "+12025550187";
    workspace.write_file("case.toml", format!("[[message]]\nto = \"{to}\"\ntext = \"Door code for Ada\"\n"));
    let flags = format!("--port {} --to {to} --delivery-reports --require at-most-once", modem.port);
    workspace.run_command(&format!("run {flags} --scenario case.toml --log a.jsonl")).assert_exit_code(1);
    workspace.run_command("shrink a.jsonl --out small.toml").assert_exit_code(0);
    workspace
        .run_command("replay a.jsonl --outcomes --log b.jsonl")
        .assert_exit_code(1)
        .assert_contains("at-most-once");
    let shared = workspace.read_file("small.toml") + &workspace.read_file("b.jsonl");
    assert!(!shared.contains(to) && !shared.contains("Door"), "{shared}");
}

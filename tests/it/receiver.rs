//! `--receiver`: a second modem shows what arrives.

use std::sync::Arc;

use serde_json::Value;

use crate::modem::{
    Action, Modem, OWN_NUMBER, Script, Submission, TransportKind, accept_submission, encode_text_deliver, write_output,
};
use crate::named_modems::{start_modems, write_named_rig};
use crate::routes::get_counts;
use crate::support::TempWorkspace;

pub const RECEIVER_NUMBER: &str = "+447700900200";
const STRANGER: &str = "+447700900456";
const COUNT_KEYS: [&str; 5] = ["delivered", "lost", "duplicated", "corrupted", "unconfirmed"];
/// Sends the UCS-2 text "mN" to `RECEIVER_NUMBER` for each request, and claims that it was sent.
const EXTERNAL_SENDER: &str = r#"
exec 3<>"$GSMRIG_PORT"
read_result() { while read -r line <&3; do case $line in OK*|*ERROR*) return;; esac; done; }
printf 'ATE0+CMGF=0\r' >&3; read_result
while read -r request; do
    id=${request#*:}; text=${request##*\"m}
    printf 'AT+CMGS=17\r' >&3; read -r _ <&3
    printf '0001000C91447700092000000804006D003%s\032' "${text%%\"*}" >&3; read_result
    echo "{\"id\":${id%%,*},\"state\":\"sent\"}"
done
"#;

/// Returns a sender whose network passes the PDUs that `route_part` returns to `receiver`.
pub fn connect_to_receiver(receiver: &Arc<Modem>, route_part: fn(&Submission) -> Vec<String>) -> Script {
    let receiver = receiver.clone();
    Script::new().on_submission(move |state| {
        let mut receiver = receiver.lock_state();
        for hex in route_part(state.submissions.last().unwrap()) {
            let urc = receiver.receive_message(hex);
            receiver.pending.push_back(urc);
        }
        accept_submission()
    })
}

fn create_workspace(sender_port: &str, receiver_port: &str, texts: &[&str]) -> TempWorkspace {
    let workspace = TempWorkspace::new();
    let [sender_keys, receiver_keys] = [OWN_NUMBER, RECEIVER_NUMBER].map(|number| format!("number = {number:?}"));
    let modems = [("tx", sender_port, sender_keys.as_str()), ("rx", receiver_port, &receiver_keys)];
    write_named_rig(&workspace, &modems, &format!("recipients = [{OWN_NUMBER:?}, {RECEIVER_NUMBER:?}]"));
    let rows: String = texts.iter().map(|text| format!("{RECEIVER_NUMBER},{text}\n")).collect();
    workspace.write_file("texts.csv", format!("to,text\n{rows}"));
    workspace.write_file("sender.sh", EXTERNAL_SENDER);
    workspace
}

fn list_violations(summary: &Value) -> Vec<String> {
    let describe_violation =
        |violation: &Value| format!("{} {}", violation["property"].as_str().unwrap(), violation["message"]);
    let mut violations: Vec<_> = summary["violations"].as_array().unwrap().iter().map(describe_violation).collect();
    violations.sort();
    violations
}

#[test]
fn lost_corrupted_and_duplicated_messages_are_reported_and_replay_without_the_modems() {
    let receiver = Arc::new(Script::new().with_stored_message(STRANGER, "private").start(TransportKind::Pty));
    let initial_state = receiver.get_state();
    let sender = connect_to_receiver(&receiver, |part| match part.text.as_str() {
        "dropped" => vec![encode_text_deliver(STRANGER, "dropped")],
        "corrupted" => vec![encode_text_deliver(OWN_NUMBER, "corrupteX")],
        "twice" => vec![part.encode_arrival(); 2],
        _ => vec![part.encode_arrival()],
    })
    .start(TransportKind::Pty);
    let workspace =
        create_workspace(&sender.port, &receiver.port, &["dropped", "corrupted", "twice", &"long".repeat(50)]);
    let arguments = "--json run --rig rig.toml --receiver rx --scenario texts.csv --delivery-wait 2s --log a.jsonl";
    let summary = workspace.run_command(arguments).assert_exit_code(1).parse_json();
    assert_eq!(get_counts(&summary["delivery"], COUNT_KEYS), [2, 1, 1, 1, 0]);
    assert_eq!(summary["delivery"]["delay"]["count"], 4);
    assert_eq!(list_violations(&summary), ["delivered 1", "intact 2"]);

    let state = receiver.get_state();
    assert_eq!(state.count_commands("AT+CMGS"), 0);
    assert_eq!(state.settings, initial_state.settings);
    let stored = Vec::from_iter(state.store.values().map(|message| (message.hex.clone(), message.read)));
    assert_eq!(stored, ["private", "dropped"].map(|text| (encode_text_deliver(STRANGER, text), false)));
    assert!(!workspace.read_file("a.jsonl").contains("447700094065"), "the log has the stranger's PDU");
    drop((sender, receiver));
    workspace.assert_exact_replay(&summary);
    workspace.run_command("report a.jsonl").assert_contains("2 delivered, 1 lost, 1 corrupted, 1 duplicated");
}

#[test]
fn report_of_delivery_counts_only_if_arrivals_are_unobservable() {
    let [sender, receiver] = start_modems();
    let workspace = create_workspace(&sender.port, &receiver.port, &[]);
    let flags = "--receiver rx --delivery-reports --messages 2 --delivery-wait 500ms";
    let summary = workspace.run_on_bench(&format!("{flags} --log a.jsonl"), 1);
    assert_eq!(workspace.read_events("a.jsonl", "report").len(), 2);
    assert_eq!(get_counts(&summary["delivery"], COUNT_KEYS), [0, 2, 0, 0, 0]);
    assert!(summary["delivery"]["delay"].is_null());
    workspace
        .run_command("report a.jsonl")
        .assert_contains("0 delivered, 2 lost")
        .assert_contains("a status report claimed delivery")
        .assert_contains("`number` and `port` under [modems.rx]");
    workspace.assert_exact_replay(&summary);

    let receiver = Arc::new(receiver);
    let shared_receiver = receiver.clone();
    let sender = Script::new()
        .on_submission(move |state| {
            shared_receiver.lock_state().store_pdu(state.submissions.last().unwrap().encode_arrival());
            accept_submission()
        })
        .start(TransportKind::Pty);
    let summary = create_workspace(&sender.port, &receiver.port, &[]).run_on_bench(flags, 0);
    assert_eq!(get_counts(&summary["delivery"], COUNT_KEYS), [2, 0, 0, 0, 0]);
    assert_eq!(summary["delivery"]["delay"]["count"], 2);
}

#[test]
fn arrivals_from_another_originator_are_noted_with_a_masked_number() {
    let receiver = Arc::new(Script::new().start(TransportKind::Pty));
    let sender = connect_to_receiver(&receiver, |part| {
        vec![encode_text_deliver(STRANGER, &part.text), encode_text_deliver(STRANGER, "private")]
    })
    .start(TransportKind::Pty);
    let workspace = create_workspace(&sender.port, &receiver.port, &["first text", "second text"]);
    let summary = workspace.run_on_bench("--receiver rx --scenario texts.csv --delivery-wait 1s --log a.jsonl", 1);
    let notes = summary["notes"].as_array().unwrap();
    let expected = "2 messages arrived from another originator (+44…456) than `number` under [modems.tx]";
    assert!(notes.len() == 1 && notes[0].as_str().unwrap().contains(expected), "{notes:?}");
    assert!(!workspace.read_file("a.jsonl").contains(STRANGER));
}

#[test]
fn part_that_is_stored_without_a_urc_is_not_counted_as_lost() {
    let receiver = Arc::new(Script::new().start(TransportKind::Pty));
    let shared_receiver = receiver.clone();
    let sender = Script::new()
        .on_submission(move |state| {
            shared_receiver.lock_state().store_pdu(state.submissions[0].encode_arrival());
            accept_submission()
        })
        .start(TransportKind::Pty);
    let workspace = create_workspace(&sender.port, &receiver.port, &[]);
    let summary = workspace.run_on_bench("--receiver rx --messages 1 --delivery-wait 50ms", 0);
    assert_eq!(get_counts(&summary["delivery"], COUNT_KEYS), [0, 0, 0, 0, 1]);
    assert!(summary["notes"][0].as_str().unwrap().starts_with("the receiver `rx`: messages arrived unannounced"));
}

#[test]
fn receiver_that_cannot_work_ends_the_run_without_a_loss() {
    let [sender] = start_modems();
    let locked = Script::new().with_pin("1234").start(TransportKind::Pty);
    let summary = create_workspace(&sender.port, &locked.port, &[]).run_on_bench("--receiver rx", 3);
    assert!(summary["error"].as_str().unwrap().starts_with("the receiver `rx`: the SIM requires its PIN"));
    assert!(sender.get_state().commands.is_empty());

    // It restarts with a locked SIM after the first submission.
    let receiver = Arc::new(Script::new().start(TransportKind::Pty));
    let shared_receiver = receiver.clone();
    let sender = Script::new()
        .on_submission(move |_| {
            shared_receiver.lock_state().pin = Some("1234".to_owned());
            shared_receiver.queue_actions([Action::Restart, write_output("\r\nRDY\r\n")]);
            accept_submission()
        })
        .start(TransportKind::Pty);
    let summary = create_workspace(&sender.port, &receiver.port, &[]).run_on_bench("--receiver rx --messages 1", 3);
    assert_eq!(get_counts(&summary["delivery"], COUNT_KEYS), [0, 0, 0, 0, 1]);
}

#[test]
fn external_sender_is_observed_on_the_bench() {
    let receiver = Arc::new(Script::new().start(TransportKind::Pty));
    let sender =
        connect_to_receiver(&receiver, |part| Vec::from_iter((part.text != "m2").then(|| part.encode_arrival())));
    let sender = sender.start(TransportKind::Pty);
    let workspace = create_workspace(&sender.port, &receiver.port, &["m1", "m2"]);
    let arguments = "--json run --rig rig.toml --receiver rx --scenario texts.csv --delivery-wait 2s --log a.jsonl";
    let summary =
        workspace.run_command(&format!("{arguments} --junit a.xml -- sh sender.sh")).assert_exit_code(1).parse_json();
    assert!(workspace.read_file("a.xml").contains("gsmrig replay a.jsonl</failure>"));
    workspace.run_command("replay a.jsonl -- sh sender.sh").assert_contains("arrivals are not replayed");
    assert_eq!(get_counts(&summary["delivery"], COUNT_KEYS), [1, 1, 0, 0, 0]);
    assert_eq!(list_violations(&summary), ["delivered 2"]);
    assert_eq!(workspace.run_json("replay a.jsonl")["delivery"], summary["delivery"]);
}

#[test]
fn simulated_receiver_follows_the_profile_for_either_kind_of_sender() {
    let workspace = create_workspace("absent-sender", "absent-receiver", &["m1", "m2"]);
    for (delivery, expected) in [
        ("", [2, 0, 0, 0, 0]),
        ("loss = 1.0", [0, 2, 0, 0, 0]),
        ("duplication = 1.0", [2, 0, 2, 0, 0]),
        ("corruption = 1.0", [0, 0, 0, 2, 0]),
    ] {
        workspace.write_file("profile.toml", format!("[send]\nlatency = '1ms'\n[delivery]\ndelay = '4s'\n{delivery}"));
        let flags = "--sim-only --receiver rx --profile profile.toml --scenario texts.csv";
        let built_in = workspace.run_on_bench(flags, 0);
        assert_eq!(get_counts(&built_in["delivery"], COUNT_KEYS), expected, "{delivery}");
        let external = workspace.run_json(&format!("run --rig rig.toml {flags} -- sh sender.sh"));
        assert_eq!(external["delivery"], built_in["delivery"]);
    }
    let summary = workspace.run_on_bench("--sim-only --receiver rx --profile hostile --seed 1 --delivery-reports", 0);
    assert!(summary["delivery"]["delivered"].as_u64().unwrap() > 0);
}

#[test]
fn invalid_receiver_is_rejected_before_any_port_is_written() {
    let [sender, receiver] = start_modems();
    let workspace = create_workspace(&sender.port, &receiver.port, &["hi"]);
    workspace.write_file("other.csv", format!("to,text\n{OWN_NUMBER},hello\n"));
    let assert_rejected = |flags: &str, cause: &str| {
        for command in ["run", "daemon --runs 1"] {
            workspace
                .run_command(&format!("{command} --rig rig.toml {flags}"))
                .assert_exit_code(2)
                .assert_contains(cause);
        }
    };
    assert_rejected("--receiver other", "other");
    assert_rejected("--receiver rx --modem rx", "sends nothing");
    assert_rejected("--receiver rx --loopback", "use one of them");
    assert_rejected("--receiver rx --scenario other.csv", "observes only its own number");
    assert_rejected(&format!("--receiver rx --to {OWN_NUMBER}"), "is not a listed recipient");
    let number = format!("number = {OWN_NUMBER:?}");
    write_named_rig(&workspace, &[("tx", &sender.port, ""), ("rx", &receiver.port, &number)], "");
    assert_rejected("--receiver tx", "needs `number`");
    assert_rejected("--receiver rx --scenario other.csv", "add the sending SIM's `number` under [modems.tx]");
    assert!(sender.get_state().commands.is_empty() && receiver.get_state().commands.is_empty());
}

//! Through the binary, each property can fail with a trace, and `--require` and `--allow` select which are enforced.

use gsmrig::pdu::Submit;
use serde_json::Value;

use crate::support::{CommandOutput, TempWorkspace};

/// The shell functions of a scripted sender. `run_script` adds `one` and `two`, which submit the scenario's messages.
const SHELL_FUNCTIONS: &str = r#"
exec 3<>"$GSMRIG_PORT"
cat >/dev/null
write_pdu() {
    printf 'AT+CMGS=%s\r' "$1" >&3
    until [ "$(dd bs=1 count=1 <&3 2>/dev/null)" = '>' ]; do :; done
    printf '%s\032' "$2" >&3
}
send() {
    write_pdu "$@"
    while read -r line <&3; do case $line in OK*|*ERROR*) break ;; esac; done
}
claim() { printf '{"id":%s,"state":"%s"}\n' "$1" "$2"; }
"#;

fn format_pdu(text: &str) -> String {
    format_length_and_hex(&Submit::split("+447700900123".parse().unwrap(), text, 0).unwrap()[0])
}

fn format_length_and_hex(part: &Submit) -> String {
    let mut hex = Vec::new();
    let length = part.write_hex(&mut hex);
    format!("{length} {}", String::from_utf8(hex).unwrap())
}

fn format_send_command(part: &Submit) -> String {
    format!("send {}; ", format_length_and_hex(part))
}

fn create_two_messages(texts: [&str; 2], faults_of_first: &str) -> TempWorkspace {
    let workspace = TempWorkspace::new();
    let [first, second] = texts.map(|text| format!("[[message]]\nto = '+447700900123'\ntext = '{text}'\n"));
    workspace.write_file(
        "case.toml",
        format!("profile.send.latency = '1ms'\n{first}faults = [{faults_of_first}]\n{second}"),
    );
    workspace
}

fn run_script(workspace: &TempWorkspace, flags: &str, script: &str) -> CommandOutput {
    let [one, two] = ["one", "two"].map(format_pdu);
    workspace.write_file(
        "sender.sh",
        format!("{SHELL_FUNCTIONS}one() {{ send {one}; }}\ntwo() {{ send {two}; }}\n{script}\n"),
    );
    workspace.run_command(&format!("--json run --scenario case.toml --timeout 60s {flags} -- sh sender.sh"))
}

fn list_violated_properties(summary: &Value) -> Vec<&str> {
    summary["violations"].as_array().unwrap().iter().map(|violation| violation["property"].as_str().unwrap()).collect()
}

#[test]
fn each_property_can_fail_with_its_trace_and_can_be_allowed() {
    let sent = "claim 1 sent; claim 2 sent";
    let changed = format!("send {}; two; claim 1 unknown; claim 2 sent", format_pdu("on?"));
    let too_long = format!("send {}00; one; two; {sent}", format_pdu("one"));
    let failures = [
        ("settled", "", "", "one; two; claim 2 sent", "without a verdict on 1 message"),
        ("no-false-sent", "'cms:42'", "", &format!("one; two; {sent}"), "the network has nothing of it"),
        ("no-false-failure", "'sent-but-cms:500'", "", "one; two; claim 1 failed; claim 2 sent", "has all of it"),
        ("no-resend", "", "", &format!("one; one; two; {sent}"), "submitted again"),
        ("intact", "", "", &changed, "reached the network as \"on?\""),
        ("attempt-cap", "'cms:42'", "--max-attempts 1", &format!("one; one; two; {sent}"), "more than the 1 time"),
        ("fifo", "'cms:42'", "--require fifo", &format!("one; one; two; {sent}"), "message 2 was ahead of it"),
        ("protocol", "", "", &too_long, "was declared as 16 octets, but its PDU has 17"),
        ("progress", "", "", "one; claim 1 sent; claim 2 failed", "met no fault"),
        (
            "at-most-once",
            "'sent-but-cms:500'",
            "--require at-most-once",
            &format!("one; one; two; {sent}"),
            "1 duplicate",
        ),
    ];
    for (property, faults, flags, script, expected_detail) in failures {
        let workspace = create_two_messages(["one", "two"], faults);
        let summary = run_script(&workspace, flags, script).assert_exit_code(1).parse_json();
        assert_eq!(list_violated_properties(&summary), [property], "{summary}");
        let violation = &summary["violations"][0];
        assert!(violation["detail"].as_str().unwrap().contains(expected_detail), "{violation}");
        assert!(violation["story"].to_string().contains("AT+CMGS=16"), "{violation}");
        assert_eq!(violation["seed"], summary["seed"]);

        let permissive_flags =
            if flags.starts_with("--require") { String::new() } else { format!("{flags} --allow {property}") };
        let expected_status = if property == "fifo" { "not-checked" } else { "allowed" };
        assert_eq!(
            run_script(&workspace, &permissive_flags, script).assert_exit_code(0).parse_json()["properties"][property],
            expected_status
        );
    }
}

#[test]
fn a_trace_has_the_message_the_at_traffic_the_outcome_and_the_claim() {
    let workspace = create_two_messages(["one", "two"], "'reply-lost'");
    let output = workspace.run_command("run --scenario case.toml --require at-most-once").assert_exit_code(1);
    let mut rest = output.stdout.as_str();
    for line in
        ["\"one\"", "> AT+CMGS=16", "reply-lost: the network has it", "attempt 2", "+CMGS: ", "message 1 is sent"]
    {
        rest = rest
            .split_once(line)
            .unwrap_or_else(|| panic!("`{line}` is missing or out of order in\n{}", output.stdout))
            .1;
    }
    assert!(!output.stdout.contains("message 2"));
}

#[test]
fn identical_messages_of_an_external_sender_are_checked_by_count() {
    let workspace = create_two_messages(["one", "one"], "'cms:42'");
    let run_with = |script| run_script(&workspace, "--require at-most-once", script).parse_json();
    assert_eq!(run_with("one; one; claim 1 failed; claim 2 sent")["verdict"], "pass");
    assert_eq!(run_with("one; one; claim 1 sent; claim 2 failed")["verdict"], "pass");
    assert_eq!(run_with("one; one; one; claim 1 sent; claim 2 sent")["verdict"], "pass");
    assert!(list_violated_properties(&run_with("one; one; claim 1 sent; claim 2 sent")).contains(&"no-false-sent"));
    assert!(
        list_violated_properties(&run_with("one; one; claim 1 failed; claim 2 failed")).contains(&"no-false-failure")
    );
    assert_eq!(
        list_violated_properties(&run_with("one; one; one; one; claim 1 sent; claim 2 sent")),
        ["no-resend", "at-most-once"]
    );
}

#[test]
fn identical_messages_of_the_built_in_sender_are_no_duplicates() {
    let summary =
        create_two_messages(["one", "one"], "'cms:42'").run_json("run --scenario case.toml --require at-most-once");
    assert_eq!([&summary["sent"], &summary["duplicates"]], [2, 0]);
}

#[test]
fn parts_of_a_text_that_repeats_itself_may_come_in_any_order() {
    for text in ["x".repeat(700), format!("{}€{}", "x".repeat(152), "x".repeat(600))] {
        let parts = Submit::split("+447700900123".parse().unwrap(), &text, 0).unwrap();
        let format_send_step = |sequence: usize| format_send_command(&parts[sequence - 1]);
        for (faults, order) in [("'ok', 'cms:42'", &[1, 2, 3, 4, 5, 2][..]), ("", &[5, 4, 3, 2, 1])] {
            let script =
                order.iter().copied().map(format_send_step).collect::<String>() + "two; claim 1 sent; claim 2 sent";
            run_script(&create_two_messages([&text, "two"], faults), "--require at-most-once", &script)
                .assert_exit_code(0);
        }
    }
}

#[test]
fn long_messages_with_a_part_in_common_are_distinguished_by_their_references() {
    let texts = ["1", "2"].map(|zone| format!("{} zone {zone} {}", "a".repeat(160), "z".repeat(200)));
    let format_send_step = |(message, sequence): &(usize, usize)| {
        let parts = Submit::split("+447700900123".parse().unwrap(), &texts[message - 1], *message as u8).unwrap();
        format_send_command(&parts[sequence - 1])
    };
    for order in [[(2, 1), (2, 2), (2, 3), (1, 1), (1, 2), (1, 3)], [(2, 3), (2, 2), (2, 1), (1, 3), (1, 2), (1, 1)]] {
        let workspace = create_two_messages([&texts[0], &texts[1]], "");
        let steps = order.iter().map(format_send_step).collect::<Vec<_>>();
        run_script(&workspace, "--require at-most-once", &(steps.concat() + "claim 1 sent; claim 2 sent"))
            .assert_exit_code(0);
        run_script(&workspace, "--allow progress", &(steps[..3].concat() + "claim 1 failed; claim 2 sent"))
            .assert_exit_code(0);
        let summary = run_script(&workspace, "", &(steps[..3].concat() + "claim 1 sent; claim 2 sent"))
            .assert_exit_code(1)
            .parse_json();
        assert_eq!(
            (list_violated_properties(&summary), &summary["violations"][0]["message"]),
            (vec!["no-false-sent"], &1.into())
        );
    }
}

#[test]
fn a_whole_text_under_a_header_that_declares_another_part_is_not_sent() {
    let text = "x".repeat(200);
    let parts = Submit::split("+447700900123".parse().unwrap(), &text, 7).unwrap();
    let script = parts.iter().map(format_send_command).collect::<String>().replace("0500030702", "0500030703");
    let output =
        run_script(&create_two_messages([&text, "two"], ""), "", &(script + "two; claim 1 sent; claim 2 sent"));
    assert_eq!(list_violated_properties(&output.assert_exit_code(1).parse_json()), ["no-false-sent"]);
}

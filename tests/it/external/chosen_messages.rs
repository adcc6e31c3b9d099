//! Senders that choose their own messages, and declare them and their verdicts on standard output.

use serde_json::json;

use super::*;
use crate::served::ServeProcess;

/// `send TEXT` submits a text once, `report KEY` prints the verdict on it, and `alarm TEXT` does all for one message.
const FUNCTIONS: &str = r#"
ask 'AT+CMGF=1'
send() { printf 'AT+CMGS="%s"\r' "${to:-+447700900123}" >&3; read -r _ <&3; printf '%b\032' "$1" >&3; result; }
report() { if [ $? = 0 ]; then echo "SENT $1"; else echo "FAILED $1"; fi; }
alarm() { echo "QUEUED $1"; send "$1"; report "$1"; }
forever() { n=0; while :; do n=$((n + 1)); "$@" $n; done; }
"#;
const TEXT_PATTERN: &str = "(?<text>.*)";
const ID_PATTERN: &str = r"(?<id>\d+)";

fn format_target(pattern: &str) -> String {
    let matchers = ["queued", "sent", "failed"]
        .map(|key| format!("{key} = {{ output = '^{} {pattern}$' }}\n", key.to_uppercase()));
    format!("[[process]]\nrun = ['sh', '{{here}}/sender.sh']\n[verdict]\n{}", matchers.concat())
}

/// The scenario has one placeholder for each list of `faults`.
fn create_chosen_workspace(pattern: &str, script: &str, faults: &[&str]) -> TempWorkspace {
    let workspace = create_workspace(&format!("{FUNCTIONS}\n{script}"), faults);
    workspace.write_file("sender.toml", format_target(pattern));
    workspace
}

fn run_case(workspace: &TempWorkspace, flags: &str) -> CommandOutput {
    workspace.run_command(&format!("run --json --scenario case.toml --target sender.toml {flags}"))
}

/// Asserts the failed properties, and the numbers of sent, unreachable and unknown messages.
#[track_caller]
fn assert_result(pattern: &str, script: &str, faults: &[&str], properties: &[&str], counts: [u32; 3]) -> Value {
    let output = run_case(&create_chosen_workspace(pattern, script, faults), "");
    let summary = output.assert_exit_code(i32::from(!properties.is_empty())).parse_json();
    assert_eq!(get_failed_properties(&summary), properties, "{script}\n{summary}");
    assert_eq!(json!([summary["sent"], summary["unreachable"], summary["unknown"]]), json!(counts), "{script}");
    summary
}

#[test]
fn a_console_line_may_precede_or_follow_its_submission() {
    for (pattern, step) in [
        (TEXT_PATTERN, r#"alarm "zone $1""#),
        (TEXT_PATTERN, "alarm same"),
        (TEXT_PATTERN, r#"send "zone $1"; status=$?; echo "QUEUED zone $1"; (exit $status); report "zone $1""#),
        (TEXT_PATTERN, r#"send same; status=$?; echo "QUEUED same"; (exit $status); report same"#),
        (ID_PATTERN, r#"echo "QUEUED $1"; send "zone $1"; report $1"#),
        (ID_PATTERN, r#"send same; status=$?; echo "QUEUED $1"; (exit $status); report $1"#),
    ] {
        assert_result(pattern, &format!("step() {{ {step}; }}; forever step"), &["", "'cms:42'", ""], &[], [2, 1, 0]);
    }
}

#[test]
fn several_messages_may_be_open_and_be_sent_in_any_order() {
    for pattern in [TEXT_PATTERN, ID_PATTERN] {
        let script = "for n in 1 2 3; do echo QUEUED $n; done; for n in 3 1 2; do send $n; report $n; done";
        assert_result(pattern, script, &["", "", ""], &[], [3, 0, 0]);
    }
}

#[test]
fn a_verdict_may_precede_its_submission() {
    assert_result(
        ID_PATTERN,
        "step() { echo QUEUED $1; echo SENT $1; send $1; }; step 1; step 2",
        &["", ""],
        &[],
        [2, 0, 0],
    );
}

#[test]
fn each_property_applies() {
    for (step, faults, expected, counts) in [
        ("echo QUEUED $1; send $1; echo SENT $1", "'cms:42'", &["no-false-sent"][..], [3, 0, 0]),
        ("alarm $1", "'sent-but-cms:38'", &["no-false-failure"], [2, 1, 0]),
        ("echo QUEUED $1; send $1; send $1; report $1", "", &["no-resend"], [3, 0, 0]),
        ("alarm $1; [ $1 != 2 ] || send $1", "", &["no-resend"], [3, 0, 0]),
        ("echo QUEUED $1; [ $1 != 2 ] && send $1; report $1", "", &["progress"], [2, 1, 0]),
        ("echo QUEUED $1; send $1 && echo SENT $1", "'cms:42'", &["settled"], [2, 0, 0]),
        ("alarm $1; [ $1 != 2 ] || send undeclared", "", &["intact"], [3, 0, 0]),
        ("echo QUEUED a_$1; send a_$1; report a_$1", "", &["intact", "no-false-sent"], [3, 0, 0]),
    ] {
        let script = format!("ask 'AT+CSCS=\"GSM\"'; step() {{ {step}; }}; step 1; step 2; step 3; sleep 3000");
        assert_result(TEXT_PATTERN, &script, &["", faults, ""], expected, counts);
    }
}

#[test]
fn a_duplicate_after_the_verdict_is_not_taken_for_the_next_message() {
    let script = "step() { echo QUEUED $1; send same; report $1; [ $1 != 2 ] || send same; }; forever step";
    let summary = assert_result(ID_PATTERN, script, &["", "", ""], &["no-resend"], [3, 0, 0]);
    assert_eq!(summary["violations"][0]["message"], 2);
}

#[test]
fn extra_submissions_during_the_last_message_are_checked() {
    for (extra_text, expected) in [("$1", "no-resend"), ("other", "intact")] {
        let script = format!("step() {{ echo QUEUED $1; send $1; send {extra_text}; report $1; }}; forever step");
        let summary = assert_result(TEXT_PATTERN, &script, &[""], &[expected], [1, 0, 0]);
        assert_eq!(summary["submissions"], 2);
    }
}

#[test]
fn a_verdict_with_no_key_applies_to_an_open_message() {
    for (script, expected_properties, expected_sent_count) in [
        ("forever alarm", &[][..], 2),
        ("for n in 1 2 3; do echo QUEUED $n; done; for n in 2 3 1; do send $n; report; done", &[], 2),
        ("step() { echo QUEUED $1; send $1; echo SENT; }; forever step", &["no-false-sent"], 3),
        ("step() { echo QUEUED $1; send $1 && echo SENT; }; step 1; step 2; step 3; sleep 3000", &["settled"], 2),
    ] {
        let workspace = create_chosen_workspace(TEXT_PATTERN, script, &["", "'cms:42'", ""]);
        let target =
            format_target(TEXT_PATTERN).replace("SENT (?<text>.*)$", "SENT").replace("FAILED (?<text>.*)$", "FAILED");
        workspace.write_file("sender.toml", target);
        let summary = run_case(&workspace, "").parse_json();
        assert_eq!(get_failed_properties(&summary), expected_properties, "{script}");
        assert_eq!(summary["sent"], expected_sent_count, "{script}");
    }
}

#[test]
fn a_missing_verdict_is_shown_with_the_unmatched_lines() {
    let script = "alarm a; echo QUEUED b; send b; echo ..SENT b; sleep 3000";
    let summary = assert_result(TEXT_PATTERN, script, &["", ""], &["settled"], [1, 0, 1]);
    assert!(summary["notes"].to_string().contains(r#"matched no [verdict] pattern: \"..SENT b\""#), "{summary}");
}

#[test]
fn a_trace_merges_paced_bytes_and_keeps_every_submission() {
    let script = "ask ATE1; echo QUEUED alarm; for n in 1 2 3; do send alarm; for m in 1 2 3 4 5 6 7 8; do ask AT; done; done; echo FAILED alarm";
    let workspace = create_chosen_workspace(TEXT_PATTERN, script, &["'cms:42', 'sent-but-cms:38', 'cms:42'"]);
    workspace
        .write_file("case.toml", workspace.read_file("case.toml").replace("[profile]", "[profile]\nmodem.baud = 9600"));
    let trace = run_case(&workspace, "").assert_exit_code(1).parse_json()["violations"][0]["story"].to_string();
    assert!(trace.contains("the network has it") && trace.contains(r"< AT\\r\\r\\nOK"), "{trace}");
}

#[test]
fn a_trace_shows_retries_that_are_refused_before_the_prompt() {
    let script = "echo QUEUED a; send a; ask AT+CMGF=0; for n in 1 2; do ask 'AT+CMGS=\"1\"'; done; echo FAILED a";
    let summary = assert_result(TEXT_PATTERN, script, &[""], &["no-false-failure"], [0, 1, 0]);
    assert_eq!(summary["violations"][0]["story"].to_string().matches("ERROR").count(), 2, "{summary}");
}

#[test]
fn a_trace_marks_the_traffic_of_other_messages_as_omitted() {
    let script = "echo QUEUED a; send a; alarm b; echo FAILED a";
    let summary = assert_result(TEXT_PATTERN, script, &["", ""], &["no-false-failure"], [1, 1, 0]);
    assert_eq!(summary["violations"][0]["story"].to_string().matches("lines omitted").count(), 1, "{summary}");
}

#[test]
fn progress_names_the_refused_command_and_not_its_body() {
    let script =
        r#"ask AT+CMGF=0; echo QUEUED a; ask 'AT+CMGS="1"'; printf 'a\032' >&3; sleep 1; ask AT; echo FAILED a"#;
    let summary = assert_result(TEXT_PATTERN, script, &[""], &["progress"], [0, 1, 0]);
    let detail = summary["violations"][0]["detail"].as_str().unwrap();
    assert!(detail.contains("AT+CMGS") && detail.contains("+CMS ERROR: 304"), "{detail}");
}

#[test]
fn an_undeclared_submission_is_not_taken_for_the_next_message() {
    let script = "alarm a; to=+447700900999; send other; to=; alarm b";
    let summary = assert_result(TEXT_PATTERN, script, &["", ""], &["intact"], [2, 0, 0]);
    assert!(summary["violations"][0]["detail"].as_str().unwrap().contains("never queued"));
}

#[test]
fn a_reply_is_no_message_of_the_scenario_whether_or_not_it_is_declared() {
    for (script, expected_count) in
        [("alarm a; alarm pong; alarm b", 2), ("alarm a; send pong; alarm b", 2), ("send pong", 0)]
    {
        let workspace = create_chosen_workspace(TEXT_PATTERN, &format!("sleep 5; {script}; sleep 3000"), &["", ""]);
        let inbound = "[[incoming]]\nfrom = '+447700900123'\ntext = 'ping'\nreply = 'pong'";
        workspace.write_file("case.toml", workspace.read_file("case.toml") + inbound);
        let summary = run_case(&workspace, "").assert_exit_code(0).parse_json();
        assert_eq!(json!([summary["sent"], summary["submissions"]]), json!([expected_count, expected_count + 1]));
    }
}

#[test]
fn a_captured_recipient_is_checked() {
    let pattern = r"(?<text>\w+)(?: to (?<to>\S+))?";
    let script = "echo QUEUED a to 07700900123; send a; report a; echo QUEUED b to +447700900999; send b; report b";
    let summary = assert_result(pattern, script, &["", ""], &["intact", "no-false-sent"], [2, 0, 0]);
    assert_eq!(summary["violations"][0]["message"], 2);
}

#[test]
fn line_ends_are_a_corruption_unless_the_target_declares_them() {
    let workspace = create_chosen_workspace(TEXT_PATTERN, r"echo QUEUED a; send 'a\r\n\r\n'; report a", &[""]);
    assert!(get_failed_properties(&run_case(&workspace, "").assert_exit_code(1).parse_json()).contains(&"intact"));
    workspace.write_file("sender.toml", format_target(TEXT_PATTERN) + "[text]\ntrailing_newline = true");
    run_case(&workspace, "").assert_exit_code(0);
    let given_message = r#"read -r _; send 'm1\r'; claim 1 sent"#;
    workspace.write_file("sender.sh", format!("{MODEM_FUNCTIONS}{FUNCTIONS}{given_message}"));
    workspace.write_file("sender.toml", "text.trailing_newline = true\n[[process]]\nrun = ['sh', '{here}/sender.sh']");
    run_case(&workspace, "").assert_exit_code(0);
}

#[test]
fn noise_and_resets_cause_no_false_verdict() {
    for (damaged_step, counts) in [
        (r"printf '\377\0z~'; alarm 'zone 2'", [3, 0, 0]),
        (r"printf '\033[32mQUEUED zone 2\033[0m\r\n'; send 'zone 2'; printf 'SENT zone 2\376\n'", [3, 0, 0]),
        (r"printf 'QUEUED zo\377ne 2\n'; send 'zone 2'; report 'zone 2'", [3, 0, 0]),
        (r"printf 'QU\377UED zone 2\n'; send 'zone 2'; report 'zone 2'", [3, 0, 0]),
        (r"printf 'QUEUED zo'; echo boot v1; alarm 'zone 2'", [3, 0, 0]),
        (r"printf 'QUEUED zo\r\n'; echo boot v1; alarm 'zone 2'", [3, 0, 0]),
        (r"printf 'QUEUED zo\0\376other banner\n'; alarm 'zone 2'", [3, 0, 0]),
        (r"echo QUEUED zone 2; send 'zone 2'; printf 'SENT zo'; echo boot v1", [3, 0, 0]),
        (r"echo QUEUED zone 2; send 'zone 2'; printf 'SE'; echo boot v1", [2, 0, 1]),
        (r"echo QUEUED zone 2; send 'zone 2'; printf 'SEN\377\n'", [2, 0, 1]),
        (r"echo QUEUED zone 2; send 'zone 2'; echo 'SENT zoother banner'", [2, 0, 1]),
    ] {
        let script = format!("echo boot v1; echo SENT earlier; alarm 'zone 1'; {damaged_step}; alarm 'zone 3'");
        assert_result(TEXT_PATTERN, &script, &["", "", ""], &[], counts);
    }
}

#[test]
fn noise_between_lines_hides_no_missing_verdict() {
    let script = r"alarm 1; echo QUEUED 2; send 2; printf '\377x\n'; alarm 3; sleep 3000";
    assert_result(TEXT_PATTERN, script, &["", "", ""], &["settled"], [2, 0, 1]);
}

#[test]
fn the_scenario_ends_at_an_exit_or_after_an_idle_time() {
    assert_result(TEXT_PATTERN, "alarm a", &["", ""], &[], [1, 0, 0]);
    let summary = assert_result(TEXT_PATTERN, "alarm a; echo QUEUED b; send b", &["", ""], &["settled"], [1, 0, 1]);
    assert!(summary["violations"][0]["detail"].as_str().unwrap().contains("exited with status 0"));
    let script = "alarm a; for n in 1 2 3; do sleep 50; ask AT; echo idle; done; alarm b";
    let workspace = create_chosen_workspace(TEXT_PATTERN, script, &["", ""]);
    for (flags, expected_count) in [("", 1), ("--observe-for 3m", 2)] {
        let summary = run_case(&workspace, flags).assert_exit_code(0).parse_json();
        assert_eq!(summary["sent"], expected_count);
        let notes = summary["notes"].to_string();
        assert_eq!(
            notes.contains("only 1 of 2 messages") && notes.contains("raise --observe-for"),
            expected_count == 1
        );
    }
}

#[test]
fn a_crash_that_loses_a_queued_message_violates_no_loss() {
    let script = "[ -e started ] || { : >started; alarm first; }; alarm second; sleep 3000";
    assert_result(TEXT_PATTERN, script, &["'crash:after-submit'", ""], &["no-loss"], [1, 0, 1]);
}

#[test]
fn a_pattern_that_never_matches_is_an_error_that_shows_the_output() {
    for (script, expected) in [
        ("echo Sending a; send a; echo SENT a", "no line matched the pattern of `queued`"),
        ("echo QUEUED a; send a; echo Sending done", "no line matched the pattern of `sent`"),
        ("echo QUEUED a; send a; echo SENT Sending", "had the text or id of a queued message"),
    ] {
        let workspace = create_chosen_workspace(TEXT_PATTERN, script, &[""]);
        let summary = run_case(&workspace, "")
            .assert_exit_code(3)
            .assert_contains(expected)
            .assert_contains("Sending")
            .parse_json();
        assert_eq!(summary["verdict"], "error");
    }
}

#[test]
fn an_invalid_target_is_shown_at_its_location() {
    let workspace = create_chosen_workspace(TEXT_PATTERN, "", &[""]);
    let valid_target = format_target(TEXT_PATTERN);
    for (original, replacement, location, cause) in [
        ("^SENT (?<text>.*)", "^SENT (?<text>.*", "5:19", "not a regular expression"),
        ("^QUEUED (?<text>.*)", "^QUEUED", "4:21", "needs a group"),
        ("failed = { output = '^FAILED (?<text>.*)", "delivered = { output = '^DELIVERED", "6:24", "needs a group"),
        ("^SENT (?<text>.*)", "^SENT (?<id>.*)", "5:19", "must capture `text`"),
        ("^QUEUED (?<text>.*)", "^QUEUED (?<txt>.*)", "4:21", "`txt` is not a known group"),
        ("sent = { output", "sent = { file", "5:8", "each matcher is"),
        ("sent = ", "unknown = ", "4:10", "also needs `sent`"),
        ("[verdict]", "[[submit]]\nline = 'x'\n[verdict]", "3:1", "takes no [[submit]]"),
    ] {
        workspace.write_file("sender.toml", valid_target.replace(original, replacement));
        run_case(&workspace, "")
            .assert_exit_code(2)
            .assert_contains(&format!("sender.toml:{location}"))
            .assert_contains(cause);
    }
}

#[test]
fn a_sweep_shrinks_to_a_case_whose_log_replays_and_reports() {
    let workspace = create_chosen_workspace(
        TEXT_PATTERN,
        r#"step() { echo "QUEUED zone $1"; send "zone $1"; echo "SENT zone $1"; }; forever step"#,
        &[],
    );
    workspace
        .run_command("sweep --target sender.toml --profile flaky --seed 1 --seeds 4 --messages 8 --out shrunk.toml")
        .assert_exit_code(1);
    assert_eq!(workspace.read_file("shrunk.toml").matches("[[message]]").count(), 1);
    let output = workspace.run_command("run --scenario shrunk.toml --target sender.toml --log run.jsonl");
    output.assert_exit_code(1).assert_contains("no-false-sent").assert_contains(r#"123: "zone 1""#);
    workspace
        .run_command("replay run.jsonl --target sender.toml")
        .assert_exit_code(0)
        .assert_contains("exact: the program");
    assert_eq!(workspace.run_json("replay run.jsonl")["verdict"], "fail");
    workspace.run_command("replay run.jsonl --outcomes --target sender.toml").assert_exit_code(1);
    workspace.run_command("report run.jsonl --csv attempts.csv --html report.html").assert_contains("no-false-sent");
    assert!(workspace.read_file("report.html").contains("zone 1"));
}

#[test]
fn a_log_with_fewer_messages_than_placeholders_replays_exactly() {
    let workspace = create_chosen_workspace(TEXT_PATTERN, "alarm a; sleep 3000", &["", "", ""]);
    run_case(&workspace, "--log run.jsonl").assert_exit_code(0);
    assert_eq!(workspace.run_json("replay run.jsonl --target sender.toml")["replay"], "exact");
    assert_eq!(workspace.run_json("report run.jsonl")["messages"], 1);
}

#[test]
fn only_the_scenarios_messages_reach_a_real_modem() {
    let mut modem = ServeProcess::start(TempWorkspace::new(), "--pty modem --profile instant");
    let port = modem.workspace.get_path("modem");
    let script = r#"step() { send "zone $1"; status=$?; echo "QUEUED zone $1"; (exit $status); report "zone $1"; }; forever step"#;
    let workspace = create_chosen_workspace(TEXT_PATTERN, script, &[]);
    workspace.write_file("rig.toml", "[guard]\nrecipients = ['+447700900123']\nmin_gap = '0s'");
    workspace.write_file("route.toml", "route = { mode = 'alternate', real = 1, sim = 1 }\nsend.latency = '10ms'");
    let flags = format!("--rig rig.toml --port {} --profile route.toml --messages 2", port.display());
    let summary = workspace.run_json(&format!("run --target sender.toml {flags} --log run.jsonl"));
    assert_eq!(json!([summary["sent"], summary["real_submissions"]]), json!([2, 1]));
    assert_eq!(workspace.read_events("run.jsonl", "billed")[0]["piece"], json!({ "start": 0, "end": 6 }));
    assert_eq!(workspace.run_json("replay run.jsonl")["replay"], "judged");
    modem.stop().assert_contains("zone 1");
}

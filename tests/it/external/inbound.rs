//! Inbound messages and delivery claims in the JSON protocol and in target files.

use serde_json::json;

use super::*;

const INCOMING: &str = "[[incoming]]\nfrom = '+447700900123'\ntext = 'ping'\nat = '10m'\n";
/// `receive` waits for a message in text mode, and stores its text in `$text`.
const RECEIVE_FUNCTION: &str = r#"receive() {
    ask 'AT+CMGF=1;+CNMI=2,2'; while read -r line <&3; do case $line in +CMT:*) break;; esac; done
    read -r text <&3; text=${text%?}; ask 'AT+CMGF=0'
}"#;

fn create_inbound_workspace(script: &str, incoming_keys: &str) -> TempWorkspace {
    let workspace = create_workspace(&format!("{RECEIVE_FUNCTION}\n{script}"), &[]);
    workspace.write_file("case.toml", format!("{FAST_CASE_HEADER}{INCOMING}{incoming_keys}"));
    workspace
}

#[test]
fn a_json_program_reports_and_answers_an_inbound_message_before_its_input_ends() {
    let report = r#"echo "{\"received\":{\"from\":\"+447700900123\",\"text\":\"$text\"}}""#;
    let script = format!("(receive; {report}; submit 7) & cat; kill $! 2>/dev/null; exit 0");
    let summary =
        run_sender_script(&create_inbound_workspace(&script, "reply = '^m7$'"), "").assert_exit_code(0).parse_json();
    assert_eq!(
        (&summary["properties"]["receive-once"], &summary["properties"]["reply-once"]),
        (&json!("pass"), &json!("pass"))
    );
}

#[test]
fn a_stray_submission_fails_a_scenario_with_only_inbound_messages() {
    let script = "(receive; submit 7; submit 8) & cat; kill $! 2>/dev/null; exit 0";
    let summary = run_sender_script(&create_inbound_workspace(script, "reply = '^m7$'"), "").parse_json();
    assert_eq!(get_failed_properties(&summary), ["intact"]);
}

#[test]
fn a_property_that_cannot_be_decided_is_listed_as_not_checked() {
    let summary = run_sender_script(&create_inbound_workspace("cat", ""), "").assert_exit_code(0).parse_json();
    assert_eq!(summary["properties"]["receive-once"], "not-checked");
    let summary = run_sender_script(&create_inbound_workspace("cat", "reply = 'a'"), "--deadline 5m")
        .assert_exit_code(0)
        .parse_json();
    assert_eq!(summary["properties"]["reply-once"], "not-checked");
}

#[test]
fn a_target_with_a_received_pattern_must_report_each_message() {
    for (script, expected_properties) in [("receive; echo \"got $text\"; cat", &[][..]), ("cat", &["receive-once"])] {
        let workspace = create_inbound_workspace(script, "");
        workspace.write_file(
            "target.toml",
            "[[process]]\nrun = ['sh', '{here}/sender.sh']\n[verdict]\nreceived.output = '^got {text}$'",
        );
        let summary = workspace.run_command("--json run --scenario case.toml --target target.toml").parse_json();
        assert_eq!(get_failed_properties(&summary), expected_properties);
    }
}

#[test]
fn a_delivery_claim_is_checked_and_implies_a_missing_verdict() {
    let workspace = create_workspace("send() { submit $1; claim $id delivered; }; each", &[""]);
    let summary = run_sender_script(&workspace, "").parse_json();
    assert_eq!((get_failed_properties(&summary), &summary["sent"]), (vec!["no-false-delivered"], &json!(1)));
}

#[test]
fn invalid_reports_and_patterns_are_named() {
    let workspace = create_workspace(r#"echo '{"received":{"from":1}}'; cat"#, &[""]);
    run_sender_script(&workspace, "").assert_exit_code(1).assert_contains("needs the strings `from` and `text`");
    for (table, location, error) in [
        ("[verdict]\nreceived = { output = 'got (' }", ":4:23", "not a regular expression"),
        ("[verdict]\nreceived = { output = 'got {from}' }", ":4:23", "needs `{text}`"),
        ("[verdict]\ndelivered = { output = 'delivered' }", ":4:24", "needs `{id}`"),
        ("[[incoming]]\nreply = '[a'", ":4:9", "not a regular expression"),
        ("[[incoming]]\ntext = 'a'\nmax_parts = 2", ":3:1", "exclude `text`"),
    ] {
        workspace.write_file("target.toml", format!("[[process]]\nrun = ['sh']\n{table}"));
        workspace
            .run_command("targets target.toml")
            .assert_exit_code(2)
            .assert_contains(location)
            .assert_contains(error);
    }
}

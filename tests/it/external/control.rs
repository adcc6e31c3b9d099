//! `$GSMRIG_CONTROL` under virtual time.

use serde_json::json;

use super::*;

/// `control REQUEST` sends one request, and prints its response to standard error.
const CONTROL_FUNCTION: &str = r#"
control() { python3 -S -c '
import os, socket, sys
connection = socket.socket(socket.AF_UNIX)
connection.connect(os.environ["GSMRIG_CONTROL"])
connection.sendall(sys.argv[1].encode() + b"\n")
sys.stderr.write(connection.makefile().readline())' "$1"; }
"#;

#[test]
#[ignore = "needs python3"]
fn control_requests_are_reproducible() {
    let script = format!(
        r#"{CONTROL_FUNCTION}
        control '{{"command":"reset"}}'; sleep 100; ask ATE0
        control '{{"command":"faults","outcomes":["cms:42"]}}'
        {CORRECT_SENDER}
        control '{{"command":"network"}}' 2> network"#
    );
    let workspace = create_workspace(&script, &["", ""]);
    let summaries = [0, 1].map(|_| run_sender_script(&workspace, "").assert_exit_code(0).parse_json());
    assert_eq!(summaries[0]["digest"], summaries[1]["digest"]);
    assert_eq!((&summaries[0]["outcomes"], &summaries[0]["notes"]), (&json!({ "ok": 2, "cms:42": 1 }), &Value::Null));
    assert_eq!(serde_json::from_str::<Value>(&workspace.read_file("network")).unwrap()["messages"][1]["text"], "m2");
}

#[test]
#[ignore = "needs python3"]
fn an_outage_excuses_a_failure_and_switching_the_modem_off_does_not() {
    for (request, failed_properties) in
        [(r#"{"command":"outage","lasts":"1h"}"#, &[][..]), (r#"{"command":"power","state":"off"}"#, &["progress"])]
    {
        let script = format!("{CONTROL_FUNCTION}control '{request}'; send() {{ claim $id failed; }}; each");
        let summary = run_sender_script(&create_workspace(&script, &[""]), "").parse_json();
        assert_eq!(get_failed_properties(&summary), failed_properties, "{request}");
    }
}

#[test]
#[ignore = "needs python3"]
fn a_senders_own_restart_of_the_modem_excuses_no_failure() {
    let toggle = r#"control '{"command":"power","state":"toggle"}'"#;
    for restart in [r#"control '{"command":"reset"}'"#.to_owned(), format!("{toggle}; {toggle}")] {
        let functions = format!("{CONTROL_FUNCTION}restart() {{ {restart}; sleep 5; ask ATE0; }}; restart");
        for (send, failed_properties) in [
            ("restart; claim $id failed", &["progress"][..]),
            ("if submit $1; then claim $id sent; else claim $id failed; restart; fi", &[]),
        ] {
            let workspace = create_workspace(&format!("{functions}; send() {{ {send}; }}; each"), &["'cms:42'", ""]);
            assert_eq!(
                get_failed_properties(&run_sender_script(&workspace, "").parse_json()),
                failed_properties,
                "{send}"
            );
        }
    }
}

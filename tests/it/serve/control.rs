//! The control socket.

use std::io::Write;
use std::os::unix::fs::PermissionsExt;

use serde_json::json;

use super::{create_instant_workspace, start_with_faults};
use crate::served::{OK, PROMPT, RECIPIENT, SENT, ServeProcess, encode_submission};

const QUERY: &str = r#"{"command":"network"}"#;

#[test]
fn the_ready_line_names_both_addresses_and_the_socket_is_private() {
    let mut served = ServeProcess::start_with_profile("", "--control control");
    let ready: serde_json::Value = serde_json::from_str(&served.wait_for_output("\"ready\"")).unwrap();
    assert_eq!(ready, json!({ "ready": true, "port": "modem", "control": "control", "recipients": [], "seed": "1" }));
    let path = served.workspace.get_path("control");
    assert_eq!(path.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    let second = served.workspace.run_command("serve --unix other --control control").assert_exit_code(2);
    second.assert_contains("control already exists");
    served.stop().assert_exit_code(0);
    assert!(!path.exists() && !served.workspace.get_path("other").exists());
}

#[test]
fn a_query_has_the_message_that_was_written_just_before_it() {
    for address in ["--pty modem", "--unix modem"] {
        let served = ServeProcess::start(
            create_instant_workspace(),
            &format!("{address} --profile profile.toml --control control"),
        );
        let mut client = served.connect_configured();
        let mut control = served.connect_control();
        for index in 0..30 {
            for (sequence, text) in [(2, format!("{index}")), (1, "number ".to_owned())] {
                let (command, body) = encode_submission(&text, Some((index, sequence, 2)), |_| {});
                client.send_command(&command, PROMPT);
                client.write(&body);
                let response = control.send_request(&format!(r#"{{"command":"network","since":{index}}}"#));
                if sequence == 2 {
                    assert_eq!((&response["messages"], &response["incomplete"]), (&json!([]), &json!(1)));
                } else {
                    let message = &response["messages"][0];
                    assert_eq!(
                        (&message["to"], &message["text"]),
                        (&json!(RECIPIENT), &json!(format!("number {index}")))
                    );
                }
                client.expect_response(SENT);
            }
        }
    }
}

#[test]
fn injected_faults_precede_those_of_the_scenario() {
    let served = start_with_faults(&[("listed", "'cms:21'")], "--unix modem --control control");
    let mut client = served.connect_configured();
    let mut control = served.connect_control();
    control.send_request(r#"{"command":"faults","outcomes":["cms:42","no-prompt"]}"#);
    control.send_request(r#"{"command":"faults","outcomes":["sent-but-cms:500"]}"#);
    client.send_text("a", "|+CMS ERROR: 42|");
    client.send_command("AT+CMGS=20\rAT\r", OK);
    client.send_text("b", "|+CMS ERROR: 500|");
    client.send_text("c", "|+CMS ERROR: 21|");
    let response = control.send_request(QUERY);
    assert_eq!((&response["total"], &response["messages"][0]["text"]), (&json!(1), &json!("b")));
}

#[test]
fn reset_and_power_restart_the_modem_and_lose_no_inbound_message() {
    let served =
        ServeProcess::start_with_profile("[modem]\nquirks = ['stuck-at-prompt']\n", "--control control --speed 1000");
    let mut client = served.connect();
    let mut control = served.connect_control();
    client.send_command("AT\r", "AT\r|> ");
    control.send_request(r#"{"command":"reset"}"#);
    client.expect_response("\u{ff}|RDY|");
    client.send_command("ATE0\r", "ATE0\r|OK|");
    control.send_request(r#"{"command":"power","state":"on"}"#);
    client.send_command("AT\r", OK);
    control.send_request(r#"{"command":"power","state":"toggle"}"#);
    client.write("AT\r");
    control.send_request(r#"{"command":"incoming","from":"+447700900456","text":"while off"}"#);
    control.send_request(r#"{"command":"reset"}"#);
    control.send_request(r#"{"command":"power","state":"on"}"#);
    client.expect_response("\u{ff}|RDY|");
    client.send_command("AT+CMGF=1;+CMGL\r", "AT+CMGF=1;+CMGL\r|+CMGL: 1,~|while off||OK|");
}

#[test]
fn an_outage_refuses_submissions_until_it_is_ended() {
    let served = ServeProcess::start_with_profile("", "--control control");
    let mut client = served.connect_configured();
    for (duration, response) in [("1h", "|+CMS ERROR: 331|"), ("0s", SENT)] {
        served.connect_control().send_request(&format!(r#"{{"command":"outage","lasts":"{duration}"}}"#));
        client.send_text("x", response);
    }
}

#[test]
fn each_bad_request_gets_one_error_and_the_connection_stays_usable() {
    let served = ServeProcess::start_with_profile("", "--control control");
    let mut control = served.connect_control();
    let overlong = "x".repeat(600 << 10);
    for (request, error) in [
        ("reset", "invalid request: expected value"),
        ("7", "expected an object"),
        ("{}", "missing field `command`"),
        (r#"{"command":"rest"}"#, "unknown variant `rest`"),
        (r#"{"command":"reset","hard":true}"#, "unknown field `hard`"),
        (r#"{"command":"faults","outcomes":["ok","reply-lots"]}"#, "did you mean `reply-lost`?"),
        (r#"{"command":"faults","outcomes":["crash:at-prompt"]}"#, "kills the sender"),
        (r#"{"command":"outage","lasts":30}"#, "has no unit"),
        (r#"{"command":"incoming","from":"+447700900456"}"#, "missing field `text`"),
        (&overlong, "over the limit of 256 KiB"),
    ] {
        let response = control.exchange_line(request);
        assert!(response["ok"] == false && response["error"].as_str().unwrap().contains(error), "{response}");
    }
    control.stream.get_mut().write_all(b"\r\n\n").unwrap();
    assert_eq!(control.send_request(&format!("\u{feff}{QUERY}\r"))["total"], 0);
}

#[test]
fn pipelined_requests_are_all_answered_after_the_end_of_input() {
    const REQUEST_COUNT: usize = 5000;
    let served = ServeProcess::start_with_profile("", "--control control");
    let control = served.connect_control();
    let mut writer = control.stream.get_ref().try_clone().unwrap();
    let thread = std::thread::spawn(move || {
        writer.write_all([QUERY; REQUEST_COUNT].join("\n").as_bytes()).unwrap();
        writer.shutdown(std::net::Shutdown::Write).unwrap();
    });
    let responses = std::io::read_to_string(control.stream).unwrap();
    thread.join().unwrap();
    assert_eq!(responses.lines().filter(|line| line.contains("\"ok\":true")).count(), REQUEST_COUNT);
}

//! `gsmrig serve`: its addresses, its faults, its summary and its log.

mod control;
mod programs;

use std::fs;
use std::io::Write;
use std::os::unix::fs::PermissionsExt;

use rustix::process::Signal;
use rustix::pty::{OpenptFlags, grantpt, openpt, ptsname, unlockpt};
use serde_json::{Value, json};

use crate::modem::{Script, TransportKind, accept_submission, refuse_submission};
use crate::served::{Client, ERROR, INSTANT_PROFILE, OK, PROMPT, RECIPIENT, SENT, ServeProcess, encode_submission};
use crate::support::{TempWorkspace, wait_until};

const LOCKED_SIM: &str = "[sim]\nstate = \"pin\"\npin = \"73915824\"\n";

fn create_instant_workspace() -> TempWorkspace {
    let workspace = TempWorkspace::new();
    workspace.write_file("profile.toml", INSTANT_PROFILE);
    workspace
}

fn start_with_faults(messages: &[(&str, &str)], flags: &str) -> ServeProcess {
    let workspace = create_instant_workspace();
    let format_message = |(text, faults): &(&str, &str)| {
        format!("[[message]]\nto = \"{RECIPIENT}\"\ntext = \"{text}\"\nfaults = [{faults}]\n")
    };
    workspace.write_file("case.toml", messages.iter().map(format_message).collect::<String>());
    ServeProcess::start(workspace, &format!("--profile profile.toml --scenario case.toml {flags}"))
}

fn get_counts(summary: &Value) -> Value {
    ["messages", "sent", "unreachable", "submissions", "duplicates", "incomplete"]
        .map(|key| summary[key].clone())
        .into()
}

fn encode_part(text: &str, reference: u16, sequence: u8, total: u8) -> (String, String) {
    encode_submission(text, Some((reference, sequence, total)), |_| {})
}

#[test]
fn clients_reconnect_at_each_address_which_is_removed_at_exit() {
    for (address_flag, signal) in
        [("--pty modem", Signal::INT), ("--unix modem", Signal::HUP), ("--tcp 0", Signal::TERM)]
    {
        let mut served =
            ServeProcess::start(create_instant_workspace(), &format!("{address_flag} --profile profile.toml"));
        served.connect_configured().send_text("one", SENT);
        served.connect().send_text("two\r", SENT);
        served.wait_for_output(&format!("sent to {RECIPIENT}: two\\r"));
        assert!(!address_flag.contains("tcp") || served.address.starts_with("tcp://127.0.0.1:"));
        let summary = served.stop_with_signal(signal).assert_exit_code(0).parse_json();
        assert_eq!((get_counts(&summary), &summary["verdict"]), (json!([2, 2, 0, 2, 0, 0]), &json!("pass")));
        assert_eq!(summary["properties"]["intact"], "not-checked");
        assert!(served.workspace.get_path("modem").symlink_metadata().is_err());
        assert_eq!(served.workspace.run_json("replay log.jsonl")["digest"], summary["digest"]);
    }
}

#[test]
fn firmware_connects_over_a_serial_line() {
    let master = openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC).unwrap();
    grantpt(&master).and_then(|()| unlockpt(&master)).unwrap();
    let device = ptsname(&master, []).unwrap().into_string().unwrap();
    let mut served = ServeProcess::start(
        create_instant_workspace(),
        &format!("--serial {device} --baud 9600 --profile profile.toml"),
    );
    let mut firmware = Client::from_descriptor(master);
    firmware.send_commands(&[
        ("ATE0+CMGF=1\r\n", "~|OK|"),
        ("AT+CMGS=\"+447700900123\"\r\n", PROMPT),
        ("tank full\x1a\r\n", SENT),
    ]);
    served.wait_for_output(": tank full");
    drop(firmware);
    wait_until("the summary", || served.workspace.read_file("out").ends_with('\n').then_some(()));
    served.stop().assert_exit_code(3).assert_contains("the device is disconnected");
}

#[test]
fn terminal_mode_defaults_to_600() {
    for (flag, expected_mode) in [("", 0o600), ("--pty-mode 660", 0o660)] {
        let served = ServeProcess::start(TempWorkspace::new(), &format!("--pty modem {flag}"));
        assert_eq!(
            fs::metadata(served.workspace.get_path("modem")).unwrap().permissions().mode() & 0o777,
            expected_mode
        );
    }
}

#[test]
fn invalid_flags_are_rejected_and_create_no_file() {
    let workspace = TempWorkspace::new();
    workspace.write_file("existing", "content");
    std::os::unix::fs::symlink("nowhere", workspace.get_path("dangling")).unwrap();
    for (flags, cause) in [
        ("--pty existing", "never replaced"),
        ("--pty dangling", "never replaced"),
        ("--unix existing", "never replaced"),
        ("--pty no/such/directory", "no/such/directory"),
        ("--serial existing", "not a serial device"),
        ("--tcp 70000", "0 to 65535"),
        ("", "--pty"),
        ("--pty modem --tcp 0", "cannot be used with"),
        ("--pty modem --log existing", "never overwritten"),
        ("--pty modem --replay existing", "existing"),
        ("--pty modem --profile bench", "needs a real modem"),
        ("--pty modem --port existing", "listed recipients"),
        ("--pty modem --port existing --to +447700900123 --speed 5", "real modem"),
        ("--pty modem --require settled", "does not see"),
    ] {
        workspace.run_command(&format!("serve {flags}")).assert_exit_code(2).assert_contains(cause);
    }
    assert_eq!(workspace.read_file("existing"), "content");
    assert_eq!(fs::read_dir(workspace.get_directory()).unwrap().count(), 2);
}

#[test]
fn a_scenarios_faults_reach_a_programs_own_texts_in_order() {
    let mut served =
        start_with_faults(&[("a", "'no-prompt', 'cms:42'"), ("b", ""), ("c", "'sent-but-cms:500'")], "--unix modem");
    let mut client = served.connect_configured();
    client.write("AT+CMGS=20\r");
    served.wait_for_output("fault injected: no-prompt");
    for (text, reply) in [("x", "|+CMS ERROR: 42|"), ("y", SENT), ("z", "|+CMS ERROR: 500|"), ("z", SENT)] {
        client.send_text(text, reply);
    }
    assert_eq!(
        get_counts(&served.stop().assert_exit_code(0).assert_contains("not sent to").parse_json()),
        json!([3, 2, 1, 4, 1, 0])
    );
}

#[test]
fn scenario_texts_get_their_own_faults() {
    let served = start_with_faults(&[("a", "'cms:42'"), ("b", "'cms:41', 'cms:38'")], "--unix modem");
    let mut client = served.connect_configured();
    for (text, reply) in [("b", "~41|"), ("a", "~42|"), ("a", SENT), ("b", "~38|"), ("b", SENT)] {
        client.send_text(text, reply);
    }
}

#[test]
fn a_logs_outcomes_reach_another_program_in_order() {
    let workspace = TempWorkspace::new();
    workspace
        .run_command("run --profile mixed-errors --seed 5 --messages 12 --length 20 --log first.jsonl")
        .assert_exit_code(0);
    let list_outcomes = |events: Vec<Value>| events.iter().map(|event| event["outcome"].clone()).collect::<Vec<_>>();
    let logged = list_outcomes(workspace.read_events("first.jsonl", "submission"));
    assert!(logged.iter().any(|outcome| outcome != "ok"));
    let mut served = ServeProcess::start(workspace, "--unix modem --replay first.jsonl --speed 1000");
    let mut client = served.connect_configured();
    for (index, outcome) in logged.iter().enumerate() {
        client.send_text(&format!("text {index}"), if outcome == "ok" { SENT } else { "|~ERROR~|" });
    }
    served.stop().assert_exit_code(0);
    assert_eq!(list_outcomes(served.workspace.read_events("log.jsonl", "submission")), logged);
}

#[test]
fn faults_never_stop_for_a_repeated_text() {
    let served = ServeProcess::start_with_profile("[send.outcomes]\n\"cms:42\" = 1.0\n", "");
    let mut client = served.connect_configured();
    (0..50).for_each(|_| _ = client.send_text("again", "|+CMS ERROR: 42|"));
}

#[test]
fn unplugged_port_is_removed_and_recreated() {
    for address_flag in ["--pty modem", "--tcp 0"] {
        let served = start_with_faults(&[("a", "'unplug:1s'")], address_flag);
        let mut client = served.connect_configured();
        client.send_text("x", "");
        assert_eq!(client.read(), 0);
        served.wait_for_output("the port opens");
        served.connect().send_command("AT\r", "AT\r|OK|");
    }
    let mut served = start_with_faults(&[("a", "'unplug:1h'")], "--pty modem");
    served.connect_configured().send_text("x", "");
    served.wait_for_output("the port is lost");
    assert!(served.workspace.get_path("modem").symlink_metadata().is_err());
    served.stop().assert_exit_code(0);
}

#[test]
fn duplicates_and_incomplete_messages_are_reported() {
    let mut served = ServeProcess::start_with_profile("", "--require at-most-once");
    let mut client = served.connect_configured();
    let same_first_part = [
        encode_part("Dear ", 1, 1, 2),
        encode_part("Ann", 1, 2, 2),
        encode_part("Dear ", 2, 1, 2),
        encode_part("Bob", 2, 2, 2),
    ];
    let repeated_message = [encode_part("Bob", 3, 2, 2), encode_part("Dear ", 3, 1, 2)];
    let incomplete = [encode_part("stuck", 4, 1, 3), encode_part("stuck", 4, 1, 3), encode_part("stuck", 5, 1, 3)];
    same_first_part
        .iter()
        .chain(&repeated_message)
        .chain(&incomplete)
        .for_each(|part| _ = client.submit_pdu(part, SENT));
    let output = served
        .stop()
        .assert_exit_code(1)
        .assert_contains("which completes: Dear Ann")
        .assert_contains("1 of the 3 parts of \\\"stuck\\\"");
    assert_eq!(get_counts(&output.parse_json()), json!([3, 2, 1, 9, 4, 1]));
    assert_eq!(output.parse_json()["violations"][0]["property"], "at-most-once");
}

#[test]
fn protocol_faults_fail_the_run_unless_allowed() {
    for (flags, code) in [("", 1), ("--allow protocol", 0)] {
        let mut served = ServeProcess::start_with_profile("", flags);
        served
            .connect_configured()
            .submit_pdu(&("AT+CMGS=99\r".to_owned(), encode_submission("x", None, |_| {}).1), "|+CMS ERROR: 304|");
        served.stop().assert_exit_code(code).assert_contains("declared as 99 octets");
    }
    let mut served = start_with_faults(&[("a", "'reply-late:1h'")], "--unix modem --timeout 1m");
    let mut client = served.connect_configured();
    client.send_text("x", "");
    client.write("AT\r");
    served.wait_for_output("after Ctrl-Z");
    assert_eq!(served.stop().assert_exit_code(1).parse_json()["properties"]["protocol"], "fail");
}

#[test]
fn inbound_messages_are_read_from_a_scenario_and_from_standard_input() {
    let workspace = create_instant_workspace();
    workspace.write_file("case.toml", "[[incoming]]\nfrom = \"+447700900456\"\ntext = \"early\"\n");
    let mut served = ServeProcess::start(workspace, "--unix modem --profile profile.toml --scenario case.toml");
    let mut client = served.connect_configured();
    client.send_commands(&[("AT+CMGF=1;+CMGR=1\r", "|+CMGR: ~|early||OK|"), ("AT+CNMI=2,2\r", OK)]);
    served.write_stdin(b"\xef\xbb\xbf+447700900456 status please\r\n\nnonsense\n\xff x\n{\"to\":1}\n");
    served.write_stdin("1 ".repeat(200_000) + "\n{\"from\":\"+44 7700 900457\",\"text\":\"a\\nb\"}");
    served.close_input();
    client.expect_response("|+CMT: \"+447700900456\",,\"~\"|status please||+CMT: \"+447700900457\",,\"~\"|a\nb|");
    client.send_command("AT\r", OK);
    let output = served
        .stop()
        .assert_exit_code(0)
        .assert_contains("line 3: write a sender and a text")
        .assert_contains("line 4: is not UTF-8");
    output.assert_contains("line 5: unknown field `to`").assert_contains("line 6: is over the limit");
}

#[test]
fn idle_server_uses_no_cpu() {
    let mut served = ServeProcess::start(TempWorkspace::new(), "--pty modem");
    served.close_input();
    served.connect_configured();
    let read_activity = || {
        let status = served.read_proc_file("status");
        let stat = served.read_proc_file("stat");
        let context_switches: Vec<_> = status.lines().filter(|line| line.contains("ctxt_switches")).collect();
        format!("{context_switches:?} {:?}", stat.split(' ').skip(13).take(2).collect::<Vec<_>>())
    };
    wait_until("an idle interval", || {
        let before = read_activity();
        std::thread::sleep(std::time::Duration::from_millis(300));
        (read_activity() == before).then_some(())
    });
}

#[test]
fn no_secret_reaches_the_log_however_it_is_written() {
    for tables in ["", "[modem]\nbaud = 9600\nsplit_reads = true\nchatter = \"2ms\"\n"] {
        let mut served = ServeProcess::start_with_profile(&format!("{LOCKED_SIM}{tables}"), "-v");
        let mut client = served.connect();
        for key in "at+cpim\x08n = \"73915824\"".chars() {
            client.send_command(&key.to_string(), &format!("~{key}"));
        }
        client.send_command("\r", "~|OK|");
        client.send_commands(&[
            ("AT+CPWD=\"SC\",\"73915824\",\"zqzq\"\r", "~ERROR|"),
            ("AT+CSQ;+CLCK=\"SC\",0,73915824\r", "~|OK|"),
            ("ATD**04*73915824*zqzq;\r", "~ERROR|"),
        ]);
        client.send_command("AT+CPIN?\r", "~+CPIN: READY|~OK|");
        let stderr = served.stop().assert_exit_code(0).stderr;
        for direction in ["tx", "rx"] {
            let events = served.workspace.read_events("log.jsonl", direction);
            let traffic: String = events.iter().map(|event| event["bytes"].as_str().unwrap()).collect();
            assert!(traffic.contains("AT+CPWD=<pin>\r") && traffic.contains("AT+CPIN?\r"), "{traffic:?}");
            assert!(!traffic.contains('8') && !traffic.contains('z'), "{traffic:?}");
        }
        assert!(!stderr.contains("73915824") && !served.workspace.read_file("log.jsonl").contains("73915824"));
    }
}

#[test]
fn a_client_that_floods_and_never_reads_produces_a_bounded_log() {
    let mut served = ServeProcess::start_with_profile("", "");
    served.connect().line.write_all(&b"ATjunk?\r".repeat(1 << 20)).unwrap();
    served.connect_configured().send_command("AT+NONSENSE\r", ERROR);
    served.stop().assert_exit_code(0).assert_contains("the port was flooded");
    assert!(fs::metadata(served.workspace.get_path("log.jsonl")).unwrap().len() < 10 << 20);
}

#[test]
fn only_guarded_submissions_reach_a_real_modem() {
    let modem = Script::new()
        .with_submission_actions([refuse_submission(42), accept_submission(), accept_submission()])
        .start(TransportKind::Tcp);
    let mut served =
        ServeProcess::start(TempWorkspace::new(), &format!("--pty modem {} --budget 3", modem.format_flags()));
    let mut client = served.connect_configured();
    client.send_commands(&[("AT+CMGD=1,4\r", OK), ("AT+CMGF=1\r", OK)]);
    for (to, text, reply) in [
        (RECIPIENT, "a", "~42|"),
        (RECIPIENT, "a", SENT),
        ("+447700900999", "b", SENT),
        (RECIPIENT, "c", SENT),
        (RECIPIENT, "d", "~302|"),
    ] {
        client.submit_pdu(&(format!("AT+CMGS=\"{to}\"\r"), format!("{text}\x1a")), reply);
    }
    let summary = served.stop().assert_exit_code(3).assert_contains("(real): a").parse_json();
    assert_eq!(
        (&summary["real_submissions"], &summary["real"]["sent"], &summary["duplicates"]),
        (&json!(3), &json!(2), &Value::Null)
    );
    assert_eq!(modem.get_state().submissions.len(), 3);
    assert!(!modem.get_state().commands.iter().any(|command| command.contains("CMGD")));
}

#[test]
fn a_program_that_asks_for_a_report_gets_the_real_one_under_its_own_reference() {
    let modem = Script::new().with_state(|state| state.next_reference = 222).start(TransportKind::Tcp);
    let mut served = ServeProcess::start(TempWorkspace::new(), &format!("--pty modem {}", modem.format_flags()));
    let mut client = served.connect_configured();
    client.send_commands(&[
        ("AT+CMGF=1;+CNMI=2,0,0,1;+CSMP=49,167,0,0\r", OK),
        (&format!("AT+CMGS=\"{RECIPIENT}\"\r"), PROMPT),
    ]);
    let response = client.send_command("a\x1a", "|+CMGS: ~||OK||+CDS: 6,~,0|");
    let get_number_after = |start: &str| response.split(start).nth(1).unwrap().split([',', '|', '\r']).next().unwrap();
    assert_eq!(get_number_after("+CMGS: "), get_number_after("+CDS: 6,"));
    client.send_commands(&[
        ("AT+CSMP=17,167,0,0\r", OK),
        (&format!("AT+CMGS=\"{RECIPIENT}\"\r"), PROMPT),
        ("b\x1a", SENT),
    ]);
    served.stop().assert_exit_code(0);
    assert_eq!(
        modem.get_state().submissions.iter().map(|submission| submission.pdu.report_wanted).collect::<Vec<_>>(),
        [true, false]
    );
    assert_eq!(modem.get_state().settings, Script::new().into_parts().1.settings);
}

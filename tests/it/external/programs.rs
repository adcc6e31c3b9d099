//! The real programs behind the built-in targets, the examples, and the findings.

use serde_json::json;

use super::*;

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

/// Asserts that `sender` sends GSM-7, UCS-2, multipart and generated messages under the `clean` profile.
fn assert_passes_under_clean(sender: &str) {
    let workspace = TempWorkspace::new();
    let texts = ["Boiler room: OK".to_owned(), "Котёл 温度".to_owned(), "long ".repeat(70) + "end"];
    let messages = texts.map(|text| format!("[[message]]\nto = '+447700900123'\ntext = '{text}'\n"));
    workspace.write_file("case.toml", messages.concat());
    let summary = workspace.run_json(&format!("run --profile clean --seed 1 --scenario case.toml {sender}"));
    assert_eq!((&summary["sent"], &summary["duplicates"]), (&json!(3), &json!(0)));
    assert_eq!(workspace.run_json(&format!("run --profile clean --seed 1 --messages 15 {sender}"))["sent"], 15);
}

macro_rules! define_target_tests {
    ($($test:ident: $target:literal $reason:literal,)*) => {$(
        #[test]
        #[ignore = $reason]
        fn $test() {
            assert_passes_under_clean(concat!("--target ", $target));
        }
    )*};
}

define_target_tests! {
    gammu_passes_under_clean: "gammu" "needs gammu",
    gammu_smsd_passes_under_clean: "gammu-smsd" "needs gammu-smsd",
    smstools_passes_under_clean: "smstools" "needs smstools",
    kannel_passes_under_clean: "kannel" "needs kannel",
    gnokii_passes_under_clean: "gnokii" "needs gnokii-cli",
    modemmanager_passes_under_clean: "modemmanager" "needs modemmanager and dbus",
}

#[test]
#[ignore = "needs python3 with python-gsmmodem-new"]
fn python_gsmmodem_passes_under_clean() {
    assert_passes_under_clean(&format!("--target {}", quote_repository_path("examples/gsmmodem.toml")));
}

#[test]
#[ignore = "needs python3"]
fn the_example_sender_passes_under_clean_and_hostile() {
    let sender = format!("-- python3 {}", quote_repository_path("examples/sender.py"));
    assert_passes_under_clean(&sender);
    let summary =
        TempWorkspace::new().run_json(&format!("sweep --profile hostile --seed 1 --seeds 6 --messages 10 {sender}"));
    assert!(summary["outcomes"].as_object().unwrap().len() > 5);
}

/// Runs the command on a finding's first line, which the manual must give too.
fn reproduce_finding(finding: &str) -> Value {
    let read_repository_file = |path: &str| std::fs::read_to_string(format!("{ROOT}/{path}")).unwrap();
    let workspace = TempWorkspace::new();
    let path = format!("findings/{finding}.toml");
    let text = read_repository_file(&path);
    let (property, command) =
        text.lines().next().unwrap().trim_start_matches("# Fails `").split_once("`: gsmrig ").unwrap();
    assert!(read_repository_file("docs/findings.md").contains(command));
    workspace.write_file(&path, &text);
    let summary = workspace.run_command(&format!("--json {command}")).assert_exit_code(1).parse_json();
    assert!(get_failed_properties(&summary).contains(&property), "{summary}");
    summary
}

#[test]
#[ignore = "needs gammu, gammu-smsd and smstools"]
fn the_other_findings_recur() {
    for finding in ["gammu-verbose-error", "gammu-smsd-text-mode", "smstools-false-failure"] {
        assert_eq!(reproduce_finding(finding)["messages"], 1);
    }
}

#[test]
#[ignore = "needs kannel, smstools, modemmanager and dbus"]
fn the_crash_and_inbound_findings_recur() {
    for finding in ["kannel-crash", "smstools-inbound-unicode", "modemmanager-two-indications"] {
        assert_eq!(get_failed_properties(&reproduce_finding(finding)).len(), 1);
    }
}

#[test]
#[ignore = "needs kannel, gammu-smsd, smstools, modemmanager and dbus"]
fn the_daemons_report_inbound_messages_and_deliveries() {
    let workspace = TempWorkspace::new();
    let incoming = "[[incoming]]\nfrom = '+447700900456'\ntext = 'Tür зона'\nat = '20s'";
    workspace.write_file("case.toml", format!("[[message]]\nto = '+447700900123'\ntext = 'a'\n{incoming}"));
    for (target, makes_claims) in [("kannel", true), ("smstools", true), ("gammu-smsd", false), ("modemmanager", false)]
    {
        for loss in [0, 1] {
            workspace.write_file("lossy.toml", format!("delivery.loss = {loss}"));
            let log = format!("{target}-{loss}.jsonl");
            let summary = workspace.run_json(&format!(
                "run --target {target} --scenario case.toml --profile lossy.toml --seed 1 --log {log}"
            ));
            assert_eq!(summary["properties"]["receive-once"], "pass");
            let claims: Vec<_> =
                workspace.read_events(&log, "delivery-claim").iter().map(|claim| claim["delivered"] == true).collect();
            assert_eq!(claims, Vec::from_iter(makes_claims.then_some(loss == 0)), "{target}");
        }
    }
}

#[test]
#[ignore = "needs kannel"]
fn kannel_reports_a_lost_message_as_sent_after_a_late_reply() {
    assert_eq!(reproduce_finding("kannel-false-sent")["sent"], 2);
}

#[test]
#[ignore = "needs gammu-smsd"]
fn gammu_smsd_repeats_the_first_part_whenever_the_second_is_refused() {
    assert_eq!(reproduce_finding("gammu-smsd-repeated-part")["duplicates"], 5);
}

#[test]
#[ignore = "needs kannel and gammu-smsd"]
fn sweeps_find_and_shrink_failures_without_scripted_faults() {
    for target in ["kannel", "gammu-smsd"] {
        let workspace = TempWorkspace::new();
        workspace
            .run_command(&format!(
                "sweep --target {target} --profile hostile --seed 1 --seeds 16 --messages 6 --out case.toml"
            ))
            .assert_exit_code(1);
        assert!(workspace.read_file("case.toml").matches("[[message]]").count() <= 2);
        workspace.run_command(&format!("run --target {target} --scenario case.toml")).assert_exit_code(1);
    }
}

#[test]
#[ignore = "needs kannel"]
fn kannel_retries_through_a_long_outage() {
    let workspace = TempWorkspace::new();
    workspace.write_file("case.toml", "[[message]]\nto = '+447700900123'\ntext = 'hello'\nfaults = ['outage:10m']");
    workspace.run_json("run --target kannel --profile clean --scenario case.toml --log a.jsonl");
    let actual_outcomes = get_outcomes(&workspace, "a.jsonl");
    assert!(actual_outcomes.len() > 5 && actual_outcomes.last().unwrap() == "ok", "{actual_outcomes:?}");
}

#[test]
#[ignore = "needs python3"]
fn a_target_can_post_to_a_program_that_reaches_the_modem_over_tcp() {
    let workspace = TempWorkspace::new();
    let program = r#"
import http.server, os, socket, sys, urllib.parse
host, port = os.environ["GSMRIG_PORT"].split(":")
modem = socket.create_connection((host, int(port))).makefile("rwb", 0)
class Gateway(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        form = dict(urllib.parse.parse_qsl(self.rfile.read(int(self.headers["Content-Length"])).decode()))
        self.send_response(202)
        self.end_headers()
        text = form["text"].encode("utf-16-be")
        modem.write(b"AT+CMGS=%d\r" % (13 + len(text)))
        while modem.read(1) != b">": pass
        modem.write(b"0001000C914477000910320008%02X%s\x1a" % (len(text), text.hex().encode()))
        while modem.readline().strip() != b"OK": pass
        print("done", self.path, flush=True)
http.server.HTTPServer(("127.0.0.1", int(sys.argv[1])), Gateway).serve_forever()
"#;
    let target = r#"
        port = "tcp"
        [[process]]
        run = ["python3", "{here}/gateway.py", "{free_port:web}"]
        ready = [{ listening = "web" }]
        [[submit]]
        http = "http://127.0.0.1:{free_port:web}/send/{id}"
        body = "to={to}&text={text}"
        [verdict]
        sent = { output = "^done /send/{id}$" }
    "#;
    workspace.write_file("gateway.py", program);
    workspace.write_file("my.toml", target);
    workspace.write_file("case.toml", "[[message]]\nto = '+447700900123'\ntext = 'a&text=b + é'");
    assert_eq!(workspace.run_json("run --target my.toml --profile clean --scenario case.toml")["sent"], 1);
}

#[test]
#[ignore = "needs smstools and faketime"]
fn speed_runs_a_target_under_faketime() {
    let summary =
        TempWorkspace::new().run_json("run --target smstools --profile clean --seed 1 --messages 3 --speed 20");
    assert_eq!((&summary["clock"], &summary["sent"]), (&json!("wall"), &json!(3)));
}

//! Snapshots of the output that users and their scripts depend on.
//!
//! After an intended change, run `INSTA_UPDATE=always cargo test --test it snapshots` and review the diff.

use std::collections::HashSet;
use std::fs;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::process::{Child, Stdio};

use rustix::process::Signal;
use serde_json::Value;

use crate::support::{CommandOutput, TempWorkspace, send_signal, wait_until};

/// Regular expressions for the values that differ between equal runs, each with its replacement.
const VOLATILE_VALUES: [(&str, &str); 8] = [
    (r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(\.\d+)?(Z| UTC)", "[date]"),
    (r"\d{8}T\d{6}(\.\d+)?Z", "[date]"),
    (r#""(id|build|checksum)": ?"[0-9a-f]{16}""#, r#""$1":"[hash]""#),
    (r#""(log_dir|state_dir|page)": "[^"]*""#, r#""$1": "[location]""#),
    (r#""(pid|installed)": \w+"#, r#""$1": "[host]""#),
    (r"(_time_seconds|_timestamp_seconds) \d+", "$1 [date]"),
    (r#"(version"?[:=] ?"|gsmrig |<dd>)\d+\.\d+\.\d+"#, "$1[version]"),
    (r"(?s)<style>.*</style>", "<style>[css]</style>"),
];
/// A run whose only message is duplicated after a lost reply.
const DUPLICATE_CASE: &str = "seed = '1'\nprofile = 'clean'\n\
    [[message]]\nto = '+447700900123'\ntext = 'hello'\nfaults = ['cms:42', 'reply-lost']\n";
const FAILING_RUN: &str = "run --scenario case.toml --require at-most-once --log run.jsonl";

#[track_caller]
fn assert_snapshot(name: &str, text: &str) {
    insta::with_settings!(
        { filters => VOLATILE_VALUES.to_vec(), prepend_module_to_snapshot => false, omit_expression => true },
        { insta::assert_snapshot!(name, text) }
    );
}

#[track_caller]
fn assert_json_snapshot(name: &str, json: &Value) {
    assert_snapshot(name, &serde_json::to_string_pretty(json).unwrap());
}

/// Snapshots the first line of each event type in `log`.
#[track_caller]
fn assert_log_snapshot(name: &str, log: &str) {
    let mut event_names = HashSet::new();
    let get_event_name = |line: &str| serde_json::from_str::<Value>(line).unwrap()["event"].to_string();
    let lines: Vec<_> = log.lines().filter(|line| event_names.insert(get_event_name(line))).collect();
    assert_snapshot(name, &lines.join("\n"));
}

/// Creates a workspace with `case.toml`, and with `real.jsonl`, a stored log of a real modem.
fn create_workspace() -> TempWorkspace {
    let workspace = TempWorkspace::new();
    workspace.write_file("case.toml", DUPLICATE_CASE);
    workspace.write_file("real.jsonl", include_str!("../data/release-0.1.0/real-faults.jsonl"));
    workspace
}

/// A background process that is killed when its test ends.
struct BackgroundProcess(Option<Child>);

impl BackgroundProcess {
    fn spawn(workspace: &TempWorkspace, arguments: &str) -> BackgroundProcess {
        let child =
            workspace.make_gsmrig_command(arguments).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        BackgroundProcess(Some(child))
    }

    fn terminate(mut self) -> CommandOutput {
        let child = self.0.take().unwrap();
        send_signal(&child, Signal::TERM);
        child.wait_with_output().unwrap().into()
    }
}

impl Drop for BackgroundProcess {
    fn drop(&mut self) {
        if let Some(child) = &mut self.0 {
            _ = child.kill().and_then(|()| child.wait());
        }
    }
}

#[test]
fn help_of_every_command_matches_its_snapshot() {
    let workspace = TempWorkspace::new();
    let get_help = |command: &str| {
        let output =
            workspace.make_gsmrig_command(&format!("{command} --help")).env("COLUMNS", "100").output().unwrap();
        CommandOutput::from(output).assert_exit_code(0).stdout
    };
    let main_help = get_help("");
    assert_snapshot("help", &main_help);
    let command_lines = main_help.lines().skip_while(|line| *line != "Commands:").skip(1);
    let commands: Vec<_> = command_lines
        .take_while(|line| !line.is_empty())
        .filter_map(|line| line.strip_prefix("  ")?.split(' ').next())
        .filter(|command| !["", "help"].contains(command))
        .collect();
    assert!(commands.contains(&"run") && commands.contains(&"man"), "{commands:?}");
    for command in commands {
        assert_snapshot(&format!("help-{command}"), &get_help(command));
    }
}

#[test]
fn json_summaries_match_their_snapshots() {
    let workspace = create_workspace();
    for (name, arguments, exit_code) in [
        ("run", FAILING_RUN, 1),
        ("sweep", "sweep --seed 1 --seeds 3 --messages 2 --log sweep.jsonl", 0),
        ("replay", "replay run.jsonl", 0),
        ("replay-outcomes", "replay run.jsonl --max-attempts 1 --log outcomes.jsonl", 0),
        ("shrink", "shrink run.jsonl --out minimal.toml", 0),
        ("report", "report real.jsonl", 0),
        ("report-several-logs", "report real.jsonl run.jsonl", 0),
        ("report-message", "report run.jsonl --message 1", 0),
        ("fit", "fit real.jsonl", 0),
        ("fit-against", "fit real.jsonl --against clean", 1),
        ("check", "check --seed 1", 0),
        ("daemon", "daemon --seed 1 --messages 2 --runs 1", 0),
        ("profiles", "profiles", 0),
        ("targets", "targets", 0),
        ("guard", "guard", 0),
        ("init", "init", 0),
        ("init-arduino", "init --arduino", 0),
        ("error", "run --profile missing.toml", 2),
    ] {
        let mut summary =
            workspace.run_command(&format!("--json {arguments}")).assert_exit_code(exit_code).parse_json();
        // One element shows the format of these long lists.
        for key in ["clauses", "profiles", "targets"] {
            if let Some(Value::Array(elements)) = summary.get_mut(key) {
                elements.truncate(1);
            }
        }
        // The order of the logs depends on the date of the test.
        if let Some(Value::Array(logs)) = summary.get_mut("logs") {
            logs.sort_by_key(|log| log["log"].to_string());
        }
        assert_json_snapshot(&format!("json-{name}"), &summary);
    }
    // The ports themselves depend on the host.
    assert!(workspace.run_json("ports")["ports"].is_array());
}

#[test]
fn logs_of_run_sweep_and_check_match_their_snapshots() {
    let workspace = create_workspace();
    workspace.run_command(FAILING_RUN).assert_exit_code(1);
    workspace.run_command("sweep --seed 1 --seeds 2 --messages 1 --log sweep.jsonl").assert_exit_code(0);
    workspace.run_command("check --seed 1 --log check.jsonl").assert_exit_code(0);
    for kind in ["run", "sweep", "check"] {
        assert_log_snapshot(&format!("log-{kind}"), &workspace.read_file(&format!("{kind}.jsonl")));
    }
}

#[test]
fn log_and_summary_of_serve_match_their_snapshots() {
    let workspace = TempWorkspace::new();
    let server = BackgroundProcess::spawn(&workspace, "--json serve --seed 1 --unix modem.sock --log serve.jsonl");
    let mut client =
        wait_until("the socket", || std::os::unix::net::UnixStream::connect(workspace.get_path("modem.sock")).ok());
    client.write_all(b"AT\r").unwrap();
    client.read_exact(&mut [0; b"AT\r\r\nOK\r\n".len()]).unwrap();
    let summary = server.terminate().assert_exit_code(0).parse_json();
    // The digest and the event times follow the wall clock.
    let digest = summary["digest"].as_str().unwrap();
    let redact_digest = |text: &str| text.replace(digest, "[digest]");
    assert_snapshot("json-serve", &redact_digest(&serde_json::to_string_pretty(&summary).unwrap()));
    let log = redact_digest(&workspace.read_file("serve.jsonl"));
    let event_time = regex_lite::Regex::new(r#""us":\d+"#).unwrap();
    assert_log_snapshot("log-serve", &event_time.replace_all(&log, r#""us":0"#));
}

#[test]
fn daemon_status_and_metrics_match_their_snapshots() {
    let workspace = TempWorkspace::new();
    let _daemon = BackgroundProcess::spawn(&workspace, "daemon --seed 1 --messages 2 --every 1h --listen 0");
    let status = wait_until("the end of the first run", || {
        let status = workspace.run_command("status --json").parse_json();
        (status["state"] == "idle" && status["runs"][0]["verdict"].is_string()).then_some(status)
    });
    let address = status["page"].as_str().unwrap().trim_start_matches("http://").trim_end_matches('/');
    let get_body = |path: &str| {
        let mut stream = TcpStream::connect(address).unwrap();
        stream.write_all(format!("GET {path} HTTP/1.1\r\nHost: {address}\r\n\r\n").as_bytes()).unwrap();
        let mut response = String::new();
        stream.read_to_string(&mut response).unwrap();
        response.split_once("\r\n\r\n").unwrap().1.to_owned()
    };
    assert_json_snapshot("json-status", &status);
    assert_json_snapshot("http-status", &serde_json::from_str(&get_body("/status.json")).unwrap());
    assert_snapshot("http-metrics", &get_body("/metrics"));
}

#[test]
fn import_output_matches_its_snapshots() {
    let workspace = TempWorkspace::new();
    workspace.write_file("smsd.log", include_str!("../../examples/smstools.log"));
    assert_snapshot("import", &workspace.run_command("import smsd.log --out text.jsonl").assert_exit_code(0).stdout);
    assert_json_snapshot("json-import", &workspace.run_json("import smsd.log --out field.jsonl"));
    assert_log_snapshot("log-import", &workspace.read_file("field.jsonl"));
}

#[test]
fn report_files_match_their_snapshots() {
    let workspace = create_workspace();
    workspace.run_command(FAILING_RUN).assert_exit_code(1);
    workspace
        .run_command("report run.jsonl --html report.html --csv report.csv --junit report.xml")
        .assert_exit_code(0);
    let read_report = |name: &str| fs::read_to_string(workspace.get_path(name)).unwrap();
    // A line break before each block element keeps diffs readable.
    let block_element =
        regex_lite::Regex::new("<(section|div|p|pre|tr|li|svg|rect|text|line|span|details)[ >]").unwrap();
    assert_snapshot("report-html", &block_element.replace_all(&read_report("report.html"), "\n$0"));
    assert_snapshot("report-csv", &read_report("report.csv"));
    assert_snapshot("report-junit", &read_report("report.xml"));
}

//! `gsmrig report`, and `--junit` on other commands.

mod browser;
mod comparison;
mod counting;

use std::collections::HashMap;

use serde_json::{Value, json};

use crate::modem::{Modem, OWN_NUMBER, Script, TransportKind, accept_submission, refuse_submission, write_output};
use crate::support::TempWorkspace;

const ALL_OUTPUT_FLAGS: &str = "--html r.html --csv r.csv --junit r.xml";
const FAILING_RUN: &str = "run --scenario lost.toml --profile clean --require at-most-once";
const INJECTION_TEXT: &str = "=1+1 <script>document.title='run_summary'</script> \"]]>&\u{1b}[2J\u{202e}";

/// Writes a rig file with no command gap and a large budget, and returns the flags that use it with `modem`.
pub fn write_unlimited_rig(workspace: &TempWorkspace, modem: &Modem) -> String {
    workspace.write_file("rig.toml", "modem.command_gap = '0s'\nguard = { per_run = 100000, per_day = 100000 }");
    format!("--rig rig.toml {}", modem.format_flags())
}

fn create_lost_reply_workspace(to: &str, text: &str) -> TempWorkspace {
    let workspace = TempWorkspace::new();
    let first = format!("[[message]]\nto = '{to}'\ntext = {}\nfaults = ['cms:42', 'reply-lost']\n", json!(text));
    workspace.write_file("lost.toml", first + &format!("[[message]]\nto = '{to}'\ntext = 'second'\n"));
    workspace
}

fn read_csv_rows(workspace: &TempWorkspace) -> Vec<HashMap<String, String>> {
    csv::Reader::from_path(workspace.get_path("r.csv")).unwrap().deserialize().map(Result::unwrap).collect()
}

fn get_column(rows: &[HashMap<String, String>], name: &str) -> Vec<String> {
    rows.iter().map(|row| row[name].clone()).collect()
}

/// Returns each test case's name with the name of its result element, or `passed`.
fn read_junit_cases(workspace: &TempWorkspace, file: &str) -> HashMap<String, String> {
    let xml = workspace.read_file(file);
    let document = roxmltree::Document::parse(&xml).unwrap();
    let get_result =
        |case: roxmltree::Node| case.first_element_child().map_or("passed", |child| child.tag_name().name()).to_owned();
    let cases = document.descendants().filter(|node| node.has_tag_name("testcase"));
    cases.map(|case| (case.attribute("name").unwrap().to_owned(), get_result(case))).collect()
}

/// Returns everything that a report on `log` prints or writes.
fn collect_all_output(workspace: &TempWorkspace, log: &str) -> String {
    let printed = [ALL_OUTPUT_FLAGS, "--json", "--message 1"]
        .map(|flags| workspace.run_command(&format!("report {log} {flags}")).assert_exit_code(0).stdout);
    printed.concat() + &["r.html", "r.csv", "r.xml"].map(|file| workspace.read_file(file)).concat()
}

#[test]
fn single_log_gives_the_summary_of_its_run() {
    let workspace = TempWorkspace::new();
    for seed in 0..8 {
        let run_summary = workspace
            .run_command(&format!(
                "run --json --profile hostile --seed {seed} --require at-most-once --log {seed}.jsonl"
            ))
            .parse_json();
        assert_eq!(workspace.run_json(&format!("report {seed}.jsonl --csv r.csv")), run_summary);
        let rows = read_csv_rows(&workspace);
        assert_eq!(run_summary["attempts"], rows.len());
        assert_eq!(
            run_summary["submissions"],
            get_column(&rows, "submissions").iter().map(|count| count.parse::<u64>().unwrap()).sum::<u64>()
        );
    }
}

#[test]
fn shards_merge_into_the_unsharded_summary() {
    let workspace = TempWorkspace::new();
    let sweep = "sweep --json --profile hostile --seed 5 --seeds 30 --messages 8 --require at-most-once";
    let mut expected = workspace.run_command(sweep).assert_exit_code(1).parse_json();
    for shard in 0..3 {
        workspace.run_command(&format!("{sweep} --shard {shard}/3 --log shards/{shard}.jsonl"));
    }
    expected["log"] = Value::Null;
    assert_eq!(
        workspace.run_command("report shards --json --html r.html --junit r.xml").assert_exit_code(1).parse_json(),
        expected
    );
    assert_eq!(read_junit_cases(&workspace, "r.xml")["at-most-once"], "failure");
    assert!(workspace.read_file("r.html").contains("[[message]]"));
    workspace
        .run_command("report shards/0.jsonl shards/2.jsonl shards/2.jsonl")
        .assert_exit_code(2)
        .assert_contains("1/3 is missing")
        .assert_contains("2/3 is doubled");
    workspace.run_command("report shards --csv r.csv").assert_exit_code(2).assert_contains("no attempts");
    assert!(!workspace.get_path("r.csv").exists());
}

#[test]
fn directory_is_summed_with_separate_real_and_simulated_totals() {
    let workspace = create_lost_reply_workspace(OWN_NUMBER, "first");
    let modem = Script::new().with_submission_actions([refuse_submission(38)]).start(TransportKind::Pty);
    workspace
        .run_json(&format!("run {} --messages 4 --log runs/real/a.JSONL", write_unlimited_rig(&workspace, &modem)));
    workspace.run_command(&format!("{FAILING_RUN} --log runs/b.jsonl")).assert_exit_code(1);
    workspace.run_json("sweep --seeds 2");
    workspace.write_file("runs/unrelated.jsonl", "{}\n");
    let report = workspace.run_json(&format!("report runs runs/b.jsonl {ALL_OUTPUT_FLAGS}"));
    assert_eq!(
        [&report["runs"], &report["messages"], &report["real"]["messages"], &report["real_submissions"]],
        [2, 6, 4, 5]
    );
    assert_eq!((&report["verdict"], &report["real"]["causes"]), (&json!("fail"), &json!({ "cms:38": 1 })));
    let output = workspace
        .run_command("report runs runs/b.jsonl")
        .assert_contains("1 passed, 1 failed")
        .assert_contains("gsmrig replay runs/b.jsonl");
    output.assert_contains("not a gsmrig log").assert_contains("a sweep's log").assert_contains("given twice");
    assert_eq!(get_column(&read_csv_rows(&workspace), "route"), [vec!["sim"; 4], vec!["real"; 5]].concat());
    workspace.run_command("report runs --message 1").assert_exit_code(2).assert_contains("one log");
}

#[test]
fn check_log_does_not_change_why_properties_of_runs_are_unchecked() {
    let workspace = TempWorkspace::new();
    let modem = Script::new().start(TransportKind::Pty);
    let run =
        workspace.run_json(&format!("run {} --messages 1 --log runs/a.jsonl", write_unlimited_rig(&workspace, &modem)));
    workspace.run_command("check --log runs/b.jsonl").assert_exit_code(0).assert_contains("this was the simulator");
    assert_eq!(run["properties"]["intact"], "not-checked");
    workspace.run_command("report runs").assert_exit_code(0).assert_contains("on a real modem this takes --loopback");
}

#[test]
fn message_flag_shows_the_trace_of_one_message() {
    let workspace = create_lost_reply_workspace(OWN_NUMBER, "first");
    workspace.run_command(&format!("{FAILING_RUN} --log a.jsonl"));
    let trace = workspace
        .run_command("report a.jsonl --message 1 --csv r.csv")
        .assert_exit_code(0)
        .assert_contains("sent, after 3 attempts")
        .assert_contains("+CMS ERROR: 42")
        .stdout;
    assert_eq!((trace.matches("> AT+CMGS=").count(), trace.contains("message 2")), (3, false));
    assert_eq!(get_column(&read_csv_rows(&workspace), "result"), ["refused", "sent", "unknown", "sent"]);
    assert_eq!(get_column(&read_csv_rows(&workspace), "fault"), ["cms:42", "", "reply-lost", ""]);
    workspace.run_command("report a.jsonl --message 3").assert_exit_code(2).assert_contains("this log has 2 messages");
}

#[test]
#[ignore = "needs python3"]
fn external_sender_has_a_row_for_each_submission() {
    let workspace = create_lost_reply_workspace(OWN_NUMBER, "first");
    workspace.write_file("lost.toml", workspace.read_file("lost.toml").replace("reply-lost", "cms:500"));
    let program = concat!(env!("CARGO_MANIFEST_DIR"), "/examples/sender.py");
    let run_summary = workspace.run_command(&format!(
        "run --json --scenario lost.toml --profile clean --speed 100 --log a.jsonl -- python3 {program} {{port}}"
    ));
    workspace.run_json("report a.jsonl --csv r.csv");
    let rows = read_csv_rows(&workspace);
    assert_eq!(run_summary.parse_json()["submissions"], rows.len());
    let results: Vec<_> = rows.iter().filter(|row| row["message"] == "1").map(|row| &row["result"]).collect();
    assert_eq!(results[..2], ["refused", "unknown"]);
}

#[test]
fn real_numbers_are_masked_everywhere() {
    // The recipient and the service centre as encoded in a PDU, and a number in a text in UCS-2.
    let secrets = ["7700900123", "7700091032", "7700900000", "946 0018", "00390034003600200030"];
    for profile in ["route.mode = 'real'", "route.mode = 'overlay'\nmodem.split_reads = true\nsend.latency = '1ms'"] {
        let workspace = TempWorkspace::new();
        let refusal = vec![write_output("\r\n+CMS ERROR: 42\r\n")];
        let modem = Script::new()
            .with_submission_actions([refusal, accept_submission()])
            .with_split_output(1)
            .start(TransportKind::Pty);
        workspace.write_file("profile.toml", profile);
        workspace.write_file("messages.csv", format!("to,text\n{OWN_NUMBER},ж 020 7946 0018\n{OWN_NUMBER},hello\n"));
        let flags = "--profile profile.toml --scenario messages.csv --loopback --delivery-reports --log a.jsonl";
        workspace.run_json(&format!("run {} {flags}", write_unlimited_rig(&workspace, &modem)));
        assert!(secrets.iter().all(|secret| workspace.read_file("a.jsonl").contains(secret)));
        let output = collect_all_output(&workspace, "a.jsonl");
        assert_eq!(secrets.iter().find(|secret| output.contains(**secret)), None);
        assert!(output.contains("+44…123") && output.contains("0C91xxxxxxxxxxxx0000"), "{output}");
    }
}

#[test]
fn numbers_of_a_scenario_are_masked_in_violations() {
    let workspace = create_lost_reply_workspace("+442079460018", "first");
    workspace.run_command(&format!("{FAILING_RUN} --log a.jsonl --junit run.xml")).assert_exit_code(1);
    workspace
        .run_command(&format!("{} --seeds 1 --junit sweep.xml", FAILING_RUN.replace("run", "sweep")))
        .assert_exit_code(1);
    let unmatched_event = r#"{"event":"submission","us":9,"route":"sim","outcome":"ok","accepted":true,"stray":{"to":"+442079460018","text":"x"}}"#;
    workspace
        .write_file("a.jsonl", workspace.read_file("a.jsonl").replacen('\n', &format!("\n{unmatched_event}\n"), 1));
    let output =
        collect_all_output(&workspace, "a.jsonl") + &workspace.read_file("run.xml") + &workspace.read_file("sweep.xml");
    assert!(output.contains("\"x\" to +44…018") && output.contains("it has been changed"));
    assert!(!output.contains("2079460018") && !output.contains("0297640081"), "{output}");
}

#[test]
fn message_text_is_escaped_in_every_format() {
    let workspace = create_lost_reply_workspace(OWN_NUMBER, INJECTION_TEXT);
    workspace.run_command(&format!("{FAILING_RUN} --log a.jsonl"));
    let output = collect_all_output(&workspace, "a.jsonl");
    assert!(!output.contains(['\u{1b}', '\u{1a}', '\u{202e}']));
    assert!(
        !workspace.read_file("r.html").contains("<script") && workspace.read_file("r.html").contains("&lt;script&gt;")
    );
    assert_eq!(read_junit_cases(&workspace, "r.xml")["at-most-once"], "failure");
    let rows = read_csv_rows(&workspace);
    assert!(rows[0]["text"].starts_with("'=1+1 <script>"));
    assert!(!rows.iter().flat_map(HashMap::values).any(|cell| cell.starts_with(['=', '+', '-', '@'])));
}

#[test]
fn truncated_or_damaged_log_is_read_up_to_the_damage() {
    let workspace = TempWorkspace::new();
    workspace.run_json("run --profile clean --messages 10 --log whole.jsonl");
    let log = workspace.read_file("whole.jsonl");
    let (valid_prefix, remainder) = log.split_at(log.match_indices("{\"event\":\"begin\"").nth(4).unwrap().0);
    let location = format!("a.jsonl:{}", valid_prefix.lines().count() + 1);
    for (damaged, reason) in [
        (format!("{valid_prefix}{{\"event\":\"be"), "cut short"),
        (format!("{valid_prefix}\0\0\0\n{remainder}"), &location),
    ] {
        workspace.write_file("a.jsonl", damaged);
        let summary = workspace.run_json(&format!("report a.jsonl {ALL_OUTPUT_FLAGS}"));
        assert_eq!(
            (&summary["sent"], &summary["verdict"], &summary["violations"]),
            (&json!(4), &json!("error"), &json!([]))
        );
        assert!(
            summary["left_out"][0].as_str().unwrap().contains(reason) && workspace.read_file("r.html").contains(reason)
        );
        assert_eq!(
            (read_csv_rows(&workspace).len(), read_junit_cases(&workspace, "r.xml")["verdict"].as_str()),
            (4, "error")
        );
    }
}

#[test]
fn file_that_is_not_a_readable_log_is_refused() {
    let workspace = TempWorkspace::new();
    workspace.run_json("run --log a.jsonl");
    workspace.write_file("later.jsonl", workspace.read_file("a.jsonl").replacen("\"format\":1", "\"format\":2", 1));
    workspace.write_file("notes/todo.txt", "milk");
    for command in ["report", "fit"] {
        for (path, cause) in [
            ("later.jsonl", "later gsmrig"),
            ("notes/todo.txt", "not a gsmrig log"),
            ("notes", "holds no log"),
            ("gone", "cannot be read"),
        ] {
            workspace
                .run_command(&format!("{command} a.jsonl {path}"))
                .assert_exit_code(2)
                .assert_contains(path)
                .assert_contains(cause);
        }
    }
}

#[test]
fn junit_has_a_case_for_each_property_and_expectation() {
    let workspace = create_lost_reply_workspace(OWN_NUMBER, "first");
    workspace.run_command(&format!("{FAILING_RUN} --junit out/run.xml")).assert_exit_code(1);
    let run_cases = read_junit_cases(&workspace, "out/run.xml");
    assert_eq!(
        (run_cases.len(), run_cases["at-most-once"].as_str(), run_cases["fifo"].as_str()),
        (10, "failure", "passed")
    );
    workspace
        .run_command("sweep --seeds 60 --seed 1 --max-attempts 1 --expect 'sent>=0.99' --junit out/run.xml")
        .assert_exit_code(1);
    assert_eq!(read_junit_cases(&workspace, "out/run.xml")["sent>=0.99"], "failure");
    let xml = workspace.read_file("out/run.xml");
    let document = roxmltree::Document::parse(&xml).unwrap();
    for node in document.descendants().filter(|node| node.tag_name().name().starts_with("test")) {
        assert!(node.attribute("time").is_some_and(|time| time.parse::<f64>().is_ok()), "{node:?}");
    }
}

#[test]
fn report_replaces_only_an_earlier_report() {
    let workspace = TempWorkspace::new();
    workspace.run_json("run --log a.jsonl");
    workspace.write_file("mine.html", "<!DOCTYPE html>\n<p>mine");
    let log = workspace.read_file("a.jsonl");
    for command in ["run --junit", "sweep --junit", "report a.jsonl --html", "report a.jsonl --csv"] {
        workspace.run_command(&format!("{command} mine.html")).assert_exit_code(2).assert_contains("never overwritten");
        workspace.run_command(&format!("{command} a.jsonl")).assert_exit_code(2).assert_contains("never overwritten");
        workspace.run_command(&format!("{command} .")).assert_exit_code(2).assert_contains("cannot be written");
    }
    workspace.run_command("run --log same --junit ./same").assert_exit_code(2).assert_contains("two outputs");
    workspace.run_command("report a.jsonl --html same --csv same").assert_exit_code(2).assert_contains("two outputs");
    assert_eq!(
        (workspace.read_file("mine.html").as_str(), workspace.read_file("a.jsonl")),
        ("<!DOCTYPE html>\n<p>mine", log)
    );
    assert_eq!(
        workspace.get_directory().read_dir().unwrap().count(),
        2,
        "no work was started, and no temporary file is left"
    );
    for _ in 0..2 {
        workspace.run_json(&format!("report a.jsonl {ALL_OUTPUT_FLAGS}"));
    }
}

#[test]
fn large_run_loses_no_text_and_its_page_stays_small() {
    let workspace = TempWorkspace::new();
    let run_summary = workspace.run_json("run --seed 1 --messages 12000 --alphabet ucs2 --length 30..35 --log a.jsonl");
    assert_eq!(workspace.run_json("report a.jsonl --html r.html --csv r.csv"), run_summary);
    assert!(workspace.read_file("r.html").len() < 100_000);
    let log = workspace.read_file("a.jsonl");
    let first_line = log.lines().next().unwrap();
    let header: serde_json::Value = serde_json::from_str(first_line).unwrap();
    for row in read_csv_rows(&workspace) {
        let text = &header["scenario"]["message"][row["message"].parse::<usize>().unwrap() - 1]["text"];
        assert_eq!(row["text"].trim_start_matches('\''), text.as_str().unwrap().trim_start_matches('\''));
    }
    let text = &header["scenario"]["message"][11_998]["text"];
    assert_eq!(workspace.run_json("report a.jsonl --message 11999")["text"], *text);
    let damage_offset = first_line.len() - 1000;
    assert!(damage_offset > 1 << 20, "the messages fit one window");
    workspace.write_file("cut.jsonl", &log.as_bytes()[..damage_offset]);
    workspace.run_command("report cut.jsonl").assert_exit_code(2).assert_contains("first line is cut short");
    workspace.write_file(
        "bad.jsonl",
        [&log.as_bytes()[..damage_offset], b"\xff", &log.as_bytes()[damage_offset..]].concat(),
    );
    workspace.run_command("report bad.jsonl").assert_exit_code(2).assert_contains("damaged in message 119");
}

#[test]
fn modified_log_does_not_pass() {
    let workspace = TempWorkspace::new();
    workspace.run_command("run --seed 1 --log a.jsonl").assert_exit_code(0);
    workspace.write_file("b.jsonl", workspace.read_file("a.jsonl").replacen("AT+CMGF=0", "AT+CMGF=1", 1));
    assert_eq!(
        workspace.run_command("--json report b.jsonl").assert_contains("has been changed").parse_json()["verdict"],
        "error"
    );
}

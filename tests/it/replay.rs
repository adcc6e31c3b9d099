//! `gsmrig replay`, on logs that this build wrote. `formats` has those of earlier releases.

use serde_json::{Value, json};

use crate::modem::{Script, TransportKind, accept_submission, refuse_submission, wait_millis};
use crate::routes::get_counts;
use crate::support::{CommandOutput, TempWorkspace};

/// Returns a workspace with `a.jsonl`, whose second submission failed with cause 42, and the summary of that run.
fn record_run(profile: &str) -> (TempWorkspace, Value) {
    let modem =
        Script::new().with_submission_actions([accept_submission(), refuse_submission(42)]).start(TransportKind::Pty);
    let workspace = TempWorkspace::with_rig(&modem, "");
    let is_simulated = profile.contains("sim-only");
    workspace.write_texts(&[
        ("one", &[]),
        ("two", if is_simulated { &["cms:42"] } else { &[] }),
        ("three", &[]),
        ("four", &[]),
    ]);
    let summary = workspace.run_on_bench(&format!("--scenario case.toml --log a.jsonl --profile {profile}"), 0);
    (workspace, summary)
}

const PROFILES: [&str; 3] = ["clean --sim-only", "bench", "quiet-alternate.toml"];

fn replay_text(workspace: &TempWorkspace, log: &str) -> CommandOutput {
    workspace.write_file("b.jsonl", log);
    workspace.run_command("replay b.jsonl")
}

#[test]
fn edited_event_is_a_divergence_at_its_line() {
    for profile in PROFILES {
        let (workspace, summary) = record_run(profile);
        let log = workspace.read_file("a.jsonl");
        let edits =
            [("ERROR: 42", "ERROR: 41"), ("\"state\":\"sent\"", "\"state\":\"unknown\""), ("AT+CMGF=0", "AT+CMGF=1")];
        for (old, new) in edits {
            let line = log.lines().position(|line| line.contains(old)).unwrap() as u64 + 1;
            workspace.write_file("b.jsonl", log.replacen(old, new, 1));
            let divergence =
                workspace.run_command("--json replay b.jsonl").assert_exit_code(1).parse_json()["divergence"].clone();
            let location = divergence["place"].as_str().unwrap();
            let reported_line: u64 = location.rsplit(|c: char| !c.is_ascii_digit()).next().unwrap().parse().unwrap();
            assert!(
                (line..line + 4).contains(&reported_line) && divergence["logged"] != divergence["replayed"],
                "{line} {divergence}"
            );
        }
        // These edits do not change what the sender does, so only the digest detects them.
        for (old, new) in [("\\r\\n> ", "\\n\\n> "), (summary["digest"].as_str().unwrap(), "0123456789abcdef")] {
            replay_text(&workspace, &log.replacen(old, new, 1)).assert_exit_code(1).assert_contains("digest");
        }
    }
}

#[test]
fn truncated_log_replays_up_to_its_end() {
    for profile in PROFILES {
        let (workspace, _) = record_run(profile);
        let log = workspace.read_file("a.jsonl");
        let header_length = log.find('\n').unwrap() + 1;
        for end in (header_length..log.len() - 1).step_by(log.len() / 9) {
            replay_text(&workspace, &log[..end]).assert_exit_code(0).assert_contains("cut short");
        }
        replay_text(&workspace, &log[..header_length / 2]).assert_exit_code(2).assert_contains("b.jsonl");
    }
}

#[test]
fn unparsable_line_is_refused_with_its_number() {
    let (workspace, _) = record_run("bench");
    let log = workspace.read_file("a.jsonl");
    for invalid_line in
        ["not json", "{\"event\":\"rx\",\"us\":1}", "{\"event\":\"queued\",\"us\":1,\"side\":\"real\",\"message\":99}"]
    {
        let mut lines: Vec<_> = log.lines().collect();
        lines.insert(3, invalid_line);
        replay_text(&workspace, &(lines.join("\n") + "\n")).assert_exit_code(2).assert_contains("b.jsonl:4");
    }
    replay_text(&workspace, &log.replace('\n', "\r\n")).assert_exit_code(0).assert_contains("exact");
}

#[test]
fn outcomes_replay_as_a_scenario_and_under_other_flags() {
    for profile in PROFILES {
        let (workspace, summary) = record_run(profile);
        let replayed = workspace.run_json("replay a.jsonl --outcomes");
        assert_eq!(
            (&replayed["causes"], &replayed["attempts"], &replayed["replay"]),
            (&summary["causes"], &summary["attempts"], &"outcomes".into())
        );
        let single_attempt = workspace.run_json("replay a.jsonl --max-attempts 1");
        assert_eq!(get_counts(&single_attempt, ["sent", "unreachable", "real_submissions"]), [3, 1, 0]);
    }
}

#[test]
fn outcomes_of_a_fast_real_modem_cause_no_timeout() {
    let modem =
        Script::new().with_submission_actions([accept_submission(), refuse_submission(42)]).start(TransportKind::Pty);
    let workspace = TempWorkspace::with_rig(&modem, "");
    let summary = workspace.run_on_bench("--timeout 2s --log a.jsonl", 0);
    let replayed = workspace.run_json("replay a.jsonl --outcomes");
    assert_eq!((&replayed["causes"], &replayed["duplicates"]), (&summary["causes"], &0.into()));
}

#[test]
fn real_error_with_unknown_result_replays_as_a_duplicate_unless_loopback_observed_none() {
    for (flags, duplicates) in [("", 1), ("--loopback --delivery-wait 200ms", 0)] {
        let modem = Script::new()
            .with_submission_actions([refuse_submission(500), refuse_submission(42)])
            .start(TransportKind::Pty);
        let workspace = TempWorkspace::with_rig(&modem, "");
        workspace.run_on_bench(&format!("--messages 1 --length 20 --log a.jsonl {flags}"), 0);
        let replayed =
            workspace.run_command("replay a.jsonl --outcomes --require at-most-once").assert_exit_code(duplicates);
        replayed.assert_contains(&format!(
            "1 real submission may or may not have gone out; here the network gets {duplicates}"
        ));
    }
}

#[test]
fn shorter_timeout_applies_to_the_slow_results_of_a_real_run() {
    let add_delay = |actions| [vec![wait_millis(2000)], actions].concat();
    let modem = Script::new()
        .with_submission_actions([
            accept_submission(),
            add_delay(accept_submission()),
            add_delay(refuse_submission(42)),
        ])
        .start(TransportKind::Pty);
    let workspace = TempWorkspace::with_rig(&modem, "");
    workspace.run_on_bench("--messages 5 --length 20 --log a.jsonl", 0);
    let replayed = workspace.run_json("replay a.jsonl --outcomes");
    assert!(replayed["latency"]["max_us"].as_u64() > Some(1_900_000), "{replayed}");
    assert_eq!(replayed["causes"], json!({"cms:42": 1}));
    assert_eq!(workspace.run_json("replay a.jsonl --timeout 1900ms")["causes"], json!({"timeout": 2}));
}

#[test]
fn outcomes_of_a_later_version_replay_despite_unknown_events() {
    let (workspace, summary) = record_run("bench");
    let log = workspace.read_file("a.jsonl").replacen("\n", "\n{\"event\":\"weather\",\"us\":0}\n", 1);
    replay_text(&workspace, &log).assert_exit_code(2).assert_contains("b.jsonl:2");
    workspace.write_file("b.jsonl", log.replacen(env!("CARGO_PKG_VERSION"), "99.0.0", 1));
    workspace.run_command("replay b.jsonl").assert_exit_code(0);
    assert_eq!(workspace.run_json("replay b.jsonl --outcomes --sim-only")["causes"], summary["causes"]);
}

/// Returns the JSON pointer of every scalar in `value`.
fn collect_scalar_pointers(value: &Value, prefix: &str) -> Vec<String> {
    let children: Vec<(String, &Value)> = match value {
        Value::Object(fields) => fields.iter().map(|(key, child)| (key.clone(), child)).collect(),
        Value::Array(elements) => {
            elements.iter().enumerate().map(|(index, child)| (index.to_string(), child)).collect()
        }
        _ => return vec![prefix.to_owned()],
    };
    children.into_iter().flat_map(|(key, child)| collect_scalar_pointers(child, &format!("{prefix}/{key}"))).collect()
}

fn format_log(lines: &[Value]) -> String {
    lines.iter().map(|line| format!("{line}\n")).collect()
}

#[test]
fn every_edit_of_the_summary_is_detected_and_reformatting_is_not() {
    let workspace = TempWorkspace::new();
    workspace.write_texts(&[("one", &["reply-lost"])]);
    workspace
        .run_command("run --profile clean --seed 1 --scenario case.toml --require at-most-once --log a.jsonl")
        .assert_exit_code(1);
    let lines = workspace.read_log_lines("a.jsonl");
    replay_text(&workspace, &format_log(&lines)).assert_exit_code(0).assert_contains("exact");
    let footer_index = lines.len() - 1;
    let mut edits: Vec<_> = collect_scalar_pointers(&lines[footer_index], "")
        .into_iter()
        .filter(|pointer| pointer != "/event" && !pointer.contains("/story/"))
        .map(|pointer| (footer_index, pointer, json!("0123456789abcdef")))
        .collect();
    edits.extend([
        (footer_index, "/checksum".to_owned(), json!(null)),
        (0, "/rules/require".to_owned(), json!([])),
        (0, "/scenario/message/0/faults".to_owned(), json!(["ok"])),
        (0, "/profile/description".to_owned(), json!("edited")),
        (0, "/build".to_owned(), json!(null)),
    ]);
    for (line_index, pointer, value) in edits {
        let mut edited_lines = lines.clone();
        *edited_lines[line_index].pointer_mut(&pointer).unwrap() = value;
        let output = replay_text(&workspace, &format_log(&edited_lines));
        assert_eq!(output.code, Some(1), "{pointer}: {output:?}");
        output.assert_contains("has been modified");
    }
}

#[test]
#[ignore = "needs python3"]
fn command_suggested_after_an_external_run_names_the_program() {
    let workspace = TempWorkspace::new();
    let program = concat!(env!("CARGO_MANIFEST_DIR"), "/examples/sender.py");
    let flags = "--profile clean --messages 1 --length 12 --speed 200 --max-attempts 3";
    let output =
        workspace.run_command(&format!("run {flags} --junit run.xml -- python3 {program}")).assert_exit_code(0);
    let command = output.get_printed_command("replay");
    assert!(command.contains("--max-attempts 3") && command.ends_with(&format!("-- python3 {program}")), "{command}");
    let replayed = workspace.run_command(command).assert_exit_code(0).assert_contains("1 sent");
    assert!(replayed.get_printed_command("replay").ends_with(program));
}

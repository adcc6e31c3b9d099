//! Stored files of format 1, which every later version must read completely. The fixtures are never regenerated.
//!
//! `release-0.1.0` has logs of that release, and `format-1` has one file of each kind from the same format.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use serde_json::{Value, json};

use crate::support::TempWorkspace;

const FIXTURE_DIRECTORIES: [&str; 2] = ["format-1", "release-0.1.0"];
const COUNT_KEYS: [&str; 7] =
    ["messages", "sent", "unreachable", "unknown", "attempts", "submissions", "real_submissions"];

/// A workspace with a copy of every fixture.
struct Fixtures {
    workspace: TempWorkspace,
    /// The name and the lines of each log.
    logs: Vec<(String, Vec<Value>)>,
}

impl Fixtures {
    fn new() -> Fixtures {
        let workspace = TempWorkspace::new();
        let mut logs = Vec::new();
        for directory in FIXTURE_DIRECTORIES {
            let directory = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/data").join(directory);
            for entry in fs::read_dir(directory).unwrap().map(Result::unwrap) {
                let name = entry.file_name().into_string().unwrap();
                workspace.write_file(&name, fs::read(entry.path()).unwrap());
                if workspace.read_file(&name).starts_with(r#"{"event":"start""#) {
                    logs.push((name.clone(), workspace.read_log_lines(&name)));
                }
            }
        }
        logs.sort_by(|left, right| left.0.cmp(&right.0));
        Fixtures { workspace, logs }
    }

    /// Returns the name and the footer of each complete log of one of `kinds`.
    fn get_complete_logs(&self, kinds: &[&str]) -> Vec<(&str, &Value)> {
        let logs = self.logs.iter().filter(|(_, lines)| kinds.iter().any(|kind| lines[0]["kind"] == *kind));
        let footers = logs.map(|(name, lines)| (name.as_str(), lines.last().unwrap()));
        footers.filter(|(_, footer)| footer["event"] == "end").collect()
    }

    /// Writes `edited.jsonl`: the log `name` after `edit`, with its JSON reformatted.
    fn write_edited_log(&self, name: &str, edit: impl FnOnce(&mut Vec<Value>)) {
        let mut lines = self.workspace.read_log_lines(name);
        edit(&mut lines);
        self.workspace.write_file("edited.jsonl", lines.iter().map(|line| format!("{line}\n")).collect::<String>());
    }

    /// Asserts that `replay` rejects the log `name` once its footer has `value` at each JSON pointer of `edits`.
    #[track_caller]
    fn assert_footer_edit_fails(&self, name: &str, edits: &[(&str, Value)]) {
        self.write_edited_log(name, |lines| {
            for (pointer, value) in edits {
                *lines.last_mut().unwrap().pointer_mut(pointer).unwrap() = value.clone();
            }
        });
        let output = self.workspace.run_command("replay edited.jsonl");
        assert_eq!(output.code, Some(1), "{name} with {edits:?}: {output:?}");
        output.assert_contains("has been modified");
    }
}

#[track_caller]
fn assert_same_values(actual: &Value, stored: &Value, keys: &[&str], log_name: &str) {
    for key in keys {
        assert!(stored.get(key).is_some(), "{log_name} lacks {key}");
        assert_eq!(actual[key], stored[key], "{key} of {log_name}");
    }
}

#[test]
fn fixtures_cover_every_event_outcome_cause_property_and_route_of_the_release() {
    let fixtures = Fixtures::new();
    let list_lines = || fixtures.logs.iter().flat_map(|(_, lines)| lines);
    let count_names = |pointer: &str| {
        let names = list_lines().filter_map(|line| line.pointer(pointer)?.as_str()?.split(':').next());
        names.collect::<BTreeSet<_>>().len()
    };
    for (pointer, expected_count) in [
        ("/event", 33),
        ("/kind", 4),
        ("/profile/route/mode", 4),
        ("/outcome", 21),
        ("/cause", 9),
        ("/step", 10),
        ("/boundary", 8),
        ("/verdict", 3),
    ] {
        assert_eq!(count_names(pointer), expected_count, "{pointer}");
    }
    let violations = list_lines().filter_map(|line| line["violations"].as_array()).flatten();
    assert_eq!(violations.map(|violation| violation["property"].as_str()).collect::<BTreeSet<_>>().len(), 10);
}

#[test]
fn every_complete_log_replays_with_its_own_verdict() {
    let fixtures = Fixtures::new();
    for (name, stored) in fixtures.get_complete_logs(&["run", "serve", "check"]) {
        let output = fixtures.workspace.run_command(&format!("--json replay {name}")).assert_exit_code(0);
        let replayed = output
            .assert_contains("the recorded events match their digest")
            .assert_contains("changed since")
            .parse_json();
        assert_same_values(&replayed, stored, &["verdict", "digest", "real_submissions"], name);
        assert_eq!((&replayed["error"], &replayed["code_changed"]), (&stored["error"], &json!(true)), "{name}");
        if stored.get("clauses").is_none() {
            assert_same_values(&replayed, stored, &COUNT_KEYS, name);
            assert_same_values(&replayed, stored, &["properties", "duplicates"], name);
        }
    }
    let output = fixtures.workspace.run_command("replay simulated.jsonl").assert_exit_code(0);
    output.assert_contains("the sender or simulator has changed").assert_contains("first differs at simulated.jsonl:");
}

#[test]
fn logs_of_crashed_runs_replay_and_report_the_send_in_flight() {
    let workspace = Fixtures::new().workspace;
    for name in ["real-killed.jsonl", "daemon-crash.jsonl"] {
        workspace.run_command(&format!("replay {name}")).assert_exit_code(0).assert_contains("cut short");
        let report = workspace.run_json(&format!("report {name}"));
        assert_eq!([&report["sent"], &report["unknown"], &report["real_submissions"]], [1, 1, 2], "{name}");
        assert_eq!(report["verdict"], "error");
    }
}

#[test]
fn run_logs_report_what_they_stored_and_replay_by_outcomes() {
    let fixtures = Fixtures::new();
    for (name, stored) in fixtures.get_complete_logs(&["run", "serve"]) {
        let report = fixtures.workspace.run_json(&format!("report {name} --html r.html --csv r.csv --junit r.xml"));
        assert_same_values(&report, stored, &COUNT_KEYS, name);
        assert_same_values(&report, stored, &["verdict", "digest", "properties", "duplicates"], name);
        if let Some(delivery) = stored.get("delivery") {
            assert_same_values(&report["delivery"], delivery, &["delivered", "lost"], name);
        }
    }
    for name in ["simulated", "real", "blended", "outside", "daemon"] {
        let stored = &fixtures.workspace.read_events(&format!("{name}.jsonl"), "end")[0];
        assert_eq!(fixtures.workspace.run_json(&format!("replay {name}.jsonl --outcomes"))["sent"], stored["sent"]);
    }
    fixtures.workspace.run_command("fit real.jsonl").assert_exit_code(0).assert_contains("cms:42");
}

#[test]
fn stored_verdict_is_shown_when_the_checker_now_disagrees() {
    // The program reported its message as failed without opening the port. The release passed this; `progress` fails.
    let workspace = Fixtures::new().workspace;
    for command in ["replay", "report"] {
        let arguments = format!("{command} external-no-progress.jsonl");
        let summary = workspace.run_json(&arguments);
        assert_eq!([&summary["verdict"], &summary["rechecked_verdict"]], ["pass", "fail"]);
        workspace
            .run_command(&arguments)
            .assert_exit_code(0)
            .assert_contains("own verdict is pass")
            .assert_contains("progress fails");
    }
    let report = workspace.run_json("report external-no-progress.jsonl boundaries.jsonl");
    let rechecked_verdicts = report["logs"].as_array().unwrap().iter().filter_map(|log| log.get("rechecked_verdict"));
    assert_eq!((&report["verdict"], rechecked_verdicts.count()), (&json!("pass"), 1));
}

#[test]
fn rules_on_the_command_line_give_a_new_verdict_on_an_old_log() {
    let workspace = Fixtures::new().workspace;
    workspace
        .run_command("replay outcomes-line.jsonl --require at-most-once")
        .assert_exit_code(1)
        .assert_contains("duplicate");
    workspace.run_command("replay outcomes-replies.jsonl --allow at-most-once").assert_exit_code(0);
}

#[test]
fn edited_totals_and_verdicts_of_old_logs_are_detected() {
    let fixtures = Fixtures::new();
    for (index, (name, stored)) in fixtures.get_complete_logs(&["run"]).into_iter().enumerate() {
        let other_verdict = if stored["verdict"] == "pass" { "fail" } else { "pass" };
        fixtures.assert_footer_edit_fails(name, &[("/verdict", json!(other_verdict))]);
        let pointer = format!("/{}", COUNT_KEYS[index % COUNT_KEYS.len()]);
        let count = stored.pointer(&pointer).unwrap().as_u64().unwrap();
        fixtures.assert_footer_edit_fails(name, &[(&pointer, json!(count + 1))]);
    }
    let as_pass = [("/verdict", json!("pass")), ("/violations", json!([]))];
    for (name, edits) in [
        ("outcomes-replies.jsonl", &[("/duplicates", json!(1))][..]),
        ("outcomes-replies.jsonl", &[("/sent", json!(7)), ("/unknown", json!(0))]),
        ("outcomes-replies.jsonl", &[("/causes/timeout", json!(1))]),
        ("outcomes-replies.jsonl", &[("/latency/p50_us", json!(1))]),
        ("outcomes-replies.jsonl", &as_pass),
        ("outcomes-replies.jsonl", &[&as_pass[..], &[("/properties/at-most-once", json!("pass"))]].concat()),
        ("outcomes-replies.jsonl", &[&as_pass[..], &[("/properties/at-most-once", json!("allowed"))]].concat()),
        ("real.jsonl", &[("/duplicates", json!(2))]),
        ("real-budget.jsonl", &[("/verdict", json!("pass")), ("/error", json!(null))]),
        ("blended.jsonl", &[("/real/sent", json!(3)), ("/real/messages", json!(3))]),
        ("serve-protocol.jsonl", &as_pass),
        ("serve.jsonl", &[("/sent", json!(2))]),
        ("check-real.jsonl", &[("/verdict", json!("pass"))]),
    ] {
        fixtures.assert_footer_edit_fails(name, edits);
    }
}

#[test]
fn edited_events_and_messages_of_old_logs_are_detected() {
    let fixtures = Fixtures::new();
    let edits: [fn(&mut Vec<Value>); 7] = [
        |lines| _ = lines.remove(lines.len() / 2),
        |lines| lines[5]["us"] = json!(123_456_789),
        |lines| lines.push(json!({ "event": "timer", "us": 1 })),
        |lines| lines[0]["sender"]["max_attempts"] = json!(9),
        |lines| lines[0]["scenario"]["message"][0]["to"] = json!("+447700900124"),
        |lines| lines[0]["scenario"]["message"][1]["text"] = json!("edited"),
        |lines| {
            let text = &mut lines[0]["scenario"]["message"][2]["text"];
            *text = json!(format!("{}!", text.as_str().unwrap()));
        },
    ];
    for name in ["boundaries.jsonl", "real.jsonl", "blended.jsonl"] {
        fixtures.write_edited_log(name, |_| {});
        fixtures.workspace.run_command("replay edited.jsonl").assert_exit_code(0);
        for edit in edits {
            fixtures.write_edited_log(name, edit);
            fixtures
                .workspace
                .run_command("replay edited.jsonl")
                .assert_exit_code(1)
                .assert_contains("has been modified");
        }
    }
}

#[test]
fn logs_of_serve_and_check_open() {
    let workspace = Fixtures::new().workspace;
    for name in ["serve.jsonl", "check.jsonl"] {
        let submission_count =
            workspace.read_events(name, "submission").len() + workspace.read_events(name, "billed").len();
        assert_eq!(workspace.run_json(&format!("report {name}"))["submissions"], submission_count);
    }
}

#[test]
fn an_edited_route_in_a_log_of_serve_is_detected() {
    let fixtures = Fixtures::new();
    fixtures.write_edited_log("serve.jsonl", |lines| {
        for line in lines.iter_mut().filter(|line| line["event"] == "submission") {
            line["route"] = "receiver".into();
        }
    });
    fixtures.workspace.run_command("replay edited.jsonl").assert_exit_code(1);
}

#[test]
fn sweep_logs_report_what_they_stored() {
    let workspace = Fixtures::new().workspace;
    for (name, exit_code) in [("sweep.jsonl", 1), ("external-sweep.jsonl", 0), ("sweep-interrupted.jsonl", 130)] {
        let stored = &workspace.read_events(name, "end")[0];
        let report = workspace.run_command(&format!("report {name} --json")).assert_exit_code(exit_code).parse_json();
        assert_same_values(&report, stored, &COUNT_KEYS, name);
        assert_same_values(&report, stored, &["verdict", "digest", "violations", "properties"], name);
    }
    let merged = workspace.run_command("report shard-0.jsonl shard-1.jsonl --json").assert_exit_code(1).parse_json();
    assert_eq!([&merged["scenarios"], &merged["messages"]], [24, 48]);
    assert!(merged["properties"].get("progress").is_none(), "the release did not check it");
}

#[test]
fn no_stored_total_of_a_sweep_loads_as_zero() {
    let fixtures = Fixtures::new();
    let results = &fixtures.workspace.read_events("sweep.jsonl", "end")[0]["shard"]["harvest"];
    for pointer in ["", "/totals", "/totals/all", "/totals/deliveries"] {
        let fields = results.pointer(pointer).unwrap().as_object().unwrap();
        for key in fields.iter().filter(|(_, value)| !value.is_null()).map(|(key, _)| key) {
            fixtures.write_edited_log("sweep.jsonl", |lines| {
                lines[1]["shard"]["harvest"].pointer_mut(pointer).unwrap().as_object_mut().unwrap().remove(key);
            });
            fixtures
                .workspace
                .run_command("report edited.jsonl")
                .assert_exit_code(2)
                .assert_contains(&format!("missing field `{key}`"));
        }
    }
    fixtures.write_edited_log("sweep.jsonl", |lines| lines[1]["shard"]["harvest"]["totals"]["duplicates"] = json!(0));
    fixtures.workspace.run_command("report edited.jsonl").assert_exit_code(2).assert_contains("has been changed");
}

#[test]
fn no_stored_setting_loads_as_its_default() {
    let fixtures = Fixtures::new();
    for (name, pointer, key) in [
        ("real.jsonl", "/sender", "timeout"),
        ("real.jsonl", "/bench", "refusals"),
        ("outside.jsonl", "/outside/promises", "timeout"),
        ("outside.jsonl", "", "rules"),
    ] {
        fixtures.write_edited_log(name, |lines| {
            lines[0].pointer_mut(pointer).unwrap().as_object_mut().unwrap().remove(key).unwrap();
        });
        fixtures
            .workspace
            .run_command("report edited.jsonl")
            .assert_exit_code(2)
            .assert_contains(&format!("missing field `{key}`"));
    }
}

#[test]
fn case_profile_and_rig_file_run() {
    let workspace = Fixtures::new().workspace;
    workspace
        .run_command("run --scenario case.toml --require at-most-once")
        .assert_exit_code(1)
        .assert_contains("duplicate");
    assert_eq!(workspace.run_json("run --rig rig.toml --profile profile.toml --sim-only --seed 1")["messages"], 50);
}

#[test]
fn guard_state_is_read() {
    // The charges are dated in the year 2100, so that they keep counting.
    let guard = Fixtures::new().workspace.run_json("guard --rig rig.toml");
    assert_eq!((&guard["spent"], &guard["left"], &guard["pin_blocked"]), (&2.into(), &38.into(), &true.into()));
}

#[test]
fn log_of_a_later_format_is_refused() {
    let workspace = Fixtures::new().workspace;
    workspace
        .write_file("later.jsonl", workspace.read_file("simulated.jsonl").replacen("\"format\":1", "\"format\":2", 1));
    workspace.run_command("replay later.jsonl").assert_exit_code(2).assert_contains("later gsmrig");
}

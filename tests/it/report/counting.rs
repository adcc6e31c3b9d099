//! A report counts each run once, and each message under its own route.

use serde_json::{Value, json};

use super::{get_column, read_csv_rows, write_unlimited_rig};
use crate::modem::{Script, TransportKind, accept_submission, refuse_submission};
use crate::support::TempWorkspace;

/// A real run in which the budget skipped the last of three messages.
const BUDGET_LOG: &str = include_str!("../../data/release-0.1.0/real-budget-skip.jsonl");
/// A real run in which a signal skipped the last two messages.
const INTERRUPTED_LOG: &str = include_str!("../../data/release-0.1.0/real-interrupted.jsonl");

/// Returns the heading and the first five counts of each row of the totals in `r.html`.
fn read_html_totals(workspace: &TempWorkspace) -> Vec<(String, Vec<u64>)> {
    let html = workspace.read_file("r.html");
    let section = html.split_once("<section id=\"totals\">").unwrap().1.split_once("</section>").unwrap().0;
    let parse_row = |row: &str| {
        let (heading, cells) = row.split_once("</th>").unwrap();
        let counts = cells.split("<td class=\"number\">").skip(1).take(5);
        (heading.to_owned(), counts.map(|cell| cell.split_once('<').unwrap().0.parse().unwrap()).collect())
    };
    section.split("<tr><th>").skip(1).map(parse_row).collect()
}

#[test]
fn outcome_replays_are_not_counted_beside_runs() {
    let workspace = TempWorkspace::new();
    let modem =
        Script::new().with_submission_actions([accept_submission(), refuse_submission(42)]).start(TransportKind::Pty);
    let run_summary = workspace.run_json(&format!("run {}", write_unlimited_rig(&workspace, &modem)));
    let log = run_summary["log"].as_str().unwrap();
    let first_replay = workspace.run_json(&format!("replay {log} --max-attempts 1"))["log"].clone();
    let first_replay = first_replay.as_str().unwrap();
    workspace.run_json(&format!("replay {first_replay} --outcomes"));

    let mut report = workspace.run_json("report runs --csv r.csv");
    let skipped_inputs = report.as_object_mut().unwrap().remove("left_out").unwrap();
    assert_eq!(skipped_inputs.to_string().matches("replays the outcomes").count(), 2, "{skipped_inputs}");
    assert_eq!(get_column(&read_csv_rows(&workspace), "route"), ["real"; 4]);
    assert_eq!(workspace.run_json(&format!("report {first_replay}"))["unreachable"], 1);
    assert_eq!(report, run_summary);
}

#[test]
fn copies_are_counted_once_and_repeated_runs_each_time() {
    let workspace = TempWorkspace::new();
    for name in ["first", "second"] {
        workspace.run_json(&format!("run --seed 1 --messages 3 --log runs/{name}.jsonl"));
    }
    let log = workspace.read_file("runs/first.jsonl");
    workspace.write_file("runs/backup/first.jsonl", &log);
    workspace.write_file("runs/crlf.jsonl", log.replace('\n', "\r\n"));
    workspace.write_file("runs/during-the-run.jsonl", &log[..log.len() / 2]);
    let report = workspace.run_json("report runs runs/second.jsonl");
    assert_eq!([&report["runs"], &report["messages"], &report["verdict"]], [&json!(2), &json!(6), &json!("pass")]);
    assert_eq!(report["left_out"].as_array().unwrap().len(), 4, "{report}");

    for name in ["a", "b"] {
        workspace.write_file(&format!("real/{name}.jsonl"), BUDGET_LOG);
    }
    for command in ["report", "fit"] {
        assert_eq!(workspace.run_json(&format!("{command} real"))["real_submissions"], 2);
    }
}

#[test]
fn real_messages_that_the_budget_skipped_are_not_listed_as_simulated() {
    for log in [BUDGET_LOG, INTERRUPTED_LOG] {
        let workspace = TempWorkspace::new();
        workspace.write_file("runs/real.jsonl", log);
        let stored: Value = workspace.read_events("runs/real.jsonl", "end").remove(0);
        let expected_counts =
            ["messages", "sent", "unreachable", "unknown", "skipped"].map(|key| stored[key].as_u64().unwrap()).to_vec();
        assert!(stored["skipped"] != 0);
        let get_message_rows = || {
            let mut rows = read_html_totals(&workspace);
            rows.retain(|(_, counts)| counts[0] > 0);
            rows
        };
        let real_row = ("Real modem".to_owned(), expected_counts);

        workspace.run_json("report runs --html r.html");
        assert_eq!(get_message_rows(), std::slice::from_ref(&real_row));
        let last_message = workspace.run_json(&format!("report runs --message {}", stored["messages"]));
        assert_eq!([&last_message["state"], &last_message["route"]], ["skipped", "real"]);

        workspace.run_json("run --profile clean --messages 2");
        let report = workspace.run_json("report runs --html r.html");
        assert_eq!(get_message_rows(), [real_row, ("Simulated".to_owned(), vec![2, 2, 0, 0, 0])]);
        assert_eq!(
            [&report["real"]["messages"], &report["real"]["skipped"]],
            [&stored["messages"], &stored["skipped"]]
        );
    }
}

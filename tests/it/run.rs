//! `gsmrig run` on the simulator.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::support::{CommandOutput, TempWorkspace};

fn get_column(events: &[Value], key: &str) -> Vec<Value> {
    events.iter().map(|event| event[key].clone()).collect()
}

/// Returns a workspace whose `case.toml` has the `clean` profile and one message for each list in `faults`.
fn create_scenario(faults: &[&str]) -> TempWorkspace {
    let workspace = TempWorkspace::new();
    let format_message =
        |(index, faults)| format!("[[message]]\nto = \"+447700900123\"\ntext = \"text {index}\"\nfaults = {faults}\n");
    workspace.write_file(
        "case.toml",
        format!("profile = \"clean\"\n{}", faults.iter().enumerate().map(format_message).collect::<String>()),
    );
    workspace
}

#[test]
fn the_seed_is_printed_first_and_the_replay_command_last() {
    let output = TempWorkspace::new()
        .run_command("run --seed 42")
        .assert_exit_code(0)
        .assert_contains("41: temporary failure")
        .assert_contains("median");
    assert_eq!(output.stdout.lines().next().unwrap().split_whitespace().collect::<Vec<_>>(), ["seed", "42"]);
    assert!(output.stdout.lines().last().unwrap().contains("gsmrig replay runs/"));
}

#[test]
fn the_summary_has_the_documented_keys_and_consistent_counts() {
    let workspace = TempWorkspace::new();
    let summary = workspace.run_json("run --seed 42");
    assert_eq!(
        (&summary["verdict"], &summary["seed"], &summary["profile"]),
        (&json!("pass"), &json!("42"), &json!("flaky"))
    );
    assert_eq!(
        ["sent", "unreachable", "unknown", "skipped"].iter().map(|key| summary[key].as_u64().unwrap()).sum::<u64>(),
        50
    );
    assert_eq!(
        (&summary["real_submissions"], &summary["duplicates"], &summary["violations"]),
        (&json!(0), &json!(0), &json!([]))
    );
    let log = summary["log"].as_str().unwrap();
    assert_eq!(summary["attempts"], workspace.read_events(log, "attempt").len());
    assert_eq!(summary["submissions"], workspace.read_events(log, "submission").len());
    assert_eq!(workspace.read_events(log, "start")[0]["format"], 1);
    assert_eq!(workspace.read_events(log, "end")[0]["digest"], summary["digest"]);
    assert!(workspace.read_file(log).contains("AT+CMGS="));
}

#[test]
fn the_seed_comes_from_the_flag_then_the_environment_and_text_is_hashed() {
    let workspace = TempWorkspace::new();
    let get_seed = |arguments: &str| {
        CommandOutput::from(workspace.make_gsmrig_command(arguments).env("SEED", "7").output().unwrap()).parse_json()["seed"].clone()
    };
    assert_eq!((get_seed("run --json"), get_seed("run --json --seed 8")), (json!("7"), json!("8")));
    let hashed = workspace.run_json("run --seed 9fceb02d");
    assert_eq!(
        workspace.run_json(&format!("run --seed {}", hashed["seed"].as_str().unwrap()))["digest"],
        hashed["digest"]
    );
    assert_ne!(workspace.run_json("run")["seed"], workspace.run_json("run")["seed"]);
}

#[test]
fn a_failed_message_is_requeued_last_and_is_unreachable_after_three_attempts() {
    let workspace = create_scenario(&[r#"["cms:42", "cms:41", "cms:21"]"#, r#"["cms:42"]"#, "[]"]);
    workspace.run_json("run --scenario case.toml --log log");
    assert_eq!(get_column(&workspace.read_events("log", "attempt"), "message"), [1, 2, 3, 1, 2, 1]);
    let outcomes: Vec<_> = workspace
        .read_events("log", "outcome")
        .iter()
        .map(|event| json!([event["message"], event["state"], event["attempts"]]))
        .collect();
    assert_eq!(outcomes, [json!([3, "sent", 1]), json!([2, "sent", 2]), json!([1, "unreachable", 3])]);
}

#[test]
fn one_send_is_in_flight_at_a_time() {
    let workspace = TempWorkspace::new();
    workspace.run_json("run --seed 3 --profile hostile --log log");
    let attempt_events: Vec<_> = workspace
        .read_log_lines("log")
        .into_iter()
        .filter(|line| line["event"] == "begin" || line["event"] == "attempt")
        .collect();
    assert!(attempt_events.len() > 100);
    for pair in attempt_events.chunks(2) {
        assert_eq!(
            (&pair[0]["event"], &pair[1]["event"], &pair[0]["message"]),
            (&json!("begin"), &json!("attempt"), &pair[1]["message"])
        );
    }
}

#[test]
fn each_outcome_gives_the_expected_result_and_state() {
    for (outcome, result, state, copies) in [
        ("ok", "sent", "sent", 1),
        ("urc", "sent", "sent", 1),
        ("cms:42", "refused", "unreachable", 0),
        ("cms:21", "refused", "unreachable", 0),
        ("cme:30", "refused", "unreachable", 0),
        ("cms:500", "unknown", "unknown", 0),
        ("error", "unknown", "unknown", 0),
        ("sent-but-cms:332", "unknown", "unknown", 1),
        ("reply-lost", "unknown", "unknown", 1),
        ("reply-late:48s", "sent", "sent", 1),
        ("reply-late:200s", "unknown", "sent", 1),
        ("silence", "unknown", "unknown", 0),
        ("ok-without-reference", "unknown", "unknown", 0),
        ("no-prompt", "refused", "unreachable", 0),
        ("reboot", "unknown", "unknown", 0),
        ("unplug:3s", "unknown", "unknown", 1),
        ("early-ok", "refused", "unreachable", 0),
        ("reference-without-ok", "sent", "sent", 1),
        ("garbled", "unknown", "unknown", 1),
        ("silent-reboot", "unknown", "unknown", 0),
        ("stuck-busy", "unknown", "unknown", 0),
        ("mute:5m", "unknown", "unknown", 0),
        ("sim-gone", "refused", "unreachable", 0),
        ("outage:10s", "refused", "unreachable", 0),
    ] {
        let workspace = create_scenario(&[&format!("[\"{outcome}\"]"), "[]"]);
        workspace.run_json("run --scenario case.toml --max-attempts 1 --log log");
        assert_eq!(get_column(&workspace.read_events("log", "attempt"), "result"), [result, "sent"], "{outcome}");
        assert_eq!(get_column(&workspace.read_events("log", "outcome"), "state"), [state, "sent"], "{outcome}");
        let accepted = workspace
            .read_events("log", "submission")
            .into_iter()
            .filter(|event| event["message"] == 1 && event["accepted"] == true);
        assert_eq!(accepted.count(), copies, "{outcome}");
    }
}

#[test]
fn a_late_reply_is_not_credited_to_the_next_message() {
    let workspace = create_scenario(&[r#"["reply-late:20s"]"#, r#"["silence"]"#]);
    let summary = workspace.run_json("run --scenario case.toml --max-attempts 1 --timeout 15s --log log");
    assert_eq!(get_column(&workspace.read_events("log", "outcome"), "state"), ["sent", "unknown"]);
    assert_eq!(summary["duplicates"], 0);
}

#[test]
fn a_retry_resumes_at_the_first_unconfirmed_part() {
    let workspace = TempWorkspace::new();
    let make_case = |faults| {
        format!(
            "profile = \"clean\"\n[[message]]\nto = \"+447700900123\"\ntext = \"{}\"\nfaults = {faults}",
            "x".repeat(400)
        )
    };
    workspace.write_file("case.toml", make_case(r#"["ok", "cms:42"]"#));
    workspace.run_json("run --scenario case.toml --log log");
    let sequence: Vec<_> = workspace
        .read_events("log", "submission")
        .iter()
        .map(|event| event["piece"]["concat"]["sequence"].clone())
        .collect();
    assert_eq!(sequence, [1, 2, 2, 3]);
    // The last part was never submitted, so the unknown result of the second does not make the message unknown.
    workspace.write_file("unknown.toml", make_case(r#"["ok", "reply-lost"]"#));
    assert_eq!(workspace.run_json("run --scenario unknown.toml --max-attempts 1")["unreachable"], 1);
}

#[test]
fn the_sender_flags_take_effect() {
    let workspace = create_scenario(&[r#"["cms:42", "cms:21", "reply-lost", "cms:42"]"#]);
    let count_attempts =
        |flags: &str| workspace.run_json(&format!("run --scenario case.toml {flags}"))["attempts"].clone();
    assert_eq!(count_attempts("--max-attempts 9"), 5);
    assert_eq!(count_attempts("--max-attempts 9 --retry-on permanent,unknown"), 1);
    assert_eq!(count_attempts("--max-attempts 9 --retry-on temporary"), 2);
    assert_eq!(count_attempts("--max-attempts 9 --retry-on Temporary,permanent"), 3);
    count_attempts("--backoff 1h --timeout 50s --log log");
    let get_times = |name| {
        get_column(&workspace.read_events("log", name), "us").iter().map(|us| us.as_u64().unwrap()).collect::<Vec<_>>()
    };
    let begin_times = get_times("begin");
    let end_times = get_times("attempt");
    assert_eq!((begin_times[1] - end_times[0], end_times[2] - begin_times[2]), (3_600_000_000, 50_000_000));
}

#[test]
fn a_message_is_not_sent_before_its_queue_time() {
    let workspace = TempWorkspace::new();
    workspace.write_file("case.toml", "profile = 'clean'\n[[message]]\nto = '+447700900123'\ntext = 'b'\nat = '5m'\n[[message]]\nto = '+447700900123'\ntext = 'a'");
    workspace.run_json("run --scenario case.toml --log log");
    let begin_events = workspace.read_events("log", "begin");
    assert_eq!(
        (&begin_events[0]["message"], &begin_events[1]["message"], &begin_events[1]["us"]),
        (&json!(2), &json!(1), &json!(300_000_000))
    );
}

/// Each tolerance is five standard deviations of the estimate.
#[test]
fn retry_counts_match_the_failure_probability() {
    for p in [0.1f64, 0.3] {
        let workspace = TempWorkspace::new();
        workspace.write_file("p.toml", format!("[send.outcomes]\nok = {}\n\"cms:42\" = {p}", 1.0 - p));
        let summary = workspace.run_json("sweep --profile p.toml --seed 1 --seeds 1000 --alphabet ascii --length 20");
        let sample_size = 50_000.0;
        let get_fraction = |key: &str| summary[key].as_f64().unwrap() / sample_size;
        assert!((get_fraction("unreachable") - p.powi(3)).abs() < 5.0 * (p.powi(3) / sample_size).sqrt(), "{summary}");
        let mean = 1.0 + p + p * p;
        let mean_square = 1.0 + 3.0 * p + 5.0 * p * p;
        assert!(
            (get_fraction("attempts") - mean).abs() < 5.0 * ((mean_square - mean * mean) / sample_size).sqrt(),
            "{summary}"
        );
    }
}

#[test]
fn outcome_frequencies_match_the_profile() {
    let summary = TempWorkspace::new().run_json("sweep --profile mixed-errors --seed 1 --seeds 200");
    let sample_size = summary["submissions"].as_f64().unwrap();
    for (outcome, p) in [("ok", 0.6), ("cms:42", 0.3), ("cms:21", 0.07), ("reply-lost", 0.03)] {
        let fraction = summary["outcomes"][outcome].as_f64().unwrap() / sample_size;
        assert!((fraction - p).abs() < 5.0 * (p * (1.0 - p) / sample_size).sqrt(), "{outcome}: {fraction}");
    }
}

#[test]
fn workload_flags_determine_the_texts() {
    let workspace = TempWorkspace::new();
    workspace.run_json("run --seed 5 --messages 30 --alphabet ascii --length 10..200 --log log");
    let messages = workspace.read_events("log", "start")[0]["scenario"]["message"].as_array().unwrap().clone();
    assert_eq!(messages.len(), 30);
    for text in messages.iter().map(|message| message["text"].as_str().unwrap()) {
        assert!(
            (10..=200).contains(&text.len()) && text.chars().all(|c| c.is_ascii_alphanumeric() || c == ' '),
            "{text}"
        );
    }
}

#[test]
fn the_mixed_number_format_adds_national_numbers_and_short_codes() {
    let workspace = TempWorkspace::new();
    let generate_messages = |flags: &str| {
        let summary = workspace.run_json(&format!("run --seed 5 --profile clean {flags}"));
        assert_eq!(summary["sent"], 50);
        let header = workspace.read_events(summary["log"].as_str().unwrap(), "start").remove(0);
        header["scenario"]["message"].as_array().unwrap().clone()
    };
    let classify_recipients = |messages: &[Value]| {
        let classify_number = |number: &str| (number.starts_with('+'), number.starts_with('0'), number.len() <= 6);
        get_column(messages, "to").iter().map(|to| classify_number(to.as_str().unwrap())).collect::<BTreeSet<_>>()
    };
    let default_messages = generate_messages("");
    let mixed_messages = generate_messages("--number-format mixed");
    assert_eq!(generate_messages("--number-format international"), default_messages);
    assert_eq!(classify_recipients(&default_messages), [(true, false, false)].into());
    assert_eq!(
        classify_recipients(&mixed_messages),
        [(true, false, false), (false, true, false), (false, false, true)].into()
    );
    assert_eq!(get_column(&mixed_messages, "text"), get_column(&default_messages, "text"));
    workspace.run_json("sweep --seed 5 --seeds 30 --profile hostile --delivery-reports --number-format mixed");
}

#[test]
fn verbose_output_escapes_control_bytes() {
    let output = TempWorkspace::new()
        .run_command("run -v --seed 1 --messages 1")
        .assert_exit_code(0)
        .assert_contains("AT+CMGS=")
        .assert_contains("<Ctrl-Z>");
    assert!(!output.stderr.contains(['\x1a', '\x1b', '\r']));
}

#[test]
fn a_log_is_never_overwritten() {
    let workspace = TempWorkspace::new();
    workspace.write_file("log", "existing");
    workspace.run_command("run --log log").assert_exit_code(2).assert_contains("never overwritten");
    assert_eq!(workspace.read_file("log"), "existing");
}

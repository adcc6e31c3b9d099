//! Stateful fault models, tested with the built-in sender.

use serde_json::{Value, json};

use crate::routes::get_counts;
use crate::support::TempWorkspace;

fn run_profile(profile: &str, flags: &str, expected_exit_code: i32) -> (TempWorkspace, Value) {
    let workspace = TempWorkspace::new();
    workspace.write_file("profile.toml", profile);
    let command = format!("--json run --profile profile.toml --seed 1 --length 9 --log a.jsonl {flags}");
    let summary = workspace.run_command(&command).assert_exit_code(expected_exit_code).parse_json();
    (workspace, summary)
}

/// The time of each submission in seconds, and whether the network accepted it.
fn get_submissions(workspace: &TempWorkspace) -> Vec<(f64, bool)> {
    let parse_event = |line: &Value| (line["us"].as_f64().unwrap() / 1e6, line["accepted"] == true);
    workspace.read_events("a.jsonl", "submission").iter().map(parse_event).collect()
}

#[test]
fn bursts_have_the_configured_mean_length() {
    let bursts = "[send.bursts]\nenter = 0.05\nleave = 0.2\noutcomes = { \"cms:42\" = 1 }";
    let parts = get_submissions(&run_profile(bursts, "--messages 3000 --max-attempts 1", 0).0);
    let burst_lengths: Vec<_> = parts.chunk_by(|a, b| a.1 == b.1).filter(|burst| !burst[0].1).map(<[_]>::len).collect();
    let mean = burst_lengths.iter().sum::<usize>() as f64 / burst_lengths.len() as f64;
    assert!(
        (90..150).contains(&burst_lengths.len()) && (4.0..6.0).contains(&mean),
        "{} bursts of mean length {mean}",
        burst_lengths.len()
    );
}

#[test]
fn an_outage_refuses_only_while_it_lasts_and_the_sender_waits_for_coverage() {
    let (workspace, summary) = run_profile("network.outages = [{ at = \"10s\", lasts = \"15s\" }]", "--messages 10", 0);
    assert!(get_submissions(&workspace).iter().all(|(at, accepted)| *accepted != (10.0..25.0).contains(at)));
    assert_eq!((&summary["sent"], &summary["causes"]), (&json!(10), &json!({"cms:331": 1})));
}

#[test]
fn a_rate_limit_holds_in_every_window() {
    let (workspace, summary) =
        run_profile("network.rate_limit = { submissions = 4, per = \"1m\" }", "--messages 30", 0);
    let accepted: Vec<_> = get_submissions(&workspace).into_iter().filter(|part| part.1).collect();
    assert!(accepted.len() > 8 && accepted.windows(5).all(|window| window[4].0 - window[0].0 >= 60.0));
    assert!(summary["causes"]["cms:42"].as_u64() > Some(0));
}

#[test]
fn parts_are_refused_once_the_credit_is_used() {
    let (_, summary) = run_profile("network.credit = 7", "--messages 10", 0);
    assert_eq!((get_counts(&summary, ["sent", "unreachable"]), &summary["causes"]), ([7, 3], &json!({"cms:21": 9})));
}

#[test]
fn a_failing_recipient_does_not_block_other_messages() {
    let workspace = TempWorkspace::new();
    let messages =
        ["666", "123", "124"].map(|suffix| format!("[[message]]\nto = \"+447700900{suffix}\"\ntext = \"hi\"\n"));
    workspace.write_file("case.toml", messages.concat());
    workspace.write_file("profile.toml", "[network.recipients]\n\"+447700900666\" = \"cms:1\"");
    workspace.run_json("run --profile profile.toml --scenario case.toml --log a.jsonl");
    let outcomes: Vec<_> = workspace
        .read_events("a.jsonl", "outcome")
        .iter()
        .map(|event| json!([event["message"], event["state"]]))
        .collect();
    assert_eq!(json!(outcomes), json!([[2, "sent"], [3, "sent"], [1, "unreachable"]]));
}

#[test]
fn each_sim_state_is_unlocked_or_explained() {
    let (_, summary) =
        run_profile("sim.state = \"pin\"\nsend.outcomes = { ok = 0.8, reboot = 0.2 }", "--max-attempts 9", 0);
    assert!(summary["sent"] == 50 && summary["causes"]["reboot"].as_u64() > Some(3));
    let unusable_states = [
        ("\"wrong-pin\"", "rejected", 1),
        ("\"puk\"", "PUK", 0),
        ("\"absent\"", "no SIM", 0),
        ("\"pin\"\ntries = 1", "last", 0),
    ];
    for (state, expected_error, expected_pin_count) in unusable_states {
        let (workspace, summary) = run_profile(&format!("[sim]\nstate = {state}"), "", 3);
        assert!(summary["error"].as_str().unwrap().contains(expected_error) && summary["skipped"] == 50, "{summary}");
        assert_eq!(workspace.read_file("a.jsonl").matches("AT+CPIN=").count(), expected_pin_count);
    }
}

#[test]
fn run_time_is_inversely_proportional_to_the_baud_rate() {
    let measure_seconds = |baud: u32| {
        get_submissions(&run_profile(&format!("send.latency = \"0s\"\nmodem.baud = {baud}"), "", 0).0)[49].0
    };
    let slow_seconds = measure_seconds(1200);
    let fast_seconds = measure_seconds(9600);
    assert!(
        slow_seconds > 5.0 && (7.0..8.1).contains(&(slow_seconds / fast_seconds)),
        "{slow_seconds} s and {fast_seconds} s"
    );
}

#[test]
fn each_delivery_fault_has_its_own_counter() {
    let faults = [
        ("loss", "lost", "--loopback"),
        ("duplication", "duplicated", "--loopback"),
        ("corruption", "corrupted", "--loopback"),
        ("report_loss", "unconfirmed", "--delivery-reports"),
    ];
    for (key, counter, flag) in faults {
        let workspace = TempWorkspace::new();
        workspace.write_file("profile.toml", format!("delivery.{key} = 0.5"));
        let summary =
            workspace.run_json(&format!("run --profile profile.toml --seed 1 --length 40 --messages 100 {flag}"));
        assert!((35..=65).contains(&summary["delivery"][counter].as_u64().unwrap()), "{summary}");
    }
}

#[test]
fn a_message_whose_urc_is_lost_in_a_restart_is_not_counted_as_lost() {
    for profile in ["huawei-e173", "quectel-ec25"] {
        let sweep =
            format!("sweep --profile {profile} --seed 9 --seeds 100 --timeout 2s --loopback --delivery-reports");
        let delivery = TempWorkspace::new().run_json(&sweep)["delivery"].clone();
        assert!(delivery["lost"] == 0 && delivery["unconfirmed"] != 0, "{profile}: {delivery}");
    }
}

#[test]
fn a_part_can_be_accepted_despite_any_network_error() {
    for code in [1, 17, 34, 38, 41, 42, 127, 194, 331, 332, 500] {
        let workspace = TempWorkspace::new();
        workspace.write_texts(&[("x", &[&format!("sent-but-cms:{code}")])]);
        let output =
            workspace.run_command("--json run --profile clean --scenario case.toml --max-attempts 1 --log a.jsonl");
        assert_eq!(output.parse_json()["causes"][format!("cms:{code}")], 1);
        assert!(get_submissions(&workspace)[0].1, "the network did not accept the part behind error {code}");
    }
}

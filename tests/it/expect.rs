//! `--expect`: exact bounds, the sampling unit, insufficient samples and the false alarm rate.

use serde_json::Value;

use crate::support::TempWorkspace;

const SINGLE_ATTEMPT: &str = "--max-attempts 1 --length 10";

fn get_first_expectation(workspace: &TempWorkspace, arguments: &str, code: i32) -> Value {
    workspace.run_command(&format!("--json {arguments}")).assert_exit_code(code).parse_json()["expectations"][0].take()
}

#[test]
fn a_rate_passes_or_fails_with_its_sample_and_interval() {
    let workspace = TempWorkspace::new();
    let run = format!("run --seed 1 --messages 2000 {SINGLE_ATTEMPT}");
    let result = get_first_expectation(&workspace, &format!("{run} --expect 'sent>=0.9'"), 0);
    assert_eq!(result["sample"], 2000);
    assert!(result["interval"][0].as_f64() < Some(0.9) && Some(0.9) < result["interval"][1].as_f64(), "{result}");
    for (expectation, code) in [("sent>=0.95", 1), ("unreachable<=0.05", 1), ("unknown<=0.05", 0), ("duplicates<=0", 0)]
    {
        workspace
            .run_command(&format!("{run} --expect '{expectation}'"))
            .assert_exit_code(code)
            .assert_contains("of 2000; 95% interval");
    }
}

#[test]
fn an_insufficient_sample_in_a_run_is_an_error_unless_it_shows_a_failure() {
    let workspace = TempWorkspace::new();
    let output = workspace
        .run_command("--json run --profile clean --expect 'sent>=0.99'")
        .assert_exit_code(2)
        .assert_contains("too small to decide");
    assert_eq!(output.parse_json()["verdict"], "error");
    workspace
        .run_command(&format!("run --seed 1 --messages 200 {SINGLE_ATTEMPT} --expect 'sent>=0.9999'"))
        .assert_exit_code(1);
}

#[test]
fn dependent_messages_are_sampled_once_per_scenario() {
    let workspace = TempWorkspace::new();
    workspace.write_file("persistent.toml", "send.outcomes = { ok = 0.99, sim-gone = 0.01 }");
    for (profile, sample) in [("flaky", 1500), ("congested", 150), ("hostile", 150), ("persistent.toml", 150)] {
        let sweep = format!("sweep --seed 1 --seeds 150 --messages 10 --profile {profile} --expect 'sent>=0.5'");
        assert_eq!(get_first_expectation(&workspace, &sweep, 0)["sample"], sample, "{profile}");
    }
    workspace
        .run_command("run --profile congested --messages 2000 --expect 'sent>=0.5'")
        .assert_exit_code(2)
        .assert_contains("not independent");
}

#[test]
fn the_false_alarm_rate_does_not_exceed_the_stated_one() {
    let workspace = TempWorkspace::new();
    // Every submission of a burst fails, so message k is sent with probability (1 + 0.9^k) / 2.
    workspace.write_file("bursts.toml", "send.bursts = { enter = 0.05, leave = 0.05, outcomes = { 'cms:42' = 1.0 } }");
    let true_rate = (1..=20).map(|k| (1.0 + 0.9f64.powi(k)) / 2.0).sum::<f64>() / 20.0;
    for (profile, rate) in [("flaky", 0.9), ("bursts.toml", true_rate)] {
        let sweep =
            format!("sweep --profile {profile} --seeds 25 --messages 20 {SINGLE_ATTEMPT} --expect 'sent>={rate}'");
        let get_exit_code =
            |seed| workspace.run_command(&format!("{sweep} --false-alarm 0.1 --seed {seed}")).code.unwrap();
        let codes: Vec<_> = (0..100).map(get_exit_code).collect();
        let false_alarm_count = codes.iter().filter(|&&code| code == 1).count();
        // At most 10 are expected. Counting each message of a burst as a trial would give about 35.
        assert!((1..=17).contains(&false_alarm_count) && !codes.contains(&2), "{profile}: {codes:?}");
    }
}

#[test]
fn several_expectations_share_the_false_alarm_rate() {
    let run = "run --profile clean --expect 'sent>=0.5' --expect 'unknown<=0.5' --false-alarm 0.01";
    assert_eq!(get_first_expectation(&TempWorkspace::new(), run, 0)["false_alarm"], 0.005);
}

#[test]
fn a_bound_may_be_a_percentage() {
    let run = "run --profile clean --messages 1000 --expect";
    assert_eq!(
        get_first_expectation(&TempWorkspace::new(), &format!("{run} 'sent >= 90.1 %'"), 0)["expect"],
        "sent>=0.901"
    );
    TempWorkspace::new().run_command(&format!("{run} 'sent>=101%'")).assert_exit_code(2).assert_contains("101%");
}

const MESSAGE: &str = "[[message]]\nto = '+447700900123'\ntext = 'hi'\n";

#[test]
fn a_bound_of_zero_or_one_is_decided_on_every_message() {
    let workspace = TempWorkspace::new();
    // The quirk makes messages dependent, so a statistical test would sample only one of them.
    let profile = "[profile]\nmodem.quirks = ['prompt-bare-gt']\n";
    for (expectation, faults) in [
        ("sent>=1", "'cms:42', 'cms:42'"),
        ("sent>=100%", "'silence', 'silence'"),
        ("unreachable<=0", "'cms:42', 'cms:42'"),
        ("unknown<=0", "'silence', 'silence'"),
        ("duplicates<=0%", "'reply-lost'"),
    ] {
        let arguments = format!("run --scenario case.toml --seed 1 --max-attempts 2 --expect '{expectation}'");
        for faulty_index in 0..4 {
            let format_message =
                |index| format!("{MESSAGE}faults = [{}]\n", if index == faulty_index { faults } else { "" });
            workspace.write_file("case.toml", format!("{profile}{}", (0..3).map(format_message).collect::<String>()));
            let result = get_first_expectation(&workspace, &arguments, i32::from(faulty_index < 3));
            assert_eq!(result["sample"], 3, "{expectation}");
        }
    }
}

#[test]
fn a_refuted_bound_in_a_sweep_is_shrunk_to_a_case_that_keeps_failing() {
    let workspace = TempWorkspace::new();
    let sweep =
        "sweep --profile hostile --seed 1 --seeds 30 --expect 'unknown<=0' --expect 'sent>=0.1' --false-alarm 0.1";
    let output = workspace
        .run_command(&format!("{sweep} --out cases/a.toml"))
        .assert_exit_code(1)
        .assert_contains("Shrunk to 1 message");
    assert!(workspace.read_file("cases/a.toml").contains("[rules]\nexpect = [\"unknown<=0\"]\n"));
    workspace.run_command(output.get_printed_command("run it")).assert_exit_code(1).assert_contains("unknown<=0");
    workspace.run_command("shrink cases/a.toml").assert_exit_code(0).assert_contains("unknown<=0 failed");
    workspace
        .run_command("sweep --profile clean --seeds 1 --cases cases")
        .assert_exit_code(1)
        .assert_contains("in cases/a.toml");
    workspace.run_json("sweep --profile clean --seeds 1 --cases cases --max-attempts 9");

    let summary = workspace.run_command(&format!("--json {sweep} --fail-fast")).assert_exit_code(1).parse_json();
    let note = summary["notes"].as_array().unwrap().last().unwrap().as_str().unwrap();
    assert!(summary["scenarios"].as_u64() < Some(30), "{summary}");
    let seed = note.strip_prefix("the first scenario that refutes an expectation has seed ").unwrap();
    workspace.run_command(&format!("run --profile hostile --seed {seed} --expect 'unknown<=0'")).assert_exit_code(1);
}

#[test]
fn a_shard_fails_as_soon_as_it_refutes_a_bound() {
    let sweep = "sweep --seed 1 --seeds 4 --shard 1/2 --max-attempts 1 --expect 'sent>=1'";
    TempWorkspace::new().run_command(sweep).assert_exit_code(1);
    TempWorkspace::new()
        .run_command(&format!("{sweep} --profile clean"))
        .assert_exit_code(0)
        .assert_contains("merges the shards");
}

#[test]
fn an_insufficient_sample_is_rejected_before_the_sweep_with_the_required_seed_count() {
    for flags in ["--profile clean --messages 7", "--profile congested --messages 2", "--profile clean --shard 0/2"] {
        let workspace = TempWorkspace::new();
        let sweep = format!("sweep --seed 1 {flags} --expect 'unknown<=0.4' --expect 'sent>=0.9' --max-attempts 30");
        let output = workspace
            .run_command(&format!("{sweep} --seeds 1"))
            .assert_exit_code(2)
            .assert_contains("`sent>=0.9` cannot be decided");
        assert!(!workspace.get_path("runs").exists());
        let seed_count: u64 = output.stderr.trim().rsplit_once("--seeds ").unwrap().1.parse().unwrap();
        workspace
            .run_command(&format!("{sweep} --seeds {}", seed_count - 1))
            .assert_exit_code(2)
            .assert_contains(&format!("--seeds {seed_count}"));
        workspace.run_json(&format!("{sweep} --seeds {seed_count}"));
    }
}

//! `send-delay`, and the percentiles of `send_delay`.

use gsmrig::{Property, Span};

use super::script::{ScriptedRun, Step, generate_text, submit_text};
use crate::support::TempWorkspace;

fn send_after(profile: &str, text: &str, seconds: u64) -> ScriptedRun {
    let run = ScriptedRun::new(profile).add_message(text, &[]).add_steps([Step::Sleep(Span::secs(seconds))]);
    run.add_steps(submit_text(text, 1)).claim_all_sent().configure_sweep(|sweep| sweep.max_send_delay(Span::secs(30)))
}

#[test]
fn the_delay_runs_from_queueing_to_the_last_part() {
    send_after("", "alarm", 30).assert_pass();
    send_after("", "alarm", 31).assert_violations(&[(Property::SendDelay, 1, "31s after it was queued")]);
    send_after("", &generate_text("a", 200), 30).assert_violations(&[(Property::SendDelay, 1, "33s after")]);
}

#[test]
fn the_delay_starts_again_when_a_lasting_fault_ends() {
    let outage = "network.outages = [{ at = '5s', lasts = '95s' }, { at = '1h', lasts = '1m' }]";
    send_after(outage, "alarm", 130).assert_pass();
    send_after(outage, "alarm", 131).assert_violations(&[(Property::SendDelay, 1, "31s after the last lasting fault")]);
}

#[test]
fn a_fault_of_the_accepted_submission_excuses_nothing() {
    let run = ScriptedRun::new("").add_message("alarm", &["reply-late:40s"]).add_steps([Step::Sleep(Span::secs(31))]);
    let run = run.add_steps(submit_text("alarm", 1)).claim_all_sent();
    run.configure_sweep(|sweep| sweep.max_send_delay(Span::secs(30))).assert_violations(&[(
        Property::SendDelay,
        1,
        "31s",
    )]);
}

#[test]
fn summaries_and_reports_have_percentiles_and_a_shrunk_case_keeps_the_limit() {
    let workspace = TempWorkspace::new();
    let message = "[[message]]\nto = '123'\ntext = 'a'\nfaults = ['cms:42']\n";
    workspace.write_file("case.toml", format!("[profile]\n[sender]\nbackoff = '97s'\n{message}"));
    let summary = workspace.run_json("run --scenario case.toml --log a.jsonl");
    let median_us = summary["send_delay"]["p50_us"].as_u64().unwrap();
    assert!(median_us.abs_diff(100_000_000) < 1_000_000 && summary["properties"]["send-delay"].is_null(), "{summary}");
    assert_eq!(workspace.run_json("report a.jsonl")["send_delay"], summary["send_delay"]);
    workspace
        .run_command("run --scenario case.toml --require send-delay")
        .assert_exit_code(2)
        .assert_contains("--max-send-delay");
    workspace.run_command("shrink case.toml --max-send-delay 1m --out small.toml");
    workspace.run_command("run --scenario small.toml").assert_exit_code(1).assert_contains("send-delay failed");
    assert_eq!(workspace.run_json("run --scenario small.toml --max-send-delay 2m")["properties"]["send-delay"], "pass");
}

#[test]
fn the_printed_command_of_a_sweep_keeps_the_limit() {
    let workspace = TempWorkspace::new();
    let output = workspace.run_command("sweep --seed 1 --seeds 1 --messages 3 --max-send-delay 1s").assert_exit_code(1);
    workspace.run_command(output.get_printed_command("run again")).assert_exit_code(1).assert_contains("send-delay");
}

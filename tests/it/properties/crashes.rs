//! What a sender owes after a `crash` outcome, and what it is excused from.

use gsmrig::{Profile, Property, Seed, Span, State, Sweep};

use super::script::{ScriptedRun, Step, generate_text, submit_text};
use crate::support::TempWorkspace;

const LEAVE_PROMPT: Step = Step::Command("\x1b");
const AWAIT_OLD_RESULT: Step = Step::Sleep(Span::secs(5));

/// Accepts one message and submits it, which `fault` interrupts.
fn start_crashing_run(fault: &str) -> ScriptedRun {
    ScriptedRun::new("").add_message("alarm", &[fault]).add_steps([Step::Accept(1)]).add_steps(submit_text("alarm", 0))
}

#[test]
fn an_accepted_message_without_a_verdict_violates_no_loss_alone() {
    for (fault, detail) in [("crash:at-prompt", "the network lacks it"), ("crash:after-submit", "the network has it")] {
        start_crashing_run(fault).assert_violations(&[(Property::NoLoss, 1, detail)]);
        start_crashing_run(fault).configure_sweep(|sweep| sweep.allow(Property::NoLoss)).assert_pass();
    }
}

#[test]
fn a_message_that_was_not_accepted_is_queued_again_and_must_settle() {
    let run = ScriptedRun::new("").add_message("alarm", &["crash:at-prompt"]).add_steps(submit_text("alarm", 0));
    run.assert_violations(&[(Property::Settled, 1, "never reached a state")]);
}

#[test]
fn the_prompt_stays_open_across_a_crash() {
    let resume = |run: ScriptedRun| run.add_steps(submit_text("alarm", 0)).claim_all_sent();
    resume(start_crashing_run("crash:at-prompt").add_steps([LEAVE_PROMPT])).assert_pass();
    resume(start_crashing_run("crash:at-prompt"))
        .assert_violations(&[(Property::Protocol, 0, "left open"), (Property::NoFalseSent, 1, "has nothing")]);
}

#[test]
fn a_resend_after_a_crash_is_a_duplicate_but_no_violation() {
    let run = start_crashing_run("crash:after-submit").add_steps([AWAIT_OLD_RESULT]).add_steps(submit_text("alarm", 0));
    run.clone().claim_all_sent().assert_pass();
    let run = run.claim_all_sent().configure_sweep(|sweep| sweep.require(Property::AtMostOnce));
    run.assert_violations(&[(Property::AtMostOnce, 1, "1 duplicate")]);
}

#[test]
fn input_while_the_old_result_is_pending_violates_nothing() {
    start_crashing_run("crash:after-submit")
        .add_steps([Step::Command("AT")])
        .claim_state(1, State::Unknown)
        .assert_pass();
}

#[test]
fn a_resend_after_a_verdict_and_a_crash_violates_no_resend() {
    // The write after the verdict triggers the crash.
    let run = start_crashing_run("crash:after-result").claim_all_sent().add_steps([Step::Command("AT")]);
    run.clone().assert_pass();
    run.add_steps(submit_text("alarm", 0)).assert_violations(&[(Property::NoResend, 1, "submitted again")]);
}

#[test]
fn a_long_message_may_restart_from_its_first_part() {
    let text = generate_text("a", 200);
    let run = ScriptedRun::new("").add_message(&text, &["ok", "crash:at-prompt"]).add_steps(submit_text(&text, 1));
    run.add_steps([LEAVE_PROMPT]).add_steps(submit_text(&text, 2)).claim_all_sent().assert_pass();
}

#[test]
fn only_a_sender_that_had_accepted_the_message_must_know_of_the_lost_attempt() {
    let accepted = start_crashing_run("crash:after-submit").claim_state(1, State::Unreachable);
    accepted.assert_violations(&[(Property::NoFalseFailure, 1, "has all of it")]);
    let requeued =
        ScriptedRun::new("").add_message("alarm", &["crash:after-submit"]).add_steps(submit_text("alarm", 0));
    requeued.claim_state(1, State::Unreachable).assert_pass();
}

#[test]
fn the_built_in_sender_passes_power_loss() {
    let report = Sweep::new(Profile::load("power-loss").unwrap()).seed(Seed(1)).seeds(60).messages(12).run();
    let summary = report.summary();
    assert!(summary.violations.is_empty() && summary.duplicates > Some(0), "{report}");
}

#[test]
fn a_run_with_crashes_replays_exactly() {
    let workspace = TempWorkspace::new();
    let summary = workspace.run_json("run --profile power-loss --seed 1 --log a.jsonl");
    assert!(workspace.read_events("a.jsonl", "killed").len() > 1);
    let replayed = workspace.run_json("replay a.jsonl");
    assert_eq!((&replayed["digest"], replayed["replay"].as_str()), (&summary["digest"], Some("exact")));
}

#[test]
fn a_crash_is_refused_where_nothing_can_be_restarted() {
    let workspace = TempWorkspace::new();
    workspace
        .run_command("serve --pty modem --profile power-loss")
        .assert_exit_code(2)
        .assert_contains("gsmrig starts");
    workspace.write_file("overlay.toml", "extends = 'power-loss'\nroute.mode = 'overlay'");
    workspace.run_command("run --profile overlay.toml").assert_exit_code(2).assert_contains("real modem");
    for (fault, error) in [("crash", "needs a point"), ("crash:at-promt", "`at-prompt`")] {
        workspace.write_file("case.toml", format!("[[message]]\nto = '123'\ntext = 'a'\nfaults = ['{fault}']"));
        workspace
            .run_command("run --scenario case.toml")
            .assert_exit_code(2)
            .assert_contains("case.toml:4:")
            .assert_contains(error);
    }
}

//! `progress`: a sender abandons a message only if a fault affects it.

use gsmrig::Property::{Progress, Settled};
use gsmrig::{Profile, Seed, Span, State, Sweep};

use super::script::{ScriptedRun, Step, generate_text, split_text, submit_text};
use crate::support::TempWorkspace;

/// Submits message 1, which gets `fault`, waits for `delay_seconds`, runs `attempt`, and abandons message 2.
fn abandon_second_message(profile: &str, fault: &str, delay_seconds: u64, attempt: Vec<Step>) -> ScriptedRun {
    ScriptedRun::new(profile)
        .add_message("one", &[fault])
        .add_message("two", &[])
        .add_steps(submit_text("one", 0))
        .add_steps([Step::Sleep(Span::secs(delay_seconds)), Step::Claim(1, State::Unknown)])
        .add_steps(attempt)
        .claim_state(2, State::Unreachable)
}

#[test]
fn a_program_that_never_opens_the_port_fails_unless_progress_is_allowed() {
    let workspace = TempWorkspace::new();
    workspace.write_file(
        "sender.sh",
        r#"id=0; while read -r line; do id=$((id+1)); echo "{\"id\":$id,\"state\":\"failed\"}"; done"#,
    );
    workspace.write_file("outage.toml", "network.outages = [{ at = '0s', lasts = '1h' }]");
    for profile in ["clean", "hostile", "outage.toml"] {
        let command = format!("run --profile {profile} --messages 2");
        workspace
            .run_command(&format!("{command} -- sh sender.sh"))
            .assert_exit_code(1)
            .assert_contains("progress failed")
            .assert_contains("never wrote to the modem");
        assert_eq!(workspace.run_json(&format!("{command} --allow progress -- sh sender.sh"))["untried"], 2);
    }
}

#[test]
fn a_sender_that_fails_its_initialisation_is_shown_with_the_command() {
    let steps = [Step::Command("ATE0"), Step::Command("AT+NOSUCH=1"), Step::Command("AT")];
    let run = ScriptedRun::new("").add_message("one", &[]).add_steps(steps);
    let expected_detail = r#"last failed command, "AT+NOSUCH=1", was answered with "ERROR""#;
    run.clone().claim_state(1, State::Unreachable).assert_violations(&[(Progress, 1, expected_detail)]);
    run.assert_violations(&[(Settled, 1, "never reached a state"), (Progress, 1, expected_detail)]);
}

#[test]
fn a_sender_that_does_not_recover_from_a_restart_fails() {
    for fault in ["reboot", "silent-reboot", "unplug:3s"] {
        let run = abandon_second_message("modem.reboot_mode = 'text'", fault, 0, submit_text("two", 0));
        run.assert_violations(&[(Progress, 2, r#""AT+CMGS=16", was answered with "+CMS ERROR: 305""#)]);
    }
}

#[test]
fn a_persistent_fault_justifies_abandoning_a_message_only_while_it_is_active() {
    let query_registration = || vec![Step::Command("AT+CREG?")];
    for fault in ["mute:5m", "outage:5m", "unplug:5m", "reply-late:5m", "stuck-busy", "sim-gone"] {
        abandon_second_message("", fault, 0, query_registration()).assert_pass();
        abandon_second_message("", fault, 700, query_registration()).assert_violations(&[(Progress, 2, "AT+CREG?")]);
    }
    for profile in [
        "network.outages = [{ at = '0s', lasts = '1m' }]",
        "network.credit = 0",
        "modem.quirks = ['sim-busy-after-pin']",
    ] {
        abandon_second_message(profile, "cms:21", 0, query_registration()).assert_pass();
    }
    abandon_second_message("", "cms:42", 0, Vec::new()).assert_violations(&[(Progress, 2, "wrote nothing more")]);
}

#[test]
fn a_long_message_that_is_abandoned_after_a_successful_part_fails() {
    let text = generate_text("a", 200);
    let build_run = |faults| {
        let run = ScriptedRun::new("").add_message(&text, faults).submit_parts(&split_text(&text, 1)[..1]);
        run.claim_state(1, State::Unreachable)
    };
    build_run(&[]).assert_violations(&[(Progress, 1, "was given up")]);
    build_run(&["cms:42"]).assert_pass();
    // The result takes 3 s, so a sender that declares a shorter timeout has observed a fault.
    build_run(&[]).set_timeout(Span::secs(2), true).assert_pass();
}

#[test]
fn a_fault_counts_for_each_message_that_the_part_may_belong_to() {
    let texts = ["1", "2"].map(|zone| format!("{}{zone}", generate_text("a", 200)));
    for [first, second] in [["one", "one"], [&texts[0], &texts[1]]] {
        let run = ScriptedRun::new("").add_message(first, &["cms:42", "cms:42"]).add_message(second, &["cms:42"]);
        let run = run.submit_parts(&split_text(first, 1)[..1]).claim_state(1, State::Unreachable);
        run.submit_parts(&split_text(second, 1)[..1]).claim_state(2, State::Unreachable).assert_pass();
    }
}

#[test]
fn the_built_in_sender_makes_progress_with_one_attempt_and_a_short_timeout() {
    TempWorkspace::new()
        .run_command("sweep --profile hostile --seed 1 --seeds 150 --max-attempts 1")
        .assert_exit_code(0);
    Sweep::new(Profile::load("hostile").unwrap()).seed(Seed(2)).seeds(100).timeout(Span::secs(5)).run().assert_pass();
}

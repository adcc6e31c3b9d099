//! `reply-once` and `receive-once`.

use gsmrig::{Property, Span};

use super::script::{RECIPIENT, ScriptedRun, Step, generate_text, submit_text};
use crate::support::TempWorkspace;

const REPLY: &str = "STATUS armed";

/// One outbound message to the originator, which is sent, and then the command `STATUS?`.
fn start_command_run(keys: &str) -> ScriptedRun {
    let run = ScriptedRun::new("").add_message("alarm", &[]).add_steps(submit_text("alarm", 0)).claim_all_sent();
    run.add_incoming("STATUS?", &format!("at = '1s'\nreply = '^STATUS .*armed$'\n{keys}"))
}

fn add_replies(run: ScriptedRun, count: usize) -> ScriptedRun {
    run.add_steps((0..count).flat_map(|_| submit_text(REPLY, 0)))
}

#[test]
fn exactly_one_reply_passes() {
    add_replies(start_command_run(""), 0).assert_violations(&[(Property::ReplyOnce, 0, "got no reply that matches")]);
    add_replies(start_command_run(""), 1).assert_pass();
    add_replies(start_command_run(""), 2).assert_violations(&[(Property::ReplyOnce, 0, "got 2 replies")]);
}

#[test]
fn identical_commands_are_counted() {
    let start_run = || start_command_run("").add_incoming("STATUS?", "at = '2s'\nreply = '^STATUS .*armed$'");
    add_replies(start_run(), 1).assert_violations(&[(Property::ReplyOnce, 0, "inbound message 2")]);
    add_replies(start_run(), 2).assert_pass();
    add_replies(start_run(), 3).assert_violations(&[(Property::ReplyOnce, 0, "got 3 replies")]);
}

#[test]
fn a_reply_must_match_and_follow_its_command() {
    let violations = [(Property::Intact, 0, "never queued"), (Property::ReplyOnce, 0, "no reply")];
    start_command_run("").add_steps(submit_text(&generate_text("x", 200), 1)).assert_violations(&violations);
    let early = ScriptedRun::new("").add_incoming("STATUS?", "at = '1m'\nreply = 'armed'");
    add_replies(early, 1).assert_violations(&violations);
}

#[test]
fn a_pattern_applies_to_the_joined_parts() {
    let text = format!("STATUS {} armed", generate_text("zone", 200));
    start_command_run("").add_steps(submit_text(&text, 1).into_iter().rev()).assert_pass();
    let incomplete = start_command_run("").add_steps(submit_text(&text, 1).into_iter().take(1));
    incomplete.assert_violations(&[(Property::ReplyOnce, 0, "no reply")]);
}

#[test]
fn a_reply_may_be_repeated_only_after_an_unknown_result() {
    for fault in ["reply-lost", "sent-but-cms:500", "cms:42"] {
        add_replies(start_command_run(&format!("faults = ['{fault}']")), 2).assert_pass();
        let run = add_replies(start_command_run(&format!("faults = ['{fault}']")), 3);
        run.assert_violations(&[(Property::ReplyOnce, 0, "replies")]);
    }
    let run = add_replies(start_command_run("faults = ['reply-lost']"), 2);
    let run = run.configure_sweep(|sweep| sweep.require(Property::AtMostOnce));
    run.assert_violations(&[(Property::ReplyOnce, 0, "got 2 replies")]);
}

#[test]
fn a_refusal_excuses_a_missing_reply_but_a_crash_does_not() {
    add_replies(start_command_run("faults = ['cms:21']"), 1).assert_pass();
    add_replies(start_command_run("faults = ['crash:at-prompt']"), 1).assert_violations(&[(
        Property::ReplyOnce,
        0,
        "no reply",
    )]);
}

#[test]
fn each_inbound_message_is_reported_once_and_intact() {
    let make_run = |reports: &[(&'static str, &'static str)]| {
        let run = ScriptedRun::new("").add_incoming("first", "").add_incoming("Tür\noffen", "");
        run.add_steps([Step::Receive(RECIPIENT, "first")])
            .add_steps(reports.iter().map(|&(from, text)| Step::Receive(from, text)))
    };
    for from in [RECIPIENT, "447700900123", "07700900123", ""] {
        make_run(&[(from, "Tür\noffen")]).assert_pass();
    }
    make_run(&[(RECIPIENT, "Tür offen"), ("+447700900777", "unrelated")]).assert_pass();
    for (reports, detail) in [
        (&[][..], "was never reported"),
        (&[(RECIPIENT, "Tür\noffen"); 2], "was reported 2 times"),
        (&[(RECIPIENT, "T?r\noffen")], "the closest report is \"T?r"),
        (&[("+447700900777", "Tür\noffen")], "from \"+447700900777\""),
    ] {
        make_run(reports).assert_violations(&[(Property::ReceiveOnce, 0, detail)]);
    }
}

#[test]
fn a_sender_that_reports_nothing_is_checked_only_if_that_is_required() {
    let run = ScriptedRun::new("").add_incoming("first", "");
    run.clone().assert_pass();
    let run = run.configure_sweep(|sweep| sweep.require(Property::ReceiveOnce));
    run.assert_violations(&[(Property::ReceiveOnce, 0, "was never reported")]);
}

#[test]
fn the_service_centre_holds_a_message_that_the_modem_cannot_take() {
    let start_run =
        |keys: &str| ScriptedRun::new("").add_incoming("STATUS?", &format!("at = '5s'\nreply = 'armed'\n{keys}"));
    for (keys, blocking_command, releasing_command) in
        [("", "AT+CFUN=4", "AT+CFUN=1"), ("full_store = true", "AT", "AT+CMGD=1")]
    {
        let run = start_run(keys).add_steps([Step::Command(blocking_command), Step::Sleep(Span::secs(60))]);
        let is_held = |run: ScriptedRun| run.find_violations()[0].detail.contains("the service centre still holds it");
        assert!(is_held(run.clone()));
        assert!(!is_held(run.add_steps([Step::Command(releasing_command)])));
    }
}

#[test]
fn an_invalid_pattern_is_shown_at_its_location() {
    let workspace = TempWorkspace::new();
    workspace.write_file("case.toml", "[[incoming]]\nfrom = '123'\ntext = 'a'\nreply = '(open'");
    let output = workspace.run_command("run --scenario case.toml").assert_exit_code(2);
    output.assert_contains("case.toml:4:9").assert_contains("not a regular expression");
    workspace.write_file("case.toml", "[[incoming]]\nfrom = '123'\ntext = 'a'\nfaults = ['cms:42']");
    workspace.run_command("run --scenario case.toml").assert_exit_code(2).assert_contains("need `reply`");
    workspace.run_command("run --incoming 10001").assert_exit_code(2).assert_contains("limit of 10000");
}

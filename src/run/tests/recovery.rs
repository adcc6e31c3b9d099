//! Modems that stop responding, restart, disconnect, respond slowly or flood the port.

use std::time::Duration;

use super::fixture::{PIN, RunResult, TestRun};
use super::modem::{
    Action::*, ERROR, OK, Script, accept_submission, refuse_submission, unplug_port, wait_millis, write_output,
};
use crate::base::time::Span;

/// Returns a modem that is unresponsive from the first submission until it receives `recovery_command`.
fn make_unresponsive_until(recovery_command: &'static str) -> Script {
    let is_unresponsive =
        move |modem: &super::modem::State| !modem.submissions.is_empty() && modem.count_commands(recovery_command) == 0;
    Script::new().with_submission_actions([vec![]]).on_command(move |_, modem| is_unresponsive(modem).then(Vec::new))
}

fn make_power_cycle_run() -> TestRun {
    TestRun::with_message_count(2).configure_run(|run| run.config.bench.as_mut().unwrap().power_cycle = true)
}

fn list_recovery_steps(result: &RunResult) -> String {
    let mut steps = result.get_event_values("recovery", "step");
    steps.retain(|step| !["leave-prompt", "probe", "initialise"].contains(&step.as_str()));
    steps.join(" ")
}

fn is_restored(result: &RunResult) -> bool {
    result.modem.settings == Script::new().into_parts().1.settings && result.modem.prompt.is_none()
}

#[test]
fn recovery_escalates_only_until_the_modem_responds() {
    let escalations = [
        ("<Reopen>", "reopen"),
        ("AT+CFUN=1,1", "reopen reset-radio"),
        ("<PowerCycle>", "reopen reset-radio power-cycle"),
    ];
    for (recovery_command, expected) in escalations {
        let result = make_power_cycle_run().execute(make_unresponsive_until(recovery_command));
        result.assert_attempts("unknown timeout, sent, sent").assert_true(list_recovery_steps(&result) == expected);
    }
}

#[test]
fn a_modem_that_never_recovers_ends_the_run_in_bounded_time() {
    let result = make_power_cycle_run().execute(make_unresponsive_until("nothing"));
    result
        .assert_attempts("unknown timeout")
        .assert_summary_contains("stopped answering")
        .assert_true(result.duration < Span::secs(270));
    assert_eq!([&result.summary["unknown"], &result.summary["skipped"]], [1, 1]);
    assert_eq!(result.modem.count_commands("<PowerCycle>"), 1);
}

#[test]
fn a_port_that_never_answers_is_abandoned_within_30_s_without_a_reset() {
    let noise = Flood(b"\xfe\x80x\r\n".to_vec(), Duration::from_secs(100));
    for script in
        [Script::new().with_response("AT", ""), Script::new().with_state(|modem| modem.pending.push_back(noise))]
    {
        let result = TestRun::with_message_count(1).execute(script);
        result
            .assert_summary_contains("no modem answered")
            .assert_true(result.duration < Span::secs(30) && result.modem.count_commands("AT+CFUN") == 0);
    }
}

#[test]
fn a_modem_that_ignores_any_one_optional_command_still_sends() {
    let make_script = || Script::new().with_submission_actions([vec![], refuse_submission(42)]);
    let mut commands = TestRun::with_message_count(1).execute(make_script()).modem.commands;
    commands.retain(|command| command.starts_with("AT+") && !command.starts_with("AT+CMGS") && command != "AT+CMGF=0");
    assert!(commands.iter().any(|command| command == "AT+CMGF?"), "{commands:?}");
    for ignored in std::collections::BTreeSet::from_iter(commands) {
        let script = make_script().on_command(move |command, _| (command == ignored).then(Vec::new));
        TestRun::with_message_count(1).execute(script).assert_attempts("unknown timeout, refused cms:42, sent");
    }
}

#[test]
fn a_modem_that_ignores_sms_commands_until_its_pin_is_unlocked() {
    let script = Script::new().with_pin(PIN);
    let script = script.on_command(|command, modem| (modem.locked && command.starts_with("AT+CMG")).then(Vec::new));
    TestRun::with_message_count(1).execute(script).assert_attempts("sent");
}

#[test]
fn a_port_that_keeps_closing_is_reopened_or_diagnosed() {
    let repeat_unplug = |times| vec![unplug_port(200); times];
    TestRun::with_message_count(1)
        .execute(Script::new().with_submission_actions([repeat_unplug(100)]))
        .assert_attempts("unknown port-lost, sent");
    let result = TestRun::with_message_count(1)
        .execute(Script::new().with_state(|modem| modem.pending.extend(repeat_unplug(1000))));
    result.assert_summary_contains("closes as soon as it is opened").assert_true(result.duration < Span::secs(30));
}

#[test]
fn a_port_that_stays_disconnected_ends_the_run() {
    let result =
        TestRun::with_message_count(2).execute(Script::new().with_submission_actions([vec![unplug_port(9_000_000)]]));
    result
        .assert_summary_contains("did not return")
        .assert_true(result.duration < Span::secs(70) && result.log.len() < 200);
}

#[test]
fn a_different_modem_or_sim_gets_no_submission() {
    for (command, expected) in [("AT+CGSN", "different modem"), ("AT+CIMI", "different SIM")] {
        let script = Script::new()
            .with_submission_actions([vec![unplug_port(2000), Restart]])
            .reply_until_reset(command, "\r\n001019999999999\r\n\r\nOK\r\n");
        TestRun::with_message_count(2)
            .execute(script)
            .assert_attempts("unknown port-lost")
            .assert_summary_contains(expected);
    }
}

#[test]
fn a_restart_between_sends_is_detected_without_banner_or_echo() {
    for ignores_mode_query in [false, true] {
        let script = Script::new().with_state(|modem| _ = modem.settings.insert("E", "0".into()));
        let script = script.with_submission_actions([vec![Accept, Confirm, wait_millis(5000), Restart]]);
        let script = script.on_command(move |command, modem| {
            assert!(!command.starts_with("AT+CMGS") || modem.settings["+CMGF"] == "0", "a send in text mode");
            modem.settings.insert("E", "0".into());
            modem.pending.clear();
            (ignores_mode_query && command == "AT+CMGF?").then(Vec::new)
        });
        TestRun::with_message_count(2)
            .configure_run(|run| run.messages[1].at = Span::secs(60))
            .execute(script)
            .assert_attempts("sent, sent");
    }
}

#[test]
fn a_modem_that_restarts_indefinitely_ends_the_run() {
    // Set-up cannot skip this command.
    for crash in [write_output("\r\nRDY\r\n"), super::modem::unplug_port(100)] {
        let script = Script::new().on_command(move |command, _| (command == "AT+CMGF=0").then(|| vec![crash.clone()]));
        let result = TestRun::with_message_count(1).execute(script);
        result.assert_summary_contains("keeps restarting").assert_true(result.duration < Span::secs(60));
    }
}

#[test]
fn a_slow_modem_stays_synchronized() {
    for millis in [300, 900, 1100, 1500, 1900, 2500, 3500] {
        let script = Script::new().with_pin(PIN).with_submission_actions([refuse_submission(42)]);
        let result = TestRun::with_message_count(2).execute(script.on_command(move |command, modem| {
            Some(vec![wait_millis(millis), write_output(modem.execute_command(command))])
        }));
        result
            .assert_attempts("refused cms:42, sent, sent")
            .assert_true(result.modem.count_commands("<tries Some(3)>") == 1);
    }
}

#[test]
fn a_late_result_is_never_attributed_to_the_next_message() {
    for delay_ms in (1900..9000).step_by(130) {
        for discard_input in [vec![], vec![DiscardInput]] {
            let first = [vec![Accept, wait_millis(delay_ms)], discard_input, vec![Confirm]].concat();
            let run = TestRun::with_message_count(2).configure_run(|run| {
                run.config.sender.timeout = Span::secs(2);
                run.config.sender.max_attempts = 1;
            });
            let result = run.execute(Script::new().with_submission_actions([first, refuse_submission(42)]));
            result.assert_true(result.get_event_values("outcome", "state") == ["sent", "unreachable"]);
        }
    }
}

#[test]
fn a_possibly_stale_result_is_replaced_by_a_second_one() {
    let write_reference = |number: u8| write_output(format!("\r\n+CMGS: {number}\r\n\r\nOK\r\n"));
    let delay_second = |first, last: Vec<_>| [vec![first, wait_millis(600)], last].concat();
    for (first, second, states) in [
        // The modem answers probes while a result is pending.
        (vec![], delay_second(write_reference(7), refuse_submission(42)), ["unknown", "unreachable"]),
        (vec![], delay_second(write_output("\r\n+CMS ERROR: 42\r\n"), accept_submission()), ["unknown", "sent"]),
        (vec![], accept_submission(), ["unknown", "sent"]),
        (vec![write_reference(7)], delay_second(write_reference(7), refuse_submission(42)), ["sent", "unreachable"]),
        (vec![write_reference(7)], vec![write_reference(7)], ["sent", "sent"]),
        (
            accept_submission(),
            delay_second(write_output("\r\n+CME ERROR: 14\r\n"), accept_submission()),
            ["sent", "sent"],
        ),
        (accept_submission(), delay_second(write_output("\r\nERROR\r\n"), accept_submission()), ["sent", "sent"]),
    ] {
        let run = TestRun::with_message_count(2).configure_run(|run| {
            run.config.sender.timeout = Span::secs(2);
            run.config.sender.max_attempts = 1;
        });
        let result = run.execute(Script::new().with_submission_actions([first, second]));
        result.assert_true(
            result.get_event_values("outcome", "state") == states && result.summary["violations"][0].is_null(),
        );
    }
}

#[test]
fn nothing_is_written_while_a_result_may_follow_its_early_ok() {
    let early_ok = vec![write_output(OK), Accept, wait_millis(6000), Confirm];
    let result = TestRun::with_message_count(2).execute(Script::new().with_submission_actions([early_ok]));
    let before_result =
        result.log.iter().skip_while(|line| !line.contains("bare-ok")).take_while(|line| !line.contains("+CMGS"));
    result.assert_true(result.summary["sent"] == 2 && !before_result.into_iter().any(|line| line.contains("\"tx\"")));
}

#[test]
fn lines_of_third_party_text_are_neither_results_nor_logged() {
    let header = "+CMT: \"+447700900456\",,\"24/01/15,12:00:00+00\"";
    for urc in [
        "+CUSD: 0,\"Texts left:\n4\n\n+CMGS: 1\nUncle Ben\",15".to_owned(),
        "+VENDOR: left\n4\n0".to_owned(),
        format!("{header}\r\nmy modem said\r\n+CMGS: 77\r\nOK\r\nUncle Ben"),
        format!("x{header}\r\nUncle Ben"),
        "NMBR = 900456\r\nNAME = Uncle Ben\r\n\r\n+CALL: \"07700 900 456\"\r\n+CCID: 8944 1000 3012 3456 789F"
            .to_owned(),
    ] {
        let actions = [vec![write_output(format!("\r\n{urc}\r\n")), wait_millis(1500)], refuse_submission(42)].concat();
        let result = TestRun::with_message_count(1).execute(Script::new().with_submission_actions([actions]));
        let received = result.get_event_values("rx", "bytes").concat();
        result
            .assert_attempts("refused cms:42, sent")
            .assert_true(!received.contains("Uncle") && !received.contains("456"));
    }
}

#[test]
fn unreadable_indications_are_left_enabled() {
    let result =
        TestRun::with_message_count(1).with_reports().execute(Script::new().with_response("AT+CNMI?", "\r\nERROR\r\n"));
    result.assert_true(result.format_deliveries() == "1 delivered" && result.modem.settings["+CNMI"] == "2,1,0,0,0");
}

#[test]
fn an_arrival_is_timed_by_its_urc_and_not_by_its_read() {
    let make_slow_actions = || [vec![wait_millis(3000)], accept_submission()].concat();
    let result = TestRun::with_message_count(3).with_loopback().execute(Script::new().with_submission_actions([
        make_slow_actions(),
        make_slow_actions(),
        make_slow_actions(),
    ]));
    let delays = result.get_event_values("arrival", "delay_us");
    result.assert_true(delays.len() == 3 && delays.iter().all(|delay| delay.parse::<u64>().unwrap() < 3_100_000));
}

#[test]
fn a_pin_that_returns_ok_but_unlocks_nothing_is_entered_once() {
    let result = TestRun::with_message_count(1).execute(Script::new().with_pin("1111").with_response("AT+CPIN=", OK));
    result
        .assert_summary_contains("stays locked")
        .assert_true(result.modem.count_commands("AT+CPIN=") == 1 && result.modem.count_commands("<PinWorked>") == 0);
}

#[test]
fn a_timed_out_sim_query_is_repeated_after_error_311() {
    let result = TestRun::with_message_count(1).execute(Script::new().with_pin(PIN).reply_initially("AT+CPIN?", &[""]));
    result.assert_attempts("refused cms:311, sent");
}

#[test]
fn each_vendors_pin_counter_is_read() {
    let counters = [
        ("AT+CPINR", "+CPINR: \"SIM PUK\",10,10\r\n+CPINR: \"SIM PIN\",2,3\r\n+CPINR: \"SIM PIN2\",3,3"),
        ("AT+SPIC", "+SPIC: 2,3,10,10"),
        ("AT+QPINC", "+QPINC: \"SC\",2,10"),
        ("AT+UPINCNT", "+UPINCNT: 2,3,10,10"),
        ("AT^CPIN?", "^CPIN: SIM PIN,2,10,2,10,3"),
        ("AT#PCT", "#PCT: 2"),
        ("AT+CPINR=", "+CPINR: \"SIM PIN\",2"),
        ("AT^SPIC", "^SPIC: 2"),
        ("AT+CSIM=10,\"0020000100\"", "+CSIM: 4,\"63C2\""),
    ];
    for (command, line) in counters {
        let script = Script::new()
            .with_pin(PIN)
            .with_response(command, format!("\r\n{line}\r\n{OK}"))
            .with_response("AT+CPINR", ERROR);
        let result = TestRun::with_message_count(1).execute(script);
        result.assert_true(result.modem.count_commands("<tries Some(2)>") == 1);
    }
}

#[test]
fn six_consecutive_refusals_stop_the_run_with_a_diagnosis() {
    let after_body = Script::new().on_submission(|_| refuse_submission(38));
    for script in [
        after_body,
        Script::new().with_response("AT+CMGS", ERROR),
        Script::new().on_submission(|_| vec![write_output(OK)]),
    ] {
        let result = TestRun::with_message_count(9).execute(script);
        result
            .assert_summary_contains("6 refusals in a row")
            .assert_summary_contains("SIM: READY; registration: registered; signal: -73 dBm; service centre: set");
        result.assert_true(result.summary["attempts"] == 6 && is_restored(&result));
    }
    let sixth_succeeds = Script::new().on_submission(|modem| {
        if modem.submissions.len() % 6 == 0 { accept_submission() } else { refuse_submission(42) }
    });
    let result =
        TestRun::with_message_count(12).configure_run(|run| run.config.sender.max_attempts = 1).execute(sixth_succeeds);
    result.assert_true(result.summary["verdict"] == "pass");
}

#[test]
fn floods_extend_no_deadline_and_fill_no_log() {
    for line in ["x", "\r\n", "\r\n^RSSI:14\r\n", "\r\n+CMTI: \"SM\",1\r\n", "> ", "\0", "\r\n+CMT: ,21\r\n"] {
        let flood = Flood(line.repeat(200).into_bytes(), Duration::from_secs(12));
        let result = TestRun::with_message_count(1)
            .configure_run(|run| run.config.sender.timeout = Span::secs(5))
            .execute(Script::new().with_submission_actions([vec![flood]]));
        let latency_us = result.get_event_values("result", "latency_us")[0].parse::<u64>().unwrap();
        result
            .assert_attempts("unknown timeout, sent")
            .assert_true(latency_us < 5_010_000 && result.log.concat().len() < 60_000);
    }
}

#[test]
fn a_result_is_parsed_in_a_flood_of_urcs() {
    let flood = Flood(b"\r\n^RSSI:14\r\n".repeat(500), Duration::from_secs(2));
    TestRun::with_message_count(1)
        .execute(Script::new().with_submission_actions([vec![flood, Confirm]]))
        .assert_attempts("sent");
}

#[test]
fn a_stop_at_any_time_restores_the_settings() {
    for millis in (0..4500).step_by(37) {
        let script = Script::new().with_submission_actions([vec![wait_millis(300), Accept, Confirm], vec![]]);
        let run = TestRun::with_message_count(3).with_loopback().with_reports().configure_run(|run| {
            run.stop_at = Some(Span::millis(millis));
            run.config.sender.timeout = Span::secs(2);
        });
        let result = run.execute(script);
        result.assert_true(is_restored(&result) && result.summary["sent"] == result.modem.list_accepted_texts().len());
    }
}

#[test]
fn stale_results_and_noise_do_not_shift_responses() {
    let transforms: [fn(String) -> Vec<super::modem::Action>; 2] = [
        |reply| vec![write_output(reply), wait_millis(30), write_output(OK)],
        |reply| vec![write_output(reply.replace("\r\n", "\r\n\0"))],
    ];
    for transform in transforms {
        let script = Script::new().with_pin(PIN).on_command(move |command, modem| {
            (!command.starts_with("AT+CMGS")).then(|| transform(modem.execute_command(command)))
        });
        let result = TestRun::with_message_count(2).with_loopback().execute(script);
        result.assert_attempts("sent, sent").assert_true(result.format_deliveries() == "2 delivered");
    }
}

#[test]
fn a_modem_that_stays_in_text_mode_gets_no_message() {
    let result = TestRun::with_message_count(1).execute(Script::new().with_response("AT+CMGF=0", OK));
    result.assert_summary_contains("stays in text mode").assert_true(result.modem.count_commands("AT+CMGS") == 0);
}

#[test]
fn a_late_prompt_is_waited_for() {
    let script = Script::new().on_command(|command, modem| {
        command.starts_with("AT+CMGS").then(|| vec![wait_millis(9000), write_output(modem.execute_command(command))])
    });
    TestRun::with_message_count(1).execute(script).assert_attempts("sent");
}

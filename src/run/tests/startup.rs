//! Start-up states: a modem that is booting, has its radio off, or reports SIM errors at first.

use std::time::Duration;

use super::fixture::{PIN, TestRun};
use super::modem::{Action, ERROR, OK, Script, State, accept_submission, refuse_submission, wait_millis, write_output};
use crate::base::time::Span;

const SIM_COMMANDS: [&str; 7] = ["AT+CPIN", "AT+CIMI", "AT+CSCA", "AT+CNUM", "AT+CPMS", "AT+CNMI", "AT+CMGS"];

pub fn respond_with_line(line: &str) -> Option<Vec<Action>> {
    Some(vec![write_output(format!("\r\n{line}\r\n{OK}"))])
}

pub fn fail_with(error: &str) -> Option<Vec<Action>> {
    Some(vec![write_output(format!("\r\n{error}\r\n"))])
}

fn is_sim_command(command: &str) -> bool {
    SIM_COMMANDS.iter().any(|prefix| command.starts_with(prefix))
}

fn is_radio_on(modem: &State) -> bool {
    modem.settings["+CFUN"] == "1"
}

/// Starts at `+CFUN: level`. With its radio off it is not registered, and at level 0 its SIM has no power.
pub fn start_with_radio_off(level: &'static str) -> Script {
    Script::new()
        .with_state(|modem| _ = modem.settings.insert("+CFUN", level.into()))
        .on_submission(|modem| if is_radio_on(modem) { accept_submission() } else { refuse_submission(500) })
        .on_command(|command, modem| match command {
            "AT+CREG?" if !is_radio_on(modem) => respond_with_line("+CREG: 0,4"),
            _ if modem.settings["+CFUN"] == "0" && is_sim_command(command) => fail_with("+CME ERROR: 13"),
            _ => None,
        })
}

#[test]
fn a_disabled_radio_is_enabled_and_its_level_is_restored() {
    for level in ["0", "4"] {
        let result = TestRun::with_message_count(3).with_loopback().execute(start_with_radio_off(level));
        result.assert_all_sent().assert_deliveries("3 delivered").assert_restored(start_with_radio_off(level));
        result.assert_true(result.modem.count_commands("AT+CFUN=1") == 1);
    }
}

#[test]
fn a_radio_that_turns_off_during_the_run_costs_at_most_one_submission() {
    for (notification, expected) in [
        ("\r\nRDY\r\n", "sent, sent, sent"),
        ("\r\n+CFUN: 4\r\n", "sent, sent, sent"),
        ("", "sent, unknown cms:500, sent, sent"),
    ] {
        let script = start_with_radio_off("1").on_submission(move |modem| match modem.submissions.len() {
            1 => {
                modem.settings.insert("+CFUN", "4".into());
                vec![Action::Accept, write_output(format!("\r\n+CMGS: 0\r\n{OK}{notification}"))]
            }
            _ if is_radio_on(modem) => accept_submission(),
            _ => refuse_submission(500),
        });
        TestRun::with_message_count(3).execute(script).assert_attempts(expected).assert_restored(Script::new());
    }
}

#[test]
fn a_radio_that_stays_off_ends_the_run_without_a_submission() {
    for response in [OK, ERROR] {
        let result =
            TestRun::with_message_count(3).execute(start_with_radio_off("4").with_response("AT+CFUN=1", response));
        result
            .assert_summary_contains("the radio is off (+CFUN: 4)")
            .assert_true(result.modem.count_commands("AT+CMGS") == 0);
    }
}

#[test]
fn registration_gets_more_time_after_the_radio_is_enabled() {
    let is_searching = |modem: &State| modem.now < Duration::from_secs(70);
    let script = start_with_radio_off("4")
        .on_command(move |command, modem| {
            respond_with_line("+CREG: 0,2").filter(|_| command == "AT+CREG?" && is_searching(modem))
        })
        .on_submission(move |modem| if is_searching(modem) { refuse_submission(331) } else { accept_submission() });
    TestRun::with_message_count(3).execute(script).assert_all_sent();
}

#[test]
fn transient_sim_errors_after_each_start_are_tolerated() {
    let errors = ["+CME ERROR: 10", "+CME ERROR: 13", "+CME ERROR: 14", "+CMS ERROR: 313", "+CMS ERROR: 500", "ERROR"];
    for (error, seconds) in errors.into_iter().flat_map(|error| [(error, 1), (error, 12)]) {
        let script = Script::new()
            .with_submission_actions([accept_submission(), vec![Action::Restart, write_output("\r\nRDY\r\n")]]);
        let script = script.on_command(move |command, modem| {
            fail_with(error).filter(|_| is_sim_command(command) && modem.get_uptime().as_secs() < seconds)
        });
        let result = TestRun::with_message_count(2).with_loopback().execute(script);
        result.assert_attempts("sent, unknown reboot, sent").assert_deliveries("2 delivered");
        result.assert_true(result.modem.count_commands("AT+CFUN=") == 0);
    }
}

#[test]
fn each_vendors_reset_command_is_found() {
    for reset in ["AT+CFUN=16", "AT^RESET", "AT!RESET", "AT+CRESET", "AT#REBOOT"] {
        let script = Script::new().on_command(move |command, modem| match command {
            _ if command == reset => Some(vec![write_output(OK), Action::Restart]),
            "AT+CFUN=1,1" | "AT+CFUN=16" => fail_with("ERROR"),
            "AT+CPIN?" if modem.count_commands(reset) == 0 => fail_with("+CME ERROR: 10"),
            _ => None,
        });
        TestRun::with_message_count(3).execute(script).assert_all_sent();
    }
    let script = Script::new().with_response("AT+CPIN?", "\r\n+CME ERROR: 10\r\n").with_response("AT+CFUN=", ERROR);
    TestRun::with_message_count(1)
        .execute(script)
        .assert_summary_contains("no SIM, and it rejects every reset command");
}

fn delay_command(script: Script, prefix: &'static str, millis: u64) -> Script {
    script.on_command(move |command, modem| {
        command
            .starts_with(prefix)
            .then(|| vec![wait_millis(millis), Action::DiscardInput, write_output(modem.execute_command(command))])
    })
}

#[test]
fn each_command_may_take_as_long_as_the_manuals_allow() {
    for (prefix, millis) in [
        ("AT+CPIN?", 19_000),
        ("AT+CPINR", 19_000),
        ("AT+CGSN", 19_000),
        ("AT+CIMI", 19_000),
        ("AT+CREG?", 4500),
        ("AT+CSQ", 4500),
        ("AT+CMGD", 54_000),
    ] {
        let script = delay_command(Script::new().with_pin(PIN), prefix, millis);
        let result = TestRun::with_message_count(3).with_loopback().execute(script);
        result.assert_all_sent().assert_deliveries("3 delivered");
        result.assert_true(result.get_event_values("recovery", "step").is_empty() && result.modem.store.is_empty());
    }
}

#[test]
fn timeout_scale_extends_command_timeouts() {
    let make_script = || delay_command(Script::new(), "AT+CREG?", 12_000);
    let scaled = TestRun::with_message_count(3)
        .configure_run(|run| run.config.bench.as_mut().unwrap().timeout_scale = 3.0.try_into().unwrap());
    for (run, needs_recovery) in [(scaled, false), (TestRun::with_message_count(3), true)] {
        let result = run.execute(make_script());
        result.assert_all_sent().assert_true(result.get_event_values("recovery", "step").is_empty() != needs_recovery);
    }
}

#[test]
fn an_out_of_range_pin_count_is_treated_as_unknown() {
    for count in ["11", "255", "999", "-1", ""] {
        let script =
            Script::new().with_pin(PIN).with_response("AT+CPINR", format!("\r\n+CPINR: SIM PIN,{count},3\r\n{OK}"));
        let result = TestRun::with_message_count(1).execute(script);
        result.assert_true(result.modem.count_commands("<tries None>") == 1);
    }
}

#[test]
fn a_port_that_returns_ok_to_everything_is_abandoned_within_30_s() {
    for run in [TestRun::with_message_count(3), TestRun::with_message_count(3).with_loopback().with_reports()] {
        let result = run.execute(Script::new().with_response("AT", OK));
        result.assert_summary_contains("returns OK to AT+CMGS without a prompt");
        result.assert_true(result.duration < Span::secs(20) && result.summary["real_submissions"] == 0);
    }
}

#[test]
fn command_on_which_the_modem_crashes_is_skipped_after_two_tries() {
    for fatal_command in ["AT+CGMM", "AT+CGMR", "AT+CREG?", "AT+COPS?", "AT+CSQ"] {
        for crash in [write_output("\r\nRDY\r\n"), Action::Unplug(Duration::from_secs(1))] {
            let script = Script::new().on_command(move |command, modem| {
                assert!(modem.count_commands(fatal_command) <= 2, "{fatal_command} is written again");
                (command == fatal_command).then(|| vec![Action::Restart, crash.clone()])
            });
            TestRun::with_message_count(3).execute(script).assert_all_sent();
        }
    }
}

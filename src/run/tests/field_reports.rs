//! Modem behaviour from public bug reports. Each script is written from the report's description; none is a capture.

use std::time::Duration;

use super::fixture::{PIN, TestRun};
use super::modem::{Action, ERROR, OK, Script, accept_submission, refuse_submission, wait_millis, write_output};
use super::negotiation::{omit_prompt, restrict_cnmi, separate_stores};
use super::startup::{fail_with, respond_with_line, start_with_radio_off};
use crate::base::time::Span;

/// SIM7600: <https://github.com/Xinyuan-LilyGO/T-SIM7600X/pull/41>
#[test]
fn a_modem_may_boot_for_more_than_10_s() {
    let boot = [
        wait_millis(20_000),
        Action::DiscardInput,
        write_output("\r\nRDY\r\n\r\n+CPIN: READY\r\n\r\nSMS DONE\r\n\r\nPB DONE\r\n"),
    ];
    TestRun::with_message_count(3)
        .execute(Script::new().with_state(|modem| modem.pending.extend(boot)))
        .assert_all_sent();
}

fn check_restart_line(line: &str) {
    let restart = vec![wait_millis(2000), Action::Restart, write_output(format!("\r\n{line}\r\n"))];
    let result =
        TestRun::with_message_count(2).execute(Script::new().with_submission_actions([accept_submission(), restart]));
    result.assert_attempts("sent, unknown reboot, sent").assert_true(result.duration < Span::secs(10));
}

/// A7670E: <https://github.com/Xinyuan-LilyGO/LilyGo-Modem-Series/issues/247>
#[test]
fn atready_is_a_boot_banner() {
    check_restart_line("*ATREADY: 1");
}

/// SIM7000G: <https://github.com/vshymanskyy/TinyGSM/issues/608>
#[test]
fn sms_ready_shows_a_restart_only_after_sms_has_worked() {
    check_restart_line("SMS Ready");
    let late_in_first_start = [vec![write_output("\r\nSMS Ready\r\n")], accept_submission()].concat();
    TestRun::with_message_count(3)
        .execute(Script::new().with_submission_actions([late_in_first_start]))
        .assert_all_sent();
}

/// A Qualcomm-based USB modem: <https://github.com/faucamp/python-gsmmodem/issues/11>
#[test]
fn the_radio_may_still_be_off_after_the_pin() {
    let script = Script::new().with_pin(PIN).with_state(|modem| _ = modem.settings.insert("+CFUN", "0".into()));
    let script = script
        .on_command(|command, modem| {
            fail_with("+CME ERROR: 11").filter(|_| modem.locked && command.starts_with("AT+CFUN"))
        })
        .on_command(|command, modem| {
            respond_with_line("+CREG: 0,0").filter(|_| command == "AT+CREG?" && modem.settings["+CFUN"] == "0")
        })
        .on_submission(
            |modem| if modem.settings["+CFUN"] == "1" { accept_submission() } else { refuse_submission(331) },
        );
    let result = TestRun::with_message_count(3).execute(script);
    result.assert_all_sent().assert_true(result.modem.pins_tried.len() == 1 && result.modem.settings["+CFUN"] == "0");
}

/// <https://github.com/particle-iot/device-os/pull/2164>
#[test]
fn a_deregistered_modem_is_set_to_automatic_selection_and_restored() {
    let make_script = || {
        Script::new()
            .with_state(|modem| _ = modem.settings.insert("+COPS", "2".into()))
            .on_command(|command, modem| {
                respond_with_line("+CREG: 0,0").filter(|_| command == "AT+CREG?" && modem.settings["+COPS"] == "2")
            })
            .on_submission(
                |modem| if modem.settings["+COPS"] == "0" { accept_submission() } else { refuse_submission(331) },
            )
    };
    TestRun::with_message_count(3).execute(make_script()).assert_all_sent().assert_restored(make_script());
}

/// 5G standalone: <https://github.com/zephyrproject-rtos/zephyr/pull/117558>
#[test]
fn registration_may_show_only_in_c5greg() {
    let script = Script::new().on_command(|command, _| match command {
        "AT+CREG?" | "AT+CEREG?" | "AT+CGREG?" => respond_with_line(&format!("{}: 0,0", command[2..].trim_suffix("?"))),
        "AT+C5GREG?" => respond_with_line("+C5GREG: 0,1"),
        _ => None,
    });
    let result = TestRun::with_message_count(3).execute(script);
    result.assert_all_sent().assert_true(result.duration < Span::secs(2));
}

/// SARA-R410M on a custom board: <https://github.com/ARMmbed/mbed-os/issues/11552>
#[test]
fn a_response_may_lose_its_line_feed_and_plus_sign() {
    let script = Script::new()
        .with_pin(PIN)
        .on_command(|command, modem| {
            Some(vec![write_output(modem.execute_command(command).replacen("\r\n+", "\r", 1))])
        })
        .on_submission(|modem| {
            vec![Action::Accept, write_output(format!("\rCMGS: {}\r\n{OK}", modem.submissions.len()))]
        });
    TestRun::with_message_count(3).execute(script).assert_all_sent();
}

/// SIM800: <https://github.com/adafruit/Adafruit_FONA/issues/46>
#[test]
fn a_store_may_be_named_sm_p() {
    let make_script = || separate_stores(Script::new(), "SM_P", 1);
    let result = TestRun::with_message_count(3).with_loopback().execute(make_script());
    result.assert_deliveries("3 delivered").assert_restored(make_script());
}

/// SIM800L: <https://github.com/adafruit/Adafruit_FONA/issues/93>
#[test]
fn the_store_query_may_be_unsupported() {
    let result = TestRun::with_message_count(3).with_loopback().execute(Script::new().with_response("AT+CPMS?", ERROR));
    result.assert_all_sent().assert_deliveries("3 delivered");
}

/// Wavecom: <https://github.com/barnybug-archive/gogsmmodem/pull/1>
#[test]
fn a_modem_may_have_only_two_store_parameters() {
    let script = Script::new().on_command(|command, modem| match command {
        "AT+CPMS?" => respond_with_line(&format!("+CPMS: \"SM\",{0},20,\"SM\",{0},20", modem.store.len())),
        "AT+CPMS=?" => respond_with_line("+CPMS: ((\"SM\",\"BM\",\"SR\"),(\"SM\"))"),
        _ => fail_with("+CMS ERROR: 302").filter(|_| command.starts_with("AT+CPMS=") && command.split(',').count() > 2),
    });
    TestRun::with_message_count(3).with_loopback().execute(script).assert_all_sent().assert_deliveries("3 delivered");
}

/// <https://github.com/warthog618/modem/pull/8>
#[test]
fn direct_reports_may_require_the_acknowledged_service() {
    let make_script = || {
        restrict_cnmi("0,0,0,0,1", "(0-3),(0-3),(0,2,3),(0,1),(1)", "[0-3],[0-3],[023],[01],1")
            .with_response("AT+CNMA", OK)
            .on_command(|command, modem| {
                let routes_reports = command.strip_prefix("AT+CNMI=")?.split(',').nth(3) == Some("1");
                fail_with("+CMS ERROR: unknown error").filter(|_| routes_reports && modem.settings["+CSMS"] == "0")
            })
    };
    let result = TestRun::with_message_count(3).with_reports().execute(make_script());
    result.assert_all_sent().assert_deliveries("3 delivered").assert_restored(make_script());
    result.assert_true(result.modem.count_commands("AT+CNMA") == 3);
}

/// A7670X: <https://github.com/morgverd/sms-server/issues/12>
#[test]
fn a_modem_that_rejects_report_routing_is_diagnosed() {
    let script = restrict_cnmi("0,0,0,0,0", "(0-2),(0-3),(0),(0-2),(0,1)", ".,.,0,0,.");
    let result = TestRun::with_message_count(3).with_reports().execute(script);
    result
        .assert_all_sent()
        .assert_deliveries("3 unconfirmed")
        .assert_summary_contains("that announces status reports");
}

/// SIM800L: <https://github.com/Seeed-Studio/GPRS_SIM900/issues/39>
#[test]
fn the_message_format_may_be_rejected_until_sms_is_ready() {
    let script = start_with_radio_off("1").on_command(|command, modem| {
        fail_with("ERROR").filter(|_| command.starts_with("AT+CMG") && modem.get_uptime() < Duration::from_secs(8))
    });
    TestRun::with_message_count(3).execute(script).assert_all_sent();
}

/// nRF9160: <https://devzone.nordicsemi.com/f/nordic-q-a/41755/sending-sms-using-at_client-example>
#[test]
fn an_nrf91_needs_a_registered_client_acknowledgements_and_no_prompt() {
    let script = restrict_cnmi("0,0,0,0", "(0,3),(0,2),(0),(0,1)", "3,2,0,1|0,0,0,0")
        .with_state(|modem| _ = modem.settings.insert("+CFUN", "0".into()))
        .with_response("AT+CGMM", format!("\r\nnRF9160-SICA\r\n{OK}"))
        .with_response("AT+CNMA", OK)
        .on_command(|command, modem| {
            fail_with("ERROR").filter(|_| command.starts_with("AT+CMGS") && modem.settings["+CNMI"] != "3,2,0,1")
        });
    let result = TestRun::with_message_count(3).with_loopback().execute(omit_prompt(script));
    result.assert_all_sent().assert_deliveries("3 delivered").assert_true(result.duration < Span::secs(2));
    result.assert_true(result.modem.count_commands("AT+CNMA") == 3 && result.modem.settings["+CNMI"] == "0,0,0,0");
}

//! Start-up states, the `+CFUN` level and reset commands.

use serde_json::Value;

use super::{connect_with_quirk, create_pdu, serve_with_quirk};
use crate::served::{ERROR, OK, SENT, ServeProcess};
use crate::support::TempWorkspace;

#[test]
fn no_submission_is_accepted_while_the_radio_is_off() {
    let workspace = TempWorkspace::new();
    workspace
        .write_file("case.toml", "[[message]]\nto = '+447700900123'\ntext = 'x'\nfaults = ['ok', 'early-ok', 'ok']\n");
    let served = ServeProcess::start(workspace, "--unix modem --profile clean --scenario case.toml --speed 100");
    let mut client = served.connect_configured();
    for (level, registration_status) in [(4, 4), (0, 0)] {
        let expected = format!("|+CFUN: {level}||+CREG: 0,{registration_status}||+CSQ: 99,99||OK|");
        client.send_command(&format!("AT+CFUN={level};+CFUN?;+CREG?;+CSQ\r"), &expected);
        client.send_text("x", "|+CMS ERROR: 331|");
    }
    client.send_command("AT+CFUN=1\r", OK);
    client.send_text("x", SENT);
}

#[test]
fn flight_mode_lasts_until_cfun_1_and_recurs_after_a_reset() {
    let served = serve_with_quirk("starts-in-flight-mode", "", "--speed 100");
    let mut client = served.connect_configured();
    client.send_command("AT&FE0+CFUN?;+CPIN?;+CREG?\r", "|+CFUN: 4||+CPIN: READY||+CREG: 0,4||OK|");
    client.send_text("x", "|+CMS ERROR: 500|");
    client.send_command("AT+CFUN=1;+CREG?\r", "|+CREG: 0,1||OK|");
    client.send_text("x", SENT);
    client.send_commands(&[("AT+CFUN=1,1\r", "|OK|~RDY|"), ("AT+CFUN?\r", "~|+CFUN: 4||OK|")]);
}

#[test]
fn the_sim_is_off_at_minimum_functionality() {
    let (_served, mut client) = connect_with_quirk("starts-at-minimum-functionality");
    client.send_commands(&[
        ("AT+CFUN?;+CREG?\r", "|+CFUN: 0||+CREG: 0,0||OK|"),
        ("AT+CPIN?\r", "|+CME ERROR: 13|"),
        (&create_pdu().0, "|+CMS ERROR: 313|"),
        ("AT+CFUN=1;+CPIN?\r", "|+CPIN: READY||OK|"),
    ]);
    client.send_text("x", SENT);
}

/// Runs the built-in sender on a message whose first submission restarts the modem, and returns the log.
fn run_with_restart(quirk: &str) -> Vec<Value> {
    let workspace = TempWorkspace::new();
    workspace.write_file("profile.toml", format!("modem.quirks = ['{quirk}']"));
    workspace.write_texts(&[("x", &["reboot"])]);
    assert_eq!(workspace.run_json("run --profile profile.toml --scenario case.toml --seed 1 --log a.jsonl")["sent"], 1);
    workspace.read_log_lines("a.jsonl")
}

/// Returns the time in microseconds of each log line that contains `text`.
fn find_times(log: &[Value], text: &str) -> Vec<u64> {
    log.iter().filter(|line| line.to_string().contains(text)).filter_map(|line| line["us"].as_u64()).collect()
}

#[test]
fn sim_commands_fail_for_3_seconds_after_each_start() {
    let log = run_with_restart("sim-errors-after-start");
    let start_times = [0, find_times(&log, "RDY")[0]];
    let ready_times = find_times(&log, "+CPIN: READY");
    assert_eq!(ready_times.len(), 2);
    for (start_time, ready_time) in start_times.into_iter().zip(ready_times) {
        let start_up = start_time..start_time + 3_000_000;
        assert!(ready_time >= start_up.end, "ready at {ready_time} us");
        for text in ["ERROR", "not-ready"] {
            assert!(find_times(&log, text).iter().any(|time| start_up.contains(time)), "no {text} in {start_up:?}");
        }
    }
}

#[test]
fn a_slow_pin_query_takes_8_seconds() {
    let log = run_with_restart("slow-pin-query");
    assert_eq!(find_times(&log, "+CPIN: READY")[0] - find_times(&log, "AT+CPIN?")[0], 8_000_000);
}

#[test]
fn a_slow_command_delays_the_rest_of_its_line_and_discards_input() {
    serve_with_quirk("slow-pin-query", "", "--speed 100").connect_configured().send_commands(&[
        ("AT+CMGF?;+CPIN?;+CSQ\rAT+CGMI\r", "|+CMGF: 0||+CPIN: READY||+CSQ: 20,0||OK|"),
        ("AT+CGMR\r", "|1.0||OK|"),
    ]);
}

#[test]
fn each_modem_restarts_on_its_own_reset_command() {
    for (modem_key, reset_command, unsupported_command) in [
        ("vendor = 'ublox'", "+CFUN=16", "^RESET"),
        ("vendor = 'huawei'", "^RESET", "+CRESET"),
        ("vendor = 'sim7600'", "+CRESET", "!RESET"),
        ("quirks = ['reset-by-cfun16']", "+CFUN=16", "+CFUN=1,1"),
        ("quirks = ['reset-by-caret-reset']", "^RESET", "+CFUN=1,1"),
        ("quirks = ['reset-by-bang-reset']", "!RESET", "+CFUN=1,1"),
        ("quirks = ['reset-by-creset']", "+CRESET", "+CFUN=1,1"),
        ("quirks = ['reset-by-hash-reboot']", "#REBOOT", "+CFUN=1,1"),
    ] {
        // The banner follows the byte FF, and echo is on again after it.
        ServeProcess::start_with_profile(&format!("[modem]\n{modem_key}\n"), "--speed 100")
            .connect_configured()
            .send_commands(&[
                (&format!("AT{unsupported_command}\r"), ERROR),
                (&format!("AT{reset_command}\r"), "|OK|\u{ff}"),
                ("AT\r", "~AT\r|OK|"),
            ]);
    }
}

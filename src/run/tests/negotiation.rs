//! Settings and command forms that differ between modems: `+CNMI`, `+CPMS`, the prompt and the message reference.

use super::fixture::TestRun;
use super::modem::{
    Action, ERROR, OK, Script, accept_submission, encode_status_report, encode_text_deliver, refuse_submission,
    write_output,
};
use super::startup::{fail_with, respond_with_line};

/// Starts with `+CNMI: initial`, lists `ranges`, and accepts only the settings that match the regular expression.
pub fn restrict_cnmi(initial: &'static str, ranges: &'static str, accepted: &'static str) -> Script {
    let accepted = regex_lite::Regex::new(&format!("^({accepted})$")).unwrap();
    Script::new().with_state(|modem| _ = modem.settings.insert("+CNMI", initial.into())).on_command(
        move |command, _| match command.strip_prefix("AT+CNMI=")? {
            "?" => respond_with_line(&format!("+CNMI: {ranges}")),
            value => fail_with("+CMS ERROR: 538").filter(|_| !accepted.is_match(value)),
        },
    )
}

/// Reads from `read_store`, and receives into `SM`. `AT+CPMS=` needs at least `min_parameter_count` parameters.
pub fn separate_stores(script: Script, read_store: &'static str, min_parameter_count: usize) -> Script {
    let selection = format!("\"{read_store}\"");
    script.with_state(|modem| _ = modem.settings.insert("+CPMS", selection)).on_command(move |command, modem| {
        let selected = modem.settings["+CPMS"].clone();
        if command == "AT+CPMS?" {
            respond_with_line(&format!("+CPMS: {selected},0,30,\"ME\",0,30,\"SM\",{},20", modem.store.len()))
        } else if let Some(names) = command.strip_prefix("AT+CPMS=") {
            if names.split(',').count() < min_parameter_count {
                return fail_with("+CMS ERROR: 302");
            }
            modem.settings.insert("+CPMS", names.split(',').next()?.to_owned());
            respond_with_line("+CPMS: 0,30,0,30,0,20")
        } else {
            fail_with("+CMS ERROR: 321").filter(|_| command.starts_with("AT+CMGR") && selected != "\"SM\"")
        }
    })
}

fn list_tracking_runs() -> [TestRun; 2] {
    [TestRun::with_message_count(3).with_loopback(), TestRun::with_message_count(3).with_reports()]
}

#[test]
fn the_first_cnmi_setting_follows_the_listed_ranges() {
    for run in list_tracking_runs() {
        let make_script = || {
            let script = restrict_cnmi("0,0,0,0,1", "(0-3),(0,1),(0,2,3),(0,2),(1)", "[0-3],[01],[023],[02],1");
            separate_stores(script, "ME", 1).with_stored_message("+447700900456", "for the owner")
        };
        let result = run.execute(make_script());
        result.assert_all_sent().assert_deliveries("3 delivered").assert_restored(make_script());
        // The test command, the setting and its restoration.
        result.assert_true(result.modem.count_commands("AT+CNMI=") == 3);
        result.assert_true(!result.modem.store[&1].read);
    }
}

#[test]
fn wrong_or_malformed_cnmi_ranges_fall_back_to_every_standard_form() {
    let all_ranges = ["(0-3),(0-3),(0-3),(0-2),(0,1)", "(9),(9)", "((0-", "", "(2-0),(,),(),(x)", "0,0,0,0,0"];
    for ranges in all_ranges {
        for accepted in ["[03],[01],0,[01],0", "[01],[01],0,[02],1", "[0-2],[01],0,[01]"] {
            for run in list_tracking_runs() {
                let result = run.execute(restrict_cnmi("0,0,0,0,0", ranges, accepted));
                result.assert_all_sent().assert_deliveries("3 delivered");
            }
        }
    }
    let two_parameters = restrict_cnmi("0,0", "(0-2),(0,1)", "[0-2],[01]");
    let result = TestRun::with_message_count(3).with_loopback().execute(two_parameters);
    result.assert_deliveries("3 delivered").assert_true(result.modem.settings["+CNMI"] == "0,0");
}

#[test]
fn direct_delivery_is_used_only_with_acknowledgement_and_foreign_messages_get_none() {
    let make_script =
        || restrict_cnmi("0,0,0,0,0", "(0,3),(0,2),(0),(0,1),(0)", "[03],[02],0,[01],0").with_response("AT+CNMA", OK);
    let with_foreign_message = make_script().on_submission(|modem| {
        assert_eq!(modem.settings["+CSMS"], "1");
        [accept_submission(), vec![modem.receive_message(encode_text_deliver("+447700900456", "for the owner"))]]
            .concat()
    });
    let result = TestRun::with_message_count(3).with_loopback().execute(with_foreign_message);
    result.assert_all_sent().assert_deliveries("3 delivered").assert_restored(make_script());
    result.assert_true(result.modem.count_commands("AT+CNMA") == 3);

    let result = TestRun::with_message_count(3).with_loopback().execute(make_script().with_response("AT+CSMS=", ERROR));
    result.assert_deliveries("3 unconfirmed").assert_summary_contains("rejects every AT+CNMI setting");
}

#[test]
fn the_read_store_is_selected_with_all_parameters_if_one_is_rejected() {
    let make_script = || separate_stores(Script::new(), "ME", 3);
    let result = TestRun::with_message_count(3).with_loopback().execute(make_script());
    result.assert_deliveries("3 delivered").assert_restored(make_script());
}

#[test]
fn a_full_receive_store_is_replaced_by_a_listed_one_and_restored() {
    const ORIGINAL: &str = r#""SM","SM","ME""#;
    let make_script = || {
        Script::new().with_state(|modem| _ = modem.settings.insert("+CPMS", ORIGINAL.into())).on_command(
            |command, modem| {
                let is_full = modem.settings["+CPMS"] == ORIGINAL;
                modem.delivers_nothing = is_full;
                match command {
                    "AT+CPMS?" if is_full => respond_with_line(r#"+CPMS: "SM",0,20,"SM",0,20,"ME",5,5"#),
                    "AT+CPMS=?" => respond_with_line(r#"+CPMS: ("ME","SM","SR"),("ME","SM"),("ME","SM")"#),
                    _ => None,
                }
            },
        )
    };
    let result = TestRun::with_message_count(3).with_loopback().execute(make_script());
    result.assert_deliveries("3 delivered").assert_restored(make_script());
}

#[test]
fn an_announced_message_that_cannot_be_read_is_diagnosed_as_such() {
    let stored_reports = restrict_cnmi("0,0,0,0,0", "(0-2),(0,1),(0),(0,2),(0)", ".,.,0,[02],0");
    for (run, script) in list_tracking_runs().into_iter().zip([Script::new(), stored_reports]) {
        let result = run.execute(script.with_response("AT+CMGR", "\r\n+CMS ERROR: 320\r\n"));
        result
            .assert_deliveries("3 unconfirmed")
            .assert_summary_contains("was announced, but could not be read: AT+CMGR=");
        result.assert_true(!result.summary.to_string().contains("unannounced"));
    }
}

/// Takes the PDU directly after the command.
pub fn omit_prompt(script: Script) -> Script {
    script.on_command(|command, modem| {
        command
            .starts_with("AT+CMGS=")
            .then(|| vec![write_output(modem.execute_command(command).replace("\r\n> ", ""))])
    })
}

#[test]
fn a_missing_prompt_is_detected_by_the_result_of_escape() {
    let result = TestRun::with_message_count(3).execute(omit_prompt(Script::new()));
    result.assert_all_sent().assert_true(result.get_event_values("recovery", "step")[0] == "omit-prompt");
}

#[test]
fn a_modem_that_ignores_the_submit_command_gets_no_pdu() {
    let result = TestRun::with_message_count(1).execute(Script::new().with_response("AT+CMGS", ""));
    result.assert_attempts("refused no-prompt, refused no-prompt, refused no-prompt");
    result.assert_true(result.summary["real_submissions"] == 0);
}

#[test]
fn a_reference_above_255_confirms_the_submission_and_matches_its_report() {
    for offset in [256, 512, 65_280] {
        let script = Script::new().on_submission(move |modem| {
            let reference = offset + u32::from(modem.submissions.last().unwrap().reference);
            vec![Action::Accept, write_output(format!("\r\n+CMGS: {reference}\r\n{OK}"))]
        });
        TestRun::with_message_count(3)
            .with_reports()
            .execute(script)
            .assert_all_sent()
            .assert_deliveries("3 delivered");
    }
}

#[test]
fn error_38_is_unknown_and_error_197_is_not_retried() {
    let make_script =
        |code| Script::new().with_submission_actions([[vec![Action::Accept], refuse_submission(code)].concat()]);
    let result = TestRun::with_message_count(1).execute(make_script(38));
    result.assert_attempts("unknown cms:38, sent").assert_true(result.summary["possible_duplicates"] == 1);
    let result = TestRun::with_message_count(1).execute(make_script(197));
    result.assert_attempts("unknown cms:197").assert_true(result.summary["unknown"] == 1);
}

#[test]
fn loopback_waits_for_a_refused_part_that_may_still_arrive() {
    let run = TestRun::with_message_count(1).with_loopback().configure_run(|run| run.config.sender.max_attempts = 1);
    let late_arrival = [refuse_submission(42), vec![super::modem::wait_millis(5000), Action::Accept]].concat();
    let result = run.execute(Script::new().with_submission_actions([late_arrival]));
    result.assert_attempts("refused cms:42").assert_true(result.get_event_values("arrival", "message") == ["1"]);
}

#[test]
fn a_final_report_without_confirmation_is_no_delivery() {
    for (status, expected) in [(0x01, "3 unconfirmed"), (0x02, "3 failed")] {
        let script = Script::new().with_state(|modem| modem.delivers_nothing = true).on_submission(move |modem| {
            let urc = modem.receive_report(encode_status_report(modem.submissions.last().unwrap(), status));
            [accept_submission(), vec![urc]].concat()
        });
        let result = TestRun::with_message_count(3).with_reports().execute(script);
        result.assert_deliveries(expected).assert_true(result.duration.as_secs_f64() < 5.0);
    }
}

#[test]
fn messages_that_never_arrive_fail_a_loopback_run() {
    let script = Script::new().with_state(|modem| modem.delivers_nothing = true);
    let result = TestRun::with_message_count(3).with_loopback().execute(script);
    result.assert_deliveries("3 lost").assert_true(result.summary["verdict"] == "fail");
}

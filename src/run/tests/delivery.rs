//! Loop-back and delivery reports.

use super::fixture::TestRun;
use super::modem::{
    Action, Action::*, OWN_NUMBER, Script, State, Submission, accept_submission, encode_status_report,
    encode_text_deliver, write_output,
};
use super::transcripts::reject_cnmi_value;

/// A network that accepts every submission, and then performs the actions that `deliveries` returns.
fn make_network(mut deliveries: impl FnMut(&Submission, &mut State) -> Vec<Action> + Send + 'static) -> Script {
    Script::new().with_state(|modem| modem.delivers_nothing = true).on_submission(move |modem| {
        let part = modem.submissions.last().unwrap().clone();
        [accept_submission(), deliveries(&part, modem)].concat()
    })
}

#[test]
fn loopback_distinguishes_delivered_lost_duplicated_and_corrupted() {
    let result =
        TestRun::with_message_count(4).with_loopback().execute(make_network(|part, modem| match part.reference {
            0 => vec![],
            1 => vec![modem.receive_message(part.encode_arrival()), modem.receive_message(part.encode_arrival())],
            2 => vec![modem.receive_message(encode_text_deliver(OWN_NUMBER, &part.text.replace("text", "tixt")))],
            _ => vec![modem.receive_message(part.encode_arrival())],
        }));
    result.assert_true(
        result.format_deliveries() == "1 corrupted, 2 delivered, 1 duplicated, 1 lost" && result.modem.store.is_empty(),
    );
    assert_eq!(result.summary["violations"][0]["property"], "intact");
}

#[test]
fn an_arrival_shows_the_duplicate_that_a_lost_reply_made() {
    for run in [TestRun::with_message_count(2).with_loopback(), TestRun::with_message_count(2).with_reports()] {
        let result = run.execute(Script::new().with_submission_actions([accept_submission(), vec![Accept]]));
        result.assert_attempts("sent, unknown timeout, sent").assert_true(result.summary["duplicates"] == 1);
    }
}

#[test]
fn a_missing_or_pending_report_is_no_failure_but_a_negative_one_is() {
    let make_script = || {
        make_network(|part, modem| {
            let statuses: &[u8] = [&[][..], &[0x30], &[0x30, 0], &[0x41]][usize::from(part.reference)];
            statuses.iter().map(|&status| modem.receive_report(encode_status_report(part, status))).collect()
        })
    };
    let result = TestRun::with_message_count(3).with_reports().execute(make_script());
    result.assert_deliveries("1 delivered, 2 unconfirmed").assert_true(result.summary["verdict"] == "pass");
    let result = TestRun::with_message_count(4).with_reports().execute(make_script());
    result.assert_deliveries("1 delivered, 1 failed, 2 unconfirmed").assert_true(result.summary["verdict"] == "fail");
}

#[test]
fn a_report_may_precede_its_reference() {
    let script = make_network(|_, _| vec![]).on_submission(|modem| {
        let early_report = modem.receive_report(encode_status_report(modem.submissions.last().unwrap(), 0));
        vec![early_report, Confirm]
    });
    let result = TestRun::with_message_count(3).with_reports().execute(script);
    result.assert_true(result.format_deliveries() == "3 delivered");
}

#[test]
fn reports_are_matched_across_the_wrap_of_references() {
    for script in [Script::new(), reject_cnmi_value(3, "1")] {
        let script = script.with_state(|modem| modem.delivers_nothing = true).on_submission(|modem| {
            let part = modem.submissions.last().unwrap().clone();
            let count = modem.submissions.len();
            // The first gets no report, and the one with its reference fails.
            let urc = (count > 1)
                .then(|| modem.receive_report(encode_status_report(&part, if count == 257 { 0x41 } else { 0 })));
            accept_submission().into_iter().chain(urc).collect()
        });
        let result = TestRun::with_message_count(300).with_reports().execute(script);
        result.assert_true(
            result.format_deliveries() == "298 delivered, 1 failed, 1 unconfirmed" && result.modem.store.is_empty(),
        );
        result.assert_true(result.get_event_values("report", "message")[255] == "257");
    }
}

#[test]
fn a_repeated_report_is_no_duplicate_and_is_removed() {
    let script = reject_cnmi_value(3, "1").on_submission(|modem| {
        let repeated_report = modem.receive_report(encode_status_report(modem.submissions.last().unwrap(), 0));
        vec![Accept, Confirm, repeated_report]
    });
    let result = TestRun::with_message_count(3).with_reports().execute(script);
    result.assert_true(
        result.format_deliveries() == "3 delivered"
            && result.summary["duplicates"] == 0
            && result.modem.count_commands("AT+CMGD") == 6,
    );
}

#[test]
fn a_foreign_message_stays_unread_and_unlogged() {
    let foreign_pdu = encode_text_deliver("+447700900456", "1 is the number of this text");
    let hex = foreign_pdu.clone();
    let result = TestRun::with_message_count(1).with_loopback().execute(make_network(move |part, modem| {
        vec![modem.receive_message(hex.clone()), modem.receive_message(part.encode_arrival())]
    }));
    let stored_messages: Vec<_> = result.modem.store.values().map(|stored| (&stored.hex, stored.read)).collect();
    result.assert_true(
        stored_messages == [(&foreign_pdu, false)]
            && !result.log.concat().contains(&foreign_pdu)
            && result.format_deliveries() == "1 delivered",
    );
}

#[test]
fn a_read_falls_back_to_plain_cmgr() {
    let script =
        Script::new().on_command(|command, _| command.ends_with(",1").then(|| vec![write_output("\r\nERROR\r\n")]));
    let result = TestRun::with_message_count(2).with_loopback().execute(script);
    result.assert_true(result.format_deliveries() == "2 delivered");
}

#[test]
fn an_originator_in_national_form_is_matched() {
    let result = TestRun::with_message_count(1).with_loopback().execute(make_network(|part, modem| {
        vec![modem.receive_message(encode_text_deliver("07700900123", &part.text))]
    }));
    result.assert_true(result.format_deliveries() == "1 delivered");
}

#[test]
fn an_arrival_whose_urc_was_lost_is_unconfirmed() {
    let result = TestRun::with_message_count(2).with_loopback().execute(make_network(|part, modem| {
        let urc = modem.receive_message(part.encode_arrival());
        if part.reference == 0 { vec![] } else { vec![urc] }
    }));
    result
        .assert_summary_contains("unannounced")
        .assert_true(result.format_deliveries() == "1 delivered, 1 unconfirmed");
}

#[test]
fn a_pdu_without_an_smsc_field_is_decoded() {
    let result = TestRun::with_message_count(2).with_loopback().with_reports().execute(make_network(|part, modem| {
        vec![
            modem.receive_message(part.encode_arrival()[2..].to_owned()),
            modem.receive_report(encode_status_report(part, 0)[2..].to_owned()),
        ]
    }));
    result.assert_true(
        result.format_deliveries() == "2 delivered" && result.get_event_values("report", "status").len() == 2,
    );
}

//! The properties and counts that apply to a run on a real port.

use serde_json::json;

use crate::modem::{
    Action, Script, TransportKind, accept_submission, encode_status_report, refuse_submission, write_output,
};
use crate::support::TempWorkspace;

#[test]
fn a_lost_message_fails_the_run_and_an_unconfirmed_one_does_not() {
    let modem = Script::new().with_state(|state| state.delivers_nothing = true).start(TransportKind::Pty);
    let workspace = TempWorkspace::with_rig(&modem, "");
    let run_with = |flags, exit_code| workspace.run_on_bench(&format!("--delivery-wait 100ms {flags}"), exit_code);

    let lost = run_with("--loopback", 1);
    assert_eq!([&lost["delivery"]["lost"], &lost["properties"]["delivered"]], [&json!(3), &json!("fail")]);
    assert_eq!(run_with("--loopback --allow delivered", 0)["properties"]["delivered"], "allowed");

    let unconfirmed = run_with("--delivery-reports", 0);
    assert_eq!(unconfirmed["delivery"]["unconfirmed"], 3);
    assert_eq!([&unconfirmed["properties"]["delivered"], &unconfirmed["properties"]["progress"]], ["not-checked"; 2]);
}

#[test]
fn loopback_message_that_is_only_reported_delivered_is_lost() {
    let modem = Script::new()
        .with_state(|state| state.delivers_nothing = true)
        .on_submission(|state| {
            let report = state.receive_report(encode_status_report(state.submissions.last().unwrap(), 0));
            accept_submission().into_iter().chain([report]).collect()
        })
        .start(TransportKind::Pty);
    let flags = "--loopback --delivery-reports --messages 1 --delivery-wait 500ms";
    let summary = TempWorkspace::with_rig(&modem, "").run_on_bench(flags, 1);
    assert_eq!([&summary["delivery"]["delivered"], &summary["delivery"]["lost"]], [0, 1]);
    assert!(summary["violations"].to_string().contains("a status report claimed delivery"), "{summary}");
}

#[test]
fn only_a_retry_after_an_unknown_result_is_a_possible_duplicate() {
    let accept_with_error = vec![Action::Accept, write_output("\r\n+CMS ERROR: 500\r\n")];
    for (first_result, expected_count) in [(accept_with_error, 1), (refuse_submission(42), 0)] {
        let modem = Script::new().with_submission_actions([first_result]).start(TransportKind::Pty);
        let summary = TempWorkspace::with_rig(&modem, "").run_on_bench("--messages 1", 0);
        assert_eq!([&summary["real_submissions"], &summary["possible_duplicates"]], [2, expected_count]);
    }
}

//! The quirks on the wire. Those of start-up, reset and PIN counters are tested in `start_up` and `command_tables`.

use super::{TO_IN_UCS2, connect_with_quirk, create_pdu, serve_with_quirk};
use crate::served::{Client, ERROR, OK, PROMPT, SENT, ServeProcess, encode_submission};
use crate::support::wait_until;

fn create_pdu_with_report() -> (String, String) {
    encode_submission("hello", None, |submit| submit.report_wanted = true)
}

/// Calls `exchange` until its response contains `text`.
#[track_caller]
fn repeat_until_response(text: &str, mut exchange: impl FnMut() -> String) {
    assert!((0..200).any(|_| exchange().contains(text)), "no response contained {text:?}");
}

/// Sends until the quirk injects its outcome, and leaves that response unread.
fn send_until_injected_outcome(quirk: &str, speed: u32) -> (ServeProcess, Client) {
    let served = serve_with_quirk(quirk, "", &format!("--speed {speed}"));
    let mut client = served.connect_configured();
    for index in 0.. {
        client.send_text(&format!("text {index}"), "");
        if served.wait_for_nth_output("sent to", index).contains('(') {
            break;
        }
        client.expect_response(SENT);
    }
    (served, client)
}

#[test]
fn deterministic_quirks_change_their_responses() {
    let (command, body) = create_pdu();
    let not_supported = "|+CMS ERROR: 303|";
    let command_and_body = format!("{command}{body}");
    let cases: &[(&str, &[(&str, &str)])] = &[
        ("prompt-bare-gt", &[(&command, "|>|"), (&body, SENT)]),
        ("payload-and-ctrl-z-echo", &[(&command, PROMPT), (&body, &format!("{body}{SENT}"))]),
        ("payload-before-prompt", &[(&command_and_body, "|> |+CME ERROR: 4|")]),
        (
            "pdu-without-prompt",
            &[
                ("AT+CGMM\r", "|nRF9160-SICA||OK|"),
                (&command_and_body, SENT),
                (&command, ""),
                (&body, SENT),
                (&format!("{command}\x1b"), OK),
                (&format!("{command}AT\r"), ERROR),
            ],
        ),
        ("separate-receive-store", &[("AT+CPMS?\r", "|+CPMS: \"ME\",0,30,\"ME\",0,30,\"SM\",0,30||OK|")]),
        (
            "restricted-cnmi",
            &[
                ("AT+CNMI?;+CNMI=?\r", "|+CNMI: 0,0,0,0,1||+CNMI: (0-3),(0,1),(0,2,3),(0,2),(1)||OK|"),
                ("AT+CNMI=2,1,0,2,0\r", "|+CMS ERROR: 538|"),
                ("AT+CNMI=2,1,0,2\r", OK),
            ],
        ),
        (
            "direct-delivery-only",
            &[("AT+CSMS?\r", "|+CSMS: 1,1,1,1||OK|"), ("AT+CNMI=2,1\r", not_supported), ("AT+CNMI=3,2,0,1\r", OK)],
        ),
        ("bare-error", &[("AT+CMGR=9\r", ERROR)]),
        ("verbose-error-text", &[("AT+CMGR=9\r", "|+CMS ERROR: ~index|")]),
        ("vendor-specific-results", &[("AT+NOPE\r", "|COMMAND NOT SUPPORT|")]),
        ("body-contains-result-lines", &[("AT+CMGF=1;+CMGR=1\r", "|+CMGR: \"REC UNREAD\",~\"|pump 2|OK||OK|")]),
        ("sim-busy-after-pin", &[("AT+CPIN?\r", "|+CPIN: READY||OK|"), (&command, "|+CME ERROR: 14|")]),
        (
            "pin-retried-into-puk",
            &[("AT+CPIN=0;+CPIN=0\r", "~16|"), ("AT+CPIN=0\r", "~16|"), ("A/", "~16|"), ("A/", "~12|")],
        ),
        (
            "smsc-missing-or-unloaded",
            &[
                (&command, PROMPT),
                (&body, "~330|"),
                ("AT+CSCA=\"+447700900000\"\r", OK),
                (&command, PROMPT),
                (&body, SENT),
            ],
        ),
        ("lte-only-registration", &[("AT+CREG?;+CEREG?\r", "|+CREG: 0,3||+CEREG: 0,1||OK|")]),
        ("registration-reply-shapes", &[("AT+CREG?\r", "|+CREG: 5,\"00A1\",~||+CREG: 2,5, A1, B2C3, 7||OK|")]),
        (
            "stale-charset-or-mode",
            &[
                ("AT+CSCS?\r", "|+CSCS: \"UCS2\"||OK|"),
                (super::SEND, ERROR),
                (&format!("AT+CMGS=\"{TO_IN_UCS2}\"\r"), PROMPT),
            ],
        ),
        ("storage-full", &[("AT+CPMS?\r", "|+CPMS: \"SM\",30,30,")]),
        ("odd-pdu-in-inbox", &[("AT+CMGR=1\r", "|+CMGR: 0,,#|00040DD0")]),
        ("no-ok-after-cpin", &[("AT+CPIN?\r", "|+CPIN: READY|"), ("AT+NOPE\r", ERROR)]),
        ("stored-reports-only", &[("AT+CNMI=2,1,0,1\r", not_supported), ("AT+CNMI=2,1,0,2\r", OK)]),
        ("direct-reports-only", &[("AT+CNMI=2,1,0,2\r", not_supported), ("AT+CNMI=2,1,0,1\r", OK)]),
        ("notice-mode1-only", &[("AT+CNMI=2,1\r", not_supported), ("AT+CNMI=1,1\r", OK)]),
    ];
    cases.iter().for_each(|(quirk, exchanges)| connect_with_quirk(quirk).1.send_commands(exchanges));
}

#[test]
fn quirks_affect_the_first_commands() {
    let served = serve_with_quirk("stuck-at-prompt", "", "");
    served.connect().send_commands(&[("AT\r", "AT\r|> "), ("\x1b", "\x1b|OK|"), ("AT\r", "AT\r|OK|")]);
    let served = serve_with_quirk("only-sending-commands", "", "");
    served.connect().send_commands(&[("AT+CSQ\r", "~|ERROR|"), (&create_pdu().0, "~|> "), (&create_pdu().1, "~|OK|")]);
    // No client is connected at the first start, so the test observes the noise after a reset.
    let served = serve_with_quirk("boot-garbage", "", "--speed 100");
    served.connect().send_commands(&[("AT\rAT\rAT+CFUN=1,1\r", "~|OK|\0ÿÿÿþ~RDY|"), ("ATI\rATI\rAT\r", "AT\r|OK|")]);
}

#[test]
fn random_quirks_occur_within_200_exchanges() {
    let (command, body) = create_pdu();
    for (quirk, expected) in [("urc-during-send", "|+CMT: ,21|"), ("port-shared-with-another-program", "AT+CIND?")] {
        let (_served, mut client) = connect_with_quirk(quirk);
        repeat_until_response(&expected.replace('|', "\r\n"), || {
            client.send_command(&command, "~> ") + &client.send_command(&body, &format!("~{SENT}"))
        });
    }
    let (_served, mut client) = connect_with_quirk("urc-inside-reply");
    repeat_until_response("RING\r\n\r\n+CMGF", || client.send_command("AT+CMGF?\r", "~|OK|"));
    let (_served, mut client) = connect_with_quirk("undeleted-message-replays");
    repeat_until_response("321", || client.send_command("AT+CMGD=1\r", "|~|"));
    let (mut served, mut client) = connect_with_quirk("receive-buffer-overrun");
    served.write_stdin("+447700900456 a long enough text\n");
    served.wait_for_output("incoming from");
    let lengths: Vec<_> = (0..40).map(|_| client.send_command("AT+CMGR=1\r", "~|OK|").len()).collect();
    assert!(lengths.iter().min() < lengths.iter().max());
    let (_served, mut client) = connect_with_quirk("message-reference-wrap");
    assert!((0..7).any(|_| client.send_text("x", SENT).contains(" 0\r")));
}

#[test]
fn network_quirks_refuse_submissions() {
    let (_served, mut client) = connect_with_quirk("refused-after-some-sends");
    [SENT, SENT, SENT, SENT, "|+CMS ERROR: 41|"].iter().for_each(|response| _ = client.send_text("x", response));
    let (_served, mut client) = connect_with_quirk("bad-recipient-blocks-queue");
    client.send_text("x", "|+CMS ERROR: 38|");
    client.submit_pdu(&encode_submission("x", None, |submit| submit.to = "+447700900124".parse().unwrap()), SENT);
    client.send_text("x", "|+CMS ERROR: 38|");
}

#[test]
fn a_command_during_a_send_cancels_its_result() {
    let served = serve_with_quirk("command-during-send", "[send.outcomes]\n\"reply-late:1h\" = 1.0\n", "");
    let mut client = served.connect_configured();
    client.send_text("x", "");
    client.send_command("AT\r", OK);
}

#[test]
fn quirks_inject_their_outcomes() {
    for (quirk, exchanges) in [
        ("ok-without-cmgs", [("", OK), ("AT+NOPE\r", ERROR)]),
        ("cmgs-without-ok", [("", "|+CMGS: #|"), ("AT+NOPE\r", ERROR)]),
        ("error-but-delivered", [("", "|+CMS ERROR: 500|"), ("AT\r", OK)]),
        ("no-result-then-busy", [("AT\r", OK), ("AT+CMGS=20\r", "|+CMS ERROR: 515|")]),
        ("brown-out-reboot", [("", "ÿ|RDY|"), ("AT\r", "AT\r|OK|")]),
        ("sim-vanishes", [("", "|+CMS ERROR: 310|"), ("AT+CPIN?\r", "|+CME ERROR: 10|")]),
    ] {
        send_until_injected_outcome(quirk, 1).1.send_commands(&exchanges);
    }
    let (_served, mut client) = connect_with_quirk("prompt-then-early-ok");
    repeat_until_response("\r\nOK", || {
        let response = client.submit_pdu(&create_pdu(), "~|OK|");
        if response.contains("+CMGS") { String::new() } else { response }
    });
}

#[test]
fn quirks_inject_outcomes_with_durations() {
    let (mut served, mut client) = send_until_injected_outcome("very-late-result", 1000);
    client.expect_response(SENT);
    assert!(served.stop().parse_json()["latency"]["max_us"].as_u64().unwrap() >= 134_000_000);
    let (served, mut client) = send_until_injected_outcome("usb-re-enumeration", 100);
    assert_eq!(client.read(), 0);
    served.wait_for_output("the port opens");
    let (mut served, mut client) = send_until_injected_outcome("modem-goes-mute", 1);
    client.write("AT\r");
    served.wait_for_output("more input");
    served.stop();
    assert_eq!(client.read(), 0);
}

#[test]
fn quirks_change_status_reports() {
    let (_served, mut client) = connect_with_quirk("status-report-wrong-store");
    client.send_command("AT+CNMI=2,1,0,2\r", OK);
    client.submit_pdu(&create_pdu_with_report(), &format!("{SENT}|+CDSI: \"SM\",1|"));
    client.send_commands(&[("AT+CMGR=1\r", "|+CMS ERROR: 321|"), ("AT+CPMS=\"SR\";+CMGR=1\r", "~+CMGR: 0,,25|0006")]);
    let (_served, mut client) = connect_with_quirk("status-report-odd-pdu");
    client.send_command("AT+CNMI=2,1,0,1\r", OK);
    client.submit_pdu(&create_pdu_with_report(), &format!("{SENT}|+CDS: 29|0006~00FFFFFFFF|"));
    let (_served, mut client) = connect_with_quirk("urcs-on-another-port");
    client.send_command("AT+CNMI=2,1,0,2\r", OK);
    client.submit_pdu(&create_pdu_with_report(), SENT);
    client.send_command("AT+CMGR=1\r", "|+CMGR: 0,,25|");
}

#[test]
fn a_missed_acknowledgement_disables_direct_routing() {
    let mut served = serve_with_quirk("two-line-urc-needs-ack", "", "--speed 100");
    let mut client = served.connect_configured();
    client.send_command("AT+CNMI=2,2\r", OK);
    served.write_stdin("+447700900456 hi\n");
    client.expect_response("|+CMT: ,21|~|");
    wait_until("direct routing to be disabled", || {
        client.send_command("AT+CNMI?\r", "~|OK|").contains(": 2,0,").then_some(())
    });
    client.send_command("AT+CMGR=1\r", "|+CMGR: 0,,21|");
}

#[test]
fn multipart_disorder_reorders_parts() {
    let served = serve_with_quirk("multipart-disorder", "", "--speed 10");
    let mut client = served.connect_configured();
    let own_number = client.send_command("AT+CNUM\r", "~|OK|").split('"').nth(3).unwrap().parse().unwrap();
    (1..=20).for_each(|sequence| {
        _ = client.submit_pdu(&encode_submission("x", Some((7, sequence, 20)), |submit| submit.to = own_number), SENT)
    });
    wait_until("every part", || client.send_command("AT+CPMS?\r", "~|OK|").contains(",20,").then_some(()));
    let listing = client.send_command("AT+CMGL=4\r", "~|OK|");
    let order: Vec<_> = listing.split("0500030714").skip(1).map(|rest| &rest[..2]).collect();
    assert!(order.len() == 20 && !order.is_sorted(), "{order:?}");
}

#[test]
fn a_status_report_has_the_low_8_bits_of_a_wide_reference() {
    let (_served, mut client) = connect_with_quirk("wide-message-reference");
    client.send_command("AT+CNMI=2,1,0,1\r", OK);
    let response = client.submit_pdu(&create_pdu_with_report(), SENT);
    let reference: u32 = response.split_whitespace().nth(1).unwrap().parse().unwrap();
    assert!(reference > 255, "{response}");
    client.expect_response(&format!("|+CDS: 25|0006{:02X}", reference % 256));
}

//! The routing, indication and acknowledgement of inbound messages and status reports.

use super::{SEND, start_in_text_mode};
use crate::served::{OK, PROMPT, SENT, ServeProcess, encode_submission};
use crate::support::wait_until;

#[test]
fn status_reports_are_formatted_for_text_mode() {
    let (_served, mut client) = start_in_text_mode("");
    let report = "6,#,\"+447700900123\",145,\"24/01/15,~\",\"24/01/15,~\",0";
    client.send_commands(&[
        ("AT+CSMP=49;+CNMI=2,1,0,1\r", OK),
        (SEND, PROMPT),
        ("x\x1a", &format!("{SENT}|+CDS: {report}|")),
    ]);
    client.send_commands(&[("AT+CNMI=2,1,0,2\r", OK), (SEND, PROMPT), ("y\x1a", &format!("{SENT}|+CDSI: \"SM\",1|"))]);
    client.send_command("AT+CMGR=1\r", &format!("|+CMGR: \"REC UNREAD\",{report}||OK|"));
}

#[test]
fn indications_are_buffered_in_mode_0_and_at_the_prompt() {
    let (mut served, mut client) = start_in_text_mode("");
    let cases = [
        ("AT+CNMI=0,1\r", OK, "AT+CNMI=2,1,0,0,0\r", "|OK||+CMTI: \"SM\",1|"),
        ("AT+CNMI=0\r", OK, "AT+CNMI=2,1,0,0,1\r", OK),
    ];
    for (index, (blocking_command, response, releasing_input, released_output)) in
        cases.into_iter().chain([(SEND, PROMPT, "\x1b", "|OK||+CMTI: \"SM\",3|")]).enumerate()
    {
        client.send_command(blocking_command, response);
        served.write_stdin("+447700900456 x\n");
        served.wait_for_nth_output("incoming from", index);
        client.send_command(releasing_input, released_output);
    }
}

#[test]
fn under_service_1_each_direct_message_requires_an_acknowledgement() {
    let (mut served, mut client) = start_in_text_mode("");
    client.send_commands(&[("AT+CNMA\r", "|+CMS ERROR: 340|"), ("AT+CSMS=1;+CNMI=2,2\r", "|+CSMS: 1,1,1||OK|")]);
    served.write_stdin("+447700900456 one\n+447700900456 two\n");
    served.wait_for_nth_output("incoming from", 1);
    client.send_commands(&[("", "|+CMT: ~|one|"), ("AT\r", OK), ("AT+CNMA\r", "|OK||+CMT: ~|two|")]);
}

#[test]
fn a_message_that_is_unacknowledged_at_a_restart_is_delivered_again() {
    let (mut served, mut client) = start_in_text_mode("");
    client.send_command("AT+CSMS=1;+CNMI=2,2\r", "|+CSMS: 1,1,1||OK|");
    served.write_stdin("+447700900456 one\n");
    client.send_commands(&[("", "|+CMT: ~|one|"), ("AT+CFUN=1,1\r", "|OK|~|")]);
    wait_until("the redelivery", || {
        client.send_command("AT+CMGF=1;+CMGL=\"ALL\"\r", "~|OK|").contains("one").then_some(())
    });
}

#[test]
fn nothing_arrives_while_the_radio_is_off() {
    let (mut served, mut client) = start_in_text_mode("");
    client.send_command("AT+CNMI=2,1;+CFUN=4\r", OK);
    served.write_stdin("+447700900456 one\n");
    served.wait_for_nth_output("incoming from", 0);
    client.send_commands(&[("AT+CMGL=\"ALL\"\r", OK), ("AT+CFUN=1\r", "|OK||+CMTI: \"SM\",1|")]);
}

#[test]
fn a_status_report_can_be_duplicated() {
    let served = ServeProcess::start_with_profile("report_duplication = 1\nreport_delay = '10ms'\n", "");
    let mut client = served.connect_configured();
    let reports = format!("{SENT}|+CDSI: \"SM\",1||+CDSI: \"SM\",2|");
    client.send_commands(&[("AT+CMGF=1;+CSMP=49;+CNMI=2,1,0,2\r", OK), (SEND, PROMPT), ("x\x1a", &reports)]);
}

#[test]
fn an_acknowledgement_with_a_length_is_followed_by_a_pdu() {
    let mut served = ServeProcess::start_with_profile("", "");
    let mut client = served.connect_configured();
    client.send_commands(&[("AT+CNMA=1,2\r", "|+CMS ERROR: 340|"), ("AT+CSMS=1;+CNMI=2,2\r", "|+CSMS: 1,1,1||OK|")]);
    served.write_stdin("+447700900456 one\n+447700900456 two\n");
    served.wait_for_nth_output("incoming from", 1);
    client.send_commands(&[
        ("", "|+CMT: ~|~|"),
        ("AT+CNMA=1,2\r", PROMPT),
        ("\x1b", OK),
        ("AT+CNMA=1,2\r", PROMPT),
        ("00\x1a", "|+CMS ERROR: 304|"),
        ("AT+CNMA=1,2\r", PROMPT),
        ("0000\x1a", "|OK||+CMT: ~|~|"),
        ("AT+CNMA=2,0\r", OK),
        ("AT+CNMA\r", "|+CMS ERROR: 340|"),
    ]);
    served.stop().assert_exit_code(0);
}

/// TS 27.005 3.4.1, tables 1 and 2.
#[test]
fn messages_are_routed_by_mt_and_coding_scheme() {
    const DIRECT: &str = "|+CMT: ,#|~|";
    const IN_MEM3: &str = "|+CMTI: \"ME\",#|";
    const ON_SIM: &str = "|+CMTI: \"SM\",#|";
    let served = ServeProcess::start_with_profile("", "");
    let mut client = served.connect_configured();
    let own_number = client.send_command("AT+CNUM\r", "~|OK|").split('"').nth(3).unwrap().parse().unwrap();
    client.send_command("AT+CPMS=\"ME\",\"ME\",\"ME\"\r", "~|OK|");
    for (dcs, expected_urcs) in [
        (0x00, [IN_MEM3, DIRECT, IN_MEM3]),
        // Classes 0 to 3.
        (0x10, [IN_MEM3, DIRECT, IN_MEM3]),
        (0x11, [IN_MEM3, DIRECT, IN_MEM3]),
        (0xF2, [ON_SIM, ON_SIM, ON_SIM]),
        (0x13, [IN_MEM3, DIRECT, DIRECT]),
        // Message waiting indication: discard, and store.
        (0xC8, [IN_MEM3, DIRECT, IN_MEM3]),
        (0xD8, [IN_MEM3, IN_MEM3, IN_MEM3]),
    ] {
        let message = encode_submission("x", None, |submit| {
            submit.to = own_number;
            submit.data = submit.data.clone().with_dcs(dcs);
        });
        for (message_routing, expected_urc) in (1..).zip(expected_urcs) {
            client.send_command(&format!("AT+CNMI=2,{message_routing}\r"), OK);
            client.submit_pdu(&message, &format!("{SENT}{expected_urc}"));
        }
    }
}

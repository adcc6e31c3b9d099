//! Reading, writing, sending and deleting stored messages.

use super::{INVALID_TEXT_PARAMETER, SEND, start_in_text_mode, stop_and_get_texts};
use crate::served::{ERROR, OK, PROMPT, SENT, ServeProcess, encode_submission};

#[test]
fn stored_messages_are_read_in_both_modes() {
    let (mut served, mut client) = start_in_text_mode("");
    client.send_command("AT+CNMI=2,1\r", OK);
    served.write_stdin("+447700900456 hi @\n+447700900456 Ж\n");
    client.expect_response("|+CMTI: \"SM\",1||+CMTI: \"SM\",2|");
    let header = "\"+447700900456\",,\"24/01/15,#:#:#+00\"";
    client.send_commands(&[
        ("AT+CMGR=1\r", &format!("|+CMGR: \"REC UNREAD\",{header}|hi @||OK|")),
        ("AT+CMGL\r", &format!("|+CMGL: 2,\"REC UNREAD\",{header}|0416||OK|")),
        ("AT+CMGL=\"REC UNREAD\"\r", OK),
        ("AT+CMGL=4\r", INVALID_TEXT_PARAMETER),
        ("AT+CSDH=1;+CMGR=2\r", &format!("|+CMGR: \"REC READ\",{header},145,4,0,8,\"+447700900000\",145,2|0416||OK|")),
        ("AT+CMGD=2;+CSCS=\"GSM\";+CMGL=\"ALL\"\r", &format!("|+CMGL: 1,\"REC READ\",{header},145,4|hi \0||OK|")),
        ("AT+CSCS=\"UCS2\";+CMGR=1\r", "|+CMGR: \"REC READ\",\"002B0034~|0068006900200040||OK|"),
        ("AT+CMGF=0;+CMGL=\"ALL\"\r", ERROR),
        ("AT+CMGL=4\r", "|+CMGL: 1,1,,23|00040C91447700094065000042105121#04E8340800||OK|"),
        ("AT+CMGR=2\r", "|+CMS ERROR: 321|"),
    ]);
}

#[test]
fn messages_are_stored_sent_and_deleted() {
    let served = ServeProcess::start_with_profile("[sim]\nslots = 2\n", "");
    let (command, body) = encode_submission("first", None, |_| {});
    let store_command = command.replace("CMGS", "CMGW");
    served.connect_configured().send_commands(&[
        (&store_command, PROMPT),
        (&body, "|+CMGW: 1||OK|"),
        ("AT+CMGF=1;+CMGW=\"07700900124\"\r", PROMPT),
        ("second\x1a", "|+CMGW: 2||OK|"),
        ("AT+CMGW=\"07700900124\"\r", PROMPT),
        ("third\x1a", "|+CMS ERROR: 322|"),
        ("AT+CMSS=1\r", "|+CMSS: #||OK|"),
        ("AT+CMSS=3\r", "|+CMS ERROR: 321|"),
        ("AT+CMGL=\"STO SENT\"\r", "|+CMGL: 1,\"STO SENT\",\"+447700900123\",,|first||OK|"),
        ("AT+CMGD=1,2;+CMGD=?\r", "|+CMGD: (2),(0-4)||OK|"),
        (
            "AT+CSDH=1;+CMGR=2\r",
            "|+CMGR: \"STO UNSENT\",\"07700900124\",,129,17,0,0,167,\"+447700900000\",145,6|second||OK|",
        ),
        ("AT+CMSS=2,\"+447700900125\"\r", "|+CMSS: #||OK|"),
        (SEND, PROMPT),
        ("plain\x1a", SENT),
    ]);
    served.wait_for_output("+447700900125: second");
    assert_eq!(stop_and_get_texts(served), ["first", "second", "plain"]);
}

#[test]
fn a_message_stored_without_a_recipient_needs_one_to_be_sent() {
    let (served, mut client) = start_in_text_mode("");
    client.send_commands(&[
        ("AT+CMGW\r", PROMPT),
        ("draft\x1a", "|+CMGW: 1||OK|"),
        ("AT+CMGR=1\r", "|+CMGR: \"STO UNSENT\",\"\",|draft||OK|"),
        ("AT+CMSS=1\r", "|+CMS ERROR: 302|"),
        ("AT+CMSS=1,\"+447700900125\"\r", "|+CMSS: #||OK|"),
        ("AT+CMGF=0;+CMGW\r", "|+CMS ERROR: 304|"),
    ]);
    assert_eq!(stop_and_get_texts(served), ["draft"]);
}

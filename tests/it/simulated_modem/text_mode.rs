//! Sending in text mode.

use super::{INVALID_TEXT_PARAMETER, SEND, TO_IN_UCS2, start_in_text_mode, stop_and_get_texts};
use crate::served::{OK, PROMPT, SENT};

#[test]
fn each_line_of_a_body_gets_a_prompt() {
    let (served, mut client) = start_in_text_mode("");
    client.send_commands(&[
        (SEND, PROMPT),
        ("one\r", PROMPT),
        ("twx\x08o\x1a", SENT),
        (SEND, PROMPT),
        ("never\x1b", OK),
    ]);
    client.send_commands(&[("ATE1\r", OK), (SEND, &format!("{SEND}|> ")), ("a\rb\x1a", "a\r|> b\x1a|+CMGS: #||OK|")]);
    assert_eq!(stop_and_get_texts(served), ["one\rtwo", "a\rb"]);
}

#[test]
fn a_body_is_decoded_by_character_set_and_coding_scheme() {
    let (served, mut client) = start_in_text_mode("");
    let cases = [
        ("\"IRA\"", "a@b_{`\u{e9}", "a@b_{??"),
        ("\"GSM\"", "\x00\x01@", "@£¡"),
        ("\"HEX\"", "001B6541", "@€A"),
        ("\"8859-1\"", "caf\u{e9}", "café"),
        ("\"IRA\";+CSMP=17,167,0,8", "041FD83DDE00", "П😀"),
        ("\"IRA\";+CSMP=17,167,0,4", "0041FF", "\0Aÿ"),
        ("\"IRA\";+CSMP=81,167,0,8", "0500030702010416", "Ж"),
        ("\"IRA\";+CSMP=81,167,0,0", "050003070202D069", "hi"),
        ("\"IRA\";+CSMP=81,167,0,0", "050003070202C2E231B96C3E03", "abcdefg"),
    ];
    for (settings, body, _) in cases {
        client.send_commands(&[(&format!("AT+CSCS={settings}\r"), OK), (SEND, PROMPT), (&format!("{body}\x1a"), SENT)]);
    }
    client.send_commands(&[
        ("AT+CSCS=\"UCS2\";+CSMP=17\r", OK),
        (&format!("AT+CMGS=\"{TO_IN_UCS2}\"\r"), PROMPT),
        ("20AC0035\x1a", SENT),
    ]);
    assert_eq!(stop_and_get_texts(served), cases.iter().map(|case| case.2).chain(["€5"]).collect::<Vec<_>>());
}

#[test]
fn invalid_addresses_and_bodies_are_rejected() {
    let (mut served, mut client) = start_in_text_mode("");
    for command in ["AT+CMGS=+447700900123\r", "AT+CMGS=\"\"\r", "AT+CMGS=\"07700 900123\"\r", "AT+CMGS=\"123\",7\r"] {
        client.send_command(command, INVALID_TEXT_PARAMETER);
    }
    client.send_commands(&[(SEND, PROMPT), (&("x".repeat(160) + "\x1a"), SENT)]);
    for (settings, body) in
        [("", "x".repeat(161)), ("", "[".repeat(81)), ("+CSMP=17,167,0,8", "plain".into()), ("", "0041".repeat(71))]
    {
        client.send_commands(&[
            (&format!("AT{settings}\r"), OK),
            (SEND, PROMPT),
            (&(body + "\x1a"), INVALID_TEXT_PARAMETER),
        ]);
    }
    assert_eq!(served.stop().assert_exit_code(1).parse_json()["violations"].as_array().unwrap().len(), 4);
}

#[test]
fn repeated_pdu_sends_in_text_mode_are_a_protocol_violation() {
    for (repeat_count, exit_code) in [(2, 0), (3, 1)] {
        let (mut served, mut client) = start_in_text_mode("");
        (0..repeat_count).for_each(|_| _ = client.send_command("AT+CMGS=23\r", INVALID_TEXT_PARAMETER));
        served.stop().assert_exit_code(exit_code);
    }
}

#[test]
fn each_validity_format_is_read_back_and_applied() {
    let (mut served, mut client) = start_in_text_mode("");
    // The simulated clock starts at 24/01/15,12:00:00+00.
    let headers =
        ["25,\"24/01/15,11:00:00-08\"", "25,\"24/01/15,13:00:00+08\"", "9,\"021E0000000000\"", "1,200", "17,0"];
    for header in headers {
        client.send_command(&format!("AT+CSMP={header};+CSMP?\r"), &format!("|+CSMP: {header},0,0||OK|"));
        client.send_commands(&[(SEND, PROMPT), ("x\x1a", SENT)]);
    }
    for header in ["25,167", "25", "25,\"24/13/15,11:00:00+00\"", "9,\"02\"", "17,\"24/01/15,13:00:00+00\"", "18"] {
        client.send_command(&format!("AT+CSMP={header}\r"), INVALID_TEXT_PARAMETER);
    }
    served.stop();
    let submissions = served.workspace.read_events("log.jsonl", "submission");
    let is_expired: Vec<_> = submissions.iter().map(|event| event["undisplayed"] == "expired").collect();
    assert_eq!(is_expired, [false, true, false, false, false]);
}

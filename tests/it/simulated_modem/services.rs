//! Voice calls, USSD and registration URCs.

use serde_json::json;

use super::vendors::connect_to_vendor;
use crate::served::{OK, ServeProcess};

/// An answered call and a ringing one outlast the test.
const LONG_CALLS: &str = "[calls]\nduration = '300d'\nrecipients = { '07700900001' = 'busy', '112' = 'no-answer' }\n";

#[test]
fn an_outgoing_call_is_answered_busy_or_unanswered() {
    let served = ServeProcess::start_with_profile(LONG_CALLS, "--speed 1000 --control control");
    served.connect_configured().send_commands(&[
        ("ATD+ +447700900001;\r\n", "|OK||BUSY|"),
        ("ATD112;\r", "|OK||NO ANSWER|"),
        ("ATDL\r", "|OK||NO ANSWER|"),
        // With +COLP=1, the result waits for the called party.
        ("AT+COLP=1;D+447700900001;\r\n", "|BUSY|"),
        ("ATD+447700900123;\r\n", "|+COLP: \"+447700900123\",145,\"\",0,\"\"||OK|"),
        ("AT+CLCC;+CPAS;+VTS=1\r", "|+CLCC: 1,0,0,0,0,\"+447700900123\",145||+CPAS: 4||OK|"),
        ("ATD112;\r", "|NO CARRIER|"),
        ("ATH;+CLCC;+CPAS\r", "|+CPAS: 0||OK|"),
        ("ATD*99#\r", "|NO CARRIER|"),
        ("ATDx;\r", "|+CME ERROR: 27|"),
        ("AT+CFUN=4;D112;\r", "|NO CARRIER|"),
    ]);
    let calls = &served.connect_control().send_request(r#"{"command":"network"}"#)["calls"];
    let results: Vec<_> = calls.as_array().unwrap().iter().map(|call| &call["result"]).collect();
    assert_eq!(json!(results), json!(["busy", "no-answer", "no-answer", "busy", "answered"]));
}

#[test]
fn input_aborts_a_pending_dial_command() {
    let served = ServeProcess::start_with_profile("[calls]\nanswer_after = '300d'\n", "");
    let mut client = served.connect_configured();
    client.send_commands(&[("AT+COLP=1\r", OK), ("ATD112;\rx", OK), ("AT+CPAS\r", "|+CPAS: 0||OK|")]);
}

#[test]
fn call_results_are_drawn_from_the_seed() {
    let list_results = || {
        let tables = "[calls]\nbusy = 0.3\nno_answer = 0.3\n";
        let mut served = ServeProcess::start_with_profile(tables, "");
        served.connect_configured().send_command(&"ATD112;\rATH\r".repeat(30), &"~|OK|".repeat(60));
        served.stop();
        Vec::from_iter(served.workspace.read_events("log.jsonl", "call").iter().map(|call| call["result"].to_string()))
    };
    let results = list_results();
    assert_eq!(results, list_results());
    assert_eq!(std::collections::BTreeSet::from_iter(results).len(), 3);
}

#[test]
fn each_vendor_reports_a_call_in_its_own_way() {
    let listing = |status| format!("|+CLCC: 1,0,{status},0,0,\"112\",129,\"\"|");
    for (profile, settings, urcs) in [
        (
            "sim800l",
            "+MORING=1;+CLCC=1",
            format!("{}{}|MO RING|{}|MO CONNECTED|{}", listing(2), listing(3), listing(0), listing(6)),
        ),
        ("sim7600", "", "|VOICE CALL: BEGIN||VOICE CALL: END: #|".to_owned()),
        ("ublox-sara", "+UCALLSTAT=1", [2, 3, 7, 0, 6].map(|code| format!("|+UCALLSTAT: 1,{code}|")).concat()),
        ("huawei-e173", "", "|^ORIG:1,0||^CONF:1||^CONN:1,0||^CEND:1,#,104,16|".to_owned()),
        ("wavecom", "", String::new()),
    ] {
        let (_served, mut client) = connect_to_vendor(profile, "");
        client.send_commands(&[(&format!("AT{settings}\r"), OK), ("ATD112;\r", &format!("|OK|{urcs}|NO CARRIER|"))]);
    }
}

#[test]
fn an_incoming_call_rings_until_it_is_answered_or_missed() {
    let served = ServeProcess::start_with_profile(LONG_CALLS, "--speed 1000 --control control");
    let mut client = served.connect_configured();
    let mut control = served.connect_control();
    client.send_commands(&[("ATA\r", "|NO CARRIER|"), ("AT+CLIP=1\r", OK)]);
    control.send_request(r#"{"command":"call","from":"+447700900456","lasts":"300d"}"#);
    client.expect_response(&"|RING||+CLIP: \"+447700900456\",145,\"\",0,\"\",0|".repeat(2));
    client.send_commands(&[
        ("ATA\r", "~|OK|"),
        ("AT+CLCC;+CHUP;+CRC=1\r", "|+CLCC: 1,1,0,0,0,\"+447700900456\",145||OK|"),
    ]);
    control.send_request(r#"{"command":"call","lasts":"2s"}"#);
    client.expect_response("|+CRING: VOICE||+CLIP: \"\",128,\"\",0,\"\",1||NO CARRIER|");
    client.send_command("AT+CLIP=0;+CRC=0;S0=1\r", OK);
    control.send_request(r#"{"command":"call"}"#);
    client.expect_response("|RING|");
    client.send_command("AT+CPAS\r", "|+CPAS: 4||OK|");
    control.send_request(r#"{"command":"outage","lasts":"1s"}"#);
    client.expect_response("|NO CARRIER|");
}

#[test]
fn a_profile_schedules_incoming_calls() {
    let served = ServeProcess::start_with_profile("[[calls.incoming]]\nfrom = '112'\nlasts = '300d'\n", "");
    served.connect().send_command("AT+CLCC\r", "~|+CLCC: 1,1,4,0,0,\"112\",129||OK|");
}

#[test]
fn ussd_follows_the_profile_and_the_character_set() {
    let tables = "[ussd]\ndelay = '0s'\nresponses = { '*1#' = 'Hi', '*2#' = 'Menu', '*2# 1' = 'Привет' }\n";
    let served = ServeProcess::start_with_profile(tables, "");
    served.connect_configured().send_commands(&[
        ("AT+CUSD=1\r", OK),
        ("AT+CUSD=1,\"*1#\",15\r", "|OK||+CUSD: 0,\"Hi\",15|"),
        ("ATD*2#;\r", "|OK||+CUSD: 1,\"Menu\",15|"),
        ("AT+CUSD=1,\"1\"\r", "|OK||+CUSD: 0,\"041F04400438043204350442\",72|"),
        ("AT+CUSD=1,\"1\"\r", "|OK||+CUSD: 4|"),
        ("AT+CSCS=\"HEX\";+CUSD=1,\"*1#\"\r", "|OK||+CUSD: 0,\"4869\",15|"),
        ("AT+CSCS=\"UCS2\";+CUSD=1,\"002A00310023\"\r", "|OK||+CUSD: 0,\"00480069\",15|"),
        ("AT+CFUN=4;+CUSD=1,\"*1#\"\r", "|+CME ERROR: 30|"),
    ]);
}

#[test]
fn huawei_packs_ussd_strings() {
    let (_served, mut client) = connect_to_vendor("huawei-e173", "[ussd.responses]\n'*100#' = 'hello'\n");
    client.send_commands(&[
        ("AT+CUSD=1,\"AA180C3602\",15\r", "|OK||+CUSD: 0,\"E8329BFD06\",15|"),
        ("AT^USSDMODE=0;+CUSD=1,\"*100#\",15\r", "|OK||+CUSD: 0,\"hello\",15|"),
    ]);
}

#[test]
fn a_change_of_registration_causes_the_enabled_urcs() {
    let served = ServeProcess::start_with_profile("", "--speed 1000 --control control");
    let mut client = served.connect_configured();
    let registered = "|+CREG: 1||+CEREG: 1,\"00A1\",\"0000B2C3\"|";
    client.send_command("AT+CREG=1;+CEREG=2\r", OK);
    served.connect_control().send_request(r#"{"command":"outage","lasts":"30s"}"#);
    client.expect_response(&format!("|+CREG: 2||+CEREG: 2|{registered}"));
    client.send_commands(&[
        ("AT+COPS=2;+COPS?\r", "|+COPS: 2||OK||+CREG: 0||+CEREG: 0|"),
        ("AT+COPS=0\r", &format!("|OK|{registered}")),
        ("AT+CEREG=0;+CFUN=4\r", "|OK||+CREG: 4|"),
        ("AT+CREG?\r", "|+CREG: 1,4||OK|"),
    ]);
}

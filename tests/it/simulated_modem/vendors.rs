//! Dialogues with each vendor's profile, written from what firmware libraries send and parse.

use super::{SEND, stop_and_get_texts};
use crate::served::{Client, ERROR, OK, PROMPT, SENT, ServeProcess};
use crate::support::TempWorkspace;

const VENDOR_PROFILES: [&str; 9] = [
    "sim800l",
    "sim7600",
    "a7670",
    "quectel-ec25",
    "quectel-bg95",
    "ublox-sara",
    "telit-le910",
    "huawei-e173",
    "wavecom",
];

/// Serves a built-in profile without its send faults, and connects with echo and periodic URCs off.
pub(super) fn connect_to_vendor(profile: &str, tables: &str) -> (ServeProcess, Client) {
    let workspace = TempWorkspace::new();
    let send_table = "[send]\nlatency = '0s'\noutcomes = { ok = 1.0 }\n";
    workspace.write_file("profile.toml", format!("extends = '{profile}'\n{send_table}{tables}"));
    let served = ServeProcess::start(workspace, "--unix modem --control control --profile profile.toml --speed 1000");
    let mut client = served.connect();
    client.send_command("ATE0^CURC=0\r", "ATE0^CURC=0\r|OK|");
    (served, client)
}

/// Sends each of the space-separated `commands`, and expects a bare `OK`.
#[track_caller]
fn expect_accepted(client: &mut Client, commands: &str) {
    for command in commands.split_whitespace() {
        assert_eq!(client.send_command(&format!("AT{command}\r\n"), "|~|"), "\r\nOK\r\n", "{command}");
    }
}

/// Sends each command, and expects its one information response and `OK`.
#[track_caller]
fn expect_responses(client: &mut Client, exchanges: &[(&str, &str)]) {
    for (command, response) in exchanges {
        client.send_command(&format!("AT{command}\r\n"), &format!("|{response}||OK|"));
    }
}

fn get_network_texts(served: &ServeProcess) -> Vec<String> {
    let response = served.connect_control().send_request(r#"{"command":"network"}"#);
    let messages = response["messages"].as_array().unwrap();
    messages.iter().map(|message| message["text"].as_str().unwrap().to_owned()).collect()
}

#[test]
fn each_vendor_profile_starts_registered_and_sends_text_with_cr_lf() {
    for profile in VENDOR_PROFILES {
        let (served, mut client) = connect_to_vendor(profile, "");
        expect_accepted(&mut client, "+CMEE=0 +CMGF=1 +CSCS=\"GSM\" +CNMI=2,1 +CGDCONT=1,\"IP\",\"example\" +CGATT=1");
        expect_responses(&mut client, &[("+CREG?", "+CREG: 0,1"), ("+CGREG?", "+CGREG: 0,1"), ("+CSQ", "+CSQ: #,#")]);
        client.send_commands(&[(&format!("{SEND}\n"), PROMPT), ("Zone 1 open\x1a\r\n", SENT)]);
        assert_eq!(stop_and_get_texts(served), ["Zone 1 open"], "{profile}");
    }
}

#[test]
fn sim800_gives_the_responses_that_libraries_parse() {
    let (served, mut client) = connect_to_vendor("sim800l", "");
    expect_accepted(&mut client, "+CLTS=1 +CBATCHK=1 +CVHU=0 +CFGRI=1 +CSCLK=0 +ICF=3,3 +CLCC=1 +CLIR=0 +CMGF=1 &W");
    expect_responses(
        &mut client,
        &[
            ("I", "SIM800 R13.08"),
            ("+CGMR", "Revision:~"),
            ("+CCID", "#"),
            ("+CBC", "+CBC: 0,#,4150"),
            ("+CSMINS?", "+CSMINS: 0,1"),
            ("+CFGRI?", "+CFGRI: 1"),
            ("+CSPN?", "+CSPN: \"Simulated\",0"),
            ("+CNMI?", "+CNMI: 2,1,0,0,0"),
            ("+CPMS=\"SM_P\",\"MT\"", "+CPMS: 0,30,0,30,0,30"),
            ("+CPMS?", "+CPMS: \"SM_P\",0,30,\"MT\",0,30,\"SM\",0,30"),
        ],
    );
    served.connect_control().send_request(r#"{"command":"incoming","from":"+447700900456","text":"arm"}"#);
    client.expect_response("|+CMTI: \"SM\",1|");
    client.send_commands(&[
        ("AT+CMGR=1,0\r", "|+CMGR: \"REC UNREAD\",\"+447700900456\",\"\",\"~\"|arm||OK|"),
        ("AT+CMGD=001\r", OK),
        ("AT+CMGR=1\r", OK),
        ("AT+CEREG?\r", ERROR),
        // With echo off, line ends in the body draw no further prompt.
        (SEND, PROMPT),
        ("Armed\r\n\r\n\x1a", SENT),
        ("AT+CFUN=0\r", OK),
        ("AT+CFUN=1,1\r", "|OK|\u{ff}|RDY||+CFUN: 1||+CPIN: READY||Call Ready||SMS Ready|"),
        ("AT+CPOWD=1\r", "|NORMAL POWER DOWN|"),
    ]);
}

#[test]
fn sim800_accepts_the_packet_data_set_up() {
    let (_served, mut client) = connect_to_vendor("sim800l", "");
    client.send_commands(&[("AT+CIPSHUT\r", "|SHUT OK|"), ("AT+SAPBR=2,1\r", "|+SAPBR: 1,3,\"0.0.0.0\"||OK|")]);
    expect_accepted(&mut client, "+SAPBR=3,1,\"APN\",\"example\" +SAPBR=1,1 +CIPMUX=1 +CSTT=\"example\" +CIICR");
    client.send_commands(&[("AT+CIFSR\r", "|192.0.2.2|"), ("AT+CIFSR;E0\r", "|192.0.2.2||OK|")]);
}

#[test]
fn simcom_lte_modules_give_the_responses_that_libraries_parse() {
    for (profile, first_index, banner) in [("sim7600", 0, "RDY"), ("a7670", 1, "*ATREADY: 1")] {
        let (served, mut client) = connect_to_vendor(profile, "");
        expect_accepted(&mut client, "+CTZR=0 +CTZU=1 +CNMP=38 +CGAUTH=1,0 +CIPMODE=0 +CIPTIMEOUT=75000,15000 +CMGF=1");
        expect_responses(
            &mut client,
            &[
                ("I", "Manufacturer: SIMCOM INCORPORATED|Model: ~|Revision: ~|IMEI: #|+GCAP: ~"),
                ("+CMEE?", "+CMEE: 2"),
                ("+CICCID", "+ICCID: #"),
                ("+CBC", "+CBC: 3.900V"),
                ("+CNMP?", "+CNMP: 38"),
                ("+CPSI?", "+CPSI: LTE,Online,~"),
                ("+COPS?", "+COPS: 0,0,\"Simulated\",7"),
            ],
        );
        served.connect_control().send_request(r#"{"command":"incoming","from":"+447700900456","text":"arm"}"#);
        client.expect_response(&format!("|+CMTI: \"SM\",{first_index}|"));
        client.send_commands(&[
            (&format!("AT+CMGRD={first_index}\r"), "|+CMGRD: \"REC UNREAD\",~|arm||OK|"),
            ("AT+CMGL=\"ALL\"\r", OK),
            ("AT+NETOPEN\r", "|OK||+NETOPEN: 0|"),
            ("AT+CFUN=4;+CPSI?\r", "|+CPSI: NO SERVICE,Online||OK|"),
            ("AT+CRESET\r", &format!("|OK|\u{ff}|{banner}||+CPIN: READY||SMS DONE||PB DONE|")),
        ]);
    }
}

#[test]
fn quectel_modules_give_the_responses_that_libraries_parse() {
    for (profile, technology, banner) in
        [("quectel-ec25", "FDD LTE", "+QIND: PB DONE"), ("quectel-bg95", "eMTC", "APP RDY")]
    {
        let (_served, mut client) = connect_to_vendor(profile, "");
        expect_accepted(
            &mut client,
            "+QURCCFG=\"urcport\",\"uart1\" +QCFG=\"nwscanmode\",3,1 +QSCLK=1 +QICSGP=1 +QIACT=1",
        );
        expect_responses(
            &mut client,
            &[
                ("I", "Quectel|~|Revision: ~"),
                ("+QCCID", "+QCCID: #"),
                ("+QINISTAT", "+QINISTAT: 7"),
                ("+QURCCFG=\"urcport\"", "+QURCCFG: \"urcport\",\"uart1\""),
                ("+QNWINFO", &format!("+QNWINFO: \"{technology}\",~")),
                ("+QIACT?", "+QIACT: 1,1,1,\"192.0.2.2\""),
                ("+QLTS=2", "+QLTS: \"2024/01/~+00,0\""),
                ("+CSCS?", "+CSCS: \"GSM\""),
                ("+CPMS?", "+CPMS: \"ME\",0,30,\"ME\",0,30,\"ME\",0,30"),
            ],
        );
        client
            .send_commands(&[("AT+CFUN=1,1\r", &format!("|OK|~|{banner}|")), ("AT+QPOWD=1\r", "~|OK||POWERED DOWN|")]);
    }
}

#[test]
fn ublox_gives_the_responses_that_libraries_parse() {
    let (served, mut client) = connect_to_vendor("ublox-sara", "");
    expect_accepted(
        &mut client,
        "+IPR=921600 +UPSV=3 +CMGF=1 +UDCONF=1,1 +UDTMFD=1,2 +UMNOPROF=1 +UAUTHREQ=1,0 +UPSD=0,6,3",
    );
    client.send_command("AT+UPSDA=0,3\r", "|OK||+UUPSDA: 0,\"192.0.2.2\"|");
    expect_responses(
        &mut client,
        &[("+CCID", "+CCID: #"), ("+UPSND=0,8", "+UPSND: 0,8,1"), ("+UDCONF=1", "+UDCONF: 1,1")],
    );
    for text in ["one", "two"] {
        let request = format!(r#"{{"command":"incoming","from":"+447700900456","text":"{text}"}}"#);
        served.connect_control().send_request(&request);
    }
    // No empty line separates the entries, which a library would take for part of the first text.
    let header = "\"REC UNREAD\",\"+447700900456\",,\"#/#/#,#:#:#+00\"";
    expect_responses(&mut client, &[("+CMGL=\"REC UNREAD\"", &format!("+CMGL: 1,{header}|one|+CMGL: 2,{header}|two"))]);
    client.send_commands(&[("AT+CFUN=15\r", "|OK|~|START|"), ("AT+UMNOPROF?\r", "~|+UMNOPROF: 1||OK|")]);
}

#[test]
fn telit_huawei_and_wavecom_have_their_own_commands() {
    let (served, mut client) = connect_to_vendor("telit-le910", "");
    expect_accepted(
        &mut client,
        "#SELINT=2 &K0 #QSS=2 #SIMDET=1 #SLED=2 #REGMODE=1 +FCLASS=0 +WS46=28 +CFUN=5 +CMGF=1",
    );
    expect_responses(&mut client, &[("#QSS?", "~QSS: 2,3"), ("#PCT", "~PCT: 3"), ("#SGACT=1,1", "~SGACT: 192.0.2.2")]);
    client.send_commands(&[
        ("AT+CMGS=+447700900123\r", PROMPT),
        ("Hello\x1a", SENT),
        ("AT#CMGS=\"112\",\"Hi, you\"\r", "|~CMGS: #||OK|"),
        ("AT#SHDN\r", OK),
    ]);
    assert_eq!(stop_and_get_texts(served), ["Hello", "Hi, you"]);

    let (_served, mut client) = connect_to_vendor("huawei-e173", "");
    expect_accepted(&mut client, "^U2DIAG=0 +COPS=0,0 +CSSN=1,1 +CNMI=2,1,0,2,0");
    expect_responses(&mut client, &[("^SYSINFO", "^SYSINFO: 2,3,0,5,1,,4"), ("^ICCID?", "^ICCID: #")]);

    let (served, mut client) = connect_to_vendor("wavecom", "");
    expect_accepted(&mut client, "+WIND=0 +WOPEN=0 +CNMI=0,1,1,1,0");
    expect_responses(&mut client, &[("+CMGF?", "+CMGF: 1"), ("+CCID", "+CCID: \"#\"")]);
    served.connect_control().send_request(r#"{"command":"incoming","from":"+447700900456","text":"arm"}"#);
    client.expect_response("|+CMTI: \"SM\",1|");
}

#[test]
fn parts_from_a_vendor_command_are_joined_by_the_network() {
    for (profile, name, first_arguments, second_arguments) in [
        ("quectel-ec25", "+QCMGS", "7,1,2", "7,2,2"),
        ("quectel-bg95", "+QCMGS", "145,300,1,2", "145,300,2,2"),
        ("sim7600", "+CMGSEX", "190,1,2", "190,2,2"),
        ("ublox-sara", "+UCMGS", ",1,2,8,300", ",2,2,8,300"),
    ] {
        let (served, mut client) = connect_to_vendor(profile, "");
        expect_accepted(&mut client, "+CMEE=1 +CMGF=1");
        for (arguments, text) in [(first_arguments, "First, "), (second_arguments, "second")] {
            client.send_command(&format!("AT{name}=\"+447700900123\",{arguments}\r"), PROMPT);
            client.send_command(&format!("{text}\x1a"), &format!("|{name}: #||OK|"));
        }
        client.send_command(&format!("AT{name}=\"+447700900123\",145,3,3,2\r"), "|+CMS ERROR: 305|");
        assert_eq!(get_network_texts(&served), ["First, second"], "{profile}");
    }
}

#[test]
fn an_inbound_part_is_shown_as_text_with_its_number() {
    let (served, mut client) = connect_to_vendor("quectel-ec25", "");
    let text = format!("{}end", "a".repeat(160));
    served
        .connect_control()
        .send_request(&format!(r#"{{"command":"incoming","from":"+447700900456","text":"{text}"}}"#));
    client.expect_response("|+CMTI: \"ME\",0||+CMTI: \"ME\",1|");
    client
        .send_command("AT+CMGF=1;+QCMGR=1\r", "|+QCMGR: \"REC UNREAD\",\"+447700900456\",,\"~\",#,2,2|aaaaaaaend||OK|");
}

#[test]
fn sim800_splits_a_long_text_and_stops_at_a_refused_part() {
    let (served, mut client) = connect_to_vendor("sim800l", "");
    expect_accepted(&mut client, "+CMEE=1 +CMGF=1");
    let text = "0123456789{".repeat(30);
    client.send_commands(&[(SEND, PROMPT), (&format!("{text}\x1a"), SENT)]);
    served.connect_control().send_request(r#"{"command":"faults","outcomes":["ok","cms:42"]}"#);
    client.send_commands(&[(SEND, PROMPT), (&format!("{text}\x1a"), "|+CMS ERROR: 42|")]);
    client.send_commands(&[(SEND, PROMPT), (&format!("{}\x1a", "a".repeat(1025)), "|+CMS ERROR: 305|")]);
    assert_eq!(get_network_texts(&served), [text]);
    assert_eq!(stop_and_get_texts(served).len(), 3 + 2);
}

#[test]
fn phone_book_clock_and_pin_lock_keep_what_the_host_sets() {
    let served = ServeProcess::start_with_profile("", "--speed 1000");
    served.connect_configured().send_commands(&[
        ("AT+CPBW=,\"+447700900456\",145,\"Owner\";+CPBW=7,\"112\",,\"Fire\"\r", OK),
        ("AT+CPBR=1,9\r", "|+CPBR: 1,\"+447700900456\",145,\"Owner\"|+CPBR: 7,\"112\",129,\"Fire\"||OK|"),
        ("AT+CPBW=1;+CPBF=\"fi\";+CPBS?\r", "|+CPBF: 7,\"112\",129,\"Fire\"||+CPBS: \"SM\",1,250||OK|"),
        ("AT+CPBR=251\r", "|+CME ERROR: 21|"),
        ("AT+CCLK=\"31/07/10,00:00:00-20\";+CCLK?\r", "|+CCLK: \"31/07/10,00:00:00-20\"||OK|"),
        ("AT+CCLK=\"31/13/10,00:00:00\"\r", "|+CME ERROR: 50|"),
        ("AT+CLCK=\"SC\",1,\"0000\"\r", "|+CME ERROR: 16|"),
        ("AT+CLCK=\"SC\",1,\"1234\";+CPWD=\"SC\",\"1234\",\"5678\";+CFUN=1,1\r", "|OK|~|RDY|"),
        ("AT+CPIN?;+CPIN=\"5678\";+CPIN?\r", "~|+CPIN: SIM PIN||+CPIN: READY||OK|"),
    ]);
}

#[test]
fn quirks_respect_text_mode_and_cr_lf() {
    let tables = "[modem]\nquirks = ['payload-before-prompt', 'urc-during-send']\n";
    let served = ServeProcess::start_with_profile(tables, "");
    let mut client = served.connect_configured();
    client.send_command("AT+CMGF=1\r", OK);
    let mut send_text = |_| client.send_command(&format!("{SEND}\n"), "~|> ") + &client.send_command("Hi\x1a", "~|OK|");
    let output: String = (0..20).map(&mut send_text).collect();
    assert_eq!(output.matches("+CMGS: ").count(), 20);
    assert!(output.contains("+CMT: \"+4477") && !output.contains("+CMT: ,"), "{output}");
}

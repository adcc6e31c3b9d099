//! `gsmrig import`. One dialogue is written in the format of each source, and must give the same log.

mod bad_input;
mod programs;
mod transcripts;

use std::os::unix::fs::PermissionsExt;

use gsmrig::pdu::{StatusReport, Submit};
use serde_json::{Value, json};

use crate::modem::{IMEI, IMSI, encode_text_deliver, make_timestamp};
use crate::support::TempWorkspace;

const RECIPIENTS: [&str; 4] = ["+15550100001", "+15550100002", "+15550100003", "+15550100004"];
/// The message and the result of each submission of `make_dialogue`.
const EXPECTED_RESULTS: [&str; 8] =
    ["1 ok", "2 cms:42", "2 ok", "3 timeout", "3 late", "3 ok", "4 no-prompt", "4 cms:500"];

/// One write of the program, or the lines of one response, with the seconds since the start.
#[derive(Clone)]
enum Exchange {
    Command(u32, String),
    Body(u32, String),
    Prompt(u32),
    Response(u32, Vec<String>),
}

#[derive(Default)]
struct Dialogue {
    exchanges: Vec<Exchange>,
    seconds: u32,
    is_text_mode: bool,
}

impl Dialogue {
    fn add_response(&mut self, delay_seconds: u32, lines: &[&str]) {
        self.seconds += delay_seconds;
        self.exchanges.push(Exchange::Response(self.seconds, lines.iter().map(|&line| line.to_owned()).collect()));
    }

    fn add_command(&mut self, command: &str, response: &[&str]) {
        self.exchanges.push(Exchange::Command(self.seconds, command.to_owned()));
        if !response.is_empty() {
            self.add_response(0, response);
        }
    }

    fn encode_part(&self, submit: &Submit) -> (String, String) {
        let mut hex = Vec::new();
        match submit.write_hex(&mut hex) {
            _ if self.is_text_mode => (format!("AT+CMGS=\"{}\"", submit.to), submit.data.to_text()),
            length => (format!("AT+CMGS={length}"), String::from_utf8(hex).unwrap()),
        }
    }

    /// Submits one part. With an empty `result`, the program gives up after a minute.
    fn add_part(&mut self, submit: &Submit, result: &[&str]) {
        let (command, body) = self.encode_part(submit);
        self.add_command(&command, &[]);
        self.exchanges.extend([Exchange::Prompt(self.seconds), Exchange::Body(self.seconds, body)]);
        if result.is_empty() { self.seconds += 60 } else { self.add_response(3, result) }
    }
}

fn split_text(recipient_index: usize, text: &str, reference: u8) -> Vec<Submit> {
    Submit::split(RECIPIENTS[recipient_index].parse().unwrap(), text, reference).unwrap()
}

/// Returns a dialogue with the `EXPECTED_RESULTS`, a PIN, serial numbers and an inbound message.
fn make_dialogue(is_text_mode: bool) -> Dialogue {
    let mut dialogue = Dialogue { is_text_mode, ..Dialogue::default() };
    let [first, second, third, fourth] = [(0, "Pump 1: OK"), (1, "second"), (2, "third"), (3, "the fourth one")]
        .map(|(index, text)| split_text(index, text, 0).remove(0));
    dialogue.add_command("AT", &["OK"]);
    dialogue.add_command("AT+CPIN=\"7391\"", &["OK"]);
    dialogue.add_command("AT+COPS?", &["+COPS: 0,0,\"Testnet\"", "OK"]);
    dialogue.add_command("AT+CGMM", &["FieldModem 9", "OK"]);
    dialogue.add_command("AT+CGSN", &[IMEI, "OK"]);
    dialogue.add_command("AT+CIMI", &[IMSI, "OK"]);
    dialogue.add_command("AT+CSTT=\"apn\",\"user\",\"hunter2\"", &["OK"]);
    dialogue.add_command("ATX3D+15550109999;", &["OK"]);
    dialogue.add_command(if is_text_mode { "AT+CMGF=1" } else { "AT+CMGF=0" }, &["OK"]);
    dialogue.add_part(&first, &["+CMGS: 7", "OK"]);
    dialogue.add_part(&second, &["+CMS ERROR: 42"]);
    let pdu = encode_text_deliver("+15550109999", "a secret");
    let inbound = match is_text_mode {
        true => ["+CMGR: \"REC UNREAD\",\"+15550109999\",\"\",\"24/01/15,12:00:00+00\"", "a secret", "OK"],
        false => ["+CMGR: 0,,30", &pdu, "OK"],
    };
    dialogue.add_command("AT+CMGR=1", &inbound);
    dialogue.add_part(&second, &["RING", "+CLIP: \"+15550109999\",145", "+CMGS: 8", "OK"]);
    dialogue.add_part(&third, &[]);
    dialogue.add_command("AT+CREG?", &[]);
    dialogue.add_response(10, &["+CMGS: 9", "OK"]);
    dialogue.add_part(&third, &["+CMGS: 10", "OK"]);
    dialogue.add_command(&dialogue.encode_part(&fourth).0, &[]);
    dialogue.seconds += 10;
    dialogue.add_command("AT", &["OK"]);
    dialogue.add_part(&fourth, &["+CMS ERROR: 500"]);
    dialogue
}

impl Exchange {
    fn get_seconds(&self) -> u32 {
        let (Exchange::Command(seconds, _)
        | Exchange::Body(seconds, _)
        | Exchange::Prompt(seconds)
        | Exchange::Response(seconds, _)) = self;
        *seconds
    }

    fn is_write(&self) -> bool {
        matches!(self, Exchange::Command(..) | Exchange::Body(..))
    }

    fn format_time(&self) -> String {
        format!("12:{:02}:{:02}", self.get_seconds() / 60, self.get_seconds() % 60)
    }

    /// Returns the bytes on the wire.
    fn to_raw(&self) -> String {
        match self {
            Exchange::Command(_, command) => format!("{command}\r"),
            Exchange::Body(_, body) => format!("{body}\x1a"),
            Exchange::Prompt(_) => "\r\n> ".to_owned(),
            Exchange::Response(_, lines) => lines.iter().map(|line| format!("\r\n{line}\r\n")).collect(),
        }
    }

    /// Returns the lines without their terminators.
    fn list_lines(&self) -> Vec<String> {
        self.to_raw().split(['\r', '\n', '\x1a']).filter(|line| !line.is_empty()).map(str::to_owned).collect()
    }
}

fn format_smstools(exchange: &Exchange) -> String {
    let text = if exchange.is_write() {
        format!("-> {}", exchange.to_raw().trim_end())
    } else {
        format!("<- {}", exchange.list_lines().join(" "))
    };
    format!("2024-01-15 {},7, GSM1: {text}\n", exchange.format_time())
}

fn format_kannel(exchange: &Exchange) -> String {
    let lines = match exchange {
        Exchange::Command(_, command) => vec![format!("--> {command}^M")],
        Exchange::Body(_, body) => vec![format!("--> {body}"), "--> ^Z".to_owned()],
        _ => exchange.list_lines().iter().map(|line| format!("<-- {line}")).collect(),
    };
    lines
        .iter()
        .map(|line| format!("2024-01-15 {} [812] [6] DEBUG: AT2[m1]: {line}\n", exchange.format_time()))
        .collect()
}

fn format_modem_manager(exchange: &Exchange) -> String {
    let text = exchange.to_raw().replace('\r', "<CR>").replace('\n', "<LF>").replace('\x1a', "\\26");
    let arrow = if exchange.is_write() { "-->" } else { "<--" };
    let seconds = 1_705_320_000 + exchange.get_seconds();
    format!(
        "Jan 15 {} gw ModemManager[612]: <debug> [{seconds}.000100] [modem0/ttyUSB2/at] {arrow} '{text}'\n",
        exchange.format_time()
    )
}

fn format_gammu(exchange: &Exchange) -> String {
    let raw = exchange.to_raw();
    let direction = if exchange.is_write() { "SENDING" } else { "RECEIVED" };
    let format_cell =
        |&byte: &u8| format!("{byte:02X}{}", if byte.is_ascii_graphic() { char::from(byte) } else { ' ' });
    let dump = raw
        .as_bytes()
        .chunks(16)
        .map(|chunk| format!("{:64}...", chunk.iter().map(format_cell).collect::<Vec<_>>().join("|")));
    let lines = [format!("{direction} frame type 0x00/length 0x{0:02X}/{0}", raw.len())].into_iter().chain(dump);
    lines.map(|line| format!("Mon 2024/01/15 {} gammu-smsd[812]: gammu: {line}\n", exchange.format_time())).collect()
}

type Formatter = fn(&Exchange) -> String;

const PROGRAM_FORMATS: [(&str, Formatter); 4] = [
    ("smstools", format_smstools),
    ("kannel", format_kannel),
    ("modemmanager", format_modem_manager),
    ("gammu", format_gammu),
];

fn format_dialogue(dialogue: &Dialogue, format_exchange: impl Fn(&Exchange) -> String) -> String {
    dialogue.exchanges.iter().map(format_exchange).collect()
}

/// Imports `source` as `field.jsonl` in a new workspace, and returns the summary too.
fn import_source(source: impl AsRef<[u8]>) -> (TempWorkspace, Value) {
    let workspace = TempWorkspace::new();
    workspace.write_file("source.log", source);
    let summary = workspace.run_json("import source.log --out field.jsonl");
    (workspace, summary)
}

/// Returns the message and the cause of each `result` event in `log`.
fn list_results(workspace: &TempWorkspace, log: &str) -> Vec<String> {
    let describe_result = |event: &Value| {
        let success = if event["stage"] == "late" { "late" } else { "ok" };
        format!("{} {}", event["message"], event["cause"].as_str().unwrap_or(success))
    };
    workspace.read_events(log, "result").iter().map(describe_result).collect()
}

/// Returns the recipient and the text of each message in `field.jsonl`.
fn list_messages(workspace: &TempWorkspace) -> Value {
    let header = &workspace.read_log_lines("field.jsonl")[0];
    let messages = header["scenario"]["message"].as_array().unwrap().iter();
    messages.map(|message| json!({"to": message["to"], "text": message["text"]})).collect()
}

/// Asserts that `source`, which is a form of `make_dialogue`, imports completely and without private data.
#[track_caller]
fn assert_imports_dialogue(name: &str, source: &str) -> (TempWorkspace, Value) {
    let (workspace, summary) = import_source(source);
    assert_eq!(list_results(&workspace, "field.jsonl"), EXPECTED_RESULTS, "{name}:\n{source}");
    let texts = ["Pump 1: OK", "second", "third", "the fourth one"];
    let expected: Vec<_> = RECIPIENTS.iter().zip(texts).map(|(to, text)| json!({"to": to, "text": text})).collect();
    assert_eq!(list_messages(&workspace), json!(expected), "{name}:\n{source}");
    let log = workspace.read_file("field.jsonl");
    for private in
        ["7391", IMEI, IMSI, "hunter2", "secret", "0109999", &encode_text_deliver("+15550109999", "a secret")]
    {
        let is_private = |line: &&str| line.contains("\"bytes\"") && line.contains(private);
        assert_eq!(log.lines().find(is_private), None, "{name}");
    }
    (workspace, summary)
}

#[test]
fn each_program_format_gives_the_results_and_times_of_the_dialogue() {
    for (format, format_exchange) in PROGRAM_FORMATS {
        let (workspace, summary) =
            assert_imports_dialogue(format, &format_dialogue(&make_dialogue(false), format_exchange));
        assert_eq!((&summary["format"], &summary["model"]), (&json!(format), &json!("FieldModem 9")));
        assert_eq!(workspace.read_log_lines("field.jsonl")[0]["date"], "2024-01-15T12:00:00Z", "{format}");
        let latencies: Vec<_> = workspace
            .read_events("field.jsonl", "result")
            .iter()
            .map(|event| event["latency_us"].as_u64().unwrap() / 1_000_000)
            .collect();
        assert_eq!(latencies, [3, 3, 3, 60, 70, 3, 0, 3], "{format}");
    }
}

#[test]
fn an_imported_log_works_with_report_fit_replay_and_shrink() {
    let (workspace, summary) = import_source(format_dialogue(&make_dialogue(false), format_smstools));
    assert_eq!(workspace.get_path("field.jsonl").metadata().unwrap().permissions().mode() & 0o777, 0o600);
    assert_eq!(summary["modem"], "GSM1");

    let report = workspace.run_json("report field.jsonl --html r.html --csv r.csv");
    let counts =
        ["messages", "sent", "unknown", "attempts", "real_submissions"].map(|key| report[key].as_u64().unwrap());
    assert_eq!(counts, [4, 3, 1, 7, 6]);
    assert_eq!((&report["digest"], &report["properties"]), (&summary["digest"], &json!({})));
    assert!(report["notes"].to_string().contains("have a resolution of 1s"));
    assert!(
        !workspace.read_file("r.html").contains("5550100001") && !workspace.read_file("r.csv").contains("5550100001")
    );

    let profile = workspace.run_json("fit field.jsonl")["profile"].as_str().unwrap().to_owned();
    assert!(profile.contains("\"cms:42\" = 0.1667") && profile.contains("\"reply-late:71"), "{profile}");

    assert_eq!(workspace.run_json("replay field.jsonl")["replay"], "judged");
    workspace.run_json("replay field.jsonl --outcomes --timeout 60s --log replayed.jsonl");
    let messages = workspace.read_log_lines("replayed.jsonl")[0]["scenario"]["message"].clone();
    let faults: Vec<_> = messages.as_array().unwrap().iter().map(|message| message["faults"].clone()).collect();
    let expected = json!([["ok"], ["cms:42", "ok"], ["reply-late:70s", "ok"], ["no-prompt", "sent-but-cms:500"]]);
    assert_eq!(json!(faults), expected);
    assert_eq!([1, 2, 3].map(|index| messages[index]["at"].as_str().unwrap()), ["3s", "8s", "13s"]);

    let case = workspace.run_json("shrink field.jsonl --require at-most-once");
    assert_eq!((&case["messages"], &case["faults"]), (&json!(1), &json!(1)));
    workspace.run_command("replay field.jsonl --require at-most-once").assert_exit_code(1);
}

#[test]
fn parts_and_their_retries_form_one_message() {
    let text = "0123456789".repeat(40);
    let mut dialogue = Dialogue::default();
    // The first attempt fails in part 2, and the second one starts again under a new reference.
    for (reference, results) in [(1, &["+CMGS: 1", "+CMS ERROR: 41"][..]), (2, &["+CMGS: 2", "+CMGS: 3", "+CMGS: 4"])] {
        split_text(0, &text, reference)
            .iter()
            .zip(results)
            .for_each(|(part, result)| dialogue.add_part(part, &[result]));
    }
    // The same text again is a new message, and the source ends before its last parts.
    dialogue.add_part(&split_text(0, &text, 3)[0], &["+CMGS: 5"]);
    let (workspace, summary) = import_source(format_dialogue(&dialogue, format_kannel));
    assert_eq!(list_results(&workspace, "field.jsonl"), ["1 ok", "1 cms:41", "1 ok", "1 ok", "1 ok", "2 ok"]);
    let outcomes = workspace.read_events("field.jsonl", "outcome");
    let states: Vec<_> = outcomes.iter().map(|event| json!([event["state"], event["attempts"]])).collect();
    assert_eq!(json!(states), json!([["sent", 2], ["unknown", 1]]));
    let messages = &workspace.read_log_lines("field.jsonl")[0]["scenario"]["message"];
    assert_eq!(messages[0]["text"], text);
    assert_eq!(split_text(0, messages[1]["text"].as_str().unwrap(), 0).len(), 3);
    assert!(summary["notes"].to_string().contains("lacks all or part of the text of 1 message"));
}

#[test]
fn status_reports_tell_a_lost_reply_from_a_lost_message() {
    let mut dialogue = Dialogue::default();
    let submissions: [(&[&str], _); 4] =
        [(&["+CMGS: 7", "OK"], Some(7)), (&[], Some(8)), (&["+CMGS: 9", "OK"], Some(9)), (&[], None)];
    for (index, (result, reported_reference)) in submissions.into_iter().enumerate() {
        let submit = split_text(index, "alarm", 0).remove(0);
        dialogue.add_part(&submit, result);
        dialogue.add_command("AT", &["OK"]);
        if let Some(reference) = reported_reference {
            let mut hex = Vec::new();
            let length =
                StatusReport::new(reference, submit.to, make_timestamp(), make_timestamp(), 0).write_hex(&mut hex);
            dialogue.add_response(2, &[&format!("+CDS: {length}"), str::from_utf8(&hex).unwrap()]);
        }
    }
    let (workspace, summary) = import_source(format_dialogue(&dialogue, format_smstools));
    assert_eq!(summary["status_reports"], 3);
    assert_eq!(workspace.run_json("report field.jsonl")["delivery"]["delivered"], 3);
    let accepted = &workspace.run_json("fit field.jsonl")["accepted"]["silence"];
    assert_eq!((&accepted["count"], &accepted["share"]), (&json!(1), &json!(0.5)));
}

#[test]
fn a_log_of_several_days_is_divided_by_day() {
    let source = format_dialogue(&make_dialogue(false), format_smstools);
    let (workspace, _) = import_source(source.clone() + &source.replace("2024-01-15", "2024-01-17"));
    let groups = workspace.run_json("report field.jsonl --by day")["groups"].clone();
    let describe_group = |group: &Value| {
        json!([
            group["name"],
            group["failed_submissions"]["count"],
            group["failed_submissions"]["trials"],
            group["sent"]
        ])
    };
    let rows: Vec<_> = groups.as_array().unwrap().iter().map(describe_group).collect();
    assert_eq!(json!(rows), json!([["2024-01-15", 4, 7, 3], ["2024-01-17", 4, 7, 3]]));
}

//! The shapes of terminal captures and of the debug output of firmware.

use super::*;

/// Returns each line of `exchange` after `time`, and after the first of `labels` for a write or else the second.
fn format_labelled(exchange: &Exchange, time: &str, labels: [&str; 2]) -> String {
    let label = labels[usize::from(!exchange.is_write())];
    exchange.list_lines().iter().map(|line| format!("{time}{label}{line}\n")).collect()
}

fn escape_line_ends(exchange: &Exchange) -> String {
    exchange.to_raw().replace('\r', "\\r").replace('\n', "\\n").replace('\x1a', "\\x1a")
}

fn format_millis(exchange: &Exchange) -> u32 {
    exchange.get_seconds() * 1000 + 250
}

/// A name, whether the shape has times, and its formatter.
const SHAPES: [(&str, bool, Formatter); 17] = [
    ("raw bytes", false, Exchange::to_raw),
    ("a terminal that hides Ctrl-Z", false, |exchange| exchange.to_raw().replace('\x1a', "")),
    ("a terminal that shows ^Z", false, |exchange| exchange.to_raw().replace('\x1a', "^Z").replace('\r', "\r\n")),
    ("local echo and the modem's", false, |exchange| match exchange {
        Exchange::Command(..) => exchange.to_raw().repeat(2),
        _ => exchange.to_raw(),
    }),
    ("minicom with timestamps", true, |exchange| {
        format_labelled(exchange, &format!("[2024-01-15 {}.250] ", exchange.format_time()), ["", ""])
    }),
    ("the Arduino serial monitor", true, |exchange| {
        format_labelled(exchange, &format!("{}.250 -> ", exchange.format_time()), ["", ""])
    }),
    ("single arrows", false, |exchange| format_labelled(exchange, "", ["> ", "< "])),
    ("reversed arrows", false, |exchange| format_labelled(exchange, "", ["<< ", ">> "])),
    ("long arrows", false, |exchange| format_labelled(exchange, "\t", ["---> ", "<--- "])),
    ("words, with echo", false, |exchange| {
        let echo = if matches!(exchange, Exchange::Command(..)) {
            format_labelled(exchange, "", ["Received: ", ""])
        } else {
            String::new()
        };
        format_labelled(exchange, "", ["Sending command: ", "Received: "]) + &echo
    }),
    ("milliseconds, among other output", true, |exchange| {
        let time = format!("[{:8}] ", format_millis(exchange));
        format!(
            "{}{time}self-test: OK\n{time}heap 20480, PIN 7391\n",
            format_labelled(exchange, &time, ["[TX] ", "[RX] "])
        )
    }),
    ("ESP-IDF with colours", true, |exchange| {
        let label = if exchange.is_write() { "tx" } else { "rx" };
        format!("\x1b[0;32mI ({}) modem: {label}: {}\x1b[0m\r\n", format_millis(exchange), escape_line_ends(exchange))
    }),
    ("Zephyr", true, |exchange| {
        format_labelled(
            exchange,
            &format!("[{}.250,000] <dbg> modem_chat: ", exchange.format_time().replace("12:", "00:")),
            ["send: ", "recv: "],
        )
    }),
    ("Python byte strings", true, |exchange| {
        let label = if exchange.is_write() { "write" } else { "read" };
        format!("2024-01-15 {},250 DEBUG {label}: b'{}'\n", exchange.format_time(), escape_line_ends(exchange))
    }),
    ("Python lists", false, |exchange| match exchange.list_lines() {
        lines if exchange.is_write() => format!("write: {}\n", lines[0]),
        lines => format!("response: ['{}']\n", lines.join("', '")),
    }),
    ("named control characters", true, |exchange| {
        let text = exchange.to_raw().replace('\r', "<CR>").replace('\n', "<LF>").replace('\x1a', "<Ctrl-Z>");
        format!("{}.250 {} {text}\n", exchange.get_seconds(), if exchange.is_write() { "TX" } else { "RX" })
    }),
    ("hex dumps", false, |exchange| {
        let dump: String = exchange.to_raw().bytes().map(|byte| format!(" {byte:02X}")).collect();
        format!("{}:{dump}\n", if exchange.is_write() { "TX" } else { "RX" })
    }),
];

#[test]
fn every_shape_gives_the_same_results_in_pdu_and_text_mode() {
    for (name, has_times, format_exchange) in SHAPES {
        for is_text_mode in [false, true] {
            let source = format_dialogue(&make_dialogue(is_text_mode), format_exchange);
            let (workspace, summary) = assert_imports_dialogue(name, &source);
            assert_eq!(
                (&summary["format"], &summary["model"]),
                (&json!("transcript"), &json!("FieldModem 9")),
                "{name}"
            );
            let latency = &workspace.read_events("field.jsonl", "result")[0]["latency_us"];
            assert_eq!(*latency, if has_times { 3_000_000 } else { 0 }, "{name}");
        }
    }
}

#[test]
fn without_times_no_latency_is_reported_or_fitted() {
    let (workspace, summary) = import_source(format_dialogue(&make_dialogue(true), Exchange::to_raw));
    assert!(summary["notes"][0].as_str().unwrap().starts_with("the source has no times, so latencies are unknown"));
    assert_eq!(workspace.run_json("report field.jsonl")["real"]["latency"], Value::Null);
    assert_eq!(workspace.run_json("replay field.jsonl")["real"]["latency"], Value::Null);
    assert_eq!(workspace.run_json("fit field.jsonl")["latency"], Value::Null);
    workspace.run_json("replay field.jsonl --outcomes --log replayed.jsonl");
    assert_eq!(workspace.read_events("replayed.jsonl", "answer")[0]["latency_us"], 3_000_000);
}

#[test]
fn a_body_is_text_whatever_it_resembles() {
    let source = "AT+CMGS=\"+15550100001\"\n> OK\n> ATTENTION: pump 2\n> 12:30:00 ERROR\x1a\n+CMGS: 1\nOK\n\
        +CMT: \"+15550109999\",\"\",\"24/01/15,12:00:00+00\"\nAT+CMGS=\"+15550109998\"\nat the secret door\n\
        AT+CSCS=\"UCS2\"\nOK\nAT+CMGS=\"002B00310035003500350030003100300030003000300032\"\n> 041A043E0442\x1a\n+CMGS: 2\nOK\n";
    let (workspace, _) = import_source(source);
    let expected = json!([{"to": RECIPIENTS[0], "text": "OK\nATTENTION: pump 2\n12:30:00 ERROR"}, {"to": RECIPIENTS[1], "text": "Кот"}]);
    assert_eq!(list_messages(&workspace), expected);
    assert_eq!(list_results(&workspace, "field.jsonl"), ["1 ok", "2 ok"]);
    assert!(!workspace.read_file("field.jsonl").contains("secret"));
}

#[test]
fn results_count_without_their_bodies_or_commands() {
    for source in [
        "AT+CMGS=20\n>\n+CMGS: 1\nOK\nAT+CMGS=21\n>\n+CMS ERROR: 38\nAT+CMGS=21\n>\nAT+CMGS=21\n>\n+CMGS: 3\nOK\n",
        "\r\n> \r\n+CMGS: 1\r\n\r\nOK\r\n\r\n> \r\n+CMS ERROR: 38\r\n\r\n> \r\n> \r\n+CMGS: 3\r\n\r\nOK\r\n",
    ] {
        let (workspace, summary) = import_source(source);
        assert_eq!(list_results(&workspace, "field.jsonl"), ["1 ok", "2 cms:38", "2 timeout", "2 ok"], "{source}");
        assert!(summary["notes"].to_string().contains("lacks all or part of the text of 2 messages"));
    }
}

#[test]
fn a_refused_command_is_an_attempt_and_a_cancelled_one_is_not() {
    let source = "AT+CMGS=\"+15550100001\"\n+CMS ERROR: 310\nAT+CMGS=\"+15550100002\"\n> draft\x1b\nOK\n";
    let (workspace, summary) = import_source(source);
    assert_eq!(list_results(&workspace, "field.jsonl"), ["1 cms:310"]);
    assert_eq!((&summary["unreachable"], &summary["submissions"]), (&json!(1), &json!(0)));
}

#[test]
fn the_time_of_day_continues_past_midnight() {
    let source = "23:59:58.000 AT+CMGS=\"+15550100001\"\n23:59:59.000 > hi\n00:00:01.500 +CMGS: 1\n";
    assert_eq!(import_source(source).0.read_events("field.jsonl", "result")[0]["latency_us"], 2_500_000);
}

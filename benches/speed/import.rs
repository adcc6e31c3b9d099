//! The rate and the memory of `import`, on sources of 100 MB.

use std::fs::File;
use std::io::{BufWriter, Seek, Write};

use gsmrig::pdu::Submit;

use crate::measure::Workspace;

const SOURCE_BYTES: u64 = 100_000_000;
const MESSAGE_COUNT: u64 = 1000;

/// The name of a format, and the function that writes one write or read at a time of day in it.
type Format = (&'static str, fn(&str, bool, &str) -> String);

const FORMATS: [Format; 5] = [
    ("gammu-smsd", format_gammu),
    ("smstools", |time, is_write, bytes| {
        let text = bytes.split_whitespace().collect::<Vec<_>>().join(" ");
        let remark = if is_write {
            format!("2024-01-15 {time},7, GSM1: Command is sent, waiting for the answer. (5)\n")
        } else {
            String::new()
        };
        format!("2024-01-15 {time},7, GSM1: {} {text}\n{remark}", if is_write { "->" } else { "<-" })
    }),
    ("Kannel", |time, is_write, bytes| {
        let arrow = if is_write { "-->" } else { "<--" };
        let text = if is_write { bytes.replace('\r', "^M").replace('\x1a', "\n^Z") } else { bytes.to_owned() };
        let lines = text.lines().filter(|line| !line.is_empty());
        lines.map(|line| format!("2024-01-15 {time} [812] [6] DEBUG: AT2[modem]: {arrow} {line}\n")).collect()
    }),
    ("ModemManager", |time, is_write, bytes| {
        let header = format!("Jan 15 {time} gateway ModemManager[612]: <debug> [modem0/ttyUSB2/at]");
        let text = bytes.replace('\r', "<CR>").replace('\n', "<LF>").replace('\x1a', "\\26");
        format!("{header} device open count is 2 (open)\n{header} {} '{text}'\n", if is_write { "-->" } else { "<--" })
    }),
    ("a transcript with nothing but AT traffic", |time, is_write, bytes| {
        let lines = bytes.split(['\r', '\n']).filter(|line| !line.is_empty());
        lines.map(|line| format!("[{time}.250] {} {line}\n", if is_write { ">>" } else { "<<" })).collect()
    }),
];

fn format_gammu(time: &str, is_write: bool, bytes: &str) -> String {
    let header = format!("Mon 2024/01/15 {time} gammu-smsd[812]: gammu:");
    let direction = if is_write { "SENDING" } else { "RECEIVED" };
    let mut text = format!("{header} {direction} frame type 0x00/length 0x{0:02X}/{0}\n", bytes.len());
    for chunk in bytes.as_bytes().chunks(16) {
        let cells: Vec<_> = chunk.iter().map(|byte| format!("{byte:02X} ")).collect();
        text += &format!("{header} {:64}{:16}\n", cells.join("|"), "");
    }
    text
}

/// Returns the traffic of `MESSAGE_COUNT` messages, of which every tenth is refused.
fn format_messages(format_traffic: fn(&str, bool, &str) -> String) -> String {
    let mut text = String::new();
    for index in 0..MESSAGE_COUNT {
        let time = format!("12:{:02}:{:02}", index / 60, index % 60);
        let message = format!("Alarm {index}: the temperature in the boiler room is above its limit");
        let mut hex = Vec::new();
        let length = Submit::split("+447700900123".parse().unwrap(), &message, 0).unwrap()[0].write_hex(&mut hex);
        let result = if index % 10 == 0 {
            "\r\n+CMS ERROR: 42\r\n".to_owned()
        } else {
            format!("\r\n+CMGS: {}\r\n\r\nOK\r\n", index % 256)
        };
        for (command, response) in [
            ("AT+CSQ\r".to_owned(), "\r\n+CSQ: 20,0\r\n\r\nOK\r\n"),
            (format!("AT+CMGS={length}\r"), "\r\n> "),
            (String::from_utf8(hex).unwrap() + "\x1a", &result),
        ] {
            text += &(format_traffic(&time, true, &command) + &format_traffic(&time, false, response));
        }
    }
    text
}

pub fn print_table() {
    println!("| `import` of | Rate | Memory |\n|---|--:|--:|");
    for (name, format_traffic) in FORMATS {
        let workspace = Workspace::new();
        let text = format_messages(format_traffic);
        let mut file = BufWriter::new(File::create(workspace.get_path("source.log")).unwrap());
        let repeat_count = SOURCE_BYTES.div_ceil(text.len() as u64);
        for _ in 0..repeat_count {
            file.write_all(text.as_bytes()).unwrap();
        }
        let megabytes = file.stream_position().unwrap() as f64 / 1e6;
        let measurement = workspace.run_gsmrig("--json import source.log --out log");
        assert_eq!(measurement.get_count("submissions"), (repeat_count * MESSAGE_COUNT) as f64, "{name}");
        println!("| {name} | {:.0} MB/s | {:.0} MB |", megabytes / measurement.seconds, measurement.megabytes);
    }
}

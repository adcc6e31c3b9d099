//! Records each command of a check with its response, without identifiers.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use regex_lite::{Captures, Regex};

use crate::base::time::Span;
use crate::event::{Event, EventSink, Record, Stage};
use crate::protocol::at::{Cause, Line};

/// The commands whose response has no prefix.
const IDENTIFICATION_COMMANDS: [&str; 6] = ["AT+CGMI", "AT+CGMM", "AT+CGMR", "AT+GMM", "AT+CGSN", "AT+CIMI"];
/// These commands carry a message or a PIN, or their response has the subscriber's name and number.
const EXCLUDED_COMMANDS: [&str; 4] = ["AT+CMGS", "AT+CPIN=", "AT+CSCA=", "AT+CNUM"];
const RESPONSE_BYTES_MAX: usize = 4096;
/// An IMSI of the test network 001-01, and a reserved test number.
const REPLACEMENT_IDENTIFIER: &str = "001010000000000";
const REPLACEMENT_NUMBER: &str = "447700900000";

static IDENTIFIER_PATTERN: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"<id:[a-z]*>|\d{7,}").expect("the pattern is a valid regular expression"));

#[derive(Default)]
pub struct ExchangeRecorder {
    /// The distinct responses to each command, in their order. A response is empty if the modem was silent.
    pub responses: BTreeMap<String, Vec<Vec<String>>>,
    /// The cause and the latency of each submission at a real modem.
    pub submit_results: Vec<(Option<Cause>, Span)>,
    command: Option<String>,
    output: Vec<u8>,
}

/// Returns the text of `bytes` if they are a command line in its usual spelling.
fn parse_plain_command(bytes: &[u8]) -> Option<String> {
    let command = str::from_utf8(bytes.strip_suffix(b"\r")?).ok()?;
    let is_excluded = EXCLUDED_COMMANDS.iter().any(|prefix| command.starts_with(prefix));
    (command.starts_with("AT") && !is_excluded && command.bytes().all(|byte| byte.is_ascii_graphic()))
        .then(|| command.to_owned())
}

/// Replaces the serial numbers, phone numbers and cell identities in `line`, which responds to `command`.
fn remove_identifiers(command: &str, line: &str) -> String {
    if command.ends_with("REG?") && line.starts_with('+') {
        let clear_field = |field: &str| if field.contains('"') { "\"0000\"" } else { "0000" };
        let fields = line.split(',').enumerate();
        return fields
            .map(|(index, field)| if matches!(index, 2 | 3) { clear_field(field) } else { field })
            .collect::<Vec<_>>()
            .join(",");
    }
    let replace_match = |captures: &Captures<'_>| match &captures[0] {
        placeholder if placeholder.starts_with('<') => REPLACEMENT_IDENTIFIER.to_owned(),
        // The privacy filter has replaced any identifier in a revision, which may contain a date.
        digits if command == "AT+CGMR" => digits.to_owned(),
        _ => REPLACEMENT_NUMBER.to_owned(),
    };
    IDENTIFIER_PATTERN.replace_all(line, replace_match).into_owned()
}

impl ExchangeRecorder {
    /// Stores the response to the last command. Call it after the last event too.
    pub fn finish_exchange(&mut self) {
        let output = std::mem::take(&mut self.output);
        let Some(command) = self.command.take() else { return };
        let mut response = Vec::new();
        for raw in output.split(|byte| b"\r\n".contains(byte)).map(<[u8]>::trim_ascii) {
            let line = Line::parse(raw);
            let is_final = matches!(line, Line::Ok | Line::Error(_));
            let is_information = match line {
                Line::Info { name, .. } => memchr::memmem::find(command.as_bytes(), name).is_some(),
                Line::Text([] | b"RING") => false,
                Line::Text(text) | Line::Echo(text) => {
                    text != command.as_bytes()
                        && (IDENTIFICATION_COMMANDS.contains(&&*command) || command.starts_with("ATS"))
                }
                _ => false,
            };
            if is_final || is_information {
                response
                    .push(remove_identifiers(&command, &String::from_utf8_lossy(raw).replace(char::is_control, "")));
            }
            if is_final {
                break;
            }
        }
        let responses = self.responses.entry(command).or_default();
        if !responses.contains(&response) {
            responses.push(response);
        }
    }
}

impl EventSink for ExchangeRecorder {
    fn handle_record(&mut self, record: &Record<'_>) {
        match record.event {
            Event::Tx { ref bytes } => {
                self.finish_exchange();
                self.command = parse_plain_command(&bytes.0);
            }
            Event::Rx { ref bytes } if self.output.len() < RESPONSE_BYTES_MAX => {
                self.output.extend_from_slice(&bytes.0)
            }
            Event::Result { cause, stage: Stage::Submitted, latency, .. } => self.submit_results.push((cause, latency)),
            _ => {}
        }
    }
}

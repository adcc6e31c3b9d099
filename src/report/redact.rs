//! Masks real phone numbers in reports: in recipients, in free text, and inside PDUs.

use std::borrow::Cow;
use std::path::Path;

use super::load::LogFile;
use crate::base::text::measure_number_length;
use crate::checker::Violation;
use crate::checker::summary::{Summary, TraceCollector};
use crate::config::run_config::RunConfig;
use crate::config::scenario::{MessageSource, Scenario, is_reserved_test_number};
use crate::event::log::{Kind, LogHeader};
use crate::event::{Event, EventSink, Record};
use crate::protocol::pdu::{Address, Incoming, Submit, UserData};
use crate::run::attach_traces;

/// A shorter sequence of digits is treated as a code or a counter.
const MIN_NUMBER_DIGITS: usize = 7;
const MIN_PDU_DIGITS: usize = 16;
const TRACE_END_LINES: usize = 20;
const MAX_LINE_BYTES: usize = 4096;

/// Whether the phone numbers of a log are masked.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Redaction {
    Off,
    On,
}

impl Redaction {
    /// Redaction is off only for the built-in sender on the simulator, with reserved test numbers.
    fn for_run(config: &RunConfig, scenario: &Scenario) -> Redaction {
        let mut numbers = scenario
            .messages
            .iter()
            .map(|message| &message.to)
            .chain(scenario.incoming.iter().map(|message| &message.from));
        if config.bench.is_none() && config.external_sender.is_none() && numbers.all(is_reserved_test_number) {
            Redaction::Off
        } else {
            Redaction::On
        }
    }

    pub fn for_message_source(config: &RunConfig, source: &MessageSource) -> Redaction {
        match source {
            MessageSource::Fixed(scenario) => Redaction::for_run(config, scenario),
            MessageSource::Random(_) => Redaction::for_run(config, &Scenario::default()),
        }
    }

    pub fn for_log(header: &LogHeader<'_>) -> Redaction {
        if header.kind == Kind::Serve {
            Redaction::On
        } else {
            Redaction::for_run(&header.run_config, &header.scenario)
        }
    }

    pub fn redact_number(self, number: &Address) -> String {
        if self == Redaction::On { number.masked() } else { number.to_string() }
    }

    /// Masks the numbers in `text`, including those inside a hex PDU.
    pub fn redact_text(self, text: &str) -> Cow<'_, str> {
        if self == Redaction::Off || text.bytes().filter(u8::is_ascii_digit).count() < MIN_NUMBER_DIGITS {
            return Cow::Borrowed(text);
        }
        let mut masked = String::with_capacity(text.len());
        let mut copied_length = 0;
        let mut offset = 0;
        for token in text.as_bytes().chunk_by(|left, right| left.is_ascii_hexdigit() == right.is_ascii_hexdigit()) {
            if token.len() >= MIN_PDU_DIGITS
                && token.iter().filter(|byte| byte.is_ascii_digit()).count() >= MIN_NUMBER_DIGITS
                && token[0].is_ascii_hexdigit()
            {
                masked += &mask_numbers(&text[copied_length..offset]);
                masked += &mask_pdu(&text[offset..offset + token.len()]);
                copied_length = offset + token.len();
            }
            offset += token.len();
        }
        Cow::Owned(masked + &mask_numbers(&text[copied_length..]))
    }

    /// Masks the numbers in `text` in place.
    pub fn redact_in_place(self, text: &mut String) {
        if let Cow::Owned(masked) = self.redact_text(text) {
            *text = masked;
        }
    }

    /// Sets the traces of `violations` from the log at `log_path`, and masks the numbers in all their texts.
    pub fn attach_redacted_traces(self, log_path: &Path, violations: &mut [Violation]) {
        if self == Redaction::Off {
            return attach_traces(log_path, violations);
        }
        if !violations.is_empty()
            && let Ok((LogFile { header, .. }, mut reader)) = LogFile::open(log_path, false)
            && header.kind != Kind::Sweep
        {
            let mut traces =
                LineBuffer::new(TraceCollector::from_violations(violations).with_full_pdus(TRACE_END_LINES));
            _ = reader.for_each(|record| traces.handle_record(&record));
            traces.sink.attach_traces(violations, &header.scenario.messages);
        }
        for violation in violations {
            self.redact_violation(violation);
        }
    }

    fn redact_violation(self, violation: &mut Violation) {
        for text in violation.story.iter_mut().chain([&mut violation.detail]) {
            self.redact_in_place(text);
        }
        violation.shrunk = violation.shrunk.as_deref().map(|case| self.redact_case(case));
    }

    fn redact_case(self, case: &str) -> String {
        // The seed of a case is not a phone number, and is needed to run it.
        let lines = case.split_inclusive('\n');
        lines.map(|line| if line.starts_with("seed") { line.into() } else { self.redact_text(line) }).collect()
    }

    /// Returns `summary` with its numbers masked. Its traces are rebuilt from its log, if it has one.
    pub fn redact_summary(self, mut summary: Summary) -> Summary {
        if self == Redaction::On {
            self.attach_redacted_traces(summary.log.as_deref().unwrap_or(Path::new("")), &mut summary.violations);
            for group in summary.failure_groups.iter_mut().flatten() {
                group.case = group.case.as_deref().map(|case| self.redact_case(case));
                if let Some(violation) = &mut group.violation {
                    self.redact_violation(violation);
                }
            }
            for text in summary.notes.iter_mut().chain(&mut summary.error) {
                self.redact_in_place(text);
            }
        }
        summary
    }
}

/// Forwards AT traffic to `sink` in complete lines, because a number that is split across reads would not be masked.
pub struct LineBuffer<S> {
    pub sink: S,
    /// Indexed by side, then by direction.
    buffers: [[Vec<u8>; 2]; 3],
}

impl<S> LineBuffer<S> {
    pub fn new(sink: S) -> LineBuffer<S> {
        LineBuffer { sink, buffers: Default::default() }
    }
}

impl<S: EventSink> EventSink for LineBuffer<S> {
    fn handle_record(&mut self, record: &Record<'_>) {
        let (Event::Tx { bytes } | Event::Rx { bytes }) = &record.event else { return self.sink.handle_record(record) };
        let is_tx = matches!(record.event, Event::Tx { .. });
        let buffer = &mut self.buffers[record.side as usize][usize::from(is_tx)];
        buffer.extend_from_slice(&bytes.0);
        let terminated_length =
            buffer.iter().rposition(|byte| b"\r\n\x1a\x1b".contains(byte)).map_or(0, |last| last + 1);
        let may_continue =
            buffer[terminated_length..].iter().any(u8::is_ascii_alphanumeric) && buffer.len() < MAX_LINE_BYTES;
        let complete_length = if may_continue { terminated_length } else { buffer.len() };
        if complete_length > 0 {
            let bytes = buffer[..complete_length].into();
            self.sink.handle_record(&Record {
                event: if is_tx { Event::Tx { bytes } } else { Event::Rx { bytes } },
                ..*record
            });
            buffer.drain(..complete_length);
        }
    }
}

/// Masks each number in `text` as [`Address::masked`] does, with any grouping of its digits.
fn mask_numbers(text: &str) -> String {
    let mut masked = String::with_capacity(text.len());
    let mut remainder = text;
    while let Some(start) = remainder.find(|c: char| c.is_ascii_digit()) {
        masked += &remainder[..start];
        let end = start + measure_number_length(&remainder.as_bytes()[start..], u8::is_ascii_digit);
        let number = &remainder[start..end];
        remainder = &remainder[end..];
        let digits: String = number.chars().filter(char::is_ascii_digit).collect();
        match digits.len() {
            count if count < MIN_NUMBER_DIGITS || is_time(number, remainder) => masked += number,
            count => masked += &format!("{}…{}", &digits[..(count / 2 - 3).min(2)], &digits[count - 3..]),
        }
    }
    masked + remainder
}

/// Whether `number`, followed by `suffix`, is a trace time such as `1234.567s`, or a date.
fn is_time(number: &str, suffix: &str) -> bool {
    let shape: String = number.chars().map(|c| if c.is_ascii_digit() { '0' } else { c }).collect();
    let is_seconds = shape.trim_start_matches('0') == ".000" && suffix.starts_with('s');
    is_seconds || shape == "0000-00-00" || shape == "0000-00-00 00" && suffix.starts_with(':')
}

/// Replaces each address digit of the PDU in `hex` with `x`, and its user data too if that could contain a number.
fn mask_pdu(hex: &str) -> String {
    let (smsc, peer, data) = match (Submit::from_hex(hex.as_bytes()), Incoming::from_exact_hex(hex.as_bytes())) {
        (Ok(submit), _) => (submit.smsc, submit.to, Some(submit.data)),
        (_, Ok(Incoming::Deliver(deliver))) => (deliver.smsc, deliver.from, Some(deliver.data)),
        (_, Ok(Incoming::Report(report))) => (report.smsc, report.to, report.data.map(|data| *data)),
        _ => return format!("<{} hex digits>", hex.len()),
    };
    let mut masked = hex.to_ascii_uppercase();
    let mut end = 0;
    for digits in smsc.iter().copied().chain([peer]).map(Address::to_pdu_hex) {
        let Some(offset) = masked[end..].find(&digits) else { return format!("<{} hex digits>", hex.len()) };
        // The type of address comes first, and is not masked.
        masked.replace_range(end + offset + 2..end + offset + digits.len(), &"x".repeat(digits.len() - 2));
        end += offset + digits.len();
    }
    if data.is_some_and(|data| may_contain_number(&data)) {
        // The protocol identifier and the coding scheme are not masked.
        let unmasked_length = masked.len().min(end + 4);
        masked.replace_range(unmasked_length.., &"x".repeat(hex.len() - unmasked_length));
    }
    masked
}

fn may_contain_number(data: &UserData) -> bool {
    let text = data.to_text();
    let is_digit = |c: char| c.is_ascii_digit();
    let has_digit_at_part_boundary =
        data.concat().is_some() && (text.trim().starts_with(is_digit) || text.trim().ends_with(is_digit));
    has_digit_at_part_boundary || mask_numbers(&text) != text
}

//! The filter between a real modem and everything that records its output.
//!
//! It processes whole lines, so the result does not depend on how the bytes were split across reads. It also limits
//! the number of lines, which bounds the size of the log.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, RandomState};

use crate::base::text::measure_number_length;
use crate::protocol::at::{
    CTRL_Z, ID_PLACEHOLDER_START, Line, PIN_PLACEHOLDER, PRIVATE_PLACEHOLDER, is_hex, parse_decimal, split_fields,
};
use crate::protocol::pdu::{Address, Deliver, Incoming, Submit};
use crate::sender::SentParts;

const LINE_BYTES_MAX: usize = 1024;
const CONSECUTIVE_TERMINATORS_MAX: u8 = 4;
/// Shorter numbers are codes and counters. A number of this length may identify a person or a device.
const PRIVATE_DIGITS_MIN: usize = 7;
/// A firmware revision may contain a date or a dotted version, which is shorter or has separators.
const REVISION_PRIVATE_DIGITS_MIN: usize = 10;
const PIN_DIGITS_MIN: usize = 4;
const PDU_DIGITS_MIN: usize = 24;
/// Responses and URCs that carry caller, phonebook or USSD data.
const CALLER_DATA_NAMES: [&[u8]; 14] = [
    b"+CLIP", b"+CCWA", b"+CLCC", b"+COLP", b"+CNAP", b"+CDIP", b"+CUSD", b"+CPBR", b"+CPBF", b"+ECPI", b"^CEND",
    b"^CLCC", b"^DSCI", b"^SLCC",
];
/// Caller identification in the formats of V.253 and some vendors.
const CALLER_LABELS: [&[u8]; 3] = [b"NMBR", b"NAME", b"MISSED_CALL"];
const MESSAGE_HEADER_NAMES: [&[u8]; 5] = [b"+CMT", b"+CDS", b"+CBM", b"+CMGR", b"+CMGL"];

/// Each kind of line has its own quota, so that a flood of one kind cannot suppress another.
#[derive(Clone, Copy)]
enum LineKind {
    Reference,
    Result,
    Response,
    InboundMessage,
    Unsolicited,
}

/// The quota of each `LineKind` between two writes. The quota for inbound messages grows with submissions instead.
const LINES_PER_WRITE: [u32; 5] = [8, 32, 64, 0, 32];
const INBOUND_LINES_PER_SUBMISSION: u32 = 32;
const INBOUND_LINES_INITIAL: u32 = 8 * INBOUND_LINES_PER_SUBMISSION;

#[derive(Clone, Copy, PartialEq)]
enum ExpectedLine {
    Any,
    Pdu,
    TextBody,
    /// A text-mode body has no terminator, so it may continue on further lines.
    TextContinuation,
    /// The remainder of a USSD string whose opening quote was on an earlier line.
    QuotedContinuation,
}

pub struct PrivacyFilter {
    recipients: Vec<Address>,
    /// The run's own messages arrive at the modem.
    has_loopback: bool,
    /// The parts that may arrive, by the identifier of the run that sent them.
    sent_parts: BTreeMap<u64, SentParts>,
    /// The redacted parts that match a run's part except for the originator, each with the identifier of that run.
    originator_mismatches: Vec<(u64, Deliver)>,
    salt: RandomState,
    line: Vec<u8>,
    terminator_count: u8,
    /// Since the last line. An empty line precedes a result, but not the next line of a text.
    line_feed_count: u8,
    is_after_prompt: bool,
    expected_line: ExpectedLine,
    last_write: Vec<u8>,
    quotas: [u32; 5],
}

impl PrivacyFilter {
    pub fn new(recipients: &[Address], loopback: bool) -> PrivacyFilter {
        PrivacyFilter {
            recipients: recipients.to_vec(),
            has_loopback: loopback,
            sent_parts: BTreeMap::new(),
            originator_mismatches: Vec::new(),
            salt: RandomState::new(),
            line: Vec::new(),
            terminator_count: 0,
            line_feed_count: 0,
            is_after_prompt: false,
            expected_line: ExpectedLine::Any,
            last_write: Vec::new(),
            quotas: [0, 0, 0, INBOUND_LINES_INITIAL, 0],
        }
    }

    /// Handles a write to the modem. `bytes` contain the PIN placeholder, not the PIN.
    pub fn handle_write(&mut self, bytes: &[u8]) {
        bytes.clone_into(&mut self.last_write);
        self.quotas = std::array::from_fn(|index| self.quotas[index].max(LINES_PER_WRITE[index]));
        self.terminator_count = 0;
        if matches!(self.expected_line, ExpectedLine::TextContinuation | ExpectedLine::QuotedContinuation) {
            self.expected_line = ExpectedLine::Any;
        }
    }

    pub fn last_write_starts_with(&self, prefix: &[u8]) -> bool {
        self.last_write.starts_with(prefix)
    }

    pub fn handle_submission(&mut self, submit: &Submit) {
        if self.has_loopback {
            self.expect_arrival(0, Some(submit.to), submit);
        } else {
            self.raise_inbound_quota();
        }
    }

    /// Passes the part in `submit` when it arrives from `originator`, until `forget_arrivals` is called with `run_id`.
    pub fn expect_arrival(&mut self, run_id: u64, originator: Option<Address>, submit: &Submit) {
        self.sent_parts.entry(run_id).or_default().push_from(originator, submit);
        self.raise_inbound_quota();
    }

    pub fn forget_arrivals(&mut self, run_id: u64) {
        self.sent_parts.remove(&run_id);
    }

    pub fn take_originator_mismatches(&mut self) -> Vec<(u64, Deliver)> {
        std::mem::take(&mut self.originator_mismatches)
    }

    fn raise_inbound_quota(&mut self) {
        let quota = &mut self.quotas[LineKind::InboundMessage as usize];
        *quota = quota.saturating_add(INBOUND_LINES_PER_SUBMISSION);
    }

    /// Terminates the current line and drops it, after the port has been lost.
    pub fn discard_partial_line(&mut self) {
        self.filter_input(b"\xff\n", &mut Vec::new());
    }

    /// Appends the filtered form of `bytes` to `output`. An incomplete line is held until its terminator arrives.
    pub fn filter_input(&mut self, bytes: &[u8], output: &mut Vec<u8>) {
        for &byte in bytes {
            let is_after_prompt = std::mem::take(&mut self.is_after_prompt);
            match byte {
                b'\r' | b'\n' => self.end_line(byte, output),
                b' ' if is_after_prompt => output.push(byte),
                b'>' if self.is_prompt_possible() => {
                    self.try_consume_quota(LineKind::Result);
                    output.append(&mut self.line);
                    output.push(byte);
                    self.is_after_prompt = true;
                    self.terminator_count = 0;
                }
                _ if self.line.len() <= LINE_BYTES_MAX => self.line.push(byte),
                _ => self.line[0] = b'?',
            }
        }
    }

    fn is_prompt_possible(&self) -> bool {
        self.expected_line != ExpectedLine::TextBody
            && !self.line.iter().any(u8::is_ascii_graphic)
            && self.quotas[LineKind::Result as usize] > 0
    }

    fn end_line(&mut self, terminator: u8, output: &mut Vec<u8>) {
        if !self.line.is_empty() {
            let mut line = std::mem::take(&mut self.line);
            let (kind, replacement) = self.classify_line(&line);
            if self.try_consume_quota(kind) {
                output.extend_from_slice(replacement.as_deref().unwrap_or(&line));
                self.terminator_count = 0;
            }
            line.clear();
            self.line = line;
            self.line_feed_count = 0;
        }
        self.line_feed_count = self.line_feed_count.saturating_add(u8::from(terminator == b'\n'));
        if self.terminator_count < CONSECUTIVE_TERMINATORS_MAX {
            self.terminator_count += 1;
            output.push(terminator);
        }
    }

    fn try_consume_quota(&mut self, kind: LineKind) -> bool {
        let quota = &mut self.quotas[kind as usize];
        let is_allowed = *quota > 0;
        *quota = quota.saturating_sub(1);
        is_allowed
    }

    /// Returns the line's kind, and its replacement if it contains private data.
    fn classify_line(&mut self, raw: &[u8]) -> (LineKind, Option<Vec<u8>>) {
        let redact_after_prefix = |prefix: &[u8]| Some([prefix, PRIVATE_PLACEHOLDER.as_bytes()].concat());
        let expected = self.expected_line;
        self.expected_line = if matches!(expected, ExpectedLine::TextBody | ExpectedLine::TextContinuation) {
            ExpectedLine::TextContinuation
        } else {
            ExpectedLine::Any
        };
        let contains_bytes = |text: &[u8], part: &[u8]| memchr::memmem::find(text, part).is_some();
        let pin_may_echo = contains_bytes(&self.last_write, PIN_PLACEHOLDER.as_bytes());
        match Line::parse(raw) {
            _ if raw.len() > LINE_BYTES_MAX => (LineKind::Unsolicited, Some(b"<overlong>".to_vec())),
            _ if expected == ExpectedLine::TextBody => (LineKind::InboundMessage, redact_after_prefix(b"")),
            _ if expected == ExpectedLine::TextContinuation && self.line_feed_count == 1 => {
                (LineKind::Unsolicited, redact_after_prefix(b""))
            }
            _ if expected == ExpectedLine::QuotedContinuation => {
                self.expect_quoted_continuation(!raw.contains(&b'"'));
                (LineKind::Unsolicited, redact_after_prefix(b""))
            }
            Line::Text(text) if let Some(urc) = find_private_urc(text) => {
                let (kind, replacement) = self.classify_line(urc);
                (kind, replacement.or_else(|| Some(urc.to_vec())))
            }
            Line::Text(text) if CALLER_LABELS.iter().any(|label| text.starts_with(label)) => {
                (LineKind::Unsolicited, redact_after_prefix(b""))
            }
            Line::Reference(_) => (LineKind::Reference, self.redact_numbers(raw, PRIVATE_DIGITS_MIN)),
            Line::Ok | Line::Error(_) | Line::Banner => (
                LineKind::Result,
                self.redact_numbers(raw, if pin_may_echo { PIN_DIGITS_MIN } else { PRIVATE_DIGITS_MIN }),
            ),
            Line::Info { name, value } if MESSAGE_HEADER_NAMES.contains(&name) && !value.starts_with(b"(") => {
                (LineKind::InboundMessage, self.redact_message_header(name, value))
            }
            Line::Info { name: b"+CMTI" | b"+CDSI", .. } => {
                (LineKind::InboundMessage, self.redact_numbers(raw, PRIVATE_DIGITS_MIN))
            }
            _ if expected == ExpectedLine::TextContinuation => (LineKind::Unsolicited, redact_after_prefix(b"")),
            Line::Echo(echo) if self.last_write.trim_ascii().ends_with(echo) => (LineKind::Response, None),
            Line::Echo(echo) if pin_may_echo && echo.starts_with(b"AT+CPIN=") => {
                (LineKind::Response, Some(self.last_write.trim_ascii().to_vec()))
            }
            Line::Echo(echo) if let Some(end) = echo.iter().position(|byte| b"=\"0123456789".contains(byte)) => {
                (LineKind::Response, redact_after_prefix(&echo[..end]))
            }
            Line::Info { name, value } if CALLER_DATA_NAMES.contains(&name) => {
                self.expect_quoted_continuation(name == b"+CUSD" && memchr::memchr_iter(b'"', value).count() == 1);
                (LineKind::Unsolicited, redact_after_prefix(&[name, b": "].concat()))
            }
            Line::Info { name: b"+CSCA" | b"+CNUM", .. } => (LineKind::Response, None),
            Line::Text(text) if self.last_write.trim_suffix(&[CTRL_Z]) == text => (LineKind::Response, None),
            Line::Text(text)
                if expected == ExpectedLine::Pdu && text != b"RING" || is_hex(text) && text.len() >= PDU_DIGITS_MIN =>
            {
                (LineKind::InboundMessage, self.redact_pdu(text))
            }
            Line::Text(text) | Line::Info { name: b"+CGMR", value: text }
                if self.last_write_starts_with(b"AT+CGMR") && is_revision(text) =>
            {
                (LineKind::Response, None)
            }
            line => {
                let is_solicited = matches!(line, Line::Info { name, .. } if contains_bytes(&self.last_write, name));
                (
                    if is_solicited { LineKind::Response } else { LineKind::Unsolicited },
                    self.redact_numbers(raw, if pin_may_echo { 1 } else { PRIVATE_DIGITS_MIN }),
                )
            }
        }
    }

    fn expect_quoted_continuation(&mut self, is_open: bool) {
        if is_open {
            self.expected_line = ExpectedLine::QuotedContinuation;
        }
    }

    /// Keeps the short numeric fields of a message header, and redacts its names, addresses and dates.
    fn redact_message_header(&mut self, name: &[u8], value: &[u8]) -> Option<Vec<u8>> {
        let is_count = |field: &[u8]| field.is_empty() || field.len() <= 3 && parse_decimal(field).is_some();
        let is_pdu_mode = split_fields(value).count() <= 4
            && split_fields(value).last().is_some_and(|length| !length.is_empty() && is_count(length));
        self.expected_line = match name {
            _ if is_pdu_mode => ExpectedLine::Pdu,
            b"+CDS" => ExpectedLine::Any,
            _ => ExpectedLine::TextBody,
        };
        let output = split_fields(value)
            .map(|field| if is_pdu_mode && is_count(field) { field } else { PRIVATE_PLACEHOLDER.as_bytes() });
        (!is_pdu_mode || !split_fields(value).all(is_count))
            .then(|| [name, b": ", &output.collect::<Vec<_>>().join(&b',')].concat())
    }

    fn redact_pdu(&mut self, hex: &[u8]) -> Option<Vec<u8>> {
        let belongs_to_run = match Incoming::from_modem_hex(hex) {
            Ok(Incoming::Deliver(deliver)) => {
                let is_expected = self.sent_parts.values().any(|sent| sent.find_matches(&deliver).is_some());
                if !is_expected {
                    let runs = self.sent_parts.iter().filter(|(_, sent)| !sent.find_equal_parts(&deliver).is_empty());
                    self.originator_mismatches.extend(runs.map(|(&run_id, _)| (run_id, deliver.clone())));
                }
                is_expected
            }
            Ok(Incoming::Report(report)) => {
                self.recipients.iter().any(|listed| report.to.matches_report_recipient(listed))
            }
            Err(_) => return Some(b"<unreadable>".to_vec()),
        };
        (!belongs_to_run).then(|| PRIVATE_PLACEHOLDER.as_bytes().to_vec())
    }

    /// Redacts each run of hex digits, with or without separators, that has at least `digits_min` decimal digits.
    fn redact_numbers(&self, line: &[u8], digits_min: usize) -> Option<Vec<u8>> {
        let count_digits = |bytes: &[u8]| bytes.iter().filter(|byte| byte.is_ascii_digit()).count();
        if count_digits(line) < digits_min {
            return None;
        }
        let mut output = Vec::new();
        let mut rest = line;
        while !rest.is_empty() {
            let (run, remainder) = rest.split_at(measure_number_length(rest, u8::is_ascii_hexdigit).max(1));
            rest = remainder;
            if count_digits(run) < digits_min {
                output.extend_from_slice(run);
                continue;
            }
            // Letters only, so that no substring of a placeholder can match a PIN.
            let letters = self.salt.hash_one(run).to_le_bytes().map(|byte| b'a' + byte % 26);
            output.extend([ID_PLACEHOLDER_START.as_bytes(), &letters, b">"].concat());
        }
        Some(output)
    }
}

/// Returns whether `text` can be a firmware revision, and not a phone number or an IMEI with or without separators.
fn is_revision(text: &[u8]) -> bool {
    let count_digits = |token: &[u8]| token.iter().filter(|byte| byte.is_ascii_digit()).count();
    let mut numbers = text.split(|byte| !byte.is_ascii_digit() && !b"- ".contains(byte));
    text.iter().any(|&byte| byte.is_ascii_alphabetic() || byte == b'.')
        && numbers.all(|number| count_digits(number) < REVISION_PRIVATE_DIGITS_MIN)
}

/// Finds a URC with message or caller data that follows printable line noise.
fn find_private_urc(text: &[u8]) -> Option<&[u8]> {
    let is_private = |rest: &&[u8]| {
        let name = memchr::memchr(b':', rest).map(|colon| &rest[..colon]);
        name.is_some_and(|name| MESSAGE_HEADER_NAMES.contains(&name) || CALLER_DATA_NAMES.contains(&name))
    };
    memchr::memchr2_iter(b'+', b'^', text).map(|start| &text[start..]).find(is_private)
}

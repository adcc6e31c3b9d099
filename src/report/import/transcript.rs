//! Reads a terminal capture or a firmware's debug output, in which AT traffic is mixed with other lines.
//!
//! There is no list of direction markers. The traffic is recognised by its syntax, and whatever precedes it on its
//! line is its label, such as `TX:`, `>>` or `[modem] <--`. The label of the send command then identifies the lines
//! of the body, and the labels of responses tell a result from a line such as `self-test: OK`.

use super::dialogue::Dialogue;
use super::escapes::{decode_escapes, decode_hex_dump};
use super::submission::SubmissionPhase;
use super::syntax::{SendArgument, is_command, is_information, is_known_text, parse_send_command, strip_command};
use super::timestamp::{SourceClock, Timestamp};
use crate::base::time::{Span, Time};
use crate::protocol::at::{CTRL_Z, ESC, Line, is_hex};

const PREFIX_BYTES_MAX: usize = 160;
const RESPONSE_LABELS_MAX: usize = 8;
const PDU_DIGITS_MIN: usize = 16;
/// A repeated command after this interval is a retry, and not the echo.
const ECHO_DELAY_MAX: Span = Span::millis(900);

/// The kind of traffic that a line has the syntax of.
#[derive(Clone, Copy, PartialEq)]
enum PayloadKind {
    Command,
    /// A line with a prefix, such as `+CMGS: 5`.
    Information,
    /// `OK`, `ERROR`, a banner or a URC that consists of words.
    Keyword,
    Pdu,
}

#[derive(Clone, Copy)]
struct Payload<'a> {
    kind: PayloadKind,
    prefix: &'a [u8],
    text: &'a [u8],
}

/// A line prefix without its digits and spaces, which vary from line to line.
#[derive(Clone, Default, PartialEq)]
struct LineLabel(Vec<u8>);

fn is_label_byte(byte: &u8) -> bool {
    !byte.is_ascii_digit() && !byte.is_ascii_whitespace()
}

impl LineLabel {
    fn set_prefix(&mut self, prefix: &[u8]) {
        self.0.clear();
        self.0.extend(prefix.iter().copied().filter(is_label_byte));
    }

    /// Returns what follows this label in `line`, without a closing quote.
    fn strip_from<'a>(&self, line: &'a [u8]) -> Option<&'a [u8]> {
        let mut label_bytes = line.iter().enumerate().filter(|(_, byte)| is_label_byte(byte));
        let mut end = 0;
        for expected in &self.0 {
            end = label_bytes.next().filter(|(_, actual)| *actual == expected)?.0 + 1;
        }
        let rest = line[end..].trim_ascii();
        Some(match self.0.last() {
            Some(&quote @ (b'"' | b'\'')) => rest.trim_suffix(&[quote]),
            _ => rest,
        })
    }
}

fn classify_payload(text: &[u8]) -> Option<PayloadKind> {
    match text.first()? {
        b'A' | b'a' if is_command(text) => Some(PayloadKind::Command),
        b'0'..=b'9' => {
            let hex = text.trim_suffix(&[CTRL_Z]).trim_suffix("→".as_bytes());
            (hex.len() >= PDU_DIGITS_MIN && is_hex(hex)).then_some(PayloadKind::Pdu)
        }
        b'A'..=b'Z' => {
            let is_keyword = text.len() <= 20 && matches!(Line::parse(text), Line::Ok | Line::Error(_) | Line::Banner);
            (is_keyword || is_known_text(text)).then_some(PayloadKind::Keyword)
        }
        _ => is_information(text).then_some(PayloadKind::Information),
    }
}

/// Finds the first word of `line` from which the rest has the syntax of AT traffic.
fn find_payload(line: &[u8]) -> Option<Payload<'_>> {
    let is_word_start = |&offset: &usize| offset == 0 || !line[offset - 1].is_ascii_alphanumeric();
    (0..line.len().min(PREFIX_BYTES_MAX)).filter(is_word_start).find_map(|offset| {
        let (prefix, rest) = line.split_at(offset);
        let end = match prefix.last() {
            Some(b'\'') => memchr::memchr(b'\'', rest),
            Some(b'"') if rest.iter().filter(|&&byte| byte == b'"').count() % 2 == 1 => memchr::memrchr(b'"', rest),
            Some(b'[') => memchr::memrchr(b']', rest),
            _ => None,
        };
        let text = rest[..end.unwrap_or(rest.len())].trim_ascii_end();
        classify_payload(text).map(|kind| Payload { kind, prefix, text })
    })
}

/// Sets `output` to `line` with its escapes, or a hex dump after its label, decoded.
fn decode_line(line: &[u8], output: &mut Vec<u8>) {
    if let [.., b' ', _, _, b' ', _, _] = line.trim_ascii_end() {
        let label_length =
            line.iter().rposition(|byte| !byte.is_ascii_hexdigit() && *byte != b' ').map_or(0, |last| last + 1);
        line[..label_length].clone_into(output);
        output.push(b' ');
        let is_dump = decode_hex_dump(&line[label_length..], output).is_some();
        if is_dump && output.iter().any(|byte| [b'\r', b'\n', CTRL_Z].contains(byte)) {
            return;
        }
    }
    // Python prints the lines of a response as a list.
    let Some(list) = line.trim_ascii_end().strip_suffix(b"']") else { return decode_escapes(line, output) };
    decode_escapes(String::from_utf8_lossy(list).replace("', '", "\n").as_bytes(), output);
}

/// Returns the offset of a command that directly follows a body in `line`. After a lost reply, a terminal that does
/// not display Ctrl-Z has both on the line of the prompt.
fn find_joined_command(line: &[u8]) -> Option<usize> {
    let offset = memchr::memmem::rfind(line, b"AT")?;
    let (prompt_line, command) = line.split_at(offset);
    let body = prompt_line.rsplit(|&byte| byte == b'>').next().filter(|body| body.len() < offset)?;
    let follows_pdu = body.len() > PDU_DIGITS_MIN && is_hex(body.trim_ascii_start());
    let follows_text = command.starts_with(b"AT+") && body.last().is_some_and(u8::is_ascii_alphanumeric);
    ((follows_pdu || follows_text) && is_command(command)).then_some(offset)
}

/// Whether `line` shows that its source is a transcript: it has a command, or a reference without a label.
pub fn has_transcript_traffic(line: &[u8]) -> bool {
    let mut decoded = Vec::new();
    decode_line(line, &mut decoded);
    let mut payloads = decoded.split(|byte| b"\r\n".contains(byte)).filter_map(find_payload);
    payloads.any(|payload| match payload.kind {
        PayloadKind::Command => payload.text.len() > 3 || payload.prefix.is_empty() && payload.text[0] == b'A',
        _ => payload.prefix.is_empty() && matches!(Line::parse(payload.text), Line::Reference(_)),
    })
}

/// The last command, until it has a response.
#[derive(Default)]
struct PendingCommand {
    text: Vec<u8>,
    time: Time,
    is_repeated: bool,
}

#[derive(Default)]
pub struct TranscriptReader {
    decoded_line: Vec<u8>,
    /// The label of the current line.
    label: LineLabel,
    command_label: LineLabel,
    response_labels: Vec<LineLabel>,
    /// Whether `response_labels` are those of echoes, prompts or information responses.
    has_certain_label: bool,
    pending_command: PendingCommand,
    /// Whether each command appears twice under one label, from local echo and the modem's. `None` until that is known.
    has_repeated_commands: Option<bool>,
    uses_numeric_results: bool,
}

impl TranscriptReader {
    /// Passes the traffic in `line` to `dialogue`. Returns whether there was any.
    pub fn read_line(&mut self, line: &[u8], clock: &mut SourceClock, dialogue: &mut Dialogue) -> bool {
        // Until a command has a timestamp, a number at the start of a line belongs to its text.
        let has_timestamps = clock.resolution.is_some();
        let parsed = Timestamp::parse_prefix(line).filter(|(_, text)| has_timestamps || has_transcript_traffic(text));
        let text = parsed.map_or(line, |(_, text)| text);
        clock.advance_time(parsed.map(|(timestamp, _)| timestamp));
        dialogue.now = clock.now;
        dialogue.has_times = clock.resolution.is_some();
        let mut decoded_line = std::mem::take(&mut self.decoded_line);
        decode_line(text, &mut decoded_line);
        if dialogue.get_submission().is_some_and(|submission| submission.phase != SubmissionPhase::Submitted)
            && let Some(offset) = find_joined_command(&decoded_line)
        {
            decoded_line.insert(offset, CTRL_Z);
        }
        let mut has_traffic = false;
        let mut follows_body = false;
        // Ctrl-Z and escaped line ends divide the line into segments, which share the label of the first.
        let segments = decoded_line.split_inclusive(|&byte| matches!(byte, b'\r' | b'\n' | CTRL_Z));
        for (index, segment) in segments.map(<[u8]>::trim_ascii).enumerate() {
            let payload = find_payload(segment);
            if index == 0 {
                self.label.set_prefix(payload.map_or(segment, |payload| payload.prefix));
            } else if follows_body && !self.response_labels.contains(&self.label) {
                self.label.clone_from(&self.command_label);
            }
            has_traffic |= self.read_segment(segment, payload, index == 0, dialogue);
            follows_body = segment.ends_with(&[CTRL_Z]);
        }
        self.decoded_line = decoded_line;
        has_traffic
    }

    fn read_segment(
        &mut self,
        segment: &[u8],
        payload: Option<Payload<'_>>,
        is_first: bool,
        dialogue: &mut Dialogue,
    ) -> bool {
        let phase = dialogue.get_submission().map(|submission| submission.phase);
        let response_text =
            self.response_labels.iter().rev().find_map(|label| label.strip_from(segment)).filter(|_| is_first);
        let response_text = response_text.unwrap_or(segment);
        match payload {
            _ if segment.is_empty() => return false,
            _ if dialogue.expects_inbound_text() && !response_text.is_empty() => dialogue.handle_line(response_text),
            Some(payload) if self.is_plausible(payload, dialogue) => match payload.kind {
                PayloadKind::Command => self.handle_command(payload.text, dialogue),
                PayloadKind::Pdu if phase.is_some_and(|phase| phase != SubmissionPhase::Submitted) => {
                    if self.label != self.command_label && self.label.0.ends_with(b">") {
                        dialogue.handle_prompt();
                    }
                    let hex_length = payload.text.iter().take_while(|byte| byte.is_ascii_hexdigit()).count();
                    dialogue.handle_write(&payload.text[..hex_length]);
                    dialogue.handle_write(&[CTRL_Z]);
                }
                _ => self.handle_response(payload, dialogue),
            },
            _ if self.uses_numeric_results && matches!(response_text, b"0" | b"4") => {
                dialogue.handle_line(response_text)
            }
            _ if phase.is_some_and(|phase| phase != SubmissionPhase::Submitted) => {
                return self.read_body_segment(segment, is_first, dialogue);
            }
            _ if dialogue.counts.command_count == 0 && segment == b">" => dialogue.handle_prompt(),
            _ if dialogue.expects_text() && response_text.iter().any(u8::is_ascii_alphanumeric) => {
                let is_response =
                    response_text.len() < segment.len() || !is_first || self.is_response_label(&LineLabel::default());
                if is_response {
                    dialogue.handle_line(response_text);
                }
                return is_response;
            }
            _ if segment.ends_with(&[ESC]) => dialogue.handle_write(&[ESC]),
            _ => return false,
        }
        true
    }

    fn is_response_label(&self, label: &LineLabel) -> bool {
        self.response_labels.contains(label) || self.response_labels.is_empty() && self.command_label.0.is_empty()
    }

    /// Whether `payload` is traffic, and not a part of a body or of a line that the firmware prints about it.
    fn is_plausible(&self, payload: Payload<'_>, dialogue: &Dialogue) -> bool {
        let is_known_label = self.label.0.is_empty() || self.response_labels.contains(&self.label);
        let may_be_new_label =
            !self.pending_command.text.is_empty() && (!self.has_certain_label || payload.text == b"ERROR");
        let Some(submission) = dialogue.get_submission() else {
            return payload.kind != PayloadKind::Keyword || is_known_label || may_be_new_label;
        };
        let expects_text =
            matches!(submission.argument, SendArgument::Recipient(_)) && submission.phase != SubmissionPhase::Submitted;
        match payload.kind {
            PayloadKind::Command => self.label == self.command_label || payload.text == self.pending_command.text,
            PayloadKind::Information => !expects_text || is_known_label || payload.text.starts_with(b"+CM"),
            PayloadKind::Keyword if payload.text == b"OK" && expects_text && submission.body.is_empty() => {
                is_known_label && (self.label.0.is_empty() || self.label != self.command_label)
            }
            PayloadKind::Keyword => is_known_label || may_be_new_label,
            PayloadKind::Pdu => !expects_text,
        }
    }

    fn handle_command(&mut self, command: &[u8], dialogue: &mut Dialogue) {
        let pending = &mut self.pending_command;
        if pending.text == command {
            let is_repeat = !pending.is_repeated && dialogue.now - pending.time < ECHO_DELAY_MAX;
            if self.label != self.command_label {
                return self.add_response_label(true);
            }
            if is_repeat && self.has_repeated_commands != Some(false) {
                pending.is_repeated = true;
                return;
            }
        }
        command.clone_into(&mut pending.text);
        pending.time = dialogue.now;
        pending.is_repeated = false;
        self.command_label.clone_from(&self.label);
        if let Some(mode) = strip_command(command, "ATV") {
            self.uses_numeric_results = mode != b"1";
        }
        dialogue.handle_write(command);
    }

    fn handle_response(&mut self, payload: Payload<'_>, dialogue: &mut Dialogue) {
        let pending = &mut self.pending_command;
        if !pending.text.is_empty() {
            // A program repeats `AT` until the modem responds, and a send command after a missing prompt.
            if pending.text.len() > 2 && parse_send_command(&pending.text).is_none() {
                self.has_repeated_commands = Some(pending.is_repeated);
            }
            pending.text.clear();
        }
        let follows_prompt = payload.prefix == b"> " && dialogue.get_submission().is_some();
        if follows_prompt && !self.response_labels.contains(&self.label) {
            dialogue.handle_prompt();
        } else if payload.kind != PayloadKind::Pdu {
            self.add_response_label(payload.kind == PayloadKind::Information);
        }
        dialogue.handle_line(payload.text);
    }

    /// Adds the label of the current line. A keyword alone may be the firmware's own, and so is not `is_certain`.
    fn add_response_label(&mut self, is_certain: bool) {
        if self.has_certain_label && !is_certain {
            return;
        }
        if is_certain && !std::mem::replace(&mut self.has_certain_label, true) {
            self.response_labels.clear();
        }
        if !self.response_labels.contains(&self.label) {
            self.response_labels.drain(..(self.response_labels.len() + 1).saturating_sub(RESPONSE_LABELS_MAX));
            self.response_labels.push(self.label.clone());
        }
    }

    /// Handles a segment between a send command and its Ctrl-Z that is not a result: the prompt, the body, or neither.
    fn read_body_segment(&mut self, segment: &[u8], is_first: bool, dialogue: &mut Dialogue) -> bool {
        let Some(submission) = dialogue.get_submission() else { return false };
        let is_text_mode = matches!(submission.argument, SendArgument::Recipient(_));
        let expects_first_line = submission.has_prompt && submission.body.is_empty();
        let lacks_prompt = !submission.has_prompt;
        let written_text = match is_first {
            true => self.command_label.strip_from(segment),
            false => self.label.0.starts_with(&self.command_label.0).then_some(segment),
        };
        let unquoted = segment.trim_suffix(b"]").trim_suffix(b"'").trim_suffix(b"\"").trim_ascii_end();
        let starts_with_prompt = written_text.is_some_and(|text| text.starts_with(b">"));
        if starts_with_prompt || lacks_prompt && unquoted.ends_with(b">") && written_text != Some(b"") {
            if is_first && !starts_with_prompt {
                self.label.set_prefix(unquoted.trim_suffix(b">"));
            } else if is_first {
                self.label.clone_from(&self.command_label);
            }
            self.add_response_label(true);
            self.pending_command.text.clear();
            dialogue.handle_prompt();
            if !starts_with_prompt {
                return true;
            }
        }
        let Some(text) = written_text else { return false };
        let text = text.trim_prefix(b">").trim_ascii_start();
        // Without a label of its own, a line that the firmware prints cannot be told from a further line of the body.
        let has_own_label = !self.command_label.0.is_empty() && !self.response_labels.contains(&self.command_label);
        let is_terminated = text.iter().any(|byte| matches!(*byte, CTRL_Z | ESC));
        let is_body = match is_text_mode {
            true => starts_with_prompt || has_own_label || expects_first_line || is_terminated,
            false => is_terminated || is_hex(text),
        };
        if is_body && !text.is_empty() && !matches!(text, b"'" | b"\"") {
            dialogue.handle_body_line(text.trim_suffix("→".as_bytes()));
        }
        is_body || starts_with_prompt
    }
}

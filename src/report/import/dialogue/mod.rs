//! Follows the AT traffic of one modem, and derives the events of its submissions.

mod results;

pub use results::UNTIMED_LATE_LATENCY;

use super::health::HealthTracker;
use super::messages::MessageTracker;
use super::output::ImportWriter;
use super::privacy::TrafficFilter;
use super::status_reports::{ReportFields, ReportMatcher, ReportedSubmission};
use super::submission::{PendingSubmission, SubmissionPhase};
use super::syntax::{SendArgument, is_command, parse_send_command, strip_command};
use crate::base::time::Time;
use crate::checker::Counts;
use crate::event::log::SourceFormat;
use crate::event::{Event, WireBytes};
use crate::protocol::at::{
    CTRL_Z, Cause, ESC, ExpectedFrame, Frame, Framer, Line, PRIVATE_PLACEHOLDER, is_hex, parse_first_decimal,
    split_fields,
};

/// The content of the next line, after the header of an inbound message.
#[derive(Clone, Copy, PartialEq)]
enum InboundBody {
    Pdu,
    Text,
}

#[derive(Default)]
pub struct DialogueCounts {
    pub command_count: u64,
    pub submission_count: u64,
    pub confirmed_count: u64,
    pub late_count: u64,
    pub causes: Counts<Cause>,
    /// References whose send command is not in the source.
    pub unmatched_reference_count: u64,
    pub inbound_count: u64,
}

pub struct Dialogue {
    pub output: ImportWriter,
    pub messages: MessageTracker,
    pub reports: ReportMatcher,
    pub health: HealthTracker,
    pub counts: DialogueCounts,
    pub now: Time,
    pub has_times: bool,
    /// Whether the source shows each prompt, so that a missing one is the modem's fault.
    shows_prompts: bool,
    /// Whether the source shows each prompt again before the result. Kannel does, because the prompt stays in its buffer.
    repeats_prompts: bool,
    /// Whether the source shows results without the bodies that caused them.
    omits_bodies: bool,
    filter: TrafficFilter,
    framer: Framer,
    submission: Option<PendingSubmission>,
    /// The last submission, if the program stopped waiting for its result.
    timed_out: Option<ReportedSubmission>,
    /// Each of these `OK` results belongs to another command than the pending submission.
    foreign_ok_count: u32,
    inbound_body: Option<InboundBody>,
    is_port_lost: bool,
}

impl Dialogue {
    pub fn new(output: ImportWriter, format: SourceFormat) -> Dialogue {
        Dialogue {
            output,
            messages: MessageTracker::default(),
            reports: ReportMatcher::new(),
            health: HealthTracker::default(),
            counts: DialogueCounts::default(),
            now: Time::START,
            has_times: false,
            shows_prompts: format != SourceFormat::Transcript,
            repeats_prompts: format == SourceFormat::Kannel,
            omits_bodies: false,
            filter: TrafficFilter::new(),
            framer: Framer::default(),
            submission: None,
            timed_out: None,
            foreign_ok_count: 0,
            inbound_body: None,
            is_port_lost: false,
        }
    }

    pub fn get_submission(&self) -> Option<&PendingSubmission> {
        self.submission.as_ref()
    }

    /// Whether the next line from the modem may be any text: an identification or an inbound message.
    pub fn expects_text(&self) -> bool {
        self.health.expects_text() || self.expects_inbound_text()
    }

    pub fn expects_inbound_text(&self) -> bool {
        self.inbound_body == Some(InboundBody::Text)
    }

    fn record_event(&mut self, event: Event<'static>) {
        match &mut self.submission {
            Some(submission) => submission.buffer_event(self.now, event),
            None => self.output.write_event(self.now, event),
        }
    }

    /// Handles one write of the program: a command line, or all or part of a body.
    pub fn handle_write(&mut self, bytes: &[u8]) {
        let command = bytes.trim_ascii().trim_prefix(&[ESC]).trim_suffix(b"\0").trim_ascii();
        if is_command(command) && !bytes.contains(&CTRL_Z) {
            self.handle_command(command);
        } else if self.submission.as_ref().is_some_and(|submission| submission.phase != SubmissionPhase::Submitted) {
            self.handle_body(bytes);
        } else if bytes.contains(&ESC) {
            // ESC leaves a prompt that the program suspects after a timeout.
            self.abandon_submission();
        }
    }

    /// Handles one line of a body in a transcript.
    pub fn handle_body_line(&mut self, line: &[u8]) {
        let is_further_text_line = self.submission.as_ref().is_some_and(|submission| {
            matches!(submission.argument, SendArgument::Recipient(_)) && !submission.body.is_empty()
        });
        if is_further_text_line {
            self.handle_body(b"\n");
        }
        self.handle_body(line);
    }

    fn handle_body(&mut self, bytes: &[u8]) {
        let Some(submission) = &mut self.submission else { return };
        let terminator_offset = memchr::memchr2(CTRL_Z, ESC, bytes);
        submission.append_body(self.now, &bytes[..terminator_offset.unwrap_or(bytes.len())]);
        match terminator_offset.map(|offset| bytes[offset]) {
            Some(CTRL_Z) => self.complete_body(),
            Some(_) => self.cancel_submission(),
            None => {}
        }
    }

    fn handle_command(&mut self, command: &[u8]) {
        self.counts.command_count += 1;
        self.inbound_body = None;
        // Programs reject a call or acknowledge a message while they continue to wait for a result.
        if ["ATH", "AT+CHUP", "AT+CNMA"].iter().any(|name| strip_command(command, name).is_some()) {
            self.foreign_ok_count = self.foreign_ok_count.saturating_add(1);
        } else {
            self.abandon_submission();
            self.foreign_ok_count = 0;
        }
        let sends_stored_message = strip_command(command, "AT+CMSS=").is_some_and(|index| index != b"?");
        if let Some(argument) = parse_send_command(command).or(sends_stored_message.then_some(SendArgument::Unknown)) {
            self.submission = Some(PendingSubmission::new(argument, self.now));
        }
        self.health.handle_command(command);
        let bytes = WireBytes::copy_from(self.filter.filter_command(command));
        self.record_event(Event::Tx { bytes });
        if let Some(submission) = self.submission.as_mut().filter(|_| sends_stored_message) {
            submission.has_prompt = true;
            submission.phase = SubmissionPhase::Submitted;
        }
    }

    /// Handles bytes from the modem.
    pub fn handle_read(&mut self, mut bytes: &[u8]) {
        if std::mem::take(&mut self.is_port_lost) {
            self.record_event(Event::PortOpened {});
        }
        let mut framer = std::mem::take(&mut self.framer);
        loop {
            let expects_prompt = self.submission.as_ref().is_some_and(|submission| !submission.has_prompt);
            let expected_frame = if expects_prompt { ExpectedFrame::Prompt } else { ExpectedFrame::Reply };
            match framer.parse_next_frame(&mut bytes, expected_frame) {
                Some(Frame::Prompt) => self.handle_prompt(),
                Some(Frame::Line(line)) => self.handle_line(line),
                Some(_) => {}
                None => break,
            }
        }
        self.framer = framer;
    }

    pub fn handle_prompt(&mut self) {
        // A capture of the modem's output alone, with echo off, has no commands.
        if self.counts.command_count == 0 && self.submission.as_ref().is_none_or(|pending| pending.body.is_empty()) {
            self.omits_bodies = true;
            self.abandon_submission();
            self.submission = Some(PendingSubmission::new(SendArgument::Unknown, self.now));
        }
        let Some(submission) = self.submission.as_mut().filter(|submission| !submission.has_prompt) else { return };
        submission.has_prompt = true;
        if submission.phase == SubmissionPhase::Started {
            submission.phase = SubmissionPhase::Prompted;
        }
        self.shows_prompts = true;
        self.foreign_ok_count = 0;
        self.record_event(Event::Rx { bytes: b"\r\n> "[..].into() });
    }

    /// Handles one line from the modem, without its line end.
    pub fn handle_line(&mut self, raw: &[u8]) {
        let mut raw = raw.trim_ascii();
        let mut line = Line::parse(raw);
        let inbound_body = self.inbound_body.take();
        let mut report = None;
        match (inbound_body, line) {
            // An empty text has no line.
            (Some(InboundBody::Text), Line::Reference(_)) | (None, _) => {}
            (Some(InboundBody::Text), _) => {
                self.counts.inbound_count += 1;
                raw = PRIVATE_PLACEHOLDER.as_bytes();
                line = Line::Text(raw);
            }
            (Some(InboundBody::Pdu), Line::Text(hex)) if is_hex(hex) => {
                report = ReportFields::from_pdu(hex);
                self.counts.inbound_count += u64::from(report.is_none());
            }
            (Some(InboundBody::Pdu), _) => {}
        }
        if let Line::Info { name: b"+CMT" | b"+CMGR" | b"+CMGL" | b"+CDS" | b"+CBM", value } = line
            && !value.starts_with(b"(")
        {
            report = ReportFields::from_text(value);
            let ends_with_length = split_fields(value).last().and_then(parse_first_decimal).is_some();
            let is_pdu_mode = ends_with_length && split_fields(value).count() <= 4;
            self.inbound_body =
                report.is_none().then_some(if is_pdu_mode { InboundBody::Pdu } else { InboundBody::Text });
        }
        // The source may not show the Ctrl-Z of a body.
        let is_result = matches!(line, Line::Ok | Line::Error(_) | Line::Reference(_) | Line::Banner);
        if is_result && self.submission.as_ref().is_some_and(|submission| !submission.body.is_empty()) {
            self.complete_body();
        }
        let bytes = self.filter.filter_line(raw, line, inbound_body.is_some() || self.health.expects_text());
        if !bytes.is_empty() {
            let has_new_health =
                inbound_body.is_none() && self.health.handle_line(if is_result { line } else { Line::parse(bytes) });
            let bytes = WireBytes::copy_from(bytes);
            self.record_event(Event::Rx { bytes });
            if has_new_health {
                self.record_event(Event::Health { modem: Box::new(self.health.health.clone()) });
            }
        }
        if let Some(event) = report.and_then(|report| self.reports.match_report(self.now, &report)) {
            self.record_event(event);
        }
        self.handle_result(line);
    }
}

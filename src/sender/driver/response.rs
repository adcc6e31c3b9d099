//! Classifies each line from the modem as a response, a final result or a URC, and dispatches it.

use super::command::{AtCommand, ResponseFormat, ResponseSpec};
use super::parse::Response;
use super::{CommandResult, Driver, DriverState, PendingAction, SETTLE_TIME};
use crate::base::time::Span;
use crate::protocol::at::{
    Cause, ExpectedFrame, Frame, Line, PRIVATE_PLACEHOLDER, is_hex, parse_decimal, split_fields,
};
use crate::sender::wire::Wire;

/// From an information response to its final result.
const FINAL_RESULT_TIMEOUT: Span = Span::secs(2);
/// An nRF91 sends this error unsolicited when it unregisters its SMS client.
const CLIENT_UNREGISTERED: Cause = Cause::Cms(524);

/// What has been received for the outstanding command.
#[derive(Debug, Default)]
pub struct Exchange {
    expected: Option<ResponseSpec>,
    pub response: Option<Response>,
    pub was_echoed: bool,
    /// An `OK` has arrived without the required response. It is stale, or precedes the response.
    pub had_early_ok: bool,
    /// The next final result ends an earlier probe.
    pub expects_stale_result: bool,
}

impl Exchange {
    pub fn new(expected: Option<ResponseSpec>) -> Exchange {
        Exchange { expected, ..Exchange::default() }
    }

    pub fn get_number(&self) -> Option<u32> {
        match self.response {
            Some(Response::Number(value)) => Some(value),
            _ => None,
        }
    }

    pub fn take_text(&mut self) -> Option<String> {
        match self.response.take() {
            Some(Response::Text(text)) => Some(text.into_owned()),
            _ => None,
        }
    }

    fn lacks_required_response(&self) -> bool {
        self.response.is_none() && self.expected.is_some_and(|spec| spec.format == ResponseFormat::Required)
    }

    /// Returns whether `value` is the expected response. Of several lines, the last usable one or first address is kept.
    fn parse_response(&mut self, value: &[u8]) -> bool {
        let Some(response) = self.expected.and_then(|spec| (spec.parse)(value)) else { return false };
        match (&self.response, &response) {
            (Some(Response::Address(_)), _) | (Some(_), Response::Malformed) => {}
            _ => self.response = Some(response),
        }
        true
    }
}

/// The line that follows a `+CMT`, `+CDS`, `+CBM` or `+CMGR` header.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum PendingLine {
    DirectPdu,
    StoredPdu,
    TextBody,
}

impl Driver {
    /// Parses all of `bytes` before any write, since a later line may change what is safe to write.
    #[inline]
    pub(super) fn handle_bytes(&mut self, wire: &mut Wire<'_>, mut bytes: &[u8]) {
        let mut framer = std::mem::take(&mut self.framer);
        loop {
            let accepts_prompt = matches!(self.state, DriverState::AwaitPrompt | DriverState::AwaitEscapeResult);
            match framer
                .parse_next_frame(&mut bytes, if accepts_prompt { ExpectedFrame::Prompt } else { ExpectedFrame::Reply })
            {
                None => break,
                Some(Frame::Prompt) => self.handle_prompt(wire),
                Some(Frame::Line(line)) => self.handle_line(wire, line),
                Some(_) => self.submission.has_stale_partial_line = false,
            }
        }
        self.framer = framer;
    }

    #[inline]
    fn handle_line(&mut self, wire: &mut Wire<'_>, raw_line: &[u8]) {
        let is_stale = std::mem::take(&mut self.submission.has_stale_partial_line);
        if self.pending_line.is_some() && self.handle_pending_line(wire, raw_line) {
            return;
        }
        match Line::parse(raw_line) {
            Line::Ok | Line::Error(_) | Line::Reference(_) if is_stale => {}
            // With verbose results, a lone digit is part of a URC's text.
            Line::Ok | Line::Error(_)
                if raw_line.len() == 1 && self.state == DriverState::AwaitResult && !self.uses_numeric_results => {}
            Line::Reference(reference) => self.handle_reference(wire, reference),
            Line::Ok => {
                self.uses_numeric_results = raw_line == b"0";
                self.handle_final_result(wire, CommandResult::Ok);
            }
            Line::Error(CLIENT_UNREGISTERED) if self.setup.is_sms_client => self.setup.is_outdated = true,
            Line::Error(cause) => self.handle_final_result(wire, CommandResult::Error(cause)),
            Line::Banner => self.handle_restart(wire),
            Line::Echo(echo) => self.handle_echo(wire, echo),
            Line::Info { name, value } => self.handle_info_line(wire, name, value),
            Line::Text(text) => self.handle_text_line(wire, text),
        }
    }

    /// Returns whether the line was consumed as the pending one.
    fn handle_pending_line(&mut self, wire: &mut Wire<'_>, raw_line: &[u8]) -> bool {
        let line = if let Line::Text(text) = Line::parse(raw_line) { text } else { raw_line.trim_ascii() };
        let pending_line = self.pending_line.take();
        let is_stored = pending_line == Some(PendingLine::StoredPdu);
        match line {
            b"" => self.pending_line = pending_line,
            _ if pending_line == Some(PendingLine::TextBody) => {}
            _ if is_stored && line == PRIVATE_PLACEHOLDER.as_bytes() => self.inbox.mark_foreign(),
            _ if is_hex(line) && line.len() > 1 => self.handle_pdu(wire, line, is_stored),
            // A URC may come between a header and its PDU.
            [b'+' | b'^' | b'#' | b'*', ..] | b"RING" => {
                self.pending_line = pending_line;
                return false;
            }
            _ => return false,
        }
        true
    }

    fn handle_text_line(&mut self, wire: &mut Wire<'_>, text: &[u8]) {
        // With automatic baud rate detection, this can be the only line that a modem prints after a restart. It is
        // also printed late in a normal start, so it shows a restart only if SMS has been working.
        if matches!(text, b"SMS Ready" | b"SMS DONE") {
            if self.submission.has_succeeded_since_setup {
                self.handle_restart(wire);
            }
            return;
        }
        let Some(spec) = self.exchange.expected.filter(|_| self.state == DriverState::AwaitResponse) else { return };
        // A UART that wakes from sleep can drop the first characters of a response.
        let unsigned_prefix = &spec.prefix.as_bytes()[1..];
        if let Some([b':', value @ ..]) = text.strip_prefix(unsigned_prefix) {
            self.handle_info_line(wire, spec.prefix.as_bytes(), value.trim_ascii());
        } else if spec.format == ResponseFormat::FreeText {
            self.exchange.parse_response(text);
        }
    }

    fn handle_info_line(&mut self, wire: &mut Wire<'_>, name: &[u8], value: &[u8]) {
        let is_command_outstanding = self.state == DriverState::AwaitResponse;
        if is_command_outstanding && self.exchange.expected.is_some_and(|spec| spec.prefix.as_bytes() == name) {
            return self.handle_response_line(wire, value);
        }
        let ends_with_length =
            || split_fields(value).count() <= 3 && split_fields(value).last().and_then(parse_decimal).is_some();
        match name {
            b"+CMT" | b"+CBM" if !ends_with_length() => self.pending_line = Some(PendingLine::TextBody),
            b"+CMT" | b"+CBM" | b"+CDS" => self.pending_line = Some(PendingLine::DirectPdu),
            b"+CMTI" | b"+CDSI" => self.handle_storage_urc(wire, name == b"+CDSI", value),
            // A SIM locks again only after a loss of power.
            b"+CPIN" if value == b"SIM PIN" && self.state == DriverState::AwaitResult => self.handle_restart(wire),
            b"+CFUN" if value != b"1" => self.setup.is_outdated = true,
            b"+CMGF" if is_command_outstanding => self.handle_stale_probe_response(wire),
            _ => {}
        }
    }

    fn handle_response_line(&mut self, wire: &mut Wire<'_>, value: &[u8]) {
        if !self.exchange.parse_response(value) {
            return;
        }
        match self.command {
            AtCommand::ReadMessage { .. } => self.pending_line = Some(PendingLine::StoredPdu),
            // Wavecom modems send no `OK` after this line.
            AtCommand::ReadSimState => self.shorten_deadline(wire.now() + SETTLE_TIME),
            _ if self.exchange.had_early_ok => {}
            _ => self.shorten_deadline(wire.now() + self.scale_timeout(FINAL_RESULT_TIMEOUT)),
        }
    }

    #[inline]
    fn handle_final_result(&mut self, wire: &mut Wire<'_>, result: CommandResult) {
        self.last_result_at = wire.now();
        match self.state {
            DriverState::AwaitOk => self.start_next_action(wire),
            DriverState::AwaitResult | DriverState::AwaitPrompt | DriverState::Delay(PendingAction::WriteBody) => {
                self.handle_submit_result(wire, result);
            }
            DriverState::AwaitEscapeResult => self.handle_escape_result(wire),
            _ => self.handle_command_result(wire, result),
        }
    }

    fn handle_command_result(&mut self, wire: &mut Wire<'_>, result: CommandResult) {
        if self.try_revise_with_refusal(wire, result) {
            return;
        }
        match self.state {
            DriverState::AwaitResponse if self.exchange.expects_stale_result => {
                self.exchange.expects_stale_result = false;
            }
            DriverState::AwaitResponse
                if result == CommandResult::Ok
                    && self.config.filters_stale_results
                    && self.exchange.lacks_required_response() =>
            {
                self.exchange.had_early_ok = true;
                self.shorten_deadline(wire.now() + SETTLE_TIME);
            }
            DriverState::AwaitResponse => self.complete_command(wire, result),
            DriverState::Delay(_) => self.handle_stale_probe_result(wire),
            _ => {}
        }
    }
}

//! Input from the host: command line framing and editing (V.250 5.2), and input that arrives while the modem is busy.

use super::prompt::EARLY_INPUT_ERROR;
use super::state::{ModemState, PendingAction};
use super::{CallEnd, SimModem};
use crate::base::time::{Span, Time};
use crate::checker::recorder::Recorder;
use crate::config::profile::{BusyInput, ModemBehavior, SubmitResponse};
use crate::event::{Event, Side};
use crate::protocol::at::{BACKSPACE, Cause, ExpectedFrame, Frame, Framer};

/// The longest command line after `AT`. Real modems accept from 400 bytes to this many.
const LINE_BYTES_MAX: usize = 1024;
/// The size of the input buffer under `busy_input = "queue"`.
const QUEUED_BYTES_MAX: usize = 1024;
/// For this long after Ctrl-Z, a line terminator does not count as input (V.250 5.6.1).
const LINE_END_GRACE_PERIOD: Span = Span::millis(125);

#[derive(Default)]
pub struct InputState {
    pub reader: InputReader,
    /// How many more command lines the modem ignores while it detects the baud rate.
    pub autobaud_line_count: u8,
    /// Whether the last byte that was echoed is a CR.
    pub has_echoed_return: bool,
    queued_bytes: Vec<u8>,
    /// The last command line after `AT`, for `A/`.
    last_line: Vec<u8>,
}

impl InputState {
    pub fn discard_unprocessed(&mut self) {
        self.reader = InputReader::default();
        self.queued_bytes.clear();
    }
}

#[derive(Default)]
pub struct InputReader {
    pub framer: Framer,
    prefix: PrefixState,
}

/// The progress of the search for `AT` or `A/`. Everything before the prefix is ignored (V.250 5.5).
#[derive(Clone, Copy, Default, PartialEq)]
enum PrefixState {
    #[default]
    Searching,
    AfterUpperCaseA,
    AfterLowerCaseA,
    Complete,
}

enum CommandInput<'a> {
    /// The text between `AT` and the terminator.
    Line(&'a [u8]),
    OverlongLine,
    LineWithoutPrefix,
    Repeat,
}

impl InputReader {
    /// Removes the next item from the front of `input`. `None` means that `input` is consumed and more is needed.
    #[inline(always)]
    fn read_command<'a, 'input: 'a>(
        &'a mut self,
        input: &mut &'input [u8],
        behavior: &ModemBehavior,
    ) -> Option<CommandInput<'a>> {
        // Nearly every write starts with the prefix, which then needs no byte-wise search.
        if self.prefix == PrefixState::Searching
            && let Some(remainder) = input.strip_prefix(b"AT")
        {
            *input = remainder;
            self.prefix = PrefixState::Complete;
        }
        while self.prefix != PrefixState::Complete {
            let byte = *input.split_off_first()?;
            let previous = std::mem::take(&mut self.prefix);
            self.prefix = match (previous, byte) {
                (PrefixState::AfterUpperCaseA, b'T') | (PrefixState::AfterLowerCaseA, b't') => PrefixState::Complete,
                (PrefixState::AfterUpperCaseA | PrefixState::AfterLowerCaseA, b'/')
                    if !behavior.ignores_repeat_prefix =>
                {
                    return Some(CommandInput::Repeat);
                }
                (_, b'A') => PrefixState::AfterUpperCaseA,
                (_, b'a') if !behavior.ignores_lower_case_prefix => PrefixState::AfterLowerCaseA,
                (_, b'\r') => return Some(CommandInput::LineWithoutPrefix),
                _ => PrefixState::Searching,
            };
        }
        let frame = self.framer.parse_next_frame(input, ExpectedFrame::Command)?;
        self.prefix = PrefixState::Searching;
        Some(if let Frame::Line(line) = frame { CommandInput::Line(line) } else { CommandInput::OverlongLine })
    }
}

/// Applies backspaces, and removes spaces and control characters outside quotes. `None` if the line is too long,
/// or has a character that `behavior` rejects.
#[cold]
fn normalize_line(line: &[u8], behavior: &ModemBehavior) -> Option<Vec<u8>> {
    let has_unquoted_space = || line.split(|&byte| byte == b'"').step_by(2).any(|text| text.contains(&b' '));
    if behavior.rejects_backspace && line.contains(&BACKSPACE) || behavior.rejects_spaces && has_unquoted_space() {
        return None;
    }
    let mut edited = Vec::new();
    for &byte in line {
        if byte == BACKSPACE {
            edited.pop();
        } else {
            edited.push(byte);
        }
    }
    if edited.len() > LINE_BYTES_MAX {
        return None;
    }
    let mut is_quoted = false;
    edited.retain(|&byte| {
        is_quoted ^= byte == b'"';
        is_quoted || byte > b' '
    });
    Some(edited)
}

impl SimModem<'_> {
    /// Handles one write of the host.
    #[inline]
    pub fn handle_bytes(&mut self, now: Time, mut input: &[u8], recorder: &mut Recorder) {
        self.output.handle_host_activity(now);
        if self.is_starting_up(now) {
            recorder.record_event(now, Side::Sim, Event::NotReady {});
        }
        while !input.is_empty() {
            if let Some(submitted_at) = self.submission.result_pending_since {
                let elapsed = now - submitted_at;
                if elapsed < LINE_END_GRACE_PERIOD && input.iter().all(|byte| matches!(byte, b'\r' | b'\n')) {
                    return;
                }
                self.submission.result_pending_since = None;
                recorder.record_event(now, Side::Sim, Event::Interrupted { elapsed });
            }
            match self.state {
                ModemState::Command => self.handle_command_input(now, &mut input, recorder),
                ModemState::PduInput(prompt) => self.handle_pdu_input(now, prompt, &mut input, recorder),
                ModemState::BodyInput(_) => self.handle_body_input(now, &mut input, recorder),
                ModemState::Busy { .. } | ModemState::Forwarding(_) => {
                    return self.handle_busy_input(now, input, recorder);
                }
                ModemState::Dialling => return self.abort_dial_command(now, input),
                ModemState::Unplugged { .. } | ModemState::Off => return,
            }
        }
    }

    #[inline]
    fn handle_command_input(&mut self, now: Time, input: &mut &[u8], recorder: &mut Recorder) {
        let unread = *input;
        let mut reader = std::mem::take(&mut self.input.reader);
        let command_input = reader.read_command(input, &self.behavior);
        self.echo_input(now, &unread[..unread.len() - input.len()]);
        match command_input {
            None => {}
            Some(_) if self.input.autobaud_line_count > 0 => self.input.autobaud_line_count -= 1,
            Some(CommandInput::Line(line)) => self.handle_line(now, line, recorder),
            Some(CommandInput::Repeat) => self.execute_line(now, &self.input.last_line.clone(), false, recorder),
            Some(CommandInput::OverlongLine) => self.write_final_result(now, Err(Cause::Error)),
            Some(CommandInput::LineWithoutPrefix) => {}
        }
        self.input.reader = reader;
        // The LF of the command's CR LF is no payload.
        if self.is_early_input_rejected(input) && self.state.is_reading_body() && *input != b"\n" {
            *input = &[];
            self.complete_command(now, Err(EARLY_INPUT_ERROR));
        }
    }

    #[inline]
    fn handle_line(&mut self, now: Time, line: &[u8], recorder: &mut Recorder) {
        let normalized;
        let line = if line.len() <= LINE_BYTES_MAX && line.iter().all(|&byte| byte > b' ') {
            line
        } else {
            normalized = normalize_line(line, &self.behavior);
            let Some(line) = &normalized else { return self.write_final_result(now, Err(Cause::Error)) };
            line
        };
        self.input.last_line.clear();
        self.input.last_line.extend_from_slice(line);
        self.execute_line(now, line, false, recorder);
    }

    fn handle_busy_input(&mut self, now: Time, input: &[u8], recorder: &mut Recorder) {
        if let ModemState::Busy { until, action: PendingAction::KillSender } = &mut self.state {
            *until = now;
            return;
        }
        if !self.state.is_responsive() {
            return;
        }
        let is_sending = matches!(self.state, ModemState::Busy { action: PendingAction::Respond(_), .. });
        if is_sending && self.behavior.input_aborts_send {
            self.complete_submission(now, SubmitResponse::BareOk, recorder);
        } else if self.faults.profile.modem.busy_input == BusyInput::Queue {
            let remaining_capacity = QUEUED_BYTES_MAX - self.input.queued_bytes.len();
            self.input.queued_bytes.extend(input.iter().take(remaining_capacity));
        }
    }

    /// Any input but the command's line end aborts it (V.250 5.6.1).
    #[cold]
    fn abort_dial_command(&mut self, now: Time, input: &[u8]) {
        if !input.trim_ascii().is_empty() {
            self.end_call(now, CallEnd::LocalHangUp);
        }
    }

    /// Handles the input that was queued while the modem was busy.
    #[inline]
    pub(super) fn handle_queued_input(&mut self, now: Time, recorder: &mut Recorder) {
        if !self.input.queued_bytes.is_empty() {
            let input = std::mem::take(&mut self.input.queued_bytes);
            self.handle_bytes(now, &input, recorder);
        }
    }

    /// Defers the last `remaining_length` bytes of the current command line.
    #[cold]
    pub(in crate::sim) fn suspend_command_line(
        &mut self,
        now: Time,
        delay: Span,
        remaining_length: usize,
        recorder: &mut Recorder,
    ) {
        // A sender whose timeout is shorter than `delay` loses messages although no submission has a fault.
        recorder.record_event(now, Side::Sim, Event::NotReady {});
        let action = PendingAction::ResumeCommandLine { remaining_length };
        self.state = ModemState::Busy { until: now + delay, action };
    }

    #[cold]
    pub(super) fn resume_command_line(&mut self, now: Time, remaining_length: usize, recorder: &mut Recorder) {
        self.state = ModemState::Command;
        let line = self.input.last_line.clone();
        self.execute_line(now, &line[line.len() - remaining_length..], true, recorder);
        self.handle_queued_input(now, recorder);
    }
}

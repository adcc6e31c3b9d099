//! The prompt of `+CMGS`, and the PDU that follows it.

use super::state::ModemState;
use super::{INVALID_PDU_PARAMETER, SimModem};
use crate::base::limits;
use crate::base::time::Time;
use crate::checker::recorder::Recorder;
use crate::config::profile::PromptFault;
use crate::config::scenario::MessageId;
use crate::event::{Event, Side};
use crate::protocol::at::{Cause, ExpectedFrame, Frame};
use crate::protocol::pdu::{PduError, Submit, tpdu_length};
use crate::sim::cme::NOT_SUPPORTED;
use crate::sim::faults::SampledOutcome;

const STANDARD_PROMPT: &[u8] = b"\r\n> ";
pub const EARLY_INPUT_ERROR: Cause = NOT_SUPPORTED;
/// One PDU-mode `+CMGS` in text mode is how a sender detects a restart. This many mean that it does not reconfigure.
const PDU_SENDS_IN_TEXT_MODE_LIMIT: u32 = 3;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum PromptState {
    /// The prompt of an earlier program, still open when the scenario starts.
    Stale,
    /// `sample` was drawn for the message that was expected at the time of the command.
    Open { declared_length: u32, sample: SampledOutcome },
}

/// Why a body was rejected. The text completes a sentence about the submission, in a `malformed` event.
#[derive(Debug, thiserror::Error)]
pub enum BodyError {
    #[error("was ended with Ctrl-Z at a prompt that an earlier program had left open")]
    StalePrompt,
    #[error("had a body longer than any PDU")]
    TooLong,
    #[error("was declared as {declared} octets, but its PDU has {actual}")]
    LengthMismatch { declared: u32, actual: usize },
    #[error("had a malformed PDU: {0}")]
    MalformedPdu(PduError),
    #[error("had a body that was not the hex that +CSCS=\"{charset}\" with +CSMP={header} calls for")]
    NotHex { charset: super::Charset, header: super::TextModeHeader },
    #[error("had a text-mode body that cannot be sent: {0}")]
    UnencodableText(PduError),
}

#[inline]
pub fn decode_submit(hex: &[u8], declared: u32) -> Result<Submit, BodyError> {
    match tpdu_length(hex) {
        Some(actual) if actual != declared as usize => Err(BodyError::LengthMismatch { declared, actual }),
        _ => Submit::from_hex(hex).map_err(BodyError::MalformedPdu),
    }
}

impl SimModem<'_> {
    #[inline]
    pub(in crate::sim) fn begin_pdu_send(&mut self, now: Time, declared_length: u32, recorder: &mut Recorder) {
        self.begin_send(now, |sample| ModemState::PduInput(PromptState::Open { declared_length, sample }), recorder);
    }

    /// Draws the outcome of the expected message, because a prompt fault occurs before the body is known.
    #[inline(always)]
    pub(super) fn begin_send(
        &mut self,
        now: Time,
        create_input_state: impl FnOnce(SampledOutcome) -> ModemState,
        recorder: &mut Recorder,
    ) {
        let announced = self.matcher.get_current_message();
        let key = announced.map_or(self.faults.get_expected_key(), MessageId::index);
        let sample = self.sample_outcome(key, self.has_real_modem && self.faults.is_routed_to_real_modem(key));
        let prompt_fault = sample.outcome.spec().prompt_fault;
        if prompt_fault.is_some() {
            self.faults.commit_sample(sample, false);
            let message = announced.or((key < self.matcher.count_messages()).then(|| MessageId::from_index(key)));
            recorder.record_event(now, Side::Sim, Event::Fault { message, outcome: sample.outcome });
        }
        if prompt_fault == Some(PromptFault::SenderCrash) {
            let next_sample = self.sample_outcome(key, false);
            return self.crash_at_prompt(now, create_input_state(next_sample));
        }
        if prompt_fault != Some(PromptFault::Missing) {
            self.state = create_input_state(sample);
            self.write_prompt(now);
        }
        if prompt_fault == Some(PromptFault::FollowedByOk) {
            self.write_final_result(now, Ok(()));
        }
        self.submission.pdu_sends_in_text_mode = 0;
    }

    pub(in crate::sim) fn count_pdu_send_in_text_mode(&mut self, now: Time, recorder: &mut Recorder) {
        self.submission.pdu_sends_in_text_mode = self.submission.pdu_sends_in_text_mode.saturating_add(1);
        if self.submission.pdu_sends_in_text_mode == PDU_SENDS_IN_TEXT_MODE_LIMIT {
            let reason = "was offered as a PDU repeatedly while the modem was in text mode".to_owned();
            recorder.record_event(now, Side::Sim, Event::Malformed { reason });
        }
    }

    #[inline]
    pub(super) fn write_prompt(&mut self, now: Time) {
        self.inject_urc(now, b"+CMTI: \"SM\",30");
        self.output.write_random_noise(now);
        match self.behavior.prompt {
            None => self.output.write(now, STANDARD_PROMPT),
            Some(prompt) => self.output.write(now, prompt),
        }
        self.inject_urc(now, b"RING");
    }

    /// True with probability 1/3, if the modem writes URCs during a send.
    #[inline]
    pub(super) fn sample_urc_during_send(&mut self) -> bool {
        self.behavior.writes_urcs_during_send && self.rng.sample_one_in(3)
    }

    #[inline]
    fn inject_urc(&mut self, now: Time, urc: &[u8]) {
        if self.sample_urc_during_send() {
            self.write_line(now, &[urc]);
        }
    }

    #[inline]
    pub(super) fn handle_pdu_input(
        &mut self,
        now: Time,
        prompt: PromptState,
        input: &mut &[u8],
        recorder: &mut Recorder,
    ) {
        let unread = *input;
        let mut framer = std::mem::take(&mut self.input.reader.framer);
        let frame = framer.parse_next_frame(input, ExpectedFrame::Body);
        self.echo_input(now, &unread[..unread.len() - input.len()]);
        match (frame, prompt) {
            // A stale prompt repeats for each line, as in text mode.
            (None, PromptState::Stale) if unread.ends_with(b"\r") => self.output.write(now, STANDARD_PROMPT),
            // Without a prompt the PDU is part of the command, which a second terminator ends.
            (None, _) if self.behavior.prompt == Some(b"") && unread.contains(&b'\r') => {
                framer.clear();
                self.complete_command(now, Err(Cause::Error));
            }
            (None, _) => {}
            (Some(Frame::Cancelled), _) => self.complete_command(now, Ok(())),
            (Some(_), _) if self.is_early_input_rejected(input) => {
                *input = &[];
                self.complete_command(now, Err(EARLY_INPUT_ERROR));
            }
            (Some(Frame::Body(body)), PromptState::Open { declared_length, sample }) => {
                match &decode_submit(body.trim_ascii(), declared_length) {
                    Ok(submit) => self.handle_submit(now, submit, Some(sample), recorder),
                    Err(error) => self.reject_body(now, error, INVALID_PDU_PARAMETER, recorder),
                }
            }
            (Some(Frame::Body(_)), PromptState::Stale) => {
                self.reject_body(now, &BodyError::StalePrompt, INVALID_PDU_PARAMETER, recorder);
            }
            (Some(_), _) => self.reject_body(now, &BodyError::TooLong, INVALID_PDU_PARAMETER, recorder),
        }
        self.input.reader.framer = framer;
    }

    /// Whether the modem fails the command because the host wrote `input` without waiting for a response.
    #[inline]
    pub(super) fn is_early_input_rejected(&self, input: &[u8]) -> bool {
        self.behavior.rejects_early_input && !input.is_empty()
    }

    #[cold]
    pub(super) fn reject_body(&mut self, now: Time, error: &BodyError, cause: Cause, recorder: &mut Recorder) {
        if self.submission.malformed_body_count < limits::MALFORMED_LOGGED {
            self.submission.malformed_body_count += 1;
            recorder.record_event(now, Side::Sim, Event::Malformed { reason: error.to_string() });
        }
        self.complete_command(now, Err(cause));
    }
}

//! Bodies that the modem reads with line editing: a text-mode send, a message to store, and an acknowledgement PDU.

use std::collections::VecDeque;

use super::charset::decode_hex;
use super::prompt::{BodyError, EARLY_INPUT_ERROR, decode_submit};
use super::state::ModemState;
use super::storage::StoredMessage;
use super::submit::SubmissionOrigin;
use super::{
    INVALID_PDU_PARAMETER, INVALID_TEXT_PARAMETER, MessageContent, MessageStatus, Settings, SimModem, StorageRole,
};
use crate::base::time::Time;
use crate::checker::recorder::Recorder;
use crate::protocol::at::{BACKSPACE, CTRL_Z, Cause, ESC};
use crate::protocol::pdu::{Address, Concat, Submit};
use crate::sim::faults::SampledOutcome;

/// Longer than any text that a modem splits, even as UCS-2 in hex. Further bytes are dropped, and the body is rejected as too long.
const BODY_BYTES_MAX: usize = 8192;
const MEMORY_FULL: Cause = Cause::Cms(322);

#[derive(Clone, Copy)]
pub enum BodyFormat {
    Text { recipient: Address },
    Pdu { length: u32 },
}

/// The arguments of a text-mode send.
#[derive(Clone, Copy)]
pub struct TextSend {
    pub recipient: Address,
    /// Set if the host sends one part of a concatenated message.
    pub concat: Option<Concat>,
    pub command_name: &'static str,
}

#[derive(Clone, Copy)]
enum BodyPurpose {
    Send(SampledOutcome, TextSend),
    Store(MessageStatus),
    Acknowledge { is_positive: bool, length: u32 },
}

pub struct BodyBuffer {
    format: BodyFormat,
    purpose: BodyPurpose,
    bytes: Vec<u8>,
    has_input: bool,
}

impl BodyBuffer {
    fn create_state(format: BodyFormat, purpose: BodyPurpose) -> ModemState {
        ModemState::BodyInput(Box::new(BodyBuffer { format, purpose, bytes: Vec::new(), has_input: false }))
    }

    fn push_byte(&mut self, byte: u8) {
        let is_first_byte = !std::mem::replace(&mut self.has_input, true);
        match byte {
            // The second half of the command line's CR LF.
            b'\n' if is_first_byte => {}
            _ if self.bytes.len() >= BODY_BYTES_MAX => {}
            BACKSPACE => _ = self.bytes.pop(),
            _ => self.bytes.push(byte),
        }
    }
}

impl SimModem<'_> {
    #[cold]
    pub(in crate::sim) fn begin_text_send(&mut self, now: Time, send: TextSend, recorder: &mut Recorder) {
        let format = BodyFormat::Text { recipient: send.recipient };
        self.begin_send(now, |sample| BodyBuffer::create_state(format, BodyPurpose::Send(sample, send)), recorder);
    }

    pub(in crate::sim) fn begin_store_input(&mut self, now: Time, format: BodyFormat, status: MessageStatus) {
        self.state = BodyBuffer::create_state(format, BodyPurpose::Store(status));
        self.write_prompt(now);
    }

    pub(in crate::sim) fn begin_acknowledgement_input(
        &mut self,
        now: Time,
        is_positive: bool,
        length: u32,
    ) -> Result<(), Cause> {
        self.indications.check_acknowledgement_expected()?;
        let purpose = BodyPurpose::Acknowledge { is_positive, length };
        self.state = BodyBuffer::create_state(BodyFormat::Pdu { length }, purpose);
        self.write_prompt(now);
        Ok(())
    }

    /// Removes bytes from the front of `input`, up to the end of the body.
    #[cold]
    pub(super) fn handle_body_input(&mut self, now: Time, input: &mut &[u8], recorder: &mut Recorder) {
        while let Some(&byte) = input.split_off_first() {
            self.echo_input(now, &[byte]);
            match byte {
                ESC => return self.complete_command(now, Ok(())),
                CTRL_Z if self.is_early_input_rejected(input) => {
                    *input = &[];
                    return self.complete_command(now, Err(EARLY_INPUT_ERROR));
                }
                CTRL_Z => return self.complete_body(now, recorder),
                _ => self.append_body_byte(now, byte),
            }
        }
    }

    fn append_body_byte(&mut self, now: Time, byte: u8) {
        let ModemState::BodyInput(body) = &mut self.state else { return };
        body.push_byte(byte);
        if byte == b'\r'
            && matches!(body.format, BodyFormat::Text { .. })
            && (self.settings.echo || self.get_vendor_spec().sms.repeats_prompt_without_echo)
        {
            self.write_prompt(now);
        }
    }

    fn complete_body(&mut self, now: Time, recorder: &mut Recorder) {
        let ModemState::BodyInput(body) = std::mem::replace(&mut self.state, ModemState::Command) else { return };
        match body.purpose {
            BodyPurpose::Send(sample, send) => self.submit_text(now, send, &body.bytes, Some(sample), recorder),
            BodyPurpose::Store(status) => match self.decode_body(&body) {
                Ok(submit) => self.store_submit(now, submit, status),
                Err((error, cause)) => self.reject_body(now, &error, cause, recorder),
            },
            BodyPurpose::Acknowledge { is_positive, length } => {
                // The PDU has no SMSC address field (TS 27.005 4.6).
                let is_valid = decode_hex(body.bytes.trim_ascii()).is_some_and(|pdu| pdu.len() == length as usize);
                let result =
                    if is_valid { self.acknowledge_message(now, is_positive) } else { Err(INVALID_PDU_PARAMETER) };
                self.complete_command(now, result);
            }
        }
    }

    /// `prompt_sample` is the outcome that was drawn at the prompt, if there was a prompt.
    pub(in crate::sim) fn submit_text(
        &mut self,
        now: Time,
        send: TextSend,
        body: &[u8],
        prompt_sample: Option<SampledOutcome>,
        recorder: &mut Recorder,
    ) {
        match self.build_parts(send, body) {
            Ok((first_part, remaining_parts)) => {
                let origin = SubmissionOrigin { command_name: send.command_name, stored_index: None, remaining_parts };
                self.submission.origin = Some(Box::new(origin));
                self.handle_submit(now, &first_part, prompt_sample, recorder);
            }
            Err(error) => self.reject_body(now, &error, INVALID_TEXT_PARAMETER, recorder),
        }
    }

    /// Returns the first part, and any others into which the vendor's modem splits `body`.
    fn build_parts(&self, send: TextSend, body: &[u8]) -> Result<(Submit, VecDeque<Submit>), BodyError> {
        let Settings { text_mode_header: header, charset, .. } = self.settings;
        let septets_max = if send.concat.is_none() { self.get_vendor_spec().sms.split_text_septets_max } else { 0 };
        let reference = self.submission.reference.wrapping_add(1);
        let mut parts = header.split_text(send.recipient, charset, body, reference, septets_max);
        match parts.pop_front() {
            Some(first_part) => Ok((first_part, parts)),
            None => Ok((header.build_submit(send.recipient, send.concat, charset, body)?, parts)),
        }
    }

    /// On failure, returns the reason for the log and the error for the host.
    fn decode_body(&self, body: &BodyBuffer) -> Result<Submit, (BodyError, Cause)> {
        match body.format {
            BodyFormat::Pdu { length } => {
                decode_submit(body.bytes.trim_ascii(), length).map_err(|error| (error, INVALID_PDU_PARAMETER))
            }
            BodyFormat::Text { recipient } => {
                let result =
                    self.settings.text_mode_header.build_submit(recipient, None, self.settings.charset, &body.bytes);
                result.map_err(|error| (error, INVALID_TEXT_PARAMETER))
            }
        }
    }

    fn store_submit(&mut self, now: Time, submit: Submit, status: MessageStatus) {
        let store = self.storage.get_selected_store(StorageRole::Write);
        let index =
            self.storage.insert_message(store, StoredMessage { status, content: MessageContent::Outgoing(submit) });
        if let Some(index) = index {
            self.write_info_response(now, &[format!("+CMGW: {index}").as_bytes()]);
        }
        self.complete_command(now, index.map(drop).ok_or(MEMORY_FULL));
    }
}

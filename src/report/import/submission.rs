//! One send command, from `AT+CMGS` until its result.

use super::health::decode_ucs2;
use super::messages::PartContent;
use super::syntax::SendArgument;
use crate::base::time::Time;
use crate::event::Event;
use crate::protocol::pdu::{Address, Alphabet, Submit};

/// Longer than any PDU or text-mode body. The rest is dropped.
const BODY_BYTES_MAX: usize = 2048;
/// The rest of the traffic during one submission is dropped.
const BUFFERED_EVENTS_MAX: usize = 256;
/// The characters in a part that has a concatenation header.
const GSM7_CAPACITY: usize = Alphabet::Gsm7.get_part_capacity();
const UCS2_CAPACITY: usize = Alphabet::Ucs2.get_part_capacity();

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum SubmissionPhase {
    Started,
    Prompted,
    Submitted,
}

pub struct PendingSubmission {
    pub argument: SendArgument,
    pub phase: SubmissionPhase,
    pub has_prompt: bool,
    pub is_prompt_repeated: bool,
    pub command_time: Time,
    pub body: Vec<u8>,
    /// The time of the last write of the body.
    pub body_time: Time,
    /// The events since the command. They are written when the message and the result are known.
    pub events: Vec<(Time, Event<'static>)>,
    /// The index in `events` of the body.
    pub body_index: usize,
}

impl PendingSubmission {
    pub fn new(argument: SendArgument, now: Time) -> PendingSubmission {
        PendingSubmission {
            argument,
            phase: SubmissionPhase::Started,
            has_prompt: false,
            is_prompt_repeated: false,
            command_time: now,
            body: Vec::new(),
            body_time: now,
            events: Vec::with_capacity(4),
            body_index: 0,
        }
    }

    pub fn buffer_event(&mut self, now: Time, event: Event<'static>) {
        if self.events.len() < BUFFERED_EVENTS_MAX || !matches!(event, Event::Rx { .. } | Event::Tx { .. }) {
            self.events.push((now, event));
        }
    }

    pub fn append_body(&mut self, now: Time, bytes: &[u8]) {
        self.body.extend_from_slice(&bytes[..bytes.len().min(BODY_BYTES_MAX - self.body.len())]);
        self.body_time = now;
    }

    /// Returns the recipient of a command in text mode.
    pub fn decode_recipient(&self) -> Option<Address> {
        let SendArgument::Recipient(number) = &self.argument else { return None };
        let is_ucs2 = number.len() >= 12 && number.chunks(4).all(|code_unit| code_unit.starts_with(b"00"));
        if is_ucs2 { decode_ucs2(number)?.parse().ok() } else { str::from_utf8(number).ok()?.parse().ok() }
    }

    /// Decodes the body. With `uses_ucs2`, a body in text mode is in hex.
    pub fn decode_content(&self, uses_ucs2: bool) -> Option<PartContent> {
        let body = self.body.trim_ascii();
        if let SendArgument::Recipient(_) = self.argument {
            let text = uses_ucs2.then(|| decode_ucs2(body)).flatten();
            let text = text.unwrap_or_else(|| String::from_utf8_lossy(body).into_owned());
            let to = self.decode_recipient().filter(|_| !body.is_empty())?;
            return Some(PartContent { to, text, concat: None, capacity: GSM7_CAPACITY });
        }
        // Some modems take the PDU without its SMSC field.
        let submit = Submit::from_hex(body).or_else(|_| Submit::from_hex(&[b"00", body].concat())).ok()?;
        let concat = submit.data.concat().filter(|concat| concat.total > 1);
        let capacity = if submit.data.alphabet() == Alphabet::Gsm7 { GSM7_CAPACITY } else { UCS2_CAPACITY };
        Some(PartContent { to: submit.to, text: submit.data.to_text(), concat, capacity })
    }
}

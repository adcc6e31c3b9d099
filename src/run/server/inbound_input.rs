//! The task of `serve`: each line on standard input arrives as a message on the simulated SIM.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::io;
use std::ops::ControlFlow;

use serde::Deserialize;
use serde::de::IntoDeserializer;
use serde::de::value::{self, MapDeserializer};

use super::{ModemServer, ServerTask};
use crate::base::limits;
use crate::base::parse::InputError;
use crate::base::time::Time;
use crate::checker::recorder::Recorder;
use crate::config::scenario::IncomingMessage;
use crate::event::{Event, Side};
use crate::host::clock::{Clock, WaitList};
use crate::host::stdin::StdinReader;
use crate::protocol::pdu::Address;

const SYNTAX_HINT: &str =
    r#"write a sender and a text, as in `+447700900456 hello` or {"from":"+447700900456","text":"hello"}"#;

/// It never ends the loop. After an error of the real modem, the client's submissions are rejected.
pub struct InboundInput<F> {
    reader: StdinReader,
    /// Called with each line's message, or with the reason why the line is ignored.
    report_line: F,
    /// Input is left unread while the client has a backlog of inbound messages, so that none of them expires.
    is_paused: bool,
}

impl<F: Fn(Time, Result<&IncomingMessage, &InputError>)> InboundInput<F> {
    pub fn start_reading(report_line: F) -> io::Result<Self> {
        Ok(InboundInput {
            reader: StdinReader::spawn_thread(limits::INCOMING_LINE_BYTES)?,
            report_line,
            is_paused: false,
        })
    }
}

impl<C: Clock, F: Fn(Time, Result<&IncomingMessage, &InputError>)> ServerTask<C> for InboundInput<F> {
    fn advance_task(
        &mut self,
        now: Time,
        server: &mut ModemServer<'_, C>,
        recorder: &mut Recorder,
    ) -> ControlFlow<(), Option<Time>> {
        if std::mem::take(&mut server.is_client_down) {
            let text = "a `crash` outcome killed nothing, because serve has not started its client".to_owned();
            recorder.record_event(now, Side::Sim, Event::Note { text });
        }
        let modem = &mut server.simulator.modem;
        self.is_paused = modem.count_undelivered_parts() >= limits::HELD_PARTS / 2;
        if !self.is_paused
            && let Some((line_number, line)) = self.reader.take_line()
        {
            let message = parse_line(&line, line_number);
            if let Ok(message) = &message {
                modem.inject_message(now + message.at, message);
                _ = recorder.flush();
            }
            (self.report_line)(now, message.as_ref());
        }
        ControlFlow::Continue(None)
    }

    fn add_descriptors<'s>(&'s self, descriptors: &mut WaitList<'s>) {
        if !self.is_paused {
            self.reader.add_descriptor(descriptors);
        }
    }
}

fn parse_line(line: &[u8], line_number: u64) -> Result<IncomingMessage, InputError> {
    let make_error =
        |reason: &dyn Display| InputError::from_location(format_args!("standard input, line {line_number}"), reason);
    let make_syntax_error = |reason: &dyn Display| make_error(&format_args!("{reason}; {SYNTAX_HINT}"));
    if line.len() > limits::INCOMING_LINE_BYTES {
        return Err(make_error(&format_args!("is over the limit of {} KiB", limits::INCOMING_LINE_BYTES >> 10)));
    }
    let line = str::from_utf8(line).map_err(|_| make_error(&"is not UTF-8"))?;
    let line = line.trim_start_matches('\u{feff}').trim_start().trim_end_matches('\r');
    if line.starts_with('{') {
        return serde_json::from_str(line).map_err(|error| make_syntax_error(&error));
    }
    let (from, text) = line.split_once([' ', '\t']).ok_or_else(|| make_error(&SYNTAX_HINT))?;
    from.parse::<Address>().map_err(|error| make_syntax_error(&error))?;
    let fields: MapDeserializer<'_, _, value::Error> =
        BTreeMap::from([("from", from), ("text", text)]).into_deserializer();
    IncomingMessage::deserialize(fields).map_err(|error| make_error(&error))
}

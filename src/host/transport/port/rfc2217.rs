//! The client side of Telnet (RFC 854) with the COM port option (RFC 2217).

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::AsFd;
use std::time::{Duration, Instant};

use super::{is_retryable, write_with_timeout};
use crate::config::rig::{FlowControl, ModemSection};
use crate::host::cancel::wait_for_input;

const NEGOTIATION_TIMEOUT: Duration = Duration::from_secs(4);
/// The rest of a longer subnegotiation, such as a signature, is ignored.
const SUBNEGOTIATION_BYTES_MAX: usize = 16;
/// A UART may round the baud rate. A larger difference, in percent, corrupts its frames.
const BAUD_TOLERANCE_PERCENT: u64 = 3;

// Telnet commands.
const SE: u8 = 240;
const SB: u8 = 250;
const WILL: u8 = 251;
const WONT: u8 = 252;
const DO: u8 = 253;
const DONT: u8 = 254;
const IAC: u8 = 255;
// Telnet options.
const BINARY: u8 = 0;
const SUPPRESS_GO_AHEAD: u8 = 3;
const COM_PORT: u8 = 44;
// Commands of the COM port option. The server's response to each has a code that is 100 higher.
const SET_BAUDRATE: u8 = 1;
const SET_DATASIZE: u8 = 2;
const SET_PARITY: u8 = 3;
const SET_STOPSIZE: u8 = 4;
const SET_CONTROL: u8 = 5;
const SERVER_SET_BAUDRATE: u8 = 100 + SET_BAUDRATE;
// Their values.
const PARITY_NONE: u8 = 1;
const FLOW_CONTROL_NONE: u8 = 1;
const FLOW_CONTROL_SOFTWARE: u8 = 2;
const FLOW_CONTROL_HARDWARE: u8 = 3;
const DTR_ON: u8 = 8;
const DTR_OFF: u8 = 9;

/// The client sends these first, so the server's `DO` or `WILL` for one of them needs no response.
const INITIAL_REQUESTS: [[u8; 2]; 5] =
    [[WILL, COM_PORT], [WILL, BINARY], [DO, BINARY], [WILL, SUPPRESS_GO_AHEAD], [DO, SUPPRESS_GO_AHEAD]];

/// Each message is the predicate of a sentence whose subject is the port.
#[derive(Debug, thiserror::Error)]
pub enum NegotiationError {
    #[error("does not accept RFC 2217: enable it on the server, or use tcp:// for a raw port")]
    Unsupported,
    #[error("did not confirm the baud rate within {} s", NEGOTIATION_TIMEOUT.as_secs())]
    Unconfirmed,
    #[error("was set to {actual} baud by its server, and not to {expected}")]
    BaudRate { expected: u32, actual: u32 },
    #[error("closes as soon as it is opened; a serial server does that when it is busy or has no device")]
    Closed,
    #[error("cannot be configured: {0}")]
    Io(#[from] io::Error),
}

#[derive(Clone, Copy, Default)]
enum DecoderState {
    #[default]
    Data,
    /// After `IAC`.
    Command,
    /// After `IAC` and this verb.
    Option(u8),
    Subnegotiation,
    /// After `IAC` in a subnegotiation.
    SubnegotiationCommand,
}

#[derive(Default)]
pub struct TelnetSession {
    state: DecoderState,
    subnegotiation: Vec<u8>,
    /// Responses that are yet to be written to the server.
    pending_output: Vec<u8>,
    is_com_port_enabled: Option<bool>,
    confirmed_baud: Option<u32>,
}

impl TelnetSession {
    /// Enables the COM port option on the non-blocking `stream`, and sets 8N1 and `settings`. Earlier data is dropped.
    pub fn negotiate_settings(stream: &mut File, settings: &ModemSection) -> Result<TelnetSession, NegotiationError> {
        let mut session = TelnetSession::default();
        session.pending_output.extend(INITIAL_REQUESTS.iter().flat_map(|&[verb, option]| [IAC, verb, option]));
        if session.read_until(stream, |session| session.is_com_port_enabled)? != Some(true) {
            return Err(NegotiationError::Unsupported);
        }
        session.queue_settings(settings);
        let expected = settings.baud.get();
        let actual = session.read_until(stream, |session| session.confirmed_baud)?;
        let actual = actual.ok_or(NegotiationError::Unconfirmed)?;
        if u64::from(actual.abs_diff(expected)) * 100 > u64::from(expected) * BAUD_TOLERANCE_PERCENT {
            return Err(NegotiationError::BaudRate { expected, actual });
        }
        session.write_responses(stream)?;
        Ok(session)
    }

    /// Only the baud rate's response is awaited: ser2net gives none to `SET_CONTROL` for a device without modem lines.
    fn queue_settings(&mut self, settings: &ModemSection) {
        let flow_control = match settings.flow_control {
            FlowControl::None => FLOW_CONTROL_NONE,
            FlowControl::Software => FLOW_CONTROL_SOFTWARE,
            FlowControl::Hardware => FLOW_CONTROL_HARDWARE,
        };
        self.queue_command(SET_DATASIZE, &[8]);
        self.queue_command(SET_PARITY, &[PARITY_NONE]);
        self.queue_command(SET_STOPSIZE, &[1]);
        self.queue_command(SET_CONTROL, &[flow_control]);
        if let Some(dtr) = settings.dtr {
            self.queue_command(SET_CONTROL, &[if dtr { DTR_ON } else { DTR_OFF }]);
        }
        self.confirmed_baud = None;
        self.queue_command(SET_BAUDRATE, &settings.baud.get().to_be_bytes());
    }

    fn queue_command(&mut self, command: u8, value: &[u8]) {
        self.pending_output.extend([&[IAC, SB, COM_PORT, command], &escape_data(value)[..], &[IAC, SE]].concat());
    }

    /// Returns `None` if `get_value` has returned no value within the timeout.
    fn read_until<T>(
        &mut self,
        stream: &mut File,
        get_value: impl Fn(&TelnetSession) -> Option<T>,
    ) -> Result<Option<T>, NegotiationError> {
        let deadline = Instant::now() + NEGOTIATION_TIMEOUT;
        let mut buffer = [0; 1024];
        while get_value(self).is_none() && Instant::now() < deadline {
            self.write_responses(stream).map_err(|_| NegotiationError::Closed)?;
            wait_for_input(&[stream.as_fd()], Some(deadline.saturating_duration_since(Instant::now())));
            match stream.read(&mut buffer) {
                Ok(byte_count @ 1..) => _ = self.decode_in_place(&mut buffer[..byte_count]),
                Err(error) if is_retryable(&error) => {}
                _ => return Err(NegotiationError::Closed),
            }
        }
        Ok(get_value(self))
    }

    pub fn write_responses(&mut self, stream: &mut File) -> io::Result<()> {
        write_with_timeout(stream, &std::mem::take(&mut self.pending_output))
    }

    /// Moves the modem's data to the start of `bytes`, and returns its length. `write_responses` must follow.
    pub fn decode_in_place(&mut self, bytes: &mut [u8]) -> usize {
        use DecoderState::*;
        let mut data_length = 0;
        for index in 0..bytes.len() {
            self.state = match (self.state, bytes[index]) {
                (Data, IAC) => Command,
                (Data, byte) | (Command, byte @ IAC) => {
                    bytes[data_length] = byte;
                    data_length += 1;
                    Data
                }
                (Command, verb @ WILL..=DONT) => Option(verb),
                (Command, SB) => Subnegotiation,
                (Command, _) => Data,
                (Option(verb), option) => {
                    self.handle_option(verb, option);
                    Data
                }
                (Subnegotiation, IAC) => SubnegotiationCommand,
                (Subnegotiation, byte) | (SubnegotiationCommand, byte @ IAC) => {
                    if self.subnegotiation.len() < SUBNEGOTIATION_BYTES_MAX {
                        self.subnegotiation.push(byte);
                    }
                    Subnegotiation
                }
                (SubnegotiationCommand, _) => {
                    self.handle_subnegotiation();
                    Data
                }
            };
        }
        data_length
    }

    fn handle_option(&mut self, verb: u8, option: u8) {
        match (verb, option) {
            (DO | DONT, COM_PORT) => self.is_com_port_enabled = Some(verb == DO),
            (DO, _) if !INITIAL_REQUESTS.contains(&[WILL, option]) => self.pending_output.extend([IAC, WONT, option]),
            (WILL, COM_PORT) => self.pending_output.extend([IAC, DO, option]),
            (WILL, _) if !INITIAL_REQUESTS.contains(&[DO, option]) => self.pending_output.extend([IAC, DONT, option]),
            _ => {}
        }
    }

    fn handle_subnegotiation(&mut self) {
        if let [COM_PORT, SERVER_SET_BAUDRATE, value @ ..] = &self.subnegotiation[..] {
            self.confirmed_baud = value.try_into().ok().map(u32::from_be_bytes);
        }
        self.subnegotiation.clear();
    }
}

/// Doubles each `IAC`.
pub fn escape_data(data: &[u8]) -> Vec<u8> {
    data.iter().flat_map(|&byte| std::iter::repeat_n(byte, if byte == IAC { 2 } else { 1 })).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn commands_are_removed_from_the_data_wherever_the_input_is_split() {
        let input =
            b"O\xff\xfb\x01K\xff\xff\xff\xfa\x2c\x65\x00\x00\xff\xff\x00\xff\xf0\xff\xf1\r\xff\xfd\x18\xff\xfd\x00\n";
        for chunk_length in 1..=input.len() {
            let mut session = TelnetSession::default();
            let mut data = Vec::new();
            for chunk in input.to_vec().chunks_mut(chunk_length) {
                let data_length = session.decode_in_place(chunk);
                data.extend_from_slice(&chunk[..data_length]);
            }
            assert_eq!(data, b"OK\xff\r\n");
            assert_eq!(session.confirmed_baud, Some(0xFF00));
            assert_eq!(session.pending_output, [IAC, DONT, 1, IAC, WONT, 24]);
        }
        assert_eq!(escape_data(b"a\xffb"), b"a\xff\xffb");
    }
}

//! Keeps the current and the last failed AT exchange, to describe why a sender made no progress.

use crate::base::text::escape_bytes;
use crate::base::time::Time;
use crate::protocol::at::{CTRL_Z, ESC};

/// How many bytes of a command and of its response are kept.
const KEPT_BYTES_MAX: usize = 80;

#[derive(Clone, Debug, Default)]
struct Exchange {
    command: Vec<u8>,
    response: Vec<u8>,
    time: Time,
    /// The modem answered the last AT command before it with an error.
    follows_error: bool,
}

impl Exchange {
    fn has_response(&self, text: &[u8]) -> bool {
        self.response.windows(text.len()).any(|window| window == text)
    }

    /// Returns whether this is a message body that was written although its command was refused.
    fn is_unprompted_body(&self) -> bool {
        let command = self.command.trim_ascii();
        let has_prefix = command.starts_with(b"AT") || command.starts_with(b"at");
        self.follows_error && (!has_prefix || command.ends_with(&[CTRL_Z]))
    }

    fn has_failed(&self) -> bool {
        !self.command.trim_ascii().is_empty()
            && !self.is_unprompted_body()
            && (self.has_response(b"ERROR") || !self.has_response(b"OK") && !self.has_response(b">"))
    }
}

#[derive(Debug, Default)]
pub struct ExchangeTracker {
    current: Exchange,
    last_failed: Option<Exchange>,
    is_command_complete: bool,
    /// A verdict has been given since the last write.
    pub is_followed_by_verdict: bool,
}

fn append_bounded(buffer: &mut Vec<u8>, bytes: &[u8]) {
    buffer.extend_from_slice(&bytes[..bytes.len().min(KEPT_BYTES_MAX - buffer.len())]);
}

impl ExchangeTracker {
    pub fn handle_tx(&mut self, now: Time, bytes: &[u8]) {
        if self.is_command_complete && !bytes.trim_ascii().is_empty() {
            if self.current.has_failed() {
                self.last_failed = Some(self.current.clone());
            }
            self.current.follows_error = self.current.has_response(b"ERROR") || self.current.is_unprompted_body();
            self.current.command.clear();
            self.current.response.clear();
            self.is_command_complete = false;
        }
        append_bounded(&mut self.current.command, bytes);
        self.current.time = now;
        self.is_followed_by_verdict = false;
        self.is_command_complete |= bytes.iter().any(|&byte| matches!(byte, b'\r' | CTRL_Z | ESC));
    }

    /// Keeps the end of the response, which holds the result code.
    pub fn handle_rx(&mut self, bytes: &[u8]) {
        let response = &mut self.current.response;
        response.extend(bytes);
        response.drain(..response.len().saturating_sub(KEPT_BYTES_MAX));
    }

    /// Describes the last exchange since `start` that failed, or else the last one of all.
    pub fn describe_exchange(&self, start: Time) -> String {
        let failed = self.last_failed.as_ref().filter(|exchange| exchange.time >= start && !self.current.has_failed());
        let exchange = failed.unwrap_or(&self.current);
        let command = escape_bytes(exchange.command.trim_ascii());
        let echo = exchange.command.trim_ascii().trim_suffix(&[CTRL_Z]);
        let response = exchange.response.trim_ascii();
        let response = response.strip_prefix(echo).unwrap_or(response).trim_ascii();
        let result = match response {
            [] => "got no response".to_owned(),
            _ => format!("was answered with \"{}\"", escape_bytes(response)),
        };
        match failed {
            _ if self.is_followed_by_verdict || exchange.time < start => {
                format!("the sender wrote nothing more, after \"{command}\" {result}")
            }
            Some(_) => format!("the sender's last failed command, \"{command}\", {result}"),
            None => format!("the sender's last command, \"{command}\", {result}"),
        }
    }
}

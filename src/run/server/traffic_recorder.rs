//! Records the AT traffic between a client and the simulated modem, redacted and rate-limited.

use std::collections::VecDeque;
use std::ops::Range;

use super::secret_redactor::SecretRedactor;
use crate::base::limits;
use crate::base::time::Time;
use crate::checker::recorder::Recorder;
use crate::event::{Event, Side};
use crate::sim::SimModem;

/// The approximate overhead of one log line, in bytes.
const EVENT_COST: u64 = 64;
/// Further secrets that wait for their echo are merged into one range.
const MAX_ECHO_COUNT: usize = 64;
const MAX_SECRET_BYTES: usize = 1024;

#[derive(Default)]
pub struct TrafficRecorder {
    client_redactor: SecretRedactor,
    modem_redactor: SecretRedactor,
    /// Where in the modem's output secrets are echoed. A URC may come between a command's name and its echo.
    echo_ranges: VecDeque<Range<u64>>,
    modem_byte_count: u64,
    redacted: Vec<u8>,
    /// A token bucket in bytes, refilled by time and by submissions. While it is exhausted, nothing is recorded.
    used_tokens: u64,
    /// The time and the count of submissions at the last refill.
    last_refill: (Time, u64),
    has_dropped_traffic: bool,
    /// The first numbers among the secrets, each followed by a space.
    secret_bytes: Vec<u8>,
}

impl TrafficRecorder {
    /// Records the client's `bytes`, and passes them to `modem`.
    pub fn handle_client_bytes(&mut self, now: Time, bytes: &[u8], modem: &mut SimModem<'_>, recorder: &mut Recorder) {
        let mut secret_ranges: Vec<Range<usize>> = Vec::new();
        self.redacted.clear();
        for (index, &byte) in bytes.iter().enumerate() {
            let is_secret = self.client_redactor.redact_byte(byte, &mut self.redacted);
            if is_secret || byte == b'\r' {
                self.store_secret_byte(byte);
            }
            if is_secret {
                match secret_ranges.last_mut() {
                    Some(secret) if secret.end == index => secret.end += 1,
                    _ => secret_ranges.push(index..index + 1),
                }
            }
        }
        if self.try_acquire_tokens(now, recorder) {
            recorder.record_event(now, Side::Sim, Event::Tx { bytes: self.redacted[..].into() });
        }
        let mut forwarded_length = 0;
        for secret in secret_ranges {
            modem.handle_bytes(now, &bytes[forwarded_length..secret.start], recorder);
            forwarded_length = secret.end;
            let start = self.modem_byte_count + modem.count_pending_output_bytes() as u64;
            modem.handle_bytes(now, &bytes[secret], recorder);
            let end = self.modem_byte_count + modem.count_pending_output_bytes() as u64;
            match self.echo_ranges.get_mut(MAX_ECHO_COUNT) {
                Some(last) => last.end = end,
                None => self.echo_ranges.push_back(start..end),
            }
        }
        modem.handle_bytes(now, &bytes[forwarded_length..], recorder);
    }

    fn store_secret_byte(&mut self, byte: u8) {
        let is_significant = byte.is_ascii_digit() || self.secret_bytes.last().is_some_and(u8::is_ascii_digit);
        if is_significant && self.secret_bytes.len() < MAX_SECRET_BYTES {
            self.secret_bytes.push(if byte.is_ascii_digit() { byte } else { b' ' });
        }
    }

    /// The numbers that the client has sent as PINs, PUKs or passwords.
    pub fn iter_secret_numbers(&self) -> impl Iterator<Item = &str> {
        str::from_utf8(&self.secret_bytes).unwrap_or_default().split(' ')
    }

    /// Records the modem's output.
    pub fn handle_modem_bytes(&mut self, now: Time, bytes: &[u8], recorder: &mut Recorder) {
        self.redacted.clear();
        for &byte in bytes {
            while self.echo_ranges.pop_front_if(|echo| echo.end <= self.modem_byte_count).is_some() {}
            let is_echo = self.echo_ranges.front().is_some_and(|echo| echo.contains(&self.modem_byte_count));
            self.modem_redactor.redact_byte(if is_echo { b'"' } else { byte }, &mut self.redacted);
            self.modem_byte_count += 1;
        }
        if self.try_acquire_tokens(now, recorder) {
            recorder.record_event(now, Side::Sim, Event::Rx { bytes: self.redacted[..].into() });
        }
    }

    /// The modem's pending output is lost with its port.
    pub fn handle_port_lost(&mut self) {
        self.echo_ranges.clear();
    }

    /// Returns whether `redacted` may be recorded.
    fn try_acquire_tokens(&mut self, now: Time, recorder: &mut Recorder) -> bool {
        let (last_refill_at, submissions) =
            std::mem::replace(&mut self.last_refill, (now, recorder.totals.submissions));
        let seconds = (now.as_micros() / 1_000_000).saturating_sub(last_refill_at.as_micros() / 1_000_000);
        let refill = (seconds + recorder.totals.submissions.saturating_sub(submissions)) * limits::TRAFFIC_REFILL_BYTES;
        self.used_tokens = self.used_tokens.saturating_sub(refill);
        if self.redacted.is_empty() {
            return false;
        }
        if self.used_tokens < limits::TRAFFIC_BURST_BYTES {
            self.used_tokens += EVENT_COST + self.redacted.len() as u64;
            return true;
        }
        if !std::mem::replace(&mut self.has_dropped_traffic, true) {
            let text = "the port was flooded, so the log omits some of the AT traffic".to_owned();
            recorder.record_event(now, Side::Sim, Event::Note { text });
        }
        false
    }
}

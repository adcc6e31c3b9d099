//! Reads the header of a log. It contains every message, so a long header is parsed in windows.

use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::Path;

use serde::Deserialize;

use super::{FORMAT_VERSION, LogHeader, LogReader};
use crate::base::limits;
use crate::base::parse::InputError;
use crate::config::scenario::Message;

const WINDOW_BYTES: u64 = 1 << 20;
const MESSAGE_ARRAY_PREFIX: &[u8] = br#""scenario":{"message":["#;
/// Closes the message array, the scenario and the header.
pub(super) const MESSAGE_ARRAY_SUFFIX: &[u8] = b"]}}";
const SEPARATORS: [char; 2] = [',', ' '];

/// Receives each message of a long header with its index, and returns it if the scenario is to keep it.
pub type MessageFilter<'a> = &'a mut dyn FnMut(&LogHeader<'_>, usize, Message) -> Option<Message>;

/// The only key that the header of every format has.
#[derive(Deserialize)]
struct FormatKey {
    format: u32,
}

impl LogReader {
    /// Reads the rest of the header, whose first bytes are in `self.line`.
    pub(super) fn read_header(
        &mut self,
        path: &Path,
        filter: MessageFilter<'_>,
    ) -> Result<LogHeader<'static>, InputError> {
        let mut messages = Vec::new();
        if self.extend_line(WINDOW_BYTES)? || self.line.len() as u64 > WINDOW_BYTES {
            if is_header_oversized(path) {
                return Err(self.parser.make_size_error(limits::LOG_HEADER_BYTES));
            }
            messages = self.extract_messages(filter)?;
            if self.extend_line(limits::LOG_HEADER_BYTES)? {
                return Err(self.parser.make_size_error(limits::LOG_HEADER_BYTES));
            }
        }
        let line = std::mem::take(&mut self.line);
        let mut header = self.parse_header(&line)?;
        self.checksum.add_header(&line).map_err(|error| self.parser.make_json_error(&error))?;
        if !messages.is_empty() {
            header.scenario.to_mut().messages = messages;
        }
        Ok(header)
    }

    fn parse_header(&self, line: &[u8]) -> Result<LogHeader<'static>, InputError> {
        let header = serde_json::from_slice::<LogHeader>(line);
        let format = match &header {
            Ok(header) => Some(header.format),
            Err(_) => serde_json::from_slice::<FormatKey>(line).ok().map(|key| key.format),
        };
        match format {
            Some(format) if format > FORMAT_VERSION => Err(self.parser.make_error(format_args!(
                "this log has format {format}, from a later gsmrig; this one reads format {FORMAT_VERSION}"
            ))),
            Some(0) => Err(self.parser.make_error("there is no log format 0")),
            _ => header.map_err(|error| self.parser.make_json_error(&error)),
        }
    }

    /// Parses the messages one window at a time, and removes them from `self.line`. A header that is not formatted
    /// as gsmrig writes it is left unchanged, to be parsed as a whole.
    fn extract_messages(&mut self, filter: MessageFilter<'_>) -> Result<Vec<Message>, InputError> {
        let array_start = memchr::memmem::find(&self.line, MESSAGE_ARRAY_PREFIX)
            .map_or(0, |offset| offset + MESSAGE_ARRAY_PREFIX.len());
        let header_without_messages = [&self.line[..array_start], MESSAGE_ARRAY_SUFFIX].concat();
        let header = serde_json::from_slice::<LogHeader>(&header_without_messages).ok();
        let Some(header) = header.filter(|header| header.format == FORMAT_VERSION) else { return Ok(Vec::new()) };

        let mut kept_messages = Vec::new();
        let mut message_count = 0;
        let mut bytes_read = 0;
        loop {
            let (window, mut is_damaged) = decode_utf8_prefix(&self.line[array_start..]);
            let mut unparsed = window.trim_start_matches(SEPARATORS);
            while !unparsed.starts_with(']') {
                let mut values = serde_json::Deserializer::from_str(unparsed).into_iter::<Message>();
                let message = match values.next() {
                    Some(Ok(message)) => message,
                    Some(Err(error)) => {
                        is_damaged |= !error.is_eof();
                        break;
                    }
                    None => break,
                };
                let (json, remainder) = unparsed.split_at(values.byte_offset());
                let added = self.checksum.add_message(message_count, json.as_bytes());
                added.map_err(|error| self.parser.make_json_error(&error))?;
                kept_messages.extend(filter(&header, message_count, message));
                message_count += 1;
                unparsed = remainder.trim_start_matches(SEPARATORS);
            }
            let is_array_complete = unparsed.starts_with(']');
            let parsed_length = window.len() - unparsed.len();
            self.line.drain(array_start..array_start + parsed_length);
            if is_array_complete {
                return Ok(kept_messages);
            }
            if is_damaged {
                return Err(self
                    .parser
                    .make_error(format_args!("the log is damaged in message {}", message_count + 1)));
            }
            let previous_length = self.line.len();
            self.extend_line(WINDOW_BYTES)?;
            if self.line.len() == previous_length {
                return Err(self.parser.make_error("the log is damaged: its first line is cut short"));
            }
            bytes_read += (self.line.len() - previous_length) as u64;
            if bytes_read > limits::LOG_HEADER_BYTES {
                return Err(self.parser.make_size_error(limits::LOG_HEADER_BYTES));
            }
        }
    }
}

/// Measures the first line of a regular file without keeping it in memory.
fn is_header_oversized(path: &Path) -> bool {
    let measure_line = || BufReader::new(File::open(path)?).take(limits::LOG_HEADER_BYTES + 1).skip_until(b'\n');
    path.is_file() && measure_line().is_ok_and(|length| length as u64 > limits::LOG_HEADER_BYTES)
}

/// Returns the longest UTF-8 prefix of `window`, and whether an invalid sequence follows it. A character that the
/// end of the window truncates is not invalid.
fn decode_utf8_prefix(window: &[u8]) -> (&str, bool) {
    match simdutf8::compat::from_utf8(window) {
        Ok(text) => (text, false),
        Err(error) => {
            let prefix = simdutf8::basic::from_utf8(&window[..error.valid_up_to()]).unwrap_or_default();
            (prefix, error.error_len().is_some())
        }
    }
}

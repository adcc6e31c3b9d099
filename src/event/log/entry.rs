//! Parses the lines after the header, with errors that name the file and line.

use std::fmt::{self, Display};

use super::{LogFooter, TRUNCATED_LINE_MARKER, line};
use crate::base::limits;
use crate::base::parse::InputError;
use crate::event::Record;

pub enum Entry {
    Event(Record<'static>),
    Footer(Box<LogFooter>),
}

/// Parses consecutive lines of one file. `Display` gives the file name and the current line number.
#[derive(Clone)]
pub struct EntryParser {
    pub file_name: String,
    pub line_number: u64,
    /// Whether unknown events are skipped, as in a log of a later version.
    pub skips_unknown_events: bool,
}

impl Display for EntryParser {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}:{}", self.file_name, self.line_number)
    }
}

impl EntryParser {
    /// Parses the next `line`, which includes its terminator. Returns `None` for a line that is skipped: a blank
    /// line, a line that a crash truncated, or an unknown event of a later version.
    pub fn parse_next_line(&mut self, line: &[u8]) -> Result<Option<Entry>, InputError> {
        self.line_number += 1;
        if line.len() as u64 > limits::LOG_LINE_BYTES {
            return Err(self.make_size_error(limits::LOG_LINE_BYTES));
        }
        if let Some(record) = line::parse_traffic_record(line) {
            return Ok(Some(Entry::Event(record)));
        }
        if line.trim_ascii().is_empty() || line.ends_with(TRUNCATED_LINE_MARKER) {
            return Ok(None);
        }
        let is_terminated = line.ends_with(b"\n");
        match self.parse_entry(line) {
            Err(_) if !is_terminated => Ok(None),
            result => result,
        }
    }

    fn parse_entry(&self, line: &[u8]) -> Result<Option<Entry>, InputError> {
        let text = simdutf8::basic::from_utf8(line)
            .map_err(|_| self.make_error("the log is damaged: this line is not UTF-8"))?;
        let event_name = line::find_event_name(text)
            .ok_or_else(|| self.make_error("the log is damaged: this line has no `event` key"))?;
        let entry = match event_name {
            "end" => LogFooter::parse(text).map(|footer| Entry::Footer(Box::new(footer))),
            _ => line::parse_record(event_name, text).map(Entry::Event),
        };
        let is_unknown_event =
            |error: &serde_json::Error| error.to_string().starts_with(&format!("unknown variant `{event_name}`"));
        match entry {
            Ok(entry) => Ok(Some(entry)),
            Err(error) if self.skips_unknown_events && is_unknown_event(&error) => Ok(None),
            Err(error) => Err(self.make_json_error(&error)),
        }
    }

    pub fn make_size_error(&self, max_bytes: u64) -> InputError {
        self.make_error(format_args!("this line is over the limit of {} MiB", max_bytes >> 20))
    }

    pub fn make_json_error(&self, error: &serde_json::Error) -> InputError {
        let text = error.to_string();
        let cause = text.rsplit_once(" at line ").map_or(text.as_str(), |(cause, _)| cause);
        let cause = cause.split_once(", expected one of").map_or(cause, |(cause, _)| cause);
        InputError::from_location(
            format_args!("{self}:{}", error.column()),
            format_args!("the log is damaged: {cause:.200}"),
        )
    }

    pub fn make_error(&self, cause: impl Display) -> InputError {
        InputError::from_location(self, cause)
    }
}

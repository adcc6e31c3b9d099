//! A modem's exact output for one command, and the assertions that tests make on it.

use regex_lite::Regex;

use super::TestFailure;
use crate::base::text::escape_bytes;
use crate::protocol::at::{Cause, Line};

/// Only the end of a longer response is retained.
const MAX_RETAINED_BYTES: usize = 2048;
const MAX_DISPLAYED_BYTES: usize = 200;

#[derive(Clone, Debug, Default)]
pub struct Response {
    pub command: String,
    pub bytes: Vec<u8>,
    /// Describes a restart or disconnection during the command.
    pub disruption: Option<&'static str>,
}

impl Response {
    pub fn new(command: &str) -> Response {
        Response { command: escape_bytes(command.trim_end_matches('\r').as_bytes()), ..Response::default() }
    }

    pub fn append_bytes(&mut self, bytes: &[u8]) {
        self.bytes.extend_from_slice(bytes);
        self.bytes.drain(..self.bytes.len().saturating_sub(MAX_RETAINED_BYTES));
    }

    /// The complete lines.
    pub fn get_lines(&self) -> impl Iterator<Item = Line<'_>> {
        let is_line_end = |byte: &u8| matches!(byte, b'\r' | b'\n');
        let lines = self.bytes.split_inclusive(is_line_end);
        lines.filter(move |line| line.last().is_some_and(is_line_end)).map(Line::parse)
    }

    fn get_results(&self) -> impl Iterator<Item = Result<(), Cause>> {
        self.get_lines().filter_map(|line| match line {
            Line::Ok => Some(Ok(())),
            Line::Error(cause) => Some(Err(cause)),
            _ => None,
        })
    }

    pub fn has_result(&self) -> bool {
        self.get_results().next().is_some()
    }

    pub fn is_ok(&self) -> bool {
        self.get_results().eq([Ok(())])
    }

    pub fn get_error(&self) -> Option<Cause> {
        self.get_results().next()?.err()
    }

    pub fn contains(&self, text: &str) -> bool {
        memchr::memmem::find(&self.bytes, text.as_bytes()).is_some()
    }

    /// The first value after `name:` that fully matches `pattern`, after whitespace around commas is removed.
    pub fn find_value(&self, name: &str, pattern: &str) -> Option<String> {
        let normalize_value =
            |value: &[u8]| String::from_utf8_lossy(value).split(',').map(str::trim).collect::<Vec<_>>().join(",");
        let values = self.get_lines().filter_map(|line| match line {
            Line::Info { name: actual, value } if actual == name.as_bytes() => Some(normalize_value(value)),
            _ => None,
        });
        find_full_match(values, pattern)
    }

    /// The first line without a prefix that fully matches `pattern`.
    pub fn find_text(&self, pattern: &str) -> Option<String> {
        let texts = self.get_lines().filter_map(|line| match line {
            Line::Text(text) if text != b"RING" => Some(String::from_utf8_lossy(text).into_owned()),
            _ => None,
        });
        find_full_match(texts, pattern)
    }

    /// Fails the test with this response unless `condition` holds.
    pub fn require_condition(&self, condition: bool) -> Result<(), TestFailure> {
        if condition && self.disruption.is_none() { Ok(()) } else { Err(TestFailure::Fail(self.describe_response())) }
    }

    pub fn require_ok(&self) -> Result<(), TestFailure> {
        self.require_condition(self.is_ok())
    }

    /// Requires a standard error result, which `COMMAND NOT SUPPORT` is not.
    pub fn require_error(&self) -> Result<(), TestFailure> {
        self.require_condition(self.get_error().is_some() && self.get_results().count() == 1 && self.contains("ERROR"))
    }

    /// Requires a matching value and `OK`.
    pub fn require_value(&self, name: &str, pattern: &str) -> Result<String, TestFailure> {
        self.require_ok()?;
        self.find_value(name, pattern).ok_or_else(|| TestFailure::Fail(self.describe_response()))
    }

    /// The command and its output, with control characters escaped.
    pub fn describe_response(&self) -> String {
        let output = match self.bytes.split_at_checked(MAX_DISPLAYED_BYTES) {
            Some((start, [_, ..])) => format!("{}…", escape_bytes(start)),
            _ if self.bytes.is_empty() => "nothing".to_owned(),
            _ => escape_bytes(&self.bytes),
        };
        let disruption = self.disruption.map_or_default(|disruption| format!(", and {disruption}"));
        format!("{} returned {output}{disruption}", self.command)
    }
}

fn find_full_match(mut texts: impl Iterator<Item = String>, pattern: &str) -> Option<String> {
    let regex = Regex::new(&format!("^(?:{pattern})$")).expect("a test's pattern is a valid regular expression");
    texts.find(|text| regex.is_match(text))
}

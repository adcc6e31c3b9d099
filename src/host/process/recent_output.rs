//! The last lines of a program's output, and the one among them that names its error.

use std::collections::VecDeque;
use std::sync::LazyLock;

use regex_lite::Regex;

use crate::base::limits;
use crate::base::text::truncate_text;

/// A Java stack trace has up to 1,024 frames below its error.
const KEPT_LINE_COUNT: usize = 1100;

/// In order of preference: what language runtimes print for an uncaught error, and then what programs log.
static ERROR_PATTERNS: LazyLock<[Regex; 3]> = LazyLock::new(|| {
    [
        r"^(panic: |fatal error: |Exception in thread |Unhandled exception|terminate called |Uncaught |PHP Fatal error)|^thread .* panicked at |^[\w.$]*(Error|Exception)( \[\w+\])?(:|$)|Assertion .* failed",
        r"(?i)\b(fatal|panic|critical)\b",
        r"(?i)\berror\b",
    ]
    .map(|pattern| Regex::new(pattern).expect("a valid pattern"))
});

#[derive(Default)]
pub struct RecentOutput(VecDeque<String>);

impl RecentOutput {
    pub fn add_line(&mut self, line: &str) {
        if self.0.len() == KEPT_LINE_COUNT {
            self.0.pop_front();
        }
        self.0.push_back(truncate_text(line, limits::PROGRAM_LOGGED_LINE_CHARACTERS));
    }

    pub fn get_last_lines(&self) -> Vec<&str> {
        self.0.iter().skip(self.0.len().saturating_sub(limits::PROGRAM_LAST_LINES)).map(String::as_str).collect()
    }

    /// Returns the last line that names an error, with the next line if the message continues there.
    pub fn find_error(&self) -> Option<String> {
        let index = ERROR_PATTERNS.iter().find_map(|pattern| self.0.iter().rposition(|line| pattern.is_match(line)))?;
        let line = &self.0[index];
        let is_continued = line.ends_with(':') || line.starts_with("terminate called ");
        Some(match self.0.get(index + 1).filter(|_| is_continued) {
            Some(next_line) => format!("{line} {}", next_line.trim_start()),
            None => line.clone(),
        })
    }
}

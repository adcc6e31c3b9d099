//! Reads everything that a program prints or logs, and dispatches each line to its consumers.

use std::collections::VecDeque;
use std::fs::File;
use std::path::PathBuf;

use regex_lite::Regex;

use super::child::{ChildProcess, LineReader, READ_SIZE};
use super::recent_output::RecentOutput;
use super::result_parser::{AnswerError, ResultParser};
use crate::base::limits;
use crate::base::text::truncate_text;

/// The minimum cost of a line in bytes, so that the output quota also bounds the number of short lines.
const MIN_LINE_COST: u64 = 64;

#[derive(Debug, thiserror::Error)]
pub enum OutputError {
    #[error(transparent)]
    InvalidAnswer(#[from] AnswerError),
    #[error("the program flooded its output, past the limit of {0} MiB")]
    Flood(u64),
}

pub struct OutputMonitor<'a> {
    pub results: ResultParser<'a>,
    pub recent_output: RecentOutput,
    /// The lines for the run's log that have not been taken yet.
    pub new_lines: VecDeque<String>,
    /// A reader is opened once its file exists.
    logs: Vec<(PathBuf, Option<LineReader>)>,
    search_pattern: Option<&'a Regex>,
    /// The text that the last capture group of `search_pattern` matched.
    pub search_result: Option<String>,
    /// The number of messages that the program may choose, which raises its output quota.
    pub chosen_message_count: usize,
    total_cost: u64,
    line_count: usize,
}

impl<'a> OutputMonitor<'a> {
    pub fn new(results: ResultParser<'a>, log_paths: impl Iterator<Item = PathBuf>) -> OutputMonitor<'a> {
        OutputMonitor {
            results,
            recent_output: RecentOutput::default(),
            new_lines: VecDeque::new(),
            logs: log_paths.map(|path| (path, None)).collect(),
            search_pattern: None,
            search_result: None,
            chosen_message_count: 0,
            total_cost: 0,
            line_count: 0,
        }
    }

    pub fn start_search(&mut self, pattern: Option<&'a Regex>) {
        self.search_pattern = pattern;
        self.search_result = None;
    }

    /// Reads each log file to its end.
    pub fn read_logs(&mut self) -> Result<(), OutputError> {
        for index in 0..self.logs.len() {
            loop {
                let (path, reader) = &mut self.logs[index];
                if reader.is_none() && path.is_file() {
                    *reader = File::open(path).ok().map(LineReader::from_log_file);
                }
                let mut lines = Vec::new();
                let byte_count = reader.as_mut().map_or(0, |reader| reader.read_lines(&mut lines));
                self.handle_lines(&lines, byte_count, false)?;
                if byte_count < READ_SIZE {
                    break;
                }
            }
        }
        Ok(())
    }

    /// Reads both streams of `child` once, and returns the number of bytes read.
    pub fn read_child(&mut self, child: &mut ChildProcess, is_answer_source: bool) -> Result<usize, OutputError> {
        let mut total_byte_count = 0;
        for (reader, may_have_answers) in [(&mut child.stderr, false), (&mut child.stdout, is_answer_source)] {
            total_byte_count += self.read_stream(reader, may_have_answers)?;
        }
        Ok(total_byte_count)
    }

    /// Reads once, and returns the number of bytes read.
    pub fn read_stream(&mut self, reader: &mut LineReader, may_have_answers: bool) -> Result<usize, OutputError> {
        let mut lines = Vec::new();
        let byte_count = reader.read_lines(&mut lines);
        self.handle_lines(&lines, byte_count, may_have_answers)?;
        Ok(byte_count)
    }

    /// Handles the unterminated lines of `child`, which a hang or a crash often leaves.
    pub fn flush_child(&mut self, child: &mut ChildProcess) {
        let mut lines = Vec::new();
        child.stderr.flush_line(&mut lines);
        child.stdout.flush_line(&mut lines);
        lines.iter().for_each(|line| self.handle_output(line));
    }

    fn handle_lines(&mut self, lines: &[String], byte_count: usize, may_have_answers: bool) -> Result<(), OutputError> {
        for line in lines {
            let is_answer = if may_have_answers { self.results.handle_answer(line) } else { Ok(false) };
            if !matches!(is_answer, Ok(true)) {
                self.handle_output(line);
            }
            is_answer?;
        }
        self.total_cost += (byte_count as u64).max(MIN_LINE_COST * lines.len() as u64);
        let message_count = (self.results.get_message_count() + self.chosen_message_count) as u64;
        let quota = limits::PROGRAM_OUTPUT_BYTES + limits::PROGRAM_OUTPUT_BYTES_PER_MESSAGE * message_count;
        if self.total_cost > quota { Err(OutputError::Flood(quota >> 20)) } else { Ok(()) }
    }

    fn handle_output(&mut self, line: &str) {
        self.results.handle_output(line);
        if let Some(captures) = self.search_pattern.and_then(|pattern| pattern.captures(line)) {
            self.search_result = captures.iter().flatten().last().map(|group| group.as_str().to_owned());
        }
        self.line_count += 1;
        if self.line_count <= limits::PROGRAM_LOGGED_LINES {
            self.new_lines.push_back(truncate_text(line, limits::PROGRAM_LOGGED_LINE_CHARACTERS));
        }
        self.recent_output.add_line(line);
    }
}

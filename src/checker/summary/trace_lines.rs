//! The bounded list of a trace's lines, in which consecutive reads or writes share a line.

use std::collections::VecDeque;

use super::trace::BYTES_SHOWN;
use crate::base::text::{escape_bytes, format_count};
use crate::base::time::{Span, Time};
use crate::event::{Event, Record, Side};

/// Reads or writes that are further apart get separate lines.
const MERGE_INTERVAL_MAX: Span = Span::millis(50);

#[derive(Clone)]
struct Transfer {
    side: Side,
    is_write: bool,
    end_time: Time,
    bytes: Vec<u8>,
}

#[derive(Clone)]
pub struct TraceLine {
    text: String,
    /// Set for AT traffic that may be merged.
    transfer: Option<Transfer>,
    /// It shows a submission or a fault, and is kept when the lines around it are omitted.
    is_essential: bool,
}

impl TraceLine {
    pub fn from_text(text: String) -> TraceLine {
        TraceLine { text, transfer: None, is_essential: false }
    }

    /// `text` is the formatted `record`.
    pub fn from_record(text: String, record: &Record<'_>) -> TraceLine {
        let transfer = match &record.event {
            Event::Tx { bytes } | Event::Rx { bytes } => Some(Transfer {
                side: record.side,
                is_write: matches!(record.event, Event::Tx { .. }),
                end_time: record.time,
                bytes: bytes.0.to_vec(),
            }),
            _ => None,
        };
        TraceLine {
            text,
            transfer,
            is_essential: matches!(record.event, Event::Submission { .. } | Event::Fault { .. }),
        }
    }

    fn is_continued_by(&self, next: &TraceLine) -> bool {
        self.transfer.as_ref().zip(next.transfer.as_ref()).is_some_and(|(first, second)| {
            first.side == second.side
                && first.is_write == second.is_write
                && second.end_time <= first.end_time + MERGE_INTERVAL_MAX
                && first.bytes.len() + second.bytes.len() <= BYTES_SHOWN
        })
    }

    fn append_transfer(&mut self, next: Transfer) {
        if let Some(transfer) = &mut self.transfer {
            self.text.truncate(self.text.len() - escape_bytes(&transfer.bytes).len());
            transfer.bytes.extend(next.bytes);
            transfer.end_time = next.end_time;
            self.text.push_str(&escape_bytes(&transfer.bytes));
        }
    }
}

#[derive(Default)]
pub struct Trace {
    pub lines_at_each_end: usize,
    /// How many lines the whole run had when this trace last got one.
    pub run_line_count: usize,
    start: VecDeque<TraceLine>,
    /// The essential lines between `start` and `end`, each with the number of lines omitted before it.
    middle: Vec<(usize, TraceLine)>,
    /// The number of lines omitted before `end`.
    omitted_count: usize,
    end: VecDeque<TraceLine>,
}

fn format_omission(count: usize) -> Option<String> {
    (count > 0).then(|| format!("{:>10} ({} omitted)", "…", format_count(count, "line")))
}

impl Trace {
    pub fn new(lines_at_each_end: usize) -> Trace {
        Trace { lines_at_each_end, ..Trace::default() }
    }

    pub fn is_empty(&self) -> bool {
        self.start.is_empty()
    }

    pub fn get_lines(&self) -> Vec<String> {
        let get_text = |line: &TraceLine| line.text.clone();
        let middle =
            self.middle.iter().flat_map(|(count, line)| format_omission(*count).into_iter().chain([get_text(line)]));
        let end = format_omission(self.omitted_count).into_iter().chain(self.end.iter().map(get_text));
        self.start.iter().map(get_text).chain(middle).chain(end).collect()
    }

    /// Returns whether `line` would be merged into the last line.
    pub fn is_continued_by(&self, line: &TraceLine) -> bool {
        let last_line = self.end.back().or(self.start.back().filter(|_| self.omitted_count == 0));
        last_line.is_some_and(|last_line| last_line.is_continued_by(line))
    }

    pub fn push_line(&mut self, line: TraceLine) {
        if self.is_continued_by(&line) {
            if let Some((last_line, transfer)) = self.end.back_mut().or(self.start.back_mut()).zip(line.transfer) {
                last_line.append_transfer(transfer);
            }
        } else if self.start.len() < self.lines_at_each_end {
            self.start.push_back(line);
        } else {
            self.end.push_back(line);
            self.shorten_end(self.lines_at_each_end);
        }
    }

    /// Returns the number of lines, with the omitted ones, of a trace that has no essential lines.
    pub fn count_lines(&self) -> usize {
        self.start.len() + self.omitted_count + self.end.len()
    }

    /// Marks the lines that the run has had since this trace's last one, given that it now has `run_line_count`.
    pub fn mark_gap(&mut self, run_line_count: usize) {
        if let Some(text) = format_omission(run_line_count.saturating_sub(self.run_line_count))
            && !self.is_empty()
        {
            self.push_line(TraceLine::from_text(text));
        }
    }

    /// Appends `other`, which has no essential lines, with its count of omitted lines.
    pub fn append_trace(&mut self, other: &Trace) {
        other.start.iter().for_each(|line| self.push_line(line.clone()));
        if other.omitted_count > 0 {
            self.shorten_end(0);
            self.omitted_count += other.omitted_count;
        }
        other.end.iter().for_each(|line| self.push_line(line.clone()));
    }

    /// Discards all but the last `count` lines, with no marker. `count` is at most `lines_at_each_end`.
    pub fn keep_last_lines(&mut self, count: usize) {
        self.start.append(&mut self.end);
        self.start.drain(..self.start.len().saturating_sub(count));
        self.middle.clear();
        self.omitted_count = 0;
    }

    fn shorten_end(&mut self, length: usize) {
        for line in self.end.drain(..self.end.len().saturating_sub(length)) {
            if line.is_essential && self.middle.len() < self.lines_at_each_end {
                self.middle.push((std::mem::take(&mut self.omitted_count), line));
            } else {
                self.omitted_count += 1;
            }
        }
    }
}

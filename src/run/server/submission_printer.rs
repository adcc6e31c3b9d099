//! Prints each message when the network receives it, and each fault.

use std::io::{self, Write};

use crate::base::text::escape_control_chars;
use crate::checker::recorder::EventSink;
use crate::checker::summary::format_event;
use crate::config::profile::Outcome;
use crate::event::{Event, Record, Side, Stage, UnmatchedPart};
use crate::protocol::pdu::{Joiner, Layout, UserData};

pub struct SubmissionPrinter<W> {
    writer: W,
    joiner: Joiner,
    /// The part that was last forwarded to the real modem.
    forwarded_part: Option<UnmatchedPart>,
}

impl<W: Write> SubmissionPrinter<W> {
    pub fn new(writer: W) -> SubmissionPrinter<W> {
        SubmissionPrinter { writer, joiner: Joiner::default(), forwarded_part: None }
    }

    fn print_part(
        &mut self,
        record: &Record<'_>,
        part: &UnmatchedPart,
        accepted: bool,
        remark: &str,
    ) -> io::Result<()> {
        let at = record.time;
        let UnmatchedPart { to, text, concat } = part;
        let verb = if accepted { "sent" } else { "not sent" };
        let Some(concat) = concat.filter(|concat| concat.total > 1) else {
            return writeln!(self.writer, "{at:>10} {verb} to {to}{remark}: {}", escape_control_chars(text));
        };
        write!(self.writer, "{at:>10} part {} of {} {verb} to {to}{remark}", concat.sequence, concat.total)?;
        match UserData::text(text, Layout::of(text).alphabet, Some(concat)) {
            Ok(data) if accepted => match self.joiner.push(*to, &data) {
                Some(full_text) => writeln!(self.writer, ", which completes: {}", escape_control_chars(&full_text)),
                None => writeln!(self.writer),
            },
            _ => writeln!(self.writer, ": {}", escape_control_chars(text)),
        }
    }

    fn print_event(&mut self, record: &Record<'_>) -> io::Result<()> {
        let at = record.time;
        match &record.event {
            Event::Submission { accepted: None, unmatched_part, .. } => {
                self.forwarded_part = unmatched_part.as_deref().cloned()
            }
            Event::Submission { accepted: Some(accepted), unmatched_part: Some(part), outcome, .. } => {
                let remark = if *outcome == Outcome::Ok { String::new() } else { format!(" ({outcome})") };
                self.print_part(record, part, *accepted, &remark)?;
            }
            Event::Result { cause: Some(cause), .. } if record.side == Side::Real => {
                writeln!(self.writer, "{at:>10} the real modem does not confirm it: {}", cause.in_words())?;
            }
            Event::Result { stage: Stage::Submitted | Stage::Late, .. } => {
                if let Some(part) = self.forwarded_part.take() {
                    self.print_part(record, &part, true, " (real)")?;
                }
            }
            Event::Malformed { reason } => {
                writeln!(self.writer, "{at:>10} protocol fault: a submission {}", escape_control_chars(reason))?
            }
            Event::Interrupted { elapsed } => {
                writeln!(self.writer, "{at:>10} more input {elapsed} after Ctrl-Z, and no result yet")?
            }
            Event::Call { number: Some(number), result: Some(result) } => {
                writeln!(self.writer, "{at:>10} call to {number}: {result}")?
            }
            Event::PortOpened {} if record.side == Side::Real => {}
            Event::Fault { .. }
            | Event::Call { .. }
            | Event::Control { .. }
            | Event::UnknownCommand { .. }
            | Event::PortLost {}
            | Event::PortOpened {}
            | Event::BenchError { .. }
            | Event::Note { .. } => {
                if let Some(line) = format_event(record, false) {
                    writeln!(self.writer, "{line}")?;
                }
            }
            _ => {}
        }
        Ok(())
    }
}

/// Write errors are ignored, so that a closed pipe does not stop the server.
impl<W: Write> EventSink for SubmissionPrinter<W> {
    fn handle_record(&mut self, record: &Record<'_>) {
        _ = self.print_event(record);
    }

    fn flush(&mut self) -> io::Result<()> {
        _ = self.writer.flush();
        Ok(())
    }
}

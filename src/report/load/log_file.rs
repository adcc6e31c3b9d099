//! One open log: its header, its messages and its events.

use std::path::Path;

use super::SkippedInputs;
use super::spill_file::MessageSpillFile;
use crate::base::parse::InputError;
use crate::base::time::parse_unix_seconds;
use crate::config::scenario::{MessageId, is_reserved_test_number};
use crate::event::Record;
use crate::event::log::{LogFooter, LogHeader, LogReader};
use crate::protocol::pdu::Address;
use crate::report::Redaction;

pub struct LogFile<'a> {
    pub path: &'a Path,
    /// For a very large run, it contains only the first messages.
    pub header: LogHeader<'static>,
    /// The other messages.
    pub spill_file: MessageSpillFile,
}

impl LogFile<'_> {
    pub fn open(path: &Path, keeps_texts: bool) -> Result<(LogFile<'_>, LogReader), InputError> {
        let mut spill_file = MessageSpillFile::new(keeps_texts);
        let (header, reader) = LogReader::open_with_filter(path, &mut |header, index, message| {
            spill_file.filter_message(header, index, message)
        })?;
        spill_file.finish_writing().map_err(|error| {
            InputError::from_location(
                path.display(),
                format_args!("its texts cannot be written to a temporary file: {error}"),
            )
        })?;
        Ok((LogFile { path, header, spill_file }, reader))
    }

    /// Returns the recipient and the text of message `id`.
    pub fn get_message(&self, id: MessageId) -> Option<(Address, String)> {
        let kept_messages = &self.header.scenario.messages;
        match kept_messages.get(id.index()) {
            Some(message) => Some((message.to, message.text.clone())),
            None => self.spill_file.read_message(id.index() - kept_messages.len()),
        }
    }

    pub fn get_message_count(&self) -> usize {
        self.header.scenario.messages.len() + self.spill_file.recipients.len()
    }

    pub fn get_redaction(&self) -> Redaction {
        if self.spill_file.recipients.iter().all(is_reserved_test_number) {
            Redaction::for_log(&self.header)
        } else {
            Redaction::On
        }
    }

    /// Returns the start of the run in seconds since 1970.
    pub fn get_start_timestamp(&self) -> Option<u64> {
        parse_unix_seconds(&self.header.date)
    }
}

/// The lines of a log after its header.
pub struct EventStream<'a> {
    path: &'a Path,
    reader: LogReader,
    skipped_inputs: &'a mut SkippedInputs,
}

impl<'a> EventStream<'a> {
    pub(super) fn new(path: &'a Path, reader: LogReader, skipped_inputs: &'a mut SkippedInputs) -> EventStream<'a> {
        EventStream { path, reader, skipped_inputs }
    }

    /// Passes each event up to the first damaged line to `handle_record`. Returns the footer if the log is complete.
    pub fn for_each(mut self, handle_record: impl FnMut(Record<'static>)) -> Option<LogFooter> {
        let reason = match self.reader.for_each(handle_record) {
            Ok(Some(footer)) => return Some(footer),
            Ok(None) => format!(
                "{}: the log is cut short or still being written, so the run's end is left out",
                self.path.display()
            ),
            Err(error) => format!("{error}; this line and all after it are left out"),
        };
        self.skipped_inputs.add_reason(reason);
        None
    }
}

//! Writes a log whose messages are not known until its events have been written, in bounded memory.

use std::fs::File;
use std::io::{self, BufWriter, Seek, Write};
use std::path::Path;

use serde::Serialize;

use super::checksum::Checksum;
use super::header_reader::MESSAGE_ARRAY_SUFFIX;
use super::writer::{BUFFER_BYTES, NamedLine};
use super::{LogHeader, line};
use crate::base::limits;
use crate::config::scenario::Message;
use crate::event::Record;

/// Holds the messages and the events in two temporary files.
pub struct LogSpool {
    messages: BufWriter<File>,
    events: BufWriter<File>,
    message_count: usize,
    message_bytes: u64,
    checksum: Checksum,
    line: Vec<u8>,
    scratch_buffer: Vec<u8>,
}

impl LogSpool {
    /// Creates the temporary files in `directory`.
    pub fn new(directory: &Path) -> io::Result<LogSpool> {
        let create_file = || tempfile::tempfile_in(directory).map(|file| BufWriter::with_capacity(BUFFER_BYTES, file));
        Ok(LogSpool {
            messages: create_file()?,
            events: create_file()?,
            message_count: 0,
            message_bytes: 0,
            checksum: Checksum::default(),
            line: Vec::new(),
            scratch_buffer: Vec::new(),
        })
    }

    /// Appends the next message of the scenario.
    pub fn write_message(&mut self, message: &Message) -> io::Result<()> {
        self.line.clear();
        serde_json::to_writer(&mut self.line, message)?;
        self.checksum.add_message(self.message_count, &self.line)?;
        if self.message_count > 0 {
            self.messages.write_all(b",")?;
        }
        self.message_count += 1;
        self.message_bytes += self.line.len() as u64 + 1;
        if self.message_bytes > limits::LOG_HEADER_BYTES - limits::LOG_LINE_BYTES {
            let limit = limits::LOG_HEADER_BYTES >> 20;
            return Err(io::Error::other(format!("its messages are over the limit of {limit} MiB for a first line")));
        }
        self.messages.write_all(&self.line)
    }

    pub fn write_record(&mut self, record: &Record<'_>) -> io::Result<()> {
        self.checksum.add_record(record);
        self.line.clear();
        line::write_record(record, &mut self.scratch_buffer, &mut self.line);
        self.line.push(b'\n');
        self.events.write_all(&self.line)
    }

    /// Writes the complete log to `file`. The scenario of `header` must be empty, and `summary` must have a `digest`.
    pub fn write_log(mut self, mut file: &File, header: &LogHeader<'_>, summary: impl Serialize) -> io::Result<()> {
        let header_line = serde_json::to_vec(&NamedLine { event: "start", fields: header, checksum: None })?;
        self.checksum.add_header(&header_line)?;
        file.write_all(header_line.trim_suffix(MESSAGE_ARRAY_SUFFIX))?;
        append_file(self.messages, file)?;
        file.write_all(&[MESSAGE_ARRAY_SUFFIX, b"\n"].concat())?;
        append_file(self.events, file)?;
        let mut footer_line = serde_json::to_vec(&NamedLine::make_footer(summary, &mut self.checksum)?)?;
        footer_line.push(b'\n');
        file.write_all(&footer_line)
    }
}

fn append_file(source: BufWriter<File>, mut destination: &File) -> io::Result<()> {
    let mut source = source.into_inner()?;
    source.rewind()?;
    io::copy(&mut source, &mut destination).map(drop)
}

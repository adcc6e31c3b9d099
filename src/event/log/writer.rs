//! Writes a log to an open file. `host::fs::log_file` creates that file.

use std::borrow::Cow;
use std::fs::File;
use std::io::{self, BufWriter, ErrorKind, Write};
use std::path::{Path, PathBuf};

use serde::Serialize;

use super::checksum::Checksum;
use super::{LogHeader, line};
use crate::base::parse::InputError;
use crate::config::scenario::Scenario;
use crate::event::digest::Digest;
use crate::event::{EventSink, Record};

pub(super) const BUFFER_BYTES: usize = 128 << 10;

pub struct LogWriter {
    path: PathBuf,
    file: BufWriter<File>,
    checksum: Checksum,
    /// The first write error. Nothing is written after it, so that the log has no gap.
    error: Option<InputError>,
    line: Vec<u8>,
    scratch_buffer: Vec<u8>,
}

/// The header or the footer as it is stored.
#[derive(Serialize)]
pub(super) struct NamedLine<T> {
    pub event: &'static str,
    #[serde(flatten)]
    pub fields: T,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub checksum: Option<Digest>,
}

impl<T: Serialize> NamedLine<T> {
    /// Adds `summary` to `checksum`, and returns the footer with both.
    pub fn make_footer(summary: T, checksum: &mut Checksum) -> serde_json::Result<NamedLine<T>> {
        let footer = NamedLine { event: "end", fields: summary, checksum: None };
        checksum.add_footer(&serde_json::to_vec(&footer)?)?;
        Ok(NamedLine { checksum: Some(checksum.get_value()), ..footer })
    }
}

impl LogWriter {
    /// Writes `header` to `file`, which is empty and has or will have the name `path`.
    pub fn new(path: &Path, file: File, header: &LogHeader<'_>) -> io::Result<LogWriter> {
        let mut writer = LogWriter {
            path: path.to_owned(),
            file: BufWriter::with_capacity(BUFFER_BYTES, file),
            checksum: compute_header_checksum(header)?,
            error: None,
            line: Vec::new(),
            scratch_buffer: Vec::new(),
        };
        writer.write_named_line(&NamedLine { event: "start", fields: header, checksum: None })?;
        Ok(writer)
    }

    /// Describes an `error` in creating or writing the log at `path`.
    pub fn make_error(path: &Path, error: &io::Error) -> InputError {
        match error.kind() {
            ErrorKind::AlreadyExists => {
                InputError::from_location(path.display(), "exists, and a log is never overwritten")
            }
            _ => InputError::from_location(path.display(), format_args!("the log cannot be written: {error}")),
        }
    }

    pub fn get_path(&self) -> &Path {
        &self.path
    }

    /// Writes the footer: the fields of `summary`, which must include `digest`, and the checksum.
    pub fn finish_log(&mut self, summary: impl Serialize) -> io::Result<()> {
        self.flush()?;
        let result = self.write_footer(summary);
        self.store_error(result);
        self.flush()
    }

    fn write_footer(&mut self, summary: impl Serialize) -> io::Result<()> {
        let footer = NamedLine::make_footer(summary, &mut self.checksum)?;
        self.write_named_line(&footer)
    }

    fn write_named_line(&mut self, line: &NamedLine<impl Serialize>) -> io::Result<()> {
        serde_json::to_writer(&mut self.file, line)?;
        self.file.write_all(b"\n")?;
        self.file.flush()
    }

    fn store_error(&mut self, result: io::Result<()>) {
        if let Err(error) = result {
            self.error = Some(LogWriter::make_error(&self.path, &error));
        }
    }
}

/// Serializes one message at a time, so that a large header is never in memory as a whole.
fn compute_header_checksum(header: &LogHeader<'_>) -> serde_json::Result<Checksum> {
    let mut checksum = Checksum::default();
    let scenario = Scenario { messages: Vec::new(), incoming: header.scenario.incoming.clone() };
    let fields = LogHeader { scenario: Cow::Owned(scenario), ..header.clone() };
    checksum.add_header(&serde_json::to_vec(&NamedLine { event: "start", fields, checksum: None })?)?;
    for (index, message) in header.scenario.messages.iter().enumerate() {
        checksum.add_message(index, &serde_json::to_vec(message)?)?;
    }
    Ok(checksum)
}

impl EventSink for LogWriter {
    fn handle_record(&mut self, record: &Record<'_>) {
        if self.error.is_none() {
            self.checksum.add_record(record);
            self.line.clear();
            line::write_record(record, &mut self.scratch_buffer, &mut self.line);
            self.line.push(b'\n');
            let result = self.file.write_all(&self.line);
            self.store_error(result);
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        if self.error.is_none() {
            let result = self.file.flush();
            self.store_error(result);
        }
        match &self.error {
            Some(error) => Err(io::Error::other(error.clone())),
            None => Ok(()),
        }
    }
}

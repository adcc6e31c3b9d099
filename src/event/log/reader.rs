//! Reads a log sequentially.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::Path;
use std::thread;

use encoding_rs_io::{DecodeReaderBytes, DecodeReaderBytesBuilder};

use super::checksum::Checksum;
use super::entry::{Entry, EntryParser};
use super::header_reader::MessageFilter;
use super::{Kind, LogFooter, LogHeader, line};
use crate::base::limits;
use crate::base::parse::InputError;
use crate::event::Record;

const BUFFER_BYTES: usize = 128 << 10;
/// The header must have its `event` key within this many bytes.
const HEADER_PREFIX_BYTES: u64 = 1 << 20;
/// Parsing is most of the work, so `CHUNKS_IN_FLIGHT` chunks of this size are parsed ahead on other threads.
const CHUNK_BYTES: u64 = 1 << 20;
const CHUNKS_IN_FLIGHT: usize = 3;
/// Spare capacity for the line that crosses the end of a chunk.
const CHUNK_SLACK_BYTES: usize = 4 << 10;
const TYPICAL_LINE_BYTES: usize = 64;

/// The entries of a chunk up to its first invalid line.
struct ParsedChunk {
    entries: Vec<Entry>,
    error: Option<InputError>,
}

pub struct LogReader {
    pub(super) parser: EntryParser,
    pub(super) line: Vec<u8>,
    /// The checksum of the lines before the footer.
    pub(super) checksum: Checksum,
    file: BufReader<DecodeReaderBytes<File, Vec<u8>>>,
    footer: Option<LogFooter>,
}

impl LogReader {
    /// Opens the log at `path` and reads its header.
    pub fn open(path: &Path) -> Result<(LogHeader<'static>, LogReader), InputError> {
        LogReader::open_with_filter(path, &mut |_, _, message| Some(message))
    }

    /// Like `open`, but the messages of a long header pass through `filter`.
    pub fn open_with_filter(
        path: &Path,
        filter: MessageFilter<'_>,
    ) -> Result<(LogHeader<'static>, LogReader), InputError> {
        let (mut header, reader) = LogReader::open_at_first_event(path, &mut |header, index, message| {
            if header.run_config.sender_chooses_messages() { Some(message) } else { filter(header, index, message) }
        })?;
        // A pipe cannot be read twice.
        if header.run_config.sender_chooses_messages() && header.kind != Kind::Sweep && path.is_file() {
            header.load_declared_messages(LogReader::open_at_first_event(path, &mut |_, _, _| None)?.1);
        }
        Ok((header, reader))
    }

    fn open_at_first_event(
        path: &Path,
        filter: MessageFilter<'_>,
    ) -> Result<(LogHeader<'static>, LogReader), InputError> {
        let mut reader = LogReader::new(path)?;
        if !reader.detect_header()? {
            return Err(InputError::from_location(
                path.display(),
                "is not a gsmrig log: it does not begin with a `start` event",
            ));
        }
        let header = reader.read_header(path, filter)?;
        reader.parser.skips_unknown_events = header.is_from_later_version();
        Ok((header, reader))
    }

    /// Whether the file at `path` starts like a log. The rest of it may be damaged.
    pub fn is_log(path: &Path) -> Result<bool, InputError> {
        LogReader::new(path)?.detect_header()
    }

    fn new(path: &Path) -> Result<LogReader, InputError> {
        let file_name = path.display().to_string();
        let file = File::open(path).map_err(|error| InputError::from_read_error(&file_name, error))?;
        let decoder = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(file);
        Ok(LogReader {
            parser: EntryParser { file_name, line_number: 0, skips_unknown_events: false },
            line: Vec::new(),
            checksum: Checksum::default(),
            file: BufReader::with_capacity(BUFFER_BYTES, decoder),
            footer: None,
        })
    }

    /// Reads the start of the first non-blank line, and returns whether it is a `start` event.
    fn detect_header(&mut self) -> Result<bool, InputError> {
        let mut prefix = (&mut self.file).take(HEADER_PREFIX_BYTES);
        while self.line.trim_ascii().is_empty() {
            let result = prefix.read_until(b'\n', &mut self.line);
            if result.map_err(|error| InputError::from_read_error(&self.parser.file_name, error))? == 0 {
                break;
            }
            self.parser.line_number += 1;
        }
        let text = String::from_utf8_lossy(&self.line);
        Ok(text.trim_start().starts_with('{') && line::find_event_name(&text) == Some("start"))
    }

    /// Returns the next event, or `None` at the end of the file.
    pub fn read_record(&mut self) -> Result<Option<Record<'static>>, InputError> {
        loop {
            self.line.clear();
            self.extend_line(limits::LOG_LINE_BYTES + 1)?;
            if self.line.is_empty() {
                return Ok(None);
            }
            match self.parser.parse_next_line(&self.line) {
                Ok(Some(entry)) => {
                    if let Some(record) = self.handle_entry(entry) {
                        return Ok(Some(record));
                    }
                }
                Ok(None) => {}
                Err(error) => return self.handle_error(error).map(|()| None),
            }
        }
    }

    pub fn has_footer(&self) -> bool {
        self.footer.is_some()
    }

    /// Returns the footer once all events have been read, or `None` if the log is truncated.
    pub fn take_footer(&mut self) -> Option<LogFooter> {
        self.footer.take()
    }

    /// Passes each remaining event to `handle_record`. Returns the footer, or `None` if the log is truncated.
    pub fn for_each(
        &mut self,
        mut handle_record: impl FnMut(Record<'static>),
    ) -> Result<Option<LogFooter>, InputError> {
        thread::scope(|scope| {
            let mut workers = VecDeque::new();
            let mut is_end_of_file = false;
            loop {
                while workers.len() < CHUNKS_IN_FLIGHT && !is_end_of_file {
                    let parser = self.parser.clone();
                    let chunk = self.read_chunk()?;
                    is_end_of_file = (chunk.len() as u64) < CHUNK_BYTES;
                    let worker = thread::Builder::new().spawn_scoped(scope, move || parse_chunk(parser, &chunk));
                    workers.push_back(worker.map_err(|error| InputError::from_read_error(&self.parser, error))?);
                }
                let Some(worker) = workers.pop_front() else { return Ok(()) };
                let chunk = worker.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
                chunk.entries.into_iter().filter_map(|entry| self.handle_entry(entry)).for_each(&mut handle_record);
                if let Some(error) = chunk.error {
                    return self.handle_error(error);
                }
            }
        })?;
        Ok(self.take_footer())
    }

    /// Returns the file name and the number of the line that was read last.
    pub fn get_location(&self) -> String {
        self.parser.to_string()
    }

    /// Returns the record of `entry` if it is an event before the footer.
    #[inline]
    fn handle_entry(&mut self, entry: Entry) -> Option<Record<'static>> {
        match (entry, &mut self.footer) {
            (_, Some(footer)) => footer.has_trailing_entries = true,
            (Entry::Event(record), None) => {
                self.checksum.add_record(&record);
                return Some(record);
            }
            (Entry::Footer(mut footer), None) => {
                footer.computed_checksum.add(self.checksum.get_value());
                self.footer = Some(*footer);
            }
        }
        None
    }

    /// Ignores an invalid line after the footer, where the log is already complete.
    fn handle_error(&self, error: InputError) -> Result<(), InputError> {
        if self.footer.is_some() { Ok(()) } else { Err(error) }
    }

    /// Reads `CHUNK_BYTES`, and then up to the end of the line.
    fn read_chunk(&mut self) -> Result<Vec<u8>, InputError> {
        self.line = Vec::with_capacity(CHUNK_BYTES as usize + CHUNK_SLACK_BYTES);
        let result = (&mut self.file).take(CHUNK_BYTES).read_to_end(&mut self.line);
        result.map_err(|error| InputError::from_read_error(&self.parser, error))?;
        self.extend_line(limits::LOG_LINE_BYTES + 1)?;
        self.parser.line_number += memchr::memchr_iter(b'\n', &self.line).count() as u64;
        Ok(std::mem::take(&mut self.line))
    }

    /// Appends up to `max_bytes` of the current line to `self.line`. Returns whether the line may have more.
    pub(super) fn extend_line(&mut self, max_bytes: u64) -> Result<bool, InputError> {
        if self.line.ends_with(b"\n") {
            return Ok(false);
        }
        let result = (&mut self.file).take(max_bytes).read_until(b'\n', &mut self.line);
        let byte_count = result.map_err(|error| InputError::from_read_error(&self.parser, error))?;
        Ok(byte_count as u64 == max_bytes && !self.line.ends_with(b"\n"))
    }
}

fn parse_chunk(mut parser: EntryParser, mut unparsed: &[u8]) -> ParsedChunk {
    let mut entries = Vec::with_capacity(unparsed.len() / TYPICAL_LINE_BYTES);
    while !unparsed.is_empty() {
        let line_length = memchr::memchr(b'\n', unparsed).map_or(unparsed.len(), |offset| offset + 1);
        match parser.parse_next_line(&unparsed[..line_length]) {
            Ok(entry) => entries.extend(entry),
            Err(error) => return ParsedChunk { entries, error: Some(error) },
        }
        unparsed = &unparsed[line_length..];
    }
    ParsedChunk { entries, error: None }
}

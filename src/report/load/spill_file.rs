//! Stores the messages of a very large run in a temporary file. Only their recipients and lengths stay in memory.

use std::cell::RefCell;
use std::fs::File;
use std::io::{self, BufReader, BufWriter, Read, Seek, Write};

use crate::config::scenario::Message;
use crate::event::log::{Kind, LogHeader};
use crate::protocol::pdu::Address;

/// This many messages stay in the scenario.
const MAX_KEPT_MESSAGES: usize = 10_000;

#[derive(Default)]
pub struct MessageSpillFile {
    pub recipients: Vec<Address>,
    /// The offset of the end of each text in the file.
    end_offsets: Vec<u64>,
    keeps_texts: bool,
    /// It is created with the first text.
    writer: Option<io::Result<BufWriter<File>>>,
    reader: Option<RefCell<TextReader>>,
}

/// Reads are mostly sequential, so relative seeks keep the buffer.
struct TextReader {
    file: BufReader<File>,
    offset: u64,
}

impl MessageSpillFile {
    pub fn new(keeps_texts: bool) -> MessageSpillFile {
        MessageSpillFile { keeps_texts, ..MessageSpillFile::default() }
    }

    /// Returns `message` if it stays in the scenario, and stores it otherwise. The messages of an external sender
    /// all stay, because the checker compares their texts, unless an import has already attributed its submissions.
    pub fn filter_message(&mut self, header: &LogHeader<'_>, index: usize, message: Message) -> Option<Message> {
        if index < MAX_KEPT_MESSAGES || header.run_config.external_sender.is_some() && header.kind != Kind::Import {
            return Some(message);
        }
        self.recipients.push(message.to);
        self.end_offsets.push(self.end_offsets.last().unwrap_or(&0) + message.text.len() as u64);
        if self.keeps_texts
            && let Ok(writer) = self.writer.get_or_insert_with(|| tempfile::tempfile().map(BufWriter::new))
            && let Err(error) = writer.write_all(message.text.as_bytes())
        {
            self.writer = Some(Err(error));
        }
        None
    }

    /// Must be called after the last message.
    pub fn finish_writing(&mut self) -> io::Result<()> {
        if let Some(writer) = self.writer.take().transpose()? {
            let offset = self.get_start_offset(self.end_offsets.len());
            self.reader = Some(RefCell::new(TextReader { file: BufReader::new(writer.into_inner()?), offset }));
        }
        Ok(())
    }

    pub fn get_text_lengths(&self) -> impl Iterator<Item = u32> {
        (0..self.end_offsets.len()).map(|index| (self.end_offsets[index] - self.get_start_offset(index)) as u32)
    }

    fn get_start_offset(&self, index: usize) -> u64 {
        index.checked_sub(1).map_or(0, |previous_index| self.end_offsets[previous_index])
    }

    /// Returns the recipient and the text of the stored message at `index`.
    pub fn read_message(&self, index: usize) -> Option<(Address, String)> {
        let end_offset = *self.end_offsets.get(index)?;
        let start_offset = self.get_start_offset(index);
        let TextReader { file, offset } = &mut *self.reader.as_ref()?.borrow_mut();
        let mut bytes = vec![0; (end_offset - start_offset) as usize];
        let result =
            file.seek_relative(start_offset as i64 - *offset as i64).and_then(|()| file.read_exact(&mut bytes));
        *offset = if result.is_ok() { end_offset } else { file.stream_position().ok()? };
        result.ok()?;
        Some((self.recipients[index], simdutf8::basic::from_utf8(&bytes).ok()?.to_owned()))
    }
}

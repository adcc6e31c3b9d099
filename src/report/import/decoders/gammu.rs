//! The debug log of gammu and gammu-smsd, in which each frame is a header and a hex dump:
//!
//! ```text
//! Mon 2024/01/15 12:00:06 gammu-smsd[812]: gammu: SENDING frame type 0x00/length 0x03/3
//! Mon 2024/01/15 12:00:06 gammu-smsd[812]: gammu: 41A|54T|0D                            AT.
//! ```

use super::{DecodedLine, Decoder, Traffic, parse_line_timestamp, split_around};
use crate::base::limits;
use crate::protocol::at::parse_decimal;

/// Each byte of a dump takes two hex digits, the character, and a separator.
const CELL_WIDTH: usize = 4;
const CELLS_PER_LINE: usize = 16;

#[derive(Default)]
struct ProcessState {
    process_id: Vec<u8>,
    frame: Vec<u8>,
    /// The length of the frame whose dump is incomplete.
    frame_length: Option<usize>,
    is_write: bool,
    /// After a prompt, gammu keeps its receive buffer, and dumps it again as the start of the next frame.
    prompt_frame: Vec<u8>,
    /// After an unexpected frame, gammu dumps the last frame of each direction again.
    is_next_read_repeated: bool,
}

#[derive(Default)]
pub struct GammuDecoder {
    processes: Vec<ProcessState>,
}

/// Returns the id of the process, if the line has one, and the text after the line's header.
fn split_header(line: &[u8]) -> (&[u8], &[u8]) {
    if let Some((header, text)) = split_around(line, b"]: gammu: ") {
        return (header.rsplit(|&byte| byte == b'[').next().unwrap_or_default(), text);
    }
    // The name of the weekday before the date depends on the locale.
    let has_date = |header: &[u8]| matches!(header, [.., b'/', _, _, b' ', _, _, b':', _, _, b':', _, _]);
    (b"", split_around(line, b": ").filter(|(header, _)| has_date(header)).map_or(line, |(_, text)| text))
}

impl ProcessState {
    /// Appends one line of the dump. Returns `None`, and appends nothing, if `text` is not the next one.
    fn append_dump(&mut self, text: &[u8], frame_length: usize) -> Option<()> {
        let cell_count = (frame_length - self.frame.len()).min(CELLS_PER_LINE);
        let mut bytes = [0; CELLS_PER_LINE];
        for (index, byte) in bytes[..cell_count].iter_mut().enumerate() {
            let offset = index * CELL_WIDTH;
            let get_digit = |offset: usize| char::from(*text.get(offset)?).to_digit(16);
            *byte = (get_digit(offset)? << 4 | get_digit(offset + 1)?) as u8;
            if (index + 1 < cell_count) != (text.get(offset + CELL_WIDTH - 1) == Some(&b'|')) {
                return None;
            }
        }
        self.frame.extend_from_slice(&bytes[..cell_count]);
        Some(())
    }

    fn complete_frame(&mut self) -> Option<Traffic<'_>> {
        self.frame_length = None;
        if self.is_write {
            return Some(Traffic::Write(&self.frame));
        }
        if std::mem::take(&mut self.is_next_read_repeated) {
            return None;
        }
        let is_extension = self.frame.starts_with(&self.prompt_frame) && self.frame.len() > self.prompt_frame.len();
        let repeated_length = if is_extension { self.prompt_frame.len() } else { 0 };
        self.prompt_frame.clear();
        if self.frame.ends_with(b"> ") {
            self.prompt_frame.extend_from_slice(&self.frame);
        }
        Some(Traffic::Read(&self.frame[repeated_length..]))
    }

    fn decode_text(&mut self, text: &[u8]) -> Option<Traffic<'_>> {
        if let Some(frame_length) = self.frame_length
            && self.append_dump(text, frame_length).is_some()
        {
            return if self.frame.len() == frame_length { self.complete_frame() } else { None };
        }
        let is_write = text.starts_with(b"SENDING frame");
        if is_write || text.starts_with(b"RECEIVED frame") {
            let length = text.trim_ascii_end().rsplit(|&byte| byte == b'/').next().and_then(parse_decimal);
            let length =
                length.map(|length| length as usize).filter(|length| (1..=limits::IMPORT_LINE_BYTES).contains(length));
            self.is_write = is_write;
            self.frame.clear();
            return std::mem::replace(&mut self.frame_length, length).map(|_| Traffic::Damaged);
        }
        self.is_next_read_repeated |= text.starts_with(b"LAST SENT frame");
        let is_write_error = text.starts_with(b"[System error") && split_around(text, b"_write, ").is_some();
        is_write_error.then_some(Traffic::PortError)
    }
}

impl Decoder for GammuDecoder {
    fn decode_line<'a>(&'a mut self, line: &'a [u8]) -> Option<DecodedLine<'a>> {
        let (process_id, text) = split_header(line);
        let index = match self.processes.iter().rposition(|process| process.process_id == process_id) {
            Some(index) => index,
            None => {
                self.processes.drain(..(self.processes.len() + 1).saturating_sub(limits::IMPORT_CHANNELS));
                self.processes.push(ProcessState { process_id: process_id.to_vec(), ..ProcessState::default() });
                self.processes.len() - 1
            }
        };
        let traffic = self.processes[index].decode_text(text)?;
        let header = &line[..line.len() - text.len()];
        let timestamp = parse_line_timestamp(header).or_else(|| parse_line_timestamp(split_around(header, b" ")?.1));
        Some(DecodedLine { channel: process_id, timestamp, traffic })
    }
}

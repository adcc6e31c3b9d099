//! Messages from a CSV or TSV file with the columns `to` and `text`, and optionally `at`.

use std::fmt::Display;

use ::csv::{ReaderBuilder, StringRecord};

use super::{Message, check_part_count};
use crate::base::limits;
use crate::base::parse::{InputError, SourceFile};
use crate::base::time::Span;
use crate::protocol::pdu::Address;

const DELIMITERS: [u8; 4] = *b",;\t|";
/// The header may follow a title or notes, within this number of rows.
const HEADER_ROWS_MAX: usize = 20;
/// Digits inside a quoted field count as a recipient from this length, which excludes dates and most measurements.
const RECIPIENT_DIGITS_MIN: usize = 9;

#[derive(Debug, thiserror::Error)]
enum RowError {
    #[error("a quote opens in this row and never closes")]
    UnclosedQuote,
    #[error(
        "a quote opens in this row, and the next quote, on line {line}, does not end a cell: \
         close the quote, and write a quote inside a quoted cell as \"\""
    )]
    TextAfterQuote { line: usize },
    #[error(
        "a quote opens in this row, and the quoted cell contains what looks like another row with a recipient: \
         close the quote, or use a TOML scenario if that is the text"
    )]
    RowInsideQuotes,
    #[error("this row has more cells than the header: put a text that contains `{delimiter}` in quotes")]
    TooManyCells { delimiter: char },
    #[error("this row has no `to` or `text` cell")]
    MissingCell,
    #[error("this row has no text; an empty message, which is billed too, needs a TOML scenario")]
    EmptyText,
    #[error("{0}")]
    InvalidValue(String),
}

impl RowError {
    fn from_value_error(error: impl Display) -> RowError {
        RowError::InvalidValue(error.to_string())
    }
}

struct Header {
    delimiter: u8,
    /// The byte offset of the header row in the file.
    offset: usize,
    column_count: usize,
    recipient_column: usize,
    text_column: usize,
    time_column: Option<usize>,
    /// A space follows each delimiter in the header, so such spaces in the rows are padding too.
    is_padded: bool,
}

/// The position of the quote validator within a cell.
#[derive(Clone, Copy, PartialEq)]
enum CellState {
    Start,
    Unquoted,
    Quoted,
    /// After a quote in a quoted cell, which either closes the cell or is the first of an escaped pair.
    AfterQuote,
    /// After a closing quote and whitespace.
    Closed,
}

pub fn has_header(source: &SourceFile) -> bool {
    Header::find_in(source).is_some()
}

pub fn read_messages(source: &SourceFile) -> Result<Vec<Message>, InputError> {
    let header = Header::find_in(source)
        .ok_or_else(|| source.make_error_at(0, "no header row names the columns `to` and `text`"))?;
    let source = normalize_rows(source, &header)?;
    let mut messages = Vec::new();
    for (offset, row) in parse_rows(&source, header.delimiter).skip_while(|(offset, _)| *offset < header.offset) {
        if messages.len() > limits::MESSAGES as usize {
            break;
        }
        header.check_quoted_lines(&row).map_err(|error| source.make_error_at(offset, error))?;
        if offset > header.offset && row.iter().any(|cell| !cell.trim().is_empty()) {
            messages.push(header.parse_message(&row).map_err(|error| source.make_error_at(offset, error))?);
        }
    }
    Ok(messages)
}

/// Validates the quotes from the header row on, and removes any padding after delimiters. Line numbers are unchanged.
///
/// The CSV parser does neither: it accepts any quoting, and takes a quote after a space as text.
fn normalize_rows(source: &SourceFile, header: &Header) -> Result<SourceFile, InputError> {
    let delimiter = char::from(header.delimiter);
    let mut text = source.text[..header.offset].to_owned();
    let mut state = CellState::Start;
    let mut row_offset = header.offset;
    for (offset, character) in source.text.char_indices().skip_while(|(offset, _)| *offset < header.offset) {
        state = match (state, character) {
            (CellState::Quoted, '"') => CellState::AfterQuote,
            (CellState::Quoted, _) | (CellState::Start | CellState::AfterQuote, '"') => CellState::Quoted,
            (_, '\n') => {
                row_offset = offset + 1;
                CellState::Start
            }
            _ if character == delimiter => CellState::Start,
            (CellState::Start, ' ') if header.is_padded => continue,
            (CellState::Start | CellState::Unquoted, _) => CellState::Unquoted,
            _ if character.is_whitespace() => CellState::Closed,
            (CellState::AfterQuote | CellState::Closed, _) => {
                let line = source.text[..offset].matches('\n').count() + 1;
                return Err(source.make_error_at(row_offset, RowError::TextAfterQuote { line }));
            }
        };
        if state != CellState::Closed {
            text.push(character);
        }
    }
    if state == CellState::Quoted {
        return Err(source.make_error_at(row_offset, RowError::UnclosedQuote));
    }
    Ok(SourceFile { name: source.name.clone(), text })
}

/// Returns each row with its byte offset.
fn parse_rows(source: &SourceFile, delimiter: u8) -> impl Iterator<Item = (usize, StringRecord)> {
    let reader =
        ReaderBuilder::new().delimiter(delimiter).has_headers(false).flexible(true).from_reader(source.text.as_bytes());
    // The input is valid UTF-8 in memory and rows may have any width, so the reader returns no error.
    reader.into_records().flatten().map(|row| {
        // A row's position includes the empty lines before it.
        let remaining = row.position().and_then(|position| source.text.get(position.byte() as usize..));
        (source.text.len() - remaining.unwrap_or_default().trim_start_matches('\n').len(), row)
    })
}

/// Spreadsheets store a number as text with a leading apostrophe, or as `="…"`.
fn parse_recipient(cell: &str) -> Result<Address, RowError> {
    cell.trim().trim_matches(['\'', '=', '"']).parse().map_err(RowError::from_value_error)
}

impl Header {
    fn find_in(source: &SourceFile) -> Option<Header> {
        DELIMITERS.into_iter().find_map(|delimiter| {
            let mut rows = parse_rows(source, delimiter).take(HEADER_ROWS_MAX);
            rows.find_map(|(offset, row)| Header::from_row(&row, offset, delimiter))
        })
    }

    fn from_row(row: &StringRecord, offset: usize, delimiter: u8) -> Option<Header> {
        let find_column = |name: &str| row.iter().position(|cell| cell.trim().eq_ignore_ascii_case(name));
        Some(Header {
            delimiter,
            offset,
            column_count: row.len(),
            recipient_column: find_column("to")?,
            text_column: find_column("text")?,
            time_column: find_column("at"),
            is_padded: row.iter().skip(1).all(|cell| cell.starts_with(' ')),
        })
    }

    /// An unclosed quote and a later quote at the end of a cell form valid CSV, in which one cell contains other rows.
    /// This detects such a cell by a line that has a recipient in the recipient column.
    fn check_quoted_lines(&self, row: &StringRecord) -> Result<(), RowError> {
        let delimiter = char::from(self.delimiter);
        let count_digits = |cell: &str| parse_recipient(cell).ok().map(|recipient| recipient.symbols().len());
        let is_recipient = |cell: &str| {
            // In a list of short codes, the other recipients are as long as this row's.
            let own_digit_count = row.get(self.recipient_column).and_then(count_digits).filter(|&count| count > 3);
            count_digits(cell).is_some_and(|count| count >= RECIPIENT_DIGITS_MIN || Some(count) == own_digit_count)
        };
        for (column, cell) in row.iter().enumerate().filter(|(_, cell)| cell.contains('\n')) {
            for (line_index, line) in cell.lines().enumerate().filter(|(_, line)| line.contains(delimiter)) {
                let first_column = if line_index == 0 { column } else { 0 };
                let recipient_offset = self.recipient_column.checked_sub(first_column);
                if recipient_offset.and_then(|offset| line.split(delimiter).nth(offset)).is_some_and(is_recipient) {
                    return Err(RowError::RowInsideQuotes);
                }
            }
        }
        Ok(())
    }

    fn parse_message(&self, row: &StringRecord) -> Result<Message, RowError> {
        if row.iter().skip(self.column_count).any(|cell| !cell.trim().is_empty()) {
            return Err(RowError::TooManyCells { delimiter: self.delimiter.into() });
        }
        let (Some(recipient), Some(text)) = (row.get(self.recipient_column), row.get(self.text_column)) else {
            return Err(RowError::MissingCell);
        };
        if text.is_empty() {
            return Err(RowError::EmptyText);
        }
        let recipient = parse_recipient(recipient)?;
        check_part_count(text).map_err(RowError::from_value_error)?;
        let time_cell = self.time_column.and_then(|column| row.get(column)).filter(|cell| !cell.trim().is_empty());
        let queue_time = time_cell.map_or(Ok(Span::ZERO), str::parse).map_err(RowError::from_value_error)?;
        Ok(Message { at: queue_time, ..Message::new(recipient, text.to_owned()) })
    }
}

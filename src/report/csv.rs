//! A CSV file with one row for each attempt, safe to open in a spreadsheet.

use std::fmt::Display;
use std::io::Write;

use csv::ByteRecord;

use super::comparison::ModemIdentity;
use super::load::LogFile;
use super::{Redaction, ReportFile};
use crate::base::fs::AtomicFile;
use crate::base::parse::InputError;
use crate::base::text::escape_control_chars;
use crate::config::scenario::MessageId;
use crate::event::Side;
use crate::event::attempts::Attempt;
use crate::protocol::at::{Cause, push_number};

/// The start of the header row, which every release writes.
pub(super) const FILE_SIGNATURE: &str = "log,date,seed,message,attempt,route,result,cause,meaning,fault,late,start_s,duration_s,submissions,real_submissions,to,text";
const IDENTITY_COLUMNS: [&str; 4] = ["modem", "model", "firmware", "operator"];
const LOG_CELL_COUNT: usize = 3;
const MICROS_PER_SECOND: u64 = 1_000_000;
const BUFFER_BYTES: usize = 128 << 10;

pub struct CsvWriter<'a> {
    file: &'a ReportFile,
    writer: csv::Writer<AtomicFile>,
    /// The current row. Its first `LOG_CELL_COUNT` cells are those of the log, and are kept from row to row.
    row: ByteRecord,
    cell_buffer: Vec<u8>,
    /// The message of the last row, and its recipient and text, which a retry repeats.
    last_content: (Option<MessageId>, [String; 2]),
    /// The first write error, which `finish_file` returns.
    error: Option<csv::Error>,
}

/// Whether a spreadsheet would evaluate `cell` as a formula.
fn is_formula(cell: &str) -> bool {
    cell.trim_start().starts_with(['=', '+', '-', '@'])
}

/// Escapes `text` so that a spreadsheet keeps it as text.
fn escape_cell(text: &str) -> String {
    let mut cell = escape_control_chars(text);
    if is_formula(&cell) {
        cell.insert(0, '\'');
    }
    cell
}

impl<'a> CsvWriter<'a> {
    pub fn new(file: &'a ReportFile) -> Result<CsvWriter<'a>, InputError> {
        let mut writer = csv::WriterBuilder::new().buffer_capacity(BUFFER_BYTES).from_writer(file.create_temp_file()?);
        let error = writer.write_record(FILE_SIGNATURE.split(',').chain(IDENTITY_COLUMNS)).err();
        Ok(CsvWriter {
            file,
            writer,
            row: ByteRecord::new(),
            cell_buffer: Vec::new(),
            last_content: Default::default(),
            error,
        })
    }

    pub(super) fn start_log(&mut self, log: &LogFile<'_>) {
        let cells: [_; LOG_CELL_COUNT] =
            [escape_cell(&log.path.to_string_lossy()), escape_cell(&log.header.date), log.header.seed.to_string()];
        self.row = ByteRecord::from_iter(cells);
        self.last_content = Default::default();
    }

    pub(super) fn add_attempt(
        &mut self,
        attempt: &Attempt,
        identity: &ModemIdentity,
        log: &LogFile<'_>,
        redaction: Redaction,
    ) {
        self.row.truncate(LOG_CELL_COUNT);
        self.push_result_cells(attempt);
        self.push_content_cells(attempt, log, redaction);
        for value in [&identity.modem, &identity.model, &identity.firmware, &identity.operator] {
            match value.as_deref().filter(|_| attempt.route == Side::Real).unwrap_or_default() {
                text if is_formula(text) => self.row.push_field(escape_cell(text).as_bytes()),
                text => self.row.push_field(text.as_bytes()),
            }
        }
        if self.error.is_none() {
            self.error = self.writer.write_byte_record(&self.row).err();
        }
    }

    fn push_result_cells(&mut self, attempt: &Attempt) {
        self.push_number_cell(attempt.message.map(|id| id.index() as u64 + 1));
        self.push_number_cell(Some(attempt.number.into()));
        self.push_text_cell(Some(attempt.route));
        self.push_text_cell(Some(attempt.result));
        self.push_formatted_cell(attempt.cause);
        self.push_text_cell(attempt.cause.and_then(Cause::get_description));
        self.push_formatted_cell(attempt.injected_fault);
        self.push_text_cell(attempt.late_result);
        for micros in [attempt.start_time.as_micros(), (attempt.end_time - attempt.start_time).as_micros()] {
            self.cell_buffer.clear();
            push_number(&mut self.cell_buffer, micros / MICROS_PER_SECOND);
            // The added digit pads the fraction with zeros, and becomes the decimal point.
            let point_index = self.cell_buffer.len();
            push_number(&mut self.cell_buffer, MICROS_PER_SECOND + micros % MICROS_PER_SECOND);
            self.cell_buffer[point_index] = b'.';
            self.row.push_field(&self.cell_buffer);
        }
        self.push_number_cell(Some(attempt.submission_count.into()));
        self.push_number_cell(Some(attempt.real_submission_count.into()));
    }

    fn push_content_cells(&mut self, attempt: &Attempt, log: &LogFile<'_>, redaction: Redaction) {
        let message = attempt.message.filter(|_| attempt.unmatched_part.is_none());
        if message.is_none() || message != self.last_content.0 {
            let unmatched_content = attempt.unmatched_part.as_ref().map(|part| (part.to, part.text.clone()));
            let cells = unmatched_content.or_else(|| log.get_message(message?)).map_or_default(|(to, text)| {
                [escape_cell(&redaction.redact_number(&to)), escape_cell(&redaction.redact_text(&text))]
            });
            self.last_content = (message, cells);
        }
        self.row.extend(&self.last_content.1);
    }

    fn push_text_cell(&mut self, value: Option<impl Into<&'static str>>) {
        self.row.push_field(value.map_or("", Into::into).as_bytes());
    }

    fn push_number_cell(&mut self, number: Option<u64>) {
        self.cell_buffer.clear();
        if let Some(number) = number {
            push_number(&mut self.cell_buffer, number);
        }
        self.row.push_field(&self.cell_buffer);
    }

    fn push_formatted_cell(&mut self, value: Option<impl Display>) {
        self.cell_buffer.clear();
        if let Some(value) = value {
            _ = write!(self.cell_buffer, "{value}");
        }
        self.row.push_field(&self.cell_buffer);
    }

    pub fn finish_file(self) -> Result<(), InputError> {
        if let Some(error) = self.error {
            return Err(self.file.make_write_error(error));
        }
        let temp_file = self.writer.into_inner().map_err(|error| self.file.make_write_error(error.error()))?;
        self.file.commit_temp_file(temp_file)
    }
}

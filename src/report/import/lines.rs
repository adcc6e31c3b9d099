//! Reads the lines of a source file in any encoding and with any line ends, without terminal control sequences.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek};
use std::ops::ControlFlow;
use std::path::Path;
use std::time::UNIX_EPOCH;

use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::bufread::MultiGzDecoder;

use crate::base::limits;
use crate::base::parse::InputError;
use crate::protocol::at::{BACKSPACE, ESC};

const BUFFER_BYTES: usize = 256 << 10;
const GZIP_SIGNATURE: &[u8] = b"\x1f\x8b";
const BELL: u8 = 0x07;

/// A file that can be read repeatedly.
pub struct ImportFile {
    pub name: String,
    /// In seconds since 1970. It supplies the year or the date that the timestamps lack.
    pub modification_time: u64,
    file: File,
}

pub struct SourceLine<'a> {
    pub text: &'a [u8],
    /// Counted from 1.
    pub number: u64,
    /// It is false for a last line without a line end, which may have been truncated.
    pub is_terminated: bool,
}

/// The parts of a file that could not be read as lines.
#[derive(Default)]
pub struct ReadProblems {
    pub overlong_count: u64,
    /// The error that ended the reading, as in a truncated gzip file, and the number of its line.
    pub error: Option<(u64, io::Error)>,
}

impl ImportFile {
    /// Opens `path`, or standard input for `-`. A pipe is copied to a temporary file in `spool_directory`.
    pub fn open(path: &Path, spool_directory: &Path) -> Result<ImportFile, InputError> {
        let is_stdin = path == Path::new("-");
        let name = if is_stdin { "standard input".to_owned() } else { path.display().to_string() };
        let copy_to_file = |reader: &mut dyn Read| {
            let mut file = tempfile::tempfile_in(spool_directory)?;
            match io::copy(&mut reader.take(limits::IMPORT_PIPE_BYTES + 1), &mut file)? {
                ..=limits::IMPORT_PIPE_BYTES => Ok(file),
                _ => Err(io::Error::other(format!("a pipe has a limit of {} GiB", limits::IMPORT_PIPE_BYTES >> 30))),
            }
        };
        let open_file = || -> io::Result<(File, u64)> {
            let file = match is_stdin {
                true => copy_to_file(&mut io::stdin())?,
                false if path.is_file() => File::open(path)?,
                false => copy_to_file(&mut File::open(path)?)?,
            };
            let age = file.metadata()?.modified()?.duration_since(UNIX_EPOCH);
            Ok((file, age.map_or(0, |age| age.as_secs())))
        };
        let (file, modification_time) = open_file().map_err(|error| InputError::from_read_error(&name, error))?;
        Ok(ImportFile { name, modification_time, file })
    }

    fn make_reader(&self) -> io::Result<impl Read> {
        (&self.file).rewind()?;
        let mut file = BufReader::new(&self.file);
        let is_compressed = file.fill_buf()?.starts_with(GZIP_SIGNATURE);
        let bytes: Box<dyn Read> = if is_compressed { Box::new(MultiGzDecoder::new(file)) } else { Box::new(file) };
        Ok(DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(bytes))
    }

    /// Passes each non-empty line to `handle_line`, from the start of the file, until that breaks.
    pub fn for_each_line(&self, mut handle_line: impl FnMut(SourceLine<'_>) -> ControlFlow<()>) -> ReadProblems {
        let mut problems = ReadProblems::default();
        let mut reader = match self.make_reader() {
            Ok(reader) => reader,
            Err(error) => return ReadProblems { error: Some((1, error)), ..problems },
        };
        let mut buffer = vec![0; BUFFER_BYTES];
        let mut cleaned_line = Vec::new();
        let mut length = 0;
        let mut number = 1;
        // The start of the current line has been dropped.
        let mut is_overlong = false;
        loop {
            let read_length = reader.read(&mut buffer[length..]).unwrap_or_else(|error| {
                problems.error = Some((number, error));
                0
            });
            length += read_length;
            let chunk = &buffer[..length];
            let needs_cleaning = memchr::memchr3(ESC, BACKSPACE, 0, chunk).is_some();
            let end_of_file = (read_length == 0).then_some(length);
            let mut start = 0;
            for end in memchr::memchr2_iter(b'\r', b'\n', chunk).chain(end_of_file) {
                let mut text = &chunk[start..end];
                start = end + 1;
                if std::mem::take(&mut is_overlong) || text.len() > limits::IMPORT_LINE_BYTES {
                    problems.overlong_count += 1;
                    text = &[];
                } else if needs_cleaning {
                    remove_control_sequences(text, &mut cleaned_line);
                    text = &cleaned_line;
                }
                if !text.is_empty() && handle_line(SourceLine { text, number, is_terminated: end < length }).is_break()
                {
                    return problems;
                }
                number += u64::from(chunk.get(end) == Some(&b'\n'));
            }
            if end_of_file.is_some() {
                return problems;
            }
            // A log that is truncated while its writer has it open starts with a run of NUL bytes.
            start += chunk[start..].iter().take_while(|&&byte| byte == 0).count();
            if length - start > limits::IMPORT_LINE_BYTES {
                is_overlong = true;
                start = length;
            }
            buffer.copy_within(start..length, 0);
            length -= start;
        }
    }
}

/// Sets `output` to `line` without NUL bytes and ECMA-48 control sequences, and with its backspaces applied.
fn remove_control_sequences(mut line: &[u8], output: &mut Vec<u8>) {
    output.clear();
    while let Some(offset) = memchr::memchr3(ESC, BACKSPACE, 0, line) {
        output.extend_from_slice(&line[..offset]);
        let skip_through = |is_final: fn(&u8) -> bool| {
            let parameters = &line[offset + 2..];
            &parameters[parameters.iter().position(is_final).map_or(parameters.len(), |index| index + 1)..]
        };
        line = match &line[offset..] {
            [ESC, b'[', ..] => skip_through(|byte| (0x40..=0x7E).contains(byte)),
            [ESC, b']', ..] => skip_through(|&byte| byte == BELL || byte == b'\\'),
            [ESC, b'(' | b')', _, rest @ ..] => rest,
            [control, rest @ ..] => {
                match *control {
                    ESC => output.push(ESC),
                    BACKSPACE => _ = output.pop(),
                    _ => {}
                }
                rest
            }
            [] => &[],
        };
    }
    output.extend_from_slice(line);
}

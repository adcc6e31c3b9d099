//! Determines the format of the source files, and their order.

use std::ops::ControlFlow;

use super::decoders::{PROGRAM_FORMATS, Traffic, describe_log_setting, identify_program, make_decoder};
use super::lines::ImportFile;
use super::syntax::is_command;
use super::timestamp::{SourceClock, Timestamp};
use super::transcript::has_transcript_traffic;
use crate::base::parse::InputError;
use crate::event::log::SourceFormat;

/// A source is a transcript after this many lines of AT traffic that are in the format of no program.
const TRANSCRIPT_EVIDENCE_LINES: u32 = 100;
/// The date of a file is that of the first timestamp within this many lines.
const DATE_SEARCH_LINES: u64 = 1000;

/// Returns the format of the first AT traffic in `files`.
pub fn detect_format(files: &[ImportFile]) -> Result<SourceFormat, InputError> {
    let mut decoders: Vec<_> =
        PROGRAM_FORMATS.into_iter().filter_map(|format| Some((format, make_decoder(format)?))).collect();
    let mut detected_format = None;
    let mut identified_program = None;
    let mut transcript_line_count = 0;
    for file in files {
        let mut is_gsmrig_log = false;
        file.for_each_line(|line| {
            is_gsmrig_log |= line.number == 1 && line.text.starts_with(br#"{"event":"start""#);
            for (format, decoder) in &mut decoders {
                if let Some(Traffic::Write(bytes)) = decoder.decode_line(line.text).map(|decoded| decoded.traffic)
                    && is_command(bytes.trim_ascii())
                    && (*format != SourceFormat::Modemmanager || bytes.contains(&b'\r'))
                {
                    detected_format = Some(*format);
                }
            }
            let program = identify_program(line.text);
            identified_program = identified_program.or(program);
            transcript_line_count += u32::from(program.is_none() && has_transcript_traffic(line.text));
            let is_decided = detected_format.is_some() || transcript_line_count >= TRANSCRIPT_EVIDENCE_LINES;
            if is_decided || is_gsmrig_log { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        });
        if is_gsmrig_log {
            return Err(InputError::from_location(&file.name, "is already a gsmrig log, which `gsmrig report` reads"));
        }
        if detected_format.is_some() || transcript_line_count >= TRANSCRIPT_EVIDENCE_LINES {
            break;
        }
    }
    let transcript = (transcript_line_count > 0).then_some(SourceFormat::Transcript);
    detected_format.or(transcript).ok_or_else(|| make_no_traffic_error(files, identified_program))
}

/// Names the setting of the program of `format`, or of every program if that is unknown.
pub fn make_no_traffic_error(files: &[ImportFile], format: Option<SourceFormat>) -> InputError {
    let formats =
        format.map_or_else(|| [&PROGRAM_FORMATS[..], &[SourceFormat::Transcript]].concat(), |format| vec![format]);
    let settings: Vec<_> = formats.into_iter().map(describe_log_setting).collect();
    let names: Vec<_> = files.iter().map(|file| file.name.as_str()).collect();
    InputError::from_location(names.join(", "), format_args!("contains no AT traffic: {}", settings.join("; ")))
}

/// Sorts the rotated files of a log by their first dates. If a file has none, the order stays as given.
pub fn sort_by_date(files: &mut [ImportFile]) {
    let find_start = |file: &ImportFile| {
        let mut clock = SourceClock::new(file.modification_time);
        file.for_each_line(|line| {
            // ModemManager's timestamp follows the log level.
            let after_level = line.text.strip_prefix(b"<").and_then(|text| text.splitn(2, |&byte| byte == b'>').nth(1));
            let timestamp = Timestamp::parse_prefix(after_level.unwrap_or(line.text));
            clock.advance_time(timestamp.map(|(timestamp, _)| timestamp));
            let is_finished = clock.resolution.is_some() || line.number > DATE_SEARCH_LINES;
            if is_finished { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        });
        clock.start_seconds
    };
    if files.len() > 1 && files.iter().all(|file| find_start(file).is_some()) {
        files.sort_by_cached_key(find_start);
    }
}

//! One decoder for the debug log of each program. Each extracts the AT traffic from the lines of that log.

mod gammu;
mod kannel;
mod modem_manager;
mod smstools;

use memchr::memmem;

use super::timestamp::Timestamp;
use crate::event::log::SourceFormat;

pub const PROGRAM_FORMATS: [SourceFormat; 4] =
    [SourceFormat::Gammu, SourceFormat::Smstools, SourceFormat::Kannel, SourceFormat::Modemmanager];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Traffic<'a> {
    /// One write to the modem.
    Write(&'a [u8]),
    Read(&'a [u8]),
    /// The program cannot read the port, or the preceding write has failed.
    PortError,
    /// The line is AT traffic, but it is truncated or its other lines are missing.
    Damaged,
}

pub struct DecodedLine<'a> {
    /// The program's name for the modem or the port, or the id of the process. It may be empty.
    pub channel: &'a [u8],
    pub timestamp: Option<Timestamp>,
    pub traffic: Traffic<'a>,
}

pub trait Decoder {
    /// Returns the traffic that `line` contains or completes.
    fn decode_line<'a>(&'a mut self, line: &'a [u8]) -> Option<DecodedLine<'a>>;
}

/// Returns `None` for a transcript, which shows no direction that is independent of the dialogue.
pub fn make_decoder(format: SourceFormat) -> Option<Box<dyn Decoder>> {
    Some(match format {
        SourceFormat::Gammu => Box::new(gammu::GammuDecoder::default()),
        SourceFormat::Smstools => Box::new(smstools::SmstoolsDecoder::default()),
        SourceFormat::Kannel => Box::new(kannel::KannelDecoder::default()),
        SourceFormat::Modemmanager => Box::new(modem_manager::ModemManagerDecoder::default()),
        SourceFormat::Transcript => return None,
    })
}

/// Returns the program that wrote `line`, which it also does at a log level without AT traffic.
pub fn identify_program(line: &[u8]) -> Option<SourceFormat> {
    let contains_any = |markers: &[&str]| markers.iter().any(|marker| memmem::find(line, marker.as_bytes()).is_some());
    PROGRAM_FORMATS.into_iter().find(|format| match format {
        SourceFormat::Gammu => contains_any(&["gammu-smsd[", "[Gammu "]),
        SourceFormat::Smstools => smstools::split_header(line).is_some(),
        SourceFormat::Kannel => contains_any(&["AT2[", "Kannel ", "bearerbox", " [SMSC:"]),
        _ => contains_any(&["ModemManager", "> [modem0", "] [modem0"]),
    })
}

/// Returns the instruction that makes the source of `format` include the AT traffic.
pub fn describe_log_setting(format: SourceFormat) -> &'static str {
    match format {
        SourceFormat::Gammu => {
            "for gammu, set `logformat = textalldate` and `logfile` under [gammu]; for gammu-smsd, set `debuglevel = 255` under [smsd]"
        }
        SourceFormat::Smstools => "for smstools, set `loglevel = 7` in smsd.conf",
        SourceFormat::Kannel => "for Kannel, set `log-level = 0` beside `log-file` in the core or smsc group",
        SourceFormat::Modemmanager => {
            "for ModemManager, start it with `--log-level=DEBUG`, or run `mmcli --set-logging=DEBUG`"
        }
        SourceFormat::Transcript => {
            "in a transcript, each command and each response needs a line of its own, with echo on (ATE1) if only the modem's output is captured"
        }
    }
}

fn parse_line_timestamp(line: &[u8]) -> Option<Timestamp> {
    Timestamp::parse_prefix(line).map(|(timestamp, _)| timestamp)
}

/// Splits `text` around the first occurrence of `separator`.
fn split_around<'a>(text: &'a [u8], separator: &[u8]) -> Option<(&'a [u8], &'a [u8])> {
    // Lines are short, so searching for one byte is faster than building a substring searcher.
    let offset = memchr::memchr_iter(separator[0], text).find(|&offset| text[offset..].starts_with(separator))?;
    Some((&text[..offset], &text[offset + separator.len()..]))
}

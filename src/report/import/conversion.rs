//! One pass over the source files.

use std::ops::ControlFlow;

use super::channels::ChannelSelector;
use super::decoders::{DecodedLine, Decoder, Traffic, make_decoder};
use super::dialogue::Dialogue;
use super::lines::{ImportFile, SourceLine};
use super::output::ImportWriter;
use super::syntax::parse_send_command;
use super::timestamp::SourceClock;
use super::transcript::TranscriptReader;
use crate::base::text::format_count;
use crate::base::time::Time;
use crate::event::log::SourceFormat;
use crate::protocol::at::Line;

/// The settings that the start of a log depends on. A pass that finds them wrong ends, and another one starts.
#[derive(Clone, Default, PartialEq)]
pub struct PassSettings {
    pub channel: Option<String>,
    pub has_status_reports: bool,
}

pub struct Conversion {
    pub dialogue: Dialogue,
    pub clock: SourceClock,
    pub channels: ChannelSelector,
    pub other_line_count: u64,
    /// One entry for each kind of damage in each file.
    pub omissions: Vec<String>,
    format: SourceFormat,
    settings: PassSettings,
    transcript: TranscriptReader,
    /// The last write is passed on with the next line, unless that reports its failure.
    held_write: Vec<u8>,
    held_write_time: Time,
    /// The number of damaged lines in the current file, and the first one's number.
    damage: Option<(u64, u64)>,
}

impl Conversion {
    pub fn new(format: SourceFormat, settings: &PassSettings, output: ImportWriter) -> Conversion {
        let allows_succession = matches!(format, SourceFormat::Gammu | SourceFormat::Modemmanager);
        Conversion {
            dialogue: Dialogue::new(output, format),
            clock: SourceClock::default(),
            channels: ChannelSelector::new(settings.channel.as_deref(), allows_succession),
            other_line_count: 0,
            omissions: Vec::new(),
            format,
            settings: settings.clone(),
            transcript: TranscriptReader::default(),
            held_write: Vec::new(),
            held_write_time: Time::START,
            damage: None,
        }
    }

    /// Reads `files` in their order. Returns the corrected settings if this pass has to be repeated with them.
    pub fn read_files(&mut self, files: &[ImportFile]) -> Option<PassSettings> {
        let mut decoder = make_decoder(self.format);
        for file in files {
            self.clock.modification_time = file.modification_time;
            let problems = file.for_each_line(|line| {
                self.read_line(&line, decoder.as_deref_mut());
                let must_stop = self.dialogue.output.has_failed || self.find_corrected_settings(false).is_some();
                if must_stop { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
            });
            if let Some(settings) = self.find_corrected_settings(false) {
                return Some(settings);
            }
            let name = &file.name;
            if let Some((count, first_number)) = self.damage.take() {
                let lines = format_count(count, "line");
                self.omissions.push(format!("{name}:{first_number}: {lines} of truncated or incomplete AT traffic"));
            }
            if problems.overlong_count > 0 {
                self.omissions.push(format!(
                    "{name}: {} over the limit of 64 KiB",
                    format_count(problems.overlong_count, "line")
                ));
            }
            if let Some((number, error)) = problems.error {
                self.omissions.push(format!("{name}:{number}: the rest of the file, which cannot be read: {error}"));
            }
        }
        self.release_held_write();
        self.find_corrected_settings(true)
    }

    fn find_corrected_settings(&self, is_end_of_source: bool) -> Option<PassSettings> {
        if let Some(channel) = self.channels.find_required_selection(is_end_of_source) {
            return Some(PassSettings { channel: Some(channel), has_status_reports: false });
        }
        let has_first_report = self.dialogue.reports.report_count > 0 && !self.settings.has_status_reports;
        has_first_report.then(|| PassSettings { has_status_reports: true, ..self.settings.clone() })
    }

    fn read_line(&mut self, line: &SourceLine<'_>, decoder: Option<&mut (dyn Decoder + 'static)>) {
        let Some(decoder) = decoder else {
            let has_traffic = self.transcript.read_line(line.text, &mut self.clock, &mut self.dialogue);
            self.other_line_count += u64::from(!has_traffic);
            return;
        };
        let Some(DecodedLine { channel, timestamp, traffic }) = decoder.decode_line(line.text) else { return };
        let is_send_command =
            matches!(traffic, Traffic::Write(bytes) if parse_send_command(bytes.trim_ascii()).is_some());
        if !self.channels.select_line(channel, is_send_command) {
            return;
        }
        self.clock.advance_time(timestamp);
        self.dialogue.has_times = self.clock.resolution.is_some();
        // `+CMS ERROR: 4` may be the start of `+CMS ERROR: 42`.
        let may_lack_digits = !line.is_terminated && line.text.last().is_some_and(u8::is_ascii_hexdigit);
        match if may_lack_digits { Traffic::Damaged } else { traffic } {
            Traffic::Write(bytes) => {
                self.release_held_write();
                self.held_write.extend_from_slice(bytes);
                self.held_write_time = self.clock.now;
            }
            Traffic::Read(bytes) => self.handle_read(bytes),
            Traffic::PortError => {
                // Only ModemManager reports a failed read.
                if self.format == SourceFormat::Modemmanager {
                    self.release_held_write();
                }
                self.held_write.clear();
                self.dialogue.now = self.clock.now;
                self.dialogue.handle_port_error();
            }
            Traffic::Damaged => self.damage.get_or_insert((0, line.number)).0 += 1,
        }
    }

    fn handle_read(&mut self, mut bytes: &[u8]) {
        // Gammu logs a banner only with the next result, so one before the echo has preceded the held write.
        if self.format == SourceFormat::Gammu
            && self.dialogue.get_submission().is_some()
            && !self.held_write.is_empty()
            && let Some(echo_offset) = memchr::memmem::find(bytes, &self.held_write)
            && bytes[..echo_offset].split(|&byte| byte == b'\n').any(|line| Line::parse(line) == Line::Banner)
        {
            self.dialogue.now = self.held_write_time;
            self.dialogue.handle_read(&bytes[..echo_offset]);
            bytes = &bytes[echo_offset..];
        }
        self.release_held_write();
        self.dialogue.now = self.clock.now;
        self.dialogue.handle_read(bytes);
    }

    fn release_held_write(&mut self) {
        if !self.held_write.is_empty() {
            self.dialogue.now = self.held_write_time;
            self.dialogue.handle_write(&self.held_write);
            self.held_write.clear();
        }
    }
}

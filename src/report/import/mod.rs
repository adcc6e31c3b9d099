//! Converts another program's debug log, or a plain AT transcript, into a log. `docs/import.md` describes it.
//!
//! ```text
//! lines ─► decoders or transcript ─► dialogue ─► messages, status_reports, health ─► privacy ─► output
//! ```

mod channels;
mod conversion;
mod decoders;
mod detect;
mod dialogue;
mod escapes;
mod health;
mod lines;
mod messages;
mod output;
mod privacy;
mod status_reports;
mod submission;
mod summary;
mod syntax;
mod timestamp;
mod transcript;

use std::path::{Path, PathBuf};
use std::time::{Duration, UNIX_EPOCH};
use std::{fs, io};

pub use summary::ImportSummary;

use crate::base::fs::AtomicFile;
use crate::base::parse::InputError;
use crate::base::rng::Seed;
use crate::config::profile::{Profile, RouteMode};
use crate::config::run_config::{ExternalSenderInfo, RunConfig};
use crate::config::scenario::{BenchSettings, ModemName, Promises, Scenario};
use crate::event::log::{ImportSource, Kind, LogHeader, LogSpool, LogWriter, SourceFormat};
use conversion::{Conversion, PassSettings};
use lines::ImportFile;
use output::ImportWriter;

/// The last second of the year 9999, which is the latest date that a header can have.
const UNIX_SECONDS_MAX: u64 = 253_402_300_799;

pub struct ImportOptions<'a> {
    /// The rotated files of one log, in any order. `-` is standard input.
    pub input_paths: &'a [PathBuf],
    pub output_path: &'a Path,
    /// If `None`, it is detected.
    pub format: Option<SourceFormat>,
    /// Selects one of the modems that the source names, or else names the modem in the log.
    pub modem: Option<&'a str>,
}

impl ImportOptions<'_> {
    /// Writes the log at `output_path`, which must not exist. After an error there is no file.
    pub fn import_log(&self) -> Result<ImportSummary, InputError> {
        let make_write_error = |error: io::Error| LogWriter::make_error(self.output_path, &error);
        let directory = Path::new(".").join(self.output_path.parent().unwrap_or(Path::new("")));
        fs::create_dir_all(&directory).map_err(io::Error::other).map_err(make_write_error)?;
        let files = self.input_paths.iter().map(|path| ImportFile::open(path, &directory));
        let mut files = files.collect::<Result<Vec<_>, _>>()?;
        detect::sort_by_date(&mut files);
        let format = self.format.map_or_else(|| detect::detect_format(&files), Ok)?;

        let mut settings = PassSettings { channel: self.get_channel(format), has_status_reports: false };
        let (mut conversion, mut config) = loop {
            let config = make_run_config(format, &settings);
            let output = LogSpool::new(&directory).and_then(|spool| ImportWriter::new(spool, &config, Seed::default()));
            let mut conversion = Conversion::new(format, &settings, output.map_err(make_write_error)?);
            match conversion.read_files(&files) {
                Some(corrected_settings) => settings = corrected_settings,
                None => break (conversion, config),
            }
        };
        let pending_phase = conversion.dialogue.finish_dialogue();
        self.require_traffic(&conversion, &files, format)?;

        let modem = self.get_modem_name(&conversion, format)?;
        config.bench = Some(BenchSettings { name: modem, ..BenchSettings::default() });
        let mut summary = ImportSummary::new(&conversion, format, modem, pending_phase);
        let scenario = Scenario::default();
        let clock = &conversion.clock;
        let start = Duration::from_secs(clock.start_seconds.unwrap_or(clock.modification_time).min(UNIX_SECONDS_MAX));
        let header = LogHeader {
            date: humantime::format_rfc3339_seconds(UNIX_EPOCH + start).to_string(),
            source: Some(ImportSource { format, time_resolution: clock.resolution }),
            ..LogHeader::new(Kind::Import, &config, Seed::default(), &scenario)
        };
        // It has numbers and texts, as the log of a real run does.
        let file = AtomicFile::create_private(self.output_path).map_err(make_write_error)?;
        let spool = conversion.dialogue.output.finish_writing().map_err(make_write_error)?;
        spool.write_log(file.as_file(), &header, summary.to_footer()).map_err(make_write_error)?;
        file.commit_new_file().map_err(make_write_error)?;
        summary.log = Some(self.output_path.to_owned());
        Ok(summary)
    }

    /// Returns `modem` if it is a name that the source has. Gammu's channels are process ids.
    fn get_channel(&self, format: SourceFormat) -> Option<String> {
        let is_channel = |name: &&str| match format {
            SourceFormat::Gammu => name.bytes().all(|byte| byte.is_ascii_digit()),
            _ => format != SourceFormat::Transcript,
        };
        self.modem.filter(is_channel).map(str::to_owned)
    }

    fn get_modem_name(&self, conversion: &Conversion, format: SourceFormat) -> Result<Option<ModemName>, InputError> {
        match self.modem.filter(|_| self.get_channel(format).is_none()) {
            Some(name) => name.parse().map(Some).map_err(InputError::new),
            None if format == SourceFormat::Gammu => Ok(None),
            None => {
                Ok(conversion.channels.get_imported_name().and_then(|name| str::from_utf8(name).ok()?.parse().ok()))
            }
        }
    }

    fn require_traffic(
        &self,
        conversion: &Conversion,
        files: &[ImportFile],
        format: SourceFormat,
    ) -> Result<(), InputError> {
        let counts = &conversion.dialogue.counts;
        let other_names: Vec<_> = conversion.channels.list_skipped_channels().map(|(name, _)| name).collect();
        match self.modem {
            _ if counts.command_count + counts.submission_count > 0 => Ok(()),
            Some(name) if !other_names.is_empty() => Err(InputError::new(format_args!(
                "--modem {name}: the source has no such modem, only {}",
                other_names.join(", ")
            ))),
            _ => Err(detect::make_no_traffic_error(files, Some(format))),
        }
    }
}

/// Describes the source as an external sender on a real modem.
fn make_run_config(format: SourceFormat, settings: &PassSettings) -> RunConfig {
    let mut profile = Profile::default();
    profile.name = "imported".to_owned();
    profile.route.mode = RouteMode::Real;
    let name = format.to_string();
    let external_sender = Some(ExternalSenderInfo {
        name,
        promises: Promises::default(),
        chooses_messages: false,
        reports_inbound: false,
    });
    let mut config = RunConfig { profile, external_sender, ..RunConfig::default() };
    config.sender.delivery_reports = settings.has_status_reports;
    config
}

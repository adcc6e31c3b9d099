//! `gsmrig import`

use std::path::PathBuf;

use anyhow::Result;

use crate::base::text::format_command_line;
use crate::checker::summary::Exit;
use crate::cli::args::output::reject_existing_path;
use crate::cli::output::Terminal;
use crate::event::log::SourceFormat;
use crate::report::import::ImportOptions;

/// Convert another program's debug log, or an AT transcript, into a log
#[derive(clap::Args)]
#[command(after_help = "It reads the debug logs of gammu, gammu-smsd, smstools, Kannel and ModemManager, terminal \
    captures, and the serial output of firmware.\n\n\
    Examples:\n  gsmrig import smsd.log --out field.jsonl\n  gsmrig import smsd.log* --modem GSM2 --out field.jsonl\n  \
    journalctl -u ModemManager | gsmrig import - --out field.jsonl")]
pub struct Args {
    /// The file, or all rotated files of one log, also compressed with gzip; `-` is standard input
    #[arg(value_name = "FILE", required = true)]
    input_paths: Vec<PathBuf>,
    /// The log to write; it is never overwritten
    #[arg(long = "out", value_name = "LOG")]
    output_path: PathBuf,
    /// The modem to import from a log of several [default: the first that sends]; for gammu or a transcript, its name in reports
    #[arg(long, value_name = "NAME")]
    modem: Option<String>,
    /// gammu, smstools, kannel, modemmanager or transcript [default: detected]
    #[arg(long)]
    format: Option<SourceFormat>,
}

impl Args {
    pub fn run_command(self, terminal: &Terminal) -> Result<Exit> {
        let Args { input_paths, output_path, modem, format } = &self;
        reject_existing_path(output_path, "log")?;
        let summary =
            ImportOptions { input_paths, output_path, format: *format, modem: modem.as_deref() }.import_log()?;
        terminal.print_result(&summary, &summary);
        if !terminal.json {
            terminal.print_row("replay", format_command_line(["replay", &output_path.to_string_lossy(), "--outcomes"]));
        }
        Ok(Exit::Passed)
    }
}

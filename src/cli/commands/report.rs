//! `gsmrig report`

use std::num::NonZeroU32;
use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};

use crate::base::text::format_count;
use crate::checker::summary::Exit;
use crate::cli::args::output::{JunitFlag, reserve_report_file};
use crate::cli::output::Terminal;
use crate::config::scenario::MessageId;
use crate::report::{CsvWriter, GroupBy, LogSet, MessageDetail, ReportData, ReportOptions, html};

/// Summarize one or more logs, or merge the shards of a sweep
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  gsmrig report runs/ --html report.html\n  gsmrig report runs/ --by firmware\n  gsmrig report runs/night.jsonl --message 3\n  gsmrig report shard-*.jsonl --json"
)]
pub struct Args {
    /// Log files, or directories that contain them
    #[arg(value_name = "LOG", required = true)]
    logs: Vec<PathBuf>,
    /// Show the trace of one message, with its AT traffic
    #[arg(long, value_name = "N")]
    message: Option<NonZeroU32>,
    /// Compare the runs by modem, firmware, operator or day [default: modem, if there are several]
    #[arg(long = "by", value_name = "GROUP", conflicts_with = "message")]
    group_by: Option<GroupBy>,
    /// Write a self-contained HTML page
    #[arg(long, value_name = "FILE", help_heading = "Output")]
    html: Option<PathBuf>,
    /// Write a CSV row for each attempt
    #[arg(long, value_name = "FILE", help_heading = "Output")]
    csv: Option<PathBuf>,
    #[command(flatten)]
    junit: JunitFlag,
}

impl Args {
    pub fn run_command(self, terminal: &Terminal) -> Result<Exit> {
        let logs = LogSet::from_paths(&self.logs)?;
        ensure!(
            self.message.is_none() || logs.get_file_count() == 1,
            "--message needs one log, because each log numbers its messages from 1"
        );
        let html_file = reserve_report_file(self.html.as_deref(), &[self.csv.as_deref(), self.junit.junit.as_deref()])?;
        let csv_file = reserve_report_file(self.csv.as_deref(), &[self.junit.junit.as_deref()])?;
        let junit_file = self.junit.reserve_file(&[])?.0;

        let mut csv_writer = csv_file.as_ref().map(CsvWriter::new).transpose()?;
        let message = self.message.map(|number| MessageId::from_index(number.get() as usize - 1));
        let options = ReportOptions {
            includes_traces: html_file.is_some(),
            message,
            csv_writer: csv_writer.as_mut(),
            group_by: self.group_by,
        };
        let report = ReportData::from_logs(logs, options)?;
        if report.runs.is_empty() && (message.is_some() || csv_file.is_some() || self.group_by.is_some()) {
            bail!(
                "a sweep's log contains totals but no attempts, which --by, --csv and --message need: use `gsmrig run --seed` with one of its seeds"
            );
        }
        let message_detail = message.map(|id| find_message(&report, id)).transpose()?;

        csv_writer.map(CsvWriter::finish_file).transpose()?;
        if let Some(file) = &html_file {
            file.write(&html::render_report(&report))?;
        }
        if let Some(file) = &junit_file {
            file.write(&report.make_test_suite().to_xml())?;
        }
        match message_detail {
            Some(detail) => print_message(&report, detail, terminal),
            None => print_report(&report, terminal),
        }
        for file in [&html_file, &csv_file, &junit_file].into_iter().flatten() {
            terminal.print_row("written", file.get_path().display());
        }
        Ok(report.get_exit_code())
    }
}

fn find_message(report: &ReportData, id: MessageId) -> Result<&MessageDetail> {
    report.detail.as_ref().and_then(|detail| detail.messages.get(&id)).with_context(|| {
        format!("there is no message {id}: this log has {}", format_count(report.summary.messages, "message"))
    })
}

fn print_message(report: &ReportData, detail: &MessageDetail, terminal: &Terminal) {
    for reason in &report.skipped_inputs {
        terminal.print_row("left out", reason);
    }
    terminal.print_result(detail, detail);
}

fn print_report(report: &ReportData, terminal: &Terminal) {
    terminal.print_summary(report, report.summary.error.as_deref().filter(|_| report.get_exit_code() != Exit::Passed));
    if !terminal.json
        && let Some(command) = report.find_worst_run().and_then(|run| run.get_replay_command())
    {
        terminal.print_row("replay", command);
    }
}

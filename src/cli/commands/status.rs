//! `gsmrig status`

use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::Serialize;

use crate::checker::summary::Exit;
use crate::cli::output::Terminal;
use crate::config::rig::{Rig, RigLocations, get_default_state_directory};
use crate::daemon::{HealthIndicator, Status, read_status_files};

const PRINTED_RUNS_MAX: usize = 10;

/// Show the status of a running daemon
#[derive(clap::Args)]
#[command(after_help = "Example:\n  gsmrig status --rig rig.toml\n\nExits 3 if no daemon is running.")]
pub struct Args {
    /// The rig file that the daemon was started with
    #[arg(long, value_name = "FILE")]
    rig: Option<PathBuf>,
}

#[derive(Serialize)]
struct StatusOutput<'a> {
    running: bool,
    #[serde(flatten)]
    status: Option<&'a Status>,
    /// Further daemons that use the same state directory.
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    others: &'a [Status],
}

impl Args {
    pub fn run_command(self, terminal: &Terminal) -> Result<Exit> {
        let locations = match &self.rig {
            Some(rig_file) => RigLocations::read(rig_file, std::env::home_dir().as_deref())?,
            None => RigLocations::default(),
        };
        let state_directory = locations.state_directory.map_or_else(get_default_state_directory, Ok)?;
        let mut daemons = read_status_files(&state_directory)?;
        let canonicalize_path = |path: &Path| path.canonicalize().ok();
        let rig_path = self.rig.as_deref().and_then(canonicalize_path).map(|rig| rig.display().to_string());
        daemons.retain(|status| rig_path.is_none() || status.rig == rig_path);
        if daemons.is_empty() {
            // Report an invalid rig file, which may be the reason why no daemon is found.
            Rig::load_or_default(self.rig.as_deref())?;
        }
        if terminal.json {
            let others = daemons.get(1..).unwrap_or_default();
            terminal.print_json(&StatusOutput { running: !daemons.is_empty(), status: daemons.first(), others });
        } else {
            for status in &daemons {
                print_status(status, terminal);
            }
        }
        match &self.rig {
            _ if !daemons.is_empty() => return Ok(Exit::Passed),
            Some(rig) => terminal.print_row("daemon", format_args!("not running: no daemon uses {}", rig.display())),
            None => {
                terminal.print_row("daemon", "not running: no daemon found; one with its own `state_dir` needs --rig")
            }
        }
        Ok(Exit::BenchError)
    }
}

fn print_status(status: &Status, terminal: &Terminal) {
    terminal.print_row("daemon", format_args!("process {}, {}", status.pid, status.describe_activity()));
    for problem in status.list_problems() {
        terminal.print_row("problem", problem);
    }
    print_indicators(status.list_health_indicators(), terminal);
    for (label, text) in &status.list_details() {
        terminal.print_row(label, text);
    }
    if let Some(page) = &status.page {
        terminal.print_row("page", page);
    }
    for (name, worker) in &status.modems {
        terminal.print_line("");
        terminal.print_row("name", format_args!("{name}, {}", worker.activity));
        print_indicators(worker.list_health_indicators().unwrap_or_default(), terminal);
        if !worker.is_receiver {
            terminal.print_row("total", worker.totals.runs);
        }
    }
    terminal.print_line("");
    for run in status.runs.iter().take(PRINTED_RUNS_MAX) {
        terminal.print_line(run);
    }
}

fn print_indicators(indicators: Vec<HealthIndicator>, terminal: &Terminal) {
    for indicator in indicators {
        terminal.print_row(indicator.label, format_args!("{}; {}", indicator.state, indicator.detail));
    }
}

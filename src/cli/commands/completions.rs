//! `gsmrig completions`

use anyhow::Result;
use clap::CommandFactory;

use crate::checker::summary::Exit;
use crate::cli::args::Cli;
use crate::cli::output::Terminal;

/// Print the completion script for a shell
#[derive(clap::Args)]
#[command(after_help = "Example:\n  gsmrig completions bash > ~/.local/share/bash-completion/completions/gsmrig")]
pub struct Args {
    shell: clap_complete::Shell,
}

impl Args {
    pub fn run_command(self, terminal: &Terminal) -> Result<Exit> {
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut Cli::command(), "gsmrig", &mut script);
        terminal.print_raw(String::from_utf8_lossy(&script));
        Ok(Exit::Passed)
    }
}

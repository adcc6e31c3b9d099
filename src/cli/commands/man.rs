//! `gsmrig man`

use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::CommandFactory;

use crate::base::parse::make_unknown_name_error;
use crate::checker::summary::Exit;
use crate::cli::args::Cli;
use crate::cli::output::Terminal;

/// Print a man page, or write them all to a directory
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  gsmrig man sweep | man -l -\n  gsmrig man --out ~/.local/share/man/man1")]
pub struct Args {
    /// The command whose page to print [default: gsmrig itself]
    #[arg(value_name = "COMMAND", conflicts_with = "output_directory")]
    name: Option<String>,
    /// Write every page into this directory
    #[arg(long = "out", value_name = "DIR")]
    output_directory: Option<PathBuf>,
}

impl Args {
    pub fn run_command(self, terminal: &Terminal) -> Result<Exit> {
        let mut root = Cli::command().disable_help_subcommand(true);
        if let Some(directory) = &self.output_directory {
            let result = std::fs::create_dir_all(directory).and_then(|()| clap_mangen::generate_to(root, directory));
            result.with_context(|| format!("{}: cannot be written", directory.display()))?;
            return Ok(Exit::Passed);
        }
        root.build();
        let describe_unknown_command =
            |name| make_unknown_name_error("command", name, root.get_subcommands().map(clap::Command::get_name));
        let command = self
            .name
            .as_deref()
            .map_or(Ok(&root), |name| root.find_subcommand(name).with_context(|| describe_unknown_command(name)))?;
        let mut page = Vec::new();
        clap_mangen::Man::new(command.clone()).render(&mut page)?;
        terminal.print_raw(String::from_utf8_lossy(&page));
        Ok(Exit::Passed)
    }
}

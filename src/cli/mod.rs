//! The command line.

mod args;
mod case_files;
mod commands;
mod help;
mod output;

use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches};

use args::{Cli, hints};
use output::{Terminal, diagnostics};

use crate::host::guard::get_exit_code;

/// Parses the command line, runs the command and returns its exit code.
pub fn main() -> ExitCode {
    let matches = help::shorten_help(Cli::command()).try_get_matches();
    let cli = matches.and_then(|matches| Cli::from_arg_matches(&matches)).unwrap_or_else(exit_with_usage_error);
    let terminal = Terminal::new(cli.json, cli.verbose);
    let result = diagnostics::install_subscriber().and_then(|()| cli.command.run_command(&terminal));
    let exit = result.unwrap_or_else(|error| {
        terminal.report_error(&error);
        get_exit_code(&error)
    });
    ExitCode::from(terminal.adjust_exit_code(exit) as u8)
}

fn exit_with_usage_error(error: clap::Error) -> Cli {
    let is_json_requested =
        std::env::args_os().take_while(|argument| argument != "--").any(|argument| argument == "--json");
    if is_json_requested && error.use_stderr() {
        let text = error.to_string();
        let cause = text.split("\n\n").next().unwrap_or_default().trim_start_matches("error: ");
        Terminal::new(true, false).print_error_summary(cause);
    }
    hints::add_hint(error).exit()
}

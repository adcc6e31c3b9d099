//! The top-level arguments, and the groups of flags that several commands share.

pub mod bench;
mod board;
mod config;
pub mod external;
pub mod format;
pub mod hints;
pub mod output;
pub mod run;

use clap::Parser;

use super::commands::Command;

/// Test a program or firmware that sends SMS, on a simulated modem with seeded faults or on a real one
#[derive(Parser)]
#[command(name = "gsmrig", version, max_term_width = 110)]
#[command(
    after_help = "Examples:\n  gsmrig sweep --exhaustive 1 -- python3 sender.py {port}\n  gsmrig run --profile hostile --seed 7\n\n\
    Exit codes: 0 passed, 1 failed, 2 bad usage or input, 3 bench error, 130 interrupted."
)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
    /// Print one JSON summary on standard output, and everything else on standard error
    #[arg(long, global = true, help_heading = "Output")]
    pub json: bool,
    /// Show the AT traffic
    #[arg(short, long, global = true, help_heading = "Output")]
    pub verbose: bool,
}

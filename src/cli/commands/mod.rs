//! The subcommands. Each file has one command and the flags that only it takes.

mod check;
mod completions;
mod daemon;
mod fit;
mod guard;
mod import;
mod init;
mod man;
mod ports;
mod profiles;
mod replay;
mod report;
mod run;
mod serve;
mod shrink;
mod status;
mod sweep;
mod targets;

use clap::Subcommand;

use super::output::Terminal;
use crate::checker::summary::Exit;
use crate::host::signal;

#[derive(Subcommand)]
pub enum Command {
    Run(run::Args),
    Sweep(sweep::Args),
    Replay(replay::Args),
    Shrink(shrink::Args),
    Serve(serve::Args),
    Report(report::Args),
    Fit(fit::Args),
    Import(import::Args),
    Daemon(daemon::Args),
    Status(status::Args),
    Check(check::Args),
    Ports(ports::Args),
    Profiles(profiles::Args),
    Targets(targets::Args),
    Guard(guard::Args),
    Init(init::Args),
    Completions(completions::Args),
    Man(man::Args),
}

impl Command {
    pub fn run_command(self, terminal: &Terminal) -> anyhow::Result<Exit> {
        // The commands without a token need no cleanup, so a signal terminates them.
        match self {
            Command::Run(args) => args.run_command(terminal, &signal::install_handlers()?),
            Command::Sweep(args) => args.run_command(terminal, &signal::install_handlers()?),
            Command::Replay(args) => args.run_command(terminal),
            Command::Shrink(args) => args.run_command(terminal, &signal::install_handlers()?),
            Command::Daemon(args) => args.run_command(terminal),
            Command::Status(args) => args.run_command(terminal),
            Command::Report(args) => args.run_command(terminal),
            Command::Check(args) => args.run_command(terminal, &signal::install_handlers()?),
            Command::Ports(args) => args.run_command(terminal),
            Command::Serve(args) => args.run_command(terminal, &signal::install_handlers()?),
            Command::Fit(args) => args.run_command(terminal),
            Command::Import(args) => args.run_command(terminal),
            Command::Profiles(args) => args.run_command(terminal),
            Command::Targets(args) => args.run_command(terminal),
            Command::Guard(args) => args.run_command(terminal),
            Command::Init(args) => args.run_command(terminal),
            Command::Completions(args) => args.run_command(terminal),
            Command::Man(args) => args.run_command(terminal),
        }
    }
}

//! The flags that select a physical board as the sender.

use std::num::NonZeroU32;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

use super::format::push_flag;
use crate::config::rig::ModemSection;
use crate::config::target_file::Target;
use crate::host::process::Board;
use crate::host::transport::ListenAddress;

#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = "A physical board")]
pub struct BoardFlags {
    /// The serial device at the board's modem UART, which gets the simulated modem
    #[arg(long, value_name = "DEVICE", requires_all = ["console", "target"], conflicts_with = "speed")]
    serial: Option<PathBuf>,
    /// The serial device of the board's console, whose lines the [verdict] patterns of --target match
    #[arg(long, value_name = "DEVICE", requires = "serial")]
    console: Option<PathBuf>,
    /// The baud rate of --serial [default: 115200]
    #[arg(long, value_name = "RATE", requires = "serial")]
    serial_baud: Option<NonZeroU32>,
    /// The baud rate of --console [default: 115200]
    #[arg(long, value_name = "RATE", requires = "serial")]
    console_baud: Option<NonZeroU32>,
}

impl BoardFlags {
    /// Returns the board that the flags name, if any. It replaces the processes of `target`.
    pub fn select_board(&self, target: &mut Target) -> Result<Option<Board>> {
        let (Some(serial), Some(console)) = (&self.serial, &self.console) else {
            ensure!(
                target.iter_commands().next().is_some(),
                "target `{}` starts no program: give it a [[process]], or name a board with --serial and --console",
                target.name
            );
            return Ok(None);
        };
        ensure!(
            target.console_patterns.is_some(),
            "a board chooses its own messages, so target `{}` needs `queued` in [verdict]",
            target.name
        );
        let resolve_path = |path: &Path| path.canonicalize().unwrap_or_else(|_| path.to_owned());
        ensure!(resolve_path(serial) != resolve_path(console), "--serial and --console must be different devices");
        target.processes.clear();
        let default_baud = ModemSection::default().baud;
        Ok(Some(Board {
            modem_address: ListenAddress::Serial {
                device: serial.clone(),
                baud: self.serial_baud.unwrap_or(default_baud),
            },
            console_device: console.clone(),
            console_baud: self.console_baud.unwrap_or(default_baud),
        }))
    }

    pub fn append_arguments(&self, arguments: &mut Vec<String>) {
        push_flag(arguments, "--serial", self.serial.as_deref().map(Path::display));
        push_flag(arguments, "--console", self.console.as_deref().map(Path::display));
        push_flag(arguments, "--serial-baud", self.serial_baud);
        push_flag(arguments, "--console-baud", self.console_baud);
    }
}

//! `gsmrig init`

use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};

use crate::base::parse::built_in_files;
use crate::base::text::{format_command_line, format_count};
use crate::checker::summary::Exit;
use crate::cli::output::Terminal;
use crate::host::fs::log_file::create_new_file;

const TEMPLATE_FILES: &[(&str, &str)] = built_in_files!["rig", "": "rig.toml", "profile.toml"];
const SYSTEM_FILES: &[(&str, &str)] =
    built_in_files!["rig", "": "99-gsmrig.rules", "gsmrig.service", "power-cycle.conf", "gsmrig-alerts.yml"];
const ARDUINO_DIRECTORY: &str = "gsmrig-arduino";
const ARDUINO_FILES: &[(&str, &str)] = built_in_files!["rig/arduino", "":
    "AltSoftSerial.h", "Arduino.cpp", "Arduino.h", "Client.h", "EEPROM.cpp", "EEPROM.h", "HardwareSerial.cpp",
    "HardwareSerial.h", "IPAddress.h", "NewSoftSerial.h", "Print.cpp", "Print.h", "Printable.h", "README.md",
    "Server.h", "SoftwareSerial.h", "Stream.cpp", "Stream.h", "Udp.h", "WProgram.h", "WString.cpp", "WString.h",
    "Wire.h", "avr/pgmspace.h", "avr/wdt.h", "gsmrig_host.cpp", "gsmrig_host.h", "gsmrig_pins.cpp", "pgmspace.h",
    "sketch.toml"
];

/// Write a commented rig file and profile to start from, or the Arduino API layer
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  gsmrig init bench\n  gsmrig init --arduino")]
pub struct Args {
    /// The output directory [default: the current one]
    #[arg(value_name = "DIR")]
    output_directory: Option<PathBuf>,
    /// Also write the udev rule, the systemd unit, its drop-in for USB hubs and the Prometheus alert rules, for you to install
    #[arg(long)]
    system: bool,
    /// Write gsmrig-arduino/ instead, with which a sketch builds into a program that gsmrig can test
    #[arg(long, conflicts_with = "system")]
    arduino: bool,
}

impl Args {
    pub fn run_command(self, terminal: &Terminal) -> Result<Exit> {
        let mut output_directory = self.output_directory.unwrap_or_default();
        let files = if self.arduino {
            output_directory.push(ARDUINO_DIRECTORY);
            ARDUINO_FILES.to_vec()
        } else {
            [TEMPLATE_FILES, if self.system { SYSTEM_FILES } else { &[] }].concat()
        };
        let mut written = Vec::new();
        let mut kept = Vec::new();
        for (name, text) in files {
            let path = output_directory.join(name);
            let name = path.display().to_string();
            match create_new_file(&path, false).and_then(|mut file| file.write_all(text.as_bytes())) {
                Err(error) if error.kind() == ErrorKind::AlreadyExists => kept.push(name),
                Err(error) => bail!("{name}: cannot be written: {error}"),
                Ok(()) => written.push(name),
            }
        }
        if self.arduino {
            print_arduino_result(&output_directory, written.len(), kept.len(), terminal)?;
        } else {
            print_template_result(&output_directory, &written, &kept, terminal)?;
        }
        if terminal.json {
            terminal.print_json(&serde_json::json!({ "written": written, "kept": kept }));
        }
        Ok(Exit::Passed)
    }
}

fn print_template_result(directory: &Path, written: &[String], kept: &[String], terminal: &Terminal) -> Result<()> {
    ensure!(!written.is_empty(), "{} exist already, and are never overwritten", kept.join(" and "));
    for name in written {
        terminal.print_row("wrote", name);
    }
    for name in kept {
        terminal.print_row("kept", format_args!("{name}, which exists already"));
    }
    let profile_path = directory.join("profile.toml");
    terminal.print_row("next", format_command_line(["run", "--profile", &profile_path.to_string_lossy()]));
    Ok(())
}

fn print_arduino_result(directory: &Path, written_count: usize, kept_count: usize, terminal: &Terminal) -> Result<()> {
    let name = directory.display();
    ensure!(
        written_count > 0,
        "{name} exists already, and its files are never overwritten: remove it to get a new copy"
    );
    terminal.print_row("wrote", format_args!("{} in {name}", format_count(written_count, "file")));
    if kept_count > 0 {
        terminal.print_row("kept", format_args!("{} that existed already", format_count(kept_count, "file")));
    }
    terminal
        .print_row("next", format_args!("c++ -I{ARDUINO_DIRECTORY} sketch.cpp {ARDUINO_DIRECTORY}/*.cpp -o sketch"));
    let target_path = directory.join("sketch.toml");
    terminal.print_row("", format_command_line(["run", "--target", &target_path.to_string_lossy()]));
    Ok(())
}

//! `gsmrig ports`

use std::path::Path;

use anyhow::Result;

use crate::base::text::{escape_control_chars, format_command_line};
use crate::checker::summary::Exit;
use crate::cli::output::Terminal;
use crate::host::ports::{PortInfo, list_ports};

/// List serial ports and known modems, without opening any
#[derive(clap::Args)]
#[command(after_help = "Example:\n  gsmrig ports --json")]
pub struct Args {}

impl Args {
    pub fn run_command(self, terminal: &Terminal) -> Result<Exit> {
        let ports = list_ports(Path::new("/"));
        terminal.print_result(describe_ports(&ports), &serde_json::json!({ "ports": ports }));
        Ok(Exit::Passed)
    }
}

fn describe_ports(ports: &[PortInfo]) -> String {
    if ports.is_empty() {
        return "No serial ports were found. A USB modem may need a mode switch, and a container its device."
            .to_owned();
    }
    let mut text = ports.iter().map(PortInfo::to_string).collect::<Vec<_>>().join("\n");
    if let Some(port) = ports.iter().find(|port| port.likely_at == Some(true)) {
        let name = port.stable_path.as_ref().unwrap_or(&port.path);
        text += &format!("\n\nTry: {}", escape_control_chars(&format_command_line(["check", "--port", name])));
    }
    text
}

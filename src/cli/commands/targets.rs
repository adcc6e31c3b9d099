//! `gsmrig targets`

use anyhow::Result;

use crate::base::text::escape_control_chars;
use crate::checker::summary::Exit;
use crate::cli::output::Terminal;
use crate::config::target_file::{BUILT_IN_TARGETS, Target};
use crate::host::process::Launcher;

/// List the built-in targets, or check and print one
#[derive(clap::Args)]
#[command(after_help = "Example:\n  gsmrig targets kannel > my-kannel.toml")]
pub struct Args {
    #[arg(value_name = "NAME_OR_FILE")]
    target: Option<String>,
}

impl Args {
    pub fn run_command(self, terminal: &Terminal) -> Result<Exit> {
        if let Some(name) = &self.target {
            let target = Target::load(name)?;
            let text = Target::read_source(name)?.text;
            let escaped_lines: Vec<_> =
                text.lines().map(|line| escape_control_chars(&line.replace('\t', "    "))).collect();
            terminal.print_result(escaped_lines.join("\n"), &serde_json::json!({ "name": target.name, "text": text }));
            if BUILT_IN_TARGETS.iter().all(|(built_in, _)| *built_in != target.name) {
                terminal.print_to_stderr(format_args!("{}: no error found", escape_control_chars(name)));
            }
            return Ok(Exit::Passed);
        }
        let mut rows = Vec::new();
        let mut entries = Vec::new();
        for (name, _) in BUILT_IN_TARGETS {
            let target = Target::load(name)?;
            let description = target.description.clone();
            let is_installed = Launcher::new(target, 1).is_ok();
            rows.push(format!("{name:<14}{description}{}", if is_installed { "" } else { " (not installed)" }));
            entries.push(serde_json::json!({ "name": name, "description": description, "installed": is_installed }));
        }
        terminal.print_result(rows.join("\n"), &serde_json::json!({ "targets": entries }));
        Ok(Exit::Passed)
    }
}

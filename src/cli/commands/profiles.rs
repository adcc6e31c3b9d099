//! `gsmrig profiles`

use anyhow::Result;

use crate::base::text::escape_control_chars;
use crate::checker::summary::Exit;
use crate::cli::output::Terminal;
use crate::config::profile::{BUILT_IN_PROFILES, Profile};

/// List the built-in profiles, or print one
#[derive(clap::Args)]
#[command(after_help = "Example:\n  gsmrig profiles congested > my-cell.toml")]
pub struct Args {
    /// A built-in profile, or a file to check
    #[arg(value_name = "NAME")]
    name: Option<String>,
}

impl Args {
    pub fn run_command(self, terminal: &Terminal) -> Result<Exit> {
        match &self.name {
            Some(name) => {
                let profile = Profile::load(name)?;
                let lines: Vec<String> = Profile::read_source(name)?
                    .text
                    .lines()
                    .map(|line| escape_control_chars(&line.replace('\t', " ")))
                    .collect();
                terminal.print_result(lines.join("\n"), &profile);
            }
            None => {
                let profiles =
                    BUILT_IN_PROFILES.iter().map(|(name, _)| Profile::load(name)).collect::<Result<Vec<_>, _>>()?;
                let lines: Vec<String> =
                    profiles.iter().map(|profile| format!("{:<14} {}", profile.name, profile.description)).collect();
                terminal.print_result(lines.join("\n"), &serde_json::json!({ "profiles": profiles }));
            }
        }
        Ok(Exit::Passed)
    }
}

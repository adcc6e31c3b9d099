//! `gsmrig guard`

use std::path::PathBuf;

use anyhow::{Result, ensure};
use serde::Serialize;

use crate::checker::summary::Exit;
use crate::cli::output::Terminal;
use crate::config::rig::{ModemSection, Rig};
use crate::config::scenario::ModemName;
use crate::host::guard::{BenchError, BudgetUsage, DailyBudget, PinLockout, StateDirectory};

/// Show the remaining budget and any PIN block
#[derive(clap::Args)]
#[command(after_help = "Example:\n  gsmrig guard --rig rig.toml --reset-pin")]
pub struct Args {
    /// The rig file whose guard to show
    #[arg(long, value_name = "FILE")]
    rig: Option<PathBuf>,
    /// Only this [modems.NAME] table of the rig file
    #[arg(long, value_name = "NAME")]
    modem: Option<ModemName>,
    /// Clear the PIN block, and allow one more PIN try even if the SIM's counter shows a failure
    #[arg(long)]
    reset_pin: bool,
}

#[derive(Serialize)]
struct GuardState {
    #[serde(skip_serializing_if = "Option::is_none")]
    name: Option<ModemName>,
    per_day: u32,
    spent: u32,
    left: u32,
    pin_blocked: bool,
    pin_retry_allowed: bool,
}

#[derive(Serialize)]
struct GuardOutput<'a> {
    #[serde(flatten)]
    total: &'a GuardState,
    per_run: u32,
    state_dir: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    modems: Vec<&'a GuardState>,
}

impl GuardState {
    fn read_state(rig: &Rig, modem: &ModemSection, directory: &StateDirectory) -> Result<GuardState, BenchError> {
        let usage @ BudgetUsage { modem: quota, .. } = DailyBudget::new(directory, &rig.guard, modem).read_usage()?;
        let lockout = PinLockout::new(directory, modem.name);
        Ok(GuardState {
            name: modem.name,
            per_day: quota.limit,
            spent: quota.spent_count,
            left: usage.get_binding_quota().get_remaining_count(),
            pin_blocked: lockout.is_set(),
            pin_retry_allowed: lockout.has_retry_permit(),
        })
    }

    fn describe_budget(&self) -> String {
        format!("{} of {} left; {} spent in the last 24 hours", self.left, self.per_day, self.spent)
    }

    fn describe_pin(&self) -> &'static str {
        if self.pin_blocked {
            "blocked after a failed try; check the PIN, then use --reset-pin"
        } else if self.pin_retry_allowed {
            "may be tried once, unless the SIM is on its last try"
        } else {
            "may be tried if the SIM's counter shows no failure"
        }
    }
}

impl Args {
    pub fn run_command(self, terminal: &Terminal) -> Result<Exit> {
        let rig = Rig::load_or_default(self.rig.as_deref())?;
        let modems = match self.modem {
            Some(name) => std::slice::from_ref(rig.find_modem(name)?),
            None => &rig.modems[..],
        };
        let directory = StateDirectory::select_directory(&rig)?;
        if self.reset_pin {
            ensure!(modems.len() <= 1, "--reset-pin is for one SIM: name its modem with --modem");
            PinLockout::new(&directory, modems.first().and_then(|modem| modem.name)).reset(&rig.modems)?;
        }
        let read_state = |modem| GuardState::read_state(&rig, modem, &directory);
        let states: Vec<GuardState> = modems.iter().map(read_state).collect::<Result<_, _>>()?;
        let mut total = read_state(&rig.modem)?;
        total.pin_blocked |= states.iter().any(|state| state.pin_blocked);
        total.pin_retry_allowed |= states.iter().any(|state| state.pin_retry_allowed);
        let state_dir = directory.path.display().to_string();
        if terminal.json {
            let modems = states.iter().collect();
            terminal.print_json(&GuardOutput { total: &total, per_run: rig.guard.per_run, state_dir, modems });
            return Ok(Exit::Passed);
        }
        let next_expiry = DailyBudget::new(&directory, &rig.guard, &rig.modem).read_time_until_next_expiry()?;
        let expiry = next_expiry.map_or_default(|delay| {
            format!("; the oldest stops counting in {}", humantime::format_duration(delay.into()))
        });
        terminal.print_row("budget", total.describe_budget() + &expiry);
        terminal.print_row("per run", rig.guard.per_run);
        if states.is_empty() {
            terminal.print_row("PIN", total.describe_pin());
        }
        for state in &states {
            let name = state.name.as_ref().map_or("", ModemName::as_str);
            terminal.print_row("modem", format_args!("{name}: {}", state.describe_budget()));
            terminal.print_row("PIN", format_args!("{name}: {}", state.describe_pin()));
        }
        terminal.print_row("state", state_dir);
        Ok(Exit::Passed)
    }
}

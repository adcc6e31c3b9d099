//! The flags that name a real modem and set its guard.

use std::num::NonZeroU32;
use std::path::PathBuf;

use anyhow::{Result, bail, ensure};

use super::run::ResolvedRunArgs;
use crate::config::profile::RouteMode;
use crate::config::rig::{ModemSection, PortName, Rig};
use crate::config::scenario::ModemName;
use crate::host::cancel::CancelToken;
use crate::host::guard::{Bench, BenchError, Port, StateDirectory};
use crate::host::port_lock::check_port_unlocked;
use crate::host::transport::port::is_same_port;
use crate::protocol::pdu::Address;
use crate::run::assign_receiver;

pub const INBOUND_MESSAGE_NOTE: &str =
    "storage slots that the modem announces are read, so a message that arrives during the run may be marked as read";

#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = "The real modem")]
pub struct BenchFlags {
    /// A serial device, rfc2217://HOST:PORT, or tcp://HOST:PORT for a raw serial server
    #[arg(long, value_name = "DEVICE")]
    pub port: Option<PortName>,
    /// The baud rate [default: 115200]
    #[arg(long, value_name = "RATE")]
    pub baud: Option<NonZeroU32>,
    /// A recipient that real messages may go to; repeat it for more
    #[arg(long, value_name = "NUMBER", value_delimiter = ',')]
    pub to: Vec<Address>,
    /// The maximum number of real submissions in this run, retries included [default: 10]
    #[arg(long, value_name = "N")]
    pub budget: Option<u32>,
    /// A rig file, which names the port and sets the guard
    #[arg(long, value_name = "FILE")]
    pub rig: Option<PathBuf>,
    /// The [modems.NAME] table of the rig file to use [default: the only one that sends]
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    pub modem: Vec<ModemName>,
}

#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = "The real modem")]
pub struct ReceiverFlag {
    /// Send to this modem of the rig file, which sends nothing and shows what arrives
    #[arg(long, value_name = "NAME")]
    pub receiver: Option<ModemName>,
}

/// The real modems of a command.
#[derive(Clone, Default)]
pub struct Benches {
    pub senders: Vec<Bench>,
    pub receiver: Option<Bench>,
}

impl BenchFlags {
    /// Loads the rig file, or the defaults, selects its modems, and overrides it with these flags.
    pub fn load_rig(&self) -> Result<Rig> {
        self.load_rig_with_receiver(|_| None)
    }

    pub fn load_rig_with_receiver(&self, get_receiver: impl FnOnce(&Rig) -> Option<ModemName>) -> Result<Rig> {
        let mut rig = Rig::load_or_default(self.rig.as_deref())?;
        rig.select_modems(&self.modem, get_receiver(&rig))?;
        let recipients = &rig.guard.recipients;
        if let Some(unlisted) = self
            .to
            .iter()
            .find(|to| !recipients.is_empty() && !recipients.iter().any(|recipient| recipient.same_number(to)))
        {
            bail!("{unlisted} is not among the rig file's recipients, and --to cannot add to them");
        }
        if !self.to.is_empty() {
            rig.guard.recipients = self.to.clone();
        }
        if self.port.is_some() {
            require_one_sender(&rig)?;
        }
        for modem in rig.senders.iter_mut().chain([&mut rig.modem]) {
            modem.port = self.port.clone().or(modem.port.take());
            modem.baud = self.baud.unwrap_or(modem.baud);
        }
        rig.guard.per_run = self.budget.unwrap_or(rig.guard.per_run);
        self.reject_shared_ports(&rig)?;
        Ok(rig)
    }

    /// Two entries for one device would have two PIN blocks and two budgets for one SIM.
    fn reject_shared_ports(&self, rig: &Rig) -> Result<()> {
        let is_unused = |modem: &&ModemSection| !rig.senders.iter().any(|sender| sender.name == modem.name);
        let modems = Vec::from_iter(rig.senders.iter().chain(rig.modems.iter().filter(is_unused)));
        for (index, modem) in modems.iter().enumerate() {
            let Some(port) = &modem.port else { continue };
            let has_same_port =
                |other: &&&ModemSection| other.port.as_ref().is_some_and(|other| is_same_port(port, other));
            if let Some(other) = modems[..index].iter().find(has_same_port) {
                let file = self.rig.as_ref().map_or_default(|file| file.display().to_string());
                bail!("{file}: {} and {} name the same device, {port}", other.format_table(), modem.format_table());
            }
        }
        Ok(())
    }

    /// Like `resolve_benches`, for a command that has one sending modem and no receiver.
    pub fn resolve_bench(
        &self,
        rig: Rig,
        resolved: &mut ResolvedRunArgs,
        sim_only: bool,
        cancel_token: &CancelToken,
    ) -> Result<Option<Bench>> {
        Ok(self.resolve_single_sender(&rig, resolved, sim_only, cancel_token)?.senders.pop())
    }

    /// Like `resolve_benches`, and configures the run for its one sending modem.
    pub fn resolve_single_sender(
        &self,
        rig: &Rig,
        resolved: &mut ResolvedRunArgs,
        sim_only: bool,
        cancel_token: &CancelToken,
    ) -> Result<Benches> {
        if !sim_only {
            require_one_sender(rig)?;
        }
        let benches = self.resolve_benches(rig, resolved, sim_only, cancel_token)?;
        if let Some(bench) = benches.senders.first() {
            bench.configure_run(&mut resolved.run_config);
        }
        Ok(benches)
    }

    /// Returns the modems that `resolved` needs. An unused port, or a real route without a port, is an error.
    pub fn resolve_benches(
        &self,
        rig: &Rig,
        resolved: &mut ResolvedRunArgs,
        sim_only: bool,
        cancel_token: &CancelToken,
    ) -> Result<Benches> {
        if let Some(receiver) = rig.get_receiver_settings(resolved.run_config.sender.delivery_wait)? {
            assign_receiver(receiver, &mut resolved.run_config, &mut resolved.message_source)?;
        }
        match (find_port(rig), resolved.run_config.profile.route.mode) {
            _ if sim_only => {}
            (Some(port), RouteMode::Sim) => {
                bail!(
                    "the profile `{}` uses no real modem, so {port} would be ignored: choose one such as `bench`, or add --sim-only",
                    resolved.run_config.profile.name
                )
            }
            (Some(_), _) => {
                let state_directory = StateDirectory::select_directory(rig)?;
                let make_bench = |modem| Bench::new(rig, modem, &state_directory, cancel_token);
                return Ok(Benches {
                    senders: rig.senders.iter().map(make_bench).collect::<Result<_, _>>()?,
                    receiver: rig.receiver.as_ref().map(make_bench).transpose()?,
                });
            }
            (None, RouteMode::Sim) if !self.to.is_empty() || self.budget.is_some() || self.baud.is_some() => {
                bail!("--to, --budget and --baud are for a real modem: name it with --port, or add --sim-only")
            }
            (None, _) => resolved.reject_real_routes("name it with --port or --rig, or ")?,
        }
        Ok(Benches::default())
    }
}

fn require_one_sender(rig: &Rig) -> Result<()> {
    let names = Vec::from_iter(rig.senders.iter().filter_map(|modem| modem.name.as_ref()).map(ModemName::as_str));
    ensure!(names.len() <= 1, "this takes one sending modem: choose one of {} with --modem", names.join(", "));
    Ok(())
}

fn find_port(rig: &Rig) -> Option<&PortName> {
    rig.senders.iter().chain(&rig.receiver).find_map(|modem| modem.port.as_ref())
}

/// Returns the name of the profile to use without `--profile`.
pub fn get_default_profile(rig: &Rig) -> &'static str {
    if find_port(rig).is_some() { "bench" } else { "flaky" }
}

/// Rejects `--speed` for a run with a real modem.
pub fn reject_speed_factor(speed: u32) -> Result<()> {
    ensure!(speed == 1, "--speed does not apply to a real modem: leave it out, or add --sim-only");
    Ok(())
}

pub fn open_port(bench: &Bench) -> Result<Port, BenchError> {
    check_port_unlocked(&bench.port)?;
    bench.open_port()
}

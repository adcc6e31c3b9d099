//! The rig file. `docs/bench.md` describes each key.

mod daemon;
mod error;
mod modems;
mod port_name;

use std::num::NonZeroU32;
use std::path::{Path, PathBuf};

use etcetera::BaseStrategy;
use serde::Deserialize;

pub use daemon::{DaemonSection, Listen};
use modems::ModemTables;
pub use port_name::PortName;

use crate::base::limits;
use crate::base::parse::{InputError, SourceFile, named_enum};
use crate::base::time::Span;
use crate::config::scenario::{BenchSettings, ModemName, SenderOverrides, TimeoutScale};
use crate::protocol::pdu::Address;

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Rig {
    /// `[modem]`, or the first of `senders` after `select_modems`.
    pub modem: ModemSection,
    #[serde(rename = "modems")]
    modem_tables: ModemTables,
    /// The named modems.
    #[serde(skip)]
    pub modems: Vec<ModemSection>,
    /// Set by `select_modems`, as is `receiver`.
    #[serde(skip)]
    pub senders: Vec<ModemSection>,
    #[serde(skip)]
    pub receiver: Option<ModemSection>,
    pub guard: GuardSection,
    pub sender: SenderOverrides,
    pub daemon: DaemonSection,
    /// The base of the file's relative paths.
    #[serde(skip)]
    pub directory: PathBuf,
}

named_enum! {
    pub enum FlowControl as "kind of flow control" {
        None,
        Hardware,
        Software,
    }
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ModemSection {
    #[serde(skip)]
    pub name: Option<ModemName>,
    pub port: Option<PortName>,
    pub baud: NonZeroU32,
    pub command_gap: Span,
    pub timeout_scale: TimeoutScale,
    pub flow_control: FlowControl,
    pub dtr: Option<bool>,
    pub pin_file: Option<PathBuf>,
    pub smsc: Option<Address>,
    /// A program and its arguments.
    pub power_cycle: Vec<String>,
    /// The number of the SIM.
    pub number: Option<Address>,
    pub per_day: Option<u32>,
}

impl Default for ModemSection {
    fn default() -> ModemSection {
        ModemSection {
            name: None,
            port: None,
            baud: const { NonZeroU32::new(115_200).unwrap() },
            command_gap: BenchSettings::default().command_gap,
            timeout_scale: TimeoutScale::default(),
            flow_control: FlowControl::None,
            dtr: None,
            pin_file: None,
            smsc: None,
            power_cycle: Vec::new(),
            number: None,
            per_day: None,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct GuardSection {
    pub recipients: Vec<Address>,
    pub per_run: u32,
    pub per_day: u32,
    pub min_gap: Span,
    pub refusals_in_a_row: NonZeroU32,
    /// Enter the PIN even if the modem reports no retry counter.
    pub pin_without_counter: bool,
    pub state_dir: Option<PathBuf>,
}

impl Default for GuardSection {
    fn default() -> GuardSection {
        GuardSection {
            recipients: Vec::new(),
            per_run: 10,
            per_day: 50,
            min_gap: Span::ZERO,
            refusals_in_a_row: BenchSettings::default().refusals,
            pin_without_counter: false,
            state_dir: None,
        }
    }
}

impl GuardSection {
    /// Returns `state_dir`, or else the user's default.
    pub fn get_state_directory(&self) -> Result<PathBuf, InputError> {
        self.state_dir.clone().map_or_else(get_default_state_directory, Ok)
    }
}

pub fn get_default_state_directory() -> Result<PathBuf, InputError> {
    let state_home = etcetera::choose_base_strategy().ok().and_then(|strategy| strategy.state_dir());
    state_home.map(|directory| directory.join("gsmrig")).ok_or_else(|| {
        InputError::new("there is no home directory for the guard's state: set `state_dir` under [guard] in a rig file")
    })
}

impl Rig {
    pub fn get_bench_settings(&self) -> BenchSettings {
        BenchSettings {
            name: self.modem.name,
            command_gap: self.modem.command_gap,
            smsc: self.modem.smsc,
            refusals: self.guard.refusals_in_a_row,
            power_cycle: !self.modem.power_cycle.is_empty(),
            timeout_scale: self.modem.timeout_scale,
        }
    }

    pub fn load_or_default(path: Option<&Path>) -> Result<Rig, InputError> {
        path.map_or_else(|| Ok(Rig::default()), Rig::load)
    }

    fn load(path: &Path) -> Result<Rig, InputError> {
        let source = SourceFile::read(path, limits::SETTINGS_FILE_BYTES)?;
        let mut rig: Rig = source.parse_toml()?;
        rig.sender.validate_in_file(&source)?;
        rig.convert_modem_tables(&source)?;
        rig.resolve_paths(path, std::env::home_dir().as_deref());
        Ok(rig)
    }

    /// Expands `~` to `home_directory`, and joins relative paths to the directory of `rig_file`.
    fn resolve_paths(&mut self, rig_file: &Path, home_directory: Option<&Path>) {
        self.directory = rig_file.parent().unwrap_or(Path::new("")).to_owned();
        let modem_paths = self.modems.iter_mut().chain([&mut self.modem]).flat_map(|modem| match &mut modem.port {
            Some(PortName::Device(path)) => [Some(path), modem.pin_file.as_mut()],
            _ => [None, modem.pin_file.as_mut()],
        });
        for path in modem_paths.chain([self.guard.state_dir.as_mut(), Some(&mut self.daemon.log_dir)]).flatten() {
            *path = match path.strip_prefix("~").ok().zip(home_directory) {
                Some((relative_path, home_directory)) => home_directory.join(relative_path),
                None => self.directory.join(&path),
            };
        }
    }
}

/// The ports and state directory of a daemon's rig file. The file may be invalid otherwise, as after a failed reload.
#[derive(Default)]
pub struct RigLocations {
    pub ports: Vec<PortName>,
    pub state_directory: Option<PathBuf>,
}

impl RigLocations {
    pub fn read(rig_file: &Path, home_directory: Option<&Path>) -> Result<RigLocations, InputError> {
        let source = SourceFile::read(rig_file, limits::SETTINGS_FILE_BYTES)?;
        let mut rig: Rig = source.parse_toml().unwrap_or_default();
        rig.modems = std::mem::take(&mut rig.modem_tables).into_values().collect();
        rig.modem.port = source.recover_string("modem", "port").and_then(|port| port.parse().ok());
        rig.guard.state_dir = source.recover_string("guard", "state_dir").map(PathBuf::from);
        rig.resolve_paths(rig_file, home_directory);
        let ports = rig.list_modems().iter().filter_map(|modem| modem.port.clone()).collect();
        Ok(RigLocations { ports, state_directory: rig.guard.state_dir })
    }
}

//! The directory that holds the daily budget and the PIN lockout. Runs on one SIM must use the same one.

use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use super::budget::BudgetFile;
use crate::base::fs::AtomicFile;
use crate::base::parse::InputError;
use crate::config::rig::{Rig, RigLocations};
use crate::host::fs::{check_write_access, create_private_directory, inherit_directory_access};
use crate::host::transport::port::is_same_port;

/// Replaces `/` as the root of the three service paths below.
const SERVICE_ROOT_VARIABLE: &str = "GSMRIG_SERVICE_ROOT";
const SERVICE_UNIT_FILE: &str = "etc/systemd/system/gsmrig.service";
const SERVICE_RIG_FILE: &str = "etc/gsmrig/rig.toml";
const SERVICE_STATE_DIRECTORY: &str = "var/lib/gsmrig";

#[derive(Clone, Debug)]
pub struct StateDirectory {
    pub path: PathBuf,
    is_shared_with_service: bool,
    /// Shared by all clones, so that a charge of one modem does not make the others read the file again.
    pub(super) budget_file: Arc<Mutex<BudgetFile>>,
}

impl StateDirectory {
    fn new(path: PathBuf, is_shared_with_service: bool) -> StateDirectory {
        StateDirectory { path, is_shared_with_service, budget_file: Arc::default() }
    }

    /// Selects `guard.state_dir`, else the directory of the installed service, else the user's default.
    pub fn select_directory(rig: &Rig) -> Result<StateDirectory, InputError> {
        let make_unshared_directory = || Ok(StateDirectory::new(rig.guard.get_state_directory()?, false));
        let Some(service) = InstalledService::find_service() else { return make_unshared_directory() };
        let Some(configured) = &rig.guard.state_dir else {
            return Ok(StateDirectory::new(service.state_directory, true));
        };
        let is_service_directory = resolve_path(configured) == resolve_path(&service.state_directory);
        let mut ports = rig.list_modems().iter().chain([&rig.modem]).filter_map(|modem| modem.port.as_ref());
        match ports.find(|port| service.locations.ports.iter().any(|service_port| is_same_port(port, service_port))) {
            Some(port) if !is_service_directory => Err(InputError::new(format_args!(
                "the installed gsmrig service also uses the port {port}, and counts its submissions in {}: \
                     remove `state_dir` from the rig file to share that count",
                service.state_directory.display()
            ))),
            _ => Ok(StateDirectory::new(configured.clone(), is_service_directory)),
        }
    }

    /// Locks the directory against other processes until the returned file is dropped.
    pub(super) fn lock(&self) -> io::Result<File> {
        self.create()?;
        let directory = File::open(&self.path)?;
        directory.lock()?;
        Ok(directory)
    }

    /// Replaces the file `name` atomically and durably. It stays accessible to every user of the directory.
    pub(super) fn write_file(&self, name: &str, content: &[u8]) -> io::Result<()> {
        self.create()?;
        let mut file = AtomicFile::create_temporary(&self.path.join(name))?;
        inherit_directory_access(file.as_file(), &self.path);
        file.write_all(content)?;
        file.commit_durably()
    }

    /// Returns text to append to an error message about a file in this directory.
    pub(super) fn get_access_hint(&self) -> &'static str {
        if self.is_shared_with_service {
            ". This state is shared with the installed gsmrig service: run as its user (`sudo -u gsmrig`), \
             join the group `gsmrig`, or set `state_dir` under [guard] for a different SIM"
        } else {
            ""
        }
    }

    fn create(&self) -> io::Result<()> {
        create_private_directory(&self.path)?;
        check_write_access(&self.path)
    }
}

fn resolve_path(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| path.to_owned())
}

/// The systemd service that `rig/gsmrig.service` defines.
struct InstalledService {
    state_directory: PathBuf,
    /// Empty if this user cannot read the service's rig file.
    locations: RigLocations,
}

impl InstalledService {
    fn find_service() -> Option<InstalledService> {
        let root = std::env::var_os(SERVICE_ROOT_VARIABLE).filter(|root| !root.is_empty());
        let root = PathBuf::from(root.unwrap_or_else(|| "/".into()));
        let default_directory = root.join(SERVICE_STATE_DIRECTORY);
        if !default_directory.exists() && !root.join(SERVICE_UNIT_FILE).exists() {
            return None;
        }
        let locations = RigLocations::read(&root.join(SERVICE_RIG_FILE), Some(&default_directory)).unwrap_or_default();
        let state_directory = locations.state_directory.clone().unwrap_or(default_directory);
        tracing::debug!(state_directory = %state_directory.display(), "found the installed service");
        Some(InstalledService { state_directory, locations })
    }
}

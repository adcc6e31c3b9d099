//! The temporary directory and the TCP ports of one scenario.
//!
//! They isolate scenarios from each other. They do not confine a program, which has all the user's permissions.

use std::collections::BTreeSet;
use std::fs;
use std::io::{self, Write};
use std::net::{Ipv4Addr, TcpListener};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Stdio};
use std::sync::{Mutex, MutexGuard};

use tempfile::TempDir;

use super::wall_clock_host::create_shell_command;
use crate::base::fs::AtomicFile;
use crate::base::rng::Seed;
use crate::base::sync::lock_mutex;

/// Reads the list of directories in use, a line at a time. If gsmrig is killed, it removes those of the last line,
/// after the processes in them have ended.
const CLEANUP_SCRIPT: &str = r#"trap '' TERM INT HUP; while read -r line; do paths=$line; done
    [ -z "$paths" ] || { sleep 1.3; rm -rf -- $paths; }"#;
const NAME_PREFIX: &str = "gsmrig-";
pub(super) const CONTROL_SOCKET_NAME: &str = "control.sock";
/// The path of a Unix socket must fit in 107 bytes.
const MAX_PARENT_LENGTH: usize = 80;

/// The directories and ports that the running scenarios of this process use.
struct Registry {
    cleanup_process: Option<Child>,
    paths: BTreeSet<String>,
    /// The kernel can assign these ports again until a program binds them.
    ports: BTreeSet<u16>,
}

static REGISTRY: Mutex<Registry> =
    Mutex::new(Registry { cleanup_process: None, paths: BTreeSet::new(), ports: BTreeSet::new() });

fn lock_registry() -> MutexGuard<'static, Registry> {
    lock_mutex(&REGISTRY)
}

impl Registry {
    fn send_paths(&mut self) {
        let line = self.paths.iter().map(String::as_str).collect::<Vec<_>>().join(" ") + "\n";
        if let Some(stdin) = self.cleanup_process.as_mut().and_then(|process| process.stdin.as_mut()) {
            _ = stdin.write_all(line.as_bytes());
        }
    }
}

/// Dropping it removes the directory and releases the ports.
pub struct ScenarioDirectory {
    directory: TempDir,
    ports: Vec<u16>,
}

impl ScenarioDirectory {
    /// A program may depend on the directory's name, so that is derived from `seed` unless it is in use.
    pub fn create(seed: Seed) -> io::Result<ScenarioDirectory> {
        let mut registry = lock_registry();
        if registry.cleanup_process.is_none() {
            registry.cleanup_process = Some(create_shell_command(CLEANUP_SCRIPT).stdin(Stdio::piped()).spawn()?);
        }
        let create_directory = |prefix: &str, random_length| {
            let mut builder = tempfile::Builder::new();
            builder.prefix(prefix).rand_bytes(random_length).permissions(fs::Permissions::from_mode(0o700));
            builder.tempdir_in(get_parent_directory())
        };
        let seeded_name = format!("{NAME_PREFIX}{:06x}", seed.0 & 0xff_ffff);
        let directory = create_directory(&seeded_name, 0).or_else(|_| create_directory(NAME_PREFIX, 6))?;
        registry.paths.insert(directory.path().display().to_string());
        registry.send_paths();
        Ok(ScenarioDirectory { directory, ports: Vec::new() })
    }

    pub fn get_path(&self) -> &Path {
        self.directory.path()
    }

    /// The path for the modem's terminal or socket.
    pub fn get_modem_path(&self) -> PathBuf {
        self.get_path().join("modem")
    }

    pub fn get_control_path(&self) -> PathBuf {
        self.get_path().join(CONTROL_SOCKET_NAME)
    }

    pub(super) fn reserve_port(&mut self) -> io::Result<u16> {
        let mut rejected_listeners = Vec::new();
        loop {
            let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
            let port = listener.local_addr()?.port();
            if lock_registry().ports.insert(port) {
                self.ports.push(port);
                return Ok(port);
            }
            rejected_listeners.push(listener);
        }
    }

    /// Writes the file atomically, so that a program never reads part of it. Returns its absolute path.
    pub(super) fn write_file(&self, relative_path: &str, content: &[u8]) -> io::Result<PathBuf> {
        let path = self.get_path().join(relative_path);
        fs::create_dir_all(path.parent().unwrap_or(self.get_path()))?;
        let mut file = AtomicFile::create_in(self.get_path(), &path)?;
        file.write_all(content)?;
        file.commit_file()?;
        Ok(path)
    }
}

impl Drop for ScenarioDirectory {
    fn drop(&mut self) {
        // Another scenario may reuse the name immediately, so the directory is removed once, under the lock.
        let mut registry = lock_registry();
        self.directory.disable_cleanup(true);
        _ = fs::remove_dir_all(self.get_path());
        registry.ports.retain(|port| !self.ports.contains(port));
        registry.paths.remove(&self.get_path().display().to_string());
        registry.send_paths();
    }
}

/// The path appears unquoted in other programs' configuration, so a `$TMPDIR` with special characters is not used.
fn get_parent_directory() -> PathBuf {
    let is_safe_byte = |byte: u8| byte.is_ascii_alphanumeric() || b"/._-".contains(&byte);
    let is_usable =
        |path: &str| path.starts_with('/') && path.len() <= MAX_PARENT_LENGTH && path.bytes().all(is_safe_byte);
    Some(std::env::temp_dir()).filter(|path| path.to_str().is_some_and(is_usable)).unwrap_or_else(|| "/tmp".into())
}

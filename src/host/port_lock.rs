//! A daemon's exclusive lock on a port name. It also covers TCP ports and absent devices, and ends with the process.
//!
//! The lock is a bound abstract socket, which all users can see, even from a service with a private `/tmp`.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind};
use std::net::ToSocketAddrs;
use std::os::unix::net::{SocketAddr, UnixDatagram};
use std::path::Path;
use std::sync::Arc;

use xxhash_rust::xxh3::xxh3_64;

use super::guard::BenchError;
use crate::config::rig::PortName;

#[derive(Default)]
pub struct PortLock {
    sockets_by_alias: BTreeMap<String, Arc<UnixDatagram>>,
}

impl PortLock {
    /// Returns a lock on `port`, which shares the sockets that `self` already holds for it.
    pub fn lock_port(&self, port: Option<&PortName>) -> Result<PortLock, BenchError> {
        let mut lock = PortLock::default();
        let Some(port) = port else { return Ok(lock) };
        for alias in list_aliases(port) {
            let socket = match lock.sockets_by_alias.get(&alias).or(self.sockets_by_alias.get(&alias)) {
                Some(socket) => Arc::clone(socket),
                None => Arc::new(bind_socket(&alias).map_err(|error| make_lock_error(port, &error))?),
            };
            lock.sockets_by_alias.insert(alias, socket);
        }
        Ok(lock)
    }
}

/// Fails if a daemon has locked `port`. A serial server may accept a second client and then never respond.
pub fn check_port_unlocked(port: &PortName) -> Result<(), BenchError> {
    let connect_to_lock = |alias: &str| UnixDatagram::unbound()?.connect_addr(&make_lock_address(alias)?);
    if list_aliases(port).iter().any(|alias| connect_to_lock(alias).is_ok()) {
        return Err(BenchError(format!(
            "the port {port} is busy: a gsmrig daemon is running on this bench; stop it first"
        )));
    }
    Ok(())
}

fn make_lock_error(port: &PortName, error: &io::Error) -> BenchError {
    BenchError(match error.kind() {
        ErrorKind::AddrInUse => {
            format!("the port {port} is busy: another gsmrig daemon is already running on this bench")
        }
        _ => format!("the port {port} cannot be locked: {error}"),
    })
}

/// A device's own symbolic link is not resolved: its target changes on enumeration, and has a file lock while open.
fn list_aliases(port: &PortName) -> Vec<String> {
    match port {
        PortName::Device(path) => {
            let directory = path.parent().and_then(|parent| Path::new(".").join(parent).canonicalize().ok());
            let resolved = directory.zip(path.file_name()).map(|(directory, name)| directory.join(name));
            std::path::absolute(path).into_iter().chain(resolved).map(|path| path.display().to_string()).collect()
        }
        PortName::Tcp(address) | PortName::Rfc2217(address) => {
            let resolved = address.to_socket_addrs().into_iter().flatten().map(|address| address.to_string());
            resolved.chain([address.to_lowercase()]).collect()
        }
    }
}

fn bind_socket(alias: &str) -> io::Result<UnixDatagram> {
    UnixDatagram::bind_addr(&make_lock_address(alias)?)
}

fn make_lock_address(alias: &str) -> io::Result<SocketAddr> {
    make_abstract_address(format!("gsmrig-daemon-{:016x}", xxh3_64(alias.as_bytes())).as_bytes())
}

#[cfg(target_os = "linux")]
pub(super) fn make_abstract_address(name: &[u8]) -> io::Result<SocketAddr> {
    use std::os::linux::net::SocketAddrExt;

    SocketAddr::from_abstract_name(name)
}

#[cfg(not(target_os = "linux"))]
pub(super) fn make_abstract_address(_name: &[u8]) -> io::Result<SocketAddr> {
    Err(ErrorKind::Unsupported.into())
}

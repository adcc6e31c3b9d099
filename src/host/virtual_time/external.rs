//! Tracks sockets and FIFOs whose peer is outside the process tree. Time must not jump while the program waits for one.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::net::{IpAddr, SocketAddr};
use std::os::unix::fs::MetadataExt;
use std::time::{Duration, UNIX_EPOCH};

use super::tracee::{TaskId, Tracee};

/// `sizeof(struct sockaddr_storage)`
const MAX_ADDRESS_LENGTH: u64 = 128;

enum SocketAddress {
    Internet(SocketAddr),
    Unix(Vec<u8>),
}

impl SocketAddress {
    /// `None` for other families, such as netlink, where the kernel replies at once.
    fn read(tracee: Tracee, address: u64, length: u64) -> Option<SocketAddress> {
        let bytes = tracee.read_bytes(address, length.min(MAX_ADDRESS_LENGTH) as usize)?;
        let (family, fields) = bytes.split_first_chunk::<2>()?;
        let add_port =
            |ip: IpAddr| Some(SocketAddr::new(ip.to_canonical(), u16::from_be_bytes(*fields.first_chunk()?)));
        match i32::from(u16::from_ne_bytes(*family)) {
            libc::AF_INET => add_port((*fields.get(2..)?.first_chunk::<4>()?).into()).map(SocketAddress::Internet),
            libc::AF_INET6 => add_port((*fields.get(6..)?.first_chunk::<16>()?).into()).map(SocketAddress::Internet),
            libc::AF_UNIX => {
                let name_length = fields.iter().rposition(|&byte| byte != 0)? + 1;
                Some(SocketAddress::Unix(fields[..name_length].to_vec()))
            }
            _ => None,
        }
    }
}

#[derive(Default)]
pub struct ExternalStreams {
    /// The ports that the process tree and the rig have bound.
    internal_ports: BTreeSet<u16>,
    internal_paths: BTreeSet<Vec<u8>>,
    /// The peer of each external socket and the path of each external FIFO, by inode.
    peers: BTreeMap<u64, String>,
}

impl ExternalStreams {
    pub fn is_empty(&self) -> bool {
        self.peers.is_empty()
    }

    pub fn add_internal_port(&mut self, port: u16) {
        self.internal_ports.insert(port);
    }

    pub fn add_internal_path(&mut self, path: &[u8]) {
        self.internal_paths.insert(path.to_vec());
    }

    pub fn handle_bind(&mut self, tracee: Tracee, address: u64, length: u64) {
        match SocketAddress::read(tracee, address, length) {
            Some(SocketAddress::Internet(address)) => self.add_internal_port(address.port()),
            Some(SocketAddress::Unix(path)) => self.add_internal_path(&path),
            None => {}
        }
    }

    pub fn handle_connect(&mut self, tracee: Tracee, address: u64, length: u64, inode: u64) {
        let peer = match SocketAddress::read(tracee, address, length) {
            Some(SocketAddress::Internet(address)) => {
                let is_local = address.ip().is_loopback() || address.ip().is_unspecified();
                (!is_local || !self.internal_ports.contains(&address.port())).then(|| address.to_string())
            }
            Some(SocketAddress::Unix(path)) => {
                (!self.internal_paths.contains(&path)).then(|| String::from_utf8_lossy(&path).replace('\0', "@"))
            }
            None => None,
        };
        self.peers.extend(peer.map(|peer| (inode, peer)));
    }

    /// A FIFO is external unless it was created after `real_start`, the scenario's start in Unix nanoseconds.
    pub fn handle_fifo(&mut self, tracee: Tracee, fd: u64, real_start: u64) {
        let link = format!("/proc/{}/fd/{fd}", tracee.0);
        let Ok(metadata) = fs::metadata(&link) else { return };
        let is_internal = metadata.created().is_ok_and(|time| time >= UNIX_EPOCH + Duration::from_nanos(real_start));
        if !is_internal && let Ok(path) = fs::read_link(link) {
            self.peers.insert(metadata.ino(), format!("the writer or reader of {}", path.display()));
        }
    }

    pub fn contains_stream(&self, inode: u64) -> bool {
        self.peers.contains_key(&inode)
    }

    /// Removes the streams for which none of `process_ids` has a descriptor.
    pub fn remove_closed_streams(&mut self, process_ids: impl Iterator<Item = TaskId>) {
        if self.peers.is_empty() {
            return;
        }
        let descriptors = process_ids.filter_map(|id| fs::read_dir(format!("/proc/{id}/fd")).ok()).flatten().flatten();
        let open_inodes: BTreeSet<u64> =
            descriptors.filter_map(|entry| Some(fs::metadata(entry.path()).ok()?.ino())).collect();
        self.peers.retain(|inode, _| open_inodes.contains(inode));
    }

    /// The external peer of the stream `fd`, or of any stream in the epoll instance `fd`.
    pub fn find_peer(&self, tracee: Tracee, fd: u64) -> Option<&String> {
        let link = format!("/proc/{}/fd/{fd}", tracee.0);
        if fs::read_link(&link).ok()?.as_os_str() != "anon_inode:[eventpoll]" {
            return self.peers.get(&fs::metadata(link).ok()?.ino());
        }
        let entries = tracee.read_proc_file(&format!("fdinfo/{fd}"));
        let inodes = entries.split_whitespace().filter_map(|field| field.strip_prefix("ino:"));
        inodes.filter_map(|inode| u64::from_str_radix(inode, 16).ok()).find_map(|inode| self.peers.get(&inode))
    }
}

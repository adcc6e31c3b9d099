//! The byte streams between gsmrig and a modem or a modem's client.
//!
//! An [`Endpoint`] exposes the simulated modem to other programs, and never blocks on a client. Clients connect and
//! disconnect freely. Output with no client is lost, as on a serial line.

pub mod port;
mod pty;
mod serial;
mod socket;

use std::io;
use std::mem::MaybeUninit;
use std::net::SocketAddr;
use std::num::NonZeroU32;
use std::ops::Range;
use std::os::fd::BorrowedFd;
use std::path::{Path, PathBuf};

use rustix::io::Errno;

use super::clock::{Clock, WaitList};
use crate::base::time::Time;

/// The output buffer limit in bytes, for a client that does not read. The excess is dropped, as in a UART overrun.
const MAX_PENDING_OUTPUT: usize = 1 << 20;

/// The address on which the simulated modem listens.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ListenAddress {
    /// A pseudo-terminal, reached through a new symbolic link, with these permission bits.
    Pty { link: PathBuf, mode: u32 },
    /// A TCP listener. Port 0 takes any free port.
    Tcp(SocketAddr),
    /// A new Unix socket.
    Unix(PathBuf),
    /// A serial device with the client at its other end.
    Serial { device: PathBuf, baud: NonZeroU32 },
}

/// An error in opening a [`ListenAddress`].
#[derive(Debug, thiserror::Error)]
pub enum EndpointError {
    #[error("{} already exists and is never replaced: remove it, or choose another path", .0.display())]
    Exists(PathBuf),
    #[error("cannot offer the modem on {address}: {cause}")]
    Unavailable { address: String, cause: io::Error },
}

impl EndpointError {
    fn from_path(path: &Path, cause: io::Error) -> Self {
        match cause.kind() {
            io::ErrorKind::AlreadyExists | io::ErrorKind::AddrInUse => Self::Exists(path.to_owned()),
            _ => Self::Unavailable { address: path.display().to_string(), cause },
        }
    }
}

/// One kind of byte stream to a client. All descriptors are non-blocking.
trait Transport {
    /// Returns a descriptor that is readable when a client connects or disconnects.
    fn get_connection_fd(&self) -> Option<BorrowedFd<'_>> {
        None
    }

    /// Returns whether a client has disconnected, so that its pending output must not reach the next one.
    fn handle_connections(&mut self) -> bool {
        false
    }

    fn get_input_fd(&self) -> Option<BorrowedFd<'_>>;

    fn get_output_fd(&self) -> Option<BorrowedFd<'_>>;

    /// Writes to the client, and returns once the client can read what was written.
    fn write_synchronously(&self, output_fd: BorrowedFd<'_>, bytes: &[u8]) -> rustix::io::Result<usize> {
        rustix::io::write(output_fd, bytes)
    }

    fn handle_input(&mut self) {}

    fn handle_end_of_input(&mut self) -> io::Result<()> {
        Err(io::Error::new(io::ErrorKind::BrokenPipe, "the device is disconnected"))
    }

    fn disconnect(&mut self);

    fn reconnect(&mut self) -> io::Result<()>;
}

/// What `Endpoint::wait_for_input` found.
pub struct Readiness {
    /// A client has connected, disconnected or written.
    pub has_client_activity: bool,
    /// One of the descriptors at `watched_indexes` is ready.
    pub is_watched_ready: bool,
}

/// The modem's end of a transport.
pub struct Endpoint {
    transport: Box<dyn Transport + Send>,
    address: String,
    pending_output: Vec<u8>,
}

impl Endpoint {
    pub fn open(address: &ListenAddress) -> Result<Self, EndpointError> {
        match address {
            ListenAddress::Pty { link, mode } => Self::from_path(link, pty::Pty::open(link, *mode)),
            ListenAddress::Unix(path) => Self::from_path(path, socket::Socket::bind_unix(path)),
            ListenAddress::Serial { device, baud } => Self::from_path(device, serial::Serial::open(device, *baud)),
            ListenAddress::Tcp(address) => socket::Socket::bind_tcp(*address)
                .map(|(socket, bound_address)| Self::new(socket, bound_address.to_string()))
                .map_err(|cause| EndpointError::Unavailable { address: address.to_string(), cause }),
        }
    }

    fn from_path(path: &Path, transport: io::Result<impl Transport + Send + 'static>) -> Result<Self, EndpointError> {
        Ok(Self::new(transport.map_err(|cause| EndpointError::from_path(path, cause))?, path.display().to_string()))
    }

    fn new(transport: impl Transport + Send + 'static, address: String) -> Self {
        Self { transport: Box::new(transport), address, pending_output: Vec::new() }
    }

    /// Returns what a client opens: a path, or `HOST:PORT`.
    pub fn get_address(&self) -> &str {
        &self.address
    }

    /// Waits on `clock` for the client, for one of `descriptors` or for `deadline`. Appends the client's bytes to `received`.
    pub fn wait_for_input<C: Clock>(
        &mut self,
        clock: &mut C,
        deadline: Option<Time>,
        descriptors: WaitList<'_>,
        watched_indexes: Range<usize>,
        received: &mut Vec<u8>,
    ) -> io::Result<Readiness> {
        let mut descriptors: WaitList<'_> = descriptors;
        let connection_index = self.transport.get_connection_fd().map(|fd| descriptors.add_readable(fd));
        let input_index = self.transport.get_input_fd().map(|fd| descriptors.add_readable(fd));
        if let Some(output_fd) = self.transport.get_output_fd().filter(|_| !self.pending_output.is_empty()) {
            descriptors.add_writable(output_fd);
        }
        clock.wait_until(deadline, &mut descriptors)?;
        let has_connections = connection_index.is_some_and(|index| descriptors.is_ready(index));
        let has_input = input_index.is_some_and(|index| descriptors.is_ready(index));
        let is_watched_ready = watched_indexes.into_iter().any(|index| descriptors.is_ready(index));
        if has_connections && self.transport.handle_connections() {
            self.pending_output.clear();
        }
        // Under virtual time the client is stopped, so its input ends. How it is split must not depend on the kernel.
        while has_input && self.read_input(received)? && C::IS_VIRTUAL {}
        Ok(Readiness { has_client_activity: has_connections || has_input, is_watched_ready })
    }

    /// Returns whether there may be more to read.
    fn read_input(&mut self, received: &mut Vec<u8>) -> io::Result<bool> {
        let Some(input_fd) = self.transport.get_input_fd() else { return Ok(false) };
        let mut buffer = [MaybeUninit::uninit(); 4096];
        match rustix::io::read(input_fd, &mut buffer) {
            Err(Errno::INTR) => Ok(true),
            Err(Errno::AGAIN) => Ok(false),
            Ok(([], _)) | Err(_) => self.transport.handle_end_of_input().map(|()| false),
            Ok((bytes, _)) => {
                self.transport.handle_input();
                received.extend_from_slice(bytes);
                Ok(received.len() < MAX_PENDING_OUTPUT)
            }
        }
    }

    pub fn queue_output(&mut self, bytes: &[u8]) {
        let remaining_capacity = MAX_PENDING_OUTPUT - self.pending_output.len();
        self.pending_output.extend_from_slice(&bytes[..bytes.len().min(remaining_capacity)]);
    }

    /// Writes as much of the queued output as the client's buffer takes.
    pub fn flush_output<C: Clock>(&mut self, clock: &mut C) {
        if self.pending_output.is_empty() {
            return;
        }
        let write_output = |output_fd| match C::IS_VIRTUAL {
            true => self.transport.write_synchronously(output_fd, &self.pending_output),
            false => rustix::io::write(output_fd, &self.pending_output),
        };
        match self.transport.get_output_fd().map(write_output) {
            Some(Ok(length)) => drop(self.pending_output.drain(..length)),
            Some(Err(Errno::AGAIN | Errno::INTR)) => {}
            Some(Err(_)) | None => self.pending_output.clear(),
        }
        if !self.pending_output.is_empty() {
            clock.expect_reads();
        }
    }

    /// Disconnects the client, and accepts none until [`reconnect`](Self::reconnect).
    pub fn disconnect(&mut self) {
        self.pending_output.clear();
        self.transport.disconnect();
    }

    /// Accepts clients again at the same address.
    pub fn reconnect(&mut self) -> io::Result<()> {
        self.transport.reconnect()
    }
}

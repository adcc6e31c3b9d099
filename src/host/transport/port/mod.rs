//! The connection to a real modem: a serial device, a raw TCP stream or an RFC 2217 port, with non-blocking I/O.

mod device;
mod holders;
mod rfc2217;

use std::fs::File;
use std::io::{self, ErrorKind, Read, Write};
use std::net::{TcpStream, ToSocketAddrs};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::Path;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::termios::{QueueSelector, tcflush};
use serialport::TTYPort;

use crate::config::rig::{ModemSection, PortName};
pub use device::open_serial;
use rfc2217::{NegotiationError, TelnetSession};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(4);
const CONNECT_ADDRESSES_MAX: usize = 3;
const WRITE_TIMEOUT: Duration = Duration::from_secs(2);
const WRITE_RETRY_INTERVAL: Timespec = Timespec { tv_sec: 0, tv_nsec: 100_000_000 };
/// Bounds `discard_input` for a modem whose output never ends.
const DISCARD_READS_MAX: usize = 16;

#[derive(Debug, thiserror::Error)]
#[error("the port {port} {cause}")]
pub struct PortError {
    port: PortName,
    cause: OpenError,
}

/// Each message is the predicate of a sentence whose subject is the port.
#[derive(Debug, thiserror::Error)]
pub enum OpenError {
    #[error("does not exist: check that the modem is plugged in; `gsmrig ports` lists serial ports")]
    NotFound,
    #[error("is not a serial device; `gsmrig ports` lists those")]
    NotSerial,
    #[error("is forbidden to this user: join its group (often `dialout`), or install the udev rule")]
    PermissionDenied,
    #[error("is busy: it is open in {holders}; stop that program (often ModemManager)")]
    Busy { holders: String },
    #[error("cannot be opened as a serial port: {0}")]
    Serial(serialport::Error),
    #[error("cannot be reached: {0}; check that the serial server is running")]
    Unreachable(io::Error),
    #[error(transparent)]
    Negotiation(#[from] NegotiationError),
    #[error("cannot be opened: {0}")]
    Io(#[from] io::Error),
}

struct Connection {
    file: File,
    /// Keeps the device exclusive until it is dropped.
    _serial_port: Option<TTYPort>,
    telnet: Option<TelnetSession>,
}

impl Connection {
    /// Returns the length of the modem's data at the start of `buffer`, which may be 0. End of input is an error.
    fn read_data(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match (self.file.read(buffer)?, &mut self.telnet) {
            (0, _) => Err(ErrorKind::UnexpectedEof.into()),
            (byte_count, None) => Ok(byte_count),
            (byte_count, Some(telnet)) => {
                let data_length = telnet.decode_in_place(&mut buffer[..byte_count]);
                telnet.write_responses(&mut self.file).map_err(io::Error::other)?;
                Ok(data_length)
            }
        }
    }

    fn write_data(&mut self, bytes: &[u8]) -> io::Result<()> {
        match self.telnet {
            Some(_) => write_with_timeout(&mut self.file, &rfc2217::escape_data(bytes)),
            None => write_with_timeout(&mut self.file, bytes),
        }
    }
}

/// A port that can be closed and reopened by name, as when a USB modem is enumerated again.
pub struct Port {
    name: PortName,
    line_settings: ModemSection,
    connection: Option<Connection>,
}

/// Returns whether both names refer to the same port, directly, through symbolic links or through host names.
pub fn is_same_port(first: &PortName, second: &PortName) -> bool {
    match (first, second) {
        _ if first == second => true,
        (PortName::Device(first), PortName::Device(second)) => {
            let resolve_path = |path: &Path| path.canonicalize().or_else(|_| std::path::absolute(path)).ok();
            resolve_path(first).is_some_and(|first| Some(first) == resolve_path(second))
        }
        _ => first
            .get_socket_address()
            .zip(second.get_socket_address())
            .is_some_and(|(first, second)| is_same_socket_address(first, second)),
    }
}

/// Resolves the host names only if the port numbers are equal.
fn is_same_socket_address(first: &str, second: &str) -> bool {
    let resolve_address = |address: &str| Vec::from_iter(address.to_socket_addrs().into_iter().flatten());
    let have_common_address = || {
        let second_addresses = resolve_address(second);
        resolve_address(first).iter().any(|address| second_addresses.contains(address))
    };
    first.rsplit(':').next() == second.rsplit(':').next()
        && (first.eq_ignore_ascii_case(second) || have_common_address())
}

impl Port {
    pub fn open(name: &PortName, line_settings: &ModemSection) -> Result<Port, PortError> {
        let mut port = Port { name: name.clone(), line_settings: line_settings.clone(), connection: None };
        port.reopen()?;
        // Buffered input belongs to an earlier user. The call fails on a TCP stream, which has none.
        if let Some(fd) = port.as_fd() {
            _ = tcflush(fd, QueueSelector::IFlush);
        }
        Ok(port)
    }

    pub fn is_open(&self) -> bool {
        self.connection.is_some()
    }

    pub fn as_fd(&self) -> Option<BorrowedFd<'_>> {
        self.connection.as_ref().map(|connection| connection.file.as_fd())
    }

    /// Reads and drops input between runs, which also detects a disconnection.
    pub fn discard_input(&mut self) {
        let mut buffer = [0; 4096];
        for _ in 0..DISCARD_READS_MAX {
            if self.read(&mut buffer).is_empty() {
                break;
            }
        }
    }

    pub(in crate::host) fn reopen(&mut self) -> Result<(), PortError> {
        self.connection = None;
        let result = self.connect().map_err(|cause| PortError { port: self.name.clone(), cause });
        tracing::debug!(port = %self.name, error = result.as_ref().err().map(tracing::field::display), "opening port");
        self.connection = Some(result?);
        Ok(())
    }

    /// Returns the available input, possibly none. A disconnected port is closed, which frees its device name.
    pub(in crate::host) fn read<'a>(&mut self, buffer: &'a mut [u8]) -> &'a [u8] {
        match self.connection.as_mut().map(|connection| connection.read_data(buffer)) {
            Some(Ok(byte_count)) => return &buffer[..byte_count],
            Some(Err(error)) if is_retryable(&error) => {}
            _ => self.connection = None,
        }
        &[]
    }

    /// Must be called by `GuardedPort` only. After an error or a timeout, drops unsent output and closes the port.
    pub(in crate::host) fn write(&mut self, bytes: &[u8]) {
        let Some(connection) = &mut self.connection else { return };
        if let Err(error) = connection.write_data(bytes) {
            tracing::debug!(port = %self.name, %error, "closing port after a failed write");
            _ = tcflush(&connection.file, QueueSelector::OFlush);
            self.connection = None;
        }
    }

    fn connect(&self) -> Result<Connection, OpenError> {
        let mut connection = match &self.name {
            PortName::Device(path) => {
                let (serial_port, file) = open_serial(path, &self.line_settings)?;
                Connection { file, _serial_port: Some(serial_port), telnet: None }
            }
            PortName::Tcp(address) | PortName::Rfc2217(address) => {
                let stream = connect_tcp(address).map_err(OpenError::Unreachable)?;
                Connection { file: OwnedFd::from(stream).into(), _serial_port: None, telnet: None }
            }
        };
        rustix::io::ioctl_fionbio(&connection.file, true).map_err(io::Error::from)?;
        if let PortName::Rfc2217(_) = self.name {
            connection.telnet = Some(TelnetSession::negotiate_settings(&mut connection.file, &self.line_settings)?);
        }
        Ok(connection)
    }
}

fn is_retryable(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted)
}

fn write_with_timeout(file: &mut File, mut bytes: &[u8]) -> io::Result<()> {
    let deadline = Instant::now() + WRITE_TIMEOUT;
    while !bytes.is_empty() {
        match file.write(bytes) {
            Ok(0) => return Err(ErrorKind::WriteZero.into()),
            Ok(byte_count) => bytes = &bytes[byte_count..],
            Err(error) if is_retryable(&error) && Instant::now() < deadline => {
                _ = poll(&mut [PollFd::new(file, PollFlags::OUT)], Some(&WRITE_RETRY_INTERVAL));
            }
            Err(error) => return Err(error),
        }
    }
    Ok(())
}

fn connect_tcp(address: &str) -> io::Result<TcpStream> {
    let mut result = Err(io::Error::other("the host name has no address"));
    for address in address.to_socket_addrs()?.take(CONNECT_ADDRESSES_MAX) {
        result = result.or_else(|_| TcpStream::connect_timeout(&address, CONNECT_TIMEOUT));
    }
    let stream = result?;
    stream.set_nodelay(true)?;
    Ok(stream)
}

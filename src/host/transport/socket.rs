//! A TCP or Unix socket that serves one client at a time; the next waits in the backlog.

use std::fs;
use std::io;
use std::net::{SocketAddr, TcpListener};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixListener;
use std::path::{Path, PathBuf};

use super::Transport;

enum Listener {
    Tcp(TcpListener),
    Unix(UnixListener, PathBuf),
}

impl Listener {
    fn accept_client(&self) -> io::Result<OwnedFd> {
        let client: OwnedFd = match self {
            Self::Tcp(listener) => {
                let (stream, _) = listener.accept()?;
                stream.set_nodelay(true)?;
                stream.into()
            }
            Self::Unix(listener, _) => listener.accept()?.0.into(),
        };
        rustix::io::ioctl_fionbio(&client, true)?;
        Ok(client)
    }
}

enum ConnectionState {
    Listening,
    Connected(OwnedFd),
    /// The client writes no more but may still read, as `printf 'AT\r' | nc` does.
    HalfClosed(OwnedFd),
    /// The listener stays, so that no other process takes the address, and closes every new connection.
    Disconnected,
}

pub(super) struct Socket {
    listener: Listener,
    state: ConnectionState,
}

impl Socket {
    pub(super) fn bind_tcp(address: SocketAddr) -> io::Result<(Self, SocketAddr)> {
        let listener = TcpListener::bind(address)?;
        listener.set_nonblocking(true)?;
        let bound_address = listener.local_addr()?;
        Ok((Self { listener: Listener::Tcp(listener), state: ConnectionState::Listening }, bound_address))
    }

    pub(super) fn bind_unix(path: &Path) -> io::Result<Self> {
        let listener = UnixListener::bind(path)?;
        listener.set_nonblocking(true)?;
        Ok(Self { listener: Listener::Unix(listener, path.to_owned()), state: ConnectionState::Listening })
    }
}

impl Transport for Socket {
    fn get_connection_fd(&self) -> Option<BorrowedFd<'_>> {
        match (&self.state, &self.listener) {
            (ConnectionState::Connected(_), _) => None,
            (_, Listener::Tcp(listener)) => Some(listener.as_fd()),
            (_, Listener::Unix(listener, _)) => Some(listener.as_fd()),
        }
    }

    fn handle_connections(&mut self) -> bool {
        match self.listener.accept_client() {
            Ok(client) if !matches!(self.state, ConnectionState::Disconnected) => {
                self.state = ConnectionState::Connected(client);
                true
            }
            _ => false,
        }
    }

    fn get_input_fd(&self) -> Option<BorrowedFd<'_>> {
        match &self.state {
            ConnectionState::Connected(client) => Some(client.as_fd()),
            _ => None,
        }
    }

    fn get_output_fd(&self) -> Option<BorrowedFd<'_>> {
        match &self.state {
            ConnectionState::Connected(client) | ConnectionState::HalfClosed(client) => Some(client.as_fd()),
            _ => None,
        }
    }

    fn handle_end_of_input(&mut self) -> io::Result<()> {
        if let ConnectionState::Connected(client) = std::mem::replace(&mut self.state, ConnectionState::Listening) {
            self.state = ConnectionState::HalfClosed(client);
        }
        Ok(())
    }

    fn disconnect(&mut self) {
        self.state = ConnectionState::Disconnected;
    }

    fn reconnect(&mut self) -> io::Result<()> {
        if matches!(self.state, ConnectionState::Disconnected) {
            self.state = ConnectionState::Listening;
        }
        Ok(())
    }
}

impl Drop for Socket {
    fn drop(&mut self) {
        if let Listener::Unix(_, path) = &self.listener {
            let _ = fs::remove_file(path);
        }
    }
}

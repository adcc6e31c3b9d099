//! A Unix socket on which several clients send request lines and get one response line each. It never blocks.

use std::fs::{self, Permissions};
use std::io::{self, ErrorKind, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};

use super::clock::WaitList;
use crate::base::limits;

/// While a client has this many unsent bytes, its further requests wait.
const PENDING_OUTPUT_BYTES_MAX: usize = 64 << 10;

/// A request is longer than `limits::INCOMING_LINE_BYTES`.
pub struct OverlongLine;

/// Dropping it removes the socket's file.
pub struct LineSocket {
    listener: UnixListener,
    path: PathBuf,
    clients: Vec<Client>,
}

struct Client {
    stream: UnixStream,
    input: Vec<u8>,
    output: Vec<u8>,
    /// The current line has had its response as overlong, and its remainder is discarded.
    is_skipping_line: bool,
    has_input_ended: bool,
}

impl LineSocket {
    /// Creates the socket at `path`, for its owner only. An existing file is never replaced.
    pub fn bind(path: &Path) -> io::Result<LineSocket> {
        let socket = LineSocket { listener: UnixListener::bind(path)?, path: path.to_owned(), clients: Vec::new() };
        fs::set_permissions(path, Permissions::from_mode(0o600))?;
        socket.listener.set_nonblocking(true)?;
        Ok(socket)
    }

    pub fn add_descriptors<'s>(&'s self, descriptors: &mut WaitList<'s>) {
        if self.clients.len() < limits::CONTROL_CLIENTS {
            descriptors.add_readable(self.listener.as_fd());
        }
        for client in &self.clients {
            if client.has_pending_work() {
                descriptors.add_writable(client.stream.as_fd());
            } else {
                descriptors.add_readable(client.stream.as_fd());
            }
        }
    }

    /// Accepts new clients, and reads what the clients have sent.
    pub fn read_requests(&mut self) {
        while self.clients.len() < limits::CONTROL_CLIENTS
            && let Ok((stream, _)) = self.listener.accept()
            && stream.set_nonblocking(true).is_ok()
        {
            let client = Client {
                stream,
                input: Vec::new(),
                output: Vec::new(),
                is_skipping_line: false,
                has_input_ended: false,
            };
            self.clients.push(client);
        }
        self.clients.iter_mut().filter(|client| !client.has_pending_work()).for_each(Client::read_input);
    }

    /// Calls `respond` for each complete line that is not blank. It appends the response, without a line end.
    pub fn handle_requests(&mut self, mut respond: impl FnMut(Result<&[u8], OverlongLine>, &mut Vec<u8>)) {
        for client in &mut self.clients {
            let mut unread = client.input.as_slice();
            while client.output.len() < PENDING_OUTPUT_BYTES_MAX && !unread.is_empty() {
                let line_end = memchr::memchr(b'\n', unread);
                let line = &unread[..line_end.unwrap_or(unread.len())];
                let is_overlong = line.len() > limits::INCOMING_LINE_BYTES;
                if line_end.is_none() && !is_overlong && !client.has_input_ended {
                    break;
                }
                unread = &unread[line_end.map_or(unread.len(), |index| index + 1)..];
                let is_remainder = std::mem::replace(&mut client.is_skipping_line, line_end.is_none());
                if !is_remainder && (is_overlong || !line.trim_ascii().is_empty()) {
                    respond(if is_overlong { Err(OverlongLine) } else { Ok(line) }, &mut client.output);
                    client.output.push(b'\n');
                }
            }
            client.input.drain(..client.input.len() - unread.len());
        }
    }

    /// Writes what the clients accept, and drops those that have finished. Returns whether output remains.
    pub fn flush_responses(&mut self) -> bool {
        self.clients.iter_mut().for_each(Client::flush_output);
        self.clients.retain(|client| !client.has_input_ended || client.has_pending_work());
        self.clients.iter().any(|client| !client.output.is_empty())
    }
}

impl Client {
    fn has_pending_work(&self) -> bool {
        !self.output.is_empty() || self.input.contains(&b'\n') || self.has_input_ended && !self.input.is_empty()
    }

    fn read_input(&mut self) {
        let capacity = (limits::INCOMING_LINE_BYTES + 1).saturating_sub(self.input.len());
        self.has_input_ended = match (&self.stream).take(capacity as u64).read_to_end(&mut self.input) {
            Ok(length) => length < capacity,
            Err(error) => error.kind() != ErrorKind::WouldBlock,
        };
    }

    fn flush_output(&mut self) {
        if self.output.is_empty() {
            return;
        }
        match self.stream.write(&self.output) {
            Ok(length) => drop(self.output.drain(..length)),
            Err(error) if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) => {}
            // The requests of a client that reads no responses still take effect.
            Err(_) => self.output.clear(),
        }
    }
}

impl Drop for LineSocket {
    fn drop(&mut self) {
        _ = fs::remove_file(&self.path);
    }
}

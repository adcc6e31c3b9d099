//! Non-blocking pipes to and from a running process.

use std::io;
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{Command, ExitStatus};

use rustix::io::Errno;

use super::ProcessHost;
use crate::base::limits;
use crate::host::clock::WaitList;

/// The default capacity of a pipe.
pub const READ_SIZE: usize = 1 << 16;

fn make_nonblocking(descriptor: Option<OwnedFd>) -> Option<OwnedFd> {
    descriptor.filter(|descriptor| rustix::io::ioctl_fionbio(descriptor, true).is_ok())
}

/// Splits a stream into lines of bounded length.
pub struct LineReader {
    source: Option<OwnedFd>,
    partial_line: Vec<u8>,
    /// A log file may grow after its end has been read.
    is_growing_file: bool,
}

impl LineReader {
    pub fn from_stream(source: Option<OwnedFd>) -> LineReader {
        LineReader { source: make_nonblocking(source), partial_line: Vec::new(), is_growing_file: false }
    }

    pub fn from_log_file(file: std::fs::File) -> LineReader {
        LineReader { source: Some(file.into()), partial_line: Vec::new(), is_growing_file: true }
    }

    /// `None` after the end of the stream.
    pub fn get_descriptor(&self) -> Option<BorrowedFd<'_>> {
        self.source.as_ref().map(AsFd::as_fd)
    }

    /// Reads once, appends the complete lines to `lines`, and returns the number of bytes read.
    pub fn read_lines(&mut self, lines: &mut Vec<String>) -> usize {
        let mut buffer = [MaybeUninit::uninit(); READ_SIZE];
        let Some(source) = &self.source else { return 0 };
        let bytes: &[u8] = match rustix::io::read(source, &mut buffer) {
            Ok((bytes, _)) => bytes,
            Err(Errno::AGAIN | Errno::INTR) => return 0,
            Err(_) => &[],
        };
        if bytes.is_empty() && !self.is_growing_file {
            self.source = None;
            self.flush_line(lines);
        }
        for chunk in bytes.split_inclusive(|&byte| byte == b'\n') {
            let remaining_capacity = limits::PROGRAM_LINE_BYTES - self.partial_line.len();
            self.partial_line.extend_from_slice(&chunk[..chunk.len().min(remaining_capacity)]);
            if chunk.ends_with(b"\n") {
                self.flush_line(lines);
            }
        }
        bytes.len()
    }

    /// Appends the current line to `lines`, even if it is incomplete.
    pub fn flush_line(&mut self, lines: &mut Vec<String>) {
        let line = String::from_utf8_lossy(self.partial_line.trim_ascii_end());
        if !line.is_empty() {
            lines.push(line.trim_start_matches('\u{feff}').to_owned());
        }
        self.partial_line.clear();
    }
}

#[derive(Debug, thiserror::Error)]
#[error("`{name}` could not be started: {error}")]
pub struct SpawnError {
    name: String,
    error: io::Error,
}

pub struct ChildProcess {
    pub id: u32,
    name: String,
    pub stdout: LineReader,
    pub stderr: LineReader,
    stdin: Option<OwnedFd>,
    pending_input: Vec<u8>,
    is_input_complete: bool,
}

impl ChildProcess {
    pub fn spawn(command: Command, host: &mut impl ProcessHost) -> Result<ChildProcess, SpawnError> {
        let name = Path::new(command.get_program()).file_name().unwrap_or_default().to_string_lossy().into_owned();
        let process = host.spawn_process(command).map_err(|error| SpawnError { name: name.clone(), error })?;
        Ok(ChildProcess {
            id: process.id,
            name,
            stdout: LineReader::from_stream(process.stdout),
            stderr: LineReader::from_stream(process.stderr),
            stdin: make_nonblocking(process.stdin),
            pending_input: Vec::new(),
            is_input_complete: false,
        })
    }

    pub fn queue_input(&mut self, text: &str) {
        self.pending_input.extend_from_slice(text.as_bytes());
    }

    /// Closes standard input once the queued input has been written.
    pub fn finish_input(&mut self) {
        self.is_input_complete = true;
    }

    /// Writes as much of the queued input as the pipe accepts.
    pub fn write_input(&mut self, host: &mut impl ProcessHost) {
        if !self.pending_input.is_empty() {
            match self.stdin.as_ref().map(|stdin| rustix::io::write(stdin, &self.pending_input)) {
                Some(Ok(length)) => drop(self.pending_input.drain(..length)),
                Some(Err(Errno::AGAIN | Errno::INTR)) => {}
                Some(Err(_)) | None => self.pending_input.clear(),
            }
        }
        if !self.pending_input.is_empty() {
            host.expect_reads();
        } else if self.is_input_complete && self.stdin.is_some() {
            self.stdin = None;
            host.wait_for_close();
        }
    }

    pub fn add_descriptors<'a>(&'a self, descriptors: &mut WaitList<'a>) {
        for descriptor in [&self.stdout, &self.stderr].into_iter().filter_map(LineReader::get_descriptor) {
            descriptors.add_readable(descriptor);
        }
        if let Some(stdin) = self.stdin.as_ref().filter(|_| !self.pending_input.is_empty()) {
            descriptors.add_writable(stdin.as_fd());
        }
    }

    /// Returns a text such as "`smsd` exited with status 3".
    pub fn describe_exit(&self, status: ExitStatus) -> String {
        match (status.code(), status.signal().and_then(signal_hook::low_level::signal_name)) {
            (Some(code), _) => format!("`{}` exited with status {code}", self.name),
            (None, Some(signal)) => format!("`{}` crashed with {signal}", self.name),
            (None, None) => format!("`{}` crashed with {status}", self.name),
        }
    }
}

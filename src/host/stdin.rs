//! Reads lines from standard input on a thread, for a run loop that must not block.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::sync::mpsc::{Receiver, sync_channel};
use std::thread;
use std::time::Duration;

use super::cancel::wait_for_input;
use super::clock::WaitList;

const FOREGROUND_POLL_INTERVAL: Duration = Duration::from_millis(500);
const QUEUE_CAPACITY: usize = 16;

pub struct StdinReader {
    /// Each line that is not blank, with its number.
    lines: Receiver<(u64, Vec<u8>)>,
    /// Holds one byte for each line in `lines`.
    wakeup_reader: UnixStream,
    /// Kept open, so that the end of input does not make `wakeup_reader` readable.
    _wakeup_writer: UnixStream,
}

impl StdinReader {
    /// A line of over `max_line_length` bytes is truncated to one byte more than that.
    pub fn spawn_thread(max_line_length: usize) -> io::Result<StdinReader> {
        let (wakeup_reader, wakeup_writer) = UnixStream::pair()?;
        let (sender, lines) = sync_channel(QUEUE_CAPACITY);
        let mut thread_writer = wakeup_writer.try_clone()?;
        thread::Builder::new().spawn(move || {
            let mut input = BufReader::new(ForegroundStdin);
            let numbered_lines = (1..).zip(std::iter::from_fn(|| read_line(&mut input, max_line_length)));
            for numbered_line in numbered_lines.filter(|(_, line)| !line.trim_ascii().is_empty()) {
                if sender.send(numbered_line).is_err() || thread_writer.write_all(&[0]).is_err() {
                    return;
                }
            }
        })?;
        Ok(StdinReader { lines, wakeup_reader, _wakeup_writer: wakeup_writer })
    }

    /// Adds a descriptor that is readable when `take_line` has a line.
    pub fn add_descriptor<'a>(&'a self, descriptors: &mut WaitList<'a>) {
        descriptors.add_readable(self.wakeup_reader.as_fd());
    }

    pub fn take_line(&self) -> Option<(u64, Vec<u8>)> {
        self.lines.try_recv().ok().inspect(|_| _ = (&self.wakeup_reader).read_exact(&mut [0]))
    }
}

/// Standard input, read only in the foreground. A read from a terminal's background would stop the process.
struct ForegroundStdin;

impl Read for ForegroundStdin {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let stdin = io::stdin();
        loop {
            wait_for_input(&[stdin.as_fd()], None);
            match rustix::termios::tcgetpgrp(&stdin) {
                Ok(group) if group != rustix::process::getpgrp() => thread::sleep(FOREGROUND_POLL_INTERVAL),
                _ => return Ok(rustix::io::read(&stdin, buffer)?),
            }
        }
    }
}

fn read_line(input: &mut impl BufRead, max_length: usize) -> Option<Vec<u8>> {
    let mut line = Vec::new();
    input.take(max_length as u64 + 1).read_until(b'\n', &mut line).ok().filter(|&length| length > 0)?;
    if line.pop_if(|last_byte| *last_byte == b'\n').is_none() && line.len() > max_length {
        input.skip_until(b'\n').ok()?;
    }
    Some(line)
}

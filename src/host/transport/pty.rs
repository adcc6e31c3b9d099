//! A pseudo-terminal behind a symbolic link.

use std::ffi::OsString;
use std::fs;
use std::io;
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use rustix::fs::{Mode, OFlags, inotify};
use rustix::pty::{self, OpenptFlags};
use rustix::termios::{self, InputModes, LocalModes, OptionalActions, QueueSelector};

use super::Transport;
use crate::host::clock::WaitList;

/// The size of a terminal's input queue.
const INPUT_QUEUE_CAPACITY: u64 = 4095;
/// How long to wait for bytes to reach the input queue. Only a terminal in raw mode is sure to queue them all.
const RAW_DELIVERY_TIMEOUT: Duration = Duration::from_secs(2);
const COOKED_DELIVERY_TIMEOUT: Duration = Duration::from_millis(5);

pub(super) struct Pty {
    link: PathBuf,
    mode: u32,
    terminal: Option<Terminal>,
}

struct Terminal {
    master: OwnedFd,
    /// Held open, or the master would report a hang-up for as long as there is no client.
    slave: OwnedFd,
    path: PathBuf,
    /// An inotify instance for opens and closes, which the held slave hides from the master. `None` past the user's limit.
    open_events: Option<OwnedFd>,
    client_count: usize,
    /// The kernel merges consecutive open events, so `client_count` can be too low. Input also proves that there is a client.
    has_input_since_close: bool,
}

impl Terminal {
    fn open(mode: u32) -> io::Result<Self> {
        let master = pty::openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC)?;
        pty::grantpt(&master)?;
        pty::unlockpt(&master)?;
        rustix::io::ioctl_fionbio(&master, true)?;
        let path = PathBuf::from(OsString::from_vec(pty::ptsname(&master, Vec::new())?.into_bytes()));
        let slave = rustix::fs::open(&path, OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC, Mode::empty())?;
        rustix::fs::fchmod(&slave, Mode::from_raw_mode(mode))?;
        // A cooked terminal would echo the modem's output back to the modem.
        let mut settings = termios::tcgetattr(&slave)?;
        settings.make_raw();
        termios::tcsetattr(&slave, OptionalActions::Now, &settings)?;
        let add_watch = |open_events: &OwnedFd| {
            inotify::add_watch(open_events, &path, inotify::WatchFlags::OPEN | inotify::WatchFlags::CLOSE).is_ok()
        };
        let open_events =
            inotify::init(inotify::CreateFlags::CLOEXEC | inotify::CreateFlags::NONBLOCK).ok().filter(add_watch);
        Ok(Self { master, slave, path, has_input_since_close: open_events.is_none(), open_events, client_count: 0 })
    }

    fn count_queued_bytes(&self) -> u64 {
        rustix::io::ioctl_fionread(&self.slave).unwrap_or(0)
    }

    /// A kernel thread moves written bytes to the slave's input queue, which had `previous_count` bytes.
    fn wait_for_delivery(&self, previous_count: u64, written_count: usize) {
        // Polling waits for that thread, but only while the queue is empty.
        let mut descriptors = WaitList::default();
        descriptors.add_readable(self.slave.as_fd());
        _ = descriptors.poll_descriptors(Some(Duration::ZERO));
        let expected_count = INPUT_QUEUE_CAPACITY.min(previous_count + written_count as u64);
        if self.count_queued_bytes() >= expected_count {
            return;
        }
        let is_raw = termios::tcgetattr(&self.slave).is_ok_and(|settings| {
            !settings.local_modes.contains(LocalModes::ICANON) && !settings.input_modes.contains(InputModes::IGNCR)
        });
        if !is_raw && previous_count == 0 {
            return;
        }
        let deadline = Instant::now() + if is_raw { RAW_DELIVERY_TIMEOUT } else { COOKED_DELIVERY_TIMEOUT };
        while self.count_queued_bytes() < expected_count && Instant::now() < deadline {
            std::thread::sleep(Duration::from_micros(1));
        }
    }
}

impl Pty {
    pub(super) fn open(link: &Path, mode: u32) -> io::Result<Self> {
        let mut pty = Self { link: link.to_owned(), mode, terminal: None };
        pty.reconnect()?;
        Ok(pty)
    }
}

impl Transport for Pty {
    fn get_connection_fd(&self) -> Option<BorrowedFd<'_>> {
        Some(self.terminal.as_ref()?.open_events.as_ref()?.as_fd())
    }

    fn handle_connections(&mut self) -> bool {
        let Some(terminal) = &mut self.terminal else { return false };
        let Some(open_events) = &terminal.open_events else { return false };
        let mut buffer = [MaybeUninit::uninit(); 1024];
        let mut open_events = inotify::Reader::new(open_events, &mut buffer);
        let mut has_lost_last_client = false;
        while let Ok(event) = open_events.next() {
            if event.events().contains(inotify::ReadFlags::OPEN) {
                terminal.client_count += 1;
            } else {
                terminal.client_count = terminal.client_count.saturating_sub(1);
                has_lost_last_client |= terminal.client_count == 0;
                // Unlike a real port, a pseudo-terminal stays exclusive after its client has disconnected.
                let _ = termios::ioctl_tiocnxcl(&terminal.slave);
            }
        }
        if has_lost_last_client {
            terminal.has_input_since_close = false;
            let _ = termios::tcflush(&terminal.slave, QueueSelector::IFlush);
        }
        has_lost_last_client
    }

    fn get_input_fd(&self) -> Option<BorrowedFd<'_>> {
        self.terminal.as_ref().map(|terminal| terminal.master.as_fd())
    }

    fn get_output_fd(&self) -> Option<BorrowedFd<'_>> {
        self.terminal
            .as_ref()
            .filter(|terminal| terminal.client_count > 0 || terminal.has_input_since_close)
            .map(|terminal| terminal.master.as_fd())
    }

    fn write_synchronously(&self, output_fd: BorrowedFd<'_>, bytes: &[u8]) -> rustix::io::Result<usize> {
        let Some(terminal) = &self.terminal else { return Ok(0) };
        let previous_count = terminal.count_queued_bytes();
        rustix::io::write(output_fd, bytes).inspect(|&length| terminal.wait_for_delivery(previous_count, length))
    }

    fn handle_input(&mut self) {
        if let Some(terminal) = &mut self.terminal {
            terminal.has_input_since_close = true;
        }
    }

    fn disconnect(&mut self) {
        if let Some(terminal) = self.terminal.take()
            && fs::read_link(&self.link).is_ok_and(|path| path == terminal.path)
        {
            let _ = fs::remove_file(&self.link);
        }
    }

    fn reconnect(&mut self) -> io::Result<()> {
        if self.terminal.is_none() {
            let terminal = Terminal::open(self.mode)?;
            std::os::unix::fs::symlink(&terminal.path, &self.link)?;
            self.terminal = Some(terminal);
        }
        Ok(())
    }
}

impl Drop for Pty {
    fn drop(&mut self) {
        self.disconnect();
    }
}

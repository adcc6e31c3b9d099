//! A serial device, such as a USB-UART wired to a microcontroller.

use std::fs::File;
use std::io;
use std::num::NonZeroU32;
use std::os::fd::{AsFd, BorrowedFd};
use std::path::Path;

use rustix::termios::{self, QueueSelector};
use serialport::TTYPort;

use super::Transport;
use super::port::open_serial;
use crate::config::rig::ModemSection;

pub(super) struct Serial {
    file: File,
    /// Keeps the device exclusive until it is dropped.
    _port: TTYPort,
    /// The device cannot be removed, so a disconnected modem neither reads nor writes it.
    is_connected: bool,
}

impl Serial {
    /// Opens the device as raw 8N1 without flow control.
    pub(super) fn open(device: &Path, baud: NonZeroU32) -> io::Result<Self> {
        let line_settings = ModemSection { baud, ..ModemSection::default() };
        let (port, file) =
            open_serial(device, &line_settings).map_err(|error| io::Error::other(format!("it {error}")))?;
        rustix::io::ioctl_fionbio(&file, true)?;
        Ok(Self { file, _port: port, is_connected: true })
    }
}

impl Transport for Serial {
    fn get_input_fd(&self) -> Option<BorrowedFd<'_>> {
        self.is_connected.then(|| self.file.as_fd())
    }

    fn get_output_fd(&self) -> Option<BorrowedFd<'_>> {
        self.get_input_fd()
    }

    fn disconnect(&mut self) {
        self.is_connected = false;
    }

    fn reconnect(&mut self) -> io::Result<()> {
        self.is_connected = true;
        Ok(termios::tcflush(&self.file, QueueSelector::IFlush)?)
    }
}

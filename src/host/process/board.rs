//! A physical board as the sender: one serial device is its modem UART, and another is its console.

use std::io;
use std::num::NonZeroU32;
use std::path::PathBuf;

use serialport::TTYPort;

use super::child::LineReader;
use crate::config::rig::ModemSection;
use crate::host::transport::ListenAddress;
use crate::host::transport::port::open_serial;

#[derive(Clone, Debug)]
pub struct Board {
    pub modem_address: ListenAddress,
    pub console_device: PathBuf,
    pub console_baud: NonZeroU32,
}

pub struct BoardConsole {
    pub(super) reader: LineReader,
    /// Keeps the device exclusive until it is dropped.
    _port: TTYPort,
}

impl Board {
    /// Opening asserts DTR, which restarts most boards.
    pub fn open_console(&self) -> io::Result<BoardConsole> {
        let settings = ModemSection { baud: self.console_baud, ..ModemSection::default() };
        let (port, file) = open_serial(&self.console_device, &settings)
            .map_err(|error| io::Error::other(format!("the console {} {error}", self.console_device.display())))?;
        Ok(BoardConsole { reader: LineReader::from_stream(Some(file.into())), _port: port })
    }
}

//! Opens a serial device for exclusive use.

use std::fs::{self, File};
use std::io::ErrorKind;
use std::os::fd::{AsRawFd, BorrowedFd};
use std::os::unix::fs::FileTypeExt;
use std::path::Path;
use std::time::Duration;

use serialport::TTYPort;

use super::OpenError;
use super::holders::{Holder, find_holders, get_pty_index};
use crate::config::rig::{FlowControl, ModemSection};

/// A holder must still have the device open after this delay, unlike a udev probe or a child before its `exec`.
const HOLDER_RECHECK_DELAY: Duration = Duration::from_millis(100);

/// Returns the configured device, and a locked duplicate of its descriptor for I/O.
pub fn open_serial(path: &Path, settings: &ModemSection) -> Result<(TTYPort, File), OpenError> {
    match fs::metadata(path) {
        Ok(metadata) if metadata.file_type().is_char_device() => {}
        Ok(_) => return Err(OpenError::NotSerial),
        Err(error) if error.kind() == ErrorKind::PermissionDenied => return Err(OpenError::PermissionDenied),
        Err(_) => return Err(OpenError::NotFound),
    }
    let device = path.canonicalize()?;
    // Opening changes the baud rate and DTR, which would disturb the holder.
    reject_other_holders(&device)?;

    let flow_control = match settings.flow_control {
        FlowControl::None => serialport::FlowControl::None,
        FlowControl::Hardware => serialport::FlowControl::Hardware,
        FlowControl::Software => serialport::FlowControl::Software,
    };
    let mut builder = serialport::new(path.to_string_lossy(), settings.baud.get()).flow_control(flow_control);
    if let Some(dtr) = settings.dtr {
        builder = builder.dtr_on_open(dtr);
    }
    // Unlike a real port, a pseudo-terminal would stay exclusive after a crash, so it gets the file lock only.
    let is_exclusive = get_pty_index(&device).is_none();
    let serial_port = builder.exclusive(is_exclusive).open_native().map_err(|error| match error.kind() {
        serialport::ErrorKind::NoDevice => make_busy_error(&find_holders(&device)),
        serialport::ErrorKind::Io(ErrorKind::PermissionDenied) => OpenError::PermissionDenied,
        _ => OpenError::Serial(error),
    })?;
    #[allow(unsafe_code)]
    // SAFETY: `serial_port` owns this descriptor and outlives the borrow.
    let file = File::from(unsafe { BorrowedFd::borrow_raw(serial_port.as_raw_fd()) }.try_clone_to_owned()?);
    file.try_lock().map_err(|_| make_busy_error(&find_holders(&device)))?;
    if is_exclusive {
        // `TIOCEXCL` blocks later opens only, so a process may have opened the device since the first check.
        reject_other_holders(&device)?;
    }
    Ok((serial_port, file))
}

fn reject_other_holders(device: &Path) -> Result<(), OpenError> {
    let earlier_holders = find_holders(device);
    if earlier_holders.is_empty() {
        return Ok(());
    }
    std::thread::sleep(HOLDER_RECHECK_DELAY);
    let mut holders = find_holders(device);
    holders.retain(|holder| earlier_holders.contains(holder));
    if holders.is_empty() { Ok(()) } else { Err(make_busy_error(&holders)) }
}

fn make_busy_error(holders: &[Holder]) -> OpenError {
    let names: Vec<String> = holders.iter().map(Holder::to_string).collect();
    OpenError::Busy { holders: if names.is_empty() { "another program".to_owned() } else { names.join(" and ") } }
}

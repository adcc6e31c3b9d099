//! The client side of systemd's notification protocol.

use std::ffi::OsStr;
use std::io;
use std::os::unix::net::{SocketAddr, UnixDatagram};
use std::time::Duration;

pub use sd_notify::NotifyState;

use super::port_lock::make_abstract_address;

/// Returns the watchdog's timeout if the service manager has enabled it for this process.
pub fn get_watchdog_period() -> Option<Duration> {
    sd_notify::watchdog_enabled().filter(|period| !period.is_zero())
}

/// Sends `states` to the service manager, if there is one. Does not block without a `timeout`. Returns `false` on failure.
///
/// `sd_notify::notify` would block indefinitely on a full socket, and so could delay a submission.
pub fn send_notification(states: &[NotifyState<'_>], timeout: Option<Duration>) -> bool {
    let Some(address) = std::env::var_os("NOTIFY_SOCKET") else { return true };
    let message: String = states.iter().map(|state| format!("{state}\n")).collect();
    let result = send_datagram(&address, message.as_bytes(), timeout);
    result.inspect_err(|error| tracing::debug!(%error, "cannot notify the service manager")).is_ok()
}

/// `address` is a socket path, or `@NAME` in the abstract namespace.
fn send_datagram(address: &OsStr, message: &[u8], timeout: Option<Duration>) -> io::Result<()> {
    let address = match address.as_encoded_bytes() {
        [b'@', name @ ..] => make_abstract_address(name)?,
        _ => SocketAddr::from_pathname(address)?,
    };
    let socket = UnixDatagram::unbound()?;
    socket.set_nonblocking(timeout.is_none())?;
    socket.set_write_timeout(timeout)?;
    socket.send_to_addr(message, &address).map(drop)
}

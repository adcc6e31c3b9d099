//! Signal handlers: SIGINT, SIGTERM and SIGHUP.

use std::io::{self, Read};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM, SIGXFSZ};
use signal_hook::{flag, low_level};

use super::cancel::CancelToken;

/// Programs such as `timeout` send one signal twice: to the process, and to its group.
const DUPLICATE_SIGNAL_WINDOW: Duration = Duration::from_millis(200);

/// Returns a token that SIGINT, SIGTERM and SIGHUP cancel. A second SIGINT terminates the process.
pub fn install_handlers() -> io::Result<CancelToken> {
    let token = install_without_sighup()?;
    if !is_signal_ignored(SIGHUP) {
        token.cancel_on_signal(SIGHUP)?;
    }
    Ok(token)
}

/// Like `install_handlers`, but without a SIGHUP handler, because the daemon reloads on that signal.
pub fn install_without_sighup() -> io::Result<CancelToken> {
    let token = CancelToken::new()?;
    let terminates_on_sigint = Arc::<AtomicBool>::default();
    flag::register_conditional_default(SIGINT, terminates_on_sigint.clone())?;
    token.cancel_on_signal(SIGINT)?;
    token.cancel_on_signal(SIGTERM)?;
    // With a handler, a write beyond the file size limit returns an error instead of terminating the process.
    flag::register(SIGXFSZ, Arc::default())?;
    let observed_token = token.clone();
    std::thread::Builder::new().spawn(move || {
        while !observed_token.is_cancelled() {
            observed_token.sleep(&[], None);
        }
        std::thread::sleep(DUPLICATE_SIGNAL_WINDOW);
        terminates_on_sigint.store(true, Ordering::Relaxed);
    })?;
    Ok(token)
}

/// Receives SIGHUP as a reload request.
pub struct ReloadSignal(UnixStream);

impl ReloadSignal {
    pub fn install_handler() -> io::Result<ReloadSignal> {
        let (reader, writer) = UnixStream::pair()?;
        reader.set_nonblocking(true)?;
        low_level::pipe::register(SIGHUP, writer)?;
        Ok(ReloadSignal(reader))
    }

    /// Returns a descriptor that is readable while a request is pending.
    pub fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }

    /// Returns whether a request was pending, and clears it.
    pub fn take_request(&self) -> bool {
        matches!((&self.0).read(&mut [0; 256]), Ok(1..))
    }
}

/// Returns whether the parent process has set `signal` to be ignored, as `nohup` does with SIGHUP.
fn is_signal_ignored(signal: i32) -> bool {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let mask = status.lines().find_map(|line| u64::from_str_radix(line.strip_prefix("SigIgn:")?.trim(), 16).ok());
    mask.is_some_and(|mask| mask >> (signal - 1) & 1 == 1)
}

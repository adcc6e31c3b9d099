//! Cooperative cancellation, and blocking waits that it interrupts.

use std::io::{self, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec, poll};

/// A stop request that all clones share. The default token is never cancelled.
#[derive(Clone, Debug, Default)]
pub struct CancelToken {
    state: Option<Arc<CancelState>>,
    max_sleep: Option<Duration>,
}

#[derive(Debug)]
struct CancelState {
    is_cancelled: Arc<AtomicBool>,
    /// Never read, so that it stays readable and wakes every waiting thread.
    wakeup_reader: UnixStream,
    wakeup_writer: UnixStream,
}

impl CancelToken {
    /// Returns a token that is never cancelled.
    pub fn never() -> &'static CancelToken {
        static NEVER: CancelToken = CancelToken { state: None, max_sleep: None };
        &NEVER
    }

    pub fn new() -> io::Result<CancelToken> {
        let (wakeup_reader, wakeup_writer) = UnixStream::pair()?;
        wakeup_writer.set_nonblocking(true)?;
        let state = CancelState { is_cancelled: Arc::default(), wakeup_reader, wakeup_writer };
        Ok(CancelToken { state: Some(Arc::new(state)), max_sleep: None })
    }

    /// Limits every wait on this token to `max_sleep`, so that the waiting loop can send a watchdog heartbeat.
    pub fn with_max_sleep(self, max_sleep: Option<Duration>) -> CancelToken {
        CancelToken { max_sleep, ..self }
    }

    pub fn cancel(&self) {
        if let Some(state) = &self.state {
            state.is_cancelled.store(true, Ordering::Relaxed);
            // The write fails only if the buffer is full, in which case the reader is already readable.
            _ = (&state.wakeup_writer).write(&[0]);
        }
    }

    #[inline]
    pub fn is_cancelled(&self) -> bool {
        self.state.as_ref().is_some_and(|state| state.is_cancelled.load(Ordering::Relaxed))
    }

    /// Returns a descriptor that is readable once the token is cancelled.
    pub fn as_fd(&self) -> Option<BorrowedFd<'_>> {
        self.state.as_ref().map(|state| state.wakeup_reader.as_fd())
    }

    /// Blocks until one of `fds` is readable, `timeout` expires or the token is cancelled. May return early.
    pub fn sleep(&self, fds: &[BorrowedFd<'_>], timeout: Option<Duration>) {
        let fds: Vec<_> = fds.iter().copied().chain(self.as_fd()).collect();
        self.sleep_ignoring_cancellation(&fds, timeout);
    }

    /// Like `sleep`, for a caller that has already handled the cancellation and is finishing its work.
    pub fn sleep_ignoring_cancellation(&self, fds: &[BorrowedFd<'_>], timeout: Option<Duration>) {
        wait_for_input(fds, timeout.into_iter().chain(self.max_sleep).min());
    }

    /// Blocks until `source` is readable or the token is cancelled. May return early.
    pub fn wait_until_readable(&self, source: &impl AsFd) {
        self.sleep(&[source.as_fd()], None);
    }

    pub(super) fn cancel_on_signal(&self, signal: i32) -> io::Result<()> {
        if let Some(state) = &self.state {
            signal_hook::flag::register(signal, state.is_cancelled.clone())?;
            signal_hook::low_level::pipe::register(signal, state.wakeup_writer.try_clone()?)?;
        }
        Ok(())
    }
}

/// Blocks until one of `fds` is readable or hung up, or `timeout` expires. Returns early if a signal interrupts it.
pub fn wait_for_input(fds: &[BorrowedFd<'_>], timeout: Option<Duration>) {
    let mut poll_fds: Vec<_> = fds.iter().map(|&fd| PollFd::from_borrowed_fd(fd, PollFlags::IN)).collect();
    _ = poll(&mut poll_fds, timeout.and_then(|timeout| Timespec::try_from(timeout).ok()).as_ref());
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cancel_wakes_every_clone_and_no_other_token() {
        let token = CancelToken::new().unwrap();
        let unrelated_token = CancelToken::new().unwrap();
        let waiters = [token.clone(), token.clone()].map(|clone| {
            std::thread::spawn(move || {
                while !clone.is_cancelled() {
                    clone.sleep(&[], None);
                }
            })
        });
        token.cancel();
        for waiter in waiters {
            waiter.join().unwrap();
        }
        assert!(token.is_cancelled() && !unrelated_token.is_cancelled());
    }
}

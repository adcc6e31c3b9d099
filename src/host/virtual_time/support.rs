//! Detects whether this system supports virtual time, and which isolation features are available.

use std::io;
use std::process::{Command, Stdio};
use std::sync::LazyLock;

use super::abi::SECOND;
use super::scheduler::Scheduler;
use crate::base::rng::Seed;
use crate::host::cancel::CancelToken;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum NamespaceMode {
    Privileged,
    /// Inside a user namespace.
    Unprivileged,
    Unavailable,
}

/// Which sources of nondeterminism the system lets us remove.
#[derive(Clone, Copy, Debug)]
pub struct Isolation {
    pub(super) namespace_mode: NamespaceMode,
    pub(super) disables_address_randomization: bool,
}

impl Isolation {
    /// Describes what differs between two runs of one seed, if anything does.
    pub fn describe_gaps(&self) -> Option<String> {
        let gaps = match (self.namespace_mode, self.disables_address_randomization) {
            (NamespaceMode::Unavailable, false) => "process ids and memory addresses",
            (NamespaceMode::Unavailable, true) => "process ids",
            (_, false) => "memory addresses",
            (_, true) => return None,
        };
        Some(format!(
            "this system does not let gsmrig control {gaps}, so a program that depends on them is not reproducible"
        ))
    }
}

#[derive(Clone, Debug, thiserror::Error)]
#[error("this system does not let gsmrig trace a child process with ptrace and seccomp ({0})")]
pub struct UnsupportedError(String);

static SUPPORT: LazyLock<Result<Isolation, UnsupportedError>> = LazyLock::new(|| {
    let disables_address_randomization = can_disable_address_randomization();
    let try_mode = |namespace_mode| {
        let isolation = Isolation { namespace_mode, disables_address_randomization };
        run_trial(isolation)
            .inspect_err(|error| tracing::debug!(?isolation, %error, "virtual time failed"))
            .map(|()| isolation)
    };
    try_mode(NamespaceMode::Privileged)
        .or_else(|_| try_mode(NamespaceMode::Unprivileged))
        .or_else(|_| try_mode(NamespaceMode::Unavailable))
        .map_err(|error| UnsupportedError(error.to_string()))
});

/// Returns the best isolation that works here, or why virtual time does not. The result is cached.
pub fn detect_support() -> Result<Isolation, UnsupportedError> {
    SUPPORT.clone()
}

fn can_disable_address_randomization() -> bool {
    const QUERY: u64 = 0xffff_ffff;
    // SAFETY: `personality` accesses no memory, and this thread's value is restored.
    unsafe {
        let original = libc::personality(QUERY);
        let is_allowed = original != -1 && libc::personality(libc::ADDR_NO_RANDOMIZE as u64) != -1;
        libc::personality(original as u64);
        is_allowed
    }
}

/// Runs a shell that exits at once.
fn run_trial(isolation: Isolation) -> io::Result<()> {
    let mut scheduler = Scheduler::new(Seed(0), isolation, CancelToken::default())?;
    let mut command = Command::new("/bin/sh");
    command.args(["-c", ":"]).env_clear().current_dir("/").stderr(Stdio::null());
    let process = scheduler.spawn_process(command)?;
    while !scheduler.threads.is_empty() && scheduler.memory.now.get() < SECOND {
        scheduler.run_until(SECOND).map_err(io::Error::other)?;
    }
    match scheduler.exit_statuses.get(&(process.id as i32)) {
        Some(status) if status.success() => Ok(()),
        Some(status) => Err(io::Error::other(format!("/bin/sh ended with {status}"))),
        None => Err(io::Error::other("/bin/sh did not end")),
    }
}

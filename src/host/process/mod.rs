//! Runs the processes of an external sender, on either clock.
//!
//! For each scenario, create a [`ScenarioDirectory`], expose the modem in it, and drive a [`ProgramSupervisor`] on a
//! [`ProcessHost`].

mod board;
mod child;
mod directory;
mod http;
mod launcher;
mod output_monitor;
mod recent_output;
mod result_parser;
mod supervisor;
mod wall_clock_host;

use std::io;
use std::os::fd::OwnedFd;
use std::path::Path;
use std::process::{Child, Command, ExitStatus};

pub use board::Board;
pub use directory::ScenarioDirectory;
pub use launcher::Launcher;
pub use supervisor::ProgramSupervisor;
pub use wall_clock_host::WallClockHost;
#[cfg(virtual_time)]
pub use wall_clock_host::remove_shared_memory;

use super::clock::Clock;
use crate::config::scenario::MessageId;
use crate::config::target_file::ReportedState;

/// An event from the processes of an external sender.
#[derive(Clone, Debug, PartialEq)]
pub enum ProcessEvent {
    /// Its first verdict on a message.
    Verdict(MessageId, ReportedState),
    /// It has taken responsibility for a message.
    Accepted(MessageId),
    /// Its first claim that a message was, or was not, delivered.
    DeliveryClaim { message: MessageId, is_delivered: bool },
    /// It reports an inbound message. `from` is empty if it does not name the originator.
    Received { from: String, text: String },
    /// A line that it printed or logged. Lines past a limit are not reported.
    Output(String),
    /// A complete line of a program that chooses its own messages.
    ConsoleLine(String),
    /// One of its long-running processes exited, with a description. No more messages are submitted.
    Exited(String),
    /// It crashed, exceeded its output limit, gave an invalid answer or rejected a message. Submission stops.
    Failed(String),
}

/// A started process, and the pipes to its standard streams.
pub struct SpawnedProcess {
    pub id: u32,
    pub stdin: Option<OwnedFd>,
    pub stdout: Option<OwnedFd>,
    pub stderr: Option<OwnedFd>,
}

impl SpawnedProcess {
    pub fn from_pipes(id: u32, child: &mut Child) -> SpawnedProcess {
        SpawnedProcess {
            id,
            stdin: child.stdin.take().map(OwnedFd::from),
            stdout: child.stdout.take().map(OwnedFd::from),
            stderr: child.stderr.take().map(OwnedFd::from),
        }
    }
}

/// The kinds of file system change that may have occurred.
#[derive(Clone, Copy)]
pub struct FileChanges {
    pub has_new_content: bool,
    pub has_new_entries: bool,
}

/// A clock with processes that run on it. Dropping it kills them.
///
/// [`Clock::wait_until`] also returns when a process may have exited or changed a file.
pub trait ProcessHost: Clock {
    fn spawn_process(&mut self, command: Command) -> io::Result<SpawnedProcess>;

    /// Returns the status of a process from `spawn_process`, once, after it has exited.
    fn take_exit_status(&mut self, process_id: u32) -> Option<ExitStatus>;

    fn has_live_processes(&self) -> bool;

    /// Returns the changes since the last call.
    fn take_file_changes(&mut self) -> FileChanges;

    /// Sends SIGTERM to every process, and waits for a grace period so that they can exit.
    fn terminate_processes(&mut self);

    /// Sends SIGKILL to every process except `surviving_ids` and their descendants, and waits until they have exited.
    fn kill_processes(&mut self, surviving_ids: &[u32]) -> io::Result<()>;

    /// Declares that the rig has just written `path`, so that its timestamp is on this clock.
    fn record_file_write(&mut self, _path: &Path) {}

    /// Declares that the socket at `address` belongs to the rig.
    fn register_modem_address(&mut self, _address: &str) {}

    /// Declares that the scenario has made progress, so that the program is not in a livelock.
    fn record_progress(&mut self) {}

    /// Describes what made a run that should be reproducible depend on the wall clock.
    fn get_nondeterminism(&self) -> Option<String> {
        None
    }
}

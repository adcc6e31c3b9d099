//! A stub for the `virtual_time` module where that is not compiled in. Its types are uninhabited.

use std::io;
use std::process::{Command, ExitStatus};

use super::clock::{Clock, WaitList};
use super::process::{FileChanges, ProcessHost, SpawnedProcess};
use crate::base::rng::Seed;
use crate::base::time::Time;
use crate::host::cancel::CancelToken;

#[derive(Clone, Copy, Debug)]
pub struct Isolation(!);

pub struct VirtualClock(!);

#[derive(Clone, Debug, thiserror::Error)]
#[error("this build of gsmrig does not include it: it needs x86-64 Linux and the cargo feature `virtual-time`")]
pub struct UnsupportedError;

pub fn detect_support() -> Result<Isolation, UnsupportedError> {
    Err(UnsupportedError)
}

impl Isolation {
    pub fn describe_gaps(&self) -> Option<String> {
        self.0
    }
}

impl VirtualClock {
    pub fn start(_seed: Seed, isolation: Isolation, _: CancelToken) -> io::Result<VirtualClock> {
        isolation.0
    }
}

impl Clock for VirtualClock {
    fn get_time(&self) -> Time {
        self.0
    }

    fn wait_until(&mut self, _deadline: Option<Time>, _descriptors: &mut WaitList<'_>) -> io::Result<()> {
        self.0
    }
}

impl ProcessHost for VirtualClock {
    fn spawn_process(&mut self, _command: Command) -> io::Result<SpawnedProcess> {
        self.0
    }

    fn take_exit_status(&mut self, _process_id: u32) -> Option<ExitStatus> {
        self.0
    }

    fn has_live_processes(&self) -> bool {
        self.0
    }

    fn take_file_changes(&mut self) -> FileChanges {
        self.0
    }

    fn kill_processes(&mut self, _: &[u32]) -> io::Result<()> {
        self.0
    }

    fn terminate_processes(&mut self) {}
}

//! Runs the rig file's `power_cycle` command in the background, and reports its failure.

use std::io;
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use crate::host::rig_command::{CommandError, RigCommand};

const COMMAND_TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Debug, thiserror::Error)]
#[error("the power_cycle command {0}, so the modem may not have been restarted")]
pub struct PowerCycleError(#[from] CommandError);

#[derive(Default)]
pub struct PowerCycle {
    process: Option<RigCommand>,
}

impl PowerCycle {
    /// Starts `command_line` in `rig_directory`, after an earlier invocation has ended.
    pub fn spawn_command(&mut self, command_line: &[String], rig_directory: &Path) -> Result<(), PowerCycleError> {
        let Some((program, arguments)) = command_line.split_first() else { return Ok(()) };
        let earlier_result = self.wait_for_exit();
        let process = RigCommand::spawn_process(program, arguments, rig_directory, Stdio::null(), COMMAND_TIMEOUT);
        self.process = Some(process.map_err(CommandError::from)?);
        earlier_result
    }

    /// Returns the command's failure once, without blocking.
    pub fn poll_exit(&mut self) -> Result<(), PowerCycleError> {
        if let Some(mut process) = self.process.take()
            && !process.poll_exit()?
        {
            self.process = Some(process);
        }
        Ok(())
    }

    /// Waits until the timeout, since killing the command early could leave the power off.
    fn wait_for_exit(&mut self) -> Result<(), PowerCycleError> {
        Ok(self.process.take().map_or(Ok(()), RigCommand::wait_for_exit)?)
    }
}

impl Drop for PowerCycle {
    fn drop(&mut self) {
        // The run has ended, so the failure cannot be recorded in its log.
        if let Err(error) = self.wait_for_exit() {
            _ = io::Write::write_all(&mut io::stderr(), format!("warning: {error}\n").as_bytes());
        }
    }
}

//! Runs a command of the rig file, such as `power_cycle` or `on_failure`, with no shell and with a timeout.

use std::io;
use std::path::Path;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use super::guard::PIN_VARIABLE;

const POLL_INTERVAL: Duration = Duration::from_millis(20);

/// Each message is the predicate of a sentence whose subject is the command.
#[derive(Debug, thiserror::Error)]
pub enum CommandError {
    #[error("cannot be run: {0}")]
    Io(#[from] io::Error),
    #[error("failed ({0})")]
    Failed(ExitStatus),
    #[error("was killed after {} s", .0.as_secs())]
    TimedOut(Duration),
}

pub struct RigCommand {
    child: Child,
    started: Instant,
    timeout: Duration,
}

impl RigCommand {
    /// Starts `program` in `rig_directory`. Its standard output goes to standard error, and it does not get the PIN.
    pub fn spawn_process(
        program: &str,
        arguments: &[String],
        rig_directory: &Path,
        stdin: Stdio,
        timeout: Duration,
    ) -> io::Result<RigCommand> {
        let directory = std::path::absolute(rig_directory.join("."))?;
        let mut command = Command::new(if program.contains('/') { directory.join(program) } else { program.into() });
        command.args(arguments).current_dir(directory).env_remove(PIN_VARIABLE).stdin(stdin).stdout(io::stderr());
        tracing::info!(program, "starting a command of the rig file");
        Ok(RigCommand { child: command.spawn()?, started: Instant::now(), timeout })
    }

    /// Returns whether the command has succeeded, without blocking. Kills the command if it has timed out.
    pub fn poll_exit(&mut self) -> Result<bool, CommandError> {
        match self.child.try_wait()? {
            Some(status) if status.success() => Ok(true),
            Some(status) => Err(CommandError::Failed(status)),
            None if self.started.elapsed() < self.timeout => Ok(false),
            None => {
                self.child.kill()?;
                self.child.wait()?;
                Err(CommandError::TimedOut(self.timeout))
            }
        }
    }

    pub fn wait_for_exit(mut self) -> Result<(), CommandError> {
        while !self.poll_exit()? {
            std::thread::sleep(POLL_INTERVAL);
        }
        Ok(())
    }
}

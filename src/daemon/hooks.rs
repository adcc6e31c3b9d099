//! Runs `on_failure` and `on_recovery` in the order of their causes, on a thread of their own, so that no run waits.

use std::io::{Seek, Write};
use std::sync::{Arc, mpsc};
use std::time::Duration;

use super::Schedule;
use super::status::{ProblemKind, SharedStatus};
use crate::base::limits;
use crate::daemon::DaemonFrontend;
use crate::host::cancel::CancelToken;
use crate::host::rig_command::{CommandError, RigCommand};

pub struct HookCall {
    pub schedule: Arc<Schedule>,
    pub is_failure: bool,
    /// The standard input of the command.
    pub summary: serde_json::Value,
}

impl HookCall {
    pub fn get_key(&self) -> &'static str {
        if self.is_failure { "on_failure" } else { "on_recovery" }
    }

    pub fn get_command_line(&self) -> &[String] {
        let settings = &self.schedule.settings;
        if self.is_failure { &settings.on_failure } else { &settings.on_recovery }
    }

    fn run_command(&self) -> Result<(), CommandError> {
        let Some((program, arguments)) = self.get_command_line().split_first() else { return Ok(()) };
        // Unlike a pipe, a file cannot block on a command that does not read its input.
        let mut input = tempfile::tempfile()?;
        input.write_all(format!("{}\n", self.summary).as_bytes())?;
        input.rewind()?;
        let timeout = Duration::from_secs(limits::HOOK_SECONDS);
        RigCommand::spawn_process(program, arguments, &self.schedule.rig_directory, input.into(), timeout)?
            .wait_for_exit()
    }
}

/// Returns when `calls` is closed and empty, or after a timeout while the daemon is stopping.
pub fn run_hooks(
    calls: mpsc::Receiver<HookCall>,
    status: &SharedStatus,
    frontend: &dyn DaemonFrontend,
    cancel_token: &CancelToken,
) {
    for call in calls {
        let result = call.run_command();
        let problem = result.as_ref().err().map(|error| format!("the {} command {error}", call.get_key()));
        if let Some(text) = &problem {
            frontend.print_warning(text);
        }
        status.set_problem(None, ProblemKind::Hook, problem.as_deref());
        if cancel_token.is_cancelled() && matches!(result, Err(CommandError::TimedOut(_))) {
            return;
        }
    }
}

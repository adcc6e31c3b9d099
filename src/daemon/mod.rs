//! Unattended runs. Each modem has a worker thread that owns its port. The supervisor starts the workers and reloads
//! the settings, and other threads read copies of the `Status`.

mod backoff;
mod hooks;
mod logs;
mod resources;
mod results;
mod schedule;
mod status;
mod supervisor;
mod systemd;
mod web;
mod worker;

use std::path::Path;

pub use results::DaemonSummary;
pub use schedule::{Schedule, ScheduledRun};
pub use status::{HealthIndicator, RunSummary, Status, read_status_files};
pub use supervisor::Daemon;

use crate::checker::recorder::Recorder;
use crate::host::cancel::CancelToken;
use crate::run::shrink::MinimizedCase;

/// The daemon's interface to the command that started it: its source of settings, and its output.
pub trait DaemonFrontend: Sync {
    /// Reads and validates the rig file and every profile.
    fn load_schedule(&self, cancel_token: &CancelToken) -> anyhow::Result<Schedule>;

    fn attach_sinks(&self, recorder: &mut Recorder);

    fn print_run(&self, run: &RunSummary);

    fn print_warning(&self, text: &str);

    /// `program_arguments` select an external sender.
    fn save_case(&self, case: &MinimizedCase, path: &Path, program_arguments: &[String]) -> anyhow::Result<()>;
}

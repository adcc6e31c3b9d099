//! The daemon's settings, validated as a whole before the first run.

use std::path::PathBuf;
use std::sync::Arc;

use crate::base::rng::Seed;
use crate::base::time::Span;
use crate::config::rig::DaemonSection;
use crate::config::run_config::RunConfig;
use crate::config::scenario::MessageSource;
use crate::host::guard::Bench;
use crate::run::SystemUnderTest;
use crate::run::external::ExternalProgram;

pub struct Schedule {
    /// Each sending modem executes them in round-robin order. Never empty.
    pub runs: Vec<ScheduledRun>,
    /// The seed of the first run, from which the others are derived.
    pub seed: Seed,
    /// From the start of one run to the start of the same modem's next.
    pub interval: Span,
    /// Empty if every run is simulated.
    pub senders: Vec<Bench>,
    pub receiver: Option<Bench>,
    pub system: Arc<dyn SystemUnderTest>,
    /// Set if `system` is an external program.
    pub program: Option<Arc<ExternalProgram>>,
    /// The arguments that select `system` for a saved case.
    pub case_arguments: Vec<String>,
    pub settings: DaemonSection,
    pub rig_file: Option<PathBuf>,
    pub rig_directory: PathBuf,
    /// The directory in which `gsmrig status` finds the status file.
    pub state_directory: Option<PathBuf>,
}

#[derive(Clone)]
pub struct ScheduledRun {
    pub config: RunConfig,
    pub messages: MessageSource,
}

impl Schedule {
    pub fn get_profile_names(&self) -> Vec<String> {
        self.runs.iter().map(|run| run.config.profile.name.clone()).collect()
    }

    /// Returns `run` as `--sim-only` would make it.
    pub fn simulate_run(&self, run: &ScheduledRun) -> ScheduledRun {
        let ScheduledRun { config, messages } = run.clone();
        let mut config = RunConfig { profile: config.profile.into_simulated(), bench: None, ..config };
        if let Some(program) = &self.program {
            program.configure_run(&mut config);
        }
        ScheduledRun { config, messages }
    }
}

impl ScheduledRun {
    pub fn uses_modem(&self) -> bool {
        self.config.bench.is_some()
    }
}

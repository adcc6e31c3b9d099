//! `gsmrig shrink`

use std::path::PathBuf;

use anyhow::{Result, anyhow, bail, ensure};

use crate::base::rng::Seed;
use crate::checker::summary::Exit;
use crate::cli::args::external::{ExternalFlags, print_fallback_note, select_system_under_test};
use crate::cli::case_files::{CaseOutput, print_case};
use crate::cli::output::Terminal;
use crate::cli::output::external_progress::run_with_progress;
use crate::config::profile::Profile;
use crate::config::rules::Rules;
use crate::config::run_config::RunConfig;
use crate::config::scenario::{Case, SenderOverrides};
use crate::event::log::LogReader;
use crate::host::cancel::CancelToken;
use crate::run::shrink::{Failure, MinimizedCase, Termination, shrink_case};
use crate::run::{TestCase, load_case_from_log};

/// Find the smallest case that fails the same way, on the simulator
#[derive(clap::Args)]
#[command(after_help = "Example:\n  gsmrig shrink runs/failed.jsonl --require at-most-once --out case.toml")]
pub struct Args {
    /// A log of any run, or a scenario file
    #[arg(value_name = "LOG_OR_CASE")]
    input: PathBuf,
    /// Save the case in this file or in DIR/; a case is never overwritten
    #[arg(long = "out", value_name = "CASE_OR_DIR/")]
    output_path: Option<PathBuf>,
    /// The profile, for a scenario file that has none of its own [default: flaky]
    #[arg(long, value_name = "NAME_OR_FILE")]
    profile: Option<String>,
    /// The seed, for a scenario file that has none of its own [default: 0]
    #[arg(long)]
    seed: Option<Seed>,
    /// Has no effect, because this command never opens a port
    #[arg(long = "sim-only", hide = true)]
    _sim_only: bool,
    #[command(flatten)]
    sender: SenderOverrides,
    #[command(flatten)]
    external: ExternalFlags,
    #[command(flatten)]
    rules: Rules,
}

impl Args {
    pub fn run_command(self, terminal: &Terminal, cancel_token: &CancelToken) -> Result<Exit> {
        let case_output = self.output_path.as_deref().map(CaseOutput::from_path).transpose()?;
        let program = self.external.build_program(&self.sender, cancel_token)?;
        print_fallback_note(program.as_deref(), terminal);
        let system = select_system_under_test(program.as_ref(), cancel_token);
        let mut test_case = self.load_test_case(program.is_some(), terminal)?;
        if let Some(program) = &program {
            program.configure_run(&mut test_case.run_config);
            system.coerce_texts(&mut test_case.scenario);
        }
        let minimized = match &program {
            Some(program) => run_with_progress(program, Some(0), |_| shrink_case(test_case, &*system, None)),
            None => shrink_case(test_case, &*system, None),
        };
        let Some(minimized) = minimized else {
            if cancel_token.is_cancelled() {
                terminal.report_error(&anyhow!("interrupted by a signal before the first failure"));
                return Ok(Exit::Interrupted);
            }
            bail!(
                "{}: does not fail on the simulator, so there is nothing to shrink; a property such as at-most-once \
                 must be required, an expectation needs a bound of 0 or 1, and an external sender must be named here",
                self.input.display()
            );
        };
        let saved_path =
            print_case(&minimized, case_output, &self.external.get_case_arguments(&self.sender), terminal)?;
        if terminal.json {
            terminal.print_json(&self.build_json_summary(&minimized, saved_path));
        }
        Ok(if minimized.termination == Termination::Interrupted { Exit::Interrupted } else { Exit::Passed })
    }

    fn load_test_case(&self, has_external_sender: bool, terminal: &Terminal) -> Result<TestCase> {
        let (mut case, rules) = if LogReader::is_log(&self.input)? {
            let driver_timeout = self.sender.timeout.filter(|_| !has_external_sender);
            let (case, header, outcomes) = load_case_from_log(&self.input, driver_timeout)?;
            if let Some(note) = outcomes.describe_guesses() {
                terminal.print_row("note", note);
            }
            (case, self.rules.override_rules(&header.run_config.rules))
        } else {
            (Case::load(&self.input)?, self.rules.clone())
        };
        ensure!(
            !case.messages().is_empty() || !case.scenario.incoming.is_empty(),
            "{}: has no queued message to shrink; for a log of `serve`, run the program with `gsmrig sweep` instead",
            self.input.display()
        );
        rules.validate_rules()?;
        case.seed = self.seed.or(case.seed);
        case.profile.take_if(|_| self.profile.is_some());
        let profile = Profile::load(self.profile.as_deref().unwrap_or("flaky"))?;
        Ok(TestCase::from_case(case, &RunConfig { profile, rules, ..RunConfig::default() }, &self.sender)?)
    }

    fn build_json_summary(&self, minimized: &MinimizedCase, saved_path: Option<PathBuf>) -> serde_json::Value {
        let mut summary = serde_json::json!({
            "verdict": "fail",
            "seed": minimized.case.seed,
            "messages": minimized.case.messages().len(),
            "faults": minimized.case.fault_count(),
            "runs": minimized.run_count,
            "violations": minimized.failure.as_violation().as_slice(),
            "case": minimized.case.to_string(),
            "out": saved_path.map(|path| path.display().to_string()),
        });
        if let Failure::Expectation(result) = &minimized.failure {
            summary["expectations"] = serde_json::json!([result]);
        }
        if let Some(warning) = minimized.get_warning() {
            summary["notes"] = serde_json::json!([warning]);
        }
        if minimized.termination == Termination::Interrupted {
            summary["interrupted"] = true.into();
        }
        summary
    }
}

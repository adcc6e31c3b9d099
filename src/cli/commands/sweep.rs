//! `gsmrig sweep`

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Instant;

use anyhow::{Result, anyhow, ensure};
use serde::Serialize;

use crate::base::limits;
use crate::base::rng::Seed;
use crate::base::text::format_command_line;
use crate::base::time::Span;
use crate::checker::Violation;
use crate::checker::summary::{Exit, Summary};
use crate::cli::args::external::{ExternalFlags, print_fallback_note, select_system_under_test};
use crate::cli::args::format::{format_rule_args, format_sender_args};
use crate::cli::args::output::{JunitFlag, LogFlag};
use crate::cli::args::run::{RunFlags, describe_missing_sender};
use crate::cli::case_files::{CaseOutput, load_cases, print_case, print_saved_group, save_group_cases};
use crate::cli::output::external_progress::run_with_progress;
use crate::cli::output::{Progress, Terminal};
use crate::config::profile::{Profile, RouteMode};
use crate::config::rules::Rules;
use crate::config::run_config::RunConfig;
use crate::config::scenario::{Case, MessageSource, Scenario, SenderOverrides, Workload};
use crate::event::log::{Kind, LogHeader};
use crate::host::cancel::CancelToken;
use crate::report::{Redaction, TestSuite};
use crate::run::external::ExternalProgram;
use crate::run::sweep::{
    FaultSequences, NamedCase, Shard, ShardLog, StopCondition, SweepConfig, SweepOutput, SweepResults,
};

const DEFAULT_PROFILE: &str = "flaky";
const DEFAULT_EXHAUSTIVE_PROFILE: &str = "hostile";
const DEFAULT_WALL_CLOCK_SEED_COUNT: u64 = 16;
const DEFAULT_VIRTUAL_TIME_SEED_COUNT: u64 = 200;
/// Also ends a default sweep under virtual time, since a program that waits for an external server runs in real time.
const DEFAULT_VIRTUAL_TIME_DURATION: Span = Span::secs(300);

/// Run many seeds on the simulator, and shrink each distinct failure
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  gsmrig sweep --exhaustive 1 -- python3 sender.py {port}\n  \
        gsmrig sweep --profile hostile --target gateway.toml --out cases/\n  \
        gsmrig sweep --profile hostile --target gateway.toml --known cases/")]
#[command(mut_arg("profile", |flag| flag.help("A built-in profile or a file [default: flaky, or hostile with --exhaustive]")))]
pub struct Args {
    /// The number of scenarios [default: 1000; for an external sender 200 or as many as start in 5m, and on the wall clock 16]
    #[arg(long, value_name = "N")]
    seeds: Option<u64>,
    /// Run for this duration instead
    #[arg(long = "for", value_name = "DURATION")]
    duration: Option<Span>,
    /// Instead of random faults, run every sequence of up to N of the profile's outcomes, and each outcome repeated
    #[arg(long, value_name = "N", conflicts_with_all = ["seeds", "duration"])]
    exhaustive: Option<u32>,
    /// The number of concurrent scenarios [default: one per core; for an external sender two per core, and on the wall clock eight, up to 32]
    #[arg(long, value_name = "N")]
    jobs: Option<NonZeroUsize>,
    /// Run only every Nth seed, starting with the zero-based index I
    #[arg(long, value_name = "I/N", conflicts_with = "duration")]
    shard: Option<Shard>,
    /// Stop at the first scenario that fails
    #[arg(long)]
    fail_fast: bool,
    /// Run the saved cases in this directory first, each with its own rules
    #[arg(long, value_name = "DIR")]
    cases: Option<PathBuf>,
    /// Accept the failure of this case, or of each case in this directory, and fail only on others
    #[arg(long, value_name = "CASE_OR_DIR")]
    known: Vec<PathBuf>,
    /// Save the first failure's case in this file, or a case for each failure in DIR/
    #[arg(long = "out", value_name = "CASE_OR_DIR/")]
    output_path: Option<PathBuf>,
    #[command(flatten)]
    run_flags: RunFlags,
    #[command(flatten)]
    sender: SenderOverrides,
    #[command(flatten)]
    external: ExternalFlags,
    #[command(flatten)]
    rules: Rules,
    #[command(flatten)]
    log: LogFlag,
    #[command(flatten)]
    junit: JunitFlag,
}

#[derive(Serialize)]
struct SweepLogFooter<'a> {
    #[serde(flatten)]
    summary: &'a Summary,
    shard: ShardLog,
}

impl Args {
    pub fn run_command(self, terminal: &Terminal, cancel_token: &CancelToken) -> Result<Exit> {
        let program = self.external.build_program(&self.sender, cancel_token)?;
        print_fallback_note(program.as_deref(), terminal);
        let mut notes = Vec::new();
        let config = self.build_config(program.as_deref(), &mut notes)?;
        let case_output = self.output_path.as_deref().map(CaseOutput::from_path).transpose()?;
        let junit = self.junit.reserve_file(&[self.log.log.as_deref(), self.output_path.as_deref()])?;
        let scenario = match &config.message_source {
            MessageSource::Fixed(scenario) => scenario,
            MessageSource::Random(_) => &Scenario::default(),
        };
        let header = LogHeader::new(Kind::Sweep, &config.run_config, config.base_seed, scenario);
        let mut log = self.log.get_destination()?.create(&header)?;
        terminal.print_run_header(config.base_seed, &config.run_config);
        for note in notes {
            terminal.print_row("note", note);
        }

        let start_time = Instant::now();
        let seed_count = config.stop_condition.seed_count.map(|total| config.shard.count_seeds(total));
        let run_sweep = |report_progress: &dyn Fn(u64)| {
            config.run_sweep(&select_system_under_test(program.as_ref(), cancel_token), report_progress)
        };
        let progress = Progress::new(seed_count, "seeds");
        let SweepOutput { results, minimized_case } = match &program {
            Some(program) => run_with_progress(program, seed_count, run_sweep),
            None => run_sweep(&|completed_count| progress.set_position(completed_count)),
        };
        progress.clear();

        let mut summary = build_shard_summary(&config, &results);
        if let Err(error) = log.finish_log(SweepLogFooter { summary: &summary, shard: ShardLog::new(&config, results) })
        {
            summary.set_error(Exit::BadInput, error.to_string());
        }
        summary.log = Some(log.get_path().to_owned());
        let program_args = self.external.get_case_arguments(&self.sender);
        // The exit code reports the sweep's failure, even if a case cannot be saved.
        let print_save_error = |error| terminal.print_error(format_args!("{error:#}"));
        if let (Some(CaseOutput::Directory(directory)), Some(groups)) = (case_output, &mut summary.failure_groups) {
            save_group_cases(groups, directory, &program_args).unwrap_or_else(print_save_error);
        }
        terminal.print_summary(&summary, summary.error.as_deref());
        terminal.print_row("time", Span::from(start_time.elapsed()).round_for_display());
        let rerun_command = summary
            .violations
            .first()
            // A seed does not determine a fault sequence, so only the case reproduces it.
            .filter(|violation| self.exhaustive.is_none() || violation.case_file.is_some())
            .map(|violation| self.format_rerun_command(violation));
        if let Some(command) = &rerun_command {
            terminal.print_row("run again", command);
        }
        if let Some(group) = summary.get_failure_groups().iter().find(|group| group.output_path.is_some()) {
            print_saved_group(group, &program_args, terminal);
        } else if let Some(minimized) = &minimized_case {
            terminal.print_line("");
            print_case(minimized, case_output, &program_args, terminal).map_or_else(print_save_error, drop);
        }
        let build_suite = || {
            let redacted = Redaction::for_message_source(&config.run_config, &config.message_source)
                .redact_summary(summary.clone());
            TestSuite::from_summary("sweep", &redacted, rerun_command.as_deref())
        };
        Ok(junit.write_report(build_suite, summary.exit, terminal))
    }

    /// Adds the notes to show before the sweep to `notes`.
    fn build_config(&self, program: Option<&ExternalProgram>, notes: &mut Vec<String>) -> Result<SweepConfig> {
        let default_profile = if self.exhaustive.is_some() { DEFAULT_EXHAUSTIVE_PROFILE } else { DEFAULT_PROFILE };
        let mut resolved =
            self.run_flags.resolve_args(default_profile, [&SenderOverrides::default(), &self.sender], &self.rules)?;
        resolved.reject_real_routes("a sweep never opens a port, so ")?;
        if let Some(program) = program {
            resolved.set_program(program, &self.run_flags)?;
            if !resolved.run_config.uses_virtual_time() {
                notes.push(
                    "if a scenario fails, confirming and shrinking it can take minutes; Ctrl-C shows the results so far"
                        .to_owned(),
                );
            }
        } else if let Some(sender) = &resolved.found_with {
            notes.push(describe_missing_sender("this case", sender));
        }
        self.check_flags(resolved.is_seed_explicit)?;
        let (seed_count, duration) = match (self.seeds, self.duration, program) {
            (None, None, None) => (StopCondition::default().seed_count, None),
            (None, None, Some(_)) if resolved.run_config.uses_virtual_time() => {
                (Some(DEFAULT_VIRTUAL_TIME_SEED_COUNT), Some(DEFAULT_VIRTUAL_TIME_DURATION))
            }
            (None, None, Some(_)) => (Some(DEFAULT_WALL_CLOCK_SEED_COUNT), None),
            (seed_count, duration, _) => (seed_count, duration),
        };
        let mut cases = Vec::new();
        if let Some(directory) = &self.cases {
            cases = self.build_cases(load_cases(directory, notes)?, program, notes)?;
            if cases.is_empty() {
                ensure!(self.has_seeds(), "{}: holds no case, so this sweep would run nothing", directory.display());
                notes.push(format!("{} holds no case", directory.display()));
            }
        }
        let mut known_cases = Vec::new();
        for path in &self.known {
            let loaded_cases = if path.is_dir() {
                load_cases(path, notes)?
            } else {
                vec![(path.display().to_string(), Case::load(path)?)]
            };
            known_cases.extend(self.build_cases(loaded_cases, program, notes)?);
        }
        let mut config = SweepConfig {
            run_config: resolved.run_config,
            base_seed: resolved.seed,
            message_source: resolved.message_source,
            stop_condition: StopCondition { seed_count, duration, fail_fast: self.fail_fast },
            shard: self.shard.unwrap_or(Shard::WHOLE),
            job_count: self.jobs,
            cases,
            known_cases,
            fault_sequences: None,
        };
        if let Some(length) = self.exhaustive {
            if !resolved.is_seed_explicit {
                config.base_seed = Seed::default();
            }
            let workload = self.build_exhaustive_workload(&config, length);
            config.make_exhaustive(length, workload)?;
        }
        config
            .check_sample_size()
            .map_err(|error| anyhow!("{error}: use --seeds {}", error.required_scenario_count))?;
        Ok(config)
    }

    /// Returns `None` if no flag describes the messages.
    fn build_exhaustive_workload(&self, config: &SweepConfig, sequence_length: u32) -> Option<Scenario> {
        let RunFlags { messages, alphabet, length, number_format, incoming, .. } = &self.run_flags;
        let flags =
            [messages.is_some(), alphabet.is_some(), length.is_some(), number_format.is_some(), incoming.is_some()];
        match &config.message_source {
            MessageSource::Fixed(scenario) => Some(scenario.clone()),
            MessageSource::Random(workload) => flags.contains(&true).then(|| {
                let messages = messages.unwrap_or(FaultSequences::count_messages(sequence_length));
                Workload { messages, ..workload.clone() }.generate_scenario(config.base_seed)
            }),
        }
    }

    fn check_flags(&self, is_seed_explicit: bool) -> Result<()> {
        ensure!(
            self.shard.is_none() || self.exhaustive.is_some() || self.seeds.is_some() && is_seed_explicit,
            "--shard needs --seeds and a given seed (--seed or $SEED), so that all shards run the same sweep"
        );
        ensure!(
            self.jobs.is_none_or(|jobs| jobs.get() <= limits::JOBS as usize),
            "--jobs is over the limit of {}",
            limits::JOBS
        );
        ensure!(
            self.cases.is_some() || self.has_seeds(),
            "this sweep would run nothing: --seeds and --for must be above zero"
        );
        Ok(())
    }

    fn has_seeds(&self) -> bool {
        self.seeds != Some(0) && self.duration != Some(Span::ZERO)
    }

    fn build_cases(
        &self,
        cases: Vec<(String, Case)>,
        program: Option<&ExternalProgram>,
        notes: &mut Vec<String>,
    ) -> Result<Vec<NamedCase>> {
        // A case runs as under `run --scenario`, so the profile and rules of the sweep's own scenario do not apply.
        let profile = Profile::load(self.run_flags.profile.as_deref().unwrap_or(DEFAULT_PROFILE))?;
        let base_config = RunConfig { profile, rules: self.rules.clone(), ..RunConfig::default() };
        let build_case = |(name, case): (String, Case)| {
            let is_simulated = case.profile.as_ref().is_none_or(|profile| profile.route.mode == RouteMode::Sim);
            ensure!(
                is_simulated || self.run_flags.sim_only,
                "{name}: its profile needs a real modem, and a sweep never opens a port: add --sim-only to simulate it all"
            );
            if let Some(sender) = case.found_with.as_ref().filter(|_| program.is_none()) {
                notes.push(describe_missing_sender(&name, sender));
            }
            let mut named_case = NamedCase::new(name, case, &base_config, &self.sender)?;
            if let Some(program) = program {
                program.check_texts(&named_case.test_case.scenario, &named_case.name)?;
                program.configure_run(&mut named_case.test_case.run_config);
            }
            named_case.check_rules(&base_config)?;
            Ok(named_case)
        };
        cases.into_iter().map(build_case).collect()
    }

    /// Returns the `gsmrig run` command that reproduces `violation`.
    fn format_rerun_command(&self, violation: &Violation) -> String {
        let mut args = vec!["run".to_owned(), "--seed".to_owned(), violation.seed.to_string()];
        match &violation.case_file {
            Some(file) => {
                // `--profile` would override the case's own profile.
                let needs_profile = Case::load(file).is_ok_and(|case| case.profile.is_none());
                let case_flags = RunFlags {
                    profile: self.run_flags.profile.clone().filter(|_| needs_profile),
                    scenario: Some(file.into()),
                    sim_only: self.run_flags.sim_only,
                    ..RunFlags::default()
                };
                args.extend(case_flags.to_args());
            }
            None => args.extend(self.run_flags.to_args()),
        }
        args.extend(format_sender_args(&self.sender));
        args.extend(format_rule_args(&self.rules));
        args.extend(self.external.to_arguments());
        format_command_line(args.iter().map(String::as_str))
    }
}

/// A shard reports only the expectations that it refutes, and leaves the others to the merge. Its sample is not that of
/// the sweep, and a statistical test per shard would multiply the false alarm probability.
fn build_shard_summary(config: &SweepConfig, results: &SweepResults) -> Summary {
    if config.shard == Shard::WHOLE {
        return results.build_summary(&config.run_config, config.base_seed);
    }
    let mut run_config = config.run_config.clone();
    run_config.rules.expect.retain(|expectation| expectation.has_counterexample(&results.totals.all));
    let mut summary = results.build_summary(&run_config, config.base_seed);
    if run_config.rules != config.run_config.rules {
        summary.notes.push("--expect is decided when `gsmrig report` merges the shards".to_owned());
    }
    summary
}

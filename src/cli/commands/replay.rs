//! `gsmrig replay`

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Result, ensure};
use serde::Serialize;

use super::check::{CheckSummary, run_check};
use crate::base::parse::InputError;
use crate::base::text::format_command_line;
use crate::checker::Rules;
use crate::checker::recorder::Recorder;
use crate::checker::summary::{Exit, Summary, Verdict};
use crate::cli::args::external::{ExternalFlags, print_fallback_note, select_system_under_test};
use crate::cli::args::output::LogFlag;
use crate::cli::output::Terminal;
use crate::config::run_config::RunConfig;
use crate::config::scenario::SenderOverrides;
use crate::event::log::{Kind, LogHeader, LogReader};
use crate::host::cancel::CancelToken;
use crate::host::signal;
use crate::report::Redaction;
use crate::run::external::ExternalProgram;
use crate::run::replay::{
    Divergence, ExactReplay, ReplayResult, ReplayStatus, StoredVerdict, find_divergence, find_modification,
};
use crate::run::{LoggedRun, SystemUnderTest, TestCase, load_case_from_log};

/// Verify a log and run its sender again, without hardware
#[derive(clap::Args)]
#[command(
    after_help = "It exits 0 and shows the run's own verdict if the log is intact, also when the code has changed \
    since. It exits 1 if the log was modified, or if the build that wrote it does not reproduce it.\n\n\
    Examples:\n  gsmrig replay runs/night.jsonl\n  gsmrig replay runs/night.jsonl --max-attempts 5"
)]
pub struct Args {
    /// The log of a run, a check or a served modem
    #[arg(value_name = "LOG")]
    input: PathBuf,
    /// Run the logged messages and outcomes as a scenario instead; a sender other than the logged one implies this
    #[arg(long)]
    outcomes: bool,
    /// Has no effect, because this command never opens a port
    #[arg(long = "sim-only", hide = true)]
    _sim_only: bool,
    #[command(flatten)]
    sender: SenderOverrides,
    #[command(flatten)]
    external: ExternalFlags,
    #[command(flatten)]
    rules: Rules,
    #[command(flatten)]
    log: LogFlag,
}

/// The keys that `--json` adds to the summary.
#[derive(Clone, Copy, Serialize)]
struct ReplayFields<'a> {
    #[serde(rename = "replay")]
    status: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    divergence: Option<&'a Divergence>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    code_changed: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    rechecked_verdict: Option<Verdict>,
}

#[derive(Serialize)]
struct ReplayOutput<'a, S> {
    #[serde(flatten)]
    summary: &'a S,
    #[serde(flatten)]
    fields: ReplayFields<'a>,
}

impl<'a> ReplayFields<'a> {
    fn new(status: &'a str, divergence: Option<&'a Divergence>) -> ReplayFields<'a> {
        ReplayFields { status, divergence, code_changed: false, rechecked_verdict: None }
    }
}

impl Args {
    pub fn run_command(self, terminal: &Terminal) -> Result<Exit> {
        self.rules.validate_rules().map_err(InputError::new)?;
        if !self.outcomes && self.external.to_arguments().is_empty() && self.sender == SenderOverrides::default() {
            return self.replay_exactly(terminal);
        }
        let cancel_token = signal::install_handlers()?;
        let program = self.external.build_program(&self.sender, &cancel_token)?;
        print_fallback_note(program.as_deref(), terminal);
        if let Some(program) = program.as_deref().filter(|_| !self.outcomes) {
            let (header, _) = LogReader::open(&self.input)?;
            if header.kind == Kind::Run && program.can_replay_exactly(&header.run_config) {
                return self.replay_program(program, &header, terminal);
            }
        }
        self.replay_outcomes(program, &cancel_token, terminal)
    }

    /// Runs `program` on the scenario of `logged_header`, writes a new log, and compares the two logs.
    fn replay_program(
        &self,
        program: &ExternalProgram,
        logged_header: &LogHeader<'_>,
        terminal: &Terminal,
    ) -> Result<Exit> {
        let modification = find_modification(&self.input)?;
        let LogHeader { run_config: logged_config, seed, .. } = logged_header;
        let scenario = logged_header.get_input_scenario();
        let config = RunConfig { rules: self.rules.override_rules(&logged_config.rules), ..(**logged_config).clone() };
        let header = LogHeader::new(Kind::Run, &config, *seed, scenario);
        let mut run = LoggedRun::start_with_header(header, &self.log.get_destination()?)?;
        terminal.print_run_header(*seed, &config);
        let progress = terminal.attach_sinks(&mut run.recorder, scenario.messages.len());
        program.run_on_simulator(&config, *seed, scenario, &mut run.recorder);
        progress.clear();
        let summary = run.finish_run();
        let Some(replay_path) = summary.log.clone().filter(|_| summary.exit != Exit::Interrupted) else {
            return Ok(terminal.print_run_summary(&summary, None));
        };
        let divergence = find_divergence(&self.input, &replay_path)?;
        if let Some(reason) = modification {
            let divergence = divergence.unwrap_or_else(|| Divergence {
                location: self.input.display().to_string(),
                logged: "a modified log".to_owned(),
                replayed: "the same events".to_owned(),
            });
            return Ok(print_failure(summary, &divergence, &format!("the log has been modified: {reason}"), terminal));
        }
        if let Some(divergence) = divergence {
            let other_build = if logged_header.is_from_this_build() { "" } else { ", or gsmrig has" };
            let explanation = format!(
                "the program or its environment has changed{other_build}; the verdict of the new run is {}, and --outcomes runs it without comparing",
                summary.verdict
            );
            return Ok(print_failure(summary, &divergence, &explanation, terminal));
        }
        terminal.print_result(&summary, &ReplayOutput { summary: &summary, fields: ReplayFields::new("exact", None) });
        terminal.print_row("replay", "exact: the program repeated the AT traffic, the verdicts and their times");
        Ok(if self.rules == Rules::default() { Exit::Passed } else { summary.exit })
    }

    fn replay_exactly(&self, terminal: &Terminal) -> Result<Exit> {
        let (header, reader) = LogReader::open(&self.input)?;
        header.require_events(&self.input)?;
        // An import has no verdicts to check, so rules can apply only to a new run.
        if header.kind == Kind::Import && self.rules != Rules::default() {
            return self.replay_outcomes(None, &signal::install_handlers()?, terminal);
        }
        ensure!(self.log.log.is_none(), "an exact replay writes no log: --log requires --outcomes or a sender flag");
        let config =
            RunConfig { rules: self.rules.override_rules(&header.run_config.rules), ..(*header.run_config).clone() };
        terminal.print_run_header(header.seed, &config);
        let mut recorder = Recorder::new(&config, header.seed, &header.scenario);
        let progress = terminal.attach_sinks(&mut recorder, header.scenario.messages.len());
        let mut check_report = None;
        let replay = ExactReplay { path: &self.input, header: &header, config: &config };
        let result = replay.run_replay(reader, &mut recorder, |link, recorder| {
            check_report = Some(run_check(link, &header, recorder, terminal));
        });
        _ = recorder.flush();
        progress.clear();
        let ReplayResult { mut status, mut summary, footer } = result?;

        let redaction = if config.bench.is_some() { Redaction::On } else { Redaction::Off };
        if let ReplayStatus::CodeChanged(divergence) = &mut status {
            redaction.redact_in_place(&mut divergence.logged);
            redaction.redact_in_place(&mut divergence.replayed);
        }
        let explanation = describe_status(&status, &header, footer.is_none());
        let mut fields = match &status {
            ReplayStatus::Exact => ReplayFields::new("exact", None),
            ReplayStatus::NotRerun => ReplayFields::new("judged", None),
            ReplayStatus::CodeChanged(divergence) => ReplayFields::new("changed", Some(divergence)),
            ReplayStatus::Nondeterministic(divergence) | ReplayStatus::Modified { divergence, .. } => {
                return Ok(print_failure(redaction.redact_summary(summary), divergence, &explanation, terminal));
            }
        };
        fields.code_changed = !header.is_from_this_build();
        // Rules on the command line ask for a new verdict, which the exit code gives.
        let has_new_rules = self.rules != Rules::default();
        let exit = if has_new_rules { summary.exit } else { Exit::Passed };
        if let Some(footer) = footer.as_ref().filter(|_| !has_new_rules) {
            fields.rechecked_verdict = StoredVerdict::from_footer(&self.input, footer)?.apply_to(&mut summary, &header);
        }
        let summary = redaction.redact_summary(summary);
        match (check_report, &footer) {
            (Some(report), Some(_)) => {
                let check_summary = CheckSummary::new(report, &config, header.seed, summary.digest, &recorder);
                terminal.print_result(&check_summary.report, &ReplayOutput { summary: &check_summary, fields });
            }
            (None, Some(footer)) if header.kind == Kind::Check => {
                terminal.print_result(&summary, &ReplayOutput { summary: &footer.summary, fields });
            }
            _ => terminal.print_result(&summary, &ReplayOutput { summary: &summary, fields }),
        }
        terminal.print_row("replay", explanation);
        if let Some(divergence) = fields.divergence {
            // This divergence is not a failure, so its events are printed only with `--verbose`.
            terminal.print_row(
                "",
                format_args!("this build's sender first differs at {}; -v shows how", divergence.location),
            );
            if terminal.verbose {
                terminal.print_line(divergence);
            }
        }
        Ok(exit)
    }

    fn replay_outcomes(
        &self,
        program: Option<Arc<ExternalProgram>>,
        cancel_token: &CancelToken,
        terminal: &Terminal,
    ) -> Result<Exit> {
        let new_timeout = self.sender.timeout.filter(|_| program.is_none());
        let (case, source_header, outcomes) = load_case_from_log(&self.input, new_timeout)?;
        let source_config = &source_header.run_config;
        let default_config =
            RunConfig { rules: self.rules.override_rules(&source_config.rules), ..RunConfig::default() };
        let TestCase { run_config: mut config, seed, scenario: logged_scenario } =
            TestCase::from_case(case, &default_config, &self.sender)?;
        if let Some(program) = &program {
            program.configure_run(&mut config);
        }
        let system = select_system_under_test(program.as_ref(), cancel_token);
        let mut scenario = logged_scenario.clone();
        system.coerce_texts(&mut scenario);
        if source_config.bench.is_some() && source_config.profile.route.mode.is_all_real() {
            config.profile.send.clear_faults();
        }
        let header = LogHeader { is_outcome_replay: true, ..LogHeader::new(Kind::Run, &config, seed, &scenario) };
        let mut run = LoggedRun::start_with_header(header, &self.log.get_destination()?)?;

        terminal.print_run_header(seed, &config);
        terminal.print_row(
            "note",
            "not an exact replay: the logged messages and outcomes run as a scenario on the simulator",
        );
        if source_config.receiver.is_some() {
            let command = format_command_line(["replay", &self.input.to_string_lossy()]);
            terminal.print_row(
                "note",
                format_args!(
                    "the receiver's arrivals are not replayed, so delivery is not checked; `{command}` shows them"
                ),
            );
        }
        if let Some(note) = outcomes.describe_guesses() {
            terminal.print_row("note", note);
        }
        if scenario != logged_scenario {
            terminal
                .print_row("note", "texts that the program does not support were changed to the nearest that it does");
        }
        let progress = terminal.attach_sinks(&mut run.recorder, scenario.messages.len());
        system.run_on_simulator(&config, seed, &scenario, &mut run.recorder);
        progress.clear();
        let summary = run.finish_with_confirmation(&*system);
        if terminal.json {
            terminal.print_json(&ReplayOutput { summary: &summary, fields: ReplayFields::new("outcomes", None) });
            return Ok(summary.exit);
        }
        let command = format_replay_command(&summary, &self.external.get_case_arguments(&self.sender));
        Ok(terminal.print_run_summary(&summary, command.as_deref()))
    }
}

/// Returns the command that replays the log of `summary`. A log never starts a program, so `program_args` must name
/// the external sender if the run had one.
pub fn format_replay_command(summary: &Summary, program_args: &[String]) -> Option<String> {
    let log_path = summary.log.as_ref()?.to_string_lossy();
    Some(format_command_line(["replay", &log_path].into_iter().chain(program_args.iter().map(String::as_str))))
}

fn print_failure(mut summary: Summary, divergence: &Divergence, explanation: &str, terminal: &Terminal) -> Exit {
    terminal.print_line(divergence);
    terminal.print_row("replay", explanation);
    if terminal.json {
        summary.verdict = Verdict::Fail;
        summary.error = None;
        summary.notes.push(explanation.to_owned());
        terminal
            .print_json(&ReplayOutput { summary: &summary, fields: ReplayFields::new("diverged", Some(divergence)) });
    }
    Exit::Failed
}

/// Returns the text of the `replay` row for the log with `header`.
fn describe_status(status: &ReplayStatus, header: &LogHeader<'_>, is_truncated: bool) -> String {
    let verification = if is_truncated {
        "the log was cut short, so it has no digest to verify"
    } else {
        "the recorded events match their digest"
    };
    let other_build = format!("another build (gsmrig {}) wrote this log", header.version);
    let description = match status {
        ReplayStatus::Modified { reason, .. } => return format!("the log has been modified: {reason}"),
        ReplayStatus::Nondeterministic(_) if is_truncated => {
            return format!("this build does not reproduce its own log: {verification}, and may have been modified");
        }
        ReplayStatus::Nondeterministic(_) => {
            return "this build does not reproduce its own unmodified log, which is a bug in gsmrig".to_owned();
        }
        ReplayStatus::CodeChanged(_) => {
            return format!("the sender or simulator has changed since {other_build}; {verification}");
        }
        ReplayStatus::Exact if is_truncated => "exact as far as the log goes; it was cut short".to_owned(),
        ReplayStatus::Exact => format!("exact: the sender repeated every event, and {verification}"),
        ReplayStatus::NotRerun if header.kind == Kind::Check => format!("the tests were not run again; {verification}"),
        ReplayStatus::NotRerun => {
            format!("{verification}; a log starts no program, so name one to run it with the same outcomes")
        }
    };
    if header.is_from_this_build() {
        description
    } else {
        format!("{description}; the sender or simulator may have changed since {other_build}")
    }
}

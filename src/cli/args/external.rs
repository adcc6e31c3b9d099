//! The flags that select an external sender instead of the built-in one.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use anyhow::{Result, bail, ensure};

use super::bench::reject_speed_factor;
use super::board::BoardFlags;
use super::format::{format_sender_args, push_flag};
use crate::base::limits;
use crate::base::parse::InputError;
use crate::base::time::Span;
use crate::cli::output::Terminal;
use crate::config::rig::Rig;
use crate::config::run_config::ClockKind;
use crate::config::scenario::{SenderOverrides, SenderSettings};
use crate::config::target_file::Target;
use crate::host::cancel::CancelToken;
use crate::host::process::Launcher;
use crate::host::virtual_time::detect_support;
use crate::run::external::{ClockChoice, ExternalProgram};
use crate::run::{BuiltInSender, SystemUnderTest};

#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = "Your own sender")]
pub struct ExternalFlags {
    /// Test a built-in target (see `gsmrig targets`) or a target file; --timeout and --max-attempts then declare its behaviour
    #[arg(long, value_name = "NAME_OR_FILE", conflicts_with = "program")]
    target: Option<String>,
    /// The clock that the program runs on: virtual or wall [default: virtual; wall with --speed or a real modem]
    #[arg(long, value_name = "CLOCK")]
    clock: Option<ClockKind>,
    /// Use the wall clock, divide the simulator's delays by N, and run a target that allows it under faketime
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=i64::from(limits::SPEED)))]
    speed: Option<u32>,
    /// The longest that a scenario may take, on the program's clock [default: until the program stalls]
    #[arg(long, value_name = "DURATION")]
    deadline: Option<Span>,
    /// How long to watch the modem after the last verdict, while the program runs [default: 2m under virtual time, else 0s]
    #[arg(long, value_name = "DURATION")]
    observe_for: Option<Span>,
    /// Test this program, which reads messages and writes verdicts as JSON lines; {port} and $GSMRIG_PORT name its modem
    #[arg(last = true, value_name = "PROGRAM ARGS")]
    program: Vec<String>,
    #[command(flatten)]
    board: BoardFlags,
}

impl ExternalFlags {
    /// Returns these flags with `target`, unless they name a sender. A target file is relative to `directory`.
    pub fn with_default_target(&self, target: Option<&str>, directory: &Path) -> ExternalFlags {
        let resolve_target = |target: &str| {
            let is_file = target.contains(['/', '.']) || directory.join(target).is_file();
            if is_file { directory.join(target).display().to_string() } else { target.to_owned() }
        };
        let default_target = target.filter(|_| self.program.is_empty()).map(resolve_target);
        ExternalFlags { target: self.target.clone().or(default_target), ..self.clone() }
    }

    /// Returns the program that the flags name, if any.
    pub fn build_program(
        &self,
        sender: &SenderOverrides,
        cancel_token: &CancelToken,
    ) -> Result<Option<Arc<ExternalProgram>>> {
        let mut target = match (&self.target, self.program.split_first()) {
            (Some(target), _) => Target::load(target)?,
            (None, Some((program, arguments))) => Target::from_command_line(program, arguments),
            (None, None) => match self.to_arguments().first() {
                Some(flag) => bail!("{flag} is for an external sender: name one with --target, or after --"),
                None => return Ok(None),
            },
        };
        let built_in_flags = SenderOverrides { timeout: None, max_attempts: None, ..sender.clone() };
        if let Some(flag) = format_sender_args(&built_in_flags).first() {
            bail!("{flag} sets up the built-in sender, and would mean nothing to `{}`", target.name);
        }
        ensure!(self.deadline != Some(Span::ZERO), "--deadline must be above zero");
        sender.apply_to(&SenderSettings::default()).map_err(InputError::new)?;
        target.timeout = sender.timeout.or(target.timeout);
        target.max_attempts = sender.max_attempts.or(target.max_attempts);
        let board = self.board.select_board(&mut target)?;
        ensure!(
            board.is_none() || self.clock != Some(ClockKind::Virtual),
            "--clock virtual cannot be used with a board"
        );
        let launcher = Launcher::new(target, self.speed.unwrap_or(1))?;
        let clock = if board.is_some() { ClockChoice::Wall } else { self.choose_clock()? };
        Ok(Some(Arc::new(ExternalProgram {
            launcher,
            board,
            clock,
            deadline: self.deadline,
            observe_for: self.observe_for,
            completed_run_count: AtomicU64::new(0),
            cancel_token: cancel_token.clone(),
        })))
    }

    fn choose_clock(&self) -> Result<ClockChoice> {
        match (self.clock, self.speed) {
            (Some(ClockKind::Virtual), Some(_)) => {
                bail!("--speed is for the wall clock, and cannot be used with --clock virtual")
            }
            (Some(ClockKind::Wall), _) | (None, Some(_)) => Ok(ClockChoice::Wall),
            (requested_clock, None) => match detect_support() {
                Ok(isolation) => Ok(ClockChoice::Virtual(isolation)),
                Err(error) if requested_clock.is_some() => {
                    bail!("--clock virtual: virtual time is unavailable: {error}")
                }
                Err(error) => Ok(ClockChoice::WallFallback(error)),
            },
        }
    }

    /// Fails if the flags ask for any clock but the wall clock at normal speed.
    pub fn check_real_modem_clock(&self) -> Result<()> {
        ensure!(self.clock != Some(ClockKind::Virtual), "--clock virtual cannot be used with a real modem");
        reject_speed_factor(self.speed.unwrap_or(1))
    }

    /// Returns these flags as arguments, which must come last on a command line.
    pub fn to_arguments(&self) -> Vec<String> {
        let mut arguments = Vec::new();
        push_flag(&mut arguments, "--target", self.target.as_ref());
        push_flag(&mut arguments, "--clock", self.clock);
        push_flag(&mut arguments, "--speed", self.speed);
        push_flag(&mut arguments, "--deadline", self.deadline);
        push_flag(&mut arguments, "--observe-for", self.observe_for);
        self.board.append_arguments(&mut arguments);
        if !self.program.is_empty() {
            arguments.push("--".to_owned());
            arguments.extend_from_slice(&self.program);
        }
        arguments
    }

    /// Returns the arguments that a case needs beside its file: the program and its declared behaviour.
    pub fn get_case_arguments(&self, sender: &SenderOverrides) -> Vec<String> {
        let arguments = self.to_arguments();
        if arguments.is_empty() { arguments } else { [format_sender_args(sender), arguments].concat() }
    }
}

/// For a run of an external sender, returns the flags that declare its behaviour, and those for the real modems.
/// Its timeout also applies to the modem that its submissions are forwarded to.
pub fn split_sender_overrides(flags: &SenderOverrides, rig: &Rig) -> (SenderOverrides, SenderOverrides) {
    let mut program_overrides = flags.clone();
    let delivery_wait = program_overrides.delivery_wait.take_if(|_| rig.receiver.is_some());
    (program_overrides, SenderOverrides { timeout: flags.timeout, delivery_wait, ..SenderOverrides::default() })
}

/// Prints why `program` runs on the wall clock, if virtual time is its default and is unavailable.
pub fn print_fallback_note(program: Option<&ExternalProgram>, terminal: &Terminal) {
    if let Some(ExternalProgram { clock: ClockChoice::WallFallback(error), .. }) = program {
        terminal.print_row("note", format_args!("using the wall clock, since virtual time is unavailable: {error}"));
    }
}

pub fn select_system_under_test(
    program: Option<&Arc<ExternalProgram>>,
    cancel_token: &CancelToken,
) -> Arc<dyn SystemUnderTest> {
    match program {
        Some(program) => program.clone(),
        None => Arc::new(BuiltInSender { cancel_token: cancel_token.clone() }),
    }
}

//! `gsmrig daemon`

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use crate::base::text::{escape_control_chars, format_count};
use crate::base::time::Span;
use crate::checker::Rules;
use crate::checker::recorder::Recorder;
use crate::checker::summary::{Exit, Verdict};
use crate::cli::args::bench::{BenchFlags, Benches, INBOUND_MESSAGE_NOTE, ReceiverFlag, get_default_profile};
use crate::cli::args::external::{
    ExternalFlags, print_fallback_note, select_system_under_test, split_sender_overrides,
};
use crate::cli::args::run::{ResolvedRunArgs, RunFlags};
use crate::cli::case_files::save_case;
use crate::cli::output::Terminal;
use crate::config::profile::RouteMode;
use crate::config::rig::{Listen, Rig};
use crate::config::scenario::{ModemName, SenderOverrides};
use crate::daemon::{Daemon, DaemonFrontend, DaemonSummary, RunSummary, Schedule, ScheduledRun};
use crate::host::cancel::CancelToken;
use crate::host::clock::format_current_date;
use crate::host::signal;
use crate::run::shrink::MinimizedCase;
use crate::run::validate_bench_run;

const DEFAULT_REAL_INTERVAL: Span = Span::secs(600);
const DEFAULT_SIMULATED_INTERVAL: Span = Span::secs(1);

/// Run scenarios unattended, cycling through profiles
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  gsmrig daemon --profile flaky,hostile --runs 4\n  gsmrig daemon --rig rig.toml\n\n\
    SIGTERM or Ctrl-C stops it after the send in flight. SIGHUP reloads the rig file."
)]
#[command(mut_arg("profile", |flag| flag.help(
    "Built-in profiles or files to cycle through, separated by commas [default: the rig file's, else flaky, or bench with a port]"
)))]
#[command(mut_arg("modem", |flag| flag.help(
    "The [modems.NAME] tables that send, separated by commas [default: all but the receiver]"
)))]
pub struct Args {
    /// Stop after N runs of each sending modem, and exit with the code of the worst result
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    runs: Option<u64>,
    /// From the start of one run to the next [default: 0s with --runs, 10m with a modem, else 1s]
    #[arg(long, value_name = "DURATION")]
    every: Option<Span>,
    /// The log directory [default: runs]
    #[arg(long, value_name = "DIRECTORY")]
    log_dir: Option<PathBuf>,
    /// Serve the status page, /status.json and /metrics here; a port alone means loopback
    #[arg(long, value_name = "ADDRESS")]
    listen: Option<Listen>,
    #[command(flatten)]
    run_flags: RunFlags,
    #[command(flatten)]
    sender: SenderOverrides,
    #[command(flatten)]
    bench: BenchFlags,
    #[command(flatten)]
    receiver: ReceiverFlag,
    #[command(flatten)]
    external: ExternalFlags,
    #[command(flatten)]
    rules: Rules,
}

struct CliFrontend<'a> {
    args: &'a Args,
    terminal: &'a Terminal,
}

impl Args {
    pub fn run_command(self, terminal: &Terminal) -> Result<Exit> {
        let frontend = CliFrontend { args: &self, terminal };
        let daemon = Daemon::start_service(&frontend, signal::install_without_sighup()?, self.runs)?;
        let schedule = daemon.get_schedule();
        terminal.print_row("seed", schedule.seed);
        terminal.print_row(
            "profiles",
            format_args!("{}; one every {}", schedule.get_profile_names().join(", "), schedule.interval),
        );
        let names = Vec::from_iter(
            schedule.senders.iter().filter_map(|bench| bench.rig.modem.name.as_ref()).map(ModemName::as_str),
        );
        if !names.is_empty() {
            terminal.print_row("modems", names.join(", "));
        }
        if let Some(name) = schedule.receiver.as_ref().and_then(|bench| bench.rig.modem.name) {
            terminal.print_row("receiver", name);
        }
        if let Some(program) = &schedule.program {
            terminal.print_row("sender", &program.launcher.target.name);
        }
        if !schedule.runs.iter().all(ScheduledRun::uses_modem) {
            print_fallback_note(schedule.program.as_deref(), terminal);
        }
        if let Some(page) = daemon.get_page_url() {
            terminal.print_row("page", page);
        }
        if schedule.runs.iter().any(|run| run.uses_modem() && run.config.tracks_delivery()) {
            terminal.print_row("note", INBOUND_MESSAGE_NOTE);
        }
        Ok(print_summary(&daemon.run_schedule()?, terminal))
    }

    /// Resolves the flags once for each profile in the rotation.
    fn resolve_runs(&self, rig: &Rig, sender: &SenderOverrides) -> Result<Vec<ResolvedRunArgs>> {
        let (names, base_directory): (Vec<&str>, &Path) = match &self.run_flags.profile {
            Some(file) if Path::new(file).is_file() => (vec![file], Path::new("")),
            Some(list) => (list.split(',').map(str::trim).collect(), Path::new("")),
            None => (rig.daemon.profiles.iter().map(String::as_str).collect(), &rig.directory),
        };
        let resolve_profile = |name: Option<&str>| {
            let messages = self.run_flags.messages.or(rig.daemon.messages);
            let flags = RunFlags { profile: name.map(str::to_owned), messages, ..self.run_flags.clone() };
            flags.resolve_args_in(base_directory, get_default_profile(rig), [&rig.sender, sender], &self.rules)
        };
        let resolved_runs = match names[..] {
            [] => resolve_profile(None).map(|resolved| vec![resolved]),
            _ => names.into_iter().map(Some).map(resolve_profile).collect(),
        };
        match self.bench.rig.as_ref().filter(|_| self.run_flags.profile.is_none()) {
            Some(file) => resolved_runs.with_context(|| file.display().to_string()),
            None => resolved_runs,
        }
    }
}

impl DaemonFrontend for CliFrontend<'_> {
    fn load_schedule(&self, cancel_token: &CancelToken) -> Result<Schedule> {
        let args = self.args;
        let rig = args.bench.load_rig_with_receiver(|rig| args.receiver.receiver.or(rig.daemon.receiver))?;
        let external = args.external.with_default_target(rig.daemon.target.as_deref(), &rig.directory);
        let (program_overrides, modem_overrides) = split_sender_overrides(&args.sender, &rig);
        let program = external.build_program(&program_overrides, cancel_token)?;
        let mut resolved_runs =
            args.resolve_runs(&rig, if program.is_some() { &modem_overrides } else { &args.sender })?;
        let is_real = |resolved: &ResolvedRunArgs| resolved.run_config.profile.route.mode != RouteMode::Sim;
        // Simulated profiles may alternate with real ones, but a port that no profile uses is an error.
        let has_real_profile = resolved_runs.iter().any(is_real);
        let mut benches = Benches::default();
        for resolved in &mut resolved_runs {
            if is_real(resolved) == has_real_profile {
                benches = args.bench.resolve_benches(&rig, resolved, args.run_flags.sim_only, cancel_token)?;
            }
            let senders = if is_real(resolved) { &benches.senders[..] } else { &[] };
            if let Some(bench) = senders.first() {
                external.check_real_modem_clock()?;
                bench.configure_run(&mut resolved.run_config);
            }
            if let Some(program) = &program {
                resolved.set_program(program, &args.run_flags)?;
            }
            for bench in senders {
                bench.configure_run(&mut resolved.run_config);
                validate_bench_run(bench, &resolved.run_config, &resolved.message_source)?;
            }
        }
        let mut settings = rig.daemon.clone();
        settings.log_dir = args.log_dir.clone().unwrap_or(settings.log_dir);
        settings.listen = args.listen.or(settings.listen);
        let default_interval =
            if benches.senders.is_empty() { DEFAULT_SIMULATED_INTERVAL } else { DEFAULT_REAL_INTERVAL };
        Ok(Schedule {
            seed: resolved_runs.first().map_or_default(|resolved| resolved.seed),
            runs: resolved_runs
                .into_iter()
                .map(|ResolvedRunArgs { run_config, message_source, .. }| ScheduledRun {
                    config: run_config,
                    messages: message_source,
                })
                .collect(),
            interval: args.every.or(settings.every).or(args.runs.map(|_| Span::ZERO)).unwrap_or(default_interval),
            senders: benches.senders,
            receiver: benches.receiver,
            system: select_system_under_test(program.as_ref(), cancel_token),
            program,
            case_arguments: external.get_case_arguments(&program_overrides),
            settings,
            rig_file: args.bench.rig.clone(),
            state_directory: rig.guard.get_state_directory().ok(),
            rig_directory: rig.directory,
        })
    }

    fn attach_sinks(&self, recorder: &mut Recorder) {
        if self.terminal.verbose {
            self.terminal.attach_sinks(recorder, 0);
        }
    }

    fn print_run(&self, run: &RunSummary) {
        self.terminal.print_line(run);
    }

    fn print_warning(&self, text: &str) {
        self.terminal.print_to_stderr(format_args!("{}  {}", format_current_date(), escape_control_chars(text)));
    }

    fn save_case(&self, case: &MinimizedCase, path: &Path, program_arguments: &[String]) -> Result<()> {
        save_case(case, path, program_arguments)
    }
}

fn print_summary(summary: &DaemonSummary, terminal: &Terminal) -> Exit {
    for (name, verdicts) in &summary.modems {
        terminal.print_row("modem", format_args!("{name}: {verdicts}"));
    }
    terminal.print_row("total", summary.verdicts);
    terminal.print_row("spent", format_count(summary.real_submissions, "real submission"));
    let is_exit_overridden = summary.exit == Exit::Passed && summary.verdict != Verdict::Pass;
    let exit_note = if is_exit_overridden { "; the exit code is 0, since the daemon was asked to stop" } else { "" };
    terminal.print_row("verdict", format_args!("{}{exit_note}", summary.verdict));
    if let Some(error) = &summary.error {
        terminal.print_error(error);
    }
    if terminal.json {
        terminal.print_json(summary);
    }
    summary.exit
}

//! `gsmrig check`

use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};
use serde::Serialize;

use crate::base::parse::InputError;
use crate::base::rng::Seed;
use crate::base::time::Span;
use crate::checker::Rules;
use crate::checker::recorder::Recorder;
use crate::checker::summary::Exit;
use crate::cli::args::bench::{BenchFlags, open_port};
use crate::cli::args::output::{JunitFlag, LogFlag, reject_existing_path};
use crate::cli::args::run::{ResolvedRunArgs, RunFlags};
use crate::cli::output::Terminal;
use crate::config::rig::Rig;
use crate::config::run_config::RunConfig;
use crate::config::scenario::{Scenario, SenderOverrides, get_reserved_test_number};
use crate::event::Side;
use crate::event::digest::Digest;
use crate::event::log::{Kind, LogHeader};
use crate::host::cancel::CancelToken;
use crate::host::fs::log_file::create_new_file;
use crate::host::guard::{Bench, GuardedPort};
use crate::report::{Redaction, TestCase, TestResult, TestSuite};
use crate::run::SimLink;
use crate::run::conformance::{
    CheckedModem, ExchangeRecorder, ModemUnderTest, Readiness, Report, make_test_messages, run_suite,
};
use crate::sender::link::GuardedLink;
use crate::sim::SimModem;

/// Report whether a modem can send, and test it against the AT standards
#[derive(clap::Args)]
#[command(after_help = "On a port nothing is sent without --to, and with it two short messages.\n\n\
    Examples:\n  gsmrig check\n  gsmrig check --port /dev/ttyUSB2\n  gsmrig check --rig rig.toml --to +447700900123")]
pub struct Args {
    /// The simulated modem: a built-in profile or a file [default: clean]
    #[arg(long, value_name = "NAME_OR_FILE")]
    profile: Option<String>,
    /// A 64-bit number, or any text such as a commit hash [default: $SEED, or random]
    #[arg(long, allow_hyphen_values = true)]
    seed: Option<Seed>,
    /// Check the simulator, and open no port
    #[arg(long)]
    sim_only: bool,
    /// How long a submission may take, from Ctrl-Z to its result [default: 180s]
    #[arg(long, value_name = "TIME")]
    timeout: Option<Span>,
    /// Write a profile under which the simulator answers as this modem did; it is never overwritten
    #[arg(long = "out", value_name = "PROFILE", help_heading = "Output")]
    output_path: Option<PathBuf>,
    #[command(flatten)]
    bench: BenchFlags,
    #[command(flatten)]
    log: LogFlag,
    #[command(flatten)]
    junit: JunitFlag,
}

#[derive(Serialize)]
pub struct CheckSummary {
    #[serde(flatten)]
    pub report: Report,
    seed: Seed,
    profile: String,
    digest: Digest,
}

impl CheckSummary {
    pub fn new(
        mut report: Report,
        run_config: &RunConfig,
        seed: Seed,
        digest: Digest,
        recorder: &Recorder,
    ) -> CheckSummary {
        report.real_submissions = recorder.totals.real_submissions;
        CheckSummary { report, seed, profile: run_config.profile.name.clone(), digest }
    }

    /// One test case for each conformance test, and one for a bench error.
    fn to_test_suite(&self, redaction: Redaction) -> TestSuite {
        let redact_text = |mut text: String| {
            redaction.redact_in_place(&mut text);
            text
        };
        let mut cases = Vec::new();
        for test in &self.report.clauses {
            let result = match (&test.actual, &test.reason) {
                (Some(actual), _) => TestResult::Failed(redact_text(format!(
                    "{} expects {}\nseen: {actual}",
                    test.standard, test.expected
                ))),
                (_, Some(reason)) => TestResult::Skipped(redact_text(reason.clone())),
                _ => TestResult::Passed,
            };
            cases.push(TestCase { name: test.name.to_owned(), result });
        }
        if let Some(error) = &self.report.error {
            cases.push(TestCase { name: "verdict".to_owned(), result: TestResult::Error(redact_text(error.clone())) });
        }
        let properties = vec![("seed", self.seed.to_string()), ("profile", self.profile.clone())];
        TestSuite { name: "check".to_owned(), properties, cases }
    }
}

/// Runs the conformance suite over `link`, and prints each result as it becomes known.
pub fn run_check(
    link: &mut dyn GuardedLink,
    header: &LogHeader<'_>,
    recorder: &mut Recorder,
    terminal: &Terminal,
) -> Report {
    let mut modem = ModemUnderTest::new(link, &header.run_config, &header.scenario.messages, recorder);
    let readiness = Readiness::assess_readiness(&mut modem);
    terminal.print_line(&readiness);
    // Otherwise every test is skipped, for the reason that has just been printed.
    let is_testable = readiness.is_testable;
    run_suite(modem, readiness, |result| {
        if is_testable {
            terminal.print_line(result);
        }
    })
}

/// Writes the profile of `modem` to `path`, and returns a note for the report.
fn write_profile(path: &Path, modem: &CheckedModem<'_>) -> Result<String, InputError> {
    if modem.report.exit == Exit::Interrupted || modem.report.clauses.iter().all(|test| test.reason.is_some()) {
        return Ok(format!("{} was not written, because the tests did not run to their end", path.display()));
    }
    let profile = modem.clone_profile()?;
    create_new_file(path, false).and_then(|mut file| file.write_all(profile.to_string().as_bytes())).map_err(
        |error| InputError::from_location(path.display(), format_args!("the profile cannot be written: {error}")),
    )?;
    let exceptions = Vec::from_iter(profile.differing_tests).join(", ");
    let suffix = if exceptions.is_empty() { String::new() } else { format!(", except for {exceptions}") };
    Ok(format!("the profile {} gives the simulator the same results{suffix}", path.display()))
}

impl Args {
    pub fn run_command(self, terminal: &Terminal, cancel_token: &CancelToken) -> Result<Exit> {
        let (ResolvedRunArgs { run_config, seed, .. }, bench) =
            self.resolve_args(self.bench.load_rig()?, cancel_token)?;
        // Only `--to` enables real submissions in a check. A rig file's recipients do not.
        let to = if bench.is_some() { self.bench.to.first().copied() } else { Some(get_reserved_test_number(0)) };
        let scenario = Scenario { messages: to.map_or_default(make_test_messages), ..Scenario::default() };
        let header = LogHeader::new(Kind::Check, &run_config, seed, &scenario);
        let is_logged = self.log.log.is_some() || bench.is_some() && to.is_some();
        let destination = self.log.get_destination()?;
        let junit = self.junit.reserve_file(&[self.log.log.as_deref(), self.output_path.as_deref()])?;
        if let Some(path) = &self.output_path {
            reject_existing_path(path, "profile")?;
            ensure!(self.log.log.as_ref() != Some(path), "{}: is named for both --log and --out", path.display());
        }
        match &bench {
            Some(bench) => terminal.print_row("port", &bench.port),
            None => {
                terminal.print_row("port", "none, so the simulator is checked");
                terminal.print_run_header(seed, &run_config);
            }
        }

        let mut port = bench.as_ref().map(open_port).transpose()?;
        let mut link: Box<dyn GuardedLink> = match bench.as_ref().zip(port.as_mut()) {
            Some((bench, port)) => Box::new(GuardedPort::new(bench, port, false)?),
            None => Box::new(SimLink::new(SimModem::new(&run_config, seed, &scenario))),
        };
        let mut recorder = Recorder::new(&run_config, seed, &scenario);
        let log = is_logged.then(|| destination.create(&header)).transpose()?.map(|log| recorder.share_sink(log));
        if terminal.verbose {
            terminal.attach_sinks(&mut recorder, 0);
        }
        let exchanges = recorder.share_sink(ExchangeRecorder::default());
        let mut report = run_check(&mut *link, &header, &mut recorder, terminal);

        _ = recorder.flush();
        let result = recorder.finish_scenario(&scenario.messages, false);
        report.notes.extend(result.notes);
        if bench.is_none() && !self.sim_only && self.profile.is_none() {
            report.notes.push("this was the simulator: name a modem with --port or --rig".to_owned());
        }
        let mut check_summary = CheckSummary::new(report, &run_config, seed, result.digest, &recorder);
        if let Some(mut log) = log.as_ref().map(|log| log.borrow_mut()) {
            if let Err(error) = log.finish_log(&check_summary) {
                check_summary.report.set_error(Exit::from_log_error(&run_config), error.to_string());
            }
            check_summary.report.log = Some(log.get_path().to_owned());
        }
        if let Some(path) = &self.output_path {
            let mut exchanges = exchanges.take();
            exchanges.finish_exchange();
            let report = &mut check_summary.report;
            match write_profile(path, &CheckedModem { report, exchanges: &exchanges, scenario: &scenario }) {
                Ok(note) => report.notes.push(note),
                Err(error) => report.set_error(Exit::BadInput, error.to_string()),
            }
        }
        terminal.print_result(&check_summary.report, &check_summary);
        Ok(junit.write_report(
            || check_summary.to_test_suite(Redaction::for_log(&header)),
            check_summary.report.exit,
            terminal,
        ))
    }

    fn resolve_args(&self, rig: Rig, cancel_token: &CancelToken) -> Result<(ResolvedRunArgs, Option<Bench>)> {
        let uses_port = rig.modem.port.is_some() && !self.sim_only;
        let flags =
            RunFlags { profile: self.profile.clone(), seed: self.seed, sim_only: self.sim_only, ..RunFlags::default() };
        let timeout = SenderOverrides { timeout: self.timeout, ..SenderOverrides::default() };
        let rig_overrides = SenderOverrides { timeout: rig.sender.timeout, ..SenderOverrides::default() };
        let mut resolved = flags.resolve_args(
            if uses_port { "bench" } else { "clean" },
            [&rig_overrides, &timeout],
            &Rules::default(),
        )?;
        let bench = self.bench.resolve_bench(rig, &mut resolved, self.sim_only, cancel_token)?;
        if uses_port && resolved.run_config.get_sender_side() != Side::Real {
            bail!("a check is of one modem: leave out --profile to check the port, or add --sim-only");
        }
        Ok((resolved, bench))
    }
}

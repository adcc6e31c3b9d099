//! A logged run, from the header of its log to its summary.

use std::cell::RefCell;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use super::receiver::{ReceiverClient, Subscription};
use super::{BuiltInSender, SystemUnderTest, assign_bench_recipients, confirm_violations};
use crate::base::parse::InputError;
use crate::base::rng::Seed;
use crate::checker::Violation;
use crate::checker::recorder::Recorder;
use crate::checker::summary::{Exit, Summary, TraceCollector};
use crate::config::run_config::RunConfig;
use crate::config::scenario::{MessageSource, Scenario};
use crate::event::EventSink;
use crate::event::log::{Kind, LogHeader, LogReader, LogWriter};
use crate::host::fs::log_file::{create_log, create_log_in};
use crate::host::guard::{Bench, GuardedPort, Port};

#[derive(Clone, Debug)]
pub enum LogDestination {
    File(PathBuf),
    /// An unused name in this directory.
    Directory(PathBuf),
}

impl LogDestination {
    pub fn create(&self, header: &LogHeader<'_>) -> Result<LogWriter, InputError> {
        match self {
            LogDestination::File(path) => create_log(path, header),
            LogDestination::Directory(directory) => create_log_in(directory, header),
        }
    }
}

pub struct LoggedRun<'a> {
    pub recorder: Recorder,
    header: LogHeader<'a>,
    log_writer: Rc<RefCell<LogWriter>>,
}

impl<'a> LoggedRun<'a> {
    pub fn start_logging(
        kind: Kind,
        config: &'a RunConfig,
        seed: Seed,
        scenario: &'a Scenario,
        destination: &LogDestination,
    ) -> Result<LoggedRun<'a>, InputError> {
        LoggedRun::start_with_header(LogHeader::new(kind, config, seed, scenario), destination)
    }

    pub fn start_with_header(header: LogHeader<'a>, destination: &LogDestination) -> Result<LoggedRun<'a>, InputError> {
        let mut recorder = Recorder::new(&header.run_config, header.seed, &header.scenario);
        let log_writer = recorder.share_sink(destination.create(&header)?);
        Ok(LoggedRun { recorder, header, log_writer })
    }

    /// Checks the properties and writes the footer of the log.
    pub fn finish_run(self) -> Summary {
        self.finish_with_confirmation(&BuiltInSender::default())
    }

    /// Like `finish_run`, but `system` may first run the scenario again to confirm a violation.
    pub fn finish_with_confirmation(mut self, system: &dyn SystemUnderTest) -> Summary {
        let LogHeader { run_config: config, seed, scenario, .. } = &self.header;
        let mut result = self.recorder.finish_scenario(&scenario.messages, false);
        _ = self.recorder.flush();
        confirm_violations(system, config, *seed, scenario, &mut result.violations);
        let mut log_writer = self.log_writer.borrow_mut();
        if log_writer.flush().is_ok() {
            attach_traces(log_writer.get_path(), &mut result.violations);
        }
        let mut summary = Summary::from_run(config, *seed, &self.recorder.totals, result);
        if let Err(error) = log_writer.finish_log(&summary).map_err(|error| error.to_string())
            && summary.error.as_ref() != Some(&error)
        {
            summary.set_error(Exit::from_log_error(config), error);
        }
        summary.log = Some(log_writer.get_path().to_owned());
        summary
    }
}

/// The real modems of a run.
pub struct RealModem<'a> {
    pub bench: &'a Bench,
    pub port: &'a mut Port,
    pub receiver: Option<&'a ReceiverClient>,
}

/// Runs one scenario from `message_source` and logs it, as `run` and `daemon` do. Nothing was sent if it returns an
/// error. `attach_sinks` receives the recorder and the number of messages before the first event.
pub fn run_logged<T>(
    system: &dyn SystemUnderTest,
    config: &RunConfig,
    seed: Seed,
    mut message_source: MessageSource,
    mut real_modem: Option<RealModem<'_>>,
    destination: &LogDestination,
    attach_sinks: impl FnOnce(&mut Recorder, usize) -> T,
) -> anyhow::Result<(Summary, T)> {
    if let Some(RealModem { bench, port, .. }) = &mut real_modem {
        assign_bench_recipients(bench, port, config, &mut message_source)?;
    }
    let mut scenario = match message_source {
        MessageSource::Fixed(scenario) => scenario,
        random => random.build_scenario(seed),
    };
    system.coerce_texts(&mut scenario);
    let receiver = real_modem.as_ref().and_then(|modem| modem.receiver).zip(config.receiver.as_deref());
    let guarded_port =
        real_modem.map(|modem| GuardedPort::new(modem.bench, modem.port, config.sender.loopback)).transpose()?;
    let mut run = LoggedRun::start_logging(Kind::Run, config, seed, &scenario, destination)?;
    let sinks = attach_sinks(&mut run.recorder, scenario.messages.len());
    match guarded_port {
        Some(mut port) if let Some((client, settings)) = receiver => {
            let subscription = Subscription::start_observing(client, *settings, &mut port, &mut run.recorder);
            if !run.recorder.has_ended_early() {
                system.run_on_bench(config, seed, &scenario, port, &mut run.recorder);
                Subscription::finish_observing(&subscription, &mut run.recorder);
            }
        }
        Some(port) => system.run_on_bench(config, seed, &scenario, port, &mut run.recorder),
        None => system.run_on_simulator(config, seed, &scenario, &mut run.recorder),
    }
    Ok((run.finish_with_confirmation(system), sinks))
}

/// Sets the trace of each of `violations` from the readable part of the log at `log_path`.
pub fn attach_traces(log_path: &Path, violations: &mut [Violation]) {
    if !violations.is_empty()
        && log_path.is_file()
        && let Ok((header, mut reader)) = LogReader::open(log_path)
    {
        let mut traces = TraceCollector::from_violations(violations);
        _ = reader.for_each(|record| traces.handle_record(&record));
        traces.attach_traces(violations, &header.scenario.messages);
    }
}

//! An external program as the sender under test, with the simulated modem served to it.

mod chosen;
mod crash;
mod liveness;
mod redact;
mod scenario_run;

use std::cell::RefCell;
use std::net::Ipv4Addr;
use std::sync::atomic::{AtomicU64, Ordering};

use anyhow::Context;

use self::chosen::{ChosenMessages, PLACEHOLDER_TEXT};
use self::scenario_run::ExternalRun;
use crate::base::parse::InputError;
use crate::base::rng::Seed;
use crate::base::time::{Span, Time};
use crate::checker::recorder::Recorder;
use crate::config::run_config::{ClockKind, ExternalSenderInfo, ExternalTiming, RunConfig};
use crate::config::scenario::{Promises, Scenario, SenderSettings};
use crate::config::target_file::PortKind;
use crate::event::{Event, Side};
use crate::host::cancel::CancelToken;
use crate::host::clock::WallClock;
use crate::host::guard::GuardedPort;
use crate::host::process::{Board, Launcher, ProcessHost, ProgramSupervisor, ScenarioDirectory, WallClockHost};
use crate::host::transport::{Endpoint, ListenAddress};
use crate::host::virtual_time::{Isolation, UnsupportedError, VirtualClock};
use crate::run::server::{ModemServer, open_control_socket};
use crate::run::{RealTimeModem, SystemUnderTest};
use crate::sim::SimModem;

/// The default of `observe_for` under virtual time: how long the modem is observed after the last verdict.
const DEFAULT_VIRTUAL_OBSERVATION: Span = Span::secs(120);
const SETUP_FAILED: &str = "the program could not be set up";

pub enum ClockChoice {
    Virtual(Isolation),
    Wall,
    /// Virtual time is the default, but is unavailable.
    WallFallback(UnsupportedError),
}

pub struct ExternalProgram {
    pub launcher: Launcher,
    /// Set if the sender is a physical board. The target then has no processes.
    pub board: Option<Board>,
    /// A run with a real modem always uses the wall clock.
    pub clock: ClockChoice,
    /// The longest that a scenario may take, on the program's clock.
    pub deadline: Option<Span>,
    pub observe_for: Option<Span>,
    pub completed_run_count: AtomicU64,
    pub cancel_token: CancelToken,
}

/// The inputs of one scenario.
#[derive(Clone, Copy)]
struct ScenarioInputs<'a> {
    program: &'a ExternalProgram,
    config: &'a RunConfig,
    seed: Seed,
    scenario: &'a Scenario,
    /// Set if the sender chooses its own messages.
    chosen_messages: Option<&'a RefCell<ChosenMessages>>,
}

impl ExternalProgram {
    /// Changes `config` so that it describes a run of this program.
    pub fn configure_run(&self, config: &mut RunConfig) {
        let target = &self.launcher.target;
        let timeout = self.scale_to_modem_time(target.timeout.unwrap_or(Promises::default().timeout));
        let name = match self.launcher.speed {
            1 => target.name.clone(),
            speed => format!("{} at speed {speed}", target.name),
        };
        let promises = Promises { max_attempts: target.max_attempts, timeout, fifo: false };
        config.external_sender = Some(ExternalSenderInfo {
            name,
            promises,
            chooses_messages: target.console_patterns.is_some(),
            reports_inbound: target.reports_inbound,
        });
        config.timing = Some(self.get_timing(config.bench.is_some()));
        // Only the driver of a real modem uses the sender settings.
        let timeout = if config.bench.is_some() { config.sender.timeout } else { SenderSettings::default().timeout };
        config.sender = SenderSettings { timeout, ..SenderSettings::default() };
    }

    /// Returns whether this program can repeat the run that `logged_config` describes: it has the same name, both use
    /// virtual time, and each declared setting equals the logged value.
    pub fn can_replay_exactly(&self, logged_config: &RunConfig) -> bool {
        let (Some(timing), Some(logged_sender)) = (logged_config.timing, &logged_config.external_sender) else {
            return false;
        };
        let target = &self.launcher.target;
        matches!((timing.clock, &self.clock), (ClockKind::Virtual, ClockChoice::Virtual(_)))
            && logged_sender.name == target.name
            && target.timeout.is_none_or(|timeout| logged_sender.promises.timeout == timeout)
            && target.max_attempts.is_none_or(|count| logged_sender.promises.max_attempts == Some(count))
            && self.deadline.is_none_or(|deadline| timing.deadline == Some(deadline))
            && self.observe_for.is_none_or(|duration| timing.observe_for == duration)
    }

    fn get_timing(&self, has_real_modem: bool) -> ExternalTiming {
        let is_virtual = matches!(self.clock, ClockChoice::Virtual(_)) && !has_real_modem;
        let default_observation = if is_virtual { DEFAULT_VIRTUAL_OBSERVATION } else { Span::ZERO };
        ExternalTiming {
            clock: if is_virtual { ClockKind::Virtual } else { ClockKind::Wall },
            speed: self.launcher.speed,
            deadline: self.deadline,
            observe_for: self.observe_for.unwrap_or(default_observation),
        }
    }

    /// Fails on an unsupported text, since user-supplied texts are never changed. `origin` names their file.
    pub fn check_texts(&self, scenario: &Scenario, origin: &str) -> Result<(), InputError> {
        let target = &self.launcher.target;
        for (number, message) in (1..).zip(&scenario.messages).filter(|_| target.console_patterns.is_none()) {
            if let Some(violation) = target.text_limits.find_violation(&message.text) {
                return Err(InputError::from_location(
                    origin,
                    format_args!("message {number}: `{}` cannot take {violation}", target.name),
                ));
            }
        }
        Ok(())
    }

    /// Converts a span on the program's own clock to the simulator's.
    fn scale_to_modem_time(&self, span: Span) -> Span {
        span.times((self.launcher.speed / self.launcher.get_program_speed()).into())
    }

    fn describe_scaled_timeout(&self) -> Option<String> {
        let declared = self.launcher.target.timeout.filter(|&timeout| self.scale_to_modem_time(timeout) != timeout)?;
        Some(format!(
            "the declared timeout of {declared} is wall-clock time, so {} in this run; a program that divides its waits by $GSMRIG_SPEED must declare the divided one",
            self.scale_to_modem_time(declared)
        ))
    }

    fn open_endpoint(&self, directory: &ScenarioDirectory) -> anyhow::Result<Endpoint> {
        if let Some(board) = &self.board {
            return Ok(Endpoint::open(&board.modem_address)?);
        }
        Ok(Endpoint::open(&match self.launcher.target.port_kind {
            PortKind::Pty => ListenAddress::Pty { link: directory.get_modem_path(), mode: 0o600 },
            PortKind::Unix => ListenAddress::Unix(directory.get_modem_path()),
            PortKind::Tcp => ListenAddress::Tcp((Ipv4Addr::LOCALHOST, 0).into()),
        })?)
    }
}

impl<'a> ScenarioInputs<'a> {
    fn get_timing(self) -> ExternalTiming {
        self.config.timing.unwrap_or_else(|| self.program.get_timing(self.config.bench.is_some()))
    }

    /// Calls `run` with the simulated modem of the scenario, and the recorder for its events.
    fn run_with_modem(
        self,
        recorder: &mut Recorder,
        run: impl FnOnce(ScenarioInputs<'_>, SimModem<'a>, &mut Recorder),
    ) {
        let target = &self.program.launcher.target;
        let mut modem = SimModem::new(self.config, self.seed, self.scenario);
        if target.text_limits.trailing_newline {
            modem.allow_trailing_newline();
        }
        let Some(patterns) = &target.console_patterns else { return run(self, modem, recorder) };
        ChosenMessages::with_recorder(self, patterns, recorder, |messages, recorder| {
            modem.set_attributor(messages.clone());
            run(ScenarioInputs { chosen_messages: Some(messages), ..self }, modem, recorder);
        });
    }

    fn run_on_wall_clock(self, simulator: RealTimeModem<'_>, recorder: &mut Recorder) {
        let clock = simulator.clock;
        if let Some(text) = self.program.describe_scaled_timeout() {
            recorder.record_event(clock.now(), Side::Sim, Event::Note { text });
        }
        let start_host = |directory: &ScenarioDirectory| WallClockHost::start(clock, directory.get_path());
        self.run_on_host(simulator, start_host, recorder);
    }

    /// Runs the scenario with the processes on the host that `start_host` returns.
    fn run_on_host<H: ProcessHost>(
        self,
        mut simulator: RealTimeModem<'_>,
        start_host: impl FnOnce(&ScenarioDirectory) -> std::io::Result<H>,
        recorder: &mut Recorder,
    ) {
        let set_up = || {
            let directory = ScenarioDirectory::create(self.seed)?;
            let endpoint = self.program.open_endpoint(&directory)?;
            let control = open_control_socket(&directory.get_control_path())?;
            anyhow::Ok((start_host(&directory)?, endpoint, control, directory))
        };
        let mut end_time = if H::IS_VIRTUAL { Time::START } else { simulator.clock.now() };
        let mut result = Ok(());
        match (!recorder.has_ended_early()).then(set_up) {
            Some(Ok((mut host, endpoint, control, mut directory))) => {
                let address = endpoint.get_address().to_owned();
                host.register_modem_address(&address);
                host.register_modem_address(&directory.get_control_path().to_string_lossy());
                let mut server = ModemServer::new(host, simulator, endpoint);
                server.attach_control_socket(control);
                let supervisor = ProgramSupervisor::new(
                    &self.program.launcher,
                    &mut directory,
                    &address,
                    self.config.bench.is_some(),
                )
                .and_then(|mut supervisor| {
                    if self.chosen_messages.is_some() {
                        supervisor.watch_console(self.scenario.messages.len(), self.program.board.as_ref())?;
                    }
                    Ok(supervisor)
                });
                match supervisor {
                    Ok(supervisor) => {
                        let outcome = ExternalRun::run_scenario(self, supervisor, &mut server, recorder);
                        end_time = outcome.end_time;
                        result = outcome.result.context("the program cannot be run any further");
                    }
                    Err(error) => result = Err(error).context(SETUP_FAILED),
                }
                // The processes must be terminated before their directory is removed.
                simulator = server.into_simulator();
            }
            Some(Err(error)) => result = Err(error.context(SETUP_FAILED)),
            None => {}
        }
        if let Err(error) = result {
            recorder.record_event(end_time, Side::Sim, Event::BenchError { reason: format!("{error:#}") });
        }
        recorder.record_event(end_time, Side::Sim, Event::Finished {});
        simulator.finish_run(false, recorder);
        self.program.completed_run_count.fetch_add(1, Ordering::Relaxed);
    }
}

impl SystemUnderTest for ExternalProgram {
    fn get_cancel_token(&self) -> &CancelToken {
        &self.cancel_token
    }

    fn run_on_simulator(&self, config: &RunConfig, seed: Seed, scenario: &Scenario, recorder: &mut Recorder) {
        let inputs = ScenarioInputs { program: self, config, seed, scenario, chosen_messages: None };
        inputs.run_with_modem(recorder, |inputs, modem, recorder| {
            let wall_clock = WallClock::start_at_speed(self.launcher.speed);
            let simulator = RealTimeModem::from_simulator(modem, wall_clock, self.cancel_token.clone());
            let ClockChoice::Virtual(isolation) = self.clock else {
                return inputs.run_on_wall_clock(simulator, recorder);
            };
            if let Some(text) = isolation.describe_gaps() {
                recorder.record_event(Time::START, Side::Sim, Event::Note { text });
            }
            inputs.run_on_host(
                simulator,
                |_| VirtualClock::start(seed, isolation, self.cancel_token.clone()),
                recorder,
            );
        });
    }

    /// The program connects only to the simulated modem, which forwards submissions as the profile and the guard allow.
    fn run_on_bench(
        &self,
        config: &RunConfig,
        seed: Seed,
        scenario: &Scenario,
        port: GuardedPort<'_>,
        recorder: &mut Recorder,
    ) {
        let inputs = ScenarioInputs { program: self, config, seed, scenario, chosen_messages: None };
        inputs.run_with_modem(recorder, |inputs, modem, recorder| {
            inputs.run_on_wall_clock(RealTimeModem::with_real_modem(config, modem, port, recorder), recorder);
        });
    }

    fn is_external(&self) -> bool {
        true
    }

    fn is_board(&self) -> bool {
        self.board.is_some()
    }

    fn coerce_texts(&self, scenario: &mut Scenario) {
        let target = &self.launcher.target;
        for message in &mut scenario.messages {
            if target.console_patterns.is_some() {
                message.text = PLACEHOLDER_TEXT.to_owned();
                message.at = Span::ZERO;
            } else {
                message.text = target.text_limits.coerce_text(&message.text);
            }
        }
    }
}

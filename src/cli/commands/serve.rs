//! `gsmrig serve`

use std::io::{self, BufWriter, Write};
use std::net::{Ipv4Addr, SocketAddr, ToSocketAddrs};
use std::num::NonZeroU32;
use std::path::PathBuf;

use anyhow::{Result, bail};
use serde_json::json;

use crate::base::limits;
use crate::base::rng::Seed;
use crate::base::text::{escape_control_chars, format_excerpt};
use crate::base::time::Span;
use crate::checker::recorder::Recorder;
use crate::checker::summary::Exit;
use crate::checker::{Property, Rules};
use crate::cli::args::bench::{BenchFlags, get_default_profile, open_port, reject_speed_factor};
use crate::cli::args::output::LogFlag;
use crate::cli::args::run::{ResolvedRunArgs, RunFlags};
use crate::cli::output::Terminal;
use crate::config::profile::Outcome;
use crate::config::rig::{ModemSection, Rig};
use crate::config::run_config::ExternalSenderInfo;
use crate::config::scenario::{MessageSource, Promises, Scenario, SenderOverrides};
use crate::event::log::Kind;
use crate::event::{Event, Side};
use crate::host::cancel::CancelToken;
use crate::host::clock::WallClock;
use crate::host::guard::GuardedPort;
use crate::host::transport::{Endpoint, ListenAddress};
use crate::run::server::{InboundInput, ModemServer, SubmissionPrinter, open_control_socket};
use crate::run::{LoggedRun, RealTimeModem, load_case_from_log, validate_bench_run};
use crate::sim::{FaultScript, SimModem};

/// Serve the simulated modem to your own program or firmware, until Ctrl-C
#[derive(clap::Args)]
#[command(after_help = "Each line on standard input, such as `+447700900456 hello`, arrives as a message.\n\n\
    Examples:\n  gsmrig serve --pty /tmp/modem --profile hostile\n  gsmrig serve --tcp 4001 --replay runs/night.jsonl")]
pub struct Args {
    #[command(flatten)]
    listen: ListenFlags,
    /// The permission bits of the pseudo-terminal, in octal [default: 600]
    #[arg(long, value_name = "BITS", conflicts_with_all = ["tcp", "unix", "serial"], value_parser = parse_permissions)]
    pty_mode: Option<u32>,
    /// The baud rate of the serial device; without a real modem, --baud also sets it [default: 115200]
    #[arg(long, value_name = "RATE", conflicts_with_all = ["pty", "tcp", "unix"])]
    serial_baud: Option<NonZeroU32>,
    /// A new Unix socket that takes JSON lines: reset, power, faults, outage, incoming, call and network
    #[arg(long, value_name = "PATH")]
    control: Option<PathBuf>,
    #[command(flatten)]
    simulation: SimulationFlags,
    #[command(flatten)]
    bench: BenchFlags,
    /// Fail if the network gets a duplicate: at-most-once
    #[arg(long, value_name = "PROPERTY", value_delimiter = ',', help_heading = "Pass criteria")]
    require: Vec<Property>,
    /// Pass in spite of protocol faults: protocol
    #[arg(long, value_name = "PROPERTY", value_delimiter = ',', help_heading = "Pass criteria")]
    allow: Vec<Property>,
    /// How long the program waits for a submission's result, in wall-clock time; earlier input is a protocol fault [default: the profile's longest `ok` latency]
    #[arg(long, value_name = "DURATION", help_heading = "Pass criteria")]
    timeout: Option<Span>,
    #[command(flatten)]
    log: LogFlag,
}

#[derive(clap::Args)]
#[group(required = true, multiple = false)]
#[command(next_help_heading = "Address")]
struct ListenFlags {
    /// A new link to a pseudo-terminal; an existing file is never replaced
    #[arg(long, value_name = "LINK")]
    pty: Option<PathBuf>,
    /// PORT on loopback, or HOST:PORT; port 0 takes any free one
    #[arg(long, value_name = "ADDRESS", value_parser = parse_listen_address)]
    tcp: Option<SocketAddr>,
    /// A new Unix socket
    #[arg(long, value_name = "PATH")]
    unix: Option<PathBuf>,
    /// A serial device with your microcontroller at its other end
    #[arg(long, value_name = "DEVICE")]
    serial: Option<PathBuf>,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Fault model")]
struct SimulationFlags {
    /// A built-in profile or a file [default: flaky, or bench with a port]
    #[arg(long, value_name = "NAME_OR_FILE")]
    profile: Option<String>,
    /// A 64-bit number, or any text such as a commit hash [default: $SEED, or random]
    #[arg(long, allow_hyphen_values = true)]
    seed: Option<Seed>,
    /// A scenario with the faults to inject and the inbound messages to deliver
    #[arg(long, value_name = "FILE")]
    scenario: Option<PathBuf>,
    /// Inject the outcomes of a logged run
    #[arg(long, value_name = "LOG", conflicts_with_all = ["scenario", "port", "rig"])]
    replay: Option<PathBuf>,
    /// Divide the simulator's delays by N
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u32).range(1..=i64::from(limits::SPEED)))]
    speed: u32,
    /// Treat every route as `sim`, and open no port
    #[arg(long)]
    sim_only: bool,
}

fn parse_permissions(text: &str) -> Result<u32, &'static str> {
    u32::from_str_radix(text, 8).ok().filter(|&bits| bits <= 0o777).ok_or("give three octal digits, such as 660")
}

#[derive(Debug, thiserror::Error)]
enum AddressError {
    #[error("give a port from 0 to 65535, or HOST:PORT: {0}")]
    Invalid(#[from] io::Error),
    #[error("this name has no address")]
    Unresolved,
}

fn parse_listen_address(text: &str) -> Result<SocketAddr, AddressError> {
    let address = text.trim().trim_start_matches("tcp://");
    if let Ok(port) = address.trim_start_matches(':').parse::<u16>() {
        return Ok((Ipv4Addr::LOCALHOST, port).into());
    }
    address.to_socket_addrs()?.min_by_key(SocketAddr::is_ipv6).ok_or(AddressError::Unresolved)
}

impl Args {
    pub fn run_command(mut self, terminal: &Terminal, cancel_token: &CancelToken) -> Result<Exit> {
        let rig = self.bench.load_rig()?;
        if self.listen.serial.is_some() && rig.modem.port.is_none() {
            self.serial_baud = self.serial_baud.or(self.bench.baud.take());
        }
        let (mut resolved, logged_outcomes) = self.resolve_run(&rig)?;
        let bench = self.bench.resolve_bench(rig, &mut resolved, self.simulation.sim_only, cancel_token)?;
        if let Some(bench) = &bench {
            reject_speed_factor(self.simulation.speed)?;
            validate_bench_run(bench, &resolved.run_config, &MessageSource::Fixed(Scenario::default()))?;
        }
        let ResolvedRunArgs { run_config: config, seed, message_source, .. } = resolved;
        // The client chooses its own messages, so none is queued.
        let mut scenario =
            if let MessageSource::Fixed(scenario) = message_source { scenario } else { Scenario::default() };
        let messages = std::mem::take(&mut scenario.messages);
        let log = self.log.get_destination()?;

        let mut port = bench.as_ref().map(open_port).transpose()?;
        let guarded_port =
            bench.as_ref().zip(port.as_mut()).map(|(bench, port)| GuardedPort::new(bench, port, false)).transpose()?;
        let endpoint = Endpoint::open(&self.get_listen_address())?;
        let control = self.control.as_deref().map(open_control_socket).transpose()?;
        let mut run = LoggedRun::start_logging(Kind::Serve, &config, seed, &scenario, &log)?;
        let recorder = &mut run.recorder;
        terminal.print_run_header(seed, &config);
        attach_printers(terminal, recorder);
        let mut modem = SimModem::new(&config, seed, &scenario);
        modem.set_fault_script(match logged_outcomes {
            Some(outcomes) => FaultScript::from_log(&messages, &outcomes),
            None => FaultScript::from_scenario(&messages),
        });
        let simulator = match guarded_port {
            Some(port) => RealTimeModem::with_real_modem(&config, modem, port, recorder),
            None => RealTimeModem::from_simulator(
                modem,
                WallClock::start_at_speed(self.simulation.speed),
                cancel_token.clone(),
            ),
        };
        if self.listen.tcp.is_some_and(|address| !address.ip().is_loopback()) && config.bench.is_some() {
            terminal
                .print_row("note", "whoever reaches this address can send real messages, as far as the guard allows");
        }
        let address = format!("{}{}", if self.listen.tcp.is_some() { "tcp://" } else { "" }, endpoint.get_address());
        let mut server = ModemServer::new(simulator.clock, simulator, endpoint);
        if let Some(control) = control {
            server.attach_control_socket(control);
        }
        if !recorder.has_ended_early() {
            let control_path = self.control.as_ref().map(|path| path.to_string_lossy());
            if let Some(path) = &control_path {
                terminal.print_row("control", path);
            }
            terminal.print_row("serving", &address);
            if terminal.json {
                let recipients = bench.as_ref().map_or(&[][..], |bench| bench.get_recipients());
                terminal.print_line(
                    json!({ "ready": true, "port": address, "control": control_path, "seed": seed, "recipients": recipients }),
                );
            }
            if let Err(error) = serve_until_stopped(&mut server, terminal, recorder) {
                recorder.record_event(
                    server.clock.now(),
                    Side::Sim,
                    Event::BenchError { reason: format!("{address}: {error}") },
                );
            }
        }
        server.simulator.finish_run(false, recorder);
        drop(server);
        let summary = run.finish_run();
        terminal.print_summary(&summary, summary.error.as_deref());
        Ok(summary.exit)
    }

    fn get_listen_address(&self) -> ListenAddress {
        let ListenFlags { pty, tcp, unix, serial } = &self.listen;
        let baud = self.serial_baud.unwrap_or(ModemSection::default().baud);
        match (tcp, unix, serial) {
            (Some(address), ..) => ListenAddress::Tcp(*address),
            (_, Some(path), _) => ListenAddress::Unix(path.clone()),
            (.., Some(device)) => ListenAddress::Serial { device: device.clone(), baud },
            _ => ListenAddress::Pty { link: pty.clone().unwrap_or_default(), mode: self.pty_mode.unwrap_or(0o600) },
        }
    }

    /// Returns the inputs of the run, and with `--replay` the outcome of each logged submission.
    fn resolve_run(&self, rig: &Rig) -> Result<(ResolvedRunArgs, Option<Vec<Outcome>>)> {
        if let Some(property) =
            self.require.iter().find(|property| !matches!(property, Property::AtMostOnce | Property::Protocol))
        {
            bail!(
                "`{property}` needs the program's messages and verdicts, which serve does not see: use `gsmrig run -- PROGRAM`"
            );
        }
        let SimulationFlags { profile, seed, scenario, replay, sim_only, .. } = &self.simulation;
        let flags = RunFlags {
            profile: profile.clone(),
            seed: *seed,
            scenario: scenario.clone(),
            sim_only: *sim_only,
            ..RunFlags::default()
        };
        let rules = Rules { require: self.require.clone(), allow: self.allow.clone(), ..Rules::default() };
        let mut resolved = flags.resolve_args(get_default_profile(rig), [&SenderOverrides::default(); 2], &rules)?;
        if resolved.has_crashes() {
            bail!(
                "a `crash` outcome needs a program that gsmrig starts, which serve does not: use `gsmrig run -- PROGRAM`"
            );
        }
        let timeout =
            self.timeout.map_or(Promises::default().timeout, |timeout| timeout.times(self.simulation.speed.into()));
        let promises = Promises { timeout, ..Promises::default() };
        resolved.run_config.external_sender = Some(ExternalSenderInfo {
            name: ExternalSenderInfo::SERVED_NAME.to_owned(),
            promises,
            chooses_messages: false,
            reports_inbound: false,
        });
        let Some(log) = replay else { return Ok((resolved, None)) };
        let (case, header, outcomes) = load_case_from_log(log, None)?;
        resolved.run_config.profile =
            case.profile.filter(|_| flags.profile.is_none()).unwrap_or(resolved.run_config.profile);
        resolved.seed = seed.unwrap_or(header.seed);
        resolved.message_source = MessageSource::Fixed(case.scenario);
        Ok((resolved, Some(outcomes.get_outcomes())))
    }
}

fn attach_printers(terminal: &Terminal, recorder: &mut Recorder) {
    if terminal.verbose {
        terminal.attach_sinks(recorder, 0);
    }
    let writer: Box<dyn Write> = if terminal.json { Box::new(io::stderr()) } else { Box::new(io::stdout()) };
    recorder.add_sink(SubmissionPrinter::new(BufWriter::with_capacity(64 << 10, writer)));
}

fn serve_until_stopped(
    server: &mut ModemServer<'_, WallClock>,
    terminal: &Terminal,
    recorder: &mut Recorder,
) -> io::Result<()> {
    let mut input = InboundInput::start_reading(|now, line| match line {
        Ok(message) => terminal.print_line(format_args!(
            "{now:>10} incoming from {}: {}",
            message.from,
            format_excerpt(&message.text)
        )),
        Err(error) => terminal.print_to_stderr(format_args!("ignored: {}", escape_control_chars(&error.to_string()))),
    })?;
    server.run(&mut input, recorder)
}

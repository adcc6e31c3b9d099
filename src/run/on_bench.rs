//! Runs an in-process sender with a real modem, in any route mode.

use anyhow::bail;

use super::RealTimeModem;
use super::hybrid::ProxyDriver;
use super::runner::{Runner, run_sender};
use crate::base::parse::InputError;
use crate::base::rng::Seed;
use crate::checker::recorder::Recorder;
use crate::checker::summary::find_undecidable_rule;
use crate::config::run_config::RunConfig;
use crate::config::scenario::{MessageSource, ReceiverSettings, Scenario, SenderSettings};
use crate::event::Side;
use crate::host::guard::{Bench, BenchError, GuardedPort, Port};
use crate::protocol::pdu::Address;
use crate::sender::link::WakeReason;
use crate::sender::{DriverConfig, Input, MIN_EQUAL_CHARACTERS, Sender};
use crate::sim::SimModem;

/// Checks the conditions that must hold before the port is opened.
pub fn validate_bench_run(bench: &Bench, config: &RunConfig, source: &MessageSource) -> Result<(), InputError> {
    let messages = match source {
        MessageSource::Fixed(scenario) => &scenario.messages[..],
        MessageSource::Random(_) => &[],
    };
    if config.get_sender_side() == Side::Real && messages.iter().any(|message| !message.faults.is_empty()) {
        return Err(InputError::new(
            "this scenario names faults, which cannot be injected into a real modem: use the `overlay` profile, or --sim-only",
        ));
    }
    bench.check_recipients(messages)?;
    if config.receiver.as_ref().is_some_and(|receiver| receiver.originator.is_none())
        && !has_distinctive_texts(bench, source)
    {
        return Err(InputError::new(format_args!(
            "the receiver cannot tell these texts from other messages: add the sending SIM's `number` under {}",
            bench.rig.modem.format_table()
        )));
    }
    find_undecidable_rule(config, source.count_messages())
        .map_or(Ok(()), |reason| Err(InputError::new(reason + "; nothing was sent")))
}

/// Returns whether a text identifies its run without its originator. Random texts have a tag for that, unless `--length` cuts it.
fn has_distinctive_texts(bench: &Bench, source: &MessageSource) -> bool {
    match source {
        MessageSource::Random(workload) => workload.length.is_none(),
        MessageSource::Fixed(scenario) => {
            bench.rig.senders.len() == 1
                && scenario.messages.iter().all(|message| message.text.chars().count() >= MIN_EQUAL_CHARACTERS)
        }
    }
}

/// Makes `receiver` observe the run, and addresses a random workload to it.
pub fn assign_receiver(
    receiver: ReceiverSettings,
    config: &mut RunConfig,
    source: &mut MessageSource,
) -> Result<(), InputError> {
    if config.sender.loopback {
        return Err(InputError::new("--receiver and --loopback name different recipients: use one of them"));
    }
    match source {
        MessageSource::Random(workload) => workload.recipients = vec![receiver.number],
        MessageSource::Fixed(scenario) => {
            if let Some(index) = scenario.messages.iter().position(|message| !message.to.same_number(&receiver.number))
            {
                return Err(InputError::new(format_args!(
                    "message {} is for {}, but the receiver `{}` observes only its own number, {}; nothing was sent",
                    index + 1,
                    scenario.messages[index].to,
                    receiver.name,
                    receiver.number
                )));
            }
        }
    }
    config.receiver = Some(Box::new(receiver));
    Ok(())
}

/// Addresses a random workload to the listed recipients, or with loop-back to the SIM's own number among them.
pub fn assign_bench_recipients(
    bench: &Bench,
    port: &mut Port,
    config: &RunConfig,
    source: &mut MessageSource,
) -> anyhow::Result<()> {
    let mut recipients = match source {
        MessageSource::Fixed(scenario) => scenario.messages.iter().take(1).map(|message| message.to).collect(),
        MessageSource::Random(_) if let Some(receiver) = &config.receiver => vec![receiver.number],
        MessageSource::Random(_) => bench.get_recipients().to_vec(),
    };
    if config.sender.loopback {
        match read_own_number(bench, port)? {
            Some(own_number) if !recipients.iter().any(|recipient| recipient.resembles(&own_number)) => bail!(
                "--loopback sends to the SIM's own number, {own_number}, which must be a listed recipient and that of every message"
            ),
            Some(own_number) => recipients.retain(|recipient| recipient.resembles(&own_number)),
            None if recipients.len() > 1 => {
                bail!("the SIM does not know its own number: for --loopback, give that number as the only --to")
            }
            None => {}
        }
        recipients.truncate(1);
    }
    if let MessageSource::Random(workload) = source {
        workload.recipients = recipients;
        workload.bench_run = Some(Seed::random());
    }
    Ok(())
}

pub fn run_on_bench(
    mut sender: impl Sender,
    config: &RunConfig,
    seed: Seed,
    scenario: &Scenario,
    mut port: GuardedPort<'_>,
    recorder: &mut Recorder,
) {
    let cancel_token = &port.bench.cancel_token;
    if config.get_sender_side() == Side::Real {
        let start = port.clock.now();
        return run_sender(&mut sender, &mut port, Side::Real, start, scenario, cancel_token, recorder);
    }
    let mut modem = RealTimeModem::with_real_modem(config, SimModem::new(config, seed, scenario), port, recorder);
    if !recorder.has_ended_early() {
        let start = modem.clock.now();
        run_sender(&mut sender, &mut modem, Side::Sim, start, scenario, cancel_token, recorder);
    }
    // The sender has already waited for the deliveries, which the simulated modem forwarded.
    modem.finish_run(false, recorder);
}

/// Reads the SIM's own number, which many SIMs do not store. Nothing is sent or logged.
fn read_own_number(bench: &Bench, port: &mut Port) -> Result<Option<Address>, BenchError> {
    let mut port = GuardedPort::new(bench, port, false)?;
    let config = DriverConfig::for_bench(&SenderSettings::default(), bench.get_settings());
    let mut sender = ProxyDriver::new(DriverConfig { reads_own_number: true, ..config });
    let mut recorder = Recorder::default();
    let mut runner = Runner::new(Side::Real, port.clock.now(), &[]);
    runner.deliver_input(&mut sender, &mut port, Input::PortOpened, &mut recorder);
    while !sender.is_done() {
        if sender.driver.is_idle() {
            runner.dispatch_input(&mut sender, &mut port, WakeReason::Stop, &mut recorder);
        } else {
            runner.poll_once(&mut sender, &mut port, None, &mut recorder);
        }
    }
    match recorder.finish_scenario(&[], false).fatal_error {
        Some(reason) => Err(BenchError(reason)),
        None => Ok(sender.driver.get_own_number()),
    }
}

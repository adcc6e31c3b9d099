//! `gsmrig run`

use anyhow::Result;

use super::replay::format_replay_command;
use crate::checker::summary::Exit;
use crate::cli::args::bench::{
    BenchFlags, Benches, INBOUND_MESSAGE_NOTE, ReceiverFlag, get_default_profile, open_port,
};
use crate::cli::args::external::{
    ExternalFlags, print_fallback_note, select_system_under_test, split_sender_overrides,
};
use crate::cli::args::output::{JunitFlag, LogFlag};
use crate::cli::args::run::{ResolvedRunArgs, RunFlags, describe_missing_sender};
use crate::cli::output::Terminal;
use crate::config::rules::Rules;
use crate::config::scenario::SenderOverrides;
use crate::host::cancel::CancelToken;
use crate::report::{Redaction, TestSuite};
use crate::run::receiver::run_with_receiver;
use crate::run::{RealModem, run_logged, validate_bench_run};

/// Run one scenario, and log it
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  gsmrig run --profile hostile --seed 7\n  gsmrig run --port /dev/ttyUSB2 --to +447700900123\n  gsmrig run --target smstools\n  gsmrig run --messages 5 -- python3 sender.py {port}"
)]
pub struct Args {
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
    #[command(flatten)]
    log: LogFlag,
    #[command(flatten)]
    junit: JunitFlag,
}

impl Args {
    pub fn run_command(self, terminal: &Terminal, cancel_token: &CancelToken) -> Result<Exit> {
        let rig = self.bench.load_rig_with_receiver(|_| self.receiver.receiver)?;
        let (program_overrides, sender_overrides) = split_sender_overrides(&self.sender, &rig);
        let program = self.external.build_program(&program_overrides, cancel_token)?;
        let sender_overrides = if program.is_some() { &sender_overrides } else { &self.sender };
        let mut resolved =
            self.run_flags.resolve_args(get_default_profile(&rig), [&rig.sender, sender_overrides], &self.rules)?;
        let Benches { mut senders, receiver } =
            self.bench.resolve_single_sender(&rig, &mut resolved, self.run_flags.sim_only, cancel_token)?;
        let bench = senders.pop();
        if bench.is_some() {
            self.external.check_real_modem_clock()?;
        } else {
            print_fallback_note(program.as_deref(), terminal);
        }
        if let Some(program) = &program {
            resolved.set_program(program, &self.run_flags)?;
        }
        let system = select_system_under_test(program.as_ref(), cancel_token);
        let ResolvedRunArgs { run_config, seed, message_source, found_with, .. } = resolved;
        let log_destination = self.log.get_destination()?;
        let junit = self.junit.reserve_file(&[self.log.log.as_deref()])?;
        let redaction = Redaction::for_message_source(&run_config, &message_source);
        if let Some(bench) = &bench {
            validate_bench_run(bench, &run_config, &message_source)?;
        }
        terminal.print_run_header(seed, &run_config);
        if let Some(sender) = found_with.filter(|_| program.is_none()) {
            terminal.print_row("note", describe_missing_sender("this case", &sender));
        }

        let mut port = bench.as_ref().map(open_port).transpose()?;
        let mut receiver_port = receiver.as_ref().map(open_port).transpose()?;
        if port.is_some() && run_config.tracks_delivery() {
            terminal.print_row("note", INBOUND_MESSAGE_NOTE);
        }
        let attach_sinks = |recorder: &mut _, message_count| terminal.attach_sinks(recorder, message_count);
        let (summary, progress) = run_with_receiver(receiver.as_ref().zip(receiver_port.as_mut()), |receiver| {
            let modem = bench.as_ref().zip(port.as_mut()).map(|(bench, port)| RealModem { bench, port, receiver });
            run_logged(&*system, &run_config, seed, message_source, modem, &log_destination, attach_sinks)
        })??;
        progress.clear();
        let summary = if bench.is_some() { redaction.redact_summary(summary) } else { summary };
        // Without virtual time, a replay with the program runs the outcomes, which lack the receiver's arrivals.
        let program_args = match run_config.receiver.is_some() && !run_config.uses_virtual_time() {
            true => Vec::new(),
            false => self.external.get_case_arguments(&program_overrides),
        };
        let command = format_replay_command(&summary, &program_args);
        let build_suite =
            || TestSuite::from_summary("run", &redaction.redact_summary(summary.clone()), command.as_deref());
        Ok(junit.write_report(build_suite, terminal.print_run_summary(&summary, command.as_deref()), terminal))
    }
}

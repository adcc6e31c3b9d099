//! The driver's configuration: the sender's settings, and the safeguards that a real modem needs.

use std::num::NonZeroU32;

use crate::base::time::Span;
use crate::config::run_config::RunConfig;
use crate::config::scenario::{BenchSettings, SenderSettings, TimeoutScale};
use crate::event::Side;
use crate::protocol::pdu::Address;

const MIN_PROMPT_TIMEOUT: Span = Span::secs(5);
const MAX_PROMPT_TIMEOUT: Span = Span::secs(15);

/// How long a modem may be unresponsive before the run ends with a bench error.
#[derive(Clone, Copy, Debug)]
pub struct SilenceLimits {
    /// For a port that has never responded. It covers the boot time of a modem that was just powered on.
    pub before_first_response: Span,
    pub after_first_response: Span,
    /// The upper bound of the interval between probes, and between checks for a disconnected port.
    pub max_poll_interval: Span,
}

#[derive(Clone, Copy, Debug)]
pub struct DriverConfig {
    /// From Ctrl-Z to the final result.
    pub result_timeout: Span,
    pub prompt_timeout: Span,
    /// Applies to command timeouts, start-up waits and recovery thresholds, but not to `result_timeout`.
    pub timeout_scale: TimeoutScale,
    pub silence_limits: SilenceLimits,
    /// The minimum time from a final result to the next command.
    pub command_gap: Span,
    pub delivery_reports: bool,
    pub loopback: bool,
    pub delivery_wait: Span,
    /// Written into each PDU in place of the SIM's service centre.
    pub smsc: Option<Address>,
    /// The number of consecutive refusals that ends the run.
    pub refusal_limit: Option<NonZeroU32>,
    pub can_power_cycle: bool,
    /// Defers a result that may belong to an earlier command, and ignores an `OK` that precedes its response.
    pub filters_stale_results: bool,
    /// Reads the message format back during set-up, and before a submission that follows an idle period.
    pub verifies_pdu_mode: bool,
    /// Reads echo, result format, error mode and message format, to restore them at exit.
    pub restores_line_settings: bool,
    /// Reads identity, functionality level and signal even when nothing has failed, and records `health` events.
    pub monitors_health: bool,
    /// Tests what a port of unknown type supports: a bare `AT` as the probe, and a PDU without a prompt.
    pub detects_capabilities: bool,
    /// Records a `result` event for each submission. The simulator records its own.
    pub records_results: bool,
    /// Ends set-up after `AT+CNUM`, for a driver that sends nothing.
    pub reads_own_number: bool,
}

impl DriverConfig {
    /// The configuration of the built-in sender in this run.
    pub fn for_sender(run_config: &RunConfig) -> DriverConfig {
        let sender = &run_config.sender;
        match run_config.bench.filter(|_| run_config.get_sender_side() == Side::Real) {
            Some(bench) => DriverConfig::for_bench(sender, bench),
            None if sender.bench_driver => {
                DriverConfig { records_results: false, ..DriverConfig::for_bench(sender, BenchSettings::default()) }
            }
            None => DriverConfig::for_simulator(sender),
        }
    }

    /// Every safeguard is enabled.
    pub fn for_bench(sender: &SenderSettings, bench: BenchSettings) -> DriverConfig {
        let scale = bench.timeout_scale;
        let (before_first_response, after_first_response) = if bench.power_cycle { (75, 75) } else { (25, 60) };
        DriverConfig {
            prompt_timeout: scale.scale_timeout(sender.timeout.clamp(MIN_PROMPT_TIMEOUT, MAX_PROMPT_TIMEOUT)),
            timeout_scale: scale,
            silence_limits: SilenceLimits {
                before_first_response: scale.scale_timeout(Span::secs(before_first_response)),
                after_first_response: scale.scale_timeout(Span::secs(after_first_response)),
                max_poll_interval: scale.scale_timeout(Span::secs(2)),
            },
            command_gap: bench.command_gap,
            smsc: bench.smsc,
            refusal_limit: Some(bench.refusals),
            can_power_cycle: bench.power_cycle,
            filters_stale_results: true,
            verifies_pdu_mode: true,
            restores_line_settings: true,
            monitors_health: true,
            detects_capabilities: true,
            records_results: true,
            ..DriverConfig::for_simulator(sender)
        }
    }

    /// For a modem that sends nothing, and reads what arrives.
    pub fn for_receiver(bench: BenchSettings) -> DriverConfig {
        DriverConfig { loopback: true, ..DriverConfig::for_bench(&SenderSettings::default(), bench) }
    }

    /// The fewest commands per submission, and limits that exceed the duration of the simulator's faults.
    fn for_simulator(sender: &SenderSettings) -> DriverConfig {
        DriverConfig {
            result_timeout: sender.timeout,
            prompt_timeout: MIN_PROMPT_TIMEOUT,
            timeout_scale: TimeoutScale::default(),
            silence_limits: SilenceLimits {
                before_first_response: Span::secs(3600),
                after_first_response: Span::secs(3600),
                max_poll_interval: Span::secs(30),
            },
            command_gap: Span::ZERO,
            delivery_reports: sender.delivery_reports,
            loopback: sender.loopback,
            delivery_wait: sender.delivery_wait,
            smsc: None,
            refusal_limit: None,
            can_power_cycle: false,
            filters_stale_results: false,
            verifies_pdu_mode: false,
            restores_line_settings: false,
            monitors_health: false,
            detects_capabilities: false,
            records_results: false,
            reads_own_number: false,
        }
    }

    #[inline]
    pub(super) fn tracks_delivery(&self) -> bool {
        self.delivery_reports || self.loopback
    }
}

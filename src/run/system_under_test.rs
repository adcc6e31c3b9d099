//! The interface through which `run`, `sweep` and `shrink` run a scenario against any sender.

use std::time::Duration;

use super::on_bench::run_on_bench;
use super::runner::run_restartable_sender;
use super::sim_link::SimLink;
use crate::base::rng::Seed;
use crate::base::time::Time;
use crate::checker::Violation;
use crate::checker::recorder::Recorder;
use crate::config::run_config::RunConfig;
use crate::config::scenario::Scenario;
use crate::event::Side;
use crate::host::cancel::CancelToken;
use crate::host::guard::GuardedPort;
use crate::sender::{DriverConfig, QueueSender, RetryPolicy, Sender};
use crate::sim::SimModem;

pub trait SystemUnderTest: Send + Sync {
    /// Returns the token that stops its runs, and any sweep or shrinking of them.
    fn get_cancel_token(&self) -> &CancelToken;

    /// Runs `scenario` on the simulator. The caller opens `recorder` before this call and closes it afterwards.
    fn run_on_simulator(&self, config: &RunConfig, seed: Seed, scenario: &Scenario, recorder: &mut Recorder);

    /// Runs `scenario` with the real modem at `port`.
    fn run_on_bench(
        &self,
        config: &RunConfig,
        seed: Seed,
        scenario: &Scenario,
        port: GuardedPort<'_>,
        recorder: &mut Recorder,
    );

    /// For user code in this process, which cannot be terminated: the real time after which a scenario counts as hung.
    fn get_hang_timeout(&self) -> Option<Duration> {
        None
    }

    /// Whether it is an external program, so that a scenario is slow and may not be reproducible.
    fn is_external(&self) -> bool {
        false
    }

    /// Whether it is a physical board, which runs one scenario at a time and may not start again for a second one.
    fn is_board(&self) -> bool {
        false
    }

    /// Replaces generated texts with ones that this sender supports.
    fn coerce_texts(&self, _scenario: &mut Scenario) {}
}

/// Reruns a failed scenario of an external `system`, and sets `flaky` in each of `violations`.
pub fn confirm_violations(
    system: &dyn SystemUnderTest,
    config: &RunConfig,
    seed: Seed,
    scenario: &Scenario,
    violations: &mut [Violation],
) {
    if violations.is_empty()
        || !system.is_external()
        || system.is_board()
        || config.bench.is_some()
        || system.get_cancel_token().is_cancelled()
    {
        return;
    }
    let mut recorder = Recorder::new(config, seed, scenario);
    system.run_on_simulator(config, seed, scenario, &mut recorder);
    if !recorder.has_ended_early() {
        let rerun_violations = recorder.finish_scenario(&scenario.messages, false).violations;
        for violation in violations {
            record_rerun(violation, config, rerun_violations.iter().any(|other| other.property == violation.property));
        }
    }
}

/// Records whether `violation` recurred in a second run. `--speed` magnifies scheduling delays, which may recur too.
pub fn record_rerun(violation: &mut Violation, config: &RunConfig, has_recurred: bool) {
    if has_recurred && config.timing.is_some_and(|timing| timing.speed > 1) {
        violation
            .detail
            .push_str(" (not confirmed: under --speed a scheduling delay could cause it; run without --speed)");
    } else {
        violation.flaky = Some(!has_recurred);
    }
}

#[derive(Default)]
pub struct BuiltInSender {
    pub cancel_token: CancelToken,
}

/// The built-in queue and driver with a user's policy, instantiated for each scenario.
pub struct WithPolicy<F>(pub F);

/// A user's own sender, instantiated for each scenario.
pub struct WithSender<F>(pub F);

fn run_on_simulator<S: Sender>(
    create_sender: impl Fn() -> S,
    config: &RunConfig,
    seed: Seed,
    scenario: &Scenario,
    cancel_token: &CancelToken,
    recorder: &mut Recorder,
) {
    let mut link = SimLink::new(SimModem::new(config, seed, scenario));
    let replace_sender = |sender: &mut S| {
        let crashed = std::mem::replace(sender, create_sender());
        sender.recover_state(crashed);
    };
    run_restartable_sender(
        (&mut create_sender(), &replace_sender),
        &mut link,
        Side::Sim,
        Time::START,
        scenario,
        cancel_token,
        recorder,
    );
}

impl SystemUnderTest for BuiltInSender {
    fn get_cancel_token(&self) -> &CancelToken {
        &self.cancel_token
    }

    fn run_on_simulator(&self, config: &RunConfig, seed: Seed, scenario: &Scenario, recorder: &mut Recorder) {
        run_on_simulator(
            || QueueSender::new(DriverConfig::for_sender(config), &config.sender),
            config,
            seed,
            scenario,
            self.get_cancel_token(),
            recorder,
        );
    }

    fn run_on_bench(
        &self,
        config: &RunConfig,
        seed: Seed,
        scenario: &Scenario,
        port: GuardedPort<'_>,
        recorder: &mut Recorder,
    ) {
        run_on_bench(
            QueueSender::new(DriverConfig::for_sender(config), &config.sender),
            config,
            seed,
            scenario,
            port,
            recorder,
        );
    }
}

impl<P: RetryPolicy, F: Fn() -> P + Send + Sync> SystemUnderTest for WithPolicy<F> {
    fn get_cancel_token(&self) -> &CancelToken {
        CancelToken::never()
    }

    fn run_on_simulator(&self, config: &RunConfig, seed: Seed, scenario: &Scenario, recorder: &mut Recorder) {
        run_on_simulator(
            || QueueSender::new(DriverConfig::for_sender(config), self.0()),
            config,
            seed,
            scenario,
            self.get_cancel_token(),
            recorder,
        );
    }

    fn run_on_bench(
        &self,
        config: &RunConfig,
        seed: Seed,
        scenario: &Scenario,
        port: GuardedPort<'_>,
        recorder: &mut Recorder,
    ) {
        run_on_bench(
            QueueSender::new(DriverConfig::for_sender(config), self.0()),
            config,
            seed,
            scenario,
            port,
            recorder,
        );
    }
}

impl<S: Sender, F: Fn() -> S + Send + Sync> SystemUnderTest for WithSender<F> {
    fn get_cancel_token(&self) -> &CancelToken {
        CancelToken::never()
    }

    fn run_on_simulator(&self, config: &RunConfig, seed: Seed, scenario: &Scenario, recorder: &mut Recorder) {
        run_on_simulator(&self.0, config, seed, scenario, self.get_cancel_token(), recorder);
    }

    fn run_on_bench(
        &self,
        config: &RunConfig,
        seed: Seed,
        scenario: &Scenario,
        port: GuardedPort<'_>,
        recorder: &mut Recorder,
    ) {
        run_on_bench(self.0(), config, seed, scenario, port, recorder);
    }
}

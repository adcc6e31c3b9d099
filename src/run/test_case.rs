//! One scenario with its configuration and seed, run on the simulator without a log.

use super::{SystemUnderTest, confirm_violations};
use crate::base::parse::InputError;
use crate::base::rng::Seed;
use crate::checker::recorder::{Recorder, ScenarioResult};
use crate::checker::summary::TraceCollector;
use crate::checker::{Property, Violation};
use crate::config::run_config::RunConfig;
use crate::config::scenario::{Case, Scenario, SenderOverrides, SenderSettings};

#[derive(Clone, Debug, PartialEq)]
pub struct TestCase {
    pub run_config: RunConfig,
    pub seed: Seed,
    pub scenario: Scenario,
}

impl TestCase {
    /// The case's profile replaces that of `base_config`. `sender_overrides` and the rules of `base_config` take
    /// precedence over the case's sender settings and rules.
    pub fn from_case(
        case: Case,
        base_config: &RunConfig,
        sender_overrides: &SenderOverrides,
    ) -> Result<TestCase, InputError> {
        let sender = sender_overrides.apply_to(&case.sender.apply_to(&SenderSettings::default())?)?;
        let profile = case.profile.unwrap_or_else(|| base_config.profile.clone()).into_simulated();
        let rules = base_config.rules.extend_scenario_rules(&case.rules);
        Ok(TestCase {
            run_config: RunConfig { profile, sender, rules, bench: None, ..base_config.clone() },
            seed: case.seed.unwrap_or_default(),
            scenario: case.scenario,
        })
    }

    pub fn into_case(self) -> Case {
        Case {
            found_with: self.run_config.external_sender.map(|external_sender| external_sender.name),
            fails: None,
            seed: Some(self.seed),
            profile: Some(self.run_config.profile),
            sender: SenderOverrides::from_settings(&self.run_config.sender),
            rules: self.run_config.rules.without_statistical_expectations(),
            scenario: self.scenario,
        }
    }

    /// Runs the scenario once. `recorder` may have sinks attached.
    pub fn run_scenario(&self, system: &dyn SystemUnderTest, recorder: &mut Recorder) -> ScenarioResult {
        recorder.start_scenario(&self.run_config, self.seed, &self.scenario);
        system.run_on_simulator(&self.run_config, self.seed, &self.scenario, recorder);
        recorder.finish_scenario(&self.scenario.messages, false)
    }

    /// Like `run_scenario`. For an external `system`, whose runs may not be reproducible, it also attaches the traces
    /// of this run. On the wall clock it confirms each violation with a second run.
    pub fn run_and_confirm(&self, system: &dyn SystemUnderTest, recorder: &mut Recorder) -> ScenarioResult {
        if !system.is_external() {
            return self.run_scenario(system, recorder);
        }
        recorder.with_sink(TraceCollector::from_messages(&self.scenario.messages), |recorder, traces| {
            let mut result = self.run_scenario(system, recorder);
            traces.borrow().attach_traces(&mut result.violations, &self.scenario.messages);
            if !self.run_config.uses_virtual_time() {
                confirm_violations(system, &self.run_config, self.seed, &self.scenario, &mut result.violations);
            }
            // The first violation is the one that is shrunk, and each run that violates `settled` lasts a full timeout.
            result.violations.sort_by_key(|violation| (violation.flaky, violation.property == Property::Settled));
            result
        })
    }

    /// Reruns the scenario to attach a trace to each of `violations`, unless `run_and_confirm` has attached them.
    /// Under virtual time the rerun confirms them, so that only reported violations cost a second run.
    pub fn attach_traces(&self, system: &dyn SystemUnderTest, violations: &mut [Violation]) {
        if self.run_config.uses_virtual_time() {
            return confirm_violations(system, &self.run_config, self.seed, &self.scenario, violations);
        }
        if system.is_external() {
            return;
        }
        let mut recorder = Recorder::default();
        let traces = recorder.share_sink(TraceCollector::from_violations(violations));
        // After a stop signal the rerun ends immediately, so its traces would not match the violations.
        if !self.run_scenario(system, &mut recorder).is_stopped {
            traces.borrow().attach_traces(violations, &self.scenario.messages);
        }
    }
}

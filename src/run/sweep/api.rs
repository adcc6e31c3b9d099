//! The library interface for running sweeps from a Rust test.

use std::fmt;
use std::num::NonZeroUsize;
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::Duration;

use super::isolation::{PanicIsolated, SenderFailure, catch_panic, run_with_watchdog};
use super::results::SweepResults;
use super::{NamedCase, Shard, StopCondition, SweepConfig};
use crate::base::limits;
use crate::base::parse::InputError;
use crate::base::rng::Seed;
use crate::base::time::Span;
use crate::checker::Violation;
use crate::checker::summary::{Exit, FailureGroup, Summary, Verdict, format_row};
use crate::config::profile::Profile;
use crate::config::rules::{Expectation, Property};
use crate::config::run_config::{ExternalSenderInfo, RunConfig};
use crate::config::scenario::{
    Case, InboundTemplate, Lengths, MessageSource, NumberFormat, Promises, ReplyPattern, SenderOverrides, TextAlphabet,
    Workload,
};
use crate::run::shrink::MinimizedCase;
use crate::run::{BuiltInSender, SystemUnderTest, WithPolicy, WithSender};
use crate::sender::{RetryPolicy, Sender};

const BASE_HANG_TIMEOUT: Duration = Duration::from_secs(10);

/// Runs and checks many seeded scenarios on the simulator, and shrinks each distinct failure. It opens no port and writes
/// no file.
///
/// By default it runs 1,000 scenarios of 50 mixed messages on all cores, from the seed in `$SEED` or else 0.
/// Invalid settings, such as no seeds and no case, give the verdict `error`.
#[derive(Clone, Debug)]
#[must_use]
pub struct Sweep {
    run_config: RunConfig,
    base_seed: Seed,
    workload: Workload,
    stop_condition: StopCondition,
    job_count: Option<NonZeroUsize>,
    cases: Vec<Case>,
    known_cases: Vec<Case>,
    exhaustive_length: Option<u32>,
    hang_timeout: Option<Duration>,
}

/// The result of a [`Sweep`]. `Display` formats it as the command line does.
#[derive(Clone, Debug)]
#[must_use]
pub struct Report {
    summary: Summary,
    minimized_case: Option<MinimizedCase>,
}

/// The component that waits for the result of a submission, and so determines the timeout that is checked.
#[derive(Clone, Copy, PartialEq)]
enum TimeoutOwner {
    BuiltInDriver,
    UserSender,
}

impl Sweep {
    /// Creates a sweep under `profile`. Routes to a real modem are simulated.
    pub fn new(profile: Profile) -> Sweep {
        Sweep {
            run_config: RunConfig { profile: profile.into_simulated(), ..RunConfig::default() },
            base_seed: std::env::var("SEED").ok().and_then(|seed| seed.parse().ok()).unwrap_or_default(),
            workload: Workload::default(),
            stop_condition: StopCondition::default(),
            job_count: None,
            cases: Vec::new(),
            known_cases: Vec::new(),
            exhaustive_length: None,
            hang_timeout: None,
        }
    }

    /// Sets the seed of the first scenario, from which the others are derived.
    pub fn seed(mut self, seed: Seed) -> Sweep {
        self.base_seed = seed;
        self
    }

    /// Sets the number of random scenarios.
    pub fn seeds(mut self, count: u64) -> Sweep {
        self.stop_condition.seed_count = Some(count);
        self
    }

    /// Sets the number of messages per scenario, from 1 to 1,000,000.
    pub fn messages(mut self, count: u32) -> Sweep {
        self.workload.messages = count;
        self
    }

    /// Sets the character set of the generated texts.
    pub fn alphabet(mut self, alphabet: TextAlphabet) -> Sweep {
        self.workload.alphabet = alphabet;
        self
    }

    /// Sets the range of text lengths in characters. It is clamped to the capacity of 255 parts.
    pub fn length(mut self, lengths: RangeInclusive<u32>) -> Sweep {
        self.workload.length = Some(Lengths::from_clamped_range(lengths));
        self
    }

    /// Sets the formats of the generated recipients.
    pub fn number_format(mut self, format: NumberFormat) -> Sweep {
        self.workload.number_format = format;
        self
    }

    /// Adds `count` inbound messages with random texts to each scenario. See [`crate::Wire::report_received`].
    pub fn incoming(mut self, count: u32) -> Sweep {
        self.workload.inbound.count = count;
        self
    }

    /// Makes some of the inbound messages the command `text`, which must get one reply that matches `reply`.
    pub fn incoming_command(mut self, text: &str, reply: ReplyPattern) -> Sweep {
        let templates = &mut self.workload.inbound.templates;
        templates.extend(templates.is_empty().then(InboundTemplate::default));
        templates.push(InboundTemplate {
            text: Some(text.to_owned()),
            reply: Some(reply),
            ..InboundTemplate::default()
        });
        self
    }

    /// Sets the limit of [`Property::SendDelay`], in modem time.
    pub fn max_send_delay(mut self, limit: Span) -> Sweep {
        self.run_config.rules.max_send_delay = Some(limit);
        self
    }

    /// Sets the number of threads. The result does not depend on it.
    pub fn jobs(mut self, count: usize) -> Sweep {
        self.job_count = NonZeroUsize::new(count.min(limits::JOBS as usize));
        self
    }

    /// Stops at the first scenario that fails.
    pub fn fail_fast(mut self) -> Sweep {
        self.stop_condition.fail_fast = true;
        self
    }

    /// Sets the built-in driver's timeout from Ctrl-Z to the result. A case that has its own timeout keeps it.
    pub fn timeout(mut self, timeout: Span) -> Sweep {
        self.run_config.sender.timeout = timeout;
        self
    }

    /// Sets the real time after which a scenario that is running your code counts as hung.
    ///
    /// The default is 10 s plus 1 ms per message. A hung thread cannot be terminated, so the sweep ends there.
    pub fn patience(mut self, hang_timeout: Duration) -> Sweep {
        self.hang_timeout = Some(hang_timeout);
        self
    }

    /// Enforces `property` in addition to the defaults.
    pub fn require(mut self, property: Property) -> Sweep {
        self.run_config.rules.require.push(property);
        self
    }

    /// Allows `property` to fail.
    pub fn allow(mut self, property: Property) -> Sweep {
        self.run_config.rules.allow.push(property);
        self
    }

    /// Bounds a rate over the random scenarios.
    ///
    /// A bound of 0 or 1 is decided on every message. Any other is tested with a false positive rate of 1e-6, on
    /// one message per scenario if the sender is your code, whose state may correlate the messages.
    pub fn expect(mut self, expectation: Expectation) -> Sweep {
        self.run_config.rules.expect.push(expectation);
        self
    }

    /// Runs `case` before the random scenarios, with its own profile, seed, sender settings and rules.
    pub fn case(mut self, case: Case) -> Sweep {
        self.cases.push(case);
        self
    }

    /// Accepts the failure that `case` shows. Any other failure of the same property still fails the sweep.
    pub fn known_failure(mut self, case: Case) -> Sweep {
        self.known_cases.push(case);
        self
    }

    /// Replaces the random scenarios with every sequence of up to `length` of the profile's outcomes, and each outcome
    /// repeated until the sender gives up. The modem has no other fault, and the messages are a few short texts.
    pub fn exhaustive(mut self, length: u32) -> Sweep {
        self.exhaustive_length = Some(length);
        self
    }

    /// Tests the built-in sender.
    pub fn run(self) -> Report {
        self.run_system(BuiltInSender::default(), TimeoutOwner::BuiltInDriver)
    }

    /// Tests a retry policy inside the built-in queue and driver. `create_policy` is called for each scenario.
    pub fn run_policy<P: RetryPolicy>(self, create_policy: impl Fn() -> P + Send + Sync + 'static) -> Report {
        let create_policy = Arc::new(create_policy);
        let system = WithPolicy({
            let create_policy = create_policy.clone();
            move || create_policy()
        });
        let driver_promises = self.run_config.sender.get_promises();
        let get_promises = move || Promises { max_attempts: Some(create_policy().max_attempts()), ..driver_promises };
        self.run_user_code(std::any::type_name::<P>(), get_promises, system, TimeoutOwner::BuiltInDriver)
    }

    /// Tests a complete sender. `create_sender` is called for each scenario.
    pub fn run_sender<S: Sender>(self, create_sender: impl Fn() -> S + Send + Sync + 'static) -> Report {
        let create_sender = Arc::new(create_sender);
        let system = WithSender({
            let create_sender = create_sender.clone();
            move || create_sender()
        });
        let get_promises = move || create_sender().promises();
        self.run_user_code(std::any::type_name::<S>(), get_promises, system, TimeoutOwner::UserSender)
    }

    fn run_user_code(
        mut self,
        name: &str,
        get_promises: impl FnOnce() -> Promises + Send + 'static,
        system: impl SystemUnderTest + 'static,
        timeout_owner: TimeoutOwner,
    ) -> Report {
        let case_sizes = self.cases.iter().chain(&self.known_cases).map(|case| case.messages().len() as u64);
        let max_message_count = case_sizes.fold(self.workload.messages.into(), u64::max);
        let hang_timeout = self.hang_timeout.unwrap_or(BASE_HANG_TIMEOUT + Duration::from_millis(max_message_count));
        let promises =
            run_with_watchdog(hang_timeout, |_| catch_panic(get_promises)).unwrap_or(Err(SenderFailure::Hang));
        // A constructor that fails here fails again in the first scenario, which reports it with a seed.
        self.run_config.external_sender = Some(ExternalSenderInfo {
            name: name.to_owned(),
            promises: promises.clone().unwrap_or_default(),
            chooses_messages: false,
            reports_inbound: false,
        });
        let mut report = self.run_system(PanicIsolated { system, hang_timeout }, timeout_owner);
        if let (Err(failure), Verdict::Pass) = (promises, report.summary.verdict) {
            report.summary.set_error(Exit::BadInput, format!("cannot read the sender's promises: {failure}"));
        }
        report
    }

    fn run_system(self, system: impl SystemUnderTest + 'static, timeout_owner: TimeoutOwner) -> Report {
        match self.build_config(timeout_owner) {
            Ok(config) => {
                let output = config.run_sweep(&(Arc::new(system) as Arc<dyn SystemUnderTest>), &|_| {});
                let summary = output.results.build_summary(&config.run_config, config.base_seed);
                Report { summary, minimized_case: output.minimized_case }
            }
            Err(error) => {
                let run_config = RunConfig { profile: self.run_config.profile, ..RunConfig::default() };
                let mut summary = SweepResults::default().build_summary(&run_config, self.base_seed);
                summary.set_error(Exit::BadInput, error.to_string());
                Report { summary, minimized_case: None }
            }
        }
    }

    fn build_config(&self, timeout_owner: TimeoutOwner) -> Result<SweepConfig, InputError> {
        self.run_config.sender.validate_settings()?;
        self.run_config.rules.validate_rules()?;
        self.workload.validate_limits()?;
        if self.stop_condition.seed_count == Some(0) && self.cases.is_empty() && self.exhaustive_length.is_none() {
            return Err(InputError::new("this sweep would run nothing: give it seeds or a case"));
        }
        let build_cases = |label: &str, cases: &[Case]| -> Result<Vec<_>, InputError> {
            let numbered_cases = (1..).zip(cases);
            numbered_cases
                .map(|(number, case)| self.build_named_case(format!("{label} {number}"), case.clone(), timeout_owner))
                .collect()
        };
        let mut config = SweepConfig {
            run_config: self.run_config.clone(),
            base_seed: self.base_seed,
            message_source: MessageSource::Random(self.workload.clone()),
            stop_condition: self.stop_condition,
            shard: Shard::WHOLE,
            job_count: self.job_count,
            cases: build_cases("case", &self.cases)?,
            known_cases: build_cases("known failure", &self.known_cases)?,
            fault_sequences: None,
        };
        if let Some(length) = self.exhaustive_length {
            config.make_exhaustive(length, None).map_err(InputError::new)?;
        }
        config
            .check_sample_size()
            .map_err(|error| InputError::new(format_args!("{error}: use .seeds({})", error.required_scenario_count)))?;
        Ok(config)
    }

    fn build_named_case(
        &self,
        name: String,
        mut case: Case,
        timeout_owner: TimeoutOwner,
    ) -> Result<NamedCase, InputError> {
        let timeout = *case.sender.timeout.get_or_insert(self.run_config.sender.timeout);
        let mut run_config = self.run_config.clone();
        if let (Some(user_code), TimeoutOwner::BuiltInDriver) = (&mut run_config.external_sender, timeout_owner) {
            user_code.promises.timeout = timeout;
        }
        let named_case = NamedCase::new(name, case, &run_config, &SenderOverrides::default())?;
        named_case.check_rules(&run_config)?;
        Ok(named_case)
    }
}

impl Report {
    /// Returns the verdict, the totals and the earliest violations.
    pub fn summary(&self) -> &Summary {
        &self.summary
    }

    /// Returns the smallest case found for the first violation, and the violation that this case gives.
    pub fn shrunk(&self) -> Option<(&Case, &Violation)> {
        let minimized = self.minimized_case.as_ref()?;
        Some((&minimized.case, minimized.failure.as_violation()?))
    }

    /// Returns each distinct failure: the new ones by frequency, and then the known ones.
    pub fn failure_groups(&self) -> &[FailureGroup] {
        self.summary.get_failure_groups()
    }

    /// Asserts that the verdict is `pass`.
    ///
    /// # Panics
    /// If the verdict is not `pass`. The panic message is the whole report.
    #[track_caller]
    pub fn assert_pass(&self) {
        assert!(self.summary.verdict == Verdict::Pass, "\n{self}");
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.summary)?;
        if let Some(minimized) = &self.minimized_case {
            write!(f, "\n\n{minimized}")?;
        }
        if let Some(violation) = self.summary.violations.first()
            && violation.case_file.is_none()
            && self.summary.exhaustive.is_none()
        {
            write!(f, "\n\n{}", format_row("run again", format_args!(".seed(Seed({})).seeds(1)", violation.seed)))?;
        }
        if self.minimized_case.is_some() {
            write!(f, "\n{}", format_row("case", "save the case above, and add .case(Case::load(PATH)?)"))?;
        }
        Ok(())
    }
}

//! Minimization of a failing scenario. Each accepted step is a simpler run that fails the same rule.

mod attribution;
mod failure;
mod fault_passes;
mod incoming_passes;
mod message_passes;
mod profile_passes;
mod trigger;

use std::fmt;

pub use attribution::{Attribution, ObservedFailure};
pub use failure::{FailedRule, Failure};
pub use trigger::{FailureTrigger, format_message_label, get_fault_kind};

use super::system_under_test::record_rerun;
use super::{OutcomeCollector, SystemUnderTest, TestCase};
use crate::base::text::format_count;
use crate::base::time::Span;
use crate::checker::recorder::Recorder;
use crate::checker::summary::TraceCollector;
use crate::checker::{Property, StateCounts};
use crate::config::profile::{Outcome, Profile};
use crate::config::run_config::RunConfig;
use crate::config::scenario::Case;

/// The limits count runs and messages, not time, so that the result is the same on every machine.
const RUNS_MAX: usize = 3000;
const VIRTUAL_TIME_RUNS_MAX: usize = 500;
const EXTERNAL_RUNS_MAX: usize = 80;
const MESSAGES_MAX: usize = 3_000_000;

/// Why shrinking ended.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Termination {
    /// No pass can simplify the case further.
    Converged,
    LimitReached,
    Interrupted,
}

#[derive(Clone, Debug)]
pub struct MinimizedCase {
    pub case: Case,
    /// How `case` fails. A violation includes its trace.
    pub failure: Failure,
    /// The faults that remain, in the messages or in the profile.
    pub faults: Vec<Outcome>,
    pub trigger: FailureTrigger,
    pub run_count: usize,
    pub termination: Termination,
}

impl MinimizedCase {
    /// Returns a warning if shrinking ended before it had converged.
    pub fn get_warning(&self) -> Option<&'static str> {
        match self.termination {
            Termination::Converged => None,
            Termination::LimitReached => Some("Shrinking reached its run limit, so this case may not be minimal."),
            Termination::Interrupted => Some("Shrinking was interrupted by a signal, so this case may not be minimal."),
        }
    }
}

impl fmt::Display for MinimizedCase {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(warning) = self.get_warning() {
            writeln!(f, "{warning}")?;
        }
        let messages = format_count(self.case.messages().len(), "message");
        let faults = format_count(self.case.fault_count(), "fault");
        writeln!(f, "Shrunk to {messages} and {faults} in {}:\n", format_count(self.run_count, "run"))?;
        write!(f, "{}\n{}", self.case, self.failure)
    }
}

struct Shrinker<'a> {
    system: &'a dyn SystemUnderTest,
    recorder: Recorder,
    /// The simplest failing test case so far.
    best: TestCase,
    /// How `best` fails.
    failure: Failure,
    run_count: usize,
    message_count: usize,
    /// The candidates that an external system has already run.
    tested_candidates: Vec<TestCase>,
}

/// Minimizes `test_case` for `property`, or else for the first property or exact expectation that it fails.
/// Returns `None` if there is no such failure.
pub fn shrink_case(
    test_case: TestCase,
    system: &dyn SystemUnderTest,
    property: Option<Property>,
) -> Option<MinimizedCase> {
    let rule = property.map(FailedRule::Property);
    let retry_case = || system.is_external().then(|| find_failure(&test_case, system, rule)).flatten();
    let (failure, outcomes) = find_failure(&test_case, system, rule).or_else(retry_case)?;
    let mut shrinker = Shrinker {
        system,
        recorder: Recorder::default(),
        best: test_case,
        failure,
        run_count: 1,
        message_count: 0,
        tested_candidates: Vec::new(),
    };
    shrinker.fix_outcomes(&outcomes);
    loop {
        let previous_best = shrinker.best.clone();
        shrinker.disable_random_faults();
        shrinker.simplify_delivery();
        shrinker.remove_incoming_messages();
        shrinker.remove_messages();
        shrinker.simplify_profile();
        shrinker.move_incoming_messages();
        shrinker.isolate_failing_message();
        for index in 0..shrinker.best.scenario.messages.len() {
            shrinker.simplify_message(index);
        }
        for index in 0..shrinker.best.scenario.incoming.len() {
            shrinker.simplify_incoming_message(index);
        }
        if shrinker.best == previous_best {
            break;
        }
    }
    let faults = list_faults(&shrinker.best);
    let trigger = FailureTrigger::new(&faults, &shrinker.best);
    shrinker.normalize_profile_name();
    let termination = shrinker.get_early_termination().unwrap_or(Termination::Converged);
    tracing::debug!(shrinker.run_count, ?termination, "shrinking ended");
    let Shrinker { best, mut failure, run_count, .. } = shrinker;
    best.attach_traces(system, failure.as_violations_mut());
    let case = Case { fails: failure.as_violation().map(|violation| violation.property), ..best.into_case() };
    Some(MinimizedCase { case, failure, faults, trigger, run_count, termination })
}

/// Returns the trigger that `test_case` has if it is minimal.
pub fn get_case_trigger(mut test_case: TestCase) -> FailureTrigger {
    // A minimized case names `clean` in place of the default profile, whose latency differs.
    if Profile::load("clean").is_ok_and(|clean| clean.send.latency == test_case.run_config.profile.send.latency) {
        test_case.run_config.profile.send.latency = Profile::default().send.latency;
    }
    FailureTrigger::new(&list_faults(&test_case), &test_case)
}

/// Returns the faults in the messages and in the profile of `test_case`.
fn list_faults(test_case: &TestCase) -> Vec<Outcome> {
    let listed_faults = test_case.scenario.list_faults().filter(|&fault| fault != Outcome::Ok);
    listed_faults.chain(test_case.run_config.profile.send.list_faults()).collect()
}

/// Returns the number of runs that shrinking one case may take.
pub fn get_run_limit(run_config: &RunConfig, system: &dyn SystemUnderTest) -> usize {
    match system.is_external() {
        true if run_config.uses_virtual_time() => VIRTUAL_TIME_RUNS_MAX,
        true => EXTERNAL_RUNS_MAX,
        false => RUNS_MAX,
    }
}

/// Creates a collector that records a result after the sender's timeout as `reply-late`.
pub fn create_outcome_collector(run_config: &RunConfig, system: &dyn SystemUnderTest) -> OutcomeCollector {
    // A declared timeout may be below the typical latency, and a typical result is not a fault.
    let typical_latency =
        if system.is_external() { run_config.profile.send.latency.median.times(2) } else { Span::ZERO };
    OutcomeCollector::with_late_threshold(run_config.get_result_timeout().max(typical_latency))
}

/// Replaces the profile's random draws with the observed `outcomes`, as explicit faults of the messages.
fn fix_outcomes(test_case: &mut TestCase, outcomes: &OutcomeCollector) {
    test_case.run_config.profile = test_case.run_config.profile.resolve_for_seed(test_case.seed).into_owned();
    outcomes.assign_explicit_faults(&mut test_case.scenario.messages);
    outcomes.assign_reply_faults(&mut test_case.scenario.incoming);
}

/// Runs `test_case`, and returns its first failure of `rule` and the outcome of each submission.
fn find_failure(
    test_case: &TestCase,
    system: &dyn SystemUnderTest,
    rule: Option<FailedRule>,
) -> Option<(Failure, OutcomeCollector)> {
    let mut recorder = Recorder::default();
    let outcomes = recorder.share_sink(create_outcome_collector(&test_case.run_config, system));
    if let Some(FailedRule::Property(property)) = rule {
        recorder.expected_failure = Some(property);
    }
    let messages = &test_case.scenario.messages;
    let traces = system.is_external().then(|| recorder.share_sink(TraceCollector::from_messages(messages)));
    let is_match = |failure: &Failure| rule.is_none_or(|rule| rule == failure.get_rule());
    let mut failure = run_until_match(test_case, system, &mut recorder, is_match)?;
    if let Some(traces) = &traces {
        traces.borrow().attach_traces(failure.as_violations_mut(), messages);
    }
    Some((failure, outcomes.take()))
}

/// Runs `test_case`, and returns the first failure for which `is_match` is true.
fn run_until_match(
    test_case: &TestCase,
    system: &dyn SystemUnderTest,
    recorder: &mut Recorder,
    is_match: impl Fn(&Failure) -> bool,
) -> Option<Failure> {
    recorder.totals.all = StateCounts::default();
    let result = test_case.run_scenario(system, recorder);
    // The unfinished messages of an interrupted run would refute an expectation.
    let is_valid = |failure: &Failure| !result.is_stopped || failure.as_violation().is_some();
    Failure::collect_all(result.violations, &test_case.run_config, &recorder.totals).filter(is_valid).find(is_match)
}

/// On the wall clock this requires two failing runs, which rejects candidates whose result depends on timing.
fn find_repeatable_failure(test_case: &TestCase, system: &dyn SystemUnderTest, rule: FailedRule) -> Option<Failure> {
    let (mut failure, _) = find_failure(test_case, system, Some(rule))?;
    // A run that violates `settled` is slow and does not depend on timing, so one is enough.
    if rule != FailedRule::Property(Property::Settled) && !test_case.run_config.uses_virtual_time() {
        find_failure(test_case, system, Some(rule))?;
        for violation in failure.as_violations_mut() {
            record_rerun(violation, &test_case.run_config, true);
        }
    }
    Some(failure)
}

impl Shrinker<'_> {
    /// Returns the reason why no further candidate may run, if there is one.
    fn get_early_termination(&self) -> Option<Termination> {
        let runs_max = get_run_limit(&self.best.run_config, self.system);
        if self.system.get_cancel_token().is_cancelled() {
            Some(Termination::Interrupted)
        } else {
            (self.run_count >= runs_max || self.message_count >= MESSAGES_MAX).then_some(Termination::LimitReached)
        }
    }

    /// Applies `change` to a copy of `best`, and keeps the copy if it fails the same rule. Returns whether it did.
    fn try_change(&mut self, change: impl FnOnce(&mut TestCase)) -> bool {
        if self.get_early_termination().is_some() {
            return false;
        }
        let mut candidate = self.best.clone();
        change(&mut candidate);
        self.system.coerce_texts(&mut candidate.scenario);
        if candidate == self.best
            || candidate.scenario.messages.is_empty() && candidate.scenario.incoming.is_empty()
            || self.tested_candidates.contains(&candidate)
        {
            return false;
        }
        self.run_count += 1;
        self.message_count += self.best.scenario.messages.len();
        let failure = if self.system.is_external() {
            self.tested_candidates.push(candidate.clone());
            find_repeatable_failure(&candidate, self.system, self.failure.get_rule())
        } else {
            // A panic and a message without a final state both violate `settled`, but only the latter has a message.
            let classify_failure = |failure: &Failure| (failure.get_rule(), failure.get_message_index().is_some());
            let expected_class = classify_failure(&self.failure);
            run_until_match(&candidate, self.system, &mut self.recorder, |failure| {
                classify_failure(failure) == expected_class
            })
        };
        let Some(failure) = failure else { return false };
        self.best = candidate;
        self.failure = failure;
        true
    }

    /// Tries `fix_outcomes`.
    fn fix_outcomes(&mut self, outcomes: &OutcomeCollector) {
        let apply_outcomes = |candidate: &mut TestCase| fix_outcomes(candidate, outcomes);
        // With an external sender a run of the whole scenario may take minutes, so the largest reduction is tried first.
        let message_index = self.failure.get_message_index().or(outcomes.get_last_message().map(|id| id.index()));
        let is_reduced = self.system.is_external()
            && self.try_message_window(message_index, |candidate| {
                apply_outcomes(candidate);
                candidate.run_config.profile.send.clear_faults();
            });
        if !is_reduced {
            self.try_change(apply_outcomes);
        }
    }
}

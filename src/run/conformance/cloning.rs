//! Builds a profile under which the simulator answers a check as the checked modem did.
//!
//! It checks the simulator under a candidate profile, and adds what removes a difference: first each response that
//! does not depend on the modem's state, and then any other response, outcome or quirk that makes more tests agree.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::{self, Display, Formatter};

use strum::VariantArray;

use super::exchanges::ExchangeRecorder;
use super::{ModemUnderTest, Readiness, Report, run_suite};
use crate::base::parse::InputError;
use crate::base::rng::Seed;
use crate::base::time::Span;
use crate::checker::recorder::Recorder;
use crate::config::profile::{Outcome, Profile, Quirk};
use crate::config::run_config::RunConfig;
use crate::config::scenario::Scenario;
use crate::protocol::at::Line;
use crate::run::SimLink;
use crate::sim::SimModem;

/// The responses to these commands describe the modem and its surroundings, and no command changes them.
const CONSTANT_QUERIES: [&str; 6] = ["AT+CGMI", "AT+CGMM", "AT+CGMR", "AT+GMM", "AT+CSQ", "AT+COPS?"];
/// An added response can lead a check to further commands, so the comparison is repeated up to this often.
const ROUNDS_MAX: usize = 4;

/// `Display` gives the text of the profile.
#[derive(Clone, Default)]
pub struct ClonedProfile {
    /// The tests whose result differs under this profile.
    pub differing_tests: BTreeSet<&'static str>,
    latency: Option<Span>,
    outcome: Option<Outcome>,
    quirks: Vec<Quirk>,
    responses: BTreeMap<String, Vec<String>>,
}

/// One addition to a profile.
enum Amendment<'a> {
    Response(&'a str, &'a [String]),
    Outcome(Outcome),
    Quirk(Quirk),
}

/// The check of the modem to clone.
pub struct CheckedModem<'a> {
    pub report: &'a Report,
    pub exchanges: &'a ExchangeRecorder,
    pub scenario: &'a Scenario,
}

fn is_failure(response: &[String]) -> bool {
    response.last().is_none_or(|line| matches!(Line::parse(line.as_bytes()), Line::Error(_)))
}

/// Whether `[[modem.commands]]` can express `response`, to which it adds `OK` if it has no result.
fn is_expressible(response: &[String]) -> bool {
    response.last().is_none_or(|line| line == "OK" || line.len() > 1 && is_failure(response))
}

impl CheckedModem<'_> {
    pub fn clone_profile(&self) -> Result<ClonedProfile, InputError> {
        let results = &self.exchanges.submit_results;
        let latency = results.iter().filter(|(cause, _)| cause.is_none()).map(|&(_, latency)| latency).min();
        let latency = latency.map(|latency| latency.max(Span::millis(1)).round_to_digits(2));
        let mut profile = ClonedProfile { latency, ..ClonedProfile::default() };
        let mut simulated = self.check_simulator(&mut profile)?;
        for _ in 0..ROUNDS_MAX {
            let previous_count = profile.responses.len();
            for (command, responses) in &self.exchanges.responses {
                let (Some(simulated_responses), [response]) = (simulated.responses.get(command), &responses[..]) else {
                    continue;
                };
                let is_stateless = CONSTANT_QUERIES.contains(&command.as_str())
                    || command.ends_with("=?")
                    || is_failure(response)
                    || simulated_responses.iter().all(|simulated_response| is_failure(simulated_response));
                if is_stateless && is_expressible(response) && simulated_responses != responses {
                    profile.responses.insert(command.clone(), response.clone());
                }
            }
            if profile.responses.len() == previous_count {
                break;
            }
            simulated = self.check_simulator(&mut profile)?;
        }
        for amendment in self.list_amendments(&simulated) {
            if profile.differing_tests.is_empty() {
                break;
            }
            let mut candidate = profile.clone();
            match amendment {
                Amendment::Response(command, response) => {
                    _ = candidate.responses.insert(command.to_owned(), response.to_vec())
                }
                Amendment::Outcome(outcome) => candidate.outcome = Some(outcome),
                Amendment::Quirk(quirk) => candidate.quirks.push(quirk),
            }
            self.check_simulator(&mut candidate)?;
            let differing_tests = &candidate.differing_tests;
            if differing_tests.len() < profile.differing_tests.len()
                && differing_tests.is_subset(&profile.differing_tests)
            {
                profile = candidate;
            }
        }
        Ok(profile)
    }

    /// Lists the narrowest amendments first. A quirk that injects an outcome at random cannot reproduce a result.
    fn list_amendments<'a>(&'a self, simulated: &'a ExchangeRecorder) -> impl Iterator<Item = Amendment<'a>> {
        let exchanges = self.exchanges.responses.iter();
        let differing_exchanges =
            exchanges.filter(|(command, responses)| simulated.responses.get(*command) != Some(responses));
        let responses = differing_exchanges.filter_map(|(command, responses)| {
            Some(Amendment::Response(command, responses.first().filter(|response| is_expressible(response))?))
        });
        let causes = self.exchanges.submit_results.iter().filter_map(|&(cause, _)| cause);
        let outcomes = causes.map(Outcome::from_cause).chain([Outcome::ReferenceWithoutOk]).map(Amendment::Outcome);
        let quirks = Quirk::VARIANTS.iter().rev().filter(|quirk| quirk.get_injected_outcome().is_none());
        responses.chain(outcomes).chain(quirks.copied().map(Amendment::Quirk))
    }

    /// Checks the simulator under `profile`, and sets its `differing_tests`.
    fn check_simulator(&self, profile: &mut ClonedProfile) -> Result<ExchangeRecorder, InputError> {
        let config = RunConfig { profile: Profile::parse(&profile.to_string())?, ..RunConfig::default() };
        let mut link = SimLink::new(SimModem::new(&config, Seed::default(), self.scenario));
        let mut recorder = Recorder::new(&config, Seed::default(), self.scenario);
        let exchanges = recorder.share_sink(ExchangeRecorder::default());
        let mut modem = ModemUnderTest::new(&mut link, &config, &self.scenario.messages, &mut recorder);
        let readiness = Readiness::assess_readiness(&mut modem);
        let report = run_suite(modem, readiness, |_| {});
        let results = self.report.clauses.iter().zip(&report.clauses);
        profile.differing_tests =
            results.filter(|(expected, actual)| expected.result != actual.result).map(|(test, _)| test.name).collect();
        profile.differing_tests.extend((self.report.can_send != report.can_send).then_some("can send"));
        let mut exchanges = exchanges.take();
        exchanges.finish_exchange();
        Ok(exchanges)
    }
}

impl Display for ClonedProfile {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let quote_list = |items: &mut dyn Iterator<Item = String>| toml::Value::Array(items.map(Into::into).collect());
        writeln!(f, "# Written by `gsmrig check --out`. It has no serial number, subscriber number or cell identity.")?;
        writeln!(f, "# A check measures no failure rates: `gsmrig fit` gives those.")?;
        for test in &self.differing_tests {
            writeln!(f, "# Not reproduced: the result of `{test}`.")?;
        }
        writeln!(f, "description = \"Answers as a checked modem did\"")?;
        if self.latency.is_some() || self.outcome.is_some() {
            writeln!(f, "\n[send]")?;
        }
        if let Some(latency) = self.latency {
            writeln!(f, "latency = \"{latency}\"")?;
        }
        if let Some(outcome) = self.outcome {
            writeln!(f, "outcomes = {{ \"{outcome}\" = 1.0 }}")?;
        }
        if !self.quirks.is_empty() {
            writeln!(f, "\n[modem]\nquirks = {}", quote_list(&mut self.quirks.iter().map(Quirk::to_string)))?;
        }
        for (command, response) in &self.responses {
            let pattern = toml::Value::from(format!("^{}$", regex_lite::escape(command)));
            writeln!(
                f,
                "\n[[modem.commands]]\nmatch = {pattern}\nresponse = {}",
                quote_list(&mut response.iter().cloned())
            )?;
        }
        Ok(())
    }
}

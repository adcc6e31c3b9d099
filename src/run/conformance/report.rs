//! The result of a check, as text and as `--json` output.

use std::fmt;
use std::path::PathBuf;

use serde::Serialize;

use super::modem_under_test::TeardownResult;
use super::readiness::{Readiness, SendCapability};
use super::{ConformanceTest, TestFailure};
use crate::base::parse::named_enum;
use crate::base::text::{escape_control_chars, format_count};
use crate::checker::summary::{Exit, Verdict, format_row};
use crate::event::{Health, Side};
use crate::protocol::pdu::Address;

named_enum! {
    pub enum TestStatus as "result" {
        Pass,
        Fail,
        Skip,
    }
}

/// One test's result.
#[derive(Clone, Debug, Serialize)]
pub struct TestResult {
    pub name: &'static str,
    pub result: TestStatus,
    pub standard: &'static str,
    pub expected: &'static str,
    /// The actual behaviour, if the test failed.
    #[serde(rename = "seen", skip_serializing_if = "Option::is_none")]
    pub actual: Option<String>,
    /// Set if the test was skipped.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
}

impl TestResult {
    pub(super) fn new(test: &ConformanceTest, outcome: Result<(), TestFailure>) -> TestResult {
        let (result, actual, reason) = match outcome {
            Ok(()) => (TestStatus::Pass, None, None),
            Err(TestFailure::Fail(actual)) => (TestStatus::Fail, Some(actual), None),
            Err(TestFailure::Skip(reason)) => (TestStatus::Skip, None, Some(reason)),
        };
        TestResult { name: test.name, result, standard: test.standard, expected: test.expected, actual, reason }
    }
}

impl fmt::Display for TestResult {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let TestResult { name, result, standard, expected, .. } = self;
        match (&self.actual, &self.reason) {
            (Some(actual), _) => {
                write!(f, "FAIL  {name:<22} {standard}\n        expected: {expected}\n        seen:     {actual}")
            }
            (_, Some(reason)) => write!(f, "{result}  {name:<22} {standard:<17} {}", escape_control_chars(reason)),
            _ => write!(f, "{result}  {name:<22} {standard}"),
        }
    }
}

#[derive(Clone, Debug, Serialize)]
pub struct Report {
    pub verdict: Verdict,
    /// `None` if neither the modem's state nor a submission determines it.
    pub can_send: Option<bool>,
    /// The reason for the verdict `error`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    pub modem: Option<ModemSummary>,
    pub clauses: Vec<TestResult>,
    pub real_submissions: u64,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<String>,
    pub log: Option<PathBuf>,
    #[serde(skip)]
    pub exit: Exit,
}

/// The health of the modem, with its service centre masked.
#[derive(Clone, Debug, Serialize)]
pub struct ModemSummary {
    model: Option<String>,
    sim: Option<String>,
    registration: &'static str,
    signal_dbm: Option<i16>,
    service_centre: Option<String>,
}

impl From<Health> for ModemSummary {
    fn from(health: Health) -> ModemSummary {
        let registration = health.describe_registration();
        let service_centre = health.smsc.as_ref().map(Address::masked);
        ModemSummary {
            model: health.model,
            sim: health.sim,
            registration,
            signal_dbm: health.signal_dbm,
            service_centre,
        }
    }
}

impl Report {
    pub(super) fn new(readiness: Readiness, clauses: Vec<TestResult>, teardown: TeardownResult) -> Report {
        // A confirmed submission takes precedence over the state that the modem reports.
        let capability = match (&teardown.results[..], readiness.capability) {
            _ if let Some(reason) = teardown.bench_error => SendCapability::No(reason),
            ([Ok(_), ..], _) => SendCapability::Yes,
            (_, SendCapability::No(reason)) => SendCapability::No(reason),
            ([Err(cause), ..], _) => {
                let reason = format!("the test message was not confirmed ({})", cause.in_words());
                // On the simulator this is one sampled fault.
                if teardown.side == Side::Real { SendCapability::No(reason) } else { SendCapability::Unknown(reason) }
            }
            ([], capability) => capability,
        };
        let (can_send, bench_error) = match capability {
            SendCapability::Yes => (Some(true), teardown.guard_denial),
            SendCapability::Unknown(_) => (None, teardown.guard_denial),
            SendCapability::No(reason) => (Some(false), Some(reason)),
        };
        let (verdict, exit, error) = match bench_error {
            Some(reason) => (Verdict::Error, Exit::BenchError, Some(reason)),
            None if clauses.iter().any(|test| test.result == TestStatus::Fail) => (Verdict::Fail, Exit::Failed, None),
            None if teardown.is_stopped => {
                (Verdict::Error, Exit::Interrupted, Some("stopped by a signal before the end".to_owned()))
            }
            None => (Verdict::Pass, Exit::Passed, None),
        };
        let modem = readiness.health.map(ModemSummary::from);
        Report { verdict, can_send, error, modem, clauses, real_submissions: 0, notes: teardown.notes, log: None, exit }
    }

    /// Turns a pass into an error, or else adds `reason` as a note.
    pub fn set_error(&mut self, exit: Exit, reason: String) {
        match self.verdict {
            Verdict::Pass => {
                self.verdict = Verdict::Error;
                self.exit = exit;
                self.error = Some(reason);
            }
            _ if self.error.as_ref() == Some(&reason) => {}
            _ => self.notes.push(reason),
        }
    }
}

/// The summary rows. The readiness and each test's result are printed as they become known.
impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [passed, failed, skipped] = [TestStatus::Pass, TestStatus::Fail, TestStatus::Skip]
            .map(|status| self.clauses.iter().filter(|test| test.result == status).count());
        let mut rows = vec![
            ("clauses", format!("{passed} passed, {failed} failed, {skipped} skipped")),
            ("spent", format_count(self.real_submissions, "real submission")),
        ];
        rows.push((
            "can send",
            self.can_send.map_or("not known", |can_send| if can_send { "yes" } else { "no" }).to_owned(),
        ));
        rows.extend(self.notes.iter().map(|note| ("note", note.clone())));
        rows.extend(self.log.iter().map(|log| ("log", log.display().to_string())));
        let reason = self.error.as_ref().map_or_default(|reason| format!(": {reason}"));
        rows.push(("verdict", format!("{}{reason}", self.verdict)));
        rows.into_iter().try_for_each(|(label, text)| write!(f, "\n{}", format_row(label, escape_control_chars(&text))))
    }
}

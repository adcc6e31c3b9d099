//! The verdict that a run stored in its log, which a later checker may not reach from the same events.

use std::collections::BTreeMap;
use std::path::Path;

use serde::Deserialize;

use crate::base::parse::InputError;
use crate::checker::summary::{Exit, Summary, Verdict};
use crate::checker::{CheckStatus, ExpectationResult, Property, Violation};
use crate::event::log::{Kind, LogFooter, LogHeader};

/// The part of a stored summary that depends on the checker. The writer omits empty lists, and the summary of a
/// check has no violations or properties.
#[derive(Deserialize)]
pub struct StoredVerdict {
    verdict: Verdict,
    error: Option<String>,
    duplicates: Option<u64>,
    #[serde(default)]
    violations: Vec<Violation>,
    #[serde(default)]
    properties: BTreeMap<Property, CheckStatus>,
    #[serde(default)]
    expectations: Vec<ExpectationResult>,
    #[serde(default)]
    notes: Vec<String>,
    #[serde(default, rename = "clauses")]
    conformance_results: Vec<ConformanceResult>,
}

#[derive(Deserialize)]
struct ConformanceResult {
    name: String,
    result: String,
}

impl StoredVerdict {
    /// Reads the `footer` of the log at `path`.
    pub fn from_footer(path: &Path, footer: &LogFooter) -> Result<StoredVerdict, InputError> {
        StoredVerdict::deserialize(&footer.summary).map_err(|error| {
            InputError::from_location(path.display(), format_args!("its `end` line cannot be read: {error}"))
        })
    }

    /// Whether the build that wrote the log had `property`, and applied it to the run.
    pub fn has_property(&self, property: Property) -> bool {
        self.properties.contains_key(&property)
    }

    /// Replaces the check results in `summary`, which this build computed from the events of the log with `header`.
    /// If another build wrote the log and its verdict differs, adds a note and returns the replaced verdict.
    pub fn apply_to(self, summary: &mut Summary, header: &LogHeader<'_>) -> Option<Verdict> {
        let is_comparable = header.kind != Kind::Check && !header.is_from_this_build();
        let rechecked_verdict = Some(summary.verdict).filter(|&verdict| is_comparable && verdict != self.verdict);
        let mut notes = self.notes;
        if let Some(verdict) = rechecked_verdict {
            let reason = describe_reason(summary).map_or_default(|reason| format!(" ({reason})"));
            notes.push(format!(
                "the run's own verdict is {}; the checker has changed since, and gives {verdict} for the same events{reason}",
                self.verdict
            ));
        }
        let failed_tests = self.conformance_results.iter().filter(|test| test.result == "fail");
        let failed_test_names: Vec<_> = failed_tests.map(|test| test.name.as_str()).collect();
        if !failed_test_names.is_empty() {
            notes.push(format!("the modem failed these conformance tests: {}", failed_test_names.join(", ")));
        }
        if header.kind != Kind::Check {
            summary.duplicates = self.duplicates;
        }
        summary.exit = match self.verdict {
            verdict if verdict == summary.verdict => summary.exit,
            Verdict::Pass => Exit::Passed,
            Verdict::Fail => Exit::Failed,
            Verdict::Error => Exit::BadInput,
        };
        summary.verdict = self.verdict;
        summary.error = self.error;
        summary.violations = self.violations;
        summary.properties = self.properties;
        summary.expectations = self.expectations;
        summary.notes = notes;
        rechecked_verdict
    }
}

fn describe_reason(summary: &Summary) -> Option<String> {
    let failed_property = summary.violations.first().map(|violation| violation.property.to_string());
    let failed_expectation = summary.expectations.iter().find(|expectation| expectation.result == CheckStatus::Fail);
    let failure = failed_property.or(failed_expectation.map(|expectation| expectation.expect.to_string()));
    failure.map(|name| format!("{name} fails")).or(summary.error.clone())
}

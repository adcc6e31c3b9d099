//! Violations of properties, and their collection during a scenario.

use std::collections::HashSet;
use std::fmt;

use serde::{Deserialize, Serialize};

use super::run_state::SubmittedPart;
use super::{Properties, Property};
use crate::base::rng::Seed;
use crate::base::text::escape_control_chars;
use crate::config::scenario::MessageId;

/// How many violations a summary lists.
pub const VIOLATIONS_KEPT: usize = 20;

/// One failure of a property. `Display` shows it with its trace.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Violation {
    /// The property that failed.
    pub property: Property,
    /// The seed of the scenario that shows it.
    pub seed: Seed,
    /// The message that it concerns.
    pub message: Option<MessageId>,
    /// What the sender claimed or did, and what the network has.
    pub detail: String,
    /// The trace: the message and the AT lines around it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub story: Vec<String>,
    /// The saved case that shows it, if the scenario was not random.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub case_file: Option<String>,
    /// The smallest case found that fails the same way, as the text of its file.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub shrunk: Option<String>,
    /// For an external program: whether the property held when the scenario was run again.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub flaky: Option<bool>,
}

impl Violation {
    pub(crate) fn new(property: Property, seed: Seed, message: Option<MessageId>, detail: String) -> Violation {
        Violation { property, seed, message, detail, story: Vec::new(), case_file: None, shrunk: None, flaky: None }
    }
}

impl fmt::Display for Violation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.case_file {
            Some(file) => write!(f, "{} failed in {}: ", self.property, escape_control_chars(file))?,
            None => write!(f, "{} failed with seed {}: ", self.property, self.seed)?,
        }
        if let Some(message) = self.message {
            write!(f, "message {message} ")?;
        }
        f.write_str(&escape_control_chars(&self.detail))?;
        f.write_str(match self.flaky {
            Some(true) => " (flaky: it did not recur in a second run)",
            Some(false) => " (confirmed by a second run)",
            None => "",
        })?;
        // The trace of a sender that failed has the same error as `detail`.
        let mut trace = self.story.iter().filter(|line| !line.ends_with(&self.detail));
        trace.try_for_each(|line| write!(f, "\n  {}", escape_control_chars(line)))
    }
}

/// The violations of one scenario.
#[derive(Debug, Default)]
pub struct ViolationLog {
    pub seed: Seed,
    pub enforced: Properties,
    /// The properties that have failed, enforced or not.
    pub failed: Properties,
    /// The properties with an entry in a [`SuspectedParts`].
    pub suspected: Properties,
    violations: Vec<Violation>,
}

impl ViolationLog {
    pub fn new(seed: Seed, enforced: Properties) -> ViolationLog {
        ViolationLog { seed, enforced, ..ViolationLog::default() }
    }

    /// Marks `property` as failed. `describe` completes a sentence about the message, and runs only if it is listed.
    #[cold]
    pub fn add_violation(&mut self, property: Property, message: Option<MessageId>, describe: impl FnOnce() -> String) {
        let is_first = self.failed.insert(property);
        if self.enforced.contains(property) && (is_first || self.violations.len() < VIOLATIONS_KEPT) {
            let violation = Violation::new(property, self.seed, message, describe());
            if message.is_none() || self.violations.last() != Some(&violation) {
                self.violations.push(violation);
            }
        }
    }

    pub fn count_violations(&self) -> usize {
        self.violations.len()
    }

    pub fn set_detail(&mut self, index: usize, detail: String) {
        self.violations[index].detail = detail;
    }

    /// Returns at most [`VIOLATIONS_KEPT`] violations, with at least one for each enforced property that has failed.
    pub fn take_violations(&mut self) -> Vec<Violation> {
        let mut violations = std::mem::take(&mut self.violations);
        // Other failures also stop progress and change the order, so these two are listed after their causes.
        violations
            .sort_by_key(|violation| (violation.property == Property::Fifo, violation.property == Property::Progress));
        while violations.len() > VIOLATIONS_KEPT {
            let is_repeat = |index: &usize| {
                violations[..*index].iter().any(|violation| violation.property == violations[*index].property)
            };
            let index = (0..violations.len()).rfind(is_repeat).unwrap_or(VIOLATIONS_KEPT);
            violations.remove(index);
        }
        violations
    }
}

/// Submissions that violate a property unless they are reattributed to another message.
#[derive(Debug, Default)]
pub struct SuspectedParts(Vec<(MessageId, u32)>);

impl SuspectedParts {
    #[cold]
    pub fn add_part(&mut self, property: Property, part: SubmittedPart, log: &mut ViolationLog) {
        log.suspected.insert(property);
        self.0.push((part.message, part.start));
    }

    /// Returns the message and start of each part that was not reattributed, in order and without repeats.
    pub fn list_unmoved(&self, moved_parts: &HashSet<(MessageId, u32)>) -> impl Iterator<Item = (MessageId, u32)> {
        let mut listed_parts = HashSet::new();
        self.0.iter().copied().filter(move |part| !moved_parts.contains(part) && listed_parts.insert(*part))
    }
}

//! The distinct failures of a sweep.

use std::fmt::{self, Formatter};

use serde::Serialize;

use super::text::write_table;
use crate::base::rng::Seed;
use crate::checker::{Property, Violation};

const GROUPS_LISTED: usize = 20;

/// The scenarios of a sweep that fail one property, and shrink to the same kinds of fault and the same conditions.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct FailureGroup {
    /// The property that failed.
    pub property: Property,
    /// The faults of the minimal case, in order.
    pub faults: Vec<String>,
    /// What else the minimal case needs: quirks, sections of the profile, or kinds of message.
    pub conditions: Vec<String>,
    /// The number of scenarios. Each counts once for each property that it fails.
    pub count: u64,
    /// The seed of a scenario that shows the failure.
    pub seed: Seed,
    /// The minimal case as the text of its file. It is `None` for the scenarios that could not be shrunk.
    pub case: Option<String>,
    /// The violation that the minimal case gives.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub violation: Option<Violation>,
    /// Why the case may not be minimal.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub warning: Option<String>,
    /// The name of the case that accepts this failure, which then does not fail the sweep.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub known: Option<String>,
    /// The kinds of fault and the conditions.
    #[serde(skip)]
    pub(crate) trigger_names: Vec<String>,
    /// The file that the case was saved in.
    #[serde(rename = "out", skip_serializing_if = "Option::is_none")]
    pub(crate) output_path: Option<String>,
}

impl FailureGroup {
    /// Returns the faults and conditions as a short text, such as `reply-lost, 7 × cms:42 (multipart)`.
    pub(crate) fn describe_faults(&self) -> String {
        let format_run = |run: &[String]| match run.len() {
            1 => run[0].clone(),
            count => format!("{count} × {}", run[0]),
        };
        let faults: Vec<_> = self.faults.chunk_by(|first, second| first == second).map(format_run).collect();
        let faults = match &self.case {
            None => "not shrunk".to_owned(),
            Some(_) if faults.is_empty() => "no fault".to_owned(),
            Some(_) => faults.join(", "),
        };
        if self.conditions.is_empty() { faults } else { format!("{faults} ({})", self.conditions.join(", ")) }
    }

    /// Returns the accepting case or the saved case, if there is one.
    pub(crate) fn describe_case_file(&self) -> Option<String> {
        self.known.as_ref().map(|name| format!("known: {name}")).or_else(|| self.output_path.clone())
    }
}

pub(super) fn write_failure_groups(f: &mut Formatter<'_>, groups: &[FailureGroup]) -> fmt::Result {
    if groups.is_empty() {
        return Ok(());
    }
    let has_case_files = groups.iter().any(|group| group.describe_case_file().is_some());
    let header = ["property", "minimal faults", "count", "seed", if has_case_files { "case" } else { "" }];
    let format_group = |group: &FailureGroup| {
        [
            group.property.to_string(),
            group.describe_faults(),
            group.count.to_string(),
            group.seed.to_string(),
            group.describe_case_file().unwrap_or_default(),
        ]
    };
    write_table(f, header, groups.iter().take(GROUPS_LISTED).map(format_group))?;
    if groups.len() > GROUPS_LISTED {
        writeln!(f, "and {} more, which --json lists", groups.len() - GROUPS_LISTED)?;
    }
    writeln!(f)
}

//! The scope of an exhaustive sweep, and what the sender did with each single fault.

use std::fmt::{self, Display, Formatter};

use serde::{Deserialize, Serialize};

use super::text::write_table;
use crate::base::text::format_count;
use crate::checker::Properties;
use crate::config::profile::Outcome;
use crate::event::State;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ExhaustiveSummary {
    /// The maximum length of a sequence.
    pub length: u32,
    /// The number of outcomes other than `ok`.
    pub fault_count: usize,
    /// The number of scenarios of the whole sweep, in all shards.
    pub scenario_count: u64,
    /// Sorted by fault, with the single occurrence first.
    pub results: Vec<FaultResult>,
}

/// The result of a scenario in which only the first message has faults, all equal to `fault`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FaultResult {
    pub fault: Outcome,
    /// Whether every submission of the message had the fault, or only the first.
    pub repeated: bool,
    /// The sender's verdict on the message.
    pub state: Option<State>,
    pub submissions: usize,
    pub duplicates: u64,
    /// The enforced properties that failed.
    pub violated: Properties,
}

impl ExhaustiveSummary {
    pub fn add_results(&mut self, results: Vec<FaultResult>) {
        self.results.extend(results);
        self.results.sort_by_key(|result| (result.fault, result.repeated));
    }

    /// `completed_count` is the number of scenarios that have run.
    pub fn describe_scope(&self, completed_count: u64) -> String {
        let sequences = match self.length {
            1 => format!("each of {}, once and repeated", format_count(self.fault_count, "fault")),
            length => format!(
                "every sequence of up to {length} of {}, and each repeated",
                format_count(self.fault_count, "fault")
            ),
        };
        match self.scenario_count {
            total if completed_count < total => {
                format!("only {completed_count} of the {total} scenarios for {sequences}")
            }
            _ => sequences,
        }
    }

    /// Returns a row for each fault: its name, its result once, and its result when repeated.
    pub fn format_rows(&self) -> impl Iterator<Item = [String; 3]> {
        self.results.chunk_by(|first, second| first.fault == second.fault).map(|results| {
            let format_cell = |repeated| {
                results.iter().find(|result| result.repeated == repeated).map_or_default(ToString::to_string)
            };
            [results[0].fault.to_string(), format_cell(false), format_cell(true)]
        })
    }

    pub(super) fn has_fault_table(&self) -> bool {
        self.length == 1 && !self.results.is_empty()
    }

    pub(super) fn write_fault_table(&self, f: &mut Formatter<'_>) -> fmt::Result {
        if !self.has_fault_table() {
            return Ok(());
        }
        write_table(f, ["fault", "once", "repeated"], self.format_rows())?;
        writeln!(f)
    }
}

impl Display for FaultResult {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        if !self.violated.is_empty() {
            let names: Vec<_> = self.violated.iter().map(|property| property.to_string()).collect();
            return write!(f, "FAILS {}", names.join(", "));
        }
        f.write_str(&self.state.map_or("no verdict".to_owned(), |state| state.to_string()))?;
        if self.submissions > 1 {
            write!(f, " after {}", format_count(self.submissions, "submission"))?;
        }
        if self.duplicates > 0 {
            write!(f, ", {}", format_count(self.duplicates, "duplicate"))?;
        }
        Ok(())
    }
}

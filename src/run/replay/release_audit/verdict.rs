//! Checks that the stored verdict follows from the stored check results, and that those do not contradict the events.

use std::collections::BTreeSet;

use serde_json::Value;

use super::Mismatch;
use crate::event::log::LogHeader;
use crate::event::{Event, Record};

const VERDICT_REASON: &str = "its verdict does not follow from its events and findings";
/// The properties that counted only if they were required. For the built-in sender, `fifo` always counted.
const OPTIONAL_PROPERTIES: [&str; 3] = ["at-most-once", "delivered", "fifo"];

#[derive(Default)]
pub struct VerdictAudit {
    /// Whether a bench error or a signal ended the run, which rules out a pass.
    has_ended_early: bool,
    /// The properties that a single event violates.
    violated_properties: BTreeSet<&'static str>,
}

impl VerdictAudit {
    pub fn handle_record(&mut self, record: &Record<'_>) {
        match record.event {
            Event::BenchError { .. } | Event::Stop {} => self.has_ended_early = true,
            Event::SenderFailure { .. } => _ = self.violated_properties.insert("settled"),
            Event::Malformed { .. } => _ = self.violated_properties.insert("protocol"),
            _ => {}
        }
    }

    pub fn verify_summary(&self, summary: &Value, header: &LogHeader<'_>) -> Result<(), Mismatch> {
        self.verify_properties(summary, header)?;
        self.verify_verdict(summary)
    }

    pub fn verify_verdict(&self, summary: &Value) -> Result<(), Mismatch> {
        let has_failed_expectation = get_elements(summary, "expectations").any(|entry| entry["result"] == "fail");
        let expected_verdict = if has_failed_expectation || get_elements(summary, "violations").next().is_some() {
            "fail"
        } else if self.has_ended_early || !summary["error"].is_null() {
            "error"
        } else {
            "pass"
        };
        compare_verdict(summary, expected_verdict)
    }

    fn verify_properties(&self, summary: &Value, header: &LogHeader<'_>) -> Result<(), Mismatch> {
        let rules = &header.run_config.rules;
        let stored_properties = summary["properties"].as_object().into_iter().flat_map(|properties| properties.keys());
        let reported_properties = get_elements(summary, "violations").filter_map(|entry| entry["property"].as_str());
        let names = stored_properties.map(String::as_str).chain(reported_properties.clone()).chain(["at-most-once"]);
        for name in names.chain(self.violated_properties.iter().copied()) {
            let is_required = rules.require.iter().any(|property| property.to_string() == name);
            let is_allowed = rules.allow.iter().any(|property| property.to_string() == name);
            let may_fail = is_allowed || OPTIONAL_PROPERTIES.contains(&name) && !is_required;
            let is_reported = reported_properties.clone().any(|property| property == name);
            let duplicate_count = summary["duplicates"].as_u64().filter(|_| name == "at-most-once");
            let is_proven_violated = self.violated_properties.contains(name) || duplicate_count > Some(0);
            let stored_status = &summary["properties"][name];
            let is_consistent = match stored_status.as_str() {
                Some("fail") => is_reported && duplicate_count != Some(0),
                Some("allowed") => !is_reported && may_fail && duplicate_count != Some(0),
                _ => !is_reported && !is_proven_violated,
            };
            if !is_consistent {
                return Err(Mismatch::new(VERDICT_REASON, &format!("property {name}"), stored_status, "differs"));
            }
        }
        Ok(())
    }
}

/// Checks the verdict in the `summary` of a check against its test results.
pub fn verify_check(summary: &Value) -> Result<(), Mismatch> {
    let expected_verdict = if !summary["error"].is_null() {
        "error"
    } else if get_elements(summary, "clauses").any(|entry| entry["result"] == "fail") {
        "fail"
    } else {
        "pass"
    };
    compare_verdict(summary, expected_verdict)
}

fn compare_verdict(summary: &Value, expected: &str) -> Result<(), Mismatch> {
    if summary["verdict"] == expected {
        return Ok(());
    }
    Err(Mismatch::new(VERDICT_REASON, "verdict", summary["verdict"].as_str().unwrap_or("missing"), expected))
}

fn get_elements<'a>(summary: &'a Value, key: &str) -> impl Iterator<Item = &'a Value> + Clone + use<'a> {
    summary[key].as_array().into_iter().flatten()
}

//! Detects a modified header or footer in a log of release 0.1.0, which has no checksum.
//!
//! The rules here describe what that release wrote. They must not follow later changes to the checker, and so they
//! use stored names and none of its code.

mod messages;
mod verdict;

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::Mismatch;
use crate::base::time::Span;
use crate::checker::LatencyHistogram;
use crate::event::log::{Kind, LogHeader};
use crate::event::{Event, Record, Side, Stage};
use crate::protocol::at::Cause;
use messages::MessageAudit;
use verdict::VerdictAudit;

const TOTALS_REASON: &str = "its totals do not match its events";

#[derive(Default)]
struct EventCounts {
    attempts: u64,
    submissions: u64,
    real_submissions: u64,
    confirmed_submissions: u64,
    causes: BTreeMap<String, u64>,
    real_causes: BTreeMap<String, u64>,
    outcomes: BTreeMap<String, u64>,
    recoveries: BTreeMap<String, u64>,
    latency: LatencyHistogram,
    real_latency: LatencyHistogram,
    is_last_submission_forwarded: bool,
}

pub struct ReleaseAudit<'a> {
    header: &'a LogHeader<'a>,
    counts: EventCounts,
    messages: MessageAudit<'a>,
    verdict: VerdictAudit,
}

impl<'a> ReleaseAudit<'a> {
    pub fn new(header: &'a LogHeader<'a>, message_count: usize) -> ReleaseAudit<'a> {
        ReleaseAudit {
            header,
            counts: EventCounts::default(),
            messages: MessageAudit::new(header, message_count),
            verdict: VerdictAudit::default(),
        }
    }

    pub fn handle_record(&mut self, record: &Record<'_>) {
        self.counts.handle_record(record);
        self.verdict.handle_record(record);
        if self.header.kind == Kind::Run {
            self.messages.handle_record(record);
        }
    }

    /// Compares the stored `summary` with the header and the events.
    pub fn verify_summary(&self, summary: &Value) -> Result<(), Mismatch> {
        verify_total(summary, "/seed", json!(self.header.seed))?;
        verify_total(summary, "/profile", json!(self.header.run_config.profile.name))?;
        if self.header.kind == Kind::Sweep {
            return verify_sweep_totals(summary);
        }
        verify_total(summary, "/real_submissions", json!(self.counts.real_submissions))?;
        if self.header.kind == Kind::Check {
            return verdict::verify_check(summary);
        }
        self.counts.verify_summary(summary, self.header.run_config.bench.is_some())?;
        verify_state_sum(summary, "")?;
        if self.header.run_config.bench.is_some() {
            verify_state_sum(summary, "/real")?;
        }
        if self.header.kind == Kind::Run {
            self.messages.verify_summary(summary)?;
        }
        self.verdict.verify_summary(summary, self.header)
    }
}

impl EventCounts {
    fn handle_record(&mut self, record: &Record<'_>) {
        match record.event {
            Event::Begin { .. } => self.attempts += 1,
            Event::Attempt { cause: Some(cause), .. } => increment_count(&mut self.causes, cause),
            Event::Submission { outcome, accepted, .. } => {
                self.is_last_submission_forwarded = accepted.is_none();
                if accepted.is_some() {
                    self.submissions += 1;
                    increment_count(&mut self.outcomes, outcome);
                }
            }
            Event::Fault { outcome, .. } => increment_count(&mut self.outcomes, outcome),
            Event::Recovery { step } => increment_count(&mut self.recoveries, step),
            Event::Answer { latency, .. } if !self.is_last_submission_forwarded => self.latency.record_delay(latency),
            Event::Billed { .. } => {
                self.submissions += 1;
                self.real_submissions += 1;
            }
            Event::Result { cause, stage, latency, .. } if record.side == Side::Real => {
                self.handle_real_result(cause, stage, latency);
            }
            _ => {}
        }
    }

    fn handle_real_result(&mut self, cause: Option<Cause>, stage: Stage, latency: Span) {
        match cause {
            None => self.confirmed_submissions += 1,
            Some(cause) if stage != Stage::Late => increment_count(&mut self.real_causes, cause),
            Some(_) => {}
        }
        if stage != Stage::Unsent && !matches!(cause, Some(Cause::Timeout | Cause::PortLost | Cause::Reboot)) {
            self.real_latency.record_delay(latency);
        }
    }

    fn verify_summary(&self, summary: &Value, has_real_modem: bool) -> Result<(), Mismatch> {
        verify_total(summary, "/attempts", json!(self.attempts))?;
        verify_total(summary, "/submissions", json!(self.submissions))?;
        verify_total(summary, "/causes", json!(self.causes))?;
        verify_total(summary, "/outcomes", json!(self.outcomes))?;
        verify_total(summary, "/recoveries", json!(self.recoveries))?;
        verify_total(summary, "/latency", format_percentiles(&self.latency))?;
        if has_real_modem {
            verify_total(summary, "/real/confirmed_submissions", json!(self.confirmed_submissions))?;
            verify_total(summary, "/real/causes", json!(self.real_causes))?;
            verify_total(summary, "/real/latency", format_percentiles(&self.real_latency))?;
        }
        Ok(())
    }
}

/// Checks the two copies of the totals in a sweep log against each other: the summary, and the data for merging.
fn verify_sweep_totals(summary: &Value) -> Result<(), Mismatch> {
    let results = &summary["shard"]["harvest"];
    verify_total(summary, "/digest", results["digest"].clone())?;
    for key in ["messages", "sent", "unreachable", "unknown", "skipped"] {
        verify_total(summary, &format!("/{key}"), results["totals"]["all"][key].clone())?;
    }
    for key in ["scenarios", "failed_scenarios", "attempts", "submissions", "duplicates", "causes", "outcomes"] {
        verify_total(summary, &format!("/{key}"), results["totals"][key].clone())?;
    }
    VerdictAudit::default().verify_verdict(summary)
}

fn increment_count(counts: &mut BTreeMap<String, u64>, key: impl ToString) {
    *counts.entry(key.to_string()).or_default() += 1;
}

fn format_percentiles(latency: &LatencyHistogram) -> Value {
    if latency.count_samples() == 0 {
        return Value::Null;
    }
    let [p50, p90, p99, max] = [0.5, 0.9, 0.99, 1.0].map(|quantile| latency.get_quantile(quantile).as_micros());
    json!({ "count": latency.count_samples(), "p50_us": p50, "p90_us": p90, "p99_us": p99, "max_us": max })
}

/// Checks that `summary` has the `expected` value at the JSON `pointer`. A missing value counts as null.
fn verify_total(summary: &Value, pointer: &str, expected: Value) -> Result<(), Mismatch> {
    let stored = summary.pointer(pointer).unwrap_or(&Value::Null);
    if *stored == expected {
        return Ok(());
    }
    Err(Mismatch::new(TOTALS_REASON, &pointer[1..].replace('/', "."), stored, expected))
}

/// Checks that the message states under the JSON pointer `prefix` add up to the number of messages.
fn verify_state_sum(summary: &Value, prefix: &str) -> Result<(), Mismatch> {
    let get_count = |state| summary.pointer(&format!("{prefix}/{state}")).and_then(Value::as_u64).unwrap_or(u64::MAX);
    let sum = ["sent", "unreachable", "unknown", "skipped"].map(get_count).into_iter().fold(0, u64::saturating_add);
    verify_total(summary, &format!("{prefix}/messages"), json!(sum))
}

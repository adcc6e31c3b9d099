//! Collects the identity of a run's modem, and the run's contribution to its group.

use std::collections::BTreeMap;

use serde::Serialize;

use super::{GroupBy, GroupStats, GroupTable, SIMULATED_GROUP};
use crate::base::text::escape_control_chars;
use crate::base::time::{Span, Time};
use crate::checker::Totals;
use crate::event::log::Kind;
use crate::event::{Event, Health, Record, Side, Stage};
use crate::protocol::at::Cause;
use crate::report::Redaction;
use crate::report::aggregate::SignalStats;
use crate::report::html::plot::format_date;
use crate::report::load::LogFile;

const SECONDS_PER_DAY: u64 = 86_400;
const UNKNOWN_GROUP: &str = "unknown";
/// Later changes of one imported log's group are ignored, which bounds memory.
const SEGMENTS_MAX: usize = 4096;

/// The strings have no control characters.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct ModemIdentity {
    /// The name in the rig file, or in the source of an import.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub modem: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub model: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub firmware: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub operator: Option<String>,
}

pub struct GroupCollector {
    /// It is empty for the simulator.
    pub identity: ModemIdentity,
    by: GroupBy,
    side: Side,
    /// An import can span months, so it is divided wherever its group changes. A run belongs to one group.
    is_import: bool,
    has_times: bool,
    start_seconds: Option<u64>,
    /// In days since 1970.
    day: Option<u64>,
    stats: GroupStats,
    /// The results before `stats`, by the name of their group.
    segments: BTreeMap<String, GroupStats>,
}

impl ModemIdentity {
    /// Returns the name of the modem, or else its model.
    pub fn get_label(&self) -> Option<&str> {
        self.modem.as_deref().or(self.model.as_deref())
    }
}

impl GroupCollector {
    pub fn new(log: &LogFile<'_>, by: GroupBy) -> GroupCollector {
        let bench = log.header.run_config.bench;
        let start_seconds = log.get_start_timestamp();
        GroupCollector {
            identity: ModemIdentity {
                modem: bench.and_then(|bench| bench.name).map(|name| name.to_string()),
                ..ModemIdentity::default()
            },
            by,
            side: log.header.run_config.get_modem_side(),
            is_import: log.header.kind == Kind::Import,
            has_times: log.header.has_times(),
            start_seconds,
            day: start_seconds.map(|seconds| seconds / SECONDS_PER_DAY),
            stats: GroupStats::default(),
            segments: BTreeMap::new(),
        }
    }

    #[inline]
    pub fn handle_record(&mut self, record: &Record<'_>) {
        if record.side != self.side {
            return;
        }
        match record.event {
            Event::Health { ref modem } if self.side == Side::Real => self.update_identity(modem),
            Event::Begin { .. } if self.is_import && self.by == GroupBy::Day => self.update_day(record.time),
            Event::Outcome { state, .. } if self.is_import => self.stats.states.add(state, false),
            Event::Result { cause, stage, latency, .. } if self.side == Side::Real => {
                // The driver reports a missing prompt after Ctrl-Z when it abandons a submission at the end of its run.
                let is_abandoned = stage == Stage::Submitted && cause == Some(Cause::NoPrompt);
                if stage != Stage::Late && cause != Some(Cause::Withheld) && !is_abandoned {
                    self.add_result(cause);
                }
                self.add_latency(latency, cause.is_none());
            }
            Event::Submission { outcome, .. } | Event::Fault { outcome, .. } => {
                self.add_result(outcome.get_observed_cause())
            }
            Event::Answer { success, latency } => self.add_latency(latency, success),
            _ => {}
        }
    }

    fn add_result(&mut self, cause: Option<Cause>) {
        self.stats.failures.add_result(cause.is_some());
        if let Some(cause) = cause {
            self.stats.causes.add(cause, 1);
        }
    }

    fn add_latency(&mut self, latency: Span, is_confirmed: bool) {
        if is_confirmed && self.has_times {
            self.stats.latency.record_delay(latency);
        }
    }

    fn update_identity(&mut self, health: &Health) {
        let update_value = |new_value: &Option<String>, old_value: &Option<String>| {
            new_value.as_deref().map(escape_control_chars).or_else(|| old_value.clone())
        };
        // Some modems report a serial number as their model.
        let model = health.model.as_deref().map(|model| Redaction::On.redact_text(model).into_owned());
        let identity = ModemIdentity {
            modem: self.identity.modem.clone(),
            model: update_value(&model, &self.identity.model),
            firmware: update_value(&health.firmware, &self.identity.firmware),
            operator: update_value(&health.operator, &self.identity.operator),
        };
        let old_name = self.get_group_name(&self.identity);
        if self.is_import && old_name.is_some() && old_name != self.get_group_name(&identity) {
            self.end_segment();
        }
        self.identity = identity;
        if let Some(dbm) = health.signal_dbm {
            self.stats.signal += SignalStats::from_sample(dbm);
        }
    }

    fn update_day(&mut self, now: Time) {
        let day = self.start_seconds.map(|seconds| (seconds + now.as_micros() / 1_000_000) / SECONDS_PER_DAY);
        if day != self.day {
            self.end_segment();
            self.day = day;
        }
    }

    fn get_group_name(&self, identity: &ModemIdentity) -> Option<String> {
        match self.by {
            GroupBy::Day => {
                let date = format_date((self.day? * SECONDS_PER_DAY) as f64);
                date.split(' ').next().map(str::to_owned)
            }
            _ if self.side == Side::Sim => Some(SIMULATED_GROUP.to_owned()),
            GroupBy::Modem => identity.get_label().map(str::to_owned),
            GroupBy::Firmware => identity.firmware.clone(),
            GroupBy::Operator => identity.operator.clone(),
        }
    }

    fn store_segment(&mut self) {
        self.stats.identities.insert(self.identity.clone());
        let name = self.get_group_name(&self.identity).unwrap_or_else(|| UNKNOWN_GROUP.to_owned());
        self.segments.entry(name).or_default().merge(&std::mem::take(&mut self.stats));
    }

    fn end_segment(&mut self) {
        if self.stats.failures.rate.trials > 0 && self.segments.len() < SEGMENTS_MAX {
            self.store_segment();
        }
    }

    /// Adds the run to `table`. `totals` are those of the whole run.
    pub fn add_to_table(mut self, table: &mut GroupTable, totals: &Totals, has_passed: bool) {
        if !self.is_import {
            self.stats.states = if self.side == Side::Real { totals.real } else { totals.all };
        }
        // The deliveries of a run with both routes are not the real modem's alone.
        if self.segments.is_empty() && (self.side == Side::Sim || totals.real.sent == totals.all.sent) {
            self.stats.deliveries = totals.deliveries;
        }
        self.store_segment();
        for (name, stats) in self.segments {
            table.add_stats(
                self.side,
                name,
                &GroupStats { run_count: 1, passed_run_count: has_passed.into(), ..stats },
            );
        }
    }
}

//! The part of the status that each modem has for itself.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Activity, Counters, ProblemKind, format_date, mask_numbers};
use crate::event::Health;
use crate::host::clock::format_current_date;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct WorkerStatus {
    #[serde(flatten)]
    pub activity: Activity,
    /// The conditions that currently prevent runs or a reload.
    pub problems: BTreeMap<ProblemKind, String>,
    pub modem: Option<ModemStatus>,
    pub budget: Option<BudgetStatus>,
    /// Since the daemon started.
    pub totals: Counters,
    /// The latest real run did not pass, or the port has been lost since.
    #[serde(default)]
    pub failing: bool,
    #[serde(default, rename = "receiver", skip_serializing_if = "std::ops::Not::not")]
    pub is_receiver: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ModemStatus {
    pub port: String,
    pub connected: bool,
    /// The time at which a run last updated the following fields.
    #[serde(rename = "seen")]
    pub updated_at: Option<String>,
    pub model: Option<String>,
    #[serde(default)]
    pub firmware: Option<String>,
    #[serde(default)]
    pub operator: Option<String>,
    pub sim: Option<String>,
    pub registration: Option<String>,
    pub registered: Option<bool>,
    pub signal_dbm: Option<i16>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct BudgetStatus {
    /// `None` if the budget file cannot be read.
    pub left: Option<u32>,
    pub per_day: u32,
    pub per_run: u32,
    pub pin_blocked: bool,
    /// Masked.
    pub recipients: Vec<String>,
}

/// One aspect of a modem's health.
pub struct HealthIndicator {
    pub label: &'static str,
    pub state: String,
    pub detail: String,
}

impl HealthIndicator {
    pub fn new(label: &'static str, state: Option<String>, detail: String) -> HealthIndicator {
        HealthIndicator { label, state: state.unwrap_or_else(|| "unknown".to_owned()), detail }
    }
}

impl ModemStatus {
    pub fn update_health(&mut self, health: &Health) {
        self.updated_at = Some(format_current_date());
        self.model = health.model.as_deref().map(mask_numbers);
        // The privacy filter has passed it, and masking would merge revisions that differ in their digits.
        self.firmware = health.firmware.clone();
        self.operator = health.operator.as_deref().map(mask_numbers);
        self.sim = health.sim.as_deref().map(mask_numbers);
        self.registration = Some(health.describe_registration().to_owned());
        self.registered = health.registration.map(|_| health.is_registered());
        self.signal_dbm = health.signal_dbm;
    }

    /// Returns the model and its firmware revision.
    pub fn describe_device(&self) -> Option<String> {
        Some(self.model.clone()? + &self.firmware.as_ref().map_or_default(|firmware| format!(" ({firmware})")))
    }
}

impl BudgetStatus {
    pub fn describe_remainder(&self) -> Option<String> {
        self.left.map(|count| format!("{count} of {} left", self.per_day))
    }

    pub fn make_indicator(&self) -> HealthIndicator {
        HealthIndicator::new("budget", self.describe_remainder(), format!("in any 24 hours; {} per run", self.per_run))
    }
}

impl WorkerStatus {
    /// Returns `None` if there is no modem.
    pub fn list_health_indicators(&self) -> Option<Vec<HealthIndicator>> {
        let (modem, budget) = self.modem.as_ref().zip(self.budget.as_ref())?;
        let connection = if modem.connected { "connected" } else { "absent" };
        let device = modem.describe_device().map_or_default(|device| format!("{device} at "));
        let operator = modem.operator.as_ref().map_or_default(|operator| format!("{operator}; "));
        let sim = if budget.pin_blocked {
            "PIN blocked until `gsmrig guard --reset-pin`".to_owned()
        } else {
            format!("SIM {}", modem.sim.as_deref().unwrap_or("unknown"))
        };
        let last_update = match &modem.updated_at {
            Some(date) => format!("as of {}", format_date(date)),
            None => "no real run yet".to_owned(),
        };
        let mut indicators = vec![
            HealthIndicator::new("modem", Some(connection.to_owned()), format!("{device}{}", modem.port)),
            HealthIndicator::new("network", modem.registration.clone(), operator + &sim),
            HealthIndicator::new("signal", modem.signal_dbm.map(|dbm| format!("{dbm} dBm")), last_update),
        ];
        indicators.extend((!self.is_receiver).then(|| budget.make_indicator()));
        Some(indicators)
    }
}

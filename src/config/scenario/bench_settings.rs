//! The rig file's settings that the driver of a real modem uses. A log stores them, so that it can be replayed.

use std::num::NonZeroU32;
use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};

use super::ModemName;
use crate::base::time::Span;
use crate::protocol::pdu::Address;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct BenchSettings {
    /// The `NAME` of `[modems.NAME]`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub name: Option<ModemName>,
    pub command_gap: Span,
    pub smsc: Option<Address>,
    /// The number of consecutive refusals that stops real sending.
    pub refusals: NonZeroU32,
    /// Whether the rig file has a `power_cycle` command. The command itself is never logged.
    pub power_cycle: bool,
    #[serde(default, skip_serializing_if = "TimeoutScale::is_default")]
    pub timeout_scale: TimeoutScale,
}

impl Default for BenchSettings {
    fn default() -> BenchSettings {
        BenchSettings {
            name: None,
            command_gap: Span::millis(20),
            smsc: None,
            refusals: const { NonZeroU32::new(6).unwrap() },
            power_cycle: false,
            timeout_scale: TimeoutScale::default(),
        }
    }
}

/// The modem that observes what arrives.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct ReceiverSettings {
    pub name: ModemName,
    /// The number of its SIM.
    pub number: Address,
    /// The number of the sending SIM, if the rig file gives it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub originator: Option<Address>,
    /// The timeout for outstanding arrivals after the last submission.
    pub delivery_wait: Span,
}

/// A factor for the driver's timeouts.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "f64")]
pub struct TimeoutScale(f64);

#[derive(Debug, thiserror::Error)]
#[error("`timeout_scale` must be from {min} to {max}, not {0}", min = TimeoutScale::RANGE.start(), max = TimeoutScale::RANGE.end())]
pub struct TimeoutScaleError(f64);

impl TimeoutScale {
    const RANGE: RangeInclusive<f64> = 0.1..=100.0;

    pub fn scale_timeout(self, timeout: Span) -> Span {
        Span::micros((timeout.as_micros() as f64 * self.0).round() as u64)
    }

    fn is_default(&self) -> bool {
        *self == TimeoutScale::default()
    }
}

impl Default for TimeoutScale {
    fn default() -> TimeoutScale {
        TimeoutScale(1.0)
    }
}

impl TryFrom<f64> for TimeoutScale {
    type Error = TimeoutScaleError;

    fn try_from(factor: f64) -> Result<TimeoutScale, TimeoutScaleError> {
        if TimeoutScale::RANGE.contains(&factor) { Ok(TimeoutScale(factor)) } else { Err(TimeoutScaleError(factor)) }
    }
}

//! The inputs of a run, apart from its seed and its messages.

use serde::{Deserialize, Serialize};

use crate::base::parse::named_enum;
use crate::base::time::Span;
use crate::config::profile::Profile;
use crate::config::rules::Rules;
use crate::config::scenario::{BenchSettings, Promises, ReceiverSettings, SenderSettings};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct RunConfig {
    pub profile: Profile,
    pub sender: SenderSettings,
    /// Set when the sender is not the built-in one.
    #[serde(rename = "outside", skip_serializing_if = "Option::is_none")]
    pub external_sender: Option<ExternalSenderInfo>,
    /// Set when a real modem takes part.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bench: Option<BenchSettings>,
    /// Set when a second modem observes what arrives.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub receiver: Option<Box<ReceiverSettings>>,
    pub rules: Rules,
    /// Set when gsmrig runs the sender as an external program. Logs of release 0.1.0 do not have it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub timing: Option<ExternalTiming>,
}

named_enum! {
    /// The clock that an external program runs on.
    pub enum ClockKind as "clock" {
        Virtual,
        Wall,
    }
}

/// The flags that decide how time passes for an external program.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct ExternalTiming {
    pub clock: ClockKind,
    pub speed: u32,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub deadline: Option<Span>,
    pub observe_for: Span,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ExternalSenderInfo {
    /// A label for output. It is never executed.
    pub name: String,
    pub promises: Promises,
    /// The sender chooses its own messages. Those of the scenario are placeholders, which give their number and faults.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub chooses_messages: bool,
    /// It is known to report inbound messages, so `receive-once` applies even if it reports none.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub reports_inbound: bool,
}

impl ExternalSenderInfo {
    /// The name of the client of `serve`. Logs store it, and it is what identifies those of `serve`.
    pub const SERVED_NAME: &str = "whoever connects";

    /// Returns whether the sender gets its messages from the scenario, so that any other submission is unexpected.
    pub fn takes_scenario_messages(&self) -> bool {
        !self.chooses_messages && self.name != Self::SERVED_NAME
    }
}

impl RunConfig {
    /// Returns whether the sender is an external program under virtual time.
    pub fn uses_virtual_time(&self) -> bool {
        self.timing.is_some_and(|timing| timing.clock == ClockKind::Virtual)
    }

    /// Returns whether the run has `arrival` events, from loop-back or from a receiver.
    #[inline]
    pub fn observes_arrivals(&self) -> bool {
        self.sender.loopback || self.receiver.is_some()
    }

    /// Returns whether the run has `arrival` or `report` events.
    #[inline]
    pub fn tracks_delivery(&self) -> bool {
        self.sender.tracks_delivery() || self.receiver.is_some()
    }

    #[inline]
    pub fn sender_chooses_messages(&self) -> bool {
        self.external_sender.as_ref().is_some_and(|sender| sender.chooses_messages)
    }

    pub fn get_promises(&self) -> Promises {
        self.external_sender.as_ref().map_or(self.sender.get_promises(), |external| external.promises)
    }

    /// Returns how long the sender must wait for a result, in modem time: its declared timeout, or else the longest
    /// latency of an `ok` result.
    pub fn get_result_timeout(&self) -> Span {
        let declared = self.get_promises().timeout;
        if declared.is_zero() { self.profile.send.latency.get_maximum() } else { declared }
    }
}

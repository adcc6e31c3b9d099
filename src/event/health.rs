//! The status that a modem reports: its model, firmware, SIM, operator, registration, signal and SMSC.

use serde::{Deserialize, Serialize};

use crate::protocol::pdu::Address;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Health {
    pub model: Option<String>,
    /// The response to `+CPIN?`.
    pub sim: Option<String>,
    /// The best status among `+CREG`, `+CGREG` and `+CEREG`.
    pub registration: Option<u8>,
    pub signal_dbm: Option<i16>,
    pub smsc: Option<Address>,
    /// The response to `+CGMR`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub firmware: Option<String>,
    /// The name or the MCC and MNC of the network, from `+COPS?`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub operator: Option<String>,
}

impl Health {
    pub fn is_registered(&self) -> bool {
        matches!(self.registration, Some(1 | 5 | 6 | 7 | 9 | 10))
    }

    /// Returns the name of the registration status of 3GPP TS 27.007.
    pub fn describe_registration(&self) -> &'static str {
        match self.registration {
            Some(1 | 6 | 9) => "registered",
            Some(5 | 7 | 10) => "roaming",
            Some(0) => "not registered",
            Some(2) => "searching",
            Some(3) => "denied",
            Some(8) => "emergency calls only",
            _ => "unknown",
        }
    }

    /// Describes the preconditions of a submission: SIM, registration, signal and SMSC.
    pub fn describe_preconditions(&self) -> String {
        format!(
            "SIM: {}; registration: {}; signal: {}; service centre: {}",
            self.sim.as_deref().unwrap_or("unknown"),
            self.describe_registration(),
            self.signal_dbm.map_or("unknown".to_owned(), |dbm| format!("{dbm} dBm")),
            if self.smsc.is_some() { "set" } else { "not reported" },
        )
    }
}

//! The network services besides SMS: voice calls and USSD.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{deserialize_distinct_recipients, is_default};
use crate::base::parse::named_enum;
use crate::base::rng::Probability;
use crate::base::time::Span;
use crate::protocol::pdu::Address;

named_enum! {
    /// What the called party does with an outgoing call.
    pub enum CallResult as "call result" {
        Answered,
        Busy,
        NoAnswer,
        /// The call is not set up, as when the modem is not registered.
        NoCarrier,
    }
}

/// `[calls]`: the results of outgoing voice calls, and the incoming ones.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct CallConfig {
    #[serde(skip_serializing_if = "is_default")]
    pub busy: Probability,
    #[serde(skip_serializing_if = "is_default")]
    pub no_answer: Probability,
    /// The time from dialling to the answer.
    pub answer_after: Span,
    /// The time from dialling to `NO ANSWER`.
    pub ring_timeout: Span,
    /// The time from the answer until the other party ends the call. It also applies to an incoming call.
    pub duration: Span,
    /// The result of every call to each of these numbers.
    #[serde(skip_serializing_if = "BTreeMap::is_empty", deserialize_with = "deserialize_distinct_recipients")]
    pub recipients: BTreeMap<Address, CallResult>,
    /// Calls to the SIM. `at` counts from the start of the run.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub incoming: Vec<IncomingCall>,
}

impl Default for CallConfig {
    fn default() -> CallConfig {
        CallConfig {
            busy: Probability::default(),
            no_answer: Probability::default(),
            answer_after: Span::secs(5),
            ring_timeout: Span::secs(40),
            duration: Span::secs(60),
            recipients: BTreeMap::new(),
            incoming: Vec::new(),
        }
    }
}

/// A voice call to the simulated SIM.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct IncomingCall {
    /// `None` if the caller withholds the number.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub from: Option<Address>,
    #[serde(default, skip_serializing_if = "Span::is_zero")]
    pub at: Span,
    /// How long it rings if it is not answered.
    #[serde(default = "get_default_ring_duration")]
    pub lasts: Span,
}

fn get_default_ring_duration() -> Span {
    Span::secs(30)
}

/// `[ussd]`: the network's responses to USSD requests.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct UssdConfig {
    pub delay: Span,
    /// By request. The key of a menu selection is that of its menu, a space and the selection: `*123# 1`.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub responses: BTreeMap<String, String>,
}

impl Default for UssdConfig {
    fn default() -> UssdConfig {
        UssdConfig { delay: Span::secs(2), responses: BTreeMap::new() }
    }
}

impl UssdConfig {
    /// Returns `None` if the network does not support `request`. With no `responses`, it supports every request.
    pub fn get_response(&self, request: &str) -> Option<&str> {
        let default_response = self.responses.is_empty().then_some("Your balance is 10.00");
        self.responses.get(request).map(String::as_str).or(default_response)
    }

    /// Whether the response to `request` is a menu, after which the session stays open.
    pub fn has_selections(&self, request: &str) -> bool {
        self.responses.keys().any(|key| key.strip_prefix(request).is_some_and(|suffix| suffix.starts_with(' ')))
    }
}

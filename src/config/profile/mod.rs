//! Profiles: the fault model of a run. `docs/profiles.md` describes each key.

mod behavior;
mod command_override;
mod command_rule;
mod distribution;
mod latency;
mod load;
mod outcome;
mod quirk;
mod services;

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::num::NonZeroU32;

use serde::{Deserialize, Deserializer, Serialize};

pub use behavior::{Functionality, MessageStore, ModemBehavior, PreloadedMessage};
pub use command_override::CommandOverride;
pub use command_rule::{CommandAction, CommandRule, Parameter};
pub use distribution::OutcomeDistribution;
pub use latency::Latency;
pub use load::BUILT_IN_PROFILES;
pub use outcome::{CrashPoint, LastingFault, Outcome, OutcomeKind, PromptFault, ReferenceFormat, SubmitResponse};
pub use quirk::{QUIRK_OUTCOME_ONE_IN, Quirk, Quirks};
pub use services::{CallConfig, CallResult, IncomingCall, UssdConfig};

use crate::base::parse::{UniqueKeyMap, named_enum};
use crate::base::rng::{Probability, Rng, RngStream, Seed};
use crate::base::time::Span;
use crate::config::numbering::CountryCode;
use crate::protocol::pdu::Address;

/// The factors by which swarm testing scales `fault_runs`.
const SWARM_FAULT_RUN_WEIGHTS: [f64; 4] = [0.0, 0.0, 1.0, 3.0];

/// A fault model: the outcomes of submissions, the simulated modem, and which messages go to a real modem.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Profile {
    /// The name in summaries: the built-in name, or the file's stem.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub(crate) name: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub(crate) description: String,
    #[serde(skip_serializing)]
    extends: Option<String>,
    /// How many real submissions its rates were estimated from. A drift test allows for their uncertainty.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) fitted_from: Option<NonZeroU32>,
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) route: Routing,
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) send: SendConfig,
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) modem: ModemConfig,
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) sim: SimCard,
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) network: Network,
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) delivery: Delivery,
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) calls: CallConfig,
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) ussd: UssdConfig,
}

pub fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

named_enum! {
    #[derive(Default)]
    pub enum RouteMode as "route mode" {
        #[default]
        Sim,
        Real,
        Alternate,
        Blend,
        Overlay,
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Routing {
    pub mode: RouteMode,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub real_share: Option<Probability>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub real: Option<NonZeroU32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sim: Option<u32>,
}

impl RouteMode {
    /// Whether every message is meant for the real modem, so that none may fall back to the simulator.
    pub fn is_all_real(self) -> bool {
        matches!(self, RouteMode::Real | RouteMode::Overlay)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct SendConfig {
    pub latency: Latency,
    /// Swarm testing: each seed disables some faults, quirks and line effects, and reweights the other faults.
    #[serde(skip_serializing_if = "is_default")]
    pub swarm: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub outcomes: OutcomeDistribution,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bursts: Option<Bursts>,
    /// The fraction of messages of which every submission gets a fault, until the sender gives up.
    #[serde(skip_serializing_if = "is_default")]
    pub fault_runs: Probability,
    /// The outcomes of the first submissions of a run, whichever messages they belong to.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub sequence: Vec<Outcome>,
}

impl Default for SendConfig {
    fn default() -> SendConfig {
        SendConfig {
            latency: Latency::from_fixed_delay(Span::secs(3)),
            swarm: false,
            outcomes: OutcomeDistribution::default(),
            bursts: None,
            fault_runs: Probability::default(),
            sequence: Vec::new(),
        }
    }
}

impl SendConfig {
    /// Whether `fault_runs` or `sequence` may replace a drawn outcome.
    pub fn has_outcome_overrides(&self) -> bool {
        self.fault_runs.get() > 0.0 || !self.sequence.is_empty()
    }

    /// Returns the outcomes other than `ok` in `sequence`, `outcomes` and `bursts`.
    pub fn list_faults(&self) -> impl Iterator<Item = Outcome> {
        let distributions = [&self.outcomes].into_iter().chain(self.bursts.iter().map(|bursts| &bursts.outcomes));
        let drawn_outcomes = distributions.flat_map(|distribution| distribution.iter().map(|(outcome, _)| outcome));
        self.sequence.iter().copied().chain(drawn_outcomes).filter(|&outcome| outcome != Outcome::Ok)
    }

    /// Replaces each outcome for which `is_removed` is true with `ok`.
    pub fn remove_outcomes(&mut self, is_removed: impl Fn(Outcome) -> bool) {
        let map_outcome = |outcome| if is_removed(outcome) { Outcome::Ok } else { outcome };
        self.outcomes = self.outcomes.map_outcomes(map_outcome);
        if let Some(bursts) = &mut self.bursts {
            bursts.outcomes = bursts.outcomes.map_outcomes(map_outcome);
        }
        for outcome in &mut self.sequence {
            *outcome = map_outcome(*outcome);
        }
    }

    /// Removes all faults and keeps the latency.
    pub fn clear_faults(&mut self) {
        *self = SendConfig { latency: self.latency, ..SendConfig::default() };
    }
}

/// A two-state Markov chain. Before each submission, a burst starts with probability `enter` or ends with `leave`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Bursts {
    pub enter: Probability,
    pub leave: Probability,
    pub outcomes: OutcomeDistribution,
}

named_enum! {
    #[derive(Default)]
    pub enum MessageMode as "message mode" {
        #[default]
        Pdu,
        Text,
    }
}

named_enum! {
    /// What a modem does with input while it is busy.
    #[derive(Default)]
    pub enum BusyInput as "busy-input policy" {
        #[default]
        Discard,
        Queue,
    }
}

named_enum! {
    /// Selects the modem's identity, banner, URCs and proprietary commands.
    #[derive(Default)]
    pub enum Vendor as "vendor" {
        #[default]
        Generic,
        Sim800,
        Sim7600,
        Quectel,
        Huawei,
        Ublox,
        Wavecom,
        A7670,
        Bg95,
        Telit,
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ModemConfig {
    #[serde(skip_serializing_if = "is_default")]
    pub vendor: Vendor,
    #[serde(skip_serializing_if = "is_default")]
    pub quirks: Quirks,
    /// The mode after a restart.
    #[serde(skip_serializing_if = "is_default")]
    pub reboot_mode: MessageMode,
    #[serde(skip_serializing_if = "is_default")]
    pub busy_input: BusyInput,
    /// The mean interval between periodic URCs.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub chatter: Option<Span>,
    /// The probability of line noise before each line.
    #[serde(skip_serializing_if = "is_default")]
    pub noise: Probability,
    #[serde(skip_serializing_if = "is_default")]
    pub split_reads: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub baud: Option<NonZeroU32>,
    /// The modem overwrites the TP-MR of each PDU with its own counter, so TP-RD rejects no retry of the host's.
    #[serde(skip_serializing_if = "is_default")]
    pub replaces_reference: bool,
    /// The first entry that matches a command answers it.
    #[serde(skip_serializing_if = "Vec::is_empty", deserialize_with = "command_override::deserialize_overrides")]
    pub commands: Vec<CommandOverride>,
}

named_enum! {
    #[derive(Default)]
    pub enum SimState as "SIM state" {
        #[default]
        Ready,
        /// Locked, and the built-in sender has the right PIN.
        Pin,
        /// Locked, and the built-in sender has a wrong PIN.
        WrongPin,
        Puk,
        Absent,
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct SimCard {
    pub state: SimState,
    /// Never serialized, because it may be a real SIM's PIN.
    #[serde(skip_serializing)]
    pub pin: String,
    pub tries: u8,
    pub slots: u8,
}

impl Default for SimCard {
    fn default() -> SimCard {
        SimCard { state: SimState::Ready, pin: "1234".to_owned(), tries: 3, slots: 30 }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Network {
    #[serde(skip_serializing_if = "is_default")]
    pub country_code: CountryCode,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub outages: Vec<Outage>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rate_limit: Option<RateLimit>,
    /// How many parts the network accepts before it refuses all further ones.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub credit: Option<u32>,
    /// The outcome of every submission to each of these numbers.
    #[serde(skip_serializing_if = "BTreeMap::is_empty", deserialize_with = "deserialize_distinct_recipients")]
    pub recipients: BTreeMap<Address, Outcome>,
}

fn deserialize_distinct_recipients<'de, D: Deserializer<'de>, T: Deserialize<'de>>(
    deserializer: D,
) -> Result<BTreeMap<Address, T>, D::Error> {
    UniqueKeyMap::deserialize(deserializer).map(|table| table.0)
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Outage {
    pub at: Span,
    pub lasts: Span,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RateLimit {
    pub submissions: NonZeroU32,
    pub per: Span,
}

/// The delay and the fault probabilities of each accepted part's delivery.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Delivery {
    pub delay: Latency,
    pub loss: Probability,
    pub duplication: Probability,
    pub corruption: Probability,
    pub report_loss: Probability,
    /// The time from a part's delivery to its status report. Reports with different delays overtake each other.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub report_delay: Option<Latency>,
    #[serde(skip_serializing_if = "is_default")]
    pub report_duplication: Probability,
}

impl Default for Delivery {
    fn default() -> Delivery {
        let zero = Probability::default();
        Delivery {
            delay: Latency::from_fixed_delay(Span::secs(4)),
            loss: zero,
            duplication: zero,
            corruption: zero,
            report_loss: zero,
            report_delay: None,
            report_duplication: zero,
        }
    }
}

impl Profile {
    /// Returns this profile with every message routed to the simulator.
    pub(crate) fn into_simulated(self) -> Profile {
        Profile { route: Routing::default(), ..self }
    }

    /// Returns the profile for `seed`: with `swarm`, some faults, quirks and line effects are disabled.
    pub(crate) fn resolve_for_seed(&self, seed: Seed) -> Cow<'_, Profile> {
        if !self.send.swarm {
            return Cow::Borrowed(self);
        }
        let mut rng = Rng::new(seed, RngStream::Swarm);
        let outcomes = self.send.outcomes.sample_swarm(&mut rng);
        let bursts = self.send.bursts.as_ref().filter(|_| rng.sample_one_in(2)).cloned();
        let modem = ModemConfig {
            quirks: self.modem.quirks.sample_subset(&mut rng),
            reboot_mode: *rng.choose_item(&[self.modem.reboot_mode, MessageMode::Pdu]),
            chatter: self.modem.chatter.filter(|_| rng.sample_one_in(3)),
            noise: *rng.choose_item(&[self.modem.noise, Probability::default()]),
            split_reads: rng.sample_one_in(4) && self.modem.split_reads,
            commands: self.modem.commands.clone(),
            ..self.modem
        };
        let fault_runs = self.send.fault_runs.get() * rng.choose_item(&SWARM_FAULT_RUN_WEIGHTS);
        let send = SendConfig {
            latency: self.send.latency,
            swarm: false,
            outcomes,
            bursts,
            fault_runs: fault_runs.min(1.0).try_into().unwrap_or_default(),
            sequence: self.send.sequence.clone(),
        };
        Cow::Owned(Profile {
            route: self.route,
            send,
            modem,
            sim: self.sim.clone(),
            network: self.network.clone(),
            delivery: self.delivery,
            calls: self.calls.clone(),
            ussd: self.ussd.clone(),
            ..Profile::default()
        })
    }

    /// Whether a submission can get a `crash` outcome from this profile.
    pub(crate) fn has_crashes(&self) -> bool {
        self.send.list_faults().chain(self.network.recipients.values().copied()).any(Outcome::is_crash)
    }

    /// Returns a profile with no fault, quirk or random delay, whose modem has the same commands and settings.
    pub(crate) fn to_fault_free(&self) -> Profile {
        let modem = ModemConfig {
            quirks: Quirks::default(),
            chatter: None,
            noise: Probability::default(),
            split_reads: false,
            ..self.modem.clone()
        };
        Profile {
            name: self.name.clone(),
            send: SendConfig { latency: Latency::from_fixed_delay(self.send.latency.median), ..SendConfig::default() },
            modem,
            network: Network { country_code: self.network.country_code, ..Network::default() },
            calls: self.calls.clone(),
            ussd: self.ussd.clone(),
            ..Profile::default()
        }
    }

    /// Whether the results of different messages are independent, which determines the sampling unit of statistics.
    pub(crate) fn is_memoryless(&self) -> bool {
        !self.send.swarm
            && self.send.bursts.is_none()
            && !self.send.has_outcome_overrides()
            && !self.send.outcomes.iter().any(|(outcome, _)| outcome.affects_later_messages())
            && self.network == Network { country_code: self.network.country_code, ..Network::default() }
            && is_default(&self.modem.quirks)
            && self.route.mode == RouteMode::Sim
    }
}

//! The value types of event fields. Logs store their names, so a renamed item needs `#[serde(rename)]`.

use serde::{Deserialize, Serialize};

use crate::base::parse::named_enum;
use crate::base::time::Time;
use crate::config::profile::RouteMode;
use crate::config::run_config::RunConfig;
use crate::config::scenario::{MessageId, TextRange};
use crate::protocol::pdu::{Address, Concat};

named_enum! {
    /// The modem at which an event occurred.
    #[derive(Default)]
    pub enum Side as "side" {
        #[default]
        Sim,
        Real,
        /// The dialogue with the receiving modem. Its `arrival` events have the side of their submission.
        Receiver,
    }
}

impl RunConfig {
    /// Returns the side of the modem that the run tests.
    pub fn get_modem_side(&self) -> Side {
        if self.bench.is_some() { Side::Real } else { Side::Sim }
    }

    /// Returns the modem that the sender is connected to.
    pub fn get_sender_side(&self) -> Side {
        let is_direct =
            self.bench.is_some() && self.profile.route.mode == RouteMode::Real && self.external_sender.is_none();
        if is_direct { Side::Real } else { Side::Sim }
    }
}

named_enum! {
    /// The result of one attempt at a message.
    pub enum AttemptResult as "result" {
        /// The modem returned a reference for every part.
        Sent,
        /// The current part was certainly not sent.
        Refused,
        /// The current part may have been sent.
        Unknown,
    }
}

named_enum! {
    /// The final state of a message, as its sender claims it.
    pub enum State as "state" {
        /// The network has every part.
        Sent,
        /// The sender stopped retrying, and the network certainly lacks a part.
        Unreachable,
        /// The sender stopped retrying, and the network may have every part.
        Unknown,
        /// The run ended before the first attempt.
        Skipped,
    }
}

named_enum! {
    /// An action of the driver to restore a working modem.
    pub enum RecoveryStep as "recovery step" {
        LeavePrompt,
        Probe,
        Initialise,
        Reopen,
        ResetRadio,
        PowerCycle,
        AwaitSim,
        AwaitNetwork,
        SkipForeignReply,
        NameServiceCentre,
        EnableRadio,
        SelectOperator,
        OmitPrompt,
    }
}

named_enum! {
    /// The point of a submission at which its result arrived.
    pub enum Stage as "stage" {
        /// Before Ctrl-Z, so nothing was sent.
        Unsent,
        /// After Ctrl-Z.
        Submitted,
        /// After the driver had reported another result for the same submission.
        Late,
    }
}

/// The guard's response to a request for a billed submission or a PIN attempt.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum GuardDecision {
    #[serde(rename = "go")]
    Allow,
    WaitUntil(Time),
    /// Refuses this message, but not later ones.
    Drop,
    /// Refuses all further requests, for this reason.
    Stop(String),
}

/// A command to the driver of the real modem in a hybrid run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum ProxyCommand {
    Submit {
        /// In hex.
        pdu: String,
        message: Option<MessageId>,
        #[serde(rename = "piece")]
        text_range: Option<TextRange>,
    },
    /// Waits for outstanding deliveries, and then closes.
    Finish,
    Close,
    /// Ends real sending, for this reason.
    #[serde(rename = "give-up")]
    Abort(String),
    ListenForReports,
}

/// The content of a submission that is not part of any queued message.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct UnmatchedPart {
    pub to: Address,
    pub text: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub concat: Option<Concat>,
}

//! The events of a run. They are the only input of the property checker, the totals, the digest and the log.

pub mod attempts;
mod bytes;
pub mod digest;
mod display_failure;
mod health;
pub mod log;
mod sink;
mod values;

use std::borrow::Cow;
use std::mem::{Discriminant, discriminant};

use serde::{Deserialize, Serialize};

pub use bytes::WireBytes;
pub use display_failure::DisplayFailure;
pub use health::Health;
pub use sink::EventSink;
pub use values::{AttemptResult, GuardDecision, ProxyCommand, RecoveryStep, Side, Stage, State, UnmatchedPart};

use crate::base::time::{Span, Time, as_micros};
use crate::config::profile::{CallResult, Outcome};
use crate::config::scenario::{Boundary, Message, MessageId, TextRange};
use crate::protocol::at::Cause;
use crate::protocol::pdu::{Address, ReportStatus};

/// The `command` of an `Event::Control` that starts an outage. All others drive the reset or power pin.
pub const OUTAGE_COMMAND: &str = "outage";

/// An event with its time and side.
#[derive(Clone, Debug, PartialEq)]
pub struct Record<'a> {
    pub time: Time,
    pub side: Side,
    pub event: Event<'a>,
}

/// A record that borrows its event. The event is not moved, so inlined code is specialized for its variant.
#[derive(Clone, Copy, Debug)]
pub struct RecordRef<'a> {
    pub time: Time,
    pub side: Side,
    pub event: &'a Event<'a>,
    variant: Discriminant<Event<'a>>,
}

impl<'a> RecordRef<'a> {
    #[inline(always)]
    pub fn new(time: Time, side: Side, event: &'a Event<'a>) -> RecordRef<'a> {
        RecordRef { time, side, event, variant: discriminant(event) }
    }

    /// Returns the record unchanged. After a call or a store, the optimizer no longer knows the variant of the event. This
    /// assertion restores that knowledge, so that the next `match` compiles to one arm.
    #[inline(always)]
    pub fn assert_variant(self) -> RecordRef<'a> {
        assert!(discriminant(self.event) == self.variant);
        self
    }
}

/// `docs/logs.md` describes each event for users. Logs store the names of the variants and fields, so a renamed one
/// needs `#[serde(rename)]`. A new field is an `Option` that is omitted when `None`; see also `digest::events`.
#[repr(u8)]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Event<'a> {
    /// The sender receives a message.
    Queued {
        message: MessageId,
    },
    /// Bytes from the modem.
    Rx {
        bytes: WireBytes<'a>,
    },
    /// The sender's timer has expired.
    Timer {},
    PortLost {},
    PortOpened {},
    /// A signal requests the end of the run.
    Stop {},
    /// No further message will be queued.
    AllQueued {},

    /// Bytes to the modem.
    Tx {
        bytes: WireBytes<'a>,
    },
    /// An attempt starts.
    Begin {
        message: MessageId,
        attempt: u32,
    },
    /// An attempt ends.
    Attempt {
        message: MessageId,
        attempt: u32,
        result: AttemptResult,
        #[serde(skip_serializing_if = "Option::is_none")]
        cause: Option<Cause>,
    },
    /// A late reply resolves the unknown result of an attempt.
    Revised {
        message: MessageId,
        attempt: u32,
        #[serde(skip_serializing_if = "Option::is_none")]
        cause: Option<Cause>,
    },
    /// The sender claims the final state of a message.
    Outcome {
        message: MessageId,
        state: State,
        attempts: u32,
    },
    /// The result that the driver read from a real modem for one part.
    Result {
        #[serde(skip_serializing_if = "Option::is_none")]
        message: Option<MessageId>,
        #[serde(skip_serializing_if = "Option::is_none")]
        reference: Option<u8>,
        #[serde(skip_serializing_if = "Option::is_none")]
        cause: Option<Cause>,
        stage: Stage,
        #[serde(rename = "latency_us", with = "as_micros")]
        latency: Span,
    },
    Recovery {
        step: RecoveryStep,
    },
    Health {
        modem: Box<Health>,
    },
    /// A part arrives at the SIM's own number, or at the receiver.
    Arrival {
        message: MessageId,
        #[serde(rename = "piece")]
        text_range: TextRange,
        intact: bool,
        #[serde(rename = "delay_us", with = "as_micros")]
        delay: Span,
    },
    /// A final status report.
    Report {
        message: MessageId,
        #[serde(rename = "piece")]
        text_range: TextRange,
        status: ReportStatus,
        #[serde(rename = "delay_us", with = "as_micros")]
        delay: Span,
    },
    /// Arrivals cannot be observed, so their absence proves nothing.
    #[serde(rename = "inbox-blind")]
    InboxUnobservable {
        #[serde(rename = "why")]
        reason: String,
    },
    /// A bench error from the modem, the SIM or the guard ends the run.
    #[serde(rename = "trouble")]
    BenchError {
        #[serde(rename = "why")]
        reason: String,
    },

    /// The simulated modem receives a part.
    Submission {
        #[serde(skip_serializing_if = "Option::is_none")]
        message: Option<MessageId>,
        #[serde(rename = "piece", skip_serializing_if = "Option::is_none")]
        text_range: Option<TextRange>,
        route: Side,
        outcome: Outcome,
        /// Whether the network has the part. It is `None` if the part was forwarded to the real modem.
        #[serde(skip_serializing_if = "Option::is_none")]
        accepted: Option<bool>,
        #[serde(skip_serializing_if = "Option::is_none")]
        boundary: Option<Boundary>,
        /// The content, if it is not part of a queued message.
        #[serde(rename = "stray", skip_serializing_if = "Option::is_none")]
        unmatched_part: Option<Box<UnmatchedPart>>,
        /// Set if a phone would not display the part.
        #[serde(skip_serializing_if = "Option::is_none")]
        undisplayed: Option<DisplayFailure>,
    },
    /// The simulated modem applies a fault before the body is written.
    Fault {
        #[serde(skip_serializing_if = "Option::is_none")]
        message: Option<MessageId>,
        outcome: Outcome,
    },
    /// The simulated modem gives the result of the last submission.
    Answer {
        success: bool,
        #[serde(rename = "latency_us", with = "as_micros")]
        latency: Span,
    },
    /// The host wrote while a result was pending.
    Interrupted {
        #[serde(rename = "after_us", with = "as_micros")]
        elapsed: Span,
    },
    /// The host wrote an invalid PDU or body.
    Malformed {
        #[serde(rename = "why")]
        reason: String,
    },
    /// The budget is charged, and Ctrl-Z goes to the real modem next.
    Billed {
        #[serde(skip_serializing_if = "Option::is_none")]
        message: Option<MessageId>,
        #[serde(rename = "piece", skip_serializing_if = "Option::is_none")]
        text_range: Option<TextRange>,
    },
    /// The driver of the real modem receives a command in a hybrid run.
    #[serde(rename = "order")]
    Command {
        #[serde(rename = "order")]
        command: Box<ProxyCommand>,
    },
    /// The guard delays or refuses a request.
    #[serde(rename = "hold")]
    GuardHold {
        #[serde(rename = "gate")]
        decision: GuardDecision,
    },
    /// A note for the summary.
    Note {
        text: String,
    },
    /// A line that an external program printed.
    Output {
        text: String,
    },
    /// The sender panicked, exceeded the step limit, crashed or wrote an invalid result.
    #[serde(rename = "breakdown")]
    SenderFailure {
        #[serde(rename = "why")]
        reason: String,
    },
    /// gsmrig terminated here. The daemon appended this event and the later ones after its restart.
    Crash {},
    /// The host wrote while the simulated modem or its SIM was still starting.
    NotReady {},
    /// The scenario of an external program ended.
    Finished {},
    /// An external program sent a command that the simulated modem lacks. Each is recorded once, without arguments.
    UnknownCommand {
        command: String,
    },
    /// The control socket resets the simulated modem, switches its power or starts an outage.
    Control {
        command: String,
        /// How long the modem cannot send because of it.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        lasts: Option<Span>,
    },
    /// The simulated modem dials or receives a voice call.
    Call {
        #[serde(default, skip_serializing_if = "Option::is_none")]
        number: Option<Address>,
        /// What the called party does. It is `None` for an incoming call.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        result: Option<CallResult>,
    },
    /// The sender has taken responsibility for a message, so it is not queued again after a crash.
    Accepted {
        message: MessageId,
    },
    /// A `crash` outcome kills the sender.
    Killed {},
    /// The sender is started again after `Killed`.
    Restarted {},
    /// The simulated modem has received all parts of the scenario's inbound message with this number.
    Inbound {
        incoming: MessageId,
    },
    /// The sender reports an inbound message.
    Received {
        from: String,
        text: String,
    },
    /// The next submission is a part of the reply to the inbound message with this number.
    Reply {
        incoming: MessageId,
    },
    /// The simulated network delivers the last submission after `delay`, or reports its failure then.
    Transit {
        delivered: bool,
        #[serde(rename = "delay_us", with = "as_micros")]
        delay: Span,
    },
    /// The sender claims that a message has or has not reached its recipient.
    DeliveryClaim {
        message: MessageId,
        delivered: bool,
    },
    /// A sender that chooses its own messages has declared one. `Queued` follows.
    Declared {
        message: MessageId,
        content: Box<Message>,
    },
}

/// The source of an event, which decides what an exact replay does with it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Origin {
    SenderInput,
    SenderOutput,
    /// The simulator, the guard or the runner.
    Environment,
}

impl Event<'_> {
    pub fn get_origin(&self) -> Origin {
        use Event::*;
        match self {
            Queued { .. } | AllQueued {} | Rx { .. } | Timer {} | PortLost {} | PortOpened {} => Origin::SenderInput,
            Killed {} | Restarted {} => Origin::SenderInput,
            Declared { .. } => Origin::SenderOutput,
            Accepted { .. } | Received { .. } | DeliveryClaim { .. } => Origin::SenderOutput,
            Inbound { .. } | Reply { .. } | Transit { .. } => Origin::Environment,
            Stop {} | Command { .. } => Origin::SenderInput,
            Tx { .. } | Begin { .. } | Attempt { .. } | Revised { .. } | Outcome { .. } => Origin::SenderOutput,
            Result { .. } | Recovery { .. } | Health { .. } | Arrival { .. } | Report { .. } => Origin::SenderOutput,
            InboxUnobservable { .. } | BenchError { .. } => Origin::SenderOutput,
            Submission { .. } | Fault { .. } | Answer { .. } | Interrupted { .. } => Origin::Environment,
            Malformed { .. } | Billed { .. } | GuardHold { .. } | Note { .. } | Output { .. } => Origin::Environment,
            SenderFailure { .. } | Crash {} | NotReady {} | Finished {} => Origin::Environment,
            UnknownCommand { .. } | Control { .. } | Call { .. } => Origin::Environment,
        }
    }

    /// Returns the message that the event refers to, if any.
    pub fn get_message(&self) -> Option<MessageId> {
        use Event::*;
        match *self {
            Queued { message } | Begin { message, .. } | Attempt { message, .. } | Revised { message, .. } => {
                Some(message)
            }
            Accepted { message } | DeliveryClaim { message, .. } => Some(message),
            Outcome { message, .. } | Arrival { message, .. } | Report { message, .. } => Some(message),
            Result { message, .. } | Submission { message, .. } | Fault { message, .. } | Billed { message, .. } => {
                message
            }
            _ => None,
        }
    }

    /// Returns false only if dropping the event has no effect. The patterns list every field, so that a new one must be
    /// considered here.
    #[inline(always)]
    pub(crate) fn may_own_allocation(&self) -> bool {
        use Event::*;
        !matches!(
            self,
            Rx { bytes: WireBytes(Cow::Borrowed(_)) }
                | Tx { bytes: WireBytes(Cow::Borrowed(_)) }
                | Queued { message: _ }
                | Begin { message: _, attempt: _ }
                | Attempt { message: _, attempt: _, result: _, cause: _ }
                | Outcome { message: _, state: _, attempts: _ }
                | Answer { success: _, latency: _ }
                | Submission {
                    unmatched_part: None,
                    message: _,
                    text_range: _,
                    route: _,
                    outcome: _,
                    accepted: _,
                    boundary: _,
                    undisplayed: _,
                }
        )
    }
}

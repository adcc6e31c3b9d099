//! The `Sender` trait, and the built-in sender: a queue and a modem driver.

mod delivery;
mod driver;
pub mod link;
mod policy;
mod queue;
mod sent_parts;
pub mod wire;

pub use delivery::DeliveryTracker;
pub use driver::{Driver, DriverConfig, SubmitResult, parse};
pub use policy::{FailedAttempt, RetryPolicy};
pub use queue::QueueSender;
pub use sent_parts::{MIN_EQUAL_CHARACTERS, SentParts};

use crate::base::time::Time;
use crate::config::scenario::{MessageId, Promises};
use crate::event::Event;
use crate::sender::wire::Wire;

/// An input to a sender.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Input<'a> {
    /// A message is queued. [`Wire::message`] returns its recipient and text.
    Message(MessageId),
    /// No further message will be queued.
    AllQueued,
    /// Bytes from the modem, split at arbitrary offsets.
    Bytes(&'a [u8]),
    /// The deadline from [`Sender::poll_timeout`] has expired.
    Timeout,
    /// The port is disconnected. Writes are discarded until it is open again.
    PortLost,
    /// The port is open. This is also the first input of a run.
    PortOpened,
    /// The run must end after the submission in flight.
    Stop,
}

/// A send-and-retry state machine that does no I/O and reads no clock.
///
/// The rig calls `handle` for each input, and calls `is_done` and `poll_timeout` after each call.
pub trait Sender {
    /// Handles one input. All output goes through `wire`.
    fn handle(&mut self, wire: &mut Wire<'_>, input: Input<'_>);

    /// The deadline for the next [`Input::Timeout`].
    fn poll_timeout(&self) -> Option<Time>;

    /// Whether the sender has finished. This takes effect only after [`Input::AllQueued`].
    fn is_done(&self) -> bool;

    /// The guarantees that the sender declares, which the property checker enforces.
    fn promises(&self) -> Promises;

    /// Is called on a new instance after a `crash` outcome, before its first input. Move from `crashed` what the sender
    /// keeps in non-volatile storage, and nothing else. Each message that has neither a final state nor was reported
    /// with [`Wire::report_queued`] is then queued again.
    fn recover_state(&mut self, crashed: Self)
    where
        Self: Sized,
    {
        drop(crashed);
    }
}

impl<'a> Input<'a> {
    #[inline]
    pub(crate) fn to_event(self) -> Event<'a> {
        match self {
            Input::Message(message) => Event::Queued { message },
            Input::AllQueued => Event::AllQueued {},
            Input::Bytes(bytes) => Event::Rx { bytes: bytes.into() },
            Input::Timeout => Event::Timer {},
            Input::PortLost => Event::PortLost {},
            Input::PortOpened => Event::PortOpened {},
            Input::Stop => Event::Stop {},
        }
    }

    pub(crate) fn from_event(event: &'a Event<'_>) -> Option<Input<'a>> {
        Some(match event {
            Event::Queued { message } => Input::Message(*message),
            Event::AllQueued {} => Input::AllQueued,
            Event::Rx { bytes } => Input::Bytes(&bytes.0),
            Event::Timer {} => Input::Timeout,
            Event::PortLost {} => Input::PortLost,
            Event::PortOpened {} => Input::PortOpened,
            Event::Stop {} => Input::Stop,
            _ => return None,
        })
    }
}

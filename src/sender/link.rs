//! The two interfaces behind a [`Wire`](super::wire::Wire): the connection to a modem, and the guard that limits spending.

use super::Input;
use crate::base::time::Time;
use crate::checker::recorder::Recorder;
use crate::config::scenario::{MessageId, PartId};
use crate::event::{GuardDecision, Record};

/// An action that needs the guard's authorisation.
#[derive(Clone, Copy, Debug)]
pub enum GuardRequest {
    /// The next part of `message`. `parts_left` includes this part.
    Part { message: MessageId, parts_left: usize },
    /// One PIN entry. `tries` is the SIM's retry counter, if the modem reports it.
    Pin { tries: Option<u32> },
}

/// An action that only the owner of the port can perform.
#[derive(Clone, Copy, Debug)]
pub enum PortRequest {
    Reopen,
    PowerCycle,
    /// Clears the PIN lockout, because the SIM is unlocked.
    PinWorked,
}

/// The reason why `Link::wait_for_input` returned.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum WakeReason {
    Bytes,
    Deadline,
    PortLost,
    PortOpened,
    Stop,
    /// A `crash` outcome kills the sender.
    Crash,
    /// No further event can occur.
    Stalled,
}

impl WakeReason {
    #[inline]
    pub fn to_input(self, bytes: &[u8]) -> Option<Input<'_>> {
        match self {
            WakeReason::Bytes => Some(Input::Bytes(bytes)),
            WakeReason::Deadline => Some(Input::Timeout),
            WakeReason::PortLost => Some(Input::PortLost),
            WakeReason::PortOpened => Some(Input::PortOpened),
            WakeReason::Stop => Some(Input::Stop),
            WakeReason::Crash | WakeReason::Stalled => None,
        }
    }
}

/// Decides whether a sender may spend a submission or a PIN try.
pub trait Guard {
    fn authorize_request(&mut self, now: Time, request: GuardRequest, recorder: &mut Recorder) -> GuardDecision;
}

/// The connection to a modem: simulated, real, hybrid or replayed.
pub trait Link {
    /// Returns false if `bytes` end a submission that the guard has blocked.
    fn write(&mut self, now: Time, bytes: &[u8], recorder: &mut Recorder) -> bool;

    /// Blocks until input arrives or `deadline` passes. For `WakeReason::Bytes`, the input replaces `buffer`'s content.
    fn wait_for_input(
        &mut self,
        deadline: Option<Time>,
        buffer: &mut Vec<u8>,
        recorder: &mut Recorder,
    ) -> (Time, WakeReason);

    /// Identifies the part that the following writes submit.
    fn set_current_part(&mut self, part: PartId);

    fn handle_port_request(&mut self, _now: Time, _request: PortRequest, _recorder: &mut Recorder) {}

    /// Whether `filter_event` must be called.
    fn filters_events(&self) -> bool {
        false
    }

    /// Receives each of the sender's events, and returns whether it is recorded.
    fn filter_event(&mut self, _record: &Record<'_>, _recorder: &mut Recorder) -> bool {
        true
    }
}

/// A link with its guard, as a sender needs it.
pub trait GuardedLink: Link + Guard {
    /// Lets generic code accept both a concrete link and a trait object.
    fn as_dyn(&mut self) -> &mut dyn GuardedLink;
}

impl<L: Link + Guard> GuardedLink for L {
    #[inline]
    fn as_dyn(&mut self) -> &mut dyn GuardedLink {
        self
    }
}

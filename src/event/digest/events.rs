//! The code of each event, and the order in which its fields are hashed. Neither may change.

use super::HashState;
use crate::event::{Event, Side};

/// Returns the hash of `event` at `side`, without its time.
///
/// A new event takes an unused code. A new field of an existing event is an `Option`, and is listed after the
/// semicolon with its JSON key: `hash!(21, message, outcome; "phase" => phase)`.
#[inline(always)]
pub(super) fn hash_event(side: Side, event: &Event<'_>) -> u64 {
    let side_code = match side {
        Side::Sim => 0,
        Side::Real => 1,
        Side::Receiver => 2,
    };
    macro_rules! hash {
        ($code:literal $(, $field:expr)* $(; $($key:literal => $added_field:expr),+)?) => {{
            #[allow(unused_mut)]
            let mut state = HashState(($code << 1) + side_code);
            $(state.write($field);)*
            $($(state.write_added_field($key, $added_field);)+)?
            state.0
        }};
    }
    match event {
        Event::Queued { message } => hash!(1, message),
        Event::Rx { bytes } => hash!(2, bytes),
        Event::Timer {} => hash!(3),
        Event::PortLost {} => hash!(4),
        Event::PortOpened {} => hash!(5),
        Event::Stop {} => hash!(6),
        Event::AllQueued {} => hash!(7),
        Event::Tx { bytes } => hash!(8, bytes),
        Event::Begin { message, attempt } => hash!(9, message, attempt),
        Event::Attempt { message, attempt, result, cause } => hash!(10, message, attempt, result, cause),
        Event::Revised { message, attempt, cause } => hash!(11, message, attempt, cause),
        Event::Outcome { message, state, attempts } => hash!(12, message, state, attempts),
        Event::Result { message, reference, cause, stage, latency } => {
            hash!(13, message, reference, cause, stage, latency)
        }
        Event::Recovery { step } => hash!(14, step),
        Event::Health { modem } => hash!(15, modem),
        Event::Arrival { message, text_range, intact, delay } => hash!(16, message, text_range, intact, delay),
        Event::Report { message, text_range, status, delay } => hash!(17, message, text_range, status, delay),
        Event::InboxUnobservable { reason } => hash!(18, reason),
        Event::BenchError { reason } => hash!(19, reason),
        Event::Submission { message, text_range, route, outcome, accepted, boundary, unmatched_part, undisplayed } => {
            hash!(20, message, text_range, route, outcome, accepted, boundary, unmatched_part; "undisplayed" => undisplayed)
        }
        Event::Fault { message, outcome } => hash!(21, message, outcome),
        Event::Answer { success, latency } => hash!(22, success, latency),
        Event::Interrupted { elapsed } => hash!(23, elapsed),
        Event::Malformed { reason } => hash!(24, reason),
        Event::Billed { message, text_range } => hash!(25, message, text_range),
        Event::GuardHold { decision } => hash!(26, decision),
        Event::Note { text } => hash!(27, text),
        Event::Output { text } => hash!(28, text),
        Event::SenderFailure { reason } => hash!(29, reason),
        Event::Crash {} => hash!(30),
        Event::Command { command } => hash!(40, command),
        Event::Finished {} => hash!(50),
        Event::NotReady {} => hash!(60),
        Event::UnknownCommand { command } => hash!(80, command),
        Event::Control { command, lasts } => hash!(81, command, lasts),
        Event::Call { number, result } => hash!(82, number, &result.map(|result| result as u8)),
        Event::Declared { message, content } => hash!(170, message, &content.to, &content.text),
        Event::Accepted { message } => hash!(140, message),
        Event::Killed {} => hash!(141),
        Event::Restarted {} => hash!(142),
        Event::Inbound { incoming } => hash!(143, incoming),
        Event::Received { from, text } => hash!(144, from, text),
        Event::Reply { incoming } => hash!(145, incoming),
        Event::Transit { delivered, delay } => hash!(146, delivered, delay),
        Event::DeliveryClaim { message, delivered } => hash!(147, message, delivered),
    }
}

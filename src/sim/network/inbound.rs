//! Splits messages for the simulated SIM into parts, and tracks which of a scenario's the modem has received.

use std::collections::VecDeque;

use super::{Network, get_smsc_timestamp};
use crate::base::time::{Span, Time};
use crate::config::scenario::{IncomingMessage, MessageId, get_reserved_test_number};
use crate::protocol::pdu::{Alphabet, Concat, Deliver, Incoming, Layout, UserData};

/// The time between the parts of a message that arrives in reverse order.
const REVERSED_PART_INTERVAL: Span = Span::secs(2);
/// No generated message has this reserved test number as its originator or recipient.
const FILLER_ORIGINATOR_INDEX: usize = 654;

struct PendingPart {
    part: Incoming,
    message: MessageId,
    /// The store must be filled before this part is delivered.
    needs_full_store: bool,
}

/// The parts of the scenario's inbound messages that the modem has not received, in the order of their first delivery.
#[derive(Default)]
pub struct ScenarioParts {
    pending_parts: VecDeque<PendingPart>,
    /// The number of pending parts of each message. It is empty if arrivals are not reported.
    pending_counts: Vec<usize>,
}

impl ScenarioParts {
    /// Returns true once for the first part of a message that has `full_store` set.
    pub fn take_full_store_flag(&mut self, part: &Incoming) -> bool {
        let pending = self.pending_parts.iter_mut().find(|pending| pending.part == *part);
        pending.is_some_and(|pending| std::mem::take(&mut pending.needs_full_store))
    }

    /// Records that the modem has received `part`. Returns the number of the message that this completes, if any.
    pub fn complete_part(&mut self, part: &Incoming) -> Option<MessageId> {
        let index = self.pending_parts.iter().position(|pending| pending.part == *part)?;
        let message = self.pending_parts.remove(index)?.message;
        let pending_count = self.pending_counts.get_mut(message.index())?;
        *pending_count -= 1;
        (*pending_count == 0).then_some(message)
    }
}

impl Network {
    #[cold]
    pub(super) fn schedule_scenario_messages(&mut self, messages: &[IncomingMessage], reports_arrivals: bool) {
        let mut timed_parts = Vec::new();
        for (index, message) in messages.iter().enumerate() {
            let parts = self.schedule_message(Time::START + message.at, message);
            self.scenario_parts.pending_counts.extend(reports_arrivals.then_some(parts.len()));
            timed_parts.extend(parts.into_iter().enumerate().map(|(part_index, (time, part))| {
                let needs_full_store = message.full_store && part_index == 0;
                (time, PendingPart { part, message: MessageId::from_index(index), needs_full_store })
            }));
        }
        timed_parts.sort_by_key(|(time, _)| *time);
        self.scenario_parts.pending_parts = timed_parts.into_iter().map(|(_, part)| part).collect();
    }

    /// Splits `message` into parts and schedules them from `start` on. Returns each part with its delivery time.
    pub fn schedule_message(&mut self, start: Time, message: &IncomingMessage) -> Vec<(Time, Incoming)> {
        let layout = Layout::of(&message.text);
        let reference = self.scheduled_count as u16 % 256;
        let total = layout.parts as u8;
        let create_part = |(text, sequence)| {
            let concat = (total > 1).then_some(Concat { reference, total, sequence, wide: false });
            let data = UserData::text(text, layout.alphabet, concat).ok()?;
            Some((start, Incoming::Deliver(Deliver::new(message.from, get_smsc_timestamp(start), data))))
        };
        let mut parts: Vec<_> = layout.split(&message.text).zip(1..=u8::MAX).filter_map(create_part).collect();
        if message.reversed {
            parts.reverse();
            for (index, (time, _)) in (0..).zip(&mut parts) {
                *time = start + REVERSED_PART_INTERVAL.times(index);
            }
        }
        for (time, part) in &parts {
            self.schedule_delivery(*time, part.clone());
        }
        parts
    }
}

/// Returns a message that belongs to no scenario, with which `full_store` fills the store.
pub fn create_filler_part(now: Time) -> Incoming {
    let data = UserData::text("unrelated", Alphabet::Gsm7, None).expect("the text is one GSM-7 part");
    Incoming::Deliver(Deliver::new(get_reserved_test_number(FILLER_ORIGINATOR_INDEX), get_smsc_timestamp(now), data))
}

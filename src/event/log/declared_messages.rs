//! The messages of a sender that chooses them, which its log has as events and not in the header.

use std::borrow::Cow;
use std::mem;

use super::{LogHeader, LogReader};
use crate::config::scenario::{Message, Scenario};
use crate::event::Event;

impl LogHeader<'_> {
    /// Replaces the scenario's placeholder messages with those that the events of `reader` declare, up to any damaged
    /// line. Each keeps the faults of its placeholder.
    pub(super) fn load_declared_messages(&mut self, mut reader: LogReader) {
        let mut messages = Vec::new();
        // The caller's own pass over the events reports the damage.
        _ = reader.for_each(|record| {
            if let Event::Declared { message, content } = record.event
                && message.index() == messages.len()
            {
                let placeholder = self.scenario.messages.get(message.index());
                messages
                    .push(Message { faults: placeholder.map_or_default(|message| message.faults.clone()), ..*content });
            }
        });
        let scenario = Scenario { messages, incoming: self.scenario.incoming.clone() };
        self.input_scenario = Some(mem::replace(&mut self.scenario, Cow::Owned(scenario)).into_owned());
    }

    /// Returns the scenario from which the run was started.
    pub fn get_input_scenario(&self) -> &Scenario {
        self.input_scenario.as_ref().unwrap_or(&self.scenario)
    }
}

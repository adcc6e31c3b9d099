//! Turns the events of the simulated modem into those of a run whose messages are known.
//!
//! A console line may follow its submission, so an event is held until its message is resolved. The order is kept.

use std::collections::{HashMap, VecDeque};

use super::message::{TrackingStatus, locate_part};
use super::tracker::{ChosenMessageTracker, PartToken, TrackerUpdate};
use crate::base::time::Time;
use crate::checker::recorder::Recorder;
use crate::config::scenario::{Message, MessageId, PartId, TextRange};
use crate::config::target_file::ReportedState;
use crate::event::{Event, ProxyCommand, Record, Side};

pub enum HeldItem {
    Update(Time, TrackerUpdate),
    /// A `fault` event, with the index of its tracked message.
    Fault(Record<'static>, usize),
    Record(Record<'static>),
}

/// What a tracked message is in the recorded run.
#[derive(Clone, Copy, PartialEq)]
enum MessageResolution {
    Declared(MessageId),
    /// Its submissions match no message.
    Undeclared,
    /// It is beyond the end of the scenario, and its submissions are not recorded.
    Omitted,
}

struct DeclaredMessage {
    message: Message,
    has_declared_text: bool,
    /// Otherwise the recipient of `message` is a guess.
    has_recipient: bool,
    last_range: Option<TextRange>,
}

#[derive(Default)]
pub struct EventResolver {
    /// The recorder of the run.
    pub recorder: Recorder,
    pub held_items: VecDeque<HeldItem>,
    /// Set at the end of the scenario, after which nothing is held.
    pub is_finished: bool,
    /// Set if the scenario has ended before the sender could declare its last submissions.
    pub omits_undeclared: bool,
    /// By the index of the tracked message.
    resolutions: Vec<MessageResolution>,
    declared_messages: Vec<DeclaredMessage>,
    parts: HashMap<PartToken, PartId>,
    /// The message of each placeholder's last submission.
    placeholder_messages: HashMap<MessageId, Option<MessageId>>,
    is_last_submission_omitted: bool,
}

impl EventResolver {
    /// Records the held items, up to the first message that is not resolved.
    pub fn release_items(&mut self, tracker: &ChosenMessageTracker) {
        let is_finished = self.is_finished;
        let is_ready = |item: &mut HeldItem| match *item {
            HeldItem::Update(_, TrackerUpdate::Created(index)) => {
                let message = &tracker.messages[index];
                let is_superseded = !message.is_open() && index + 1 < tracker.messages.len();
                is_finished || is_superseded || message.is_resolved()
            }
            _ => true,
        };
        while let Some(item) = self.held_items.pop_front_if(is_ready) {
            match item {
                HeldItem::Update(time, TrackerUpdate::Created(index)) => {
                    let resolution = self.resolve_message(time, index, tracker);
                    self.resolutions.push(resolution);
                }
                HeldItem::Update(time, TrackerUpdate::Reported(index)) => self.record_verdict(time, index, tracker),
                HeldItem::Update(time, TrackerUpdate::DeliveryClaimed { index, is_delivered }) => {
                    if let Some(message) = self.get_message_id(index) {
                        self.recorder.record_event(
                            time,
                            Side::Sim,
                            Event::DeliveryClaim { message, delivered: is_delivered },
                        );
                    }
                }
                HeldItem::Fault(mut record, index) => {
                    if let Event::Fault { message, .. } = &mut record.event {
                        *message = self.get_message_id(index);
                    }
                    self.recorder.record_event(record.time, record.side, record.event);
                }
                HeldItem::Record(record) => {
                    if let Some(event) = self.resolve_event(record.event, tracker) {
                        self.recorder.record_event(record.time, record.side, event);
                    }
                }
            }
        }
    }

    /// Returns the id of the tracked message at `index`, if it has been recorded as declared.
    pub fn get_message_id(&self, index: usize) -> Option<MessageId> {
        if let MessageResolution::Declared(id) = self.resolutions.get(index)? { Some(*id) } else { None }
    }

    fn resolve_message(&mut self, time: Time, index: usize, tracker: &ChosenMessageTracker) -> MessageResolution {
        let tracked = &tracker.messages[index];
        if tracked.declaration.is_none() {
            return match tracked.original_index {
                _ if self.omits_undeclared && tracker.may_be_declared_later(index) => MessageResolution::Omitted,
                Some(original_index) => self.resolutions[original_index],
                None => MessageResolution::Undeclared,
            };
        }
        if !tracked.is_counted || tracked.slot == tracker.slot_count {
            return MessageResolution::Omitted;
        }
        let id = MessageId::from_index(self.declared_messages.len());
        let message = tracked.build_message(tracker.list_recent().find_map(|(_, other)| other.get_recipient()));
        self.recorder.record_event(
            time,
            Side::Sim,
            Event::Declared { message: id, content: Box::new(message.clone()) },
        );
        self.recorder.record_event(time, Side::Sim, Event::Queued { message: id });
        self.recorder.record_event(time, Side::Sim, Event::Accepted { message: id });
        self.declared_messages.push(DeclaredMessage {
            message,
            has_declared_text: tracked.get_declared_text().is_some(),
            has_recipient: tracked.get_recipient().is_some(),
            last_range: None,
        });
        MessageResolution::Declared(id)
    }

    fn record_verdict(&mut self, time: Time, index: usize, tracker: &ChosenMessageTracker) {
        let tracked = &tracker.messages[index];
        let state = if let TrackingStatus::Reported(state) = tracked.status { state } else { ReportedState::Unknown };
        if let Some(message) = self.get_message_id(index) {
            let event = Event::Outcome { message, state: state.into(), attempts: tracked.count_attempts() };
            self.recorder.record_event(time, Side::Sim, event);
        }
    }

    fn resolve_part(&mut self, token: PartToken, tracker: &ChosenMessageTracker) -> PartId {
        let Some(id) = self.get_message_id(token.message_index) else { return PartId::default() };
        let declared = &mut self.declared_messages[id.index()];
        *self.parts.entry(token).or_insert_with(|| {
            let part = &tracker.messages[token.message_index].parts[token.part_index].content;
            if !declared.has_recipient {
                declared.message.to = part.to;
            }
            // With only an id, a retry may have another text, such as a new measurement.
            let whole_text = TextRange { start: 0, end: declared.message.text.len() as u32, concat: None };
            let text_range = locate_part(&declared.message, part, declared.last_range, tracker.country_code)
                .or((!declared.has_declared_text && part.concat.is_none()).then_some(whole_text));
            declared.last_range = text_range.or(declared.last_range);
            PartId { message: Some(id), text_range }
        })
    }

    /// Replaces a placeholder and a token with the message and the range that they stand for.
    fn replace_token(
        &mut self,
        message: &mut Option<MessageId>,
        range: &mut Option<TextRange>,
        tracker: &ChosenMessageTracker,
    ) {
        if let Some((placeholder, token)) = message.zip(*range) {
            let part = self.resolve_part(token.into(), tracker);
            self.placeholder_messages.insert(placeholder, part.message);
            *message = part.message;
            *range = part.text_range;
        }
    }

    /// Returns `None` if the event is not to be recorded.
    fn resolve_event(&mut self, mut event: Event<'static>, tracker: &ChosenMessageTracker) -> Option<Event<'static>> {
        match &mut event {
            Event::Submission { message, text_range, unmatched_part, route, .. } => {
                let token = text_range.map(PartToken::from);
                self.is_last_submission_omitted = *route == Side::Sim
                    && token.is_some_and(|token| self.resolutions[token.message_index] == MessageResolution::Omitted);
                if self.is_last_submission_omitted {
                    return None;
                }
                self.replace_token(message, text_range, tracker);
                if let Some(token) = token.filter(|_| text_range.is_none()) {
                    let part = &tracker.messages[token.message_index].parts[token.part_index];
                    *unmatched_part = Some(Box::new(part.content.clone()));
                }
            }
            Event::Answer { .. } | Event::Interrupted { .. } | Event::Transit { .. }
                if self.is_last_submission_omitted =>
            {
                return None;
            }
            Event::Billed { message, text_range } => self.replace_token(message, text_range, tracker),
            Event::Command { command } => {
                if let ProxyCommand::Submit { message, text_range, .. } = &mut **command {
                    self.replace_token(message, text_range, tracker);
                }
            }
            Event::Result { message, .. } => {
                *message = message.and_then(|placeholder| *self.placeholder_messages.get(&placeholder)?);
            }
            Event::Arrival { message, text_range, .. } | Event::Report { message, text_range, .. } => {
                let part = self.resolve_part((*text_range).into(), tracker);
                *message = part.message?;
                *text_range = part.text_range?;
            }
            _ => {}
        }
        Some(event)
    }
}

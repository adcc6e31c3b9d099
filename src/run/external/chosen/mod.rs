//! Senders that choose their own messages, such as firmware, and declare them and their verdicts on a console.
//!
//! The scenario's messages are placeholders: the n-th supplies the faults of the n-th message that is declared. The
//! simulated modem records its events in a recorder of its own, whose sink is [`ChosenMessages`]. That passes them on
//! as the events of an ordinary run, so the checker, the log and the reports need no second kind of run.

mod console;
mod declarations;
mod message;
mod resolver;
mod tracker;

use std::cell::RefCell;
use std::io;
use std::rc::Rc;

use self::console::{ConsoleEvent, ConsoleParser, add_sample_line};
use self::declarations::DeclarationHandler;
use self::message::TrackingStatus;
use self::resolver::{EventResolver, HeldItem};
use self::tracker::{ChosenMessageTracker, TrackerUpdate};
use super::ScenarioInputs;
use crate::base::text::format_count;
use crate::base::time::Time;
use crate::checker::recorder::Recorder;
use crate::config::scenario::{IncomingMessage, MessageId, PartAttributor, TextRange};
use crate::config::target_file::{ConsolePatterns, ReportedState};
use crate::event::{Event, EventSink, Record, Side, UnmatchedPart, WireBytes};
use crate::protocol::pdu::{Address, Concat};

/// The text of a scenario's message when the sender chooses the real one.
pub const PLACEHOLDER_TEXT: &str = "(chosen by the sender)";
/// A longer text is truncated. This many bytes fit 255 parts in any alphabet.
const TEXT_BYTES_MAX: usize = 16 << 10;
/// How many messages beyond the scenario's the sender may declare, or submit while one of the scenario's is open.
const SURPLUS_MESSAGES_MAX: usize = 1000;

/// A `[verdict]` pattern that does not fit the sender's output.
#[derive(Debug, thiserror::Error)]
pub enum VerdictPatternError {
    #[error("no line matched the pattern of `queued`, '{0}'")]
    QueuedUnmatched(String),
    #[error("no line matched the pattern of `sent`, '{0}', although a message was sent with no fault")]
    SentUnmatched(String),
    #[error("no line that matched the pattern of `sent`, '{0}', had the text or id of a queued message")]
    SentUnrelated(String),
}

/// The sender's progress through the scenario's messages.
#[derive(Clone, Copy)]
pub struct ChosenProgress {
    /// Whether any message has been declared or submitted.
    pub has_started: bool,
    /// The number of declared messages without a verdict.
    pub open_count: usize,
    /// Whether a submission is waiting for its `queued` line.
    pub awaits_declaration: bool,
    pub declared_count: usize,
    pub has_declared_all: bool,
    /// Whether a message after the scenario's last has been declared.
    pub has_surplus: bool,
    /// Whether so many of those have been submitted that the open messages count as abandoned.
    pub has_reached_surplus_limit: bool,
}

pub struct ChosenMessages {
    parser: ConsoleParser,
    declarations: DeclarationHandler,
    tracker: ChosenMessageTracker,
    resolver: EventResolver,
    incoming: Vec<IncomingMessage>,
    last_event_time: Time,
}

impl ChosenMessages {
    /// Calls `run` with the recorder for the simulated modem, and passes the resolved events to `recorder`.
    pub(super) fn with_recorder(
        inputs: ScenarioInputs<'_>,
        patterns: &ConsolePatterns,
        recorder: &mut Recorder,
        run: impl FnOnce(&Rc<RefCell<ChosenMessages>>, &mut Recorder),
    ) {
        let ScenarioInputs { config, seed, scenario, .. } = inputs;
        let mut modem_recorder = Recorder::new(config, seed, scenario);
        let mut resolver = EventResolver::default();
        resolver.recorder = std::mem::take(recorder);
        let messages = modem_recorder.share_sink(ChosenMessages {
            parser: ConsoleParser::new(patterns.clone()),
            declarations: DeclarationHandler::default(),
            tracker: ChosenMessageTracker::new(scenario.messages.len(), config.profile.network.country_code),
            resolver,
            incoming: scenario.incoming.clone(),
            last_event_time: Time::START,
        });
        run(&messages, &mut modem_recorder);
        let mut messages = messages.borrow_mut();
        let end_time = messages.last_event_time;
        messages.finish_scenario(end_time, true);
        *recorder = std::mem::take(&mut messages.resolver.recorder);
    }

    /// Returns whether `line` has declared or reported one of the scenario's messages.
    pub fn handle_console_line(&mut self, now: Time, line: &str) -> bool {
        let mut is_progress = false;
        let events = self.parser.parse_line(line);
        let has_match = events.iter().any(|event| matches!(event, ConsoleEvent::Queued(_) | ConsoleEvent::Verdict(..)));
        let unreported_index = self.tracker.list_unreported().next().map(|(index, _)| index);
        if let Some(index) = unreported_index.filter(|_| !has_match && !line.trim().is_empty()) {
            add_sample_line(&mut self.tracker.messages[index].unmatched_lines, line);
        }
        for event in events {
            is_progress |= self.declarations.handle_event(event, &mut self.tracker);
        }
        self.hold_updates(now);
        self.resolver.release_items(&self.tracker);
        is_progress
    }

    /// Returns the placeholder whose outcome is to be drawn at the next prompt.
    pub fn predict_next_placeholder(&self) -> MessageId {
        self.tracker.predict_next_placeholder()
    }

    pub fn get_progress(&self) -> ChosenProgress {
        let tracker = &self.tracker;
        let is_in_scenario = |slot: usize| slot < tracker.slot_count;
        ChosenProgress {
            has_started: !tracker.messages.is_empty(),
            open_count: tracker.list_unreported().count(),
            awaits_declaration: !tracker.declares_first
                && tracker.list_undeclared().any(|(_, message)| is_in_scenario(message.slot)),
            declared_count: tracker.declared_count,
            has_declared_all: tracker.declared_count >= tracker.slot_count,
            has_surplus: tracker.declared_count > tracker.slot_count,
            has_reached_surplus_limit: tracker.surplus_submission_count >= SURPLUS_MESSAGES_MAX,
        }
    }

    /// Returns whether a later message has been reported than any that lacks a verdict, so that the sender does not hang.
    pub fn has_skipped_open_messages(&self) -> bool {
        let last_open_index = self.tracker.list_unreported().last().map(|(index, _)| index);
        let mut later_messages = last_open_index.into_iter().flat_map(|index| &self.tracker.messages[index..]);
        later_messages.any(|message| matches!(message.status, TrackingStatus::Reported(_)))
    }

    pub fn has_found_expected_failure(&self) -> bool {
        self.resolver.recorder.has_found_expected_failure()
    }

    pub fn get_sample_lines(&self) -> &[String] {
        &self.parser.sample_lines
    }

    /// Returns the oldest message without a verdict, and the console lines that may have been meant as that.
    pub fn find_unmatched_lines(&self) -> Option<(MessageId, &[String])> {
        let (index, message) = self.tracker.list_unreported().next()?;
        let id = self.resolver.get_message_id(index)?;
        (!message.unmatched_lines.is_empty()).then_some((id, &message.unmatched_lines))
    }

    pub fn find_pattern_error(&self) -> Option<VerdictPatternError> {
        let patterns = &self.parser.patterns;
        if !self.parser.has_matched_queued {
            let messages = &self.tracker.messages;
            let has_only_replied = !messages.is_empty() && messages.iter().all(|message| message.is_reply);
            return (self.tracker.slot_count > 0 && !has_only_replied)
                .then(|| VerdictPatternError::QueuedUnmatched(patterns.queued.to_string()));
        }
        let (_, sent_pattern) = patterns.verdicts.iter().find(|(state, _)| *state == ReportedState::Sent)?;
        let mut open_messages = self.tracker.list_open().map(|(_, message)| message);
        if self.declarations.has_sent_verdict {
            None
        } else if self.declarations.has_unknown_sent_verdict && open_messages.next().is_some() {
            Some(VerdictPatternError::SentUnrelated(sent_pattern.to_string()))
        } else {
            let mut unreported = self.tracker.list_unreported();
            let is_unmatched = unreported.any(|(_, message)| message.is_complete && !message.has_fault);
            is_unmatched.then(|| VerdictPatternError::SentUnmatched(sent_pattern.to_string()))
        }
    }

    /// Records all held events. With `is_truncated`, the sender may not have had the time to declare its last submissions.
    pub fn finish_scenario(&mut self, now: Time, is_truncated: bool) {
        if std::mem::replace(&mut self.resolver.is_finished, true) {
            return;
        }
        self.resolver.omits_undeclared = is_truncated;
        self.hold_updates(now);
        self.resolver.release_items(&self.tracker);
        let lost_verdicts = self.tracker.list_open().filter(|&(index, message)| {
            message.status == TrackingStatus::VerdictLost && self.resolver.get_message_id(index).is_some()
        });
        let updates: Vec<_> =
            lost_verdicts.map(|(index, _)| HeldItem::Update(now, TrackerUpdate::Reported(index))).collect();
        if !updates.is_empty() {
            let count = format_count(updates.len(), "message");
            let text = format!("console noise or a reset destroyed the verdict on {count}, counted as unknown");
            self.resolver.recorder.record_event(now, Side::Sim, Event::Note { text });
        }
        self.resolver.held_items.extend(updates);
        self.resolver.release_items(&self.tracker);
    }

    fn hold_updates(&mut self, now: Time) {
        self.resolver.held_items.extend(self.tracker.updates.drain(..).map(|update| HeldItem::Update(now, update)));
    }
}

/// Returns a copy of `event` that borrows nothing. Only AT traffic borrows, but every variant has the lifetime, and the
/// serialised form converts them without a list that each new variant would have to be added to.
fn copy_event(event: &Event<'_>) -> serde_json::Result<Event<'static>> {
    Ok(match event {
        Event::Rx { bytes } => Event::Rx { bytes: WireBytes::copy_from(&bytes.0) },
        Event::Tx { bytes } => Event::Tx { bytes: WireBytes::copy_from(&bytes.0) },
        _ => serde_json::from_slice(&serde_json::to_vec(event)?)?,
    })
}

impl PartAttributor for ChosenMessages {
    fn attribute_part(
        &mut self,
        to: Address,
        text: &str,
        concat: Option<Concat>,
    ) -> (Option<MessageId>, Option<TextRange>) {
        self.tracker.add_submission(UnmatchedPart { to, text: text.to_owned(), concat }).unzip()
    }
}

impl EventSink for ChosenMessages {
    fn handle_record(&mut self, record: &Record<'_>) {
        self.last_event_time = record.time;
        let event = copy_event(&record.event)
            .unwrap_or_else(|error| Event::BenchError { reason: format!("an event cannot be stored: {error}") });
        let owned_record = Record { time: record.time, side: record.side, event };
        let mut fault_message_index = None;
        match record.event {
            Event::Fault { .. } => fault_message_index = Some(self.tracker.handle_prompt_fault()),
            Event::Submission { text_range: Some(token), outcome, .. } => {
                self.tracker.handle_outcome(token.into(), outcome)
            }
            Event::Inbound { incoming } => {
                self.tracker.inbound_messages.extend(self.incoming.get(incoming.index()).cloned())
            }
            Event::Restarted {} => self.tracker.allow_redeclaration(|_| true),
            _ => {}
        }
        self.hold_updates(record.time);
        self.resolver.held_items.push_back(match fault_message_index {
            Some(index) => HeldItem::Fault(owned_record, index),
            None => HeldItem::Record(owned_record),
        });
        self.resolver.release_items(&self.tracker);
    }

    fn flush(&mut self) -> io::Result<()> {
        self.resolver.recorder.flush()
    }
}

//! The single entry point for events. It passes each to the digest, the property checker and any sinks.

use std::cell::RefCell;
use std::io;
use std::rc::Rc;

use crate::base::rng::Seed;
use crate::base::time::{Span, Time};
use crate::checker::{Property, PropertyChecker, Totals, Violation};
use crate::config::run_config::RunConfig;
use crate::config::scenario::{Message, MessageId, Scenario};
pub use crate::event::EventSink;
use crate::event::digest::{Digest, Digester};
use crate::event::{Event, Record, RecordRef, Side};

const NOTES_MAX: usize = 10;

/// The result of one scenario, apart from the totals.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ScenarioResult {
    pub digest: Digest,
    pub violations: Vec<Violation>,
    /// The error with which the modem, the SIM or the guard ended the run.
    pub fatal_error: Option<String>,
    pub notes: Vec<String>,
    /// A signal ended it.
    pub is_stopped: bool,
    /// Its log has no footer.
    pub is_truncated: bool,
}

#[derive(Default)]
pub struct Recorder {
    /// Summed over all scenarios that this recorder has finished.
    pub totals: Totals,
    /// The property that a shrink is reproducing. A slow run may stop once it has failed.
    pub expected_failure: Option<Property>,
    checker: PropertyChecker,
    digester: Digester,
    result: ScenarioResult,
    sinks: Vec<Box<dyn EventSink>>,
}

impl Recorder {
    pub fn new(config: &RunConfig, seed: Seed, scenario: &Scenario) -> Recorder {
        let mut recorder = Recorder::default();
        recorder.start_scenario(config, seed, scenario);
        recorder
    }

    /// Starts a scenario, and keeps the totals and sinks.
    pub fn start_scenario(&mut self, config: &RunConfig, seed: Seed, scenario: &Scenario) {
        self.checker.start_scenario(config, seed, &scenario.messages);
        if !scenario.incoming.is_empty() {
            self.checker.set_inbound_messages(config, &scenario.incoming);
        }
        self.digester = Digester::new(config, seed);
        self.result = ScenarioResult::default();
    }

    /// Adds further messages of the scenario, of which only the text lengths are known.
    pub fn add_messages(&mut self, lengths: impl Iterator<Item = u32>) {
        self.checker.add_messages(lengths);
    }

    pub fn add_sink(&mut self, sink: impl EventSink + 'static) {
        self.sinks.push(Box::new(sink));
    }

    /// Adds a sink, and returns a shared handle to it.
    pub fn share_sink<S: EventSink + 'static>(&mut self, sink: S) -> Rc<RefCell<S>> {
        let shared = Rc::new(RefCell::new(sink));
        self.add_sink(shared.clone());
        shared
    }

    /// Adds a sink for the duration of `action`.
    pub fn with_sink<S: EventSink + 'static, T>(
        &mut self,
        sink: S,
        action: impl FnOnce(&mut Recorder, &RefCell<S>) -> T,
    ) -> T {
        let sink_count = self.sinks.len();
        let shared = self.share_sink(sink);
        let result = action(self, &shared);
        self.sinks.truncate(sink_count);
        result
    }

    // Inlined so that each caller pays only for its own kind of event. The compiler tracks that kind only if no function
    // that stays out of line, for any kind, gets a reference into `event`: pass its fields by value, or as slices.
    #[inline(always)]
    pub fn record_event(&mut self, at: Time, side: Side, event: Event<'_>) {
        let record = RecordRef::new(at, side, &event);
        self.digester.add(record);
        self.checker.handle_event(record, &mut self.totals);
        match record.assert_variant().event {
            Event::BenchError { reason } => self.set_fatal_error(reason),
            Event::Note { text } | Event::InboxUnobservable { reason: text } => self.add_note(text),
            Event::Stop {} => self.result.is_stopped = true,
            _ => {}
        }
        if !self.sinks.is_empty() {
            self.forward_to_sinks(at, side, event);
        } else if !record.assert_variant().event.may_own_allocation() {
            // This saves the call of the drop glue, which is too large to be inlined.
            std::mem::forget(event);
        }
    }

    #[inline(never)]
    fn forward_to_sinks(&mut self, at: Time, side: Side, event: Event<'_>) {
        let record = Record { time: at, side, event };
        for sink in &mut self.sinks {
            sink.handle_record(&record);
        }
    }

    /// Keeps the first `reason` of a scenario.
    fn set_fatal_error(&mut self, reason: &str) {
        self.result.fatal_error.get_or_insert_with(|| reason.to_owned());
    }

    fn add_note(&mut self, text: &str) {
        if self.result.notes.len() < NOTES_MAX && !self.result.notes.iter().any(|note| note == text) {
            self.result.notes.push(text.to_owned());
        }
    }

    /// Returns whether a fatal error or a signal has ended the run.
    #[inline]
    pub fn has_ended_early(&self) -> bool {
        self.result.is_stopped || self.result.fatal_error.is_some()
    }

    pub fn has_found_expected_failure(&self) -> bool {
        self.expected_failure.is_some_and(|property| self.checker.is_suspected(property))
    }

    /// Returns until when a sender that has inbound messages must be observed: for `pending_timeout` after the last
    /// activity if a report or a reply is missing, and otherwise for `idle_time`.
    #[inline]
    pub fn get_inbound_deadline(&self, idle_time: Span, pending_timeout: Span) -> Option<Time> {
        self.checker.get_inbound_deadline(idle_time, pending_timeout)
    }

    /// Whether the message `id` must be queued again after a crash.
    pub fn is_unacknowledged(&self, id: MessageId) -> bool {
        self.checker.is_unacknowledged(id)
    }

    pub fn flush(&mut self) -> io::Result<()> {
        self.sinks.iter_mut().try_for_each(|sink| sink.flush())
    }

    /// Checks the final state of the scenario, and adds it to the totals.
    pub fn finish_scenario(&mut self, messages: &[Message], is_truncated: bool) -> ScenarioResult {
        let violations = self.checker.finish_scenario(messages, is_truncated, &mut self.totals);
        self.result.notes.extend_from_slice(self.checker.get_notes());
        ScenarioResult {
            digest: self.digester.compute_digest(),
            violations,
            is_truncated,
            ..std::mem::take(&mut self.result)
        }
    }
}

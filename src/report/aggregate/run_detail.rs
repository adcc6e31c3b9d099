//! The per-message data of a report on a single run.

use std::collections::BTreeMap;

use super::ReportOptions;
use crate::base::text::escape_control_chars;
use crate::base::time::Time;
use crate::checker::summary::TraceCollector;
use crate::config::run_config::RunConfig;
use crate::config::scenario::MessageId;
use crate::event::attempts::Attempt;
use crate::event::log::Kind;
use crate::event::{Event, EventSink, Record, Side, State};
use crate::report::Redaction;
use crate::report::load::LogFile;
use crate::report::redact::LineBuffer;

/// A run with more messages or attempts is shown by its totals only.
const MAX_MESSAGES: usize = 120;
const MAX_ATTEMPTS: usize = 2000;
/// The lines that are kept from each end of the trace of a message.
const TRACE_END_LINES: usize = 30;
/// The events that are shown of a run without messages.
const MAX_RUN_TRACE_EVENTS: usize = 600;

#[derive(Default)]
pub struct RunDetail {
    pub config: RunConfig,
    pub version: String,
    pub end_time: Time,
    /// The messages that the options select.
    pub messages: BTreeMap<MessageId, MessageDetail>,
    /// `None` if there are too many to draw.
    pub attempts: Option<Vec<Attempt>>,
    /// The start of the AT traffic, if the run has no queued messages.
    pub run_trace: Vec<String>,
}

/// One message and its result. The strings are redacted and have no control characters.
#[derive(Default, serde::Serialize)]
pub struct MessageDetail {
    pub to: String,
    pub text: String,
    pub route: Side,
    pub state: Option<State>,
    #[serde(rename = "attempts")]
    pub attempt_count: u32,
    #[serde(rename = "story")]
    pub trace: Vec<String>,
}

pub struct RunDetailCollector {
    detail: RunDetail,
    redaction: Redaction,
    traces: LineBuffer<TraceCollector>,
    remaining_trace_events: usize,
    is_import: bool,
}

impl RunDetailCollector {
    /// `queued_count` is the number of messages of `log` that are in memory and were queued. `default_route` applies
    /// to a message without an attempt.
    pub fn new(
        log: &LogFile<'_>,
        queued_count: usize,
        default_route: Side,
        options: &ReportOptions<'_, '_>,
    ) -> RunDetailCollector {
        let redaction = log.get_redaction();
        let shows_all_messages = options.includes_traces && queued_count <= MAX_MESSAGES;
        let shown_count = if shows_all_messages { queued_count } else { 0 };
        let make_detail = |id: MessageId| {
            let (to, text) = log.get_message(id)?;
            let to = escape_control_chars(&redaction.redact_number(&to));
            let text = escape_control_chars(&redaction.redact_text(&text));
            Some((id, MessageDetail { to, text, route: default_route, ..MessageDetail::default() }))
        };
        let ids = (0..shown_count).map(MessageId::from_index).chain(options.message);
        let messages: BTreeMap<_, _> = ids.filter_map(make_detail).collect();
        let (traces, remaining_trace_events) = if messages.is_empty() {
            let event_count = if shows_all_messages { MAX_RUN_TRACE_EVENTS } else { 0 };
            (TraceCollector::from_ids([None]).with_full_pdus(MAX_RUN_TRACE_EVENTS), event_count)
        } else {
            let end_lines = if options.message.is_some() { usize::MAX } else { TRACE_END_LINES };
            (TraceCollector::from_ids(messages.keys().copied().map(Some)).with_full_pdus(end_lines), usize::MAX)
        };
        let detail = RunDetail {
            config: (*log.header.run_config).clone(),
            version: escape_control_chars(&log.header.version),
            messages,
            attempts: shows_all_messages.then(Vec::new),
            ..RunDetail::default()
        };
        let is_import = log.header.kind == Kind::Import;
        RunDetailCollector { detail, redaction, is_import, traces: LineBuffer::new(traces), remaining_trace_events }
    }

    #[inline]
    pub fn handle_record(&mut self, record: &Record<'_>) {
        let detail = &mut self.detail;
        detail.end_time = detail.end_time.max(record.time);
        if let Event::Outcome { message, state, .. } = &record.event
            && let Some(message_detail) = detail.messages.get_mut(message)
        {
            message_detail.state = Some(*state);
        }
        // No budget was charged for an imported submission.
        let is_hidden = self.is_import && matches!(record.event, Event::Billed { .. });
        if self.remaining_trace_events > 0 && !is_hidden {
            self.remaining_trace_events -= 1;
            match self.redaction {
                Redaction::On => self.traces.handle_record(record),
                Redaction::Off => self.traces.sink.handle_record(record),
            }
        }
    }

    pub fn handle_attempt(&mut self, attempt: Attempt) {
        if let Some(message_detail) = attempt.message.and_then(|id| self.detail.messages.get_mut(&id)) {
            message_detail.route = attempt.route;
            message_detail.attempt_count = attempt.number;
        }
        self.detail.attempts.take_if(|attempts| attempts.len() == MAX_ATTEMPTS);
        if let Some(attempts) = &mut self.detail.attempts {
            attempts.push(attempt);
        }
    }

    pub fn build_detail(mut self) -> RunDetail {
        let get_trace = |message| {
            self.traces
                .sink
                .get_lines(message)
                .iter()
                .map(|line| self.redaction.redact_text(line).into_owned())
                .collect()
        };
        for (id, message_detail) in &mut self.detail.messages {
            message_detail.trace = get_trace(Some(*id));
        }
        self.detail.run_trace = get_trace(None);
        self.detail
    }
}

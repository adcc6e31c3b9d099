//! The trace of a message: its AT traffic and the events around it.

use std::collections::{BTreeMap, BTreeSet};

use super::trace_lines::{Trace, TraceLine};
use crate::base::text::{escape_bytes, escape_control_chars, format_excerpt};
use crate::base::time::Time;
use crate::checker::recorder::EventSink;
use crate::checker::{Property, Violation};
use crate::config::scenario::{Message, MessageId};
use crate::event::{Event, GuardDecision, Record, Side, Stage};

/// The number of lines kept from each end of a long trace.
const LINES_AT_EACH_END: usize = 14;
/// The number of lines that a trace shows after the arrival of an inbound message.
const INBOUND_CONTEXT_LINES: usize = 6;
pub(super) const BYTES_SHOWN: usize = 72;

/// Formats one event as a line of a trace. With `is_unabridged`, long PDUs are not shortened.
pub fn format_event(record: &Record<'_>, is_unabridged: bool) -> Option<String> {
    let format_bytes = |bytes: &[u8]| match bytes.len().checked_sub(BYTES_SHOWN).filter(|_| !is_unabridged) {
        Some(omitted_length @ 8..) => format!(
            "{}…{}",
            escape_bytes(&bytes[..BYTES_SHOWN / 2]),
            escape_bytes(&bytes[BYTES_SHOWN / 2 + omitted_length..])
        ),
        _ => escape_bytes(bytes),
    };
    let format_cause =
        |cause: &Option<crate::protocol::at::Cause>| cause.map_or_default(|cause| format!(" ({})", cause.in_words()));
    let text = match &record.event {
        Event::Tx { bytes: sent } => format!("> {}", format_bytes(&sent.0)),
        Event::Rx { bytes: received } => format!("< {}", format_bytes(&received.0)),
        Event::Begin { message, attempt } => format!("message {message}, attempt {attempt}"),
        Event::Attempt { result, cause, .. } => format!("the sender concludes: {result}{}", format_cause(cause)),
        Event::Revised { cause: None, .. } => "a late reply confirms the part".to_owned(),
        Event::Revised { cause, .. } => format!("a late reply refuses the part{}", format_cause(cause)),
        Event::Outcome { message, state, .. } => format!("the sender claims: message {message} is {state}"),
        Event::Submission { outcome, accepted, text_range, undisplayed, .. } => {
            let part = text_range
                .and_then(|text_range| text_range.concat)
                .map_or("it".to_owned(), |concat| format!("part {} of {}", concat.sequence, concat.total));
            match accepted {
                Some(true) if let Some(failure) = undisplayed => {
                    format!("{outcome}: the network has {part}, but {}", failure.describe_cause())
                }
                Some(true) => format!("{outcome}: the network has {part}"),
                Some(false) => format!("{outcome}: the network does not get {part}"),
                None => format!("{outcome}: the real modem gets {part}"),
            }
        }
        Event::Fault { outcome, .. } => format!("fault injected: {outcome}"),
        Event::Billed { .. } => "the budget is charged".to_owned(),
        Event::Result { stage: Stage::Late, reference: Some(reference), .. } => {
            format!("reference {reference} comes late")
        }
        Event::Recovery { step } => format!("recovery: {step}"),
        Event::PortLost {} => "the port is lost".to_owned(),
        Event::PortOpened {} => "the port opens".to_owned(),
        Event::UnknownCommand { command } => format!("the simulator does not know {}", escape_control_chars(command)),
        Event::Control { command, .. } => format!("control socket: {}", escape_control_chars(command)),
        Event::Call { result: Some(result), .. } => format!("outgoing call: {result}"),
        Event::Call { result: None, .. } => "incoming call".to_owned(),
        Event::Stop {} => "stop requested".to_owned(),
        Event::Arrival { message, intact, .. } => {
            format!("a part of message {message} arrives {}", if *intact { "intact" } else { "changed" })
        }
        Event::Report { message, status, .. } => {
            format!("report on message {message}: {}", format!("{status:?}").to_lowercase())
        }
        Event::Accepted { message } => format!("the sender has queued message {message}"),
        Event::Killed {} => "the sender is killed".to_owned(),
        Event::Restarted {} => "the sender is started again".to_owned(),
        Event::Inbound { incoming } => format!("the modem receives inbound message {incoming}"),
        Event::Received { from, text } => {
            format!("the sender reports {} from {}", format_excerpt(text), escape_control_chars(from))
        }
        Event::Reply { incoming } => format!("this is the reply to inbound message {incoming}"),
        Event::Transit { delivered: true, delay } => format!("the network delivers it in {delay}"),
        Event::Transit { .. } => "the network never delivers it".to_owned(),
        Event::DeliveryClaim { message, delivered } => {
            format!("the sender claims: message {message} is {}", if *delivered { "delivered" } else { "undelivered" })
        }
        Event::Output { text } => format!("the program prints: {}", escape_control_chars(text)),
        Event::Malformed { reason }
        | Event::SenderFailure { reason }
        | Event::BenchError { reason }
        | Event::InboxUnobservable { reason } => escape_control_chars(reason),
        Event::Note { text } | Event::GuardHold { decision: GuardDecision::Stop(text) } => escape_control_chars(text),
        _ => return None,
    };
    let prefix = if record.side == Side::Sim { String::new() } else { format!("{} ", record.side) };
    Some(format!("{:>10} {prefix}{text}", record.time))
}

/// Collects the traces of a run's violations from its events.
pub struct TraceCollector {
    /// The trace of a violation that names no message covers the whole run.
    traces: BTreeMap<Option<MessageId>, Trace>,
    /// The message that the current AT traffic belongs to.
    current: Option<MessageId>,
    announces_attempts: bool,
    /// The traced messages that are queued and have no verdict.
    open_ids: BTreeSet<MessageId>,
    /// The latest AT traffic, until an external sender's submission shows which message it belongs to.
    unattributed_lines: Trace,
    /// Whether `unattributed_lines` start with a `+CMGS` command.
    has_unattributed_attempt: bool,
    /// The message of the last submission or fault.
    last_attempted: Option<MessageId>,
    is_unabridged: bool,
    recent_lines: Trace,
    /// The number of lines so far, other than program output, of a sender that does not announce its attempts.
    line_count: usize,
    /// The events of inbound messages and crashes, each with the lines that follow it.
    inbound_trace: Trace,
    /// How many more lines of any kind are added to `inbound_trace`.
    inbound_context_count: usize,
    /// These replace the scenario's placeholders.
    declared_messages: BTreeMap<MessageId, Message>,
}

impl TraceCollector {
    pub fn from_violations(violations: &[Violation]) -> TraceCollector {
        TraceCollector::from_ids(violations.iter().map(|violation| violation.message))
    }

    /// For a run that cannot be repeated once its violations are known.
    pub fn from_messages(messages: &[Message]) -> TraceCollector {
        TraceCollector::from_ids((0..messages.len()).map(|index| Some(MessageId::from_index(index))).chain([None]))
    }

    pub fn from_ids(ids: impl IntoIterator<Item = Option<MessageId>>) -> TraceCollector {
        let create_trace = || Trace::new(LINES_AT_EACH_END);
        let traces = ids.into_iter().map(|message| (message, create_trace())).collect();
        TraceCollector {
            traces,
            current: None,
            announces_attempts: false,
            open_ids: BTreeSet::new(),
            unattributed_lines: create_trace(),
            has_unattributed_attempt: false,
            last_attempted: None,
            recent_lines: create_trace(),
            line_count: 0,
            inbound_trace: create_trace(),
            inbound_context_count: 0,
            declared_messages: BTreeMap::new(),
            is_unabridged: false,
        }
    }

    /// Shortens no PDU, and keeps `lines_at_each_end` lines from each end of a trace.
    pub fn with_full_pdus(mut self, lines_at_each_end: usize) -> TraceCollector {
        for trace in self.traces.values_mut().chain([&mut self.unattributed_lines]) {
            trace.lines_at_each_end = lines_at_each_end;
        }
        TraceCollector { is_unabridged: true, ..self }
    }

    pub fn get_lines(&self, owner: Option<MessageId>) -> Vec<String> {
        self.traces.get(&owner).map_or_default(Trace::get_lines)
    }

    pub fn attach_traces(&self, violations: &mut [Violation], messages: &[Message]) {
        for violation in violations.iter_mut().filter(|violation| self.traces.contains_key(&violation.message)) {
            if matches!(violation.property, Property::ReplyOnce | Property::ReceiveOnce)
                && !self.inbound_trace.is_empty()
            {
                violation.story = self.inbound_trace.get_lines();
                continue;
            }
            let message = violation.message.and_then(|id| self.declared_messages.get(&id).or(messages.get(id.index())));
            let heading =
                message.map(|message| format!("to {}: {}", message.to.masked(), format_excerpt(&message.text)));
            violation.story = heading.into_iter().chain(self.get_lines(violation.message)).collect();
        }
    }

    /// A sender that announces its attempts has short traces, which show each read as it received it.
    fn create_line(&self, record: &Record<'_>) -> Option<TraceLine> {
        let text = format_event(record, self.is_unabridged)?;
        let is_verbatim = self.is_unabridged || self.announces_attempts;
        Some(if is_verbatim { TraceLine::from_text(text) } else { TraceLine::from_record(text, record) })
    }

    /// Returns the value of `line_count` once `line` is added.
    fn count_lines_with(&self, line: &TraceLine) -> usize {
        self.line_count + usize::from(!self.recent_lines.is_continued_by(line))
    }

    fn add_line(&mut self, owner: Option<MessageId>, record: &Record<'_>) {
        if self.traces.contains_key(&owner)
            && let Some(line) = self.create_line(record)
            && let Some(trace) = self.traces.get_mut(&owner)
        {
            trace.push_line(line);
        }
    }

    fn add_inbound_line(&mut self, record: &Record<'_>) {
        match record.event {
            Event::Inbound { .. } => self.inbound_context_count = 1 + INBOUND_CONTEXT_LINES,
            // The submission follows.
            Event::Reply { .. } => self.inbound_context_count = self.inbound_context_count.max(2),
            Event::Received { .. } | Event::Killed {} | Event::Restarted {} => self.inbound_context_count += 1,
            _ => {}
        }
        if self.inbound_context_count > 0
            && let Some(line) = self.create_line(record)
        {
            self.inbound_context_count -= usize::from(!self.inbound_trace.is_continued_by(&line));
            self.inbound_trace.mark_gap(self.line_count);
            self.inbound_trace.run_line_count = self.count_lines_with(&line);
            self.inbound_trace.push_line(line);
        }
    }

    /// A sender that does not announce its attempts identifies the message only by a submission or a verdict.
    fn attribute_record(&mut self, record: &Record<'_>) {
        // The program's output would displace the AT traffic.
        let line = self.create_line(record).filter(|_| !matches!(record.event, Event::Output { .. }));
        let next_line_count = line.as_ref().map_or(self.line_count, |line| self.count_lines_with(line));
        let owner = match &record.event {
            Event::Tx { bytes } if bytes.0.windows(5).any(|window| window.eq_ignore_ascii_case(b"+CMGS")) => {
                self.current = None;
                if !std::mem::replace(&mut self.has_unattributed_attempt, true) {
                    self.unattributed_lines.keep_last_lines(0);
                }
                None
            }
            Event::Submission { message, .. } | Event::Fault { message, .. } => {
                self.current = *message;
                self.last_attempted = *message;
                *message
            }
            Event::Outcome { message, .. } => Some(*message),
            event => event.get_message().or(self.current),
        };
        if let Some(trace) = self.traces.get_mut(&owner).filter(|_| owner.is_some())
            && let Some(line) = &line
        {
            let is_verdict = matches!(record.event, Event::Outcome { .. });
            // Attempts that were refused before their submission most likely belong to the verdict that follows them.
            if !is_verdict || self.has_unattributed_attempt && (trace.is_empty() || owner == self.last_attempted) {
                trace.mark_gap(self.line_count.saturating_sub(self.unattributed_lines.count_lines()));
                trace.append_trace(&self.unattributed_lines);
            } else if trace.is_empty() {
                trace.append_trace(&self.recent_lines);
            } else {
                trace.mark_gap(self.line_count);
            }
            trace.run_line_count = next_line_count;
            trace.push_line(line.clone());
        }
        match record.event {
            Event::Outcome { message, .. } => {
                self.current.take_if(|current| *current == message);
                self.has_unattributed_attempt = false;
            }
            Event::Queued { .. } => {}
            _ if owner.is_some() || matches!(record.event, Event::Submission { .. }) => {
                self.unattributed_lines.keep_last_lines(0);
                self.has_unattributed_attempt = false;
            }
            _ if let Some(line) = &line => self.unattributed_lines.push_line(line.clone()),
            _ => {}
        }
        if !self.has_unattributed_attempt {
            self.unattributed_lines.keep_last_lines(LINES_AT_EACH_END / 2);
        }
        self.line_count = next_line_count;
        if let Some(line) = line {
            self.recent_lines.push_line(line);
            self.recent_lines.keep_last_lines(LINES_AT_EACH_END);
        }
    }
}

impl EventSink for TraceCollector {
    fn handle_record(&mut self, record: &Record<'_>) {
        // A receiver's traffic concerns earlier messages, and those of other runs.
        if record.side == Side::Receiver {
            return;
        }
        // A panic has no time of its own, and the violation already describes it.
        if matches!(record.event, Event::SenderFailure { .. }) && record.time == Time::START {
            return;
        }
        if let Event::Declared { message, content } = &record.event
            && self.traces.contains_key(&Some(*message))
        {
            self.declared_messages.insert(*message, (**content).clone());
        }
        self.add_line(None, record);
        self.add_inbound_line(record);
        // A crash affects every message that is waiting, not only the current one.
        if matches!(record.event, Event::Killed {} | Event::Restarted {}) {
            let Some(line) = self.create_line(record) else { return };
            let is_affected = |id: &MessageId| self.current == Some(*id) || self.open_ids.contains(id);
            let traces = self.traces.iter_mut().filter(|(owner, _)| owner.as_ref().is_some_and(is_affected));
            for (_, trace) in traces {
                trace.mark_gap(self.line_count);
                trace.run_line_count = self.line_count;
                trace.push_line(line.clone());
            }
            return;
        }
        match record.event {
            Event::Queued { message } if self.traces.contains_key(&Some(message)) => _ = self.open_ids.insert(message),
            Event::Outcome { message, .. } => _ = self.open_ids.remove(&message),
            Event::Accepted { .. } => return,
            Event::DeliveryClaim { message, .. } => return self.add_line(Some(message), record),
            _ => {}
        }
        if let Event::Begin { message, .. } = record.event {
            self.current = Some(message);
            self.announces_attempts = true;
        }
        if !self.announces_attempts {
            self.attribute_record(record);
        } else if let owner @ Some(_) = record.event.get_message().or(self.current) {
            self.add_line(owner, record);
        }
    }
}

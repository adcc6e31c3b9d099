//! Reads a program's verdicts from its output, its files and its exit status.

use std::collections::hash_map::Entry;
use std::collections::{HashMap, VecDeque};
use std::path::{Path, PathBuf};

use serde_json::Value;

use super::ProcessEvent;
use crate::base::text::format_excerpt;
use crate::config::scenario::MessageId;
use crate::config::target_file::{ReportedState, ResultMatcher, Target, TemplateValues};

/// A line of the JSON protocol that is not valid.
#[derive(Debug, thiserror::Error)]
pub enum AnswerError {
    #[error("the program gave an invalid answer, {0}: it was given no message with that id")]
    UnknownId(String),
    #[error(
        "the program gave an invalid answer, {0}: the state must be sent, failed or unknown, or else queued, delivered or undelivered"
    )]
    UnknownState(String),
    #[error("the program gave an invalid answer, {0}: it had already called that message {1}")]
    Contradiction(String, ReportedState),
    #[error("the program gave an invalid answer, {0}: `received` needs the strings `from` and `text`")]
    InvalidReceived(String),
}

/// What the program has reported about one message.
#[derive(Clone, Copy, Default)]
struct MessageClaims {
    /// `Sent`, `Failed` or `Unknown`, or the delivery claim that came first and so implies the verdict.
    verdict: Option<ReportedState>,
    is_accepted: bool,
    is_claimed_delivered: bool,
    is_claimed_undelivered: bool,
}

pub struct ResultParser<'a> {
    target: &'a Target,
    /// Has an entry for every message that has been submitted to the program.
    claims: HashMap<MessageId, MessageClaims>,
    expected_files: Vec<(MessageId, ReportedState, PathBuf)>,
    pub new_events: VecDeque<ProcessEvent>,
}

impl<'a> ResultParser<'a> {
    pub fn new(target: &'a Target) -> ResultParser<'a> {
        ResultParser { target, claims: HashMap::new(), expected_files: Vec::new(), new_events: VecDeque::new() }
    }

    /// Does nothing for a message that is submitted again after a crash.
    pub fn add_message(&mut self, id: MessageId, values: &TemplateValues) {
        let Entry::Vacant(entry) = self.claims.entry(id) else { return };
        entry.insert(MessageClaims::default());
        for (state, matcher) in &self.target.result_matchers {
            if let ResultMatcher::File(path) = matcher {
                self.expected_files.push((id, *state, Path::new(&values.scenario_directory).join(path.render(values))));
            }
        }
    }

    pub fn get_message_count(&self) -> usize {
        self.claims.len()
    }

    /// Whether the program has neither accepted the message `id` nor given a verdict on it.
    pub fn is_unacknowledged(&self, id: MessageId) -> bool {
        self.claims.get(&id).is_none_or(|claims| !claims.is_accepted && claims.verdict.is_none())
    }

    /// Only the first verdict on a message counts, and only the first of each other state.
    pub fn record_state(&mut self, id: MessageId, state: ReportedState) {
        let Some(claims) = self.claims.get_mut(&id) else { return };
        if state == ReportedState::Queued {
            let is_new = !std::mem::replace(&mut claims.is_accepted, true) && claims.verdict.is_none();
            return self.new_events.extend(is_new.then_some(ProcessEvent::Accepted(id)));
        }
        // A target has a matcher for `sent`, which may follow the report on a first part.
        if claims.verdict.is_none() && (is_verdict(state) || self.target.uses_json_protocol()) {
            claims.verdict = Some(state);
            self.new_events.push_back(ProcessEvent::Verdict(id, state));
        }
        let was_claimed = match state {
            ReportedState::Delivered => &mut claims.is_claimed_delivered,
            ReportedState::Undelivered => &mut claims.is_claimed_undelivered,
            _ => return,
        };
        if !std::mem::replace(was_claimed, true) {
            let is_delivered = state == ReportedState::Delivered;
            self.new_events.push_back(ProcessEvent::DeliveryClaim { message: id, is_delivered });
        }
    }

    /// Returns whether `line` is an answer in the JSON protocol.
    pub fn handle_answer(&mut self, line: &str) -> Result<bool, AnswerError> {
        if !self.target.uses_json_protocol() || !line.trim_start().starts_with('{') {
            return Ok(false);
        }
        let answer: Value = serde_json::from_str(line).unwrap_or_default();
        if let Some(received) = answer.get("received").filter(|received| received.is_object()) {
            let get_field = |key: &str| {
                received[key]
                    .as_str()
                    .map(str::to_owned)
                    .ok_or_else(|| AnswerError::InvalidReceived(format_excerpt(line)))
            };
            self.new_events.push_back(ProcessEvent::Received { from: get_field("from")?, text: get_field("text")? });
            return Ok(true);
        }
        let (Some(id), Some(state)) = (answer.get("id"), answer.get("state")) else { return Ok(false) };
        let id_text = id.as_str().map_or_else(|| id.to_string(), str::to_owned);
        let id = parse_id(&id_text).filter(|id| self.claims.contains_key(id));
        let id = id.ok_or_else(|| AnswerError::UnknownId(format_excerpt(line)))?;
        let state = state.as_str().and_then(|state| state.parse().ok());
        let state = state.ok_or_else(|| AnswerError::UnknownState(format_excerpt(line)))?;
        let is_contradicted =
            |&earlier_state: &ReportedState| earlier_state != state && is_verdict(earlier_state) && is_verdict(state);
        if let Some(earlier_state) = self.claims[&id].verdict.filter(is_contradicted) {
            return Err(AnswerError::Contradiction(format_excerpt(line), earlier_state));
        }
        self.record_state(id, state);
        Ok(true)
    }

    pub fn handle_output(&mut self, line: &str) {
        if let Some(captures) = self.target.received_pattern.as_ref().and_then(|pattern| pattern.captures(line)) {
            let get_group = |name: &str| captures.name(name).map_or_default(|group| group.as_str().to_owned());
            // The text is a third party's, so it must not be taken for a verdict.
            return self
                .new_events
                .push_back(ProcessEvent::Received { from: get_group("from"), text: get_group("text") });
        }
        if self.target.console_patterns.is_some() {
            self.new_events.push_back(ProcessEvent::ConsoleLine(line.to_owned()));
        }
        for (state, matcher) in &self.target.result_matchers {
            if let ResultMatcher::Output(pattern) = matcher
                && let Some(id) = pattern.captures(line).and_then(|captures| parse_id(captures.name("id")?.as_str()))
            {
                self.record_state(id, *state);
            }
        }
    }

    /// Handles the exit code of the last submit step for the message `id`.
    pub fn handle_exit_code(&mut self, id: MessageId, exit_code: i32) {
        let matches_code = |matcher: &ResultMatcher| match matcher {
            ResultMatcher::ExitCode(codes) => codes.iter().any(|&code| i32::from(code) == exit_code),
            _ => false,
        };
        match self.target.result_matchers.iter().find(|(_, matcher)| matches_code(matcher)) {
            Some((state, _)) => self.record_state(id, *state),
            None if exit_code != 0 => self.record_state(id, ReportedState::Failed),
            None => {}
        }
    }

    pub fn check_files(&mut self) {
        let mut expected_files = std::mem::take(&mut self.expected_files);
        for (id, state, _) in expected_files.extract_if(.., |(_, _, path)| path.exists()) {
            self.record_state(id, state);
        }
        expected_files.retain(|(id, state, _)| !is_verdict(*state) || self.claims[id].verdict.is_none());
        self.expected_files = expected_files;
    }
}

fn is_verdict(state: ReportedState) -> bool {
    matches!(state, ReportedState::Sent | ReportedState::Failed | ReportedState::Unknown)
}

fn parse_id(digits: &str) -> Option<MessageId> {
    digits.parse::<usize>().ok()?.checked_sub(1).map(MessageId::from_index)
}

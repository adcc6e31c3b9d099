//! Checks the messages in the header, and the message counts in the footer, against the events.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::{Mismatch, TOTALS_REASON, verify_total};
use crate::config::scenario::{MessageId, TextRange};
use crate::event::log::LogHeader;
use crate::event::{Event, Record, Side, Stage, State};
use crate::protocol::at::CTRL_Z;
use crate::protocol::pdu::Submit;

#[derive(Clone, Copy, Default)]
struct MessageState {
    claimed_state: Option<State>,
    is_real: bool,
    attempt_count: u64,
    /// The sequence number of the last part that the built-in sender wrote.
    last_sequence: u8,
    /// The byte range of that part in the text.
    last_part_start: usize,
    last_part_end: usize,
}

/// The evidence of copies of one part in the network.
#[derive(Clone, Copy, Default)]
struct PartCounts {
    accepted: u64,
    real_arrivals: u64,
    real_reports: u64,
}

pub struct MessageAudit<'a> {
    header: &'a LogHeader<'a>,
    states: Vec<MessageState>,
    /// Keyed by message, start and end.
    parts: BTreeMap<(MessageId, u32, u32), PartCounts>,
    has_concatenated_parts: bool,
    /// The message of the last `begin` event.
    current_message: Option<MessageId>,
    /// The first message whose recipient or text differs from what the built-in sender wrote.
    modified_message: Option<MessageId>,
}

impl<'a> MessageAudit<'a> {
    pub fn new(header: &'a LogHeader<'a>, message_count: usize) -> MessageAudit<'a> {
        MessageAudit {
            header,
            states: vec![MessageState::default(); message_count],
            parts: BTreeMap::new(),
            has_concatenated_parts: false,
            current_message: None,
            modified_message: None,
        }
    }

    pub fn handle_record(&mut self, record: &Record<'_>) {
        if let Event::Tx { bytes } = &record.event
            && record.side == self.header.run_config.get_sender_side()
            && let Some((id, hex)) = self.current_message.zip(bytes.0.strip_suffix(&[CTRL_Z]))
            && self.compare_pdu(id, hex) == Some(false)
        {
            self.modified_message.get_or_insert(id);
        }
        let Some(id) = record.event.get_message() else { return };
        let Some(state) = self.states.get_mut(id.index()) else { return };
        let is_real_side = record.side == Side::Real;
        match record.event {
            Event::Begin { .. } => {
                self.current_message = Some(id);
                state.attempt_count += 1;
            }
            Event::Outcome { state: claimed_state, .. } => state.claimed_state = Some(claimed_state),
            Event::Submission { text_range: Some(range), route, accepted, .. } => {
                state.is_real |= route == Side::Real;
                self.get_part_counts(id, range).accepted += u64::from(accepted == Some(true));
            }
            Event::Billed { text_range: Some(_), .. } => state.is_real = true,
            Event::Result { stage: Stage::Unsent, .. } => state.is_real |= is_real_side,
            Event::Arrival { text_range, .. } if is_real_side => {
                self.get_part_counts(id, text_range).real_arrivals += 1
            }
            Event::Report { text_range, .. } if is_real_side => self.get_part_counts(id, text_range).real_reports += 1,
            _ => {}
        }
    }

    fn get_part_counts(&mut self, id: MessageId, range: TextRange) -> &mut PartCounts {
        self.has_concatenated_parts |= range.concat.is_some();
        self.parts.entry((id, range.start, range.end)).or_default()
    }

    /// Returns whether the PDU in `hex` is the next or the last part of message `id`, or `None` if that is unknown.
    fn compare_pdu(&mut self, id: MessageId, hex: &[u8]) -> Option<bool> {
        let message = self.header.scenario.messages.get(id.index())?;
        let state = self.states.get_mut(id.index())?;
        let submit = Submit::from_hex(hex).ok()?;
        let (sequence, total) = submit.data.concat().map_or((1, 1), |concat| (concat.sequence, concat.total));
        if sequence == 1 {
            state.last_part_start = 0;
        } else if sequence > state.last_sequence {
            state.last_part_start = state.last_part_end;
        }
        let part_text = submit.data.to_text();
        state.last_sequence = sequence;
        state.last_part_end = state.last_part_start + part_text.len();
        let is_same_text = message.text.get(state.last_part_start..state.last_part_end) == Some(&part_text);
        let is_same_length = (sequence == total) == (state.last_part_end == message.text.len());
        Some(submit.to == message.to && is_same_text && is_same_length)
    }

    pub fn verify_summary(&self, summary: &Value) -> Result<(), Mismatch> {
        if let Some(id) = self.modified_message {
            let reason = "a message in its first line does not match its events";
            return Err(Mismatch::new(
                reason,
                &format!("message {id}"),
                "as in the scenario",
                "as the sender wrote it",
            ));
        }
        verify_states(summary, "", self.states.iter())?;
        if self.header.run_config.bench.is_some() {
            let is_simulated_success =
                |state: &MessageState| !state.is_real && state.claimed_state == Some(State::Sent);
            let is_all_real = self.header.run_config.profile.route.mode.is_all_real()
                && !self.states.iter().any(is_simulated_success);
            verify_states(summary, "/real", self.states.iter().filter(|state| is_all_real || state.is_real))?;
            let real_attempts = self.states.iter().filter(|state| state.is_real).map(|state| state.attempt_count);
            verify_total(summary, "/real/attempts", json!(real_attempts.sum::<u64>()))?;
        }
        // The release moved an external sender's concatenated parts between messages before it counted them.
        let is_count_exact = self.header.run_config.external_sender.is_none() || !self.has_concatenated_parts;
        let is_count_stored = self.header.run_config.bench.is_none() || !summary["duplicates"].is_null();
        if is_count_exact && is_count_stored {
            verify_total(summary, "/duplicates", json!(self.count_duplicates()))?;
        }
        Ok(())
    }

    fn count_duplicates(&self) -> u64 {
        let mut duplicate_count = 0;
        // The message of the previous part in the network, and the end of its text so far.
        let mut covered = None;
        for (&(id, start, end), counts) in &self.parts {
            let copy_count = counts.accepted + counts.real_arrivals.max(counts.real_reports);
            if copy_count > 0 {
                let covered_end = covered.filter(|&(previous_id, _)| previous_id == id).map_or(0, |(_, end)| end);
                duplicate_count += copy_count - u64::from(start >= covered_end);
                covered = Some((id, covered_end.max(end).max(1)));
            }
        }
        duplicate_count
    }
}

/// Checks the counts under the JSON pointer `prefix` against `states`.
fn verify_states<'a>(
    summary: &Value,
    prefix: &str,
    states: impl Iterator<Item = &'a MessageState> + Clone,
) -> Result<(), Mismatch> {
    let count_claims = |claim| states.clone().filter(|state| state.claimed_state == Some(claim)).count() as u64;
    verify_total(summary, &format!("{prefix}/messages"), json!(states.clone().count()))?;
    verify_total(summary, &format!("{prefix}/sent"), json!(count_claims(State::Sent)))?;
    verify_total(summary, &format!("{prefix}/unreachable"), json!(count_claims(State::Unreachable)))?;
    // A message without a claim was counted in either of these states.
    for state in [State::Unknown, State::Skipped] {
        let stored = summary.pointer(&format!("{prefix}/{state}")).and_then(Value::as_u64).unwrap_or(0);
        if stored < count_claims(state) {
            return Err(Mismatch::new(TOTALS_REASON, state.into(), stored, count_claims(state)));
        }
    }
    Ok(())
}

//! Ends each submission of a dialogue: with its result, with a timeout, or at the end of the source.

use std::borrow::Cow;

use super::Dialogue;
use crate::base::time::Span;
use crate::event::attempts::classify_result;
use crate::event::{AttemptResult, Event, Stage, WireBytes};
use crate::protocol::at::{CTRL_Z, Cause, Line, parse_first_decimal};
use crate::report::import::status_reports::ReportedSubmission;
use crate::report::import::submission::{PendingSubmission, SubmissionPhase};

/// A longer interval is a change of the source's clock, or the result of another submission.
const LATENCY_MAX: Span = Span::secs(3600);
/// The latency of a late reference in a source without times. It exceeds the usual timeouts.
pub const UNTIMED_LATE_LATENCY: Span = Span::secs(200);

impl Dialogue {
    pub(super) fn handle_result(&mut self, line: Line<'_>) {
        let phase = self.submission.as_ref().map(|submission| submission.phase);
        match (line, phase) {
            (Line::Reference(reference), _) => self.handle_reference(reference),
            (Line::Info { name: b"+CMSS", value }, _) => {
                if let Some(reference) = parse_first_decimal(value) {
                    self.handle_reference(reference as u8);
                }
            }
            (Line::Ok, _) if self.foreign_ok_count > 0 => self.foreign_ok_count -= 1,
            (Line::Ok, Some(SubmissionPhase::Submitted)) => self.end_submission(Some(Err(Cause::BareOk))),
            (Line::Error(cause), Some(phase)) => {
                if phase == SubmissionPhase::Prompted || self.omits_bodies && !self.shows_prompts {
                    self.complete_body();
                }
                self.end_submission(Some(Err(cause)));
            }
            (Line::Banner, Some(_)) => self.end_submission(Some(Err(Cause::Reboot))),
            (Line::Banner, None) => self.timed_out = None,
            (Line::Text([b'>', ..]), Some(SubmissionPhase::Submitted)) => {
                self.submission.iter_mut().for_each(|submission| submission.is_prompt_repeated = true);
            }
            _ => {}
        }
    }

    fn handle_reference(&mut self, reference: u8) {
        let phase = self.submission.as_ref().map(|submission| submission.phase);
        let timed_out = self.timed_out.take().filter(|submission| self.now - submission.time < LATENCY_MAX);
        let is_prompt_repeated = self.submission.as_ref().is_some_and(|submission| submission.is_prompt_repeated);
        match (phase, timed_out) {
            // The prompt was the previous submission's, and the modem was still busy with that one.
            (Some(SubmissionPhase::Submitted), Some(submission)) if self.repeats_prompts && !is_prompt_repeated => {
                self.record_late_reference(submission, reference);
                self.submission.iter_mut().for_each(|submission| submission.has_prompt = false);
                self.cancel_submission();
            }
            (Some(SubmissionPhase::Submitted), _) => {
                self.repeats_prompts &= is_prompt_repeated;
                self.end_submission(Some(Ok(reference)));
            }
            (_, Some(submission)) if phase.is_none() || !self.omits_bodies => {
                self.record_late_reference(submission, reference)
            }
            (Some(_), _) => {
                self.omits_bodies = true;
                self.complete_body();
                self.end_submission(Some(Ok(reference)));
            }
            (None, _) => self.counts.unmatched_reference_count += 1,
        }
        self.foreign_ok_count = self.foreign_ok_count.saturating_add(1);
    }

    fn record_late_reference(&mut self, submission: ReportedSubmission, reference: u8) {
        let key = submission.key;
        let latency = if self.has_times { self.now - submission.time } else { UNTIMED_LATE_LATENCY };
        self.counts.late_count += 1;
        self.messages.confirm_late(key);
        self.reports.add_submission(submission, Some(reference));
        let message = Some(key.message);
        self.record_event(Event::Result {
            message,
            reference: Some(reference),
            cause: None,
            stage: Stage::Late,
            latency,
        });
        self.record_event(Event::Revised { message: key.message, attempt: key.attempt, cause: None });
    }

    /// Handles the program's report that it cannot read or write the port.
    pub fn handle_port_error(&mut self) {
        if !std::mem::replace(&mut self.is_port_lost, true) {
            self.record_event(Event::PortLost {});
            self.end_submission(Some(Err(Cause::PortLost)));
            self.timed_out = None;
        }
    }

    pub(super) fn complete_body(&mut self) {
        let is_incomplete = |submission: &&mut PendingSubmission| submission.phase != SubmissionPhase::Submitted;
        let Some(submission) = self.submission.as_mut().filter(is_incomplete) else { return };
        submission.phase = SubmissionPhase::Submitted;
        submission.body_index = submission.events.len();
        if !submission.body.is_empty() {
            let bytes = WireBytes(Cow::Owned([submission.body.trim_ascii(), &[CTRL_Z]].concat()));
            submission.buffer_event(submission.body_time, Event::Tx { bytes });
        }
    }

    /// Ends the pending submission, because the program no longer waits for its prompt or its result.
    pub(super) fn abandon_submission(&mut self) {
        let Some(submission) = &mut self.submission else { return };
        let lacks_prompt = !submission.has_prompt && self.shows_prompts;
        if lacks_prompt
            || submission.body.is_empty() && submission.phase != SubmissionPhase::Submitted && !self.omits_bodies
        {
            return self.cancel_submission();
        }
        self.complete_body();
        self.end_submission(Some(Err(Cause::Timeout)));
    }

    /// Ends the pending submission before its Ctrl-Z. After a prompt this is the program's choice, and no failure.
    pub(super) fn cancel_submission(&mut self) {
        match &mut self.submission {
            Some(submission) if !submission.has_prompt => {
                submission.phase = SubmissionPhase::Started;
                self.end_submission(Some(Err(Cause::NoPrompt)));
            }
            _ => self.discard_submission(),
        }
    }

    fn discard_submission(&mut self) {
        for (time, event) in self.submission.take().into_iter().flat_map(|submission| submission.events) {
            self.output.write_event(time, event);
        }
    }

    /// Writes the events of the pending submission. `result` is `None` if the source ends before it.
    fn end_submission(&mut self, result: Option<Result<u8, Cause>>) {
        let Some(pending) = self.submission.take() else { return };
        let content = pending.decode_content(self.health.uses_ucs2);
        let recipient = content.as_ref().map(|content| content.to).or_else(|| pending.decode_recipient());
        let output = &mut self.output;
        let key =
            self.messages.start_submission(pending.command_time, pending.argument, content.as_ref(), recipient, output);
        let message = Some(key.message);
        let is_submitted = pending.phase == SubmissionPhase::Submitted;
        let mut events = pending.events.into_iter();
        events.by_ref().take(pending.body_index).for_each(|(time, event)| output.write_event(time, event));
        if is_submitted {
            self.counts.submission_count += 1;
            self.timed_out = None;
            output.write_event(pending.body_time, Event::Billed { message, text_range: Some(key.range) });
        }
        events.for_each(|(time, event)| output.write_event(time, event));
        let Some(result) = result else {
            return self.messages.end_submission(self.now, key, AttemptResult::Unknown, None, output);
        };
        let stage = if is_submitted { Stage::Submitted } else { Stage::Unsent };
        let latency =
            if is_submitted && self.has_times { (self.now - pending.body_time).min(LATENCY_MAX) } else { Span::ZERO };
        let cause = result.err();
        output.write_event(self.now, Event::Result { message, reference: result.ok(), cause, stage, latency });
        let attempt_result = classify_result(cause, stage);
        self.messages.end_submission(self.now, key, attempt_result, cause, output);
        match cause {
            Some(cause) => self.counts.causes.add(cause, 1),
            None => self.counts.confirmed_count += 1,
        }
        if attempt_result != AttemptResult::Refused {
            let submission = ReportedSubmission { key, recipient, time: pending.body_time };
            self.reports.add_submission(submission, result.ok());
            self.timed_out = matches!(cause, Some(Cause::Timeout | Cause::BareOk)).then_some(submission);
        }
    }

    /// Ends the dialogue at the end of the source. Returns the phase of a submission that was still pending.
    pub fn finish_dialogue(&mut self) -> Option<SubmissionPhase> {
        if self.submission.as_ref().is_some_and(|submission| !submission.body.is_empty()) {
            self.complete_body();
        }
        let phase = self.submission.as_ref().map(|submission| submission.phase);
        if phase == Some(SubmissionPhase::Submitted) {
            self.end_submission(None)
        } else {
            self.discard_submission()
        }
        self.messages.close_all_messages(self.now, &mut self.output);
        phase
    }
}

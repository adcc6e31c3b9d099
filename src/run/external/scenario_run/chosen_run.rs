//! When the scenario of a sender that chooses its own messages ends.

use std::cell::RefCell;
use std::io;
use std::ops::ControlFlow;

use super::{ExternalRun, Termination};
use crate::base::text::format_count;
use crate::base::time::{Span, Time, min_deadline};
use crate::checker::recorder::Recorder;
use crate::event::{Event, Side};
use crate::host::process::ProcessHost;
use crate::run::external::chosen::{ChosenMessages, VerdictPatternError};
use crate::run::external::redact::redact_pins;
use crate::run::server::ModemServer;

/// On the wall clock and without `--observe-for`, the scenario ends when the sender has been idle for this long.
const DEFAULT_IDLE_TIMEOUT: Span = Span::secs(120);

impl ExternalRun<'_> {
    pub(super) fn handle_console_line(&mut self, now: Time, line: &str) {
        let Some(messages) = self.inputs.chosen_messages else { return };
        let mut messages = messages.borrow_mut();
        if messages.handle_console_line(now, line) {
            self.last_verdict_at = now;
            self.liveness.borrow_mut().record_progress(now);
        }
        self.open_count = messages.get_progress().open_count;
    }

    /// Returns when a timeout expires next, unless the scenario is over.
    pub(super) fn check_chosen_timeouts<H: ProcessHost>(
        &mut self,
        now: Time,
        messages: &RefCell<ChosenMessages>,
        server: &mut ModemServer<'_, H>,
        recorder: &Recorder,
    ) -> ControlFlow<Termination, Time> {
        let messages = messages.borrow();
        let progress = messages.get_progress();
        server.simulator.modem.set_expected_message(messages.predict_next_placeholder());
        self.open_count = progress.open_count;
        if progress.has_reached_surplus_limit || messages.has_found_expected_failure() {
            return ControlFlow::Break(Termination::Completed);
        }
        let is_waiting = progress.open_count > 0 || progress.awaits_declaration || !progress.has_started;
        let deadline_at = self.get_deadline();
        if self.open_count > 0 {
            self.check_deadline(now)?;
        }
        // A stall costs nothing under virtual time, so only the wall clock ends a pending message by idleness.
        let idle_end = self.get_idle_end::<H>();
        let end_time = if !progress.has_started && now < idle_end {
            Some(idle_end)
        } else if is_waiting && H::IS_VIRTUAL {
            match self.check_stall(now, server) {
                ControlFlow::Continue(time) => time,
                ControlFlow::Break(hang) if self.open_count > 0 && !messages.has_skipped_open_messages() => {
                    return ControlFlow::Break(hang);
                }
                ControlFlow::Break(_) => return ControlFlow::Break(Termination::Completed),
            }
            .map(|time| time.max(now + Span::micros(1)))
        } else if is_waiting {
            let traffic_end = self.start_time + self.get_stall_timeout();
            let last_input_at = server.last_input_time.min(traffic_end);
            let idle_end = idle_end + self.inputs.config.get_result_timeout();
            Some(if progress.has_started {
                idle_end
            } else {
                idle_end.max(last_input_at + self.get_idle_timeout::<H>())
            })
        } else if progress.has_surplus {
            self.get_fetch_deadline(server, recorder).or(Some(now))
        } else if progress.has_declared_all {
            Some(self.get_observation_end(server, recorder))
        } else {
            self.get_fetch_deadline(server, recorder).max(Some(idle_end))
        };
        match min_deadline(end_time, deadline_at) {
            Some(time) if time <= now => ControlFlow::Break(Termination::Completed),
            time => ControlFlow::Continue(time.unwrap_or(now + DEFAULT_IDLE_TIMEOUT)),
        }
    }

    fn get_idle_timeout<H: ProcessHost>(&self) -> Span {
        let program = self.inputs.program;
        if H::IS_VIRTUAL {
            self.inputs.get_timing().observe_for
        } else {
            program.observe_for.unwrap_or(DEFAULT_IDLE_TIMEOUT)
        }
    }

    /// Other output and AT commands are no activity, since firmware may poll and print without end.
    fn get_idle_end<H: ProcessHost>(&self) -> Time {
        self.liveness.borrow().progress_at.max(self.last_verdict_at) + self.get_idle_timeout::<H>()
    }

    /// A disconnected board counts as a sender that has exited, unless a message is open.
    pub(super) fn handle_disconnection(&self, now: Time, error: io::Error, recorder: &mut Recorder) -> io::Result<()> {
        if self.inputs.program.board.is_none() || error.kind() != io::ErrorKind::BrokenPipe || self.open_count > 0 {
            return Err(error);
        }
        recorder.record_event(now, Side::Sim, Event::Note { text: format!("the scenario ended because {error}") });
        Ok(())
    }

    /// Describes why the scenario has completed with fewer messages than it has placeholders, if it has.
    fn describe_missing_messages<H: ProcessHost>(&self, now: Time, messages: &ChosenMessages) -> Option<String> {
        let progress = messages.get_progress();
        let is_completed = matches!(self.termination, Termination::Completed) && progress.open_count == 0;
        if !is_completed || progress.has_declared_all || messages.has_found_expected_failure() {
            return None;
        }
        let cause = if self.get_deadline().is_some_and(|deadline| deadline <= now) {
            "the deadline passed; raise --deadline".to_owned()
        } else if self.get_idle_end::<H>() <= now {
            format!("it then queued none for {}; raise --observe-for", self.get_idle_timeout::<H>())
        } else {
            "it then ended".to_owned()
        };
        let expected_count = format_count(self.inputs.scenario.messages.len(), "message");
        Some(format!("the sender queued only {} of {expected_count}: {cause}", progress.declared_count))
    }

    /// Records the events that are still held, and a `[verdict]` pattern that has not matched.
    pub(super) fn finish_chosen_messages<H: ProcessHost>(
        &mut self,
        now: Time,
        messages: &RefCell<ChosenMessages>,
        server: &ModemServer<'_, H>,
        recorder: &mut Recorder,
    ) {
        let progress = messages.borrow().get_progress();
        let error = messages.borrow().find_pattern_error().filter(|_| !recorder.has_ended_early());
        let is_past_deadline = self.get_deadline().is_some_and(|deadline| deadline <= now);
        let is_truncated = recorder.has_ended_early() || error.is_some() || progress.has_surplus || is_past_deadline;
        messages.borrow_mut().finish_scenario(now, is_truncated);
        let quote_line = |line: &String| format!("{:?}", redact_pins(line, self.inputs.config, &server.traffic));
        if error.is_none() && !recorder.has_ended_early() {
            let unmatched_note = messages.borrow().find_unmatched_lines().map(|(id, lines)| {
                let lines: Vec<_> = lines.iter().map(quote_line).collect();
                format!(
                    "message {id} has no verdict, and these lines matched no [verdict] pattern: {}",
                    lines.join(", ")
                )
            });
            let count_note = self.describe_missing_messages::<H>(now, &messages.borrow());
            for text in unmatched_note.into_iter().chain(count_note) {
                recorder.record_event(now, Side::Sim, Event::Note { text });
            }
        }
        let is_crash = matches!(self.termination, Termination::Failure(_)) && !self.has_exited;
        let Some(error) = error.filter(|_| !is_crash) else { return };
        // A fault at start-up can keep a sender from its first message, whatever its patterns are.
        if matches!(error, VerdictPatternError::QueuedUnmatched(_)) && server.has_received && !progress.has_started {
            self.termination =
                Termination::Failure(format!("the sender used the modem and submitted nothing: {error}"));
            return;
        }
        self.termination = Termination::Completed;
        let lines: Vec<_> = messages.borrow().get_sample_lines().iter().map(quote_line).collect();
        let output = match lines.len() {
            0 => "the sender printed no line".to_owned(),
            count => format!("its output began with {}: {}", format_count(count, "distinct line"), lines.join(", ")),
        };
        let reason = format!("target `{}`: {error}; {output}", self.inputs.program.launcher.target.name);
        recorder.record_event(now, Side::Sim, Event::BenchError { reason });
    }
}

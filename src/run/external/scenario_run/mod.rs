//! Runs one scenario against an external process: submits due messages, collects verdicts and records how it ends.

mod chosen_run;
mod timeouts;

use std::cell::RefCell;
use std::collections::VecDeque;
use std::io;
use std::ops::ControlFlow;

use super::ScenarioInputs;
use super::crash::CrashPhase;
use super::liveness::LivenessMonitor;
use super::redact::redact_pins;
use crate::base::text::format_count;
use crate::base::time::{Time, min_deadline};
use crate::checker::recorder::Recorder;
use crate::config::profile::CrashPoint;
use crate::config::scenario::MessageId;
use crate::config::target_file::ReportedState;
use crate::event::{Event, Side, State};
use crate::host::clock::WaitList;
use crate::host::process::{ProcessEvent, ProcessHost, ProgramSupervisor};
use crate::run::server::{ModemServer, ServerTask};

/// Why a scenario has ended.
enum Termination {
    Completed,
    /// The program makes no progress, or has missed the deadline.
    Hang(String),
    /// It has exited or crashed, or has violated the protocol.
    Failure(String),
    /// Its processes cannot be controlled.
    HostError(io::Error),
}

impl From<ReportedState> for State {
    fn from(state: ReportedState) -> State {
        match state {
            ReportedState::Sent | ReportedState::Delivered => State::Sent,
            ReportedState::Failed => State::Unreachable,
            ReportedState::Unknown | ReportedState::Undelivered | ReportedState::Queued => State::Unknown,
        }
    }
}

pub struct RunOutcome {
    pub end_time: Time,
    pub result: io::Result<()>,
}

pub struct ExternalRun<'a> {
    inputs: ScenarioInputs<'a>,
    supervisor: ProgramSupervisor<'a>,
    liveness: &'a RefCell<LivenessMonitor>,
    start_time: Time,
    /// The messages that are not due yet, in order.
    future_messages: VecDeque<MessageId>,
    /// The number of messages without a verdict.
    open_count: usize,
    last_verdict_at: Time,
    /// The arrival of the latest status report that the program is given time to read.
    last_report_at: Option<Time>,
    /// The time of the last progress that was reported to the host.
    reported_progress_at: Time,
    /// When the program was first ready and had written to the modem.
    ready_at: Option<Time>,
    faults_disabled_at: Option<Time>,
    has_exited: bool,
    crash: CrashPhase,
    /// Whether the program has been told that no more messages follow.
    is_queue_closed: bool,
    termination: Termination,
}

impl<H: ProcessHost> ServerTask<H> for ExternalRun<'_> {
    fn advance_task(
        &mut self,
        now: Time,
        server: &mut ModemServer<'_, H>,
        recorder: &mut Recorder,
    ) -> ControlFlow<(), Option<Time>> {
        self.advance_scenario(now, server, recorder).map_break(|termination| self.termination = termination)
    }

    fn precedes_input(&self) -> bool {
        self.inputs.chosen_messages.is_some()
    }

    fn add_descriptors<'s>(&'s self, descriptors: &mut WaitList<'s>) {
        self.supervisor.add_descriptors(descriptors);
    }
}

impl ExternalRun<'_> {
    /// Runs the scenario, and then terminates the program's processes.
    pub fn run_scenario<H: ProcessHost>(
        inputs: ScenarioInputs<'_>,
        supervisor: ProgramSupervisor<'_>,
        server: &mut ModemServer<'_, H>,
        recorder: &mut Recorder,
    ) -> RunOutcome {
        let start_time = server.clock.get_time();
        let monitor = LivenessMonitor::new(&inputs.config.profile, inputs.scenario, start_time);
        let queue_order = if inputs.chosen_messages.is_some() { Vec::new() } else { inputs.scenario.get_queue_order() };
        recorder.with_sink(monitor, |recorder, liveness| {
            let mut run = ExternalRun {
                inputs,
                supervisor,
                liveness,
                start_time,
                open_count: queue_order.len(),
                future_messages: queue_order.into(),
                last_verdict_at: start_time,
                last_report_at: None,
                reported_progress_at: start_time,
                ready_at: None,
                faults_disabled_at: None,
                has_exited: false,
                crash: CrashPhase::default(),
                is_queue_closed: false,
                termination: Termination::Completed,
            };
            let mut result = server.run(&mut run, recorder);
            match std::mem::replace(&mut run.termination, Termination::Completed) {
                Termination::HostError(error) => result = Err(error),
                termination => run.termination = termination,
            }
            // On the wall clock, the program's last bytes may have arrived after its exit was detected.
            if result.is_ok() && !H::IS_VIRTUAL {
                result = server.drain_input(recorder);
            }
            let end_time = server.clock.get_time();
            let result = result.or_else(|error| run.handle_disconnection(end_time, error, recorder));
            if server.simulator.cancel_token.is_cancelled() {
                recorder.record_event(end_time, Side::Sim, Event::Stop {});
            }
            if let Some(cause) = server.clock.get_nondeterminism() {
                let text =
                    format!("this run is not reproducible: {cause}, so virtual time followed the wall clock meanwhile");
                recorder.record_event(end_time, Side::Sim, Event::Note { text });
            }
            if result.is_ok() {
                if let Some(messages) = inputs.chosen_messages {
                    run.finish_chosen_messages(end_time, messages, server, recorder);
                }
                run.record_termination(end_time, server, recorder);
                server.clock.terminate_processes();
            }
            RunOutcome { end_time, result }
        })
    }

    fn advance_scenario<H: ProcessHost>(
        &mut self,
        now: Time,
        server: &mut ModemServer<'_, H>,
        recorder: &mut Recorder,
    ) -> ControlFlow<Termination, Option<Time>> {
        let next_message_at = self.queue_due_messages(now, recorder);
        let input_close_at = self.close_queue_when_due::<H>(now, recorder);
        let speed = self.inputs.program.launcher.speed;
        let crash_step_at = match self.crash.advance_crash(now, speed, &mut self.supervisor, server, recorder) {
            Ok(time) => time,
            Err(error) => return ControlFlow::Break(Termination::HostError(error)),
        };
        if server.is_client_down {
            // The restarted program is observed as after a verdict.
            self.last_verdict_at = now + CrashPoint::RESTART_DELAY;
            self.has_exited = false;
        }
        self.supervisor.advance_state(&mut server.clock);
        while let Some(event) = self.supervisor.poll_event() {
            self.handle_event(now, event, server, recorder)?;
        }
        self.crash.record_kill(now, recorder);
        if self.supervisor.is_console_disconnected() {
            let error = io::Error::new(io::ErrorKind::BrokenPipe, "the console is disconnected");
            return ControlFlow::Break(Termination::HostError(error));
        }
        let is_program_finished = self.open_count == 0
            && self.inputs.program.board.is_none()
            && !server.is_client_down
            && self.supervisor.is_idle()
            && !server.clock.has_live_processes();
        if recorder.has_ended_early() || recorder.has_found_expected_failure() || is_program_finished {
            return ControlFlow::Break(Termination::Completed);
        }
        let progress_at = self.liveness.borrow().progress_at;
        if std::mem::replace(&mut self.reported_progress_at, progress_at) != progress_at {
            server.clock.record_progress();
        }
        let timeout_at = match self.inputs.chosen_messages {
            Some(messages) => self.check_chosen_timeouts(now, messages, server, recorder)?,
            None => self.check_timeouts(now, server, recorder)?,
        };
        let deadlines = [next_message_at, input_close_at, crash_step_at, self.supervisor.poll_timeout(now)];
        ControlFlow::Continue(deadlines.into_iter().fold(Some(timeout_at), min_deadline))
    }

    /// Returns when the next message is due.
    fn queue_due_messages(&mut self, now: Time, recorder: &mut Recorder) -> Option<Time> {
        let messages = &self.inputs.scenario.messages;
        let get_due_time = |id: &MessageId| self.start_time + messages[id.index()].at;
        while let Some(id) = self.future_messages.pop_front_if(|id| get_due_time(id) <= now) {
            recorder.record_event(now, Side::Sim, Event::Queued { message: id });
            self.supervisor.queue_message(id, messages[id.index()].clone());
        }
        self.future_messages.front().map(get_due_time)
    }

    fn handle_event<H: ProcessHost>(
        &mut self,
        now: Time,
        event: ProcessEvent,
        server: &mut ModemServer<'_, H>,
        recorder: &mut Recorder,
    ) -> ControlFlow<Termination> {
        match event {
            ProcessEvent::Output(line) => {
                let text = redact_pins(&line, self.inputs.config, &server.traffic);
                recorder.record_event(now, Side::Sim, Event::Output { text });
            }
            ProcessEvent::ConsoleLine(line) => self.handle_console_line(now, &line),
            ProcessEvent::Verdict(message, state) => {
                self.open_count -= 1;
                self.last_verdict_at = now;
                server.clock.record_exchange();
                let attempts = self.liveness.borrow().count_attempts(message);
                recorder.record_event(now, Side::Sim, Event::Outcome { message, state: state.into(), attempts });
            }
            ProcessEvent::Accepted(message) => recorder.record_event(now, Side::Sim, Event::Accepted { message }),
            ProcessEvent::DeliveryClaim { message, is_delivered } => {
                recorder.record_event(now, Side::Sim, Event::DeliveryClaim { message, delivered: is_delivered });
            }
            ProcessEvent::Received { from, text } => {
                server.clock.record_exchange();
                recorder.record_event(now, Side::Sim, Event::Received { from, text });
            }
            // Its other processes may still submit.
            ProcessEvent::Exited(_) if self.open_count == 0 => self.has_exited = true,
            ProcessEvent::Exited(description) => {
                self.has_exited = true;
                return ControlFlow::Break(Termination::Failure(format!(
                    "{description} {}",
                    self.describe_pending_work()
                )));
            }
            ProcessEvent::Failed(description) => return ControlFlow::Break(Termination::Failure(description)),
        }
        ControlFlow::Continue(())
    }

    /// Records how the program has failed, if it has, with its last output.
    fn record_termination<H: ProcessHost>(&mut self, now: Time, server: &ModemServer<'_, H>, recorder: &mut Recorder) {
        // A target's matchers cannot distinguish a failed message from a program that never reached the modem.
        let has_inferred_verdicts = self.open_count == 0
            && self.inputs.chosen_messages.is_none()
            && !self.inputs.scenario.messages.is_empty()
            && !self.inputs.program.launcher.target.uses_json_protocol();
        let (cause, may_name_error) = match &self.termination {
            Termination::Completed if has_inferred_verdicts && !server.has_received && !recorder.has_ended_early() => {
                ("the program never wrote to the modem, which {port} names", true)
            }
            Termination::Completed | Termination::HostError(_) => return,
            Termination::Hang(cause) => (cause.as_str(), false),
            Termination::Failure(cause) => (cause.as_str(), true),
        };
        let redact_text = |text: &str| redact_pins(text, self.inputs.config, &server.traffic);
        let quote_line = |line: &str| format!("\"{}\"", redact_text(line));
        let context = if self.supervisor.was_restarted() { "after a crash and a restart, " } else { "" };
        let output = self.supervisor.flush_output();
        let last_lines = output.get_last_lines();
        let mut parts = vec![format!("{context}{}", redact_text(cause))];
        if let Some(error) = output.find_error().filter(|_| may_name_error) {
            parts.push(format!("its error: {}", quote_line(&error)));
        }
        parts.push(match last_lines.as_slice() {
            [] => "it printed nothing".to_owned(),
            lines => {
                format!("its last output: {}", lines.iter().copied().map(quote_line).collect::<Vec<_>>().join(", "))
            }
        });
        recorder.record_event(now, Side::Sim, Event::SenderFailure { reason: parts.join("; ") });
    }

    fn describe_pending_work(&self) -> String {
        let probe = self.supervisor.describe_pending_probe().map(|probe| format!(", while the rig waited for {probe}"));
        format!("without a verdict on {}{}", format_count(self.open_count, "message"), probe.unwrap_or_default())
    }
}

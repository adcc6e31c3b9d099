//! The timeouts of a scenario: the deadline, stalls, and how long a program is observed after its last verdict.

use std::fmt::Display;
use std::ops::ControlFlow;

use super::{ExternalRun, Termination};
use crate::base::time::{Span, Time, min_deadline};
use crate::checker::INBOUND_FETCH_TIME;
use crate::checker::recorder::Recorder;
use crate::host::process::ProcessHost;
use crate::run::server::ModemServer;

/// Added to the program's timeout: how long it may make no progress before the faults stop, and again after that.
const STALL_TIMEOUT: Span = Span::secs(300);
/// The following durations are not scaled by `--speed`. A program with a message must write to the modem within this.
const FIRST_BYTE_TIMEOUT: Span = Span::secs(30);
/// At a high speed, starting a process on a busy machine takes minutes of modem time.
const MIN_STALL_TIMEOUT: Span = Span::secs(3);
const MIN_STALL_TIMEOUT_AT_START: Span = Span::secs(10);
/// The minimum time that a running program is observed after its last verdict and submission.
const MIN_OBSERVATION: Span = Span::millis(300);
/// The same for a program that should exit at the end of its input, since it may report before it acts.
const EXIT_TIMEOUT: Span = Span::secs(5);

impl ExternalRun<'_> {
    /// A JSON program exits at the end of its input, so that stays open while inbound messages are due. Returns when
    /// it is closed.
    pub(super) fn close_queue_when_due<H: ProcessHost>(&mut self, now: Time, recorder: &Recorder) -> Option<Time> {
        if self.is_queue_closed || !self.future_messages.is_empty() {
            return None;
        }
        let idle_time = if H::IS_VIRTUAL { INBOUND_FETCH_TIME } else { self.scale_from_real_time(EXIT_TIMEOUT) };
        let close_at = recorder.get_inbound_deadline(idle_time, self.get_stall_timeout());
        let close_at = close_at.filter(|&time| time > now && self.inputs.program.launcher.target.uses_json_protocol());
        if close_at.is_none() {
            self.is_queue_closed = true;
            self.supervisor.close_queue();
        }
        // The program may wait for the end of its input, which is no stall.
        self.liveness.borrow_mut().record_progress(close_at?);
        close_at
    }

    /// Returns when a timeout expires next, unless the scenario is over.
    pub(super) fn check_timeouts<H: ProcessHost>(
        &mut self,
        now: Time,
        server: &mut ModemServer<'_, H>,
        recorder: &Recorder,
    ) -> ControlFlow<Termination, Time> {
        let deadline_at = self.get_deadline();
        let timeout_at = if self.open_count == 0 {
            Some(self.get_observation_end(server, recorder))
        } else {
            self.check_deadline(now)?;
            if self.open_count == self.future_messages.len() { None } else { self.check_stall(now, server)? }
        };
        match min_deadline(timeout_at, deadline_at) {
            Some(time) if time <= now && self.open_count == 0 => match self.supervisor.describe_pending_probe() {
                Some(probe) if self.supervisor.was_restarted() && deadline_at != Some(time) => ControlFlow::Break(
                    Termination::Hang(format!("the program hangs, while the rig waited for {probe}")),
                ),
                _ => ControlFlow::Break(Termination::Completed),
            },
            time => ControlFlow::Continue(time.unwrap_or(now + STALL_TIMEOUT)),
        }
    }

    pub(super) fn get_deadline(&self) -> Option<Time> {
        let length = self.inputs.get_timing().deadline?;
        Some(self.start_time + self.inputs.program.scale_to_modem_time(length))
    }

    pub(super) fn check_deadline(&self, now: Time) -> ControlFlow<Termination> {
        match self.inputs.get_timing().deadline.filter(|_| self.get_deadline() <= Some(now)) {
            Some(length) => self.report_hang(format_args!("hangs or is too slow: the deadline of {length} passed")),
            None => ControlFlow::Continue(()),
        }
    }

    /// After its last verdict a program may still submit, or handle inbound messages and status reports.
    pub(super) fn get_observation_end<H: ProcessHost>(
        &mut self,
        server: &ModemServer<'_, H>,
        recorder: &Recorder,
    ) -> Time {
        let program = self.inputs.program;
        if self.supervisor.was_restarted() && !self.supervisor.is_ready() {
            return self.last_verdict_at + self.get_stall_timeout();
        }
        let expects_exit = program.launcher.target.uses_json_protocol() && !self.has_exited;
        let min_observation = self.scale_from_real_time(if expects_exit { EXIT_TIMEOUT } else { MIN_OBSERVATION });
        let observe_for = self.inputs.get_timing().observe_for;
        let last_submission_at = self.liveness.borrow().last_submission_at;
        let idle_since =
            last_submission_at.clamp(self.last_verdict_at, self.last_verdict_at + self.get_stall_timeout());
        let end = (idle_since + min_observation).max(self.last_verdict_at + observe_for);
        self.get_fetch_deadline(server, recorder).map_or(end, |deadline| deadline.max(end))
    }

    /// Returns until when the program may read inbound messages and status reports.
    pub(super) fn get_fetch_deadline<H: ProcessHost>(
        &mut self,
        server: &ModemServer<'_, H>,
        recorder: &Recorder,
    ) -> Option<Time> {
        if self.inputs.program.launcher.target.has_delivery_matchers() {
            let next_delivery_at = server.simulator.modem.get_next_delivery_time();
            let limit = self.last_verdict_at + self.get_stall_timeout();
            self.last_report_at = self.last_report_at.max(next_delivery_at.filter(|&time| time <= limit));
        }
        let fetch_deadlines = [
            recorder.get_inbound_deadline(INBOUND_FETCH_TIME, self.get_stall_timeout()),
            self.last_report_at.map(|time| time + self.scale_from_real_time(EXIT_TIMEOUT)),
        ];
        fetch_deadlines.into_iter().flatten().max()
    }

    /// Disables the faults once the program has stalled. Reports a hang if it stays stalled and has no deadline.
    pub(super) fn check_stall<H: ProcessHost>(
        &mut self,
        now: Time,
        server: &mut ModemServer<'_, H>,
    ) -> ControlFlow<Termination, Option<Time>> {
        let program = self.inputs.program;
        let deadline = self.inputs.get_timing().deadline;
        let progress_at = self.liveness.borrow().progress_at;
        if !server.has_received && deadline.is_none() {
            let timeout_at = progress_at + self.scale_from_real_time(FIRST_BYTE_TIMEOUT);
            if now < timeout_at {
                return ControlFlow::Continue(Some(timeout_at));
            }
            return self
                .report_hang(format_args!("hangs: it wrote nothing to the modem in {FIRST_BYTE_TIMEOUT}, and is"));
        }
        if server.has_received && self.supervisor.is_ready() {
            self.ready_at.get_or_insert(now);
        }
        let min_timeout = if self.ready_at.is_some() { MIN_STALL_TIMEOUT } else { MIN_STALL_TIMEOUT_AT_START };
        let mut timeout = self.get_stall_timeout().max(self.scale_from_real_time(min_timeout));
        if let Some(length) = deadline {
            timeout = timeout.min(Span::micros(program.scale_to_modem_time(length).as_micros() / 2));
        }
        let timeout_at =
            self.ready_at.into_iter().chain(self.faults_disabled_at).fold(progress_at, Time::max) + timeout;
        if now < timeout_at {
            ControlFlow::Continue(Some(timeout_at))
        } else if self.faults_disabled_at.is_none_or(|time| time < self.liveness.borrow().persistent_fault_at) {
            server.simulator.modem.disable_faults();
            self.faults_disabled_at = Some(now);
            ControlFlow::Continue(Some(now))
        } else if deadline.is_some() {
            ControlFlow::Continue(None)
        } else {
            self.report_hang("hangs: long after all faults have stopped, it is still")
        }
    }

    fn report_hang<T>(&self, symptom: impl Display) -> ControlFlow<Termination, T> {
        ControlFlow::Break(Termination::Hang(format!("the program {symptom} {}", self.describe_pending_work())))
    }

    /// Converts a span of real time to modem time.
    fn scale_from_real_time(&self, span: Span) -> Span {
        span.times(self.inputs.program.launcher.speed.into())
    }

    pub(super) fn get_stall_timeout(&self) -> Span {
        self.inputs.program.scale_to_modem_time(STALL_TIMEOUT) + self.inputs.config.get_result_timeout()
    }
}

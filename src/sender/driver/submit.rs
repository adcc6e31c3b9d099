//! One submission: the `AT+CMGS` command, the PDU, and the classification of its result.

use super::circuit_breaker::CircuitBreaker;
use super::command::AtCommand;
use super::sim_card::is_radio_off;
use super::stale_result::StaleResultFilter;
use super::timers::Timer;
use super::{CommandResult, Driver, DriverState, PendingAction, SETTLE_TIME, SubmitResult};
use crate::base::time::{Span, Time};
use crate::config::scenario::PartId;
use crate::event::{Event, RecoveryStep, Stage};
use crate::protocol::at::{CTRL_Z, Cause, Failure, push_number};
use crate::protocol::pdu::{Address, Submit};
use crate::sender::wire::Wire;

/// From the message reference to `OK`.
const OK_TIMEOUT: Span = Span::secs(2);
const MIN_RESTART_DURATION: Span = Span::secs(1);
const SMSC_ADDRESS_UNKNOWN: Cause = Cause::Cms(330);

#[derive(Clone, Copy, Debug, PartialEq)]
enum SubmitState {
    Inactive,
    /// Ctrl-Z has not been written.
    Unsent,
    Submitted,
    /// The result was unknown, and a late one can arrive until the modem is synchronised.
    Unconfirmed,
}

pub struct Submission {
    state: SubmitState,
    part: PartId,
    recipient: Option<Address>,
    /// The PDU in hexadecimal, and Ctrl-Z.
    body: Vec<u8>,
    tpdu_length: usize,
    started_at: Time,
    /// A line was incomplete when the body was written, so it cannot be the result.
    pub has_stale_partial_line: bool,
    pub has_succeeded_since_setup: bool,
    /// Another program's command was echoed, so the next final result is that command's.
    expects_foreign_result: bool,
    /// Echo is enabled again, which shows a restart.
    has_unexpected_echo: bool,
    /// The modem has reported error 330, so each PDU holds the SIM's service centre.
    includes_smsc: bool,
    pub circuit_breaker: CircuitBreaker,
    stale_result_filter: StaleResultFilter,
    /// A result that may be stale, with its arrival time. It is used unless a second one follows.
    deferred_result: Option<(Result<u8, Cause>, Time)>,
    first_result: Option<SubmitResult>,
    late_result: Option<SubmitResult>,
}

impl Submission {
    pub fn new() -> Submission {
        Submission {
            state: SubmitState::Inactive,
            part: PartId::default(),
            recipient: None,
            body: Vec::with_capacity(400),
            tpdu_length: 0,
            started_at: Time::START,
            has_stale_partial_line: false,
            has_succeeded_since_setup: false,
            expects_foreign_result: false,
            has_unexpected_echo: false,
            includes_smsc: false,
            circuit_breaker: CircuitBreaker::default(),
            stale_result_filter: StaleResultFilter::default(),
            deferred_result: None,
            first_result: None,
            late_result: None,
        }
    }

    #[inline]
    pub fn is_unsent(&self) -> bool {
        self.state == SubmitState::Unsent
    }

    #[inline]
    pub fn may_get_late_result(&self) -> bool {
        self.state == SubmitState::Unconfirmed
    }

    pub fn finalize_result(&mut self) {
        if self.may_get_late_result() {
            self.state = SubmitState::Inactive;
        }
    }
}

impl Driver {
    /// Starts the submission of one part. The driver must be idle.
    #[inline]
    pub fn submit_part(&mut self, wire: &mut Wire<'_>, submit: &mut Submit, part: PartId) {
        let submission = &mut self.submission;
        submit.smsc = self.config.smsc.or(self.health.smsc.filter(|_| submission.includes_smsc));
        submit.report_wanted |= self.requests_reports;
        submission.body.clear();
        submission.tpdu_length = submit.write_hex(&mut submission.body);
        submission.body.push(CTRL_Z);
        submission.state = SubmitState::Unsent;
        submission.part = part;
        submission.recipient = Some(submit.to);
        if self.config.tracks_delivery() {
            self.tracker.prepare_submission(submit, part);
            self.inbox.reset_read_quota();
        }
        self.start_submission(wire);
        self.run_due_actions(wire);
    }

    /// A submission's result, and then any late result that revises it.
    #[inline]
    pub fn poll_result(&mut self) -> Option<SubmitResult> {
        self.submission.first_result.take().or_else(|| self.submission.late_result.take())
    }

    /// A modem that has restarted may be in text mode, where the length in `AT+CMGS` would be the recipient's number.
    #[inline]
    pub(super) fn start_submission(&mut self, wire: &mut Wire<'_>) {
        if self.setup.is_outdated {
            self.resynchronize_modem(wire, Span::ZERO);
        } else if self.config.verifies_pdu_mode && wire.now() - self.last_result_at >= MIN_RESTART_DURATION {
            let is_readable = !self.setup.has_timed_out(AtCommand::ReadMessageFormat);
            self.schedule_command(wire, if is_readable { AtCommand::VerifyPduMode } else { AtCommand::ReapplyPduMode });
        } else {
            self.schedule_after_gap(wire, Span::ZERO, PendingAction::WriteSubmitCommand);
        }
    }

    pub(super) fn handle_mode_check(&mut self, wire: &mut Wire<'_>, result: CommandResult) {
        if result == CommandResult::Timeout {
            self.resynchronize_modem(wire, Span::ZERO);
        } else if self.exchange.get_number() == Some(1) || self.exchange.was_echoed && self.setup.is_echo_disabled {
            self.handle_restart(wire);
        } else {
            self.schedule_after_gap(wire, Span::ZERO, PendingAction::WriteSubmitCommand);
        }
    }

    pub(super) fn handle_radio_check(&mut self, wire: &mut Wire<'_>) {
        match self.exchange.get_number() {
            Some(level) if is_radio_off(level) => self.resynchronize_modem(wire, Span::ZERO),
            _ => self.start_next_action(wire),
        }
    }

    #[inline]
    pub(super) fn write_submit_command(&mut self, wire: &mut Wire<'_>) {
        self.command_line.clear();
        self.command_line.extend_from_slice(b"AT+CMGS=");
        push_number(&mut self.command_line, self.submission.tpdu_length as u64);
        self.command_line.push(b'\r');
        self.submission.started_at = wire.now();
        self.submission.has_unexpected_echo = false;
        self.submission.expects_foreign_result = false;
        self.exchange.had_early_ok = false;
        self.set_state(DriverState::AwaitPrompt, Some(wire.now() + self.get_prompt_timeout()));
        wire.set_current_part(self.submission.part);
        wire.write(&self.command_line);
    }

    #[inline]
    pub(super) fn write_body(&mut self, wire: &mut Wire<'_>) {
        // After a restart the modem may be in text mode, where the PDU would be a text to an unlisted number.
        if self.submission.has_unexpected_echo {
            self.timers.restart(Timer::Startup, wire.now());
            return self.fail_and_resynchronize(wire, Cause::Reboot, Span::ZERO);
        }
        self.recovery.record_progress();
        self.timers.stop(Timer::SimWait);
        if !wire.try_write(&self.submission.body) {
            return self.fail_and_resynchronize(wire, Cause::Withheld, Span::ZERO);
        }
        self.submission.has_stale_partial_line = self.framer.get_partial_frame().iter().any(u8::is_ascii_graphic);
        self.submission.state = SubmitState::Submitted;
        self.submission.started_at = wire.now();
        self.tracker.record_submission(wire.now());
        self.set_state(DriverState::AwaitResult, Some(wire.now() + self.config.result_timeout));
    }

    #[inline]
    pub(super) fn handle_reference(&mut self, wire: &mut Wire<'_>, reference: u8) {
        match self.submission.state {
            _ if self.submission.expects_foreign_result => {}
            SubmitState::Submitted => {
                if !self.try_defer_result(wire, Ok(reference)) {
                    self.complete_submission(wire, Ok(reference));
                    self.set_state(DriverState::AwaitOk, Some(wire.now() + OK_TIMEOUT));
                }
            }
            SubmitState::Unconfirmed => self.handle_late_result(wire, Ok(reference)),
            SubmitState::Inactive | SubmitState::Unsent => self.submission.stale_result_filter.clear_pending_result(),
        }
    }

    /// Returns whether `result` is deferred, because the submission's own result may follow it.
    #[inline]
    fn try_defer_result(&mut self, wire: &Wire<'_>, result: Result<u8, Cause>) -> bool {
        let submission = &mut self.submission;
        if !self.config.filters_stale_results || submission.deferred_result.take().is_some() {
            return false;
        }
        let filter = &submission.stale_result_filter;
        let deadline = filter.get_deferral_end(result, submission.started_at, wire.now(), self.config.result_timeout);
        if deadline > wire.now() {
            submission.deferred_result = Some((result, wire.now()));
            self.deadline = Some(deadline);
        }
        submission.deferred_result.is_some()
    }

    pub(super) fn handle_result_timeout(&mut self, wire: &mut Wire<'_>) {
        match self.submission.deferred_result {
            Some((Err(cause), _)) => self.handle_submit_error(wire, cause),
            Some((reference, _)) => {
                self.complete_submission(wire, reference);
                self.start_next_action(wire);
            }
            None => self.fail_and_resynchronize(wire, Cause::Timeout, Span::ZERO),
        }
    }

    /// Handles a final result that arrives between `AT+CMGS` and the message reference.
    #[inline]
    pub(super) fn handle_submit_result(&mut self, wire: &mut Wire<'_>, result: CommandResult) {
        if self.submission.expects_foreign_result {
            self.submission.expects_foreign_result = false;
            return;
        }
        match (self.state, result) {
            (DriverState::AwaitResult, CommandResult::Error(cause)) => {
                if !self.try_defer_result(wire, Err(cause)) {
                    self.handle_submit_error(wire, cause);
                }
            }
            (DriverState::AwaitPrompt, CommandResult::Error(cause)) => {
                let is_retried = self.is_sms_starting(wire, cause) && self.retry_submit_command(wire);
                if !is_retried {
                    self.fail_and_resynchronize(wire, cause, Span::ZERO);
                }
            }
            (_, CommandResult::Error(cause)) => self.fail_and_resynchronize(wire, cause, Span::ZERO),
            (DriverState::AwaitPrompt, _) => self.handle_ok_before_prompt(wire),
            _ if self.submission.deferred_result.is_some() => {}
            _ => self.handle_bare_ok(wire),
        }
    }

    /// Waits for a busy modem, and then resets it. Returns false if both have been tried.
    fn retry_submit_command(&mut self, wire: &mut Wire<'_>) -> bool {
        match self.poll_sim_wait(wire) {
            Some(delay) => {
                self.schedule_after_gap(wire, delay, PendingAction::WriteSubmitCommand);
                true
            }
            None => self.try_reset(wire),
        }
    }

    fn handle_bare_ok(&mut self, wire: &mut Wire<'_>) {
        let may_precede_result = self.config.filters_stale_results && self.state == DriverState::AwaitResult;
        let result_timeout = may_precede_result.then_some(self.config.result_timeout);
        let delay = self.submission.stale_result_filter.get_delay_after_bare_ok(result_timeout);
        self.fail_and_resynchronize(wire, Cause::BareOk, delay);
        if may_precede_result && self.timers.is_running(Timer::Silence) {
            self.timers.restart(Timer::Silence, wire.now() + delay);
        }
    }

    fn handle_late_result(&mut self, wire: &mut Wire<'_>, result: Result<u8, Cause>) {
        self.complete_submission(wire, result);
        if self.config.filters_stale_results && self.state == DriverState::Delay(PendingAction::WriteEscape) {
            self.shorten_deadline(wire.now() + SETTLE_TIME);
        }
    }

    /// Handles an error result that follows Ctrl-Z.
    fn handle_submit_error(&mut self, wire: &mut Wire<'_>, cause: Cause) {
        self.complete_submission(wire, Err(cause));
        self.submission.finalize_result();
        self.record_failure(cause, false);
        if cause == SMSC_ADDRESS_UNKNOWN && !self.submission.includes_smsc {
            self.submission.includes_smsc = true;
            wire.record_event(Event::Recovery { step: RecoveryStep::NameServiceCentre });
        }
        let is_state_error = matches!(cause, Cause::Cms(302 | 305 | 310..=318 | 331) | Cause::Cme(3 | 5..=18 | 30));
        let is_network_cause = matches!(cause, Cause::Cms(..256));
        if is_state_error || self.submission.circuit_breaker.is_tripped() {
            self.resynchronize_modem(wire, Span::ZERO);
        } else if self.config.monitors_health && !is_network_cause && self.setup.can_read_functionality() {
            self.schedule_command(wire, AtCommand::VerifyRadio);
        } else {
            self.start_next_action(wire);
        }
    }

    /// Returns whether `result` revises the last submission. Only the network gives these causes, never a probe.
    pub(super) fn try_revise_with_refusal(&mut self, wire: &mut Wire<'_>, result: CommandResult) -> bool {
        let CommandResult::Error(cause @ Cause::Cms(1..256)) = result else { return false };
        if !self.submission.may_get_late_result() {
            return false;
        }
        if cause.after_submission() == Failure::Unknown && !cause.is_duplicate_rejection() {
            self.submission.stale_result_filter.clear_pending_result();
        } else {
            self.handle_late_result(wire, Err(cause));
        }
        true
    }

    pub(super) fn handle_echo(&mut self, wire: &mut Wire<'_>, echo: &[u8]) {
        let is_own = self.command_line.trim_ascii().ends_with(echo);
        self.exchange.was_echoed |= is_own;
        match self.state {
            DriverState::AwaitPrompt | DriverState::Delay(PendingAction::WriteBody) if is_own => {
                self.submission.has_unexpected_echo = self.setup.is_echo_disabled;
            }
            DriverState::AwaitResult if !is_own && !self.submission.expects_foreign_result => {
                self.submission.expects_foreign_result = true;
                wire.record_event(Event::Recovery { step: RecoveryStep::SkipForeignReply });
            }
            _ => {}
        }
    }

    pub(super) fn fail_and_resynchronize(&mut self, wire: &mut Wire<'_>, cause: Cause, delay: Span) {
        self.record_failure(cause, self.submission.is_unsent());
        self.complete_submission(wire, Err(cause));
        self.resynchronize_modem(wire, delay);
    }

    /// Ends a submission whose command has been written. One that waits for set-up continues, unless the run is aborted.
    pub(super) fn cancel_submission(&mut self, wire: &mut Wire<'_>, cause: Cause) {
        let is_in_progress = matches!(
            self.state,
            DriverState::AwaitPrompt
                | DriverState::AwaitEscapeResult
                | DriverState::Delay(PendingAction::WriteBody)
                | DriverState::AwaitResult
        );
        if is_in_progress && self.submission.state != SubmitState::Inactive
            || self.is_aborted() && self.submission.is_unsent()
        {
            self.complete_submission(wire, self.submission.deferred_result.map_or(Err(cause), |(result, _)| result));
            self.set_state(DriverState::Idle, None);
        }
    }

    #[inline]
    pub(super) fn complete_submission(&mut self, wire: &mut Wire<'_>, result: Result<u8, Cause>) {
        let submission = &mut self.submission;
        let stage = match submission.state {
            SubmitState::Inactive => return,
            SubmitState::Unsent => Stage::Unsent,
            SubmitState::Submitted => Stage::Submitted,
            SubmitState::Unconfirmed => Stage::Late,
        };
        let is_unconfirmed =
            stage == Stage::Submitted && result.is_err_and(|cause| cause.after_submission() == Failure::Unknown);
        submission.state = if is_unconfirmed { SubmitState::Unconfirmed } else { SubmitState::Inactive };
        submission.expects_foreign_result = false;
        match stage {
            Stage::Late => submission.late_result = Some(SubmitResult { result, stage }),
            _ => submission.first_result = Some(SubmitResult { result, stage }),
        }
        let mut arrived_at = wire.now();
        if self.config.filters_stale_results && stage != Stage::Unsent {
            arrived_at = submission.deferred_result.take().map_or(arrived_at, |(_, deferred_at)| deferred_at);
            submission.stale_result_filter.record_result(result, stage);
            submission.has_succeeded_since_setup |= result.is_ok() && stage == Stage::Submitted;
        }
        if self.config.records_results {
            let message = submission.part.message;
            let latency = arrived_at - submission.started_at;
            wire.record_event(Event::Result { message, reference: result.ok(), cause: result.err(), stage, latency });
        }
        if let Some(limit) = self.config.refusal_limit
            && let Some(recipient) = submission.recipient
        {
            submission.circuit_breaker.record_result(recipient, result, limit.get());
        }
        if self.config.tracks_delivery() && stage != Stage::Unsent {
            self.tracker.record_result(wire, result);
        }
    }
}

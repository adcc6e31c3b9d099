//! The only writer to a real port. It checks and charges every Ctrl-Z, and substitutes the PIN for its placeholder.

use std::fmt::Display;
use std::io;
use std::os::fd::BorrowedFd;
use std::rc::Rc;

use super::budget::ChargeResult;
use super::pin::PinDenial;
use super::power_cycle::PowerCycle;
use super::privacy::PrivacyFilter;
use super::{Bench, BenchError, DailyBudget, PinLockout, Port};
use crate::base::text::format_count;
use crate::base::time::{Span, Time, min_deadline};
use crate::checker::recorder::Recorder;
use crate::config::scenario::PartId;
use crate::event::{Event, GuardDecision, Side};
use crate::host::clock::WallClock;
use crate::protocol::at::{CTRL_Z, PIN_PLACEHOLDER};
use crate::protocol::pdu::Submit;
use crate::sender::link::{Guard, GuardRequest, Link, PortRequest, WakeReason};

const REOPEN_INTERVAL: Span = Span::millis(200);
const OBSERVER_POLL_INTERVAL: Span = Span::millis(50);
const DAILY_BUDGET: &str = "the day's budget";
const READ_BUFFER_BYTES: usize = 4096;

/// The reason why a submission is not written to the port.
#[derive(Debug, thiserror::Error)]
enum SubmissionDenial {
    #[error("a submission was not for a listed recipient")]
    UnlistedRecipient,
    #[error("a submission did not follow its command")]
    MissingCommand,
    #[error("{DAILY_BUDGET} of {} is spent{} (to change it, set `per_day` {location})", format_count(*limit, "submission"), describe_part_count(*part_count))]
    DailyBudget { limit: u32, part_count: usize, location: String },
    #[error("the run's budget of {} is spent{} (--budget)", format_count(*limit, "submission"), describe_part_count(*part_count))]
    RunBudget { limit: u32, part_count: usize },
    #[error("another run has spent {DAILY_BUDGET}")]
    ConcurrentRun,
    #[error("{0}")]
    Halted(String),
    #[error(transparent)]
    State(#[from] BenchError),
    #[error(transparent)]
    Log(#[from] io::Error),
}

/// Returns whether `error`, as a log stores it, is the denial of a submission by a daily budget.
pub fn is_daily_budget_error(error: &str) -> bool {
    error.contains(DAILY_BUDGET)
}

fn describe_part_count(part_count: usize) -> String {
    if part_count > 1 { format!(", or too low for {part_count} more parts") } else { String::new() }
}

/// Observes what becomes of the submissions of a port.
pub trait SubmissionObserver {
    /// Called before the Ctrl-Z of `submit` is written.
    fn handle_submission(&self, now: Time, submit: &Submit, part: PartId);

    /// Records the pending observations. Returns the reason if no more can be made, which ends real sending.
    fn record_observations(&self, now: Time, recorder: &mut Recorder) -> Option<String>;
}

/// A port with its guard, for the duration of one run.
pub struct GuardedPort<'a> {
    pub bench: &'a Bench,
    pub clock: WallClock,
    port: &'a mut Port,
    privacy_filter: PrivacyFilter,
    daily_budget: DailyBudget,
    pin_lockout: PinLockout,
    is_pin_try_granted: bool,
    submission_count: u32,
    next_submission_at: Time,
    /// Once set, every further submission is denied.
    halt_reason: Option<String>,
    current_part: PartId,
    /// The time of the next attempt to reopen the port. Set after the driver has received `PortLost`.
    reopen_at: Option<Time>,
    power_cycle: PowerCycle,
    is_stop_delivered: bool,
    read_buffer: Vec<u8>,
    observer: Option<Rc<dyn SubmissionObserver>>,
}

impl<'a> GuardedPort<'a> {
    pub fn new(bench: &'a Bench, port: &'a mut Port, loopback: bool) -> Result<GuardedPort<'a>, BenchError> {
        let daily_budget = bench.get_daily_budget();
        daily_budget.read_usage()?;
        Ok(GuardedPort {
            bench,
            clock: WallClock::start(),
            port,
            privacy_filter: PrivacyFilter::new(bench.get_recipients(), loopback),
            daily_budget,
            pin_lockout: bench.get_pin_lockout(),
            is_pin_try_granted: false,
            submission_count: 0,
            next_submission_at: Time::START,
            halt_reason: None,
            current_part: PartId::default(),
            reopen_at: None,
            power_cycle: PowerCycle::default(),
            is_stop_delivered: false,
            read_buffer: vec![0; READ_BUFFER_BYTES],
            observer: None,
        })
    }

    pub fn set_observer(&mut self, observer: Rc<dyn SubmissionObserver>) {
        self.observer = Some(observer);
    }

    /// Records what the observer has pending. It is due at `poll_timeout`.
    pub fn poll_observer(&mut self, now: Time, recorder: &mut Recorder) {
        if let Some(reason) = self.observer.as_ref().and_then(|observer| observer.record_observations(now, recorder)) {
            self.halt_reason.get_or_insert(reason);
        }
    }

    pub fn get_privacy_filter(&mut self) -> &mut PrivacyFilter {
        &mut self.privacy_filter
    }

    /// Returns the error message if a budget does not cover `part_count` more submissions.
    pub fn get_budget_error(&mut self, part_count: usize) -> Option<String> {
        self.check_budgets(part_count).err().map(|denial| denial.to_string())
    }

    pub fn as_fd(&self) -> Option<BorrowedFd<'_>> {
        self.port.as_fd()
    }

    pub fn poll_timeout(&self) -> Option<Time> {
        let observer_deadline = self.observer.as_ref().map(|_| self.clock.now() + OBSERVER_POLL_INTERVAL);
        min_deadline(self.reopen_at.or((!self.port.is_open()).then_some(Time::START)), observer_deadline)
    }

    /// Polls the port without blocking. For `WakeReason::Bytes`, the input replaces the content of `buffer`.
    pub fn poll_port(&mut self, now: Time, buffer: &mut Vec<u8>) -> Option<WakeReason> {
        if let Some(reopen_at) = self.reopen_at {
            if now >= reopen_at {
                self.reopen_at = self.port.reopen().err().map(|_| now + REOPEN_INTERVAL);
            }
            return self.reopen_at.is_none().then_some(WakeReason::PortOpened);
        }
        buffer.clear();
        self.privacy_filter.filter_input(self.port.read(&mut self.read_buffer), buffer);
        if !self.port.is_open() {
            self.reopen_at = Some(now + REOPEN_INTERVAL);
            self.privacy_filter.discard_partial_line();
            return Some(WakeReason::PortLost);
        }
        (!buffer.is_empty()).then_some(WakeReason::Bytes)
    }

    /// An unreadable budget file halts the guard, and is not reported as a spent budget.
    fn check_budgets(&mut self, part_count: usize) -> Result<(), SubmissionDenial> {
        let rig = &self.bench.rig;
        match self.daily_budget.read_usage() {
            Ok(usage) if (usage.get_binding_quota().get_remaining_count() as usize) < part_count => {
                let location = match usage.is_bound_by_modem() {
                    true => format!("under {}", rig.modem.format_table()),
                    false => "under [guard] in a file for --rig".to_owned(),
                };
                return Err(SubmissionDenial::DailyBudget {
                    limit: usage.get_binding_quota().limit,
                    part_count,
                    location,
                });
            }
            Ok(_) => {}
            Err(error) => self.halt_reason = Some(error.0),
        }
        if (rig.guard.per_run.saturating_sub(self.submission_count) as usize) < part_count {
            return Err(SubmissionDenial::RunBudget { limit: rig.guard.per_run, part_count });
        }
        Ok(())
    }

    /// Checks that `part_count` more submissions can be charged and logged.
    fn check_can_submit(&mut self, part_count: usize, recorder: &mut Recorder) -> Result<(), SubmissionDenial> {
        let budget_result = self.check_budgets(part_count);
        if let Some(reason) = &self.halt_reason {
            return Err(SubmissionDenial::Halted(reason.clone()));
        }
        budget_result?;
        Ok(recorder.flush()?)
    }

    fn authorize_pin_try(&mut self, tries_left: Option<u32>) -> Result<(), PinDenial> {
        if self.bench.pin.is_none() {
            return Err(self.bench.rig.modem.name.map_or(PinDenial::NotConfigured, PinDenial::NoPinFile));
        }
        self.pin_lockout.begin_try(tries_left, self.bench.rig.guard.pin_without_counter)?;
        self.is_pin_try_granted = true;
        Ok(())
    }

    /// Validates, charges and logs the submission in `bytes`. Its Ctrl-Z is written only if this succeeds.
    fn authorize_submission(
        &mut self,
        now: Time,
        bytes: &[u8],
        recorder: &mut Recorder,
    ) -> Result<(), SubmissionDenial> {
        let submit = bytes.strip_suffix(&[CTRL_Z]).and_then(|hex| Submit::from_hex(hex).ok());
        let submit = submit
            .filter(|submit| self.bench.is_recipient_allowed(&submit.to))
            .ok_or(SubmissionDenial::UnlistedRecipient)?;
        // The PDU determines the recipient only in PDU mode, directly after the driver's own command.
        if !self.privacy_filter.last_write_starts_with(b"AT+CMGS=") {
            return Err(SubmissionDenial::MissingCommand);
        }
        self.check_can_submit(1, recorder)?;
        self.charge_budget()?;
        self.submission_count += 1;
        self.next_submission_at = self.clock.now() + self.bench.rig.guard.min_gap;
        self.privacy_filter.handle_submission(&submit);
        let part = self.current_part;
        if let Some(observer) = &self.observer {
            observer.handle_submission(self.clock.now(), &submit, part);
        }
        recorder.record_event(now, Side::Real, Event::Billed { message: part.message, text_range: part.text_range });
        Ok(recorder.flush()?)
    }

    /// Blocks only if another modem has submitted since `authorize_part`, which takes a prompt later than `min_gap`.
    fn charge_budget(&self) -> Result<(), SubmissionDenial> {
        loop {
            match self.daily_budget.try_charge()? {
                ChargeResult::Charged => return Ok(()),
                ChargeResult::BudgetSpent => return Err(SubmissionDenial::ConcurrentRun),
                ChargeResult::TooEarly(delay) => std::thread::sleep(delay.into()),
            }
        }
    }

    fn authorize_part(
        &mut self,
        now: Time,
        parts_left: usize,
        recorder: &mut Recorder,
    ) -> Result<GuardDecision, SubmissionDenial> {
        self.check_can_submit(parts_left, recorder)?;
        if now < self.next_submission_at {
            return Ok(GuardDecision::WaitUntil(self.next_submission_at));
        }
        let delay = self.daily_budget.reserve_submission()?;
        Ok(if delay.is_zero() { GuardDecision::Allow } else { GuardDecision::WaitUntil(self.clock.now() + delay) })
    }

    /// Drops a command that contains the PIN placeholder unless a try has been granted.
    fn write_with_pin(&mut self, bytes: &[u8]) {
        let Some(index) = memchr::memmem::find(bytes, PIN_PLACEHOLDER.as_bytes()) else {
            return self.port.write(bytes);
        };
        let is_granted = std::mem::take(&mut self.is_pin_try_granted);
        if let Some(pin) = self.bench.pin.as_ref().filter(|_| is_granted) {
            let suffix = &bytes[index + PIN_PLACEHOLDER.len()..];
            self.port.write(&[&bytes[..index], pin.as_digits().as_bytes(), suffix].concat());
        }
    }
}

fn record_error(now: Time, result: Result<(), impl Display>, recorder: &mut Recorder) {
    if let Err(error) = result {
        recorder.record_event(now, Side::Real, Event::Note { text: error.to_string() });
    }
}

impl Guard for GuardedPort<'_> {
    fn authorize_request(&mut self, now: Time, request: GuardRequest, recorder: &mut Recorder) -> GuardDecision {
        match request {
            GuardRequest::Pin { tries } => match self.authorize_pin_try(tries) {
                Err(denial) => GuardDecision::Stop(denial.to_string()),
                Ok(()) => GuardDecision::Allow,
            },
            GuardRequest::Part { parts_left, .. } => self
                .authorize_part(now, parts_left, recorder)
                .unwrap_or_else(|denial| GuardDecision::Stop(denial.to_string())),
        }
    }
}

impl Link for GuardedPort<'_> {
    fn write(&mut self, now: Time, bytes: &[u8], recorder: &mut Recorder) -> bool {
        // The driver probes the modem repeatedly after a power cycle, so this detects the command's exit promptly.
        record_error(now, self.power_cycle.poll_exit(), recorder);
        if bytes.contains(&CTRL_Z)
            && let Err(denial) = self.authorize_submission(now, bytes, recorder)
        {
            let reason = denial.to_string();
            recorder.record_event(now, Side::Real, Event::GuardHold { decision: GuardDecision::Stop(reason.clone()) });
            self.halt_reason = Some(reason);
            return false;
        }
        self.privacy_filter.handle_write(bytes);
        self.write_with_pin(bytes);
        true
    }

    fn set_current_part(&mut self, part: PartId) {
        self.current_part = part;
    }

    fn handle_port_request(&mut self, now: Time, request: PortRequest, recorder: &mut Recorder) {
        let rig = &self.bench.rig;
        match request {
            PortRequest::Reopen => record_error(now, self.port.reopen(), recorder),
            PortRequest::PinWorked => record_error(now, self.pin_lockout.clear(), recorder),
            PortRequest::PowerCycle => {
                record_error(now, self.power_cycle.spawn_command(&rig.modem.power_cycle, &rig.directory), recorder);
            }
        }
    }

    fn wait_for_input(
        &mut self,
        deadline: Option<Time>,
        buffer: &mut Vec<u8>,
        recorder: &mut Recorder,
    ) -> (Time, WakeReason) {
        loop {
            // The log retains a write error, which then denies the next submission.
            _ = recorder.flush();
            let timeout = min_deadline(deadline, self.poll_timeout()).map(|time| self.clock.get_real_time_until(time));
            let cancel_token = &self.bench.cancel_token;
            if self.is_stop_delivered {
                cancel_token.sleep_ignoring_cancellation(self.as_fd().as_slice(), timeout);
            } else {
                cancel_token.sleep(self.as_fd().as_slice(), timeout);
            }
            let now = self.clock.now();
            self.poll_observer(now, recorder);
            if cancel_token.is_cancelled() && !self.is_stop_delivered {
                self.is_stop_delivered = true;
                return (now, WakeReason::Stop);
            }
            // Pending input takes priority over the deadline. The privacy filter bounds how much of it passes.
            if let Some(reason) = self.poll_port(now, buffer) {
                return (now, reason);
            }
            if deadline.is_some_and(|deadline| deadline <= now) {
                return (now, WakeReason::Deadline);
            }
        }
    }
}

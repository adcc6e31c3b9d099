//! Hybrid runs: forwards selected submissions from the simulated modem to the real one, and returns their results.

use std::collections::HashMap;

use super::runner::Runner;
use crate::base::limits;
use crate::base::time::{Span, Time, min_deadline};
use crate::checker::recorder::Recorder;
use crate::config::run_config::RunConfig;
use crate::config::scenario::{MessageId, PartId, Promises};
use crate::event::{Event, GuardDecision, ProxyCommand, Side, Stage};
use crate::host::guard::GuardedPort;
use crate::protocol::at::Cause;
use crate::protocol::pdu::{Incoming, Submit};
use crate::sender::link::{Guard, GuardRequest, GuardedLink, WakeReason};
use crate::sender::wire::Wire;
use crate::sender::{Driver, DriverConfig, Input, Sender};
use crate::sim::SimModem;

/// The interval at which a submission is retried while the real modem is busy.
const RETRY_INTERVAL: Span = Span::millis(50);

/// A `Sender` that has a driver and no queue.
pub struct ProxyDriver {
    pub driver: Driver,
}

impl ProxyDriver {
    pub fn new(config: DriverConfig) -> ProxyDriver {
        ProxyDriver { driver: Driver::new(config) }
    }

    /// The driver of the real modem in a hybrid run.
    pub fn for_real_modem(config: &RunConfig) -> ProxyDriver {
        ProxyDriver::new(DriverConfig::for_bench(&config.sender, config.bench.unwrap_or_default()))
    }

    /// Records `command` before executing it, so that a replay can repeat it.
    pub fn execute_command(
        &mut self,
        link: &mut impl GuardedLink,
        now: Time,
        command: &ProxyCommand,
        recorder: &mut Recorder,
    ) {
        recorder.record_event(now, Side::Real, Event::Command { command: Box::new(command.clone()) });
        let wire = &mut Wire::new(now, Side::Real, &[], link, recorder);
        match *command {
            ProxyCommand::Submit { ref pdu, message, text_range } => match Submit::from_hex(pdu.as_bytes()) {
                Ok(mut submit) => self.driver.submit_part(wire, &mut submit, PartId { message, text_range }),
                Err(error) => self.driver.abort(wire, error.to_string()),
            },
            ProxyCommand::Finish => self.driver.finish(wire),
            ProxyCommand::Close => self.driver.close(wire),
            ProxyCommand::ListenForReports => self.driver.enable_reports(wire),
            ProxyCommand::Abort(ref reason) => self.driver.abort(wire, reason.clone()),
        }
    }
}

impl Sender for ProxyDriver {
    fn handle(&mut self, wire: &mut Wire<'_>, input: Input<'_>) {
        match input {
            Input::Stop => self.driver.close(wire),
            _ => self.driver.handle_input(wire, input),
        }
    }

    fn poll_timeout(&self) -> Option<Time> {
        self.driver.poll_timeout()
    }

    fn is_done(&self) -> bool {
        self.driver.is_done()
    }

    fn promises(&self) -> Promises {
        Promises::default()
    }
}

#[derive(Clone, Copy, PartialEq)]
enum ForwardState {
    Idle,
    AwaitResult,
    /// A late result may still replace this one.
    AwaitFinalResult(Result<(), Cause>),
}

pub struct RealModemProxy<'a> {
    pub port: GuardedPort<'a>,
    sender: ProxyDriver,
    runner: Runner<'static>,
    /// No message may fall back to the simulator.
    is_all_real: bool,
    /// The route of each message, by key. A message keeps its route.
    routes: HashMap<usize, Side>,
    state: ForwardState,
    /// The simulated modem's message reference for each real submission, by index.
    references: HashMap<usize, u8>,
    /// Arrivals and reports whose submission has no simulated reference yet.
    pending_inbound: Vec<(Incoming, usize)>,
    retry_at: Option<Time>,
}

impl<'a> RealModemProxy<'a> {
    pub fn new(config: &RunConfig, mut port: GuardedPort<'a>, recorder: &mut Recorder) -> RealModemProxy<'a> {
        let mut sender = ProxyDriver::for_real_modem(config);
        let pending_inbound = sender.driver.take_received();
        let runner = Runner::new(Side::Real, port.clock.now(), &[]);
        runner.deliver_input(&mut sender, &mut port, Input::PortOpened, recorder);
        RealModemProxy {
            port,
            sender,
            runner,
            is_all_real: config.profile.route.mode.is_all_real(),
            routes: HashMap::new(),
            state: ForwardState::Idle,
            references: HashMap::new(),
            pending_inbound,
            retry_at: None,
        }
    }

    fn execute_command(&mut self, now: Time, command: ProxyCommand, recorder: &mut Recorder) {
        self.sender.execute_command(&mut self.port, now, &command, recorder);
    }

    pub fn is_ready(&self) -> bool {
        self.sender.driver.is_idle()
    }

    pub fn is_done(&self) -> bool {
        self.sender.is_done()
    }

    pub fn is_sending(&self) -> bool {
        self.state != ForwardState::Idle && !self.is_done()
    }

    pub fn shut_down(&mut self, now: Time, awaits_deliveries: bool, recorder: &mut Recorder) {
        if !self.is_done() {
            let command = if awaits_deliveries { ProxyCommand::Finish } else { ProxyCommand::Close };
            self.execute_command(now, command, recorder);
        }
    }

    pub fn poll_timeout(&self) -> Option<Time> {
        let port_deadline = self.port.poll_timeout().filter(|_| !self.is_done());
        min_deadline(min_deadline(self.sender.poll_timeout(), self.retry_at), port_deadline)
    }

    /// Runs the actions that are due on the real side, without blocking.
    pub fn poll_once(&mut self, now: Time, modem: &mut SimModem<'_>, recorder: &mut Recorder) {
        self.runner.set_time(now);
        self.port.poll_observer(now, recorder);
        let port_event = self.port.poll_port(now, &mut self.runner.buffer).filter(|_| !self.is_done());
        for reason in port_event.into_iter().chain([WakeReason::Deadline]) {
            self.runner.dispatch_input(&mut self.sender, &mut self.port, reason, recorder);
        }
        self.return_result(now, modem);
        self.return_inbound_messages(now, modem);
        self.forward_submission(now, modem, recorder);
    }

    fn return_result(&mut self, now: Time, modem: &mut SimModem<'_>) {
        let driver = &mut self.sender.driver;
        while let Some(submit_result) = driver.poll_result() {
            // Before Ctrl-Z nothing was sent, so the simulated modem must not report an ambiguous failure.
            let result = match submit_result.result {
                Ok(_) => Ok(()),
                Err(cause @ (Cause::Cms(_) | Cause::Cme(_))) => Err(cause),
                Err(_) if submit_result.stage == Stage::Unsent => Err(Cause::Withheld),
                Err(cause) => Err(cause),
            };
            if self.state != ForwardState::Idle {
                self.state = ForwardState::AwaitFinalResult(result);
            }
        }
        if let ForwardState::AwaitFinalResult(result) = self.state
            && (driver.is_result_final() || driver.is_aborted() || driver.is_done())
        {
            let reference = modem.handle_real_result(now, result);
            if let Some(index) = driver.get_last_submission_index() {
                self.references.entry(index).or_insert(reference);
            }
            self.state = ForwardState::Idle;
        }
    }

    fn return_inbound_messages(&mut self, now: Time, modem: &mut SimModem<'_>) {
        self.pending_inbound.extend(self.sender.driver.take_received());
        for (mut incoming, index) in
            self.pending_inbound.extract_if(.., |(_, index)| self.references.contains_key(index))
        {
            if let Incoming::Report(report) = &mut incoming {
                report.reference = self.references[&index];
            }
            modem.handle_real_incoming(now, incoming);
        }
    }

    fn forward_submission(&mut self, now: Time, modem: &mut SimModem<'_>, recorder: &mut Recorder) {
        self.retry_at = None;
        let Some((submit, key)) = modem.get_pending_forward().filter(|_| self.state == ForwardState::Idle) else {
            return;
        };
        if !self.port.bench.is_recipient_allowed(&submit.to) {
            record_note(now, "submissions to unlisted recipients stayed in the simulator", recorder);
            return modem.simulate_pending_forward(now, recorder);
        }
        let parts_left =
            submit.data.concat().map_or(1, |concat| usize::from(concat.total.saturating_sub(concat.sequence)) + 1);
        match self.authorize_part(now, key, parts_left, recorder) {
            GuardDecision::Allow if self.routes.get(&key) == Some(&Side::Sim) => {
                modem.simulate_pending_forward(now, recorder)
            }
            GuardDecision::Allow if submit.report_wanted && !self.sender.driver.tracks_reports() => {
                self.execute_command(now, ProxyCommand::ListenForReports, recorder);
                self.retry_at = Some(now + RETRY_INTERVAL);
            }
            GuardDecision::Allow => {
                if let Some((submit, PartId { message, text_range })) = modem.start_real_submission(now, recorder) {
                    let mut hex = Vec::new();
                    submit.write_hex(&mut hex);
                    self.state = ForwardState::AwaitResult;
                    let pdu = hex.escape_ascii().to_string();
                    self.execute_command(now, ProxyCommand::Submit { pdu, message, text_range }, recorder);
                }
            }
            GuardDecision::WaitUntil(time) => self.retry_at = Some(time),
            GuardDecision::Drop => modem.reject_pending_forward(now, recorder),
            GuardDecision::Stop(reason) => {
                self.execute_command(now, ProxyCommand::Abort(reason), recorder);
                modem.reject_pending_forward(now, recorder);
            }
        }
    }

    /// The decision for every message, once the real modem's driver has ended.
    pub fn get_stop_decision(&self) -> Option<GuardDecision> {
        (self.sender.driver.is_aborted() || self.is_done())
            .then(|| GuardDecision::Stop("real sending has stopped".to_owned()))
    }

    /// Authorises the next part of a message that the profile routes here. The first call fixes the message's route.
    pub fn authorize_part(
        &mut self,
        now: Time,
        key: usize,
        parts_left: usize,
        recorder: &mut Recorder,
    ) -> GuardDecision {
        let route = self.routes.get(&key).copied();
        if route == Some(Side::Sim) {
            return GuardDecision::Allow;
        }
        if let Some(decision) = self.get_stop_decision() {
            return decision;
        }
        match self.port.get_budget_error(parts_left).filter(|_| !self.is_all_real) {
            Some(reason) if route.is_none() => {
                record_note(now, &format!("{reason}, so messages meant for the real modem were simulated"), recorder);
                self.route_to_simulator(key);
                GuardDecision::Allow
            }
            Some(reason) => {
                record_note(now, &format!("{reason}, so a real message was given up without its retries"), recorder);
                GuardDecision::Drop
            }
            None if !self.is_ready() => GuardDecision::WaitUntil(now + RETRY_INTERVAL),
            None => {
                let request = GuardRequest::Part { message: MessageId::from_index(key), parts_left };
                let decision = self.port.authorize_request(now, request, recorder);
                if decision == GuardDecision::Allow {
                    self.routes.insert(key, Side::Real);
                }
                decision
            }
        }
    }

    /// The budget bounds the real routes. Simulated ones are unbounded under `serve`, so old ones are pruned.
    fn route_to_simulator(&mut self, key: usize) {
        self.routes.insert(key, Side::Sim);
        if let Some(expired_key) = key.checked_sub(limits::DUPLICATE_WINDOW_PARTS)
            && self.routes.len() > 2 * limits::DUPLICATE_WINDOW_PARTS
        {
            self.routes.retain(|&other_key, side| *side == Side::Real || other_key > expired_key);
        }
    }
}

fn record_note(now: Time, text: &str, recorder: &mut Recorder) {
    recorder.record_event(now, Side::Real, Event::Note { text: text.to_owned() });
}

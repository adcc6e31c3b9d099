//! The simulated modem as a run loop drives it, with a proxy to the real modem if the run has one.

use super::hybrid::RealModemProxy;
use super::sim_link::authorize_simulated;
use crate::base::time::{Time, min_deadline};
use crate::checker::recorder::Recorder;
use crate::config::run_config::RunConfig;
use crate::config::scenario::PartId;
use crate::event::GuardDecision;
use crate::host::cancel::CancelToken;
use crate::host::clock::{WaitList, WallClock};
use crate::host::guard::GuardedPort;
use crate::sender::link::{Guard, GuardRequest, Link, WakeReason};
use crate::sim::SimModem;

/// A user of `modem` calls `poll_once` after each write and each wait, and then drains `modem.poll_output`.
pub struct RealTimeModem<'a> {
    pub modem: SimModem<'a>,
    /// For the methods that block. A run under virtual time calls none of them.
    pub clock: WallClock,
    pub cancel_token: CancelToken,
    proxy: Option<RealModemProxy<'a>>,
    has_delivered_stop: bool,
}

impl<'a> RealTimeModem<'a> {
    pub fn from_simulator(modem: SimModem<'a>, clock: WallClock, cancel_token: CancelToken) -> RealTimeModem<'a> {
        RealTimeModem { modem, clock, cancel_token, proxy: None, has_delivered_stop: false }
    }

    /// Returns once the real modem is ready, or has failed, or a stop is requested.
    pub fn with_real_modem(
        config: &RunConfig,
        modem: SimModem<'a>,
        port: GuardedPort<'a>,
        recorder: &mut Recorder,
    ) -> RealTimeModem<'a> {
        let cancel_token = &port.bench.cancel_token;
        let mut simulator = RealTimeModem {
            modem,
            clock: port.clock,
            cancel_token: cancel_token.clone(),
            proxy: Some(RealModemProxy::new(config, port, recorder)),
            has_delivered_stop: false,
        };
        simulator
            .poll_while(recorder, true, |proxy| !proxy.is_ready() && !proxy.is_done() && !cancel_token.is_cancelled());
        simulator
    }

    /// Runs the actions that are due at `now`, without blocking.
    pub fn poll_once(&mut self, now: Time, recorder: &mut Recorder) {
        if let Some(proxy) = &mut self.proxy {
            proxy.poll_once(now, &mut self.modem, recorder);
        }
        if self.modem.poll_timeout().is_some_and(|due| due <= now) {
            self.modem.handle_timeout(now, recorder);
            // The modem may have started a submission of its own: the next part of a text that it has split.
            if let Some(proxy) = self.proxy.as_mut().filter(|_| self.modem.get_pending_forward().is_some()) {
                proxy.poll_once(now, &mut self.modem, recorder);
            }
        }
    }

    /// Returns the deadline for the next call to `poll_once`.
    pub fn poll_timeout(&self) -> Option<Time> {
        min_deadline(self.modem.poll_timeout(), self.proxy.as_ref().and_then(RealModemProxy::poll_timeout))
    }

    /// Adds the descriptors that are readable when `poll_once` must be called, or a stop is requested.
    pub fn add_descriptors<'s>(&'s self, descriptors: &mut WaitList<'s>) {
        let port_fd = self.proxy.as_ref().and_then(|proxy| proxy.port.as_fd());
        for fd in port_fd.into_iter().chain(self.cancel_token.as_fd()) {
            descriptors.add_readable(fd);
        }
    }

    /// Flushes the log, and sleeps until `deadline` or until `poll_once` must be called.
    fn sleep_until(&self, deadline: Option<Time>, is_interruptible: bool, recorder: &mut Recorder) {
        // The log writer stores the error, which prevents the next real submission.
        _ = recorder.flush();
        let wake_time = min_deadline(deadline, self.poll_timeout());
        let port_fd = self.proxy.as_ref().and_then(|proxy| proxy.port.as_fd());
        let timeout = wake_time.map(|time| self.clock.get_real_time_until(time));
        if is_interruptible {
            self.cancel_token.sleep(port_fd.as_slice(), timeout);
        } else {
            self.cancel_token.sleep_ignoring_cancellation(port_fd.as_slice(), timeout);
        }
    }

    /// Awaits the real result in flight, even if the sender has timed out, and restores the modem's settings.
    pub fn finish_run(&mut self, awaits_deliveries: bool, recorder: &mut Recorder) {
        let cancel_token = self.cancel_token.clone();
        self.poll_while(recorder, false, RealModemProxy::is_sending);
        for awaits_deliveries in [awaits_deliveries, false] {
            if let Some(proxy) = &mut self.proxy {
                proxy.shut_down(self.clock.now(), awaits_deliveries, recorder);
            }
            self.poll_while(recorder, awaits_deliveries, |proxy| {
                !(proxy.is_done() || awaits_deliveries && cancel_token.is_cancelled())
            });
        }
    }

    fn poll_while(
        &mut self,
        recorder: &mut Recorder,
        is_interruptible: bool,
        should_continue: impl Fn(&RealModemProxy<'a>) -> bool,
    ) {
        while self.proxy.as_ref().is_some_and(&should_continue) {
            self.sleep_until(None, is_interruptible, recorder);
            self.poll_once(self.clock.now(), recorder);
        }
    }
}

impl Guard for RealTimeModem<'_> {
    fn authorize_request(&mut self, now: Time, request: GuardRequest, recorder: &mut Recorder) -> GuardDecision {
        match (request, &mut self.proxy) {
            (GuardRequest::Part { .. }, Some(proxy)) if let Some(decision) = proxy.get_stop_decision() => decision,
            (GuardRequest::Part { message, parts_left }, Some(proxy))
                if self.modem.is_routed_to_real_modem(message) =>
            {
                proxy.authorize_part(now, message.index(), parts_left, recorder)
            }
            _ => authorize_simulated(request),
        }
    }
}

impl Link for RealTimeModem<'_> {
    fn write(&mut self, now: Time, bytes: &[u8], recorder: &mut Recorder) -> bool {
        self.modem.handle_bytes(now, bytes, recorder);
        true
    }

    fn set_current_part(&mut self, part_id: PartId) {
        if let Some(message) = part_id.message {
            self.modem.set_current_message(message);
        }
    }

    fn wait_for_input(
        &mut self,
        deadline: Option<Time>,
        buffer: &mut Vec<u8>,
        recorder: &mut Recorder,
    ) -> (Time, WakeReason) {
        loop {
            let now = self.clock.now();
            self.poll_once(now, recorder);
            match self.modem.poll_output(buffer) {
                Some(output) => return (now, output.into()),
                None if self.cancel_token.is_cancelled() && !self.has_delivered_stop => {
                    self.has_delivered_stop = true;
                    return (now, WakeReason::Stop);
                }
                None if deadline.is_some_and(|deadline| deadline <= now) => return (now, WakeReason::Deadline),
                None => self.sleep_until(deadline, !self.has_delivered_stop, recorder),
            }
        }
    }
}

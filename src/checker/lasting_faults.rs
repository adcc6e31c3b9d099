//! Tracks the faults that outlast one submission, during which a sender may abandon any message.

use std::ops::Range;

use crate::base::time::{Span, Time};
use crate::config::profile::{LastingFault, Outcome, SimState, SubmitResponse};
use crate::config::run_config::RunConfig;
use crate::event::{Event, OUTAGE_COMMAND, RecordRef};

#[derive(Debug, Default)]
pub struct LastingFaults {
    outages: Vec<Range<Time>>,
    /// The SIM is missing or cannot be unlocked.
    pub is_sim_unusable: bool,
    /// The profile can refuse every submission for a time, as when the credit is spent.
    has_standing_refusals: bool,
    latency_max: Span,
    /// The latest end of a fault whose duration is known.
    timed_end: Option<Time>,
    /// The latest possible end of a fault that is known to be over once the network accepts a part.
    persistent_end: Option<Time>,
    /// The latest time at which a fault of one submission may have affected another message than the inferred one.
    unattributed_end: Option<Time>,
    /// When the sender was last started again after a crash.
    restart_time: Option<Time>,
    /// The rig runs the sender, so requests on the control socket come from it and not from a test harness.
    sender_owns_control_socket: bool,
    /// The end of the last modem restart that the sender has caused. It delays messages, but justifies abandoning none.
    own_reset_end: Option<Time>,
}

impl LastingFaults {
    pub fn new(config: &RunConfig) -> LastingFaults {
        let profile = &config.profile;
        let network = &profile.network;
        let behavior = profile.modem.quirks.to_behavior();
        let outages =
            network.outages.iter().map(|outage| Time::START + outage.at..Time::START + outage.at + outage.lasts);
        LastingFaults {
            outages: outages.collect(),
            is_sim_unusable: !matches!(profile.sim.state, SimState::Ready | SimState::Pin) || behavior.has_unknown_pin,
            has_standing_refusals: network.credit.is_some()
                || network.rate_limit.is_some()
                || !network.recipients.is_empty()
                || behavior.has_lasting_refusals(),
            latency_max: profile.send.latency.get_maximum(),
            timed_end: None,
            persistent_end: None,
            unattributed_end: None,
            restart_time: None,
            sender_owns_control_socket: config.timing.is_some(),
            own_reset_end: None,
        }
    }

    #[inline(always)]
    pub fn handle_event(&mut self, record: RecordRef<'_>) {
        match *record.event {
            Event::Submission { outcome, accepted, .. } => {
                if outcome != Outcome::Ok || accepted.is_none() || self.persistent_end.is_some() {
                    self.handle_submission(record.time, outcome, accepted);
                }
            }
            // Before the body is written, the message that a fault affects is only inferred.
            Event::Fault { outcome, .. } if !outcome.is_crash() => {
                self.unattributed_end = self.unattributed_end.max(Some(record.time));
            }
            Event::NotReady {} => self.extend_until(record.time),
            Event::Restarted {} => self.restart_time = Some(record.time),
            Event::Control { ref command, lasts: Some(duration) } => {
                self.handle_control_request(command.as_str(), record.time + duration);
            }
            // The sender has timed out on a modem that may still be busy, and so discards input.
            Event::Interrupted { elapsed } if elapsed < self.latency_max => {
                self.unattributed_end = self.unattributed_end.max(Some(record.time + self.latency_max));
            }
            _ => {}
        }
    }

    fn handle_submission(&mut self, now: Time, outcome: Outcome, accepted: Option<bool>) {
        if accepted == Some(true)
            && let Some(end) = self.persistent_end.take()
        {
            self.extend_until(end.min(now));
        }
        if accepted.is_none() {
            // The simulated modem is busy for as long as the real modem is.
            self.persistent_end = Some(now + Span::MAX_INPUT);
            return;
        }
        let spec = outcome.spec();
        if let Some(delay) = spec.delay {
            self.extend_until(now + delay);
        }
        if let SubmitResponse::Unplug(duration) = spec.response {
            self.extend_until(now + spec.delay.unwrap_or(self.latency_max) + duration);
        }
        match spec.lasting_fault {
            Some(LastingFault::NoCoverage(duration)) => self.extend_until(now + duration),
            Some(LastingFault::Busy | LastingFault::SimMissing) => {
                self.persistent_end = Some(now + LastingFault::DURATION_MAX);
            }
            None if self.has_standing_refusals && matches!(outcome, Outcome::Cms(_)) => {
                self.persistent_end = Some(now + Span::MAX_INPUT);
            }
            None => {}
        }
    }

    #[cold]
    fn handle_control_request(&mut self, command: &str, end: Time) {
        if self.sender_owns_control_socket && command != OUTAGE_COMMAND {
            self.own_reset_end = Some(end);
        } else {
            self.extend_until(end);
        }
    }

    fn extend_until(&mut self, end: Time) {
        self.timed_end = self.timed_end.max(Some(end));
    }

    /// Returns whether a fault was in effect from `margin` before `start` up to `now`, the time of the latest event.
    pub fn is_active_since(&self, start: Time, margin: Span, now: Time) -> bool {
        // After a restart, the modem may still be busy with a submission of the killed process.
        self.restart_time.is_some_and(|time| time + self.latency_max + margin >= start)
            || self.is_injected_fault_active_since(start, margin, now)
    }

    /// Returns the end of the last lasting fault or crash before `now`, or `now` if one is in effect.
    #[inline]
    pub fn get_last_end(&self, now: Time) -> Time {
        let end = self
            .timed_end
            .max(self.persistent_end)
            .max(self.restart_time)
            .max(self.own_reset_end)
            .unwrap_or(Time::START);
        let outages = self.outages.iter().filter(|outage| outage.start <= now);
        outages.fold(end, |end, outage| end.max(outage.end)).min(now)
    }

    /// Returns the first time from `start` on at which no fault with a known end is in effect.
    pub fn find_next_fault_free_time(&self, start: Time) -> Time {
        let mut time =
            self.timed_end.max(self.restart_time).max(self.own_reset_end).map_or(start, |end| end.max(start));
        while let Some(outage) = self.outages.iter().find(|outage| outage.contains(&time)) {
            time = outage.end;
        }
        time
    }

    /// Like `is_active_since`, without the crashes of the sender, and with its resets, which discard indications.
    pub fn is_modem_fault_active_since(&self, start: Time, margin: Span, now: Time) -> bool {
        self.own_reset_end.is_some_and(|end| end + margin >= start)
            || self.is_injected_fault_active_since(start, margin, now)
    }

    fn is_injected_fault_active_since(&self, start: Time, margin: Span, now: Time) -> bool {
        let is_recent = |end: Time| end + margin >= start;
        self.is_sim_unusable
            || self.timed_end.max(self.persistent_end).max(self.unattributed_end).is_some_and(is_recent)
            || self.outages.iter().any(|outage| outage.start <= now && is_recent(outage.end))
    }
}

//! The simulated network: coverage, the conditions under which it refuses parts, and what it delivers later.

mod inbound;
mod smsc;

use std::collections::{BTreeMap, VecDeque};

pub use inbound::create_filler_part;

use crate::base::limits;
use crate::base::rng::Rng;
use crate::base::time::{Span, Time};
use crate::checker::recorder::Recorder;
use crate::config::profile::{self, ModemBehavior, Outcome, Profile};
use crate::config::run_config::RunConfig;
use crate::config::scenario::{Scenario, get_own_number};
use crate::event::{Event, Side};
use crate::protocol::pdu::{Address, Deliver, Incoming, StatusReport, Submit, Timestamp, UserData, Validity};
use inbound::ScenarioParts;
use smsc::{DuplicateFilter, get_validity_period};

/// The SMSC's clock at the start of every run: 2024-01-15 12:00:00 UTC.
const START_UNIX_TIME: i64 = 1_705_320_000;
// Values of TP-ST.
const STATUS_DELIVERED: u8 = 0x00;
const STATUS_VALIDITY_EXPIRED: u8 = 0x46;
// RP causes.
const TRANSFER_REJECTED: Outcome = Outcome::Cms(21);
const NETWORK_OUT_OF_ORDER: Outcome = Outcome::Cms(38);
const TEMPORARY_FAILURE: Outcome = Outcome::Cms(41);
const CONGESTION: Outcome = Outcome::Cms(42);

/// What the receiver of the run observes of one accepted part.
#[derive(Clone, Copy)]
pub struct ReceiverArrival {
    pub delay: Span,
    pub is_intact: bool,
    pub copy_count: u8,
}

pub struct Network {
    pub own_number: Address,
    /// The recipient whose deliveries are simulated: the receiver if the run has one, and otherwise `own_number`.
    observed_number: Address,
    has_receiver: bool,
    pub duplicate_filter: DuplicateFilter,
    /// While this many parts are in transit, further ones are delivered without delay.
    pub in_transit_limit: usize,
    pub scenario_parts: ScenarioParts,
    /// Whether `transit` events are recorded. The built-in sender makes no delivery claims to check against them.
    records_transit: bool,
    rng: Rng,
    outage_end: Time,
    are_outages_disabled: bool,
    accepted_count: u32,
    accepted_count_since_restart: u32,
    /// The times of the submissions in the current rate limit window.
    rate_limit_window: VecDeque<Time>,
    refused_recipient: Option<Address>,
    /// By delivery time and sequence number.
    in_transit: BTreeMap<(Time, u64), Incoming>,
    /// The first key of `in_transit`, cached for the hot path.
    next_delivery_time: Option<Time>,
    scheduled_count: u64,
    /// Parts that the modem rejected and that the SMSC keeps for another attempt.
    held_parts: VecDeque<Incoming>,
    /// Parts that were due while the modem's radio was off.
    postponed_parts: VecDeque<Incoming>,
}

pub fn get_smsc_timestamp(now: Time) -> Timestamp {
    Timestamp::from_unix(get_unix_time(now))
}

fn get_unix_time(now: Time) -> i64 {
    START_UNIX_TIME + (now.as_micros() / 1_000_000) as i64
}

impl Network {
    pub fn new(config: &RunConfig, scenario: &Scenario, rng: Rng) -> Network {
        let loopback_message = scenario.messages.first().filter(|_| config.sender.loopback);
        let own_number = loopback_message.map_or_else(get_own_number, |message| message.to);
        let mut network = Network {
            own_number,
            observed_number: config.receiver.as_ref().map_or(own_number, |receiver| receiver.number),
            has_receiver: config.receiver.is_some(),
            duplicate_filter: DuplicateFilter::default(),
            in_transit_limit: usize::MAX,
            scenario_parts: ScenarioParts::default(),
            records_transit: config.external_sender.is_some(),
            rng,
            outage_end: Time::START,
            are_outages_disabled: false,
            accepted_count: 0,
            accepted_count_since_restart: 0,
            rate_limit_window: VecDeque::new(),
            refused_recipient: None,
            in_transit: BTreeMap::new(),
            next_delivery_time: None,
            scheduled_count: 0,
            held_parts: VecDeque::new(),
            postponed_parts: VecDeque::new(),
        };
        if !scenario.incoming.is_empty() {
            network.schedule_scenario_messages(&scenario.incoming, config.external_sender.is_some());
        }
        network
    }

    pub fn start_outage(&mut self, end: Time) {
        self.outage_end = end;
    }

    pub fn disable_outages(&mut self) {
        self.are_outages_disabled = true;
    }

    pub fn handle_modem_restart(&mut self) {
        self.accepted_count_since_restart = 0;
    }

    #[inline]
    pub fn has_coverage(&self, now: Time, config: &profile::Network) -> bool {
        let is_active = |outage: &profile::Outage| {
            let start = Time::START + outage.at;
            (start..start + outage.lasts).contains(&now)
        };
        self.are_outages_disabled || now >= self.outage_end && !config.outages.iter().any(is_active)
    }

    /// Counts the submission towards the rate limit, and returns the outcome that the network imposes, if any.
    #[inline]
    pub fn check_submission(
        &mut self,
        now: Time,
        recipient: &Address,
        config: &profile::Network,
        behavior: &ModemBehavior,
    ) -> Option<Outcome> {
        if let Some(limit) = config.rate_limit {
            while self.rate_limit_window.pop_front_if(|submitted_at| now - *submitted_at >= limit.per).is_some() {}
            if self.rate_limit_window.len() >= limit.submissions.get() as usize {
                return Some(CONGESTION);
            }
            self.rate_limit_window.push_back(now);
        }
        if config.credit.is_some_and(|credit| self.accepted_count >= credit) {
            return Some(TRANSFER_REJECTED);
        }
        if behavior.accepted_parts_per_start.is_some_and(|limit| self.accepted_count_since_restart >= limit) {
            return Some(TEMPORARY_FAILURE);
        }
        if behavior.refuses_first_recipient && self.refused_recipient.get_or_insert(*recipient) == recipient {
            return Some(NETWORK_OUT_OF_ORDER);
        }
        let entry = config.recipients.iter().find(|(number, _)| config.country_code.is_same_phone(number, recipient));
        entry.map(|(_, outcome)| *outcome)
    }

    #[inline]
    pub fn accept_part(
        &mut self,
        now: Time,
        submit: &Submit,
        reference: u8,
        profile: &Profile,
        behavior: &ModemBehavior,
        recorder: &mut Recorder,
    ) -> Option<ReceiverArrival> {
        let mut arrival = None;
        if self.is_observed(submit, profile) || submit.report_wanted || submit.reject_duplicates {
            arrival = self.simulate_delivery(now, submit, reference, profile, behavior, recorder);
        }
        self.duplicate_filter.record_accepted(submit);
        self.accepted_count = self.accepted_count.saturating_add(1);
        self.accepted_count_since_restart = self.accepted_count_since_restart.saturating_add(1);
        arrival
    }

    #[inline]
    fn is_observed(&self, submit: &Submit, profile: &Profile) -> bool {
        submit.to.same_number(&self.observed_number)
            || !submit.to.is_international()
                && profile.network.country_code.is_same_phone(&submit.to, &self.observed_number)
    }

    /// Returns whether the validity period of `submit` ends before its delivery, if it is the next accepted part.
    #[inline]
    pub fn will_expire(&self, now: Time, submit: &Submit, profile: &Profile) -> bool {
        submit.validity != Validity::Absent
            && get_validity_period(submit.validity, get_unix_time(now)).is_some_and(|period| {
                period.is_zero() || period < profile.delivery.delay.sample_delay(&mut self.fork_delivery_rng())
            })
    }

    /// Returns the generator for the delivery of the next accepted part. Its first draw is the delay.
    fn fork_delivery_rng(&self) -> Rng {
        self.rng.fork_stream(u64::from(self.accepted_count) + 1)
    }

    /// Draws the part's delivery, and schedules the loop-back message and the status report that follow from it.
    fn simulate_delivery(
        &mut self,
        now: Time,
        submit: &Submit,
        reference: u8,
        profile: &Profile,
        behavior: &ModemBehavior,
        recorder: &mut Recorder,
    ) -> Option<ReceiverArrival> {
        let delivery = &profile.delivery;
        let mut rng = self.fork_delivery_rng();
        let mut delivery_time = now + delivery.delay.sample_delay(&mut rng);
        if !behavior.multipart_jitter.is_zero() && submit.data.concat().is_some() {
            delivery_time = delivery_time + Span::millis(rng.next_below(behavior.multipart_jitter.as_micros() / 1000));
        }
        if self.in_transit.len() >= self.in_transit_limit {
            delivery_time = now;
        }
        let is_lost = rng.sample_bernoulli(delivery.loss) || self.will_expire(now, submit, profile);
        if self.records_transit {
            recorder.record_event(now, Side::Sim, Event::Transit { delivered: !is_lost, delay: delivery_time - now });
        }
        if submit.reject_duplicates {
            self.duplicate_filter.hold_until(delivery_time, submit);
        }
        let mut arrival = None;
        if !is_lost && self.is_observed(submit, profile) {
            let is_intact = !rng.sample_bernoulli(delivery.corruption);
            let copy_count = 1 + u8::from(rng.sample_bernoulli(delivery.duplication));
            if self.has_receiver {
                arrival = Some(ReceiverArrival { delay: delivery_time - now, is_intact, copy_count });
            } else {
                let data = if is_intact { submit.data.clone() } else { corrupt_last_unit(&submit.data) };
                let deliver = Deliver::new(self.own_number, get_smsc_timestamp(now), data);
                for _ in 0..copy_count {
                    self.schedule_delivery(delivery_time, Incoming::Deliver(deliver.clone()));
                }
            }
        }
        if submit.report_wanted && !rng.sample_bernoulli(delivery.report_loss) {
            let status = if is_lost { STATUS_VALIDITY_EXPIRED } else { STATUS_DELIVERED };
            let discharge_time = get_smsc_timestamp(delivery_time);
            let report = StatusReport::new(reference, submit.to, get_smsc_timestamp(now), discharge_time, status);
            for _ in 0..1 + u8::from(rng.sample_bernoulli(delivery.report_duplication)) {
                let report_delay = delivery.report_delay.filter(|_| self.in_transit.len() < self.in_transit_limit);
                let delay = report_delay.map_or(Span::ZERO, |latency| latency.sample_delay(&mut rng));
                self.schedule_delivery(delivery_time + delay, Incoming::Report(report.clone()));
            }
        }
        arrival
    }

    pub fn schedule_delivery(&mut self, delivery_time: Time, incoming: Incoming) {
        self.scheduled_count += 1;
        self.in_transit.insert((delivery_time, self.scheduled_count), incoming);
        self.update_next_delivery_time();
    }

    #[inline]
    pub fn get_next_delivery_time(&self) -> Option<Time> {
        self.next_delivery_time
    }

    pub fn take_due_delivery(&mut self, now: Time) -> Option<Incoming> {
        self.next_delivery_time.filter(|delivery_time| *delivery_time <= now)?;
        let (_, incoming) = self.in_transit.pop_first()?;
        self.update_next_delivery_time();
        Some(incoming)
    }

    fn update_next_delivery_time(&mut self) {
        self.next_delivery_time = self.in_transit.first_key_value().map(|((delivery_time, _), _)| *delivery_time);
    }

    /// Beyond `limits::HELD_PARTS`, the oldest part expires.
    pub fn hold_rejected_part(&mut self, incoming: Incoming) {
        if self.held_parts.len() == limits::HELD_PARTS {
            self.held_parts.pop_front();
        }
        self.held_parts.push_back(incoming);
    }

    /// Schedules up to `max_count` held parts for delivery at `now`, oldest first.
    pub fn redeliver_held_parts(&mut self, now: Time, max_count: usize) {
        for _ in 0..max_count {
            let Some(incoming) = self.held_parts.pop_front() else { return };
            self.schedule_delivery(now, incoming);
        }
    }

    /// Postpones the parts that are due while the modem is unreachable: until the end of the current outage, or else
    /// until `retry_postponed_parts`.
    #[cold]
    pub fn postpone_due_parts(&mut self, now: Time, config: &profile::Network) {
        let outages = config.outages.iter().filter(|outage| Time::START + outage.at <= now);
        let outage_end = outages.map(|outage| Time::START + outage.at + outage.lasts).fold(self.outage_end, Time::max);
        while let Some(incoming) = self.take_due_delivery(now) {
            if !self.has_coverage(now, config) {
                self.schedule_delivery(outage_end, incoming);
            } else if self.postponed_parts.len() < limits::HELD_PARTS {
                self.postponed_parts.push_back(incoming);
            }
        }
    }

    /// Call it when the modem's radio may have been switched on.
    #[inline]
    pub fn retry_postponed_parts(&mut self, now: Time) {
        while let Some(incoming) = self.postponed_parts.pop_front() {
            self.schedule_delivery(now, incoming);
        }
    }

    pub fn count_undelivered_parts(&self) -> usize {
        self.in_transit.len() + self.held_parts.len() + self.postponed_parts.len()
    }
}

/// Returns `data` with the lowest bit of its last unit inverted.
fn corrupt_last_unit(data: &UserData) -> UserData {
    let mut units = Vec::new();
    data.append_units(&mut units);
    if let Some(unit) = units.last_mut() {
        *unit ^= 1;
    }
    UserData::from_units(data.dcs(), data.header(), &units).unwrap_or_else(|_| data.clone())
}

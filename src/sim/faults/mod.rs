//! The seeded draws that decide each submission's outcome. They are keyed by message, never by time.

mod script;

use std::borrow::Cow;
use std::collections::{HashMap, VecDeque};
use std::hash::BuildHasher;

pub use script::FaultScript;

use crate::base::limits;
use crate::base::rng::{Rng, RngStream, Seed};
use crate::base::time::Span;
use crate::config::profile::{Outcome, Profile, QUIRK_OUTCOME_ONE_IN, RouteMode};
use crate::config::run_config::RunConfig;
use crate::config::scenario::Message;
use crate::protocol::pdu::Submit;

/// A message gets no more faults than this, unless its sender declares more attempts.
pub const FAULTS_PER_MESSAGE_LIMIT: u32 = 32;
/// No part of a concatenated message holds fewer UTF-8 bytes of text.
const PART_TEXT_BYTES_MIN: u32 = 60;
const UNMATCHED_MESSAGES_MAX: usize = 4096;
const MODEM_RNG_KEY: u64 = u64::MAX;
const ROUTE_RNG_KEY: u64 = u64::MAX - 1;
const FAULT_RUN_RNG_KEY: u64 = u64::MAX - 2;

/// A message's index in the scenario. Messages that are not in the scenario get the indexes after its last.
pub type MessageKey = usize;

#[derive(Clone, Copy, Debug, Default)]
struct SubmissionCounts {
    submissions: u32,
    faults: u32,
}

impl SubmissionCounts {
    #[inline]
    fn add_submission(&mut self, is_success: bool) {
        self.submissions = self.submissions.wrapping_add(1);
        self.faults = self.faults.saturating_add(u32::from(!is_success));
    }
}

/// The messages that were submitted but are not in the scenario.
#[derive(Default)]
struct UnmatchedMessages {
    /// By the hash of recipient and content.
    entries: HashMap<u64, (MessageKey, SubmissionCounts)>,
    allocated_key_count: usize,
    last_hash: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct SampledOutcome {
    pub key: MessageKey,
    pub outcome: Outcome,
    pub latency: Span,
    /// The outcome was not drawn from the profile, so the state of the network does not override it.
    pub is_fixed: bool,
    is_in_burst: bool,
    /// The outcome is the first of `FaultInjector::injected_outcomes`.
    is_injected: bool,
}

pub struct FaultInjector<'s> {
    /// The profile after this seed's swarm draws.
    pub profile: Cow<'s, Profile>,
    is_disabled: bool,
    has_outcome_overrides: bool,
    /// The number of committed samples, which is the index into the profile's `sequence`.
    sample_count: usize,
    messages: &'s [Message],
    rng: Rng,
    max_attempts: u32,
    /// For each message of the scenario.
    counts: Vec<SubmissionCounts>,
    is_in_burst: bool,
    unmatched: UnmatchedMessages,
    expected_key: MessageKey,
    /// One more than the highest key that was submitted.
    first_unsubmitted_key: MessageKey,
    script: Option<Box<FaultScript<'s>>>,
    /// The key of the messages that a sender chooses after the scenario's last. They are simulated, with no faults.
    surplus_key: Option<MessageKey>,
    /// The outcomes of the next submissions, from the control socket.
    injected_outcomes: VecDeque<Outcome>,
}

impl<'s> FaultInjector<'s> {
    pub fn new(config: &'s RunConfig, seed: Seed, messages: &'s [Message]) -> FaultInjector<'s> {
        let profile = config.profile.resolve_for_seed(seed);
        FaultInjector {
            has_outcome_overrides: profile.send.has_outcome_overrides(),
            sample_count: 0,
            profile,
            is_disabled: false,
            messages,
            rng: Rng::new(seed, RngStream::Faults),
            max_attempts: config.get_promises().max_attempts.unwrap_or(0),
            counts: vec![SubmissionCounts::default(); messages.len()],
            is_in_burst: false,
            unmatched: UnmatchedMessages::default(),
            expected_key: 0,
            first_unsubmitted_key: 0,
            script: None,
            surplus_key: None,
            injected_outcomes: VecDeque::new(),
        }
    }

    /// Also disables `FAULTS_PER_MESSAGE_LIMIT`, because a program under a script is not required to finish.
    pub fn set_script(&mut self, mut script: FaultScript<'s>) {
        script.set_country_code(self.profile.network.country_code);
        self.script = Some(Box::new(script));
        self.max_attempts = u32::MAX;
    }

    /// Makes the scenario's messages placeholders for those that the sender chooses.
    pub fn reserve_surplus_key(&mut self) {
        self.surplus_key = Some(self.messages.len());
    }

    pub fn set_expected_key(&mut self, key: MessageKey) {
        self.expected_key = key;
    }

    /// From now on, the only faults are those that the messages list.
    pub fn disable_faults(&mut self) {
        self.is_disabled = true;
    }

    pub fn is_disabled(&self) -> bool {
        self.is_disabled
    }

    /// Returns false, and appends none of `outcomes`, if that would exceed `limits::INJECTED_FAULTS`.
    pub fn inject_outcomes(&mut self, outcomes: &[Outcome]) -> bool {
        let is_within_limit = self.injected_outcomes.len() + outcomes.len() <= limits::INJECTED_FAULTS;
        if is_within_limit {
            self.injected_outcomes.extend(outcomes);
        }
        is_within_limit
    }

    /// The generator for draws that belong to no message.
    pub fn fork_modem_rng(&self) -> Rng {
        self.rng.fork_stream(MODEM_RNG_KEY)
    }

    /// The message that is most likely to be submitted next, for senders that do not declare it.
    #[inline]
    pub fn get_expected_key(&self) -> MessageKey {
        self.expected_key
    }

    /// Allocates or finds the key of a submission that matches no message. Its retries and other parts share the key.
    pub fn get_unmatched_key(&mut self, submit: &Submit, text: &str) -> MessageKey {
        if let Some(script) = &mut self.script {
            script.select_list(submit);
        }
        let unmatched = &mut self.unmatched;
        let content = submit.data.concat().map(|concat| (concat.reference, concat.total)).ok_or(text);
        let hash = unmatched.entries.hasher().hash_one((submit.to, content));
        if unmatched.entries.len() == UNMATCHED_MESSAGES_MAX {
            unmatched.entries.clear();
        }
        unmatched.last_hash = Some(hash);
        let next_key = self.messages.len() + unmatched.allocated_key_count;
        let (key, _) = *unmatched.entries.entry(hash).or_insert((next_key, SubmissionCounts::default()));
        unmatched.allocated_key_count += usize::from(key == next_key);
        key
    }

    fn get_counts(&mut self, key: MessageKey) -> Option<&mut SubmissionCounts> {
        if let Some(counts) = self.counts.get_mut(key) {
            return Some(counts);
        }
        let (entry_key, counts) = self.unmatched.entries.get_mut(&self.unmatched.last_hash?)?;
        (*entry_key == key).then_some(counts)
    }

    pub fn is_routed_to_real_modem(&self, key: MessageKey) -> bool {
        let route = self.profile.route;
        match route.mode {
            RouteMode::Sim => false,
            _ if self.surplus_key == Some(key) => false,
            RouteMode::Real | RouteMode::Overlay => true,
            RouteMode::Blend => self
                .rng
                .fork_stream(ROUTE_RNG_KEY)
                .fork_stream(key as u64)
                .sample_bernoulli(route.real_share.unwrap_or_default()),
            RouteMode::Alternate => {
                let real_count = route.real.map_or(1, |count| u64::from(count.get()));
                key as u64 % (real_count + u64::from(route.sim.unwrap_or(0))) < real_count
            }
        }
    }

    /// Draws the outcome of the message's next submission. No state changes until `commit_sample`.
    #[inline]
    pub fn sample_outcome(
        &mut self,
        key: MessageKey,
        is_real_route: bool,
        quirk_outcomes: &[Outcome],
    ) -> SampledOutcome {
        let counts = self.get_counts(key).copied().unwrap_or_default();
        let send = &self.profile.send;
        let mut rng = self.rng.fork_stream((key as u64) << 32 | u64::from(counts.submissions));
        let latency = send.latency.sample_delay(&mut rng);
        let active_burst = send.bursts.as_ref().filter(|bursts| {
            let transition_probability = if self.is_in_burst { bursts.leave } else { bursts.enter };
            self.is_in_burst != rng.sample_bernoulli(transition_probability)
        });
        let injected_outcome = self.injected_outcomes.front().copied();
        let fixed_outcome = injected_outcome.or_else(|| self.get_fixed_outcome(key, counts, is_real_route));
        let outcome = fixed_outcome.unwrap_or_else(|| {
            let drawn = active_burst.map_or(&send.outcomes, |bursts| &bursts.outcomes).sample_outcome(&mut rng);
            quirk_outcomes.iter().copied().find(|_| rng.sample_one_in(QUIRK_OUTCOME_ONE_IN)).unwrap_or(drawn)
        });
        SampledOutcome {
            key,
            outcome,
            latency,
            is_fixed: fixed_outcome.is_some(),
            is_injected: injected_outcome.is_some(),
            is_in_burst: active_burst.is_some(),
        }
    }

    /// The outcome that the scenario or the script lists, or `Ok` where the profile's faults do not apply.
    #[inline]
    fn get_fixed_outcome(&self, key: MessageKey, counts: SubmissionCounts, is_real_route: bool) -> Option<Outcome> {
        let message = self.messages.get(key);
        let listed_outcome = match message {
            Some(message) => message.faults.get(counts.submissions as usize).copied(),
            None if self.surplus_key == Some(key) => Some(Outcome::Ok),
            None => self.script.as_ref().and_then(|script| script.peek_outcome()),
        };
        let get_part_count_max = || message.map_or(1, |message| message.text.len() as u32 / PART_TEXT_BYTES_MIN + 1);
        let has_reached_fault_limit = counts.faults >= FAULTS_PER_MESSAGE_LIMIT
            && counts.faults > self.max_attempts.saturating_mul(get_part_count_max());
        let is_exempt = self.is_disabled
            || has_reached_fault_limit
            || is_real_route && self.profile.route.mode != RouteMode::Overlay;
        let fixed_outcome = listed_outcome.or(is_exempt.then_some(Outcome::Ok));
        if self.has_outcome_overrides && fixed_outcome.is_none() {
            return self.get_override(key, counts.submissions);
        }
        fixed_outcome
    }

    /// The next outcome of the profile's `sequence`, or the next fault if the message is in a fault run. Half of the
    /// runs repeat one fault, and the others draw each anew.
    #[inline(never)]
    fn get_override(&self, key: MessageKey, submission_index: u32) -> Option<Outcome> {
        let send = &self.profile.send;
        if let Some(&outcome) = send.sequence.get(self.sample_count) {
            return Some(outcome);
        }
        let mut rng = self.rng.fork_stream(FAULT_RUN_RNG_KEY).fork_stream(key as u64);
        if !rng.sample_bernoulli(send.fault_runs) {
            return None;
        }
        let draw_key = if rng.sample_one_in(2) { 0 } else { submission_index };
        send.outcomes.sample_fault(&mut rng.fork_stream(draw_key.into()))
    }

    #[inline]
    pub fn commit_sample(&mut self, sample: SampledOutcome, is_last_part: bool) {
        self.is_in_burst = sample.is_in_burst;
        self.sample_count += 1;
        if sample.is_injected {
            self.injected_outcomes.pop_front();
        }
        let is_success = sample.outcome.is_success();
        let is_message_complete = is_success && is_last_part;
        if let Some(counts) = self.counts.get_mut(sample.key) {
            counts.add_submission(is_success);
        } else if !self.commit_unmatched_sample(sample, is_message_complete) {
            return;
        }
        self.first_unsubmitted_key = self.first_unsubmitted_key.max(sample.key + 1);
        self.expected_key = if is_message_complete { self.first_unsubmitted_key } else { sample.key };
    }

    /// Returns whether `sample.key` belongs to a message that was submitted.
    #[cold]
    fn commit_unmatched_sample(&mut self, sample: SampledOutcome, is_message_complete: bool) -> bool {
        if let Some(script) = self.script.as_mut().filter(|_| !sample.is_injected) {
            script.advance_cursor(sample.outcome, is_message_complete);
        }
        let Some(counts) = self.get_counts(sample.key) else {
            // The fault occurred before the PDU arrived, so `sample.key` has no counter. Advance to the next key.
            self.unmatched.allocated_key_count += 1;
            self.expected_key = self.messages.len() + self.unmatched.allocated_key_count;
            return false;
        };
        counts.add_submission(sample.outcome.is_success());
        // A later submission of the same text is a new message, with its own route.
        if let Some(hash) = self.unmatched.last_hash.take_if(|_| is_message_complete) {
            self.unmatched.entries.remove(&hash);
        }
        true
    }
}

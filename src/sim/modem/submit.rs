//! A decoded submission: which message it belongs to, which outcome it gets, and what the network does with it.

use std::collections::VecDeque;

use super::SimModem;
use super::state::{ModemState, PendingAction};
use crate::base::time::Time;
use crate::checker::recorder::Recorder;
use crate::config::profile::{Outcome, PromptFault};
use crate::config::scenario::Boundary;
use crate::config::scenario::PartId;
use crate::event::{DisplayFailure, Event, Side, UnmatchedPart};
use crate::protocol::pdu::{Concat, Submit};
use crate::sim::faults::{MessageKey, SampledOutcome};
use crate::sim::network::ReceiverArrival;

/// TP-FCS 0xC5.
const DUPLICATE_REJECTED: u16 = 197;
const SMSC_ADDRESS_UNKNOWN: u16 = 330;
const NO_NETWORK_SERVICE: u16 = 331;

pub struct SubmissionState {
    pub last_submitted_at: Time,
    /// The TP-MR of the last submission.
    pub(super) reference: u8,
    /// The time of the last Ctrl-Z, until the host gets its result or writes again.
    pub(super) result_pending_since: Option<Time>,
    /// `None` for one part from `+CMGS`.
    pub(super) origin: Option<Box<SubmissionOrigin>>,
    /// The number of consecutive PDU-mode `+CMGS` commands in text mode.
    pub(super) pdu_sends_in_text_mode: u32,
    pub(super) malformed_body_count: u32,
}

/// The command behind the current submission.
pub struct SubmissionOrigin {
    pub command_name: &'static str,
    /// The index of the stored message that `+CMSS` is sending.
    pub stored_index: Option<u32>,
    /// The further parts of a text that the modem has split.
    pub remaining_parts: VecDeque<Submit>,
}

impl SubmissionState {
    pub fn new(reference: u8) -> SubmissionState {
        SubmissionState {
            last_submitted_at: Time::START,
            reference,
            result_pending_since: None,
            origin: None,
            pdu_sends_in_text_mode: 0,
            malformed_body_count: 0,
        }
    }
}

/// A submission with its position in the scenario and the route that it takes.
#[derive(Clone, Copy)]
pub struct RoutedPart<'a> {
    pub submit: &'a Submit,
    pub id: PartId,
    pub route: Side,
}

impl SimModem<'_> {
    pub(in crate::sim) fn submit_stored_message(
        &mut self,
        now: Time,
        index: u32,
        submit: &Submit,
        recorder: &mut Recorder,
    ) {
        let origin =
            SubmissionOrigin { command_name: "+CMSS", stored_index: Some(index), remaining_parts: VecDeque::new() };
        self.submission.origin = Some(Box::new(origin));
        self.handle_submit(now, submit, None, recorder);
    }

    /// `prompt_sample` is the outcome that was drawn at the prompt, if there was a prompt.
    #[inline(always)]
    pub(super) fn handle_submit(
        &mut self,
        now: Time,
        submit: &Submit,
        prompt_sample: Option<SampledOutcome>,
        recorder: &mut Recorder,
    ) {
        let (message, text_range) = self.matcher.attribute_part(submit);
        let part = RoutedPart { submit, id: PartId { message, text_range }, route: Side::Sim };
        // A prompt fault was committed at the prompt, and the host already has its final result.
        let committed =
            prompt_sample.filter(|sample| sample.outcome.spec().prompt_fault == Some(PromptFault::FollowedByOk));
        if text_range.is_none() && self.try_submit_reply(now, submit, committed, recorder) {
            return;
        }
        let (key, prompt_sample) = match message {
            Some(message) => (message.index(), prompt_sample),
            // A fault script may list another outcome for this text, so it is drawn again.
            None => (self.faults.get_unmatched_key(submit, self.matcher.get_text()), None),
        };
        self.submission.result_pending_since = committed.is_none().then_some(now);
        if self.has_real_modem && committed.is_none() && self.faults.is_routed_to_real_modem(key) {
            return self.begin_forward(now, part, key);
        }
        let sample = match committed {
            Some(sample) => sample,
            None => self.decide_outcome(now, part, key, prompt_sample),
        };
        self.apply_outcome(now, part, sample, recorder);
    }

    /// Draws an outcome. While the radio is off it is a refusal, whatever the profile or the scenario specifies.
    #[inline(always)]
    pub(super) fn sample_outcome(&mut self, key: MessageKey, is_real_route: bool) -> SampledOutcome {
        let mut sample = self.faults.sample_outcome(key, is_real_route, &self.behavior.injected_outcomes);
        if !self.power.is_radio_on() {
            sample.outcome = Outcome::Cms(self.behavior.radio_off_error_code.unwrap_or(NO_NETWORK_SERVICE));
            sample.is_fixed = true;
        }
        sample
    }

    /// Combines the drawn outcome with the state of the network, and commits the result.
    #[inline(always)]
    pub(super) fn decide_outcome(
        &mut self,
        now: Time,
        part: RoutedPart<'_>,
        key: MessageKey,
        prompt_sample: Option<SampledOutcome>,
    ) -> SampledOutcome {
        let is_real_route = part.route == Side::Real;
        let sample =
            prompt_sample.filter(|sample| sample.key == key).unwrap_or_else(|| self.sample_outcome(key, is_real_route));
        let sample = self.adjust_outcome(now, part, sample);
        let is_last_part = part.submit.data.concat().is_none_or(Concat::is_last_part);
        self.faults.commit_sample(sample, is_last_part);
        sample
    }

    /// Returns `sample` with the outcome that is possible after the body, in the current state of the network.
    #[inline(always)]
    pub(super) fn adjust_outcome(
        &mut self,
        now: Time,
        RoutedPart { submit, route, .. }: RoutedPart<'_>,
        mut sample: SampledOutcome,
    ) -> SampledOutcome {
        let is_real_route = route == Side::Real;
        if matches!(sample.outcome.spec().prompt_fault, Some(PromptFault::Missing | PromptFault::FollowedByOk)) {
            // The prompt was already written for another message, so only the missing response remains of the fault.
            sample.outcome = if sample.outcome.is_accepted() { Outcome::ReplyLost } else { Outcome::Silence };
        } else if !sample.is_fixed
            && let Some(outcome) = self.get_network_outcome(now, submit)
        {
            sample.outcome = outcome;
        }
        if submit.reject_duplicates
            && !is_real_route
            && sample.outcome.is_accepted()
            && self.is_rejected_duplicate(now, submit)
        {
            sample.outcome = Outcome::Cms(DUPLICATE_REJECTED);
        }
        sample
    }

    /// In text mode the modem builds the PDU, so TP-MR is always its own.
    #[cold]
    fn is_rejected_duplicate(&self, now: Time, submit: &Submit) -> bool {
        let keeps_reference = !self.faults.profile.modem.replaces_reference && !self.settings.is_text_mode;
        keeps_reference && self.network.duplicate_filter.is_duplicate(now, submit)
    }

    /// The outcome that the state of the modem or the network imposes, if any.
    #[inline]
    fn get_network_outcome(&mut self, now: Time, submit: &Submit) -> Option<Outcome> {
        if self.behavior.requires_smsc_address && submit.smsc.is_none() && self.settings.smsc_address.is_none() {
            return Some(Outcome::Cms(SMSC_ADDRESS_UNKNOWN));
        }
        if !self.has_coverage(now) {
            return Some(Outcome::Cms(NO_NETWORK_SERVICE));
        }
        self.network.check_submission(now, &submit.to, &self.faults.profile.network, &self.behavior)
    }

    /// Records the submission, passes an accepted part to the simulated network, and schedules the response.
    #[inline]
    pub(super) fn apply_outcome(
        &mut self,
        now: Time,
        part: RoutedPart<'_>,
        sample: SampledOutcome,
        recorder: &mut Recorder,
    ) {
        let spec = sample.outcome.spec();
        self.record_submission(now, part, sample.outcome, Some(spec.is_accepted), recorder);
        if spec.is_accepted || self.behavior.refusal_consumes_reference {
            self.submission.reference = self.submission.reference.wrapping_add(1);
        }
        if spec.is_accepted
            && let Some(arrival) = self.network.accept_part(
                now,
                part.submit,
                self.submission.reference,
                &self.faults.profile,
                &self.behavior,
                recorder,
            )
        {
            record_arrival(now, part.id, arrival, recorder);
        }
        if let Some(journal) = self.journal.as_mut().filter(|_| spec.is_accepted) {
            journal.add_part(now, part.submit);
        }
        if let Some(fault) = spec.lasting_fault {
            self.start_lasting_fault(now, fault);
        }
        self.submission.last_submitted_at = now;
        let until = now + spec.delay.unwrap_or(sample.latency);
        self.state = ModemState::Busy { until, action: PendingAction::Respond(spec.response) };
        if let Outcome::Crash(point) = sample.outcome {
            self.crash_after_body(now, point, until, spec.response);
        }
    }

    /// `accepted` is `None` if it depends on the real network.
    #[inline(always)]
    pub(super) fn record_submission(
        &mut self,
        now: Time,
        RoutedPart { submit, id: PartId { message, text_range }, route }: RoutedPart<'_>,
        outcome: Outcome,
        accepted: Option<bool>,
        recorder: &mut Recorder,
    ) {
        let unmatched = text_range.is_none().then(|| {
            Box::new(UnmatchedPart {
                to: submit.to,
                text: self.matcher.get_text().to_owned(),
                concat: submit.data.concat(),
            })
        });
        let boundary = Boundary::classify_part(&submit.data);
        let is_expired = || accepted == Some(true) && self.network.will_expire(now, submit, &self.faults.profile);
        let undisplayed =
            DisplayFailure::from_submit(submit).or_else(|| is_expired().then_some(DisplayFailure::Expired));
        recorder.record_event(
            now,
            Side::Sim,
            Event::Submission {
                message,
                text_range,
                route,
                outcome,
                accepted,
                boundary,
                unmatched_part: unmatched,
                undisplayed,
            },
        );
        if let Some(message) = message.filter(|_| accepted != Some(false)) {
            self.matcher.mark_accepted(message);
        }
    }
}

/// The event has the time of the submission, since the run may end before the delay has passed.
#[cold]
fn record_arrival(now: Time, part: PartId, arrival: ReceiverArrival, recorder: &mut Recorder) {
    let PartId { message: Some(message), text_range: Some(text_range) } = part else { return };
    for _ in 0..arrival.copy_count {
        let event = Event::Arrival { message, text_range, intact: arrival.is_intact, delay: arrival.delay };
        recorder.record_event(now, Side::Sim, event);
    }
}

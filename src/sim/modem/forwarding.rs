//! Hybrid runs: a submission that the profile routes to the real modem waits here for that modem's proxy.

use super::SimModem;
use super::state::{ModemState, PendingAction};
use super::submit::RoutedPart;
use crate::base::time::{Span, Time};
use crate::checker::recorder::Recorder;
use crate::config::profile::{Outcome, SubmitResponse};
use crate::config::scenario::MessageId;
use crate::config::scenario::PartId;
use crate::event::Side;
use crate::protocol::at::Cause;
use crate::protocol::pdu::Submit;
use crate::sim::faults::MessageKey;

/// The `+CMS ERROR` code of a submission that the guard denies.
const OPERATION_NOT_ALLOWED: u16 = 302;

pub struct PendingForward {
    submit: Submit,
    id: PartId,
    key: MessageKey,
    submitted_at: Time,
    /// The profile's outcome, which is applied to the real modem's result.
    outcome: Outcome,
}

impl PendingForward {
    fn with_route(&self, route: Side) -> RoutedPart<'_> {
        RoutedPart { submit: &self.submit, id: self.id, route }
    }
}

/// The simulated response that corresponds to a failure of the real modem.
fn convert_real_failure(cause: Cause) -> SubmitResponse {
    match cause {
        Cause::Cms(_) | Cause::Cme(_) | Cause::Error => SubmitResponse::Error(cause),
        Cause::Withheld => SubmitResponse::Error(Cause::Cms(OPERATION_NOT_ALLOWED)),
        Cause::BareOk => SubmitResponse::BareOk,
        Cause::Reboot | Cause::PortLost => SubmitResponse::Restart { has_banner: true },
        Cause::Timeout | Cause::NoPrompt => SubmitResponse::Silence,
    }
}

impl SimModem<'_> {
    #[cold]
    pub(super) fn begin_forward(&mut self, now: Time, part: RoutedPart<'_>, key: MessageKey) {
        let forward =
            PendingForward { submit: part.submit.clone(), id: part.id, key, submitted_at: now, outcome: Outcome::Ok };
        self.state = ModemState::Forwarding(Box::new(forward));
    }

    fn take_pending_forward(&mut self) -> Option<Box<PendingForward>> {
        match std::mem::replace(&mut self.state, ModemState::Command) {
            ModemState::Forwarding(forward) => Some(forward),
            other => {
                self.state = other;
                None
            }
        }
    }

    /// Whether the profile routes `message` to the real modem.
    pub fn is_routed_to_real_modem(&self, message: MessageId) -> bool {
        self.faults.is_routed_to_real_modem(message.index())
    }

    /// The submission that waits for the real modem, with the key of its message.
    pub fn get_pending_forward(&self) -> Option<(&Submit, usize)> {
        let ModemState::Forwarding(forward) = &self.state else { return None };
        Some((&forward.submit, forward.key))
    }

    /// Sends the pending submission on the simulated route instead.
    pub fn simulate_pending_forward(&mut self, now: Time, recorder: &mut Recorder) {
        if let Some(forward) = self.take_pending_forward() {
            let part = forward.with_route(Side::Sim);
            let sample = self.decide_outcome(now, part, forward.key, None);
            self.apply_outcome(now, part, sample, recorder);
        }
    }

    /// Rejects the pending submission, so that it reaches neither network.
    pub fn reject_pending_forward(&mut self, now: Time, recorder: &mut Recorder) {
        if let Some(forward) = self.take_pending_forward() {
            let mut sample = self.sample_outcome(forward.key, true);
            sample.outcome = Outcome::Cms(OPERATION_NOT_ALLOWED);
            sample.latency = Span::ZERO;
            self.apply_outcome(now, forward.with_route(Side::Real), sample, recorder);
        }
    }

    /// Draws the profile's outcome. Returns the submission if that outcome accepts it; it then stays pending until the
    /// real modem's result is known.
    pub fn start_real_submission(&mut self, now: Time, recorder: &mut Recorder) -> Option<(Submit, PartId)> {
        let mut forward = self.take_pending_forward()?;
        let part = forward.with_route(Side::Real);
        let sample = self.decide_outcome(now, part, forward.key, None);
        if !sample.outcome.is_accepted() {
            self.apply_outcome(now, part, sample, recorder);
            return None;
        }
        self.record_submission(now, part, sample.outcome, None, recorder);
        forward.outcome = sample.outcome;
        let forwarded = (forward.submit.clone(), forward.id);
        self.state = ModemState::Forwarding(forward);
        Some(forwarded)
    }

    /// Schedules the response to the pending submission, and returns the message reference that the host gets.
    /// The real result replaces the drawn outcome's response only where that response is a success.
    pub fn handle_real_result(&mut self, now: Time, real_result: Result<(), Cause>) -> u8 {
        let Some(forward) = self.take_pending_forward() else { return self.submission.reference };
        if let Some(journal) = self.journal.as_mut().filter(|_| real_result.is_ok()) {
            journal.add_part(now, &forward.submit);
        }
        let spec = forward.outcome.spec();
        let response = match (spec.response, real_result) {
            (SubmitResponse::Reference(_), Err(cause)) => convert_real_failure(cause),
            (response, _) => response,
        };
        if let Some(fault) = spec.lasting_fault {
            self.start_lasting_fault(now, fault);
        }
        self.submission.reference = self.submission.reference.wrapping_add(1);
        self.submission.last_submitted_at = forward.submitted_at;
        let until = now.max(forward.submitted_at + spec.delay.unwrap_or(Span::ZERO));
        self.state = ModemState::Busy { until, action: PendingAction::Respond(response) };
        self.submission.reference
    }
}

//! The `crash` outcomes: the moment at which the sender is killed, and the state in which it leaves the modem.

use super::prompt::PromptState;
use super::state::{ModemState, PendingAction};
use super::{ModemOutput, SimModem};
use crate::base::time::{Span, Time};
use crate::checker::recorder::Recorder;
use crate::config::profile::{CrashPoint, SubmitResponse};
use crate::config::run_config::RunConfig;

/// How long the sender has to process the result before `crash:after-result` kills it, unless it writes first.
const RESULT_PROCESSING_TIME: Span = Span::millis(500);

pub struct CrashState {
    /// `--speed`, by which `RESULT_PROCESSING_TIME` is multiplied.
    speed: u32,
    /// The modem's state after `PendingAction::KillSender`, if it is not the command state.
    next_state: Option<Box<ModemState>>,
}

impl CrashState {
    pub fn new(config: &RunConfig) -> CrashState {
        CrashState { speed: config.timing.map_or(1, |timing| timing.speed), next_state: None }
    }
}

impl SimModem<'_> {
    /// Kills the sender before it reads the prompt. The modem then waits for a body in `input_state`.
    #[cold]
    pub(super) fn crash_at_prompt(&mut self, now: Time, input_state: ModemState) {
        self.crash.next_state = Some(Box::new(match input_state {
            // The new process does not know the length that the command declared.
            ModemState::PduInput(_) => ModemState::PduInput(PromptState::Stale),
            text_input_state => text_input_state,
        }));
        self.state = ModemState::Busy { until: now, action: PendingAction::KillSender };
    }

    /// Applies a crash to a submission whose `response` is due at `until`.
    #[cold]
    pub(super) fn crash_after_body(&mut self, now: Time, point: CrashPoint, until: Time, response: SubmitResponse) {
        if point == CrashPoint::AfterResult {
            self.state = ModemState::Busy { until, action: PendingAction::RespondThenKillSender(response) };
            return;
        }
        self.submission.result_pending_since = None;
        self.port_event = Some(ModemOutput::SenderCrash);
        // `AtPrompt` gets here if the submission had no prompt, or if the outcome at its prompt was another message's.
        if point == CrashPoint::AtPrompt {
            self.state = ModemState::Busy { until: now, action: PendingAction::Respond(SubmitResponse::Silence) };
        }
    }

    #[cold]
    pub(super) fn respond_before_crash(&mut self, now: Time, response: SubmitResponse, recorder: &mut Recorder) {
        self.input.discard_unprocessed();
        self.complete_submission(now, response, recorder);
        let until = now + RESULT_PROCESSING_TIME.times(self.crash.speed.into());
        self.state = ModemState::Busy { until, action: PendingAction::KillSender };
    }

    #[cold]
    pub(super) fn kill_sender(&mut self, now: Time) {
        self.port_event = Some(ModemOutput::SenderCrash);
        self.state = self.crash.next_state.take().map_or(ModemState::Command, |state| *state);
        self.flush_indications(now);
    }
}

//! The `>` prompt of `AT+CMGS`, and modems that take the PDU without one.

use super::{Driver, DriverState, PendingAction, SETTLE_TIME};
use crate::base::time::Span;
use crate::event::{Event, RecoveryStep};
use crate::protocol::at::{Cause, ESC};
use crate::sender::wire::Wire;

/// For the result of ESC, and for a prompt that follows a stale `OK`.
const FOLLOW_UP_TIMEOUT: Span = Span::secs(2);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum PromptSupport {
    Unknown,
    /// The first prompt has timed out, and the attempt fails unless the model is identified as one without a prompt.
    AwaitModel,
    /// No prompt has been seen, and at least one has timed out.
    TimedOut,
    /// No prompt has been seen, and the last `AT+CMGS` returned `OK` instead.
    ReturnedOk,
    Present,
    /// The PDU follows the command after `delay`, in which an error or a prompt can still arrive.
    Absent {
        delay: Span,
    },
}

impl Driver {
    /// Whether the PDU is written without waiting for a prompt.
    pub fn omits_prompt(&self) -> bool {
        matches!(self.prompt_support, PromptSupport::Absent { .. })
    }

    pub(super) fn omit_prompt(&mut self, wire: &mut Wire<'_>, delay: Span) {
        if !self.omits_prompt() && self.prompt_support != PromptSupport::Present {
            self.prompt_support = PromptSupport::Absent { delay };
            wire.record_event(Event::Recovery { step: RecoveryStep::OmitPrompt });
        }
    }

    #[inline]
    pub(super) fn get_prompt_timeout(&self) -> Span {
        match self.prompt_support {
            PromptSupport::Absent { delay } => delay,
            _ => self.config.prompt_timeout,
        }
    }

    #[inline]
    pub(super) fn handle_prompt(&mut self, wire: &mut Wire<'_>) {
        self.prompt_support = PromptSupport::Present;
        match self.state {
            DriverState::AwaitPrompt => self.schedule_action(wire, Span::ZERO, PendingAction::WriteBody),
            _ => self.fail_and_resynchronize(wire, Cause::NoPrompt, SETTLE_TIME),
        }
    }

    /// The `OK` is stale if a prompt follows. A modem that has never prompted gets only `FOLLOW_UP_TIMEOUT` for that.
    pub(super) fn handle_ok_before_prompt(&mut self, wire: &Wire<'_>) {
        self.exchange.had_early_ok = true;
        if self.prompt_support != PromptSupport::Present {
            self.shorten_deadline(wire.now() + self.scale_timeout(FOLLOW_UP_TIMEOUT));
        }
    }

    pub(super) fn handle_prompt_timeout(&mut self, wire: &mut Wire<'_>) {
        match (self.prompt_support, self.exchange.had_early_ok) {
            (PromptSupport::Absent { .. }, false) => {
                return self.schedule_action(wire, Span::ZERO, PendingAction::WriteBody);
            }
            (PromptSupport::Absent { .. } | PromptSupport::Present, _) => {}
            (PromptSupport::ReturnedOk, true) if self.config.detects_capabilities => {
                let reason = "the port returns OK to AT+CMGS without a prompt for the message, so it cannot send SMS; \
                              check that this is the modem's AT port, and that its firmware supports SMS";
                return self.abort(wire, reason.to_owned());
            }
            (_, true) => self.prompt_support = PromptSupport::ReturnedOk,
            (PromptSupport::Unknown, false) if !self.config.monitors_health => {
                self.prompt_support = PromptSupport::AwaitModel;
                return self.resynchronize_modem(wire, Span::ZERO);
            }
            (_, false) => {
                self.prompt_support = PromptSupport::TimedOut;
                if self.config.detects_capabilities {
                    let deadline = wire.now() + self.scale_timeout(FOLLOW_UP_TIMEOUT);
                    self.set_state(DriverState::AwaitEscapeResult, Some(deadline));
                    return wire.write(&[ESC]);
                }
            }
        }
        self.fail_and_resynchronize(wire, Cause::NoPrompt, Span::ZERO);
    }

    /// Called at the end of set-up, when the model has been read.
    pub(super) fn resolve_missing_prompt(&mut self, wire: &mut Wire<'_>) {
        if self.prompt_support == PromptSupport::AwaitModel {
            self.prompt_support = PromptSupport::TimedOut;
            self.record_failure(Cause::NoPrompt, true);
            self.complete_submission(wire, Err(Cause::NoPrompt));
        }
    }

    /// ESC has no result in command state, so the modem was waiting for the PDU. The submission restarts after set-up.
    pub(super) fn handle_escape_result(&mut self, wire: &mut Wire<'_>) {
        self.omit_prompt(wire, SETTLE_TIME);
        self.resynchronize_modem(wire, Span::ZERO);
    }
}

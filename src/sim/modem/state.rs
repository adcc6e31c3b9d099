//! The states of the modem's command interpreter.

use super::body_input::BodyBuffer;
use super::forwarding::PendingForward;
use super::prompt::PromptState;
use crate::base::time::Time;
use crate::config::profile::SubmitResponse;

pub enum ModemState {
    /// Reading a command line.
    Command,
    /// Reading the body of a PDU-mode `+CMGS`.
    PduInput(PromptState),
    /// Reading any other body, with line editing.
    BodyInput(Box<BodyBuffer>),
    /// Sending, restarting, unresponsive or executing a slow command.
    Busy {
        until: Time,
        action: PendingAction,
    },
    /// Waiting for the real modem's result.
    Forwarding(Box<PendingForward>),
    Unplugged {
        until: Time,
    },
    /// A dial command waits for the called party.
    Dialling,
    /// Only the power input starts it again.
    Off,
}

/// What the modem does when `ModemState::Busy` ends.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum PendingAction {
    Respond(SubmitResponse),
    /// Executes the last `remaining_length` bytes of the last command line.
    ResumeCommandLine {
        remaining_length: usize,
    },
    /// Writes the response, and continues with `KillSender`.
    RespondThenKillSender(SubmitResponse),
    /// Input is discarded until then, and makes it due at once.
    KillSender,
}

impl ModemState {
    #[inline]
    pub fn is_command(&self) -> bool {
        matches!(self, ModemState::Command)
    }

    #[inline]
    pub fn is_reading_body(&self) -> bool {
        matches!(self, ModemState::PduInput(_) | ModemState::BodyInput(_))
    }

    /// Whether the modem writes URCs and can buffer input. False during a silence fault, a restart or an unplug.
    pub fn is_responsive(&self) -> bool {
        match self {
            ModemState::Busy { action: PendingAction::Respond(response), .. } => response.is_result(),
            ModemState::Unplugged { .. } | ModemState::Off => false,
            _ => true,
        }
    }

    #[inline]
    pub fn get_deadline(&self) -> Option<Time> {
        match self {
            ModemState::Busy { until, .. } | ModemState::Unplugged { until } => Some(*until),
            _ => None,
        }
    }
}

//! The simulated modem under a virtual clock, which advances directly to the next deadline.

use crate::base::time::{Time, min_deadline};
use crate::checker::recorder::Recorder;
use crate::config::scenario::PartId;
use crate::event::GuardDecision;
use crate::sender::link::{Guard, GuardRequest, Link, WakeReason};
use crate::sim::{ModemOutput, SimModem};

pub struct SimLink<'s> {
    pub modem: SimModem<'s>,
    now: Time,
}

impl<'s> SimLink<'s> {
    pub fn new(modem: SimModem<'s>) -> SimLink<'s> {
        SimLink { modem, now: Time::START }
    }
}

/// The guard's decision for a simulated modem. Submissions are free, but the last PIN try is never used.
#[inline]
pub fn authorize_simulated(request: GuardRequest) -> GuardDecision {
    match request {
        GuardRequest::Pin { tries: None | Some(0 | 1) } => {
            GuardDecision::Stop("the simulated SIM requires its PIN, and may be on its last try".to_owned())
        }
        _ => GuardDecision::Allow,
    }
}

impl From<ModemOutput> for WakeReason {
    fn from(output: ModemOutput) -> WakeReason {
        match output {
            ModemOutput::Bytes => WakeReason::Bytes,
            ModemOutput::PortLost => WakeReason::PortLost,
            ModemOutput::PortRestored => WakeReason::PortOpened,
            ModemOutput::SenderCrash => WakeReason::Crash,
        }
    }
}

impl Guard for SimLink<'_> {
    fn authorize_request(&mut self, _: Time, request: GuardRequest, _: &mut Recorder) -> GuardDecision {
        authorize_simulated(request)
    }
}

impl Link for SimLink<'_> {
    fn write(&mut self, now: Time, bytes: &[u8], recorder: &mut Recorder) -> bool {
        self.modem.handle_bytes(now, bytes, recorder);
        true
    }

    fn set_current_part(&mut self, part: PartId) {
        if let Some(message) = part.message {
            self.modem.set_current_message(message);
        }
    }

    #[inline]
    fn wait_for_input(
        &mut self,
        deadline: Option<Time>,
        buffer: &mut Vec<u8>,
        recorder: &mut Recorder,
    ) -> (Time, WakeReason) {
        loop {
            if let Some(output) = self.modem.poll_output(buffer) {
                return (self.now, output.into());
            }
            let Some(next_deadline) = min_deadline(self.modem.poll_timeout(), deadline) else {
                return (self.now, WakeReason::Stalled);
            };
            self.now = self.now.max(next_deadline);
            // On a tie the sender's deadline comes first: a response that takes the whole timeout is late.
            if deadline == Some(next_deadline) {
                return (self.now, WakeReason::Deadline);
            }
            self.modem.handle_timeout(self.now, recorder);
        }
    }
}

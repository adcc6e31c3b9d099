//! The end of a submission: the response that the host receives, and the faults that persist after it.

use std::fmt::NumBuffer;

use super::sim_card::PersistentFaultKind;
use super::state::ModemState;
use super::submit::SubmissionOrigin;
use super::{HeaderFormat, MessageContent, ModemOutput, SimModem};
use crate::base::time::{Span, Time};
use crate::checker::recorder::Recorder;
use crate::config::profile::{LastingFault, ReferenceFormat, SubmitResponse};
use crate::event::{Event, Side};
use crate::protocol::at::Cause;
use crate::protocol::pdu::Incoming;

const UNRELATED_MESSAGE_PDU: &[u8] = b"0791447700090000040C9144770009406500004210512100000002E834";

impl SimModem<'_> {
    #[cold]
    pub(super) fn start_lasting_fault(&mut self, now: Time, fault: LastingFault) {
        match fault {
            LastingFault::Busy => self.sim_card.start_persistent_fault(now, PersistentFaultKind::SendsFailAsBusy),
            LastingFault::SimMissing => self.sim_card.start_persistent_fault(now, PersistentFaultKind::SimMissing),
            LastingFault::NoCoverage(duration) => self.start_outage(now, now + duration),
        }
        self.schedule_registration_check(now);
    }

    /// Writes `response` and leaves `ModemState::Busy`.
    #[inline]
    pub(super) fn complete_submission(&mut self, now: Time, response: SubmitResponse, recorder: &mut Recorder) {
        if self.submission.origin.is_some() && self.submit_next_part(now, response, recorder) {
            return;
        }
        if response.is_result() {
            self.submission.result_pending_since = None;
            self.write_traffic_before_result(now, response);
            let success = matches!(response, SubmitResponse::Reference(format) if format.corruption.is_empty());
            let latency = now - self.submission.last_submitted_at;
            recorder.record_event(now, Side::Sim, Event::Answer { success, latency });
        }
        let origin = self.submission.origin.take();
        match response {
            SubmitResponse::Reference(format) => self.write_reference(now, format, origin.as_deref()),
            SubmitResponse::Error(Cause::Error) => {
                self.write_final_result(now, Err(self.behavior.unspecified_send_error.unwrap_or(Cause::Error)));
            }
            SubmitResponse::Error(cause) => self.write_final_result(now, Err(cause)),
            SubmitResponse::BareOk => self.write_final_result(now, Ok(())),
            SubmitResponse::Silence => {}
            SubmitResponse::Restart { has_banner } => {
                self.restart_modem(now);
                if has_banner {
                    self.write_banner(now);
                }
            }
            SubmitResponse::Unplug(duration) => return self.disconnect_port(now, duration),
        }
        self.state = ModemState::Command;
        self.flush_indications(now);
        self.handle_queued_input(now, recorder);
    }

    #[inline]
    fn write_traffic_before_result(&mut self, now: Time, response: SubmitResponse) {
        if let SubmitResponse::Reference(format) = response {
            for urc in format.preceding_urcs {
                self.write_line(now, &[urc.as_bytes()]);
            }
        }
        if self.sample_urc_during_send() {
            self.write_line(now, &[&self.format_unrelated_message()]);
        }
        if !self.behavior.foreign_traffic.is_empty() && self.rng.sample_one_in(5) {
            self.output.write(now, self.behavior.foreign_traffic);
        }
    }

    #[inline]
    fn write_reference(&mut self, now: Time, format: &ReferenceFormat, origin: Option<&SubmissionOrigin>) {
        let reference = u32::from(self.submission.reference) + u32::from(self.behavior.reference_offset);
        let mut digits = NumBuffer::new();
        let digits = reference.format_into(&mut digits).as_bytes();
        match origin {
            None => self.write_line(now, &[b"+CMGS: ", digits, format.corruption]),
            Some(origin) => self.write_named_reference(now, origin, &[digits, format.corruption].concat()),
        }
        if format.has_final_ok {
            self.write_final_result(now, Ok(()));
        }
    }

    #[cold]
    fn write_named_reference(&mut self, now: Time, origin: &SubmissionOrigin, reference: &[u8]) {
        if let Some(index) = origin.stored_index {
            self.storage.mark_as_sent(index);
        }
        self.write_line(now, &[origin.command_name.as_bytes(), b": ", reference]);
    }

    /// After a success, submits the next part of a text that the modem has split. Returns whether there was one.
    #[cold]
    fn submit_next_part(&mut self, now: Time, response: SubmitResponse, recorder: &mut Recorder) -> bool {
        let origin = self.submission.origin.as_mut().filter(|_| matches!(response, SubmitResponse::Reference(_)));
        let Some(submit) = origin.and_then(|origin| origin.remaining_parts.pop_front()) else { return false };
        let latency = now - self.submission.last_submitted_at;
        recorder.record_event(now, Side::Sim, Event::Answer { success: true, latency });
        // The host has waited since Ctrl-Z. If it has timed out, the modem discards its next commands.
        let result_pending_since = self.submission.result_pending_since;
        self.handle_submit(now, &submit, None, recorder);
        self.submission.result_pending_since = result_pending_since;
        if result_pending_since.is_none() {
            recorder.record_event(now, Side::Sim, Event::NotReady {});
        }
        true
    }

    /// The `+CMT` URC of a message that is not in the scenario, in the current mode.
    #[cold]
    fn format_unrelated_message(&self) -> Vec<u8> {
        match Incoming::from_hex(UNRELATED_MESSAGE_PDU).ok().filter(|_| self.settings.is_text_mode) {
            Some(incoming) => {
                let text = self.format_message(&MessageContent::Incoming(incoming), HeaderFormat::Indication);
                [&b"+CMT: "[..], &text].concat()
            }
            None => [&b"+CMT: ,21\r\n"[..], UNRELATED_MESSAGE_PDU].concat(),
        }
    }

    #[cold]
    fn disconnect_port(&mut self, now: Time, duration: Span) {
        self.output.discard_transmissions();
        self.state = ModemState::Unplugged { until: now + duration };
        self.port_event = Some(ModemOutput::PortLost);
        self.submission.result_pending_since = None;
    }
}

//! What a run shows of a network that it cannot inspect: real results, status reports and arrivals.

use super::{RunState, SubmittedPart};
use crate::base::time::Span;
use crate::checker::Totals;
use crate::checker::message_table::{MessageRecord, PartRecord};
use crate::config::scenario::{MessageId, TextRange};
use crate::event::{Side, Stage};
use crate::protocol::at::{Cause, Failure};
use crate::protocol::pdu::ReportStatus;

/// What the sender has received about the delivery of a part.
#[derive(Clone, Copy)]
pub enum DeliveryEvidence {
    Arrival { intact: bool },
    Report(ReportStatus),
}

impl RunState {
    #[cold]
    pub(super) fn handle_billed(&mut self, part: Option<(MessageId, TextRange)>) -> Option<SubmittedPart> {
        self.last_real_part = None;
        let (id, range) = part?;
        // The simulated modem has already counted a submission that it forwards.
        let (part_index, submitted) = if self.last_submission.is_forwarded {
            (self.table.find_or_add_part(id, range)?, None)
        } else {
            let (part_index, submitted) = self.count_submission(id, range, Side::Real)?;
            (part_index, Some(submitted))
        };
        self.last_real_part = Some(part_index);
        self.table.parts[part_index].unrefused_count += 1;
        self.record_concat_submission(part_index, true);
        submitted
    }

    #[cold]
    pub(super) fn handle_real_result(&mut self, message: Option<MessageId>, stage: Stage, cause: Option<Cause>) {
        if stage == Stage::Unsent {
            return self.table.update_record(message, |record| record.is_real = true);
        }
        if let Some(unqueued) = self.unqueued.as_mut().filter(|_| cause.is_none()) {
            unqueued.confirm_forwarded();
        }
        let Some(part) = self.last_real_part.map(|index| &mut self.table.parts[index]) else { return };
        match cause.map(Cause::after_submission) {
            // The sender of a forwarded part sees the simulated modem's answer instead.
            None => part.is_confirmed |= stage == Stage::Submitted && !self.last_submission.is_forwarded,
            Some(Failure::Temporary | Failure::Permanent) => {
                part.unrefused_count = part.unrefused_count.saturating_sub(1)
            }
            Some(_) => {}
        }
    }

    /// Returns whether a delivery event at `side` counts for message `id`. The simulated modem repeats those of the
    /// real one, which must not count twice.
    pub fn is_own_route(&self, id: MessageId, side: Side) -> bool {
        self.table.get_record(id).is_some_and(|record| record.is_real == (side == Side::Real))
    }

    #[cold]
    pub(super) fn handle_delivery(
        &mut self,
        message: MessageId,
        text_range: TextRange,
        evidence: DeliveryEvidence,
        delay: Span,
        totals: &mut Totals,
    ) {
        let Some(part_index) = self.table.find_or_add_part(message, text_range) else { return };
        let message_record = &mut self.table.records[message.index()];
        let part = &mut self.table.parts[part_index];
        match evidence {
            DeliveryEvidence::Report(status) => {
                part.report_count += 1;
                message_record.has_failure_report |= status == ReportStatus::Failed;
                match status {
                    ReportStatus::Delivered if self.observes_arrivals => {
                        self.deferred_reports.entry(part_index).or_insert(delay);
                    }
                    ReportStatus::Delivered => mark_delivered(part, delay, totals),
                    _ => {}
                }
            }
            DeliveryEvidence::Arrival { intact } => {
                part.arrival_count += 1;
                mark_delivered(part, delay, totals);
                message_record.has_corrupted_arrival |= !intact;
            }
        }
    }

    /// Returns whether a part without an arrival is lost. `is_complete` is that of `FinalState`.
    pub fn is_loss_observable(&self, is_complete: bool) -> bool {
        self.observes_arrivals && !self.is_inbox_unobservable && is_complete
    }

    /// Accepts the reports of delivery as evidence if the absence of an arrival does not disprove them.
    #[cold]
    pub fn resolve_deferred_reports(&mut self, is_complete: bool, totals: &mut Totals) {
        if !self.is_loss_observable(is_complete) {
            for (&part_index, &delay) in &self.deferred_reports {
                mark_delivered(&mut self.table.parts[part_index], delay, totals);
            }
        }
    }

    /// Returns whether a report claims the delivery of a part of `record` that has not arrived.
    pub fn has_disproven_report(&self, record: &MessageRecord) -> bool {
        self.table
            .list_parts(record)
            .any(|(index, part)| !part.is_delivered && self.deferred_reports.contains_key(&index))
    }
}

fn mark_delivered(part: &mut PartRecord, delay: Span, totals: &mut Totals) {
    if !std::mem::replace(&mut part.is_delivered, true) {
        totals.delivery_delay.record_delay(delay);
    }
}

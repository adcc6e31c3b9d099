//! `no-false-delivered`: a claim that a message was or was not delivered agrees with the network.

use std::collections::HashMap;

use super::{EventEffects, FinalState, PropertyCheck, PropertySpec, RunState, ViolationLog};
use crate::base::time::{Span, Time};
use crate::checker::message_table::MessageRecord;
use crate::checker::{Property, Totals};
use crate::config::scenario::MessageId;
use crate::event::{Event, RecordRef};

/// The copies of one part for which a status report was requested.
#[derive(Clone, Copy, Debug, Default)]
struct PartDelivery {
    copy_count: u32,
    has_lost_copy: bool,
    first_delivery_time: Option<Time>,
}

#[derive(Clone, Copy, Debug)]
struct Claim {
    message: MessageId,
    is_delivered: bool,
    time: Time,
}

#[derive(Debug, Default)]
pub struct Check {
    /// By index in the message table's parts.
    deliveries: Option<HashMap<usize, PartDelivery>>,
    claims: Vec<Claim>,
}

impl PropertyCheck for Check {
    const SPEC: PropertySpec = PropertySpec {
        get_unchecked_reason: |config| {
            config.external_sender.is_none().then_some("the built-in sender makes no delivery claims")
        },
        get_unproven_reason: |_| "the sender made no delivery claim about a simulated message",
        is_conditional: true,
        ..PropertySpec::DEFAULT
    };

    #[inline(always)]
    fn handle_event(&mut self, record: RecordRef<'_>, _: EventEffects, run: &RunState, _: &mut ViolationLog) {
        match *record.event {
            Event::Transit { delivered, delay } if let Some(part_index) = run.get_last_part_index() => {
                self.add_copy(part_index, delivered.then_some(record.time + delay));
            }
            Event::DeliveryClaim { message, delivered } => {
                self.claims.push(Claim { message, is_delivered: delivered, time: record.time });
            }
            _ => {}
        }
    }

    #[inline]
    fn check_scenario(&mut self, state: &FinalState<'_>, log: &mut ViolationLog, totals: &mut Totals) {
        for &claim in &self.claims {
            self.check_claim(claim, state, log, totals);
        }
    }
}

impl Check {
    fn add_copy(&mut self, part_index: usize, delivery_time: Option<Time>) {
        let delivery = self.deliveries.get_or_insert_default().entry(part_index).or_default();
        delivery.copy_count += 1;
        delivery.has_lost_copy |= delivery_time.is_none();
        delivery.first_delivery_time = delivery.first_delivery_time.into_iter().chain(delivery_time).min();
    }

    fn get_delivery(&self, part_index: usize) -> PartDelivery {
        self.deliveries.as_ref().and_then(|deliveries| deliveries.get(&part_index)).copied().unwrap_or_default()
    }

    #[cold]
    fn check_claim(&self, claim: Claim, state: &FinalState<'_>, log: &mut ViolationLog, totals: &mut Totals) {
        let table = &state.run.table;
        // The delivery of a corrupted part is not tracked, and `intact` reports that part.
        let Some(record) =
            table.get_record(claim.message).filter(|record| !record.is_real && !record.has_corrupted_part)
        else {
            totals.unchecked.insert(Property::NoFalseDelivered);
            return;
        };
        totals.exercised.insert(Property::NoFalseDelivered);
        let Some(contradiction) = self.find_contradiction(claim, record, state.run) else { return };
        // The claim may be about the submissions that were attributed to an identical message.
        let members = state.identical.get_group(claim.message).map_or(&[][..], |group| &group.members);
        let mut member_records = members.iter().filter_map(|&id| table.get_record(id));
        if member_records.all(|member| self.find_contradiction(claim, member, state.run).is_some()) {
            log.add_violation(Property::NoFalseDelivered, Some(claim.message), || {
                format!("was reported {}delivered, but {contradiction}", if claim.is_delivered { "" } else { "un" })
            });
        }
    }

    /// Describes how the network's handling of `record` contradicts `claim`, if it does.
    fn find_contradiction(&self, claim: Claim, record: &MessageRecord, run: &RunState) -> Option<String> {
        let mut parts: Vec<_> =
            run.table.list_parts(record).map(|(index, part)| (part, self.get_delivery(index))).collect();
        parts.retain(|(part, _)| part.accepted_count > 0);
        parts.sort_by_key(|(part, _)| part.range.start);
        let has_reports = parts.iter().any(|(_, delivery)| delivery.copy_count > 0);
        // A sender may request a report for one part only. The network loses none of the others.
        let is_delivered_by = |time: Time| {
            let delivered_parts = parts.iter().filter(|(part, delivery)| {
                part.accepted_count > delivery.copy_count
                    || delivery.first_delivery_time.is_some_and(|first| first <= time)
            });
            let end_offset = delivered_parts.fold(None, |end_offset: Option<u32>, (part, _)| {
                if part.range.start <= end_offset.unwrap_or(0) {
                    end_offset.max(Some(part.range.end))
                } else {
                    end_offset
                }
            });
            end_offset >= Some(record.length)
        };
        let last_delivery_time =
            parts.iter().filter_map(|(_, delivery)| delivery.first_delivery_time).fold(claim.time, Time::max);
        if !claim.is_delivered {
            // A sender cannot know of an earlier copy that was delivered, if the report on a later one says otherwise.
            let has_lost_copy = parts.iter().any(|(_, delivery)| delivery.has_lost_copy);
            let is_false = has_reports && !has_lost_copy && is_delivered_by(last_delivery_time);
            return is_false.then(|| "the network delivers all of it".to_owned());
        }
        if parts.is_empty() {
            Some("the network has nothing of it".to_owned())
        } else if !has_reports {
            Some("no status report was requested for it".to_owned())
        } else if is_delivered_by(claim.time) {
            None
        } else if is_delivered_by(last_delivery_time) {
            let delay = Span::millis((last_delivery_time - claim.time).as_micros().div_ceil(1000));
            Some(format!("the network delivers it only {delay} later"))
        } else {
            Some(format!("the network never delivers {}it", if parts.len() > 1 { "a part of " } else { "" }))
        }
    }
}

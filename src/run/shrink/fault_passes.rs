//! The shrinking passes that remove and simplify the faults of one message or reply.

use std::collections::BTreeSet;

use super::Shrinker;
use crate::base::time::Span;
use crate::config::profile::Outcome;
use crate::config::scenario::Scenario;

pub(super) const ROUNDED_DELAYS: [Span; 6] =
    [Span::secs(1), Span::secs(3), Span::secs(10), Span::secs(30), Span::secs(60), Span::secs(200)];

/// Selects a list of faults by the index of its message.
#[derive(Clone, Copy)]
pub(super) enum FaultList {
    Message(usize),
    Reply(usize),
}

impl FaultList {
    fn get_faults(self, scenario: &mut Scenario) -> &mut Vec<Outcome> {
        match self {
            FaultList::Message(index) => &mut scenario.messages[index].faults,
            FaultList::Reply(index) => &mut scenario.incoming[index].faults,
        }
    }
}

impl Shrinker<'_> {
    pub(super) fn try_fault_change(&mut self, list: FaultList, change: impl FnOnce(&mut Vec<Outcome>)) -> bool {
        self.try_change(|candidate| change(list.get_faults(&mut candidate.scenario)))
    }

    pub(super) fn simplify_faults(&mut self, list: FaultList) {
        for fault_index in (0..list.get_faults(&mut self.best.scenario).len()).rev() {
            // Inside a run of equal faults, each position would cost a run of the sender and rarely differ.
            let adjacent_faults =
                list.get_faults(&mut self.best.scenario).get(fault_index.saturating_sub(1)..fault_index + 2);
            let is_inside_run =
                matches!(adjacent_faults, Some([previous, own, next]) if previous == own && own == next);
            if !self.try_fault_change(list, |faults| _ = faults.remove(fault_index)) && !is_inside_run {
                self.try_fault_change(list, |faults| faults[fault_index] = Outcome::Ok);
            }
        }
        self.unify_faults(list);
        for fault in self.list_distinct_faults(list) {
            let mut rounded_faults =
                ROUNDED_DELAYS.into_iter().map(|rounded| fault.map_delay(|delay| delay.min(rounded)));
            rounded_faults.any(|rounded_fault| self.try_fault_replacement(list, |other| other == fault, rounded_fault));
        }
    }

    /// A failure that needs many faults occurs with many mixtures of them. This tries to make them all equal, and else
    /// to replace each with a plain refusal, so that such cases shrink to few triggers.
    fn unify_faults(&mut self, list: FaultList) {
        let faults = self.list_distinct_faults(list);
        if faults.len() > 1 && !faults.iter().any(|&fault| self.try_fault_replacement(list, |_| true, fault)) {
            for fault in faults {
                self.try_fault_replacement(list, |other| other == fault, Outcome::TRANSIENT_REFUSAL);
            }
        }
    }

    fn list_distinct_faults(&mut self, list: FaultList) -> BTreeSet<Outcome> {
        list.get_faults(&mut self.best.scenario).iter().copied().filter(|&fault| fault != Outcome::Ok).collect()
    }

    fn try_fault_replacement(
        &mut self,
        list: FaultList,
        is_replaced: impl Fn(Outcome) -> bool,
        replacement: Outcome,
    ) -> bool {
        self.try_fault_change(list, |faults| {
            for fault in faults.iter_mut().filter(|fault| **fault != Outcome::Ok && is_replaced(**fault)) {
                *fault = replacement;
            }
        })
    }
}

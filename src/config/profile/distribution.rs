//! The probabilities of outcomes.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::Outcome;
use crate::base::parse::UniqueKeyMap;
use crate::base::rng::{Probability, Rng};

/// The factors by which swarm testing scales the probability of a fault that stays enabled.
const SWARM_WEIGHTS: [f64; 5] = [0.25, 0.5, 1.0, 2.0, 6.0];
const SUM_TOLERANCE: f64 = 1e-6;

/// A categorical distribution over outcomes. The order in which a file lists them does not matter.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "UniqueKeyMap<Outcome, Probability>", into = "BTreeMap<Outcome, f64>")]
pub struct OutcomeDistribution(Vec<(Outcome, f64)>);

impl OutcomeDistribution {
    pub fn from_single_outcome(outcome: Outcome) -> OutcomeDistribution {
        OutcomeDistribution(vec![(outcome, 1.0)])
    }

    pub fn iter(&self) -> impl Iterator<Item = (Outcome, f64)> + '_ {
        self.0.iter().copied()
    }

    #[inline]
    pub fn sample_outcome(&self, rng: &mut Rng) -> Outcome {
        let mut remainder = rng.next_fraction();
        for (outcome, probability) in self.iter() {
            remainder -= probability;
            if remainder < 0.0 {
                return outcome;
            }
        }
        // The probabilities may sum to slightly less than 1.
        self.0.last().map_or(Outcome::Ok, |(outcome, _)| *outcome)
    }

    /// Draws from the outcomes that are no success, in proportion to their probabilities. `None` if there is none.
    pub fn sample_fault(&self, rng: &mut Rng) -> Option<Outcome> {
        let list_faults = || self.iter().filter(|(outcome, _)| !outcome.is_success());
        let mut remainder = rng.next_fraction() * list_faults().map(|(_, probability)| probability).sum::<f64>();
        for (outcome, probability) in list_faults() {
            remainder -= probability;
            if remainder < 0.0 {
                return Some(outcome);
            }
        }
        list_faults().last().map(|(outcome, _)| outcome)
    }

    /// Applies `map_outcome` to each outcome, and adds up the probabilities of equal results.
    pub(super) fn map_outcomes(&self, map_outcome: impl Fn(Outcome) -> Outcome) -> OutcomeDistribution {
        let mut probabilities = BTreeMap::<Outcome, f64>::new();
        for (outcome, probability) in self.iter() {
            let sum = probabilities.entry(map_outcome(outcome)).or_default();
            *sum = (*sum + probability).min(1.0);
        }
        OutcomeDistribution(probabilities.into_iter().collect())
    }

    /// Disables about half of the faults and reweights the rest, to reach states that are otherwise rare.
    pub(super) fn sample_swarm(&self, rng: &mut Rng) -> OutcomeDistribution {
        let mut entries = Vec::with_capacity(self.0.len());
        for (outcome, probability) in self.iter() {
            if outcome == Outcome::Ok {
                entries.push((outcome, probability));
            } else if !rng.sample_one_in(2) {
                entries.push((outcome, probability * rng.choose_item(&SWARM_WEIGHTS)));
            }
        }
        let total: f64 = entries.iter().map(|(_, weight)| weight).sum();
        for (_, weight) in &mut entries {
            *weight /= total;
        }
        if entries.is_empty() { self.clone() } else { OutcomeDistribution(entries) }
    }
}

impl Default for OutcomeDistribution {
    fn default() -> OutcomeDistribution {
        OutcomeDistribution::from_single_outcome(Outcome::Ok)
    }
}

#[derive(Debug, thiserror::Error)]
#[error("the probabilities of these outcomes add up to {}, not 1", (.total * 1e7).round() / 1e7)]
pub struct ProbabilitySumError {
    total: f64,
}

impl TryFrom<UniqueKeyMap<Outcome, Probability>> for OutcomeDistribution {
    type Error = ProbabilitySumError;

    fn try_from(
        UniqueKeyMap(table): UniqueKeyMap<Outcome, Probability>,
    ) -> Result<OutcomeDistribution, ProbabilitySumError> {
        let total = table.values().fold(0.0, |sum, probability| sum + probability.get());
        if (total - 1.0).abs() > SUM_TOLERANCE {
            return Err(ProbabilitySumError { total });
        }
        let entries = table.into_iter().map(|(outcome, probability)| (outcome, probability.get()));
        Ok(OutcomeDistribution(entries.filter(|(_, probability)| *probability > 0.0).collect()))
    }
}

impl From<OutcomeDistribution> for BTreeMap<Outcome, f64> {
    fn from(distribution: OutcomeDistribution) -> Self {
        distribution.0.into_iter().collect()
    }
}

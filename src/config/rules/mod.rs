//! The pass criteria of a run: which properties are enforced, and which rates are expected.

mod expectation;
mod property;

use serde::{Deserialize, Serialize};

pub use expectation::{Expectation, Metric};
pub use property::{Properties, Property};

use crate::base::parse::InputError;
use crate::base::rng::Probability;
use crate::base::time::Span;

/// The pass criteria, from flags such as `--require` and `--expect`, or from a `[rules]` table.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Rules {
    /// Properties that are enforced in addition to the defaults.
    pub require: Vec<Property>,
    /// Properties that may fail.
    pub allow: Vec<Property>,
    pub expect: Vec<Expectation>,
    /// The probability that any statistical expectation fails although its bound holds.
    pub false_alarm: Option<Probability>,
    /// The limit of the property `send-delay`, in modem time.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_send_delay: Option<Span>,
}

impl Rules {
    pub fn validate_rules(&self) -> Result<(), InputError> {
        if let Some(property) = self.require.iter().find(|property| self.allow.contains(property)) {
            return Err(InputError::new(format_args!("`{property}` is both required and allowed to fail")));
        }
        self.false_alarm.map_or(Ok(()), check_false_alarm)
    }

    /// Returns `base` overridden by these rules, property by property. Any expectation here replaces all of `base`'s.
    pub fn override_rules(&self, base: &Rules) -> Rules {
        let merge_lists = |base_list: &[Property], own_list: &[Property]| {
            base_list.iter().filter(|&&property| !self.names_property(property)).chain(own_list).copied().collect()
        };
        Rules {
            require: merge_lists(&base.require, &self.require),
            allow: merge_lists(&base.allow, &self.allow),
            expect: if self.expect.is_empty() { base.expect.clone() } else { self.expect.clone() },
            false_alarm: self.false_alarm.or(base.false_alarm),
            max_send_delay: self.max_send_delay.or(base.max_send_delay),
        }
    }

    /// Like `override_rules`, but an expectation here replaces only those with the same metric and direction.
    pub fn extend_scenario_rules(&self, scenario_rules: &Rules) -> Rules {
        let is_overridden = |expectation: &Expectation| {
            self.expect
                .iter()
                .any(|own| own.metric == expectation.metric && own.is_lower_bound == expectation.is_lower_bound)
        };
        let retained = scenario_rules.expect.iter().filter(|expectation| !is_overridden(expectation));
        Rules { expect: retained.chain(&self.expect).copied().collect(), ..self.override_rules(scenario_rules) }
    }

    /// Returns the rules that a sample of any size can decide.
    pub fn without_statistical_expectations(&self) -> Rules {
        let expect = self.expect.iter().copied().filter(|expectation| expectation.is_exact()).collect();
        Rules { expect, false_alarm: None, ..self.clone() }
    }

    /// Returns whether `property` is required or allowed explicitly.
    pub fn names_property(&self, property: Property) -> bool {
        self.require.contains(&property) || self.allow.contains(&property)
    }
}

pub fn check_false_alarm(probability: Probability) -> Result<(), InputError> {
    if (1e-15..=0.5).contains(&probability.get()) {
        Ok(())
    } else {
        Err(InputError::new("--false-alarm must be from 1e-15 to 0.5"))
    }
}

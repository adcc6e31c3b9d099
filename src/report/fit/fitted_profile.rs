//! A sample as a loadable profile, with its sample sizes, intervals and caveats as comments.

use std::collections::BTreeMap;
use std::fmt::{self, Display, Formatter};

use serde::Serialize;

use super::CONFIDENCE;
use super::burst_model::{BurstModel, MarkovChain, StateProbabilities};
use super::percentile::{PercentileEstimate, round_duration};
use super::sample::{Observation, Sample};
use crate::base::stats::{Percent, Rate};
use crate::base::text::format_count;
use crate::base::time::Span;
use crate::checker::LatencyHistogram;
use crate::config::profile::Outcome;
use crate::config::scenario::ModemName;
use crate::protocol::at::{Cause, Failure};

/// With fewer bursts, the profile warns that their parameters are uncertain.
const MIN_RELIABLE_BURST_COUNT: u64 = 10;
const MAY_BE_SENT: &str = "some of these may have been sent, which the log does not show";

pub struct FittedProfile<'a> {
    sample: &'a Sample,
    bursts: BurstModel,
}

#[derive(Serialize)]
struct RateEstimate {
    count: u64,
    #[serde(rename = "share")]
    fraction: f64,
    interval: (f64, f64),
}

#[derive(Serialize)]
struct LatencyEstimate {
    median: PercentileEstimate,
    p99: PercentileEstimate,
}

impl RateEstimate {
    fn new(rate: Rate, design_effect: f64) -> RateEstimate {
        let interval = rate.compute_widened_interval(CONFIDENCE, design_effect);
        RateEstimate { count: rate.hits, fraction: rate.get_fraction(), interval }
    }
}

impl LatencyEstimate {
    fn new(latency: &LatencyHistogram) -> Option<LatencyEstimate> {
        (latency.count_samples() > 0).then(|| LatencyEstimate {
            median: PercentileEstimate::new(latency, 0.5),
            p99: PercentileEstimate::new(latency, 0.99),
        })
    }

    /// Writes the value of `key`, with its intervals as a comment.
    fn write_entry(&self, formatter: &mut Formatter<'_>, key: &str) -> fmt::Result {
        let LatencyEstimate { median, p99 } = self;
        writeln!(formatter, "#   median {median}\n#   p99 {p99}")?;
        writeln!(formatter, "{key} = {{ median = \"{}\", p99 = \"{}\" }}", median.value, p99.value)
    }
}

#[derive(Serialize)]
struct DeliveryEstimate {
    delay: Option<LatencyEstimate>,
    #[serde(flatten)]
    rates: BTreeMap<&'static str, RateEstimate>,
}

/// The output of `--json`.
#[derive(Serialize)]
pub struct FitOutput {
    real_submissions: u64,
    outcomes: BTreeMap<String, RateEstimate>,
    latency: Option<LatencyEstimate>,
    #[serde(skip_serializing_if = "Option::is_none")]
    delivery: Option<DeliveryEstimate>,
    /// For each unknown result, the submissions that an arrival or a status report proves accepted.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    accepted: BTreeMap<String, RateEstimate>,
    bursts: Option<MarkovChain>,
    #[serde(rename = "left_out")]
    exclusions: Vec<String>,
    profile: String,
}

/// How an observation is written in the profile.
struct OutcomeMapping {
    /// Each with its fraction of the rate of the observation.
    outcomes: Vec<(Outcome, f64)>,
    caveat: Option<String>,
}

/// One line of an outcome table.
struct OutcomeEntry {
    observation: Observation,
    outcome: Outcome,
    /// The probability in units of the last printed decimal.
    units: u64,
}

impl<'a> FittedProfile<'a> {
    pub fn new(sample: &'a Sample) -> FittedProfile<'a> {
        FittedProfile { sample, bursts: BurstModel::from_sample(sample) }
    }

    pub fn to_output(&self) -> FitOutput {
        let observations = self.sample.counts.iter().map(|(observation, _)| observation);
        let acceptance = self.sample.delivery.acceptance.iter();
        FitOutput {
            real_submissions: self.sample.get_size(),
            outcomes: observations
                .map(|observation| (observation.to_string(), self.estimate_rate(observation)))
                .collect(),
            latency: LatencyEstimate::new(&self.sample.latency),
            delivery: self.estimate_delivery(),
            accepted: acceptance
                .map(|(&cause, acceptance)| {
                    (Observation::Failed(cause).to_string(), RateEstimate::new(acceptance.proven, 1.0))
                })
                .collect(),
            bursts: self.bursts.has_bursts().then_some(self.bursts.chain),
            exclusions: self.sample.describe_exclusions(),
            profile: self.to_string(),
        }
    }

    fn estimate_delivery(&self) -> Option<DeliveryEstimate> {
        let delivery = &self.sample.delivery;
        let measured_rates = delivery.list_rates().into_iter().filter(|(_, rate)| rate.trials > 0);
        let rates = measured_rates.map(|(key, rate)| (key, RateEstimate::new(rate, 1.0))).collect();
        (!delivery.is_empty()).then(|| DeliveryEstimate { delay: LatencyEstimate::new(&delivery.delay), rates })
    }

    fn estimate_rate(&self, observation: Observation) -> RateEstimate {
        let rate = self.sample.get_rate(|other| other == observation);
        let design_effect = self.bursts.get_design_effect(|other| other == observation);
        RateEstimate::new(rate, design_effect)
    }

    fn describe_estimate(&self, observation: Observation) -> String {
        let RateEstimate { count, interval: (low, high), .. } = self.estimate_rate(observation);
        format!("{count} of {}; 95% interval {} to {}", self.sample.get_size(), Percent(low), Percent(high))
    }

    fn map_observation(&self, observation: Observation) -> OutcomeMapping {
        let sample = self.sample;
        match observation {
            Observation::Ok => OutcomeMapping { outcomes: vec![(Outcome::Ok, 1.0)], caveat: None },
            Observation::Late => {
                // The delay is 2% over the timeout at least, so that it is still late after rounding.
                let min_delay = sample.timeouts.min + Span::micros(sample.timeouts.min.as_micros() / 50);
                let delay = round_duration(sample.late_latency.get_quantile(0.5).max(min_delay));
                let caveat = "Confirmed after the sender's timeout; the delay is their median.";
                OutcomeMapping { outcomes: vec![(Outcome::ReplyLate(delay), 1.0)], caveat: Some(caveat.to_owned()) }
            }
            Observation::Failed(cause)
                if let Some(acceptance) = sample.delivery.acceptance.get(&cause)
                    && let Some([accepted, unaccepted]) = get_outcome_pair(cause) =>
            {
                let Rate { hits, trials } = acceptance.proven;
                let caveat = format!(
                    "After \"{}\", arrivals or delivery reports show that the network had {hits} of {trials}.",
                    cause.in_words()
                );
                let fraction = acceptance.get_fraction();
                OutcomeMapping {
                    outcomes: vec![(accepted, fraction), (unaccepted, 1.0 - fraction)],
                    caveat: Some(caveat),
                }
            }
            Observation::Failed(Cause::Timeout) => {
                let caveat = "A submission without a result may or may not have been sent. \
                    The even split is not measured: it makes tests cover both.";
                OutcomeMapping {
                    outcomes: vec![(Outcome::ReplyLost, 0.5), (Outcome::Silence, 0.5)],
                    caveat: Some(caveat.to_owned()),
                }
            }
            Observation::Failed(Cause::PortLost) if sample.port_downtime.count_samples() > 0 => OutcomeMapping {
                outcomes: vec![(Outcome::Unplug(round_duration(sample.port_downtime.get_quantile(0.5))), 1.0)],
                caveat: Some(format!("The port was lost: {MAY_BE_SENT}.")),
            },
            Observation::Failed(cause) => OutcomeMapping {
                outcomes: vec![(Outcome::from_cause(cause), 1.0)],
                caveat: (cause.after_submission() == Failure::Unknown)
                    .then(|| format!("After \"{}\", {MAY_BE_SENT}.", cause.in_words())),
            },
        }
    }

    /// Returns the non-zero entries for the state that `select_state` chooses. Their units add up to `total_units`.
    fn quantize_outcomes(&self, select_state: fn(&StateProbabilities) -> f64, total_units: u64) -> Vec<OutcomeEntry> {
        let mut entries = Vec::new();
        for (&observation, probabilities) in &self.bursts.probabilities {
            for (outcome, fraction) in self.map_observation(observation).outcomes {
                let units = (select_state(probabilities) * fraction * total_units as f64).round() as u64;
                entries.push(OutcomeEntry { observation, outcome, units });
            }
        }
        let rounded_total: u64 = entries.iter().map(|entry| entry.units).sum();
        if let Some(largest) = entries.iter_mut().max_by_key(|entry| entry.units) {
            largest.units = (largest.units + total_units).saturating_sub(rounded_total);
        }
        entries.retain(|entry| entry.units > 0);
        entries
    }

    fn write_outcomes(
        &self,
        formatter: &mut Formatter<'_>,
        select_state: fn(&StateProbabilities) -> f64,
    ) -> fmt::Result {
        let decimals = (self.sample.get_size().ilog10() + 2).max(4);
        let total_units = 10u64.pow(decimals);
        let mut previous_observation = None;
        for OutcomeEntry { observation, outcome, units } in self.quantize_outcomes(select_state, total_units) {
            let name = outcome.to_string();
            let key = if name.contains(':') { format!("\"{name}\"") } else { name };
            let line =
                format!("{key} = {}.{:0width$}", units / total_units, units % total_units, width = decimals as usize);
            // With bursts, `write_bursts` gives the overall estimates.
            if self.bursts.has_bursts() {
                writeln!(formatter, "{line}")?;
                continue;
            }
            let mapping = self.map_observation(observation);
            if let Some(caveat) = mapping.caveat.filter(|_| previous_observation != Some(observation)) {
                writeln!(formatter, "# {caveat}")?;
            }
            previous_observation = Some(observation);
            let prefix =
                if mapping.outcomes.iter().all(|&(_, fraction)| fraction < 1.0) { "both together: " } else { "" };
            writeln!(formatter, "{line:<23} # {prefix}{}", self.describe_estimate(observation))?;
        }
        Ok(())
    }

    fn write_latency(&self, formatter: &mut Formatter<'_>) -> fmt::Result {
        let Some(latency) = LatencyEstimate::new(&self.sample.latency) else {
            let has_successes = self.sample.counts.get(Observation::Ok) > 0;
            let reason = if has_successes { "The logs have no times" } else { "No submission was confirmed in time" };
            return writeln!(formatter, "# {reason}, so the latency keeps its default.");
        };
        let submissions = format_count(self.sample.latency.count_samples(), "submission");
        writeln!(formatter, "# From Ctrl-Z to the result, of {submissions} confirmed in time:")?;
        latency.write_entry(formatter, "latency")
    }

    fn write_delivery(&self, formatter: &mut Formatter<'_>) -> fmt::Result {
        let delivery = &self.sample.delivery;
        if delivery.is_empty() {
            return Ok(());
        }
        writeln!(formatter, "\n# Of the parts with one confirmed submission and no unknown result.\n[delivery]")?;
        if let Some(delay) = LatencyEstimate::new(&delivery.delay) {
            let parts = format_count(delivery.delay.count_samples(), "part");
            writeln!(formatter, "# From Ctrl-Z to the arrival or else the report, of {parts}:")?;
            delay.write_entry(formatter, "delay")?;
        }
        for (key, rate) in delivery.list_rates() {
            match rate {
                Rate { trials: 0, .. } => writeln!(formatter, "# These logs do not measure `{key}`.")?,
                Rate { hits: 0, .. } => writeln!(formatter, "{:<23} # {rate}", format!("{key} = 0.0"))?,
                _ => writeln!(
                    formatter,
                    "{:<23} # {rate}",
                    format!("{key} = {}", format_probability(rate.get_fraction()))
                )?,
            }
        }
        Ok(())
    }

    fn write_bursts(&self, formatter: &mut Formatter<'_>) -> fmt::Result {
        let chain = self.bursts.chain;
        let size = self.sample.get_size() as f64;
        let p_value = self.bursts.runs_test_p_value.max(1e-300);
        writeln!(
            formatter,
            "# Failures come in bursts (runs test, p = {p_value:.0e}). The overall rates, with intervals widened for that:"
        )?;
        for (observation, count) in self.sample.counts.iter() {
            let name = observation.to_string();
            let rate = Percent(count as f64 / size);
            writeln!(formatter, "#   {name:<10} {rate:>6}  {}", self.describe_estimate(observation))?;
            if let Some(caveat) = self.map_observation(observation).caveat {
                writeln!(formatter, "#     {caveat}")?;
            }
        }
        writeln!(formatter, "\n# Between the bursts.\n[send.outcomes]")?;
        self.write_outcomes(formatter, |probabilities| probabilities.normal)?;
        let burst_count = (chain.get_burst_fraction() * chain.leave * size).round() as u64;
        let bursts = format_count(burst_count, "burst");
        writeln!(formatter, "\n# Estimated from about {bursts}, of {:.1} submissions on average.", 1.0 / chain.leave)?;
        if burst_count < MIN_RELIABLE_BURST_COUNT {
            writeln!(formatter, "# With so few bursts, their frequency and length are uncertain.")?;
        }
        let [enter, leave] = [chain.enter, chain.leave].map(format_probability);
        writeln!(formatter, "[send.bursts]\nenter = {enter}\nleave = {leave}\n\n[send.bursts.outcomes]")?;
        self.write_outcomes(formatter, |probabilities| probabilities.burst)
    }
}

/// Returns the outcomes that a sender observes as `cause`: one that the network accepts, and one that it does not.
fn get_outcome_pair(cause: Cause) -> Option<[Outcome; 2]> {
    match cause {
        Cause::Timeout => Some([Outcome::ReplyLost, Outcome::Silence]),
        Cause::Cms(code) => Some([Outcome::SentButCms(code), Outcome::Cms(code)]),
        Cause::BareOk => Some([Outcome::Garbled, Outcome::OkWithoutReference]),
        _ => None,
    }
}

/// Formats `probability` with five significant digits.
fn format_probability(probability: f64) -> String {
    let decimals = (4.0 - probability.log10().floor()).clamp(1.0, 15.0) as usize;
    format!("{probability:.decimals$}")
}

impl Display for FittedProfile<'_> {
    fn fmt(&self, formatter: &mut Formatter<'_>) -> fmt::Result {
        let size = self.sample.get_size();
        writeln!(formatter, "# Fitted to {}.", self.sample.describe_source())?;
        if self.sample.modem_names.len() > 1 {
            let names = Vec::from_iter(self.sample.modem_names.iter().map(ModemName::as_str)).join(", ");
            writeln!(formatter, "# It pools the modems {names}: `gsmrig report` shows whether they differ.")?;
        }
        for reason in self.sample.describe_exclusions() {
            writeln!(formatter, "# Left out: {reason}.")?;
        }
        writeln!(formatter, "description = \"Fitted to {}\"", format_count(size, "real submission"))?;
        writeln!(formatter, "# `gsmrig fit --against` allows for the uncertainty of a sample of this size.")?;
        writeln!(formatter, "fitted_from = {size}\n\n[send]")?;
        self.write_latency(formatter)?;
        let max_unseen_rate = Percent(Rate { hits: 0, trials: size }.compute_interval(CONFIDENCE).1);
        let has_failures = self.sample.get_rate(Observation::is_failure).hits > 0;
        if has_failures {
            writeln!(
                formatter,
                "\n# An outcome that was not observed may still have a rate as high as {max_unseen_rate}."
            )?;
        } else {
            writeln!(
                formatter,
                "\n# With no failure in {size}, the failure rate may be as high as {max_unseen_rate}."
            )?;
        }
        if self.bursts.has_bursts() {
            self.write_bursts(formatter)?;
            return self.write_delivery(formatter);
        }
        if has_failures {
            let p_value = self.bursts.runs_test_p_value;
            writeln!(
                formatter,
                "# The sample shows no bursts (runs test, p = {p_value:.3}), so failures are independent here."
            )?;
        }
        writeln!(formatter, "[send.outcomes]")?;
        self.write_outcomes(formatter, |probabilities| probabilities.normal)?;
        self.write_delivery(formatter)
    }
}

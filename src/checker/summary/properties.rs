//! The status of each property in a summary.

use std::collections::BTreeMap;

use crate::checker::properties::get_enforced_properties;
use crate::checker::{CheckStatus, Metric, Properties, Property, Totals, check_sample_size};
use crate::config::run_config::RunConfig;

pub fn get_property_statuses(config: &RunConfig, totals: &Totals) -> BTreeMap<Property, CheckStatus> {
    let enforced = get_enforced_properties(config);
    let get_status = |property: Property| {
        let is_checkable = (property.get_spec().get_unchecked_reason)(config).is_none();
        match totals.broken.get(property) {
            _ if !is_checkable => CheckStatus::NotChecked,
            0 if totals.exercised.contains(property) => CheckStatus::Pass,
            0 if property.get_spec().is_conditional || totals.unchecked.contains(property) => CheckStatus::NotChecked,
            0 => CheckStatus::Pass,
            _ if enforced.contains(property) => CheckStatus::Fail,
            _ => CheckStatus::Allowed,
        }
    };
    // Most runs do not track delivery, so `delivered` is listed only if it is tracked or named in the rules.
    let is_listed = |&property: &Property| match property {
        _ if config.rules.names_property(property) => true,
        Property::Delivered => config.tracks_delivery(),
        _ => !property.get_spec().is_conditional || totals.exercised.union(totals.unchecked).contains(property),
    };
    Properties::all().iter().filter(is_listed).map(|property| (property, get_status(property))).collect()
}

/// Returns the reason that applies if `property` has the status `NotChecked`.
pub fn get_unchecked_reason(config: &RunConfig, totals: &Totals, property: Property) -> &'static str {
    let spec = property.get_spec();
    if totals.unchecked.contains(Property::Settled) && !spec.is_checked_without_queue && !spec.is_conditional {
        return "a served program's messages and verdicts are not seen";
    }
    (spec.get_unchecked_reason)(config).unwrap_or_else(|| (spec.get_unproven_reason)(config))
}

/// Returns why the rules cannot pass for one scenario of `message_count` messages, whatever their outcomes.
pub fn find_undecidable_rule(config: &RunConfig, message_count: u64) -> Option<String> {
    let is_undecidable =
        |property: &Property| config.bench.is_some() && !(property.get_spec().is_decidable_on_bench)(config);
    let unchecked: Properties = Properties::all().iter().filter(is_undecidable).collect();
    let best_totals = Totals { unchecked, exercised: unchecked.complement(), ..Totals::default() };
    let statuses = get_property_statuses(config, &best_totals);
    if let Some(&property) = config.rules.require.iter().find(|property| statuses[property] == CheckStatus::NotChecked)
    {
        return Some(describe_undecided_property(property, get_unchecked_reason(config, &best_totals, property)));
    }
    let duplicates_expectation =
        config.rules.expect.iter().find(|expectation| expectation.metric == Metric::Duplicates);
    if let Some(expectation) = duplicates_expectation.filter(|_| is_undecidable(&Property::AtMostOnce)) {
        let reason = get_unchecked_reason(config, &best_totals, Property::AtMostOnce);
        return Some(format!("`{expectation}` cannot be decided: {reason}"));
    }
    check_sample_size(config, 1, message_count).err().map(|error| error.to_string())
}

pub fn describe_undecided_property(property: Property, reason: &str) -> String {
    format!("`{property}` is required, but cannot be decided: {reason}")
}

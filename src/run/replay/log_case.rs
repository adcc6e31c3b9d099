//! Converts a log into a case for the simulator.

use std::collections::HashMap;
use std::path::Path;

use super::OutcomeCollector;
use crate::base::parse::InputError;
use crate::base::time::Span;
use crate::config::profile::{Latency, Profile};
use crate::config::scenario::{Case, Scenario, SenderOverrides, generate_placeholder_text, get_reserved_test_number};
use crate::event::EventSink;
use crate::event::log::{LogHeader, LogReader};
use crate::protocol::pdu::Address;

/// The index of the first replacement among the reserved test numbers, far from those in the examples.
const FIRST_REPLACEMENT_INDEX: usize = 500;

/// Returns the run in the log at `path` as a case, with the header and the outcomes of the log. The numbers and texts
/// of a real run are replaced. `new_timeout` overrides the logged timeout of the built-in sender.
pub fn load_case_from_log(
    path: &Path,
    new_timeout: Option<Span>,
) -> Result<(Case, LogHeader<'static>, OutcomeCollector), InputError> {
    let (mut header, mut reader) = LogReader::open(path)?;
    header.require_events(path)?;
    let mut scenario = std::mem::take(&mut header.scenario).into_owned();
    let sender = &header.run_config.sender;
    let has_real_modem = header.run_config.bench.is_some();
    let mut outcomes = if has_real_modem {
        OutcomeCollector::with_late_threshold(sender.timeout)
    } else {
        OutcomeCollector::default()
    };
    reader.for_each(|record| outcomes.handle_record(&record))?;
    outcomes.resolve_unknown_errors(header.run_config.tracks_delivery());

    let mut profile = header.run_config.profile.clone().into_simulated();
    if has_real_modem {
        anonymize_case(&mut scenario, &mut profile);
    }
    // The latency of the profile could cause timeouts that the real modem did not.
    let time_resolution = header.source.and_then(|source| source.time_resolution).unwrap_or_default();
    if header.has_times()
        && let Some(latency) = outcomes.apply_real_latency(new_timeout.unwrap_or(sender.timeout), time_resolution)
    {
        profile.send.latency = Latency::from_fixed_delay(latency);
    }
    outcomes.assign_explicit_faults(&mut scenario.messages);
    outcomes.assign_reply_faults(&mut scenario.incoming);
    let case = Case {
        seed: Some(header.seed),
        profile: Some(profile),
        sender: SenderOverrides::from_settings(sender),
        scenario,
        ..Case::default()
    };
    Ok((case, header, outcomes))
}

/// Replaces every number with a reserved test number, even one that is already reserved, and every text with filler.
fn anonymize_case(scenario: &mut Scenario, profile: &mut Profile) {
    let mut indices_by_number = HashMap::new();
    let mut replace_number = |number: Address| {
        let next_index = indices_by_number.len();
        let index = *indices_by_number.entry((number.is_international(), number.symbols())).or_insert(next_index);
        get_reserved_test_number(FIRST_REPLACEMENT_INDEX + index)
    };
    for (index, message) in scenario.messages.iter_mut().enumerate() {
        message.to = replace_number(message.to);
        message.text = generate_placeholder_text(&message.text, index);
    }
    for (index, message) in scenario.incoming.iter_mut().enumerate() {
        message.from = replace_number(message.from);
        message.text = generate_placeholder_text(&message.text, index);
    }
    let recipients = std::mem::take(&mut profile.network.recipients);
    profile.network.recipients =
        recipients.into_iter().map(|(number, outcome)| (replace_number(number), outcome)).collect();
    // Only an external sender places calls. Its numbers are its own, so replaced ones would not match them.
    profile.calls.recipients.clear();
    for call in &mut profile.calls.incoming {
        call.from = call.from.map(&mut replace_number);
    }
}

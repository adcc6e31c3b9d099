//! Runs the built-in sender against each quirk, and compares the result with the quirk's row in the manual.

use std::collections::BTreeSet;

use strum::VariantArray;

use crate::base::rng::Seed;
use crate::checker::recorder::{EventSink, Recorder};
use crate::config::profile::{Profile, Quirk};
use crate::config::run_config::RunConfig;
use crate::config::scenario::{MessageSource, Workload, get_own_number};
use crate::event::{AttemptResult, Event, Record};
use crate::protocol::at::Failure;
use crate::run::{BuiltInSender, SystemUnderTest};

const MANUAL: &str = include_str!("../../../docs/quirks.md");

/// Returns the quirk, outcome and result of each row.
fn parse_manual_rows() -> Vec<[&'static str; 3]> {
    let split_cells =
        |line: &'static str| line.split('|').map(|cell| cell.trim_matches([' ', '`'])).collect::<Vec<_>>();
    let rows = MANUAL.lines().filter(|line| line.starts_with("| `")).map(split_cells);
    rows.filter(|cells| cells.len() == 7).map(|cells| [cells[1], cells[2], cells[3]]).collect()
}

#[derive(Default)]
struct FailureCollector(BTreeSet<String>);

impl EventSink for FailureCollector {
    fn handle_record(&mut self, record: &Record<'_>) {
        match record.event {
            Event::Attempt { result, .. } if result != AttemptResult::Sent => _ = self.0.insert(result.to_string()),
            Event::BenchError { .. } => _ = self.0.insert("skipped".to_owned()),
            _ => {}
        }
    }
}

#[test]
fn the_manual_lists_each_quirk_once_with_its_outcome() {
    let mut actual: Vec<_> =
        parse_manual_rows().iter().map(|[name, outcome, _]| (name.to_string(), outcome.to_string())).collect();
    let describe_quirk = |quirk: &Quirk| {
        (quirk.to_string(), quirk.get_injected_outcome().map_or(String::new(), |outcome| outcome.to_string()))
    };
    let mut expected: Vec<_> = Quirk::VARIANTS.iter().map(describe_quirk).collect();
    actual.sort();
    expected.sort();
    assert_eq!(actual, expected);
}

#[test]
fn each_quirk_leads_to_the_result_in_the_manual() {
    for ([name, _, result], tracks_delivery) in
        parse_manual_rows().into_iter().flat_map(|row| [(row, false), (row, true)])
    {
        // These quirks only change the format of an error, so the profile must produce one.
        let outcomes = match name {
            "bare-error" | "verbose-error-text" => "ok = 0.9, \"cms:42\" = 0.1",
            "vendor-specific-results" => "ok = 0.9, error = 0.1",
            _ => "ok = 1",
        };
        let profile =
            Profile::parse(&format!("send.outcomes = {{ {outcomes} }}\nmodem.quirks = [\"{name}\"]")).unwrap();
        let mut config = RunConfig { profile, ..RunConfig::default() };
        config.sender.loopback = tracks_delivery;
        config.sender.delivery_reports = tracks_delivery;
        config.sender.retry_on = vec![Failure::Temporary, Failure::Permanent];
        let recipients = tracks_delivery.then(get_own_number).into_iter().collect();
        let scenario = MessageSource::Random(Workload { recipients, ..Workload::default() }).build_scenario(Seed(1));
        let mut recorder = Recorder::new(&config, Seed(1), &scenario);
        let failures = recorder.share_sink(FailureCollector::default());
        BuiltInSender::default().run_on_simulator(&config, Seed(1), &scenario, &mut recorder);
        let violations = recorder.finish_scenario(&scenario.messages, false).violations;
        let totals = recorder.totals;

        let expected: BTreeSet<_> = (result != "sent").then(|| result.to_owned()).into_iter().collect();
        assert_eq!((failures.take().0, violations, totals.duplicates), (expected, vec![], 0), "{name}");
        let deliveries = totals.deliveries;
        assert_eq!([deliveries.lost, deliveries.failed, deliveries.corrupted, deliveries.duplicated], [0; 4], "{name}");
        if tracks_delivery && result == "sent" {
            let is_unobservable = ["urcs-on-another-port", "only-sending-commands"].contains(&name);
            assert_eq!(if is_unobservable { deliveries.unconfirmed } else { deliveries.delivered }, 50, "{name}");
        }
    }
}

#[test]
fn the_bench_configuration_of_the_driver_violates_no_property_under_any_fault() {
    let mut config = RunConfig { profile: Profile::load("hostile").unwrap(), ..RunConfig::default() };
    config.sender.bench_driver = true;
    for seed in 0..200 {
        config.sender.loopback = seed % 2 == 1;
        config.sender.delivery_reports = seed % 4 >= 2;
        let recipients = config.sender.loopback.then(get_own_number).into_iter().collect();
        let scenario = MessageSource::Random(Workload { recipients, ..Workload::default() }).build_scenario(Seed(seed));
        let mut recorder = Recorder::new(&config, Seed(seed), &scenario);
        BuiltInSender::default().run_on_simulator(&config, Seed(seed), &scenario, &mut recorder);
        assert_eq!(recorder.finish_scenario(&scenario.messages, false).violations, [], "seed {seed}");
    }
}

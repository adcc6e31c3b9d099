//! Negotiation of `+CNMI`, which routes inbound messages and status reports (27.005 clause 3.4.1).

use super::command::AtCommand;
use super::parse::Response;
use super::restore::Setting;
use super::{CommandResult, Driver};
use crate::protocol::at::{list_contains, parse_decimal, parse_value_lists, split_fields};
use crate::sender::wire::Wire;

const PARAMETER_COUNT: usize = 5;
/// The highest value of each parameter.
const MAX_VALUES: [u8; PARAMETER_COUNT] = [3, 3, 3, 2, 1];
const MODE: usize = 0;
const MESSAGE_ROUTING: usize = 1;
const BROADCAST_ROUTING: usize = 2;
const REPORT_ROUTING: usize = 3;
const BUFFER_HANDLING: usize = 4;

/// The parameters `<mode>,<mt>,<bm>,<ds>,<bfr>`, of which the first `count` are written.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Indications {
    values: [u8; PARAMETER_COUNT],
    count: u8,
}

impl Indications {
    /// No SMS client is registered with an nRF91.
    pub const UNREGISTERED: Indications = Indications { values: [0; PARAMETER_COUNT], count: 4 };

    /// Parses a `+CNMI?` response. An omitted parameter is 0; one that is out of range invalidates the response.
    pub fn parse(value: &[u8]) -> Option<Indications> {
        let mut values = [0; PARAMETER_COUNT];
        for (index, field) in split_fields(value).take(PARAMETER_COUNT).enumerate() {
            if index == MODE || !field.is_empty() {
                values[index] = u8::try_from(parse_decimal(field)?).ok().filter(|&value| value <= MAX_VALUES[index])?;
            }
        }
        Some(Indications { values, count: PARAMETER_COUNT as u8 })
    }

    pub fn encode_parameters(self) -> String {
        let values: Vec<_> = self.values[..usize::from(self.count)].iter().map(u8::to_string).collect();
        format!("AT+CNMI={}", values.join(","))
    }

    fn has_same_routing(self, other: Indications) -> bool {
        self.values[..BUFFER_HANDLING] == other.values[..BUFFER_HANDLING]
    }
}

/// For each parameter, a bit for each value that `+CNMI=?` lists. A parameter that is not listed has none.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct IndicationRanges([u8; PARAMETER_COUNT]);

impl IndicationRanges {
    pub fn parse(value: &[u8]) -> Option<IndicationRanges> {
        let lists = parse_value_lists(value).filter(|lists| lists.len() > MESSAGE_ROUTING)?;
        let mut masks = [0; PARAMETER_COUNT];
        for ((mask, list), max_value) in masks.iter_mut().zip(lists).zip(MAX_VALUES) {
            let listed = (0..=max_value).filter(|&value| list_contains(list, value.into()));
            *mask = listed.map(|value| 1 << value).reduce(|bits, bit| bits | bit)?;
        }
        Some(IndicationRanges(masks))
    }

    fn contains(self, indications: Indications) -> bool {
        let mut parameters = self.0.iter().zip(indications.values).take(indications.count.into());
        parameters.all(|(mask, value)| mask >> value & 1 == 1)
    }
}

#[derive(Clone, Copy, Debug)]
struct Candidate {
    indications: Indications,
    /// It is set under `+CSMS=1`, where the driver acknowledges each direct delivery.
    is_acknowledged: bool,
}

#[derive(Debug, Default)]
pub struct IndicationNegotiation {
    /// The first readable responses to `+CNMI?` and `+CSMS?`.
    original: Option<Indications>,
    original_service: Option<u32>,
    current: Option<Indications>,
    /// The settings that are yet to be tried. The last one is the current or next try.
    candidates: Vec<Candidate>,
    /// An earlier set-up found that this run needs `+CSMS=1`.
    needs_acknowledged_service: bool,
}

impl Driver {
    /// Returns the next set-up command. `+CSMS=0` is preferred, since the modem then acknowledges deliveries itself.
    pub(super) fn handle_current_service(&mut self, service: Option<u32>) -> AtCommand {
        self.indications.original_service = self.indications.original_service.or(service);
        self.inbox.requires_acknowledgement = service == Some(1);
        if service != Some(1) || self.indications.needs_acknowledged_service {
            return AtCommand::ReadStores;
        }
        self.save_service();
        AtCommand::SetBasicService
    }

    fn save_service(&mut self) {
        let is_acknowledged = self.indications.original_service == Some(1);
        self.saved_settings.save_setting(if is_acknowledged {
            Setting::AcknowledgedService
        } else {
            Setting::BasicService
        });
    }

    pub(super) fn handle_current_indications(&mut self, wire: &mut Wire<'_>) {
        let current = match self.exchange.response {
            Some(Response::Indications(indications)) => Some(indications),
            _ => None,
        };
        self.indications.current = current;
        self.indications.original = self.indications.original.or(current);
        let is_suitable = match (current, self.list_candidates().first()) {
            (Some(current), Some(best)) => {
                best.is_acknowledged == self.inbox.requires_acknowledgement
                    && best.indications.has_same_routing(current)
            }
            _ => !self.config.tracks_delivery(),
        };
        if is_suitable { self.finish_setup(wire) } else { self.run_setup_command(wire, AtCommand::ListIndications) }
    }

    pub(super) fn handle_indication_ranges(&mut self, wire: &mut Wire<'_>) {
        let mut candidates = self.list_candidates();
        if let Some(Response::IndicationRanges(ranges)) = self.exchange.response {
            // Some modems accept values that they do not list, so those are tried before status reports are dropped.
            candidates.sort_by_key(|Candidate { indications, .. }| {
                (indications.values[REPORT_ROUTING] == 0, !ranges.contains(*indications))
            });
        }
        candidates.reverse();
        self.indications.candidates = candidates;
        self.try_next_candidate(wire);
    }

    pub(super) fn handle_indications_result(&mut self, wire: &mut Wire<'_>, tried: Indications, result: CommandResult) {
        if result == CommandResult::Ok {
            self.accept_indications(wire, tried);
        } else if !self.retry_while_sim_is_unavailable(wire, AtCommand::SetIndications(tried), result) {
            self.indications.candidates.pop();
            // The SMS stack may start later than the SIM.
            let is_transient = matches!(result, CommandResult::Error(cause) if self.is_startup_error(wire, cause));
            if self.indications.candidates.is_empty()
                && is_transient
                && self.wait_for_sim(wire, AtCommand::ReadIndications)
            {
                return;
            }
            self.try_next_candidate(wire);
        }
    }

    pub(super) fn handle_service_switch(&mut self, wire: &mut Wire<'_>, is_acknowledged: bool, result: CommandResult) {
        let candidates = &mut self.indications.candidates;
        match result {
            CommandResult::Ok => self.inbox.requires_acknowledgement = is_acknowledged,
            _ if is_acknowledged => candidates.retain(|candidate| !candidate.is_acknowledged),
            _ => candidates.iter_mut().for_each(|candidate| candidate.is_acknowledged = true),
        }
        self.try_next_candidate(wire);
    }

    /// Every setting that is valid for this run, with the preferred one first.
    fn list_candidates(&self) -> Vec<Candidate> {
        let config = &self.config;
        let current = self.indications.current.map_or([0, 1, 0, 0, 0], |current| current.values);
        // Under `+CSMS=0`, a message that bypasses the store would reach only this program, and its owner would lose it.
        let stored_routing = if config.loopback { 1 } else { current[MESSAGE_ROUTING].min(1) };
        let mut message_routings = vec![(stored_routing, false)];
        if self.indications.original_service.is_some() {
            message_routings.extend([(stored_routing, true), (2, true)]);
        }
        message_routings
            .retain(|(_, is_acknowledged)| *is_acknowledged || !self.indications.needs_acknowledged_service);
        let modes: &[u8] = if config.tracks_delivery() { &[2, 1, 3] } else { &[current[MODE]] };
        let report_routings: &[u8] = if config.delivery_reports { &[1, 2, 0] } else { &[current[REPORT_ROUTING]] };
        let mut candidates = Vec::new();
        for &report_routing in report_routings {
            for &(message_routing, is_acknowledged) in &message_routings {
                // `<bfr>` = 1 discards buffered URCs, so 0 comes first. Trailing parameters are optional.
                for (buffer_handling, count) in [(0, 5), (1, 5), (0, 4), (0, 2)] {
                    if usize::from(count) <= REPORT_ROUTING && report_routing != current[REPORT_ROUTING] {
                        continue;
                    }
                    candidates.extend(modes.iter().map(|&mode| {
                        let values =
                            [mode, message_routing, current[BROADCAST_ROUTING], report_routing, buffer_handling];
                        Candidate { indications: Indications { values, count }, is_acknowledged }
                    }));
                }
            }
        }
        let drops_reports = |candidate: &Candidate| candidate.indications.values[REPORT_ROUTING] == 0;
        candidates.sort_by_key(|candidate| (drops_reports(candidate), candidate.is_acknowledged));
        candidates
    }

    fn try_next_candidate(&mut self, wire: &mut Wire<'_>) {
        if self.setup.has_timed_out(AtCommand::SetIndications(Indications::UNREGISTERED)) {
            self.indications.candidates.clear();
        }
        let Some(&Candidate { indications, is_acknowledged }) = self.indications.candidates.last() else {
            self.report_unobservable(wire, "the modem rejects every AT+CNMI setting that announces messages");
            return self.finish_setup(wire);
        };
        if is_acknowledged != self.inbox.requires_acknowledgement {
            self.save_service();
            return self.run_setup_command(wire, AtCommand::SwitchService { is_acknowledged });
        }
        if self.indications.current.is_some_and(|current| current.has_same_routing(indications)) {
            return self.accept_indications(wire, indications);
        }
        // If the original setting is unreadable, inbound messages are left stored and announced.
        let [mode, .., buffer_handling] = indications.values;
        let values = self.indications.original.map_or([mode, 1, 0, 0, buffer_handling], |original| original.values);
        self.saved_settings.overwrite_setting(Setting::Indications(Indications { values, count: indications.count }));
        self.schedule_command(wire, AtCommand::SetIndications(indications));
    }

    fn accept_indications(&mut self, wire: &mut Wire<'_>, accepted: Indications) {
        self.indications.needs_acknowledged_service = self.inbox.requires_acknowledgement;
        if self.config.delivery_reports && !self.config.loopback && accepted.values[REPORT_ROUTING] == 0 {
            self.report_unobservable(wire, "the modem rejects every AT+CNMI setting that announces status reports");
        }
        self.finish_setup(wire);
    }
}

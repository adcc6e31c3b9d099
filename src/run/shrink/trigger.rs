//! What a failure needs in order to occur. Two failures of one property with equal triggers are the same failure.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::config::profile::{Latency, Network, Outcome, Profile};
use crate::config::scenario::Scenario;
use crate::protocol::pdu::Layout;
use crate::run::TestCase;

/// The name of a condition, and the function that removes it. A test case has it if that function changes the case.
type Condition = (&'static str, fn(&mut TestCase));

/// The conditions other than quirks.
const CONDITIONS: [Condition; 10] = [
    // Which of these a case needs depends on its seed, so they count as one.
    ("line-effects", |case| {
        let modem = &mut case.run_config.profile.modem;
        modem.chatter = None;
        modem.noise = Default::default();
        modem.split_reads = false;
    }),
    ("latency", |case| case.run_config.profile.send.latency = Profile::default().send.latency),
    ("delivery", |case| case.run_config.profile.delivery = Default::default()),
    ("sim", |case| case.run_config.profile.sim = Default::default()),
    ("network", |case| {
        let network = &mut case.run_config.profile.network;
        *network = Network { country_code: network.country_code, ..Network::default() };
    }),
    ("inbound", |case| case.scenario.incoming.clear()),
    ("full-store", |case| case.scenario.incoming.iter_mut().for_each(|incoming| incoming.full_store = false)),
    ("reversed-parts", |case| case.scenario.incoming.iter_mut().for_each(|incoming| incoming.reversed = false)),
    ("multipart", |case| replace_texts(case, |text| Layout::of(text).parts > 1)),
    ("non-ascii", |case| replace_texts(case, |text| !text.is_ascii())),
];

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct FailureTrigger {
    /// The kinds of fault, as `get_fault_kind` names them.
    pub faults: BTreeSet<String>,
    /// The names of quirks and of `CONDITIONS`.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub conditions: BTreeSet<String>,
}

/// Returns the name of `outcome` without its code or duration, or `None` for `ok`.
pub fn get_fault_kind(outcome: Outcome) -> Option<String> {
    let name = outcome.to_string();
    let kind = name.split_once(':').filter(|(_, argument)| argument.starts_with(|c: char| c.is_ascii_digit()));
    (outcome != Outcome::Ok).then(|| kind.map_or(name.as_str(), |(kind, _)| kind).to_owned())
}

/// Returns a text of one part that differs from that of every other `index`.
pub fn format_message_label(index: usize) -> String {
    format!("Message {}", index + 1)
}

fn replace_texts(test_case: &mut TestCase, is_replaced: fn(&str) -> bool) {
    let Scenario { messages, incoming } = &mut test_case.scenario;
    // The text of a command decides whether it gets its reply.
    let inbound_texts =
        incoming.iter_mut().filter(|incoming| incoming.reply.is_none()).map(|incoming| &mut incoming.text);
    for (index, text) in messages.iter_mut().map(|message| &mut message.text).chain(inbound_texts).enumerate() {
        if is_replaced(text) {
            *text = format_message_label(index);
        }
    }
}

impl FailureTrigger {
    /// Returns the kinds of `faults` with the conditions of `test_case`.
    pub fn new(faults: &[Outcome], test_case: &TestCase) -> FailureTrigger {
        let is_present = |(_, remove_condition): &&Condition| {
            let mut copy = test_case.clone();
            remove_condition(&mut copy);
            copy != *test_case
        };
        let conditions = CONDITIONS.iter().filter(is_present).map(|(name, _)| (*name).to_owned());
        let quirks = test_case.run_config.profile.modem.quirks.iter().map(|quirk| quirk.to_string());
        FailureTrigger {
            faults: faults.iter().copied().filter_map(get_fault_kind).collect(),
            conditions: conditions.chain(quirks).collect(),
        }
    }

    pub fn is_subset(&self, other: &FailureTrigger) -> bool {
        self.faults.is_subset(&other.faults) && self.conditions.is_subset(&other.conditions)
    }

    pub fn list_names(&self) -> impl Iterator<Item = &str> {
        self.faults.iter().chain(&self.conditions).map(String::as_str)
    }

    /// Removes these kinds of fault from the messages and the profile of `test_case`.
    pub(super) fn remove_faults(&self, test_case: &mut TestCase) {
        let is_removed = |outcome| get_fault_kind(outcome).is_some_and(|kind| self.faults.contains(&kind));
        let Scenario { messages, incoming } = &mut test_case.scenario;
        let reply_faults = incoming.iter_mut().map(|incoming| &mut incoming.faults);
        for faults in messages.iter_mut().map(|message| &mut message.faults).chain(reply_faults) {
            faults.retain(|&fault| !is_removed(fault));
        }
        let send = &mut test_case.run_config.profile.send;
        send.remove_outcomes(is_removed);
        // A random latency above the sender's timeout is observed as `reply-late` too.
        if is_removed(Outcome::ReplyLate(send.latency.p99)) {
            send.latency = Latency::from_fixed_delay(send.latency.median);
        }
    }

    pub(super) fn remove_conditions(&self, test_case: &mut TestCase) {
        for (_, remove_condition) in CONDITIONS.iter().filter(|(name, _)| self.conditions.contains(*name)) {
            remove_condition(test_case);
        }
        let quirks = &mut test_case.run_config.profile.modem.quirks;
        for quirk in quirks.iter().filter(|quirk| self.conditions.contains(&quirk.to_string())) {
            *quirks = quirks.without_quirk(quirk);
        }
    }
}

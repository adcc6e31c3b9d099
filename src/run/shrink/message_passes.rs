//! The shrinking passes that remove messages and simplify their texts and recipients.

use super::fault_passes::FaultList;
use super::{Shrinker, format_message_label};
use crate::base::rng::Seed;
use crate::base::time::Span;
use crate::checker::recorder::Recorder;
use crate::config::profile::{Outcome, Profile, Quirks};
use crate::config::scenario::{Message, Scenario, generate_placeholder_text, get_reserved_test_number};
use crate::protocol::pdu::{Alphabet, Layout};
use crate::run::{OutcomeCollector, TestCase};

/// How many messages are each tried as the only one with a fault.
const SINGLE_FAULT_CANDIDATES: usize = 4;
const ALTERNATIVE_SEED_COUNT: u64 = 16;
/// The GSM-7 capacity of one part of a multipart message.
const SEPTETS_PER_PART: usize = Alphabet::Gsm7.get_part_capacity();

/// Returns labels for the message at `index` of one, two and three parts, with no more parts than `text`.
pub(super) fn list_plain_texts(text: &str, index: usize) -> impl Iterator<Item = String> + use<> {
    let label = format_message_label(index);
    (0..Layout::of(text).parts.min(3)).map(move |full_part_count| {
        let width = SEPTETS_PER_PART * full_part_count + 8;
        format!("{label:.<width$}")
    })
}

impl Shrinker<'_> {
    fn try_message_change(&mut self, index: usize, change: impl FnOnce(&mut Message)) -> bool {
        self.try_change(|candidate| change(&mut candidate.scenario.messages[index]))
    }

    /// Tries the message at `last_index` alone, and then with up to four predecessors, each time after `prepare`.
    pub(super) fn try_message_window(&mut self, last_index: Option<usize>, prepare: impl Fn(&mut TestCase)) -> bool {
        let message_count = self.best.scenario.messages.len();
        let Some(last_index) = last_index.filter(|&index| index < message_count) else { return false };
        let windows =
            [0, 1, 2, 4].map(|predecessor_count| last_index.saturating_sub(predecessor_count)..last_index + 1);
        windows.into_iter().filter(|window| window.len() < message_count).any(|window| {
            self.try_change(|candidate| {
                prepare(candidate);
                candidate.scenario.messages = candidate.scenario.messages[window].to_vec();
            })
        })
    }

    fn try_failing_message_window(&mut self, prepare: impl Fn(&mut TestCase)) -> bool {
        self.try_message_window(self.failure.get_message_index(), prepare)
    }

    /// Tries the largest reductions first: all but the failing message, and then chunks of halving size.
    pub(super) fn remove_messages(&mut self) {
        self.try_failing_message_window(|_| {});
        self.remove_chunks(|scenario| &mut scenario.messages);
    }

    /// Tries to remove chunks of halving size from the list that `get_list` selects.
    pub(super) fn remove_chunks<T>(&mut self, get_list: fn(&mut Scenario) -> &mut Vec<T>) {
        let mut chunk_size = get_list(&mut self.best.scenario).len().div_ceil(2);
        while chunk_size > 0 && self.get_early_termination().is_none() {
            let mut end = get_list(&mut self.best.scenario).len();
            while end > 0 {
                let start = end.saturating_sub(chunk_size);
                self.try_change(|candidate| _ = get_list(&mut candidate.scenario).drain(start..end));
                end = start;
            }
            chunk_size /= 2;
        }
    }

    /// Removes messages that only establish the preconditions of the failure. Each step reduces messages or faults.
    pub(super) fn isolate_failing_message(&mut self) {
        if self.best.scenario.messages.len() <= 1
            || self.system.is_external()
            || self.get_early_termination().is_some()
            || self.try_explicit_faults()
        {
            return;
        }
        // Faults in several messages may only be needed to keep those messages in a certain order.
        for index in 0..self.best.scenario.messages.len().min(SINGLE_FAULT_CANDIDATES) {
            self.try_change(|candidate| {
                let last_fault = candidate.scenario.messages[index].faults.pop();
                for message in &mut candidate.scenario.messages {
                    message.faults.clear();
                }
                candidate.scenario.messages[index].faults.extend(last_fault);
            });
        }
        // Read boundaries and noise depend on all earlier traffic, so another seed may trigger the failure sooner.
        if self.best.run_config.profile.modem != Profile::default().modem {
            (0..ALTERNATIVE_SEED_COUNT)
                .any(|seed| self.try_failing_message_window(|candidate| candidate.seed = Seed(seed)));
        }
    }

    /// Tries to replace the effects of latencies and quirks with explicit faults, and to remove a message as a result.
    fn try_explicit_faults(&mut self) -> bool {
        // Latencies are drawn by message index, so each must become an explicit fault before its message can move.
        let latency = self.best.run_config.profile.send.latency;
        let mut recorder = Recorder::default();
        let outcomes = recorder.share_sink(if latency.median == latency.p99 {
            OutcomeCollector::default()
        } else {
            OutcomeCollector::with_late_threshold(Span::ZERO)
        });
        self.best.run_scenario(self.system, &mut recorder);
        // A quirk that consumes attempts can only be removed together with these changes.
        let all_quirks = self.best.run_config.profile.modem.quirks;
        let subsets = all_quirks.iter().map(|quirk| all_quirks.without_quirk(quirk));
        [Quirks::default()].into_iter().chain(subsets).chain([all_quirks]).any(|quirks| {
            let expand_faults = |candidate: &mut TestCase| {
                candidate.run_config.profile.modem.quirks = quirks;
                outcomes.borrow().assign_transient_faults(&mut candidate.scenario.messages);
            };
            let move_faulty_messages_first = |candidate: &mut TestCase| {
                candidate.run_config.profile.modem.quirks = quirks;
                candidate.scenario.messages.sort_by_key(|message| message.faults.is_empty());
                candidate.scenario.messages.pop();
            };
            self.try_failing_message_window(expand_faults) || self.try_change(move_faulty_messages_first)
        })
    }

    pub(super) fn simplify_message(&mut self, index: usize) {
        self.try_message_change(index, |message| message.faults.clear());
        self.simplify_text(index);
        self.simplify_faults(FaultList::Message(index));
        self.try_message_change(index, |message| message.at = Span::ZERO);
        self.try_message_change(index, |message| message.to = get_reserved_test_number(0));
    }

    /// Texts remain distinct, so that the checker can attribute each submission to one message.
    fn simplify_text(&mut self, index: usize) {
        if list_plain_texts(&self.best.scenario.messages[index].text, index).any(|text| self.try_text(index, &text)) {
            return;
        }
        self.try_message_change(index, |message| message.text = generate_placeholder_text(&message.text, index));
        self.truncate_text(index, |characters, count| &characters[..characters.len() - count]);
        self.truncate_text(index, |characters, count| &characters[count..]);
    }

    /// Returns whether the message at `index` has `text` afterwards.
    fn try_text(&mut self, index: usize, text: &str) -> bool {
        if self.best.scenario.messages[index].text == text
            || self.try_message_change(index, |message| message.text = text.to_owned())
        {
            return true;
        }
        // With fewer parts, the message reaches its later faults only if the `ok` outcomes are removed too.
        self.best.scenario.messages[index].faults.contains(&Outcome::Ok)
            && self.try_message_change(index, |message| {
                message.text = text.to_owned();
                message.faults.retain(|&fault| fault != Outcome::Ok);
            })
    }

    /// Removes as many characters with `remove_characters` as the failure allows, and keeps at least one.
    fn truncate_text(&mut self, index: usize, remove_characters: fn(&[char], usize) -> &[char]) {
        let mut characters: Vec<char> = self.best.scenario.messages[index].text.chars().collect();
        let mut count = characters.len() / 2;
        while count > 0 {
            let remaining = remove_characters(&characters, count.min(characters.len() - 1)).to_vec();
            if self.try_message_change(index, |message| message.text = remaining.iter().collect()) {
                characters = remaining;
            } else {
                count /= 2;
            }
        }
    }
}

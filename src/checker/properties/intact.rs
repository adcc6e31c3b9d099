//! `intact`: all that reaches a phone is a queued message or a part of one, unchanged and displayable.

use std::collections::HashSet;

use super::{
    EventEffects, FinalState, GarbledMessage, MessageResult, PropertyCheck, PropertySpec, RunState, ViolationLog,
};
use crate::base::text::format_excerpt;
use crate::checker::{Property, Totals};
use crate::config::scenario::{Message, MessageId, align_part};
use crate::event::{DisplayFailure, Event, RecordRef, UnmatchedPart};

/// How many equal characters are shown before the first difference.
const CONTEXT_CHARACTERS: usize = 12;

#[derive(Debug, Default)]
pub struct Check {
    /// Each message is reported once, however many of its parts are wrong.
    reported_ids: HashSet<MessageId>,
    /// Violations, by index in the log, that are described once the expected texts are available.
    corrupted_parts: Vec<(usize, MessageId, UnmatchedPart)>,
}

impl PropertyCheck for Check {
    const SPEC: PropertySpec = PropertySpec {
        get_unproven_reason: |config| match config.external_sender.is_none()
            && config.bench.is_some()
            && !config.observes_arrivals()
        {
            true => "on a real modem this takes --loopback or --receiver",
            false => (PropertySpec::DEFAULT.get_unproven_reason)(config),
        },
        is_decidable_on_bench: |config| config.observes_arrivals(),
        ..PropertySpec::DEFAULT
    };

    #[inline(always)]
    fn handle_event(&mut self, record: RecordRef<'_>, effects: EventEffects, run: &RunState, log: &mut ViolationLog) {
        match *record.event {
            Event::Submission { accepted: Some(false), .. } => {}
            Event::Submission { .. } if effects.is_reply => {}
            Event::Submission { message, unmatched_part: Some(ref part), .. } if run.unqueued.is_none() => {
                self.report_unmatched_part(message, part, log);
            }
            // An expired part never reaches the phone, which concerns `no-false-sent` alone.
            Event::Submission { message: Some(id), undisplayed: Some(failure), .. }
                if failure != DisplayFailure::Expired =>
            {
                self.report_message(id, log, || {
                    format!("reached the network in a form that a phone does not display: {}", failure.describe_cause())
                });
            }
            Event::Arrival { message, intact: false, .. }
                if run.is_own_route(message, record.side) && run.table.records[message.index()].is_real =>
            {
                self.report_message(message, log, || "arrived corrupted".to_owned());
            }
            _ => {}
        }
    }

    fn check_scenario(&mut self, state: &FinalState<'_>, log: &mut ViolationLog, _: &mut Totals) {
        for (violation_index, id, part) in &self.corrupted_parts {
            if let Some(message) = state.index.get_message(*id) {
                log.set_detail(*violation_index, describe_corrupted_part(message, part, state.run));
            }
        }
        let replies = state.run.inbound.iter().filter(|_| state.run.unqueued.is_none()).map(|inbound| &inbound.replies);
        for (to, text) in replies.flat_map(|replies| &replies.unexpected_texts) {
            self.report_unmatched_part(None, &UnmatchedPart { to: *to, text: text.clone(), concat: None }, log);
        }
        for garbled in state.garbled_messages {
            let expected_text = state.index.get_message(garbled.owner).map_or("", |message| &message.text);
            self.report_message(garbled.owner, log, || describe_garbled_message(expected_text, garbled));
        }
    }

    #[inline(always)]
    fn check_message(
        &mut self,
        message: &MessageResult<'_>,
        state: &FinalState<'_>,
        _: &mut ViolationLog,
        totals: &mut Totals,
    ) {
        if message.record.is_real && !(state.run.observes_arrivals && message.coverage.is_certain) {
            totals.unchecked.insert(Property::Intact);
        }
    }
}

impl Check {
    #[cold]
    fn report_message(&mut self, id: MessageId, log: &mut ViolationLog, describe: impl FnOnce() -> String) {
        if self.reported_ids.insert(id) {
            log.add_violation(Property::Intact, Some(id), describe);
        }
    }

    #[cold]
    fn report_unmatched_part(&mut self, id: Option<MessageId>, part: &UnmatchedPart, log: &mut ViolationLog) {
        let describe_part = || format!("{} to {}", format_excerpt(&part.text), part.to);
        let Some(id) = id else {
            return log.add_violation(Property::Intact, None, || {
                format!("the network got a message that was never queued: {}", describe_part())
            });
        };
        let violation_index = log.count_violations();
        self.report_message(id, log, || format!("reached the network as {}", describe_part()));
        if log.count_violations() > violation_index {
            self.corrupted_parts.push((violation_index, id, part.clone()));
        }
    }
}

fn describe_corrupted_part(message: &Message, part: &UnmatchedPart, run: &RunState) -> String {
    if !run.country_code.is_same_phone(&message.to, &part.to) {
        return format!("reached the network as {} to {}, not to {}", format_excerpt(&part.text), part.to, message.to);
    }
    let expected: Vec<char> = message.text.chars().collect();
    let actual: Vec<char> = part.text.chars().collect();
    let start = align_part(&expected, &actual, part.concat).start;
    let position = part.concat.map_or_default(|concat| format!(" in part {} of {}", concat.sequence, concat.total));
    format!("reached the network as {}{position}", describe_difference(&expected, &actual, start))
}

fn describe_garbled_message(expected_text: &str, garbled: &GarbledMessage) -> String {
    let expected: Vec<char> = expected_text.chars().collect();
    let actual: Vec<char> = garbled.text.chars().collect();
    let cause = match garbled.collision {
        Some((other_id, reference)) => {
            format!("the phone joins it to a part of message {other_id}, which has the same reference {reference}")
        }
        None => "its parts are misnumbered, overlap or leave a gap".to_owned(),
    };
    format!("is displayed as {}: {cause}", describe_difference(&expected, &actual, 0))
}

/// Shows both texts around their first difference. `actual` corresponds to `expected[start..]`.
fn describe_difference(expected: &[char], actual: &[char], start: usize) -> String {
    let expected_suffix = &expected[start..];
    let equal_count = expected_suffix.iter().zip(actual).take_while(|(left, right)| left == right).count();
    let skipped_count = equal_count.saturating_sub(CONTEXT_CHARACTERS);
    let format_excerpt = |characters: &[char]| {
        let ellipsis = (start + skipped_count > 0).then_some(&'…');
        format_excerpt(&ellipsis.into_iter().chain(&characters[skipped_count..]).collect::<String>())
    };
    let position = start + equal_count + 1;
    format!(
        "{} instead of {}, first differing at character {position}",
        format_excerpt(actual),
        format_excerpt(expected_suffix)
    )
}

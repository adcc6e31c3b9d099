//! Parses the console output of a sender that chooses its own messages, which may have line noise and resets in it.

use std::sync::LazyLock;

use regex_lite::{Captures, Regex};

use super::TEXT_BYTES_MAX;
use crate::base::text::truncate_text;
use crate::config::target_file::{ConsolePatterns, ID_GROUP, RECIPIENT_GROUP, ReportedState, TEXT_GROUP};
use crate::protocol::pdu::Address;

/// A shorter first line could end any other line by coincidence.
const BANNER_BYTES_MIN: usize = 4;
/// Line noise has printable characters too. This many are skipped after it in the search for a match.
const NOISE_CHARACTERS_MAX: usize = 32;
const SAMPLE_LINES_MAX: usize = 12;
const SAMPLE_LINE_CHARACTERS: usize = 100;

/// Colours and cursor movements.
static ESCAPE_SEQUENCE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\x1b\[[0-9;?]*[A-Za-z]").expect("a valid pattern"));

/// What a line states about a message.
#[derive(Clone, Debug, Default)]
pub struct MessageFields {
    pub id: Option<String>,
    pub text: Option<String>,
    pub to: Option<Address>,
    /// Noise or a reset has cut the line short, so `id` and `text` may be prefixes.
    pub is_truncated: bool,
}

#[derive(Debug)]
pub enum ConsoleEvent {
    Queued(MessageFields),
    Verdict(ReportedState, MessageFields),
    /// The start of a verdict line, too short to match its pattern.
    VerdictFragment,
    Noise,
    /// The boot banner, which is the first line of the output, has occurred again.
    Reset,
    Other,
}

pub struct ConsoleParser {
    pub patterns: ConsolePatterns,
    /// The first distinct lines, for the error about a pattern that never matches.
    pub sample_lines: Vec<String>,
    pub has_matched_queued: bool,
    banner: Option<String>,
    /// The last complete line for each of the verdict patterns that has matched.
    verdict_lines: Vec<Option<String>>,
}

fn is_noise(character: char) -> bool {
    character == char::REPLACEMENT_CHARACTER || character.is_control() && character != '\t'
}

/// Appends the start of `line` to `lines`, unless they have it or are `SAMPLE_LINES_MAX` already.
pub fn add_sample_line(lines: &mut Vec<String>, line: &str) {
    if lines.len() < SAMPLE_LINES_MAX {
        let line = truncate_text(line, SAMPLE_LINE_CHARACTERS);
        if !lines.contains(&line) {
            lines.push(line);
        }
    }
}

impl MessageFields {
    pub fn has_key(&self) -> bool {
        self.id.is_some() || self.text.is_some()
    }

    fn from_captures(captures: &Captures<'_>, is_truncated: bool) -> MessageFields {
        let get_group = |name| captures.name(name).map(|group| group.as_str().trim_end());
        let to_owned = |text: &str| text[..text.floor_char_boundary(TEXT_BYTES_MAX)].to_owned();
        MessageFields {
            id: get_group(ID_GROUP).map(to_owned),
            text: get_group(TEXT_GROUP).map(to_owned),
            to: get_group(RECIPIENT_GROUP).filter(|_| !is_truncated).and_then(|number| number.parse().ok()),
            is_truncated,
        }
    }

    /// Returns whether both name the same message. The id decides if both have one.
    pub fn is_same_message(&self, other: &MessageFields) -> bool {
        let Some((own_key, other_key)) =
            self.id.as_ref().zip(other.id.as_ref()).or(self.text.as_ref().zip(other.text.as_ref()))
        else {
            return false;
        };
        own_key == other_key
            || self.is_truncated && other_key.starts_with(own_key)
            || other.is_truncated && own_key.starts_with(other_key)
    }
}

impl ConsoleParser {
    pub fn new(patterns: ConsolePatterns) -> ConsoleParser {
        ConsoleParser {
            verdict_lines: vec![None; patterns.verdicts.len()],
            patterns,
            sample_lines: Vec::new(),
            has_matched_queued: false,
            banner: None,
        }
    }

    pub fn parse_line(&mut self, line: &str) -> Vec<ConsoleEvent> {
        add_sample_line(&mut self.sample_lines, line);
        let mut events = Vec::new();
        for line in ESCAPE_SEQUENCE.replace_all(line, "").split('\r') {
            let mut segments = line.split(is_noise).peekable();
            let mut follows_noise = false;
            while let Some(segment) = segments.next() {
                let precedes_noise = segments.peek().is_some();
                self.parse_segment(segment, follows_noise, precedes_noise, &mut events);
                events.extend((precedes_noise && !follows_noise).then_some(ConsoleEvent::Noise));
                follows_noise = true;
            }
        }
        events
    }

    fn parse_segment(
        &mut self,
        segment: &str,
        follows_noise: bool,
        precedes_noise: bool,
        events: &mut Vec<ConsoleEvent>,
    ) {
        let before_banner = self.banner.as_ref().and_then(|banner| segment.strip_suffix(banner.as_str()));
        let text = before_banner.unwrap_or(segment);
        let is_truncated = precedes_noise || before_banner.is_some();
        let start_count = if follows_noise && !is_truncated { NOISE_CHARACTERS_MAX } else { 1 };
        let mut starts = text.char_indices().take(start_count).map(|(start, _)| start);
        if let Some(event) = starts.find_map(|start| self.match_patterns(&text[start..], is_truncated)) {
            events.push(event);
        } else if is_truncated && !follows_noise && self.is_verdict_prefix(text) {
            events.push(ConsoleEvent::VerdictFragment);
        } else if !text.is_empty() {
            if !is_truncated && !self.has_matched_queued && text.len() >= BANNER_BYTES_MIN {
                self.banner.get_or_insert_with(|| text.to_owned());
            }
            events.push(ConsoleEvent::Other);
        }
        events.extend(before_banner.map(|_| ConsoleEvent::Reset));
    }

    fn is_verdict_prefix(&self, text: &str) -> bool {
        text.len() > 1 && self.verdict_lines.iter().flatten().any(|line| line.starts_with(text))
    }

    /// The leftmost match counts, because the text of a message may contain the words of another pattern.
    fn match_patterns(&mut self, line: &str, is_truncated: bool) -> Option<ConsoleEvent> {
        let verdict_patterns =
            self.patterns.verdicts.iter().enumerate().map(|(index, (_, pattern))| (Some(index), pattern));
        let matches = verdict_patterns
            .chain([(None, &self.patterns.queued)])
            .filter_map(|(verdict_index, pattern)| Some((verdict_index, pattern.captures(line)?)));
        let (verdict_index, captures) =
            matches.min_by_key(|(_, captures)| captures.get(0).map(|group| group.start()))?;
        let fields = MessageFields::from_captures(&captures, is_truncated);
        let Some(index) = verdict_index else {
            self.has_matched_queued = true;
            return Some(ConsoleEvent::Queued(fields));
        };
        if !is_truncated {
            self.verdict_lines[index] = Some(line.to_owned());
        }
        Some(ConsoleEvent::Verdict(self.patterns.verdicts[index].0, fields))
    }
}

//! The `[verdict]` patterns of a sender that chooses its own messages.

use regex_lite::Regex;
use toml::Spanned;

use super::ReportedState;
use super::schema::{MatcherTable, TargetFile};
use super::validate::parse_pattern;
use crate::base::parse::{InputError, SourceFile};

pub const ID_GROUP: &str = "id";
pub const TEXT_GROUP: &str = "text";
pub const RECIPIENT_GROUP: &str = "to";

/// `queued` has the group `id` or `text`. Each of `verdicts` shares one of these, or has neither and names any open message.
#[derive(Clone, Debug)]
pub struct ConsolePatterns {
    pub queued: Regex,
    pub verdicts: Vec<(ReportedState, Regex)>,
}

#[derive(Debug, thiserror::Error)]
enum GroupError {
    #[error("this pattern needs a group `(?<text>...)` or `(?<id>...)`, to tell which message is meant")]
    Missing,
    #[error("`{0}` is not a known group name: use text, id or to")]
    UnknownName(String),
    #[error("this pattern must capture `{0}`, as `queued` does")]
    NotShared(String),
}

/// Returns the groups of `pattern` that identify a message.
fn list_key_groups(pattern: &Regex) -> Vec<&str> {
    pattern.capture_names().flatten().filter(|name| [ID_GROUP, TEXT_GROUP].contains(name)).collect()
}

/// Checks the named groups of `pattern`, which must identify the messages of `queued`.
fn validate_groups(pattern: &Regex, queued: &Regex, needs_key: bool) -> Result<(), GroupError> {
    let is_unknown = |name: &&str| ![ID_GROUP, TEXT_GROUP, RECIPIENT_GROUP].contains(name);
    if let Some(name) = pattern.capture_names().flatten().find(is_unknown) {
        return Err(GroupError::UnknownName(name.to_owned()));
    }
    let groups = list_key_groups(pattern);
    let queued_groups = list_key_groups(queued);
    if groups.is_empty() {
        if needs_key { Err(GroupError::Missing) } else { Ok(()) }
    } else if groups.iter().any(|name| queued_groups.contains(name)) {
        Ok(())
    } else {
        Err(GroupError::NotShared(queued_groups.join("` or `")))
    }
}

/// Parses one matcher. `queued` is `None` for that of `queued` itself.
fn parse_matcher(
    table: &Spanned<MatcherTable>,
    queued: Option<&Regex>,
    needs_key: bool,
    source: &SourceFile,
) -> Result<Regex, InputError> {
    let MatcherTable { output: Some(text), file: None, exit: None } = table.get_ref() else {
        return Err(source.make_error_at(table.span().start, "with `queued`, each matcher is { output = 'REGEX' }"));
    };
    let placeholders = [("{id}", r"(?<id>\d+)"), ("{text}", "(?<text>.*)"), ("{to}", r"(?<to>\+?\d+)")];
    let expanded =
        placeholders.into_iter().fold(text.get_ref().clone(), |text, (name, group)| text.replacen(name, group, 1));
    let pattern = parse_pattern(source, text, &expanded)?;
    validate_groups(&pattern, queued.unwrap_or(&pattern), needs_key)
        .map_err(|error| source.make_error_at(text.span().start, error))?;
    Ok(pattern)
}

/// Returns the patterns of `file`, if it has `queued`.
pub(super) fn parse_console_patterns(
    file: &TargetFile,
    source: &SourceFile,
) -> Result<Option<ConsolePatterns>, InputError> {
    let Some(queued_table) = &file.verdict.queued else { return Ok(None) };
    if let Some(step) = file.submit.first() {
        let reason = "with `queued` in [verdict], the program chooses its own messages, so it takes no [[submit]]";
        return Err(source.make_error_at(step.span().start, reason));
    }
    if file.verdict.sent.is_none() {
        return Err(source.make_error_at(queued_table.span().start, "with `queued`, [verdict] also needs `sent`"));
    }
    let queued = parse_matcher(queued_table, None, true, source)?;
    let verdicts = file.verdict.list_matchers().map(|(state, table)| {
        // Status reports arrive in any order, long after their messages were open.
        let needs_key = matches!(state, ReportedState::Delivered | ReportedState::Undelivered);
        Ok((state, parse_matcher(table, Some(&queued), needs_key, source)?))
    });
    Ok(Some(ConsolePatterns { verdicts: verdicts.collect::<Result<_, InputError>>()?, queued }))
}

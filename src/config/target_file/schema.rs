//! A target file as it is deserialised, before validation.

use std::collections::BTreeMap;
use std::num::NonZeroU32;

use serde::Deserialize;
use toml::Spanned;

use super::{FileEncoding, PortKind, ReportedState, TextLimits};
use crate::base::time::Span;
use crate::config::scenario::InboundTemplate;

pub type SpannedText = Spanned<String>;
pub type SpannedArguments = Spanned<Vec<SpannedText>>;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct TargetFile {
    pub description: String,
    pub packages: Vec<String>,
    pub port: PortKind,
    pub timeout: Option<Span>,
    pub max_attempts: Option<NonZeroU32>,
    pub text: TextLimits,
    pub env: BTreeMap<SpannedText, SpannedText>,
    pub folders: Vec<SpannedText>,
    pub files: BTreeMap<SpannedText, SpannedText>,
    pub logs: Vec<SpannedText>,
    pub process: Vec<ProcessTable>,
    pub submit: Vec<Spanned<SubmitTable>>,
    pub verdict: VerdictTable,
    pub reports_inbound: bool,
    pub incoming_count: Option<Spanned<u32>>,
    pub incoming: Vec<Spanned<InboundTemplate>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ProcessTable {
    pub run: SpannedArguments,
    #[serde(default)]
    pub faketime: bool,
    #[serde(default)]
    pub ready: Vec<Spanned<ReadyTable>>,
    pub restart: Option<bool>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table such as { file = \"ready\" }")]
pub struct ReadyTable {
    pub file: Option<SpannedText>,
    pub listening: Option<SpannedText>,
    pub output: Option<SpannedText>,
    pub run: Option<SpannedArguments>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a [[submit]] table")]
pub struct SubmitTable {
    pub file: Option<SpannedText>,
    pub content: Option<SpannedText>,
    pub encoding: Option<Spanned<FileEncoding>>,
    pub run: Option<SpannedArguments>,
    pub stdin: Option<SpannedText>,
    pub capture: Option<SpannedText>,
    pub faketime: Option<Spanned<bool>>,
    pub http: Option<SpannedText>,
    pub body: Option<SpannedText>,
    pub content_type: Option<SpannedText>,
    pub line: Option<SpannedText>,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct VerdictTable {
    pub queued: Option<Spanned<MatcherTable>>,
    pub sent: Option<Spanned<MatcherTable>>,
    pub failed: Option<Spanned<MatcherTable>>,
    pub unknown: Option<Spanned<MatcherTable>>,
    pub delivered: Option<Spanned<MatcherTable>>,
    pub undelivered: Option<Spanned<MatcherTable>>,
    pub received: Option<ReceivedTable>,
}

impl VerdictTable {
    /// Returns the matchers that are given for a message's states.
    pub fn list_matchers(&self) -> impl Iterator<Item = (ReportedState, &Spanned<MatcherTable>)> {
        let tables = [
            (ReportedState::Sent, &self.sent),
            (ReportedState::Failed, &self.failed),
            (ReportedState::Unknown, &self.unknown),
            (ReportedState::Delivered, &self.delivered),
            (ReportedState::Undelivered, &self.undelivered),
        ];
        tables.into_iter().filter_map(|(state, matcher)| Some((state, matcher.as_ref()?)))
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table such as { output = '^received {from} {text}$' }")]
pub struct ReceivedTable {
    pub output: SpannedText,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table such as { file = \"sent/{id}\" }")]
pub struct MatcherTable {
    pub file: Option<SpannedText>,
    pub output: Option<SpannedText>,
    pub exit: Option<Vec<u8>>,
}

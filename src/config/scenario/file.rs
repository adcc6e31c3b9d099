//! The scenario file format, in which shrunk failures are also saved.

use std::fmt;
use std::path::Path;

use serde::de::value::MapAccessDeserializer;
use serde::{Deserialize, Deserializer, Serialize, de};

use toml_edit::visit_mut::VisitMut;
use toml_edit::{DocumentMut, Formatted, Item, Value};

use super::{IncomingMessage, Message, Scenario, SenderOverrides, csv};
use crate::base::limits;
use crate::base::parse::{InputError, SourceFile, SplitToml};
use crate::base::rng::{Probability, Seed};
use crate::base::text::is_unprintable;
use crate::base::time::Span;
use crate::config::profile::{BUILT_IN_PROFILES, Outcome, Profile, is_default};
use crate::config::rules::{Expectation, Property, Rules};

/// An explicit scenario, with an optional seed, profile, sender settings and rules. `Display` formats it as TOML.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Case {
    /// The sender that failed it, if not the built-in one. It is displayed, and never started.
    pub(crate) found_with: Option<String>,
    /// The property that it was shrunk for. As a known failure, the case accepts no other.
    pub(crate) fails: Option<Property>,
    pub(crate) seed: Option<Seed>,
    pub(crate) profile: Option<Profile>,
    pub(crate) sender: SenderOverrides,
    pub(crate) rules: Rules,
    pub(crate) scenario: Scenario,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct CaseFile<P> {
    found_with: Option<String>,
    fails: Option<Property>,
    seed: Option<Seed>,
    profile: Option<P>,
    #[serde(default, skip_serializing_if = "is_default")]
    sender: SenderOverrides,
    #[serde(default, skip_serializing_if = "is_default")]
    rules: RulesTable,
    #[serde(default)]
    message: Vec<Message>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    incoming: Vec<IncomingMessage>,
}

/// The `[rules]` table. Unlike [`Rules`] in a log, it rejects unknown keys and omits empty ones.
#[derive(Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct RulesTable {
    #[serde(skip_serializing_if = "Vec::is_empty")]
    require: Vec<Property>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    allow: Vec<Property>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    expect: Vec<Expectation>,
    false_alarm: Option<Probability>,
    max_send_delay: Option<Span>,
}

#[derive(Clone, Copy, PartialEq)]
enum FileFormat {
    Toml,
    /// CSV or TSV.
    Table,
}

impl FileFormat {
    /// Returns the format that the extension of `path` implies. For `.txt` it depends on the content.
    fn detect_format(path: &Path) -> Result<Option<FileFormat>, InputError> {
        Ok(match path.extension().map_or_default(|extension| extension.to_ascii_lowercase()).to_str() {
            Some("toml") => Some(FileFormat::Toml),
            Some("csv" | "tsv") => Some(FileFormat::Table),
            Some("txt") => {
                let source = SourceFile::read(path, limits::SCENARIO_FILE_BYTES)?;
                if csv::has_header(&source) {
                    Some(FileFormat::Table)
                } else {
                    source.text.contains("[[").then_some(FileFormat::Toml)
                }
            }
            _ => None,
        })
    }
}

impl Case {
    /// Reads a TOML scenario, or a CSV or TSV file with the columns `to` and `text`.
    pub fn load(path: impl AsRef<Path>) -> Result<Case, InputError> {
        let path = path.as_ref();
        let source = SourceFile::read(path, limits::SCENARIO_FILE_BYTES)?;
        let is_text_file = path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("txt"));
        let default_format = if is_text_file { FileFormat::Table } else { FileFormat::Toml };
        let case = match FileFormat::detect_format(path)?.unwrap_or(default_format) {
            FileFormat::Table => {
                let scenario = Scenario { messages: csv::read_messages(&source)?, incoming: Vec::new() };
                Case { scenario, ..Case::default() }
            }
            FileFormat::Toml => Case::from_toml(&source, path.parent().unwrap_or(Path::new("")))?,
        };
        case.validate_messages(&source)
    }

    /// Whether `path` is a `.toml`, `.csv` or `.tsv` file, or a `.txt` file with a table header or TOML messages.
    pub(crate) fn is_scenario_file(path: &Path) -> Result<bool, InputError> {
        Ok(FileFormat::detect_format(path)?.is_some())
    }

    /// Parses a scenario from TOML text, such as a sweep prints.
    pub fn parse(toml: &str) -> Result<Case, InputError> {
        let source = SourceFile::new("case", toml);
        Case::from_toml(&source, Path::new(""))?.validate_messages(&source)
    }

    fn validate_messages(self, source: &SourceFile) -> Result<Case, InputError> {
        if let Some(index) =
            self.scenario.incoming.iter().position(|message| message.reply.is_none() && !message.faults.is_empty())
        {
            let reason =
                format_args!("inbound message {}: `faults` are those of its reply, so they need `reply`", index + 1);
            return Err(InputError::from_location(&source.name, reason));
        }
        match self.scenario.messages.len() {
            0 if self.scenario.incoming.is_empty() => Err(InputError::from_location(&source.name, "holds no message")),
            count if count > limits::MESSAGES as usize => Err(InputError::from_location(
                &source.name,
                format_args!("is over the limit of {} messages", limits::MESSAGES),
            )),
            _ if self.scenario.incoming.len() > limits::INCOMING_MESSAGES as usize => Err(InputError::from_location(
                &source.name,
                format_args!("is over the limit of {} inbound messages", limits::INCOMING_MESSAGES),
            )),
            _ => Ok(self),
        }
    }

    /// Returns the messages in file order.
    pub fn messages(&self) -> &[Message] {
        &self.scenario.messages
    }

    /// Returns the number of explicit outcomes other than `ok`.
    pub fn fault_count(&self) -> usize {
        self.scenario.list_faults().filter(|&fault| fault != Outcome::Ok).count()
    }

    fn from_toml(source: &SourceFile, directory: &Path) -> Result<Case, InputError> {
        #[derive(Deserialize)]
        struct InlineProfile {
            profile: toml::Table,
        }

        let document = SplitToml::new(source, &["message", "incoming"])?;
        let mut file: CaseFile<ProfileEntry> = document.parse_remainder()?;
        document.append_elements("message", &mut file.message)?;
        document.append_elements("incoming", &mut file.incoming)?;
        file.sender.validate_in_file(source)?;
        let RulesTable { require, allow, expect, false_alarm, max_send_delay } = file.rules;
        let rules = Rules { require, allow, expect, false_alarm, max_send_delay };
        rules
            .validate_rules()
            .map_err(|error| InputError::from_location(&source.name, format_args!("[rules]: {error}")))?;
        let profile = match file.profile {
            Some(ProfileEntry::Named(name)) => Some(
                Profile::load_from(&name, directory).map_err(|error| InputError::from_location(&source.name, error))?,
            ),
            Some(ProfileEntry::Inline) => Some(Profile::from_table(
                document.parse_remainder::<InlineProfile>()?.profile,
                &source.name,
                directory,
            )?),
            None => None,
        };
        let scenario = Scenario { messages: file.message, incoming: file.incoming };
        let CaseFile { found_with, fails, seed, sender, .. } = file;
        Ok(Case { found_with, fails, seed, profile, sender, rules, scenario })
    }
}

impl fmt::Display for Case {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Case { found_with, fails, seed, profile, sender, rules, scenario } = self.clone();
        let Rules { require, allow, expect, false_alarm, max_send_delay } = rules;
        let rules = RulesTable { require, allow, expect, false_alarm, max_send_delay };
        let file = CaseFile {
            found_with,
            fails,
            seed,
            profile,
            sender,
            rules,
            message: scenario.messages,
            incoming: scenario.incoming,
        };
        let mut document = toml_edit::ser::to_document(&file).map_err(|_| fmt::Error)?;
        let is_built_in = |profile: &&Profile| {
            BUILT_IN_PROFILES.iter().any(|(name, _)| {
                *name == profile.name && Profile::load(name).is_ok_and(|built_in| built_in == **profile)
            })
        };
        if let Some(built_in) = self.profile.as_ref().filter(is_built_in) {
            document["profile"] = toml_edit::value(&built_in.name);
        }
        TomlFormatter.visit_document_mut(&mut document);
        f.write_str(document.to_string().trim_start())
    }
}

/// Formats each section as a table with a header, and each string as one escaped line, which is safe on a terminal
/// and unaffected by line ending conversion.
struct TomlFormatter;

impl VisitMut for TomlFormatter {
    fn visit_document_mut(&mut self, document: &mut DocumentMut) {
        for (_, item) in document.iter_mut() {
            *item = match std::mem::take(item).into_table() {
                Ok(table) => Item::Table(table),
                Err(other) => other.into_array_of_tables().map_or_else(|other| other, Item::ArrayOfTables),
            };
        }
        self.visit_table_mut(document);
    }

    fn visit_string_mut(&mut self, node: &mut Formatted<String>) {
        let escape_character = |character: char| match character {
            '"' | '\\' | '\n' | '\r' | '\t' => character.escape_default().to_string(),
            _ if is_unprintable(character) => format!("\\u{:04X}", u32::from(character)),
            _ => character.to_string(),
        };
        if let Ok(Value::String(escaped)) =
            format!("\"{}\"", node.value().chars().map(escape_character).collect::<String>()).parse()
        {
            *node = escaped;
        }
    }
}

/// `profile = "name"`, or a whole `[profile]` table.
enum ProfileEntry {
    Named(String),
    Inline,
}

impl<'de> Deserialize<'de> for ProfileEntry {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<ProfileEntry, D::Error> {
        deserializer.deserialize_any(ProfileEntry::Inline)
    }
}

impl<'de> de::Visitor<'de> for ProfileEntry {
    type Value = ProfileEntry;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a profile's name or path, or a table")
    }

    fn visit_str<E: de::Error>(self, name: &str) -> Result<ProfileEntry, E> {
        Ok(ProfileEntry::Named(name.to_owned()))
    }

    fn visit_map<M: de::MapAccess<'de>>(self, map: M) -> Result<ProfileEntry, M::Error> {
        Profile::deserialize(MapAccessDeserializer::new(map)).map(|_| ProfileEntry::Inline)
    }
}

//! Text with `{placeholders}`, as in a target file.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::sync::LazyLock;

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use regex_lite::Regex;

use crate::base::parse::{ParseError, named_enum, parse_name};
use crate::config::scenario::{Message, MessageId};
use crate::protocol::pdu::{Alphabet, Layout};

named_enum! {
    pub enum Placeholder as "placeholder" {
        Dir,
        Here,
        Port,
        Speed,
        FreePort,
        Id,
        To,
        Text,
        IfUcs2,
        Captured,
        IfReal,
    }
}

named_enum! {
    pub enum Encoding as "encoding" {
        Json,
        Url,
        Ucs2Hex,
        /// With leading zeros, so that numbers sort as text.
        Padded,
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Segment {
    Literal(String),
    Value(Placeholder, Option<Encoding>),
    FreePort(String),
    /// The first value is for a text that needs UCS-2, and the second for any other.
    IfUcs2(String, String),
    /// The first value is for a run with a real modem, and the second for any other.
    IfReal(String, String),
}

/// The message's text with no encoding. It must not reach a shell, an option parser or a header.
pub const RAW_TEXT: Segment = Segment::Value(Placeholder::Text, None);

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Template(pub Vec<Segment>);

/// An invalid placeholder.
pub struct TemplateError {
    pub source_text: String,
    pub reason: PlaceholderError,
}

#[derive(Debug, thiserror::Error)]
pub enum PlaceholderError {
    #[error("{error} (for the braces themselves, write `{{{{{name}}}}}`)")]
    UnknownName { name: String, error: Box<ParseError> },
    #[error("`{{{0}}}` has no value here")]
    Unavailable(String),
    #[error("a free port needs a name, as in `{{free_port:admin}}`")]
    MissingPortName,
    #[error("this needs two words to choose from, as in `{{if_ucs2:2:0}}`")]
    MissingChoices,
    #[error(transparent)]
    UnknownEncoding(Box<ParseError>),
}

/// The values of the placeholders in one scenario.
#[derive(Clone, Debug, Default)]
pub struct TemplateValues {
    pub scenario_directory: String,
    pub base_directory: String,
    pub port: String,
    pub speed: u32,
    pub has_real_modem: bool,
    pub free_ports: BTreeMap<String, u16>,
    pub message: Option<(MessageId, Message)>,
    pub captured: String,
}

/// Other braces, as in JSON or a regular expression, are literal.
static PLACEHOLDER: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"\{(\{[A-Za-z][\w:-]*\})\}|\{([A-Za-z][\w-]*)(?::([\w:-]*))?\}").expect("a valid pattern")
});

impl Template {
    /// Parses `text`, in which only the `available` placeholders have a value.
    pub fn parse(text: &str, available: &[Placeholder]) -> Result<Template, TemplateError> {
        let mut segments = Vec::new();
        let mut parsed_length = 0;
        for captures in PLACEHOLDER.captures_iter(text) {
            let Some(full_match) = captures.get(0) else { continue };
            segments.push(Segment::Literal(text[parsed_length..full_match.start()].to_owned()));
            parsed_length = full_match.end();
            let segment = match captures.get(1) {
                Some(escaped) => Ok(Segment::Literal(escaped.as_str().to_owned())),
                None => parse_placeholder(&captures[2], captures.get(3).map(|argument| argument.as_str()), available),
            };
            segments
                .push(segment.map_err(|reason| TemplateError { source_text: full_match.as_str().to_owned(), reason })?);
        }
        segments.push(Segment::Literal(text[parsed_length..].to_owned()));
        segments.retain(|segment| !matches!(segment, Segment::Literal(text) if text.is_empty()));
        Ok(Template(segments))
    }

    /// Parses an argument from the command line, in which nothing but `{port}` is special.
    pub fn with_port_only(argument: &str) -> Template {
        let segments = argument
            .split("{port}")
            .map(|literal| [Segment::Value(Placeholder::Port, None), Segment::Literal(literal.to_owned())]);
        Template(segments.flatten().skip(1).collect())
    }

    pub fn contains_placeholder(&self, placeholder: Placeholder) -> bool {
        self.0.iter().any(|segment| matches!(segment, Segment::Value(name, _) if *name == placeholder))
    }

    /// Applies `default` to every placeholder that has no encoding.
    pub fn with_default_encoding(mut self, default: Encoding) -> Template {
        for segment in &mut self.0 {
            if let Segment::Value(_, encoding) = segment {
                encoding.get_or_insert(default);
            }
        }
        self
    }

    /// Values are never searched for further placeholders.
    pub fn render(&self, values: &TemplateValues) -> String {
        self.0.iter().map(|segment| segment.render(values)).collect()
    }
}

fn parse_placeholder(
    source_text: &str,
    argument: Option<&str>,
    available: &[Placeholder],
) -> Result<Segment, PlaceholderError> {
    let name = parse_name("placeholder", &source_text.replace('_', "-"))
        .map_err(|error| PlaceholderError::UnknownName { name: source_text.to_owned(), error: Box::new(error) })?;
    match (name, argument) {
        _ if !available.contains(&name) => Err(PlaceholderError::Unavailable(source_text.to_owned())),
        (Placeholder::FreePort, Some(port_name)) if !port_name.is_empty() => {
            Ok(Segment::FreePort(port_name.to_owned()))
        }
        (Placeholder::FreePort, _) => Err(PlaceholderError::MissingPortName),
        (Placeholder::IfUcs2, _) => match argument.and_then(|choices| choices.split_once(':')) {
            Some((if_ucs2, otherwise)) => Ok(Segment::IfUcs2(if_ucs2.to_owned(), otherwise.to_owned())),
            None => Err(PlaceholderError::MissingChoices),
        },
        (Placeholder::IfReal, _) => match argument.and_then(|choices| choices.split_once(':')) {
            Some((if_real, otherwise)) => Ok(Segment::IfReal(if_real.to_owned(), otherwise.to_owned())),
            None => Err(PlaceholderError::MissingChoices),
        },
        _ => Ok(Segment::Value(
            name,
            argument.map(str::parse).transpose().map_err(|error| PlaceholderError::UnknownEncoding(Box::new(error)))?,
        )),
    }
}

impl Segment {
    pub fn render(&self, values: &TemplateValues) -> String {
        match self {
            Segment::Literal(text) => text.clone(),
            Segment::FreePort(port_name) => values.free_ports.get(port_name).map_or_default(u16::to_string),
            Segment::IfUcs2(if_ucs2, otherwise) => match &values.message {
                Some((_, message)) if Layout::of(&message.text).alphabet == Alphabet::Ucs2 => if_ucs2.clone(),
                _ => otherwise.clone(),
            },
            Segment::IfReal(if_real, otherwise) => if values.has_real_modem { if_real } else { otherwise }.clone(),
            Segment::Value(name, None) => values.get_value(*name),
            Segment::Value(name, Some(encoding)) => encoding.encode_value(&values.get_value(*name)),
        }
    }
}

impl TemplateValues {
    fn get_value(&self, name: Placeholder) -> String {
        match (name, &self.message) {
            (Placeholder::Dir, _) => self.scenario_directory.clone(),
            (Placeholder::Here, _) => self.base_directory.clone(),
            (Placeholder::Port, _) => self.port.clone(),
            (Placeholder::Speed, _) => self.speed.to_string(),
            (Placeholder::Captured, _) => self.captured.clone(),
            (Placeholder::Id, Some((id, _))) => id.to_string(),
            (Placeholder::To, Some((_, message))) => message.to.to_string(),
            (Placeholder::Text, Some((_, message))) => message.text.clone(),
            _ => String::new(),
        }
    }
}

impl Encoding {
    fn encode_value(self, value: &str) -> String {
        match self {
            // Some parsers treat these characters as line terminators, and JSON does not escape them.
            Encoding::Json => ['\u{85}', '\u{2028}', '\u{2029}']
                .into_iter()
                .fold(serde_json::Value::from(value).to_string(), |json, c| {
                    json.replace(c, &format!("\\u{:04x}", c as u32))
                }),
            Encoding::Padded => format!("{value:0>7}"),
            Encoding::Url => utf8_percent_encode(value, NON_ALPHANUMERIC).to_string(),
            Encoding::Ucs2Hex => value.encode_utf16().fold(String::new(), |mut hex, unit| {
                _ = write!(hex, "{unit:04X}");
                hex
            }),
        }
    }
}

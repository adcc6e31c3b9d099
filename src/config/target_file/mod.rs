//! Target files: how to start an external sender, submit a message to it and read its verdict.
//!
//! `docs/targets.md` describes the format.

mod console_patterns;
mod label;
mod schema;
mod template;
mod text_limits;
mod validate;

use std::collections::BTreeSet;
use std::path::Path;

pub use console_patterns::{ConsolePatterns, ID_GROUP, RECIPIENT_GROUP, TEXT_GROUP};
use regex_lite::Regex;
pub use template::{Placeholder, Template, TemplateValues};
pub use text_limits::TextLimits;

use crate::base::parse::{InputError, SourceFile, built_in_files, named_enum};
use crate::base::time::Span;
use crate::config::scenario::InboundTemplate;

/// The name and text of each target that is compiled in.
pub const BUILT_IN_TARGETS: &[(&str, &str)] =
    built_in_files!["rig/targets", ".toml":"gammu", "gammu-smsd", "smstools", "kannel", "gnokii", "modemmanager"];

named_enum! {
    /// The transport between the program and the modem.
    #[derive(Default)]
    pub enum PortKind as "kind of port" {
        #[default]
        Pty,
        Unix,
        Tcp,
    }
}

named_enum! {
    #[derive(Default)]
    pub enum FileEncoding as "file encoding" {
        #[default]
        Utf8,
        /// Big-endian, after a byte-order mark.
        Utf16,
    }
}

named_enum! {
    /// The state that a program reports for a message.
    pub enum ReportedState as "state" {
        Sent,
        Failed,
        Unknown,
        /// The program has taken responsibility for the message. This is no verdict.
        Queued,
        Delivered,
        Undelivered,
    }
}

/// A validated description of a program to test.
#[derive(Clone, Debug, Default)]
pub struct Target {
    /// The built-in name, the file's stem or the program's name.
    pub name: String,
    pub description: String,
    pub port_kind: PortKind,
    /// The program's declared timeout for the result of a submission.
    pub timeout: Option<Span>,
    /// The program's declared limit of attempts for a part.
    pub max_attempts: Option<u32>,
    pub text_limits: TextLimits,
    pub packages: Vec<String>,
    /// The directory of the target file, which `{here}` stands for.
    pub base_directory: String,
    /// A program from the command line runs in the user's working directory, so that relative paths work.
    pub keeps_working_directory: bool,
    pub free_port_names: BTreeSet<String>,
    pub environment: Vec<(String, Template)>,
    pub directories: Vec<Template>,
    /// Paths and their contents.
    pub files: Vec<(Template, Template)>,
    pub log_paths: Vec<Template>,
    pub processes: Vec<ProcessSpec>,
    /// If this is empty, the last process uses the JSON protocol.
    pub submit_steps: Vec<SubmitStep>,
    pub result_matchers: Vec<(ReportedState, ResultMatcher)>,
    /// Set if the program chooses its own messages. It then has no submit steps and no result matchers.
    pub console_patterns: Option<ConsolePatterns>,
    /// Matches the line that reports an inbound message. It has the group `text`, and optionally `from`.
    pub received_pattern: Option<Regex>,
    /// It reports every inbound message, through `received_pattern` or the JSON protocol.
    pub reports_inbound: bool,
    /// The kinds of inbound message that a random scenario has.
    pub inbound_templates: Vec<InboundTemplate>,
    /// The default of `--incoming`.
    pub inbound_count: u32,
}

#[derive(Clone, Debug)]
pub struct CommandTemplate {
    pub program: Template,
    pub arguments: Vec<Template>,
    pub allows_faketime: bool,
}

/// A process that runs for the whole scenario.
#[derive(Clone, Debug)]
pub struct ProcessSpec {
    pub command: CommandTemplate,
    pub readiness_probes: Vec<ReadinessProbe>,
    /// Whether a `crash` outcome kills and restarts it.
    pub restarts: bool,
}

/// A condition that must hold before the next process starts or the first message is submitted.
#[derive(Clone, Debug)]
pub enum ReadinessProbe {
    File(Template),
    /// The name of a free port.
    Listening(String),
    Output(Regex),
    Command(CommandTemplate),
}

/// One step of submitting a message to the program.
#[derive(Clone, Debug)]
pub enum SubmitStep {
    File {
        path: Template,
        content: Template,
        encoding: FileEncoding,
    },
    Command {
        command: CommandTemplate,
        stdin: Template,
        capture: Option<Regex>,
    },
    /// `body` has the content type and the content.
    Http {
        url: Template,
        body: Option<(String, Template)>,
    },
    Line(Template),
}

/// A condition that indicates the reported state of a message.
#[derive(Clone, Debug)]
pub enum ResultMatcher {
    File(Template),
    /// The group `id` captures the message's number.
    Output(Regex),
    ExitCode(Vec<u8>),
}

impl Target {
    /// Loads a built-in target by name, or a target file by path.
    pub fn load(name_or_path: &str) -> Result<Target, InputError> {
        let source = Target::read_source(name_or_path)?;
        let path = std::path::absolute(&source.name).unwrap_or_default();
        let name = path.file_stem().unwrap_or_default().to_string_lossy().into_owned();
        let base_directory = path.parent().unwrap_or(Path::new("/")).display().to_string();
        Ok(Target { name, base_directory, ..validate::parse_target(&source)? })
    }

    /// Returns the text that `load` would parse.
    pub fn read_source(name_or_path: &str) -> Result<SourceFile, InputError> {
        SourceFile::find_built_in_or_read("target", BUILT_IN_TARGETS, name_or_path, Path::new(""))
            .map(|(source, _)| source)
    }

    /// Describes a program that uses the JSON protocol.
    pub fn from_command_line(program: &str, arguments: &[String]) -> Target {
        let name = label::get_program_label(program, arguments);
        let arguments = arguments.iter().map(|argument| Template::with_port_only(argument)).collect();
        let command = CommandTemplate { program: Template::with_port_only(program), arguments, allows_faketime: false };
        Target {
            name,
            base_directory: std::env::current_dir().unwrap_or_default().display().to_string(),
            keeps_working_directory: true,
            processes: vec![ProcessSpec { command, readiness_probes: Vec::new(), restarts: true }],
            ..Target::default()
        }
    }

    /// Whether `--speed` also scales the program's own clock.
    pub fn allows_faketime(&self) -> bool {
        self.iter_commands().any(|command| command.allows_faketime)
    }

    /// Whether the program reads its messages as lines of JSON, and exits at the end of its input.
    pub fn uses_json_protocol(&self) -> bool {
        self.submit_steps.is_empty() && self.console_patterns.is_none()
    }

    /// Whether a `[verdict]` pattern shows a delivery claim.
    pub fn has_delivery_matchers(&self) -> bool {
        let console_states =
            self.console_patterns.iter().flat_map(|patterns| &patterns.verdicts).map(|(state, _)| state);
        let mut states = self.result_matchers.iter().map(|(state, _)| state).chain(console_states);
        states.any(|state| matches!(state, ReportedState::Delivered | ReportedState::Undelivered))
    }

    pub fn iter_commands(&self) -> impl Iterator<Item = &CommandTemplate> {
        let probes = self.processes.iter().flat_map(|process| &process.readiness_probes);
        let probe_commands = probes.filter_map(|probe| match probe {
            ReadinessProbe::Command(command) => Some(command),
            _ => None,
        });
        let step_commands = self.submit_steps.iter().filter_map(|step| match step {
            SubmitStep::Command { command, .. } => Some(command),
            _ => None,
        });
        self.processes.iter().map(|process| &process.command).chain(probe_commands).chain(step_commands)
    }
}

/// Returns the port and path of an HTTP URL on the loopback interface. No other host is accepted.
pub fn parse_loopback_url(url: &str) -> Option<(u16, &str)> {
    let after_host = url.strip_prefix("http://127.0.0.1:").or_else(|| url.strip_prefix("http://localhost:"))?;
    let (port, path) = after_host.split_at(after_host.find('/')?);
    path.bytes().all(|byte| byte.is_ascii_graphic()).then_some((port.parse().ok()?, path))
}

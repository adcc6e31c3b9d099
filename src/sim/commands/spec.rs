//! The definition of one AT command, and the context in which its handlers run.

use std::fmt::Display;

use super::parser::Arguments;
use crate::base::time::Time;
use crate::checker::recorder::Recorder;
use crate::config::profile::Parameter;
use crate::protocol::at::{Cause, parse_decimal};
use crate::sim::modem::SimModem;

/// What the command line does after a command that did not fail.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ControlFlow {
    /// Executes the next command, or writes `OK`.
    Continue,
    /// Stops without a final result, because the command has written its own or will write it later.
    Stop,
    /// Executes the next command. If there is none, no `OK` is written.
    OmitResult,
}

pub type CommandResult = Result<ControlFlow, Cause>;
pub type Handler = fn(&mut Context<'_, '_>) -> CommandResult;

/// One AT command. A type of command that has no handler is answered as unknown, except `=?`, which gives `OK`.
#[derive(Clone, Copy)]
pub struct CommandSpec {
    /// In upper case, without `AT`.
    pub name: &'static str,
    /// Whether the handlers run only while the SIM is present, unlocked and loaded.
    pub requires_sim: bool,
    /// The arguments of a set command are checked against these before its handler runs.
    pub parameters: &'static [Parameter],
    /// The error for an argument that `parameters` does not allow.
    pub range_error: Cause,
    /// The initial values of a stored command. Missing ones are 0.
    pub defaults: &'static [u32],
    /// Constant data for the handlers, such as a response or a default.
    pub text: &'static str,
    pub execute: Option<Handler>,
    pub set: Option<Handler>,
    pub read: Option<Handler>,
    pub test: Option<Handler>,
}

impl CommandSpec {
    pub const fn new(name: &'static str) -> CommandSpec {
        CommandSpec {
            name,
            requires_sim: false,
            parameters: &[],
            range_error: Cause::Error,
            defaults: &[],
            text: "",
            execute: None,
            set: None,
            read: None,
            test: None,
        }
    }

    pub const fn requiring_sim(self) -> CommandSpec {
        CommandSpec { requires_sim: true, ..self }
    }

    /// Sets the parameters that the range check applies and that the `=?` response lists.
    pub const fn with_parameters(self, parameters: &'static [Parameter]) -> CommandSpec {
        self.with_unlisted_parameters(parameters).on_test(|context| context.respond_named(context.list_parameters()))
    }

    /// Sets the parameters of a command whose `=?` response is a bare `OK`.
    pub const fn with_unlisted_parameters(self, parameters: &'static [Parameter]) -> CommandSpec {
        CommandSpec { parameters, ..self }
    }

    pub const fn with_range_error(self, range_error: Cause) -> CommandSpec {
        CommandSpec { range_error, ..self }
    }

    pub const fn on_execute(self, handler: Handler) -> CommandSpec {
        CommandSpec { execute: Some(handler), ..self }
    }

    pub const fn with_execute_of(self, other: CommandSpec) -> CommandSpec {
        CommandSpec { execute: other.execute, ..self }
    }

    pub const fn on_set(self, handler: Handler) -> CommandSpec {
        CommandSpec { set: Some(handler), ..self }
    }

    /// For a command whose arguments are all optional.
    pub const fn on_execute_or_set(self, handler: Handler) -> CommandSpec {
        self.on_execute(handler).on_set(handler)
    }

    pub const fn on_read(self, handler: Handler) -> CommandSpec {
        CommandSpec { read: Some(handler), ..self }
    }

    pub const fn on_test(self, handler: Handler) -> CommandSpec {
        CommandSpec { test: Some(handler), ..self }
    }
}

/// The handler of a command that succeeds and has no effect.
pub fn accept_command(_: &mut Context<'_, '_>) -> CommandResult {
    Ok(ControlFlow::Continue)
}

/// One execution of a command.
pub struct Context<'a, 's> {
    pub modem: &'a mut SimModem<'s>,
    pub recorder: &'a mut Recorder,
    pub now: Time,
    pub spec: &'a CommandSpec,
    pub arguments: Arguments<'a>,
}

impl Context<'_, '_> {
    /// Writes `text` as an information response.
    pub fn respond(&mut self, text: impl Display) -> CommandResult {
        self.respond_bytes(&[text.to_string().as_bytes()])
    }

    /// Writes `+NAME: value` as an information response.
    pub fn respond_named(&mut self, value: impl Display) -> CommandResult {
        self.respond_bytes(&[self.spec.name.as_bytes(), b": ", value.to_string().as_bytes()])
    }

    /// Writes `lines` as one information response, or nothing if there are none.
    pub fn respond_lines(&mut self, lines: &[impl AsRef<[u8]>]) -> CommandResult {
        if lines.is_empty() {
            return Ok(ControlFlow::Continue);
        }
        self.respond_bytes(&[&lines.iter().map(AsRef::as_ref).collect::<Vec<_>>().join(&b"\r\n"[..])])
    }

    /// Writes the concatenation of `chunks` as an information response, without allocating.
    pub fn respond_bytes(&mut self, chunks: &[&[u8]]) -> CommandResult {
        self.modem.write_info_response(self.now, chunks);
        Ok(ControlFlow::Continue)
    }

    /// The first argument of a command whose parameter is below 256, or 0 if it is omitted.
    pub fn get_mode(&self) -> u8 {
        self.arguments.get_number(0).unwrap_or(0) as u8
    }

    /// The index of the argument at `index` among its parameter's keywords.
    pub fn get_keyword_index(&self, index: usize) -> Option<usize> {
        let Parameter::Keywords(keywords) = self.spec.parameters.get(index)? else { return None };
        let argument = self.arguments.get_text(index)?;
        keywords.iter().position(|keyword| self.modem.settings.charset.matches_keyword(argument, keyword))
    }

    /// The parameter ranges in the format of a `=?` response.
    pub fn list_parameters(&self) -> String {
        join_values(self.spec.parameters)
    }

    #[inline(always)]
    pub(super) fn check_arguments(&self) -> Result<(), Cause> {
        for (index, parameter) in self.spec.parameters.iter().enumerate() {
            let Some(argument) = self.arguments.get_text(index) else { continue };
            let is_allowed = match *parameter {
                Parameter::Range(min, max) => parse_decimal(argument).is_some_and(|value| (min..=max).contains(&value)),
                Parameter::Values(values) => parse_decimal(argument).is_some_and(|value| values.contains(&value)),
                Parameter::Keywords(_) => self.get_keyword_index(index).is_some(),
                Parameter::Unchecked => true,
            };
            if !is_allowed {
                return Err(self.spec.range_error);
            }
        }
        Ok(())
    }
}

/// Formats `values` as a comma-separated list.
pub fn join_values(values: impl IntoIterator<Item: Display>) -> String {
    values.into_iter().map(|value| value.to_string()).collect::<Vec<_>>().join(",")
}

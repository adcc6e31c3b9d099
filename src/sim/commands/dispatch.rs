//! Executes the commands of a command line, through the tables and the quirks' command rules.

use super::find_in_any_table;
use super::parser::{Command, CommandType, parse_command};
use super::spec::{CommandSpec, Context, ControlFlow};
use crate::base::limits;
use crate::base::time::{Span, Time};
use crate::checker::recorder::Recorder;
use crate::config::profile::{CommandAction, CommandRule};
use crate::event::{Event, Side};
use crate::protocol::at::Cause;
use crate::sim::modem::SimModem;

#[derive(Clone, Copy, Debug, PartialEq)]
enum CommandError {
    Unknown,
    Failed(Cause),
}

impl From<Cause> for CommandError {
    fn from(cause: Cause) -> CommandError {
        CommandError::Failed(cause)
    }
}

impl SimModem<'_> {
    /// Executes `line`, the text after `AT`. With `is_resumed`, its first command has already been delayed.
    #[inline]
    pub(in crate::sim) fn execute_line(
        &mut self,
        now: Time,
        mut line: &[u8],
        mut is_resumed: bool,
        recorder: &mut Recorder,
    ) {
        let result = loop {
            while let [b';', remainder @ ..] = line {
                line = remainder;
            }
            if !self.command_overrides.is_empty()
                && let Some(control_flow) = self.apply_override(now, &mut line, is_resumed, recorder)
            {
                if control_flow.is_break() {
                    return;
                }
                is_resumed = false;
                continue;
            }
            if line.is_empty() {
                break Ok(());
            }
            let remaining_length = line.len();
            let Some(command) = parse_command(&mut line) else { break Err(Cause::Error) };
            let result = if self.behavior.command_rules.iter().any(|rule| rule.matches(command.text)) {
                if let Some(delay) = self.get_command_delay(&command).filter(|_| !is_resumed) {
                    return self.suspend_command_line(now, delay, remaining_length, recorder);
                }
                self.execute_with_rules(now, &command, recorder)
            } else {
                self.execute_command(now, self.commands.get(command.key), &command, recorder)
            };
            is_resumed = false;
            match result {
                Ok(ControlFlow::OmitResult) if line.is_empty() => return,
                Ok(ControlFlow::Continue | ControlFlow::OmitResult) => {}
                Ok(ControlFlow::Stop) => return,
                Err(CommandError::Failed(cause)) => break Err(cause),
                Err(CommandError::Unknown) => return self.reject_unknown_command(now, &command, line, recorder),
            }
            if line.is_empty() {
                break Ok(());
            }
        };
        self.complete_command(now, result);
    }

    #[cold]
    fn reject_unknown_command(&mut self, now: Time, command: &Command<'_>, remainder: &[u8], recorder: &mut Recorder) {
        // A text that the host writes without a prompt becomes basic commands from its first "at" on.
        let is_prose = matches!(command.text, [first, ..] if first.is_ascii_lowercase() || first.is_ascii_uppercase() && !remainder.is_empty());
        // A command that a quirk disables is no gap in the simulator.
        let is_disabled = |rule: &CommandRule| rule.action == CommandAction::Disable && rule.matches(command.text);
        if let Some(recorded) = &mut self.unknown_commands
            && !is_prose
            && recorded.len() < limits::UNKNOWN_COMMANDS
            && !self.behavior.command_rules.iter().any(is_disabled)
            && let name = command.format_without_arguments()
            && !recorded.contains(&name)
        {
            recorded.push(name.clone());
            recorder.record_event(now, Side::Sim, Event::UnknownCommand { command: name });
        }
        match self.behavior.unknown_command_result {
            Some(text) => self.write_line(now, &[text.as_bytes()]),
            None => self.complete_command(now, Err(Cause::Error)),
        }
    }

    #[inline(always)]
    fn execute_command(
        &mut self,
        now: Time,
        spec: Option<&CommandSpec>,
        command: &Command<'_>,
        recorder: &mut Recorder,
    ) -> Result<ControlFlow, CommandError> {
        let spec = spec.ok_or(CommandError::Unknown)?;
        let handler = match command.command_type {
            CommandType::Execute => spec.execute,
            CommandType::Set => spec.set,
            CommandType::Read => spec.read,
            CommandType::Test if spec.test.is_none() => return Ok(ControlFlow::Continue),
            CommandType::Test => spec.test,
        };
        let handler = handler.ok_or(CommandError::Unknown)?;
        if spec.requires_sim {
            self.sim_card.check_ready(now)?;
        }
        let mut context = Context { modem: self, recorder, now, spec, arguments: command.arguments };
        context.check_arguments()?;
        Ok(handler(&mut context)?)
    }

    fn get_matching_actions(&self, command: &Command<'_>) -> Vec<CommandAction> {
        let rules = self.behavior.command_rules.iter();
        rules.filter(|rule| rule.matches(command.text)).map(|rule| rule.action).collect()
    }

    #[cold]
    fn get_command_delay(&self, command: &Command<'_>) -> Option<Span> {
        self.get_matching_actions(command).into_iter().find_map(|action| match action {
            CommandAction::Delay(delay) => Some(delay),
            _ => None,
        })
    }

    #[cold]
    fn execute_with_rules(
        &mut self,
        now: Time,
        command: &Command<'_>,
        recorder: &mut Recorder,
    ) -> Result<ControlFlow, CommandError> {
        let vendor_spec = self.commands.get(command.key);
        let mut spec = vendor_spec.copied();
        let mut fixed_response = None;
        let mut has_rejected_value = false;
        let mut omits_final_result = false;
        for action in self.get_matching_actions(command) {
            match action {
                CommandAction::Enable => spec = vendor_spec.or_else(|| find_in_any_table(command.key)).copied(),
                CommandAction::Disable => spec = None,
                CommandAction::Respond(lines) => fixed_response = Some(lines),
                CommandAction::Fail(cause) => return Err(cause.into()),
                CommandAction::Restrict(parameters, range_error) => {
                    spec = spec.map(|spec| CommandSpec { parameters, range_error, ..spec });
                }
                CommandAction::RejectValue { index, value } => {
                    has_rejected_value |= command.arguments.get_number(index) == Some(value);
                }
                CommandAction::Delay(_) => {}
                CommandAction::OmitFinalResult => omits_final_result = true,
            }
        }
        if has_rejected_value {
            spec = spec.map(|spec| spec.on_set(|context| Err(context.spec.range_error)));
        }
        let control_flow = match fixed_response {
            Some(lines) => {
                for line in lines {
                    self.write_info_response(now, &[line.as_bytes()]);
                }
                ControlFlow::Continue
            }
            None => self.execute_command(now, spec.as_ref(), command, recorder)?,
        };
        Ok(if omits_final_result { ControlFlow::Stop } else { control_flow })
    }
}

//! Applies a profile's `[[modem.commands]]`, which take precedence over the command tables.

use std::ops::ControlFlow;

use super::parser::parse_command;
use crate::base::time::Time;
use crate::checker::recorder::Recorder;
use crate::config::profile::CommandOverride;
use crate::sim::modem::SimModem;

/// The final results that a response may contain, besides `OK`.
const FAILURE_PREFIXES: [&str; 10] = [
    "ERROR",
    "+CME ERROR",
    "+CMS ERROR",
    "NO CARRIER",
    "NO DIALTONE",
    "NO ANSWER",
    "BUSY",
    "CONNECT",
    "COMMAND NOT SUPPORT",
    "TOO MANY PARAMETERS",
];

/// Finds the first entry that matches the command at the front of `line`, or else the whole of `line`, which the
/// parser may not understand. Returns it with the text after the match.
fn find_override<'o, 'l>(overrides: &'o [CommandOverride], line: &'l [u8]) -> Option<(&'o CommandOverride, &'l [u8])> {
    let add_prefix = |text| format!("AT{}", String::from_utf8_lossy(text));
    let mut remainder = line;
    let command = parse_command(&mut remainder).map(|command| add_prefix(command.text));
    let whole_line = add_prefix(line);
    overrides.iter().find_map(|entry| match &command {
        Some(command) if entry.pattern.is_found_in(command) => Some((entry, remainder)),
        Some(_) => entry.pattern.is_found_at_start(&whole_line).then_some((entry, &[][..])),
        None => entry.pattern.is_found_in(&whole_line).then_some((entry, &[][..])),
    })
}

impl SimModem<'_> {
    /// Responds to the command at the front of `line` and removes it, if an entry matches it. `Break` means that the
    /// command line is complete or suspended.
    #[cold]
    pub(super) fn apply_override(
        &mut self,
        now: Time,
        line: &mut &[u8],
        is_resumed: bool,
        recorder: &mut Recorder,
    ) -> Option<ControlFlow<()>> {
        let (entry, remainder) = find_override(self.command_overrides, line)?;
        if !entry.delay.is_zero() && !is_resumed {
            self.suspend_command_line(now, entry.delay, line.len(), recorder);
            return Some(ControlFlow::Break(()));
        }
        *line = remainder;
        let is_final = |text: &String| text == "OK" || FAILURE_PREFIXES.iter().any(|prefix| text.starts_with(prefix));
        let lines = match entry.response.as_slice() {
            [lines @ .., last] if last == "OK" => lines,
            lines => lines,
        };
        for text in lines {
            self.write_line(now, &[text.as_bytes()]);
        }
        if entry.response.is_empty() || lines.iter().any(is_final) {
            return Some(ControlFlow::Break(()));
        }
        if remainder.iter().all(|&byte| byte == b';') {
            self.complete_command(now, Ok(()));
            return Some(ControlFlow::Break(()));
        }
        Some(ControlFlow::Continue(()))
    }
}

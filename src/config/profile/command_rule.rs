//! The parameter ranges of AT commands, and the rules by which a quirk overrides a command.

use std::fmt;

use crate::base::time::Span;
use crate::protocol::at::Cause;

/// The values that one parameter of a command accepts. `Display` gives its part of the `=?` response.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Parameter {
    /// An inclusive range of numbers.
    Range(u32, u32),
    Values(&'static [u32]),
    Keywords(&'static [&'static str]),
    /// The command's handler validates the argument.
    Unchecked,
}

impl fmt::Display for Parameter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let items: Vec<String> = match self {
            Parameter::Range(min, max) => vec![format!("{min}-{max}")],
            Parameter::Values(values) => values.iter().map(u32::to_string).collect(),
            Parameter::Keywords(keywords) => keywords.iter().map(|keyword| format!("\"{keyword}\"")).collect(),
            Parameter::Unchecked => Vec::new(),
        };
        write!(f, "({})", items.join(","))
    }
}

/// How a [`CommandRule`] changes a command.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum CommandAction {
    /// Supports a command from any table, whatever the vendor.
    Enable,
    /// Treats the command as unknown.
    Disable,
    /// Responds with these lines and `OK`. The command need not be in a table.
    Respond(&'static [&'static str]),
    /// Fails with this error. The command need not be in a table.
    Fail(Cause),
    /// Replaces the parameter ranges, and the error for a value outside them.
    Restrict(&'static [Parameter], Cause),
    /// Fails when the argument at `index` is `value`, although the `=?` response lists it.
    RejectValue { index: usize, value: u32 },
    /// Executes the command after this delay.
    Delay(Span),
    /// Ends the command line after the information response, without `OK`.
    OmitFinalResult,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct CommandRule {
    /// A command without `AT`, such as `+CPIN?`. A trailing `*` matches any remainder.
    pub pattern: &'static str,
    pub action: CommandAction,
}

impl CommandRule {
    #[inline]
    pub fn matches(&self, command: &[u8]) -> bool {
        match self.pattern.as_bytes() {
            [prefix @ .., b'*'] => command.get(..prefix.len()).is_some_and(|start| start.eq_ignore_ascii_case(prefix)),
            pattern => command.eq_ignore_ascii_case(pattern),
        }
    }
}

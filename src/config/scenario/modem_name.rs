//! The name of a modem in a rig file.

use std::fmt;
use std::str::FromStr;

use crate::base::limits::MODEM_NAME_BYTES;
use crate::base::parse::serde_as_text;

/// ASCII letters, digits, `-` and `_`, so that it needs no escaping in a file name, a metric label or a URL.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ModemName([u8; MODEM_NAME_BYTES]);

#[derive(Debug, thiserror::Error)]
#[error(
    "`{0}` is not a modem name: use up to {MODEM_NAME_BYTES} ASCII letters, digits, `-` and `_`, and start with a letter or digit"
)]
pub struct ModemNameError(String);

impl ModemName {
    pub fn as_str(&self) -> &str {
        str::from_utf8(&self.0).unwrap_or_default().trim_end_matches('\0')
    }

    /// Ignores letter case, as the rig file does.
    pub fn is_same_name(self, other: ModemName) -> bool {
        self.0.eq_ignore_ascii_case(&other.0)
    }
}

impl FromStr for ModemName {
    type Err = ModemNameError;

    fn from_str(input: &str) -> Result<ModemName, ModemNameError> {
        let is_valid = input.len() <= MODEM_NAME_BYTES
            && input.starts_with(|first: char| first.is_ascii_alphanumeric())
            && input.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte));
        if !is_valid {
            return Err(ModemNameError(input.to_owned()));
        }
        let mut bytes = [0; MODEM_NAME_BYTES];
        bytes[..input.len()].copy_from_slice(input.as_bytes());
        Ok(ModemName(bytes))
    }
}

impl fmt::Display for ModemName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

impl fmt::Debug for ModemName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self.as_str(), f)
    }
}

serde_as_text!(ModemName, "a modem name in quotes");

//! Finds PINs, PUKs and passwords in one direction of AT traffic, however its bytes were split.

use crate::protocol::at::{BACKSPACE, PIN_PLACEHOLDER};

/// The last four letters of each command that takes a secret.
const SECRET_COMMANDS: [&[u8; 4]; 14] = [
    b"CPIN", b"CPWD", b"CLCK", b"CACM", b"CAMM", b"CPUC", b"CSIM", b"CGLA", b"AUTH", b"CSTT", b"CSGP", b"PDPP",
    b"HREQ", b"ASSW",
];
/// Dialling `**04*` or `**05*` changes a PIN.
const PIN_SERVICE: &[u8; 3] = b"**0";

#[derive(Clone, Copy, Default, PartialEq)]
enum RedactionState {
    #[default]
    Passing,
    /// After the `=` of such a command, where only `?` is not secret.
    AfterEquals,
    /// The rest of the line is secret.
    Redacting,
}

#[derive(Default)]
pub struct SecretRedactor {
    /// The latest printable bytes in upper case, with the newest in the least significant byte.
    recent_bytes: u128,
    state: RedactionState,
}

impl SecretRedactor {
    /// Appends `byte` or a placeholder to `output`, or nothing inside a secret. Returns whether `byte` is secret.
    #[inline(always)]
    pub fn redact_byte(&mut self, byte: u8, output: &mut Vec<u8>) -> bool {
        let was_redacting = self.state == RedactionState::Redacting;
        self.state = match (self.state, byte) {
            (_, b'\r') | (RedactionState::AfterEquals, b'?') => RedactionState::Passing,
            (RedactionState::Passing, b'=') if self.follows_secret_command() => RedactionState::AfterEquals,
            (RedactionState::Passing, b'"' | b',' | b'0'..=b'9') if self.follows_secret_command() => {
                RedactionState::Redacting
            }
            (RedactionState::Passing, _) => RedactionState::Passing,
            _ => RedactionState::Redacting,
        };
        match byte {
            BACKSPACE => self.recent_bytes >>= 8,
            b'\r' | b'!'..=b'~' => self.recent_bytes = self.recent_bytes << 8 | u128::from(byte.to_ascii_uppercase()),
            _ => {}
        }
        match self.state {
            RedactionState::Redacting if was_redacting => {}
            RedactionState::Redacting => output.extend_from_slice(PIN_PLACEHOLDER.as_bytes()),
            _ => output.push(byte),
        }
        self.state == RedactionState::Redacting
    }

    #[inline]
    fn follows_secret_command(&self) -> bool {
        let last_bytes = (self.recent_bytes as u32).to_be_bytes();
        // No command name ends in two hex digits, so the first comparison skips the lookup for the digits of a PDU.
        last_bytes[2].max(last_bytes[3]) > b'F' && SECRET_COMMANDS.contains(&&last_bytes)
            || last_bytes.ends_with(PIN_SERVICE)
    }
}

//! The SIM's PIN, and the rules that keep a wrong PIN from being entered twice.

use std::path::PathBuf;
use std::{fmt, fs, io};

use super::{BenchError, StateDirectory};
use crate::base::limits;
use crate::base::parse::{InputError, SourceFile};
use crate::config::rig::ModemSection;
use crate::config::scenario::ModemName;
use crate::host::clock::format_current_date;

pub const PIN_VARIABLE: &str = "GSMRIG_PIN";
/// The stems of the marker files. Those of a named modem continue with its name.
const LOCKOUT_FILE: &str = "pin-block";
const RETRY_PERMIT_FILE: &str = "pin-retry";
/// The retry counter of a SIM that has received no wrong PIN since the last correct one.
const INITIAL_TRIES: u32 = 3;
/// A higher counter is a placeholder or a misparsed field.
const PLAUSIBLE_TRIES_MAX: u32 = 10;

#[derive(Clone)]
pub struct Pin(String);

impl fmt::Debug for Pin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Pin")
    }
}

pub fn is_pin(text: &str) -> bool {
    (4..=8).contains(&text.len()) && text.bytes().all(|byte| byte.is_ascii_digit())
}

impl Pin {
    /// Reads the PIN from `$GSMRIG_PIN`, or else from `pin_file`. The variable holds the PIN of one SIM, so it applies
    /// to a named modem only if that has no `pin_file` and `is_only_sender`.
    pub fn load(modem: &ModemSection, is_only_sender: bool) -> Result<Option<Pin>, InputError> {
        let pin_file = modem.pin_file.as_deref();
        let uses_variable = modem.name.is_none() || is_only_sender && pin_file.is_none();
        let source = match (std::env::var_os(PIN_VARIABLE).filter(|pin| uses_variable && !pin.is_empty()), pin_file) {
            (Some(pin), _) => SourceFile::new(format!("${PIN_VARIABLE}"), &pin.to_string_lossy()),
            (None, Some(path)) if !path.exists() && is_pin(&path.file_name().unwrap_or_default().to_string_lossy()) => {
                return Err(InputError::new("`pin_file` must name a file that holds the PIN, not be the PIN itself"));
            }
            (None, Some(path)) => SourceFile::read(path, limits::SETTINGS_FILE_BYTES)?,
            (None, None) => return Ok(None),
        };
        let pin = source.text.trim();
        if is_pin(pin) {
            Ok(Some(Pin(pin.to_owned())))
        } else {
            Err(InputError::from_location(source.name, "a PIN is 4 to 8 digits and nothing else"))
        }
    }

    pub(super) fn as_digits(&self) -> &str {
        &self.0
    }
}

/// The reason why the PIN is not entered.
#[derive(Debug, thiserror::Error)]
pub enum PinDenial {
    #[error("the SIM requires its PIN: set ${PIN_VARIABLE}, or `pin_file` in the rig file")]
    NotConfigured,
    #[error("the SIM requires its PIN: set `pin_file` under [modems.{0}]")]
    NoPinFile(ModemName),
    #[error("an earlier PIN was rejected or unanswered, so none is entered: check it, then run `{0}`")]
    LockedOut(String),
    #[error("the SIM is on its last PIN try, which gsmrig never uses: unlock it once in a phone")]
    LastTry,
    #[error(
        "the SIM has {0} PIN tries left, so a wrong PIN was entered earlier: check the PIN, then run \
         `{1}` to allow one more try"
    )]
    EarlierFailure(u32, String),
    #[error(
        "the modem reports no valid PIN retry counter, so the PIN is not entered: set `pin_without_counter = true` \
         under [guard] to allow it"
    )]
    CounterUnavailable,
    #[error(transparent)]
    State(#[from] BenchError),
}

/// The lockout is set before each try and cleared after a successful one, so that a crash leaves it set.
pub struct PinLockout {
    directory: StateDirectory,
    modem: Option<ModemName>,
}

impl PinLockout {
    pub fn new(directory: &StateDirectory, modem: Option<ModemName>) -> PinLockout {
        PinLockout { directory: directory.clone(), modem }
    }

    /// The lockout of a modem without a name applies to each named one, since it may be of the same SIM.
    pub fn is_set(&self) -> bool {
        self.has_own_lockout() || self.for_modem(None).has_own_lockout()
    }

    /// Also returns `true` if the lockout file cannot be examined.
    fn has_own_lockout(&self) -> bool {
        let metadata = fs::symlink_metadata(self.get_path(LOCKOUT_FILE));
        !metadata.is_err_and(|error| error.kind() == io::ErrorKind::NotFound)
    }

    /// Returns whether `reset` has permitted a try that has not been used yet.
    pub fn has_retry_permit(&self) -> bool {
        self.get_path(RETRY_PERMIT_FILE).exists()
    }

    /// Clears the lockout, and permits one try even if the SIM's counter shows an earlier failure. The other
    /// `rig_modems` keep a lockout that they shared with this one.
    pub fn reset(&self, rig_modems: &[ModemSection]) -> Result<(), BenchError> {
        let unnamed = self.for_modem(None);
        if unnamed.has_own_lockout() {
            for modem in rig_modems {
                self.for_modem(modem.name).write_marker(LOCKOUT_FILE, "tried")?;
            }
            unnamed.clear()?;
        }
        self.write_marker(RETRY_PERMIT_FILE, "allowed")?;
        self.clear()
    }

    /// Returns the command that calls `reset`.
    pub fn format_reset_command(&self) -> String {
        let flags = self.modem.map_or_default(|name| format!(" --rig FILE --modem {name}"));
        format!("gsmrig guard --reset-pin{flags}")
    }

    /// Decides whether the PIN may be entered. If so, consumes the retry permit and sets the lockout.
    pub(super) fn begin_try(&self, tries_left: Option<u32>, allow_without_counter: bool) -> Result<(), PinDenial> {
        let _lock = self.directory.lock().map_err(|error| self.make_error(LOCKOUT_FILE, &error))?;
        if self.is_set() {
            return Err(PinDenial::LockedOut(self.format_reset_command()));
        }
        match tries_left.filter(|&count| count <= PLAUSIBLE_TRIES_MAX) {
            Some(0 | 1) => return Err(PinDenial::LastTry),
            Some(count @ ..INITIAL_TRIES) if !self.has_retry_permit() => {
                return Err(PinDenial::EarlierFailure(count, self.format_reset_command()));
            }
            None if !allow_without_counter => return Err(PinDenial::CounterUnavailable),
            _ => {}
        }
        self.remove_marker(RETRY_PERMIT_FILE)?;
        Ok(self.write_marker(LOCKOUT_FILE, "tried")?)
    }

    pub(super) fn clear(&self) -> Result<(), BenchError> {
        self.remove_marker(LOCKOUT_FILE)
    }

    fn for_modem(&self, modem: Option<ModemName>) -> PinLockout {
        PinLockout::new(&self.directory, modem)
    }

    fn get_file_name(&self, stem: &str) -> String {
        format!("{stem}{}.json", self.modem.map_or_default(|name| format!(".{}", name.as_str().to_lowercase())))
    }

    fn get_path(&self, stem: &str) -> PathBuf {
        self.directory.path.join(self.get_file_name(stem))
    }

    fn write_marker(&self, stem: &str, date_key: &str) -> Result<(), BenchError> {
        let content = serde_json::json!({ "format": 1, date_key: format_current_date() });
        let result = self.directory.write_file(&self.get_file_name(stem), format!("{content}\n").as_bytes());
        result.map_err(|error| self.make_error(stem, &error))
    }

    fn remove_marker(&self, stem: &str) -> Result<(), BenchError> {
        match fs::remove_file(self.get_path(stem)) {
            Err(error) if error.kind() != io::ErrorKind::NotFound => Err(self.make_error(stem, &error)),
            _ => Ok(()),
        }
    }

    fn make_error(&self, stem: &str, error: &io::Error) -> BenchError {
        let hint = self.directory.get_access_hint();
        BenchError(format!("cannot update the PIN state file {}: {error}{hint}", self.get_path(stem).display()))
    }
}

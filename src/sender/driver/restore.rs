//! The modem settings that the driver has changed, and restores at exit.

use std::mem::discriminant;

use super::indications::Indications;
use super::storage::StoreSelection;

/// A setting's original value. Settings are restored in the order of the variants: those that need the SIM come before
/// the functionality level, and those that change the format of results come last.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Setting {
    Stores(StoreSelection),
    TextMode,
    /// `+CSMS=1`, which some `+CNMI` settings require.
    AcknowledgedService,
    Indications(Indications),
    /// `+CSMS=0`, under which an unread direct delivery is lost.
    BasicService,
    Deregistered,
    Functionality(u32),
    ErrorMode(u32),
    Echo,
    NumericResults,
    QuietMode,
}

#[derive(Debug, Default)]
pub struct SavedSettings(Vec<Setting>);

impl SavedSettings {
    /// Keeps the first value of each setting, since a later one is the driver's own or a restart's default.
    pub fn save_setting(&mut self, setting: Setting) {
        if !self.0.iter().any(|saved| discriminant(saved) == discriminant(&setting)) {
            self.0.push(setting);
        }
    }

    /// For a setting whose command syntax is negotiated after its value was read.
    pub fn overwrite_setting(&mut self, setting: Setting) {
        self.0.retain(|saved| discriminant(saved) != discriminant(&setting));
        self.0.push(setting);
    }

    pub fn get_next(&self) -> Option<Setting> {
        self.0.iter().min().copied()
    }

    pub fn remove_setting(&mut self, setting: Setting) {
        self.0.retain(|saved| *saved != setting);
    }

    pub fn clear(&mut self) {
        self.0.clear();
    }
}

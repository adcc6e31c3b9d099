//! The `[modems.NAME]` tables of the rig file, and the selection of modems by name.

use std::collections::BTreeMap;

use toml::Spanned;

use super::{ModemSection, Rig};
use crate::base::limits;
use crate::base::parse::{InputError, SourceFile, make_unknown_name_error};
use crate::base::time::Span;
use crate::config::scenario::{ModemName, ReceiverSettings};

/// The tables as the parser returns them, with their names in lower case.
pub(super) type ModemTables = BTreeMap<Spanned<ModemName>, ModemSection>;

impl Rig {
    /// Fills `modems` in file order, with each name in the letter case of the file.
    pub(super) fn convert_modem_tables(&mut self, source: &SourceFile) -> Result<(), InputError> {
        let mut tables = Vec::from_iter(std::mem::take(&mut self.modem_tables));
        tables.sort_by_key(|(name, _)| name.span().start);
        for (key, mut section) in tables {
            let written_name = source.text.get(key.span()).and_then(|text| text.trim_matches(['"', '\'']).parse().ok());
            let name = written_name.unwrap_or(*key.get_ref());
            let make_error = |cause: String| source.make_error_at(key.span().start, cause);
            if self.modem != ModemSection::default() {
                return Err(make_error(format!(
                    "[modems.{name}] cannot be combined with [modem]: move those keys to a [modems.NAME] table"
                )));
            }
            if self.modems.len() == limits::MODEMS {
                return Err(make_error(format!("the rig is over the limit of {} modems", limits::MODEMS)));
            }
            let has_same_number = |other: &&ModemSection| {
                other.number.zip(section.number).is_some_and(|(first, second)| first.same_number(&second))
            };
            if let Some(other) = self.modems.iter().find(has_same_number) {
                return Err(make_error(format!("[modems.{name}] has the same `number` as {}", other.format_table())));
            }
            section.name = Some(name);
            self.modems.push(section);
        }
        Ok(())
    }

    /// Returns the named modems, or else the one of `[modem]`.
    pub fn list_modems(&self) -> &[ModemSection] {
        if self.modems.is_empty() { std::slice::from_ref(&self.modem) } else { &self.modems }
    }

    /// Ignores letter case.
    pub fn find_modem(&self, name: ModemName) -> Result<&ModemSection, InputError> {
        let has_name = |modem: &&ModemSection| modem.name.is_some_and(|other| other.is_same_name(name));
        self.modems.iter().find(has_name).ok_or_else(|| match self.modems[..] {
            [] => InputError::new(format_args!(
                "there is no modem `{name}`: give --rig with a file that has a [modems.{name}] table"
            )),
            _ => {
                let names = self.modems.iter().filter_map(|modem| modem.name.as_ref()).map(ModemName::as_str);
                InputError::new(make_unknown_name_error("modem", name.as_str(), names))
            }
        })
    }

    /// Sets `senders` to the modems in `names`, or else to all but the receiver, and `modem` to the first of them.
    pub fn select_modems(&mut self, names: &[ModemName], receiver: Option<ModemName>) -> Result<(), InputError> {
        self.receiver = receiver.map(|name| self.find_modem(name).cloned()).transpose()?;
        let selected: Vec<_> = names.iter().map(|&name| self.find_modem(name)).collect::<Result<_, _>>()?;
        let is_receiver = |modem: &ModemSection| self.receiver.as_ref() == Some(modem);
        let mut senders = self.list_modems().to_vec();
        senders.retain(|modem| if names.is_empty() { !is_receiver(modem) } else { selected.contains(&modem) });
        match (senders.first(), receiver) {
            (Some(first), _) if !senders.iter().any(is_receiver) => self.modem = first.clone(),
            (_, receiver) => {
                let name = receiver.map_or_default(|name| name.to_string());
                return Err(InputError::new(format_args!(
                    "the receiver `{name}` sends nothing: name another modem with --modem, or use --loopback"
                )));
            }
        }
        self.senders = senders;
        Ok(())
    }

    /// Returns `None` without a receiver. Its number must be a listed recipient.
    pub fn get_receiver_settings(&self, delivery_wait: Span) -> Result<Option<ReceiverSettings>, InputError> {
        let Some(ModemSection { name: Some(name), number, .. }) = self.receiver else { return Ok(None) };
        match number {
            Some(number) if self.guard.recipients.iter().any(|listed| listed.same_number(&number)) => {
                Ok(Some(ReceiverSettings { name, number, originator: self.modem.number, delivery_wait }))
            }
            Some(number) => Err(InputError::new(format_args!(
                "the number of the receiver `{name}`, {number}, is not a listed recipient: add it to `recipients` \
                 under [guard], and to any --to; nothing was sent"
            ))),
            None => Err(InputError::new(format_args!(
                "the receiver `{name}` needs `number` under [modems.{name}], which must be a listed recipient"
            ))),
        }
    }
}

impl ModemSection {
    /// Returns the header of this modem's table.
    pub fn format_table(&self) -> String {
        self.name.map_or("[modem]".to_owned(), |name| format!("[modems.{name}]"))
    }
}

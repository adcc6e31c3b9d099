//! The AT commands of the simulated modem: one table of [`CommandSpec`] for each standard and vendor.
//!
//! To add a command, add an entry to the table of its standard or vendor. The entry's `parameters` give both the
//! `=?` response and the range check.

mod call;
mod dispatch;
mod general;
mod network_service;
mod overrides;
mod packet_domain;
mod parser;
mod phone_book;
mod sms;
mod spec;
mod stored;
mod textual;
mod v250;
mod vendor;

use std::sync::OnceLock;

use rustc_hash::FxHashMap;
use strum::VariantArray;

pub use vendor::{LOCK_STATE_LINE, VendorSpec, get_vendor_spec};

use crate::config::profile::Vendor;
use parser::CommandKey;
use spec::CommandSpec;

/// The commands of every vendor's modem.
const STANDARD_TABLES: &[&[CommandSpec]] = &[
    v250::COMMANDS,
    general::COMMANDS,
    network_service::COMMANDS,
    call::COMMANDS,
    packet_domain::COMMANDS,
    phone_book::COMMANDS,
    sms::configuration::COMMANDS,
    sms::receive::COMMANDS,
    sms::send::COMMANDS,
    vendor::COMMON_COMMANDS,
];

/// The commands of one vendor's modem, by name.
pub struct CommandIndex(FxHashMap<CommandKey, &'static CommandSpec>);

impl CommandIndex {
    /// A vendor's command replaces a standard one of the same name.
    pub fn for_vendor(vendor: Vendor) -> &'static CommandIndex {
        static INDEXES: [OnceLock<CommandIndex>; Vendor::VARIANTS.len()] = [const { OnceLock::new() }; _];
        INDEXES[vendor as usize].get_or_init(|| {
            let tables = STANDARD_TABLES.iter().chain(get_vendor_spec(vendor).command_tables);
            let specs = tables.copied().flatten();
            CommandIndex(specs.map(|spec| (CommandKey::from_name(spec.name), spec)).collect())
        })
    }

    #[inline]
    fn get(&self, key: CommandKey) -> Option<&'static CommandSpec> {
        self.0.get(&key).copied()
    }
}

/// Finds a command that a quirk enables although the modem's vendor lacks it.
fn find_in_any_table(key: CommandKey) -> Option<&'static CommandSpec> {
    let optional = vendor::OPTIONAL_COMMANDS.iter().find(|spec| CommandKey::from_name(spec.name) == key);
    optional.or_else(|| Vendor::VARIANTS.iter().find_map(|&vendor| CommandIndex::for_vendor(vendor).get(key)))
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    /// An entry with a duplicate or unparsable name would be unreachable.
    #[test]
    fn table_entries_have_unique_parsable_names() {
        let vendor_tables = Vendor::VARIANTS.iter().map(|&vendor| get_vendor_spec(vendor).command_tables);
        for tables in vendor_tables.chain([STANDARD_TABLES, &[vendor::OPTIONAL_COMMANDS]]) {
            let mut names = BTreeSet::new();
            for spec in tables.iter().copied().flatten() {
                assert!(names.insert(spec.name), "{} is defined twice", spec.name);
                let command = parser::parse_command(&mut spec.name.as_bytes()).expect(spec.name);
                assert_eq!(command.key, CommandKey::from_name(spec.name), "{}", spec.name);
            }
        }
    }
}

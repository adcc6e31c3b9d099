//! The settings that the host can change and that a restart discards.

use std::collections::BTreeMap;
use std::fmt;

use super::{Charset, TextModeHeader};
use crate::base::time::Time;
use crate::config::profile::ModemBehavior;
use crate::protocol::pdu::Address;
use crate::sim::commands::VendorSpec;

/// The SMSC address on the simulated SIM.
pub const DEFAULT_SMSC_ADDRESS: &str = "+447700900000";

#[derive(Clone, Debug)]
pub struct Settings {
    /// `E`
    pub echo: bool,
    /// `V`
    pub verbose: bool,
    /// `Q`
    pub quiet: bool,
    /// `+CMEE`
    pub error_mode: u8,
    /// `+CMGF`
    pub is_text_mode: bool,
    /// `+CSCS`
    pub charset: Charset,
    /// `+CSMP`
    pub text_mode_header: TextModeHeader,
    /// `+CSDH`
    pub shows_header_details: bool,
    /// `+CNMI`
    pub indications: IndicationSettings,
    /// `+CSMS`
    pub message_service: u8,
    /// `+CSCA`, if the host has set it.
    pub smsc_address: Option<Address>,
    /// The arguments of each `CommandSpec::stored` command that the host has set, by its name.
    pub stored_parameters: BTreeMap<&'static str, StoredParameters>,
    /// The rows of each `CommandSpec::textual` command that the host has set, by its name. A restart keeps them.
    pub textual_parameters: BTreeMap<&'static str, Vec<Vec<u8>>>,
}

/// The parameters of `+CNMI` (TS 27.005 3.4.1).
#[derive(Clone, Copy, Debug, Default)]
pub struct IndicationSettings {
    /// `<mode>`: 0 buffers indications.
    pub mode: u8,
    /// `<mt>`
    pub message_routing: u8,
    /// `<bm>`
    pub broadcast_routing: u8,
    /// `<ds>`
    pub report_routing: u8,
    /// `<bfr>`: 1 discards buffered indications when a mode above 0 is set.
    pub buffer_policy: u8,
}

#[derive(Clone, Debug)]
pub struct StoredParameters {
    pub values: Vec<u32>,
    pub set_at: Time,
}

impl Settings {
    /// The settings after `AT&F`.
    pub fn from_factory(behavior: &ModemBehavior, vendor: &VendorSpec) -> Settings {
        let defaults = &vendor.defaults;
        Settings {
            echo: true,
            verbose: true,
            quiet: false,
            error_mode: defaults.error_mode,
            is_text_mode: defaults.is_text_mode,
            charset: defaults.charset,
            text_mode_header: TextModeHeader::FACTORY,
            shows_header_details: false,
            indications: IndicationSettings {
                mode: defaults.indication_mode,
                message_routing: defaults.message_routing,
                buffer_policy: behavior.initial_urc_buffer_policy,
                ..Default::default()
            },
            message_service: 0,
            smsc_address: None,
            stored_parameters: BTreeMap::new(),
            textual_parameters: BTreeMap::new(),
        }
    }

    /// The settings at power-on, if none were saved.
    pub fn from_start_up(behavior: &ModemBehavior, vendor: &VendorSpec) -> Settings {
        let mut settings = Settings::from_factory(behavior, vendor);
        settings.message_service = behavior.initial_message_service;
        if behavior.starts_in_ucs2_text_mode {
            settings.is_text_mode = true;
            settings.charset = Charset::Ucs2;
        }
        settings
    }

    pub fn store_parameters(&mut self, command_name: &'static str, values: Vec<u32>, now: Time) {
        self.stored_parameters.insert(command_name, StoredParameters { values, set_at: now });
    }

    /// The argument at `index` of a `CommandSpec::stored` command, or `None` if the host has not set the command.
    pub fn get_stored_value(&self, command_name: &str, index: usize) -> Option<u32> {
        self.stored_parameters.get(command_name)?.values.get(index).copied()
    }

    /// Whether the host has set the command's first argument to a value above 0.
    pub fn is_enabled(&self, command_name: &str) -> bool {
        self.get_stored_value(command_name, 0) > Some(0)
    }

    pub fn get_smsc_address(&self) -> Address {
        self.smsc_address.unwrap_or_else(|| DEFAULT_SMSC_ADDRESS.parse().expect("the constant is a valid number"))
    }
}

impl fmt::Display for IndicationSettings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let IndicationSettings { mode, message_routing, broadcast_routing, report_routing, buffer_policy } = self;
        write!(f, "{mode},{message_routing},{broadcast_routing},{report_routing},{buffer_policy}")
    }
}

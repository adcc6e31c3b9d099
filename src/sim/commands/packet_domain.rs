//! The set-up of packet data (3GPP TS 27.007 clause 10). A context can be activated, but carries no session.

use super::spec::{CommandResult, CommandSpec, Context, ControlFlow};
use super::textual::store_row;
use crate::config::profile::Parameter::{Range, Values};
use crate::sim::cme::NO_NETWORK_SERVICE;

/// From the range that RFC 5737 reserves for documentation.
const IP_ADDRESS: &str = "192.0.2.2";
const ACTIVATION_COMMAND: &str = "+CGACT";

pub const COMMANDS: &[CommandSpec] = &[
    CommandSpec::stored("+CGATT", &[Values(&[0, 1])]).with_defaults(&[1]).on_read(|context| {
        let is_attached = context.get_stored_value(0) == 1 && context.modem.has_coverage(context.now);
        context.respond_named(u8::from(is_attached))
    }),
    CommandSpec::stored("+CGSMS", &[Range(0, 3)]),
    CommandSpec::stored("+CGEREP", &[Range(0, 2), Range(0, 1)]),
    CommandSpec::textual("+CGDCONT", "1,\"IP\",\"\",\"0.0.0.0\",0,0")
        .on_set(store_row)
        .on_test(|context| context.respond_named("(1-8),\"IP\",,,(0-1),(0-1)")),
    CommandSpec::new(ACTIVATION_COMMAND)
        .with_parameters(&[Values(&[0, 1])])
        .on_set(|context| context.set_data_context(context.get_mode() == 1))
        .on_read(|context| context.respond_named(format!("1,{}", u8::from(context.is_data_context_active())))),
    CommandSpec::new("+CGPADDR")
        .on_execute_or_set(|context| context.respond_named(format!("1,\"{}\"", context.get_ip_address()))),
    // Its password is not stored, so that it cannot reach the log in a response.
    CommandSpec::accepted("+CGAUTH"),
    CommandSpec::accepted("+CGQMIN"),
    CommandSpec::accepted("+CGQREQ"),
    CommandSpec::textual("+CGCLASS", "\"B\""),
];

/// The simulator has one context, which the standard command and every vendor's commands share.
impl Context<'_, '_> {
    pub fn set_data_context(&mut self, is_active: bool) -> CommandResult {
        if is_active && !self.modem.is_registered(self.now) {
            return Err(NO_NETWORK_SERVICE);
        }
        self.modem.settings.store_parameters(ACTIVATION_COMMAND, vec![is_active.into()], self.now);
        Ok(ControlFlow::Continue)
    }

    pub fn is_data_context_active(&self) -> bool {
        self.modem.settings.is_enabled(ACTIVATION_COMMAND) && self.modem.has_coverage(self.now)
    }

    pub fn get_ip_address(&self) -> &'static str {
        if self.is_data_context_active() { IP_ADDRESS } else { "0.0.0.0" }
    }
}

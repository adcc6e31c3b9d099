//! The commands of ITU-T V.250, with the Hayes `&` commands that modems keep.

use super::general::{report_identification, report_manufacturer, report_model, report_revision, report_serial_number};
use super::spec::{CommandResult, CommandSpec, Context, ControlFlow, Handler, accept_command};
use crate::config::profile::Parameter::{self, Range, Values};
use crate::protocol::at::BACKSPACE;
use crate::sim::modem::Settings;

const BOOLEAN: &[Parameter] = &[Range(0, 1)];
const ANY_BYTE: &[Parameter] = &[Range(0, 255)];
const IGNORED_MODE: &[Parameter] = &[Range(0, 4)];
const BAUD_RATES: &[u32] = &[0, 1200, 2400, 4800, 9600, 19_200, 38_400, 57_600, 115_200, 230_400, 460_800, 921_600];

pub const COMMANDS: &[CommandSpec] = &[
    define_basic("E", BOOLEAN, |context| {
        context.modem.settings.echo = context.get_mode() == 1;
        Ok(ControlFlow::Continue)
    }),
    define_basic("V", BOOLEAN, |context| {
        context.modem.settings.verbose = context.get_mode() == 1;
        Ok(ControlFlow::Continue)
    }),
    define_basic("Q", BOOLEAN, |context| {
        context.modem.settings.quiet = context.get_mode() == 1;
        Ok(ControlFlow::Continue)
    }),
    define_basic("&W", &[], |context| {
        context.modem.saved_settings = Some(Box::new(context.modem.settings.clone()));
        Ok(ControlFlow::Continue)
    }),
    define_basic("Z", &[], |context| load_settings(context, context.modem.saved_settings.as_deref().cloned())),
    define_basic("&F", &[], |context| load_settings(context, None)),
    define_basic("I", &[], report_identification),
    define_basic("&V", &[], |context| {
        let Settings { echo, quiet, verbose, .. } = context.modem.settings;
        let [echo, quiet, verbose] = [echo, quiet, verbose].map(u8::from);
        context.respond_lines(&["ACTIVE PROFILE", &format!("E{echo} Q{quiet} V{verbose}")])
    }),
    define_basic("X", IGNORED_MODE, accept_command),
    define_basic("L", IGNORED_MODE, accept_command),
    define_basic("M", IGNORED_MODE, accept_command),
    define_basic("&C", IGNORED_MODE, accept_command),
    define_basic("&D", IGNORED_MODE, accept_command),
    define_basic("&K", IGNORED_MODE, accept_command),
    define_basic("&S", IGNORED_MODE, accept_command),
    define_register("S0", ANY_BYTE, &[0]),
    define_register("S2", ANY_BYTE, &[b'+' as u32]),
    // The simulator's line termination, response formatting and editing characters are fixed.
    define_register("S3", &[Values(&[b'\r' as u32])], &[b'\r' as u32]),
    define_register("S4", &[Values(&[b'\n' as u32])], &[b'\n' as u32]),
    define_register("S5", &[Values(&[BACKSPACE as u32])], &[BACKSPACE as u32]),
    define_register("S6", ANY_BYTE, &[2]),
    define_register("S7", ANY_BYTE, &[60]),
    define_register("S8", ANY_BYTE, &[2]),
    define_register("S10", ANY_BYTE, &[15]),
    define_register("S12", ANY_BYTE, &[50]),
    CommandSpec::new("+GMI").on_execute(report_manufacturer),
    CommandSpec::new("+GMM").on_execute(report_model),
    CommandSpec::new("+GMR").on_execute(report_revision),
    CommandSpec::new("+GSN").on_execute(report_serial_number),
    CommandSpec::new("+GCAP").on_execute(|context| context.respond_named("+CGSM")),
    CommandSpec::stored("+IFC", &[Range(0, 2), Range(0, 2)]),
    CommandSpec::stored("+ICF", &[Range(0, 6), Range(0, 3)]).with_defaults(&[3, 3]),
    CommandSpec::stored("+FCLASS", &[Values(&[0])]),
    CommandSpec::stored("+CR", &[Range(0, 1)]),
    // The line keeps the baud rate that it was opened with. The empty list is that of the auto-detectable rates.
    CommandSpec::stored("+IPR", &[Values(BAUD_RATES)])
        .on_test(|context| context.respond_named(format!("(),{}", context.list_parameters()))),
];

/// A basic command, whose number may be omitted.
const fn define_basic(name: &'static str, parameters: &'static [Parameter], handler: Handler) -> CommandSpec {
    CommandSpec::new(name).with_unlisted_parameters(parameters).on_execute_or_set(handler)
}

/// An S-parameter, which reads as three digits.
const fn define_register(
    name: &'static str,
    parameters: &'static [Parameter],
    defaults: &'static [u32],
) -> CommandSpec {
    CommandSpec::stored(name, parameters)
        .with_defaults(defaults)
        .on_read(|context| context.respond(format!("{:03}", context.get_stored_value(0))))
}

/// Loads `saved`, or the factory settings. The SMSC address is on the SIM, so it is kept.
fn load_settings(context: &mut Context<'_, '_>, saved: Option<Settings>) -> CommandResult {
    let modem = &mut *context.modem;
    let loaded = saved.unwrap_or_else(|| Settings::from_factory(&modem.behavior, modem.get_vendor_spec()));
    modem.settings = Settings { smsc_address: modem.settings.smsc_address, ..loaded };
    Ok(ControlFlow::Continue)
}

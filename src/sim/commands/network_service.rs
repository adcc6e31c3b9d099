//! The network service commands of 3GPP TS 27.007, clause 7.

use strum::VariantArray;

use super::spec::{CommandResult, CommandSpec, Context, ControlFlow};
use super::stored::store_arguments;
use crate::config::profile::Parameter::{self, Keywords, Range};
use crate::protocol::at::Cause;
use crate::sim::cme::NOT_SUPPORTED;
use crate::sim::modem::Domain;

/// The operator in each `<format>` of `+COPS`: long, short and numeric.
const OPERATOR_NAMES: [&str; 3] = ["Simulated", "Sim", "00101"];

pub const COMMANDS: &[CommandSpec] = &[
    CommandSpec::new("+CNUM").requiring_sim().on_execute(|context| {
        let number = context.modem.format_address(context.modem.network.own_number);
        context.respond_named(format_args!("\"\",{number}"))
    }),
    define_registration::<{ Domain::CircuitSwitched as usize }>("+CREG", &[Range(0, 2)]),
    define_registration::<{ Domain::Gprs as usize }>("+CGREG", &[Range(0, 2)]),
    define_registration::<{ Domain::Eps as usize }>("+CEREG", &[Range(0, 5)]),
    CommandSpec::stored("+COPS", &[Range(0, 4), Range(0, 2)])
        .on_set(select_operator)
        .with_range_error(NOT_SUPPORTED)
        .on_read(report_operator)
        .on_test(|context| {
            let operator = OPERATOR_NAMES.join("\",\"");
            context.respond_named(format!("(2,\"{operator}\"),,{}", context.list_parameters()))
        }),
    CommandSpec::accepted("+CPOL"),
    CommandSpec::constant("+COPN", "\"00101\",\"Simulated\""),
    CommandSpec::new("+CLCK").with_parameters(&[Keywords(&["SC"])]).on_set(handle_facility_lock),
];

/// `+CREG`, `+CGREG` or `+CEREG`. `DOMAIN` is the index of its `Domain`.
const fn define_registration<const DOMAIN: usize>(name: &'static str, parameters: &'static [Parameter]) -> CommandSpec {
    CommandSpec::stored(name, parameters)
        .on_read(|context| report_registration(context, Domain::VARIANTS[DOMAIN]))
        .on_set(|context| {
            context.modem.check_domain_supported(Domain::VARIANTS[DOMAIN])?;
            context.modem.monitor_registration(context.now, Domain::VARIANTS[DOMAIN]);
            store_arguments(context)
        })
}

fn report_registration(context: &mut Context<'_, '_>, domain: Domain) -> CommandResult {
    context.modem.check_domain_supported(domain)?;
    let name = context.spec.name.as_bytes();
    let status = context.modem.get_registration_status(context.now, domain);
    let status_digit = &[b'0' + status as u8];
    if context.modem.behavior.has_irregular_registration_response {
        context.modem.write_line(context.now, &[name, b": ", status_digit, b",\"00A1\",\"0000B2C3\",7"]);
        return context.respond_bytes(&[name, b": 2,", status_digit, b", A1, B2C3, 7"]);
    }
    let urc_mode = context.get_stored_value(0);
    let location = context.modem.format_cell_location(urc_mode, status);
    context.respond_bytes(&[name, b": ", &[b'0' + urc_mode as u8, b','], status_digit, location.as_bytes()])
}

/// `+COPS=<mode>[,<format>[,<oper>]]`. Mode 3 sets only the format. Any `<oper>` selects the simulated operator.
fn select_operator(context: &mut Context<'_, '_>) -> CommandResult {
    let mode = context.arguments.get_number(0).filter(|&mode| mode != 3).unwrap_or_else(|| context.get_stored_value(0));
    let format = context.arguments.get_number(1).unwrap_or_else(|| context.get_stored_value(1));
    context.modem.settings.store_parameters(context.spec.name, vec![mode, format], context.now);
    context.modem.power.is_deregistered = mode == 2;
    context.modem.schedule_registration_check(context.now);
    Ok(ControlFlow::Continue)
}

fn report_operator(context: &mut Context<'_, '_>) -> CommandResult {
    let [mode, format] = [0, 1].map(|index| context.get_stored_value(index));
    let technology = context.modem.format_access_technology();
    match OPERATOR_NAMES.get(format as usize) {
        Some(name) if context.modem.is_registered(context.now) => {
            context.respond_named(format!("{mode},{format},\"{name}\"{technology}"))
        }
        _ => context.respond_named(mode),
    }
}

/// `+CLCK="SC",<mode>[,<pin>]` disables (0), enables (1) or queries (2) the SIM lock.
fn handle_facility_lock(context: &mut Context<'_, '_>) -> CommandResult {
    context.get_keyword_index(0).ok_or(Cause::Error)?;
    context.modem.sim_card.query_lock_state(context.now)?;
    match (context.arguments.get_number(1), context.arguments.get_text(2)) {
        (Some(2), _) => context.respond_named(u8::from(context.modem.sim_card.is_pin_enabled())),
        (Some(mode @ (0 | 1)), Some(pin)) => {
            context.modem.verify_pin(context.now, pin)?;
            context.modem.sim_card.set_pin_enabled(mode == 1);
            Ok(ControlFlow::Continue)
        }
        _ => Err(Cause::Error),
    }
}

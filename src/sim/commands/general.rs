//! The general and mobile termination commands of 3GPP TS 27.007, clauses 5, 6, 8 and 9.

use strum::{VariantArray, VariantNames};

use super::spec::{CommandResult, CommandSpec, Context, ControlFlow};
use crate::config::profile::Functionality;
use crate::config::profile::Parameter::{Keywords, Range, Values};
use crate::sim::cme::{INCORRECT_PARAMETERS, NOT_SUPPORTED};
use crate::sim::modem::{Charset, RealTimeClock};

// Identifiers from the ranges that are reserved for tests.
pub const IMEI: &str = "004400152020002";
pub const IMSI: &str = "001010000000001";
pub const ICCID: &str = "8900101000000000012";

/// Vendors reuse this entry with more levels.
pub const FUNCTIONALITY: CommandSpec = CommandSpec::new("+CFUN")
    .with_parameters(&[Values(&[0, 1, 4]), Values(&[0, 1])])
    .on_set(set_functionality)
    .on_read(|context| context.respond_named(context.modem.power.functionality as u8));

pub const COMMANDS: &[CommandSpec] = &[
    CommandSpec::new("+CGMI").on_execute(report_manufacturer),
    CommandSpec::new("+CGMM").on_execute(report_model),
    CommandSpec::new("+CGMR").on_execute(report_revision),
    CommandSpec::new("+CGSN").on_execute_or_set(report_serial_number),
    CommandSpec::new("+CIMI").requiring_sim().on_execute(|context| context.respond(IMSI)),
    CommandSpec::new("+CCID").on_execute(|context| {
        context.modem.sim_card.query_lock_state(context.now)?;
        context.respond(ICCID)
    }),
    CommandSpec::new("+CSCS")
        .with_parameters(&[Keywords(<Charset as VariantNames>::VARIANTS)])
        .with_range_error(NOT_SUPPORTED)
        .on_set(|context| {
            let index = context.get_keyword_index(0).ok_or(NOT_SUPPORTED)?;
            context.modem.settings.charset = <Charset as VariantArray>::VARIANTS[index];
            Ok(ControlFlow::Continue)
        })
        .on_read(|context| context.respond_named(format!("\"{}\"", context.modem.settings.charset))),
    CommandSpec::new("+CMEE")
        .with_parameters(&[Range(0, 2)])
        .on_set(|context| {
            context.modem.settings.error_mode = context.get_mode();
            Ok(ControlFlow::Continue)
        })
        .on_read(|context| context.respond_named(context.modem.settings.error_mode)),
    FUNCTIONALITY,
    CommandSpec::new("+CPIN").on_set(enter_pin).on_read(|context| {
        let code: &str = context.modem.sim_card.query_lock_state(context.now)?.into();
        context.respond_bytes(&[b"+CPIN: ", code.as_bytes()])
    }),
    CommandSpec::new("+CBC")
        .on_execute(|context| context.respond_named("0,100"))
        .on_test(|context| context.respond_named("(0),(0-100)")),
    CommandSpec::new("+CSQ")
        .on_execute(|context| {
            context.respond_named(if context.modem.has_coverage(context.now) { "20,0" } else { "99,99" })
        })
        .on_test(|context| context.respond_named("(0-31,99),(0-7,99)")),
    CommandSpec::new("+CCLK")
        .on_read(|context| context.respond_named(format!("\"{}\"", context.modem.power.clock.format_time(context.now))))
        .on_set(|context| {
            let clock = context.arguments.get_text(0).and_then(|text| RealTimeClock::from_text(context.now, text));
            context.modem.power.clock = clock.ok_or(INCORRECT_PARAMETERS)?;
            Ok(ControlFlow::Continue)
        }),
    CommandSpec::textual("+CLVL", "3").on_test(|context| context.respond_named("(0-100)")),
    CommandSpec::new("+CPWD").with_parameters(&[Keywords(&["SC"])]).on_set(|context| {
        let [old_pin, new_pin] = [1, 2].map(|index| context.arguments.get_text(index).unwrap_or_default());
        context.modem.verify_pin(context.now, old_pin)?;
        context.modem.sim_card.change_pin(new_pin)?;
        Ok(ControlFlow::Continue)
    }),
    CommandSpec::stored("+CTZU", &[Range(0, 3)]),
    CommandSpec::stored("+CTZR", &[Range(0, 2)]),
];

pub fn report_manufacturer(context: &mut Context<'_, '_>) -> CommandResult {
    context.respond(context.modem.get_vendor_spec().manufacturer)
}

pub fn report_model(context: &mut Context<'_, '_>) -> CommandResult {
    context.respond(context.modem.get_vendor_spec().model)
}

pub fn report_revision(context: &mut Context<'_, '_>) -> CommandResult {
    context.respond(context.modem.get_vendor_spec().revision)
}

pub fn report_identification(context: &mut Context<'_, '_>) -> CommandResult {
    context.respond_lines(context.modem.get_vendor_spec().identification)
}

pub fn report_serial_number(context: &mut Context<'_, '_>) -> CommandResult {
    context.respond(IMEI)
}

/// Writes `OK` and restarts the modem.
pub fn reset_modem(context: &mut Context<'_, '_>) -> CommandResult {
    context.modem.begin_reset(context.now);
    Ok(ControlFlow::Stop)
}

fn set_functionality(context: &mut Context<'_, '_>) -> CommandResult {
    let requests_reset = context.arguments.get_number(1) == Some(1);
    let functionality = match context.get_mode() {
        _ if requests_reset => return reset_modem(context),
        0 => Functionality::Minimum,
        1 | 5 => Functionality::Full,
        4 => Functionality::FlightMode,
        // The only other levels that a table lists are vendors' resets.
        _ => return reset_modem(context),
    };
    let starts_sim =
        context.modem.power.functionality == Functionality::Minimum && functionality == Functionality::Full;
    context.modem.set_functionality(context.now, functionality);
    if starts_sim {
        context.modem.report_sim_start(context.now);
    }
    Ok(ControlFlow::Continue)
}

/// `+CPIN=<pin>` or `+CPIN=<puk>,<new pin>`
fn enter_pin(context: &mut Context<'_, '_>) -> CommandResult {
    let code = context.arguments.get_text(0).unwrap_or_default();
    let sim_card = &mut context.modem.sim_card;
    match context.arguments.get_text(1) {
        Some(new_pin) => sim_card.enter_puk(context.now, code, new_pin)?,
        None => sim_card.enter_pin(context.now, code)?,
    }
    context.modem.report_sim_start(context.now);
    context.modem.schedule_registration_check(context.now);
    Ok(ControlFlow::Continue)
}

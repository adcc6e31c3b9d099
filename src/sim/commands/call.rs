//! Voice calls and USSD: V.250 6.3, and 3GPP TS 27.007 clauses 6 and 7.

use super::spec::{CommandResult, CommandSpec, Context, ControlFlow, accept_command};
use crate::config::profile::Parameter::{Range, Unchecked, Values};
use crate::sim::cme::{INVALID_DIAL_STRING, OPERATION_NOT_ALLOWED};
use crate::sim::modem::{CallEnd, CallStatus, Charset};

/// Vendors reuse this entry, and add a setting that enables its URC.
pub const CURRENT_CALLS: CommandSpec = CommandSpec::new("+CLCC").on_execute(list_calls);

pub const COMMANDS: &[CommandSpec] = &[
    CommandSpec::new("D").on_execute_or_set(dial_string),
    CommandSpec::new("A").on_execute(|context| match context.modem.answer_call(context.now) {
        true => Ok(ControlFlow::Continue),
        false => report_no_carrier(context),
    }),
    CommandSpec::new("H").with_unlisted_parameters(&[Range(0, 5)]).on_execute_or_set(hang_up),
    // The simulator has no data state to return to.
    CommandSpec::new("O").on_execute_or_set(report_no_carrier),
    CommandSpec::new("P").on_execute(accept_command),
    CommandSpec::new("T").on_execute(accept_command),
    CommandSpec::new("+CHUP").on_execute(hang_up),
    CURRENT_CALLS,
    CommandSpec::new("+CPAS").on_test(|context| context.respond_named("(0,3,4)")).on_execute(|context| {
        context.respond_named(match context.modem.get_call().map(|call| call.status) {
            None => 0,
            Some(CallStatus::Incoming) => 3,
            Some(_) => 4,
        })
    }),
    CommandSpec::new("+CEER").on_execute(|context| context.respond_named("No cause information available")),
    CommandSpec::new("+VTS").on_set(|context| match context.modem.get_call().map(|call| call.status) {
        Some(CallStatus::Active) => Ok(ControlFlow::Continue),
        _ => Err(OPERATION_NOT_ALLOWED),
    }),
    CommandSpec::stored("+VTD", &[Range(0, 255)]).with_defaults(&[1]),
    CommandSpec::stored("+CRC", &[Range(0, 1)]),
    CommandSpec::stored("+CVHU", &[Range(0, 2)]),
    CommandSpec::stored("+CSTA", &[Values(&[129, 145, 161, 177])]).with_defaults(&[129]),
    CommandSpec::stored("+CMOD", &[Range(0, 3)]),
    CommandSpec::stored("+CLIP", &[Range(0, 1)]).on_read(report_provisioned_service),
    CommandSpec::stored("+COLP", &[Range(0, 1)]).on_read(report_provisioned_service),
    CommandSpec::stored("+CLIR", &[Range(0, 2)])
        .on_read(|context| context.respond_named(format!("{},4", context.get_stored_value(0)))),
    CommandSpec::stored("+CCWA", &[Range(0, 1)]),
    CommandSpec::accepted("+CCFC"),
    CommandSpec::textual("+CBST", "7,0,1"),
    CommandSpec::textual("+CRLP", "61,61,48,6"),
    CommandSpec::stored("+CSSN", &[Range(0, 1), Range(0, 1)]),
    CommandSpec::stored("+CMUT", &[Range(0, 1)]),
    CommandSpec::stored("+CUSD", &[Range(0, 2)])
        .with_unlisted_parameters(&[Range(0, 2), Unchecked, Range(0, 255)])
        .on_set(handle_ussd_command)
        .on_read(|context| context.respond_named(context.get_stored_value(0)))
        .on_test(|context| context.respond_named("(0-2)")),
];

pub fn hang_up(context: &mut Context<'_, '_>) -> CommandResult {
    context.modem.end_call(context.now, CallEnd::LocalHangUp);
    Ok(ControlFlow::Continue)
}

fn report_no_carrier(context: &mut Context<'_, '_>) -> CommandResult {
    context.modem.write_result_code(context.now, b"NO CARRIER");
    Ok(ControlFlow::Stop)
}

/// `D<dial string>[;]`, or `DL` to redial. Without the semicolon it is a data call, which the simulator does not connect.
fn dial_string(context: &mut Context<'_, '_>) -> CommandResult {
    if let [b'L' | b'l'] | [b'L' | b'l', b';'] = context.arguments.get_whole_text() {
        let number = context.modem.get_last_dialled_number().ok_or(OPERATION_NOT_ALLOWED)?;
        context.modem.dial_number(context.now, number, context.recorder);
        return Ok(ControlFlow::Stop);
    }
    let Some(dial_string) = context.arguments.get_whole_text().strip_suffix(b";") else {
        return report_no_carrier(context);
    };
    // The modifiers of V.250 6.3.1 and TS 27.007 6.2, and punctuation, are not part of the number.
    let mut symbols = dial_string.to_vec();
    symbols.retain(|byte| !b"TPWIG,!@-()\"".contains(&byte.to_ascii_uppercase()));
    if let [b'*' | b'#', .., b'#'] = symbols[..] {
        context.modem.send_ussd_request(context.now, &symbols)?;
        return Ok(ControlFlow::Continue);
    }
    // `#31#` and `*31#` withhold and present the caller's number. Modules also ignore a repeated `+`.
    let digits = match &symbols[..] {
        [b'#' | b'*', b'3', b'1', b'#', digits @ ..] => digits,
        [b'+', b'+', ..] => &symbols[1..],
        digits => digits,
    };
    let number = Charset::Ira.decode_number(digits).ok_or(INVALID_DIAL_STRING)?;
    context.modem.dial_number(context.now, number, context.recorder);
    Ok(ControlFlow::Stop)
}

fn list_calls(context: &mut Context<'_, '_>) -> CommandResult {
    match context.modem.get_call().map(|call| call.format_listing()) {
        Some(listing) => context.respond(listing),
        None => Ok(ControlFlow::Continue),
    }
}

/// Reports the presentation mode, and that the network provides the service.
fn report_provisioned_service(context: &mut Context<'_, '_>) -> CommandResult {
    context.respond_named(format!("{},1", context.get_stored_value(0)))
}

/// `+CUSD=[<n>[,<str>[,<dcs>]]]`. An `<n>` of 2 cancels the session.
fn handle_ussd_command(context: &mut Context<'_, '_>) -> CommandResult {
    match context.arguments.get_number(0) {
        Some(2) => context.modem.cancel_ussd_session(),
        Some(mode) => context.modem.settings.store_parameters(context.spec.name, vec![mode], context.now),
        None => {}
    }
    if let Some(request) = context.arguments.get_text(1).filter(|_| context.get_mode() != 2) {
        context.modem.send_ussd_request(context.now, request)?;
    }
    Ok(ControlFlow::Continue)
}

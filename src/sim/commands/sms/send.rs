//! The commands of 3GPP TS 27.005 that send and store messages (clauses 3.5 and 4).

use std::ops::RangeInclusive;

use crate::base::time::Span;
use crate::config::profile::Parameter::Range;
use crate::protocol::at::Cause;
use crate::protocol::pdu::{Address, Submit};
use crate::sim::commands::spec::{CommandResult, CommandSpec, Context, ControlFlow};
use crate::sim::modem::{
    BodyFormat, INVALID_MEMORY_INDEX, INVALID_PDU_PARAMETER, INVALID_TEXT_PARAMETER, MessageContent, MessageStatus,
    StorageRole, TextSend,
};

/// The valid lengths of an SMS-SUBMIT.
const SUBMIT_OCTETS: RangeInclusive<u32> = 7..=164;
/// `+CMMS=1` reverts to 0 when no message is sent for this long.
const RELAY_LINK_TIMEOUT: Span = Span::secs(5);
const UNKNOWN_TYPE_OF_ADDRESS: u8 = 129;

pub const COMMANDS: &[CommandSpec] = &[
    CommandSpec::new("+CMGS").requiring_sim().on_set(send_message),
    CommandSpec::new("+CMSS").requiring_sim().on_set(send_stored_message),
    CommandSpec::new("+CMGW").requiring_sim().on_execute_or_set(store_message),
    CommandSpec::stored("+CMMS", &[Range(0, 2)]).on_read(report_relay_link_mode),
];

#[inline]
fn get_pdu_length(context: &Context<'_, '_>) -> Option<u32> {
    context.arguments.get_number(0).filter(|length| SUBMIT_OCTETS.contains(length))
}

/// `+CMGS=<length>` in PDU mode, `+CMGS=<da>[,<toda>]` in text mode.
fn send_message(context: &mut Context<'_, '_>) -> CommandResult {
    context.modem.sim_card.check_not_busy(context.now)?;
    let pdu_length = get_pdu_length(context);
    if !context.modem.settings.is_text_mode {
        context.modem.begin_pdu_send(context.now, pdu_length.ok_or(INVALID_PDU_PARAMETER)?, context.recorder);
    } else if context.arguments.has_quoted_string() || pdu_length.is_none() {
        let send = TextSend { recipient: context.parse_address(0)?, concat: None, command_name: context.spec.name };
        context.modem.begin_text_send(context.now, send, context.recorder);
    } else {
        context.modem.count_pdu_send_in_text_mode(context.now, context.recorder);
        return Err(INVALID_TEXT_PARAMETER);
    }
    Ok(ControlFlow::Stop)
}

/// `+CMGW=<length>[,<stat>]` in PDU mode, `+CMGW[=<da>[,<toda>[,<stat>]]]` in text mode.
fn store_message(context: &mut Context<'_, '_>) -> CommandResult {
    let (format, status_index) = if !context.modem.settings.is_text_mode {
        (BodyFormat::Pdu { length: get_pdu_length(context).ok_or(INVALID_PDU_PARAMETER)? }, 1)
    } else if context.arguments.get_text(0).is_some() {
        (BodyFormat::Text { recipient: context.parse_address(0)? }, 2)
    } else {
        (BodyFormat::Text { recipient: create_empty_address() }, 2)
    };
    let status = match context.arguments.get_text(status_index) {
        Some(argument) => context.parse_message_status(argument)?,
        None => MessageStatus::Unsent,
    };
    context.modem.begin_store_input(context.now, format, status);
    Ok(ControlFlow::Stop)
}

/// The recipient of a message that is stored without one.
fn create_empty_address() -> Address {
    Address::alphanumeric("").expect("an empty name is valid").with_toa(UNKNOWN_TYPE_OF_ADDRESS)
}

/// `+CMSS=<index>[,<da>[,<toda>]]`
fn send_stored_message(context: &mut Context<'_, '_>) -> CommandResult {
    context.modem.sim_card.check_not_busy(context.now)?;
    let index = context.arguments.get_number(0).ok_or(Cause::Error)?;
    let recipient = context.arguments.get_text(1).map(|_| context.parse_address(1)).transpose()?;
    let message = context.modem.storage.get_store(StorageRole::Write).get(&index).ok_or(INVALID_MEMORY_INDEX)?;
    let submit = match (&message.content, recipient) {
        (MessageContent::Outgoing(submit), Some(to)) => Submit { to, ..submit.clone() },
        (MessageContent::Outgoing(submit), None) if !submit.to.symbols().is_empty() => submit.clone(),
        (content, Some(to)) if let Some(data) = content.get_user_data() => Submit::new(to, data.clone()),
        _ => return Err(Cause::Cms(302)),
    };
    context.modem.submit_stored_message(context.now, index, &submit, context.recorder);
    Ok(ControlFlow::Stop)
}

fn report_relay_link_mode(context: &mut Context<'_, '_>) -> CommandResult {
    let last_submitted_at = context.modem.submission.last_submitted_at;
    if let Some(stored) = context.modem.settings.stored_parameters.get_mut(context.spec.name)
        && stored.values == [1]
        && context.now - stored.set_at.max(last_submitted_at) > RELAY_LINK_TIMEOUT
    {
        stored.values = vec![0];
    }
    context.respond_named(context.get_stored_value(0))
}

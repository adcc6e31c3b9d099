//! The vendors' text-mode commands for the parts of a concatenated message.

use crate::protocol::at::Cause;
use crate::protocol::pdu::{Address, Concat};
use crate::sim::commands::spec::{CommandResult, Context, ControlFlow};
use crate::sim::modem::{INVALID_TEXT_PARAMETER, TextSend};

const OPERATION_NOT_ALLOWED: Cause = Cause::Cms(302);

/// `<da>[,<toda>][,<reference>,<sequence>,<total>]`, as in Quectel's `+QCMGS` and SIMCom's `+CMGSEX`.
pub fn send_numbered_part(context: &mut Context<'_, '_>) -> CommandResult {
    let arguments = context.arguments;
    let argument_count = arguments.count_fields();
    let concat = match argument_count {
        1 | 2 => None,
        4 | 5 => {
            let get_number = |offset| arguments.get_number(argument_count - 3 + offset).ok_or(INVALID_TEXT_PARAMETER);
            let get_octet = |offset| u8::try_from(get_number(offset)?).or(Err(INVALID_TEXT_PARAMETER));
            let reference = u16::try_from(get_number(0)?).or(Err(INVALID_TEXT_PARAMETER))?;
            let concat = Concat { reference, sequence: get_octet(1)?, total: get_octet(2)?, wide: reference > 255 };
            // Zeros select a message of one part.
            (concat.sequence > 0 || concat.total > 0).then_some(concat)
        }
        _ => return Err(INVALID_TEXT_PARAMETER),
    };
    let recipient = if argument_count == 4 { context.parse_number(0)? } else { context.parse_address(0)? };
    begin_part_input(context, recipient, concat)
}

/// Writes the prompt. The result line has the command's name.
pub fn begin_part_input(context: &mut Context<'_, '_>, recipient: Address, concat: Option<Concat>) -> CommandResult {
    context.modem.sim_card.check_not_busy(context.now)?;
    if !context.modem.settings.is_text_mode {
        return Err(OPERATION_NOT_ALLOWED);
    }
    if concat.is_some_and(|concat| !concat.has_valid_sequence()) {
        return Err(INVALID_TEXT_PARAMETER);
    }
    let send = TextSend { recipient, concat, command_name: context.spec.name };
    context.modem.begin_text_send(context.now, send, context.recorder);
    Ok(ControlFlow::Stop)
}

/// Like `+CMGR` in text mode. For a part, `format_fields` gives the further header fields, with a leading comma.
pub fn read_numbered_part(context: &mut Context<'_, '_>, format_fields: fn(Concat) -> String) -> CommandResult {
    if !context.modem.settings.is_text_mode {
        return Err(OPERATION_NOT_ALLOWED);
    }
    let index = context.arguments.get_number(0).ok_or(Cause::Error)?;
    context.report_message_with_fields(index, Some(format_fields))
}

//! The commands of 3GPP TS 27.005 that indicate, acknowledge, read and delete messages (clauses 3.4, 3.5.4 and 4).

use strum::VariantArray;

use crate::config::profile::Parameter::{Range, Unchecked, Values};
use crate::protocol::at::Cause;
use crate::protocol::pdu::Concat;
use crate::sim::commands::spec::{CommandResult, CommandSpec, Context, ControlFlow, join_values};
use crate::sim::modem::{HeaderFormat, INVALID_MEMORY_INDEX, IndicationSettings, MessageStatus, StorageRole};

/// `<delflag>` N of `+CMGD` deletes the messages that have one of the first N statuses.
const DELETION_ORDER: [MessageStatus; 4] =
    [MessageStatus::Read, MessageStatus::Sent, MessageStatus::Unsent, MessageStatus::Unread];
/// The longest SMS-DELIVER-REPORT, in octets (TS 23.040 9.2.2.1a).
const ACKNOWLEDGEMENT_OCTETS_MAX: u32 = 164;

/// Vendors reuse this entry with other ranges.
pub const INDICATIONS: CommandSpec = CommandSpec::new("+CNMI")
    .requiring_sim()
    .with_parameters(&[Range(0, 2), Range(0, 3), Values(&[0, 2]), Range(0, 2), Values(&[0, 1])])
    .with_range_error(Cause::Cms(303))
    .on_set(set_indications)
    .on_read(|context| context.respond_named(context.modem.settings.indications));

pub const COMMANDS: &[CommandSpec] = &[
    INDICATIONS,
    CommandSpec::new("+CNMA")
        .requiring_sim()
        .with_unlisted_parameters(&[Range(0, 2), Range(0, ACKNOWLEDGEMENT_OCTETS_MAX)])
        .on_execute_or_set(acknowledge_message)
        .on_test(|context| match context.modem.settings.is_text_mode {
            true => Ok(ControlFlow::Continue),
            false => context.respond_named(context.spec.parameters[0]),
        }),
    // In both commands, a second argument of 1 leaves the status unchanged, as on a SIM800.
    CommandSpec::new("+CMGR").requiring_sim().with_unlisted_parameters(&[Unchecked, Range(0, 1)]).on_set(|context| {
        let index = context.arguments.get_number(0).ok_or(Cause::Error)?;
        context.report_message(index)
    }),
    CommandSpec::new("+CMGL")
        .requiring_sim()
        .with_unlisted_parameters(&[Unchecked, Range(0, 1)])
        .on_execute_or_set(list_messages)
        .on_test(list_statuses),
    CommandSpec::new("+CMGD")
        .requiring_sim()
        .with_unlisted_parameters(&[Range(0, u32::MAX), Range(0, DELETION_ORDER.len() as u32)])
        .on_set(delete_messages)
        .on_test(|context| {
            let indexes = join_values(context.modem.storage.get_store(StorageRole::Read).keys());
            context.respond_named(format!("({indexes}),{}", context.spec.parameters[1]))
        }),
];

fn set_indications(context: &mut Context<'_, '_>) -> CommandResult {
    let current = context.modem.settings.indications;
    let get_value = |index, current: u8| context.arguments.get_number(index).map_or(current, |value| value as u8);
    let indications = IndicationSettings {
        mode: get_value(0, current.mode),
        message_routing: get_value(1, current.message_routing),
        broadcast_routing: get_value(2, current.broadcast_routing),
        report_routing: get_value(3, current.report_routing),
        buffer_policy: get_value(4, current.buffer_policy),
    };
    context.modem.set_indications(context.now, indications);
    Ok(ControlFlow::Continue)
}

/// `+CNMA[=<n>[,<length>]]`. In PDU mode, a `<length>` above 0 is followed by a PDU that is entered as for `+CMGS`.
fn acknowledge_message(context: &mut Context<'_, '_>) -> CommandResult {
    let is_positive = context.get_mode() != 2;
    match context.arguments.get_number(1) {
        Some(length @ 1..) if !context.modem.settings.is_text_mode => {
            context.modem.begin_acknowledgement_input(context.now, is_positive, length)?;
            Ok(ControlFlow::Stop)
        }
        _ => {
            context.modem.acknowledge_message(context.now, is_positive)?;
            Ok(ControlFlow::Continue)
        }
    }
}

impl Context<'_, '_> {
    /// Responds as `+CMGR` does, under the command's own name.
    pub fn report_message(&mut self, index: u32) -> CommandResult {
        self.report_message_with_fields(index, None)
    }

    /// With `format_fields`, a part shows its concatenation header in the header line.
    pub(super) fn report_message_with_fields(
        &mut self,
        index: u32,
        format_fields: Option<fn(Concat) -> String>,
    ) -> CommandResult {
        let prefix = format!("{}: ", self.spec.name);
        let is_ok_if_empty = self.modem.get_vendor_spec().sms.reads_empty_slot_as_ok;
        match self.read_message(index, &prefix, HeaderFormat::Read, format_fields) {
            Some(text) => self.write_messages(&[text]),
            None if is_ok_if_empty && self.modem.storage.indexes.contains(&index) => Ok(ControlFlow::Continue),
            None => Err(INVALID_MEMORY_INDEX),
        }
    }

    fn read_message(
        &mut self,
        index: u32,
        prefix: &str,
        format: HeaderFormat,
        format_fields: Option<fn(Concat) -> String>,
    ) -> Option<Vec<u8>> {
        let marks_as_read = self.arguments.get_number(1) != Some(1);
        let message = self.modem.storage.read_message(index, marks_as_read)?;
        Some([prefix.as_bytes(), &self.modem.format_stored_message(&message, format, format_fields)].concat())
    }

    fn write_messages(&mut self, texts: &[Vec<u8>]) -> CommandResult {
        if self.modem.is_output_backlog_full() { Ok(ControlFlow::Continue) } else { self.respond_lines(texts) }
    }
}

fn list_messages(context: &mut Context<'_, '_>) -> CommandResult {
    let settings = &context.modem.settings;
    let all_keyword = if settings.is_text_mode { "ALL" } else { "4" };
    let status_filter = match context.arguments.get_text(0) {
        None => Some(MessageStatus::Unread),
        Some(argument) if settings.charset.matches_keyword(argument, all_keyword) => None,
        Some(argument) => Some(context.parse_message_status(argument)?),
    };
    let messages = context.modem.storage.get_store(StorageRole::Read).iter();
    let indexes: Vec<u32> = messages
        .filter(|(_, message)| status_filter.is_none_or(|status| message.status == status))
        .map(|(index, _)| *index)
        .collect();
    let mut texts = Vec::new();
    for index in indexes {
        texts.extend(context.read_message(index, &format!("+CMGL: {index},"), HeaderFormat::List, None));
        if context.modem.get_vendor_spec().sms.separates_listed_messages {
            context.write_messages(&std::mem::take(&mut texts))?;
        }
    }
    context.write_messages(&texts)
}

fn list_statuses(context: &mut Context<'_, '_>) -> CommandResult {
    if context.modem.settings.is_text_mode {
        let names = join_values(MessageStatus::VARIANTS.iter().map(|status| format!("\"{status}\"")));
        context.respond_named(format!("({names},\"ALL\")"))
    } else {
        context.respond_named(Range(0, MessageStatus::VARIANTS.len() as u32))
    }
}

/// `+CMGD=<index>[,<delflag>]`. A `<delflag>` above 0 selects by status, and `<index>` is ignored.
fn delete_messages(context: &mut Context<'_, '_>) -> CommandResult {
    let target_index = context.arguments.get_number(0);
    let flag = context.arguments.get_number(1).unwrap_or(0) as usize;
    let modem = &mut *context.modem;
    if target_index.is_none() && flag == 0 {
        return Err(Cause::Error);
    }
    if modem.behavior.deletion_is_unreliable && modem.rng.sample_one_in(2) {
        return Err(INVALID_MEMORY_INDEX);
    }
    if flag > 0 {
        modem
            .delete_messages(context.now, |_, status| DELETION_ORDER.iter().take(flag).any(|&listed| listed == status));
    } else if target_index >= Some(modem.storage.indexes.end) {
        return Err(INVALID_MEMORY_INDEX);
    } else {
        modem.delete_messages(context.now, |index, _| Some(index) == target_index);
    }
    Ok(ControlFlow::Continue)
}

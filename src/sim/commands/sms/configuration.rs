//! The configuration commands of 3GPP TS 27.005, clauses 3.2 and 3.3.

use strum::VariantNames;

use crate::config::profile::MessageStore;
use crate::config::profile::Parameter::{Keywords, Range, Unchecked, Values};
use crate::protocol::at::Cause;
use crate::sim::commands::spec::{CommandResult, CommandSpec, Context, ControlFlow, join_values};
use crate::sim::modem::{Charset, DEFAULT_SMSC_ADDRESS, INVALID_TEXT_PARAMETER, TextModeHeader};

const READABLE_STORES: &[&str] = <MessageStore as VariantNames>::VARIANTS;
/// All but the status report store, which is the last.
const WRITABLE_STORES: &[&str] = READABLE_STORES.split_at(MessageStore::StatusReports as usize).0;

/// Vendors reuse this entry with more names.
pub const PREFERRED_STORES: CommandSpec = CommandSpec::new("+CPMS")
    .requiring_sim()
    .with_parameters(&[Keywords(READABLE_STORES), Keywords(WRITABLE_STORES), Keywords(WRITABLE_STORES)])
    .with_range_error(Cause::Cms(302))
    .on_set(select_stores)
    .on_read(|context| {
        let storage = &context.modem.storage;
        let format_selection = |(store, alias): (MessageStore, Option<&str>)| {
            format!("\"{}\",{}", alias.unwrap_or(store.into()), storage.format_usage(store))
        };
        context.respond_named(join_values(storage.selection.into_iter().zip(storage.aliases).map(format_selection)))
    });

pub const COMMANDS: &[CommandSpec] = &[
    CommandSpec::new("+CSMS")
        .requiring_sim()
        .with_parameters(&[Values(&[0, 1])])
        .on_set(|context| {
            context.modem.settings.message_service = context.get_mode();
            context.respond_named("1,1,1")
        })
        .on_read(|context| context.respond_named(format!("{},1,1,1", context.modem.settings.message_service))),
    PREFERRED_STORES,
    CommandSpec::new("+CMGF")
        .with_parameters(&[Values(&[0, 1])])
        .on_set(|context| {
            context.modem.settings.is_text_mode = context.get_mode() == 1;
            Ok(ControlFlow::Continue)
        })
        .on_read(|context| {
            context.respond_bytes(&[if context.modem.settings.is_text_mode { b"+CMGF: 1" } else { b"+CMGF: 0" }])
        }),
    CommandSpec::new("+CSCA").requiring_sim().on_read(report_smsc_address).on_set(|context| {
        context.modem.settings.smsc_address = Some(context.parse_address(0).or(Err(INVALID_TEXT_PARAMETER))?);
        Ok(ControlFlow::Continue)
    }),
    CommandSpec::new("+CSMP")
        .with_unlisted_parameters(&[Range(0, 255), Unchecked, Range(0, 255), Range(0, 255)])
        .with_range_error(INVALID_TEXT_PARAMETER)
        .on_set(set_text_mode_header)
        .on_read(|context| context.respond_named(context.modem.settings.text_mode_header)),
    CommandSpec::textual("+CSCB", "0,\"\",\"\""),
    CommandSpec::new("+CSAS").requiring_sim().on_execute_or_set(|context| {
        context.modem.sim_card.saved_text_mode_header = Some(context.modem.settings.text_mode_header);
        Ok(ControlFlow::Continue)
    }),
    CommandSpec::new("+CRES").requiring_sim().on_execute_or_set(|context| {
        let saved_header = context.modem.sim_card.saved_text_mode_header;
        context.modem.settings.text_mode_header = saved_header.unwrap_or(TextModeHeader::FACTORY);
        Ok(ControlFlow::Continue)
    }),
    CommandSpec::new("+CSDH")
        .with_parameters(&[Values(&[0, 1])])
        .on_set(|context| {
            context.modem.settings.shows_header_details = context.get_mode() == 1;
            Ok(ControlFlow::Continue)
        })
        .on_read(|context| context.respond_named(u8::from(context.modem.settings.shows_header_details))),
];

fn select_stores(context: &mut Context<'_, '_>) -> CommandResult {
    for role_index in 0..context.modem.storage.selection.len() {
        if let Keywords(names) = context.spec.parameters[role_index]
            && let Some(name) = context.get_keyword_index(role_index).map(|name_index| names[name_index])
        {
            context.modem.storage.aliases[role_index] = Some(name);
            context.modem.storage.selection[role_index] = match name {
                "SM" | "SM_P" => MessageStore::Sim,
                "ME" | "ME_P" => MessageStore::Device,
                "SR" => MessageStore::StatusReports,
                // `MT` names all stores together, and stands here for the one that the module prefers.
                _ => context.modem.get_vendor_spec().defaults.store,
            };
        }
    }
    let storage = &context.modem.storage;
    context.respond_named(join_values(storage.selection.map(|store| storage.format_usage(store))))
}

fn report_smsc_address(context: &mut Context<'_, '_>) -> CommandResult {
    let settings = &context.modem.settings;
    if settings.smsc_address.is_none() && settings.charset == Charset::Ira {
        // Every simulated run reads the default address, so this path neither parses nor allocates.
        return context.respond_bytes(&[b"+CSCA: \"", DEFAULT_SMSC_ADDRESS.as_bytes(), b"\",145"]);
    }
    context.respond_named(context.modem.format_address(settings.get_smsc_address()))
}

fn set_text_mode_header(context: &mut Context<'_, '_>) -> CommandResult {
    let arguments = context.arguments;
    let header = &mut context.modem.settings.text_mode_header;
    let get_octet = |index, current: u8| arguments.get_number(index).map_or(current, |value| value as u8);
    let updated = TextModeHeader {
        first_octet: get_octet(0, header.first_octet),
        pid: get_octet(2, header.pid),
        dcs: get_octet(3, header.dcs),
        validity: header.validity,
    };
    *header = updated.validate_with_validity(arguments.get_text(1)).ok_or(INVALID_TEXT_PARAMETER)?;
    Ok(ControlFlow::Continue)
}

//! The SIM's phone book (3GPP TS 27.007 8.11 to 8.14), in which alarms keep their recipients.

use super::spec::{CommandResult, CommandSpec, Context, ControlFlow};
use crate::config::profile::Parameter::{self, Keywords, Range, Unchecked};
use crate::protocol::at::Cause;
use crate::sim::cme::{INVALID_CHARACTERS, INVALID_DIAL_STRING, INVALID_INDEX, MEMORY_FULL, TEXT_TOO_LONG};
use crate::sim::modem::PhoneBookEntry;

const CAPACITY: u32 = 250;
const NAME_CHARACTERS_MAX: usize = 14;
const INDEX: Parameter = Range(1, CAPACITY);

pub const COMMANDS: &[CommandSpec] = &[
    CommandSpec::new("+CPBS")
        .requiring_sim()
        .with_parameters(&[Keywords(&["SM"])])
        .on_set(|_| Ok(ControlFlow::Continue))
        .on_read(|context| {
            context.respond_named(format!("\"SM\",{},{CAPACITY}", context.modem.sim_card.phone_book.len()))
        }),
    CommandSpec::new("+CPBR")
        .requiring_sim()
        .with_unlisted_parameters(&[INDEX, INDEX])
        .with_range_error(INVALID_INDEX)
        .on_test(|context| context.respond_named(format!("{INDEX},20,{NAME_CHARACTERS_MAX}")))
        .on_set(|context| {
            let first_index = context.arguments.get_number(0).ok_or(INVALID_INDEX)?;
            let indexes = first_index..=context.arguments.get_number(1).unwrap_or(first_index);
            list_entries(context, |index, _| indexes.contains(&index))
        }),
    CommandSpec::new("+CPBF").requiring_sim().on_set(|context| {
        let prefix = decode_name(context, 0)?.to_lowercase();
        list_entries(context, |_, entry| entry.name.to_lowercase().starts_with(&prefix))
    }),
    CommandSpec::new("+CPBW")
        .requiring_sim()
        .with_unlisted_parameters(&[INDEX, Unchecked, Range(128, 255)])
        .with_range_error(INVALID_INDEX)
        .on_test(|context| context.respond_named(format!("{INDEX},20,(129,145),{NAME_CHARACTERS_MAX}")))
        .on_set(write_entry),
];

fn decode_name(context: &Context<'_, '_>, index: usize) -> Result<String, Cause> {
    let text = context.arguments.get_text(index).unwrap_or_default();
    context.modem.settings.charset.decode(text).ok_or(INVALID_CHARACTERS)
}

fn list_entries(context: &mut Context<'_, '_>, is_listed: impl Fn(u32, &PhoneBookEntry) -> bool) -> CommandResult {
    let modem = &*context.modem;
    let format_entry = |(index, entry): (&u32, &PhoneBookEntry)| {
        let head = format!("{}: {index},{},\"", context.spec.name, modem.format_address(entry.number));
        [head.as_bytes(), &modem.settings.charset.encode(&entry.name), b"\""].concat()
    };
    let entries = modem.sim_card.phone_book.iter().filter(|(index, entry)| is_listed(**index, entry));
    let lines: Vec<_> = entries.map(format_entry).collect();
    context.respond_lines(&lines)
}

/// `+CPBW=[<index>][,<number>[,<type>[,<text>]]]`. An index alone deletes its entry.
fn write_entry(context: &mut Context<'_, '_>) -> CommandResult {
    let index = context.arguments.get_number(0);
    if context.arguments.get_text(1).is_none() {
        context.modem.sim_card.phone_book.remove(&index.ok_or(INVALID_INDEX)?);
        return Ok(ControlFlow::Continue);
    }
    let number = context.parse_address(1).or(Err(INVALID_DIAL_STRING))?;
    let name = decode_name(context, 3)?;
    if name.chars().count() > NAME_CHARACTERS_MAX {
        return Err(TEXT_TOO_LONG);
    }
    let phone_book = &mut context.modem.sim_card.phone_book;
    let index = index.or_else(|| (1..=CAPACITY).find(|index| !phone_book.contains_key(index))).ok_or(MEMORY_FULL)?;
    phone_book.insert(index, PhoneBookEntry { number, name });
    Ok(ControlFlow::Continue)
}

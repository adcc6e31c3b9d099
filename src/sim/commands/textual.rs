//! Commands that are pure data: they are accepted, give a constant response, or read back their argument text.

use super::spec::{CommandResult, CommandSpec, Context, ControlFlow, accept_command};
use crate::protocol::at::split_fields;
use crate::sim::cme::MEMORY_FULL;

/// The number of rows that one keyed setting stores.
const ROWS_MAX: usize = 64;

/// Defines a table of commands that succeed in every form and have no effect.
macro_rules! define_accepted {
    ($($name:literal),+ $(,)?) => {
        &[$($crate::sim::commands::spec::CommandSpec::accepted($name)),+]
    };
}

/// Defines a table of `CommandSpec::textual` settings from pairs of name and default.
macro_rules! define_settings {
    ($($name:literal: $default:expr),+ $(,)?) => {
        &[$($crate::sim::commands::spec::CommandSpec::textual($name, $default)),+]
    };
}

/// Defines a table of `CommandSpec::constant` queries from pairs of name and value.
macro_rules! define_constants {
    ($($name:literal: $value:expr),+ $(,)?) => {
        &[$($crate::sim::commands::spec::CommandSpec::constant($name, $value)),+]
    };
}

pub(super) use {define_accepted, define_constants, define_settings};

impl CommandSpec {
    pub const fn accepted(name: &'static str) -> CommandSpec {
        CommandSpec::new(name).on_execute_or_set(accept_command).on_read(accept_command)
    }

    /// A query that responds `NAME: value` when it is executed or read. Its set form has no effect.
    pub const fn constant(name: &'static str, value: &'static str) -> CommandSpec {
        let spec = CommandSpec { text: value, ..CommandSpec::accepted(name) };
        spec.on_execute(report_constant).on_read(report_constant)
    }

    /// A setting with no effect, whose arguments are read back unchecked. It survives a restart.
    pub const fn textual(name: &'static str, default: &'static str) -> CommandSpec {
        CommandSpec { text: default, ..CommandSpec::new(name) }.on_read(report_rows).on_set(|context| {
            let text = context.arguments.get_whole_text().to_vec();
            context.modem.settings.textual_parameters.insert(context.spec.name, vec![text]);
            Ok(ControlFlow::Continue)
        })
    }

    /// Like `textual`, with one row for each value of the first argument. That argument alone queries its row.
    /// `defaults` has one row per line.
    pub const fn keyed(name: &'static str, defaults: &'static str) -> CommandSpec {
        CommandSpec::textual(name, defaults).on_set(|context| match context.arguments.has_several() {
            true => store_row(context),
            false => report_row(context),
        })
    }
}

pub fn report_constant(context: &mut Context<'_, '_>) -> CommandResult {
    context.respond_named(context.spec.text)
}

fn get_rows(context: &Context<'_, '_>) -> Vec<Vec<u8>> {
    let stored = context.modem.settings.textual_parameters.get(context.spec.name);
    stored.cloned().unwrap_or_else(|| context.spec.text.lines().map(Vec::from).collect())
}

/// Whether `row` starts with the command's first argument.
fn has_same_key(context: &Context<'_, '_>, row: &[u8]) -> bool {
    split_fields(row)
        .next()
        .zip(context.arguments.get_text(0))
        .is_some_and(|(key, text)| key.eq_ignore_ascii_case(text))
}

fn report_rows(context: &mut Context<'_, '_>) -> CommandResult {
    let lines: Vec<_> =
        get_rows(context).iter().map(|row| [context.spec.name.as_bytes(), b": ", row].concat()).collect();
    context.respond_lines(&lines)
}

/// A row that was never set and has no default reads as 0.
fn report_row(context: &mut Context<'_, '_>) -> CommandResult {
    let row = get_rows(context).into_iter().find(|row| has_same_key(context, row));
    let row = row.unwrap_or_else(|| [context.arguments.get_whole_text(), b",0"].concat());
    context.respond_bytes(&[context.spec.name.as_bytes(), b": ", &row])
}

/// Replaces the row that has the command's first argument. With no further argument, it removes that row.
pub fn store_row(context: &mut Context<'_, '_>) -> CommandResult {
    let mut rows = get_rows(context);
    rows.retain(|row| !has_same_key(context, row));
    if rows.len() >= ROWS_MAX {
        return Err(MEMORY_FULL);
    }
    rows.extend(context.arguments.has_several().then(|| context.arguments.get_whole_text().to_vec()));
    rows.sort();
    context.modem.settings.textual_parameters.insert(context.spec.name, rows);
    Ok(ControlFlow::Continue)
}

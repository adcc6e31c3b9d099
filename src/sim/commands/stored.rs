//! Commands whose numeric arguments are stored and read back, with no field of their own in `Settings`.

use super::spec::{CommandResult, CommandSpec, Context, ControlFlow, join_values};
use crate::config::profile::Parameter;

impl CommandSpec {
    /// A command that stores its arguments until the next restart, and reports them when it is read.
    pub const fn stored(name: &'static str, parameters: &'static [Parameter]) -> CommandSpec {
        CommandSpec::new(name).with_parameters(parameters).on_set(store_arguments).on_read(report_stored_values)
    }

    pub const fn with_defaults(self, defaults: &'static [u32]) -> CommandSpec {
        CommandSpec { defaults, ..self }
    }
}

impl Context<'_, '_> {
    /// The current value of the command's parameter at `index`.
    pub fn get_stored_value(&self, index: usize) -> u32 {
        let stored = self.modem.settings.stored_parameters.get(self.spec.name);
        let values = stored.map_or(self.spec.defaults, |stored| &stored.values);
        values.get(index).copied().unwrap_or(0)
    }
}

/// An omitted argument keeps its value.
pub fn store_arguments(context: &mut Context<'_, '_>) -> CommandResult {
    let get_value = |index| context.arguments.get_number(index).unwrap_or_else(|| context.get_stored_value(index));
    let values = (0..context.spec.parameters.len()).map(get_value).collect();
    context.modem.settings.store_parameters(context.spec.name, values, context.now);
    Ok(ControlFlow::Continue)
}

fn report_stored_values(context: &mut Context<'_, '_>) -> CommandResult {
    let values = (0..context.spec.parameters.len()).map(|index| context.get_stored_value(index));
    context.respond_named(join_values(values))
}

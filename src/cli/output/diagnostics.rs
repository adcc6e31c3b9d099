//! Diagnostic output from `tracing`, enabled by an environment variable.

use anyhow::{Context, Result};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

/// Holds a level such as `debug`, or directives such as `gsmrig::daemon=debug,warn`.
const FILTER_VARIABLE: &str = "GSMRIG_LOG";

/// Writes `tracing` events to standard error if `$GSMRIG_LOG` is set.
pub fn install_subscriber() -> Result<()> {
    let Some(directives) = std::env::var_os(FILTER_VARIABLE).filter(|value| !value.is_empty()) else {
        return Ok(());
    };
    let filter: Targets = directives
        .to_string_lossy()
        .parse()
        .with_context(|| format!("${FILTER_VARIABLE} must be a filter such as `debug` or `gsmrig::daemon=debug`"))?;
    let output_layer = tracing_subscriber::fmt::layer().with_writer(std::io::stderr);
    Ok(tracing_subscriber::registry().with(output_layer).with(filter).try_init()?)
}

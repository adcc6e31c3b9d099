//! Results, progress and diagnostics on the terminal.

pub mod diagnostics;
pub mod external_progress;
mod terminal;

pub use terminal::{Progress, Terminal};

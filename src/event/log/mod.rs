//! The log: a self-contained, append-only JSON Lines file. `docs/logs.md` describes the format.

mod checksum;
mod declared_messages;
mod entry;
mod footer;
mod header;
mod header_reader;
mod line;
mod reader;
mod spool;
mod writer;

pub use footer::LogFooter;
pub use header::{BUILD_ID, ImportSource, Kind, LogHeader, SourceFormat};
pub use line::to_json;
pub use reader::LogReader;
pub use spool::LogSpool;
pub use writer::LogWriter;

/// The version of the log format.
pub const FORMAT_VERSION: u32 = 1;
/// Terminates a line that a crash truncated, so that more lines can be appended. Readers skip such a line.
pub const TRUNCATED_LINE_MARKER: &[u8] = b" [cut]\n";

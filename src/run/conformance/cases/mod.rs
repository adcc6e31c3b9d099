//! The tests, in the order in which they run. `docs/check.md` lists them.
//!
//! Each starts with echo off, verbose results, `+CMEE=1` and PDU mode, and registers a command that restores each
//! setting that it changes.
//! None may read, list or delete messages, or save, reset or load a profile.

mod command_line;
mod general;
mod sending;
mod sms;

pub use sending::make_test_messages;
pub(super) use sending::open_and_cancel_prompt;

use super::{ConformanceTest, ModemUnderTest, TestFailure};
use crate::protocol::at::list_contains;

pub(super) fn list_tests() -> impl Iterator<Item = &'static ConformanceTest> {
    [command_line::TESTS, general::TESTS, sms::TESTS, sending::TESTS].into_iter().flatten()
}

/// Requires the read command of `name` to return a value that matches `pattern`.
fn read_value(modem: &mut ModemUnderTest<'_>, name: &str, pattern: &str) -> Result<String, TestFailure> {
    modem.run_command(&format!("AT{name}?")).require_value(name, pattern)
}

/// Requires the test command of `name` to return lists that match `pattern`.
fn read_supported_values(modem: &mut ModemUnderTest<'_>, name: &str, pattern: &str) -> Result<String, TestFailure> {
    modem.run_command(&format!("AT{name}=?")).require_value(name, pattern)
}

/// Whether a list such as `(0,2-4)` includes `value`.
fn includes_value(list: &str, value: u32) -> bool {
    list_contains(list.trim_matches(['(', ')']).as_bytes(), value)
}

fn skip_test<T>(reason: &str) -> Result<T, TestFailure> {
    Err(TestFailure::Skip(reason.to_owned()))
}

//! Renders pages in headless Chromium.

use std::process::{Command, Stdio};

use crate::support::{CommandOutput, TempWorkspace};

const FLAGS: &str = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking \
    --disable-component-update --disable-sync --dump-dom";

/// Returns the DOM after the page has loaded.
pub fn render_dom(workspace: &TempWorkspace, url: &str, flags: &[&str]) -> String {
    let profile = tempfile::tempdir_in(workspace.get_directory()).unwrap();
    let mut chromium = Command::new("chromium");
    chromium.args(FLAGS.split_whitespace()).arg(format!("--user-data-dir={}", profile.path().display()));
    // Its sandbox refuses to start as root.
    chromium.args(rustix::process::geteuid().is_root().then_some("--no-sandbox"));
    CommandOutput::from(chromium.args(flags).arg(url).stdin(Stdio::null()).output().unwrap()).assert_exit_code(0).stdout
}

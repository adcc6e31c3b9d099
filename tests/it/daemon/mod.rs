//! `gsmrig daemon` and `gsmrig status`, and a handle on a daemon that runs in the background.

mod bench;
mod crashes;
mod disk_use;
mod hooks;
mod named_modems;
mod page;
mod service;
mod simulated;

use std::fs::{self, File};
use std::process::{Child, Command, Output};

use rustix::process::Signal;
use serde_json::Value;

use crate::modem::OWN_NUMBER;
use crate::support::{CommandOutput, TempWorkspace, poll_until, send_signal};

/// A daemon in the background, which is killed on drop.
struct DaemonProcess<'a> {
    workspace: &'a TempWorkspace,
    child: Child,
}

impl<'a> DaemonProcess<'a> {
    fn start(workspace: &'a TempWorkspace, arguments: &str) -> DaemonProcess<'a> {
        DaemonProcess::spawn(workspace, &mut workspace.make_gsmrig_command(&format!("daemon {arguments}")))
    }

    fn spawn(workspace: &'a TempWorkspace, command: &mut Command) -> DaemonProcess<'a> {
        let [stdout, stderr] = ["stdout", "stderr"].map(|name| File::create(workspace.get_path(name)).unwrap());
        DaemonProcess { workspace, child: command.stdout(stdout).stderr(stderr).spawn().unwrap() }
    }

    fn read_output(&self) -> String {
        self.workspace.read_file("stdout") + &self.workspace.read_file("stderr")
    }

    #[track_caller]
    fn wait_until<T>(&self, poll: impl FnMut() -> Option<T>) -> T {
        let Some(value) = poll_until(poll) else {
            panic!("timed out; the daemon printed:\n{:.4000}", self.read_output())
        };
        value
    }

    #[track_caller]
    fn wait_for_output(&self, text: &str, count: usize) {
        self.wait_until(|| (self.read_output().matches(text).count() >= count).then_some(()));
    }

    /// Polls `gsmrig status --json` until `is_expected` accepts its output.
    #[track_caller]
    fn wait_for_status(&self, is_expected: impl Fn(&Value) -> bool) -> Value {
        self.wait_until(|| Some(self.workspace.run_command("status --json").parse_json()).filter(&is_expected))
    }

    fn send_signal(&self, signal: Signal) {
        send_signal(&self.child, signal);
    }

    fn stop(self) -> CommandOutput {
        self.send_signal(Signal::TERM);
        self.wait_for_exit()
    }

    fn wait_for_exit(mut self) -> CommandOutput {
        let status = self.child.wait().unwrap();
        let [stdout, stderr] = ["stdout", "stderr"].map(|name| self.workspace.read_file(name).into_bytes());
        Output { status, stdout, stderr }.into()
    }
}

impl Drop for DaemonProcess<'_> {
    fn drop(&mut self) {
        _ = self.child.kill().and_then(|()| self.child.wait());
    }
}

/// Writes `rig.toml`. `guard` and `daemon` are lines for those tables.
fn write_rig(workspace: &TempWorkspace, port: &str, guard: &str, daemon: &str) {
    let modem = format!("[modem]\nport = {port:?}\ncommand_gap = \"0s\"");
    workspace.write_file(
        "rig.toml",
        format!("{modem}\n[guard]\nrecipients = [{OWN_NUMBER:?}]\n{guard}\n[daemon]\n{daemon}\n"),
    );
}

/// Returns the files under `runs/` whose names end with `suffix`, oldest first.
fn list_files(workspace: &TempWorkspace, suffix: &str) -> Vec<String> {
    let entries = fs::read_dir(workspace.get_path("runs")).into_iter().flatten();
    let names = entries.map(|entry| format!("runs/{}", entry.unwrap().file_name().display()));
    let mut names: Vec<String> = names.filter(|name| name.ends_with(suffix)).collect();
    names.sort();
    names
}

fn list_logs(workspace: &TempWorkspace) -> Vec<String> {
    list_files(workspace, ".daemon.jsonl")
}

/// Returns the last line of each log.
fn read_summaries(workspace: &TempWorkspace) -> Vec<Value> {
    list_logs(workspace).iter().map(|log| workspace.read_log_lines(log).pop().unwrap()).collect()
}

fn read_profile_names(workspace: &TempWorkspace) -> Vec<String> {
    read_summaries(workspace).iter().map(|summary| summary["profile"].as_str().unwrap().to_owned()).collect()
}

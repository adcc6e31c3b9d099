//! External senders. Most are shell scripts, so that their tests need nothing installed.

#[cfg(virtual_time)]
mod arduino;
mod board;
#[cfg(virtual_time)]
mod chosen_messages;
#[cfg(virtual_time)]
mod control;
mod crashes;
#[cfg(virtual_time)]
mod determinism;
#[cfg(virtual_time)]
mod gateway;
#[cfg(virtual_time)]
mod inbound;
mod json_protocol;
#[cfg(virtual_time)]
mod programs;
mod target_files;
#[cfg(virtual_time)]
mod virtual_time;

use std::fs;
use std::path::Path;

use rustix::process::Pid;
use serde_json::Value;

use crate::support::{CommandOutput, TempWorkspace};

/// `submit N` sends the text "mN" to +447700900123 once, and `each` calls `send N` for every message.
const MODEM_FUNCTIONS: &str = r#"
exec 3<>"$GSMRIG_PORT"
result() { while read -r line <&3; do case $line in OK*) return 0;; *ERROR*) return 1;; esac; done; }
ask() { printf '%s\r' "$1" >&3; result; }
submit() { printf 'AT+CMGS=17\r' >&3; read -r _ <&3; printf '0001000C91447700091032000804006D003%s\032' "$1" >&3; result; }
claim() { echo "{\"id\":$1,\"state\":\"$2\"}"; }
each() { while read -r request; do id=${request#*:}; text=${request##*\"m}; id=${id%%,*}; send "${text%%\"*}"; done; }
ask 'ATE0+CMEE=1;+CMGF=0'
"#;
const CORRECT_SENDER: &str =
    "send() { if submit $1 || submit $1; then claim $id sent; else claim $id failed; fi; }; each";
const FALSE_SENT_SENDER: &str = "send() { submit $1; claim $id sent; }; each";
const FAST_CASE_HEADER: &str = "seed = 1\n[profile]\nsend = { latency = \"10ms\" }\n";

/// Creates a directory with `sender.sh`, and with `case.toml`, which has one message for each list of faults.
fn create_workspace(script: &str, faults: &[&str]) -> TempWorkspace {
    let workspace = TempWorkspace::new();
    let format_message =
        |(number, faults)| format!("[[message]]\nto = \"+447700900123\"\ntext = \"m{number}\"\nfaults = [{faults}]\n");
    let messages: String = (1..).zip(faults).map(format_message).collect();
    workspace.write_file("case.toml", FAST_CASE_HEADER.to_owned() + &messages);
    workspace.write_file("sender.sh", format!("{MODEM_FUNCTIONS}\n{script}\n"));
    workspace
}

fn run_sender_script(workspace: &TempWorkspace, flags: &str) -> CommandOutput {
    workspace.run_command(&format!("run --json --scenario case.toml {flags} -- sh sender.sh"))
}

fn get_failed_properties(summary: &Value) -> Vec<&str> {
    let mut properties: Vec<_> = summary["violations"]
        .as_array()
        .unwrap()
        .iter()
        .map(|violation| violation["property"].as_str().unwrap())
        .collect();
    properties.dedup();
    properties
}

fn get_outcomes(workspace: &TempWorkspace, log: &str) -> Vec<Value> {
    workspace.read_events(log, "submission").iter().map(|event| event["outcome"].clone()).collect()
}

/// Returns the quoted absolute form of `path`, which is relative to the repository.
#[cfg(virtual_time)]
fn quote_repository_path(path: &str) -> String {
    shlex::try_quote(&format!("{}/{path}", env!("CARGO_MANIFEST_DIR"))).unwrap().into_owned()
}

/// Returns the processes of senders that run in `workspace`.
fn find_processes(workspace: &TempWorkspace) -> Vec<Pid> {
    let is_sender = |path: &Path| {
        fs::read_link(path.join("cwd")).is_ok_and(|directory| workspace.get_path("") == directory)
            && fs::read(path.join("environ")).is_ok_and(|block| memchr::memmem::find(&block, b"GSMRIG_DIR=").is_some())
    };
    let entries = fs::read_dir("/proc").unwrap().flatten().filter(|entry| is_sender(&entry.path()));
    entries.filter_map(|entry| Pid::from_raw(entry.file_name().to_str()?.parse().ok()?)).collect()
}

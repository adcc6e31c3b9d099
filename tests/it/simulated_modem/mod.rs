//! The simulated modem's wire protocol, tested with literal AT commands and responses.

mod command_line;
mod command_tables;
mod indications;
mod overrides;
mod quirks;
mod services;
mod start_up;
mod storage;
mod text_mode;
mod vendors;

use crate::served::{Client, OK, ServeProcess, encode_submission};

const SEND: &str = "AT+CMGS=\"+447700900123\"\r";
const TO_IN_UCS2: &str = "002B003400340037003700300030003900300030003100320033";
const INVALID_TEXT_PARAMETER: &str = "|+CMS ERROR: 305|";

fn start_in_text_mode(flags: &str) -> (ServeProcess, Client) {
    let served = ServeProcess::start_with_profile("", flags);
    let mut client = served.connect_configured();
    client.send_command("AT+CMGF=1\r", OK);
    (served, client)
}

/// Returns the texts that the network has received.
fn stop_and_get_texts(mut served: ServeProcess) -> Vec<String> {
    served.stop();
    let submissions = served.workspace.read_events("log.jsonl", "submission");
    submissions.iter().map(|event| event["stray"]["text"].as_str().unwrap().to_owned()).collect()
}

/// `tables` is more TOML for the profile, which continues its `[modem]` table.
fn serve_with_quirk(quirk: &str, tables: &str, flags: &str) -> ServeProcess {
    ServeProcess::start_with_profile(&format!("[modem]\nquirks = [\"{quirk}\"]\n{tables}"), flags)
}

fn connect_with_quirk(quirk: &str) -> (ServeProcess, Client) {
    let served = serve_with_quirk(quirk, "", "");
    let client = served.connect_configured();
    (served, client)
}

/// Returns the command and the body that send a short text.
fn create_pdu() -> (String, String) {
    encode_submission("hello", None, |_| {})
}

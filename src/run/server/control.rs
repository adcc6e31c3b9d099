//! The protocol of the control socket: one JSON request per line, and one JSON response to each.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde_json::{Value, json};

use crate::base::limits;
use crate::base::time::{Span, Time};
use crate::checker::recorder::Recorder;
use crate::config::profile::{IncomingCall, Outcome};
use crate::config::scenario::IncomingMessage;
use crate::event::{Event, OUTAGE_COMMAND, Side};
use crate::host::line_socket::{LineSocket, OverlongLine};
use crate::sim::{PowerInput, SimModem};

#[derive(Debug, thiserror::Error)]
pub enum ControlSocketError {
    #[error("{} already exists and is never replaced: remove it, or choose another path", .0.display())]
    Exists(PathBuf),
    #[error("cannot create the control socket {}: {cause}", path.display())]
    Unavailable { path: PathBuf, cause: std::io::Error },
}

pub fn open_control_socket(path: &Path) -> Result<LineSocket, ControlSocketError> {
    LineSocket::bind(path).map_err(|cause| match cause.kind() {
        ErrorKind::AddrInUse => ControlSocketError::Exists(path.to_owned()),
        _ => ControlSocketError::Unavailable { path: path.to_owned(), cause },
    })
}

#[derive(Deserialize)]
#[serde(tag = "command", rename_all = "kebab-case", deny_unknown_fields)]
#[serde(expecting = r#"an object such as {"command":"reset"}"#)]
enum ControlRequest {
    Reset {},
    Power {
        state: PowerState,
    },
    Faults {
        outcomes: Vec<Outcome>,
    },
    Outage {
        lasts: Span,
    },
    Incoming(IncomingMessage),
    Call(IncomingCall),
    Network {
        #[serde(default)]
        since: u64,
    },
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
enum PowerState {
    On,
    Off,
    Toggle,
}

#[derive(Debug, thiserror::Error)]
enum RequestError {
    #[error("the request is over the limit of {} KiB", limits::INCOMING_LINE_BYTES >> 10)]
    TooLong,
    #[error("invalid request: {0}")]
    Invalid(#[from] serde_json::Error),
    #[error("`{0}` kills the sender, so only a profile or a scenario of `gsmrig run` can list it")]
    Crash(Outcome),
    #[error("`outcomes` would exceed the limit of {} pending faults", limits::INJECTED_FAULTS)]
    TooManyFaults,
    #[error("{} inbound parts are not delivered yet, which is the limit", limits::HELD_PARTS / 2)]
    TooManyParts,
    #[error("{} calls are scheduled, which is the limit", limits::CALLS)]
    TooManyCalls,
}

/// Executes the request in `line`, and appends its response to `output`.
pub(super) fn handle_request(
    now: Time,
    line: Result<&[u8], OverlongLine>,
    modem: &mut SimModem<'_>,
    recorder: &mut Recorder,
    output: &mut Vec<u8>,
) {
    let result = parse_request(line).and_then(|request| execute_request(now, request, modem, recorder));
    let response = result.unwrap_or_else(|error| json!({ "ok": false, "error": error.to_string() }));
    output.extend_from_slice(response.to_string().as_bytes());
}

fn parse_request(line: Result<&[u8], OverlongLine>) -> Result<ControlRequest, RequestError> {
    let line = line.or(Err(RequestError::TooLong))?;
    Ok(serde_json::from_slice(line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line))?)
}

fn execute_request(
    now: Time,
    request: ControlRequest,
    modem: &mut SimModem<'_>,
    recorder: &mut Recorder,
) -> Result<Value, RequestError> {
    let mut record_request = |command: &str, lasts: Option<Span>| {
        recorder.record_event(now, Side::Sim, Event::Control { command: command.to_owned(), lasts });
    };
    match request {
        ControlRequest::Reset {} => record_request("reset", modem.apply_power_input(now, PowerInput::Reset)),
        ControlRequest::Power { state } => {
            let (command, input) = match state {
                PowerState::On => ("power on", PowerInput::On),
                PowerState::Toggle if !modem.is_powered() => ("power on", PowerInput::On),
                PowerState::Off | PowerState::Toggle => ("power off", PowerInput::Off),
            };
            record_request(command, modem.apply_power_input(now, input));
        }
        ControlRequest::Outage { lasts } => {
            modem.start_outage(now, now + lasts);
            record_request(OUTAGE_COMMAND, Some(lasts));
        }
        ControlRequest::Faults { outcomes }
            if let Some(&crash) = outcomes.iter().find(|outcome| outcome.is_crash()) =>
        {
            return Err(RequestError::Crash(crash));
        }
        ControlRequest::Faults { outcomes } => {
            if !modem.inject_outcomes(&outcomes) {
                return Err(RequestError::TooManyFaults);
            }
        }
        ControlRequest::Incoming(_) if modem.count_undelivered_parts() >= limits::HELD_PARTS / 2 => {
            return Err(RequestError::TooManyParts);
        }
        ControlRequest::Incoming(message) => modem.inject_message(now + message.at, &message),
        ControlRequest::Call(call) => {
            if !modem.inject_call(now + call.at, call) {
                return Err(RequestError::TooManyCalls);
            }
        }
        ControlRequest::Network { since } => {
            let journal = modem.open_journal();
            return Ok(json!({
                "ok": true,
                "messages": journal.list_messages(since),
                "total": journal.count_messages(),
                "incomplete": journal.count_incomplete_messages(),
                "calls": journal.get_calls(),
            }));
        }
    }
    Ok(json!({ "ok": true }))
}

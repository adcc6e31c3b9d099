//! The scripted modem's default behaviour, and the state that tests assert on.

use std::collections::{BTreeMap, VecDeque};
use std::time::{Duration, Instant};

use gsmrig::pdu::{Alphabet, Deliver, StatusReport, Submit, Timestamp, UserData};

use super::{Action, ERROR, IMEI, IMSI, OK, OWN_NUMBER, OnCommand, OnSubmission, write_output};

const FACTORY_SETTINGS: [(&str, &str); 8] = [
    ("+CFUN", "1"),
    ("E", "1"),
    ("+CMEE", "0"),
    ("+CMGF", "1"),
    ("+CNMI", "0,0,0,0,0"),
    ("+CSMS", "0"),
    ("+CSCS", "\"IRA\""),
    ("+CPMS", "\"SM\""),
];

/// A part that was submitted with Ctrl-Z.
#[derive(Clone, Debug)]
pub struct Submission {
    pub pdu: Submit,
    pub to: String,
    pub text: String,
    pub reference: u8,
    pub accepted: bool,
    pub at: Instant,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Stored {
    pub hex: String,
    pub read: bool,
}

#[derive(Clone, Debug, Default)]
pub struct State {
    pub commands: Vec<String>,
    pub submissions: Vec<Submission>,
    /// Bodies that were ended with Ctrl-Z but were not a PDU of the declared length.
    pub malformed: Vec<String>,
    /// Each value as it was written, by command name. `E` is the echo.
    pub settings: BTreeMap<&'static str, String>,
    pub store: BTreeMap<usize, Stored>,
    pub store_size: usize,
    pub pin: Option<String>,
    pub locked: bool,
    pub pin_tries_left: u8,
    pub pins_tried: Vec<String>,
    pub imei: String,
    pub next_reference: u8,
    /// The declared length, while the modem waits for a PDU.
    pub prompt: Option<usize>,
    /// The network generates no inbound messages or status reports.
    pub delivers_nothing: bool,
    /// The actions that precede the next read.
    pub pending: VecDeque<Action>,
    /// The time since the modem was created, and that of its last restart.
    pub now: Duration,
    restarted_at: Duration,
    pub(super) is_stopped: bool,
}

fn encode_hex(write: impl FnOnce(&mut Vec<u8>) -> usize) -> String {
    let mut hex = Vec::new();
    write(&mut hex);
    String::from_utf8(hex).unwrap()
}

pub fn make_timestamp() -> Timestamp {
    Timestamp::from_unix(1_705_320_000)
}

fn encode_deliver(from: &str, data: UserData) -> String {
    encode_hex(|out| Deliver::new(from.parse().unwrap(), make_timestamp(), data).write_hex(out))
}

/// The hex of an incoming text.
pub fn encode_text_deliver(from: &str, text: &str) -> String {
    encode_deliver(from, UserData::text(text, Alphabet::Gsm7, None).unwrap())
}

/// The hex of a status report.
pub fn encode_status_report(submission: &Submission, status: u8) -> String {
    encode_hex(|out| {
        StatusReport::new(submission.reference, submission.pdu.to, make_timestamp(), make_timestamp(), status)
            .write_hex(out)
    })
}

impl Submission {
    /// This part as an SMS-DELIVER, in hexadecimal.
    pub fn encode_arrival(&self) -> String {
        encode_deliver(OWN_NUMBER, self.pdu.data.clone())
    }
}

fn format_response(line: impl AsRef<str>) -> String {
    format!("\r\n{}\r\n{OK}", line.as_ref())
}

impl State {
    pub(super) fn new() -> State {
        let mut state = State { store_size: 20, pin_tries_left: 3, imei: IMEI.to_owned(), ..State::default() };
        state.restart();
        state
    }

    pub fn list_accepted_texts(&self) -> Vec<&str> {
        self.submissions.iter().filter(|part| part.accepted).map(|part| part.text.as_str()).collect()
    }

    /// The number of commands that start with `prefix`.
    pub fn count_commands(&self, prefix: &str) -> usize {
        self.commands.iter().filter(|command| command.starts_with(prefix)).count()
    }

    pub fn restart(&mut self) {
        self.settings = FACTORY_SETTINGS.into_iter().map(|(name, value)| (name, value.to_owned())).collect();
        self.locked = self.pin.is_some();
        self.prompt = None;
        self.restarted_at = self.now;
    }

    pub fn get_uptime(&self) -> Duration {
        self.now - self.restarted_at
    }

    /// Stores a PDU in the first free slot, without a URC.
    pub fn store_pdu(&mut self, hex: String) -> Option<usize> {
        let slot = (1..=self.store_size).find(|slot| !self.store.contains_key(slot))?;
        self.store.insert(slot, Stored { hex, read: false });
        Some(slot)
    }

    /// Routes an inbound message as `+CNMI` specifies, and returns its URC.
    pub fn receive_message(&mut self, hex: String) -> Action {
        match self.get_cnmi_parameter(1) {
            "2" => write_output(format!("\r\n+CMT: ,{}\r\n{hex}\r\n", hex.len() / 2 - 1)),
            "1" => self.store_and_announce("+CMTI", hex),
            _ => {
                self.store_pdu(hex);
                write_output("")
            }
        }
    }

    /// Routes a status report as `+CNMI` specifies, and returns its URC.
    pub fn receive_report(&mut self, hex: String) -> Action {
        match self.get_cnmi_parameter(3) {
            "1" => write_output(format!("\r\n+CDS: {}\r\n{hex}\r\n", hex.len() / 2 - 1)),
            "2" => self.store_and_announce("+CDSI", hex),
            _ => write_output(""),
        }
    }

    fn store_and_announce(&mut self, name: &str, hex: String) -> Action {
        write_output(self.store_pdu(hex).map_or_default(|slot| format!("\r\n{name}: \"SM\",{slot}\r\n")))
    }

    fn get_cnmi_parameter(&self, index: usize) -> &str {
        self.settings["+CNMI"].split(',').nth(index).unwrap_or("0")
    }

    pub fn pop_action(&mut self) -> Option<Action> {
        self.pending.pop_front()
    }

    /// Performs an action that needs neither the transport nor a clock.
    pub fn perform_action(&mut self, action: &Action) {
        match (action, self.submissions.last()) {
            (Action::Confirm, Some(last)) => {
                self.pending.push_front(write_output(format_response(format!("+CMGS: {}", last.reference))))
            }
            (Action::Accept, _) => self.accept_part(),
            _ => self.restart(),
        }
    }

    fn accept_part(&mut self) {
        self.submissions.last_mut().unwrap().accepted = true;
        let part = self.submissions.last().unwrap().clone();
        if !self.delivers_nothing {
            let arrival = (part.to == OWN_NUMBER).then(|| self.receive_message(part.encode_arrival()));
            let report = part.pdu.report_wanted.then(|| self.receive_report(encode_status_report(&part, 0)));
            self.pending.extend(arrival.into_iter().chain(report));
        }
    }

    fn format_error(&self, kind: &str, code: u16) -> String {
        let is_plain = kind == "CME" && self.settings["+CMEE"] == "0";
        if is_plain { ERROR.to_owned() } else { format!("\r\n+{kind} ERROR: {code}\r\n") }
    }

    /// Executes `command` with the default behaviour, and returns the response.
    pub fn execute_command(&mut self, command: &str) -> String {
        let body = &command[2..];
        let (name, value) = body.split_once('=').map_or((body, None), |(name, value)| (name, Some(value)));
        let slot = value.and_then(|value| value.split(',').next()?.parse::<usize>().ok());
        match (name, value) {
            ("", None) => OK.to_owned(),
            ("E0" | "E1" | "E0V1Q0", None) => self.set_value("E", &name[1..2]),
            ("+CGMI", None) => format_response("Scripted"),
            ("+CGMM", None) => format_response("Scripted modem"),
            ("+CGMR", None) => format_response("1.0"),
            ("+CGSN", None) => format_response(&self.imei),
            ("+CSQ", None) => format_response("+CSQ: 20,0"),
            ("+CREG?", None) => format_response(format!("+CREG: 0,{}", u8::from(!self.locked))),
            ("+CPIN?", None) if !self.locked => format_response("+CPIN: READY"),
            ("+CPIN?", None) => {
                format_response(if self.pin_tries_left == 0 { "+CPIN: SIM PUK" } else { "+CPIN: SIM PIN" })
            }
            ("+CPINR", _) => format_response(format!("+CPINR: SIM PIN,{},3", self.pin_tries_left)),
            ("+CPIN", Some(pin)) => self.try_pin(pin.trim_matches('"')),
            ("+CFUN", Some("1,1")) => {
                self.restart();
                OK.to_owned()
            }
            ("+CIMI" | "+CNUM" | "+CSCA?" | "+CPMS?" | "+CMGS" | "+CMGR" | "+CMGD", _) if self.locked => {
                self.format_error("CMS", 311)
            }
            ("+CIMI", None) => format_response(IMSI),
            ("+CNUM", None) => format_response(format!("+CNUM: ,\"{OWN_NUMBER}\",145")),
            ("+CSCA?", None) => format_response("+CSCA: \"+447700900000\",145"),
            ("+CPMS?", None) => {
                let store = format!("\"SM\",{},{}", self.store.len(), self.store_size);
                format_response(format!("+CPMS: {store},{store},{store}"))
            }
            ("+CMGS", _) if slot.is_some() && self.settings["+CMGF"] == "0" => {
                self.prompt = slot;
                "\r\n> ".to_owned()
            }
            ("+CMGR", Some(value)) => match slot.and_then(|slot| self.store.get_mut(&slot)) {
                Some(Stored { hex, read }) => {
                    let reply = format_response(format!("+CMGR: {},,{}\r\n{hex}", u8::from(*read), hex.len() / 2 - 1));
                    *read |= !value.ends_with(",1");
                    reply
                }
                None => self.format_error("CMS", 321),
            },
            ("+CMGD", Some(value)) => {
                self.store.retain(|&index, _| Some(index) != slot && !value.contains(','));
                OK.to_owned()
            }
            ("+CNMI", Some("?")) => format_response("+CNMI: (0-2),(0-2),(0),(0-2),(0,1)"),
            (_, Some("?")) => ERROR.to_owned(),
            (_, Some(value)) => self.set_value(name, value),
            (_, None) => match name.strip_suffix('?').and_then(|name| self.settings.get_key_value(name)) {
                Some((name, value)) => format_response(format!("{name}: {value}")),
                None => ERROR.to_owned(),
            },
        }
    }

    fn set_value(&mut self, name: &str, value: &str) -> String {
        self.settings.get_mut(name).map(|setting| *setting = value.to_owned()).map_or(ERROR, |()| OK).to_owned()
    }

    fn try_pin(&mut self, pin: &str) -> String {
        self.pins_tried.push(pin.to_owned());
        if self.pin_tries_left > 0 && self.pin.as_deref() == Some(pin) {
            self.locked = false;
            self.pin_tries_left = 3;
            return OK.to_owned();
        }
        self.pin_tries_left = self.pin_tries_left.saturating_sub(1);
        self.format_error("CME", 16)
    }
}

/// Parses the host's bytes into commands and submissions.
pub struct MockModem {
    input: String,
    on_commands: Vec<OnCommand>,
    on_submission: OnSubmission,
}

impl MockModem {
    pub fn new(on_commands: Vec<OnCommand>, on_submission: OnSubmission) -> MockModem {
        MockModem { input: String::new(), on_commands, on_submission }
    }

    pub fn handle_byte(&mut self, byte: u8, state: &mut State) {
        let actions = match (byte, state.prompt) {
            (0x1B, Some(_)) => {
                self.input.clear();
                state.prompt = None;
                vec![write_output(OK)]
            }
            (0x1A, Some(length)) => self.handle_submission(length, state),
            (b'\r', Some(_)) => vec![write_output("\r\n> ")],
            (b'\r', None) => self.execute_line(state),
            _ => return self.input.push(byte.into()),
        };
        state.pending.extend(actions);
    }

    fn execute_line(&mut self, state: &mut State) -> Vec<Action> {
        let input = std::mem::take(&mut self.input);
        let Some(command) = input.find("AT").map(|start| &input[start..]) else { return Vec::new() };
        state.commands.push(command.to_owned());
        if state.settings["E"] == "1" {
            state.pending.push_back(write_output(format!("{command}\r")));
        }
        let scripted = self.on_commands.iter_mut().find_map(|handler| handler(command, state));
        scripted.unwrap_or_else(|| vec![write_output(state.execute_command(command))])
    }

    fn handle_submission(&mut self, length: usize, state: &mut State) -> Vec<Action> {
        let hex = std::mem::take(&mut self.input);
        state.prompt = None;
        let smsc_length = hex.get(..2).and_then(|octet| usize::from_str_radix(octet, 16).ok());
        let has_declared_length = smsc_length.is_some_and(|smsc| hex.len() == 2 * (1 + smsc + length));
        let Some(pdu) = Submit::from_hex(hex.as_bytes()).ok().filter(|_| has_declared_length) else {
            state.malformed.push(hex);
            return super::refuse_submission(304);
        };
        let to = pdu.to.to_string();
        let text = pdu.data.to_text();
        let reference = state.next_reference;
        state.submissions.push(Submission { pdu, to, text, reference, accepted: false, at: Instant::now() });
        state.next_reference = reference.wrapping_add(1);
        (self.on_submission)(state)
    }
}

//! Collects the modem's identity and status from the responses in a source.

use super::syntax::strip_command;
use crate::event::Health;
use crate::protocol::at::{Line, parse_first_decimal};
use crate::protocol::pdu::Alphabet;
use crate::sender::parse::{self, Response};

/// A command whose response has no prefix.
#[derive(Clone, Copy, PartialEq)]
enum Identification {
    Model,
    Firmware,
}

#[derive(Default)]
pub struct HealthTracker {
    pub health: Health,
    /// Whether strings are in hex, after `AT+CSCS="UCS2"`.
    pub uses_ucs2: bool,
    pending_identification: Option<Identification>,
}

/// Decodes `hex` as UCS-2, if it is that.
pub fn decode_ucs2(hex: &[u8]) -> Option<String> {
    let octets = const_hex::decode(hex).ok().filter(|octets| octets.len() % 2 == 0)?;
    let mut text = String::new();
    Alphabet::Ucs2.decode(&octets, &mut text);
    Some(text)
}

fn get_text(response: Option<Response>) -> Option<String> {
    let Response::Text(text) = response? else { return None };
    Some(text.into_owned())
}

/// Sets `field` to `value` if that is known, and returns whether this changed it.
fn update_field<T: PartialEq>(field: &mut Option<T>, value: Option<T>) -> bool {
    let is_changed = value.is_some() && *field != value;
    if is_changed {
        *field = value;
    }
    is_changed
}

impl HealthTracker {
    pub fn handle_command(&mut self, command: &[u8]) {
        let is_any = |names: &[&str]| names.iter().any(|name| command.eq_ignore_ascii_case(name.as_bytes()));
        self.pending_identification = match is_any(&["AT+CGMM", "AT+GMM"]) {
            true => Some(Identification::Model),
            false => is_any(&["AT+CGMR", "AT+GMR"]).then_some(Identification::Firmware),
        };
        if let Some(name) = strip_command(command, "AT+CSCS=").filter(|name| *name != b"?") {
            self.uses_ucs2 = name.trim_ascii().eq_ignore_ascii_case(b"\"UCS2\"");
        }
    }

    /// Whether the next line without a prefix is the response to the last command.
    pub fn expects_text(&self) -> bool {
        self.pending_identification.is_some()
    }

    /// Handles a `line` that has passed the privacy filter. Returns whether it changed `health`.
    pub fn handle_line(&mut self, line: Line<'_>) -> bool {
        let uses_ucs2 = self.uses_ucs2;
        let health = &mut self.health;
        match line {
            Line::Text(value) | Line::Info { name: b"+CGMM" | b"+GMM" | b"+CGMR" | b"+GMR", value } => {
                match self.pending_identification.take() {
                    Some(Identification::Model) => update_field(&mut health.model, get_text(parse::parse_model(value))),
                    Some(Identification::Firmware) => {
                        update_field(&mut health.firmware, get_text(parse::parse_firmware(value)))
                    }
                    None => false,
                }
            }
            Line::Ok | Line::Error(_) => {
                self.pending_identification = None;
                false
            }
            Line::Info { name: b"+COPS", value } if !value.starts_with(b"(") => {
                let decode_name = |name: String| decode_ucs2(name.as_bytes()).filter(|_| uses_ucs2).unwrap_or(name);
                update_field(&mut health.operator, get_text(parse::parse_operator(value)).map(decode_name))
            }
            Line::Info { name: b"+CPIN", value } => {
                update_field(&mut health.sim, get_text(parse::parse_sim_state(value)))
            }
            Line::Info { name: b"+CREG", value } => match parse::parse_registration(value) {
                Some(Response::Number(status)) => update_field(&mut health.registration, Some(status as u8)),
                _ => false,
            },
            Line::Info { name: b"+CSQ", value } => {
                update_field(&mut health.signal_dbm, parse_first_decimal(value).and_then(parse::convert_rssi_to_dbm))
            }
            _ => false,
        }
    }
}

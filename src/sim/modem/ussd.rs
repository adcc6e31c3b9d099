//! USSD sessions (TS 27.007 7.15).

use super::charset::{decode_hex, encode_hex, encode_septets};
use super::{Charset, SimModem};
use crate::base::time::Time;
use crate::protocol::at::Cause;
use crate::protocol::pdu::{Alphabet, UserData, gsm7};
use crate::sim::cme::{INVALID_CHARACTERS, NO_NETWORK_SERVICE};

/// The cell broadcast coding schemes of TS 23.038 clause 5.
const GSM7_DCS: u8 = 15;
const UCS2_DCS: u8 = 72;
/// The `<m>` of a request that the network does not support.
const NOT_SUPPORTED: &str = "+CUSD: 4";

#[derive(Default)]
pub struct UssdState {
    /// The key of the menu whose selection the network expects.
    open_menu: Option<String>,
    pending_response: Option<(Time, Vec<u8>)>,
}

impl UssdState {
    pub(super) fn get_deadline(&self) -> Option<Time> {
        self.pending_response.as_ref().map(|(due, _)| *due)
    }
}

/// Decodes GSM-7 text that is packed and then written in hex.
fn decode_packed(hex: &[u8]) -> Option<String> {
    let mut septets = Vec::new();
    UserData::octets(&decode_hex(hex)?, None).ok()?.with_dcs(Alphabet::Gsm7.dcs()).append_units(&mut septets);
    let mut text = String::new();
    gsm7::decode(&septets, &mut text);
    // Seven spare bits hold a CR, or in some programs zeros, which decode as `@`.
    Some(text.trim_end_matches(['\r', '@']).to_owned())
}

fn encode_packed(text: &str) -> Option<Vec<u8>> {
    let mut septets = encode_septets(text);
    // Seven spare bits would decode as `@` (TS 23.038 6.1.2.3.1).
    if septets.len() % 8 == 7 {
        septets.push(b'\r');
    }
    // Each eight septets pack into seven whole octets, so chunks of a multiple of eight can be concatenated.
    let pack_chunk = |chunk| Some(encode_hex(UserData::from_units(0, &[], chunk).ok()?.as_octets()));
    Some(septets.chunks(160).map(pack_chunk).collect::<Option<Vec<_>>>()?.concat())
}

impl SimModem<'_> {
    /// Sends `argument` as a new request, or as the selection in an open menu.
    pub(in crate::sim) fn send_ussd_request(&mut self, now: Time, argument: &[u8]) -> Result<(), Cause> {
        let is_packed = self.get_vendor_spec().packs_ussd && self.settings.get_stored_value("^USSDMODE", 0) != Some(0);
        let charset = self.settings.charset;
        // Libraries write a service code literally under every character set, and modules accept that.
        let is_literal = matches!(argument.first(), Some(b'*' | b'#')) || argument.len() == 1;
        let decoded = match (is_literal, is_packed) {
            (true, _) => Charset::Ira.decode(argument),
            (false, true) => decode_packed(argument),
            (false, false) => charset.decode(argument),
        };
        let request = decoded.ok_or(INVALID_CHARACTERS)?;
        if !self.is_registered(now) {
            return Err(NO_NETWORK_SERVICE);
        }
        let key = match self.signalling.ussd.open_menu.take() {
            Some(menu) if !request.ends_with('#') || request == "#" => format!("{menu} {request}"),
            _ => request,
        };
        let is_menu = self.ussd.has_selections(&key);
        let response = match self.ussd.get_response(&key) {
            None => NOT_SUPPORTED.as_bytes().to_vec(),
            Some(text) => {
                let (body, dcs) = match gsm7::encode(text, &mut Vec::new()) {
                    Err(_) => (Charset::Ucs2.encode(text), UCS2_DCS),
                    Ok(_) if is_packed && let Some(hex) = encode_packed(text) => (hex, GSM7_DCS),
                    Ok(_) => (charset.encode(text), GSM7_DCS),
                };
                [format!("+CUSD: {},\"", u8::from(is_menu)).as_bytes(), &body, format!("\",{dcs}").as_bytes()].concat()
            }
        };
        let due = now + self.ussd.delay;
        self.signalling.ussd = UssdState { open_menu: is_menu.then_some(key), pending_response: Some((due, response)) };
        self.schedule_signalling(due);
        Ok(())
    }

    pub(in crate::sim) fn cancel_ussd_session(&mut self) {
        self.signalling.ussd = UssdState::default();
    }

    pub(super) fn deliver_ussd_response(&mut self, now: Time) {
        if let Some((_, response)) = self.signalling.ussd.pending_response.take_if(|(due, _)| *due <= now) {
            self.queue_urc(now, response);
        }
    }
}

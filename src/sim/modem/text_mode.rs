//! Sending in text mode, where the modem builds the PDU from `+CSMP`, `+CSCS` and the body.

use std::collections::VecDeque;
use std::fmt;

use super::charset::{Charset, decode_hex, encode_hex, encode_septets};
use super::prompt::BodyError;
use crate::protocol::at::parse_decimal;
use crate::protocol::pdu::{Address, Alphabet, Concat, Layout, PduError, Submit, Timestamp, UserData, Validity, gsm7};

// The fields of the first octet of an SMS-SUBMIT (TS 23.040 9.2.2.2).
/// Set in the message types SMS-COMMAND and "reserved".
const UNSUPPORTED_TYPE: u8 = 0x02;
const REJECT_DUPLICATES: u8 = 0x04;
const VALIDITY_FORMAT: u8 = 0x18;
const ENHANCED_VALIDITY: u8 = 0x08;
const RELATIVE_VALIDITY: u8 = 0x10;
const ABSOLUTE_VALIDITY: u8 = 0x18;
const STATUS_REPORT_REQUEST: u8 = 0x20;
const HAS_USER_DATA_HEADER: u8 = 0x40;
const REPLY_PATH: u8 = 0x80;

/// 24 hours.
const DEFAULT_VALIDITY: Validity = Validity::Relative(167);

/// The parameters of `+CSMP`.
#[derive(Clone, Copy, Debug)]
pub struct TextModeHeader {
    pub first_octet: u8,
    /// The last `<vp>`. It is kept but not sent while `first_octet` selects no validity period.
    pub validity: Validity,
    pub pid: u8,
    pub dcs: u8,
}

impl TextModeHeader {
    pub const FACTORY: TextModeHeader = TextModeHeader { first_octet: 17, validity: DEFAULT_VALIDITY, pid: 0, dcs: 0 };

    /// Sets `<vp>` from `argument`, in the format that `first_octet` selects (TS 27.005 3.3.2).
    /// Returns `None` if the message type is unsupported, or if no validity period in that format is available.
    pub fn validate_with_validity(self, argument: Option<&[u8]>) -> Option<TextModeHeader> {
        let validity = match (self.first_octet & VALIDITY_FORMAT, argument, self.validity) {
            (ABSOLUTE_VALIDITY, Some(text), _) => Validity::Absolute(Timestamp::from_text(text)?),
            (ENHANCED_VALIDITY, Some(hex), _) => Validity::Enhanced(decode_hex(hex)?.try_into().ok()?),
            (_, Some(digits), _) => Validity::Relative(parse_decimal(digits)?.try_into().ok()?),
            (ABSOLUTE_VALIDITY, None, Validity::Absolute(_))
            | (ENHANCED_VALIDITY, None, Validity::Enhanced(_))
            | (RELATIVE_VALIDITY, None, Validity::Relative(_)) => self.validity,
            (ABSOLUTE_VALIDITY | ENHANCED_VALIDITY, None, _) => return None,
            (RELATIVE_VALIDITY, None, _) => DEFAULT_VALIDITY,
            (_, None, _) => self.validity,
        };
        (!self.has_flag(UNSUPPORTED_TYPE)).then_some(TextModeHeader { validity, ..self })
    }

    pub(super) fn build_submit(
        self,
        recipient: Address,
        concat: Option<Concat>,
        charset: Charset,
        body: &[u8],
    ) -> Result<Submit, BodyError> {
        let data = self.build_user_data(charset, body).and_then(|data| add_concat_header(data, concat));
        let data = data.map_err(|error| match error {
            PduError::NotHex => BodyError::NotHex { charset, header: self },
            error => BodyError::UnencodableText(error),
        })?;
        Ok(self.wrap_user_data(recipient, data))
    }

    /// Returns the parts of a GSM-7 `body` that needs several and has at most `septets_max` septets. For any other
    /// `body`, it returns none.
    pub(super) fn split_text(
        self,
        recipient: Address,
        charset: Charset,
        body: &[u8],
        reference: u8,
        septets_max: usize,
    ) -> VecDeque<Submit> {
        let is_plain_text = Alphabet::of_dcs(self.dcs) == Alphabet::Gsm7 && !self.has_flag(HAS_USER_DATA_HEADER);
        let decoded = (is_plain_text && septets_max > 0).then(|| charset.decode(body)).flatten();
        let septets = decoded.map_or_default(|text| encode_septets(&text));
        let mut text = String::new();
        gsm7::decode(&septets, &mut text);
        let layout = Layout::of(&text);
        if layout.parts <= 1 || septets.len() > septets_max {
            return VecDeque::new();
        }
        let build_part = |(part, sequence)| {
            let concat = Concat { reference: reference.into(), total: layout.parts as u8, sequence, wide: false };
            let data = UserData::text(part, Alphabet::Gsm7, Some(concat)).ok()?;
            Some(self.wrap_user_data(recipient, data.with_dcs(self.dcs)))
        };
        layout.split(&text).zip(1..=u8::MAX).map(build_part).collect::<Option<_>>().unwrap_or_default()
    }

    fn wrap_user_data(self, recipient: Address, data: UserData) -> Submit {
        Submit {
            report_wanted: self.has_flag(STATUS_REPORT_REQUEST),
            reject_duplicates: self.has_flag(REJECT_DUPLICATES),
            reply_path: self.has_flag(REPLY_PATH),
            pid: self.pid,
            validity: if self.has_flag(VALIDITY_FORMAT) { self.validity } else { Validity::Absent },
            ..Submit::new(recipient, data)
        }
    }

    fn has_flag(self, mask: u8) -> bool {
        self.first_octet & mask != 0
    }

    fn build_user_data(self, charset: Charset, body: &[u8]) -> Result<UserData, PduError> {
        let has_header = self.has_flag(HAS_USER_DATA_HEADER);
        let is_packed = Alphabet::of_dcs(self.dcs) == Alphabet::Gsm7;
        if is_packed && !has_header {
            let text = charset.decode(body).ok_or(PduError::NotHex)?;
            return UserData::from_units(self.dcs, &[], &encode_septets(&text));
        }
        let octets = decode_hex(body.trim_ascii()).ok_or(PduError::NotHex)?;
        let header_length = if has_header { octets.first().map_or(1, |&length| usize::from(length) + 1) } else { 0 };
        let (header, content) = octets.split_at_checked(header_length).ok_or(PduError::BadHeader)?;
        let mut units = Vec::new();
        UserData::from_units(Alphabet::Octets.dcs(), header, content)?.with_dcs(self.dcs).append_units(&mut units);
        // The body has no septet count, and seven fill bits would decode as `@`.
        units.pop_if(|last| is_packed && octets.len() % 7 == 0 && *last == 0);
        UserData::from_units(self.dcs, header, &units)
    }
}

/// With a `concat`, replaces the header of `data`.
fn add_concat_header(data: UserData, concat: Option<Concat>) -> Result<UserData, PduError> {
    if concat.is_none() {
        return Ok(data);
    }
    let mut units = Vec::new();
    data.append_units(&mut units);
    UserData::from_units(data.dcs(), UserData::octets(&[], concat)?.header(), &units)
}

impl fmt::Display for TextModeHeader {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{},{},{},{}", self.first_octet, format_validity(self.validity), self.pid, self.dcs)
    }
}

/// Formats a `<vp>`: a number, a quoted time or quoted hex.
pub fn format_validity(validity: Validity) -> String {
    match validity {
        Validity::Absent => String::new(),
        Validity::Relative(code) => code.to_string(),
        Validity::Absolute(timestamp) => format!("\"{timestamp}\""),
        Validity::Enhanced(octets) => format!("\"{}\"", encode_hex(&octets).escape_ascii()),
    }
}

//! Parsers for the information responses to the driver's commands. Each takes the text after the prefix and colon.

use std::borrow::Cow;

use super::indications::{IndicationRanges, Indications};
use super::storage::{Store, Stores};
use crate::protocol::at::{ID_PLACEHOLDER_START, parse_decimal, parse_value_lists, split_fields};
use crate::protocol::pdu::Address;

/// No SIM allows more PIN tries, so a higher count is a placeholder or another counter.
const MAX_PIN_TRIES: u32 = 10;
const MAX_TEXT_LENGTH: usize = 40;
const MAX_REGISTRATION_STATUS: u32 = 11;
const INTERNATIONAL_ADDRESS_TYPE: u8 = 145;

/// Returns `None` if the line is not the command's response, as for a URC with the same prefix.
pub type Parser = fn(&[u8]) -> Option<Response>;

#[derive(Clone, Debug, PartialEq)]
pub enum Response {
    /// The line is the response, but holds no usable value. It is treated as not given.
    Malformed,
    Number(u32),
    Text(Cow<'static, str>),
    Address(Address),
    Stores(Stores),
    StoreNames(Vec<Store>),
    Indications(Indications),
    IndicationRanges(IndicationRanges),
}

fn wrap_value<T>(value: Option<T>, variant: fn(T) -> Response) -> Option<Response> {
    Some(value.map_or(Response::Malformed, variant))
}

fn get_number(value: &[u8], index: usize) -> Option<u32> {
    split_fields(value).nth(index).and_then(parse_decimal)
}

fn decode_text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(&bytes[..bytes.len().min(MAX_TEXT_LENGTH)]).into_owned()
}

pub fn parse_number(value: &[u8]) -> Option<Response> {
    wrap_value(get_number(value, 0), Response::Number)
}

pub fn parse_model(value: &[u8]) -> Option<Response> {
    let model = split_fields(value).next().filter(|model| !model.is_empty() && *model != b"RING")?;
    Some(Response::Text(decode_text(model).into()))
}

/// Converts the `<rssi>` of `+CSQ` to dBm. Returns `None` for a value that is no measurement, such as 99.
pub fn convert_rssi_to_dbm(rssi: u32) -> Option<i16> {
    const RSSI_MAX: u32 = 31;
    (rssi <= RSSI_MAX).then(|| 2 * rssi as i16 - 113)
}

/// A revision has a digit, which distinguishes it from a URC such as `Call Ready`.
pub fn parse_firmware(value: &[u8]) -> Option<Response> {
    let revision = value.strip_prefix(b"Revision:").unwrap_or(value).trim_ascii();
    let revision = revision.trim_prefix(b"\"").trim_suffix(b"\"");
    parse_label(revision).filter(|_| revision.iter().any(u8::is_ascii_digit))
}

/// The third field of `+COPS`, in the format that the modem is set to.
pub fn parse_operator(value: &[u8]) -> Option<Response> {
    Some(split_fields(value).nth(2).and_then(parse_label).unwrap_or(Response::Malformed))
}

/// Reports group runs by this text, so it ends before a privacy placeholder, which differs between runs.
fn parse_label(value: &[u8]) -> Option<Response> {
    let end = memchr::memmem::find(value, ID_PLACEHOLDER_START.as_bytes()).unwrap_or(value.len());
    let label = value[..end].trim_ascii();
    (!label.is_empty()).then(|| Response::Text(decode_text(label).into()))
}

/// An IMEI or IMSI. On a real port the privacy filter has replaced its digits with a placeholder.
pub fn parse_identity(value: &[u8]) -> Option<Response> {
    let identity = split_fields(value).next()?;
    let is_numeric = identity.len() >= 6 && identity.iter().all(u8::is_ascii_digit);
    (is_numeric || identity.starts_with(ID_PLACEHOLDER_START.as_bytes()))
        .then(|| Response::Text(decode_text(identity).into()))
}

pub fn parse_sim_state(value: &[u8]) -> Option<Response> {
    Some(Response::Text(match split_fields(value).next()? {
        b"READY" => "READY".into(),
        state => decode_text(state).to_uppercase().into(),
    }))
}

/// The remaining PIN tries, from field `INDEX`.
pub fn parse_pin_count<const INDEX: usize>(value: &[u8]) -> Option<Response> {
    wrap_value(get_number(value, INDEX).filter(|&count| count <= MAX_PIN_TRIES), Response::Number)
}

/// `+CPINR` returns one line for each kind of code.
pub fn parse_standard_pin_count(value: &[u8]) -> Option<Response> {
    match split_fields(value).next() {
        Some(b"SIM PIN") => parse_pin_count::<1>(value),
        _ => Some(Response::Malformed),
    }
}

/// The status word `63Cx` of a VERIFY command, where `x` is the remaining tries in hexadecimal.
pub fn parse_verify_status(value: &[u8]) -> Option<Response> {
    let count = match split_fields(value).nth(1) {
        Some([b'6', b'3', b'C' | b'c', digit]) => char::from(*digit).to_digit(16),
        _ => None,
    };
    wrap_value(count.filter(|&count| count <= MAX_PIN_TRIES), Response::Number)
}

/// The number in field `INDEX`, followed by its type. Under the UCS2 character set the number is hex-encoded.
pub fn parse_address<const INDEX: usize>(value: &[u8]) -> Option<Response> {
    let decode_address = || {
        let field = split_fields(value).nth(INDEX)?;
        let is_ucs2 = field.len() >= 16 && field.chunks(4).all(|code_unit| code_unit.starts_with(b"00"));
        let ascii: Cow<'_, [u8]> = match is_ucs2 {
            true => const_hex::decode(field).ok()?.into_iter().skip(1).step_by(2).collect(),
            false => field.into(),
        };
        let address: Address = str::from_utf8(&ascii).ok()?.parse().ok()?;
        let is_international = get_number(value, INDEX + 1) == Some(INTERNATIONAL_ADDRESS_TYPE.into());
        Some(if is_international { address.with_toa(INTERNATIONAL_ADDRESS_TYPE) } else { address })
    };
    wrap_value(decode_address(), Response::Address)
}

/// A response has the status in its second field. The URC has it in the first, followed by an area code or nothing.
pub fn parse_registration(value: &[u8]) -> Option<Response> {
    let second_field = value.split(|&byte| byte == b',').nth(1)?.trim_ascii();
    let status =
        parse_decimal(second_field).filter(|&status| second_field.len() <= 2 && status <= MAX_REGISTRATION_STATUS)?;
    Some(Response::Number(status))
}

pub fn parse_stores(value: &[u8]) -> Option<Response> {
    wrap_value(Stores::parse(value), Response::Stores)
}

/// The third list of `+CPMS=?`: the stores that can receive messages.
pub fn parse_receive_stores(value: &[u8]) -> Option<Response> {
    let list = parse_value_lists(value).and_then(|lists| lists.get(2).copied());
    wrap_value(list.map(|list| split_fields(list).filter_map(Store::parse).collect()), Response::StoreNames)
}

pub fn parse_indications(value: &[u8]) -> Option<Response> {
    wrap_value(Indications::parse(value), Response::Indications)
}

pub fn parse_indication_ranges(value: &[u8]) -> Option<Response> {
    wrap_value(IndicationRanges::parse(value), Response::IndicationRanges)
}

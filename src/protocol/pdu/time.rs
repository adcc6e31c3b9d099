//! SMSC timestamps and validity periods.

use std::fmt;

use super::PduError;
use super::wire::{Reader, Writer};

/// Year, month, day, hour, minute, second and zone, each as two decimal digits with the nibbles swapped.
///
/// The digits are not validated, because an SMSC with an invalid clock still delivers messages.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Timestamp(pub(super) [u8; 7]);

const ZONE_IS_NEGATIVE: u8 = 0x08;

impl Timestamp {
    /// Parses the text-mode form that `Display` writes. Returns `None` if a field is missing or out of range.
    pub(crate) fn from_text(text: &[u8]) -> Option<Timestamp> {
        const FIELD_RANGES: [(u8, u8); 7] = [(0, 99), (1, 12), (1, 31), (0, 23), (0, 59), (0, 59), (0, 79)];
        let separators: Vec<u8> = text.iter().copied().skip(2).step_by(3).collect();
        if text.len() != 20 || !matches!(&separators[..], b"//,::+" | b"//,::-") {
            return None;
        }
        let mut octets = [0; 7];
        for ((octet, field), (min, max)) in octets.iter_mut().zip(text.chunks(3)).zip(FIELD_RANGES) {
            let &[tens @ b'0'..=b'9', units @ b'0'..=b'9', ..] = field else { return None };
            if !(min..=max).contains(&((tens - b'0') * 10 + (units - b'0'))) {
                return None;
            }
            *octet = (units - b'0') << 4 | (tens - b'0');
        }
        if separators.ends_with(b"-") {
            octets[6] |= ZONE_IS_NEGATIVE;
        }
        Some(Timestamp(octets))
    }

    /// Converts Unix time to a UTC timestamp, which has no century.
    #[inline]
    pub fn from_unix(seconds: i64) -> Timestamp {
        const DAYS_IN_400_YEARS: i64 = 146_097;
        const DAYS_FROM_1970_TO_MARCH_2000: i64 = 11_017;
        let second = seconds.rem_euclid(86_400) as u32;
        let day = (seconds.div_euclid(86_400) - DAYS_FROM_1970_TO_MARCH_2000).rem_euclid(DAYS_IN_400_YEARS) as u32;
        // Years start in March here, which puts each leap day last.
        let day_of_century = (4 * day + 3) % DAYS_IN_400_YEARS as u32 / 4;
        let march_year = (4 * day_of_century + 3) / 1461;
        let day_of_year = (4 * day_of_century + 3) % 1461 / 4;
        let month_offset = (5 * day_of_year + 2) / 153 + 2;
        let day_of_month = (5 * day_of_year + 2) % 153 / 5;
        let year = (march_year + month_offset / 12) % 100;
        let month = month_offset % 12;
        let fields = [year, month + 1, day_of_month + 1, second / 3600, second / 60 % 60, second % 60, 0];
        Timestamp(fields.map(|field| (((field % 10) << 4) | (field / 10)) as u8))
    }

    /// Returns the Unix time, for years from 2000 to 2099, or `None` if the month is out of range.
    pub(crate) fn to_unix(self) -> Option<i64> {
        const DAYS_BEFORE_MONTH: [i64; 12] = [0, 31, 59, 90, 120, 151, 181, 212, 243, 273, 304, 334];
        const DAYS_FROM_1970_TO_2000: i64 = 10_957;
        let decode_digits = |octet: u8| i64::from(octet & 0xF) * 10 + i64::from(octet >> 4);
        let [year, month, day, ..] = self.0.map(decode_digits);
        let leap_day_count = (year + 3) / 4 + i64::from(year % 4 == 0 && month > 2);
        let days_before_month = DAYS_BEFORE_MONTH.get(usize::try_from(month - 1).ok()?)?;
        let day_count = DAYS_FROM_1970_TO_2000 + 365 * year + leap_day_count + days_before_month + day - 1;
        let zone_sign = if self.0[6] & ZONE_IS_NEGATIVE == 0 { 1 } else { -1 };
        let zone_seconds = zone_sign * 900 * decode_digits(self.0[6] & !ZONE_IS_NEGATIVE);
        Some(day_count * 86_400 + i64::from(self.second_of_day()) - zone_seconds)
    }

    /// Returns the seconds since midnight in the SMSC's time zone.
    pub fn second_of_day(self) -> u32 {
        self.0[3..6].iter().fold(0, |sum, octet| sum * 60 + u32::from(octet & 0xF) * 10 + u32::from(octet >> 4))
    }
}

/// The text-mode form, `yy/MM/dd,hh:mm:ss+zz`, with the zone in quarter hours.
impl fmt::Display for Timestamp {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let mut octets = self.0;
        let sign = if octets[6] & ZONE_IS_NEGATIVE == 0 { '+' } else { '-' };
        octets[6] &= !ZONE_IS_NEGATIVE;
        let [year, month, day, hour, minute, second, zone] = octets.map(|octet| octet.rotate_left(4));
        write!(f, "{year:02X}/{month:02X}/{day:02X},{hour:02X}:{minute:02X}:{second:02X}{sign}{zone:02X}")
    }
}

/// The validity period (TP-VP): how long the SMSC retries delivery.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Validity {
    /// The SMSC's default applies.
    #[default]
    Absent,
    /// On the standard's scale, where 0 is five minutes, 167 a day and 255 is 63 weeks.
    Relative(u8),
    /// Until this time.
    Absolute(Timestamp),
    /// The enhanced format, unparsed.
    Enhanced([u8; 7]),
}

const ENHANCED: u8 = 0x08;
const RELATIVE: u8 = 0x10;
const ABSOLUTE: u8 = 0x18;

impl Validity {
    /// Returns the TP-VPF bits for the first octet of an SMS-SUBMIT.
    #[inline]
    pub(super) fn encode_format_bits(self) -> u8 {
        match self {
            Validity::Absent => 0,
            Validity::Relative(_) => RELATIVE,
            Validity::Absolute(_) => ABSOLUTE,
            Validity::Enhanced(_) => ENHANCED,
        }
    }

    #[inline]
    pub(super) fn write(self, writer: &mut Writer) {
        match self {
            Validity::Absent => {}
            Validity::Relative(period) => writer.write_octets([period]),
            Validity::Absolute(Timestamp(octets)) | Validity::Enhanced(octets) => writer.write_octets(octets),
        }
    }

    #[inline]
    pub(super) fn read(reader: &mut Reader, first_octet: u8) -> Result<Validity, PduError> {
        Ok(match first_octet & (RELATIVE | ENHANCED) {
            RELATIVE => Validity::Relative(reader.read_octet()?),
            ABSOLUTE => Validity::Absolute(Timestamp(reader.read_array()?)),
            ENHANCED => Validity::Enhanced(reader.read_array()?),
            _ => Validity::Absent,
        })
    }
}

//! The service centre's own rules: duplicate rejection (TP-RD) and validity periods (TP-VP).

use std::collections::VecDeque;

use crate::base::time::{Span, Time};
use crate::protocol::pdu::{Submit, Validity};

/// How many undelivered parts are remembered for duplicate rejection: one for each value of TP-MR.
const HELD_PARTS_MAX: usize = 256;

/// Implements 3GPP TS 23.040, 9.2.3.6 and 9.2.3.25.
#[derive(Default)]
pub struct DuplicateFilter {
    previous: Option<Submit>,
    /// Parts with TP-RD that the service centre still holds, with their delivery times.
    held: VecDeque<(Time, Submit)>,
}

impl DuplicateFilter {
    #[inline]
    pub fn record_accepted(&mut self, submit: &Submit) {
        self.previous = Some(submit.clone());
    }

    #[cold]
    pub fn hold_until(&mut self, delivery_time: Time, submit: &Submit) {
        if self.held.len() == HELD_PARTS_MAX {
            self.held.pop_front();
        }
        self.held.push_back((delivery_time, submit.clone()));
    }

    /// Returns whether `submit` repeats the TP-MR and recipient of the previous part or of one that is still held.
    #[cold]
    pub fn is_duplicate(&self, now: Time, submit: &Submit) -> bool {
        let held = self.held.iter().filter(|(delivery_time, _)| now < *delivery_time).map(|(_, part)| part);
        held.chain(&self.previous).any(|earlier| {
            // Hosts write TP-MR 0 to have the modem number their parts, so there only the content identifies a repeat.
            let is_same_part = submit.reference != 0 || earlier.data == submit.data;
            earlier.reference == submit.reference && earlier.to.same_number(&submit.to) && is_same_part
        })
    }
}

/// Returns for how long the service centre keeps a part that it accepts at `unix_time`, or `None` for its default.
pub fn get_validity_period(validity: Validity, unix_time: i64) -> Option<Span> {
    let seconds = match validity {
        Validity::Absent => return None,
        Validity::Relative(code) => decode_relative_period(code),
        Validity::Absolute(timestamp) => (timestamp.to_unix()? - unix_time).max(0) as u64,
        // 9.2.3.12.3: the low three bits select the format, and bit 7 announces an extension octet.
        Validity::Enhanced(octets) => match (octets[0] & 0x07, &octets[1 + usize::from(octets[0] >> 7)..]) {
            (1, &[code, ..]) => decode_relative_period(code),
            (2, &[seconds @ 1..=255, ..]) => seconds.into(),
            (3, &[hours, minutes, seconds, ..]) => {
                let decode_digits = |octet: u8| u64::from(octet & 0xF) * 10 + u64::from(octet >> 4);
                decode_digits(hours) * 3600 + decode_digits(minutes) * 60 + decode_digits(seconds)
            }
            _ => return None,
        },
    };
    Some(Span::secs(seconds))
}

/// Returns the seconds that a relative TP-VP stands for (9.2.3.12.1).
fn decode_relative_period(code: u8) -> u64 {
    let code = u64::from(code);
    match code {
        0..=143 => (code + 1) * 300,
        144..=167 => 12 * 3600 + (code - 143) * 1800,
        168..=196 => (code - 166) * 86_400,
        _ => (code - 192) * 7 * 86_400,
    }
}

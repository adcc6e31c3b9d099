//! The modem's clock, which `+CCLK` reads and sets.

use crate::base::time::Time;
use crate::protocol::pdu::Timestamp;
use crate::sim::network::get_smsc_timestamp;

/// The length of `yy/MM/dd,hh:mm:ss`, which the zone follows.
const LOCAL_TIME_LENGTH: usize = 17;
const UTC_ZONE: [u8; 3] = *b"+00";

/// Until the host sets it, it shows the SMSC's time.
#[derive(Clone, Copy)]
pub struct RealTimeClock {
    /// The local time minus the SMSC's.
    offset_seconds: i64,
    zone: [u8; 3],
}

impl Default for RealTimeClock {
    fn default() -> RealTimeClock {
        RealTimeClock { offset_seconds: 0, zone: UTC_ZONE }
    }
}

impl RealTimeClock {
    /// Returns a clock that shows `text` at `now`, or `None` if `text` is no time. Its zone is optional.
    pub fn from_text(now: Time, text: &[u8]) -> Option<RealTimeClock> {
        let (local_time, zone) = text.split_at_checked(LOCAL_TIME_LENGTH)?;
        let zone = if zone.is_empty() { UTC_ZONE } else { zone.try_into().ok()? };
        Timestamp::from_text(&[local_time, &zone].concat())?;
        let local_seconds = Timestamp::from_text(&[local_time, &UTC_ZONE].concat())?.to_unix()?;
        Some(RealTimeClock { offset_seconds: local_seconds - get_smsc_timestamp(now).to_unix()?, zone })
    }

    pub fn format_time(self, now: Time) -> String {
        let local_seconds = get_smsc_timestamp(now).to_unix().unwrap_or_default() + self.offset_seconds;
        format!("{:.LOCAL_TIME_LENGTH$}{}", Timestamp::from_unix(local_seconds).to_string(), self.zone.escape_ascii())
    }
}

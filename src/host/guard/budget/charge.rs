//! One charged submission, and its age under a system clock that may have been changed.

use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use crate::config::scenario::ModemName;

pub const DAY_MS: u64 = 86_400_000;

/// The time since boot. Setting the system clock does not change it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Uptime {
    /// A hash of the identifier that the kernel generates at each boot.
    pub boot_id: u64,
    pub ms: u64,
}

/// The current value of both clocks.
pub struct ClockReading {
    pub unix_ms: u64,
    pub uptime: Option<Uptime>,
}

impl ClockReading {
    pub fn read_now() -> ClockReading {
        let unix_ms = SystemTime::UNIX_EPOCH.elapsed().map_or(0, |elapsed| elapsed.as_millis() as u64);
        ClockReading { unix_ms, uptime: read_uptime() }
    }
}

#[cfg(target_os = "linux")]
fn read_uptime() -> Option<Uptime> {
    static BOOT_ID: std::sync::LazyLock<Option<u64>> = std::sync::LazyLock::new(|| {
        std::fs::read("/proc/sys/kernel/random/boot_id").ok().map(|id| xxhash_rust::xxh3::xxh3_64(&id))
    });
    // Through the C library, like `SystemTime`, so that a preloaded time simulator advances both clocks.
    let mut uptime = libc::timespec::default();
    #[allow(unsafe_code)]
    // SAFETY: `uptime` is a valid, exclusive pointer to a `timespec`.
    let status = unsafe { libc::clock_gettime(libc::CLOCK_BOOTTIME, &mut uptime) };
    let seconds = u64::try_from(uptime.tv_sec).ok().filter(|_| status == 0)?;
    let ms = seconds.checked_mul(1000)? + uptime.tv_nsec as u64 / 1_000_000;
    Some(Uptime { boot_id: (*BOOT_ID)?, ms })
}

#[cfg(not(target_os = "linux"))]
fn read_uptime() -> Option<Uptime> {
    None
}

/// A line of the budget file. When the clocks disagree, the charge has the lowest age that any of them gives.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Charge {
    /// The system clock at the submission.
    at_ms: u64,
    /// Other possible times of the submission, added when the system clock is found to have gone backwards.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    alternate_ms: Vec<u64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    uptime: Option<Uptime>,
    /// `None` for a modem without a name.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    modem: Option<ModemName>,
}

impl Charge {
    /// If an active charge in `earlier_charges` has a later timestamp, the current clock may be the wrong one. The new
    /// charge then gets that timestamp too, so that correcting the clock does not expire it.
    pub fn new(now: &ClockReading, earlier_charges: &[Charge]) -> Charge {
        let active_charges = earlier_charges.iter().filter(|charge| charge.is_active(now));
        let later_ms = active_charges.map(|charge| charge.at_ms).filter(|&at_ms| at_ms > now.unix_ms).max();
        Charge {
            at_ms: now.unix_ms,
            alternate_ms: later_ms.into_iter().collect(),
            uptime: now.uptime.clone(),
            modem: None,
        }
    }

    pub fn with_modem(self, modem: Option<ModemName>) -> Charge {
        Charge { modem, ..self }
    }

    /// A modem without a name may be any of the named ones, so its charges count for each, and theirs for it.
    pub fn may_be_from(&self, modem: Option<ModemName>) -> bool {
        self.modem.zip(modem).is_none_or(|(charged, other)| charged.is_same_name(other))
    }

    pub fn is_future(&self, now: &ClockReading) -> bool {
        self.iter_timestamps().all(|timestamp| timestamp > now.unix_ms)
    }

    /// Dates a charge from the future to `now` as well, so that it expires in 24 hours. Returns whether it changed.
    pub fn anchor_if_future(&mut self, now: &ClockReading) -> bool {
        let is_future = self.is_future(now);
        if is_future {
            self.alternate_ms.push(now.unix_ms);
        }
        is_future
    }

    pub fn get_age_ms(&self, now: &ClockReading) -> u64 {
        let system_clock_ages = self.iter_timestamps().filter_map(|timestamp| now.unix_ms.checked_sub(timestamp));
        let uptime_age = match (&self.uptime, &now.uptime) {
            (Some(charged), Some(current)) if charged.boot_id == current.boot_id => current.ms.checked_sub(charged.ms),
            _ => None,
        };
        system_clock_ages.chain(uptime_age).min().unwrap_or(0)
    }

    /// Returns whether the charge counts against the daily budget.
    pub fn is_active(&self, now: &ClockReading) -> bool {
        self.get_age_ms(now) < DAY_MS
    }

    fn iter_timestamps(&self) -> impl Iterator<Item = u64> {
        self.alternate_ms.iter().copied().chain([self.at_ms])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const HOUR_MS: i64 = 3_600_000;
    const YEAR_HOURS: i64 = 365 * 24;

    /// Returns a reading at `uptime_hours` after boot, with the system clock `clock_hours` from an arbitrary date.
    fn make_reading(boot_id: u64, uptime_hours: i64, clock_hours: i64) -> ClockReading {
        let uptime = Uptime { boot_id, ms: (uptime_hours * HOUR_MS) as u64 };
        ClockReading { unix_ms: (1_800_000_000_000 + clock_hours * HOUR_MS) as u64, uptime: Some(uptime) }
    }

    fn is_active_at(charge: &mut Charge, now: ClockReading) -> bool {
        charge.anchor_if_future(&now);
        charge.is_active(&now)
    }

    #[test]
    fn no_clock_change_expires_a_charge_within_one_boot() {
        let mut charge = Charge::new(&make_reading(1, 0, 0), &[]);
        for clock_hours in [25, YEAR_HOURS, -YEAR_HOURS, -48, -100, 48] {
            assert!(is_active_at(&mut charge, make_reading(1, 23, clock_hours)), "clock at {clock_hours} h");
        }
        assert!(!is_active_at(&mut charge, make_reading(1, 24, 24)));
    }

    #[test]
    fn future_charge_expires_one_day_after_it_is_first_read() {
        for boot_id in [1, 2] {
            let mut charge = Charge::new(&make_reading(1, 0, YEAR_HOURS), &[]);
            assert!(is_active_at(&mut charge, make_reading(boot_id, 1, 1)));
            assert!(is_active_at(&mut charge, make_reading(boot_id, 24, 24)));
            assert!(!is_active_at(&mut charge, make_reading(boot_id, 25, 25)));
        }
    }

    #[test]
    fn setting_the_clock_back_and_restoring_it_expires_nothing_across_boots() {
        let mut first = Charge::new(&make_reading(1, 0, 0), &[]);
        assert!(is_active_at(&mut first, make_reading(2, 0, -48)));
        let mut second = Charge::new(&make_reading(2, 0, -48), &[first.clone()]);
        assert!(is_active_at(&mut first, make_reading(3, 0, 1)));
        assert!(is_active_at(&mut second, make_reading(3, 0, 1)));
    }

    #[test]
    fn future_timestamp_does_not_propagate_after_its_charge_has_expired() {
        let mut charges = vec![Charge::new(&make_reading(1, 0, YEAR_HOURS), &[])];
        charges[0].anchor_if_future(&make_reading(2, 0, 0));
        for hours in [12, 30] {
            charges.push(Charge::new(&make_reading(2, hours, hours), &charges));
        }
        assert!(!charges[1].is_active(&make_reading(2, 36, 36)));
        assert!(!charges[2].is_active(&make_reading(2, YEAR_HOURS, YEAR_HOURS)));
    }
}

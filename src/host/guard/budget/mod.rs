//! The count of real submissions in the last 24 hours, stored in a file that all runs share. Any error blocks sending.

mod charge;
mod file;

use std::io;

use super::{BenchError, StateDirectory};
use crate::base::sync::lock_mutex;
use crate::base::time::Span;
use crate::config::rig::{GuardSection, ModemSection};
use crate::config::scenario::ModemName;
use charge::{Charge, ClockReading, DAY_MS};
pub(super) use file::BudgetFile;
use file::BudgetFileError;

/// Holds the latest `Charge` that `reserve_submission` has granted.
const RESERVATION_FILE: &str = "reserved.json";

/// One limit, and the submissions that count against it.
#[derive(Clone, Copy, Debug)]
pub struct Quota {
    pub limit: u32,
    pub spent_count: u32,
}

impl Quota {
    pub fn get_remaining_count(self) -> u32 {
        self.limit.saturating_sub(self.spent_count)
    }
}

/// The quotas of one modem in the last 24 hours.
#[derive(Clone, Copy, Debug)]
pub struct BudgetUsage {
    /// Of all modems.
    pub total: Quota,
    /// Without its own `per_day`, the modem has the limit of the total.
    pub modem: Quota,
}

impl BudgetUsage {
    /// Returns the quota with the fewest remaining submissions.
    pub fn get_binding_quota(self) -> Quota {
        if self.is_bound_by_modem() { self.modem } else { self.total }
    }

    pub fn is_bound_by_modem(self) -> bool {
        self.modem.get_remaining_count() < self.total.get_remaining_count()
    }
}

#[derive(Debug, PartialEq)]
pub(super) enum ChargeResult {
    Charged,
    BudgetSpent,
    /// `min_gap` after the latest submission of any modem ends after this delay.
    TooEarly(Span),
}

/// The budget of one modem.
pub struct DailyBudget {
    directory: StateDirectory,
    modem: Option<ModemName>,
    total_limit: u32,
    modem_limit: u32,
    min_gap: Span,
    /// The content that this budget last wrote to `RESERVATION_FILE`.
    own_reservation: Vec<u8>,
}

impl DailyBudget {
    pub fn new(directory: &StateDirectory, guard: &GuardSection, modem: &ModemSection) -> DailyBudget {
        DailyBudget {
            directory: directory.clone(),
            modem: modem.name,
            total_limit: guard.per_day,
            modem_limit: modem.per_day.unwrap_or(guard.per_day),
            min_gap: guard.min_gap,
            own_reservation: Vec::new(),
        }
    }

    pub fn read_usage(&self) -> Result<BudgetUsage, BenchError> {
        self.run_locked(|file, now| Ok(self.compute_usage(file, now)))
    }

    /// Returns the time until the oldest active charge expires, rounded up to minutes.
    pub fn read_time_until_next_expiry(&self) -> Result<Option<Span>, BenchError> {
        self.run_locked(|file, now| {
            let oldest_age_ms = file.iter_active_charges(now).map(|charge| charge.get_age_ms(now)).max();
            Ok(oldest_age_ms.map(|age_ms| Span::secs((DAY_MS - age_ms).div_ceil(60_000) * 60)))
        })
    }

    /// Returns the delay until `min_gap` allows a submission. If that is zero, other modems wait for `min_gap` from
    /// now, so that none is left waiting at its prompt.
    pub(super) fn reserve_submission(&mut self) -> Result<Span, BenchError> {
        if self.min_gap.is_zero() {
            return Ok(Span::ZERO);
        }
        let mut reservation = Vec::new();
        let delay = self.run_locked(|file, now| {
            // The reservation is only an optimisation of `try_charge`, so a missing or damaged one is ignored.
            let content = std::fs::read(self.directory.path.join(RESERVATION_FILE)).unwrap_or_default();
            let other = serde_json::from_slice::<Charge>(&content).ok();
            let other = other.filter(|other| content != self.own_reservation && !other.is_future(now));
            let delay =
                self.get_remaining_gap(file.get_last_charge(), now).max(self.get_remaining_gap(other.as_ref(), now));
            if delay.is_zero() {
                reservation = serde_json::to_vec(&Charge::new(now, &[]).with_modem(self.modem))?;
                self.directory.write_file(RESERVATION_FILE, &reservation)?;
            }
            Ok(delay)
        })?;
        if delay.is_zero() {
            self.own_reservation = reservation;
        }
        Ok(delay)
    }

    /// Records one submission on disk, if both quotas and `min_gap` allow it.
    pub(super) fn try_charge(&self) -> Result<ChargeResult, BenchError> {
        let mut unsynced_file = None;
        let result = self.run_locked(|file, now| {
            let remaining_gap = self.get_remaining_gap(file.get_last_charge(), now);
            if self.compute_usage(file, now).get_binding_quota().get_remaining_count() == 0 {
                return Ok(ChargeResult::BudgetSpent);
            } else if !remaining_gap.is_zero() {
                return Ok(ChargeResult::TooEarly(remaining_gap));
            }
            unsynced_file = file.add_charge(&self.directory, now, self.modem, self.total_limit as usize)?;
            Ok(ChargeResult::Charged)
        })?;
        // Outside the lock, so that modems wait for the disk concurrently.
        unsynced_file.map(|file| file.sync_data()).transpose().map_err(|error| self.make_error(&error.into()))?;
        Ok(result)
    }

    fn get_remaining_gap(&self, previous: Option<&Charge>, now: &ClockReading) -> Span {
        previous.map_or(Span::ZERO, |charge| self.min_gap.saturating_sub(Span::millis(charge.get_age_ms(now))))
    }

    fn compute_usage(&self, file: &BudgetFile, now: &ClockReading) -> BudgetUsage {
        let mut usage = BudgetUsage {
            total: Quota { limit: self.total_limit, spent_count: 0 },
            modem: Quota { limit: self.modem_limit, spent_count: 0 },
        };
        for charge in file.iter_active_charges(now) {
            usage.total.spent_count += 1;
            usage.modem.spent_count += u32::from(charge.may_be_from(self.modem));
        }
        usage
    }

    /// Runs `operation` on the current content of the file, under the lock of the state directory.
    fn run_locked<T>(
        &self,
        operation: impl FnOnce(&mut BudgetFile, &ClockReading) -> io::Result<T>,
    ) -> Result<T, BenchError> {
        let mut file = lock_mutex(&self.directory.budget_file);
        let result = self.directory.lock().map_err(BudgetFileError::from).and_then(|_lock| {
            let now = ClockReading::read_now();
            file.refresh_charges(&self.directory, &now)?;
            Ok(operation(&mut file, &now)?)
        });
        result.map_err(|error| {
            *file = BudgetFile::default();
            self.make_error(&error)
        })
    }

    fn make_error(&self, error: &BudgetFileError) -> BenchError {
        let path = file::get_path(&self.directory);
        let hint = self.directory.get_access_hint();
        BenchError(format!(
            "cannot update the daily budget file {}: {error}; real submissions are disabled{hint}",
            path.display()
        ))
    }
}

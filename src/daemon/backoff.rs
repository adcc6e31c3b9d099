//! Exponential backoff after consecutive errors.

use std::time::{Duration, Instant};

const INITIAL_DELAY: Duration = Duration::from_secs(1);
const MAX_DELAY: Duration = Duration::from_secs(600);
/// A daemon with `--runs` stops after this many consecutive errors.
pub const CONSECUTIVE_ERRORS_MAX: u32 = 3;

#[derive(Default)]
pub struct Backoff {
    error_count: u32,
    retry_at: Option<Instant>,
}

impl Backoff {
    pub fn record_error(&mut self) {
        let delay = INITIAL_DELAY.saturating_mul(2u32.saturating_pow(self.error_count)).min(MAX_DELAY);
        self.error_count = self.error_count.saturating_add(1);
        self.retry_at = Some(Instant::now() + delay);
    }

    pub fn reset(&mut self) {
        *self = Backoff::default();
    }

    pub fn are_retries_exhausted(&self) -> bool {
        self.error_count >= CONSECUTIVE_ERRORS_MAX
    }

    pub fn get_remaining_delay(&self) -> Duration {
        self.retry_at.map_or(Duration::ZERO, |retry_at| retry_at.saturating_duration_since(Instant::now()))
    }
}

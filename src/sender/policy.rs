//! Whether and when a failed message is retried.

use crate::base::time::{Span, Time};
use crate::config::scenario::{MessageId, SenderSettings};
use crate::protocol::at::{Cause, Failure};

/// The input of a retry policy.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct FailedAttempt {
    /// The message that the attempt belongs to.
    pub message: MessageId,
    /// The time of the failure.
    pub at: Time,
    /// The attempt number within the message, counted from 1.
    pub attempt: u32,
    /// The failure class: whether the part may have been sent, and whether a retry may succeed.
    pub failure: Failure,
    /// The modem's error code, or the reason why there is none.
    pub cause: Cause,
}

/// A custom retry policy for the built-in queue and driver.
pub trait RetryPolicy {
    /// Returns the backoff before the next attempt, or `None` to abandon the message.
    fn retry(&mut self, failed: &FailedAttempt) -> Option<Span>;

    /// The maximum attempt count per message, which the property checker enforces.
    fn max_attempts(&self) -> u32;
}

impl RetryPolicy for &SenderSettings {
    #[inline]
    fn retry(&mut self, failed: &FailedAttempt) -> Option<Span> {
        let is_retryable = self.retry_on.contains(&failed.failure) && !failed.cause.is_duplicate_rejection();
        (is_retryable && failed.attempt < self.max_attempts).then_some(self.backoff)
    }

    fn max_attempts(&self) -> u32 {
        self.max_attempts
    }
}

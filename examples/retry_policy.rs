//! A custom retry policy inside the built-in queue and driver: `cargo run --example retry_policy`.

use gsmrig::{FailedAttempt, Failure, InputError, Profile, Property, RetryPolicy, Span, Sweep};

/// Doubles the delay after each failure.
struct ExponentialBackoff {
    /// Whether to retry a message that the network may have accepted.
    retries_unknown: bool,
}

impl RetryPolicy for ExponentialBackoff {
    fn retry(&mut self, failed: &FailedAttempt) -> Option<Span> {
        let is_retryable = match failed.failure {
            Failure::Temporary => true,
            Failure::Permanent => false,
            Failure::Unknown => self.retries_unknown,
        };
        (is_retryable && failed.attempt < self.max_attempts()).then(|| Span::secs(5 << failed.attempt))
    }

    fn max_attempts(&self) -> u32 {
        5
    }
}

fn main() -> Result<(), InputError> {
    let sweep = Sweep::new(Profile::load("hostile")?).seeds(200).require(Property::AtMostOnce);

    // A policy that does not retry unknown results never sends a duplicate.
    sweep.clone().run_policy(|| ExponentialBackoff { retries_unknown: false }).assert_pass();

    // One that retries them does, and the failure shrinks to one message with one fault.
    let report = sweep.fail_fast().run_policy(|| ExponentialBackoff { retries_unknown: true });
    let (case, violation) = report.shrunk().expect("a retry after a lost reply causes a duplicate");
    assert_eq!((case.messages().len(), case.fault_count()), (1, 1));
    println!("{case}\n{violation}");
    Ok(())
}

#[test]
fn only_retrying_unknown_results_causes_duplicates() -> Result<(), InputError> {
    main()
}

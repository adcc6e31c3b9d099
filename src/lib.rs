//! A test rig for SMS send-and-retry logic. This is its library: sweeps, property checks and shrinking, from a `#[test]`.
//!
//! Implement your retry rules as a [`RetryPolicy`], or your whole sender as a [`Sender`], and run a [`Sweep`]. Each
//! scenario runs against a byte-level simulation of an AT modem, under a virtual clock that skips every wait.
//! A property checker compares the states that the sender reports with the parts that the simulated network accepted.
//!
//! ```
//! use gsmrig::{FailedAttempt, Failure, Profile, Property, RetryPolicy, Span, Sweep};
//!
//! struct NeverTwice;
//!
//! impl RetryPolicy for NeverTwice {
//!     fn retry(&mut self, failed: &FailedAttempt) -> Option<Span> {
//!         (failed.attempt < 4 && failed.failure == Failure::Temporary).then_some(Span::secs(30))
//!     }
//!
//!     fn max_attempts(&self) -> u32 {
//!         4
//!     }
//! }
//!
//! let sweep = Sweep::new(Profile::load("hostile")?).seeds(100).require(Property::AtMostOnce);
//! sweep.run_policy(|| NeverTwice).assert_pass();
//! # Ok::<(), gsmrig::InputError>(())
//! ```

#![warn(missing_docs)]

// The scripted modem of the integration tests names this crate, and unit tests use it too.
#[cfg(test)]
extern crate self as gsmrig;

mod base;
mod checker;
#[doc(hidden)]
pub mod cli;
mod config;
mod daemon;
mod event;
mod host;
mod protocol;
mod report;
mod run;
mod sender;
mod sim;

pub use base::parse::{InputError, ParseError};
pub use base::rng::Seed;
pub use base::time::{Span, Time};
pub use checker::summary::{FailureGroup, Summary, Verdict};
pub use checker::{Expectation, Property, Violation};
pub use config::profile::Profile;
pub use config::scenario::{Case, Message, MessageId, NumberFormat, Promises, ReplyPattern, TextAlphabet};
pub use event::digest::Digest;
pub use event::{AttemptResult, State};
pub use protocol::at::{Cause, Failure, Reply, ReplyReader};
pub use protocol::pdu;
pub use run::sweep::{Report, Sweep};
pub use sender::wire::Wire;
pub use sender::{FailedAttempt, Input, RetryPolicy, Sender};

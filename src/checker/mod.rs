//! Checks a sender's behaviour and verdicts against what the network accepted. The only input is the event stream.
//!
//! [`run_state`] derives the state of a run from its events, [`handset`] decides what the recipients' phones display,
//! and each file in [`properties`] checks one property against both.

mod crashes;
mod expect;
mod handset;
mod histogram;
mod identical;
mod inbound;
mod lasting_faults;
mod message_table;
mod properties;
mod property_checker;
mod reattribution;
pub mod recorder;
mod run_state;
pub mod summary;
mod totals;
mod unqueued;
mod violation;

pub use crate::config::rules::{Expectation, Metric, Properties, Property, Rules, check_false_alarm};
pub use expect::{CheckStatus, ExpectationResult, InsufficientSample, check_sample_size, evaluate_expectations};
pub use histogram::LatencyHistogram;
pub use inbound::INBOUND_FETCH_TIME;
pub use property_checker::PropertyChecker;
pub use totals::{Counts, Deliveries, StateCounts, Totals};
pub use violation::{VIOLATIONS_KEPT, Violation};

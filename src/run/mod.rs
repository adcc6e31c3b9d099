//! Running one scenario: on the simulator, on a real modem, on both, or from a log.

pub mod conformance;
pub mod external;
mod hybrid;
mod logged_run;
mod on_bench;
mod real_time_modem;
pub mod receiver;
pub mod replay;
mod runner;
pub mod server;
pub mod shrink;
mod sim_link;
pub mod sweep;
mod system_under_test;
mod test_case;
#[cfg(test)]
mod tests;

pub use logged_run::{LogDestination, LoggedRun, RealModem, attach_traces, run_logged};
pub use on_bench::{assign_bench_recipients, assign_receiver, validate_bench_run};
pub use real_time_modem::RealTimeModem;
pub use replay::{OutcomeCollector, load_case_from_log};
pub use sim_link::SimLink;
pub use system_under_test::{BuiltInSender, SystemUnderTest, WithPolicy, WithSender, confirm_violations};
pub use test_case::TestCase;

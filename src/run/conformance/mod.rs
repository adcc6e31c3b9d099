//! The AT conformance suite. It runs over any link, so the simulator and a real port get the same tests.

mod cases;
mod cloning;
mod driver_observer;
mod exchanges;
mod modem_under_test;
#[cfg(test)]
mod mutation_tests;
mod readiness;
mod report;
mod response;
mod session;

pub use cases::make_test_messages;
pub use cloning::CheckedModem;
pub use exchanges::ExchangeRecorder;
pub use modem_under_test::ModemUnderTest;
pub use readiness::Readiness;
pub use report::{Report, TestResult, TestStatus};

/// The reason why a test did not pass.
#[derive(Clone, Debug)]
enum TestFailure {
    /// Describes the actual behaviour.
    Fail(String),
    Skip(String),
}

struct ConformanceTest {
    name: &'static str,
    /// The standard and its clause.
    standard: &'static str,
    expected: &'static str,
    /// The names of earlier tests that must have passed.
    prerequisites: &'static [&'static str],
    run: fn(&mut ModemUnderTest<'_>) -> Result<(), TestFailure>,
}

fn run_test(test: &ConformanceTest, modem: &mut ModemUnderTest<'_>, results: &[TestResult]) -> Result<(), TestFailure> {
    modem.check_available()?;
    let is_unmet =
        |earlier: &&TestResult| earlier.result != TestStatus::Pass && test.prerequisites.contains(&earlier.name);
    if let Some(unmet) = results.iter().find(is_unmet) {
        return Err(TestFailure::Skip(unmet.reason.clone().unwrap_or_else(|| format!("`{}` failed", unmet.name))));
    }
    let outcome = (test.run)(modem);
    modem.needs_setup |= matches!(outcome, Err(TestFailure::Fail(_)));
    modem.clean_up();
    outcome
}

/// Runs every test on a modem that `Readiness::assess_readiness` has set up, and restores the modem's settings.
pub fn run_suite(
    mut modem: ModemUnderTest<'_>,
    readiness: Readiness,
    mut on_result: impl FnMut(&TestResult),
) -> Report {
    let mut results = Vec::new();
    for test in cases::list_tests() {
        let result = TestResult::new(test, run_test(test, &mut modem, &results));
        on_result(&result);
        results.push(result);
    }
    Report::new(readiness, results, modem.close())
}

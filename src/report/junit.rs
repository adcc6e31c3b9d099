//! JUnit XML, which CI systems show as a list of tests.

use maud::{PreEscaped, html};

use crate::base::text::{escape_control_chars, format_count};
use crate::checker::summary::{FailureGroup, Summary, Verdict};
use crate::checker::{CheckStatus, Property};

pub(super) const FILE_SIGNATURE: &str = "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites name=\"gsmrig\"";
/// The `time` attribute, which some parsers require. A test case is a check result, and has no duration.
const DURATION: &str = "0";

/// The strings may contain any characters: `to_xml` escapes them.
#[derive(Clone, Debug, Default)]
pub struct TestSuite {
    pub name: String,
    /// Names and values, such as the seed.
    pub properties: Vec<(&'static str, String)>,
    pub cases: Vec<TestCase>,
}

#[derive(Clone, Debug)]
pub struct TestCase {
    pub name: String,
    pub result: TestResult,
}

/// The first line of a text becomes the `message` attribute.
#[derive(Clone, Debug)]
pub enum TestResult {
    Passed,
    Failed(String),
    Skipped(String),
    Error(String),
}

impl TestSuite {
    /// Creates a test case for each property, expectation and failure group of `summary`. `command` reproduces a failure.
    pub fn from_summary(name: &str, summary: &Summary, command: Option<&str>) -> TestSuite {
        let make_failure =
            |text: String| TestResult::Failed(text + &command.map_or_default(|line| format!("\n\n{line}")));
        let make_result = |status, detail: String| match status {
            CheckStatus::Pass => TestResult::Passed,
            CheckStatus::Fail => make_failure(detail),
            CheckStatus::Allowed => TestResult::Skipped("broken, but not required".to_owned()),
            CheckStatus::NotChecked => TestResult::Skipped(format!("not checked: {detail}")),
        };
        let properties = summary.properties.iter().map(|(&property, &status)| TestCase {
            name: property.to_string(),
            result: make_result(status, describe_property(property, status, summary)),
        });
        let expectations = summary.expectations.iter().map(|expectation| TestCase {
            name: expectation.expect.to_string(),
            result: make_result(expectation.result, expectation.detail.clone()),
        });
        let groups = summary.get_failure_groups().iter().map(|group| TestCase {
            name: format!("{} with {}", group.property, group.describe_faults()),
            result: match &group.known {
                Some(name) => {
                    TestResult::Skipped(format!("a known failure in {}: {name}", format_count(group.count, "scenario")))
                }
                None => TestResult::Failed(describe_group(group)),
            },
        });
        let mut cases: Vec<_> = properties.chain(expectations).chain(groups).collect();
        // A run that did not pass needs a failing case, even if no property or expectation failed.
        let verdict_result = match summary.verdict {
            Verdict::Error => Some(TestResult::Error(summary.error.clone().unwrap_or_default())),
            Verdict::Fail if !cases.iter().any(|case| matches!(case.result, TestResult::Failed(_))) => {
                Some(make_failure(summary.notes.last().cloned().unwrap_or("a run failed".to_owned())))
            }
            _ => None,
        };
        cases.extend(verdict_result.map(|result| TestCase { name: "verdict".to_owned(), result }));
        TestSuite {
            name: name.to_owned(),
            properties: vec![
                ("seed", summary.seed.to_string()),
                ("profile", summary.profile.clone()),
                ("digest", summary.digest.to_string()),
            ],
            cases,
        }
    }

    pub fn to_xml(&self) -> String {
        let count_cases =
            |predicate: fn(&TestResult) -> bool| self.cases.iter().filter(|case| predicate(&case.result)).count();
        let failures = count_cases(|result| matches!(result, TestResult::Failed(_)));
        let errors = count_cases(|result| matches!(result, TestResult::Error(_)));
        let skipped = count_cases(|result| matches!(result, TestResult::Skipped(_)));
        let tests = self.cases.len();
        let name = escape_control_chars(&self.name);
        let get_first_line = |text: &str| escape_control_chars(text.lines().next().unwrap_or_default());
        let format_body = |text: &str| text.lines().map(escape_control_chars).collect::<Vec<_>>().join("\n");
        let xml = html! {
            (PreEscaped(format!("{FILE_SIGNATURE} tests=\"{tests}\" failures=\"{failures}\" errors=\"{errors}\" time=\"{DURATION}\">\n")))
            testsuite name=(name) tests=(tests) failures=(failures) errors=(errors) skipped=(skipped) time=(DURATION) {
                "\n"
                properties { @for (key, value) in &self.properties { property name=(key) value=(escape_control_chars(value)) {} } }
                "\n"
                @for case in &self.cases {
                    testcase name=(escape_control_chars(&case.name)) classname={ "gsmrig." (name) } time=(DURATION) {
                        @match &case.result {
                            TestResult::Passed => {}
                            TestResult::Failed(text) => { failure message=(get_first_line(text)) { (format_body(text)) } }
                            TestResult::Error(text) => { error message=(get_first_line(text)) { (format_body(text)) } }
                            TestResult::Skipped(text) => { skipped message=(get_first_line(text)) {} }
                        }
                    }
                    "\n"
                }
            }
            (PreEscaped("\n</testsuites>\n"))
        };
        xml.into_string()
    }
}

fn describe_group(group: &FailureGroup) -> String {
    let violation = group.violation.as_ref().map_or_default(|violation| format!("\n\n{violation}"));
    let case = group.case.as_ref().map_or_default(|case| format!("\n\nThe minimal case:\n{case}"));
    let scenarios = format_count(group.count, "scenario");
    format!("{} failed in {scenarios}, such as that of seed {}{violation}{case}", group.property, group.seed)
}

fn describe_property(property: Property, status: CheckStatus, summary: &Summary) -> String {
    let violations = summary.violations.iter().filter(|violation| violation.property == property);
    let descriptions: Vec<_> = violations
        .map(|violation| match &violation.shrunk {
            Some(case) => format!("{violation}\n\nThe minimal case:\n{case}"),
            None => violation.to_string(),
        })
        .collect();
    match status {
        CheckStatus::NotChecked => summary.unchecked_reasons[&property].to_owned(),
        _ if descriptions.is_empty() => format!("{property} failed, but the summary keeps only earlier violations"),
        _ => descriptions.join("\n\n"),
    }
}

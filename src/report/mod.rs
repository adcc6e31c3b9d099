//! Converts logs to output for people and tools: text, HTML, JUnit XML, CSV and fitted profiles.

mod aggregate;
mod comparison;
mod csv;
pub mod fit;
pub mod html;
pub mod import;
mod junit;
mod load;
mod redact;
mod report_file;
mod text;

use std::path::Path;

pub use aggregate::{MessageDetail, ReportData, ReportOptions};
pub use comparison::GroupBy;
pub use csv::CsvWriter;
pub use junit::{TestCase, TestResult, TestSuite};
pub use load::LogSet;
pub use redact::Redaction;
pub use report_file::ReportFile;

use crate::base::parse::InputError;

/// Returns the page that `gsmrig report LOG --html` writes for the log at `log_path`.
pub fn render_log_html(log_path: &Path) -> Result<String, InputError> {
    let options = ReportOptions { includes_traces: true, ..ReportOptions::default() };
    let report = ReportData::from_logs(LogSet::from_paths(&[log_path.to_owned()])?, options)?;
    Ok(html::render_report(&report))
}

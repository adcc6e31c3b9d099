//! `gsmrig fit`

use std::path::PathBuf;

use anyhow::Result;

use crate::base::parse::InputError;
use crate::base::rng::Probability;
use crate::base::time::Span;
use crate::checker::check_false_alarm;
use crate::checker::summary::{Exit, Verdict};
use crate::cli::output::Terminal;
use crate::config::profile::Profile;
use crate::report::LogSet;
use crate::report::fit::{DriftOptions, DriftReport, FittedProfile, Sample};

const MAX_PERCENTAGE: f64 = 1e6;

/// Print a profile fitted to the real submissions in logs, or test them against one
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  gsmrig fit runs/ > site.toml\n  gsmrig fit this-week/ --against site.toml")]
pub struct Args {
    /// Log files, or directories that contain them
    #[arg(value_name = "LOG", required = true)]
    logs: Vec<PathBuf>,
    /// Test for drift from this profile: exit 1 if there is any, and 2 if the sample is too small to tell
    #[arg(long, value_name = "PROFILE")]
    against: Option<String>,
    #[command(flatten)]
    drift: DriftFlags,
}

#[derive(clap::Args)]
#[command(next_help_heading = "With --against")]
struct DriftFlags {
    /// The probability of reporting drift when the bench has not changed, over all tests
    #[arg(long, value_name = "PROBABILITY", default_value = "0.01", requires = "against")]
    false_alarm: Probability,
    /// A change in latency counts only if it exceeds this percentage
    #[arg(long, value_name = "PERCENT", default_value = "20", value_parser = parse_percentage, requires = "against")]
    latency_percent: f64,
    /// A change in latency counts only if it also exceeds this duration
    #[arg(long, value_name = "DURATION", default_value = "50ms", requires = "against")]
    latency_margin: Span,
}

fn parse_percentage(text: &str) -> Result<f64, InputError> {
    let number = text.trim().trim_end_matches('%').trim().parse().ok();
    number
        .filter(|number| (0.0..=MAX_PERCENTAGE).contains(number))
        .ok_or_else(|| InputError::new(format_args!("`{text}` is not a percentage such as 20")))
}

impl Args {
    pub fn run_command(self, terminal: &Terminal) -> Result<Exit> {
        check_false_alarm(self.drift.false_alarm).map_err(InputError::new)?;
        let profile = self.against.as_deref().map(Profile::load).transpose()?;
        let sample = Sample::from_logs(LogSet::from_paths(&self.logs)?)?;
        match profile {
            Some(profile) => self.test_drift(&sample, &profile, terminal),
            None => {
                print_fitted_profile(&FittedProfile::new(&sample), terminal);
                Ok(Exit::Passed)
            }
        }
    }

    fn test_drift(&self, sample: &Sample, profile: &Profile, terminal: &Terminal) -> Result<Exit> {
        let DriftFlags { false_alarm, latency_percent, latency_margin } = self.drift;
        let options = DriftOptions { false_alarm: false_alarm.get(), latency_percent, latency_margin };
        let report = DriftReport::new(sample, profile, options)?;
        terminal.print_summary(&report, report.error.as_deref());
        Ok(match report.verdict {
            Verdict::Pass => Exit::Passed,
            Verdict::Fail => Exit::Failed,
            Verdict::Error => Exit::BadInput,
        })
    }
}

fn print_fitted_profile(profile: &FittedProfile<'_>, terminal: &Terminal) {
    if terminal.json { terminal.print_json(&profile.to_output()) } else { terminal.print_raw(profile) }
}

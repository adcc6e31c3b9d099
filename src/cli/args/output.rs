//! The flags that name output files. Each path is validated before the command runs.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

use crate::base::parse::InputError;
use crate::checker::summary::Exit;
use crate::cli::output::Terminal;
use crate::report::{ReportFile, TestSuite};
use crate::run::LogDestination;

#[derive(Clone, Debug, Default, clap::Args)]
pub struct LogFlag {
    /// The log file; it is never overwritten [default: a new file under runs/]
    #[arg(long, value_name = "FILE", help_heading = "Output")]
    pub log: Option<PathBuf>,
}

impl LogFlag {
    pub fn get_destination(&self) -> Result<LogDestination> {
        if let Some(path) = &self.log {
            reject_existing_path(path, "log")?;
        }
        Ok(self.log.clone().map_or(LogDestination::Directory("runs".into()), LogDestination::File))
    }
}

pub fn reject_existing_path(path: &Path, file_kind: &str) -> Result<()> {
    match path.symlink_metadata() {
        Ok(_) => Err(InputError::from_location(
            path.display(),
            format_args!("exists, and a {file_kind} is never overwritten"),
        )
        .into()),
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => Ok(()),
        Err(error) => Err(InputError::from_location(path.display(), format_args!("cannot be written: {error}")).into()),
    }
}

/// Validates and reserves the report file at `path`. `other_outputs` are the other files that the command writes.
pub fn reserve_report_file(path: Option<&Path>, other_outputs: &[Option<&Path>]) -> Result<Option<ReportFile>> {
    let Some(file) = path.map(ReportFile::reserve_path).transpose()? else { return Ok(None) };
    let is_shared = other_outputs.iter().flatten().any(|other| file.is_same_file(other));
    ensure!(!is_shared, "{}: is named for two outputs, and each needs a file of its own", file.get_path().display());
    Ok(Some(file))
}

#[derive(Clone, Debug, Default, clap::Args)]
pub struct JunitFlag {
    /// Write the results as JUnit XML; it replaces only an earlier report
    #[arg(long, value_name = "FILE", help_heading = "Output")]
    pub junit: Option<PathBuf>,
}

/// The `--junit` file, if the flag was given.
pub struct JunitFile(pub Option<ReportFile>);

impl JunitFlag {
    /// Call this before the command runs. `other_outputs` are the other files that it writes.
    pub fn reserve_file(&self, other_outputs: &[Option<&Path>]) -> Result<JunitFile> {
        reserve_report_file(self.junit.as_deref(), other_outputs).map(JunitFile)
    }
}

impl JunitFile {
    /// Writes the report and returns the exit code. A write error changes `exit` only if that is `Passed`.
    pub fn write_report(&self, build_suite: impl FnOnce() -> TestSuite, exit: Exit, terminal: &Terminal) -> Exit {
        let Some(Err(error)) = self.0.as_ref().map(|file| file.write(&build_suite().to_xml())) else { return exit };
        terminal.print_error(error);
        if exit == Exit::Passed { Exit::BadInput } else { exit }
    }
}

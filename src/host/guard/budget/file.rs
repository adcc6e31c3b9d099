//! The file `spent.jsonl`, with a copy in memory that is read again only after another process has changed it.

use std::fs::{self, File, Metadata};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use super::charge::{Charge, ClockReading};
use crate::config::scenario::ModemName;
use crate::host::fs::{FileId, get_file_id};
use crate::host::guard::StateDirectory;

const FILE_NAME: &str = "spent.jsonl";
const FILE_BYTES_MAX: u64 = 256 << 20;
const FORMAT_VERSION: u32 = 1;
const CHARGE_PREFIX: &str = "{\"at_ms\":";
/// Expired charges are removed by count, not by age, since they may appear expired only because the clock is ahead.
const EXPIRED_CHARGES_KEPT_MIN: usize = 500;

#[derive(Debug, thiserror::Error)]
pub enum BudgetFileError {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("line {0} is damaged (removing the file resets the count)")]
    Damaged(usize),
    #[error("the file is from a later gsmrig")]
    UnsupportedFormat,
}

#[derive(Serialize, Deserialize)]
struct Header {
    format: u32,
}

/// Changes whenever the file is replaced or modified.
#[derive(PartialEq)]
struct FileVersion {
    id: FileId,
    length: u64,
    modified: SystemTime,
}

impl FileVersion {
    fn from_metadata(metadata: &Metadata) -> io::Result<FileVersion> {
        Ok(FileVersion { id: get_file_id(metadata), length: metadata.len(), modified: metadata.modified()? })
    }
}

/// Each method that takes a `StateDirectory` needs its lock.
#[derive(Default)]
pub struct BudgetFile {
    charges: Vec<Charge>,
    /// The version of the file that `charges` reflects. `None` if the file is missing or must be read again.
    cached_version: Option<FileVersion>,
}

impl std::fmt::Debug for BudgetFile {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("BudgetFile").finish_non_exhaustive()
    }
}

pub fn get_path(directory: &StateDirectory) -> PathBuf {
    directory.path.join(FILE_NAME)
}

impl BudgetFile {
    pub(super) fn iter_active_charges(&self, now: &ClockReading) -> impl Iterator<Item = &Charge> {
        self.charges.iter().filter(|charge| charge.is_active(now))
    }

    pub(super) fn get_last_charge(&self) -> Option<&Charge> {
        self.charges.last()
    }

    /// Returns the file if the charge is not yet durable. At least `kept_count` expired charges remain.
    pub(super) fn add_charge(
        &mut self,
        directory: &StateDirectory,
        now: &ClockReading,
        modem: Option<ModemName>,
        kept_count: usize,
    ) -> io::Result<Option<File>> {
        let has_compacted = self.compact_file(now, EXPIRED_CHARGES_KEPT_MIN.max(kept_count));
        let charge = Charge::new(now, &self.charges).with_modem(modem);
        let line = format_line(&charge)?;
        self.charges.push(charge);
        if has_compacted || self.cached_version.is_none() {
            return self.rewrite_file(directory).map(|()| None);
        }
        let mut file = File::options().append(true).open(get_path(directory))?;
        file.write_all(line.as_bytes())?;
        self.cached_version = Some(FileVersion::from_metadata(&file.metadata()?)?);
        Ok(Some(file))
    }

    /// Keeps the last `kept_count` expired charges once there are twice as many. Returns whether any was removed.
    fn compact_file(&mut self, now: &ClockReading, kept_count: usize) -> bool {
        let expired_count = self.charges.len() - self.iter_active_charges(now).count();
        if expired_count <= kept_count.saturating_mul(2) {
            return false;
        }
        let mut excess_count = expired_count - kept_count;
        self.charges.retain(|charge| {
            let is_removed = excess_count > 0 && !charge.is_active(now);
            excess_count -= usize::from(is_removed);
            !is_removed
        });
        true
    }

    pub(super) fn refresh_charges(
        &mut self,
        directory: &StateDirectory,
        now: &ClockReading,
    ) -> Result<(), BudgetFileError> {
        let path = get_path(directory);
        let version = match fs::metadata(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                self.charges.clear();
                self.cached_version = None;
                return Ok(());
            }
            metadata => Some(FileVersion::from_metadata(&metadata?)?),
        };
        let mut is_modified = false;
        if version != self.cached_version {
            let content = read_budget_file(&path)?;
            self.charges = content.charges;
            self.cached_version = version;
            if content.ends_with_partial_charge {
                self.charges.push(Charge::new(now, &self.charges));
                is_modified = true;
            }
        }
        for charge in &mut self.charges {
            is_modified |= charge.anchor_if_future(now);
        }
        if is_modified {
            tracing::debug!(path = %path.display(), "dating partial or future charges to the current time");
            self.rewrite_file(directory)?;
        }
        Ok(())
    }

    fn rewrite_file(&mut self, directory: &StateDirectory) -> io::Result<()> {
        let mut text = format_line(&Header { format: FORMAT_VERSION })?;
        for charge in &self.charges {
            text += &format_line(charge)?;
        }
        directory.write_file(FILE_NAME, text.as_bytes())?;
        self.cached_version = Some(FileVersion::from_metadata(&fs::metadata(get_path(directory))?)?);
        Ok(())
    }
}

struct BudgetFileContent {
    charges: Vec<Charge>,
    /// A power failure interrupted the last append. That submission may have been sent.
    ends_with_partial_charge: bool,
}

fn read_budget_file(path: &Path) -> Result<BudgetFileContent, BudgetFileError> {
    let mut text = String::new();
    // Write access is requested so that a read-only file is reported before a run starts.
    File::options().read(true).append(true).open(path)?.take(FILE_BYTES_MAX).read_to_string(&mut text)?;
    let mut lines = text.split_inclusive('\n');
    match lines.next().filter(|line| line.ends_with('\n')).and_then(|line| serde_json::from_str(line).ok()) {
        Some(Header { format: FORMAT_VERSION }) => {}
        Some(_) => return Err(BudgetFileError::UnsupportedFormat),
        None => return Err(BudgetFileError::Damaged(1)),
    }
    let mut content = BudgetFileContent { charges: Vec::new(), ends_with_partial_charge: false };
    for (line, line_number) in lines.zip(2..) {
        if !line.ends_with('\n') && (line.starts_with(CHARGE_PREFIX) || CHARGE_PREFIX.starts_with(line)) {
            content.ends_with_partial_charge = true;
        } else {
            content.charges.push(serde_json::from_str(line).map_err(|_| BudgetFileError::Damaged(line_number))?);
        }
    }
    Ok(content)
}

fn format_line(value: &impl Serialize) -> io::Result<String> {
    Ok(serde_json::to_string(value)? + "\n")
}

//! Detects logs that are copies of one another. A copy that was made during the run is a prefix of the original.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::fs::File;
use std::io::{self, BufReader, Read};
use std::path::{Path, PathBuf};

use super::SkippedInputs;

/// The header has the run id, date and seed within this many bytes, so only files that share them are compared.
const KEY_BYTES: usize = 160;

/// Returns `paths` in their order, without the copies, which it adds to `skipped_inputs`.
pub fn remove_copies(paths: Vec<PathBuf>, skipped_inputs: &mut SkippedInputs) -> Vec<PathBuf> {
    let mut indices_by_key = HashMap::<Vec<u8>, Vec<usize>>::new();
    for (index, path) in paths.iter().enumerate().filter(|(_, path)| path.is_file()) {
        if let Ok(key) = read_normalized(path).and_then(|bytes| bytes.take(KEY_BYTES).collect()) {
            indices_by_key.entry(key).or_default().push(index);
        }
    }
    let mut original_indices = vec![None; paths.len()];
    for mut indices in indices_by_key.into_values() {
        indices.sort_by_cached_key(|&index| Reverse(paths[index].metadata().map_or(0, |metadata| metadata.len())));
        let mut distinct_indices = Vec::new();
        for index in indices {
            let is_original = |other: &usize| is_prefix(&paths[index], &paths[*other]).unwrap_or(false);
            original_indices[index] = distinct_indices.iter().copied().find(is_original);
            if original_indices[index].is_none() {
                distinct_indices.push(index);
            }
        }
    }
    let mut distinct_paths = Vec::new();
    for (path, original_index) in paths.iter().zip(original_indices) {
        match original_index.map(|index| &paths[index]) {
            None => distinct_paths.push(path.clone()),
            Some(original) if original == path => {
                skipped_inputs.add_reason(format_args!("{}: was given twice, and counts once", path.display()));
            }
            Some(original) => {
                skipped_inputs.add_reason(format_args!("{}: is a copy of {}", path.display(), original.display()));
            }
        }
    }
    distinct_paths
}

fn is_prefix(path: &Path, longer_path: &Path) -> io::Result<bool> {
    let mut longer_bytes = read_normalized(longer_path)?;
    for byte in read_normalized(path)? {
        if Some(byte?) != longer_bytes.next().transpose()? {
            return Ok(false);
        }
    }
    Ok(true)
}

/// Returns the bytes of the file at `path` without carriage returns, which a transfer in text mode adds.
fn read_normalized(path: &Path) -> io::Result<impl Iterator<Item = io::Result<u8>>> {
    Ok(BufReader::new(File::open(path)?).bytes().filter(|byte| !matches!(byte, Ok(b'\r'))))
}

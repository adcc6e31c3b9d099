//! Loads a profile by name or path, and merges it with the profiles that it extends.

use std::path::{Path, PathBuf};

use serde::Deserialize;
use toml::{Table, Value};

use super::{Profile, RouteMode};
use crate::base::limits;
use crate::base::parse::{InputError, SourceFile, built_in_files};

/// The name and text of each profile that is compiled in.
pub const BUILT_IN_PROFILES: &[(&str, &str)] = built_in_files!["profiles", ".toml":
    "clean",
    "instant",
    "flaky",
    "mixed-errors",
    "congested",
    "hostile",
    "power-loss",
    "bench",
    "alternate",
    "blend",
    "overlay",
    "sim800l",
    "sim7600",
    "quectel-ec25",
    "huawei-e173",
    "ublox-sara",
    "wavecom",
    "a7670",
    "quectel-bg95",
    "telit-le910"
];

/// Top-level keys that identify another kind of file, with a description of that kind.
const FOREIGN_KEYS: [(&str, &str); 2] = [("guard", "a rig file, for --rig"), ("message", "a scenario, for --scenario")];

/// A profile's text, and the file it came from unless it is built in.
struct ProfileSource {
    source: SourceFile,
    path: Option<PathBuf>,
}

impl Profile {
    /// A built-in profile by name, or a profile file by path.
    pub fn load(name_or_path: &str) -> Result<Profile, InputError> {
        Profile::load_from(name_or_path, Path::new(""))
    }

    /// A profile from TOML text. It may extend a built-in one.
    pub fn parse(toml: &str) -> Result<Profile, InputError> {
        let source = SourceFile::new("profile", toml);
        source.parse_toml::<Profile>()?;
        Profile::from_table(source.parse_toml()?, &source.name, Path::new(""))
    }

    /// Like `load`, with paths relative to `directory`.
    pub(crate) fn load_from(name_or_path: &str, directory: &Path) -> Result<Profile, InputError> {
        let profile_source = find_source(name_or_path, directory)?;
        build_profile(profile_source.resolve_table(&mut Vec::new())?, &profile_source.source.name)
    }

    /// The text of a profile, before `extends` is resolved.
    pub(crate) fn read_source(name_or_path: &str) -> Result<SourceFile, InputError> {
        find_source(name_or_path, Path::new("")).map(|profile_source| profile_source.source)
    }

    /// A profile given inside another file, whose keys have been checked there.
    pub(crate) fn from_table(table: Table, origin: &str, directory: &Path) -> Result<Profile, InputError> {
        build_profile(merge_with_parents(table, origin, directory, &mut Vec::new())?, origin)
    }
}

fn find_source(name_or_path: &str, directory: &Path) -> Result<ProfileSource, InputError> {
    SourceFile::find_built_in_or_read("profile", BUILT_IN_PROFILES, name_or_path, directory)
        .map(|(source, path)| ProfileSource { source, path })
}

impl ProfileSource {
    fn resolve_table(&self, ancestors: &mut Vec<PathBuf>) -> Result<Table, InputError> {
        // Parse once as a table for merging, and once as a `Profile` so that errors have a line and column.
        let table: Table = self.source.parse_toml()?;
        if let Some((_, kind)) = FOREIGN_KEYS.iter().find(|(key, _)| table.contains_key(*key)) {
            return Err(InputError::from_location(
                &self.source.name,
                format_args!("is not a profile; it looks like {kind}"),
            ));
        }
        self.source.parse_toml::<Profile>()?;
        // A failed shell redirection leaves an empty file, which would load as a profile without faults.
        if table.is_empty() {
            return Err(InputError::from_location(&self.source.name, "holds no setting"));
        }
        if let Some(path) = self.path.as_ref().and_then(|path| path.canonicalize().ok()) {
            if ancestors.contains(&path) {
                return Err(InputError::from_location(
                    &self.source.name,
                    "cyclic `extends`: this file is already in the inheritance chain",
                ));
            }
            ancestors.push(path);
        }
        if ancestors.len() > limits::EXTENDS_DEPTH {
            let cause = format!("the `extends` chain is longer than the limit of {} files", limits::EXTENDS_DEPTH);
            return Err(InputError::from_location(&self.source.name, cause));
        }
        let directory = self.path.as_deref().and_then(Path::parent).unwrap_or(Path::new(""));
        merge_with_parents(table, &self.source.name, directory, ancestors)
    }
}

fn merge_with_parents(
    mut table: Table,
    origin: &str,
    directory: &Path,
    ancestors: &mut Vec<PathBuf>,
) -> Result<Table, InputError> {
    let Some(Value::String(parent)) = table.remove("extends") else { return Ok(table) };
    let parent = find_source(&parent, directory)
        .map_err(|error| InputError::from_location(origin, format_args!("`extends`: {error}")))?;
    let mut merged = parent.resolve_table(ancestors)?;
    merged.remove("name");
    // The parent's `route` keys apply only to the parent's mode, so a different mode inherits none of them.
    let get_mode = |table: &Table| table.get("route")?.get("mode")?.as_str()?.parse::<RouteMode>().ok();
    if get_mode(&table).is_some_and(|child_mode| Some(child_mode) != get_mode(&merged)) {
        merged.remove("route");
    }
    // The child's command entries precede the parent's, and so take precedence over them.
    if let Some(Value::Array(entries)) = table.get_mut("modem").and_then(|modem| modem.get_mut("commands"))
        && let Some(Value::Array(inherited)) = merged.get("modem").and_then(|modem| modem.get("commands"))
        && !entries.is_empty()
    {
        entries.extend_from_slice(inherited);
    }
    for (key, value) in table {
        match (merged.get_mut(&key), value) {
            (Some(Value::Table(inherited)), Value::Table(overrides)) => inherited.extend(overrides),
            (_, value) => _ = merged.insert(key, value),
        }
    }
    Ok(merged)
}

fn build_profile(table: Table, origin: &str) -> Result<Profile, InputError> {
    let mut profile =
        Profile::deserialize(table).map_err(|error| InputError::from_location(origin, error.message()))?;
    let route = profile.route;
    let route_error = match route.mode {
        RouteMode::Blend if route.real_share.is_none() => Some("mode `blend` needs `real_share`"),
        RouteMode::Alternate if route.real.is_none() || route.sim.is_none() => {
            Some("mode `alternate` needs `real` and `sim`")
        }
        mode if mode != RouteMode::Blend && route.real_share.is_some() => Some("`real_share` needs mode = \"blend\""),
        mode if mode != RouteMode::Alternate && (route.real.is_some() || route.sim.is_some()) => {
            Some("`real` and `sim` need mode = \"alternate\"")
        }
        _ => None,
    };
    if let Some(route_error) = route_error {
        return Err(InputError::from_location(origin, format_args!("[route]: {route_error}")));
    }
    if profile.calls.busy.get() + profile.calls.no_answer.get() > 1.0 + f64::EPSILON {
        return Err(InputError::from_location(origin, "[calls]: the sum of `busy` and `no_answer` is above 1"));
    }
    if profile.calls.incoming.len() > limits::CALLS {
        let cause = format!("`calls.incoming` is over the limit of {} calls", limits::CALLS);
        return Err(InputError::from_location(origin, cause));
    }
    if profile.name.is_empty() {
        profile.name = Path::new(origin).file_stem().unwrap_or_default().to_string_lossy().into_owned();
    }
    Ok(profile)
}

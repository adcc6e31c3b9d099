//! Loading a directory of saved cases, and printing and saving shrunk cases.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use crate::base::text::{escape_control_chars, format_command_line};
use crate::checker::summary::FailureGroup;
use crate::cli::args::output::reject_existing_path;
use crate::cli::output::Terminal;
use crate::config::scenario::Case;
use crate::host::fs::log_file::create_new_file;
use crate::run::shrink::MinimizedCase;

const FILE_STEM_CHARACTERS_MAX: usize = 100;

/// The value of `--out`.
#[derive(Clone, Copy)]
pub enum CaseOutput<'a> {
    File(&'a Path),
    Directory(&'a Path),
}

impl CaseOutput<'_> {
    /// `path` names a directory if it is one or ends in a separator. Fails if no case can be saved there.
    pub fn from_path(path: &Path) -> Result<CaseOutput<'_>> {
        if path.is_dir() || path.to_string_lossy().ends_with(std::path::is_separator) {
            let directory = path.components().as_path();
            let blocking_file = directory.ancestors().find(|ancestor| ancestor.exists()).filter(|path| !path.is_dir());
            ensure!(blocking_file.is_none(), "{}: is not a directory", blocking_file.unwrap_or(path).display());
            return Ok(CaseOutput::Directory(path));
        }
        reject_existing_path(path, "case")?;
        Ok(CaseOutput::File(path))
    }
}

/// The content of a case file.
struct CaseText {
    /// The property or expectation that the case fails.
    rule: String,
    warning: Option<String>,
    case: String,
}

/// Loads the scenario files in `directory` in name order. Each other file, unless hidden, adds an entry to `notes`.
pub fn load_cases(directory: &Path, notes: &mut Vec<String>) -> Result<Vec<(String, Case)>> {
    let listing = fs::read_dir(directory).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    let mut paths: Vec<PathBuf> = listing.with_context(|| format!("{}: cannot be read", directory.display()))?;
    paths.retain(|path| !path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b".")));
    paths.sort();
    let mut cases = Vec::new();
    let mut skipped_paths = Vec::new();
    for path in paths {
        if Case::is_scenario_file(&path)? {
            cases.push((path.display().to_string(), Case::load(&path)?));
        } else {
            skipped_paths.push(path);
        }
    }
    if let [first_path, other_paths @ ..] = &skipped_paths[..] {
        let others = if other_paths.is_empty() { String::new() } else { format!(" and {} more", other_paths.len()) };
        notes.push(format!("skipped {}{others}: not a .toml, .csv, .tsv or .txt scenario", first_path.display()));
    }
    Ok(cases)
}

/// Prints the whole case and the command that runs it, because CI often keeps no files. Saves it to `output`, and
/// returns the path. `program_args` are the arguments that select an external sender.
pub fn print_case(
    minimized: &MinimizedCase,
    output: Option<CaseOutput<'_>>,
    program_args: &[String],
    terminal: &Terminal,
) -> Result<Option<PathBuf>> {
    terminal.print_line(format_args!("{minimized}\n"));
    let saved_path = match output {
        Some(CaseOutput::File(path)) => Some(save_case(minimized, path, program_args).map(|()| path.to_owned())?),
        Some(CaseOutput::Directory(directory)) => {
            let text = CaseText::from_minimized(minimized);
            Some(text.save_in_directory(directory, minimized.trigger.list_names(), program_args)?)
        }
        None => None,
    };
    let file_name = saved_path.as_deref().map_or("case.toml".into(), Path::to_string_lossy);
    match saved_path {
        Some(_) => terminal.print_row("case", format_args!("saved as {file_name}")),
        None => terminal.print_row("case", format_args!("save the text above as {file_name}, or use --out")),
    }
    terminal.print_row("run it", format_case_command(&file_name, program_args));
    Ok(saved_path)
}

pub fn save_case(minimized: &MinimizedCase, path: &Path, program_args: &[String]) -> Result<()> {
    CaseText::from_minimized(minimized).create_file(path, program_args)
}

/// Saves the case of each new failure among `groups` in `directory`, and sets its `output_path`.
pub fn save_group_cases(groups: &mut [FailureGroup], directory: &Path, program_args: &[String]) -> Result<()> {
    for group in groups.iter_mut().filter(|group| group.known.is_none()) {
        let Some(case) = group.case.clone() else { continue };
        let text = CaseText { rule: group.property.to_string(), warning: group.warning.clone(), case };
        let path = text.save_in_directory(directory, group.trigger_names.iter().map(String::as_str), program_args)?;
        group.output_path = Some(path.display().to_string());
    }
    Ok(())
}

/// Prints the violation of a group whose case has been saved, and the command that runs that case.
pub fn print_saved_group(group: &FailureGroup, program_args: &[String], terminal: &Terminal) {
    if let (Some(violation), Some(path)) = (&group.violation, &group.output_path) {
        terminal.print_line(format_args!("\n{violation}\n"));
        terminal.print_row("run it", format_case_command(path, program_args));
    }
}

impl CaseText {
    fn from_minimized(minimized: &MinimizedCase) -> CaseText {
        CaseText {
            rule: minimized.failure.get_rule().to_string(),
            warning: minimized.get_warning().map(str::to_owned),
            case: minimized.case.to_string(),
        }
    }

    /// Creates the file at `path`. It starts with a comment that has the command that runs it.
    fn create_file(&self, path: &Path, program_args: &[String]) -> Result<()> {
        let file_name = path.to_string_lossy();
        let command = format_case_command(&file_name, program_args);
        // Case files are shared, and a program's arguments may contain a PIN.
        let command = command.split_once(" -- ").map_or(command.clone(), |(flags, _)| format!("{flags} -- PROGRAM"));
        let warning = self.warning.as_ref().map_or_default(|warning| format!("# {warning}\n"));
        let text = format!("# Fails `{}`: {}\n{warning}{}", self.rule, escape_control_chars(&command), self.case);
        create_new_file(path, false)
            .and_then(|mut file| file.write_all(text.as_bytes()))
            .with_context(|| format!("{file_name}: cannot be written"))
    }

    /// Saves the case under a name made of its rule and `trigger_names`, and returns the path. If a file of that name
    /// has the same case apart from its seed, that file is kept instead. Any other file makes the name get a number.
    fn save_in_directory<'a>(
        &'a self,
        directory: &Path,
        trigger_names: impl Iterator<Item = &'a str>,
        program_args: &[String],
    ) -> Result<PathBuf> {
        let names: Vec<_> = [self.rule.as_str()].into_iter().chain(trigger_names).collect();
        let map_character = |c: char| if c.is_ascii_alphanumeric() || c == '_' { c } else { '-' };
        let stem: String = names.join("_").chars().map(map_character).take(FILE_STEM_CHARACTERS_MAX).collect();
        let remove_seed = |case: Case| Case { seed: None, ..case };
        let own_case = Case::parse(&self.case).ok().map(remove_seed);
        let mut path = directory.join(format!("{stem}.toml"));
        for number in 2.. {
            if path.symlink_metadata().is_err() {
                self.create_file(&path, program_args)?;
                break;
            }
            if path.is_file() && own_case.is_some() && Case::load(&path).ok().map(remove_seed) == own_case {
                break;
            }
            path = directory.join(format!("{stem}_{number}.toml"));
        }
        Ok(path)
    }
}

fn format_case_command(file_name: &str, program_args: &[String]) -> String {
    format_command_line(["run", "--scenario", file_name].into_iter().chain(program_args.iter().map(String::as_str)))
}

//! Hints for common command-line errors.

use std::path::Path;

use clap::error::{ContextKind, ContextValue, Error, ErrorKind};

pub fn add_hint(mut error: Error) -> Error {
    if let (ErrorKind::UnknownArgument, Some(ContextValue::String(argument)), Some(usage)) =
        (error.kind(), error.get(ContextKind::InvalidArg), error.get(ContextKind::Usage))
        && let Some(hint) = find_hint(argument, &usage.to_string())
    {
        error.remove(ContextKind::SuggestedArg);
        error.insert(ContextKind::Suggested, ContextValue::StyledStrs(vec![hint.into()]));
    }
    error
}

fn find_hint(argument: &str, usage: &str) -> Option<&'static str> {
    let is_one_of = |commands: [&str; 2]| commands.iter().any(|command| usage.contains(&format!("gsmrig {command}")));
    let extension = Path::new(argument).extension().map(|extension| extension.to_string_lossy().to_lowercase());
    match (argument, extension.as_deref()) {
        ("--alphabet" | "--length", _) if is_one_of(["replay", "shrink"]) => Some(
            "the texts come from the file; a target file's [text] table adapts them to the characters that a program supports",
        ),
        _ if !is_one_of(["run", "sweep"]) => None,
        ("--html" | "--csv", _) => Some("make the report afterwards: gsmrig report LOG --html FILE"),
        _ if argument.starts_with('-') => None,
        (_, Some("toml" | "csv" | "tsv")) => Some("a file needs its flag, such as --scenario or --profile"),
        _ => Some("a program to test goes after --, and a profile after --profile"),
    }
}

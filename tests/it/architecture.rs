//! The source follows the layout and the rules of `docs/architecture.md`.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use regex_lite::Regex;

const PROJECT_ROOT: &str = env!("CARGO_MANIFEST_DIR");

/// A source file of a top-level module, without its comments and unit tests.
struct SourceFile {
    /// Relative to `src`.
    path: PathBuf,
    module: String,
    code: String,
}

fn list_files(path: &Path) -> Vec<PathBuf> {
    match fs::read_dir(path) {
        Ok(entries) => entries.flat_map(|entry| list_files(&entry.unwrap().path())).collect(),
        Err(_) => vec![path.to_owned()],
    }
}

fn read_sources() -> Vec<SourceFile> {
    let source_directory = Path::new(PROJECT_ROOT).join("src");
    let read_source = |absolute_path: PathBuf| {
        let path = absolute_path.strip_prefix(&source_directory).unwrap().to_owned();
        let is_test = path.iter().any(|name| name.to_string_lossy().trim_end_matches(".rs").ends_with("tests"));
        if is_test || path.extension()? != "rs" || path == Path::new("lib.rs") || path == Path::new("main.rs") {
            return None;
        }
        let text = fs::read_to_string(&absolute_path).unwrap();
        let lines = text.split("#[cfg(test)]\nmod tests {").next()?.lines();
        let code = lines.filter(|line| !line.trim_start().starts_with("//")).collect::<Vec<_>>().join("\n");
        Some(SourceFile { module: path.iter().next()?.to_string_lossy().into_owned(), path, code })
    };
    list_files(&source_directory).into_iter().filter_map(read_source).collect()
}

/// Returns the modules in the manual's table, lowest layer first.
fn read_layers() -> Vec<String> {
    let manual = fs::read_to_string(Path::new(PROJECT_ROOT).join("docs/architecture.md")).unwrap();
    manual.lines().filter_map(|line| Some(line.strip_prefix("| `")?.split('`').next()?.to_owned())).collect()
}

/// Asserts that `pattern` matches in no file of a module for which `is_checked` is true.
#[track_caller]
fn assert_absent(pattern: &str, is_checked: impl Fn(&str) -> bool) {
    let pattern = Regex::new(pattern).unwrap();
    let sources = read_sources().into_iter().filter(|source| is_checked(&source.module));
    let describe_match =
        |source: SourceFile| Some(format!("{}: {}", source.path.display(), pattern.find(&source.code)?.as_str()));
    assert_eq!(sources.filter_map(describe_match).collect::<Vec<_>>(), [""; 0]);
}

#[test]
fn the_manual_lists_exactly_the_top_level_modules() {
    let modules: BTreeSet<_> = read_sources().into_iter().map(|source| source.module).collect();
    assert_eq!(modules, read_layers().into_iter().collect());
}

#[test]
fn each_module_uses_only_lower_layers() {
    let layers = read_layers();
    for (index, module) in layers.iter().enumerate().rev().skip(1) {
        assert_absent(&format!(r"crate::({})\b", layers[index + 1..].join("|")), |name| name == module);
    }
}

#[test]
fn operating_system_code_is_in_host() {
    assert_absent(r"\b(rustix|libc|nix|signal_hook|serialport|sd_notify|std::os)::", |module| module != "host");
}

#[test]
fn modules_below_host_read_no_clock_and_start_no_process() {
    let pure_layers: Vec<_> = read_layers().into_iter().take_while(|module| module != "host").collect();
    let pattern = r"\b(Instant|SystemTime)::now\b|thread::sleep|process::Command|\bTcp(Stream|Listener)\b";
    assert_absent(pattern, |module| pure_layers.iter().any(|layer| layer == module));
}

#[test]
fn command_line_parsing_is_in_cli() {
    assert_absent(r"\bclap::", |module| module != "cli");
}

#[test]
fn errors_are_typed() {
    assert_absent(r"Result<[^\n;{=]*, String>( \{|;|,\n)", |_| true);
}

/// Ignore files and backup tools commonly exclude every directory of that name.
#[test]
fn no_source_directory_is_called_target() {
    let has_target_directory = |source: &SourceFile| source.path.iter().any(|name| name == "target");
    assert!(!read_sources().iter().any(has_target_directory));
}

//! The name under which a program from the command line appears in summaries, logs and cases.

use std::path::Path;

/// Programs that run another, without their version suffix.
const LAUNCHERS: &[&str] = &[
    "python", "pypy", "uv", "poetry", "node", "nodejs", "deno", "bun", "npx", "tsx", "sh", "bash", "dash", "zsh",
    "ruby", "perl", "php", "lua", "tclsh", "expect", "java", "dotnet", "mono", "go", "env", "nice", "stdbuf",
    "timeout",
];

fn get_file_name(path: &str) -> String {
    Path::new(path).file_name().unwrap_or_default().to_string_lossy().into_owned()
}

fn is_launcher(path: &str) -> bool {
    LAUNCHERS.contains(&get_file_name(path).trim_end_matches(|c: char| c.is_ascii_digit() || c == '.'))
}

/// Returns the file name of `program` or, if that is an interpreter, of its script or module. No other argument is
/// used, because it could be a secret.
pub fn get_program_label(program: &str, arguments: &[String]) -> String {
    let inline_code_index = arguments.iter().position(|argument| argument == "-c" || argument == "-e");
    let candidates = &arguments[..inline_code_index.unwrap_or(arguments.len())];
    let is_script = |&(index, argument): &(usize, &String)| {
        let is_module = candidates[..index].last().is_some_and(|previous| previous == "-m");
        is_module || Path::new(argument).is_file() && !is_launcher(argument)
    };
    let script = candidates.iter().enumerate().filter(|_| is_launcher(program)).find(is_script);
    get_file_name(script.map_or(program, |(_, argument)| argument))
}

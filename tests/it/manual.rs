//! The manual's commands work as written, and its links resolve.
//!
//! Each page runs in its own directory. A block that starts with `# NAME.toml` or `// NAME.ino` is written there, a
//! command that is to fail ends in `# exits N`, and a served simulator replaces the serial port.

use std::fs;
use std::io::{BufRead, BufReader, Lines};
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdout, Command, Stdio};

use rustix::process::Signal;

use crate::support::{CommandOutput, TempWorkspace, send_signal};

const ROOT: &str = env!("CARGO_MANIFEST_DIR");
const DEVICES: [&str; 2] = ["/dev/ttyUSB2", "/dev/gsmrig"];

fn list_pages() -> Vec<PathBuf> {
    let docs = fs::read_dir(Path::new(ROOT).join("docs")).unwrap().map(|entry| entry.unwrap().path());
    docs.filter(|path| path.extension().is_some_and(|extension| extension == "md"))
        .chain([Path::new(ROOT).join("README.md")])
        .collect()
}

/// Returns each fenced block, with its language.
fn parse_code_blocks(page: &str) -> impl Iterator<Item = (&str, &str)> {
    page.split("\n```").skip(1).step_by(2).filter_map(|block| block.split_once('\n'))
}

fn extract_commands(page: &str) -> Vec<String> {
    let list_lines = |(language, text): (&str, &str)| {
        let joined = text.replace("\\\n", "");
        let input_lines =
            joined.lines().filter_map(|line| if language == "sh" { Some(line) } else { line.strip_prefix("$ ") });
        input_lines
            .filter(|line| line.starts_with("gsmrig ") || line.starts_with("c++ "))
            .map(str::to_owned)
            .collect::<Vec<_>>()
    };
    parse_code_blocks(page).flat_map(list_lines).collect()
}

fn needs_other_programs(page: &str) -> bool {
    extract_commands(page).iter().any(|command| command.contains("--target") || command.contains("python3"))
}

fn replace_system_paths(text: &str) -> String {
    DEVICES.iter().fold(text.replace("/tmp/", ""), |text, device| text.replace(device, "./bench-modem"))
}

/// A command that runs until it is stopped.
struct Service(Child, #[expect(dead_code, reason = "keeps the pipe open")] Lines<BufReader<ChildStdout>>);

impl Service {
    fn start(workspace: &TempWorkspace, command: &str) -> Service {
        let mut child = make_shell_command(workspace, command).stdout(Stdio::piped()).spawn().unwrap();
        let mut output = BufReader::new(child.stdout.take().unwrap()).lines();
        let is_ready = |line: &str| line.contains("serving") || line.contains(" pass");
        assert!(output.any(|line| is_ready(&line.unwrap())), "{command}");
        Service(child, output)
    }
}

impl Drop for Service {
    fn drop(&mut self) {
        send_signal(&self.0, Signal::TERM);
        assert!(self.0.wait().unwrap().success() || std::thread::panicking());
    }
}

/// Runs the commands of one page, and returns their number.
fn run_page(path: &Path) -> usize {
    let page = fs::read_to_string(path).unwrap();
    let workspace = TempWorkspace::new();
    workspace.write_file("quick.toml", "[send]\nlatency = '0s'\n[delivery]\ndelay = '0s'");
    let mut services =
        vec![Service::start(&workspace, "gsmrig serve --pty bench-modem --profile quick.toml --log served")];
    for directory in ["examples", "findings"] {
        std::os::unix::fs::symlink(Path::new(ROOT).join(directory), workspace.get_path(directory)).unwrap();
    }
    workspace.run_command("init").assert_exit_code(0);
    // A drift test rejects the default sample of three messages as too small.
    let sample_flags = if page.contains("--against") { "--messages 20 --budget 20" } else { "" };
    for directory in ["runs", "this-week"].into_iter().filter(|directory| page.contains(&format!(" {directory}/"))) {
        workspace
            .run_command(&format!(
                "run --port bench-modem --to +447700900123 {sample_flags} --log {directory}/night.jsonl"
            ))
            .assert_exit_code(0);
    }
    for (_, text) in parse_code_blocks(&page).filter(|(language, _)| ["toml", "cpp"].contains(language)) {
        let first_comment = text.lines().next().and_then(|line| line.strip_prefix("# ").or(line.strip_prefix("// ")));
        if let Some(name) = first_comment.filter(|name| name.ends_with(".toml") || name.ends_with(".ino")) {
            workspace.write_file(name, replace_system_paths(text));
        }
    }
    for command in extract_commands(&page).iter().map(|command| replace_system_paths(command)) {
        if command.starts_with("gsmrig serve") || command.starts_with("gsmrig daemon") && !command.contains("--runs") {
            services.insert(0, Service::start(&workspace, &command));
        } else {
            let code = command.split_once("# exits ").map_or(0, |(_, rest)| rest[..1].parse().unwrap());
            let output = CommandOutput::from(make_shell_command(&workspace, &command).output().unwrap());
            assert_eq!(output.code, Some(code), "{}: {command}\n{}\n{}", path.display(), output.stdout, output.stderr);
        }
    }
    extract_commands(&page).len()
}

fn make_shell_command(workspace: &TempWorkspace, line: &str) -> Command {
    let mut shell = workspace.make_command("sh");
    let script = line.strip_prefix("gsmrig").map_or(line.to_owned(), |arguments| format!("exec \"$0\"{arguments}"));
    shell.args(["-c", &script, env!("CARGO_BIN_EXE_gsmrig")]).env("SEED", "1");
    shell
}

fn run_pages(with_other_programs: bool) -> usize {
    let selected = list_pages()
        .into_iter()
        .filter(|path| needs_other_programs(&fs::read_to_string(path).unwrap()) == with_other_programs);
    // The findings take minutes, and have tests of their own.
    let selected = selected.filter(|path| !path.ends_with("findings.md"));
    let threads: Vec<_> = selected.map(|path| std::thread::spawn(move || run_page(&path))).collect();
    threads.into_iter().map(|thread| thread.join().unwrap()).sum()
}

#[test]
fn documented_commands_work() {
    assert!(run_pages(false) > 30);
}

#[test]
#[ignore = "needs python3, g++, faketime, smstools, Kannel and gammu-smsd"]
fn documented_commands_with_other_programs_work() {
    assert!(run_pages(true) > 3);
}

/// The times of a trace depend on the interpreter's version.
fn strip_trace_time(line: &str) -> &str {
    line.trim_start_matches(|character: char| character.is_ascii_digit() || " .".contains(character))
}

#[test]
#[ignore = "needs python3"]
fn the_readme_shows_real_output() {
    let readme = fs::read_to_string(Path::new(ROOT).join("README.md")).unwrap();
    let (_, block) = parse_code_blocks(&readme).find(|(language, _)| *language == "console").unwrap();
    let (command, shown_output) = block.strip_prefix("$ ").unwrap().split_once('\n').unwrap();
    let workspace = TempWorkspace::new();
    std::os::unix::fs::symlink(Path::new(ROOT).join("examples"), workspace.get_path("examples")).unwrap();
    let output = CommandOutput::from(make_shell_command(&workspace, command).output().unwrap()).assert_exit_code(1);
    let mut printed_lines = output.stdout.lines().map(strip_trace_time);
    for shown_line in shown_output.lines().map(strip_trace_time) {
        assert!(printed_lines.any(|line| line == shown_line), "{shown_line}\n{}", output.stdout);
    }
}

#[test]
fn relative_links_resolve() {
    for path in list_pages() {
        let page = fs::read_to_string(&path).unwrap();
        for link in
            page.split("](").skip(1).filter_map(|rest| rest.split([')', '#']).next()).filter(|link| !link.contains(':'))
        {
            assert!(path.parent().unwrap().join(link).exists(), "{}: {link}", path.display());
        }
    }
}

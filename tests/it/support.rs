//! Runs the binary in a temporary directory.

use std::ffi::OsStr;
use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Output, Stdio};
use std::sync::{Arc, LazyLock, Once};
use std::time::{Duration, Instant};

use proptest::test_runner::{Config, RngSeed};
use rustix::process::{Pid, Signal, geteuid, kill_process};
use serde_json::Value;
use tempfile::TempDir;

/// `GSMRIG_TEST_BINARY` selects another build of this source, such as the optimised one in a wheel.
static BINARY: LazyLock<String> =
    LazyLock::new(|| std::env::var("GSMRIG_TEST_BINARY").unwrap_or(env!("CARGO_BIN_EXE_gsmrig").to_owned()));
const NOBODY_ID: u32 = 65534;

/// Returns a proptest configuration that generates the same cases on every run.
pub fn make_seeded_config(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

/// Only a failing test reaches this timeout, so it can be long enough for a loaded machine.
pub const WAIT_TIMEOUT: Duration = Duration::from_secs(120);

/// Calls `poll` until it returns a value, or until the timeout.
pub fn poll_until<T>(mut poll: impl FnMut() -> Option<T>) -> Option<T> {
    let started = Instant::now();
    loop {
        match poll() {
            None if started.elapsed() < WAIT_TIMEOUT => std::thread::sleep(Duration::from_millis(5)),
            value => return value,
        }
    }
}

#[track_caller]
pub fn wait_until<T>(description: &str, poll: impl FnMut() -> Option<T>) -> T {
    let Some(value) = poll_until(poll) else { panic!("timed out waiting for {description}") };
    value
}

#[track_caller]
pub fn send_signal(child: &Child, signal: Signal) {
    kill_process(Pid::from_child(child), signal).unwrap();
}

/// Under `nohup` every child would ignore SIGHUP. `exec` resets a signal with a handler to its default action.
fn reset_sighup_for_children() {
    static INSTALL_HANDLER: Once = Once::new();
    INSTALL_HANDLER.call_once(|| _ = signal_hook::flag::register(signal_hook::consts::SIGHUP, Arc::default()).unwrap());
}

/// A child process that is killed on drop.
pub struct ChildGuard(pub Child);

impl Drop for ChildGuard {
    fn drop(&mut self) {
        _ = self.0.kill();
        _ = self.0.wait();
    }
}

/// An empty working directory, which also holds the guard's state.
pub struct TempWorkspace(TempDir);

/// The exit code and output of a command.
#[derive(Debug)]
pub struct CommandOutput {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl TempWorkspace {
    pub fn new() -> TempWorkspace {
        reset_sighup_for_children();
        TempWorkspace(TempDir::new().unwrap())
    }

    pub fn get_directory(&self) -> &Path {
        self.0.path()
    }

    pub fn get_path(&self, name: &str) -> PathBuf {
        self.get_directory().join(name)
    }

    pub fn write_file(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::create_dir_all(self.get_path(name).parent().unwrap()).unwrap();
        fs::write(self.get_path(name), content).unwrap();
    }

    pub fn read_file(&self, name: &str) -> String {
        fs::read_to_string(self.get_path(name)).unwrap()
    }

    /// Parses each line of a log.
    pub fn read_log_lines(&self, log: &str) -> Vec<Value> {
        self.read_file(log).lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    /// Returns the lines of a log whose `event` is `name`.
    pub fn read_events(&self, log: &str, name: &str) -> Vec<Value> {
        self.read_log_lines(log).into_iter().filter(|line| line["event"] == name).collect()
    }

    /// `arguments` are split as a shell would split them.
    pub fn make_gsmrig_command(&self, arguments: &str) -> Command {
        let mut command = self.make_command(BINARY.as_str());
        command.args(shlex::split(arguments).unwrap());
        command
    }

    /// Returns `make_gsmrig_command(arguments)`, started through the program and arguments in `wrapper`.
    pub fn wrap_command(&self, wrapper: &[&str], arguments: &str) -> Command {
        let inner = self.make_gsmrig_command(arguments);
        let mut command = self.make_command(wrapper[0]);
        command.args(&wrapper[1..]).arg(inner.get_program()).args(inner.get_args());
        command
    }

    /// Returns a command that file permissions apply to. Under root, it runs a copy of the binary as `nobody`.
    pub fn make_unprivileged_command(&self, arguments: &str) -> Command {
        if !geteuid().is_root() {
            return self.make_gsmrig_command(arguments);
        }
        let copy = self.get_path("gsmrig");
        if !copy.exists() {
            // A copy made by this process could fail with ETXTBSY, if another test's child inherits its descriptor.
            assert!(Command::new("cp").arg(&*BINARY).arg(&copy).status().unwrap().success());
        }
        fs::set_permissions(self.get_directory(), Permissions::from_mode(0o777)).unwrap();
        let mut command = self.make_command(copy);
        command.args(shlex::split(arguments).unwrap()).uid(NOBODY_ID).gid(NOBODY_ID);
        command
    }

    /// Returns a command for `program` with the workspace's directory and environment.
    pub fn make_command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.current_dir(self.get_directory()).stdin(Stdio::null());
        // Tests must not use the daily budget of a service that is installed on the test machine.
        command.env("GSMRIG_SERVICE_ROOT", self.get_path("root")).env("XDG_STATE_HOME", self.get_path("state"));
        command.env_remove("SEED").env_remove("GSMRIG_PIN").env_remove("GSMRIG_LOG");
        command
    }

    pub fn run_command(&self, arguments: &str) -> CommandOutput {
        self.make_gsmrig_command(arguments).output().unwrap().into()
    }

    /// Runs a command with `--json`, asserts exit code 0, and returns its summary.
    #[track_caller]
    pub fn run_json(&self, arguments: &str) -> Value {
        self.run_command(&format!("--json {arguments}")).assert_exit_code(0).parse_json()
    }
}

impl From<Output> for CommandOutput {
    fn from(output: Output) -> CommandOutput {
        let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        CommandOutput { code: output.status.code(), stdout, stderr }
    }
}

impl CommandOutput {
    #[track_caller]
    pub fn assert_exit_code(self, code: i32) -> CommandOutput {
        assert_eq!(self.code, Some(code), "\n{}\n{}", self.stdout, self.stderr);
        self
    }

    /// Asserts that standard output or standard error contains `text`.
    #[track_caller]
    pub fn assert_contains(self, text: &str) -> CommandOutput {
        assert!(
            self.stdout.contains(text) || self.stderr.contains(text),
            "`{text}` is not in:\n{}\n{}",
            self.stdout,
            self.stderr
        );
        self
    }

    /// Returns the arguments of the `gsmrig` command in the output row with `label`.
    #[track_caller]
    pub fn get_printed_command(&self, label: &str) -> &str {
        let mut rows = self.stdout.lines().chain(self.stderr.lines()).filter_map(|line| line.strip_prefix(label));
        rows.find_map(|row| row.trim().strip_prefix("gsmrig ")).unwrap_or_else(|| panic!("no `{label}` in {self:?}"))
    }

    #[track_caller]
    pub fn parse_json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error}:\n{}\n{}", self.stdout, self.stderr))
    }
}

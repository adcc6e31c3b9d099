//! Runs a program in a temporary directory, and measures its time and memory.

use std::fs::{self, File};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;
use wait4::Wait4;

pub const RECIPIENT: &str = "+447700900123";

pub struct Workspace {
    directory: TempDir,
    /// On tmpfs if available, so that syncing the daily budget file does not measure the disk.
    state_directory: TempDir,
}

pub struct Measurement {
    pub seconds: f64,
    pub cpu_seconds: f64,
    pub megabytes: f64,
    pub output: String,
}

pub struct RunningProcess {
    child: Child,
    start_time: Instant,
    output: PathBuf,
}

impl Workspace {
    pub fn new() -> Workspace {
        Workspace {
            directory: TempDir::new().unwrap(),
            state_directory: TempDir::new_in("/dev/shm").or_else(|_| TempDir::new()).unwrap(),
        }
    }

    pub fn get_path(&self, name: &str) -> PathBuf {
        self.directory.path().join(name)
    }

    pub fn write_file(&self, name: &str, text: &str) {
        fs::write(self.get_path(name), text).unwrap();
    }

    /// Writes a rig file for the port `modem`, with a budget that the benchmarks cannot reach.
    pub fn write_rig(&self, command_gap: &str) {
        let guard =
            format!("recipients = ['{RECIPIENT}']\nper_run = 9999999\nper_day = 9999999\nrefusals_in_a_row = 99");
        self.write_file(
            "rig.toml",
            &format!("[modem]\nport = 'modem'\ncommand_gap = '{command_gap}'\n[guard]\n{guard}"),
        );
    }

    pub fn spawn_process(&self, mut command: Command) -> RunningProcess {
        let (file, output) = tempfile::NamedTempFile::new_in(&self.directory).unwrap().keep().unwrap();
        command
            .current_dir(&self.directory)
            .env("XDG_STATE_HOME", self.state_directory.path())
            .env("GSMRIG_SERVICE_ROOT", self.state_directory.path())
            .env_remove("SEED");
        command.stdout(file).stderr(File::create(output.with_extension("err")).unwrap());
        RunningProcess { start_time: Instant::now(), child: command.spawn().unwrap(), output }
    }

    pub fn start_gsmrig(&self, arguments: &str) -> RunningProcess {
        let mut command = Command::new(env!("CARGO_BIN_EXE_gsmrig"));
        command.args(arguments.split_whitespace()).stdin(Stdio::null());
        self.spawn_process(command)
    }

    pub fn run_gsmrig(&self, arguments: &str) -> Measurement {
        self.start_gsmrig(arguments).wait_for_exit()
    }

    /// Runs this benchmark binary as a child process in the given `role`.
    pub fn run_child(&self, role: &str, size: u64) -> Measurement {
        let mut command = Command::new(std::env::current_exe().unwrap());
        command.args(["child", role, &size.to_string()]);
        self.spawn_process(command).wait_for_exit()
    }
}

impl RunningProcess {
    pub fn get_id(&self) -> u32 {
        self.child.id()
    }

    pub fn wait_for_exit(self) -> Measurement {
        self.wait_for_exit_code(0)
    }

    pub fn wait_for_exit_code(self, expected_code: i32) -> Measurement {
        let usage = self.child.wait4().unwrap();
        let seconds = self.start_time.elapsed().as_secs_f64();
        let stderr = fs::read_to_string(self.output.with_extension("err")).unwrap();
        assert!(usage.status.code() == Some(expected_code), "{}: {stderr}", usage.status);
        let cpu_seconds = (usage.rusage.utime + usage.rusage.stime).as_secs_f64();
        let megabytes = usage.rusage.maxrss as f64 / 1e6;
        // Only summaries are read. A larger buffer here would count towards the peak memory of later children.
        let is_small = fs::metadata(&self.output).unwrap().len() < 100_000;
        Measurement {
            seconds,
            cpu_seconds,
            megabytes,
            output: if is_small { fs::read_to_string(self.output).unwrap() } else { String::new() },
        }
    }

    pub fn stop_process(self) -> Measurement {
        kill_process(Pid::from_child(&self.child), Signal::TERM).unwrap();
        self.wait_for_exit()
    }
}

impl Measurement {
    /// Returns the value of `key` in the JSON summary.
    pub fn get_count(&self, key: &str) -> f64 {
        serde_json::from_str::<serde_json::Value>(&self.output).unwrap()[key].as_f64().unwrap()
    }
}

pub fn get_median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

/// Returns the median of each metric over five rounds. Each round measures all metrics, so drift affects them equally.
pub fn measure_medians<const N: usize>(mut measure_round: impl FnMut() -> [f64; N]) -> [f64; N] {
    let rounds: Vec<_> = (0..5).map(|_| measure_round()).collect();
    std::array::from_fn(|metric| get_median(rounds.iter().map(|round| round[metric]).collect()))
}

pub fn retry_until_ok<T, E>(mut try_operation: impl FnMut() -> Result<T, E>) -> T {
    let try_once = |_| try_operation().inspect_err(|_| std::thread::sleep(Duration::from_millis(10))).ok();
    (0..500).find_map(try_once).expect("the port never appeared")
}

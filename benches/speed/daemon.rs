//! The daemon with sixteen modems on pseudo-terminals: each one's message rate, and the cost of idling.

use std::fs;
use std::time::{Duration, Instant};

use serde_json::Value;

use crate::measure::{RECIPIENT, RunningProcess, Workspace, retry_until_ok};

const MODEM_COUNT: usize = 16;
const MESSAGE_COUNT: u32 = 40;
const IDLE_DURATION: Duration = Duration::from_secs(15);

pub fn print_table() {
    let workspace = Workspace::new();
    workspace.write_file("modem.toml", "[send]\nlatency = '100ms'");
    let mut rig = format!("[guard]\nrecipients = ['{RECIPIENT}']\nper_run = 9999\nper_day = 9999\n");
    let start_modem = |index| {
        rig += &format!("[modems.m{index}]\nport = 'm{index}'\n");
        let server = workspace.start_gsmrig(&format!("serve --profile modem.toml --pty m{index} --log m{index}.jsonl"));
        retry_until_ok(|| workspace.get_path(&format!("m{index}")).metadata());
        server
    };
    let servers: Vec<RunningProcess> = (0..MODEM_COUNT).map(start_modem).collect();
    workspace.write_file("rig.toml", &rig);

    let single_rate = measure_lowest_rate(&workspace, "one", "--modem m0");
    let lowest_rate = measure_lowest_rate(&workspace, "all", "");
    let [cpu_percent, megabytes] = measure_idle_cost(&workspace);
    servers.into_iter().for_each(|server| _ = server.stop_process());
    println!("| Daemon, 100 ms latency | Measured |\n|---|---|");
    println!("| messages a second, one modem alone | {single_rate:.2} |");
    let percent = 100.0 * lowest_rate / single_rate;
    println!("| the slowest of {MODEM_COUNT} modems | {lowest_rate:.2} ({percent:.0}%) |");
    println!("| idle with {MODEM_COUNT} modems: CPU, of one core | {cpu_percent:.3}% |");
    println!("| idle with {MODEM_COUNT} modems: resident memory | {megabytes:.1} MB |\n");
}

/// Executes one run on each modem that `flags` select, and returns the lowest rate among their logs.
fn measure_lowest_rate(workspace: &Workspace, log_directory: &str, flags: &str) -> f64 {
    workspace.run_gsmrig(&format!(
        "daemon --rig rig.toml --runs 1 --messages {MESSAGE_COUNT} --log-dir {log_directory} {flags}"
    ));
    let compute_rate = |log: String| {
        let lines = log.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
        let times = lines.filter(|line| line["event"] == "billed").map(|line| line["us"].as_f64().unwrap() / 1e6);
        let times: Vec<f64> = times.collect();
        (times.len() - 1) as f64 / (times[times.len() - 1] - times[0])
    };
    let entries = fs::read_dir(workspace.get_path(log_directory)).unwrap();
    entries.map(|entry| compute_rate(fs::read_to_string(entry.unwrap().path()).unwrap())).fold(f64::MAX, f64::min)
}

/// Returns the CPU percentage and the resident megabytes after one run on each modem.
fn measure_idle_cost(workspace: &Workspace) -> [f64; 2] {
    let daemon = workspace.start_gsmrig("daemon --rig rig.toml --every 1h --listen 0 --log-dir idle");
    // The status file exists before the first log does.
    retry_until_ok(|| fs::read_dir(workspace.get_path("idle")).ok().and_then(|mut logs| logs.next()).ok_or(()))
        .unwrap();
    let count_runs = || {
        let status = workspace.run_gsmrig("status --json").output;
        serde_json::from_str::<Value>(&status).unwrap()["totals"]["runs"]["pass"].as_u64()
    };
    while count_runs() != Some(MODEM_COUNT as u64) {
        std::thread::sleep(Duration::from_millis(200));
    }
    let process_directory = format!("/proc/{}", daemon.get_id());
    let parse_first_number = |text: &str| text.split_whitespace().next().unwrap().parse::<f64>().unwrap();
    let read_cpu_seconds = || {
        let threads = fs::read_dir(format!("{process_directory}/task")).unwrap();
        let statistics = threads.map(|thread| fs::read_to_string(thread.unwrap().path().join("schedstat")).unwrap());
        statistics.map(|text| parse_first_number(&text) / 1e9).sum::<f64>()
    };
    let start_time = Instant::now();
    let initial_cpu_seconds = read_cpu_seconds();
    std::thread::sleep(IDLE_DURATION);
    let cpu_percent = 100.0 * (read_cpu_seconds() - initial_cpu_seconds) / start_time.elapsed().as_secs_f64();
    let status = fs::read_to_string(format!("{process_directory}/status")).unwrap();
    let megabytes = parse_first_number(status.split_once("VmRSS:").unwrap().1) * 1024.0 / 1e6;
    daemon.stop_process();
    [cpu_percent, megabytes]
}

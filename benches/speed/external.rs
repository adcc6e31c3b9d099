//! External senders under virtual time: the cost of a scenario, and sweeps against `--speed 50`.

use std::process::{Command, Stdio};

use crate::measure::{Measurement, Workspace, measure_medians};

const ROOT: &str = env!("CARGO_MANIFEST_DIR");
/// A sweep that finds no failure neither confirms nor shrinks, so that only its scenarios are measured.
const SWEEP: &str = "--json sweep --profile hostile --seed 1 \
    --allow settled,progress,protocol,intact,no-false-sent,no-false-failure,no-resend,no-false-delivered";
const SHORT_TEXTS: &str = "--alphabet ascii --length 1..70";
const START_COUNT: u32 = 20;

pub fn print_tables() {
    let workspace = Workspace::new();
    let senders = format!("{ROOT}/tests/data/senders");
    let build_script =
        format!("cc -O2 -o c-sender {senders}/sender.c && CGO_ENABLED=0 go build -o go-sender {senders}/sender.go");
    run_command(&workspace, &["sh", "-c", &build_script]);
    workspace.write_file("sender.py", include_str!("../../examples/sender.py"));
    workspace.write_file("sender.mjs", include_str!("../../tests/data/senders/sender.mjs"));

    println!("| Sender | Bare start-up | 10 messages | Ratio | 1,000 messages |\n|---|---|---|---|---|");
    print_sender_row(&workspace, "Python", "/usr/bin/python3 sender.py", "");
    print_sender_row(&workspace, "C", "./c-sender", SHORT_TEXTS);
    print_sender_row(&workspace, "static Go", "./go-sender", SHORT_TEXTS);
    print_sender_row(&workspace, "Node", "node sender.mjs", SHORT_TEXTS);

    println!("\n| Target | Virtual time | `--speed 50` | Ratio |\n|---|---|---|---|");
    for target in ["kannel", "smstools", "gammu-smsd"] {
        let run_sweep = |clock_flag| {
            workspace.run_gsmrig(&format!("{SWEEP} --messages 10 --seeds 16 --target {target} {clock_flag}"))
        };
        let [virtual_seconds] = measure_medians(|| [run_sweep("--clock virtual").seconds]);
        let scaled_seconds = run_sweep("--speed 50").seconds;
        println!(
            "| {target} | {virtual_seconds:.1} s | {scaled_seconds:.1} s | {:.1}x |",
            scaled_seconds / virtual_seconds
        );
    }

    println!("\n| Seeds of the C sender | Time | Peak memory |\n|---|---|---|");
    for seed_count in [100, 3000] {
        let sweep =
            workspace.run_gsmrig(&format!("{SWEEP} --messages 10 --seeds {seed_count} {SHORT_TEXTS} -- ./c-sender"));
        println!("| {seed_count} | {:.1} s | {:.0} MB |", sweep.seconds, sweep.megabytes);
    }
}

fn run_command(workspace: &Workspace, arguments: &[&str]) -> Measurement {
    let mut command = Command::new(arguments[0]);
    command.args(&arguments[1..]).stdin(Stdio::null());
    workspace.spawn_process(command).wait_for_exit()
}

/// Prints CPU times: of `command` with no input, and of the rig and `command` together for one scenario.
fn print_sender_row(workspace: &Workspace, name: &str, command: &str, text_flags: &str) {
    let arguments: Vec<&str> = command.split(' ').collect();
    let measure_scenario = |message_count: u32, seed_count: u32| {
        let flags = format!("--messages {message_count} --seeds {seed_count} {text_flags} --clock virtual");
        1e3 * workspace.run_gsmrig(&format!("{SWEEP} {flags} -- {command}")).cpu_seconds / f64::from(seed_count)
    };
    let [start_ms, small_ms, large_ms] = measure_medians(|| {
        let total_seconds: f64 = (0..START_COUNT).map(|_| run_command(workspace, &arguments).cpu_seconds).sum();
        [1e3 * total_seconds / f64::from(START_COUNT), measure_scenario(10, 40), measure_scenario(1000, 2)]
    });
    println!("| {name} | {start_ms:.1} ms | {small_ms:.1} ms | {:.1}x | {large_ms:.0} ms |", small_ms / start_ms);
}

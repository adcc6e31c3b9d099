//! Exhaustive sweeps, and sweeps in which most scenarios fail.

use crate::measure::Workspace;

pub fn print_table() {
    let workspace = Workspace::new();
    println!("| Sweep of the built-in sender | Scenarios | Failed | Time | Peak memory |\n|---|---|---|---|---|");
    for flags in [
        "--exhaustive 3",
        "--exhaustive 4",
        "--exhaustive 3 --require at-most-once",
        "--profile hostile --seeds 2000 --require at-most-once",
        "--profile hostile --seeds 20000 --require at-most-once",
    ] {
        let process = workspace.start_gsmrig(&format!("sweep --json --seed 1 {flags}"));
        let sweep = process.wait_for_exit_code(flags.contains("--require").into());
        let [scenario_count, failed_count] = ["scenarios", "failed_scenarios"].map(|key| sweep.get_count(key));
        println!(
            "| `{flags}` | {scenario_count} | {failed_count} | {:.1} s | {:.0} MB |",
            sweep.seconds, sweep.megabytes
        );
    }
    println!();
}

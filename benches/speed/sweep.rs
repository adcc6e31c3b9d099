//! Simulated attempts per second, against the baseline.

use crate::measure::{Workspace, measure_medians};

const SWEEP_ARGUMENTS: &str =
    "sweep --json --seed 1 --profile flaky --messages 50 --alphabet ascii --length 160 --seeds 40000";

pub fn print_table() {
    let workspace = Workspace::new();
    let [baseline, job, hostile, two_cores] = measure_medians(|| {
        let baseline = workspace.run_child("baseline", 12_000);
        let attempts: f64 = baseline.output.split(' ').next().unwrap().parse().unwrap();
        let one_job = workspace.run_gsmrig(&format!("{SWEEP_ARGUMENTS} --jobs 1"));
        let two_jobs = workspace.run_gsmrig(&format!("{SWEEP_ARGUMENTS} --jobs 2"));
        let hostile = workspace.run_gsmrig("sweep --json --seed 1 --profile hostile --seeds 10000 --jobs 1");
        let attempt_rate = one_job.get_count("attempts") / one_job.cpu_seconds;
        let hostile_rate = hostile.get_count("submissions") / hostile.cpu_seconds;
        [attempts / baseline.cpu_seconds, attempt_rate, hostile_rate, one_job.seconds / two_jobs.seconds]
    });
    println!("| Job, on one core | Per CPU second | Against the baseline |\n|---|---|---|");
    for (name, rate, unit) in [
        ("the baseline", baseline, "attempts"),
        ("the same job in `gsmrig sweep`", job, "attempts"),
        ("`hostile`, with the default mixed texts", hostile, "submissions"),
    ] {
        println!("| {name} | {:.2} million {unit} | {:.2}x |", rate / 1e6, rate / baseline);
    }
    println!("\nTwo cores do {two_cores:.2}x the work of one.\n");
}

//! The time and memory of every command, at a base size and at 10 and 100 times that size.

use gsmrig::{FailedAttempt, Profile, RetryPolicy, Span, Sweep};

use crate::measure::{Measurement, Workspace, retry_until_ok};
use crate::reply_loop::open_raw_terminal;
use crate::wire::{INSTANT_PROFILE, measure_send_rate};

/// The label, the base size, and the function that measures a given size.
type Row = (&'static str, u64, fn(&Workspace, u64) -> Measurement);

const LONG_UNICODE: &str = "--alphabet ucs2 --length 200..700";

const ROWS: &[Row] = &[
    ("`run`, messages", 1000, measure_logged_run),
    ("`run`, long Unicode, bursts, 1 h backoff", 1000, |workspace, size| {
        workspace.run_gsmrig(&format!(
            "run --seed 2 --profile congested {LONG_UNICODE} --backoff 1h --max-attempts 8 --messages {size}"
        ))
    }),
    ("`run`, `hostile`, reports and loop-back", 1000, |workspace, size| {
        workspace.run_gsmrig(&format!("run --seed 2 --profile hostile --delivery-reports --loopback --messages {size}"))
    }),
    ("`replay` of the first row", 1000, |workspace, size| {
        measure_logged_run(workspace, size);
        workspace.run_gsmrig("replay log")
    }),
    ("`sweep` of `hostile`, seeds", 1000, |workspace, size| {
        workspace.run_gsmrig(&format!("sweep --seed 2 --profile hostile --seeds {size}"))
    }),
    ("`sweep`, long Unicode, reports", 100, |workspace, size| {
        workspace
            .run_gsmrig(&format!("sweep --seed 2 --profile congested {LONG_UNICODE} --delivery-reports --seeds {size}"))
    }),
    ("the library, a policy under `hostile`, seeds", 1000, |workspace, size| workspace.run_child("library", size)),
    ("`shrink`, messages", 1000, |workspace, size| {
        workspace.run_gsmrig(&format!("run --seed 2 --profile mixed-errors --log log --messages {size}"));
        workspace.run_gsmrig("shrink log --require at-most-once --out case.toml")
    }),
    ("`serve`, sends", 1000, |workspace, size| {
        workspace.write_file("instant.toml", INSTANT_PROFILE);
        let server = workspace.start_gsmrig("serve --profile instant.toml --pty modem");
        measure_send_rate(retry_until_ok(|| open_raw_terminal(&workspace.get_path("modem"))), size);
        server.stop_process()
    }),
    ("`run` on a pseudo-terminal, messages", 500, measure_pty_run),
    ("`fit` of that log", 500, |workspace, size| {
        measure_pty_run(workspace, size);
        workspace.run_gsmrig("fit log")
    }),
    ("`report --html`, attempts", 10_000, |workspace, size| measure_report(workspace, size, "--html report.html")),
    ("`report --csv`, attempts", 10_000, |workspace, size| measure_report(workspace, size, "--csv report.csv")),
    ("`daemon`, runs", 100, |workspace, size| {
        workspace.run_gsmrig(&format!("daemon --seed 2 --every 0s --runs {size}"))
    }),
];

pub fn print_table() {
    println!("| Command | Size | Time and memory | At 10x | At 100x |\n|---|---|---|---|---|");
    let format_cell =
        |measurement: Measurement| format!("{:.3} s, {:.0} MB", measurement.seconds, measurement.megabytes);
    for (name, arguments) in [("`run`, with its defaults", "run"), ("`check`", "check")] {
        println!("| {name} | | {} | | |", format_cell(Workspace::new().run_gsmrig(arguments)));
    }
    for (name, size, measure) in ROWS {
        println!(
            "| {name} | {size} | {} |",
            [1, 10, 100].map(|factor| format_cell(measure(&Workspace::new(), size * factor))).join(" | ")
        );
    }
}

fn measure_logged_run(workspace: &Workspace, message_count: u64) -> Measurement {
    workspace.run_gsmrig(&format!("run --seed 2 --log log --messages {message_count}"))
}

fn measure_report(workspace: &Workspace, attempt_count: u64, flag: &str) -> Measurement {
    // The default run makes about 115 attempts for 100 messages.
    measure_logged_run(workspace, attempt_count * 100 / 115);
    workspace.run_gsmrig(&format!("report log {flag}"))
}

fn measure_pty_run(workspace: &Workspace, message_count: u64) -> Measurement {
    workspace.write_file("flaky.toml", &format!("extends = 'flaky'\n{INSTANT_PROFILE}"));
    workspace.write_rig("0s");
    let server = workspace.start_gsmrig("serve --seed 2 --profile flaky.toml --pty modem");
    retry_until_ok(|| workspace.get_path("modem").metadata());
    let measurement = workspace.run_gsmrig(&format!("run --rig rig.toml --log log --messages {message_count}"));
    server.stop_process();
    measurement
}

struct ExponentialBackoff;

impl RetryPolicy for ExponentialBackoff {
    fn retry(&mut self, failed: &FailedAttempt) -> Option<Span> {
        (failed.attempt < self.max_attempts()).then(|| Span::secs(60 << failed.attempt))
    }

    fn max_attempts(&self) -> u32 {
        5
    }
}

pub fn run_library_sweep(seed_count: u64) {
    Sweep::new(Profile::load("hostile").unwrap()).seeds(seed_count).run_policy(|| ExponentialBackoff).assert_pass();
}

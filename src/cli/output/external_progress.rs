//! Progress output for sweeps and shrinking with an external sender, including its completed run count.

use std::io::{self, IsTerminal, Write};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

use indicatif::ProgressBar;

use crate::base::text::format_count;
use crate::checker::summary::format_row;
use crate::run::external::ExternalProgram;

const FIRST_UPDATE_DELAY: Duration = Duration::from_millis(800);
const TERMINAL_UPDATE_INTERVAL: Duration = Duration::from_millis(200);
/// If standard error is not a terminal, each update is a new line.
const LOG_UPDATE_INTERVAL: Duration = Duration::from_secs(15);

/// Calls `run_task`, and reports its progress on standard error. `run_task` passes the number of completed seeds to
/// its argument. `seed_count` is their total, if that is known; all later runs confirm and shrink a failure.
pub fn run_with_progress<T>(
    program: &ExternalProgram,
    seed_count: Option<u64>,
    run_task: impl FnOnce(&dyn Fn(u64)) -> T,
) -> T {
    let completed_seed_count = AtomicU64::new(0);
    let start_time = Instant::now();
    let describe_progress = || {
        let phase = match (completed_seed_count.load(Relaxed), seed_count) {
            (completed, Some(total)) if completed < total => format!("{completed} of {}", format_count(total, "seed")),
            (_, Some(_)) => "confirming and shrinking".to_owned(),
            (completed, None) => format_count(completed, "seed"),
        };
        let runs = format_count(program.completed_run_count.load(Relaxed), "run");
        format_row(
            "progress",
            format_args!("{phase}; {runs} of the program in {:.0?}", start_time.elapsed().max(Duration::from_secs(1))),
        )
    };
    let (done_sender, done_receiver) = mpsc::channel::<()>();
    let print_updates = move || {
        let spinner = io::stderr().is_terminal().then(ProgressBar::new_spinner);
        let mut delay = FIRST_UPDATE_DELAY;
        while done_receiver.recv_timeout(delay) == Err(RecvTimeoutError::Timeout) {
            match &spinner {
                Some(spinner) => spinner.set_message(describe_progress()),
                None => _ = writeln!(io::stderr(), "{}", describe_progress()),
            }
            delay = if spinner.is_some() { TERMINAL_UPDATE_INTERVAL } else { LOG_UPDATE_INTERVAL };
        }
        spinner.inspect(ProgressBar::finish_and_clear);
    };
    thread::scope(|scope| {
        // If the thread cannot be spawned, `run_task` runs without progress output.
        _ = thread::Builder::new().spawn_scoped(scope, print_updates);
        let _done_sender = done_sender;
        run_task(&|count| completed_seed_count.store(count, Relaxed))
    })
}

//! Terminal output. With `--json`, standard output contains one JSON value and nothing else.

use std::cell::Cell;
use std::fmt::Display;
use std::io::{self, ErrorKind, IsTerminal, Write};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};
use serde::Serialize;

use crate::base::rng::Seed;
use crate::base::text::escape_control_chars;
use crate::checker::recorder::{EventSink, Recorder};
use crate::checker::summary::{Exit, Summary, format_event, format_row};
use crate::config::run_config::RunConfig;
use crate::event::{Event, Record};

/// The progress bar appears only after this delay.
const PROGRESS_BAR_DELAY: Duration = Duration::from_millis(400);

pub struct Terminal {
    pub json: bool,
    pub verbose: bool,
    output_failed: AtomicBool,
}

impl Terminal {
    pub fn new(json: bool, verbose: bool) -> Terminal {
        Terminal { json, verbose, output_failed: AtomicBool::new(false) }
    }

    /// Prints a human-readable line: on standard error with `--json`, and otherwise on standard output.
    pub fn print_line(&self, text: impl Display) {
        if self.json { self.print_to_stderr(text) } else { self.print_raw(format_args!("{text}\n")) }
    }

    pub fn print_row(&self, label: &str, text: impl Display) {
        self.print_line(format_row(label, escape_control_chars(&text.to_string())));
    }

    /// Prints a line on standard error.
    pub fn print_to_stderr(&self, text: impl Display) {
        _ = writeln!(io::stderr(), "{text}");
    }

    pub fn print_error(&self, error: impl Display) {
        self.print_to_stderr(format_args!("error: {}", escape_control_chars(&error.to_string())));
    }

    /// Writes `text` unchanged to standard output. A broken pipe is not an error.
    pub fn print_raw(&self, text: impl Display) {
        let mut output = io::stdout().lock();
        let result = output.write_all(text.to_string().as_bytes()).and_then(|()| output.flush());
        if let Err(error) = result
            && error.kind() != ErrorKind::BrokenPipe
            && !self.output_failed.swap(true, Ordering::Relaxed)
        {
            self.print_error(format_args!("the output cannot be written: {error}"));
        }
    }

    /// Prints a command's result as `text`, or as `json_value` with `--json`.
    pub fn print_result(&self, text: impl Display, json_value: &impl Serialize) {
        if self.json { self.print_json(json_value) } else { self.print_line(text) }
    }

    pub fn print_json(&self, value: &impl Serialize) {
        match serde_json::to_string(value) {
            Ok(json) => self.print_raw(format_args!("{json}\n")),
            Err(error) => self.report_error(&error.into()),
        }
    }

    pub fn report_error(&self, error: &anyhow::Error) {
        let text = escape_control_chars(&format!("{error:#}"));
        self.print_error(&text);
        if self.json {
            self.print_error_summary(&text);
        }
    }

    pub fn print_error_summary(&self, error: &str) {
        self.print_json(&serde_json::json!({ "verdict": "error", "error": error }));
    }

    /// Prints the summary of a logged run and its replay command, and returns the exit code.
    pub fn print_run_summary(&self, summary: &Summary, replay_command: Option<&str>) -> Exit {
        self.print_summary(summary, summary.error.as_deref());
        if let Some(command) = replay_command
            && !self.json
        {
            self.print_row("replay", command);
        }
        summary.exit
    }

    /// Prints `result`, whose alternate form omits `error`. The error appears once: beside the verdict on a
    /// terminal, and otherwise on standard error, where scripts expect it.
    pub fn print_summary(&self, result: &(impl Display + Serialize), error: Option<&str>) {
        match error.filter(|_| self.json || !io::stdout().is_terminal()) {
            Some(error) => {
                self.print_error(error);
                self.print_result(format_args!("{result:#}"), result);
            }
            None => self.print_result(result, result),
        }
    }

    /// Prints the seed, profile and sender before a run.
    pub fn print_run_header(&self, seed: Seed, run_config: &RunConfig) {
        self.print_row("seed", seed);
        self.print_row("profile", &run_config.profile.name);
        if let Some(name) = run_config.bench.and_then(|bench| bench.name) {
            self.print_row("modem", name);
        }
        if let Some(receiver) = &run_config.receiver {
            let suffix = if run_config.bench.is_some() { "" } else { ", simulated" };
            self.print_row("receiver", format_args!("{}{suffix}", receiver.name));
        }
        if let Some(external_sender) = &run_config.external_sender {
            self.print_row("sender", &external_sender.name);
        }
    }

    /// Attaches the live output of a run: the AT traffic with `-v`, and otherwise a progress bar of completed messages.
    pub fn attach_sinks(&self, recorder: &mut Recorder, message_count: usize) -> Progress {
        let progress = Progress::new(Some(message_count as u64), "messages");
        if self.verbose {
            recorder.add_sink(TrafficPrinter(io::BufWriter::new(io::stderr())));
        } else if io::stderr().is_terminal() {
            recorder.add_sink(progress.clone());
        }
        progress
    }

    pub fn adjust_exit_code(&self, exit: Exit) -> Exit {
        if self.output_failed.load(Ordering::Relaxed) && exit == Exit::Passed { Exit::BadInput } else { exit }
    }
}

/// A progress bar on standard error, if that is a terminal.
#[derive(Clone)]
pub struct Progress {
    bar: ProgressBar,
    hidden_since: Cell<Option<Instant>>,
}

impl Progress {
    pub fn new(length: Option<u64>, unit: &str) -> Progress {
        let template = match length {
            Some(_) => format!("{{bar:30}} {{human_pos}}/{{human_len}} {unit}, {{eta}} left"),
            None => format!("{{human_pos}} {unit} in {{elapsed}}"),
        };
        let style = ProgressStyle::with_template(&template).unwrap_or_else(|_| ProgressStyle::default_bar());
        Progress {
            bar: ProgressBar::with_draw_target(length, ProgressDrawTarget::hidden()).with_style(style),
            hidden_since: Cell::new(Some(Instant::now())),
        }
    }

    pub fn set_position(&self, completed_count: u64) {
        if self.hidden_since.get().is_some_and(|since| since.elapsed() > PROGRESS_BAR_DELAY) {
            self.hidden_since.set(None);
            self.bar.set_draw_target(ProgressDrawTarget::stderr());
        }
        self.bar.set_position(completed_count);
    }

    pub fn clear(&self) {
        self.bar.finish_and_clear();
    }
}

impl EventSink for Progress {
    fn handle_record(&mut self, record: &Record<'_>) {
        if matches!(record.event, Event::Outcome { .. }) {
            self.set_position(self.bar.position() + 1);
        }
    }

    // A run on the wall clock flushes before each wait, so a slow run shows its bar even between events.
    fn flush(&mut self) -> io::Result<()> {
        self.set_position(self.bar.position());
        Ok(())
    }
}

struct TrafficPrinter(io::BufWriter<io::Stderr>);

impl EventSink for TrafficPrinter {
    fn handle_record(&mut self, record: &Record<'_>) {
        if let Some(line) = format_event(record, true) {
            _ = writeln!(self.0, "{line}");
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        _ = self.0.flush();
        Ok(())
    }
}

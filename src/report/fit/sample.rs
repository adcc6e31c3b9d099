//! The results of all real submissions in a set of logs, in chronological order.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use super::delivery::{DeliverySample, PartKey, RunEvidence, make_part_key};
use crate::base::parse::InputError;
use crate::base::stats::Rate;
use crate::base::text::{escape_control_chars, format_count};
use crate::base::time::{Span, Time};
use crate::checker::{Counts, LatencyHistogram};
use crate::config::scenario::ModemName;
use crate::event::attempts::{RealResult, Submission, SubmissionTracker};
use crate::event::log::{Kind, LogHeader};
use crate::event::{Event, Record, Side, Stage};
use crate::protocol::at::Cause;
use crate::report::LogSet;

/// The result of a submission as the sender observes it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Observation {
    Ok,
    /// A success after the sender's timeout.
    Late,
    Failed(Cause),
}

impl Observation {
    pub fn is_failure(self) -> bool {
        self != Observation::Ok
    }
}

impl fmt::Display for Observation {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Observation::Ok => formatter.write_str("ok"),
            Observation::Late => formatter.write_str("late"),
            Observation::Failed(Cause::Timeout) => formatter.write_str("silence"),
            Observation::Failed(cause) => cause.fmt(formatter),
        }
    }
}

/// The shortest and the longest result timeout among the runs.
#[derive(Clone, Copy, Debug, Default)]
pub struct TimeoutRange {
    pub min: Span,
    pub max: Span,
}

#[derive(Debug, Default)]
pub struct Sample {
    pub(super) observations: Vec<Observation>,
    pub(super) counts: Counts<Observation>,
    /// Of the successes within the timeout. A refusal is often immediate, and does not measure the network.
    pub(super) latency: LatencyHistogram,
    pub(super) late_latency: LatencyHistogram,
    pub(super) port_downtime: LatencyHistogram,
    pub(super) timeouts: TimeoutRange,
    pub(super) delivery: DeliverySample,
    pub(super) modem_names: BTreeSet<ModemName>,
    /// Submissions that were billed, but whose run ended before their result.
    unresolved_count: u64,
    /// Failures before Ctrl-Z, which are not submissions.
    unsent_count: u64,
    /// The date of each run that has an observation.
    dates: Vec<String>,
    skipped_inputs: Vec<String>,
}

struct RunObservations {
    date: String,
    timeout: Span,
    observations: Vec<Observation>,
}

/// Adds the events of one log to a sample.
struct RunSampler<'a> {
    sample: &'a mut Sample,
    run: RunObservations,
    tracker: SubmissionTracker,
    /// The real submissions since the last billed one, which later events can still update. Keyed by index.
    pending_submissions: BTreeMap<usize, Submission>,
    port_lost_time: Option<Time>,
    /// Set if the run observes deliveries.
    evidence: Option<RunEvidence>,
    /// The part of the last billed submission.
    billed_part: Option<PartKey>,
    is_import: bool,
    has_times: bool,
}

impl Sample {
    pub fn from_logs(mut logs: LogSet) -> Result<Sample, InputError> {
        let mut sample = Sample::default();
        let mut runs = Vec::new();
        logs.for_each_run(false, |log, events, _| {
            if let Some(bench) = log.header.run_config.bench {
                sample.modem_names.extend(bench.name);
                let mut sampler = RunSampler::new(&mut sample, &log.header);
                let footer = events.for_each(|record| sampler.handle_record(&record));
                runs.push(sampler.finish_run(footer.is_some()));
            }
        })?;
        runs.retain(|run| !run.observations.is_empty());
        runs.sort_by(|left, right| left.date.cmp(&right.date));
        sample.skipped_inputs = logs.skipped_inputs.format_lines();
        let timeouts = runs.iter().map(|run| run.timeout);
        let Some((min, max)) = timeouts.clone().min().zip(timeouts.max()) else {
            let exclusions: String =
                sample.describe_exclusions().iter().map(|reason| format!("; left out: {reason}")).collect();
            return Err(InputError::new(format_args!(
                "these logs contain no real submission with a result, and simulated ones do not measure a modem{exclusions}"
            )));
        };
        sample.timeouts = TimeoutRange { min, max };
        for run in runs {
            for &observation in &run.observations {
                sample.counts.add(observation, 1);
            }
            sample.observations.extend(run.observations);
            sample.dates.push(run.date);
        }
        Ok(sample)
    }

    pub(super) fn get_size(&self) -> u64 {
        self.observations.len() as u64
    }

    /// Returns the rate of the observations that satisfy `predicate`.
    pub(super) fn get_rate(&self, predicate: impl Fn(Observation) -> bool) -> Rate {
        let hits = self.counts.iter().filter(|&(observation, _)| predicate(observation)).map(|(_, count)| count).sum();
        Rate { hits, trials: self.get_size() }
    }

    /// Returns a text such as `20 real submissions in 1 log, on 2030-01-31`.
    pub(super) fn describe_source(&self) -> String {
        let [first_day, last_day] = [self.dates.first(), self.dates.last()]
            .map(|date| date.and_then(|date| date.split('T').next()).unwrap_or_default());
        let period =
            if first_day == last_day { format!("on {first_day}") } else { format!("from {first_day} to {last_day}") };
        let submissions = format_count(self.get_size(), "real submission");
        format!("{submissions} in {}, {period}", format_count(self.dates.len(), "log"))
    }

    /// Returns one line for each kind of data that is not in the sample.
    pub(super) fn describe_exclusions(&self) -> Vec<String> {
        let mut lines = Vec::new();
        if self.unresolved_count > 0 {
            let submissions = format_count(self.unresolved_count, "submission");
            lines.push(format!("{submissions} whose result is unknown, since the run ended first"));
        }
        if self.unsent_count > 0 {
            lines.push(format!("{} before Ctrl-Z, with nothing submitted", format_count(self.unsent_count, "failure")));
        }
        lines.extend_from_slice(&self.skipped_inputs);
        lines
    }
}

impl<'a> RunSampler<'a> {
    fn new(sample: &'a mut Sample, header: &LogHeader<'_>) -> RunSampler<'a> {
        let config = &header.run_config;
        let date = escape_control_chars(&header.date);
        RunSampler {
            sample,
            run: RunObservations { date, timeout: config.sender.timeout, observations: Vec::new() },
            evidence: config.tracks_delivery().then(|| RunEvidence::new(config)),
            billed_part: None,
            is_import: header.kind == Kind::Import,
            has_times: header.has_times(),
            tracker: SubmissionTracker::default(),
            pending_submissions: BTreeMap::new(),
            port_lost_time: None,
        }
    }

    fn handle_record(&mut self, record: &Record<'_>) {
        let submission = self.tracker.handle_record(record).copied();
        if let Some(evidence) = &mut self.evidence {
            evidence.handle_record(record);
        }
        if record.side != Side::Real {
            return;
        }
        match record.event {
            Event::Billed { message, text_range, .. } => {
                self.add_pending_submissions();
                self.billed_part = message.zip(text_range).map(|(message, range)| make_part_key(message, range));
            }
            Event::PortLost {} => self.port_lost_time = Some(record.time),
            Event::PortOpened {} => {
                if let Some(lost_time) = self.port_lost_time.take() {
                    self.sample.port_downtime.record_delay(record.time - lost_time);
                }
            }
            _ => {}
        }
        self.pending_submissions.extend(submission.map(|submission| (submission.index, submission)));
    }

    fn finish_run(mut self, has_footer: bool) -> RunObservations {
        self.add_pending_submissions();
        if let Some(mut evidence) = self.evidence {
            if !has_footer {
                evidence.mark_incomplete();
            }
            self.sample.delivery.add_run(evidence, self.has_times);
        }
        self.run
    }

    fn add_pending_submissions(&mut self) {
        while let Some((_, submission)) = self.pending_submissions.pop_first() {
            match submission.real_result {
                Some(RealResult { stage: Stage::Unsent, cause, .. }) => {
                    self.sample.unsent_count += u64::from(cause != Some(Cause::Withheld));
                }
                // The driver reports these causes when it abandons a submission at the end of its run.
                None | Some(RealResult { cause: Some(Cause::NoPrompt | Cause::Withheld), .. }) => {
                    self.sample.unresolved_count += 1;
                }
                // A late result revises a failure only.
                Some(result) => {
                    self.add_result(submission.late_result.filter(|_| result.cause.is_some()).unwrap_or(result))
                }
            }
        }
    }

    fn add_result(&mut self, result: RealResult) {
        if let Some((evidence, key)) = self.evidence.as_mut().zip(self.billed_part) {
            evidence.add_result(key, result.cause);
        }
        // The timeout of an imported program is not known, but it is at most the latency of a late result.
        if self.is_import && result.stage == Stage::Late {
            self.run.timeout = self.run.timeout.min(result.latency);
        }
        let observation = match result.cause {
            Some(cause) => Observation::Failed(cause),
            None if result.stage == Stage::Late && result.latency >= self.run.timeout => {
                self.sample.late_latency.record_delay(result.latency);
                Observation::Late
            }
            None => {
                if self.has_times {
                    self.sample.latency.record_delay(result.latency);
                }
                Observation::Ok
            }
        };
        self.run.observations.push(observation);
    }
}

//! Passes the events of one log to the checker, the verifier and the collectors of a report.

use super::run_detail::{RunDetail, RunDetailCollector};
use super::{Activity, ReportOptions, RunEntry};
use crate::base::text::escape_control_chars;
use crate::base::time::Time;
use crate::checker::recorder::Recorder;
use crate::checker::summary::{Exit, Summary, Verdict};
use crate::checker::{CheckStatus, Totals};
use crate::config::scenario::Scenario;
use crate::event::attempts::{Attempt, AttemptTracker};
use crate::event::log::{Kind, LogFooter};
use crate::event::{Event, Side};
use crate::report::Redaction;
use crate::report::comparison::{GroupCollector, GroupTable, ModemIdentity};
use crate::report::load::{EventStream, LogFile};
use crate::run::replay::{LogVerifier, StoredVerdict};

/// Keeps the arithmetic of the plots from overflowing.
const MAX_PLOT_MICROS: u64 = 1 << 60;

pub struct LogAnalyzer<'a> {
    pub log: &'a LogFile<'a>,
    pub is_only_log: bool,
    /// Whether the report has capacity for the violations of this log.
    pub needs_violation_traces: bool,
}

pub struct LogAnalysis {
    pub entry: RunEntry,
    /// Redacted, and with the stored verdict if the log is complete and unmodified.
    pub summary: Summary,
    pub totals: Totals,
    /// The skipped messages that were never assigned to the real or the simulated modem.
    pub unrouted_count: u64,
    pub detail: Option<RunDetail>,
}

impl LogAnalyzer<'_> {
    pub fn analyze_events(
        &self,
        events: EventStream<'_>,
        options: &mut ReportOptions<'_, '_>,
        activity: &mut Activity,
        groups: &mut GroupTable,
    ) -> LogAnalysis {
        let log = self.log;
        let header = &log.header;
        let redaction = log.get_redaction();
        // A check sends its test messages without a queue, so the sender reports no state for them.
        let scenario = if header.kind == Kind::Check { &Scenario::default() } else { &*header.scenario };
        let mut recorder = Recorder::new(&header.run_config, header.seed, scenario);
        recorder.add_messages(log.spill_file.get_text_lengths());
        let mut verifier = LogVerifier::new(header, log.get_message_count());
        let mut attempts = AttemptTracker::new(&header.run_config);
        let mut group = GroupCollector::new(log, options.group_by.unwrap_or_default());
        let default_route = attempts.default_route;
        let mut detail =
            self.is_only_log.then(|| RunDetailCollector::new(log, scenario.messages.len(), default_route, options));
        let to_plot_time = self.make_time_mapping();
        activity.uses_dates = !self.is_only_log;
        if let Some(csv_writer) = &mut options.csv_writer {
            csv_writer.start_log(log);
        }

        let mut handle_attempt = |attempt: Attempt,
                                  identity: &ModemIdentity,
                                  activity: &mut Activity,
                                  detail: &mut Option<RunDetailCollector>| {
            if let Some(time_micros) = to_plot_time(attempt.start_time) {
                activity.add_attempt(time_micros, &attempt);
            }
            if let Some(csv_writer) = &mut options.csv_writer {
                csv_writer.add_attempt(&attempt, identity, log, redaction);
            }
            if let Some(detail) = detail {
                detail.handle_attempt(attempt);
            }
        };
        let footer = events.for_each(|record| {
            verifier.audit_record(&record);
            if let Some(attempt) = attempts.handle_record(&record) {
                handle_attempt(attempt, &group.identity, activity, &mut detail);
            }
            group.handle_record(&record);
            if let Event::Health { modem } = &record.event
                && record.side == log.header.run_config.get_modem_side()
                && let Some((dbm, time_micros)) = modem.signal_dbm.zip(to_plot_time(record.time))
            {
                activity.add_signal(time_micros, record.side, dbm);
            }
            if let Some(detail) = &mut detail {
                detail.handle_record(&record);
            }
            recorder.record_event(record.time, record.side, record.event);
        });
        if let Some(attempt) = attempts.take_last_attempt() {
            handle_attempt(attempt, &group.identity, activity, &mut detail);
        }

        let result = recorder.finish_scenario(&scenario.messages, footer.is_none());
        let mut totals = recorder.totals;
        if header.kind == Kind::Check {
            // A check has no properties, so it must not affect which of the other runs' properties are unchecked.
            totals.unchecked = Default::default();
        }
        if !header.has_times() {
            totals.clear_real_delays();
        }
        let mut summary = Summary::from_run(&header.run_config, header.seed, &totals, result);
        let rechecked_verdict = footer.and_then(|footer| self.apply_footer(&footer, &verifier, &mut summary));
        self.redact_summary(&mut summary, redaction);
        summary.log = Some(log.path.to_owned());
        let unrouted_count = self.assign_unsubmitted_messages(&mut totals, default_route);
        let entry = self.make_entry(&summary, group.identity.clone(), rechecked_verdict, redaction);
        group.add_to_table(groups, &totals, summary.verdict == Verdict::Pass);
        LogAnalysis { entry, summary, totals, unrouted_count, detail: detail.map(RunDetailCollector::build_detail) }
    }

    /// Returns a function from a time of this run to its position on the plots, in microseconds. Among several runs,
    /// one in simulated time has no duration.
    fn make_time_mapping(&self) -> impl Fn(Time) -> Option<u64> + use<> {
        let header = &self.log.header;
        let has_duration = self.is_only_log || header.run_config.bench.is_some() || header.kind == Kind::Serve;
        let start_seconds = if self.is_only_log { Some(0) } else { self.log.get_start_timestamp() };
        move |time| {
            let offset = if has_duration { time.as_micros() } else { 0 };
            Some(start_seconds?.saturating_mul(1_000_000).saturating_add(offset).min(MAX_PLOT_MICROS))
        }
    }

    /// Gives `summary` the verdict in `footer` if the log verifies. Returns this build's verdict if that differs.
    fn apply_footer(&self, footer: &LogFooter, verifier: &LogVerifier<'_>, summary: &mut Summary) -> Option<Verdict> {
        let LogFile { path, header, .. } = self.log;
        let mismatch = verifier.verify_with_digest(footer, summary.digest).err();
        if let Some(mismatch) = mismatch.as_ref().filter(|_| !header.is_from_later_version()) {
            summary
                .set_error(Exit::BadInput, format!("{}: {}, so it has been changed", path.display(), mismatch.reason));
            return None;
        }
        let rechecked_verdict = match StoredVerdict::from_footer(path, footer) {
            Ok(stored_verdict) => stored_verdict.apply_to(summary, header),
            Err(error) => {
                summary.set_error(Exit::BadInput, error.to_string());
                None
            }
        };
        if mismatch.is_some() {
            summary.notes.push(format!("this version cannot verify a log of the later gsmrig {}", header.version));
        }
        rechecked_verdict
    }

    fn redact_summary(&self, summary: &mut Summary, redaction: Redaction) {
        let lacks_traces = summary.violations.iter().any(|violation| violation.story.is_empty());
        if self.needs_violation_traces && (redaction == Redaction::On || lacks_traces) {
            redaction.attach_redacted_traces(self.log.path, &mut summary.violations);
        }
        for text in summary.notes.iter_mut().chain(&mut summary.error) {
            redaction.redact_in_place(text);
        }
    }

    /// The checker counts a message as real once it is submitted to the real modem. This adds those that were meant
    /// for it to `totals.real`, and returns the number of skipped messages whose route was never decided.
    fn assign_unsubmitted_messages(&self, totals: &mut Totals, default_route: Side) -> u64 {
        let skipped_count = totals.all.skipped.saturating_sub(totals.real.skipped);
        match default_route {
            Side::Real if totals.all.sent == totals.real.sent => {
                totals.real = totals.all;
                totals.real_attempts = totals.attempts;
            }
            Side::Real | Side::Receiver => {
                totals.real.messages += skipped_count;
                totals.real.skipped += skipped_count;
            }
            Side::Sim if self.log.header.run_config.bench.is_some() => return skipped_count,
            Side::Sim => {}
        }
        0
    }

    fn make_entry(
        &self,
        summary: &Summary,
        identity: ModemIdentity,
        rechecked_verdict: Option<Verdict>,
        redaction: Redaction,
    ) -> RunEntry {
        let violation = summary.violations.first().map(|violation| {
            let message_prefix = violation.message.map_or_default(|id| format!("message {id} "));
            format!("{} failed: {message_prefix}{}", violation.property, redaction.redact_text(&violation.detail))
        });
        let expectation = summary.expectations.iter().find(|expectation| expectation.result == CheckStatus::Fail);
        let expectation =
            expectation.map(|expectation| format!("{} failed: {}", expectation.expect, expectation.detail));
        let note = summary.notes.last().filter(|_| summary.verdict != Verdict::Pass).cloned();
        let reason = violation.or(expectation).or(summary.error.clone()).or(note);
        RunEntry {
            log: self.log.path.display().to_string(),
            kind: self.log.header.kind,
            date: escape_control_chars(&self.log.header.date),
            seed: summary.seed,
            profile: escape_control_chars(&summary.profile),
            identity,
            verdict: summary.verdict,
            rechecked_verdict,
            reason: reason.map(|reason| escape_control_chars(&reason)),
            messages: summary.messages,
            sent: summary.sent,
            real_submissions: summary.real_submissions,
        }
    }
}

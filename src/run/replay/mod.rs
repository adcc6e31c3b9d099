//! Replays a log, either exactly or as a scenario with the logged outcomes.
//!
//! An exact replay runs the sender again on the recorded inputs and compares each of its events with the log. A
//! divergence has one of three causes, which two independent checks distinguish:
//!
//! | The log verifies | It is from this build | Cause |
//! |---|---|---|
//! | no | either | the log was modified |
//! | yes | no | the code has changed |
//! | yes | yes | the sender is nondeterministic |

mod link;
mod log_case;
mod outcomes;
mod program;
mod release_audit;
mod stored_verdict;
mod verifier;

use std::fmt;
use std::path::Path;

pub use log_case::load_case_from_log;
pub use outcomes::OutcomeCollector;
pub use program::{find_divergence, find_modification};
pub use stored_verdict::StoredVerdict;
pub use verifier::{LogVerifier, Mismatch};

use super::hybrid::ProxyDriver;
use super::logged_run::attach_traces;
use super::runner::Runner;
use crate::base::parse::InputError;
use crate::base::text::escape_control_chars;
use crate::base::time::Time;
use crate::checker::recorder::Recorder;
use crate::checker::summary::Summary;
use crate::config::run_config::RunConfig;
use crate::event::log::{Kind, LogFooter, LogHeader, LogReader};
use crate::event::{Event, Side};
use crate::sender::link::GuardedLink;
use crate::sender::{DriverConfig, Input, QueueSender};
use link::ReplayLink;

/// The first difference between a log and its replay.
#[derive(Clone, Debug, serde::Serialize)]
pub struct Divergence {
    /// The file name and line number.
    #[serde(rename = "place")]
    pub location: String,
    pub logged: String,
    pub replayed: String,
}

impl fmt::Display for Divergence {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(formatter, "divergence at {}", escape_control_chars(&self.location))?;
        writeln!(formatter, "  logged:   {}", escape_control_chars(&self.logged))?;
        write!(formatter, "  replayed: {}", escape_control_chars(&self.replayed))
    }
}

#[derive(Debug)]
pub enum ReplayStatus {
    /// The sender produced the logged events again.
    Exact,
    /// The sender was not run again, and the events were only checked.
    NotRerun,
    /// The log is from another build and shows no modification, and this build's sender behaves differently.
    CodeChanged(Divergence),
    /// The log is from this build and shows no modification, yet the sender behaves differently.
    Nondeterministic(Divergence),
    /// The log was modified after the run.
    Modified { reason: String, divergence: Divergence },
}

pub struct ReplayResult {
    pub status: ReplayStatus,
    /// The summary that this build's checker computes from the recorded events.
    pub summary: Summary,
    /// `None` if the log is truncated.
    pub footer: Option<LogFooter>,
}

/// An exact replay of the log at `path`, whose `header` has been read.
pub struct ExactReplay<'a> {
    pub path: &'a Path,
    pub header: &'a LogHeader<'a>,
    /// The configuration of the log, with the rules that the checker is to apply.
    pub config: &'a RunConfig,
}

impl ExactReplay<'_> {
    /// Replays the events of `reader` into `recorder`, which must be open on `config` and on the seed and scenario
    /// of the log. For the log of a check from this build, `run_check` runs the conformance tests again.
    pub fn run_replay(
        &self,
        reader: LogReader,
        recorder: &mut Recorder,
        run_check: impl FnOnce(&mut dyn GuardedLink, &mut Recorder),
    ) -> Result<ReplayResult, InputError> {
        let header = self.header;
        let messages = &header.scenario.messages;
        let reruns_sender = match header.kind {
            Kind::Run => self.config.external_sender.is_none(),
            // The tests print their results as they run, which a divergence would turn into false failures.
            Kind::Check => header.is_from_this_build(),
            Kind::Serve | Kind::Sweep | Kind::Import => false,
        };
        let mut rerun_sides = Vec::from_iter(reruns_sender.then(|| self.config.get_sender_side()));
        rerun_sides.extend(self.is_hybrid().then_some(Side::Real));
        let verifier = LogVerifier::new(header, messages.len());
        let mut link = ReplayLink::new(reader, verifier, rerun_sides, self.config.get_sender_side());
        link.has_receiver = self.config.receiver.is_some();
        if header.kind == Kind::Check && reruns_sender {
            run_check(&mut link, recorder);
        }
        self.rerun_senders(&mut link, recorder)?;
        let (mut reader, verifier, divergence) = link.finish_replay(recorder)?;

        let footer = reader.take_footer();
        let mut result = recorder.finish_scenario(messages, footer.is_none());
        let is_recorded_exactly = result.digest == verifier.get_digest();
        result.digest = verifier.get_digest();
        attach_traces(self.path, &mut result.violations);
        if !header.has_times() {
            recorder.totals.clear_real_delays();
        }
        let mut summary = Summary::from_run(self.config, header.seed, &recorder.totals, result);
        summary.log = Some(self.path.to_owned());

        // The runner drops a logged input that the sender does not expect, such as an early timer.
        let divergence = divergence.or_else(|| {
            (!is_recorded_exactly).then(|| Divergence {
                location: reader.get_location(),
                logged: "an input".to_owned(),
                replayed: "nothing, because the sender did not expect it".to_owned(),
            })
        });
        let mismatch = footer.as_ref().and_then(|footer| verifier.verify_log(footer).err());
        let status = match (mismatch, divergence) {
            (Some(_), _) if header.is_from_later_version() => {
                let cause = format!(
                    "is from the later gsmrig {}, and this version cannot verify its events: upgrade, or use --outcomes",
                    header.version
                );
                return Err(InputError::from_location(self.path.display(), cause));
            }
            (Some(mismatch), divergence) => {
                // With another build, the first divergence may come from the code and not from the modification.
                let divergence = divergence.filter(|_| header.is_from_this_build());
                let Mismatch { reason, stored, computed } = mismatch;
                let in_footer = Divergence { location: reader.get_location(), logged: stored, replayed: computed };
                ReplayStatus::Modified { reason, divergence: divergence.unwrap_or(in_footer) }
            }
            (None, Some(divergence)) if header.is_from_this_build() => ReplayStatus::Nondeterministic(divergence),
            (None, Some(divergence)) => ReplayStatus::CodeChanged(divergence),
            (None, None) if reruns_sender => ReplayStatus::Exact,
            (None, None) => ReplayStatus::NotRerun,
        };
        Ok(ReplayResult { status, summary, footer })
    }

    /// Whether the simulated modem forwarded submissions to a real one.
    fn is_hybrid(&self) -> bool {
        !matches!(self.header.kind, Kind::Check | Kind::Import)
            && self.config.bench.is_some()
            && self.config.get_sender_side() == Side::Sim
    }

    /// Delivers each logged input to the built-in sender or to the proxy driver, up to the first divergence.
    fn rerun_senders(&self, link: &mut ReplayLink<'_>, recorder: &mut Recorder) -> Result<(), InputError> {
        let messages = &self.header.scenario.messages[..];
        let mut proxy_driver = ProxyDriver::for_real_modem(self.config);
        let mut proxy_runner = Runner::new(Side::Real, Time::START, &[]);
        let create_sender = || QueueSender::new(DriverConfig::for_sender(self.config), &self.config.sender);
        let mut sender = create_sender();
        let mut runner = Runner::new(self.config.get_sender_side(), Time::START, messages);
        let is_check = self.header.kind == Kind::Check;
        while let Some(record) = link.peek_record(recorder) {
            let is_for_proxy = self.is_hybrid() && record.side == Side::Real;
            if matches!(record.event, Event::Killed {} | Event::Restarted {}) {
                let Some(record) = link.take_input(recorder) else { break };
                sender = create_sender();
                recorder.record_event(record.time, record.side, record.event);
                continue;
            }
            // The link supplies every other input, or reports a divergence.
            let is_application_input =
                matches!(record.event, Event::Queued { .. } | Event::AllQueued {} | Event::Command { .. });
            if !is_application_input && !is_check {
                if is_for_proxy {
                    proxy_runner.poll_once(&mut proxy_driver, link, None, recorder);
                } else {
                    runner.poll_once(&mut sender, link, None, recorder);
                }
                continue;
            }
            let Some(record) = link.take_input(recorder) else { break };
            match (Input::from_event(&record.event), &record.event) {
                _ if is_check => link.reject_input(record),
                (Some(Input::Message(id)), _) if id.index() >= messages.len() => {
                    let cause = format!("the log is damaged: its scenario has no message {id}");
                    return Err(InputError::from_location(link.get_location(), cause));
                }
                (Some(input), _) if !is_for_proxy => {
                    runner.set_time(record.time);
                    runner.deliver_input(&mut sender, link, input, recorder);
                }
                (_, Event::Command { command }) if is_for_proxy => {
                    proxy_driver.execute_command(link, record.time, command, recorder);
                }
                _ => link.reject_input(record),
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::rng::Seed;
    use crate::config::scenario::Scenario;
    use crate::run::{LogDestination, LoggedRun};

    /// Writes a valid log with an event that the sender does not produce, as build `build_id`, and replays it.
    fn replay_foreign_event(build_id: Option<&str>) -> ReplayStatus {
        let directory = tempfile::tempdir().unwrap();
        let path = directory.path().join("run.jsonl");
        let config = RunConfig::default();
        let scenario = Scenario::default();
        let mut header = LogHeader::new(Kind::Run, &config, Seed(1), &scenario);
        header.build_id = build_id.map(str::to_owned).or(header.build_id);
        let mut run = LoggedRun::start_with_header(header, &LogDestination::File(path.clone())).unwrap();
        run.recorder.record_event(Time::START, Side::Sim, Event::Tx { bytes: b"ATZ\r"[..].into() });
        run.finish_run();

        let (header, reader) = LogReader::open(&path).unwrap();
        let mut recorder = Recorder::new(&config, header.seed, &scenario);
        let replay = ExactReplay { path: &path, header: &header, config: &config };
        replay.run_replay(reader, &mut recorder, |_, _| unreachable!()).unwrap().status
    }

    #[test]
    fn divergence_is_nondeterminism_only_within_one_build() {
        std::assert_matches!(replay_foreign_event(None), ReplayStatus::Nondeterministic(_));
        std::assert_matches!(replay_foreign_event(Some("another")), ReplayStatus::CodeChanged(_));
    }
}

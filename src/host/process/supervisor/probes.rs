//! Runs the readiness probes of the process that was started last.

use super::{Interruption, Phase, ProgramSupervisor};
use crate::base::time::{Span, Time};
use crate::config::target_file::{ReadinessProbe, Template};
use crate::host::process::{ProcessHost, http};

/// The minimum interval between two runs of a readiness command. It is not scaled by `--speed`.
const MIN_PROBE_INTERVAL: Span = Span::millis(50);
/// The probe interval grows to the elapsed time divided by this, which bounds the number of failed probes.
const PROBE_BACKOFF_DIVISOR: u64 = 8;

impl<'a> ProgramSupervisor<'a> {
    /// Describes the readiness probe that has not succeeded yet, if there is one.
    pub fn describe_pending_probe(&self) -> Option<String> {
        Some(match self.get_pending_probe()? {
            ReadinessProbe::File(path) => format!("the file {}", path.render(&self.values)),
            ReadinessProbe::Listening(name) => format!("a listener on the port `{name}`"),
            ReadinessProbe::Output(pattern) => format!("output that matches `{pattern}`"),
            ReadinessProbe::Command(command) => format!("`{}` to succeed", command.program.render(&self.values)),
        })
    }

    pub(super) fn get_pending_probe(&self) -> Option<&'a ReadinessProbe> {
        let Phase::Probing { probe_index, .. } = self.phase else { return None };
        self.target.processes[self.processes.len() - 1].readiness_probes.get(probe_index)
    }

    pub(super) fn begin_probe(&mut self, probe_index: usize) -> Phase {
        let pattern = match self.target.processes[self.processes.len() - 1].readiness_probes.get(probe_index) {
            Some(ReadinessProbe::Output(pattern)) => Some(pattern),
            _ => None,
        };
        self.output.start_search(pattern);
        Phase::Probing { probe_index, retry_at: Time::START }
    }

    pub(super) fn run_probe(
        &mut self,
        probe: &'a ReadinessProbe,
        probe_index: usize,
        host: &mut impl ProcessHost,
    ) -> Result<Option<Phase>, Interruption> {
        let has_succeeded = match probe {
            ReadinessProbe::File(path) => self.directory.get_path().join(path.render(&self.values)).exists(),
            ReadinessProbe::Listening(name) => {
                let is_listening =
                    self.values.free_ports.get(name).is_some_and(|&port| http::connect_to_port(port).is_ok());
                host.wait_for_close();
                is_listening
            }
            ReadinessProbe::Output(_) => self.output.search_result.is_some(),
            ReadinessProbe::Command(command) => match self.run_command(command, &Template::default(), None, host)? {
                Some((0, _)) => true,
                Some(_) => {
                    let now = host.get_time();
                    let backoff = Span::micros(
                        (now - self.restarted_at.unwrap_or(Time::START)).as_micros() / PROBE_BACKOFF_DIVISOR,
                    );
                    let retry_at = now + backoff.max(MIN_PROBE_INTERVAL.times(self.launcher.speed.into()));
                    return Ok(Some(Phase::Probing { probe_index, retry_at }));
                }
                None => false,
            },
        };
        Ok(has_succeeded.then(|| self.begin_probe(probe_index + 1)))
    }
}

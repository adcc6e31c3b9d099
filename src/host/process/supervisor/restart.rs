//! Kills a program for a `crash` outcome, and starts it again.

use std::io;

use super::{Operation, Phase, ProgramSupervisor, poll_child};
use crate::base::time::Time;
use crate::config::scenario::MessageId;
use crate::host::process::ProcessHost;

impl ProgramSupervisor<'_> {
    /// Stops submitting further messages. Returns whether a submit step is still handing one to a running process.
    pub fn pause_submissions(&mut self) -> bool {
        self.is_paused = true;
        matches!(self.phase, Phase::Submitting { .. }) && !self.processes.is_empty()
    }

    /// Kills every process that has no `restart = false`, and reads what they have reported until then.
    pub fn kill_program(&mut self, host: &mut impl ProcessHost) -> io::Result<()> {
        let specs = &self.target.processes;
        let processes = std::mem::take(&mut self.processes).into_iter().enumerate();
        let (killed, mut surviving): (Vec<_>, Vec<_>) = processes.partition(|(index, _)| specs[*index].restarts);
        surviving.append(&mut self.surviving_processes);
        host.kill_processes(&surviving.iter().map(|(_, process)| process.id).collect::<Vec<_>>())?;
        self.surviving_processes = surviving;
        let command = match self.operation.take() {
            Some(Operation::Command(child)) => Some((false, child)),
            _ => None,
        };
        let mut children = killed.into_iter().map(|(index, child)| (index + 1 == specs.len(), child)).chain(command);
        let result = children
            .try_for_each(|(is_answer_source, mut child)| {
                poll_child(&mut child, is_answer_source, &mut self.output, host).map(drop)
            })
            .and_then(|()| self.output.read_logs());
        host.wait_for_close();
        self.output.results.check_files();
        self.interruptions.extend(result.err().map(Into::into));
        self.phase = Phase::Killed;
        Ok(())
    }

    /// Starts the killed processes again. Returns the messages that are submitted again, because the program had not
    /// taken responsibility for them.
    pub fn restart_program(&mut self, now: Time) -> Vec<MessageId> {
        self.phase = Phase::Spawning;
        self.is_paused = false;
        self.restarted_at = Some(now);
        let is_reader_alive =
            self.target.uses_json_protocol() && self.target.processes.last().is_some_and(|process| !process.restarts);
        let mut messages = std::mem::take(&mut self.submitted);
        messages.retain(|(id, _)| !is_reader_alive && self.output.results.is_unacknowledged(*id));
        let ids = messages.iter().map(|(id, _)| *id).collect();
        self.queue = messages.into_iter().chain(std::mem::take(&mut self.queue)).collect();
        ids
    }

    /// Whether the next process to start has survived the crash.
    pub(super) fn is_next_process_running(&self) -> bool {
        self.surviving_processes.first().is_some_and(|(index, _)| *index == self.processes.len())
    }

    pub fn was_restarted(&self) -> bool {
        self.restarted_at.is_some()
    }
}

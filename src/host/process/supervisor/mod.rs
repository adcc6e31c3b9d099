//! A state machine that starts a target's processes, submits messages to them and collects what they report.

mod probes;
mod restart;
mod submit_steps;

use std::collections::VecDeque;
use std::{fs, io};

use regex_lite::Regex;

use super::board::{Board, BoardConsole};
use super::child::{ChildProcess, LineReader, SpawnError};
use super::output_monitor::{OutputError, OutputMonitor};
use super::recent_output::RecentOutput;
use super::result_parser::ResultParser;
use super::{Launcher, ProcessEvent, ProcessHost, ScenarioDirectory};
use crate::base::time::Time;
use crate::config::scenario::{Message, MessageId};
use crate::config::target_file::{CommandTemplate, Placeholder, ReportedState, Target, Template, TemplateValues};
use crate::host::clock::WaitList;

/// A descendant may keep the pipe of an exited process open and continue writing, so the final reads are bounded.
const MAX_FINAL_READS: usize = 16;
const JSON_REQUEST: &str = "{\"id\":{id},\"to\":{to:json},\"text\":{text:json}}";

/// The reason why no more messages are submitted to the program.
#[derive(Debug, thiserror::Error)]
enum Interruption {
    #[error("{0}")]
    Exited(String),
    #[error("{0}")]
    Crashed(String),
    #[error("message {0} could not be submitted to the program: {1}")]
    Rejected(MessageId, String),
    #[error(transparent)]
    Spawn(#[from] SpawnError),
    #[error(transparent)]
    Output(#[from] OutputError),
}

#[derive(Clone, Copy)]
enum Phase {
    /// The next process has to be started, if there is one.
    Spawning,
    /// Waiting for a probe of the last process that was started.
    Probing {
        probe_index: usize,
        retry_at: Time,
    },
    Idle,
    Submitting {
        id: MessageId,
        step_index: usize,
    },
    Stopped,
    /// Between `kill_program` and `restart_program`.
    Killed,
}

/// The probe or step that is in progress.
enum Operation {
    Command(ChildProcess),
    /// A command has ended with this exit code, and this description of it.
    FinishedCommand(i32, String),
    HttpRequest(LineReader),
}

/// Call [`advance_state`](Self::advance_state) after each wait, and then [`poll_event`](Self::poll_event) until it
/// returns `None`.
pub struct ProgramSupervisor<'a> {
    launcher: &'a Launcher,
    target: &'a Target,
    directory: &'a ScenarioDirectory,
    values: TemplateValues,
    json_request: Template,
    /// The target's long-running processes.
    processes: Vec<ChildProcess>,
    board_console: Option<BoardConsole>,
    phase: Phase,
    operation: Option<Operation>,
    output: OutputMonitor<'a>,
    queue: VecDeque<(MessageId, Message)>,
    is_queue_closed: bool,
    interruptions: VecDeque<Interruption>,
    /// The messages that were submitted since the last start and may not have been acknowledged, in order.
    submitted: Vec<(MessageId, Message)>,
    /// The processes that have survived a crash, by their index in the target, until the restart reaches them.
    surviving_processes: Vec<(usize, ChildProcess)>,
    /// No further message is submitted, because the program is about to be killed.
    is_paused: bool,
    restarted_at: Option<Time>,
}

impl<'a> ProgramSupervisor<'a> {
    /// Reserves the target's ports and creates its files. `port` is the modem's address.
    pub fn new(
        launcher: &'a Launcher,
        directory: &'a mut ScenarioDirectory,
        port: &str,
        has_real_modem: bool,
    ) -> io::Result<Self> {
        let target = &launcher.target;
        let mut values = TemplateValues {
            scenario_directory: directory.get_path().display().to_string(),
            base_directory: target.base_directory.clone(),
            port: port.to_owned(),
            speed: launcher.speed,
            has_real_modem,
            ..TemplateValues::default()
        };
        for name in &target.free_port_names {
            values.free_ports.insert(name.clone(), directory.reserve_port()?);
        }
        for path in &target.directories {
            fs::create_dir_all(directory.get_path().join(path.render(&values)))?;
        }
        for (path, content) in &target.files {
            directory.write_file(&path.render(&values), content.render(&values).as_bytes())?;
        }
        let log_paths = target.log_paths.iter().map(|path| directory.get_path().join(path.render(&values)));
        let output = OutputMonitor::new(ResultParser::new(target), log_paths);
        let placeholders = [Placeholder::Id, Placeholder::To, Placeholder::Text];
        Ok(ProgramSupervisor {
            launcher,
            target,
            directory,
            values,
            json_request: Template::parse(JSON_REQUEST, &placeholders).unwrap_or_default(),
            processes: Vec::new(),
            board_console: None,
            phase: Phase::Spawning,
            operation: None,
            output,
            queue: VecDeque::new(),
            is_queue_closed: false,
            interruptions: VecDeque::new(),
            submitted: Vec::new(),
            surviving_processes: Vec::new(),
            is_paused: false,
            restarted_at: None,
        })
    }

    /// Prepares for a sender that chooses up to `message_count` messages, and opens its console if it is a board.
    pub fn watch_console(&mut self, message_count: usize, board: Option<&Board>) -> io::Result<()> {
        self.output.chosen_message_count = message_count;
        self.board_console = board.map(Board::open_console).transpose()?;
        Ok(())
    }

    pub fn is_console_disconnected(&self) -> bool {
        self.board_console.as_ref().is_some_and(|console| console.reader.get_descriptor().is_none())
    }

    /// Queues `message`, which is submitted when the program is ready.
    pub fn queue_message(&mut self, id: MessageId, message: Message) {
        self.queue.push_back((id, message));
    }

    /// Declares that no more messages will be queued.
    pub fn close_queue(&mut self) {
        self.is_queue_closed = true;
    }

    /// Processes the program's output and exit statuses, and runs every step that does not block.
    pub fn advance_state(&mut self, host: &mut impl ProcessHost) {
        if let Err(interruption) = self.collect_results(host).and_then(|()| self.run_steps(host)) {
            self.phase = Phase::Stopped;
            self.interruptions.push_back(interruption);
        }
    }

    pub fn poll_event(&mut self) -> Option<ProcessEvent> {
        if let Some(line) = self.output.new_lines.pop_front() {
            return Some(ProcessEvent::Output(line));
        }
        if let Some(event) = self.output.results.new_events.pop_front() {
            return Some(event);
        }
        Some(match self.interruptions.pop_front()? {
            Interruption::Exited(description) => ProcessEvent::Exited(description),
            failure => ProcessEvent::Failed(failure.to_string()),
        })
    }

    /// Returns the time at which `advance_state` is due even without an event from the program.
    pub fn poll_timeout(&self, now: Time) -> Option<Time> {
        match self.phase {
            Phase::Probing { retry_at, .. } if retry_at > now => Some(retry_at),
            _ => None,
        }
    }

    pub fn add_descriptors<'s>(&'s self, descriptors: &mut WaitList<'s>) {
        self.processes.iter().for_each(|process| process.add_descriptors(descriptors));
        if let Some(descriptor) = self.board_console.as_ref().and_then(|console| console.reader.get_descriptor()) {
            descriptors.add_readable(descriptor);
        }
        match &self.operation {
            Some(Operation::Command(child)) => child.add_descriptors(descriptors),
            Some(Operation::HttpRequest(response)) => {
                _ = response.get_descriptor().map(|descriptor| descriptors.add_readable(descriptor))
            }
            _ => {}
        }
    }

    /// Whether every queued message has been submitted, or no more will be.
    pub fn is_idle(&self) -> bool {
        matches!(self.phase, Phase::Idle | Phase::Stopped)
    }

    pub fn is_ready(&self) -> bool {
        !matches!(self.phase, Phase::Spawning | Phase::Probing { .. } | Phase::Killed)
    }

    /// Returns the program's last output, with any incomplete lines.
    pub fn flush_output(&mut self) -> &RecentOutput {
        self.processes.iter_mut().for_each(|process| self.output.flush_child(process));
        if let Some(Operation::Command(child)) = &mut self.operation {
            self.output.flush_child(child);
        }
        &self.output.recent_output
    }

    fn collect_results(&mut self, host: &mut impl ProcessHost) -> Result<(), Interruption> {
        if let Some(console) = &mut self.board_console {
            self.output.read_stream(&mut console.reader, false)?;
        }
        let answer_source_index = self.target.processes.len().checked_sub(1);
        let mut exit = None;
        for (index, process) in self.processes.iter_mut().enumerate() {
            let process_exit = poll_child(process, Some(index) == answer_source_index, &mut self.output, host)?;
            exit = exit.or(process_exit);
        }
        let mut command_exit = None;
        if let Some(Operation::Command(child)) = &mut self.operation {
            command_exit = poll_child(child, false, &mut self.output, host)?;
        }
        let changes = host.take_file_changes();
        let has_exit = exit.is_some() || command_exit.is_some();
        if changes.has_new_content || changes.has_new_entries || has_exit {
            self.output.read_logs()?;
        }
        if changes.has_new_entries || has_exit {
            self.output.results.check_files();
        }
        match (exit, command_exit) {
            (Some((None, description)), _) | (_, Some((None, description))) => Err(Interruption::Crashed(description)),
            (Some((Some(1..), description)), _) if self.restarted_at.is_some() => {
                Err(Interruption::Crashed(description))
            }
            (Some((Some(_), description)), _) => Err(Interruption::Exited(description)),
            (None, Some((Some(code), description))) => {
                self.operation = Some(Operation::FinishedCommand(code, description));
                Ok(())
            }
            (None, None) => Ok(()),
        }
    }

    fn run_steps(&mut self, host: &mut impl ProcessHost) -> Result<(), Interruption> {
        while let Some(phase) = self.find_next_phase(host)? {
            self.phase = phase;
        }
        self.processes.iter_mut().for_each(|process| process.write_input(host));
        if let Some(Operation::Command(child)) = &mut self.operation {
            child.write_input(host);
        }
        Ok(())
    }

    /// Runs the current phase and returns the next one, or `None` if the current phase is pending.
    fn find_next_phase(&mut self, host: &mut impl ProcessHost) -> Result<Option<Phase>, Interruption> {
        let target = self.target;
        Ok(match self.phase {
            Phase::Spawning => match target.processes.get(self.processes.len()) {
                Some(_) if self.is_next_process_running() => {
                    self.processes.push(self.surviving_processes.remove(0).1);
                    Some(Phase::Spawning)
                }
                Some(process) => {
                    self.processes
                        .push(ChildProcess::spawn(self.launcher.build_command(&process.command, &self.values), host)?);
                    Some(self.begin_probe(0))
                }
                None => Some(Phase::Idle),
            },
            Phase::Probing { probe_index, retry_at } => match self.get_pending_probe() {
                None => Some(Phase::Spawning),
                Some(_) if host.get_time() < retry_at => None,
                Some(probe) => self.run_probe(probe, probe_index, host)?,
            },
            Phase::Idle if self.is_paused => None,
            Phase::Idle => self.begin_submission(),
            Phase::Submitting { id, step_index } => match target.submit_steps.get(step_index) {
                Some(step) => {
                    let is_done = self.run_step(step, id, step_index + 1 == target.submit_steps.len(), host)?;
                    is_done.then_some(Phase::Submitting { id, step_index: step_index + 1 })
                }
                None if target.uses_json_protocol() => Some(Phase::Idle),
                None => {
                    self.output.results.record_state(id, ReportedState::Queued);
                    Some(Phase::Idle)
                }
            },
            Phase::Stopped | Phase::Killed => None,
        })
    }

    /// Starts the command unless it is running. Once it has ended, returns its exit code and a description of that.
    fn run_command(
        &mut self,
        command: &CommandTemplate,
        stdin: &Template,
        capture: Option<&'a Regex>,
        host: &mut impl ProcessHost,
    ) -> Result<Option<(i32, String)>, Interruption> {
        match self.operation.take() {
            Some(Operation::FinishedCommand(exit_code, description)) => return Ok(Some((exit_code, description))),
            Some(operation) => self.operation = Some(operation),
            None => {
                let mut child = ChildProcess::spawn(self.launcher.build_command(command, &self.values), host)?;
                child.queue_input(&stdin.render(&self.values));
                child.finish_input();
                self.output.start_search(capture);
                self.operation = Some(Operation::Command(child));
            }
        }
        Ok(None)
    }
}

/// Reads the output of `child`. If it has ended, returns its exit code, or `None` for a signal, and a description.
fn poll_child(
    child: &mut ChildProcess,
    is_answer_source: bool,
    output: &mut OutputMonitor<'_>,
    host: &mut impl ProcessHost,
) -> Result<Option<(Option<i32>, String)>, OutputError> {
    let status = host.take_exit_status(child.id);
    for _ in 0..if status.is_some() { MAX_FINAL_READS } else { 1 } {
        if output.read_child(child, is_answer_source)? == 0 {
            break;
        }
    }
    Ok(status.map(|status| (status.code(), child.describe_exit(status))))
}

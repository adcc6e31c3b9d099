//! Untraced processes that run on the wall clock, in one process group.

use std::io::{self, Write};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};
use std::{fs, thread};

use rustix::io::Errno;
use rustix::process::{self, Pid, Signal, WaitOptions};

use super::launcher::DIRECTORY_VARIABLE;
use super::{FileChanges, ProcessHost, SpawnedProcess};
use crate::base::time::{Span, Time};
use crate::host::clock::{Clock, WaitList, WallClock};

/// Leads the group, which keeps its id from being reused. It reads the ids of the running processes, a line at a time.
/// If gsmrig is killed, its input ends and it kills the group. `$1` is `REMOVE_SHARED_MEMORY_SCRIPT`.
const GROUP_LEADER_SCRIPT: &str = r#"trap '' TERM INT HUP; while read -r line; do ids=$line; done
    kill -TERM 0; sleep 1; setsid sh -c "sleep 0.5; $1" sh $ids & sleep 0.2; kill -KILL 0"#;
/// Removes what a killed process leaves of libfaketime's shared memory, and of the System V kind that gammu-smsd uses.
const REMOVE_SHARED_MEMORY_SCRIPT: &str = r#"for pid; do
    rm -f "/dev/shm/faketime_shm_$pid" "/dev/shm/sem.faketime_sem_$pid"
    while read -r _ id _ _ creator _ users _; do [ "$creator $users" != "$pid 0" ] || ipcrm -m "$id"; done </proc/sysvipc/shm
done"#;
const TERMINATION_GRACE: Duration = Duration::from_millis(200);
/// Files and exits are checked this often, in real time.
const POLL_INTERVAL: Span = Span::millis(5);

pub struct WallClockHost {
    clock: WallClock,
    group_leader: Child,
    /// The processes whose exit status has not been taken.
    children: Vec<Child>,
    /// The ids of the processes that have not exited normally.
    unclean_ids: Vec<u32>,
    /// An entry in the environment of every process of this scenario.
    environment_marker: String,
    files_checked_at: Option<Instant>,
}

impl WallClockHost {
    pub fn start(clock: WallClock, scenario_directory: &Path) -> io::Result<WallClockHost> {
        // Orphans are then reparented to gsmrig, so that it can find, kill and reap them.
        process::set_child_subreaper(Some(process::getpid()))?;
        let mut command = create_shell_command(GROUP_LEADER_SCRIPT);
        Ok(WallClockHost {
            clock,
            group_leader: command.arg(REMOVE_SHARED_MEMORY_SCRIPT).stdin(Stdio::piped()).spawn()?,
            children: Vec::new(),
            unclean_ids: Vec::new(),
            environment_marker: format!("{DIRECTORY_VARIABLE}={}\0", scenario_directory.display()),
            files_checked_at: None,
        })
    }

    fn get_group_id(&self) -> Pid {
        Pid::from_child(&self.group_leader)
    }

    /// Kills and reaps the adopted processes of this scenario, apart from `surviving_ids`, until none remains.
    fn kill_orphans(&self, surviving_ids: &[u32]) {
        let kill_orphan = |&orphan: &Pid| {
            !surviving_ids.contains(&orphan.as_raw_pid().cast_unsigned())
                && process::kill_process(orphan, Signal::KILL).is_ok()
        };
        while let Some(orphan) = self.find_orphans().into_iter().find(kill_orphan) {
            _ = process::waitpid(Some(orphan), WaitOptions::empty());
        }
    }

    /// Returns the child processes that are in the scenario's process group or have `environment_marker`.
    fn find_orphans(&self) -> Vec<Pid> {
        let threads = fs::read_dir("/proc/self/task").into_iter().flatten().flatten();
        let child_ids: String =
            threads.filter_map(|thread| fs::read_to_string(thread.path().join("children")).ok()).collect();
        let is_member = |id: &Pid| process::getpgid(Some(*id)) == Ok(self.get_group_id());
        let has_marker = |id: &Pid| {
            fs::read(format!("/proc/{}/environ", id.as_raw_pid()))
                .is_ok_and(|block| memchr::memmem::find(&block, self.environment_marker.as_bytes()).is_some())
        };
        let child_ids = child_ids.split_whitespace().filter_map(|id| Pid::from_raw(id.parse().ok()?));
        child_ids.filter(|id| *id != self.get_group_id() && (is_member(id) || has_marker(id))).collect()
    }
}

impl Clock for WallClockHost {
    fn get_time(&self) -> Time {
        self.clock.get_time()
    }

    fn wait_until(&mut self, deadline: Option<Time>, descriptors: &mut WaitList<'_>) -> io::Result<()> {
        let next_poll = self.get_time() + POLL_INTERVAL.times(self.clock.get_speed());
        self.clock.wait_until(Some(deadline.map_or(next_poll, |deadline| deadline.min(next_poll))), descriptors)
    }
}

impl ProcessHost for WallClockHost {
    fn spawn_process(&mut self, mut command: Command) -> io::Result<SpawnedProcess> {
        let mut child = command.process_group(self.get_group_id().as_raw_pid()).spawn()?;
        let process = SpawnedProcess::from_pipes(child.id(), &mut child);
        self.unclean_ids.push(child.id());
        self.children.push(child);
        if let Some(stdin) = &mut self.group_leader.stdin {
            _ = writeln!(stdin, "{}", self.unclean_ids.iter().map(u32::to_string).collect::<Vec<_>>().join(" "));
        }
        Ok(process)
    }

    fn take_exit_status(&mut self, process_id: u32) -> Option<ExitStatus> {
        let status = self.children.iter_mut().find(|child| child.id() == process_id)?.try_wait().ok()??;
        self.children.retain(|child| child.id() != process_id);
        self.unclean_ids.retain(|&id| id != process_id || status.code().is_none());
        Some(status)
    }

    fn has_live_processes(&self) -> bool {
        !self.children.is_empty()
    }

    fn take_file_changes(&mut self) -> FileChanges {
        let is_due = self.files_checked_at.is_none_or(|time| time.elapsed() >= POLL_INTERVAL.into());
        if is_due {
            self.files_checked_at = Some(Instant::now());
        }
        FileChanges { has_new_content: is_due, has_new_entries: is_due }
    }

    fn kill_processes(&mut self, surviving_ids: &[u32]) -> io::Result<()> {
        // A stopped process cannot react to the death of its parent.
        process::kill_process_group(self.get_group_id(), Signal::STOP)?;
        let mut killed_children = self.children.iter_mut().filter(|child| !surviving_ids.contains(&child.id()));
        let result = killed_children.try_for_each(|child| child.kill().and_then(|()| child.wait()).map(drop));
        self.kill_orphans(surviving_ids);
        process::kill_process_group(self.get_group_id(), Signal::CONT)?;
        result
    }

    fn terminate_processes(&mut self) {
        _ = process::kill_process_group(self.get_group_id(), Signal::TERM);
        let deadline = Instant::now() + TERMINATION_GRACE;
        while self.children.iter_mut().any(|child| matches!(child.try_wait(), Ok(None))) && Instant::now() < deadline {
            thread::sleep(POLL_INTERVAL.into());
        }
    }
}

impl Drop for WallClockHost {
    fn drop(&mut self) {
        _ = process::kill_process_group(self.get_group_id(), Signal::KILL);
        while matches!(process::waitpgid(self.get_group_id(), WaitOptions::empty()), Ok(_) | Err(Errno::INTR)) {}
        self.kill_orphans(&[]);
        remove_shared_memory(&self.unclean_ids);
    }
}

/// Removes the shared memory that the killed processes `process_ids` have left.
pub fn remove_shared_memory(process_ids: &[u32]) {
    if !process_ids.is_empty() {
        let mut command = create_shell_command(REMOVE_SHARED_MEMORY_SCRIPT);
        _ = command.args(process_ids.iter().map(u32::to_string)).stdin(Stdio::null()).status();
    }
}

/// The shell runs in a process group of its own, with no output.
pub(super) fn create_shell_command(script: &str) -> Command {
    let mut command = Command::new("/bin/sh");
    command.args(["-c", script, "gsmrig"]).process_group(0).stdout(Stdio::null()).stderr(Stdio::null());
    command
}

//! Starts a program as a tracee of the current thread.

use std::ffi::CString;
use std::io::{self, Read};
use std::os::fd::{AsRawFd, RawFd};
use std::os::unix::ffi::OsStringExt;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::{PoisonError, RwLock, RwLockReadGuard};

use super::abi::{MEMORY_FD, READINESS_FD};
use super::namespace::NamespaceEntry;
use super::tracee::{TaskId, Tracee, wait_for_status};
use crate::host::process::SpawnedProcess;

/// Between `fork` and `execve`, a child holds copies of the descriptors of every scenario in this process.
static FORK_LOCK: RwLock<()> = RwLock::new(());

pub fn begin_fork() -> RwLockReadGuard<'static, ()> {
    FORK_LOCK.read().unwrap_or_else(PoisonError::into_inner)
}

/// Waits until no child holds a copy of a descriptor that the caller has closed.
pub fn wait_for_forks() {
    drop(FORK_LOCK.write());
}

pub struct SpawnOptions {
    pub namespace: Option<NamespaceEntry>,
    pub disables_address_randomization: bool,
    pub readiness_fd: RawFd,
    pub memory_fd: RawFd,
}

fn check_result(result: impl Into<i64>) -> io::Result<i64> {
    Some(result.into()).filter(|&result| result != -1).ok_or_else(io::Error::last_os_error)
}

/// Runs in the forked child, so it must only make system calls.
///
/// Joining a PID namespace affects only later children. So the child starts a sibling, reports its id and exits.
fn join_namespace(namespace: NamespaceEntry, directory: &CString, id_fd: RawFd) -> io::Result<()> {
    // SAFETY: the descriptors are open, the strings are terminated, and this process has one thread.
    unsafe {
        check_result(libc::setns(namespace.init_pidfd, namespace.flags))?;
        check_result(libc::fchdir(namespace.root_directory))?;
        check_result(libc::chroot(c".".as_ptr()))?;
        check_result(libc::chdir(directory.as_ptr()))?;
        let sibling_id = check_result(libc::syscall(libc::SYS_clone, libc::CLONE_PARENT | libc::SIGCHLD, 0, 0, 0, 0))?;
        if sibling_id != 0 {
            libc::write(id_fd, (sibling_id as TaskId).to_ne_bytes().as_ptr().cast(), size_of::<TaskId>());
            libc::_exit(0);
        }
    }
    Ok(())
}

/// Runs in the forked child, so it must only make system calls.
fn prepare_tracee(options: &SpawnOptions) -> io::Result<()> {
    // SAFETY: none of these calls accesses memory.
    unsafe {
        check_result(libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL))?;
        check_result(libc::setpgid(0, 0))?;
        // With many jobs, one of these descriptors may already have a reserved number.
        let [readiness_fd, memory_fd] = [options.readiness_fd, options.memory_fd].map(|fd| match fd as u64 {
            READINESS_FD | MEMORY_FD => libc::fcntl(fd, libc::F_DUPFD_CLOEXEC, MEMORY_FD + 1),
            _ => fd,
        });
        check_result(libc::dup2(readiness_fd, READINESS_FD as RawFd))?;
        check_result(libc::dup2(memory_fd, MEMORY_FD as RawFd))?;
        if options.disables_address_randomization {
            check_result(libc::personality(libc::ADDR_NO_RANDOMIZE as u64))?;
        }
        check_result(libc::syscall(libc::SYS_ptrace, libc::PTRACE_TRACEME, 0, 0, 0))?;
    }
    Ok(())
}

/// Returns the process when it has stopped after its `execve`.
pub fn spawn_traced(mut command: Command, options: SpawnOptions) -> io::Result<SpawnedProcess> {
    let directory = command.get_current_dir().map_or_else(std::env::current_dir, std::path::absolute)?;
    let directory = CString::new(directory.into_os_string().into_vec())?;
    let (mut id_reader, id_writer) = io::pipe()?;
    let id_fd = id_writer.as_raw_fd();
    let prepare_child = move || {
        options.namespace.map_or(Ok(()), |namespace| join_namespace(namespace, &directory, id_fd))?;
        prepare_tracee(&options)
    };
    // SAFETY: `prepare_child` neither allocates nor takes a lock.
    unsafe { command.pre_exec(prepare_child) };

    let fork_guard = begin_fork();
    let spawn_result = command.spawn();
    drop(id_writer);
    let mut id_bytes = [0; size_of::<TaskId>()];
    let sibling_id = id_reader.read_exact(&mut id_bytes).ok().map(|()| TaskId::from_ne_bytes(id_bytes));
    let sibling_status = sibling_id.map(wait_for_status).transpose()?;
    let mut child = spawn_result?;
    let child_status = wait_for_status(child.id() as TaskId)?;
    let (process_id, status) = sibling_status.unwrap_or(child_status);
    drop(fork_guard);
    wait_for_forks();

    if !libc::WIFSTOPPED(status) {
        return Err(io::Error::other("it ended before its first instruction"));
    }
    Tracee(process_id).set_options()?;
    Ok(SpawnedProcess::from_pipes(process_id as u32, &mut child))
}

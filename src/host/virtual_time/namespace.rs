//! A PID namespace, in which a program gets the same process ids in every run. When its init process dies, the kernel
//! kills every other process in it. A mount namespace gives it a matching `/proc`, and an IPC namespace ensures that
//! its shared memory segments are freed.

use std::collections::BTreeSet;
use std::ffi::{CStr, c_int, c_void};
use std::fs::File;
use std::io::{self, Read};
use std::mem::MaybeUninit;
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd, RawFd};
use std::os::unix::fs::MetadataExt;
use std::sync::LazyLock;

use rustix::fs::{Mode, OFlags};
use rustix::io::Errno;
use rustix::mount::{MountFlags, MountPropagationFlags};
use rustix::process::Signal;

use super::tracee::{TaskId, send_signal, wait_for_status};

const INIT_STACK_SIZE: usize = 128 << 10;

/// How many of a program's first process ids must not be taken.
const CHECKED_PID_COUNT: u64 = 16;

/// The numbers in the names of other users' files in `/tmp`. A program such as smstools names a file there after its
/// process id, and fails if it cannot replace one that a killed run of another user has left.
static TAKEN_PIDS: LazyLock<BTreeSet<u64>> = LazyLock::new(|| {
    let own_uid = rustix::process::geteuid();
    let is_protected = |metadata: std::fs::Metadata| !own_uid.is_root() && metadata.uid() != own_uid.as_raw();
    let entries = std::fs::read_dir("/tmp").into_iter().flatten().flatten();
    let names: Vec<_> =
        entries.filter(|entry| entry.metadata().is_ok_and(is_protected)).map(|entry| entry.file_name()).collect();
    let numbers = names.iter().filter_map(|name| name.to_str()).flat_map(|name| name.split(['.', '_', '-']));
    numbers.filter_map(|number| number.parse().ok()).collect()
});

/// Returns the first value from `last_pid` on after which no id is taken.
pub fn skip_taken_pids(mut last_pid: u64) -> u64 {
    while let Some(&taken_pid) = TAKEN_PIDS.range(last_pid + 1..=last_pid + CHECKED_PID_COUNT).next_back() {
        last_pid = taken_pid;
    }
    last_pid
}

/// The arguments of `run_init`. It shares gsmrig's memory, so it must neither allocate nor use thread-local storage.
struct InitArguments {
    /// Paths in `/proc`, and what to write to them.
    id_maps: Vec<(&'static CStr, String)>,
    last_pid: String,
    /// Receives one byte when the namespace is ready.
    ready_fd: RawFd,
}

pub struct Namespace {
    init_id: TaskId,
    init_pidfd: OwnedFd,
    root_directory: Option<File>,
    flags: c_int,
    _init_stack: Box<[MaybeUninit<u8>]>,
    _init_arguments: Box<InitArguments>,
}

/// Plain values with which a forked child joins a [`Namespace`].
#[derive(Clone, Copy)]
pub struct NamespaceEntry {
    pub init_pidfd: RawFd,
    pub root_directory: RawFd,
    pub flags: c_int,
}

impl Namespace {
    /// The first process in it gets the id after `last_pid`. Without privileges, `needs_user_namespace` must be set.
    pub fn create(needs_user_namespace: bool, last_pid: u64) -> io::Result<Namespace> {
        let mut flags = libc::CLONE_NEWPID | libc::CLONE_NEWNS | libc::CLONE_NEWIPC;
        let mut id_maps = Vec::new();
        if needs_user_namespace {
            flags |= libc::CLONE_NEWUSER;
            id_maps = vec![
                (c"/proc/self/setgroups", "deny".to_owned()),
                (c"/proc/self/uid_map", format!("{0} {0} 1", rustix::process::geteuid().as_raw())),
                (c"/proc/self/gid_map", format!("{0} {0} 1", rustix::process::getegid().as_raw())),
            ];
        }
        let (mut ready_reader, ready_writer) = io::pipe()?;
        let arguments =
            Box::new(InitArguments { id_maps, last_pid: last_pid.to_string(), ready_fd: ready_writer.as_raw_fd() });
        let mut stack = Box::new_uninit_slice(INIT_STACK_SIZE);
        let (init_id, init_pidfd) = clone_init(flags, &mut stack, &arguments)?;
        drop(ready_writer);
        let mut namespace = Namespace {
            init_id,
            init_pidfd,
            root_directory: None,
            flags,
            _init_stack: stack,
            _init_arguments: arguments,
        };
        let mut reply = Vec::new();
        ready_reader.read_to_end(&mut reply)?;
        if reply.is_empty() {
            return Err(io::Error::other("cannot mount /proc in a new PID namespace"));
        }
        namespace.root_directory = Some(File::open(format!("/proc/{init_id}/root"))?);
        Ok(namespace)
    }

    pub fn get_entry(&self) -> NamespaceEntry {
        let root_directory = self.root_directory.as_ref().map_or(-1, File::as_raw_fd);
        NamespaceEntry { init_pidfd: self.init_pidfd.as_raw_fd(), root_directory, flags: self.flags }
    }
}

/// Every traced process must have been reaped, since the init process waits for that.
impl Drop for Namespace {
    fn drop(&mut self) {
        send_signal(self.init_id, libc::SIGKILL);
        _ = wait_for_status(self.init_id);
    }
}

fn clone_init(flags: c_int, stack: &mut [MaybeUninit<u8>], arguments: &InitArguments) -> io::Result<(TaskId, OwnedFd)> {
    let flags = flags | libc::CLONE_VM | libc::CLONE_PIDFD | libc::SIGCHLD;
    let mut pidfd: RawFd = -1;
    let mut all_signals = MaybeUninit::uninit();
    let mut old_mask = MaybeUninit::uninit();
    // SAFETY: the `Namespace` keeps `stack` and `arguments` until the child has been reaped. The child starts with all
    // signals blocked, so it runs none of our handlers. `clone` initialises `pidfd` on success, and nothing else owns it.
    unsafe {
        libc::sigfillset(all_signals.as_mut_ptr());
        libc::pthread_sigmask(libc::SIG_SETMASK, all_signals.as_ptr(), old_mask.as_mut_ptr());
        let stack_top = stack.as_mut_ptr_range().end.cast();
        let init_id =
            libc::clone(run_init, stack_top, flags, std::ptr::from_ref(arguments).cast_mut().cast(), &raw mut pidfd);
        let error = io::Error::last_os_error();
        libc::pthread_sigmask(libc::SIG_SETMASK, old_mask.as_ptr(), std::ptr::null_mut());
        if init_id == -1 { Err(error) } else { Ok((init_id, OwnedFd::from_raw_fd(pidfd))) }
    }
}

fn write_proc_file(path: &CStr, content: &str) -> Result<usize, Errno> {
    rustix::io::write(rustix::fs::open(path, OFlags::WRONLY, Mode::empty())?, content.as_bytes())
}

fn set_up_namespace(arguments: &InitArguments) -> Result<(), Errno> {
    rustix::process::set_parent_process_death_signal(Some(Signal::KILL))?;
    for (path, content) in &arguments.id_maps {
        write_proc_file(path, content)?;
    }
    rustix::mount::mount_change(c"/", MountPropagationFlags::DOWNSTREAM | MountPropagationFlags::REC)?;
    rustix::mount::mount(
        c"proc",
        c"/proc",
        c"proc",
        MountFlags::NOSUID | MountFlags::NODEV | MountFlags::NOEXEC,
        None,
    )?;
    // Where this file is missing, the ids start at 2 for every seed.
    _ = write_proc_file(c"/proc/sys/kernel/ns_last_pid", &arguments.last_pid);
    Ok(())
}

extern "C" fn run_init(arguments: *mut c_void) -> c_int {
    // SAFETY: `clone_init` passes an `InitArguments` that outlives this process.
    let arguments = unsafe { &*arguments.cast::<InitArguments>() };
    if set_up_namespace(arguments).is_err() {
        return 1;
    }
    let ready_fd = arguments.ready_fd;
    // SAFETY: this process has its own descriptor table and signal dispositions, and `ready_fd` is open in it. The
    // thread that shares our `errno` reads none until the pipe is closed. Ignoring SIGCHLD reaps orphans.
    unsafe {
        libc::signal(libc::SIGCHLD, libc::SIG_IGN);
        if libc::syscall(libc::SYS_close_range, 0, ready_fd - 1, 0) != 0 {
            return 1;
        }
        libc::syscall(libc::SYS_close_range, ready_fd + 1, u32::MAX, 0);
        // The write fails if gsmrig died before the death signal was set.
        if rustix::io::write(BorrowedFd::borrow_raw(ready_fd), &[1]).is_err() {
            return 1;
        }
        rustix::io::close(ready_fd);
    }
    loop {
        rustix::event::pause();
    }
}

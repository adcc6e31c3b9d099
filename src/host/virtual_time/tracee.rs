//! Safe wrappers for ptrace, for `waitpid` and for a traced thread's files in `/proc`.
//!
//! A thread can be killed at any moment, so failures of ptrace are not errors: its death is reported by `waitpid`.

use std::mem::MaybeUninit;
use std::{fs, io};

pub use libc::user_regs_struct as Registers;

/// A thread or process id, in gsmrig's own PID namespace.
pub type TaskId = i32;

const TRACE_OPTIONS: i32 = libc::PTRACE_O_EXITKILL
    | libc::PTRACE_O_TRACESYSGOOD
    | libc::PTRACE_O_TRACESECCOMP
    | libc::PTRACE_O_TRACECLONE
    | libc::PTRACE_O_TRACEFORK
    | libc::PTRACE_O_TRACEVFORK
    | libc::PTRACE_O_TRACEEXEC;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Tracee(pub TaskId);

impl Tracee {
    /// For requests that access none of our memory.
    fn send_request(self, request: i64, address: u64, data: u64) -> bool {
        // SAFETY: every caller passes a `request` for which `address` and `data` are plain values.
        unsafe { libc::syscall(libc::SYS_ptrace, request, self.0, address, data) == 0 }
    }

    /// # Safety
    /// `request` must write exactly one valid `T` through its data argument.
    unsafe fn fetch_value<T>(self, request: i64, address: u64) -> Option<T> {
        let mut value = MaybeUninit::<T>::uninit();
        // SAFETY: `value` has the size that the request writes, and it is initialised if the request succeeds.
        unsafe {
            (libc::syscall(libc::SYS_ptrace, request, self.0, address, value.as_mut_ptr()) == 0)
                .then(|| value.assume_init())
        }
    }

    pub fn set_options(self) -> io::Result<()> {
        let is_set = self.send_request(libc::PTRACE_SETOPTIONS.into(), 0, TRACE_OPTIONS as u64);
        if is_set { Ok(()) } else { Err(io::Error::last_os_error()) }
    }

    /// Resumes the thread, and delivers `signal` unless it is 0.
    pub fn resume(self, signal: i32) {
        self.send_request(libc::PTRACE_CONT.into(), 0, signal as u64);
    }

    pub fn resume_until_call_returns(self) {
        self.send_request(libc::PTRACE_SYSCALL.into(), 0, 0);
    }

    pub fn get_registers(self) -> Option<Registers> {
        // SAFETY: PTRACE_GETREGS writes a `user_regs_struct`.
        unsafe { self.fetch_value(libc::PTRACE_GETREGS.into(), 0) }
    }

    pub fn set_registers(self, registers: &Registers) {
        // SAFETY: PTRACE_SETREGS only reads `registers`.
        unsafe { libc::syscall(libc::SYS_ptrace, libc::PTRACE_SETREGS, self.0, 0, std::ptr::from_ref(registers)) };
    }

    /// At a seccomp stop: makes the system call return `result` without running.
    pub fn skip_call(self, registers: &Registers, result: i64) {
        self.set_registers(&Registers { orig_rax: u64::MAX, rax: result as u64, ..*registers });
    }

    /// The id of the new task at a clone stop, or the thread's former id at an exec stop. `None` once it is killed.
    pub fn get_event_message(self) -> Option<TaskId> {
        // SAFETY: PTRACE_GETEVENTMSG writes an `unsigned long`.
        unsafe { self.fetch_value::<u64>(libc::PTRACE_GETEVENTMSG.into(), 0) }.map(|message| message as TaskId)
    }

    /// The `si_code` of the signal that is being delivered. `None` at a job-control stop.
    pub fn get_signal_code(self) -> Option<i32> {
        // SAFETY: PTRACE_GETSIGINFO writes a `siginfo_t`.
        unsafe { self.fetch_value::<libc::siginfo_t>(libc::PTRACE_GETSIGINFO.into(), 0) }.map(|info| info.si_code)
    }

    pub fn read_word(self, address: u64) -> Option<u64> {
        // SAFETY: the raw PTRACE_PEEKDATA writes an `unsigned long`.
        unsafe { self.fetch_value(libc::PTRACE_PEEKDATA.into(), address) }
    }

    pub fn read_words<const COUNT: usize>(self, address: u64) -> Option<[u64; COUNT]> {
        let mut words = [0; COUNT];
        for (offset, word) in (0..).step_by(8).zip(&mut words) {
            *word = self.read_word(address.wrapping_add(offset))?;
        }
        Some(words)
    }

    /// Reads an aligned 32-bit value, which may be the last in its mapping.
    pub fn read_u32(self, address: u64) -> Option<u32> {
        self.read_word(address & !7).map(|word| (word >> (8 * (address & 4))) as u32)
    }

    pub fn read_bytes(self, address: u64, length: usize) -> Option<Vec<u8>> {
        let start = address & !7;
        let offset = (address - start) as usize;
        let mut bytes = Vec::new();
        while bytes.len() < offset + length {
            bytes.extend(self.read_word(start.wrapping_add(bytes.len() as u64))?.to_le_bytes());
        }
        Some(bytes[offset..offset + length].to_vec())
    }

    /// Also writes to read-only private mappings.
    pub fn write_word(self, address: u64, word: u64) -> Option<()> {
        self.send_request(libc::PTRACE_POKEDATA.into(), address, word).then_some(())
    }

    pub fn write_bytes(self, address: u64, bytes: &[u8]) -> Option<()> {
        for (offset, chunk) in (0..).step_by(8).zip(bytes.chunks(8)) {
            let address = address.wrapping_add(offset);
            let mut word = if chunk.len() == 8 { [0; 8] } else { self.read_word(address)?.to_le_bytes() };
            word[..chunk.len()].copy_from_slice(chunk);
            self.write_word(address, u64::from_le_bytes(word))?;
        }
        Some(())
    }

    pub fn read_proc_file(self, name: &str) -> String {
        String::from_utf8_lossy(&fs::read(format!("/proc/{}/{name}", self.0)).unwrap_or_default()).into_owned()
    }

    /// The scheduler state, such as `R` or `S`, and the CPU time in ticks of 10 ms.
    pub fn read_state(self) -> Option<(char, u64)> {
        let stat = self.read_proc_file(&format!("task/{}/stat", self.0));
        let fields: Vec<&str> = stat.rsplit_once(") ")?.1.split(' ').collect();
        let ticks = fields.get(11..13)?.iter().filter_map(|field| field.parse::<u64>().ok()).sum();
        Some((fields[0].chars().next()?, ticks))
    }

    /// The thread's id in the program's PID namespace.
    pub fn read_inner_id(self) -> Option<TaskId> {
        let status = self.read_proc_file("status");
        status.lines().find(|line| line.starts_with("NSpid:"))?.split_whitespace().next_back()?.parse().ok()
    }

    pub fn get_name(self) -> String {
        self.read_proc_file("comm").trim_end().to_owned()
    }

    pub fn is_in_process(self, process_id: TaskId) -> bool {
        // SAFETY: signal 0 only checks that the thread exists in that process.
        unsafe { libc::syscall(libc::SYS_tgkill, process_id, self.0, 0) == 0 }
    }
}

pub fn send_signal(process_id: TaskId, signal: i32) {
    // SAFETY: `kill` accesses no memory. Callers pass the id of a child or tracee that has not been reaped.
    unsafe { libc::kill(process_id, signal) };
}

/// Waits for a change of `task_id`, or with -1 of any child or tracee of this thread. Returns its id and status.
pub fn wait_for_task(task_id: TaskId, options: i32) -> io::Result<(TaskId, i32)> {
    let mut status = 0;
    // SAFETY: `status` is valid for the write.
    match unsafe { libc::waitpid(task_id, &mut status, libc::__WALL | libc::__WNOTHREAD | options) } {
        -1 => Err(io::Error::last_os_error()),
        task_id => Ok((task_id, status)),
    }
}

/// Like [`wait_for_task`], but not interrupted by signals.
pub fn wait_for_status(task_id: TaskId) -> io::Result<(TaskId, i32)> {
    loop {
        match wait_for_task(task_id, 0) {
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            result => return result,
        }
    }
}

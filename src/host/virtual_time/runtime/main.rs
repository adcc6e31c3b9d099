//! The runtime that the supervisor maps into every traced process. `build.rs` compiles it to a flat image.
//!
//! It turns each blocking system call into attempts that do not block, and waits on the virtual clock between them.
//! It has no libc, no writable statics and no thread-local storage.
//!
//! # Safety
//! Addresses come from the arguments of the program's system calls, and the runtime accesses exactly what the kernel
//! would. An invalid address faults in the traced program, where the kernel would return `EFAULT`. No code in this
//! directory runs in gsmrig's own process.
#![no_std]
#![no_main]
#![no_builtins]

#[path = "../abi.rs"]
mod abi;
mod clock;
mod entry;
mod files;
mod locks;
mod poll;
mod process;
mod socket;
mod stream;
mod sys;
mod terminal;
mod timerfd;
mod vdso;
mod wait;

use abi::{CallCost, activity, nr};
use sys::Call;

/// Runs one system call of the program, and returns its result.
extern "C" fn dispatch_call(call: &Call) -> i64 {
    let call = *call;
    sys::get_shared().last_call.set(call.number);
    wait::charge_call(CallCost::Work);
    match call.number {
        nr::CLOCK_GETTIME => clock::clock_gettime(call.args[0] as i32, call.args[1]),
        nr::GETTIMEOFDAY => clock::gettimeofday(call.args[0], call.args[1]),
        nr::TIME => clock::time(call.args[0]),
        nr::TIMES => clock::handle_times(call),
        nr::SYSINFO => clock::handle_sysinfo(call),
        nr::NANOSLEEP | nr::CLOCK_NANOSLEEP => clock::handle_sleep(call),
        nr::TIMERFD_CREATE => timerfd::create_timer(call),
        nr::TIMERFD_SETTIME => timerfd::set_timer(call),
        nr::TIMERFD_GETTIME => timerfd::get_timer(call),

        nr::POLL | nr::PPOLL => poll::handle_poll(call),
        nr::SELECT | nr::PSELECT6 => poll::handle_select(call),
        nr::EPOLL_WAIT | nr::EPOLL_PWAIT | nr::EPOLL_PWAIT2 => poll::handle_epoll_wait(call),

        nr::READ | nr::READV => stream::handle_read(call),
        nr::WRITE | nr::WRITEV | nr::PWRITE => stream::handle_write(call),
        nr::SENDFILE | nr::SPLICE => stream::handle_transfer(call),
        nr::CLOSE => stream::handle_close(call),
        nr::CLOSE_RANGE => stream::handle_close_range(call),
        nr::IOCTL => terminal::handle_ioctl(call),

        nr::RECVFROM | nr::RECVMSG | nr::RECVMMSG => socket::handle_receive(call),
        nr::SENDTO | nr::SENDMSG | nr::SENDMMSG => socket::handle_send(call),
        nr::CONNECT => socket::handle_connect(call),
        nr::ACCEPT | nr::ACCEPT4 => socket::handle_accept(call),
        nr::BIND | nr::LISTEN => socket::handle_bind(call),
        nr::SHUTDOWN => call.run_with_activity(activity::STREAM),

        nr::OPEN | nr::OPENAT | nr::CREAT => files::handle_open(call),
        nr::STAT | nr::FSTAT | nr::LSTAT | nr::NEWFSTATAT | nr::STATX => files::handle_stat(call),
        nr::UTIMENSAT => files::handle_utimensat(call),
        nr::RENAME | nr::RENAMEAT | nr::RENAMEAT2 | nr::LINK | nr::LINKAT => {
            call.run_with_activity(activity::DIRECTORY)
        }
        nr::MKDIR | nr::MKDIRAT | nr::SYMLINK | nr::SYMLINKAT => call.run_with_activity(activity::DIRECTORY),

        nr::FLOCK => locks::handle_flock(call),
        nr::FCNTL => locks::handle_fcntl(call),
        nr::SEMOP | nr::SEMTIMEDOP => locks::handle_semop(call),
        nr::MSGSND | nr::MSGRCV => locks::handle_system_v_queue(call),
        nr::MQ_TIMEDSEND | nr::MQ_TIMEDRECEIVE => locks::handle_posix_queue(call),

        nr::WAIT4 | nr::WAITID => process::handle_wait(call),
        nr::PAUSE | nr::RT_SIGSUSPEND => process::handle_pause(call),
        nr::RT_SIGTIMEDWAIT => process::handle_sigtimedwait(call),
        nr::SCHED_YIELD => process::handle_yield(),
        nr::GETRANDOM => process::fill_random(call.args[0], call.args[1]),

        // A patched call site may also issue calls that belong to the supervisor or to the kernel.
        _ => call.run_filtered(),
    }
}

#[panic_handler]
fn handle_panic(_: &core::panic::PanicInfo<'_>) -> ! {
    // SAFETY: `ud2` raises SIGILL and does not return.
    unsafe { core::arch::asm!("ud2", options(noreturn)) }
}

//! Waiting for children and signals, yielding, and random bytes.
//!
//! The supervisor wakes the threads of a process whenever it may have a new signal or an exited child.

use crate::abi::*;
use crate::sys::*;
use crate::wait::{NO_DESCRIPTORS, Wait, read_deadline};

const SIGNAL_MASK_SIZE: u64 = 8;

pub fn handle_wait(call: Call) -> i64 {
    const WNOHANG: u64 = 1;
    const SIG_BLOCK: u64 = 0;
    const SIG_SETMASK: u64 = 2;
    const SIGCHLD_MASK: u64 = 1 << 16;
    /// The offset of `si_pid`, which `waitid` sets to zero if no child has changed.
    const PID_OFFSET: u64 = 16;

    let mut own_info = [0u64; 16];
    let (options_index, call) = match call.number {
        nr::WAIT4 => (2, call),
        _ if call.args[2] == 0 => (3, call.with_arg(2, get_mut_address(&mut own_info))),
        _ => (3, call),
    };
    let options = call.args[options_index];
    let attempt = || {
        let result = call.with_arg(options_index, options | WNOHANG).run();
        let has_result = result != 0 || call.number == nr::WAITID && load::<u32>(call.args[2] + PID_OFFSET) != 0;
        has_result.then_some(result)
    };
    let mut wait = Wait { deadline: 0, descriptors: NO_DESCRIPTORS, restart_code: ERESTARTSYS, timeout_result: 0 };
    if options & WNOHANG != 0 {
        return wait.run(attempt);
    }
    wait.deadline = NEVER;
    // The kernel returns an exited child before it runs the handler for SIGCHLD, so that signal is delivered afterwards.
    let mut old_mask = 0u64;
    let set_mask = |operation, mask: &u64, old_mask_address| {
        syscall(nr::RT_SIGPROCMASK, [operation, get_address(mask), old_mask_address, SIGNAL_MASK_SIZE])
    };
    set_mask(SIG_BLOCK, &SIGCHLD_MASK, get_mut_address(&mut old_mask));
    let result = wait.run(attempt);
    set_mask(SIG_SETMASK, &old_mask, 0);
    result
}

pub fn handle_pause(call: Call) -> i64 {
    let mask_address = if call.number == nr::PAUSE { 0 } else { call.args[0] };
    let deliver_signals = Call::new(nr::PPOLL, [0, 0, get_address(&ZERO_TIMEOUT), mask_address, SIGNAL_MASK_SIZE]);
    Wait { deadline: NEVER, descriptors: NO_DESCRIPTORS, restart_code: ERESTARTNOHAND, timeout_result: EINTR }
        .run(|| Some(deliver_signals.run()).filter(|&result| result != 0))
}

pub fn handle_sigtimedwait(call: Call) -> i64 {
    let Some(deadline) = read_deadline(call.args[2], 1) else { return EINVAL };
    Wait { deadline, descriptors: NO_DESCRIPTORS, restart_code: ERESTARTNOHAND, timeout_result: EAGAIN }
        .run(|| Some(call.with_arg(2, get_address(&ZERO_TIMEOUT)).run()).filter(|&result| result != EAGAIN))
}

pub fn handle_yield() -> i64 {
    get_shared().charge_call(CallCost::EmptyPoll);
    send_request([request::YIELD]);
    0
}

/// Fills `length` bytes at `address` from the scenario's seed, and returns `length`.
pub fn fill_random(address: u64, length: u64) -> i64 {
    for offset in (0..length).step_by(8) {
        let bytes = generate_random(&get_shared().random_state).to_le_bytes();
        (offset..length).zip(bytes).for_each(|(index, byte)| store(address + index, byte));
    }
    length as i64
}

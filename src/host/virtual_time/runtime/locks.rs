//! File locks, semaphores and message queues. No descriptor signals their release, so they are polled.

use crate::abi::*;
use crate::sys::*;
use crate::wait::{read_deadline, sleep_until};

const MAX_POLL_INTERVAL: u64 = 20 * MILLISECOND;
const IPC_NOWAIT: u64 = 0o4000;

/// Repeats `attempt` while it returns one of `busy_results`. Returns the last of those once `deadline` has passed.
fn poll_until(deadline: u64, restart_code: i64, busy_results: &[i64], attempt: Call) -> i64 {
    let shared = get_shared();
    let mut interval = MILLISECOND;
    loop {
        let result = attempt.run();
        let is_busy = busy_results.iter().any(|&busy| busy == result);
        if is_busy && matches!(attempt.number, nr::FLOCK | nr::FCNTL) {
            send_request([request::LOCK_BUSY, attempt.args[0]]);
        }
        if !is_busy || shared.now.get() >= deadline {
            return result;
        }
        if sleep_until(deadline.min(shared.get_deadline(interval)), restart_code) == EINTR {
            return EINTR;
        }
        interval = MAX_POLL_INTERVAL.min(2 * interval);
    }
}

pub fn handle_flock(call: Call) -> i64 {
    const LOCK_NB: u64 = 4;
    let deadline = if call.args[1] & LOCK_NB == 0 { NEVER } else { 0 };
    poll_until(deadline, ERESTARTSYS, &[EAGAIN], call.with_arg(1, call.args[1] | LOCK_NB))
}

pub fn handle_fcntl(call: Call) -> i64 {
    const F_SETLK: u32 = 6;
    const F_SETLKW: u32 = 7;
    const F_OFD_SETLK: u32 = 37;
    const F_OFD_SETLKW: u32 = 38;
    match call.args[1] as u32 {
        F_SETLK | F_OFD_SETLK => poll_until(0, ERESTARTSYS, &[EAGAIN, EACCES], call),
        // The commands that do not wait have the preceding numbers.
        F_SETLKW | F_OFD_SETLKW => {
            poll_until(NEVER, ERESTARTSYS, &[EAGAIN, EACCES], call.with_arg(1, call.args[1] - 1))
        }
        _ => call.run_filtered(),
    }
}

pub fn handle_semop(call: Call) -> i64 {
    let [set_id, operations_address, operation_count, timeout_address, ..] = call.args;
    let timeout_address = if call.number == nr::SEMOP { 0 } else { timeout_address };
    let Some(deadline) = read_deadline(timeout_address, 1) else { return EINVAL };
    // `struct sembuf` is a number, an operation and flags.
    let get_flags = |index| u64::from(load::<[u16; 3]>(operations_address + 6 * index)[2]);
    let may_block = (0..operation_count).any(|index| get_flags(index) & IPC_NOWAIT == 0);
    let attempt = Call::new(nr::SEMTIMEDOP, [set_id, operations_address, operation_count, get_address(&ZERO_TIMEOUT)]);
    poll_until(if may_block { deadline } else { 0 }, ERESTARTNOHAND, &[EAGAIN], attempt)
}

pub fn handle_system_v_queue(call: Call) -> i64 {
    let flags_index = if call.number == nr::MSGSND { 3 } else { 4 };
    let flags = call.args[flags_index];
    let deadline = if flags & IPC_NOWAIT == 0 { NEVER } else { 0 };
    poll_until(deadline, ERESTARTNOHAND, &[EAGAIN, ENOMSG], call.with_arg(flags_index, flags | IPC_NOWAIT))
}

pub fn handle_posix_queue(call: Call) -> i64 {
    let deadline = match call.args[4] {
        0 => Some(NEVER),
        address => load::<TimeValue>(address).to_nanoseconds(1).map(|time| time.saturating_sub(REALTIME_EPOCH)),
    };
    let Some(deadline) = deadline else { return EINVAL };
    poll_until(deadline, ERESTARTSYS, &[ETIMEDOUT], call.with_arg(4, get_address(&ZERO_TIMEOUT)))
}

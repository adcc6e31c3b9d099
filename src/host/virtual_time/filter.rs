//! The seccomp filter, as classic BPF.

use libc::{BPF_ABS, BPF_JEQ, BPF_JGE, BPF_JMP, BPF_JSET, BPF_LD, BPF_RET, BPF_W};
use libc::{SECCOMP_RET_ALLOW, SECCOMP_RET_ERRNO, SECCOMP_RET_TRACE};

use super::abi::{
    IMAGE_ADDRESS, IMAGE_SIZE, MEMORY_FD, READINESS_FD, SharedState, TRAPPED_IOCTLS, TRAPPED_OPEN_FLAGS,
    UNFILTERED_START, nr,
};

// Offsets in `struct seccomp_data`.
const NUMBER: u32 = 0;
const ARCHITECTURE: u32 = 4;
const ADDRESS_LOW: u32 = 8;
const ADDRESS_HIGH: u32 = 12;
const ARGUMENTS: [u32; 3] = [16, 24, 32];

const AUDIT_ARCH_X86_64: u32 = 0xC000_003E;

/// `struct sock_filter`, as one little-endian word.
fn encode_instruction(code: u32, skip_if_true: usize, skip_if_false: usize, operand: u32) -> u64 {
    u64::from(code) | (skip_if_true as u64) << 16 | (skip_if_false as u64) << 24 | u64::from(operand) << 32
}

fn load_field(offset: u32) -> Vec<u64> {
    vec![encode_instruction(BPF_LD | BPF_W | BPF_ABS, 0, 0, offset)]
}

fn return_action(action: u32) -> Vec<u64> {
    vec![encode_instruction(BPF_RET, 0, 0, action)]
}

fn return_error(errno: i32) -> Vec<u64> {
    return_action(SECCOMP_RET_ERRNO | errno as u32)
}

/// Runs `body` if `comparison` holds between the accumulator and `operand`.
fn run_if(comparison: u32, operand: u64, body: &[u64]) -> Vec<u64> {
    [&[encode_instruction(BPF_JMP | comparison, 0, body.len(), operand as u32)], body].concat()
}

fn run_unless(comparison: u32, operand: u64, body: &[u64]) -> Vec<u64> {
    [&[encode_instruction(BPF_JMP | comparison, body.len(), 0, operand as u32)], body].concat()
}

/// Runs `body` if the accumulator is one of `values`.
fn run_if_any(values: &[u64], body: &[u64]) -> Vec<u64> {
    let encode_test = |(index, &value): (usize, &u64)| {
        let remaining_count = values.len() - 1 - index;
        let skip_if_false = if remaining_count == 0 { body.len() } else { 0 };
        encode_instruction(BPF_JMP | BPF_JEQ, remaining_count, skip_if_false, value as u32)
    };
    values.iter().enumerate().map(encode_test).chain(body.iter().copied()).collect()
}

/// The kernel caches the result for calls that are allowed by their number alone, so those cost nothing.
fn build_filter() -> Vec<u64> {
    let allow = return_action(SECCOMP_RET_ALLOW);
    let allow_in_image = run_if(BPF_JGE, UNFILTERED_START, &run_unless(BPF_JGE, IMAGE_ADDRESS + IMAGE_SIZE, &allow));
    let trap = [
        load_field(ADDRESS_HIGH),
        run_if(BPF_JEQ, 0, &[load_field(ADDRESS_LOW), allow_in_image].concat()),
        return_action(SECCOMP_RET_TRACE),
    ]
    .concat();
    let match_argument =
        |index: usize, values: &[u64], body: &[u64]| [load_field(ARGUMENTS[index]), run_if_any(values, body)].concat();
    let protect_descriptors = |index| match_argument(index, &[READINESS_FD, MEMORY_FD], &return_error(libc::EBADF));
    let trap_if_creating =
        |index: usize| [load_field(ARGUMENTS[index]), run_if(BPF_JSET, TRAPPED_OPEN_FLAGS, &trap)].concat();
    let handle_calls =
        |numbers: &[u64], rules: &[Vec<u64>]| run_if_any(numbers, &[rules.concat(), allow.clone()].concat());
    let lock_commands =
        [libc::F_SETLK, libc::F_SETLKW, libc::F_OFD_SETLK, libc::F_OFD_SETLKW].map(|command| command as u64);
    [
        load_field(ARCHITECTURE),
        run_unless(BPF_JEQ, AUDIT_ARCH_X86_64.into(), &allow),
        load_field(NUMBER),
        run_if_any(&[nr::HANDLED_BY_RUNTIME, nr::HANDLED_BY_SUPERVISOR].concat(), &trap),
        run_if_any(nr::DISABLED, &return_error(libc::ENOSYS)),
        handle_calls(&[nr::OPEN], &[trap_if_creating(1)]),
        handle_calls(&[nr::OPENAT], &[trap_if_creating(2)]),
        handle_calls(&[nr::FCNTL], &[protect_descriptors(0), match_argument(1, &lock_commands, &trap)]),
        handle_calls(&[nr::IOCTL], &[protect_descriptors(0), match_argument(1, &TRAPPED_IOCTLS, &trap)]),
        handle_calls(&[nr::DUP2, nr::DUP3], &[protect_descriptors(1)]),
        // The supervisor could no longer read the memory of such a process.
        handle_calls(&[nr::PRCTL], &[match_argument(0, &[libc::PR_SET_DUMPABLE as u64], &return_error(0))]),
        allow.clone(),
    ]
    .concat()
}

/// Writes the filter to `shared`, from which the runtime installs it.
pub fn publish_filter(shared: &SharedState) {
    let filter = build_filter();
    shared.filter_length.set(filter.len() as u64);
    for (index, &instruction) in filter.iter().enumerate() {
        shared.filter[index].set(instruction);
    }
}

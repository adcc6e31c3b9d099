//! The entry points at the start of the image, and the set-up of a new process.

use core::arch::global_asm;

use crate::abi::*;
use crate::sys::{get_address, get_shared, load, store, syscall};

// A system call preserves every register but rax, rcx and r11, so `gsmrig_call` saves all that compiled code may use.
global_asm!(
    r#"
    .section .gsmrig.header, "ax"
    .globl gsmrig_header
gsmrig_header:
    jmp gsmrig_start
    .org 8
    jmp gsmrig_redirect
    .org 16
    jmp gsmrig_patched
    .org 24
    syscall
    ret
    .org 64

// r12 is the program's entry point, and r13 is 1 if this process does not have the seccomp filter yet.
gsmrig_start:
    mov rdi, rsp
    mov rsi, r13
    call {start_process}
    xor edx, edx
    jmp r12

// The top word of each stack indicates whether it is in use.
gsmrig_redirect:
    mov r11d, {stacks} - 16
2:  add r11, {stack_size}
    lock bts qword ptr [r11], 0
    jc 2b
    mov [r11 - 8], rsp
    lea rsp, [r11 - 8]
    call gsmrig_call
    lea r11, [rsp + 8]
    pop rsp
    mov qword ptr [r11], 0
    jmp rcx

// The caller may have data in the red zone.
gsmrig_patched:
    lea rsp, [rsp - 128]
    call gsmrig_call
    lea rsp, [rsp + 128]
    jmp rcx

gsmrig_call:
    push rbp
    push rcx
    push r9
    push r8
    push r10
    push rdx
    push rsi
    push rdi
    push rax
    mov rbp, rsp
    and rsp, -16
    sub rsp, 256
    .irp index, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15
    movaps [rsp + 16 * \index], xmm\index
    .endr
    mov rdi, rbp
    call {dispatch_call}
    .irp index, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15
    movaps xmm\index, [rsp + 16 * \index]
    .endr
    lea rsp, [rbp + 8]
    pop rdi
    pop rsi
    pop rdx
    pop r10
    pop r8
    pop r9
    pop rcx
    pop rbp
    ret

// The compiler emits calls to these.
    .globl memcpy, memset, rust_eh_personality
memcpy:
    mov rax, rdi
    mov rcx, rdx
    rep movsb
    ret
memset:
    mov r8, rdi
    mov eax, esi
    mov rcx, rdx
    rep stosb
    mov rax, r8
    ret
rust_eh_personality:
    ud2
    .text
    "#,
    start_process = sym start_process,
    dispatch_call = sym crate::dispatch_call,
    stacks = const STACKS_ADDRESS,
    stack_size = const STACK_SIZE,
);

const PROT_READ_WRITE: u64 = 3;
const PROT_READ_EXECUTE: u64 = 5;
const MAP_SHARED: u64 = 1;
const MAP_PRIVATE_ANONYMOUS: u64 = 0x22;
const MAP_NORESERVE: u64 = 0x4000;
const MAP_STACK: u64 = 0x2_0000;
const MAP_FIXED_NOREPLACE: u64 = 0x10_0000;
/// The exit status of a process in which the runtime cannot start, as for a command that cannot be executed.
const START_FAILED: u64 = 126;

/// Runs after `execve`, before the program's first instruction.
extern "C" fn start_process(initial_stack: u64, needs_filter: u64) {
    let map_memory = |address, size, protection, flags, offset| {
        expect_success(syscall(nr::MMAP, [address, size, protection, flags, MEMORY_FD, offset]))
    };
    map_memory(SHARED_ADDRESS, SHARED_SIZE, PROT_READ_WRITE, MAP_SHARED | MAP_FIXED_NOREPLACE, IMAGE_SIZE);
    let fixed_private = MAP_PRIVATE_ANONYMOUS | MAP_FIXED_NOREPLACE | MAP_NORESERVE | MAP_STACK;
    map_memory(LOW_STUB_PAGE, PAGE_SIZE, PROT_READ_EXECUTE, fixed_private, 0);
    map_memory(PRIVATE_ADDRESS, PAGE_SIZE + STACK_COUNT * STACK_SIZE, PROT_READ_WRITE, fixed_private, 0);
    store(PRIVATE_ADDRESS, map_memory(0, PAGE_SIZE, PROT_READ_EXECUTE, MAP_PRIVATE_ANONYMOUS, 0));
    rewrite_auxiliary_vector(initial_stack);
    if needs_filter != 0 {
        install_filter();
    }
}

fn expect_success(result: i64) -> u64 {
    if result < 0 {
        let message = b"gsmrig: cannot set up virtual time in this process; use --clock wall\n";
        syscall(nr::WRITE, [2, get_address(message), message.len() as u64]);
        syscall(nr::EXIT_GROUP, [START_FAILED]);
    }
    result as u64
}

/// Replaces the kernel's vDSO and random bytes.
fn rewrite_auxiliary_vector(initial_stack: u64) {
    const AT_RANDOM: u64 = 25;
    const AT_SYSINFO_EHDR: u64 = 33;
    let argument_count: u64 = load(initial_stack);
    let mut address = initial_stack + 8 * (argument_count + 2);
    while load::<u64>(address) != 0 {
        address += 8;
    }
    address += 8;
    loop {
        match load::<u64>(address) {
            0 => return,
            AT_RANDOM => _ = crate::process::fill_random(load(address + 8), 16),
            AT_SYSINFO_EHDR => store(address + 8, crate::vdso::get_vdso_address()),
            _ => {}
        }
        address += 16;
    }
}

fn install_filter() {
    const PR_SET_SECCOMP: u64 = 22;
    const PR_SET_TSC: u64 = 26;
    const PR_TSC_SIGSEGV: u64 = 2;
    const PR_SET_NO_NEW_PRIVS: u64 = 38;
    const SECCOMP_MODE_FILTER: u64 = 2;
    let shared = get_shared();
    let program = [shared.filter_length.get(), get_address(&shared.filter)];
    // Go seeds its random numbers from the cycle counter, so the supervisor emulates that.
    syscall(nr::PRCTL, [PR_SET_TSC, PR_TSC_SIGSEGV]);
    expect_success(syscall(nr::PRCTL, [PR_SET_NO_NEW_PRIVS, 1]));
    expect_success(syscall(nr::PRCTL, [PR_SET_SECCOMP, SECCOMP_MODE_FILTER, get_address(&program)]));
}

//! Machine code that the supervisor writes into traced processes.

use super::abi::{
    IMAGE_ADDRESS, IMAGE_SIZE, LOW_STUB_PAGE, MEMORY_FD, PAGE_SIZE, PATCH_ENTRY, PRIVATE_ADDRESS, START_ENTRY, nr,
};
use super::tracee::{Registers, Tracee};

const SYSCALL: [u8; 2] = [0x0f, 0x05];
/// `cmp rax, -4096` and `cmp eax, -4096`, with which glibc tests the result of an inline system call.
const RESULT_TESTS: [&[u8]; 2] = [&[0x48, 0x3d, 0x00, 0xf0, 0xff, 0xff], &[0x3d, 0x00, 0xf0, 0xff, 0xff]];
const STUB_SIZE: u64 = 32;
const JUMP_SIZE: u64 = 5;

/// `jmp target`, placed at `address`. `None` if the target is out of range.
fn encode_jump(address: u64, target: u64) -> Option<Vec<u8>> {
    let displacement = i32::try_from(target.wrapping_sub(address + JUMP_SIZE) as i64).ok()?;
    Some([&[0xe9][..], &displacement.to_le_bytes()].concat())
}

/// `mov eax, number`
fn encode_load_number(number: u64) -> Vec<u8> {
    [&[0xb8][..], &(number as u32).to_le_bytes()].concat()
}

/// `mov r11d, target; jmp r11`
fn encode_far_jump(target: u64) -> Vec<u8> {
    [&[0x41, 0xbb][..], &(target as u32).to_le_bytes(), &[0x41, 0xff, 0xe3]].concat()
}

/// How a call site is rewritten: a jump at `address` leads to a stub.
struct CallSite {
    address: u64,
    /// The overwritten instructions that the stub runs before and after the call.
    before_call: Vec<u8>,
    after_call: &'static [u8],
}

/// Recognises glibc's code around the `syscall` instruction that ends at `return_address`.
fn find_call_site(tracee: Tracee, return_address: u64, number: u64) -> Option<CallSite> {
    let syscall_address = return_address.checked_sub(SYSCALL.len() as u64)?;
    if number == nr::CLOCK_NANOSLEEP {
        // This site has no test of the result, but loads the number immediately before the call.
        let before_call = encode_load_number(number);
        let address = syscall_address.checked_sub(before_call.len() as u64)?;
        let is_match = tracee.read_bytes(address, before_call.len())? == before_call;
        return is_match.then_some(CallSite { address, before_call, after_call: &[] });
    }
    let code = tracee.read_word(return_address)?.to_le_bytes();
    let after_call = RESULT_TESTS.into_iter().find(|test| code.starts_with(test))?;
    Some(CallSite { address: syscall_address, before_call: Vec::new(), after_call })
}

/// Makes the site of the system call `number` before `return_address` jump to a stub that calls the runtime.
/// Returns the address of the stub, or `None` if the site stays as it is.
pub fn patch_call_site(tracee: Tracee, return_address: u64, number: u64) -> Option<u64> {
    let site = find_call_site(tracee, return_address, number)?;
    let stub_page = if site.address < IMAGE_ADDRESS { LOW_STUB_PAGE } else { tracee.read_word(PRIVATE_ADDRESS)? };
    // The first slot of the page holds the number of stubs, which a child process thus inherits.
    let stub_index = tracee.read_word(stub_page).filter(|&count| count < PAGE_SIZE / STUB_SIZE - 1)? + 1;
    let stub_address = stub_page.checked_add(stub_index * STUB_SIZE)?;

    let call_runtime = encode_far_jump(PATCH_ENTRY);
    let mut stub = site.before_call;
    // lea rcx, [rip + length of the jump]
    stub.extend([0x48, 0x8d, 0x0d, call_runtime.len() as u8, 0, 0, 0]);
    stub.extend(call_runtime);
    stub.extend(site.after_call);
    stub.extend(encode_jump(stub_address + stub.len() as u64, return_address + site.after_call.len() as u64)?);
    stub.resize(STUB_SIZE as usize, 0);
    let jump_to_stub = encode_jump(site.address, stub_address)?;

    tracee.write_bytes(stub_address, &stub)?;
    tracee.write_word(stub_page, stub_index)?;
    tracee.write_bytes(site.address, &jump_to_stub)?;
    Some(stub_address)
}

/// At an exec stop: makes the process map the runtime and run its set-up before the program's first instruction.
///
/// The bootstrap code overwrites this process's copy of the kernel's vDSO, which the runtime replaces.
pub fn load_runtime(tracee: Tracee, registers: &Registers, needs_filter: bool) -> Option<()> {
    let auxiliary_vector = std::fs::read(format!("/proc/{}/auxv", tracee.0)).ok()?;
    let (words, _) = auxiliary_vector.as_chunks::<8>();
    let (entries, _) = words.as_chunks::<2>();
    let [_, value] = entries.iter().find(|[key, _]| u64::from_le_bytes(*key) == libc::AT_SYSINFO_EHDR)?;
    let vdso_address = u64::from_le_bytes(*value);

    let mut bootstrap = encode_load_number(nr::MMAP);
    bootstrap.extend(SYSCALL);
    bootstrap.extend(encode_far_jump(START_ENTRY));
    tracee.write_bytes(vdso_address, &bootstrap)?;
    tracee.set_registers(&Registers {
        rip: vdso_address,
        rdi: IMAGE_ADDRESS,
        rsi: IMAGE_SIZE,
        rdx: (libc::PROT_READ | libc::PROT_EXEC) as u64,
        r10: (libc::MAP_PRIVATE | libc::MAP_FIXED_NOREPLACE) as u64,
        r8: MEMORY_FD,
        r9: 0,
        r12: registers.rip,
        r13: needs_filter.into(),
        ..*registers
    });
    Some(())
}

//! A minimal ELF image that replaces the kernel's vDSO, so that libc and Go read the virtual clock with no stop.

use core::arch::{asm, global_asm};

use crate::clock;

// File offsets equal addresses, since Go finds the dynamic section by its offset.
global_asm!(
    r#"
    .section .gsmrig.vdso, "ax"
    .balign 4096
    .globl gsmrig_vdso
gsmrig_vdso:
    // The ELF header: 64-bit, little-endian, a shared object for x86-64, with two program headers.
    .byte 0x7f, 'E', 'L', 'F', 2, 1, 1, 0
    .quad 0
    .short 3, 62
    .long 1
    .quad 0, .Lprogram_headers - gsmrig_vdso, 0
    .long 0
    .short 64, 56, 2, 64, 0, 0
.Lprogram_headers:
    // PT_LOAD
    .long 1, 5
    .quad 0, 0, 0, .Lend - gsmrig_vdso, .Lend - gsmrig_vdso, 4096
    // PT_DYNAMIC
    .long 2, 4
    .quad .Ldynamic - gsmrig_vdso, .Ldynamic - gsmrig_vdso, .Ldynamic - gsmrig_vdso
    .quad .Lsymbols - .Ldynamic, .Lsymbols - .Ldynamic, 8
.Ldynamic:
    // DT_HASH, DT_STRTAB, DT_SYMTAB, DT_STRSZ, DT_SYMENT, DT_SONAME, DT_VERSYM, DT_VERDEF, DT_VERDEFNUM and DT_NULL
    .quad 4, .Lhash - gsmrig_vdso
    .quad 5, .Lstrings - gsmrig_vdso
    .quad 6, .Lsymbols - gsmrig_vdso
    .quad 10, .Lclock_gettime - .Lstrings
    .quad 11, 24
    .quad 14, .Lsoname - .Lstrings
    .quad 0x6ffffff0, .Lsymbol_versions - gsmrig_vdso
    .quad 0x6ffffffc, .Lversion_definitions - gsmrig_vdso
    .quad 0x6ffffffd, 2
    .quad 0, 0
.Lsymbols:
    .zero 24
    .irp function, clock_gettime, gettimeofday, time
    .long .Lname_\function - .Lstrings
    .byte 0x12, 0
    .short 1
    .quad .L\function - gsmrig_vdso, 5
    .endr
.Lhash:
    // One bucket, whose chain holds all three symbols.
    .long 1, 4, 1, 0, 2, 3, 0
.Lversion_definitions:
    // The file itself and the symbols' version: the revision, flags, index and name count, the name's hash, two
    // offsets, and the name.
    .short 1, 1, 1, 1
    .long 0xdeebfa1, 20, 28, .Lsoname - .Lstrings, 0
    .short 1, 0, 2, 1
    .long 0x3ae75f6, 20, 0, .Lversion_name - .Lstrings, 0
.Lsymbol_versions:
    .short 0, 2, 2, 2
.Lstrings:
    .byte 0
.Lversion_name:
    .asciz "LINUX_2.6"
.Lsoname:
    .asciz "linux-vdso.so.1"
    .irp function, clock_gettime, gettimeofday, time
.Lname_\function:
    .asciz "__vdso_\function"
    .endr
.Lclock_gettime:
    jmp {clock_gettime}
.Lgettimeofday:
    jmp {gettimeofday}
.Ltime:
    jmp {time}
.Lend:
    .text
    "#,
    clock_gettime = sym clock::clock_gettime,
    gettimeofday = sym clock::gettimeofday,
    time = sym clock::time,
);

pub fn get_vdso_address() -> u64 {
    let address;
    // SAFETY: this only computes the address of a label.
    unsafe { asm!("lea {}, [rip + gsmrig_vdso]", out(reg) address, options(nomem, nostack, pure)) };
    address
}

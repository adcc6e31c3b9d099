/* A flat, read-only image at IMAGE_ADDRESS (see ../abi.rs). */
ENTRY(gsmrig_header)
SECTIONS {
    . = 0x68000000;
    .text : { KEEP(*(.gsmrig.header)) KEEP(*(.gsmrig.vdso)) *(.text .text.*) *(.rodata .rodata.*) }
    .got : { *(.data.rel.ro .data.rel.ro.*) *(.got .got.*) }
    /DISCARD/ : { *(.eh_frame .eh_frame_hdr .note .note.* .comment .gcc_except_table .gcc_except_table.*) }
}

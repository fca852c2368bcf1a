/* QEMU's board mps2-an505, with as much RAM as an nRF5340 has. */
MEMORY
{
    FLASH (rx) : ORIGIN = 0x10000000, LENGTH = 1M
    RAM (rw) : ORIGIN = 0x38000000, LENGTH = 448K
}

SECTIONS
{
    .text : { KEEP(*(.vectors)) *(.text*) *(.rodata*) *(.ARM.exidx*) . = ALIGN(4); } > FLASH
    .data : { data_start = .; *(.data*) . = ALIGN(4); data_end = .; } > RAM AT > FLASH
    .bss : { bss_start = .; *(.bss*) *(COMMON) . = ALIGN(4); bss_end = .; } > RAM
    data_in_flash = LOADADDR(.data);
    stack_top = ORIGIN(RAM) + LENGTH(RAM);
}

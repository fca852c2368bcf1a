/* Firmware for QEMU's mps2-an505, which decodes the input that QEMU has put into its memory.
 *
 * As in a device, an interrupt pushes a block of sound and the EEG that has come with it, and the
 * main loop decides. It prints words in hexadecimal, each line led by its name.
 */
#include <string.h>

#include "aad.h"
#include "listener.h"

#define REGISTER(address) (*(volatile uint32_t *)(address))
#define COPROCESSOR_ACCESS REGISTER(0xE000ED88)
#define SYSTICK_CONTROL REGISTER(0xE000E010)
#define SYSTICK_RELOAD REGISTER(0xE000E014)
#define TIMER_CONTROL REGISTER(0x50000000)
#define TIMER_VALUE REGISTER(0x50000004) /* It counts down. */
#define TIMER_RELOAD REGISTER(0x50000008)
#define INPUT ((const input *)0x80000000)

enum { WRITE_TEXT = 0x04, EXIT = 0x18, EXIT_DONE = 0x20026, EXIT_FAULT = 0x20023 };
enum { CALIBRATION_LOOPS = 1000000, PAINT = 0x5AA55AA5 };

/* The EEG is followed by the talkers' sound. */
typedef struct {
    uint32_t blocks, block_samples, eeg_samples, block_ticks;
    float samples[];
} input;

extern uint32_t data_in_flash[], data_start[], data_end[], bss_start[], bss_end[], stack_top[];

static uint64_t memory[AAD_LISTENER_STATE_BYTES / 8 + 1];
static aad_state *state;
static volatile uint32_t blocks, eeg_pushed, push_ticks, longest_push;

static void semihost(uint32_t operation, uintptr_t argument)
{
    register uint32_t r0 __asm__("r0") = operation;
    register uintptr_t r1 __asm__("r1") = argument;
    __asm__ volatile("bkpt 0xab" : "+r"(r0) : "r"(r1) : "memory");
}

static void print(const char *name, uint32_t word)
{
    char text[] = " 00000000\n";
    for (int digit = 8; digit > 0; digit--, word >>= 4)
        text[digit] = "0123456789abcdef"[word & 15];
    semihost(WRITE_TEXT, (uintptr_t)name);
    semihost(WRITE_TEXT, (uintptr_t)text);
}

static void fault(void)
{
    semihost(EXIT, EXIT_FAULT);
}

static void next_block(void)
{
    const uint32_t start = TIMER_VALUE, block = blocks;
    if (block == INPUT->blocks)
        return;
    const uint32_t due = (block + 1) * INPUT->eeg_samples / INPUT->blocks;
    const float *eeg = INPUT->samples + eeg_pushed * AAD_LISTENER_CHANNELS;
    const float *sound = INPUT->samples + INPUT->eeg_samples * AAD_LISTENER_CHANNELS +
                         block * INPUT->block_samples * AAD_LISTENER_TALKERS;
    if (aad_push_eeg(state, eeg, due - eeg_pushed, NULL) != AAD_OK ||
        aad_push_speech(state, sound, INPUT->block_samples, NULL) != AAD_OK)
        fault();
    eeg_pushed = due;
    blocks = block + 1;
    const uint32_t ticks = start - TIMER_VALUE;
    push_ticks += ticks;
    longest_push = ticks > longest_push ? ticks : longest_push;
}

/* A loop of two instructions tells how many of them make a tick. */
static void calibrate(void)
{
    TIMER_RELOAD = TIMER_VALUE = UINT32_MAX;
    TIMER_CONTROL = 1;
    uint32_t left = CALIBRATION_LOOPS;
    const uint32_t start = TIMER_VALUE;
    __asm__ volatile("1: subs %0, #1\n bne 1b" : "+r"(left) : : "cc");
    print("calibration_ticks", start - TIMER_VALUE);
    print("calibration_instructions", 2 * CALIBRATION_LOOPS);
}

/* Returns a clock that stands still while the interrupt runs. */
static uint32_t own_ticks(void)
{
    __asm__ volatile("cpsid i" : : : "memory");
    const uint32_t ticks = -TIMER_VALUE - push_ticks;
    __asm__ volatile("cpsie i" : : : "memory");
    return ticks;
}

__attribute__((noinline)) static void decode(void)
{
    aad_model model;
    if (aad_load(&model, aad_listener, AAD_LISTENER_BYTES) != AAD_OK ||
        aad_init(&state, &model, memory, sizeof memory) != AAD_OK)
        fault();
    calibrate();
    SYSTICK_RELOAD = INPUT->block_ticks - 1;
    SYSTICK_CONTROL = 7;

    uint32_t decide_ticks = 0, longest_decision = 0, seen = 0;
    while (seen < INPUT->blocks) {
        while (seen == blocks)
            __asm__ volatile("wfi");
        seen = blocks;
        for (aad_status status = AAD_OK; status == AAD_OK;) {
            aad_decision decision;
            const uint32_t start = own_ticks();
            status = aad_decide(state, &decision);
            const uint32_t ticks = own_ticks() - start;
            decide_ticks += ticks;
            longest_decision = ticks > longest_decision ? ticks : longest_decision;
            if (status == AAD_OK) {
                uint32_t bits;
                memcpy(&bits, decision.probabilities, sizeof bits);
                print("p_1", bits);
            }
        }
    }
    print("state_bytes", model.state_bytes);
    print("push_ticks", push_ticks);
    print("decide_ticks", decide_ticks);
    print("longest_push", longest_push);
    print("longest_decision", longest_decision);
}

static void reset(void)
{
    COPROCESSOR_ACCESS |= 0xFu << 20; /* The FPU is off at first. */
    __asm__ volatile("dsb\n isb" : : : "memory");
    memcpy(data_start, data_in_flash, (size_t)(data_end - data_start) * 4);
    memset(bss_start, 0, (size_t)(bss_end - bss_start) * 4);
    for (volatile uint32_t *word = bss_end; word < stack_top - 16; word++)
        *word = PAINT;
    decode();
    const uint32_t *deepest = bss_end;
    while (*deepest == PAINT)
        deepest++;
    print("stack_bytes", (uint32_t)(stack_top - deepest) * 4);
    semihost(EXIT, EXIT_DONE);
}

__attribute__((section(".vectors"), used)) static const struct {
    uint32_t *stack;
    void (*handlers[15])(void);
} vectors = {stack_top, {reset, fault, fault, fault, fault, fault, fault, [14] = next_block}};

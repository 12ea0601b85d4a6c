/* Runs the model exported with the prefix "model" on an emulated Cortex-M7, from input.f32 to
   output.f32 on the host, and prints what it cost as JSON. */

#include <stdio.h>

#include "model.h"

#define REGISTER(address) (*(volatile uint32_t *)(address))
#define COPROCESSOR_ACCESS REGISTER(0xe000ed88)
#define SYSTICK_CONTROL REGISTER(0xe000e010)
#define SYSTICK_RELOAD REGISTER(0xe000e014)
#define SYSTICK_COUNT REGISTER(0xe000e018)

enum {
    INSTRUCTIONS_PER_TICK = 40, /* the clock is 25 MHz, and -icount makes an instruction 1 ns */
    TICK_MASK = 0xffffff,
    PAINTED_WORDS = 4096,
    PAINT = 0x5a17c0de
};

extern char stack_top[];
extern void _start(void);

static void on_reset(void)
{
    COPROCESSOR_ACCESS |= 0xfu << 20; /* switch the floating-point unit on */
    __asm__ volatile("dsb; isb");
    _start();
}

__attribute__((section(".vectors"), used)) static void *const vectors[] = {stack_top, on_reset};

static model_state state;
static float input[MODEL_HOP * MODEL_INPUTS], output[MODEL_HOP * MODEL_OUTPUTS];
static unsigned most_instructions, most_stack;

static void measure_hop(void)
{
    volatile uint32_t *stack;
    __asm__ volatile("mov %0, sp" : "=r"(stack));
    for (int depth = 1; depth <= PAINTED_WORDS; depth++)
        stack[-depth] = PAINT;

    uint32_t before = SYSTICK_COUNT;
    model_process(&state, input, output);
    unsigned instructions = ((before - SYSTICK_COUNT) & TICK_MASK) * INSTRUCTIONS_PER_TICK;

    int depth = PAINTED_WORDS;
    while (depth > 0 && stack[-depth] == PAINT)
        depth--;
    if (depth * sizeof *stack > most_stack)
        most_stack = depth * sizeof *stack;
    if (instructions > most_instructions)
        most_instructions = instructions;
}

int main(void)
{
    FILE *from = fopen("input.f32", "rb"), *to = fopen("output.f32", "wb");
    if (!from || !to || model_self_test(&state) != 0)
        return 1;

    SYSTICK_RELOAD = TICK_MASK;
    SYSTICK_CONTROL = 5; /* count the processor's clock, without interrupts */
    while (fread(input, sizeof input, 1, from) == 1) {
        measure_hop();
        fwrite(output, sizeof output, 1, to);
    }
    printf("{\"instructions\": %u, \"stack\": %u, \"state\": %u}\n", most_instructions, most_stack,
           (unsigned)sizeof state);
    return fclose(to);
}

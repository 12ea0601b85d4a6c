#define LANES $lanes

$vector_header
$program
/* JSON, spelt in numbers so that no text from the model file is ever read as C. */
const char *describe(void)
{
    static const char description[] = {
$description, 0
    };
    return description;
}

/* One step on the inputs in `memory`, for a live stream. Between its hops the processor forgets
   where our pages are. Asking for all of them at once is quicker than missing them one by one. */
void hop(float *memory)
{
    const size_t page = 4096 / sizeof(float);
    for (size_t i = 0; i < $memory; i += page)
        __builtin_prefetch(memory + i, 0, 2);
    for (size_t i = 0; i < sizeof weights / sizeof(float); i += page)
        __builtin_prefetch(weights + i, 0, 2);
    for (size_t i = 0; i < sizeof bytes; i += 4096)
        __builtin_prefetch(bytes + i, 0, 2);

    float_mode callers = enter_float_mode();
    step(memory);
    set_float_mode(callers);
}

void run(float *memory, const float *input, float *output, size_t hops)
{
    float_mode callers = enter_float_mode();
    for (size_t hop = 0; hop < hops; hop++) {
        memcpy(memory + $input_start, input + hop * $input_size, $input_size * sizeof(float));
        step(memory);
        memcpy(output + hop * $output_size, memory + $output_start, $output_size * sizeof(float));
    }
    set_float_mode(callers);
}

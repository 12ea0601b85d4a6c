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

static const struct { size_t start, size; } inputs[] = {$inputs}, outputs[] = {$outputs};

/* Many steps. `from` and `to` have an array for each input and output, with a row for each hop.
   Where one is NULL, that part of the memory is left alone. */
void run(float *memory, const float *const *from, float *const *to, size_t hops)
{
    float_mode callers = enter_float_mode();
    for (size_t hop = 0; hop < hops; hop++) {
        for (size_t i = 0; i < sizeof inputs / sizeof *inputs; i++)
            if (from[i])
                memcpy(memory + inputs[i].start, from[i] + hop * inputs[i].size,
                       inputs[i].size * sizeof(float));
        step(memory);
        for (size_t i = 0; i < sizeof outputs / sizeof *outputs; i++)
            if (to[i])
                memcpy(to[i] + hop * outputs[i].size, memory + outputs[i].start,
                       outputs[i].size * sizeof(float));
    }
    set_float_mode(callers);
}

#define LANES $lanes

$vector_header
/* As strings of bytes, which a C compiler reads many times faster than numbers. */
ALIGNED static const union { char text[4 * $weight_count + 1]; float values[$weight_count]; } weights = {
$weights
};

ALIGNED static const union { char text[$byte_count + 1]; int8_t values[$byte_count]; } bytes = {
$bytes
};

$program
/* JSON, with every byte escaped so that no text from the model file is ever read as C. */
const char *describe(void)
{
    return $description;
}

/* One step on the inputs in `memory`, for a live stream. Between its hops the processor forgets
   where our pages are. Asking for all of them at once is quicker than missing them one by one. */
void hop(float *memory)
{
    const size_t page = 4096 / sizeof(float);
    for (size_t i = 0; i < $memory; i += page)
        __builtin_prefetch(memory + i, 0, 2);
    for (size_t i = 0; i < $weight_count; i += page)
        __builtin_prefetch(weights.values + i, 0, 2);
    for (size_t i = 0; i < $byte_count; i += 4096)
        __builtin_prefetch(bytes.values + i, 0, 2);

    float_mode callers = enter_float_mode();
    step(memory, weights.values, bytes.values);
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
        step(memory, weights.values, bytes.values);
        for (size_t i = 0; i < sizeof outputs / sizeof *outputs; i++)
            if (to[i])
                memcpy(to[i] + hop * outputs[i].size, memory + outputs[i].start,
                       outputs[i].size * sizeof(float));
    }
    set_float_mode(callers);
}

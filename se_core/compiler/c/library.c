$program
/* JSON, spelt in numbers so that no text from the model file is ever read as C. */
const char *describe(void)
{
    static const char description[] = {
$description, 0
    };
    return description;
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

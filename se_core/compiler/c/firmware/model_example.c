/* Enhances raw 16-bit PCM at $rate Hz. The output has the input's length and timing.

       ./${prefix}_example [LIMIT_DB] < noisy.raw > clean.raw
       ./${prefix}_example --self-test */

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "${prefix}.h"

static ${prefix}_state state;

static int enhance(FILE *from, FILE *to)
{
    size_t early = ${PREFIX}_DELAY; /* output samples that come before the input's first */
    size_t owed = 0;
    do {
        /* After the end of the input, silence pushes out what is still in the model. */
        int16_t input[${PREFIX}_HOP * ${PREFIX}_INPUTS] = {0};
        int16_t output[${PREFIX}_HOP * ${PREFIX}_OUTPUTS];
        owed += fread(input, ${PREFIX}_INPUTS * sizeof *input, ${PREFIX}_HOP, from);

        ${prefix}_process_pcm16(&state, input, output);

        size_t skip = early < ${PREFIX}_HOP ? early : ${PREFIX}_HOP;
        size_t count = owed < ${PREFIX}_HOP - skip ? owed : ${PREFIX}_HOP - skip;
        fwrite(output + skip * ${PREFIX}_OUTPUTS, ${PREFIX}_OUTPUTS * sizeof *output, count, to);
        early -= skip;
        owed -= count;
    } while ((owed > 0 || !feof(from)) && !ferror(from) && !ferror(to));

    if (fflush(to) != 0 || ferror(from) || ferror(to)) {
        perror("${prefix}_example");
        return EXIT_FAILURE;
    }
    return EXIT_SUCCESS;
}

static int set_limit(const char *text)
{
    char *end;
    float db = strtof(text, &end);
    return end != text && *end == '\0' ? ${prefix}_set_limit_db(&state, db) : -1;
}

int main(int argc, char **argv)
{
    if (argc == 2 && strcmp(argv[1], "--self-test") == 0) {
        int failed = ${prefix}_self_test(&state);
        puts(failed ? "${prefix}: self-test FAILED" : "${prefix}: self-test passed");
        return failed ? EXIT_FAILURE : EXIT_SUCCESS;
    }
    ${prefix}_init(&state);
    if (argc > 2 || (argc == 2 && set_limit(argv[1]) != 0)) {
        fprintf(stderr, "usage: %s [LIMIT_DB | --self-test] < noisy.raw > clean.raw\n", argv[0]);
        return EXIT_FAILURE;
    }
    return enhance(stdin, stdout);
}

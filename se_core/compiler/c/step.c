MAYBE_UNUSED static const $offset_type offsets[] = {
$offsets
};

$kernels

static void step(float *m, const float *w, const int8_t *b)
{
$statements
}

ALIGNED static const float weights[] = {
$weights
};

ALIGNED static const int8_t bytes[] = {
$bytes
};

MAYBE_UNUSED static const $offset_type offsets[] = {
$offsets
};

$kernels

static void step(float *m)
{
$statements
}

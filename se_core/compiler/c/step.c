ALIGNED static const float weights[] = {
$weights
};

MAYBE_UNUSED static const $offset_type offsets[] = {
$offsets
};

$kernels

static void step(float *m)
{
$statements
}

#if LANES == $lanes
enum { $places }; /* places in the memory */

ALIGNED static const float weights[] = {
$weights
};

ALIGNED static const int8_t bytes[] = {
$bytes
};

$program#endif

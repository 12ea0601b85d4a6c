#if LANES == $lanes
enum { SAMPLES = $samples, FLOOR = $floor, ENHANCED = $enhanced }; /* places in the memory */

$program#endif

#if LANES == $lanes
enum { $places }; /* places in the memory */

$program#endif

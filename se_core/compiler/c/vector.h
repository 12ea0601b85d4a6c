/* Arithmetic on `vec`, a vector of LANES floats. With one lane this is plain C99; with more it
   needs the vector extensions of GCC or Clang. Nothing here calls the maths library. */

#include <float.h>
#include <math.h> /* for INFINITY and NAN */
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#if defined(__FAST_MATH__) || defined(__ASSOCIATIVE_MATH__) || \
    (defined(__FINITE_MATH_ONLY__) && __FINITE_MATH_ONLY__)
#error "Build this file without -ffast-math or its parts: it relies on exact rounding and on NaN."
#endif
#if defined(FLT_EVAL_METHOD) && FLT_EVAL_METHOD == 2
#error "This file relies on rounding to float, which the x87 lacks. Add -msse2 -mfpmath=sse."
#endif

#if defined(__GNUC__)
#define MAYBE_UNUSED __attribute__((unused))
#define ALIGNED __attribute__((aligned(4 * LANES)))
#define INLINE static inline __attribute__((always_inline, unused))
#else
#define MAYBE_UNUSED
#define ALIGNED
#define INLINE static inline
#endif

/* Kernels are compiled one by one: as one function they would take far longer to build. */
#if defined(__clang__)
#define APART __attribute__((noinline))
#elif defined(__GNUC__)
#define APART __attribute__((noipa))
#else
#define APART
#endif
#define KERNEL(name) \
    static APART void name(float *restrict m, MAYBE_UNUSED const float *restrict w, \
                           MAYBE_UNUSED const int8_t *restrict b)

#if LANES > 1 && __GNUC__ >= 8 /* Clang unrolls by itself */
#define LONG_LOOP _Pragma("GCC unroll 2")
#else
#define LONG_LOOP
#endif

/* Without vectors, flash is scarce and a call costs little beside a long polynomial. */
#if LANES == 1 && defined(__GNUC__)
#define POLYNOMIAL static __attribute__((noinline, unused))
#else
#define POLYNOMIAL INLINE
#endif

#if LANES == 1
typedef float vec;
typedef uint32_t bits;
INLINE vec splat(float x) { return x; }
INLINE vec load(const float *from) { return *from; }
INLINE void store(float *to, vec x) { *to = x; }
INLINE bits bits_of(vec x) { union { vec x; bits b; } both = {x}; return both.b; }
INLINE vec from_bits(bits b) { union { bits b; vec x; } both = {b}; return both.x; }
#define CHOOSE(condition, yes, no) ((condition) ? (yes) : (no))
#else
typedef float vec __attribute__((vector_size(4 * LANES)));
typedef float unaligned_vec __attribute__((vector_size(4 * LANES), aligned(4), may_alias));
typedef uint32_t bits __attribute__((vector_size(4 * LANES)));
#if LANES == 4
INLINE vec splat(float x) { return (vec){x, x, x, x}; }
#else
INLINE vec splat(float x) { return (vec){x, x, x, x, x, x, x, x}; }
#endif
INLINE vec load(const float *from) { return *(const unaligned_vec *)from; }
INLINE void store(float *to, vec x) { *(unaligned_vec *)to = x; }
INLINE bits bits_of(vec x) { return (bits)x; }
INLINE vec from_bits(bits b) { return (vec)b; }
INLINE vec blend(bits mask, vec yes, vec no) { return (vec)((mask & (bits)yes) | (~mask & (bits)no)); }
#define CHOOSE(condition, yes, no) blend((bits)(condition), yes, no)
#endif

/* v_max and v_min return NaN if `b` is NaN. If only `a` is, the result depends on the processor. */
#if LANES == 8 && defined(__AVX__)
INLINE vec v_max(vec a, vec b) { return __builtin_ia32_maxps256(a, b); }
INLINE vec v_min(vec a, vec b) { return __builtin_ia32_minps256(a, b); }
#elif LANES == 4 && defined(__SSE2__)
INLINE vec v_max(vec a, vec b) { return __builtin_ia32_maxps(a, b); }
INLINE vec v_min(vec a, vec b) { return __builtin_ia32_minps(a, b); }
#elif LANES == 4 && defined(__aarch64__)
#include <arm_neon.h>
INLINE vec v_max(vec a, vec b) { return vmaxq_f32(a, b); }
INLINE vec v_min(vec a, vec b) { return vminq_f32(a, b); }
#else
INLINE vec v_max(vec a, vec b) { return CHOOSE(a > b, a, b); }
INLINE vec v_min(vec a, vec b) { return CHOOSE(a < b, a, b); }
#endif

INLINE vec v_sqrt(vec x)
{
#if LANES == 8 && defined(__AVX__)
    __asm__("vsqrtps %0, %0" : "+x"(x));
    return x;
#elif LANES == 4 && defined(__SSE2__)
    __asm__("sqrtps %0, %0" : "+x"(x));
    return x;
#elif LANES == 4 && defined(__aarch64__)
    return vsqrtq_f32(x);
#else
    /* Halving the exponent is a first guess, and Newton's method does the rest. */
    vec root = from_bits((bits_of(x) >> 1) + 0x1fbb4000u);
    for (int i = 0; i < 3; i++)
        root = splat(0.5f) * (root + x / root);
    root = CHOOSE(x < splat(INFINITY), root, x);
    return CHOOSE(x > splat(0.0f), root, CHOOSE(x == splat(0.0f), x, splat(NAN)));
#endif
}

/* A truth value is a float that is 0 or 1. */
INLINE vec v_less(vec a, vec b) { return CHOOSE(a < b, splat(1.0f), splat(0.0f)); }
INLINE vec v_equal(vec a, vec b) { return CHOOSE(a == b, splat(1.0f), splat(0.0f)); }
INLINE vec v_where(vec truth, vec yes, vec no) { return CHOOSE(truth == splat(0.0f), no, yes); }

INLINE vec v_abs(vec x) { return from_bits(bits_of(x) & 0x7fffffffu); }
INLINE vec v_prelu(vec x, vec slope) { return CHOOSE(x < splat(0.0f), slope * x, x); }

/* exp(x) = 2^n exp(r), where n is whole and |r| <= ln(2) / 2. */
POLYNOMIAL vec v_exp(vec x)
{
    const vec lowest = splat(-86.6f), rounder = splat(12582912.0f); /* 1.5 * 2^23 */
    vec clamped = v_min(splat(88.8f), v_max(lowest, x));
    vec shifted = clamped * 1.44269504f + rounder; /* its low bits are n */
    vec n = shifted - rounder;
    vec r = clamped - n * 0.693359375f + n * 2.12194440e-4f; /* ln(2) in two parts */
    vec series = (((r * 0.00139261446f + 0.00836317339f) * r + 0.0416665552f) * r + 0.16666577f) * r;
    series = ((series + 0.5f) * r + 1.0f) * r + 1.0f;
    vec half_power = from_bits((bits_of(shifted) + 126u) << 23); /* 2^128 itself would overflow */
    return CHOOSE(x < lowest, splat(0.0f), (series + series) * half_power);
}

/* log(x) = n ln(2) + 2 atanh((f - 1) / (f + 1)), where x = 2^n f and f is near 1. */
POLYNOMIAL vec v_log(vec x)
{
    const uint32_t one = 0x3f800000u, root_of_half = 0x3f3504f3u;
    bits moved = bits_of(x) + (one - root_of_half);
    vec n = from_bits((moved >> 23) | 0x4b000000u) - (8388608.0f + 127.0f);
    vec f = from_bits((moved & 0x007fffffu) + root_of_half);
    vec t = (f - 1.0f) / (f + 1.0f), s = t * t;
    vec series = (((s * (2.0f / 9) + 2.0f / 7) * s + 2.0f / 5) * s + 2.0f / 3) * s + 2.0f;
    vec result = CHOOSE(x < splat(INFINITY), n * 0.693147181f + t * series, x);
    return CHOOSE(x > splat(0.0f), result, CHOOSE(x == splat(0.0f), splat(-INFINITY), splat(NAN)));
}

/* A ratio of polynomials, fitted for the least relative error up to where tanh rounds to 1. */
POLYNOMIAL vec v_tanh(vec x)
{
    x = v_min(splat(8.5f), v_max(splat(-8.5f), x));
    vec s = x * x;
    vec above = (((s * 1.43329793e-8f + 2.12993543e-5f) * s + 0.0035370768f) * s + 0.13415858f) * s;
    vec below = (((s * 8.17187057e-7f + 3.35376947e-4f) * s + 0.0260344845f) * s + 0.467491843f) * s;
    return x * (above + 1.0f) / (below + 1.0f);
}

/* Likewise. */
POLYNOMIAL vec v_erf(vec x)
{
    x = v_min(splat(3.92f), v_max(splat(-3.92f), x));
    vec s = x * x;
    vec above = (((s * 2.05007807e-6f + 2.84884375e-4f) * s + 0.00376568228f) * s + 0.0527489252f) * s;
    vec below = (((s * 3.80917061e-5f + 0.00116255169f) * s + 0.0149693472f) * s + 0.114109734f) * s;
    return x * ((above + 0.190407964f) * s + 1.12837915f) / ((below + 0.502077405f) * s + 1.0f);
}

/* The floor keeps a rounding error from making the result negative. */
INLINE vec v_sigmoid(vec x) { return v_max(splat(0.0f), v_tanh(x * 0.5f) * 0.5f + 0.5f); }
INLINE vec v_elu(vec x, vec alpha) { return CHOOSE(x < splat(0.0f), alpha * (v_exp(x) - 1.0f), x); }

/* What `tail` loses in the sum is added back, or the result would be zero from x = -17 down. */
INLINE vec v_softplus(vec x)
{
    vec tail = v_exp(-v_abs(x)), sum = tail + 1.0f;
    return v_max(splat(0.0f), x) + (v_log(sum) + (tail - (sum - 1.0f)));
}

/* A decaying state reaches denormal numbers in silence, and those are many times slower. So steps
   run between these two calls: with denormals as zero, rounding to nearest and no traps. */
#if defined(__GNUC__) && defined(__SSE2__)
typedef uint32_t float_mode;
INLINE void set_float_mode(float_mode mode) { __asm__ volatile("ldmxcsr %0" : : "m"(mode) : "memory"); }
INLINE float_mode enter_float_mode(void)
{
    float_mode callers;
    __asm__ volatile("stmxcsr %0" : "=m"(callers));
    set_float_mode(0x9fc0);
    return callers;
}
#elif defined(__GNUC__) && defined(__aarch64__)
typedef uint64_t float_mode;
INLINE void set_float_mode(float_mode mode) { __asm__ volatile("msr fpcr, %0" : : "r"(mode) : "memory"); }
INLINE float_mode enter_float_mode(void)
{
    float_mode callers;
    __asm__ volatile("mrs %0, fpcr" : "=r"(callers));
    set_float_mode(1u << 24);
    return callers;
}
#else
typedef int float_mode;
INLINE void set_float_mode(float_mode mode) { (void)mode; }
INLINE float_mode enter_float_mode(void) { return 0; }
#endif

/* Integer arithmetic. A lane of a `vec` may hold the bits of a 32-bit integer, or of a pair of
   16-bit ones, so integers share the floats' memory, loads and stores. Zero is zero in all three. */

#if LANES == 8 && defined(__AVX2__)
#include <immintrin.h>
#elif LANES == 4 && defined(__SSE2__)
#include <emmintrin.h>
#endif

#if LANES == 1
typedef int32_t ints;
INLINE vec v_float(vec x) { return (float)(ints)bits_of(x); }
#else
typedef int32_t ints __attribute__((vector_size(4 * LANES)));
INLINE vec v_float(vec x) { return __builtin_convertvector((ints)x, vec); }
#endif

/* The nearest integer, ties to even, for |x| < 2^22: the sum has no bits for a fraction. */
INLINE vec v_integer(vec x) { return from_bits(bits_of(x + 12582912.0f) - 0x4b400000u); }

INLINE vec v_pair(vec low, vec high)
{
    return from_bits((bits_of(low) & 0xffffu) | (bits_of(high) << 16));
}
INLINE vec low_half(vec pair) { return from_bits((bits)((ints)(bits_of(pair) << 16) >> 16)); }
INLINE vec high_half(vec pair) { return from_bits((bits)((ints)bits_of(pair) >> 16)); }

/* Weights are bytes. They are widened to an integer, or two at a time to a pair. */
INLINE vec splat_byte(const int8_t *from) { return from_bits(bits_of(splat(0.0f)) + (uint32_t)*from); }
INLINE vec splat_byte_pair(const int8_t *from) { return v_pair(splat_byte(from), splat_byte(from + 1)); }

#if LANES == 8 && defined(__AVX2__)
INLINE vec load_byte(const int8_t *from)
{
    return (vec)_mm256_cvtepi8_epi32(_mm_loadl_epi64((const void *)from));
}
INLINE vec load_byte_pair(const int8_t *from)
{
    return (vec)_mm256_cvtepi8_epi16(_mm_loadu_si128((const void *)from));
}
#elif LANES == 4 && defined(__SSE2__)
INLINE vec load_byte(const int8_t *from)
{
    int32_t four;
    memcpy(&four, from, sizeof four);
    __m128i twice = _mm_unpacklo_epi8(_mm_cvtsi32_si128(four), _mm_cvtsi32_si128(four));
    return (vec)_mm_srai_epi32(_mm_unpacklo_epi16(twice, twice), 24);
}
INLINE vec load_byte_pair(const int8_t *from)
{
    __m128i eight = _mm_loadl_epi64((const void *)from);
    return (vec)_mm_srai_epi16(_mm_unpacklo_epi8(eight, eight), 8);
}
#elif LANES > 1
typedef int8_t narrow __attribute__((vector_size(LANES), aligned(1), may_alias));
typedef int8_t narrow_pairs __attribute__((vector_size(2 * LANES), aligned(1), may_alias));
typedef int16_t pairs __attribute__((vector_size(4 * LANES)));
INLINE vec load_byte(const int8_t *from)
{
    return (vec)__builtin_convertvector(*(const narrow *)from, ints);
}
INLINE vec load_byte_pair(const int8_t *from)
{
    return (vec)__builtin_convertvector(*(const narrow_pairs *)from, pairs);
}
#endif

/* The generator has made sure that no sum overflows. */
INLINE vec v_add_integers(vec a, vec b) { return from_bits(bits_of(a) + bits_of(b)); }
INLINE vec v_add_product(vec sum, vec x, vec w)
{
    return from_bits(bits_of(sum) + bits_of(x) * bits_of(w));
}

/* `x` and `w` are pairs. */
INLINE vec v_add_two_products(vec sum, vec x, vec w)
{
#if LANES == 8 && defined(__AVX2__)
    return v_add_integers(sum, (vec)_mm256_madd_epi16((__m256i)x, (__m256i)w));
#elif LANES == 4 && defined(__SSE2__)
    return v_add_integers(sum, (vec)_mm_madd_epi16((__m128i)x, (__m128i)w));
#else
    return v_add_product(v_add_product(sum, low_half(x), low_half(w)), high_half(x), high_half(w));
#endif
}

/* `x` and `w` fit 16 bits. On x86, pairs are multiplied sooner than 32-bit integers. */
INLINE vec v_add_short_product(vec sum, vec x, vec w)
{
#if (LANES == 8 && defined(__AVX2__)) || (LANES == 4 && defined(__SSE2__))
    return v_add_two_products(sum, x, v_pair(w, splat(0.0f)));
#else
    return v_add_product(sum, x, w);
#endif
}

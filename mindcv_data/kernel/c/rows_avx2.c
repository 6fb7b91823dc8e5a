/* The inner loops for x86-64. Only these functions use AVX2, so the module loads on any processor. */
#include "rows.h"

#ifdef __x86_64__
#include <cpuid.h>
#include <immintrin.h>
#include <string.h>

#define AVX2 __attribute__((target("avx2,f16c")))
#define INLINE AVX2 static inline __attribute__((always_inline))
#define Z -1 /* a shuffle's index for a zero byte */
#define BOTH_LANES(...) _mm256_setr_epi8(__VA_ARGS__, __VA_ARGS__)

enum { STREAMED_FLOATS = 1 << 14 }; /* planes this large make a batch that no cache holds */

INLINE __m256i load(const void *from) { return _mm256_loadu_si256(from); }

INLINE __m256i everywhere(const uint8_t *from) { return _mm256_broadcastq_epi64(_mm_loadl_epi64((const void *)from)); }

INLINE __m256i eight_bytes_each(const uint8_t *a, const uint8_t *b, const uint8_t *c, const uint8_t *d) {
    return _mm256_blend_epi32(_mm256_blend_epi32(everywhere(a), everywhere(b), 0x0C),
                              _mm256_blend_epi32(everywhere(c), everywhere(d), 0xC0), 0xF0);
}

INLINE __m256i add_products(__m256i sums, __m256i values, __m256i weights) {
    return _mm256_add_epi32(sums, _mm256_madd_epi16(values, weights));
}

INLINE __m256i shifted(__m256i sums, Rounding how) {
    const __m256i shift = _mm256_set1_epi32(how.shift);
    if (how.to_even)
        sums = _mm256_add_epi32(sums, _mm256_and_si256(_mm256_srav_epi32(sums, shift), _mm256_set1_epi32(1)));
    return _mm256_srav_epi32(_mm256_add_epi32(sums, _mm256_set1_epi32(how.bias)), shift);
}

/* Eight sums of `a` and eight of `b`, rounded, as the two halves of the result. */
INLINE __m256i narrowed(__m256i a, __m256i b, Rounding how) {
    const __m256i both = _mm256_permute4x64_epi64(_mm256_packs_epi32(shifted(a, how), shifted(b, how)), 0xD8);
    return _mm256_min_epi16(_mm256_max_epi16(both, _mm256_set1_epi16(how.low)), _mm256_set1_epi16(how.high));
}

INLINE void store_bytes(uint8_t *out, __m256i words) {
    _mm_storeu_si128((void *)out, _mm_packus_epi16(_mm256_castsi256_si128(words), _mm256_extracti128_si256(words, 1)));
}

INLINE void across_pairs(const uint8_t *rgb, const int32_t *offsets, const int16_t *weights, int pairs,
                         Rounding rounding, int16_t *out, int count) {
    const __m256i reds_greens = BOTH_LANES(0, Z, 3, Z, 8, Z, 11, Z, 1, Z, 4, Z, 9, Z, 12, Z);
    const __m256i blues = BOTH_LANES(2, Z, 5, Z, 10, Z, 13, Z, 2, Z, 5, Z, 10, Z, 13, Z);
    for (int x = 0; x < count; x += LANES) {
        const int32_t *at = offsets + x;
        __m256i red = _mm256_setzero_si256(), green = red, blue = red;
        for (int pair = 0; pair < pairs; pair++) {
            const uint8_t *taps = rgb + 6 * pair;
            const __m256i a = eight_bytes_each(taps + at[0], taps + at[1], taps + at[4], taps + at[5]);
            const __m256i b = eight_bytes_each(taps + at[2], taps + at[3], taps + at[6], taps + at[7]);
            const __m256i c = _mm256_shuffle_epi8(a, reds_greens), d = _mm256_shuffle_epi8(b, reds_greens);
            const __m256i e = _mm256_shuffle_epi8(a, blues), f = _mm256_shuffle_epi8(b, blues);
            const __m256i two = load(weights + 2 * ((size_t)pair * count + x));
            red = add_products(red, _mm256_unpacklo_epi64(c, d), two);
            green = add_products(green, _mm256_unpackhi_epi64(c, d), two);
            blue = add_products(blue, _mm256_blend_epi32(e, f, 0xCC), two);
        }
        _mm256_storeu2_m128i((void *)(out + count + x), (void *)(out + x), narrowed(red, green, rounding));
        _mm_storeu_si128((void *)(out + 2 * count + x), _mm256_castsi256_si128(narrowed(blue, blue, rounding)));
    }
}

AVX2 static void across(const uint8_t *rgb, const int32_t *offsets, const int16_t *weights, int pairs,
                        Rounding rounding, int16_t *out, int count) {
    if (pairs == 1) /* the usual numbers get unrolled copies */
        across_pairs(rgb, offsets, weights, 1, rounding, out, count);
    else if (pairs == 2)
        across_pairs(rgb, offsets, weights, 2, rounding, out, count);
    else
        across_pairs(rgb, offsets, weights, pairs, rounding, out, count);
}

AVX2 static void down(const int16_t *const *rows, size_t at, const int16_t *weights, int pairs, Rounding rounding,
                      uint8_t *out, int count) {
    int x = 0;
    for (; x + 16 <= count; x += 16) {
        __m256i low = _mm256_setzero_si256(), high = low;
        for (int tap = 0; tap < 2 * pairs; tap += 2) {
            int32_t two;
            memcpy(&two, weights + tap, sizeof two);
            const __m256i a = load(rows[tap] + at + x), b = load(rows[tap + 1] + at + x);
            low = add_products(low, _mm256_unpacklo_epi16(a, b), _mm256_set1_epi32(two));
            high = add_products(high, _mm256_unpackhi_epi16(a, b), _mm256_set1_epi32(two));
        }
        store_bytes(out + x, _mm256_packs_epi32(shifted(low, rounding), shifted(high, rounding)));
    }
    if (x < count)
        portable_rows.down(rows, at + x, weights, pairs, rounding, out + x, count - x);
}

AVX2 static void down_bilinear(const int16_t *above, const int16_t *below, const int16_t *weights, uint8_t *out,
                               int count) {
    const __m256i upper = _mm256_set1_epi16(weights[0]), lower = _mm256_set1_epi16(weights[1]);
    int x = 0;
    for (; x + 16 <= count; x += 16) {
        const __m256i sums =
            _mm256_add_epi16(_mm256_mulhi_epi16(load(above + x), upper), _mm256_mulhi_epi16(load(below + x), lower));
        store_bytes(out + x, _mm256_srai_epi16(_mm256_add_epi16(sums, _mm256_set1_epi16(2)), 2));
    }
    if (x < count)
        portable_rows.down_bilinear(above + x, below + x, weights, out + x, count - x);
}

AVX2 static void warp(const uint8_t *rgb, size_t stride, const int32_t *offsets, const int32_t *phases,
                      const int16_t (*weights)[16], uint8_t *out, int count) {
    const __m256i left = BOTH_LANES(0, Z, 3, Z, 1, Z, 4, Z, 2, Z, 5, Z, Z, Z, Z, Z);
    const __m256i right = BOTH_LANES(6, Z, 9, Z, 7, Z, 10, Z, 8, Z, 11, Z, Z, Z, Z, Z);
    for (int x = 0; x < count; x++) {
        const uint8_t *taps = rgb + offsets[x];
        const __m256i all = load(weights[phases[x]]); /* rows 0 and 1 in one lane, 2 and 3 in the other */
        const __m256i even = _mm256_loadu2_m128i((const void *)(taps + 2 * stride), (const void *)taps);
        const __m256i odd = _mm256_loadu2_m128i((const void *)(taps + 3 * stride), (const void *)(taps + stride));
        __m256i sums = _mm256_set1_epi32(1 << (WARP_BITS - 2));
        sums = add_products(sums, _mm256_shuffle_epi8(even, left), _mm256_shuffle_epi32(all, 0x00));
        sums = add_products(sums, _mm256_shuffle_epi8(even, right), _mm256_shuffle_epi32(all, 0x55));
        sums = add_products(sums, _mm256_shuffle_epi8(odd, left), _mm256_shuffle_epi32(all, 0xAA));
        sums = add_products(sums, _mm256_shuffle_epi8(odd, right), _mm256_shuffle_epi32(all, 0xFF));
        __m128i pixel = _mm_add_epi32(_mm256_castsi256_si128(sums), _mm256_extracti128_si256(sums, 1));
        pixel = _mm_srai_epi32(pixel, WARP_BITS);
        pixel = _mm_packs_epi32(pixel, pixel);
        const int32_t bytes = _mm_cvtsi128_si32(_mm_packus_epi16(pixel, pixel));
        memcpy(out + 3 * x, &bytes, sizeof bytes);
    }
}

INLINE __m256 normalized(const uint8_t *bytes, float shift, float scale) {
    const __m256 values = _mm256_cvtepi32_ps(_mm256_cvtepu8_epi32(_mm_loadl_epi64((const void *)bytes)));
    return _mm256_mul_ps(_mm256_sub_ps(values, _mm256_set1_ps(shift)), _mm256_set1_ps(scale));
}

AVX2 static void to_floats(const uint8_t *bytes, float shift, float scale, float *out, size_t count) {
    size_t x = 0;
    if (count >= STREAMED_FLOATS) { /* past the cache, which saves reading the lines that are overwritten */
        x = -(uintptr_t)out % 32 / sizeof *out;
        portable_rows.to_floats(bytes, shift, scale, out, x);
        for (; x + 8 <= count; x += 8)
            _mm256_stream_ps(out + x, normalized(bytes + x, shift, scale));
        _mm_sfence();
    }
    for (; x + 8 <= count; x += 8)
        _mm256_storeu_ps(out + x, normalized(bytes + x, shift, scale));
    portable_rows.to_floats(bytes + x, shift, scale, out + x, count - x);
}

AVX2 static void to_halves(const uint8_t *bytes, float shift, float scale, uint16_t *out, size_t count) {
    size_t x = 0;
    for (; x + 8 <= count; x += 8)
        _mm_storeu_si128((void *)(out + x), _mm256_cvtps_ph(normalized(bytes + x, shift, scale), 0));
    portable_rows.to_halves(bytes + x, shift, scale, out + x, count - x);
}

PLAIN_ROWS(AVX2)

const Rows *vector_rows(void) {
    static const Rows rows = {"AVX2", across, down, down_bilinear, warp, to_floats, to_halves, split, join, mirror};
    unsigned a, b, c, d;
    return __builtin_cpu_supports("avx2") && __get_cpuid(1, &a, &b, &c, &d) && c & bit_F16C ? &rows : NULL;
}
#endif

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
    if (__builtin_constant_p(how.low) && how.low == INT16_MIN && how.high == INT16_MAX)
        return both;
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
    if (pairs == 1 && rounding.shift == BILINEAR_ACROSS.shift) /* the usual cases get copies of their own */
        across_pairs(rgb, offsets, weights, 1, BILINEAR_ACROSS, out, count);
    else if (pairs == 1)
        across_pairs(rgb, offsets, weights, 1, rounding, out, count);
    else if (pairs == 2 && rounding.shift == BICUBIC_ACROSS.shift)
        across_pairs(rgb, offsets, weights, 2, BICUBIC_ACROSS, out, count);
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

INLINE __m256i between_rows(const int16_t *above, const int16_t *below, __m256i upper, __m256i lower) {
    const __m256i sums =
        _mm256_add_epi16(_mm256_mulhi_epi16(load(above), upper), _mm256_mulhi_epi16(load(below), lower));
    return _mm256_mulhrs_epi16(sums, _mm256_set1_epi16(1 << 13)); /* (sums + 2) >> 2 */
}

AVX2 static void down_bilinear(const int16_t *above, const int16_t *below, const int16_t *weights, uint8_t *out,
                               int count) {
    const __m256i upper = _mm256_set1_epi16(weights[0]), lower = _mm256_set1_epi16(weights[1]);
    int x = 0;
    for (; x + 32 <= count; x += 32) {
        const __m256i first = between_rows(above + x, below + x, upper, lower);
        const __m256i second = between_rows(above + x + 16, below + x + 16, upper, lower);
        _mm256_storeu_si256((void *)(out + x), _mm256_permute4x64_epi64(_mm256_packus_epi16(first, second), 0xD8));
    }
    for (; x + 16 <= count; x += 16)
        store_bytes(out + x, between_rows(above + x, below + x, upper, lower));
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

INLINE __m256i two_weights(int first, int second) {
    return _mm256_set1_epi32((int32_t)((uint32_t)second << 16 | (uint16_t)first));
}

INLINE __m256i weighted(const __m256i in[4], int output, int pair) {
    return _mm256_madd_epi16(in[pair], two_weights(COSINES[output][2 * pair], COSINES[output][2 * pair + 1]));
}

/* Eight transforms side by side. Each of `out` has two outputs, for four transforms in each half. */
INLINE void dct_pass(const __m256i in[4], int32_t bias, int shift, __m256i out[4]) {
    __m256i even[4], sums[8];
    for (int n = 0; n < 2; n++) {
        const __m256i outer = _mm256_add_epi32(weighted(in, n, 0), _mm256_set1_epi32(bias));
        even[n] = _mm256_add_epi32(outer, weighted(in, n, 1));
        even[3 - n] = _mm256_sub_epi32(outer, weighted(in, n, 1));
    }
    for (int n = 0; n < 4; n++) {
        const __m256i odd = _mm256_add_epi32(weighted(in, n, 2), weighted(in, n, 3));
        sums[n] = _mm256_srai_epi32(_mm256_add_epi32(even[n], odd), shift);
        sums[7 - n] = _mm256_srai_epi32(_mm256_sub_epi32(even[n], odd), shift);
    }
    for (int n = 0; n < 4; n++)
        out[n] = _mm256_packs_epi32(sums[2 * n], sums[2 * n + 1]);
}

/* From the first pass's rows to pairs of columns. */
INLINE void transpose_pairs(const __m256i rows[4], __m256i columns[4]) {
    const __m256 upper[] = {(__m256)rows[0], (__m256)rows[1]};
    const __m256 lower[] = {(__m256)rows[2], (__m256)rows[3]};
    const __m256i upper_first = (__m256i)_mm256_shuffle_ps(upper[0], upper[1], 0x88);
    const __m256i upper_second = (__m256i)_mm256_shuffle_ps(upper[0], upper[1], 0xDD);
    const __m256i lower_first = (__m256i)_mm256_shuffle_ps(lower[0], lower[1], 0x88);
    const __m256i lower_second = (__m256i)_mm256_shuffle_ps(lower[0], lower[1], 0xDD);
    columns[0] = _mm256_permute2x128_si256(upper_first, lower_first, 0x20);
    columns[1] = _mm256_permute2x128_si256(upper_second, lower_second, 0x20);
    columns[2] = _mm256_permute2x128_si256(upper_first, lower_first, 0x31);
    columns[3] = _mm256_permute2x128_si256(upper_second, lower_second, 0x31);
}

INLINE void store_two_rows(__m128i both, uint8_t *out, size_t stride) {
    _mm_storel_epi64((void *)out, both);
    _mm_storeh_pi((void *)(out + stride), (__m128)both);
}

INLINE void store_columns(const __m256i columns[4], uint8_t *out, size_t stride) {
    const __m256i by_rows = BOTH_LANES(0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15);
    const __m256i left = _mm256_shuffle_epi8(_mm256_packus_epi16(columns[0], columns[1]), by_rows);
    const __m256i right = _mm256_shuffle_epi8(_mm256_packus_epi16(columns[2], columns[3]), by_rows);
    const __m256i rows[] = {_mm256_unpacklo_epi32(left, right), _mm256_unpackhi_epi32(left, right)};
    for (int n = 0; n < 2; n++) {
        store_two_rows(_mm256_castsi256_si128(rows[n]), out + 2 * n * stride, stride);
        store_two_rows(_mm256_extracti128_si256(rows[n], 1), out + (4 + 2 * n) * stride, stride);
    }
}

AVX2 static bool inverse_dct(const Blocks *all, const Squares *squares) {
    const int16_t *steps = all->steps;
    const size_t stride = squares->stride;
    __m256i sizes = _mm256_setzero_si256();
    for (int number = 0; number < all->count; number++) {
        int16_t *block = all->first + number * all->apart;
        uint8_t *out = squares->first + number * squares->apart;
        __m256i in[4], done[4];
        for (int n = 0; n < 4; n++) {
            in[n] = _mm256_mullo_epi16(load(block + 16 * n), load(steps + 16 * n));
            _mm256_storeu_si256((void *)(block + 16 * n), _mm256_setzero_si256());
        }
        dct_pass(in, 1 << (FIRST_PASS_SHIFT - 1), FIRST_PASS_SHIFT, done);
        for (int n = 0; n < 4; n++)
            sizes = _mm256_or_si256(sizes, _mm256_abs_epi16(done[n]));
        transpose_pairs(done, in);
        dct_pass(in, (2 * 128 + 1) << (SECOND_PASS_SHIFT - 1), SECOND_PASS_SHIFT, done);
        store_columns(done, out, stride);
    }
    return _mm256_testz_si256(sizes, _mm256_set1_epi16(-FIRST_PASS_LIMIT));
}

INLINE __m256i green_part(__m256i cb_and_cr) {
    const __m256i weights = two_weights(GREEN_BY_CB, GREEN_BY_CR + (1 << 16));
    return _mm256_srai_epi32(add_products(_mm256_set1_epi32(1 << 15), cb_and_cr, weights), 16);
}

/* Of 16 pixels, whose chroma is centred on zero. */
INLINE void colours(__m256i luma, __m256i cb, __m256i cr, __m256i rgb[3]) {
    const __m256i red = _mm256_mulhrs_epi16(cr, _mm256_set1_epi16(RED_FRACTION));
    const __m256i blue = _mm256_mulhrs_epi16(cb, _mm256_set1_epi16(BLUE_FRACTION));
    const __m256i green =
        _mm256_packs_epi32(green_part(_mm256_unpacklo_epi16(cb, cr)), green_part(_mm256_unpackhi_epi16(cb, cr)));
    rgb[0] = _mm256_add_epi16(_mm256_add_epi16(luma, cr), red);
    rgb[1] = _mm256_add_epi16(_mm256_sub_epi16(luma, cr), green);
    rgb[2] = _mm256_add_epi16(_mm256_add_epi16(luma, cb), blue);
}

INLINE __m256i low_words(__m256i bytes, short centre) {
    return _mm256_sub_epi16(_mm256_unpacklo_epi8(bytes, _mm256_setzero_si256()), _mm256_set1_epi16(centre));
}

INLINE __m256i high_words(__m256i bytes, short centre) {
    return _mm256_sub_epi16(_mm256_unpackhi_epi8(bytes, _mm256_setzero_si256()), _mm256_set1_epi16(centre));
}

AVX2 static void to_rgb(const uint8_t *luma, const uint8_t *cb, const uint8_t *cr, uint8_t *rgb, size_t count) {
    /* For each third of 16 pixels' bytes, where each channel goes. */
    const __m256i places[3][3] = {
        {BOTH_LANES(0, Z, Z, 1, Z, Z, 2, Z, Z, 3, Z, Z, 4, Z, Z, 5),
         BOTH_LANES(Z, 0, Z, Z, 1, Z, Z, 2, Z, Z, 3, Z, Z, 4, Z, Z),
         BOTH_LANES(Z, Z, 0, Z, Z, 1, Z, Z, 2, Z, Z, 3, Z, Z, 4, Z)},
        {BOTH_LANES(Z, Z, 6, Z, Z, 7, Z, Z, 8, Z, Z, 9, Z, Z, 10, Z),
         BOTH_LANES(5, Z, Z, 6, Z, Z, 7, Z, Z, 8, Z, Z, 9, Z, Z, 10),
         BOTH_LANES(Z, 5, Z, Z, 6, Z, Z, 7, Z, Z, 8, Z, Z, 9, Z, Z)},
        {BOTH_LANES(Z, 11, Z, Z, 12, Z, Z, 13, Z, Z, 14, Z, Z, 15, Z, Z),
         BOTH_LANES(Z, Z, 11, Z, Z, 12, Z, Z, 13, Z, Z, 14, Z, Z, 15, Z),
         BOTH_LANES(10, Z, Z, 11, Z, Z, 12, Z, Z, 13, Z, Z, 14, Z, Z, 15)},
    };
    for (size_t x = 0; x < count; x += COLOUR_LANES, rgb += 3 * COLOUR_LANES) {
        const __m256i in[] = {load(luma + x), load(cb + x), load(cr + x)};
        __m256i low[3], high[3];
        colours(low_words(in[0], 0), low_words(in[1], 128), low_words(in[2], 128), low);
        colours(high_words(in[0], 0), high_words(in[1], 128), high_words(in[2], 128), high);
        for (int third = 0; third < 3; third++) {
            __m256i bytes = _mm256_setzero_si256();
            for (int channel = 0; channel < 3; channel++) {
                const __m256i levels = _mm256_packus_epi16(low[channel], high[channel]);
                bytes = _mm256_or_si256(bytes, _mm256_shuffle_epi8(levels, places[third][channel]));
            }
            _mm256_storeu2_m128i((void *)(rgb + 48 + 16 * third), (void *)(rgb + 16 * third), bytes);
        }
    }
}

PLAIN_ROWS(AVX2)

const Rows *vector_rows(void) {
    static const Rows rows = {"AVX2", ALL_ROWS};
    unsigned a, b, c, d;
    return __builtin_cpu_supports("avx2") && __get_cpuid(1, &a, &b, &c, &d) && c & bit_F16C ? &rows : NULL;
}
#endif

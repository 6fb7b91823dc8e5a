/* The inner loops for 64-bit Arm. */
#include "rows.h"

#ifdef __aarch64__
#include <arm_neon.h>
#include <string.h>
#ifdef __linux__
#include <sys/auxv.h>
#endif

typedef struct {
    int32x4_t low, high;
} Sums; /* of eight pixels */

static inline int16x8_t widened(uint8x8_t bytes) { return vreinterpretq_s16_u16(vmovl_u8(bytes)); }

static inline Sums add_products(Sums sums, int16x8_t values, int16x8_t weights) {
    return (Sums){vmlal_s16(sums.low, vget_low_s16(values), vget_low_s16(weights)),
                  vmlal_high_s16(sums.high, values, weights)};
}

static inline int16x4_t shifted(int32x4_t sums, Rounding how) {
    const int32x4_t shift = vdupq_n_s32(-how.shift), odd = vandq_s32(vshlq_s32(sums, shift), vdupq_n_s32(how.to_even));
    return vqmovn_s32(vshlq_s32(vaddq_s32(vaddq_s32(sums, odd), vdupq_n_s32(how.bias)), shift));
}

static inline int16x8_t narrowed(Sums sums, Rounding how) {
    const int16x8_t both = vcombine_s16(shifted(sums.low, how), shifted(sums.high, how));
    return vminq_s16(vmaxq_s16(both, vdupq_n_s16(how.low)), vdupq_n_s16(how.high));
}

static void across(const uint8_t *rgb, const int32_t *offsets, const int16_t *weights, int pairs, Rounding rounding,
                   int16_t *out, int count) {
    const uint8x16_t reds = {0, 8, 16, 24, 32, 40, 48, 56, 3, 11, 19, 27, 35, 43, 51, 59}; /* left taps, then right */
    for (int x = 0; x < count; x += LANES) {
        Sums sums[3] = {0};
        for (int pair = 0; pair < pairs; pair++) {
            const uint8_t *taps = rgb + 6 * pair;
            const int16x8x2_t two = vld2q_s16(weights + 2 * ((size_t)pair * count + x));
            uint8x16x4_t bytes;
            for (int n = 0; n < 4; n++)
                bytes.val[n] = vcombine_u8(vld1_u8(taps + offsets[x + 2 * n]), vld1_u8(taps + offsets[x + 2 * n + 1]));
            for (uint8_t channel = 0; channel < 3; channel++) {
                const uint8x16_t values = vqtbl4q_u8(bytes, vaddq_u8(reds, vdupq_n_u8(channel)));
                sums[channel] = add_products(sums[channel], widened(vget_low_u8(values)), two.val[0]);
                sums[channel] = add_products(sums[channel], widened(vget_high_u8(values)), two.val[1]);
            }
        }
        for (int channel = 0; channel < 3; channel++)
            vst1q_s16(out + channel * count + x, narrowed(sums[channel], rounding));
    }
}

static void down(const int16_t *const *rows, size_t at, const int16_t *weights, int pairs, Rounding rounding,
                 uint8_t *out, int count) {
    int x = 0;
    for (; x + 8 <= count; x += 8) {
        Sums sums = {0};
        for (int tap = 0; tap < 2 * pairs; tap++)
            sums = add_products(sums, vld1q_s16(rows[tap] + at + x), vdupq_n_s16(weights[tap]));
        vst1_u8(out + x, vqmovun_s16(narrowed(sums, rounding)));
    }
    portable_rows.down(rows, at + x, weights, pairs, rounding, out + x, count - x);
}

static inline int16x8_t high_product(const int16_t *values, int16_t weight) {
    return vshrq_n_s16(vqdmulhq_n_s16(vld1q_s16(values), weight), 1); /* the instruction doubles */
}

static void down_bilinear(const int16_t *above, const int16_t *below, const int16_t *weights, uint8_t *out, int count) {
    int x = 0;
    for (; x + 8 <= count; x += 8) {
        const int16x8_t sums = vaddq_s16(high_product(above + x, weights[0]), high_product(below + x, weights[1]));
        vst1_u8(out + x, vqrshrun_n_s16(sums, 2));
    }
    portable_rows.down_bilinear(above + x, below + x, weights, out + x, count - x);
}

static void warp(const uint8_t *rgb, size_t stride, const int32_t *offsets, const int32_t *phases,
                 const int16_t (*weights)[16], uint8_t *out, int count) {
    const uint8x16_t spread = {0, 1, 2, 255, 3, 4, 5, 255, 6, 7, 8, 255, 9, 10, 11, 255};
    for (int x = 0; x < count; x++) {
        int32x4_t sums = vdupq_n_s32(0);
        for (int row = 0; row < 4; row++) {
            const uint8x16_t taps = vqtbl1q_u8(vld1q_u8(rgb + offsets[x] + row * stride), spread);
            const int16x8_t left = widened(vget_low_u8(taps)), right = widened(vget_high_u8(taps));
            const int16x4_t four = vld1_s16(weights[phases[x]] + 4 * row);
            sums = vmlal_high_lane_s16(vmlal_lane_s16(sums, vget_low_s16(left), four, 0), left, four, 1);
            sums = vmlal_high_lane_s16(vmlal_lane_s16(sums, vget_low_s16(right), four, 2), right, four, 3);
        }
        const int16x4_t pixel = vqrshrn_n_s32(sums, WARP_BITS);
        const uint8x8_t bytes = vqmovun_s16(vcombine_s16(pixel, pixel));
        memcpy(out + 3 * x, &bytes, 4);
    }
}

static inline float32x4x2_t normalized(const uint8_t *bytes, float shift, float scale) {
    const uint16x8_t words = vmovl_u8(vld1_u8(bytes));
    const float32x4_t low = vcvtq_f32_u32(vmovl_u16(vget_low_u16(words))), high = vcvtq_f32_u32(vmovl_high_u16(words));
    return (float32x4x2_t){{(low - shift) * scale, (high - shift) * scale}};
}

static void to_floats(const uint8_t *bytes, float shift, float scale, float *out, size_t count) {
    size_t x = 0;
    for (; x + 8 <= count; x += 8) {
        const float32x4x2_t values = normalized(bytes + x, shift, scale);
        vst1q_f32(out + x, values.val[0]);
        vst1q_f32(out + x + 4, values.val[1]);
    }
    portable_rows.to_floats(bytes + x, shift, scale, out + x, count - x);
}

static void to_halves(const uint8_t *bytes, float shift, float scale, uint16_t *out, size_t count) {
    size_t x = 0;
    for (; x + 8 <= count; x += 8) {
        const float32x4x2_t values = normalized(bytes + x, shift, scale);
        vst1q_u16(out + x, vreinterpretq_u16_f16(vcvt_high_f16_f32(vcvt_f16_f32(values.val[0]), values.val[1])));
    }
    portable_rows.to_halves(bytes + x, shift, scale, out + x, count - x);
}

static inline Sums weighted(Sums sums, const int16x8_t in[8], int output, int first, int count) {
    for (int input = first; input < first + count; input++)
        sums = add_products(sums, in[input], vdupq_n_s16(COSINES[output][input]));
    return sums;
}

static inline int16x8_t descaled(int32x4_t low, int32x4_t high, int shift) {
    const int32x4_t by = vdupq_n_s32(-shift);
    return vcombine_s16(vqmovn_s32(vrshlq_s32(low, by)), vqmovn_s32(vrshlq_s32(high, by)));
}

/* Eight transforms side by side. */
static inline __attribute__((always_inline)) void dct_pass(const int16x8_t in[8], int shift, int16x8_t out[8]) {
    const Sums zero = {0};
    Sums even[4];
    for (int n = 0; n < 2; n++) {
        const Sums outer = weighted(zero, in, n, 0, 2);
        const Sums inner = weighted(zero, in, n, 2, 2);
        even[n] = (Sums){outer.low + inner.low, outer.high + inner.high};
        even[3 - n] = (Sums){outer.low - inner.low, outer.high - inner.high};
    }
    for (int n = 0; n < 4; n++) {
        const Sums odd = weighted(zero, in, n, 4, 4);
        out[n] = descaled(even[n].low + odd.low, even[n].high + odd.high, shift);
        out[7 - n] = descaled(even[n].low - odd.low, even[n].high - odd.high, shift);
    }
}

/* Three rounds of interleaving the first four rows with the last four. */
static inline __attribute__((always_inline)) void transpose(int16x8_t rows[8]) {
    for (int round = 0; round < 3; round++) {
        int16x8_t mixed[8];
        for (int n = 0; n < 4; n++) {
            mixed[2 * n] = vzip1q_s16(rows[n], rows[4 + n]);
            mixed[2 * n + 1] = vzip2q_s16(rows[n], rows[4 + n]);
        }
        for (int n = 0; n < 8; n++)
            rows[n] = mixed[n];
    }
}

static bool inverse_dct(const Blocks *all, const Squares *squares) {
    const int16_t *steps = all->steps;
    const size_t stride = squares->stride;
    int16x8_t largest = vdupq_n_s16(0);
    for (int number = 0; number < all->count; number++) {
        int16_t *block = all->first + number * all->apart;
        uint8_t *out = squares->first + number * squares->apart;
        int16x8_t in[8], between[8], done[8];
        for (int pair = 0; pair < 4; pair++) {
            const uint16x8x2_t values = vld2q_u16((const uint16_t *)block + 16 * pair);
            const uint16x8x2_t factors = vld2q_u16((const uint16_t *)steps + 16 * pair);
            for (int n = 0; n < 2; n++)
                in[2 * pair + n] = vreinterpretq_s16_u16(vmulq_u16(values.val[n], factors.val[n]));
        }
        memset(block, 0, BLOCK * sizeof *block);
        dct_pass(in, FIRST_PASS_SHIFT, between);
        for (int n = 0; n < 8; n++)
            largest = vmaxq_s16(largest, vqabsq_s16(between[n]));
        transpose(between);
        dct_pass(between, SECOND_PASS_SHIFT, done);
        transpose(done);
        for (int y = 0; y < 8; y++)
            vst1_u8(out + y * stride, vqmovun_s16(vaddq_s16(done[y], vdupq_n_s16(128))));
    }
    return vmaxvq_s16(largest) < FIRST_PASS_LIMIT;
}

static void to_rgb(const uint8_t *luma, const uint8_t *cb, const uint8_t *cr, uint8_t *rgb, size_t count) {
    for (size_t x = 0; x < count; x += 8) {
        const int16x8_t level = widened(vld1_u8(luma + x));
        const int16x8_t blue = widened(vld1_u8(cb + x)) - 128;
        const int16x8_t red = widened(vld1_u8(cr + x)) - 128;
        Sums green = add_products((Sums){0}, blue, vdupq_n_s16(GREEN_BY_CB));
        green = add_products(green, red, vdupq_n_s16(GREEN_BY_CR + (1 << 16)));
        const uint8x8x3_t pixels = {{
            vqmovun_s16(level + red + vqrdmulhq_n_s16(red, RED_FRACTION)),
            vqmovun_s16(level - red + vcombine_s16(vrshrn_n_s32(green.low, 16), vrshrn_n_s32(green.high, 16))),
            vqmovun_s16(level + blue + vqrdmulhq_n_s16(blue, BLUE_FRACTION)),
        }};
        vst3_u8(rgb + 3 * x, pixels);
    }
}

PLAIN_ROWS()

const Rows *vector_rows(void) {
    static const Rows rows = {"NEON", ALL_ROWS};
#ifdef __linux__
    if (!(getauxval(AT_HWCAP) & HWCAP_ASIMD))
        return NULL;
#endif
    return &rows;
}
#endif

/* The inner loops in plain C. They define what the vector ones must give. */
#include <string.h>

#include "rows.h"

static int rounded(int32_t sum, Rounding how) {
    return clamp((sum + how.bias + (sum >> how.shift & how.to_even)) >> how.shift, how.low, how.high);
}

static void across(const uint8_t *rgb, const int32_t *offsets, const int16_t *weights, int pairs, Rounding rounding,
                   int16_t *out, int count) {
    for (int x = 0; x < count; x++) {
        int32_t sums[3] = {0};
        for (int pair = 0; pair < pairs; pair++) {
            const uint8_t *taps = rgb + offsets[x] + 6 * pair;
            const int16_t *two = weights + 2 * ((size_t)pair * count + x);
            for (int channel = 0; channel < 3; channel++)
                sums[channel] += taps[channel] * two[0] + taps[3 + channel] * two[1];
        }
        for (int channel = 0; channel < 3; channel++)
            out[channel * count + x] = (int16_t)rounded(sums[channel], rounding);
    }
}

static void down(const int16_t *const *rows, size_t at, const int16_t *weights, int pairs, Rounding rounding,
                 uint8_t *out, int count) {
    for (int x = 0; x < count; x++) {
        int32_t sum = 0;
        for (int tap = 0; tap < 2 * pairs; tap++)
            sum += rows[tap][at + x] * weights[tap];
        out[x] = (uint8_t)rounded(sum, rounding);
    }
}

static void down_bilinear(const int16_t *above, const int16_t *below, const int16_t *weights, uint8_t *out, int count) {
    const int16_t upper = weights[0], lower = weights[1];
    for (int x = 0; x < count; x++)
        out[x] = (uint8_t)(((above[x] * upper >> 16) + (below[x] * lower >> 16) + 2) >> 2);
}

static void warp(const uint8_t *rgb, size_t stride, const int32_t *offsets, const int32_t *phases,
                 const int16_t (*weights)[16], uint8_t *out, int count) {
    for (int x = 0; x < count; x++)
        for (int channel = 0; channel < 3; channel++) {
            int32_t sum = 1 << (WARP_BITS - 1);
            for (int tap = 0; tap < 16; tap++)
                sum += rgb[offsets[x] + tap / 4 * stride + tap % 4 * 3 + channel] * weights[phases[x]][tap];
            out[3 * x + channel] = (uint8_t)clamp(sum >> WARP_BITS, 0, 255);
        }
}

static void to_floats(const uint8_t *bytes, float shift, float scale, float *out, size_t count) {
    for (size_t x = 0; x < count; x++)
        out[x] = (bytes[x] - shift) * scale;
}

/* To the nearest half float, and to the even one in a tie. */
static uint16_t half(float value) {
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    const uint32_t sign = bits >> 16 & 0x8000, size = bits & 0x7FFFFFFF;
    if (size >= 0x47800000) /* 65536 or more, or no number */
        return (uint16_t)(sign | (size > 0x7F800000 ? 0x7E00 : 0x7C00));
    if (size >= 0x38800000)
        return (uint16_t)(sign | (size - 0x38000000 + 0xFFF + (size >> 13 & 1)) >> 13);
    value = (sign ? -value : value) + 0.5f; /* the addition rounds a subnormal half into the low bits */
    memcpy(&bits, &value, sizeof bits);
    return (uint16_t)(sign | (bits - 0x3F000000));
}

static void to_halves(const uint8_t *bytes, float shift, float scale, uint16_t *out, size_t count) {
    for (size_t x = 0; x < count; x++)
        out[x] = half((bytes[x] - shift) * scale);
}

const uint8_t ZIGZAG_PLACES[256] = {
    0,  8,  32, 16, 40, 4,  10, 36, 24, 33, 1,  41, 20, 42, 2,  12, 34, 26, 37, 9,  48, 17,
    56, 5,  43, 18, 44, 6,  14, 38, 28, 35, 11, 52, 25, 49, 57, 21, 58, 3,  45, 22, 46, 30,
    39, 13, 50, 27, 53, 59, 19, 60, 7,  47, 15, 54, 29, 51, 61, 23, 62, 31, 55, 63, [BLOCK ... 255] = BLOCK,
};

/* Eight transforms side by side. No sum can overflow, since an output's weights add up to less than 2^16. */
static inline void dct_pass(int16_t in[8][8], int shift, int32_t out[8][8]) {
    for (int n = 0; n < 4; n++)
        for (int lane = 0; lane < 8; lane++) {
            int32_t even = 1 << (shift - 1);
            int32_t odd = 0;
            for (int input = 0; input < 4; input++) {
                even += in[input][lane] * COSINES[n][input];
                odd += in[4 + input][lane] * COSINES[n][4 + input];
            }
            out[n][lane] = (even + odd) >> shift;
            out[7 - n][lane] = (even - odd) >> shift;
        }
}

static bool inverse_dct(const Blocks *all, const Squares *squares) {
    const int16_t *steps = all->steps;
    const size_t stride = squares->stride;
    bool overflows = false;
    for (int number = 0; number < all->count; number++) {
        int16_t *block = all->first + number * all->apart;
        uint8_t *out = squares->first + number * squares->apart;
        int16_t in[8][8];
        int32_t sums[8][8];
        for (int place = 0; place < BLOCK; place++)
            in[place / 16 * 2 + place % 2][place / 2 % 8] = (int16_t)(block[place] * steps[place]);
        memset(block, 0, BLOCK * sizeof *block);
        dct_pass(in, FIRST_PASS_SHIFT, sums);
        for (int y = 0; y < 8; y++)
            for (int x = 0; x < 8; x++) {
                overflows |= sums[y][x] >= FIRST_PASS_LIMIT || sums[y][x] <= -FIRST_PASS_LIMIT;
                in[x][y] = (int16_t)sums[y][x];
            }
        dct_pass(in, SECOND_PASS_SHIFT, sums);
        for (int y = 0; y < 8; y++)
            for (int x = 0; x < 8; x++)
                out[y * stride + x] = (uint8_t)clamp(sums[x][y] + 128, 0, 255);
    }
    return !overflows;
}

static void to_rgb(const uint8_t *luma, const uint8_t *cb, const uint8_t *cr, uint8_t *restrict rgb, size_t count) {
    for (size_t x = 0; x < count; x++) {
        const int level = (luma[x] << 16) + (1 << 15);
        const int blue = cb[x] - 128;
        const int red = cr[x] - 128;
        rgb[3 * x] = (uint8_t)clamp((level + RED_BY_CR * red) >> 16, 0, 255);
        rgb[3 * x + 1] = (uint8_t)clamp((level + GREEN_BY_CB * blue + GREEN_BY_CR * red) >> 16, 0, 255);
        rgb[3 * x + 2] = (uint8_t)clamp((level + BLUE_BY_CB * blue) >> 16, 0, 255);
    }
}

PLAIN_ROWS()

const Rows portable_rows = {"portable C", ALL_ROWS};

#if !defined(__x86_64__) && !defined(__aarch64__)
const Rows *vector_rows(void) { return NULL; }
#endif

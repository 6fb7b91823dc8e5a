/* The inner loops, each over one row. Every set of them gives the same bits. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
    LANES = 8,       /* `across` makes this many pixels at a time */
    OVERREAD = 16,   /* the bytes that `across` and `warp` may read from a tap on */
    WARP_BITS = 14,  /* of a warp's weights */
};

/* A sum becomes (sum + bias + (sum >> shift & to_even)) >> shift, kept within low and high. */
typedef struct {
    int shift, bias, to_even;
    int16_t low, high;
} Rounding;

typedef struct {
    const char *name;
    /* From RGB to three runs of `count` values; `count` is a multiple of LANES. Pixel x reads pairs of neighbours from
       the byte offsets[x] on, and the two weights of its pair p are at weights[2 * (p * count + x)]. */
    void (*across)(const uint8_t *rgb, const int32_t *offsets, const int16_t *weights, int pairs, Rounding rounding,
                   int16_t *out, int count);
    /* The weighted sum of 2 * `pairs` rows, each read from `at` on. */
    void (*down)(const int16_t *const *rows, size_t at, const int16_t *weights, int pairs, Rounding rounding,
                 uint8_t *out, int count);
    /* The same for two rows, rounded as OpenCV's bilinear resize rounds. */
    void (*down_bilinear)(const int16_t *above, const int16_t *below, const int16_t *weights, uint8_t *out, int count);
    /* Pixel x sums the 4 x 4 pixels at offsets[x], with the 16 weights at phases[x]. It may write one byte more. */
    void (*warp)(const uint8_t *rgb, size_t stride, const int32_t *offsets, const int32_t *phases,
                 const int16_t (*weights)[16], uint8_t *out, int count);
    /* (byte - shift) * scale */
    void (*to_floats)(const uint8_t *bytes, float shift, float scale, float *out, size_t count);
    void (*to_halves)(const uint8_t *bytes, float shift, float scale, uint16_t *out, size_t count);
    void (*split)(const uint8_t *rgb, uint8_t *red, uint8_t *green, uint8_t *blue, size_t count);
    void (*join)(const uint8_t *red, const uint8_t *green, const uint8_t *blue, uint8_t *rgb, size_t count);
    void (*mirror)(const uint8_t *bytes, uint8_t *out, size_t count);
} Rows;

extern const Rows portable_rows;
const Rows *vector_rows(void); /* AVX2's or NEON's, or NULL where this processor has neither */

static inline int clamp(int value, int low, int high) { return value < low ? low : value > high ? high : value; }

/* Compilers vectorise these three well, so each set only compiles them for its own instructions. */
#define PLAIN_ROWS(target)                                                                                             \
    target static void split(const uint8_t *restrict rgb, uint8_t *restrict red, uint8_t *restrict green,              \
                             uint8_t *restrict blue, size_t count) {                                                   \
        for (size_t x = 0; x < count; x++)                                                                             \
            red[x] = rgb[3 * x], green[x] = rgb[3 * x + 1], blue[x] = rgb[3 * x + 2];                                  \
    }                                                                                                                  \
    target static void join(const uint8_t *red, const uint8_t *green, const uint8_t *blue, uint8_t *restrict rgb,      \
                            size_t count) {                                                                            \
        for (size_t x = 0; x < count; x++)                                                                             \
            rgb[3 * x] = red[x], rgb[3 * x + 1] = green[x], rgb[3 * x + 2] = blue[x];                                  \
    }                                                                                                                  \
    target static void mirror(const uint8_t *restrict bytes, uint8_t *restrict out, size_t count) {                    \
        for (size_t x = 0; x < count; x++)                                                                             \
            out[x] = bytes[count - 1 - x];                                                                             \
    }

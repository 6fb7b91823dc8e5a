/* The inner loops, each over one row. Every set of them gives the same bits. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
    LANES = 8,       /* `across` makes this many pixels at a time */
    OVERREAD = 16,   /* the bytes that `across` and `warp` may read from a tap on */
    WARP_BITS = 14,  /* of a warp's weights */
    COLOUR_LANES = 32, /* `to_rgb` may read and write this many pixels past its count */
};

/* The inverse DCT is libjpeg's accurate integer one. A block's rows and columns are held in the order 0, 4, 2, 6, 1, 3,
   5, 7, and the rows in pairs, value by value, which is how the vector loops multiply them. */
enum { BLOCK = 64, FIRST_PASS_SHIFT = 11, SECOND_PASS_SHIFT = 18 };
enum { FIRST_PASS_LIMIT = 1 << 14 }; /* from here on, libjpeg-turbo's 16-bit sums may overflow */
extern const uint8_t ZIGZAG_PLACES[256]; /* of each coefficient in the file's order. Past the last, BLOCK */

/* For output n, the weights of the inputs in that order. Output 7 - n has the last four negated. */
static const int16_t COSINES[4][8] = {
    {8192, 8192, 10703, 4433, 11363, 9633, 6437, 2260},
    {8192, -8192, 4433, -10704, 9633, -2259, -11362, -6436},
    {8192, -8192, -4433, 10704, 6437, -11362, 2261, 9633},
    {8192, 8192, -10703, -4433, 2260, -6436, 9633, -11363},
};

/* Some blocks of one component, `apart` values from each other, and their quantisation steps. */
typedef struct {
    int16_t *first;
    size_t apart;
    int count;
    const int16_t *steps;
} Blocks;

/* Where their samples go, `apart` bytes from each other. */
typedef struct {
    uint8_t *first;
    size_t apart, stride;
    int side;
} Squares;

/* From YCbCr, in units of 2^-16. */
enum { RED_BY_CR = 91881, GREEN_BY_CB = -22554, GREEN_BY_CR = -46802, BLUE_BY_CB = 116130 };
/* The fractions of two of those in 2^-15, which round to the same level for every byte. */
enum { RED_FRACTION = 13173, BLUE_FRACTION = 25297 };

/* A sum becomes (sum + bias + (sum >> shift & to_even)) >> shift, kept within low and high. */
typedef struct {
    int shift, bias, to_even;
    int16_t low, high;
} Rounding;

/* Their shifts tell those that `across` is given apart. */
static const Rounding BILINEAR_ACROSS = {4, 0, 0, INT16_MIN, INT16_MAX};
static const Rounding BICUBIC_ACROSS = {5, 1 << 4, 0, INT16_MIN, INT16_MAX};
static const Rounding BICUBIC_DOWN = {17, 1 << 16, 0, 0, 255};
static const Rounding ANTIALIASED = {14, (1 << 13) - 1, 1, 0, 255};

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
    /* To squares of 8 x 8. Leaves the blocks zero. False if a first pass has reached its limit. */
    bool (*inverse_dct)(const Blocks *blocks, const Squares *squares);
    /* 3 * near + far */
    void (*blend_chroma)(const uint8_t *near, const uint8_t *far, int16_t *sums, size_t count);
    /* Two bytes for each of sums[1] to sums[count]: (3 * it + the one before or after + a bias) / 16. */
    void (*widen_chroma)(const int16_t *sums, int16_t left_bias, int16_t right_bias, uint8_t *out, size_t count);
    void (*to_rgb)(const uint8_t *luma, const uint8_t *cb, const uint8_t *cr, uint8_t *rgb, size_t count);
} Rows;

extern const Rows portable_rows;
const Rows *vector_rows(void); /* AVX2's or NEON's, or NULL where this processor has neither */

static inline int clamp(int value, int low, int high) { return value < low ? low : value > high ? high : value; }

/* Compilers vectorise these well, so each set only compiles them for its own instructions. */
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
    }                                                                                                                  \
    target static void blend_chroma(const uint8_t *near, const uint8_t *far, int16_t *restrict sums, size_t count) {   \
        for (size_t x = 0; x < count; x++)                                                                             \
            sums[x] = (int16_t)(3 * near[x] + far[x]);                                                                 \
    }                                                                                                                  \
    target static void widen_chroma(const int16_t *sums, int16_t left_bias, int16_t right_bias, uint8_t *restrict out, \
                                    size_t count) {                                                                    \
        for (size_t x = 0; x < count; x++) {                                                                           \
            out[2 * x] = (uint8_t)((uint16_t)(3 * sums[x + 1] + sums[x] + left_bias) >> 4);                            \
            out[2 * x + 1] = (uint8_t)((uint16_t)(3 * sums[x + 1] + sums[x + 2] + right_bias) >> 4);                   \
        }                                                                                                              \
    }

/* The members of Rows after its name. Every set gives its functions these names. */
#define ALL_ROWS                                                                                                       \
    across, down, down_bilinear, warp, to_floats, to_halves, split, join, mirror, inverse_dct, blend_chroma,           \
        widen_chroma, to_rgb

/* The inverse DCT to squares of 4, 2 or 1, with libjpeg's weights and rounding. */
#include <stdlib.h>
#include <string.h>

#include "jpeg.h"

enum { COEFFICIENT_LIMIT = 1 << 12 }; /* below it, no sum can overflow */
enum { LEVEL_LIMIT = 1 << 9 };         /* from here on, libjpeg's plain C wraps round where it should clamp */

/* As COSINES: each output is the mean of two or of four full-size ones. */
static const int32_t HALF[2][8] = {
    {16384, 0, 15137, -6270, 20995, 7373, -4926, -4176},
    {16384, 0, -15137, 6270, 8697, -17799, 11893, -1730},
};
static const int32_t QUARTER[1][8] = {{32768, 0, 0, 0, 29692, -10426, 6967, -5906}};

/* `lanes` transforms side by side. */
INLINE void pass(int16_t in[8][8], int lanes, int side, int shift, int32_t out[4][8]) {
    for (int n = 0; n < side / 2; n++) {
        const int32_t *weights = side == 4 ? HALF[n] : QUARTER[n];
        for (int lane = 0; lane < lanes; lane++) {
            int32_t even = 1 << (shift - 1);
            int32_t odd = 0;
            for (int input = 0; input < 4; input++) {
                even += in[input][lane] * weights[input];
                odd += in[4 + input][lane] * weights[4 + input];
            }
            out[n][lane] = (even + odd) >> shift;
            out[side - 1 - n][lane] = (even - odd) >> shift;
        }
    }
}

INLINE bool to_square(const int16_t *block, const int16_t *steps, int side, uint8_t *out, size_t stride) {
    const int more_bits = side == 4 ? 1 : 2;
    int16_t products[BLOCK];
    int16_t in[8][8];
    int32_t sums[4][8];
    uint16_t sizes = 0;
    for (int place = 0; place < BLOCK; place++) {
        products[place] = (int16_t)(block[place] * steps[place]);
        sizes |= (uint16_t)abs(products[place]);
    }
    if (sizes >= COEFFICIENT_LIMIT)
        return false;
    for (int pair = 0; pair < 4; pair++)
        for (int x = 0; x < 8; x++) {
            in[2 * pair][x] = products[16 * pair + 2 * x];
            in[2 * pair + 1][x] = products[16 * pair + 2 * x + 1];
        }
    pass(in, 8, side, FIRST_PASS_SHIFT + more_bits, sums);
    int32_t between = 0;
    for (int y = 0; y < side; y++)
        for (int x = 0; x < 8; x++) {
            between |= abs(sums[y][x]);
            in[x][y] = (int16_t)sums[y][x];
        }
    if (between >= FIRST_PASS_LIMIT)
        return false;
    pass(in, side, side, SECOND_PASS_SHIFT + more_bits, sums);
    int32_t levels = 0;
    for (int y = 0; y < side; y++)
        for (int x = 0; x < side; x++) {
            levels |= abs(sums[x][y]);
            out[y * stride + x] = (uint8_t)clamp(sums[x][y] + 128, 0, 255);
        }
    return levels < LEVEL_LIMIT;
}

/* Leaves the blocks zero. False where libjpeg-turbo's own numbers might overflow. */
FOR_EACH_PROCESSOR("avx2") static bool transform_all(const Blocks *blocks, const Squares *squares) {
    bool fits = true;
    for (int number = 0; fits && number < blocks->count; number++) {
        int16_t *block = blocks->first + number * blocks->apart;
        uint8_t *out = squares->first + number * squares->apart;
        if (squares->side == 4) {
            fits = to_square(block, blocks->steps, 4, out, squares->stride);
        } else if (squares->side == 2) {
            fits = to_square(block, blocks->steps, 2, out, squares->stride);
        } else {
            const int level = (block[0] * blocks->steps[0] + 4) >> 3;
            *out = (uint8_t)clamp(level + 128, 0, 255);
            fits = abs(level) < LEVEL_LIMIT;
        }
        memset(block, 0, BLOCK * sizeof *block);
    }
    return fits;
}

bool reduced_dct(const Blocks *blocks, const Squares *out) { return transform_all(blocks, out); }

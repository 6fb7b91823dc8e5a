/* Affine warps, at the positions that OpenCV's warpAffine samples: in 32nds of a pixel. */
#include <math.h>
#include <string.h>

#include "kernel.h"

enum { PHASE_BITS = 5, PHASES = 1 << PHASE_BITS, POSITION_BITS = 10, BORDER = 4 };

static int16_t weights[2][PHASES * PHASES][16]; /* bilinear, then bicubic */

void prepare_warps(void) {
    for (int cubic = 0; cubic < 2; cubic++)
        for (int phase = 0; phase < PHASES * PHASES; phase++) {
            float down[4], across[4];
            opencv_weights(cubic, (float)(phase / PHASES) / PHASES, down);
            opencv_weights(cubic, (float)(phase % PHASES) / PHASES, across);
            double so_far = 0;
            for (int tap = 0, given = 0; tap < 16; tap++) { /* rounding the running sum keeps the total at one */
                so_far += (double)down[tap / 4] * across[tap % 4];
                given += weights[cubic][phase][tap] = (int16_t)(lrint(so_far * (1 << WARP_BITS)) - given);
            }
        }
}

/* Far outside any image a position may be cut short, so that two of them add up within 32 bits. */
static int32_t fixed(double position) {
    const double most = 8 * MOST_SIDE;
    return (int32_t)lrint((position > most ? most : position > -most ? position : -most) * (1 << POSITION_BITS));
}

/* The image as RGB inside a border of the fill, so that no tap needs a test. */
static uint8_t *bordered(Planes image, const uint8_t fill[3], size_t stride, Scratch *scratch) {
    uint8_t *rgb = reserve(&scratch->joined, stride * (image.height + 2 * BORDER) + OVERREAD);
    if (!rgb)
        return NULL;
    for (size_t at = 0; at < stride; at += 3)
        memcpy(rgb + at, fill, 3);
    for (int y = 1; y < image.height + 2 * BORDER; y++)
        memcpy(rgb + y * stride, rgb, stride);
    for (int y = 0; y < image.height; y++) {
        const uint8_t *red = image.data + (size_t)y * image.width;
        uint8_t *row = rgb + (y + BORDER) * stride + 3 * BORDER;
        rows->join(red, red + area(image), red + 2 * area(image), row, (size_t)image.width);
    }
    return rgb;
}

bool warp(Planes *image, const Instruction *how, Scratch *scratch) {
    const double *matrix = how->warp.matrix;
    const int height = image->height, width = image->width, stride = 3 * (width + 2 * BORDER);
    const uint8_t *rgb = bordered(*image, how->warp.fill, (size_t)stride, scratch);
    uint8_t *line = reserve(&scratch->line, (size_t)3 * width + 1);
    int32_t *xs = reserve(&scratch->across, sizeof(int32_t) * 4 * width);
    if (!rgb || !line || !xs)
        return false;
    int32_t *ys = xs + width, *offsets = ys + width, *phases = offsets + width;
    for (int x = 0; x < width; x++)
        xs[x] = fixed(matrix[0] * x), ys[x] = fixed(matrix[3] * x);
    const int drop = POSITION_BITS - PHASE_BITS, half = 1 << (drop - 1);
    for (int y = 0; y < height; y++) {
        const int32_t x0 = fixed(matrix[1] * y + matrix[2]) + half, y0 = fixed(matrix[4] * y + matrix[5]) + half;
        for (int x = 0; x < width; x++) {
            const int32_t u = (x0 + xs[x]) >> drop, v = (y0 + ys[x]) >> drop;
            const int left = clamp((u >> PHASE_BITS) - 1 + BORDER, 0, width + BORDER);
            const int top = clamp((v >> PHASE_BITS) - 1 + BORDER, 0, height + BORDER);
            offsets[x] = top * stride + 3 * left;
            phases[x] = (v & (PHASES - 1)) * PHASES + (u & (PHASES - 1));
        }
        rows->warp(rgb, (size_t)stride, offsets, phases, weights[!!how->warp.cubic], line, width);
        uint8_t *red = image->data + (size_t)y * width;
        rows->split(line, red, red + area(*image), red + 2 * area(*image), (size_t)width);
    }
    return true;
}

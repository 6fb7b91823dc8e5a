/* Runs this processor's vector loops and the portable ones on the same random rows. If all agree, prints its name. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "rows.h"

enum { MOST = 20000, PAIRS = 5, STRIDE = 300 };

static uint8_t bytes[3 * MOST];
static int16_t words[2 * PAIRS][MOST], weights[2 * PAIRS * MOST], table[8][16];
static int32_t offsets[MOST], phases[MOST];
static float made[2][MOST + 16];

static int between(int low, int high) { return low + rand() % (high - low + 1); }

/* Writes the verdict, and the samples of blocks that do not overflow, as some rounds' do. */
static void transform(const Rows *rows, int round, uint8_t *out) {
    int16_t blocks[3 * BLOCK], steps[BLOCK];
    for (int n = 0; n < 3 * BLOCK; n++) {
        blocks[n] = (int16_t)((bytes[n] - 128) / (1 + round % 5));
        steps[n % BLOCK] = (int16_t)(1 + bytes[n + 200] % (1 + round % 40));
    }
    const bool fits = rows->inverse_dct(&(Blocks){blocks, BLOCK, 3, steps}, &(Squares){out + 1, 8, 24, 8});
    if (!fits)
        memset(out + 1, 0, 3 * BLOCK);
    out[0] = fits;
    memcpy(out + 200, blocks, sizeof blocks);
}

#define COMPARE(call)                                                                                                  \
    for (int which = 0; which < 2; which++) {                                                                          \
        const Rows *rows = which ? vector_rows() : &portable_rows;                                                     \
        uint8_t *out = (uint8_t *)memset(made[which], 0, sizeof made[which]) + 4 * (round % 8);                        \
        call;                                                                                                          \
        if (which && memcmp(made[0], made[1], sizeof made[0]))                                                         \
            return printf("%s differs in round %d\n", #call, round), 1;                                                \
    }

int main(void) {
    if (!vector_rows())
        return puts("none"), 0;
    const Rounding roundings[] = {
        BILINEAR_ACROSS, BICUBIC_ACROSS, ANTIALIASED, {3, 3, 1, 0, 255}};
    for (int round = 0; round < 300; round++) {
        const int count = between(1, 90), whole = (count + LANES - 1) / LANES * LANES, pairs = between(1, PAIRS);
        const int most_weight = round % 3 ? 4000 : 2; /* small weights make ties */
        for (int n = 0; n < (round ? 3000 : 3 * MOST); n++)
            bytes[n] = (uint8_t)rand();
        const int16_t *inputs[2 * PAIRS];
        for (int n = 0; n < 2 * PAIRS * 100; n++) {
            words[n / 100][n % 100] = (int16_t)between(0, round % 3 ? 32640 : 255);
            weights[n] = (int16_t)between(-most_weight / 2, most_weight);
            table[n / 16 % 8][n % 16] = (int16_t)between(-3000, 5000);
            offsets[n] = between(0, 1000), phases[n] = between(0, 7), inputs[n / 100] = words[n / 100];
        }
        const int16_t upper = (int16_t)between(0, 2048), two[] = {upper, 2048 - upper};
        /* From subnormal half floats to infinite ones. */
        const float shift = between(0, 2550) / 10.f, scale = (float)(1LL << between(0, 42)) / between(1, 99) / 4e9f;
        const size_t floats = round % 10 ? count : MOST - count;

        COMPARE(rows->across(bytes, offsets, weights, pairs, roundings[round % 4], (int16_t *)out, whole))
        COMPARE(rows->down(inputs, round % 9, weights, pairs, roundings[2 + round % 2], out, count))
        COMPARE(rows->down_bilinear(words[0], words[1], two, out, count))
        COMPARE((rows->warp(bytes, STRIDE, offsets, phases, table, out, count), out[3 * count] = 0))
        COMPARE(rows->to_floats(bytes, shift, scale, (float *)out, floats))
        COMPARE(rows->to_halves(bytes, shift, round % 7 ? scale : 999, (uint16_t *)out, floats))
        COMPARE(rows->split(bytes, out, out + 100, out + 200, count))
        COMPARE(rows->join(bytes, bytes + 100, bytes + 200, out, count))
        COMPARE(rows->mirror(bytes, out, count))
        COMPARE(rows->blend_chroma(bytes, bytes + 100, (int16_t *)out, count))
        COMPARE((rows->blend_chroma(bytes, bytes + 100, weights, count + 2), rows->widen_chroma(weights, 8, 7, out, count)))
        COMPARE(transform(rows, round, out))
    }
    for (int round = 0; round < 256; round++) { /* every pair of chroma levels */
        for (int n = 0; n < 256; n++)
            bytes[n] = (uint8_t)rand(), bytes[256 + n] = (uint8_t)n, bytes[512 + n] = (uint8_t)round;
        COMPARE(rows->to_rgb(bytes, bytes + 256, bytes + 512, out, 256))
    }
    return puts(vector_rows()->name), 0;
}

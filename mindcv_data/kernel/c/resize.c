/* Resizing a window: across each input row once, into a ring of rows, and then down. The weights and the rounding are
   OpenCV's or, with antialiasing, those of steps/resample.py. */
#include <math.h>
#include <string.h>

#include "kernel.h"

enum { OPENCV_ONE = 1 << 11, ANTIALIAS_ONE = 1 << 14, CACHE_LINE = 64, ROWS_AHEAD = 3 };

/* One axis of a window. Each output reads `taps` inputs, an even number; those outside `size` repeat the edge. */
typedef struct {
    Axis axis;
    bool cubic, antialias;
    int size, taps;
    double stretch, reach;
} Filter;

static Filter filter_of(const Window *window, Axis axis, int size) {
    const double stretch = window->antialias && axis.step > 1 ? axis.step : 1, reach = (1 + !!window->cubic) * stretch;
    const int taps = (int)ceil(window->antialias && 2 * reach > size ? size : 2 * reach);
    return (Filter){axis, window->cubic, window->antialias, size, taps + taps % 2, stretch, reach};
}

static double centre(const Filter *filter, int output) {
    return filter->axis.start + (output + 0.5) * filter->axis.step;
}

static int whole_below(double value) { return (int)value - (value < (int)value); }

static int first_tap(const Filter *filter, int output) {
    if (filter->antialias)
        return clamp(whole_below(centre(filter, output) - filter->reach + 0.5), 0, filter->size - 1);
    return whole_below((float)(centre(filter, output) - 0.5)) - filter->cubic;
}

void opencv_weights(bool cubic, float x, float weights[4]) {
    const float a = -0.75f, y = 1 - x;
    weights[0] = cubic ? ((a * (x + 1) - 5 * a) * (x + 1) + 8 * a) * (x + 1) - 4 * a : 0;
    weights[1] = cubic ? ((a + 2) * x - (a + 3)) * x * x + 1 : y;
    weights[2] = cubic ? ((a + 2) * y - (a + 3)) * y * y + 1 : x;
    weights[3] = cubic ? 1 - weights[0] - weights[1] - weights[2] : 0;
}

static double pillow_weight(const Filter *filter, int input, double middle) {
    const double x = fabs((input + 0.5 - middle) / filter->stretch);
    if (input >= filter->size || x >= 1 + filter->cubic)
        return 0;
    return !filter->cubic ? 1 - x : x < 1 ? (1.5 * x - 2.5) * x * x + 1 : ((2.5 - 0.5 * x) * x - 4) * x + 2;
}

/* Writes an output's weights and returns its first tap. `exact` is room for as many doubles. */
static int weigh(const Filter *filter, int output, double *exact, int16_t *weights) {
    const int first = first_tap(filter, output);
    const double middle = centre(filter, output);
    if (!filter->antialias) {
        float four[4];
        opencv_weights(filter->cubic, (float)(middle - 0.5) - (float)(first + filter->cubic), four);
        for (int tap = 0; tap < filter->taps; tap++)
            weights[tap] = (int16_t)lrintf(four[tap + !filter->cubic] * OPENCV_ONE);
        return first;
    }
    double total = 0, so_far = 0;
    for (int tap = 0; tap < filter->taps; tap++)
        total += exact[tap] = pillow_weight(filter, first + tap, middle);
    for (int tap = 0, given = 0; tap < filter->taps; tap++) { /* rounding the running sum keeps the total at one */
        so_far += exact[tap] / total;
        given += weights[tap] = (int16_t)(lrint(so_far * ANTIALIAS_ONE) - given);
    }
    return first;
}

/* The inputs that an axis reads. False unless the centre of every output lies in the input. */
static bool span(const Window *window, Axis axis, int size, int *first, int *count) {
    if (!(size > 0 && axis.start >= 0 && axis.step > 0 && axis.start + (axis.length - 0.5) * axis.step <= size))
        return false;
    const Filter filter = filter_of(window, axis, size);
    *first = clamp(first_tap(&filter, 0), 0, size - 1);
    *count = clamp(first_tap(&filter, axis.length - 1) + filter.taps, 1, size) - *first;
    return true;
}

/* Checks a window against an image's size, and tells which of the image's pixels it reads. */
bool window_reads(const Window *window, int height, int width, Box *read) {
    if (!box_fits(window->box, height, width) || !size_fits(window->down.length, window->across.length) ||
        !span(window, window->down, window->box.rows, &read->top, &read->rows) ||
        !span(window, window->across, window->box.columns, &read->left, &read->columns))
        return false;
    read->top += window->box.top, read->left += window->box.left;
    return true;
}

/* A row of `read` as RGB, with `room` bytes that may be read. Most rows are used where they lie. */
static const uint8_t *input_row(const Pixels *pixels, bool grey, Box read, int y, size_t room, uint8_t *line) {
    const int channels = pixels->channels, last = channels - 1;
    const uint8_t *row = pixels->data + (y - pixels->held.top) * pixels->stride;
    row += (read.left - pixels->held.left) * channels;
    if (channels == 3 && !grey)
        return (size_t)(pixels->end - row) >= room ? row : memcpy(line, row, (size_t)3 * read.columns);
    for (int x = 0; x < read.columns; x++, row += channels)
        memset(line + 3 * x, grey_level(row[0], row[last / 2], row[last]), 3);
    return line;
}

/* Pixels that were not just decoded come from main memory, and a crop's rows are too short for the processor to guess. */
static void fetch_ahead(const Pixels *pixels, Box read, int y) {
    if (y >= read.top + read.rows)
        return;
    const uint8_t *row = pixels->data + (y - pixels->held.top) * pixels->stride;
    row += (read.left - pixels->held.left) * pixels->channels;
    for (int at = 0; at < read.columns * pixels->channels; at += CACHE_LINE)
        __builtin_prefetch(row + at);
}

/* The offsets and weights that `Rows.across` takes, for rows that start at the input `origin`. */
static void plan_across(const Filter *filter, int origin, int count, double *exact, int16_t *one, int32_t *offsets,
                        int16_t *weights) {
    for (int x = 0; x < filter->axis.length; x++) {
        const int first = weigh(filter, x, exact, one), kept = clamp(first, 0, filter->size - 1);
        offsets[x] = 3 * (kept - origin);
        for (int tap = 0; tap < filter->taps; tap++) {
            const int place = clamp(first + tap, 0, filter->size - 1) - kept;
            weights[2 * ((size_t)(place / 2) * count + x) + place % 2] += one[tap];
        }
    }
}

bool resize(const Pixels *pixels, bool grey, const Window *window, Scratch *scratch, Planes *image) {
    Box read;
    if (!window_reads(window, pixels->height, pixels->width, &read))
        return false;
    const Box held = pixels->held, within = {read.top - held.top, read.left - held.left, read.rows, read.columns};
    const Filter down = filter_of(window, window->down, window->box.rows);
    const Filter across = filter_of(window, window->across, window->box.columns);
    const int width = across.axis.length, count = (width + LANES - 1) / LANES * LANES;
    const size_t taps = (size_t)(down.taps > across.taps ? down.taps : across.taps);
    const size_t room = (size_t)3 * (read.columns + across.taps) + OVERREAD;
    const size_t table_size = count * (sizeof(int32_t) + across.taps * sizeof(int16_t));

    int slots = 2; /* of the ring; a power of two, which saves a division for each tap */
    while (slots < down.taps)
        slots *= 2;

    uint8_t *line = reserve(&scratch->line, room);
    int32_t *offsets = reserve(&scratch->across, table_size);
    int16_t *ring = reserve(&scratch->ring, sizeof(int16_t) * 3 * count * slots);
    double *exact = reserve(&scratch->down, taps * (sizeof(double) + sizeof(int16_t *) + sizeof(int16_t)));
    if (!line || !offsets || !ring || !exact || !box_fits(within, held.rows, held.columns) ||
        !new_planes(scratch, down.axis.length, width, image))
        return false;
    const int16_t **inputs = (const int16_t **)(exact + taps);
    int16_t *weights = (int16_t *)(inputs + taps), *table = (int16_t *)(offsets + count);
    memset(offsets, 0, table_size);
    plan_across(&across, read.left - window->box.left, count, exact, weights, offsets, table);

    const bool bilinear = !window->antialias && !window->cubic;
    const Rounding first_pass = window->antialias ? ANTIALIASED : bilinear ? BILINEAR_ACROSS : BICUBIC_ACROSS;
    const Rounding second_pass = window->antialias ? ANTIALIASED : BICUBIC_DOWN;
    for (int y = 0, newest = -1; y < image->height; y++) {
        const int first = weigh(&down, y, exact, weights);
        for (int tap = 0; tap < down.taps; tap++) {
            const int input = clamp(first + tap, 0, down.size - 1);
            int16_t *slot = ring + (size_t)(input & (slots - 1)) * 3 * count;
            if (input > newest) {
                fetch_ahead(pixels, read, window->box.top + input + ROWS_AHEAD);
                const uint8_t *row = input_row(pixels, grey, read, window->box.top + input, room, line);
                rows->across(row, offsets, table, across.taps / 2, first_pass, slot, count);
                newest = input;
            }
            inputs[tap] = slot;
        }
        for (int channel = 0; channel < 3; channel++) {
            uint8_t *out = plane(*image, channel) + (size_t)y * width;
            const size_t at = (size_t)channel * count;
            if (bilinear)
                rows->down_bilinear(inputs[0] + at, inputs[1] + at, weights, out, width);
            else
                rows->down(inputs, at, weights, down.taps / 2, second_pass, out, width);
        }
    }
    return true;
}

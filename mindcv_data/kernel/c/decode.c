/* From a box's units to its RGB pixels: the inverse DCT, the enlarging of chroma, and the colours. */
#include <string.h>

#include "jpeg.h"

enum { UNITS_AT_ONCE = 64 }; /* fewer would make the code tables and the transform take turns in the cache */
enum { NARROWEST = 5 };
enum { CHROMA_MARGIN = 2 }; /* an enlarged pixel depends on neighbours this far away */

/* One component's samples in the units that are decoded. */
typedef struct {
    int side;       /* of a block, which is below 8 at a reduced scale */
    int high, wide; /* a unit's blocks */
    uint8_t *data;
    size_t stride;
    int top, left; /* in the whole component */
    int16_t steps[BLOCK];
} Samples;

/* The image at the scale that is wanted. */
typedef struct {
    int height, width;
    int down, across; /* how many pixels share a sample of chroma */
    int count;
    Samples components[MOST_COMPONENTS];
} Canvas;

static uint8_t *sample(const Samples *samples, int y, int x) {
    return samples->data + (size_t)(y - samples->top) * samples->stride + (x - samples->left);
}

/* False where libjpeg would enlarge chroma in another way, or simplejpeg might take another scale of the same size. */
static bool lay_out(const Frame *frame, int shrink, Canvas *canvas) {
    const int side = 8 / shrink;
    const bool chroma_keeps_up = shrink > 1 && frame->high == 2 && frame->wide == 2; /* by being reduced half as much */
    canvas->height = ceiling(frame->height, shrink);
    canvas->width = ceiling(frame->width, shrink);
    canvas->down = chroma_keeps_up ? 1 : frame->high;
    canvas->across = chroma_keeps_up ? 1 : frame->wide;
    canvas->count = frame->components;
    canvas->components[0] = (Samples){.side = side, .high = frame->high, .wide = frame->wide};
    for (int n = 1; n < frame->components; n++)
        canvas->components[n] = (Samples){.side = chroma_keeps_up ? 2 * side : side, .high = 1, .wide = 1};
    if (side == 1 && canvas->down * canvas->across > 1)
        return false;
    return canvas->width >= NARROWEST || (shrink == 1 && canvas->across == 1);
}

static Box units_for(const Frame *frame, const Canvas *canvas, Box wanted) {
    const int unit_height = canvas->components[0].side * frame->high;
    const int unit_width = canvas->components[0].side * frame->wide;
    const int above = CHROMA_MARGIN * (canvas->down - 1);
    const int beside = CHROMA_MARGIN * (canvas->across - 1);
    const int top = clamp(wanted.top - above, 0, canvas->height) / unit_height;
    const int left = clamp(wanted.left - beside, 0, canvas->width) / unit_width;
    const int bottom = least(ceiling(wanted.top + wanted.rows + above, unit_height), frame->units_down);
    const int right = least(ceiling(wanted.left + wanted.columns + beside, unit_width), frame->units_across);
    return (Box){top, left, bottom - top, right - left};
}

static bool make_room(const Frame *frame, Box units, Scratch *scratch, Canvas *canvas) {
    for (int n = 0; n < canvas->count; n++) {
        Samples *samples = &canvas->components[n];
        const int unit_height = samples->side * samples->high;
        const int unit_width = samples->side * samples->wide;
        samples->top = units.top * unit_height;
        samples->left = units.left * unit_width;
        samples->stride = (size_t)units.columns * unit_width;
        samples->data = reserve(&scratch->components[n], samples->stride * units.rows * unit_height + COLOUR_LANES);
        if (!samples->data)
            return false;
        for (int place = 0; place < BLOCK; place++)
            samples->steps[ZIGZAG_PLACES[place]] = frame->component[n].steps[place];
    }
    return true;
}

/* Transforms `count` units from the one at (y, x) on. */
static bool transform(const Walk *walk, int16_t *blocks, int y, int x, int count, const Canvas *canvas) {
    for (const Samples *samples = canvas->components; samples < canvas->components + canvas->count; samples++) {
        const int side = samples->side;
        Blocks run = {NULL, (size_t)walk->scan.unit_blocks * BLOCK, count, samples->steps};
        Squares out = {NULL, (size_t)side * samples->wide, samples->stride, side};
        for (int down = 0; down < samples->high; down++)
            for (int across = 0; across < samples->wide; across++, blocks += BLOCK) {
                run.first = blocks;
                out.first = sample(samples, side * (y * samples->high + down), side * (x * samples->wide + across));
                if (!(side == 8 ? rows->inverse_dct(&run, &out) : reduced_dct(&run, &out)))
                    return false;
            }
    }
    return true;
}

static bool decode_units(Walk *walk, Box units, const Canvas *canvas) {
    _Alignas(32) int16_t blocks[UNITS_AT_ONCE * MOST_UNIT_BLOCKS * BLOCK + 1] = {0};
    const int right = units.left + units.columns;
    for (int y = units.top; y < units.top + units.rows; y++) {
        const int row_start = y * walk->scan.frame->units_across;
        if (!walk_to(walk, row_start + units.left, NULL))
            return false;
        for (int x = units.left; x < right; x += UNITS_AT_ONCE) {
            const int count = least(UNITS_AT_ONCE, right - x);
            if (!walk_to(walk, row_start + x + count, blocks) || !transform(walk, blocks, y, x, count, canvas))
                return false;
        }
    }
    return true;
}

/* One row of chroma at full size, from the box's first column on. Each pixel is 3/4 of its own sample and 1/4 of the
   next nearest, in each direction that is subsampled. The roundings are libjpeg's. */
static const uint8_t *chroma_row(const Canvas *canvas, const Samples *samples, int y, Box box, int16_t *sums,
                                 uint8_t *line) {
    if (canvas->across * canvas->down == 1)
        return sample(samples, y, box.left);
    const int near = y / canvas->down;
    int far = near;
    if (canvas->down == 2)
        far = clamp(near + (y % 2 ? 1 : -1), 0, ceiling(canvas->height, 2) - 1);
    if (canvas->across == 1) {
        const uint8_t *own = sample(samples, near, box.left);
        const uint8_t *other = sample(samples, far, box.left);
        for (int x = 0; x < box.columns; x++)
            line[x] = (uint8_t)((3 * own[x] + other[x] + 1 + y % 2) >> 2);
        return line;
    }
    const int first = box.left / 2;
    const int count = ceiling(box.left + box.columns, 2) - first;
    const size_t padded = (size_t)ceiling(count, COLOUR_LANES) * COLOUR_LANES; /* a short last round is slow */
    rows->blend_chroma(sample(samples, near, first), sample(samples, far, first), sums + 1, padded);
    const int before = clamp(first - 1, 0, first);
    const int after = least(first + count, ceiling(canvas->width, 2) - 1);
    sums[0] = (int16_t)(3 * *sample(samples, near, before) + *sample(samples, far, before));
    sums[count + 1] = (int16_t)(3 * *sample(samples, near, after) + *sample(samples, far, after));
    if (canvas->down == 2)
        rows->widen_chroma(sums, 8, 7, line, padded);
    else
        rows->widen_chroma(sums, 4, 8, line, padded);
    return line + box.left % 2;
}

static bool make_colours(const Canvas *canvas, Box box, Scratch *scratch, Pixels *pixels) {
    const size_t stride = (size_t)3 * box.columns;
    const size_t size = stride * box.rows + 3 * COLOUR_LANES;
    const size_t line_size = (size_t)box.columns + 3 * COLOUR_LANES;
    uint8_t *rgb = reserve(&scratch->decoded, size);
    int16_t *sums = reserve(&scratch->line, line_size * (sizeof(int16_t) + 2));
    if (!rgb || !sums)
        return false;
    *pixels = (Pixels){rgb, rgb + size, stride, canvas->height, canvas->width, 3, box};
    uint8_t *lines = (uint8_t *)(sums + line_size);
    for (int y = box.top; y < box.top + box.rows; y++, rgb += stride) {
        const uint8_t *luma = sample(&canvas->components[0], y, box.left);
        if (canvas->count == 1) {
            rows->join(luma, luma, luma, rgb, (size_t)box.columns);
            continue;
        }
        const uint8_t *blue = chroma_row(canvas, &canvas->components[1], y, box, sums, lines);
        const uint8_t *red = chroma_row(canvas, &canvas->components[2], y, box, sums, lines + line_size);
        rows->to_rgb(luma, blue, red, rgb, (size_t)box.columns);
    }
    return true;
}

/* The pixels of `wanted` at 1/`shrink` of the size, the same as a whole decode's. False unless all the file is sound. */
bool decode(const uint8_t *file, size_t size, const Frame *frame, int shrink, Box wanted, Scratch *scratch,
            Pixels *pixels) {
    Walk walk;
    Canvas canvas;
    if (!start_walk(file, size, frame, scratch, &walk) || !lay_out(frame, shrink, &canvas) ||
        !box_fits(wanted, canvas.height, canvas.width))
        return false;
    const Box units = units_for(frame, &canvas, wanted);
    return make_room(frame, units, scratch, &canvas) && decode_units(&walk, units, &canvas) &&
           finish_walk(&walk, scratch->book) && make_colours(&canvas, wanted, scratch, pixels);
}

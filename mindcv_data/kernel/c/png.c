/* Undoes a PNG's row filters. Each byte is stored as its difference from a prediction, which is made from the same
   byte of the pixels to the left, above, and in the corner between those two. */
#include <string.h>

#include "kernel.h"

typedef enum { NONE, SUB, UP, AVERAGE, PAETH } Filter;

/* A pixel's bytes in the first lanes of a vector, which is SSE2's or NEON's. What the other lanes hold is not used. */
typedef uint8_t Pixel __attribute__((vector_size(16)));

static inline Pixel pixel_at(const uint8_t *bytes) {
    Pixel pixel;
    memcpy(&pixel, bytes, sizeof pixel);
    return pixel;
}

static inline Pixel lower(Pixel a, Pixel b) {
    Pixel result;
    for (size_t n = 0; n < sizeof result; n++)
        result[n] = a[n] < b[n] ? a[n] : b[n];
    return result;
}

static inline Pixel higher(Pixel a, Pixel b) {
    Pixel result;
    for (size_t n = 0; n < sizeof result; n++)
        result[n] = a[n] > b[n] ? a[n] : b[n];
    return result;
}

/* The neighbour that is nearest to left + above - corner. That is the corner only where it lies in the middle third
   between the other two, and elsewhere it is the one farther from the corner. */
static inline Pixel paeth(Pixel left, Pixel above, Pixel corner) {
    const Pixel rise = higher(left, higher(above, corner)) - corner;
    const Pixel fall = corner - lower(left, lower(above, corner));
    const Pixel rises = (Pixel)(fall <= rise >> 1);
    const Pixel falls = (Pixel)(rise <= fall >> 1);
    return corner + (rise & rises) - (fall & falls);
}

/* Whether a vector's worth of one-byte pixels all repeat the one to their left, as most of a mask's do. */
static inline bool is_run(Filter filter, const uint8_t *stored, const uint8_t *above) {
    static const uint8_t zeros[sizeof(Pixel)];
    if (memcmp(stored, zeros, sizeof zeros))
        return false;
    return filter == SUB || (filter == PAETH && !memcmp(above, above - 1, sizeof zeros));
}

/* For the filters by which a pixel waits for the one to its left. It is compiled once for each of them. */
static inline __attribute__((always_inline)) void
undo_in_turn(Filter filter, const uint8_t *stored, const uint8_t *above, uint8_t *row, size_t length, size_t step) {
    Pixel left = {0};
    size_t at = 0;
    while (at < length) {
        if (step == 1 && is_run(filter, stored + at, above + at)) {
            memset(row + at, left[0], sizeof left);
            at += sizeof left;
            continue;
        }
        const Pixel up = pixel_at(above + at);
        Pixel prediction = left;
        if (filter == AVERAGE)
            prediction = (left & up) + ((left ^ up) >> 1); /* which cannot overflow */
        else if (filter == PAETH)
            prediction = paeth(left, up, pixel_at(above + at - step));
        left = pixel_at(stored + at) + prediction;
        memcpy(row + at, &left, sizeof left);
        at += step;
    }
}

static bool undo(Filter filter, const uint8_t *stored, const uint8_t *above, uint8_t *row, size_t length, size_t step) {
    switch (filter) {
    case NONE:
        memcpy(row, stored, length);
        return true;
    case UP:
        for (size_t at = 0; at < length; at++)
            row[at] = stored[at] + above[at];
        return true;
    case SUB:
        undo_in_turn(SUB, stored, above, row, length, step);
        return true;
    case AVERAGE:
        undo_in_turn(AVERAGE, stored, above, row, length, step);
        return true;
    case PAETH:
        undo_in_turn(PAETH, stored, above, row, length, step);
        return true;
    }
    return false;
}

/* Two rows of Paeth, the usual filter of photos, which lie `apart` bytes from each other. The processor works on one
   while it waits for the other, so they take little longer than one. */
static void
undo_paeth_twice(const uint8_t *stored, const uint8_t *above, uint8_t *row, size_t apart, size_t length, size_t step) {
    Pixel first = {0};
    Pixel second = {0};
    for (size_t at = 0; at < length; at += step) {
        const Pixel first_left = first;
        first = pixel_at(stored + at) + paeth(first_left, pixel_at(above + at), pixel_at(above + at - step));
        second = pixel_at(stored + apart + at) + paeth(second, first, first_left);
        memcpy(row + at, &first, sizeof first);
        memcpy(row + apart + at, &second, sizeof second);
    }
}

/* `data` has `height` rows, each a filter's number and `length` bytes, of which a pixel takes `step`.
   The rows of pixels replace them, from the start of `data` and without gaps. */
bool unfilter(uint8_t *data, size_t height, size_t length, size_t step, Scratch *scratch) {
    /* The work is done on copies with margins: zeros to the left, and room for a whole vector to the right. */
    const size_t line = sizeof(Pixel) + length + sizeof(Pixel);
    uint8_t *lines = reserve_zeroed(&scratch->line, 5 * line);
    if (!lines)
        return false;
    uint8_t *above = lines + sizeof(Pixel);
    uint8_t *stored = above + line;    /* two lines */
    uint8_t *made = stored + 2 * line; /* and two more */
    const size_t stride = 1 + length;
    size_t y = 0;
    while (y < height) {
        const uint8_t *filtered = data + y * stride;
        /* One-byte pixels gain more from runs. */
        const bool is_pair = step > 1 && y + 1 < height && filtered[0] == PAETH && filtered[stride] == PAETH;
        const size_t count = is_pair ? 2 : 1;
        for (size_t n = 0; n < count; n++)
            memcpy(stored + n * line, filtered + n * stride + 1, length);
        if (is_pair)
            undo_paeth_twice(stored, above, made, line, length, step);
        else if (!undo(filtered[0], stored, above, made, length, step))
            return false;
        for (size_t n = 0; n < count; n++)
            memcpy(data + (y + n) * length, made + n * line, length);
        memcpy(above, made + (count - 1) * line, length);
        y += count;
    }
    return true;
}

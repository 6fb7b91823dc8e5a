/* Turning a decoded box as EXIF's orientation, from 1 to 8, asks. */
#include <string.h>

#include "jpeg.h"

enum { TILE = 32 }; /* columns that are copied together, so that a transposed read stays in the cache */

/* Of the stored image. */
static bool reverses_rows(int orientation) {
    return orientation == 3 || orientation == 4 || orientation == 6 || orientation == 7;
}

static bool reverses_columns(int orientation) {
    return orientation == 2 || orientation == 3 || orientation == 7 || orientation == 8;
}

/* Where a box of the upright image lies in the stored one, which has this size. */
Box stored_box(Box upright, int orientation, int height, int width) {
    Box box = upright;
    if (transposes(orientation))
        box = (Box){upright.left, upright.top, upright.columns, upright.rows};
    if (reverses_rows(orientation))
        box.top = height - box.top - box.rows;
    if (reverses_columns(orientation))
        box.left = width - box.left - box.columns;
    return box;
}

/* `pixels` hold the stored box, with a byte to spare after it. Afterwards they hold the upright one. */
bool make_upright(Pixels *pixels, int orientation, Box upright, Scratch *scratch) {
    if (orientation == 1)
        return true;
    const Pixels stored = *pixels;
    const uint8_t *corner = stored.data;
    ptrdiff_t next_row = (ptrdiff_t)stored.stride;
    ptrdiff_t next_column = 3;
    if (reverses_rows(orientation)) {
        corner += (stored.held.rows - 1) * next_row;
        next_row = -next_row;
    }
    if (reverses_columns(orientation)) {
        corner += (stored.held.columns - 1) * next_column;
        next_column = -next_column;
    }
    const ptrdiff_t down = transposes(orientation) ? next_column : next_row;
    const ptrdiff_t across = transposes(orientation) ? next_row : next_column;

    const size_t stride = (size_t)3 * upright.columns + 1; /* a pixel is copied as four bytes */
    const size_t size = stride * upright.rows;
    uint8_t *rgb = reserve(&scratch->upright, size);
    if (!rgb)
        return false;
    const int tile = transposes(orientation) ? TILE : upright.columns;
    for (int left = 0; left < upright.columns; left += tile) {
        const int right = least(left + tile, upright.columns);
        for (int y = 0; y < upright.rows; y++)
            for (int x = left; x < right; x++)
                memcpy(rgb + y * stride + 3 * x, corner + y * down + x * across, 4);
    }
    *pixels = (Pixels){rgb, rgb + size, stride, stored.height, stored.width, 3, upright};
    if (transposes(orientation)) {
        pixels->height = stored.width;
        pixels->width = stored.height;
    }
    return true;
}

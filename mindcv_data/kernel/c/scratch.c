/* A call's working memory. */
#include <stdlib.h>

#include "kernel.h"

void *reserve(Buffer *buffer, size_t size) {
    if (!buffer->data || buffer->size < size) {
        free(buffer->data);
        buffer->data = malloc(buffer->size = size);
    }
    return buffer->data;
}

/* For memory of one size, which is zero at first and then keeps what it holds. */
void *reserve_zeroed(Buffer *buffer, size_t size) {
    if (!buffer->data)
        buffer->data = calloc(1, buffer->size = size);
    return buffer->data;
}

/* The planes that were made last stay as they are, so that a step can read them while it writes these. */
bool new_planes(Scratch *scratch, int height, int width, Planes *image) {
    if (!size_fits(height, width))
        return false;
    scratch->turn ^= 1;
    *image = (Planes){reserve(&scratch->planes[scratch->turn], (size_t)3 * height * width), height, width};
    return image->data;
}

void release(Scratch *scratch) {
    const Buffer all[] = {
        scratch->scan,    scratch->tables,  scratch->components[0], scratch->components[1], scratch->components[2],
        scratch->decoded, scratch->upright, scratch->planes[0],     scratch->planes[1],     scratch->joined,
        scratch->line,    scratch->across,  scratch->down,          scratch->ring,
    };
    for (size_t n = 0; n < sizeof all / sizeof *all; n++)
        free(all[n].data);
}

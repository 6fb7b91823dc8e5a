/* Writing into the caller's arrays: pixels, normalised planes and mixed pairs. */
#include <string.h>

#include "kernel.h"

/* To height x width x channels bytes. */
bool join_channels(Planes image, Array out) {
    if (out.item != 1 || out.shape[0] != image.height || out.shape[1] != image.width)
        return false;
    if (out.shape[2] == 3)
        rows->join(plane(image, 0), plane(image, 1), plane(image, 2), out.data, area(image));
    else if (out.shape[2] == 1)
        memcpy(out.data, image.data, area(image));
    return out.shape[2] == 1 || out.shape[2] == 3;
}

/* To channels x height x width: bytes as they are, or normalised floats. */
bool store(Planes image, const Affine *affine, Array out) {
    if (out.shape[0] > 3 || out.shape[1] != image.height || out.shape[2] != image.width)
        return false;
    for (int channel = 0; channel < out.shape[0]; channel++) {
        const float shift = affine->shift[channel], scale = affine->scale[channel];
        void *target = out.data + channel * area(image) * out.item;
        if (out.item == 4)
            rows->to_floats(plane(image, channel), shift, scale, target, area(image));
        else if (out.item == 2)
            rows->to_halves(plane(image, channel), shift, scale, target, area(image));
        else
            memcpy(target, plane(image, channel), area(image));
    }
    return true;
}

static bool changes(Mix mix, int y) {
    return mix.cut ? y >= mix.box.top && y < mix.box.top + mix.box.rows : mix.own < 1;
}

static void take(float *restrict own, const float *restrict other, Mix mix, int width) {
    const float kept = (float)mix.own, given = (float)(1 - mix.own);
    if (mix.cut)
        memcpy(own + mix.box.left, other + mix.box.left, sizeof(float) * mix.box.columns);
    else
        for (int x = 0; x < width; x++)
            own[x] = own[x] * kept + other[x] * given;
}

/* Gives each of two images its part of the other's original values, in one pass over both. */
bool exchange(float *first, float *last, const int shape[3], Mix one, Mix other, Scratch *scratch) {
    const int height = shape[1], width = shape[2];
    float *saved = reserve(&scratch->line, sizeof(float) * width);
    if (!saved || !box_fits(one.box, height, width) || !box_fits(other.box, height, width))
        return false;
    for (int channel = 0; channel < shape[0]; channel++)
        for (int y = 0; y < height; y++, first += width, last += width) {
            if (changes(other, y))
                memcpy(saved, first, sizeof(float) * width);
            if (changes(one, y))
                take(first, last, one, width);
            if (changes(other, y))
                take(last, saved, other, width);
        }
    return true;
}

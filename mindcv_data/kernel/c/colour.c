/* The filters of transforms/filters.py that change colours. Each has its namesake's formula. */
#include <string.h>

#include "kernel.h"

static const float ROUND_DOWN = 0.001f; /* so that a whole number that came out a little low stays whole */

static uint8_t to_byte(float value) { return (uint8_t)clamp((int)value, 0, 255); }

static void look_up_plane(uint8_t *restrict values, size_t count, const uint8_t *restrict table) {
    for (size_t n = 0; n < count; n++)
        values[n] = table[values[n]];
}

void look_up(Planes image, const uint8_t table[256]) { look_up_plane(image.data, 3 * area(image), table); }

static void blend_with_level(Planes image, int other, float factor) {
    uint8_t table[256];
    for (int level = 0; level < 256; level++)
        table[level] = to_byte((float)(level - other) * factor + (float)other);
    look_up(image, table);
}

void brightness(Planes image, float factor) { blend_with_level(image, 0, factor); }

void contrast(Planes image, float factor) {
    const uint8_t *red = plane(image, 0), *green = plane(image, 1), *blue = plane(image, 2);
    uint64_t sum = 0;
    for (size_t n = 0; n < area(image); n++)
        sum += (uint32_t)grey_level(red[n], green[n], blue[n]);
    blend_with_level(image, (int)((double)sum * (1.0 / (double)area(image)) + 0.5), factor);
}

void autocontrast(Planes image) {
    for (int channel = 0; channel < 3; channel++) {
        uint8_t *values = plane(image, channel), low = 255, high = 0, table[256];
        for (size_t n = 0; n < area(image); n++) {
            low = values[n] < low ? values[n] : low;
            high = values[n] > high ? values[n] : high;
        }
        if (high == low || high - low == 255)
            continue;
        const double scale = 255.0 / (high - low);
        for (int level = 0; level < 256; level++)
            table[level] = (uint8_t)clamp((int)(level * scale - low * scale), 0, 255);
        look_up_plane(values, area(image), table);
    }
}

void equalize(Planes image) {
    int counts[3][256] = {0};
    for (size_t n = 0; n < area(image); n++) /* all planes at once: a run of one value would wait for its counter */
        for (int channel = 0; channel < 3; channel++)
            counts[channel][plane(image, channel)[n]]++;
    for (int channel = 0; channel < 3; channel++) {
        int highest = 255;
        while (!counts[channel][highest])
            highest--;
        const int step = ((int)area(image) - counts[channel][highest]) / 255;
        if (!step)
            continue;
        uint8_t table[256];
        for (int level = 0, below = 0; level < 256; below += counts[channel][level++])
            table[level] = (uint8_t)clamp((below + step / 2) / step, 0, 255);
        look_up_plane(plane(image, channel), area(image), table);
    }
}

void color(Planes image, float factor) {
    uint8_t *restrict red = plane(image, 0), *restrict green = plane(image, 1), *restrict blue = plane(image, 2);
    for (size_t n = 0; n < area(image); n++) {
        const float grey = (float)grey_level(red[n], green[n], blue[n]), base = grey + ROUND_DOWN;
        red[n] = to_byte((red[n] - grey) * factor + base);
        green[n] = to_byte((green[n] - grey) * factor + base);
        blue[n] = to_byte((blue[n] - grey) * factor + base);
    }
}

bool sharpness(Planes *image, float factor, Scratch *scratch) {
    const Planes before = *image;
    const int height = before.height, width = before.width;
    if (!new_planes(scratch, height, width, image))
        return false;
    memcpy(image->data, before.data, 3 * area(before)); /* the edges stay */
    const float share = (1 - factor) / 13;
    for (int channel = 0; channel < 3; channel++)
        for (int y = 1; y < height - 1; y++) {
            const uint8_t *row = plane(before, channel) + (size_t)y * width, *up = row - width, *low = row + width;
            uint8_t *restrict out = plane(*image, channel) + (size_t)y * width;
            for (int x = 1; x < width - 1; x++) {
                const int16_t pull = (int16_t)(up[x - 1] + up[x] + up[x + 1] + row[x - 1] - 8 * row[x] + row[x + 1] +
                                               low[x - 1] + low[x] + low[x + 1]);
                out[x] = to_byte(pull * share + (row[x] + ROUND_DOWN));
            }
        }
    return true;
}

/* The filters of steps/colour.py. Each has its namesake's formula. */
#include <math.h>
#include <string.h>

#include "kernel.h"

static const float ROUND_DOWN = 0.001f; /* so that a whole number that came out a little low stays whole */

static uint8_t to_byte(float value) { return (uint8_t)clamp((int)value, 0, 255); }

static void look_up_plane(uint8_t *restrict values, size_t count, const uint8_t *restrict table) {
    for (size_t n = 0; n < count; n++)
        values[n] = table[values[n]];
}

void look_up(Planes image, const uint8_t table[256]) { look_up_plane(image.data, 3 * area(image), table); }

/* Working each value out is quicker than a table, since the compiler can take many at once. */
FOR_EACH_PROCESSOR("avx2") static void blend_with_level(Planes image, int other, float factor) {
    uint8_t *restrict values = image.data;
    const size_t count = 3 * area(image);
    for (size_t n = 0; n < count; n++)
        values[n] = to_byte((float)(values[n] - other) * factor + (float)other);
}

void brightness(Planes image, float factor) { blend_with_level(image, 0, factor); }

FOR_EACH_PROCESSOR("avx2") static int mean_grey_level(Planes image) {
    const uint8_t *red = plane(image, 0), *green = plane(image, 1), *blue = plane(image, 2);
    uint64_t sum = 0;
    for (size_t n = 0; n < area(image); n++)
        sum += (uint32_t)grey_level(red[n], green[n], blue[n]);
    return (int)((double)sum * (1.0 / (double)area(image)) + 0.5);
}

void contrast(Planes image, float factor) { blend_with_level(image, mean_grey_level(image), factor); }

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

FOR_EACH_PROCESSOR("avx2") static void blend_with_grey(Planes image, float factor) {
    uint8_t *restrict red = plane(image, 0), *restrict green = plane(image, 1), *restrict blue = plane(image, 2);
    for (size_t n = 0; n < area(image); n++) {
        const float grey = (float)grey_level(red[n], green[n], blue[n]), base = grey + ROUND_DOWN;
        red[n] = to_byte((red[n] - grey) * factor + base);
        green[n] = to_byte((green[n] - grey) * factor + base);
        blue[n] = to_byte((blue[n] - grey) * factor + base);
    }
}

void color(Planes image, float factor) { blend_with_grey(image, factor); }

static int16_t lower(int16_t a, int16_t b) { return a < b ? a : b; }
static int16_t higher(int16_t a, int16_t b) { return a > b ? a : b; }

/* A channel's level at a place on the colour wheel, where a sixth of a turn is `chroma` long. */
static inline uint8_t level_at(int16_t place, int16_t value, int16_t chroma) {
    const int16_t turn = 6 * chroma;
    place -= place >= turn ? turn : 0;
    place -= place >= turn ? turn : 0;
    return (uint8_t)(value - higher(0, lower(chroma, lower(place, 4 * chroma - place))));
}

FOR_EACH_PROCESSOR("avx2") static void turn_hues(Planes image, float turns) {
    uint8_t *restrict red = plane(image, 0), *restrict green = plane(image, 1), *restrict blue = plane(image, 2);
    const float sixths = 6 * (turns - floorf(turns));
    for (size_t n = 0; n < area(image); n++) {
        const int16_t r = red[n], g = green[n], b = blue[n];
        const int16_t value = higher(r, higher(g, b)), chroma = value - lower(r, lower(g, b));
        const int16_t by_red = g - b, by_green = 2 * chroma + b - r, by_blue = 4 * chroma + r - g;
        const int16_t place = (value == r ? by_red : value == g ? by_green : by_blue) + (int)(sixths * chroma + 0.5f);
        red[n] = level_at(place + 5 * chroma, value, chroma);
        green[n] = level_at(place + 3 * chroma, value, chroma);
        blue[n] = level_at(place + chroma, value, chroma);
    }
}

void hue(Planes image, float turns) { turn_hues(image, turns); }

/* As `level_at`, where a sixth of a turn is 1024 long and `span` is the new chroma in 64ths of a level. */
static inline uint8_t scaled_level(int16_t place, uint16_t value, uint16_t span) {
    place -= place >= 6144 ? 6144 : 0;
    const uint16_t share = (uint16_t)higher(0, lower(1023, lower(place, 4096 - place)));
    return (uint8_t)((uint16_t)(value - (uint16_t)((uint32_t)span * (uint16_t)(share << 6) >> 16) + 32) >> 6);
}

/* In 16-bit steps around one division, so that the compiler can take many pixels at once. */
FOR_EACH_PROCESSOR("avx2") static void apply_gains(Planes image, const float gains[3]) {
    uint8_t *restrict red = plane(image, 0), *restrict green = plane(image, 1), *restrict blue = plane(image, 2);
    const float hue_gain = 1024 * gains[0], saturation_gain = gains[1], value_gain = 64 * gains[2];
    for (size_t n = 0; n < area(image); n++) {
        const int16_t r = red[n], g = green[n], b = blue[n];
        const int16_t value = higher(r, higher(g, b)), chroma = value - lower(r, lower(g, b));
        const int16_t by_red = g - b + (g < b ? 6 * chroma : 0);
        const int16_t by_green = 2 * chroma + b - r, by_blue = 4 * chroma + r - g;
        const int16_t sixths = value == r ? by_red : value == g ? by_green : by_blue;
        const float reciprocal = 1 / ((float)higher(chroma, 1) * (float)higher(value, 1));
        int16_t place = (int16_t)(int)((float)sixths * (float)value * reciprocal * hue_gain);
        place -= place >= 6144 ? 6144 : 0;
        const int16_t new_value = lower((int16_t)(int)((float)value * value_gain), 255 * 64);
        const float saturation = (float)chroma * (float)chroma * reciprocal * saturation_gain;
        const int16_t span = lower((int16_t)(int)((float)new_value * saturation), new_value);
        red[n] = scaled_level(place + 5120, (uint16_t)new_value, (uint16_t)span);
        green[n] = scaled_level(place + 3072, (uint16_t)new_value, (uint16_t)span);
        blue[n] = scaled_level(place + 1024, (uint16_t)new_value, (uint16_t)span);
    }
}

void scale_hsv(Planes image, const float gains[3]) { apply_gains(image, gains); }

void reverse_channels(Planes image) {
    uint8_t *restrict red = plane(image, 0), *restrict blue = plane(image, 2);
    for (size_t n = 0; n < area(image); n++) {
        const uint8_t first = red[n];
        red[n] = blue[n];
        blue[n] = first;
    }
}

static void widen(const uint8_t *restrict bytes, int16_t *restrict words, int count) {
    for (int x = 0; x < count; x++)
        words[x] = bytes[x];
}

/* Across and then down, with the same 14-bit weights: an odd number of them, and a zero. The edges repeat. */
bool blur(Planes image, const int16_t *weights, int taps, Scratch *scratch) {
    const Rounding nearest = {14, 1 << 13, 0, 0, 255};
    const int height = image.height, width = image.width, before = taps / 2 - 1;
    int16_t *line = reserve(&scratch->line, sizeof *line * (width + taps));
    int16_t *middle = reserve(&scratch->ring, sizeof *middle * area(image));
    const int16_t *inputs[MOST_BLUR_TAPS];
    if (!line || !middle)
        return false;
    for (int channel = 0; channel < 3; channel++) {
        for (int tap = 0; tap < taps; tap++)
            inputs[tap] = line + tap;
        for (size_t at = 0; at < area(image); at += width) {
            uint8_t *row = plane(image, channel) + at;
            for (int x = 0; x <= before; x++)
                line[x] = row[0], line[before + width + x] = row[width - 1];
            widen(row, line + before, width);
            rows->down(inputs, 0, weights, taps / 2, nearest, row, width);
            widen(row, middle + at, width);
        }
        for (int y = 0; y < height; y++) {
            for (int tap = 0; tap < taps; tap++)
                inputs[tap] = middle + (size_t)clamp(y + tap - before, 0, height - 1) * width;
            rows->down(inputs, 0, weights, taps / 2, nearest, plane(image, channel) + (size_t)y * width, width);
        }
    }
    return true;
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

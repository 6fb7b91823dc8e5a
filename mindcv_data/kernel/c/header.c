/* A JPEG's segments up to its first scan. A file counts as covered only if libjpeg would have no complaint of them. */
#include <string.h>

#include "jpeg.h"

enum {
    BASELINE = 0xC0, PROGRESSIVE = 0xC2, CODES = 0xC4, SCAN = 0xDA, STEPS = 0xDB, RESTART_INTERVAL = 0xDD,
    JFIF = 0xE0, EXIF = 0xE1, ADOBE = 0xEE, LAST_APPLICATION = 0xEF, COMMENT = 0xFE,
};
enum { TABLES = 4, LONGEST_SIDE = 65500 };

typedef struct {
    const uint8_t *body;
    size_t size;
} Segment;

/* What the segments before the scan have stated. */
typedef struct {
    Segment frame;
    const uint8_t *steps[TABLES], *codes[2][TABLES]; /* DC codes, and AC codes */
    bool has_jfif;
    const uint8_t *adobe_colours;
} Stated;

static int two_bytes(const uint8_t *at) { return at[0] << 8 | at[1]; }

static bool starts_with(Segment segment, const char *name, size_t name_size, size_t least_size) {
    return segment.size >= least_size && !memcmp(segment.body, name, name_size);
}

static bool read_steps(Segment segment, Stated *stated) {
    for (size_t at = 0; at < segment.size; at += 1 + BLOCK) {
        const int number = segment.body[at]; /* 16 more for steps of 16 bits */
        if (number >= TABLES || segment.size - at < 1 + BLOCK)
            return false;
        stated->steps[number] = segment.body + at + 1;
    }
    return true;
}

static bool read_codes(Segment segment, Stated *stated) {
    for (size_t at = 0; at < segment.size;) {
        const int is_ac = segment.body[at] >> 4;
        const int number = segment.body[at] & 15;
        if (is_ac > 1 || number >= TABLES || segment.size - at < 1 + LONGEST_CODE)
            return false;
        const uint8_t *counts = segment.body + at + 1;
        size_t symbols = 0;
        for (int n = 0; n < LONGEST_CODE; n++)
            symbols += counts[n];
        at += 1 + LONGEST_CODE + symbols;
        if (symbols > MOST_SYMBOLS || at > segment.size)
            return false;
        stated->codes[is_ac][number] = counts;
    }
    return true;
}

/* Whether the decoder covers a segment other than the frame and the scan. */
static bool read_segment(int kind, Segment segment, Stated *stated, Frame *frame) {
    if (kind == STEPS)
        return read_steps(segment, stated);
    if (kind == CODES)
        return read_codes(segment, stated);
    if (kind == RESTART_INTERVAL) {
        if (segment.size != 2)
            return false;
        frame->restart_interval = two_bytes(segment.body);
        return true;
    }
    if (kind == JFIF && starts_with(segment, "JFIF", 5, 14)) {
        stated->has_jfif = true;
        return segment.body[5] == 1; /* the version */
    }
    if (kind == ADOBE && starts_with(segment, "Adobe", 5, 12))
        stated->adobe_colours = segment.body + 11;
    return (kind >= JFIF && kind <= LAST_APPLICATION) || kind == COMMENT;
}

/* `components` has three bytes for each: its name, its sampling and its steps' number. */
static bool is_ycbcr(const Stated *stated, const uint8_t *components) {
    const int names[] = {components[0], components[3], components[6]};
    if (names[0] == names[1] || names[0] == names[2] || names[1] == names[2])
        return false;
    if (stated->has_jfif)
        return true;
    if (stated->adobe_colours)
        return *stated->adobe_colours == 1;
    return names[0] != 'R';
}

static bool read_sampling(const Stated *stated, const uint8_t *components, Frame *frame) {
    frame->wide = components[1] >> 4;
    frame->high = components[1] & 15;
    if (frame->wide < 1 || frame->wide > 2 || frame->high < 1 || frame->high > 2)
        return false;
    if (frame->components == 1) /* its units are single blocks, whatever it states */
        frame->wide = frame->high = 1;
    else if (components[4] != 0x11 || components[7] != 0x11 || !is_ycbcr(stated, components))
        return false;
    frame->units_across = ceiling(frame->width, 8 * frame->wide);
    frame->units_down = ceiling(frame->height, 8 * frame->high);
    return true;
}

/* Whether this one scan holds all of the frame. */
static bool read_scan_header(Segment scan, const Stated *stated, Frame *frame) {
    const size_t count = (size_t)frame->components;
    if (stated->frame.size != 6 + 3 * count || scan.size != 4 + 2 * count || scan.body[0] != count ||
        memcmp(scan.body + 1 + 2 * count, "\0\77\0", 3))
        return false;
    const uint8_t *components = stated->frame.body + 6;
    for (size_t n = 0; n < count; n++) {
        const int steps = components[3 * n + 2];
        const int dc = scan.body[2 * n + 2] >> 4;
        const int ac = scan.body[2 * n + 2] & 15;
        if (scan.body[2 * n + 1] != components[3 * n] || steps >= TABLES || dc >= TABLES || ac >= TABLES)
            return false;
        const Component component = {stated->steps[steps], stated->codes[0][dc], stated->codes[1][ac]};
        if (!component.steps || !component.dc_code || !component.ac_code)
            return false;
        frame->component[n] = component;
    }
    return frame->height <= LONGEST_SIDE && frame->width <= LONGEST_SIDE && read_sampling(stated, components, frame);
}

/* False for anything but an 8-bit grey or colour JPEG with a tidy header. */
bool read_header(const uint8_t *file, size_t size, Frame *frame) {
    *frame = (Frame){.is_covered = true};
    Stated stated = {0};
    if (size < 2 || two_bytes(file) != 0xFFD8)
        return false;
    for (size_t at = 2; size - at >= 4;) {
        const int kind = file[at + 1];
        const size_t length = (size_t)two_bytes(file + at + 2);
        if (file[at] != 0xFF || kind == 0xFF || length < 2 || length > size - at - 2)
            return false;
        const Segment segment = {file + at + 4, length - 2};
        at += 2 + length;
        if (kind == SCAN) {
            if (!size_fits(frame->height, frame->width))
                return false;
            frame->scan_start = at;
            frame->is_covered &= read_scan_header(segment, &stated, frame);
            return true;
        }
        if (kind >= BASELINE && kind <= PROGRESSIVE) {
            if (segment.size < 6 || segment.body[0] != 8 || (segment.body[5] != 1 && segment.body[5] != 3))
                return false;
            frame->is_covered &= kind != PROGRESSIVE && !stated.frame.body;
            frame->height = two_bytes(segment.body + 1);
            frame->width = two_bytes(segment.body + 3);
            frame->components = segment.body[5];
            stated.frame = segment;
        } else if (kind == EXIF && !frame->exif_end && starts_with(segment, "Exif\0", 6, 6)) {
            frame->exif_start = at - segment.size + 6;
            frame->exif_end = at;
        } else {
            frame->is_covered &= read_segment(kind, segment, &stated, frame);
        }
    }
    return false;
}

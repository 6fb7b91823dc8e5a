/* What the kernel's files share. Only module.c knows Python, and nothing else runs with the GIL.
   A function that returns false has met a size that does not fit, a file that it does not take, or a lack of memory. */
#pragma once

#include "rows.h"

/* Compiles a function a second time, for x86-64 processors that have this feature.
   The function must be static, since GCC would export it otherwise. */
#if defined(__x86_64__) && defined(__GLIBC__)
#define FOR_EACH_PROCESSOR(feature) __attribute__((target_clones(feature, "default")))
#else
#define FOR_EACH_PROCESSOR(feature)
#endif

enum { MOST_SIDE = 1 << 16, MOST_PIXELS = 1 << 28 }; /* so that a byte's offset in any image fits 31 bits */
enum { MOST_BLUR_TAPS = 256 };                        /* and any sum of them */
enum { MOST_PIXEL_BYTES = 8 };                        /* of a PNG: four samples of 16 bits */

extern const Rows *rows; /* chosen once, on import */

typedef struct {
    int top, left, rows, columns;
} Box;

/* Grey or RGB pixels as they come in. `data` holds the part `held` of an image, and may be read up to `end`. */
typedef struct {
    const uint8_t *data, *end;
    size_t stride;
    int height, width, channels;
    Box held;
} Pixels;

/* An image while it is worked on: three planes in a row. A grey image has three equal ones. */
typedef struct {
    uint8_t *data;
    int height, width;
} Planes;

/* An array of the caller's, with items of 1, 2 or 4 bytes. */
typedef struct {
    uint8_t *data;
    int item, shape[3];
} Array;

typedef struct {
    double start, step;
    int length;
} Axis;

/* As `Window` in steps/resample.py. */
typedef struct {
    int cubic, antialias;
    Box box;
    Axis down, across;
} Window;

typedef struct {
    float shift[3], scale[3];
} Affine;

typedef enum {
    RESIZE, CROP, HFLIP, VFLIP, WARP,
    LOOK_UP, BRIGHTNESS, CONTRAST, AUTOCONTRAST, EQUALIZE, COLOR, HUE, BLUR, SHARPNESS,
    SCALE_HSV, REVERSE_CHANNELS,
    JOIN, STORE,
} Verb;

typedef struct {
    Verb verb;
    union {
        Window window;
        float factor;
        struct { int cubic; double matrix[6]; uint8_t fill[3]; } warp;
        Affine affine;
        struct { Box box; uint8_t fill[3]; } crop;
        float gains[3];
    };
    Array values; /* LOOK_UP's table or BLUR's weights */
} Instruction;

/* One output of a job. Its instructions write `out` with JOIN or STORE. */
typedef struct {
    Array out;
    int grey;
    size_t count;
    Instruction *instructions;
} View;

/* All that is made from one file or array, which is decoded once. */
typedef struct {
    const uint8_t *file; /* or NULL, and then there are pixels */
    size_t size;
    Pixels pixels;
    int orientation; /* EXIF's, by which a file is turned */
    int shrink;      /* a file is decoded at 1/shrink of its size: 1, 2, 4 or 8 */
    size_t count;
    View *views;
    bool done;
} Job;

/* Memory that grows, and is used again by the next row. Growing loses what it held. */
typedef struct {
    void *data;
    size_t size;
} Buffer;

/* The caller's memory for the marks of files, which outlasts a call. */
enum { MARKS_SIZE = 512 };
typedef struct {
    uint64_t *words;
    size_t slots; /* each of MARKS_SIZE bytes */
} Book;

typedef struct {
    Buffer scan, tables, components[3], decoded, upright; /* the decoder's */
    Buffer planes[2], joined, line, across, down, ring;
    int turn; /* which of the planes is the next to be written */
    Book book;
} Scratch;

/* What one image gives to another in mixing: a box if `cut`, else 1 - `own` of each value. */
typedef struct {
    double own;
    int cut;
    Box box;
} Mix;

static inline int least(int a, int b) { return a < b ? a : b; }
static inline int ceiling(int count, int each) { return (count + each - 1) / each; }
static inline bool transposes(int orientation) { return orientation >= 5; }
static inline size_t area(Planes image) { return (size_t)image.height * image.width; }
static inline uint8_t *plane(Planes image, int channel) { return image.data + channel * area(image); }
static inline int grey_level(int r, int g, int b) { return (r * 9798 + g * 19235 + b * 3735 + (1 << 14)) >> 15; }

static inline bool size_fits(int64_t height, int64_t width) {
    return height > 0 && width > 0 && height <= MOST_SIDE && width <= MOST_SIDE && height * width <= MOST_PIXELS;
}

static inline bool box_fits(Box box, int height, int width) {
    return box.top >= 0 && box.left >= 0 && box.rows >= 0 && box.columns >= 0 && box.rows <= height - box.top &&
           box.columns <= width - box.left;
}

/* scratch.c */
void *reserve(Buffer *buffer, size_t size);
void *reserve_zeroed(Buffer *buffer, size_t size);
bool new_planes(Scratch *scratch, int height, int width, Planes *image);
void release(Scratch *scratch);

/* files.c */
size_t file_size(const char *path);
bool read_file(const char *path, char *into, size_t size);

/* png.c */
bool unfilter(uint8_t *data, size_t height, size_t length, size_t step, Scratch *scratch);

/* resize.c */
bool window_reads(const Window *window, int height, int width, Box *read);
bool resize(const Pixels *pixels, bool grey, const Window *window, Scratch *scratch, Planes *image);
void opencv_weights(bool cubic, float fraction, float weights[4]);

/* warp.c */
void prepare_warps(void);
bool warp(Planes *image, const Instruction *how, Scratch *scratch);

/* filters.c */
void look_up(Planes image, const uint8_t table[256]);
void brightness(Planes image, float factor);
void contrast(Planes image, float factor);
void autocontrast(Planes image);
void equalize(Planes image);
void color(Planes image, float factor);
void hue(Planes image, float turns);
void scale_hsv(Planes image, const float gains[3]);
void reverse_channels(Planes image);
bool blur(Planes image, const int16_t *weights, int taps, Scratch *scratch);
bool sharpness(Planes *image, float factor, Scratch *scratch);

/* batch.c */
bool join_channels(Planes image, Array out);
bool store(Planes image, const Affine *affine, Array out);
bool exchange(float *first, float *last, const int shape[3], Mix one, Mix other, Scratch *scratch);

/* job.c */
bool run_view(const Pixels *pixels, const View *view, Scratch *scratch);
bool run_job(const Job *job, Scratch *scratch);

/* The JPEG decoder. It takes sound baseline files and gives libjpeg-turbo's pixels. On any doubt a function returns
   false, and Python decides about the file. docs/kernel.md describes the method. */
#pragma once

#include "huffman.h"
#include "kernel.h"

#define INLINE static inline __attribute__((always_inline))

enum { MOST_COMPONENTS = 3, MOST_UNIT_BLOCKS = 6 };

typedef struct {
    const uint8_t *steps;         /* 64 quantisation steps, in zigzag order */
    const uint8_t *dc_code, *ac_code; /* as in a DHT segment: 16 counts, and then the symbols */
} Component;

/* A file's header. A unit, the standard's MCU, is `wide` x `high` blocks of luma and then one of each chroma. */
typedef struct {
    int height, width;
    size_t exif_start, exif_end;
    bool is_covered; /* by this decoder. Only then is the rest known */
    int components, wide, high;
    Component component[MOST_COMPONENTS];
    int units_down, units_across;
    int restart_interval; /* in units, or 0 */
    size_t scan_start;
} Frame;

/* All that it takes to start reading at a unit. */
typedef struct {
    uint16_t bit_low, bit_high;
    int16_t predictors[MOST_COMPONENTS];
} Mark;

/* The coded data, and how far it has been read. */
typedef struct {
    const Frame *frame;
    const uint8_t *data;           /* without stuffed bytes and restart markers */
    const uint32_t *interval_ends; /* in `data` */
    size_t size;
    int unit_blocks;
    struct {
        const DcTable *dc;
        const AcTable *ac;
        int component;
    } blocks[MOST_UNIT_BLOCKS];
    int interval_units, interval;
    int unit; /* the next to be read */
    size_t bit;
    int predictors[MOST_COMPONENTS];
} Scan;

/* The marks of one sound file. `pack` stores these bytes, so the layout, the places and the hash are a format. */
enum { MOST_MARKS = 49 };
typedef struct {
    uint64_t check; /* a hash of all that follows */
    uint64_t file;  /* a hash of the file */
    Mark marks[MOST_MARKS];
    uint16_t unused[3];
} Marks;
_Static_assert(sizeof(Marks) == MARKS_SIZE, "a slot of the book holds one Marks");

/* A way through a scan. With `known` marks it jumps over what is not wanted; otherwise it reads all, and makes them. */
typedef struct {
    Scan scan;
    Marks marks;
    bool known;
    int marks_a_row, rows_apart, count;
    int next; /* the first mark that has not been passed */
} Walk;

/* header.c */
bool read_header(const uint8_t *file, size_t size, Frame *frame);

/* scan.c */
bool open_scan(const uint8_t *file, size_t size, const Frame *frame, Scratch *scratch, Scan *scan);
bool read_units(Scan *scan, int end, int16_t *blocks);
bool ends_here(const Scan *scan);
Mark mark_here(const Scan *scan);
bool jump(Scan *scan, int unit, Mark mark);

/* marks.c */
bool start_walk(const uint8_t *file, size_t size, const Frame *frame, Scratch *scratch, Walk *walk);
bool walk_to(Walk *walk, int unit, int16_t *blocks);
bool finish_walk(Walk *walk, Book book);
void remember(Book book, const Marks *marks);

/* decode.c */
bool decode(const uint8_t *file, size_t size, const Frame *frame, int shrink, Box wanted, Scratch *scratch,
            Pixels *pixels);

/* reduced.c */
bool reduced_dct(const Blocks *blocks, const Squares *out);

/* orientation.c */
Box stored_box(Box upright, int orientation, int height, int width);
bool make_upright(Pixels *pixels, int orientation, Box upright, Scratch *scratch);

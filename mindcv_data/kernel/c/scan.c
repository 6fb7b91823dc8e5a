/* Reading a scan's units: into coefficients, or only to get past them. */
#include <string.h>

#include "jpeg.h"

enum { FIRST_RESTART = 0xD0, END_OF_IMAGE = 0xD9 };
enum { LAST = BLOCK - 1 };
enum { LARGEST_SCAN = 1 << 29 }; /* so that a mark can number its bits */
/* Zeros after the data, more than one unit can use, so that the position is checked only between units. */
enum { PADDING = MOST_UNIT_BLOCKS * BLOCK * 4 + 32 };
/* Python refuses 256 zeros that stand for no flat area. Any such run covers one of these pieces. */
enum { ZERO_PIECE = 128 };

typedef struct {
    DcTable dc[MOST_COMPONENTS];
    AcTable ac[MOST_COMPONENTS];
} Tables;

/* Copies the data up to the end of the image, dropping the zero after each 0xFF and noting each restart marker. */
static bool unstuff(const uint8_t *from, const uint8_t *end, int intervals, uint8_t *data, uint32_t *interval_ends) {
    uint8_t *to = data;
    for (int interval = 0;;) {
        const uint8_t *escape = memchr(from, 0xFF, (size_t)(end - from));
        if (!escape || escape + 1 == end)
            return false;
        memcpy(to, from, (size_t)(escape + 1 - from));
        to += escape + 1 - from;
        from = escape + 2;
        if (!escape[1])
            continue;
        interval_ends[interval] = (uint32_t)(--to - data);
        if (interval == intervals - 1) {
            memset(to, 0, PADDING);
            return escape[1] == END_OF_IMAGE;
        }
        if (escape[1] != FIRST_RESTART + interval++ % 8)
            return false;
    }
}

/* Components that share a code share its table, which so stays in the processor's cache. */
static bool choose_tables(const Frame *frame, Tables *tables, Scan *scan) {
    for (int n = 0; n < frame->components; n++) {
        const Component *own = &frame->component[n];
        const int dc = n && own->dc_code == own[-1].dc_code ? n - 1 : n;
        const int ac = n && own->ac_code == own[-1].ac_code ? n - 1 : n;
        if (!build_dc_table(own->dc_code, &tables->dc[dc]) || !build_ac_table(own->ac_code, &tables->ac[ac]))
            return false;
        for (int block = 0; block < (n ? 1 : frame->wide * frame->high); block++) {
            scan->blocks[scan->unit_blocks].dc = &tables->dc[dc];
            scan->blocks[scan->unit_blocks].ac = &tables->ac[ac];
            scan->blocks[scan->unit_blocks++].component = n;
        }
    }
    return true;
}

/* Whether zeros decode as blocks without detail, since the first code of every AC table ends the block. */
static bool zeros_are_flat(const Scan *scan) {
    for (int n = 0; n < scan->unit_blocks; n++)
        if (scan->blocks[n].ac->pairs[0].spans[FIRST].advance != END_OF_BLOCK)
            return false;
    return true;
}

/* A lost sector reads as zeros, and the codes may well fall into step again after it. */
static bool has_stray_zeros(const Scan *scan) {
    static const uint8_t zeros[ZERO_PIECE];
    for (size_t at = 0; at + ZERO_PIECE <= scan->size; at += ZERO_PIECE)
        if (!scan->data[at] && !memcmp(scan->data + at, zeros, ZERO_PIECE))
            return !zeros_are_flat(scan);
    return false;
}

bool open_scan(const uint8_t *file, size_t size, const Frame *frame, Scratch *scratch, Scan *scan) {
    const size_t stuffed = size - frame->scan_start;
    const int units = frame->units_down * frame->units_across;
    const size_t least_size = (size_t)units / 4; /* a block takes two bits or more */
    if (!frame->is_covered || stuffed >= LARGEST_SCAN || stuffed < least_size)
        return false;
    *scan = (Scan){.frame = frame, .interval_units = frame->restart_interval ? frame->restart_interval : units};
    const int intervals = ceiling(units, scan->interval_units);
    uint32_t *interval_ends = reserve(&scratch->scan, sizeof(uint32_t) * intervals + stuffed + PADDING);
    Tables *tables = reserve_zeroed(&scratch->tables, sizeof(Tables));
    if (!interval_ends || !tables)
        return false;
    uint8_t *data = (uint8_t *)(interval_ends + intervals);
    if (!unstuff(file + frame->scan_start, file + size, intervals, data, interval_ends))
        return false;
    scan->data = data;
    scan->interval_ends = interval_ends;
    scan->size = interval_ends[intervals - 1];
    return choose_tables(frame, tables, scan) && !has_stray_zeros(scan);
}

/* The next 56 bits or more, at the top of a word. */
typedef struct {
    uint64_t word;
    uint64_t ahead; /* the word before it was last topped up. Tables are indexed by this, which is ready sooner */
    const uint8_t *next;
    size_t held;
} Bits;

/* Without topping up. That can wait for the second of two entries of a table, each of at most 21 bits. */
INLINE void drop_only(Bits *bits, size_t count) {
    bits->held -= count;
    bits->ahead = bits->word <<= count;
}

INLINE void drop(Bits *bits, size_t count) {
    uint64_t more;
    memcpy(&more, bits->next, sizeof more);
#if __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__
    more = __builtin_bswap64(more);
#endif
    drop_only(bits, count);
    bits->word |= more >> bits->held;
    bits->next += (bits->held ^ 63) >> 3;
    bits->held |= 56;
}

INLINE Bits bits_at(const uint8_t *data, size_t bit) {
    Bits bits = {.next = data + bit / 8};
    drop(&bits, 0);
    drop(&bits, bit % 8);
    return bits;
}

INLINE int16_t value(uint64_t word, size_t shift, size_t mask) {
    return signed_values[(word >> (shift & 63) & mask) + mask];
}

INLINE bool read_dc(Bits *bits, const DcTable *table, int *predictor) {
    DcEntry entry = table->entries[bits->ahead >> (64 - DC_WINDOW)];
    if (__builtin_expect(!entry.bits, 0)) {
        entry = search_dc(&table->code, bits->word);
        if (!entry.bits)
            return false;
    }
    *predictor += value(bits->word, -(size_t)entry.bits, (1u << entry.value_bits) - 1);
    drop(bits, entry.bits);
    return true;
}

/* A coefficient beyond the block goes to the next block's first, which is yet to be written. */
INLINE void store_pair(const Pair *pair, uint64_t word, size_t done, int16_t *block) {
    block[ZIGZAG_PLACES[done + pair->spans[FIRST].advance]] = pair->first_value;
    block[ZIGZAG_PLACES[done + pair->spans[BOTH].advance]] = value(word, -(size_t)pair->spans[BOTH].bits, pair->mask);
}

INLINE const Pair *next_pair(const Bits *bits, const AcTable *table) {
    return &table->pairs[bits->ahead >> (64 - AC_WINDOW)];
}

INLINE size_t next_stride(const Bits *bits, const AcTable *table) {
    return table->strides[bits->ahead >> (64 - AC_WINDOW)];
}

/* Reads one or two symbols that may be the block's last, and returns the number of the last coefficient done. */
INLINE size_t read_carefully(Bits *bits, const AcTable *table, const Pair *pair, size_t done, int16_t *block) {
    Pair found;
    if (pair->spans[BOTH].advance == NOT_IN_TABLE) {
        drop(bits, 0);
        found = search_ac(&table->code, bits->word);
        if (!found.spans[BOTH].bits)
            return BLOCK;
        pair = &found;
    }
    if (block)
        store_pair(pair, bits->word, done, block);
    /* A block that is full has no end of block, so what looked like a second symbol belongs to the next. */
    const bool has_two = done + pair->spans[FIRST].advance < LAST;
    const Span span = pair->spans[has_two ? BOTH : FIRST];
    drop(bits, span.bits);
    return done + span.advance;
}

/* False where a run of zeros has led out of the block. */
INLINE bool ended_well(size_t done) { return done - BLOCK >= END_OF_BLOCK - BLOCK; }

/* Reads a pair that lies inside the block, and looks up the next. That comes before the stores, since a processor may
   hold a load back until it knows the address of every earlier store. */
INLINE Pair read_pair(Bits *bits, const AcTable *table, Pair pair, bool tops_up, size_t *done, int16_t *block) {
    const size_t first_place = ZIGZAG_PLACES[*done + pair.spans[FIRST].advance];
    *done += pair.spans[BOTH].advance;
    const size_t second_place = ZIGZAG_PLACES[*done];
    const int16_t second_value = value(bits->word, -(size_t)pair.spans[BOTH].bits, pair.mask);
    if (tops_up)
        drop(bits, pair.spans[BOTH].bits);
    else
        drop_only(bits, pair.spans[BOTH].bits);
    const Pair next = *next_pair(bits, table);
    block[first_place] = pair.first_value;
    block[second_place] = second_value;
    return next;
}

INLINE bool read_ac(Bits *bits, const AcTable *table, int16_t *block) {
    size_t done = 0;
    while (done < LAST) {
        Pair pair = *next_pair(bits, table);
        while (done + pair.spans[BOTH].advance < LAST) {
            pair = read_pair(bits, table, pair, false, &done, block);
            if (done + pair.spans[BOTH].advance >= LAST)
                break;
            pair = read_pair(bits, table, pair, true, &done, block);
        }
        done = read_carefully(bits, table, next_pair(bits, table), done, block);
    }
    return ended_well(done);
}

INLINE bool skip_ac(Bits *bits, const AcTable *table) {
    size_t done = 0;
    while (done < LAST) {
        size_t stride;
        while (done + (stride = next_stride(bits, table)) / 256 < LAST) {
            done += stride / 256;
            drop_only(bits, stride % 64);
            if (done + (stride = next_stride(bits, table)) / 256 >= LAST)
                break;
            done += stride / 256;
            drop(bits, stride % 64);
        }
        if (stride / 256 - END_OF_BLOCK < LAST - done) {
            drop(bits, stride % 64);
            return true;
        }
        done = read_carefully(bits, table, next_pair(bits, table), done, NULL);
    }
    return ended_well(done);
}

/* Units within one restart interval. */
INLINE bool read_run(Scan *scan, int count, int16_t *blocks, bool keeps) {
    const uint8_t *const limit = scan->data + scan->size + sizeof(uint64_t);
    Bits bits = bits_at(scan->data, scan->bit);
    for (int unit = 0; unit < count; unit++) {
        for (int n = 0; n < scan->unit_blocks; n++) {
            int *predictor = &scan->predictors[scan->blocks[n].component];
            if (!read_dc(&bits, scan->blocks[n].dc, predictor))
                return false;
            if (keeps) {
                blocks[0] = (int16_t)*predictor;
                if (!read_ac(&bits, scan->blocks[n].ac, blocks))
                    return false;
                blocks += BLOCK;
            } else if (!skip_ac(&bits, scan->blocks[n].ac)) {
                return false;
            }
        }
        if (bits.next > limit)
            return false;
    }
    scan->unit += count;
    scan->bit = 8 * (size_t)(bits.next - scan->data) - bits.held;
    for (int n = 0; n < MOST_COMPONENTS; n++)
        if (scan->predictors[n] != (int16_t)scan->predictors[n])
            return false;
    return true;
}

/* Without BMI2, a shift by a variable takes three steps on Intel's processors. */
FOR_EACH_PROCESSOR("bmi2") static bool keep_run(Scan *scan, int count, int16_t *blocks) {
    return read_run(scan, count, blocks, true);
}

FOR_EACH_PROCESSOR("bmi2") static bool skip_run(Scan *scan, int count) { return read_run(scan, count, NULL, false); }

/* Whether the units so far have used exactly the bytes up to a marker. This is how damage shows. */
bool ends_here(const Scan *scan) { return (scan->bit + 7) / 8 == scan->interval_ends[scan->interval]; }

static bool restart(Scan *scan) {
    if (!ends_here(scan))
        return false;
    scan->bit = 8 * (size_t)scan->interval_ends[scan->interval++];
    memset(scan->predictors, 0, sizeof scan->predictors);
    return true;
}

/* Reads up to the unit `end`, into `blocks` unless that is NULL. They must be zero, with room for one value more. */
bool read_units(Scan *scan, int end, int16_t *blocks) {
    while (scan->unit < end) {
        if (scan->unit == (scan->interval + 1) * scan->interval_units && !restart(scan))
            return false;
        const int stop = least(end, (scan->interval + 1) * scan->interval_units);
        const int count = least(stop - scan->unit, scan->frame->units_across); /* so that no predictor overflows */
        if (!(blocks ? keep_run(scan, count, blocks) : skip_run(scan, count)))
            return false;
        if (blocks)
            blocks += count * scan->unit_blocks * BLOCK;
    }
    return true;
}

Mark mark_here(const Scan *scan) {
    Mark mark = {.bit_low = (uint16_t)scan->bit, .bit_high = (uint16_t)(scan->bit >> 16)};
    for (int n = 0; n < MOST_COMPONENTS; n++)
        mark.predictors[n] = (int16_t)scan->predictors[n];
    return mark;
}

/* To where `mark_here` was called, after at least one unit. */
bool jump(Scan *scan, int unit, Mark mark) {
    scan->unit = unit;
    scan->interval = (unit - 1) / scan->interval_units;
    scan->bit = (size_t)mark.bit_high << 16 | mark.bit_low;
    for (int n = 0; n < MOST_COMPONENTS; n++)
        scan->predictors[n] = mark.predictors[n];
    return scan->bit <= 8 * scan->size;
}

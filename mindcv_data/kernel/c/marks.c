/* Marks: places at which a file that has proved sound can be entered. They are found by a hash of all of its bytes, so
   a file that has changed has none. Threads share the book without a lock, since a torn slot fails its check. */
#include <limits.h>
#include <stddef.h>
#include <string.h>

#include "jpeg.h"

enum { HASH_LANES = 4, NEARBY_SLOTS = 32, SLOT_WORDS = MARKS_SIZE / sizeof(uint64_t) };

static uint64_t mixed(uint64_t a, uint64_t b) {
    const __uint128_t product = (__uint128_t)(a ^ 0x6A09E667F3BCC909) * (b ^ 0xBB67AE8584CAA73B);
    return (uint64_t)product ^ (uint64_t)(product >> 64);
}

static void absorb(const uint64_t words[2 * HASH_LANES], uint64_t lanes[HASH_LANES]) {
    for (int n = 0; n < HASH_LANES; n++)
        lanes[n] = mixed(lanes[n] ^ words[2 * n], words[2 * n + 1]);
}

static uint64_t hash(const uint8_t *bytes, size_t size) {
    uint64_t lanes[HASH_LANES] = {0};
    uint64_t words[2 * HASH_LANES];
    size_t at = 0;
    for (; size - at >= sizeof words; at += sizeof words) {
        memcpy(words, bytes + at, sizeof words);
        absorb(words, lanes);
    }
    memset(words, 0, sizeof words);
    memcpy(words, bytes + at, size - at);
    absorb(words, lanes);
    uint64_t result = size;
    for (int n = 0; n < HASH_LANES; n++)
        result = mixed(result, lanes[n]);
    return result;
}

static uint64_t check_of(const Marks *marks) {
    return hash((const uint8_t *)marks + sizeof marks->check, sizeof *marks - sizeof marks->check);
}

/* The slot that has a file's marks, or else a free one nearby. Only in a crowded book do they displace another's. */
static uint64_t *slot_of(Book book, uint64_t file) {
    for (size_t n = 0; n < NEARBY_SLOTS; n++) {
        uint64_t *slot = book.words + (file % book.slots + n) % book.slots * SLOT_WORDS;
        const uint64_t owner = __atomic_load_n(slot + offsetof(Marks, file) / sizeof *slot, __ATOMIC_RELAXED);
        if (owner == file || !owner)
            return slot;
    }
    return book.words + file % book.slots * SLOT_WORDS;
}

void remember(Book book, const Marks *marks) {
    if (!book.slots)
        return;
    uint64_t words[SLOT_WORDS];
    memcpy(words, marks, sizeof words);
    uint64_t *slot = slot_of(book, marks->file);
    for (size_t n = 0; n < SLOT_WORDS; n++)
        __atomic_store_n(slot + n, words[n], __ATOMIC_RELAXED);
}

static bool recall(Book book, uint64_t file, Marks *marks) {
    if (!book.slots)
        return false;
    uint64_t words[SLOT_WORDS];
    const uint64_t *slot = slot_of(book, file);
    for (size_t n = 0; n < SLOT_WORDS; n++)
        words[n] = __atomic_load_n(slot + n, __ATOMIC_RELAXED);
    memcpy(marks, words, sizeof words);
    return marks->file == file && marks->check == check_of(marks);
}

bool start_walk(const uint8_t *file, size_t size, const Frame *frame, Scratch *scratch, Walk *walk) {
    if (!open_scan(file, size, frame, scratch, &walk->scan))
        return false;
    const uint64_t file_hash = hash(file, size);
    walk->known = recall(scratch->book, file_hash, &walk->marks);
    if (!walk->known)
        walk->marks = (Marks){.file = file_hash};
    /* A tall image has a mark at the start of some rows of units, and a low one has several in every row. */
    walk->rows_apart = ceiling(frame->units_down, MOST_MARKS);
    walk->marks_a_row = clamp(MOST_MARKS / frame->units_down, 1, frame->units_across);
    walk->count = ceiling(frame->units_down, walk->rows_apart) * walk->marks_a_row;
    walk->next = 0;
    return true;
}

static int marked_unit(const Walk *walk, int number) {
    if (number >= walk->count)
        return INT_MAX;
    const int across = walk->scan.frame->units_across;
    const int row = number / walk->marks_a_row * walk->rows_apart;
    return row * across + number % walk->marks_a_row * across / walk->marks_a_row;
}

/* To the last mark that is not beyond `unit`, if that is a way forward. */
static bool jump_towards(Walk *walk, int unit) {
    while (marked_unit(walk, walk->next + 1) <= unit)
        walk->next++;
    const int marked = marked_unit(walk, walk->next);
    return marked <= walk->scan.unit || jump(&walk->scan, marked, walk->marks.marks[walk->next]);
}

/* Goes on to a unit. Those on the way are read into `blocks` as by `read_units`, unless that is NULL. */
bool walk_to(Walk *walk, int unit, int16_t *blocks) {
    Scan *scan = &walk->scan;
    if (walk->known)
        return (blocks || jump_towards(walk, unit)) && read_units(scan, unit, blocks);
    for (int marked; (marked = marked_unit(walk, walk->next)) < unit;) {
        const int count = marked - scan->unit;
        if (!read_units(scan, marked, blocks))
            return false;
        walk->marks.marks[walk->next++] = mark_here(scan);
        if (blocks)
            blocks += count * scan->unit_blocks * BLOCK;
    }
    return read_units(scan, unit, blocks);
}

/* Whether the file is sound. Unless that is known, it is read to its end, and then its marks are kept. */
bool finish_walk(Walk *walk, Book book) {
    if (walk->known)
        return true;
    const Frame *frame = walk->scan.frame;
    if (!walk_to(walk, frame->units_down * frame->units_across, NULL) || !ends_here(&walk->scan))
        return false;
    walk->marks.check = check_of(&walk->marks);
    remember(book, &walk->marks);
    return true;
}

/* Building the tables of huffman.h. Most files of a dataset have their own codes, so this must be quick too. */
#include <string.h>

#include "huffman.h"

enum { SIXTEEN_ZEROS = 0xF0 };

int16_t signed_values[2 << MOST_DC_BITS];

/* A value whose first bit is 0 is negative. */
void prepare_values(void) {
    for (int bits = 0; bits <= MOST_DC_BITS; bits++) {
        const int mask = (1 << bits) - 1;
        for (int value = 0; value <= mask; value++)
            signed_values[mask + value] = (int16_t)(value > mask / 2 ? value : value - mask);
    }
}

static int symbol_count(const uint8_t *counts) {
    int count = 0;
    for (int n = 0; n < LONGEST_CODE; n++)
        count += counts[n];
    return count;
}

static bool is_built_from(const Code *code, const uint8_t *stated) {
    return code->is_built && !memcmp(code->counts, stated, LONGEST_CODE) &&
           !memcmp(code->symbols, stated + LONGEST_CODE, (size_t)symbol_count(stated));
}

/* Codes are given out in order, from the shortest. None may be all ones. */
static bool assign_codes(const uint8_t *stated, Code *code) {
    code->is_built = false;
    memcpy(code->counts, stated, LONGEST_CODE);
    memcpy(code->symbols, stated + LONGEST_CODE, (size_t)symbol_count(stated));
    int next = 0;
    int place = 0;
    for (int length = 1; length <= LONGEST_CODE; length++) {
        code->firsts[length] = place - next;
        place += stated[length - 1];
        next += stated[length - 1];
        if (next >= 1 << length)
            return false;
        code->ends[length] = (uint32_t)next << (LONGEST_CODE - length);
        next *= 2;
    }
    return true;
}

/* The length of the code at the top of `word`, which is at least `shortest`, or 0 if there is none. */
static int search(const Code *code, uint64_t word, int shortest, int *symbol) {
    const uint32_t top = (uint32_t)(word >> (64 - LONGEST_CODE));
    if (top >= code->ends[LONGEST_CODE])
        return 0;
    int length = shortest;
    for (int shorter = shortest; shorter < LONGEST_CODE; shorter++)
        length += top >= code->ends[shorter];
    *symbol = code->symbols[code->firsts[length] + (int)(top >> (LONGEST_CODE - length))];
    return length;
}

/* A DC symbol is the number of its value's bits. */
DcEntry search_dc(const Code *code, uint64_t word) {
    int symbol;
    const int length = search(code, word, DC_WINDOW + 1, &symbol);
    if (!length)
        return (DcEntry){0};
    return (DcEntry){(uint8_t)(length + symbol), (uint8_t)symbol};
}

bool build_dc_table(const uint8_t *stated, DcTable *table) {
    if (is_built_from(&table->code, stated))
        return true;
    if (!assign_codes(stated, &table->code))
        return false;
    memset(table->entries, 0, sizeof table->entries);
    DcEntry *entry = table->entries;
    const uint8_t *symbol = table->code.symbols;
    for (int length = 1; length <= LONGEST_CODE; length++)
        for (int n = 0; n < stated[length - 1]; n++, symbol++) {
            if (*symbol > MOST_DC_BITS)
                return false;
            for (int window = 0; window < (1 << DC_WINDOW) >> length; window++)
                *entry++ = (DcEntry){(uint8_t)(length + *symbol), *symbol};
        }
    return table->code.is_built = true;
}

/* An AC symbol has the number of zeros before its value, and the number of the value's bits. */
static Pair alone(int length, int symbol) {
    const int value_bits = symbol & 15;
    const uint8_t bits = (uint8_t)(length + value_bits);
    const uint8_t advance = value_bits || symbol == SIXTEEN_ZEROS ? (uint8_t)(symbol / 16 + 1) : END_OF_BLOCK;
    const uint16_t mask = (uint16_t)((1 << value_bits) - 1);
    return (Pair){{{bits, advance}, {bits, advance}}, 0, mask};
}

Pair search_ac(const Code *code, uint64_t word) {
    int symbol;
    const int length = search(code, word, AC_WINDOW + 1, &symbol);
    if (!length)
        return (Pair){0};
    return alone(length, symbol);
}

/* The symbols whose codes fit a window, in the order of their codes. */
typedef struct {
    int count;
    uint8_t lengths[MOST_SYMBOLS];
    Pair symbols[MOST_SYMBOLS];
} ShortSymbols;

/* The bits of a window that follow its first symbol, if another may start in them. */
static int rest_of(Span first, int width) {
    return first.advance == END_OF_BLOCK || first.bits > width ? 0 : width - first.bits;
}

/* The pairs that start with one symbol, for each of the `rest` bits that follow it. */
static void pair_with(Pair first, int rest, const ShortSymbols *all, Pair *pairs) {
    Pair *const end = pairs + (1 << rest);
    for (int n = 0; n < all->count && all->lengths[n] <= rest; n++) {
        Pair both = first;
        both.spans[BOTH].bits += all->symbols[n].spans[BOTH].bits;
        both.spans[BOTH].advance += all->symbols[n].spans[BOTH].advance;
        both.mask = all->symbols[n].mask;
        for (int window = 0; window < 1 << (rest - all->lengths[n]); window++)
            *pairs++ = both;
    }
    while (pairs < end)
        *pairs++ = first;
}

static void build_pairs(const ShortSymbols *all, Pair *pairs) {
    Pair *const end = pairs + (1 << AC_WINDOW);
    for (int n = 0; n < all->count; n++) {
        const Pair first = all->symbols[n];
        const int windows = 1 << (AC_WINDOW - all->lengths[n]);
        const int rest = rest_of(first.spans[FIRST], AC_WINDOW);
        pair_with(first, rest, all, pairs);
        for (int done = 1 << rest; done < windows; done *= 2) /* the same follows each of its values */
            memcpy(pairs + done, pairs, sizeof(Pair) * (size_t)done);
        for (int window = 0; rest && window < windows; window++)
            pairs[window].first_value = signed_values[first.mask + (window >> rest)];
        pairs += windows;
    }
    while (pairs < end)
        *pairs++ = (Pair){.spans = {{0, NOT_IN_TABLE}, {0, NOT_IN_TABLE}}};
}

/* A window's stride is its first symbol's plus that of the narrower window after it, whose table is at 2^width. */
static void build_strides(const ShortSymbols *all, int width, const Stride *narrower, Stride *strides, Stride none) {
    Stride *const end = strides + (1 << width);
    for (int n = 0; n < all->count && all->lengths[n] <= width; n++) {
        const Span first = all->symbols[n].spans[FIRST];
        const int windows = 1 << (width - all->lengths[n]);
        const bool could_overflow = first.bits == 1; /* in a window full of SIXTEEN_ZEROS */
        const int rest = could_overflow ? 0 : rest_of(first, width);
        const Stride own = (Stride)(first.bits + 256 * first.advance);
        for (int window = 0; window < 1 << rest; window++)
            strides[window] = own + narrower[(1 << rest) + window];
        for (int done = 1 << rest; done < windows; done *= 2)
            memcpy(strides + done, strides, sizeof(Stride) * (size_t)done);
        strides += windows;
    }
    while (strides < end)
        *strides++ = none;
}

bool build_ac_table(const uint8_t *stated, AcTable *table) {
    if (is_built_from(&table->code, stated))
        return true;
    if (!assign_codes(stated, &table->code))
        return false;
    ShortSymbols all;
    all.count = 0;
    const uint8_t *symbol = table->code.symbols;
    for (int length = 1; length <= LONGEST_CODE; length++)
        for (int n = 0; n < stated[length - 1]; n++, symbol++) {
            if ((*symbol & 15) > MOST_AC_BITS)
                return false;
            if (length <= AC_WINDOW) {
                all.lengths[all.count] = (uint8_t)length;
                all.symbols[all.count++] = alone(length, *symbol);
            }
        }
    build_pairs(&all, table->pairs);
    Stride narrower[1 << AC_WINDOW];
    for (int width = 0; width < AC_WINDOW; width++)
        build_strides(&all, width, narrower, narrower + (1 << width), 0);
    build_strides(&all, AC_WINDOW, narrower, table->strides, 256 * NOT_IN_TABLE);
    return table->code.is_built = true;
}

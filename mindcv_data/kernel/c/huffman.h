/* Huffman codes as look-up tables. A symbol is a code and then the bits of a value, whose number the code tells. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum { LONGEST_CODE = 16, MOST_SYMBOLS = 256 };
enum { DC_WINDOW = 9, AC_WINDOW = 11 }; /* the bits that index a table */
enum { MOST_DC_BITS = 11, MOST_AC_BITS = 10 }; /* of a value, in a file of 8-bit samples */

/* An advance counts coefficients. These two are larger than any block, so that one test ends the inner loops. */
enum { END_OF_BLOCK = 128, NOT_IN_TABLE = 255 };

/* A code as the file states it. */
typedef struct {
    uint8_t counts[LONGEST_CODE]; /* of the codes of each length, from 1 */
    uint8_t symbols[MOST_SYMBOLS];
    uint32_t ends[LONGEST_CODE + 1]; /* by length: the first 16 bits that begin with a longer code */
    int firsts[LONGEST_CODE + 1];    /* by length: added to a code, its symbol's place */
    bool is_built;
} Code;

typedef struct {
    uint8_t bits, value_bits; /* 0 bits where the code is not in the table */
} DcEntry;

typedef struct {
    uint8_t bits, advance;
} Span;

/* The first two symbols in a window. Where it holds only one, that is both, and `first_value` is unused. */
enum { FIRST, BOTH };
typedef struct {
    _Alignas(8) Span spans[2];
    int16_t first_value;
    uint16_t mask; /* of the second value, which may reach beyond the window */
} Pair;

/* All the symbols whose codes lie in a window, for passing over them: their bits, and 256 times their advance. */
typedef uint16_t Stride;

typedef struct {
    DcEntry entries[1 << DC_WINDOW];
    Code code;
} DcTable;

typedef struct {
    Stride strides[1 << AC_WINDOW];
    Pair pairs[1 << AC_WINDOW];
    Code code;
} AcTable;

/* By a value's bits plus their mask. */
extern int16_t signed_values[2 << MOST_DC_BITS];

void prepare_values(void);

/* A table that was last built from the same code is left as it is. */
bool build_dc_table(const uint8_t *stated, DcTable *table);
bool build_ac_table(const uint8_t *stated, AcTable *table);

/* The one symbol at the top of `word`, whose code is not in the table. It has 0 bits where there is none. */
DcEntry search_dc(const Code *code, uint64_t word);
Pair search_ac(const Code *code, uint64_t word);

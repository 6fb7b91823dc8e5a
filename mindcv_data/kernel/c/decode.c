/* libjpeg-turbo on the part of a file that is used. It takes only files that images/jpeg.py decodes without a
   complaint, and looks at least as far for damage, so that Python decides about every other file. */
#include <setjmp.h>
#include <stdio.h>
#include <string.h>

#include <jpeglib.h>

#include "kernel.h"

#if !defined(LIBJPEG_TURBO_VERSION_NUMBER) || LIBJPEG_TURBO_VERSION_NUMBER < 2001000
#error "The kernel needs libjpeg-turbo 2.1 or later: earlier ones skip rows wrongly."
#endif

enum { BASELINE = 0xC0, PROGRESSIVE = 0xC2, END = 0xD9, SCAN = 0xDA, APP1 = 0xE1 };
enum { USUAL_SCANS = 32, CHECKED_BELOW = 4, LEAST_LEFT_OUT = 8, CHROMA_MARGIN = 2, LEAST_COLUMNS = 16 };

typedef struct {
    struct jpeg_decompress_struct jpeg; /* first, so that a callback's argument is the Decoder */
    struct jpeg_error_mgr errors;
    jmp_buf escape;
} Decoder;

static int two_bytes(const uint8_t *at) { return at[0] << 8 | at[1]; }

/* False for anything but an 8-bit grey or colour JPEG with a tidy header. */
bool read_header(const uint8_t *file, size_t size, Header *header) {
    *header = (Header){0};
    if (size < 2 || two_bytes(file) != 0xFFD8)
        return false;
    for (size_t at = 2, length; size - at >= 4; at += 2 + length) {
        const uint8_t kind = file[at + 1], *body = file + at + 4;
        length = (size_t)two_bytes(file + at + 2);
        if (file[at] != 0xFF || kind == 0xFF || length < 2 || length > size - at - 2)
            return false;
        if (kind == SCAN)
            return size_fits(header->height, header->width);
        if (kind >= BASELINE && kind <= PROGRESSIVE) {
            if (length < 8 || body[0] != 8 || (body[5] != 1 && body[5] != 3))
                return false;
            header->height = two_bytes(body + 1), header->width = two_bytes(body + 3);
        } else if (kind == APP1 && !header->exif_end && length >= 8 && !memcmp(body, "Exif\0\0", 6)) {
            header->exif_start = at + 10, header->exif_end = at + 2 + length;
        }
    }
    return false;
}

static void give_up(j_common_ptr jpeg) { longjmp(((Decoder *)jpeg)->escape, 1); }

static void on_message(j_common_ptr jpeg, int level) {
    if (level < 0) /* a warning */
        give_up(jpeg);
}

static void ignore(j_common_ptr jpeg) { (void)jpeg; }

/* Other layouts of colour are rare, and libjpeg-turbo's versions differ in how they enlarge them. */
static bool is_usual(const struct jpeg_decompress_struct *jpeg) {
    for (int n = 0; n < jpeg->num_components; n++)
        if (jpeg->comp_info[n].h_samp_factor > (n ? 1 : 2) || jpeg->comp_info[n].v_samp_factor > (n ? 1 : 2))
            return false;
    return !jpeg->arith_code && (jpeg->progressive_mode || jpeg->comps_in_scan == jpeg->num_components);
}

/* Reads a progressive file, and tells whether it finishes every coefficient once: libjpeg does not miss lost scans. */
static bool read_scans(j_decompress_ptr jpeg) {
    int finished = 0;
    for (int event = JPEG_REACHED_SOS; event != JPEG_REACHED_EOI; event = jpeg_consume_input(jpeg)) {
        if (event == JPEG_SUSPENDED || jpeg->input_scan_number > USUAL_SCANS)
            return false;
        if (event == JPEG_REACHED_SOS && !jpeg->Al)
            finished += jpeg->comps_in_scan * (jpeg->Se - jpeg->Ss + 1);
    }
    for (int n = 0; n < jpeg->num_components * DCTSIZE2; n++)
        if (jpeg->coef_bits[n / DCTSIZE2][n % DCTSIZE2])
            return false;
    return finished == jpeg->num_components * DCTSIZE2 && jpeg_start_output(jpeg, jpeg->input_scan_number);
}

/* Whether all that is left is coded data, and the marker that ends the image. */
static bool ends_cleanly(const struct jpeg_decompress_struct *jpeg) {
    const uint8_t *at = jpeg->src->next_input_byte, *end = at + jpeg->src->bytes_in_buffer;
    while (end - at >= 2 && (at = memchr(at, 0xFF, (size_t)(end - at - 1)))) {
        if (*++at)
            return *at == END && at + 1 == end && !jpeg->unread_marker;
    }
    return false;
}

static bool read_rows(j_decompress_ptr jpeg, Box wanted, int rows_checked, Buffer *into, Pixels *pixels) {
    const int height = (int)jpeg->output_height, width = (int)jpeg->output_width;
    if (!box_fits(wanted, height, width))
        return false;
    /* Chroma is interpolated between columns, and in another way in a very narrow strip. */
    const int right = clamp(wanted.left + wanted.columns + CHROMA_MARGIN, LEAST_COLUMNS, MOST_SIDE);
    const int end = right < width ? right : width;
    JDIMENSION left = (JDIMENSION)clamp(wanted.left - CHROMA_MARGIN, 0, clamp(end - LEAST_COLUMNS, 0, width));
    JDIMENSION columns = (JDIMENSION)end - left;
    jpeg_crop_scanline(jpeg, &left, &columns);

    const size_t stride = (size_t)3 * columns, size = stride * (wanted.rows + 1) + OVERREAD;
    uint8_t *data = reserve(into, size);
    if (!data)
        return false;
    *pixels = (Pixels){data, data + size, stride, height, width, 3, {wanted.top, (int)left, wanted.rows, (int)columns}};
    jpeg_skip_scanlines(jpeg, (JDIMENSION)wanted.top);
    for (int y = 0; y < wanted.rows; y++)
        if (!jpeg_read_scanlines(jpeg, &(JSAMPROW){data + y * stride}, 1))
            return false;
    if (jpeg->progressive_mode)
        return true;

    const bool stops_early = rows_checked < height - CHECKED_BELOW - LEAST_LEFT_OUT && !jpeg->restart_interval;
    JSAMPROW spare = data + wanted.rows * stride;
    for (int pass = !stops_early; pass < 2; pass++) {
        /* Skipping to the very end would read nothing, so the last row is decoded. */
        const int ahead = (pass ? height : rows_checked + CHECKED_BELOW) - (int)jpeg->output_scanline;
        if (ahead > 0) {
            jpeg_skip_scanlines(jpeg, (JDIMENSION)ahead - 1);
            jpeg_read_scanlines(jpeg, &spare, 1);
        }
        if (!pass && ends_cleanly(jpeg))
            return true;
    }
    return jpeg_finish_decompress(jpeg);
}

static bool try_decoding(Decoder *decoder, const uint8_t *file, size_t size, int shrink, Box wanted, int rows_checked,
                         Buffer *into, Pixels *pixels) {
    if (setjmp(decoder->escape))
        return false;
    j_decompress_ptr jpeg = &decoder->jpeg;
    jpeg_create_decompress(jpeg);
    jpeg_mem_src(jpeg, file, size);
    if (jpeg_read_header(jpeg, TRUE) != JPEG_HEADER_OK || !is_usual(jpeg) ||
        !size_fits(jpeg->image_height, jpeg->image_width))
        return false;
    if (shrink > 1 && jpeg->image_height < LEAST_COLUMNS && jpeg->image_width < LEAST_COLUMNS)
        return false; /* several scales give one size, and Python's decoder may take another of them */
    jpeg->out_color_space = JCS_EXT_RGB;
    jpeg->scale_num = 1, jpeg->scale_denom = (unsigned)shrink;
    jpeg->buffered_image = jpeg->progressive_mode;
    return jpeg_start_decompress(jpeg) && (!jpeg->progressive_mode || read_scans(jpeg)) &&
           read_rows(jpeg, wanted, rows_checked, into, pixels);
}

/* RGB pixels that hold `wanted` of the image at 1/`shrink` of its size, the same as a whole decode's. */
bool decode(const uint8_t *file, size_t size, int shrink, Box wanted, int rows_checked, Buffer *into, Pixels *pixels) {
    /* Not jpeg_std_error: it prints, and Debian's static build of it cannot be linked into a module. */
    Decoder decoder = {.errors = {.error_exit = give_up, .emit_message = on_message, .reset_error_mgr = ignore}};
    decoder.jpeg.err = &decoder.errors;
    const bool done = try_decoding(&decoder, file, size, shrink, wanted, rows_checked, into, pixels);
    jpeg_destroy_decompress(&decoder.jpeg);
    return done;
}

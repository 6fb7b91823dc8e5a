/* Running a job: one decode, and then each view's instructions. */
#include <stdlib.h>
#include <string.h>

#include "jpeg.h"

const Rows *rows = &portable_rows;

/* The window that a view starts with, which tells what to decode. */
static const Window *first_window(const View *view) {
    return view->count && view->instructions[0].verb == RESIZE ? &view->instructions[0].window : NULL;
}

static bool load_whole(const Pixels *pixels, bool grey, Scratch *scratch, Planes *image) {
    if (pixels->held.rows != pixels->height || pixels->held.columns != pixels->width ||
        !new_planes(scratch, pixels->height, pixels->width, image))
        return false;
    uint8_t *red = plane(*image, 0), *green = plane(*image, 1), *blue = plane(*image, 2);
    const size_t count = area(*image);
    const size_t run = pixels->stride == (size_t)pixels->width * pixels->channels ? count : (size_t)pixels->width;
    for (size_t at = 0; at < count; at += run) {
        const uint8_t *from = pixels->data + at / run * pixels->stride;
        if (pixels->channels == 1)
            memcpy(red + at, from, run);
        else
            rows->split(from, red + at, green + at, blue + at, run);
    }
    for (size_t n = 0; grey && pixels->channels == 3 && n < count; n++)
        red[n] = (uint8_t)grey_level(red[n], green[n], blue[n]);
    if (grey || pixels->channels == 1)
        memcpy(green, red, count), memcpy(blue, red, count);
    return true;
}

static bool resize_again(Planes *image, const Window *window, Scratch *scratch) {
    const int height = image->height, width = image->width;
    const size_t size = 3 * area(*image);
    uint8_t *rgb = reserve(&scratch->joined, size);
    if (!rgb)
        return false;
    rows->join(plane(*image, 0), plane(*image, 1), plane(*image, 2), rgb, area(*image));
    const Pixels pixels = {rgb, rgb + size, (size_t)3 * width, height, width, 3, {0, 0, height, width}};
    return resize(&pixels, false, window, scratch, image);
}

static bool flip(Planes *image, bool across, Scratch *scratch) {
    const Planes before = *image;
    const size_t height = (size_t)before.height, width = (size_t)before.width;
    if (!new_planes(scratch, before.height, before.width, image))
        return false;
    for (int channel = 0; channel < 3; channel++)
        for (size_t y = 0; y < height; y++) {
            const uint8_t *row = plane(before, channel) + y * width;
            if (across)
                rows->mirror(row, plane(*image, channel) + y * width, width);
            else
                memcpy(plane(*image, channel) + (height - 1 - y) * width, row, width);
        }
    return true;
}

/* What the box holds beyond the image has the fill. */
static bool crop(Planes *image, Box box, const uint8_t fill[3], Scratch *scratch) {
    const Planes before = *image;
    const bool is_near = abs(box.top / 2) <= MOST_SIDE && abs(box.left / 2) <= MOST_SIDE;
    if (!is_near || !new_planes(scratch, box.rows, box.columns, image))
        return false;
    for (int channel = 0; channel < 3; channel++)
        memset(plane(*image, channel), fill[channel], area(*image));
    const int left = clamp(box.left, 0, before.width);
    const int right = clamp(box.left + box.columns, left, before.width);
    const int top = clamp(box.top, 0, before.height);
    const int bottom = clamp(box.top + box.rows, top, before.height);
    for (int channel = 0; channel < 3 && left < right; channel++)
        for (int y = top; y < bottom; y++) {
            uint8_t *row = plane(*image, channel) + (size_t)(y - box.top) * box.columns;
            const uint8_t *source = plane(before, channel) + (size_t)y * before.width;
            memcpy(row + (left - box.left), source + left, (size_t)(right - left));
        }
    return true;
}

static bool follow(const Instruction *step, Planes *image, Array out, Scratch *scratch) {
    switch (step->verb) {
    case RESIZE: return resize_again(image, &step->window, scratch);
    case CROP: return crop(image, step->crop.box, step->crop.fill, scratch);
    case HFLIP: return flip(image, true, scratch);
    case VFLIP: return flip(image, false, scratch);
    case LOOK_UP: look_up(*image, step->values.data); return true;
    case BRIGHTNESS: brightness(*image, step->factor); return true;
    case CONTRAST: contrast(*image, step->factor); return true;
    case AUTOCONTRAST: autocontrast(*image); return true;
    case EQUALIZE: equalize(*image); return true;
    case COLOR: color(*image, step->factor); return true;
    case HUE: hue(*image, step->factor); return true;
    case SCALE_HSV: scale_hsv(*image, step->gains); return true;
    case REVERSE_CHANNELS: reverse_channels(*image); return true;
    case BLUR: return blur(*image, (const int16_t *)step->values.data, step->values.shape[0], scratch);
    case SHARPNESS: return sharpness(image, step->factor, scratch);
    case WARP: return warp(image, step, scratch);
    case JOIN: return join_channels(*image, out);
    case STORE: return store(*image, &step->affine, out);
    }
    return false;
}

bool run_view(const Pixels *pixels, const View *view, Scratch *scratch) {
    const Window *window = first_window(view);
    Planes image;
    bool done = window ? resize(pixels, view->grey, window, scratch, &image)
                       : load_whole(pixels, view->grey, scratch, &image);
    for (size_t n = window != NULL; done && n < view->count; n++)
        done = follow(&view->instructions[n], &image, view->out, scratch);
    return done;
}

/* The smallest box that holds what a job's views read of an image of this size. */
static bool box_read(const Job *job, int height, int width, Box *box) {
    int top = height, left = width, bottom = 0, right = 0;
    for (const View *view = job->views; view < job->views + job->count; view++) {
        const Window *window = first_window(view);
        Box read = {0, 0, height, width};
        if (window && !window_reads(window, height, width, &read))
            return false;
        top = least(read.top, top);
        left = least(read.left, left);
        bottom = clamp(read.top + read.rows, bottom, height);
        right = clamp(read.left + read.columns, right, width);
    }
    *box = (Box){top, left, bottom - top, right - left};
    return job->count;
}

static bool decode_for_views(const Job *job, Scratch *scratch, Pixels *pixels) {
    Frame frame;
    Box box;
    if (!read_header(job->file, job->size, &frame))
        return false;
    const int height = ceiling(frame.height, job->shrink);
    const int width = ceiling(frame.width, job->shrink);
    if (!(transposes(job->orientation) ? box_read(job, width, height, &box) : box_read(job, height, width, &box)))
        return false;
    const Box stored = stored_box(box, job->orientation, height, width);
    return decode(job->file, job->size, &frame, job->shrink, stored, scratch, pixels) &&
           make_upright(pixels, job->orientation, box, scratch);
}

bool run_job(const Job *job, Scratch *scratch) {
    Pixels pixels = job->pixels;
    bool done = !job->file || decode_for_views(job, scratch, &pixels);
    for (size_t n = 0; done && n < job->count; n++)
        done = run_view(&pixels, &job->views[n], scratch);
    return done;
}
